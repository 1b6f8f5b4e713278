"""The spec of a UnitedDeployment, with the rules that the API server checks at `kubectl apply`."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from berth_core.apis.config.common import DNS_LABEL
from berth_core.apis.counts import Count, Natural
from berth_core.apis.crd import FreeForm, Int32, IntOrString, Model, rule, rules
from berth_core.apis.failback import Failback
from berth_core.apis.subsets import MIN_WITHIN_MAX, NULLABLE, LabelRequirement, SubsetNodeTerm, SubsetToleration
from berth_core.apis.uniteddeployment import kinds

MOST_SUBSETS = 500  # the API server prices each rule by the longest list that the schema allows


def _unchanged(*paths: str) -> str:
    """A CEL test that the fields are unchanged. Absent equals empty, as Go clients write it."""

    def filled(root: str, path: str) -> str:
        parts = path.split(".")
        present = [f"has({root}.{'.'.join(parts[: depth + 1])})" for depth in range(len(parts))]
        return f"({' && '.join(present)} && size({root}.{path}) > 0)"

    return " && ".join(
        f"({filled('self', path)} ? {filled('oldSelf', path)} && self.{path} == oldSelf.{path}"
        f" : !{filled('oldSelf', path)})"
        for path in paths
    )


class Selector(Model):
    """Selects the pods and workloads. It must match the pod template's labels."""

    model_config = ConfigDict(
        json_schema_extra={"x-kubernetes-map-type": "atomic"}
        | rules(
            rule(
                "size(self.?matchLabels.orValue({})) + size(self.?matchExpressions.orValue([])) > 0",
                "must not be empty: add matchLabels or matchExpressions",
            ),
            rule(
                _unchanged("matchLabels", "matchExpressions"),
                "cannot change, because a workload's selector cannot: create another UnitedDeployment",
            ),
        )
    )

    match_labels: dict[str, str] = Field({})
    match_expressions: list[LabelRequirement] = Field([])


class Subset(Model):
    """A group of nodes that gets a workload of its own."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            rule(
                _unchanged("nodeSelectorTerm.matchExpressions", "nodeSelectorTerm.matchFields"),
                "cannot change: add a subset with a new name and remove this one",
                ".nodeSelectorTerm",
            ),
            rule(
                _unchanged("tolerations"),
                "cannot change: set tolerations in the subset's patch, or add a subset with a new name",
                ".tolerations",
            ),
            MIN_WITHIN_MAX,
        )
    )

    name: str = Field(pattern=DNS_LABEL, max_length=63)
    """A DNS label, unique among the subsets."""
    node_selector_term: SubsetNodeTerm | None = Field(None, json_schema_extra=NULLABLE)
    """The subset's nodes. It is added to every required node affinity term of the pod. Immutable."""
    tolerations: list[SubsetToleration] | None = Field(None, max_length=128, json_schema_extra=NULLABLE)
    """Added to the pod's tolerations. Immutable."""
    replicas: Count | None = None
    """Pins the subset to a number, or to a percentage of spec.replicas."""
    min_replicas: Count | None = None
    """Filled before any subset gets more than its own minimum."""
    max_replicas: Count | None = None
    """The most replicas that the subset takes; unlimited if unset."""
    patch: FreeForm | None = Field(None, json_schema_extra=NULLABLE)
    """A strategic merge patch of the pod template (metadata, spec), applied last."""


class Adaptive(Model):
    """When stuck replicas move to another subset, and for how long their own is then skipped."""

    reschedule_critical_seconds: Natural = 30
    """How long a pod may stay unschedulable before its subset fails over. Default 30."""
    unschedulable_duration: Natural | None = None
    """The longest that a subset is skipped after a failover, in seconds. Default 300."""
    unschedulable_last_seconds: Natural = 300
    """The older name of unschedulableDuration, which wins if both are set."""
    reserve_unschedulable_pods: bool = False
    """Keep stuck pods, and run stand-ins in other subsets until they are ready."""
    autoscaler_wait_seconds: Natural = 0
    """How much longer a failover waits if an autoscaler says that a node is coming. Default 0."""
    failback: Failback | None = None

    @property
    def duration(self) -> int:
        return self.unschedulable_last_seconds if self.unschedulable_duration is None else self.unschedulable_duration


