"""What preemption and defragmentation would do for a pod, on one listing of the cluster. The pod need not exist.

Each function lists what the state still lacks, and raises `BerthError` if that is refused. `volumes` is the node
affinity of the pod's bound volumes.
"""

from collections.abc import Sequence

from msgspec import structs

from berth_core.apis import preemption
from berth_core.apis.config.defrag import DefragSettings
from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.config.preemption import PreemptionSettings
from berth_core.objects.pods import Pod, Unscheduled
from berth_core.objects.selectors import NodeSelector
from berth_core.state import ClusterState
from berth_operator.makeroom.defrag.planner.search import Proposal
from berth_operator.makeroom.defrag.search_runner import SearchRunner
from berth_operator.makeroom.defrag.state import DefragState
from berth_operator.makeroom.preempt.search import Choice, ChoiceResult
from berth_operator.makeroom.preempt.state import PreemptionState
from berth_operator.simulation.state import Volumes


async def forecast_preemption(cluster: ClusterState, pod: Pod, volumes: Sequence[NodeSelector] = ()) -> Choice:
    """For a pod that the operator leaves to kube-scheduler, the choice is the best that the scheduler could make."""
    if node := pod.annotations.get(preemption.IN_VAIN):
        why = f"it did not take the room that was freed for it on {node}: remove its annotation {preemption.IN_VAIN}"
        return Choice(result=ChoiceResult.NOT_ALLOWED, message=why)
    state = PreemptionState(cluster, PreemptionSettings())
    await cluster.list_once()
    return await state.choose(pod, await state.node_snapshots(), Volumes(list(volumes)))


async def forecast_plan(
    cluster: ClusterState,
    pod: Pod,
    defrag: DefragSettings,
    migration: MigrationSettings,
    volumes: Sequence[NodeSelector] = (),
) -> Proposal:
    """What `berth defrag` would say, once the scheduler has found the pod unschedulable."""
    searches = SearchRunner(DefragState(cluster, defrag, migration), automatic=False)
    await cluster.list_once()
    tried = structs.replace(pod, unscheduled=pod.unscheduled or Unscheduled("Unschedulable", ""))
    return await searches.propose(tried, affinity=list(volumes))
