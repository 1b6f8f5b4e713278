"""Whether the dry run tells the truth: seeded clusters are each forecast, and then drained on a real control plane."""

import sys

from benchmarks.figures import Figure, Run
from tests.support import seeded_clusters
from tests.support.cluster import Cluster


def measure(run: Run) -> list[Figure]:
    with Cluster() as cluster:
        cluster.start()
        trials = list(seeded_clusters.try_all(cluster, range(run.scaled(200)), side_by_side=10, patience=20))
    for each in trials:
        if each.said_yes != each.finished:
            print(f"seed {each.seed}:\n{each.output}", file=sys.stderr)
    finished, failed = [each for each in trials if each.finished], [each for each in trials if not each.finished]
    return [
        Figure(
            measure=f"Seeded drains that failed although the dry run said yes, of {len(failed)} that failed",
            unit="",
            samples=[sum(each.said_yes for each in failed)],
        ),
        Figure(
            measure=f"Seeded drains that finished although the dry run said no, of {len(finished)} that finished",
            unit="",
            samples=[sum(not each.said_yes for each in finished)],
        ),
    ]
