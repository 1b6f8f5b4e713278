"""A spec that has passed the checks that the schema cannot make, with each subset's pod template."""

from dataclasses import dataclass
from typing import Any

import msgspec
from pydantic import ValidationError

from berth_core import podspec
from berth_core.apis.uniteddeployment import kinds, models, names, records
from berth_core.apis.uniteddeployment.models import Subset, UnitedDeploymentSpec
from berth_core.apis.uniteddeployment.patches import Patches
from berth_core.apis.uniteddeployment.records import Fingerprint
from berth_core.kube import strategic_merge
from berth_core.objects.records import Document
from berth_core.objects.selectors import LabelSelector
from berth_core.podspec import PodSpec
from berth_operator.subsets import dead_nodes, placement, specs
from berth_operator.subsets.specs import invalid
from berth_operator.uniteddeployment.template import limits

_ROLLOUT_COUNT = "deployment.kubernetes.io/revision"  # comes with a copied Deployment, whose controller rewrites it


class _Metadata(msgspec.Struct):
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class _Timing(msgspec.Struct, rename="camel"):
    termination_grace_period_seconds: int | None = None


class _PodTemplate(msgspec.Struct):
    spec: _Timing
    metadata: _Metadata | None = None


class _Ordinals(msgspec.Struct):
    start: int = 0


class Pacing(msgspec.Struct, frozen=True, rename="camel"):
    """The fields of a workload's spec that say when it creates pods."""

    pod_management_policy: str | None = None
    min_ready_seconds: int | None = None
    ordinals: _Ordinals | None = None
    progress_deadline_seconds: int | None = None


@dataclass(frozen=True, slots=True)
class SubsetTemplate:
    """One subset's pod template: the common one with the subset's node term, tolerations and patch."""

    subset: Subset
    pod_template: Document
    pod_spec: PodSpec
    grace: int
    """How long one of its pods may take to terminate."""
    placement: str
    """A digest of its node selector term and tolerations."""

    @property
    def tolerated(self) -> float:
        """How long its pods ask to stay on a dead node."""
        return dead_nodes.tolerated_seconds(self.pod_template["spec"].get("tolerations"))


@dataclass(frozen=True, slots=True)
class CheckedSpec:
    """A valid spec, with all that follows from it alone. It is worked out once for each spec."""

    spec: UnitedDeploymentSpec
    template: Document
    """`spec.template` as it was written."""
    fingerprint: Fingerprint
    selector: LabelSelector
    labels: dict[str, str]
    annotations: dict[str, str]
    pacing: Pacing
    subset_templates: tuple[SubsetTemplate, ...]
    pod_template: Document
    """What all subsets have in common."""
    digest: str
    """A digest of the template and the patches, just as they are spelt."""

    @property
    def workload_spec(self) -> Document:
        return self.template[self.fingerprint.field]["spec"]  # type: ignore[no-any-return]

    @property
    def patches(self) -> Patches:
        return {subset.name: subset.patch or None for subset in self.spec.topology.subsets}

    @property
    def progress_deadline(self) -> int:
        return self.spec.update_strategy.progress_deadline_seconds or self.pacing.progress_deadline_seconds or 600

    @property
    def selector_text(self) -> str:
        return self.selector.text() + (f",{names.RESERVED}=false" if self.spec.keeps_stuck_pods else "")


