"""The older spec on which a subset is frozen while it waits in a rollout. It still scales and fails over."""

from collections import defaultdict

import msgspec

from berth_core.apis.uniteddeployment.patches import Patches
from berth_core.apis.uniteddeployment.records import TemplateRevision, UnitedDeployment
from berth_core.objects.records import Document
from berth_operator.uniteddeployment.snapshot import UnitedDeploymentSnapshot, WorkloadAssignment
from berth_operator.uniteddeployment.template.checked_spec import CheckedSpec


def behind(
    snapshot: UnitedDeploymentSnapshot, checked: CheckedSpec, assignment: WorkloadAssignment
) -> list[tuple[TemplateRevision, Patches]]:
    """The revisions and patches of the subsets that differ from the spec, if the rollout is Sequential or paused.

    A subset without a workload starts on the last revision that was rolled out in full.
    """
    if not (checked.spec.sequential or checked.spec.paused):
        return []
    revisions = {each.name: each for each in snapshot.revisions}
    found: defaultdict[str, dict[str, Document | None]] = defaultdict(dict)
    for subset in checked.spec.topology.subsets:
        workload, wanted = assignment.chosen.get(subset.name), subset.patch or None
        name, patch = (workload.revision, workload.patch) if workload else (snapshot.before.current_revision, wanted)
        template = revisions[name].template if name in revisions else None
        same_kind = template is not None and template.field == checked.fingerprint.field
        if same_kind and (template, patch) != (checked.fingerprint, wanted):
            found[name][subset.name] = patch
    return [(revisions[name], patches) for name, patches in found.items()]


def former_kind(snapshot: UnitedDeploymentSnapshot, checked: CheckedSpec) -> TemplateRevision | None:
    """The revision to stay on, if the object is paused and has no workload yet of the kind that its template names."""
    own = [each for each in snapshot.workloads if each.belongs_to(snapshot.ud) and not each.terminating]
    if not (checked.spec.paused and own) or any(each.kind.field == checked.fingerprint.field for each in own):
        return None
    in_use = {each.revision for each in own}
    return max((each for each in snapshot.revisions if each.name in in_use), key=lambda each: each.number, default=None)


def spec_with(ud: UnitedDeployment, template: Document, patches: Patches) -> bytes:
    """The spec as it is now, but for that template, and with just those subsets."""
    spec = msgspec.json.decode(ud.spec)
    subsets = [
        each | {"patch": patches[each["name"]]} for each in spec["topology"]["subsets"] if each["name"] in patches
    ]
    return msgspec.json.encode(spec | {"template": template, "topology": spec["topology"] | {"subsets": subsets}})
