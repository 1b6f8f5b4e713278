"""The mode EvictDirectly."""

from berth_core.apis.podmigrationjob.jobs import JobAdmission
from berth_operator.migration.modes.strategy import ModeStrategy
from berth_operator.migration.status_writer import StatusWriter


class EvictDirectly(ModeStrategy):
    """Prepares nothing, and succeeds once the pod is gone, whatever becomes of its replacement.

    No kubelet ends a pod on a node that is down, so there the eviction is enough.
    """

    async def complete(self, writer: StatusWriter, admission: JobAdmission, *, pod_gone: bool) -> bool:
        if pod_gone:
            await writer.succeed(f"pod {admission.pod} has left {admission.node or 'the scheduling queue'}")
            return True
        cluster = self.context.cluster
        node, pod = cluster.nodes.get(admission.node), cluster.pods.get(admission.pod)
        if stranded := node is not None and node.down and pod is not None and pod.terminating:
            await writer.succeed(
                f"pod {admission.pod} is evicted, and stays Terminating while {admission.node} is down"
            )
        return stranded