def read(encoded_spec: bytes) -> CheckedSpec:
    """The checked spec. Raises `SubsetFailure` with the field and the fix."""
    spec = _validated(encoded_spec)
    template = msgspec.json.decode(encoded_spec)["template"]
    fingerprint = records.fingerprint(template)
    if fingerprint is None or sum(template.get(field) is not None for field in kinds.BY_FIELD) != 1:
        raise invalid("spec.template", models.ONE_TEMPLATE)
    if spec.keeps_stuck_pods and kinds.BY_FIELD[fingerprint.field].ordinal:
        raise invalid("spec.topology.scheduleStrategy.adaptive.reserveUnschedulablePods", models.CANNOT_KEEP_PODS)
    path, workload = f"spec.template.{fingerprint.field}", template[fingerprint.field]
    selector = _selector(spec)
    metadata = specs.typed(f"{path}.metadata", workload.get("metadata") or {}, _Metadata)
    labels = selector.match_labels | (metadata.labels or {})
    _check_labels(f"{path}.metadata.labels", labels, selector)
    pod_template = _without_nulls(workload["spec"]["template"])  # once, so that the subsets share its parts
    _read_pod(f"{path}.spec.template", pod_template, selector)
    return CheckedSpec(
        spec=spec,
        template=template,
        fingerprint=fingerprint,
        selector=selector,
        labels=labels,
        annotations={key: value for key, value in (metadata.annotations or {}).items() if key != _ROLLOUT_COUNT},
        pacing=specs.typed(f"{path}.spec", workload["spec"], Pacing),
        subset_templates=tuple(for_subset(subset, pod_template, selector) for subset in spec.topology.subsets),
        pod_template=pod_template,
        digest=names.digest([template, [subset.patch for subset in spec.topology.subsets]]),
    )


def _validated(encoded_spec: bytes) -> UnitedDeploymentSpec:
    """The parsed spec. The API server has checked it already, unless it was stored under OpenKruise's CRD."""
    try:
        spec = UnitedDeploymentSpec.model_validate_json(encoded_spec)
    except ValidationError as error:
        too_deep = error.errors()[0]["type"] == "json_invalid"  # nothing else that the API server stores is refused so
        raise (limits.too_deep() if too_deep else specs.first_error(error)) from None
    specs.check_unique("spec.topology.subsets", [subset.name for subset in spec.topology.subsets])
    return spec


def _selector(spec: UnitedDeploymentSpec) -> LabelSelector:
    selector = specs.label_selector("spec.selector", spec.selector)
    keys = {*selector.match_labels, *(each.key for each in selector.match_expressions)}
    if not keys:
        raise invalid("spec.selector", "must not be empty: add matchLabels or matchExpressions")
    if own := keys & {names.SUBSET, names.REVISION, names.RESERVED}:
        raise invalid("spec.selector", f"Berth sets the label {min(own)} itself: select by another")
    return selector


def _check_labels(path: str, labels: dict[str, str], selector: LabelSelector) -> None:
    specs.check_labels(path, labels)
    if not selector.matches(labels):
        raise invalid(path, f"spec.selector ({selector.text()}) does not match them: add or correct the labels")


def _read_pod(path: str, template: Document, selector: LabelSelector) -> tuple[PodSpec, int]:
    typed = specs.typed(path, template, _PodTemplate)
    _check_labels(f"{path}.metadata.labels", (typed.metadata and typed.metadata.labels) or {}, selector)
    try:
        spec = podspec.from_document(_without_nulls(template["spec"]))
    except ValueError as error:
        raise invalid(f"{path}.spec", error) from None
    except OverflowError:
        raise invalid(f"{path}.spec", "a number has more than 64 bits: lower it") from None
    if not spec.containers:
        raise invalid(f"{path}.spec.containers", "is empty: add a container")
    grace = typed.spec.termination_grace_period_seconds
    return spec, 30 if grace is None else grace


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def for_subset(subset: Subset, template: Document, selector: LabelSelector) -> SubsetTemplate:
    term, tolerations = specs.plain(subset.node_selector_term), [*map(specs.plain, subset.tolerations or ())]
    template = placement.narrowed(template, term, tolerations)
    path = f"spec.topology.subsets[{subset.name}].patch"
    if stray := sorted(key for key in subset.patch or () if key not in ("metadata", "spec", "$patch", "$retainKeys")):
        raise invalid(path, f"{stray[0]!r} is no field of a pod template: put it under metadata or spec")
    try:
        template = strategic_merge.apply(template, subset.patch or {})
    except strategic_merge.PatchError as error:
        raise invalid(path, error) from None
    return SubsetTemplate(subset, template, *_read_pod(path, template, selector), names.digest([term, tolerations]))
