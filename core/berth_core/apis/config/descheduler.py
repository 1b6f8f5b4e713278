"""The descheduler's policy format, `descheduler/v1alpha2`, which rebalancing and consolidation read unchanged."""

import difflib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, ConfigDict, Field, ValidationError, model_validator

from berth_core import configuration
from berth_core.apis.config.common import Section
from berth_core.apis.config.migration import Duration, Namespaces, PriorityThreshold, Selector
from berth_core.objects import selectors
from berth_core.objects.records import Document

S = TypeVar("S", bound=Section)
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_RESOURCES = ("cpu", "memory", "pods", "ephemeral-storage")


def _selector_text(text: str) -> str:
    selectors.parse(text)
    return text


def _resources(shares: dict[str, float]) -> dict[str, float]:
    for name in shares:
        if name not in _RESOURCES and "/" not in name and not name.startswith("hugepages-"):
            raise ValueError(f"no node has a resource {name[:80]!r}{_guess(name, _RESOURCES)}")
    return shares


SelectorText = Annotated[str, AfterValidator(_selector_text)]
_Count = Annotated[int, Field(ge=0)]
_Percentage = Annotated[float, Field(ge=0, le=100, strict=True)]
_Percentages = Annotated[dict[str, _Percentage], Field(min_length=1), AfterValidator(_resources)]


class Plugin(StrEnum):
    """The descheduler's plugins."""

    EVICTOR = "DefaultEvictor"
    TAINTS = "RemovePodsViolatingNodeTaints"
    NODE_AFFINITY = "RemovePodsViolatingNodeAffinity"
    ANTI_AFFINITY = "RemovePodsViolatingInterPodAntiAffinity"
    SPREAD = "RemovePodsViolatingTopologySpreadConstraint"
    DUPLICATES = "RemoveDuplicates"
    LOW_UTILIZATION = "LowNodeUtilization"
    HIGH_UTILIZATION = "HighNodeUtilization"
    LIFETIME = "PodLifeTime"
    FAILED = "RemoveFailedPods"
    RESTARTS = "RemovePodsHavingTooManyRestarts"


class _Arguments(Section):
    api_version: str | None = None
    kind: str | None = None


class _Protections(Section):
    default_disabled: tuple[
        Literal["PodsWithLocalStorage", "DaemonSetPods", "SystemCriticalPods", "FailedBarePods"], ...
    ] = ()
    extra_enabled: tuple[Literal["PodsWithPVC", "PodsWithoutPDB", "PodsWithResourceClaims"], ...] = ()
    config: Document = Field(default_factory=dict)


class EvictorArguments(_Arguments):
    """Which pods a profile may move."""

    node_selector: SelectorText = ""
    label_selector: Selector | None = None
    namespace_label_selector: Selector | None = None
    priority_threshold: PriorityThreshold = Field(default_factory=PriorityThreshold)
    min_replicas: _Count = 0
    min_pod_age: Duration = "0"
    pod_protections: _Protections = Field(default_factory=_Protections)
    evict_local_storage_pods: bool = False
    evict_daemon_set_pods: bool = False
    evict_system_critical_pods: bool = False
    evict_failed_bare_pods: bool = False
    ignore_pvc_pods: bool = False
    ignore_pods_without_pdb: bool = Field(False, alias="ignorePodsWithoutPDB")
    node_fit: bool = True
    no_eviction_policy: Literal["", "Preferred", "Mandatory"] = ""

    @property
    def protections(self) -> set[str]:
        """The names of the protections that are on, whether by `podProtections` or by the older booleans."""
        on = {
            "PodsWithLocalStorage": not self.evict_local_storage_pods,
            "DaemonSetPods": not self.evict_daemon_set_pods,
            "SystemCriticalPods": not self.evict_system_critical_pods,
            "FailedBarePods": not self.evict_failed_bare_pods,
            "PodsWithPVC": self.ignore_pvc_pods,
            "PodsWithoutPDB": self.ignore_pods_without_pdb,
        }
        given = self.pod_protections
        return {name for name in on if on[name] and name not in given.default_disabled} | set(given.extra_enabled)


class PluginArguments(_Arguments):
    """The arguments by which a plugin chooses its pods."""

    namespaces: Namespaces = Field(default_factory=Namespaces)
    label_selector: Selector | None = None


class TaintArguments(PluginArguments):
    """The arguments of RemovePodsViolatingNodeTaints."""

    excluded_taints: tuple[str, ...] = ()
    included_taints: tuple[str, ...] = ()
    include_prefer_no_schedule: bool = False


