"""Which nodes can mount a pod's volumes, and whether they may attach more."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from berth_core.objects.pods import Pod
from berth_core.objects.records import key_of
from berth_core.objects.selectors import NodeSelector
from berth_core.objects.volumes import AttachLimits, Volume, VolumeClaim
from berth_core.runtime.store import Store
from berth_operator.simulation.node_snapshot import NodeSnapshot


@dataclass(frozen=True, slots=True)
class Storage:
    """The cluster's volume claims, volumes and attach limits. A store that is not synced could not be listed."""

    claims: Store[VolumeClaim]
    volumes: Store[Volume]
    limits: Store[AttachLimits]

    def affinity(self, pod: Pod) -> list[NodeSelector]:
        """The node affinity of each of the pod's bound volumes."""
        return [each.nodes for each in self._bound(pod) if each.nodes is not None]

    def unknown(self, pod: Pod) -> str:
        """What cannot be known of where the pod's volumes let it run; empty if all is known."""
        if pod.spec.has_ephemeral_volumes:
            return "where its ephemeral volumes can be provisioned"
        if not pod.volume_claims:
            return ""
        bound = list(self._bound(pod))
        needed: list[Store[Any]] = [self.claims, self.volumes, *[self.limits] * any(each.driver for each in bound)]
        if unread := [store.resource.plural for store in needed if not store.synced.is_set()]:
            return f"which nodes can mount its volumes, as {' and '.join(unread)} may not be listed"
        return "where its unbound volume claims will get volumes" if len(bound) < len(pod.volume_claims) else ""

    def attaches(self, pod: Pod, node: NodeSnapshot) -> bool:
        """Whether the node's CSI drivers can attach the pod's volumes beside those that they have."""
        limits = self.limits.get(node.name) if pod.volume_claims else None
        if limits is None or not (drivers := self._by_driver([pod]).keys() & limits.most.keys()):
            return True
        attached = self._by_driver([pod, *node.pods])
        return all(attached[driver] <= limits.most[driver] for driver in drivers)

    def _by_driver(self, pods: Iterable[Pod]) -> Counter[str]:
        return Counter({volume.key: volume.driver for pod in pods for volume in self._bound(pod)}.values())

    def _bound(self, pod: Pod) -> Iterator[Volume]:
        for name in pod.volume_claims:
            claim = self.claims.get(key_of(pod.namespace, name))
            if claim is not None and (volume := self.volumes.get(claim.volume)) is not None:
                yield volume
