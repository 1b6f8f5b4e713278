"""How many large pods a churning cluster places with and without defragmentation, and at how many moves.

The cluster is simulated. Run it alone with `python -m benchmarks.defrag`.
"""

from collections.abc import Callable

from benchmarks.figures import Figure, Run, table
from tests.support.churn import CHURNS, NODES, PATIENCE, Tally, compare

_SEEDS = 5  # each is another workload, and no repeat


def measure(run: Run) -> list[Figure]:
    return [figure for churn in CHURNS for figure in _figures(churn, run)]


def _figures(churn: str, run: Run) -> list[Figure]:
    pairs = [compare(churn, seed, max(4, run.scaled(NODES))) for seed in range(run.scaled(_SEEDS))]

    def figure(name: str, unit: str, of: Callable[[Tally], float], *, compared: bool = True) -> Figure:
        on, off = ([of(tally) for tally in side] for side in zip(*pairs, strict=True))
        baseline, samples = ("without defragmentation", off) if compared else ("", None)
        return Figure(
            measure=f"Simulated churn at {churn}: {name}",
            unit=unit,
            samples=on,
            baseline=baseline,
            baseline_samples=samples,
        )

    return [
        figure(f"large pods placed within {PATIENCE} min, of {pairs[0][0].large}", "pods", lambda t: t.large_placed),
        figure("their mean wait", "min", lambda t: t.large_minutes_waited / max(1, t.large_placed)),
        figure("small pods placed", "%", lambda t: 100 * t.small_placed / t.small),
        figure("plans", "plans", lambda t: t.plans, compared=False),
        figure("moves", "pods", lambda t: t.moves, compared=False),
    ]


if __name__ == "__main__":
    print(table(measure(Run(repeats=1, scale=1))), end="")
