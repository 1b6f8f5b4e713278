"""Compact records of UnitedDeployments, their workloads and their revisions."""

import contextlib
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from berth_core.apis.subsets import SubsetOwner, WireSubsetOwner
from berth_core.apis.uniteddeployment import canonical, kinds, names, patches
from berth_core.apis.uniteddeployment.kinds import Kind
from berth_core.kube import mergepatch, nesting
from berth_core.objects.records import Document, Encoded, Metadata, Owner, Record, shared
from berth_core.objects.selectors import LabelSelector

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class UnitedDeployment(SubsetOwner, frozen=True, kw_only=True, gc=False):
    """The record of a UnitedDeployment."""

    selector: LabelSelector | None = None
    """None if it is malformed."""
    resumed: str = ""
    """The step of a Sequential rollout that `berth rollout resume` last resumed."""
    change_cause: str = ""

    @property
    def request(self) -> tuple[int, str]:
        return self.generation, self.resumed


class _Selecting(Struct, gc=False):
    selector: LabelSelector | None = None


_UNITED = msgspec.json.Decoder(WireSubsetOwner)


def decode_united(encoded: Encoded) -> UnitedDeployment:
    wire = nesting.decode(_UNITED, encoded)
    selector = None
    with contextlib.suppress(msgspec.ValidationError, RecursionError):
        selector = msgspec.json.decode(wire.spec, type=_Selecting).selector
    return UnitedDeployment(
        **wire.fields(),
        selector=selector,
        resumed=wire.metadata.annotations.get(names.RESUMED, ""),
        change_cause=wire.metadata.annotations.get(names.CHANGE_CAUSE, ""),
    )


class OwnedObject(Record, frozen=True, kw_only=True, gc=False):
    """An object that a UnitedDeployment owns or could adopt: a workload or a ControllerRevision."""

    created: float
    terminating: bool
    controller: Owner | None
    labels: Mapping[str, str]

    def belongs_to(self, ud: Record) -> bool:
        return self.controller is not None and self.controller.uid == ud.uid


def _child(meta: Metadata) -> dict[str, Any]:
    return {
        **meta.identity(),
        "created": meta.created,
        "terminating": meta.deletion_timestamp is not None,
        "controller": meta.controller,
        "labels": shared(meta.labels),
    }


class WorkloadStatus(Struct, frozen=True, rename="camel", gc=False):
    """A workload's status."""

    observed_generation: int = 0
    replicas: int = 0
    ready_replicas: int = 0
    updated_replicas: int = 0
    update_revision: str = ""


class SubsetWorkload(OwnedObject, frozen=True, kw_only=True, gc=False):
    """The Deployment, StatefulSet or CloneSet that runs one subset's pods."""

    kind: Kind
    subset: str
    match_labels: Mapping[str, str]
    """The `matchLabels` of its selector, without the subset's label."""
    generation: int
    annotations: Mapping[str, str]
    replicas: int
    first_ordinal: int
    partition: int | str
    spec_digest: str
    """A digest of the spec without replicas, partition and the stamp of `kubectl rollout restart`."""
    progress: WorkloadStatus
    refusal: str
    """Why its pods cannot be created, if its conditions say."""

    @property
    def revision(self) -> str:
        return self.labels.get(names.REVISION, "")

    @property
    def patch(self) -> Document | None:
        """The subset's patch when the workload was written."""
        with contextlib.suppress(ValueError, RecursionError):
            return msgspec.json.decode(self.annotations.get(names.PATCH, ""), type=Document | None) or None
        return None

    @property
    def observed(self) -> bool:
        """Whether the workload's status describes its present spec."""
        return self.progress.observed_generation >= self.generation


class _Condition(Struct, frozen=True, gc=False):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class _Status(WorkloadStatus, frozen=True, gc=False):
    conditions: tuple[_Condition, ...] | None = None


class _Workload(Struct, gc=False):
    metadata: Metadata
    spec: Document = field(default_factory=dict)
    status: _Status = _Status()


def decode_workload(kind: Kind, encoded: Encoded) -> SubsetWorkload:
    wire = msgspec.json.decode(encoded, type=_Workload)
    meta, spec, status = wire.metadata, wire.spec, wire.status
    partition = (*kind.rolling, "partition")
    unmanaged = kinds.nest(partition, None) | kinds.nest(("template", "metadata", "annotations", names.RESTARTED), None)
    refusals = (
        each.message
        for each in status.conditions or ()
        if each.status == "True" and each.type == "ReplicaFailure" and each.reason == "FailedCreate"
    )
    match_labels = dict(kinds.dig(spec, ("selector", "matchLabels")) or {})
    return SubsetWorkload(
        **_child(meta),
        kind=kind,
        # The selector cannot be edited, and the label can.
        subset=match_labels.pop(names.SUBSET, "") or meta.labels.get(names.SUBSET, ""),
        match_labels=shared(match_labels),
        generation=meta.generation,
        annotations={key: value for key, value in meta.annotations.items() if key != _LAST_APPLIED},
        replicas=int(spec.get("replicas", 1)),
        first_ordinal=kinds.dig(spec, ("ordinals", "start")) or 0,
        partition=kinds.dig(spec, partition) or 0,
        spec_digest=names.digest(mergepatch.apply(spec, unmanaged | {"replicas": None})),
        progress=WorkloadStatus(*msgspec.structs.astuple(status)[:-1]),
        refusal=next(refusals, ""),
    )


class Fingerprint(Struct, frozen=True, gc=False):
    """What identifies a `spec.template`, however it is spelt."""

    field: str
    digest: str
    immutable: Mapping[str, str]
    """A digest of each field of the workload's spec that cannot change."""


def fingerprint(template: Document) -> Fingerprint | None:
    kind = next((kind for name, kind in kinds.BY_FIELD.items() if isinstance(template.get(name), dict)), None)
    if kind is None:
        return None
    # The template's own selector is never used.
    form = canonical.form(mergepatch.apply(template[kind.field], {"spec": {"selector": None}}))
    fixed = {key: value for key, value in form.get("spec", {}).items() if kind.mutable and key not in kind.mutable}
    return Fingerprint(
        kind.field, names.digest([kind.field, form]), shared({key: names.digest(fixed[key]) for key in fixed})
    )


class TemplateRevision(OwnedObject, frozen=True, kw_only=True, gc=False):
    """A ControllerRevision: a stored template, whose name the pods carry in a label."""

    number: int
    template: Fingerprint | None
    """None for the revision of anything but a UnitedDeployment."""
    patches: str = ""
    """The annotation that `patches.read` reads."""


def template_of(revision: Document) -> Document:
    """The `spec.template` that a whole ControllerRevision stores."""
    return {key: value for key, value in revision["data"]["spec"]["template"].items() if key != "$patch"}


class _Revision(Struct, gc=False):
    metadata: Metadata
    revision: int = 0
    data: Raw = Raw(b"null")


def decode_revision(encoded: Encoded) -> TemplateRevision:
    wire = msgspec.json.decode(encoded, type=_Revision)
    owner, template = wire.metadata.controller, None
    if owner is None or owner.kind == "UnitedDeployment":
        template = kinds.dig(msgspec.json.decode(wire.data), ("spec", "template"))
    return TemplateRevision(
        **_child(wire.metadata),
        number=wire.revision,
        patches=wire.metadata.annotations.get(patches.ANNOTATION, ""),
        template=fingerprint(template) if isinstance(template, dict) else None,
    )
