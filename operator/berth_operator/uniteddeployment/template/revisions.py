"""Which ControllerRevision stands for the template, and which are old enough to delete."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import msgspec

from berth_core.apis.uniteddeployment import names, patches
from berth_core.apis.uniteddeployment.patches import Patches, PatchHistory
from berth_core.apis.uniteddeployment.records import SubsetWorkload, TemplateRevision
from berth_core.objects.records import Document, Record
from berth_operator.subsets.specs import invalid
from berth_operator.uniteddeployment.template import rendering
from berth_operator.uniteddeployment.template.checked_spec import CheckedSpec

_GO_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}


@dataclass(frozen=True, slots=True)
class RevisionHistory:
    """The ControllerRevision that stands for the template, and the old ones to delete."""

    name: str
    """The name of the template's revision."""
    number: int
    existing: TemplateRevision | None
    expired: tuple[TemplateRevision, ...]
    patches: str
    """The annotation that records the subsets' patches."""

    @property
    def stored(self) -> bool:
        return self.existing is not None and (self.existing.number, self.existing.patches) == (
            self.number,
            self.patches,
        )


def matching(checked: CheckedSpec, revisions: Sequence[TemplateRevision]) -> list[TemplateRevision]:
    return [each for each in revisions if each.template == checked.fingerprint]


def history(
    ud: Record,
    checked: CheckedSpec,
    revisions: Sequence[TemplateRevision],
    *,
    in_use: Collection[str],
    current: str,
    running: Patches,
    inherited: str = "",
) -> RevisionHistory:
    """The template's revision, and those to delete. An existing one keeps its name, which every pod has in a label.

    `inherited` is the name of a lost revision whose pods are those of the template.
    `running` has the workloads' patches.
    """
    same = max(matching(checked, revisions), key=lambda each: (each.name in in_use, each.number), default=None)
    others = sorted((each for each in revisions if each is not same), key=lambda each: (each.number, each.created))
    number = max(same.number if same else 1, others[-1].number + 1 if others else 1)
    name = same.name if same else inherited or names.revision(ud.name, checked.fingerprint.digest)
    excess = max(0, len(others) + 1 - checked.spec.revision_history_limit)
    expired = [each for each in others if each.name != current and each.name not in in_use][:excess]
    recorded = PatchHistory(checked.patches).text()
    if same is not None and same.number == number:
        # One that OpenKruise or an earlier release wrote is left as it is, until a patch changes.
        before = patches.read(same.patches) if same.patches else PatchHistory(running)
        is_due = same.patches or patches.differ(running, checked.patches)
        recorded = before.after(checked.patches).text() if is_due else ""
    return RevisionHistory(name, number, same, tuple(expired), recorded)


def document(ud: Record, checked: CheckedSpec, chosen: RevisionHistory, change_cause: str = "") -> Document:
    return {
        "metadata": {
            "name": chosen.name,
            "namespace": ud.namespace,
            "labels": checked.labels | {names.REVISION_HASH: chosen.name.rpartition("-")[2]},
            "ownerReferences": [rendering.owner_reference(ud)],
            **annotated(chosen, change_cause),
        },
        "data": as_go_writes({"spec": {"template": checked.template | {"$patch": "replace"}}}),
        "revision": chosen.number,
    }


def annotated(chosen: RevisionHistory, change_cause: str) -> Document:
    """The metadata from which `berth rollout` reads why a revision was made, and with which patches it ran."""
    annotations = {names.CHANGE_CAUSE: change_cause, patches.ANNOTATION: chosen.patches}
    return {"annotations": {key: value for key, value in annotations.items() if value}}


def as_go_writes(data: Document) -> msgspec.Raw:
    """The data as Go encodes it. It is immutable byte for byte, and a patch of the metadata encodes it anew.

    In any other spelling the garbage collector cannot orphan it, and `--cascade=orphan` never ends.
    """
    return msgspec.Raw(msgspec.json.encode(data, order="sorted").decode().translate(_GO_ESCAPES).encode())


def check_mutable(
    checked: CheckedSpec, revisions: Sequence[TemplateRevision], workloads: Collection[SubsetWorkload]
) -> None:
    """Raises `SubsetFailure` if the template changes a field that the workloads cannot."""
    new, in_use = checked.fingerprint, {workload.revision for workload in workloads}
    for revision in revisions:
        old = revision.template
        if old is None or revision.name not in in_use or old.field != new.field:
            continue
        if changed := sorted({key for key, _ in old.immutable.items() ^ new.immutable.items()}):
            fix = "restore it, or delete the StatefulSets so that they are created anew"
            raise invalid(f"spec.template.{new.field}.spec.{changed[0]}", f"cannot change in a StatefulSet: {fix}")
