"""Wakes the jobs that a PodDisruptionBudget has refused, when that budget changes."""

from berth_core.objects.pdb import DisruptionBudget
from berth_core.objects.pods import Pod
from berth_core.state import ClusterState
from berth_operator.framework.waits import Waits


class BudgetWatch:
    """Ties jobs to the budgets that select their pods, so that a refused eviction needs no polling."""

    def __init__(self, cluster: ClusterState, waits: Waits) -> None:
        self._cluster, self._waits = cluster, waits
        cluster.disruption_budgets.subscribe(self._changed)

    def watch(self, job_key: str, pod: Pod) -> bool:
        """Wake the job when a budget of this pod changes. False if the cache has no such budget."""
        selecting = self._cluster.budgets_of(pod)
        for each in selecting:
            self._waits.add(job_key, each.uid)
        return bool(selecting)

    def _changed(self, old: DisruptionBudget | None, _: DisruptionBudget | None) -> None:
        if old is not None:
            self._waits.wake(old.uid, "disruption_budget")
