"""One judge for each invariant: a function of a `History` and its `Removals` that yields each `Violation`."""

from tests.soak.judges import availability, leftovers, placement, progress, truth
from tests.soak.removals import Removals

JUDGES = (
    availability.short,
    availability.budget,
    placement.placement,
    progress.frozen,
    progress.bystander,
    truth.truth,
    leftovers.leftovers,
    progress.rest,
)


def judge(history):
    """The violations of each invariant, by its name."""
    removals = Removals(history)
    return {each.__name__: sorted(each(history, removals)) for each in JUDGES}
