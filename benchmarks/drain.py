"""Two drains with `berth drain` and with `kubectl drain`: how long each takes, and what it costs in replicas.

The control plane is real and the settings are the defaults. Each tool gets a cluster of its own.
"""

from collections.abc import Callable
from functools import partial

from benchmarks.figures import Figure, Run
from tests.support import patch_day
from tests.support.cluster import Cluster
from tests.support.patch_day import Outcome

# The tests' policy logs Berth's writes alone, which would cost only one of the tools.
_NO_AUDIT = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "None"}]}


def measure(run: Run) -> list[Figure]:
    nodes, deployments = run.scaled(10), run.scaled(30)
    pool = partial(patch_day.empty_pool, nodes=nodes, deployments=deployments)
    return [
        *_compare(run, patch_day.play, "Patch day", "three nodes", 9),
        *_compare(run, pool, "Whole pool", f"{nodes} nodes of {deployments} pods", deployments),
    ]


def _compare(
    run: Run, play: Callable[[Cluster, str], Outcome], title: str, nodes: str, deployments: int
) -> list[Figure]:
    """The pods' delays make up most of a drain's time, so one run stands for five repeats."""
    runs = range(max(1, run.repeats // 5))
    berth, kubectl = zip(*((_play(play, "berth"), _play(play, "kubectl")) for _ in runs), strict=True)
    return [
        Figure(
            measure=f"{title}: time until {nodes} are empty and every workload is whole",
            unit="s",
            samples=[each.seconds for each in berth],
            baseline="kubectl drain",
            baseline_samples=[each.seconds for each in kubectl],
        ),
        Figure(
            measure=f"{title}: Deployments that were ever short of Ready pods, of {deployments}",
            unit="",
            samples=[len(each.short) for each in berth],
            baseline="kubectl drain",
            baseline_samples=[len(each.short) for each in kubectl],
        ),
    ]


def _play(play: Callable[[Cluster, str], Outcome], tool: str) -> Outcome:
    with Cluster(audit_policy=_NO_AUDIT) as cluster:
        cluster.start()
        outcome = play(cluster, tool)
    if outcome.exit_code or outcome.left:
        raise RuntimeError(f"{tool} drain did not empty the nodes:\n{outcome.output}")
    return outcome
