"""Recognises what OpenKruise, or an earlier UnitedDeployment, has left running."""

from collections.abc import Callable, Collection

import msgspec

from berth_core.apis.uniteddeployment import kinds, names
from berth_core.apis.uniteddeployment.records import SubsetWorkload, TemplateRevision, UnitedDeployment
from berth_core.kube import mergepatch
from berth_core.objects.records import Record
from berth_operator.uniteddeployment.snapshot import UnitedDeploymentSnapshot
from berth_operator.uniteddeployment.template.checked_spec import CheckedSpec

_CONTAINERS = ("spec", "template", "spec", "containers")


def claimed(
    ud: Record, wanted: CheckedSpec, selected: Collection[SubsetWorkload], is_stored: Callable[[str], bool]
) -> list[SubsetWorkload]:
    """The selected workloads that the object may use. An orphan whose revision was another's is left for that one.

    The exception is an orphan that fills a gap exactly, as when a UnitedDeployment comes back under a new name.
    """

    def is_foreign(each: SubsetWorkload) -> bool:
        return each.controller is None and not names.is_revision_of(ud.name, each.revision) and is_stored(each.revision)

    own = [each for each in selected if not is_foreign(each)]
    gaps = {subset_template.subset.name for subset_template in wanted.subset_templates} - {each.subset for each in own}
    fillers: dict[str, str] = {}
    for each in sorted(filter(is_foreign, selected), key=lambda each: (each.created, each.key)):
        alike = each.kind.field == wanted.fingerprint.field and each.match_labels == wanted.selector.match_labels
        # By UID, because a CloneSet is seen once for each version.
        if alike and each.subset in gaps and fillers.setdefault(each.subset, each.uid) == each.uid:
            own.append(each)
    return own


def with_openkruise_defaults(ud: UnitedDeployment, written: CheckedSpec) -> bytes | None:
    """The spec as OpenKruise would have stored it, if that can differ.

    For all kinds but Deployments, its webhooks default `imagePullPolicy` to Always whatever the image's tag.
    """
    field = written.fingerprint.field
    if field == kinds.DEPLOYMENT.field:
        return None
    containers = [
        each | {"imagePullPolicy": each.get("imagePullPolicy") or "Always"}
        for each in kinds.dig(written.template[field], _CONTAINERS)
    ]
    defaults = kinds.nest(("template", field, *_CONTAINERS), containers)
    return msgspec.json.encode(mergepatch.apply(msgspec.json.decode(ud.spec), defaults))


def is_inherited(ud: Record, revision: TemplateRevision) -> bool:
    return revision.template is not None and revision.name != names.revision(ud.name, revision.template.digest)


def interpretation_in_force(
    snapshot: UnitedDeploymentSnapshot, written: CheckedSpec, defaulted: CheckedSpec
) -> CheckedSpec:
    """The reading of the spec to use: with OpenKruise's defaults while the template is that of a revision it stored."""
    in_use = {workload.revision for workload in snapshot.workloads}
    for each in sorted(snapshot.revisions, key=lambda each: (each.name in in_use, each.number), reverse=True):
        if each.template == defaulted.fingerprint and is_inherited(snapshot.ud, each):
            return defaulted
        if each.template == written.fingerprint:
            break
    return written