class ScheduleStrategy(Model):
    """What becomes of replicas that cannot be scheduled."""

    type: Literal["Fixed", "Adaptive", ""] = ""
    """Fixed (the default) leaves stuck pods Pending. Adaptive moves them to other subsets."""
    adaptive: Adaptive = Adaptive()


_ADAPTIVE = "self.?scheduleStrategy.?type.orValue('') == 'Adaptive'"
_PINNED = "has(self.subsets) && self.subsets.exists(s, has(s.replicas))"


class SubsetTopology(Model):
    """The subsets, and how replicas move between them."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            rule(
                f"!({_PINNED} && {_ADAPTIVE})",
                "a subset's replicas cannot be combined with Adaptive: use minReplicas and maxReplicas",
                ".subsets",
            ),
            rule(
                f"!({_PINNED} && self.subsets.exists(s, has(s.minReplicas) || has(s.maxReplicas)))",
                "replicas cannot be combined with minReplicas or maxReplicas on any subset: use one or the other",
                ".subsets",
            ),
            rule(
                "!has(self.subsets) || size(self.subsets) == 0 || self.subsets.exists(s, !has(s.maxReplicas))",
                "every subset has maxReplicas: remove it from the one that takes the overflow",
                ".subsets",
            ),
        )
    )

    subsets: list[Subset] = Field(
        [],
        max_length=MOST_SUBSETS,
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]},
    )
    """Groups of nodes, in order of preference."""
    schedule_strategy: ScheduleStrategy = ScheduleStrategy()


class _Open(Model):
    model_config = ConfigDict(extra="allow")


class RollingUpdate(_Open):
    """The workload's own rolling update settings."""

    partition: IntOrString | None = None


class WorkloadStrategy(_Open):
    """The workload's own update strategy."""

    type: str = ""
    rolling_update: RollingUpdate | None = None


class WorkloadSpec(_Open):
    """The workload's spec. Its replicas, selector and partition are set per subset."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            rule("!has(self.replicas)", "must not be set: use the UnitedDeployment's spec.replicas", ".replicas")
        )
    )

    replicas: Int32 | None = None
    update_strategy: WorkloadStrategy | None = None
    template: FreeForm


class WorkloadTemplate(Model):
    """The metadata and spec from which each subset's workload is made."""

    metadata: FreeForm = Field({})
    """The workload's labels and annotations."""
    spec: WorkloadSpec


def _no_partition(field: str) -> dict[str, str]:
    strategy = f"self.?{field}.?spec.?updateStrategy"
    return rule(
        f"{strategy}.?type.orValue('') != 'RollingUpdate' || !{strategy}.?rollingUpdate.?partition.hasValue()",
        "must not be set: use spec.updateStrategy.manualUpdate.partitions",
        f".{field}.spec.updateStrategy.rollingUpdate.partition",
    )


ONE_TEMPLATE = f"set exactly one of {', '.join(sorted(kinds.BY_FIELD))}"


class Template(Model):
    """The workload to run in each subset. Exactly one field is set."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            rule(f"[{', '.join(f'has(self.{field})' for field in kinds.BY_FIELD)}].exists_one(x, x)", ONE_TEMPLATE),
            *(_no_partition(kind.field) for kind in kinds.ALL if kind.ordinal),
        )
    )

    deployment_template: WorkloadTemplate | None = None
    stateful_set_template: WorkloadTemplate | None = None
    clone_set_template: WorkloadTemplate | None = None
    """Needs OpenKruise's CloneSet."""
    advanced_stateful_set_template: WorkloadTemplate | None = None
    """Needs OpenKruise's Advanced StatefulSet."""


class ManualUpdate(Model):
    """How many pods of each subset keep the old template."""

    partitions: dict[str, Natural] = Field({}, max_length=MOST_SUBSETS)
    """Subset name to the number of pods that keep the old template. Not for Deployments."""


SubsetName = Annotated[str, Field(max_length=63)]


class Sequential(Model):
    """The order and the pace of a rollout that updates one subset at a time."""

    order: list[SubsetName] = Field([], max_length=MOST_SUBSETS)
    """The subsets to update first, in this order. The others follow in list order."""
    soak_seconds: Natural = 0
    """How long an updated subset must stay ready before the next one is updated. Default 0."""
    pause_after: list[SubsetName] = Field([], max_length=MOST_SUBSETS)
    """Subsets after which the rollout waits for `berth rollout resume`."""


