"""Keeps Guaranteed pods with pod-level resources off the nodes whose kubelets would pin them."""

from dataclasses import dataclass

from berth_core.ledger.samples import Sample
from berth_core.objects.pods import Pod
from berth_core.podspec import Qos
from berth_extender.handle import FilterPlugin, Handle, Restriction

NOT_MODELLED = "the kubelet pins pod-level resources, and Berth cannot predict whether it would admit the pod"


@dataclass(frozen=True, slots=True)
class _PinningNodes:
    names: set[str]
    may_preempt: bool = True
    only: str | None = None

    def refusal(self, node_name: str) -> str | None:
        return NOT_MODELLED if node_name in self.names else None


class PodLevelFilter(FilterPlugin):
    """The model takes such a pod to pin nothing, which is untrue with the feature gate PodLevelResourceManagers."""

    def __init__(self, cluster: Handle) -> None:
        self._cluster = cluster
        self._nodes = _PinningNodes(set())
        cluster.topologies.subscribe(self._sample_changed, replay=True)

    def restriction(self, pod: Pod) -> Restriction | None:
        return self._nodes if pod.spec.has_pod_resources and pod.spec.qos is Qos.GUARANTEED else None

    def _sample_changed(self, old: Sample | None, new: Sample | None) -> None:
        if new is not None and new.pins_pod_level:
            self._nodes.names.add(new.key)
        elif old is not None and old.pins_pod_level:
            self._nodes.names.discard(old.key)
            self._cluster.restrictions_lifted()