class AffinityArguments(PluginArguments):
    """The arguments of RemovePodsViolatingNodeAffinity."""

    node_affinity_type: tuple[
        Literal["requiredDuringSchedulingIgnoredDuringExecution", "preferredDuringSchedulingIgnoredDuringExecution"],
        ...,
    ] = Field(min_length=1)


class SpreadArguments(PluginArguments):
    """The arguments of RemovePodsViolatingTopologySpreadConstraint."""

    constraints: tuple[Literal["DoNotSchedule", "ScheduleAnyway"], ...] = ()
    topology_balance_node_fit: bool = True


class DuplicateArguments(PluginArguments):
    """The arguments of RemoveDuplicates."""

    exclude_owner_kinds: tuple[str, ...] = ()


class _UtilizationArguments(PluginArguments):
    model_config = ConfigDict(validate_by_name=False)

    namespaces: Namespaces = Field(default_factory=Namespaces, alias="evictableNamespaces")
    thresholds: _Percentages
    number_of_nodes: _Count = 0


class _EvictionLimits(Section):
    node: _Count | None = None


class LowUtilizationArguments(_UtilizationArguments):
    """The arguments of LowNodeUtilization."""

    target_thresholds: _Percentages
    use_deviation_thresholds: bool = False
    eviction_limits: _EvictionLimits = Field(default_factory=_EvictionLimits)
    metrics_utilization: Document = Field(default_factory=dict)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.thresholds.keys() != self.target_thresholds.keys():
            raise ValueError("thresholds and targetThresholds must name the same resources")
        for name, low in self.thresholds.items():
            if low > self.target_thresholds[name] and not self.use_deviation_thresholds:
                raise ValueError(f"thresholds.{name} must not be above targetThresholds.{name}")
        return self


class HighUtilizationArguments(_UtilizationArguments):
    """The arguments of HighNodeUtilization."""

    eviction_modes: tuple[Literal["OnlyThresholdingResources"], ...] = ()


_RUN: dict[Plugin, type[PluginArguments]] = {
    Plugin.TAINTS: TaintArguments,
    Plugin.NODE_AFFINITY: AffinityArguments,
    Plugin.ANTI_AFFINITY: PluginArguments,
    Plugin.SPREAD: SpreadArguments,
    Plugin.DUPLICATES: DuplicateArguments,
    Plugin.LOW_UTILIZATION: LowUtilizationArguments,
    Plugin.HIGH_UTILIZATION: HighUtilizationArguments,
}


def _plugin(name: str) -> str:
    if name not in list(Plugin):
        raise ValueError(f"the descheduler has no plugin {name[:80]!r}{_guess(name, Plugin)}")
    return name


_PluginName = Annotated[str, AfterValidator(_plugin)]


class _PluginConfig(Section):
    name: _PluginName
    args: Document = Field(default_factory=dict)


class _PluginSet(Section):
    enabled: tuple[_PluginName, ...] = ()
    disabled: tuple[str, ...] = ()


class _Plugins(Section):
    deschedule: _PluginSet = Field(default_factory=_PluginSet)
    balance: _PluginSet = Field(default_factory=_PluginSet)
    filter: _PluginSet = Field(default_factory=_PluginSet)
    pre_eviction_filter: _PluginSet = Field(default_factory=_PluginSet)
    preevictionfilter: _PluginSet = Field(default_factory=_PluginSet)
    presort: _PluginSet = Field(default_factory=_PluginSet)
    sort: _PluginSet = Field(default_factory=_PluginSet)


class _Profile(Section):
    name: str = ""
    plugin_config: tuple[_PluginConfig, ...] = ()
    plugins: _Plugins = Field(default_factory=_Plugins)


class PolicyTop(Section):
    """A policy's top level."""

    api_version: Literal["descheduler/v1alpha2"] = "descheduler/v1alpha2"
    kind: Literal["DeschedulerPolicy"] = "DeschedulerPolicy"
    node_selector: SelectorText = ""
    max_no_of_pods_to_evict_per_node: _Count | None = None
    max_no_of_pods_to_evict_per_namespace: _Count | None = None
    max_no_of_pods_to_evict_total: _Count | None = None
    grace_period_seconds: _Count | None = None
    profiles: tuple[_Profile, ...] = Field(min_length=1)
    eviction_failure_event_notification: bool = False
    metrics_collector: Document | None = None
    metrics_providers: tuple[Document, ...] = ()
    prometheus: Document | None = None
    tracing: Document | None = None


@dataclass(frozen=True, slots=True)
class EnabledPlugin:
    """A plugin that a profile enables, with its arguments and that profile's evictor."""

    plugin: Plugin
    arguments: Any
    evictor: EvictorArguments


