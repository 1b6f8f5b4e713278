"""All that differs between the kinds of workload."""

from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Any

from berth_core.kube.resources import DEPLOYMENTS, STATEFUL_SETS, Resource
from berth_core.objects.records import Document

Path = tuple[str, ...]
_ROLLING = ("updateStrategy", "rollingUpdate")
_OLD_TYPES = ("ReCreate", "InPlaceIfPossible", "InPlaceOnly")


@dataclass(frozen=True, slots=True, eq=False)
class Kind:
    """A kind of workload that a UnitedDeployment can run."""

    field: str
    """Its key in `spec.template`."""
    resource: Resource
    rolling: Path
    """The path in its spec to `partition` and `maxUnavailable`."""
    partitioned: bool = True
    ordinal: bool = False
    """Pods are numbered, and scaling down removes the highest."""
    mutable: tuple[str, ...] | None = None
    """The only fields of its spec that a template may change, if not all."""
    max_unavailable: str = "1"
    max_surge: str = "0"
    """The defaults of its rolling update."""
    rolling_types: tuple[str, ...] = ("RollingUpdate",)
    """The types of strategy that replace pods a few at a time. One that Berth does not know is taken not to."""

    @property
    def optional(self) -> bool:
        return self.resource.group != "apps"

    def rolls(self, spec: Document) -> bool:
        return dig(spec, (self.rolling[0], "type")) in (None, "", *self.rolling_types)

    def replaces_pods(self, spec: Document) -> bool:
        """Whether its controller replaces old pods by itself, gradually or not."""
        return bool(dig(spec, (self.rolling[0], "type")) != "OnDelete")

    def takes_partition(self, spec: Document) -> bool:
        return self.partitioned and (self.rolls(spec) or not self.ordinal)


DEPLOYMENT = Kind(
    "deploymentTemplate",
    DEPLOYMENTS,
    ("strategy", "rollingUpdate"),
    partitioned=False,
    max_unavailable="25%",
    max_surge="25%",
)
STATEFUL_SET = Kind(
    "statefulSetTemplate",
    STATEFUL_SETS,
    _ROLLING,
    ordinal=True,
    mutable=("template", "updateStrategy", "minReadySeconds", "ordinals", "persistentVolumeClaimRetentionPolicy"),
)
ADVANCED_STATEFUL_SET = Kind(
    "advancedStatefulSetTemplate",
    Resource("apps.kruise.io", "v1beta1", "statefulsets", "StatefulSet"),
    _ROLLING,
    ordinal=True,
    mutable=("template", "updateStrategy"),
)
CLONE_SET = Kind(
    "cloneSetTemplate",
    Resource("apps.kruise.io", "v1beta1", "clonesets", "CloneSet"),
    _ROLLING,
    max_unavailable="20%",
    rolling_types=("RollingUpdate", *_OLD_TYPES),
)
OLD_CLONE_SET = replace(CLONE_SET, resource=replace(CLONE_SET.resource, version="v1alpha1"), rolling=_ROLLING[:1])
ALL = (DEPLOYMENT, STATEFUL_SET, ADVANCED_STATEFUL_SET, CLONE_SET, OLD_CLONE_SET)
BY_FIELD = {kind.field: kind for kind in reversed(ALL)}


def choose(field: str, spec: Document, served: Container[Kind]) -> Kind | None:
    """The served kind for a template. Of CloneSet's two versions, that is the one that the template was written for."""
    candidates = [kind for kind in ALL if kind.field == field and kind in served]
    strategy = spec.get("updateStrategy") or {}
    old_shape = strategy.keys() - {"type", "rollingUpdate"} or strategy.get("type") in _OLD_TYPES
    return candidates[-1 if old_shape else 0] if candidates else None


def dig(document: Any, path: Path) -> Any:
    """The value at the path; None if there is none."""
    for key in path:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def nest(path: Path, value: Any) -> Document:
    """A merge patch that sets the value at the path."""
    return {path[0]: nest(path[1:], value) if path[1:] else value}
