"""A spec that has passed the checks that the schema cannot make, with what each subset does to a pod."""

from dataclasses import dataclass
from typing import Any

import msgspec
from pydantic import ValidationError

from berth_core.apis.uniteddeployment.names import digest
from berth_core.apis.workloadspread.models import SpreadSubset, WorkloadSpreadSpec
from berth_core.objects.nodes import Node
from berth_core.objects.records import Document
from berth_core.objects.selectors import LabelSelector, NodeSelectorTerm
from berth_operator.subsets import specs
from berth_operator.subsets.specs import invalid, plain
from berth_operator.workloadspread.ranking import Limits

LARGEST_SPEC = 64 * 1024


@dataclass(frozen=True, slots=True, kw_only=True)
class CheckedSubset:
    """One subset's changes to a pod: its own fields, and those of its patch that a gated pod accepts."""

    name: str
    term: Document
    preferred: list[Document]
    tolerations: list[Document]
    node_selector: dict[str, str]
    labels: dict[str, str | None]
    annotations: dict[str, str | None]
    images: dict[str, list[Document]]
    """Under `containers` and `initContainers`, entries with a name and an image alone."""
    ignored: list[str]
    """The paths in the patch that a gate cannot honour."""
    nodes: NodeSelectorTerm | None
    digest: str
    """A digest of all that decides where the subset's pods can run."""
    pool: str
    """The `pool` of its failback. A UnitedDeployment's subset with the same term and tolerations has the same."""

    def contains(self, node: Node) -> bool:
        return (self.nodes is None or self.nodes.matches(node.key, node.labels)) and all(
            node.labels.get(key) == value for key, value in self.node_selector.items()
        )

    def preference(self, node: Node) -> int:
        """The sum of the weights of the subset's preferred terms that the node matches."""
        terms = ((each["weight"], msgspec.convert(each["preference"], NodeSelectorTerm)) for each in self.preferred)
        return sum(weight for weight, term in terms if term.matches(node.key, node.labels))


@dataclass(frozen=True, slots=True, kw_only=True)
class CheckedSpread:
    """A valid spec, with all that follows from it alone. It is worked out once for each spec."""

    encoded: bytes
    spec: WorkloadSpreadSpec
    selector: LabelSelector
    subsets: dict[str, CheckedSubset]
    limits: tuple[Limits, ...]


def read(encoded_spec: bytes) -> CheckedSpread:
    """The checked spec. Raises `SubsetFailure` with the field and the fix."""
    if len(encoded_spec) > LARGEST_SPEC:
        raise invalid("spec", f"is larger than {LARGEST_SPEC // 1024} KiB: shorten its selectors and patches")
    try:
        spec = WorkloadSpreadSpec.model_validate_json(encoded_spec)
    except ValidationError as error:
        raise specs.first_error(error) from None
    specs.check_unique("spec.subsets", [each.name for each in spec.subsets])
    subsets = {each.name: _subset(each) for each in spec.subsets}
    selector = specs.label_selector("spec.targetFilter.selector", spec.target_filter.selector)
    limits = tuple(Limits(each.name, each.min_replicas, each.max_replicas) for each in spec.subsets)
    return CheckedSpread(encoded=encoded_spec, spec=spec, selector=selector, subsets=subsets, limits=limits)


def patch_path(subset: str) -> str:
    return f"spec.subsets[{subset}].patch"


class _Patch:
    """Takes fields out of a subset's patch. What is left over is what a gate cannot honour."""

    def __init__(self, subset: SpreadSubset) -> None:
        self.path, self._ignored = patch_path(subset.name), list[str]()
        self._top = dict(subset.patch or {})
        self._parts = {
            part: self._typed(part, self._top.pop(part, None) or {}, Document) for part in ("metadata", "spec")
        }

    def take(self, part: str, field: str, shape: Any) -> Any:
        return self._typed(f"{part}.{field}", self._parts[part].pop(field, None), shape | None)

    def mapping(self, part: str, field: str, value: Any) -> dict[str, Any]:
        given = self.take(part, field, dict[str, value]) or {}
        self._ignored += [f"{part}.{field}.{key}" for key in given if key.startswith("$")]
        return {key: each for key, each in given.items() if not key.startswith("$")}

    def images(self, field: str) -> list[Document]:
        entries = self.take("spec", field, list[Document]) or []
        for entry in entries:
            name = self._typed(f"spec.{field}.name", entry.get("name"), str)
            self._typed(f"spec.{field}[{name}].image", entry.get("image", ""), str)
            self._ignored += [f"spec.{field}[{name}].{key}" for key in entry if key not in ("name", "image")]
        return [{"name": entry["name"], "image": entry["image"]} for entry in entries if "image" in entry]

    def ignored(self) -> list[str]:
        left = [f"{part}.{key}" for part, rest in self._parts.items() for key, each in rest.items() if each is not None]
        return [f"{self.path}.{each}" for each in (*self._top, *left, *self._ignored)]

    def _typed(self, path: str, value: Any, shape: Any) -> Any:
        return specs.typed(f"{self.path}.{path}", value, shape)


def _subset(subset: SpreadSubset) -> CheckedSubset:
    patch = _Patch(subset)
    term = plain(subset.required_node_selector_term or subset.required_node_selector)
    preferred = (*(subset.preferred_node_selector_terms or ()), *(subset.preferred_node_selector or ()))
    tolerations = [*map(plain, subset.tolerations or ()), *(patch.take("spec", "tolerations", list[Document]) or ())]
    node_selector, labels = patch.mapping("spec", "nodeSelector", str), patch.mapping("metadata", "labels", str | None)
    specs.check_labels(f"{patch.path}.metadata.labels", labels)
    return CheckedSubset(
        name=subset.name,
        term=term,
        preferred=[{"weight": each.weight, "preference": plain(each.preference)} for each in preferred],
        tolerations=tolerations,
        node_selector=node_selector,
        labels=labels,
        annotations=patch.mapping("metadata", "annotations", str | None),
        images={field: patch.images(field) for field in ("containers", "initContainers")},
        ignored=patch.ignored(),
        nodes=msgspec.convert(term, NodeSelectorTerm) if term else None,
        digest=digest([term, tolerations, node_selector], 8),
        pool=digest([term, tolerations, node_selector] if node_selector else [term, tolerations]),
    )
