"""As `throughput`, for the pods that cost Berth least and most."""

from benchmarks import throughput
from benchmarks.figures import Figure, Run
from benchmarks.throughput import MIXED, QUEUED, Scenario
from tests.support.scale import fleet

SCENARIOS = (
    Scenario("no alignment", fleet.unaligned),
    Scenario("new shapes, all wide", fleet.two_zones, *MIXED, queued=QUEUED // 5),
)


def measure(run: Run) -> list[Figure]:
    return throughput.measure(run, SCENARIOS)
