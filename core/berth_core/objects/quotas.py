"""The compact record of a ResourceQuota, and what a pod costs of one."""

import msgspec
from msgspec import Struct, field

from berth_core import podspec
from berth_core.objects import quantity
from berth_core.objects.pods import Pod
from berth_core.objects.quantity import Amounts, Quantity
from berth_core.objects.records import Encoded, Metadata, Record
from berth_core.objects.selectors import Requirement
from berth_core.podspec import PodSpec, Qos

POD_OBJECTS = "count/pods"
"""The one entry of a quota that counts finished pods too."""


class Quota(Record, frozen=True, kw_only=True, gc=False):
    """A ResourceQuota, as its status has it: that is what the API server enforces."""

    hard: Amounts
    used: Amounts
    scopes: tuple[Requirement, ...]

    def covers(self, pod: Pod) -> bool:
        """Whether the pod is in the quota's namespace and scopes."""
        return pod.namespace == self.namespace and all(_in_scope(each, pod.spec) for each in self.scopes)

    def cost(self, pod: Pod) -> dict[str, int]:
        """What the pod counts for against each entry. Empty if the pod is outside the quota's scopes."""
        if not self.covers(pod):
            return {}
        names = [name for name in self.hard if name == POD_OBJECTS or not pod.finished]
        return {name: amount for name in names if (amount := _cost(name, pod.spec))}


def resource_of(entry: str) -> str:
    """The resource that an entry of a quota limits: `cpu` for `requests.cpu`."""
    return entry.removeprefix("requests.").removeprefix("limits.")


def _cost(entry: str, spec: PodSpec) -> int:
    if entry in ("pods", POD_OBJECTS):
        return 1
    return (podspec.peak_limits(spec) if entry.startswith("limits.") else spec.requests).get(resource_of(entry), 0)


def _in_scope(scope: Requirement, spec: PodSpec) -> bool:
    match scope.key:
        case "PriorityClass":
            return scope.matches({scope.key: spec.priority_class} if spec.priority_class else {})
        case "BestEffort" | "NotBestEffort":
            return (spec.qos is Qos.BEST_EFFORT) == (scope.key == "BestEffort")
        case "Terminating" | "NotTerminating":
            return spec.has_deadline == (scope.key == "Terminating")
        case "CrossNamespacePodAffinity":
            terms = (*spec.pod_affinity, *spec.pod_anti_affinity, *(term for _, term in spec.preferences.pods))
            return any(term.namespaces or term.namespace_selector is not None for term in terms)
    return False


class _Scope(Struct, rename="camel", gc=False):
    scope_name: str
    operator: str = "Exists"
    values: tuple[str, ...] | None = None


class _ScopeSelector(Struct, rename="camel", gc=False):
    match_expressions: tuple[_Scope, ...] = ()


class _Spec(Struct, rename="camel", gc=False):
    scopes: tuple[str, ...] = ()
    scope_selector: _ScopeSelector = field(default_factory=_ScopeSelector)


class _Status(Struct, gc=False):
    hard: dict[str, Quantity] = field(default_factory=dict)
    used: dict[str, Quantity] = field(default_factory=dict)


class _Quota(Struct, gc=False):
    metadata: Metadata
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


_DECODER = msgspec.json.Decoder(_Quota)


def decode(encoded: Encoded) -> Quota:
    wire = _DECODER.decode(encoded)
    scopes = (*map(_Scope, wire.spec.scopes), *wire.spec.scope_selector.match_expressions)
    return Quota(
        **wire.metadata.identity(),
        hard=_amounts(wire.status.hard),
        used=_amounts(wire.status.used),
        scopes=tuple(Requirement(each.scope_name, each.operator, each.values) for each in scopes),
    )


def _amounts(entries: dict[str, Quantity]) -> Amounts:
    return {
        entry: (quantity.milli if resource_of(entry) == "cpu" else quantity.value)(amount)
        for entry, amount in entries.items()
    }
