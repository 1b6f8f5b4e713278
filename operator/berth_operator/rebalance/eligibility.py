"""Which pods a planner may move, and why the others stay. No I/O."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from berth_core.apis.config.descheduler import EnabledPlugin, EvictorArguments
from berth_core.apis.podmigrationjob.intent import Intent, Origin
from berth_core.apis.podmigrationjob.names import Mode
from berth_core.apis.uniteddeployment import names as united
from berth_core.apis.workloadspread import names as spread
from berth_core.objects import durations
from berth_core.objects.pdb import DisruptionBudget
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document
from berth_core.objects.selectors import Labels, LabelSelector
from berth_core.objects.workloads import Workload
from berth_operator.moves import mode_choice, protections
from berth_operator.moves.filters import Filters

ControllerKey = tuple[str, str]
"""A pod's namespace, and its controller's UID."""


def controller_key(pod: Pod) -> ControllerKey:
    return pod.namespace, pod.controller.uid if pod.controller else ""


def intent_of(evictor: EvictorArguments, *, surges: bool) -> Intent:
    """The intent of a planned move's job. One that is planned as a surge never falls back to an eviction."""
    return Intent(Origin.AUTOMATIC, empty_dir="PodsWithLocalStorage" not in evictor.protections, strict=surges)


@dataclass(kw_only=True)
class Eligibility:
    """What decides whether a pod may move, beside its place."""

    now: float
    filters: Filters
    workloads: Mapping[ControllerKey, Workload]
    unsettled: Mapping[ControllerKey, str]
    """Why a controller's pods are left alone for now."""
    namespaces: Mapping[str, Labels]
    budgets_of: Callable[[Pod], Sequence[DisruptionBudget]]
    priorities: Mapping[str, int]
    """The value of each PriorityClass that the policy names."""
    chosen: Callable[[Pod], bool]
    """Whether the command's flags select the pod."""
    _selectors: dict[int, LabelSelector] = field(default_factory=dict)

    def covers(self, pod: Pod, enabled: EnabledPlugin) -> bool:
        """Whether the plugin is meant for the pod. The imbalance of other pods is not even reported."""
        listed, evictor = enabled.arguments.namespaces, enabled.evictor
        return (
            self.chosen(pod)
            and pod.namespace not in listed.exclude
            and (not listed.include or pod.namespace in listed.include)
            and self._matches(enabled.arguments.label_selector, pod.labels)
            and self._matches(evictor.label_selector, pod.labels)
            and self._matches(evictor.namespace_label_selector, self.namespaces.get(pod.namespace, {}))
        )

    def can_surge(self, pod: Pod) -> bool:
        return not mode_choice.why_no_surge(pod, self.workloads.get(controller_key(pod)))

    def obstacle(self, pod: Pod, enabled: EnabledPlugin, *, surges: bool) -> str:
        """Why the pod stays, wherever it could go; empty if it may move."""
        if not self.covers(pod, enabled):
            return "the policy or the command leaves it out"
        if pod.controller is None:
            return "it has no controller, so nothing would replace it"
        if pod.controller.kind == "Job":
            return "it belongs to a Job, and a move would lose its work"
        if _has_subset(pod):
            return "a UnitedDeployment or a WorkloadSpread decides its place"
        if why := self.unsettled.get(controller_key(pod)):
            return why
        if (workload := self.workloads.get(controller_key(pod))) is None or not pod.ready:
            return "it has only just started"
        if mark := protections.mark(pod, self.now):
            return f"its annotation {mark} asks that it be left alone"
        return self._protection(pod, workload, enabled.evictor) or self._refusal(pod, workload, enabled, surges)

    def _protection(self, pod: Pod, workload: Workload, evictor: EvictorArguments) -> str:
        spec, on, threshold = pod.spec, evictor.protections, evictor.priority_threshold
        applies = {
            "PodsWithLocalStorage": spec.has_local_storage,
            "PodsWithPVC": spec.has_volume_claims,
            "PodsWithResourceClaims": spec.has_resource_claims,
            "PodsWithoutPDB": "PodsWithoutPDB" in on and not self.budgets_of(pod),
        }
        if name := next((name for name in applies if applies[name] and name in on), None):
            if name == "PodsWithLocalStorage":  # it is on even with no policy
                return f"it has an emptyDir or a hostPath: list {name} under a policy's podProtections.defaultDisabled"
            return f"the policy protects {name}: see DefaultEvictor's podProtections"
        least = self.priorities.get(threshold.name) if threshold.name else threshold.value
        if threshold.name and least is None:
            return f"there is no PriorityClass {threshold.name!r} for the policy's priorityThreshold"
        if least is not None and spec.priority >= least:
            return "its priority is not below the policy's priorityThreshold"
        if workload.replicas < evictor.min_replicas:
            return "its workload has fewer replicas than the policy's minReplicas"
        if (age := durations.parse(evictor.min_pod_age)) and self.now - pod.created < age:
            return "it is younger than the policy's minPodAge"
        return ""

    def _refusal(self, pod: Pod, workload: Workload, enabled: EnabledPlugin, surges: bool) -> str:
        mode = Mode.SURGE_FIRST if surges else Mode.RESERVATION_FIRST
        if refusal := self.filters.refusal(pod, workload, mode, intent_of(enabled.evictor, surges=surges)):
            return refusal.partition(": ")[0]  # the advice that follows names the flags of other commands
        budgets = self.budgets_of(pod)
        if len(budgets) > 1:
            return "two disruption budgets select it, so the API server would refuse its eviction"
        if budgets and not (surges or budgets[0].allowed):
            return f"it cannot surge, and its disruption budget {budgets[0].name} allows no eviction"
        return ""

    def _matches(self, selector: Document | None, labels: Labels) -> bool:
        if selector and id(selector) not in self._selectors:
            self._selectors[id(selector)] = msgspec.convert(selector, LabelSelector)
        return not selector or self._selectors[id(selector)].matches(labels)


def _has_subset(pod: Pod) -> bool:
    released = pod.annotations.get(spread.RELEASED, spread.Release.UNCLAIMED)
    return united.SUBSET in pod.labels or spread.MATCHED in pod.annotations or released != spread.Release.UNCLAIMED
