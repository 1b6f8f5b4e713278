"""The spec of a WorkloadSpread, with the rules that the API server checks at `kubectl apply`."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from berth_core.apis.counts import Count, Natural
from berth_core.apis.crd import FreeForm, Model, rule, rules
from berth_core.apis.failback import Failback
from berth_core.apis.subsets import MIN_WITHIN_MAX, NULLABLE, LabelRequirement, SubsetNodeTerm, SubsetToleration

MOST_SUBSETS = 64


class TargetReference(Model):
    """The workload whose pods are spread, in the same namespace."""

    api_version: str = Field(min_length=1, max_length=317)
    kind: str = Field(min_length=1, max_length=63)
    """Deployment, ReplicaSet, StatefulSet or Job."""
    name: str = Field(min_length=1, max_length=253)


class PodSelector(Model):
    """Selects pods by their labels."""

    match_labels: dict[str, str] = Field({})
    match_expressions: list[LabelRequirement] = Field([])


class TargetFilter(Model):
    """Limits the spread to a part of the target's pods."""

    selector: PodSelector | None = None
    replicas_path_list: list[str] = Field([], max_length=64)
    """Dotted paths of numbers in the target, such as spec.replicas. Percentages are taken of their sum."""


class PreferredTerm(Model):
    """Nodes that the scheduler should favour."""

    weight: int = Field(ge=1, le=100, json_schema_extra={"format": "int32"})
    preference: SubsetNodeTerm


PreferredTerms = Annotated[list[PreferredTerm], Field(max_length=128)]


class SpreadSubset(Model):
    """A group of nodes that gets a share of the pods."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            rule(
                "!has(self.requiredNodeSelectorTerm) || !has(self.requiredNodeSelector)",
                "is another name for requiredNodeSelectorTerm: set only one",
                ".requiredNodeSelector",
            ),
            MIN_WITHIN_MAX,
        )
    )

    name: str = Field(min_length=1, max_length=253)
    """Unique among the subsets."""
    required_node_selector_term: SubsetNodeTerm | None = Field(None, json_schema_extra=NULLABLE)
    """The subset's nodes. It is added to every required node affinity term of the pod."""
    required_node_selector: SubsetNodeTerm | None = Field(None, json_schema_extra=NULLABLE)
    """What v1beta1 calls requiredNodeSelectorTerm."""
    preferred_node_selector_terms: PreferredTerms | None = Field(None, json_schema_extra=NULLABLE)
    """Added to the pod's preferred node affinity."""
    preferred_node_selector: PreferredTerms | None = Field(None, json_schema_extra=NULLABLE)
    """What v1beta1 calls preferredNodeSelectorTerms."""
    tolerations: list[SubsetToleration] | None = Field(None, max_length=128, json_schema_extra=NULLABLE)
    """Added to the pod's tolerations."""
    min_replicas: Count | None = None
    """Filled before any subset gets more than its own minimum. A percentage is rounded up."""
    max_replicas: Count | None = None
    """The most pods of one revision that the subset takes; unlimited if unset. A percentage is rounded up."""
    patch: FreeForm | None = Field(None, json_schema_extra=NULLABLE)
    """A patch of the pod. A gate can change its labels, annotations, images, nodeSelector and tolerations."""


class SpreadAdaptive(Model):
    """When stuck pods go to another subset, and whether they come back."""

    reschedule_critical_seconds: Natural = 0
    """How long a pod may stay unschedulable before its subset fails over. Absent or 0: only on a notice or a drain."""
    unschedulable_duration: Natural = 300
    """The longest that a subset is skipped after a failover, in seconds. Default 300."""
    autoscaler_wait_seconds: Natural = 0
    """How much longer a failover waits if an autoscaler says that a node is coming. Default 0."""
    failback: Failback | None = None
    disable_simulation_schedule: bool = False
    """Accepted, and has no effect."""


class SpreadStrategy(Model):
    """What becomes of pods that cannot be scheduled."""

    type: Literal["Fixed", "Adaptive", ""] = ""
    """Fixed (the default) leaves stuck pods Pending. Adaptive replaces them in other subsets."""
    adaptive: SpreadAdaptive | None = None


_LAST = "self.subsets[size(self.subsets) - 1]"
_PERCENT = "(has({0}.maxReplicas) && type({0}.maxReplicas) in [string])"
# A table, because parsing an int-or-string is priced as if it were megabytes long.
_TABLE = {f"{percent}%": percent for percent in range(101)}
_SUM = f"self.subsets.map(s, {_PERCENT.format('s')} ? {_TABLE}[?s.maxReplicas].orValue(0) : 0).sum()"


class WorkloadSpreadSpec(Model):
    """The workload, and the subsets over which its pods are spread."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            rule(
                "!self.?scheduleStrategy.?adaptive.hasValue() || self.scheduleStrategy.?type.orValue('') == 'Adaptive'",
                "has no effect under Fixed: set type to Adaptive",
                ".scheduleStrategy.adaptive",
            ),
            rule(
                f"!self.?scheduleStrategy.?adaptive.hasValue() || size(self.subsets) < 2 || !has({_LAST}.maxReplicas)",
                "under adaptive the last subset takes the overflow: remove its maxReplicas",
                ".subsets",
            ),
            rule(
                f"!self.subsets.exists(s, {_PERCENT.format('s')})"
                f" || self.subsets.all(s, !has(s.maxReplicas) || {_PERCENT.format('s')})",
                "maxReplicas mixes numbers and percentages: use one or the other",
                ".subsets",
            ),
            rule(
                f"[{_SUM}].all(total, total == 100 || total < 100 && !{_PERCENT.format(_LAST)})",
                "the percentages of maxReplicas must total at most 100, and just 100 if the last subset has one",
                ".subsets",
            ),
        )
    )

    target_ref: TargetReference
    target_filter: TargetFilter = TargetFilter()
    subsets: list[SpreadSubset] = Field(
        min_length=1,
        max_length=MOST_SUBSETS,
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]},
    )
    """Groups of nodes, in order of preference."""
    schedule_strategy: SpreadStrategy = SpreadStrategy()

    @property
    def is_adaptive(self) -> bool:
        return self.schedule_strategy.type == "Adaptive"

    @property
    def adaptive(self) -> SpreadAdaptive:
        """The Adaptive settings; under Fixed, ones that do nothing."""
        return (self.is_adaptive and self.schedule_strategy.adaptive) or SpreadAdaptive()
