"""What a judge reports."""

from typing import NamedTuple


class Violation(NamedTuple):
    """A breach of an invariant. `about` has the workloads and the keys of the objects whose history explains it."""

    time: float
    text: str
    about: tuple[str, ...] = ()
    until: float = 0.0
