"""Labels the pods of marked nodes for the admission policy that holds autoscalers' evictions."""

from berth_core.apis import eviction_hold
from berth_core.apis.config.on_drain import AUTOSCALER_TAINTS, OnDrainSettings
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.kube.resources import PODS
from berth_core.objects.namespaces import Namespace
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_operator.framework.controller import Controller
from berth_operator.framework.manager import Manager
from berth_operator.migration.on_drain import decisions, hold_rules
from berth_operator.migration.on_drain.controller import LOOK_AGAIN, OnDrainController

_TAINT_FOLLOWS = 10.0  # at an expiry Karpenter deletes the node first, and then taints it


class HoldLabels(Controller):
    """Reconciles pods. `surges` is None while nothing is held, and it then only removes labels."""

    name, workers = "eviction_holds", 8

    def __init__(self, manager: Manager, settings: OnDrainSettings, surges: OnDrainController | None) -> None:
        super().__init__(manager)
        self._settings, self._surges = settings, surges
        self._marked_at: dict[str, tuple[bool, float]] = {}
        """By key, whether a tool is removing a pod's marked node, and since when that has been so or not."""

    def start(self) -> None:
        manager = self.manager
        self.watch(manager.pods, lambda pod: [pod.key] if self._concerns(pod) else ())
        if self._surges is not None:
            self.watch(manager.migration_jobs, lambda job: [job.pod_key])
            manager.nodes.subscribe(self._node_changed)
            manager.namespaces.subscribe(self._namespace_changed)

    async def reconcile(self, key: str) -> None:
        pod, value = self.manager.pods.get(key), None
        if pod is not None and self._surges is not None and (node := self._marked_node_of(pod)):
            value = await self._value(pod, node, self._surges)
        else:
            self._marked_at.pop(key, None)
        if pod is not None and hold_rules.needs_patch(pod, value):
            await self.manager.patch(PODS, pod, hold_rules.labelling(pod, value), if_unchanged=True)

    async def _value(self, pod: Pod, node: Node, surges: OnDrainController) -> str | None:
        now, reclaimed, departing = self.manager.now(), surges.is_reclaimed(node), surges.is_departing(pod, node)
        since = self._held_since(pod, node, now)
        if job := self._job_of(pod):
            stalled = surges.is_stalled(node)
            until = hold_rules.held_until(job, node, self._settings, reclaimed=reclaimed, stalled=stalled, since=since)
        elif departing or await surges.will_start(pod, node):
            until = since + hold_rules.longest(self._settings, reclaimed=reclaimed)
        elif not (decisions.is_marked(node, self._settings) or decisions.has_taint(node, *AUTOSCALER_TAINTS)):
            until = since + _TAINT_FOLLOWS
        else:
            return eviction_hold.ALLOWED
        if until <= now:
            return eviction_hold.ALLOWED
        self.queue.add_after(pod.key, min(until - now, LOOK_AGAIN))
        return hold_rules.label_while_held(pod, node, has_replacement=departing or bool(job and job.running))

    def _held_since(self, pod: Pod, node: Node, now: float) -> float:
        """When the pod's hold began. It begins anew at a taint, as a cordon may have stood for long."""
        removing, known = self._is_being_removed(node), self._marked_at.get(pod.key)
        if known is None or known[0] != removing:
            known = self._marked_at[pod.key] = removing, now
        return known[1]

    def _job_of(self, pod: Pod) -> Job | None:
        jobs = (job for job in self.manager.live_jobs_of_pod[pod.key] if job.targets(pod))
        return max(jobs, key=lambda job: (job.running, job.created), default=None)

    def _concerns(self, pod: Pod) -> bool:
        return eviction_hold.LABEL in pod.labels or pod.key in self._marked_at or bool(self._marked_node_of(pod))

    def _marked_node_of(self, pod: Pod) -> Node | None:
        """The pod's node, if that is marked and the policy applies to the pod."""
        if self._surges is None or not pod.active:
            return None
        node = self.manager.nodes.get(pod.node_name)
        if not (self._is_marked(node) and eviction_hold.may_be_held(pod)):
            return None
        return node if decisions.opts_in(self.manager.namespaces.get(pod.namespace)) else None

    def _is_marked(self, node: Node | None) -> bool:
        return node is not None and (node.cordoned or self._is_being_removed(node))

    def _is_being_removed(self, node: Node) -> bool:
        """Whether an autoscaler may be evicting. Without one of `taints` the pods get no job, and must be let go."""
        return node.terminating or decisions.has_taint(node, *self._settings.taints, *AUTOSCALER_TAINTS)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if node := next(filter(self._is_marked, (old, new)), None):
            self._queue_pods_of(node)

    def _namespace_changed(self, old: Namespace | None, new: Namespace | None) -> None:
        if decisions.opts_in(old) != decisions.opts_in(new):
            for node in filter(self._is_marked, self.manager.nodes.values()):
                self._queue_pods_of(node)

    def _queue_pods_of(self, node: Node) -> None:
        for pod in self.manager.pods_on_node[node.key]:
            self.queue.add(pod.key)