class UpdateStrategy(Model):
    """How a new template reaches the subsets."""

    type: Literal["Manual", "Sequential", ""] = Field("Manual", json_schema_extra={"x-default": "Manual"})
    """Manual updates all subsets at once, and Sequential one at a time."""
    manual_update: ManualUpdate = ManualUpdate()
    sequential: Sequential = Sequential()
    progress_deadline_seconds: Natural | None = Field(None, ge=1)
    """How long a subset may make no progress before the object is Stalled. Default: the template's, else 600."""


def _names_subsets(field: str) -> dict[str, str]:
    return rule(
        f"!self.?updateStrategy.?sequential.?{field}.hasValue() || !has(self.topology.subsets)"
        f" || self.updateStrategy.sequential.{field}.all(name, self.topology.subsets.exists(s, s.name == name))",
        "every entry must name a subset: correct or remove the others",
        f".updateStrategy.sequential.{field}",
    )


def total_of(replicas: int, pins: Sequence[object]) -> int:
    """The replica total. Pins need none, but the API server fills in 1 for a missing one, as `/scale` needs it."""
    numbers = [pin for pin in pins if isinstance(pin, int)]
    return sum(numbers) if replicas == 1 and pins and len(numbers) == len(pins) else replicas


CANNOT_KEEP_PODS = "works only with deploymentTemplate and cloneSetTemplate: turn it off"


class UnitedDeploymentSpec(Model):
    """The workload, the replica total, and the subsets among which it is divided."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            rule(
                "!self.?updateStrategy.?manualUpdate.?partitions.hasValue()"
                " || !has(self.topology.subsets) || size(self.updateStrategy.manualUpdate.partitions)"
                " == size(self.topology.subsets.filter(s, s.name in self.updateStrategy.manualUpdate.partitions))",
                "every key must name a subset: correct or remove the others",
                ".updateStrategy.manualUpdate.partitions",
            ),
            rule(
                "self.topology.?scheduleStrategy.?type.orValue('') != 'Adaptive'"
                " || !self.topology.?scheduleStrategy.?adaptive.?reserveUnschedulablePods.orValue(false)"
                " || has(self.template.deploymentTemplate) || has(self.template.cloneSetTemplate)",
                CANNOT_KEEP_PODS,
                ".topology.scheduleStrategy.adaptive.reserveUnschedulablePods",
            ),
            _names_subsets("order"),
            _names_subsets("pauseAfter"),
            rule(
                "!has(self.updateStrategy.sequential) || self.updateStrategy.?type.orValue('') == 'Sequential'",
                "does nothing unless the type is Sequential: set the type, or remove it",
                ".updateStrategy.sequential",
            ),
        )
    )

    replicas: Natural = Field(1, json_schema_extra={"x-default": 1})
    """The total over all subsets. Leave it out if each subset is pinned to a number."""
    selector: Selector
    """Must match the labels of the pod template. Immutable."""
    revision_history_limit: Natural = Field(10, json_schema_extra={"x-default": 10})
    """How many ControllerRevisions to keep."""
    template: Template
    """The workload that each subset runs."""
    topology: SubsetTopology = Field(SubsetTopology(), json_schema_extra={"x-default": {}})
    update_strategy: UpdateStrategy = Field(UpdateStrategy(), json_schema_extra={"x-default": {}})
    paused: bool = False
    """Stops a rollout where it is, and keeps a new template from the subsets. They still scale and fail over."""

    @property
    def total(self) -> int:
        return total_of(self.replicas, [subset.replicas for subset in self.topology.subsets])

    @property
    def sequential(self) -> Sequential | None:
        return self.update_strategy.sequential if self.update_strategy.type == "Sequential" else None

    @property
    def adaptive(self) -> Adaptive | None:
        strategy = self.topology.schedule_strategy
        return strategy.adaptive if strategy.type == "Adaptive" else None

    @property
    def keeps_stuck_pods(self) -> bool:
        return self.adaptive is not None and self.adaptive.reserve_unschedulable_pods
