"""Places a workload's missing pods on the simulation, and tallies how many fit. No I/O."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from msgspec import structs

from berth_core.objects.pods import Pod
from berth_operator.offline import Goal, Simulation

MOST_COUNTED = 500
_NUMBERS = itertools.count()


@dataclass(slots=True, kw_only=True)
class Tally:
    """The pods of one template, or of one subset."""

    pod: Pod
    replicas: int
    placed: int = 0
    """How many have a node already."""
    pending: int = 0
    """How many exist without a node. The API server has admitted them."""
    nodes: Collection[str] | None = None
    """The only nodes to look at."""
    one_a_node: bool = False
    counts_spare: bool = True
    minimum: int = 0
    takes_over: int | None = None
    """For a subset: see `SubsetPreview`."""
    doubts: list[str] = field(default_factory=list)
    """What is unknown of each new pod, beyond what the simulation names."""
    refusal: str = ""
    """Why no further pod could be created."""

    added: int = 0
    moved_on: int = 0
    """How many of the missing pods later subsets have taken over."""
    spare: int = 0
    exact: bool = True
    """False if more than the `spare` ones may fit."""
    unknown: dict[str, None] = field(default_factory=dict)
    """What is unknown of the added pods, in order. With any, the counts are upper bounds."""
    full_quota: str = ""

    @property
    def missing(self) -> int:
        return max(0, self.replicas - self.placed - self.added)


def count(simulation: Simulation, tallies: Sequence[Tally]) -> None:
    """Place the pods that are missing, which then keep their room, and count how many more would fit.

    The subsets grow together, as a spread constraint may need. What one lacks room for goes to later ones, if it may.
    """
    _fill(simulation, tallies)
    for place, tally in enumerate(tallies):
        if tally.takes_over is None or tally.refusal or tally.full_quota:  # no node lifts a refusal
            continue
        moving = min(tally.missing, tally.replicas - tally.minimum)
        for later in tallies[place + 1 :]:
            taken = max(0, min(moving, later.takes_over or 0))
            later.replicas, later.takes_over = later.replicas + taken, later.takes_over and later.takes_over - taken
            tally.moved_on, moving = tally.moved_on + taken, moving - taken
        _fill(simulation, tallies[place + 1 :])
    for tally in tallies:
        _count_spare(simulation, tally)


def _fill(simulation: Simulation, tallies: Sequence[Tally]) -> None:
    while any([_place(simulation, each) for each in tallies if each.missing]):  # noqa: C419 - each gets its try
        pass


def _count_spare(simulation: Simulation, tally: Tally) -> None:
    if tally.missing or tally.one_a_node:
        return
    mark, trial = simulation.mark(), replace(tally, unknown=dict(tally.unknown))
    tally.exact = False
    while tally.counts_spare and trial.added < max(tally.replicas, MOST_COUNTED):
        if not _place(simulation, trial):
            tally.exact, tally.full_quota = True, trial.full_quota
            break
        if trial.unknown and not tally.unknown:
            break
        tally.spare += 1
    simulation.rollback(mark)


def _place(simulation: Simulation, tally: Tally) -> bool:
    """Place one more pod if it may fit, where that is certain if there is such a node."""
    pod = structs.replace(tally.pod, uid=f"explain-{next(_NUMBERS)}", node_name="")
    if tally.added >= tally.pending:
        tally.full_quota = simulation.quotas.refusal(pod)
        if tally.refusal or tally.full_quota:
            return False
    anywhere = Goal(among=tally.nodes)
    certain = anywhere._replace(allows=lambda node: not simulation.unknown(pod, node.name))
    if not (node := (not tally.unknown and simulation.choose(pod, certain)) or simulation.choose(pod, anywhere)):
        return False
    tally.unknown |= dict.fromkeys(filter(None, (*tally.doubts, simulation.unknown(pod, node))))
    simulation.place(pod, node)
    tally.added += 1
    if tally.one_a_node:
        tally.nodes = set(tally.nodes or ()) - {node}
    return True