@dataclass(frozen=True, slots=True)
class DeschedulerPolicy:
    """A checked policy."""

    top: PolicyTop
    enabled: list[EnabledPlugin]
    evictors: list[EvictorArguments]
    notes: list[str]
    """What it asks for that Berth does not do."""


DEFAULT: Document = {
    "profiles": [
        {
            "pluginConfig": [
                {"name": Plugin.SPREAD, "args": {"constraints": ["DoNotSchedule", "ScheduleAnyway"]}},
                {"name": Plugin.NODE_AFFINITY, "args": {"nodeAffinityType": [REQUIRED]}},
            ],
            "plugins": {
                "balance": {"enabled": [Plugin.SPREAD, Plugin.DUPLICATES]},
                "deschedule": {"enabled": [Plugin.NODE_AFFINITY, Plugin.ANTI_AFFINITY]},
            },
        }
    ]
}


def read(document: Document | None) -> DeschedulerPolicy:
    """The checked policy, or the default one for None. Raises `ValueError`, which names the field that is wrong."""
    top = _validated(PolicyTop, DEFAULT if document is None else document, "")
    policy, idle = DeschedulerPolicy(top, [], [], []), list[str]()
    for number, profile in enumerate(top.profiles):
        given: dict[str, tuple[Document, str]] = {}
        for place, each in enumerate(profile.plugin_config):
            where = f"profiles[{number}].pluginConfig[{place}]"
            if each.name in given:
                raise ValueError(f"{where}.name: {each.name} is configured twice in one profile")
            given[each.name] = each.args, f"{where}.args"
        evictor = _validated(EvictorArguments, *given.get(Plugin.EVICTOR, ({}, "")))
        policy.evictors.append(evictor)
        policy.notes.extend(_not_lifted(evictor))
        points = profile.plugins.deschedule, profile.plugins.balance
        names = [name for point in points for name in point.enabled if name not in point.disabled]
        idle += (name for name in given if name not in (*names, Plugin.EVICTOR))
        for plugin in (Plugin(name) for name in dict.fromkeys(names) if name != Plugin.EVICTOR):
            if plugin not in _RUN:
                policy.notes.append(f"{plugin} is not run: Berth moves a pod only to a better node")
                continue
            unset: tuple[Document, str] = {}, f"profiles[{number}].pluginConfig[{plugin}].args"
            arguments = _validated(_RUN[plugin], *given.get(plugin, unset))
            if isinstance(arguments, LowUtilizationArguments) and any(arguments.metrics_utilization.values()):
                policy.notes.append(f"{plugin} is not run: Berth measures by requests, and not by metricsUtilization")
            else:
                policy.enabled.append(EnabledPlugin(plugin, arguments, evictor))
    if not (policy.enabled or policy.notes):
        raise ValueError("profiles[0].plugins: no plugin is enabled under balance or deschedule")
    policy.notes.extend(f"{name} is not run: its profile configures it, but does not enable it" for name in idle)
    policy.notes[:] = dict.fromkeys(policy.notes)
    return policy


def _not_lifted(evictor: EvictorArguments) -> Iterator[str]:
    on = evictor.protections
    if not on >= {"DaemonSetPods", "FailedBarePods"}:
        yield "DaemonSet pods and failed pods stay, although the policy allows their eviction: no other node suits them"
    if "SystemCriticalPods" not in on:
        yield "system-critical pods move only if the setting migration.evictSystemCriticalPods allows that too"
    if "PodsWithPVC" in on and evictor.pod_protections.config:
        yield "protectedStorageClasses is not read: every pod with a PersistentVolumeClaim stays"


def _validated(model: type[S], document: Any, where: str) -> S:
    try:
        return model.model_validate(document, by_name=False)
    except ValidationError as error:
        first = error.errors()[0]
    field = (where + "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in first["loc"])).lstrip(".")
    problem = first["msg"].removeprefix("Value error, ")
    if first["type"] == "extra_forbidden":
        known = (path[-1] for each in (model, _Profile, _PluginConfig) for path, _ in configuration.fields(each))
        problem = f"there is no such field{_guess(str(first['loc'][-1]), known)}"
    elif first["type"] in ("tuple_type", "model_type", "dict_type"):
        problem = f"write a {'list' if first['type'] == 'tuple_type' else 'mapping'} here"
    raise ValueError(f"{field or 'the policy'}: {problem}")


def _guess(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, [str(each) for each in known], n=1)
    if close == [name]:
        return " here: check its indentation"
    return f": did you mean {close[0]!r}?" if close else ""
