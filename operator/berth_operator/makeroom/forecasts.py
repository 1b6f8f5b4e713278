"""What preemption and defragmentation would do for a pod, on one listing of the cluster. The pod need not exist.

Each function lists what the state still lacks, and raises `BerthError` if that is refused. `volumes` is the node
affinity of the pod's bound volumes.
"""

from collections.abc import Sequence

from msgspec import structs

from berth_core.apis.config.preemption import PreemptionSettings
from berth_core.kube.published import OperatorSettings
from berth_core.objects.pods import Pod, Unscheduled
from berth_core.objects.selectors import NodeSelector
from berth_core.state import ClusterState
from berth_operator.makeroom.defrag.planner.search import Proposal, SearchResult
from berth_operator.makeroom.defrag.search_runner import SearchRunner
from berth_operator.makeroom.defrag.state import DefragState
from berth_operator.makeroom.preempt.search import VictimChoice
from berth_operator.makeroom.preempt.state import PreemptionState
from berth_operator.simulation.snapshot_cache import Volumes


async def forecast_preemption(
    cluster: ClusterState, pod: Pod, settings: PreemptionSettings, volumes: Sequence[NodeSelector] = ()
) -> VictimChoice:
    """The pod's victims. If the operator leaves this pod to kube-scheduler, the best that the scheduler could pick."""
    state = PreemptionState(cluster, settings)
    await cluster.list_once()
    return await state.choose(pod, await state.usable_nodes(), Volumes(list(volumes)))


async def forecast_plan(
    cluster: ClusterState, pod: Pod, settings: OperatorSettings, volumes: Sequence[NodeSelector] = ()
) -> Proposal:
    """What `berth defrag` would say, once the scheduler has found the pod unschedulable."""
    if not settings.migration.enabled:
        return Proposal(pod=pod, result=SearchResult.NO_MOVES, message="migration.enabled is false, so no pod moves")
    state = DefragState(cluster, settings.defrag, settings.migration)
    await state.list_cluster()
    tried = structs.replace(pod, unscheduled=pod.unscheduled or Unscheduled("Unschedulable", ""))
    return await SearchRunner(state, automatic=False).propose(tried, affinity=list(volumes))
