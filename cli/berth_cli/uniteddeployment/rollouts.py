"""What each verb of `berth rollout` decides. Those that change something return a merge patch for the object."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from berth_core.apis.conditions import HealthState, health_of
from berth_core.apis.uniteddeployment import kinds, names, patches, records
from berth_core.apis.uniteddeployment.patches import PatchHistory
from berth_core.apis.uniteddeployment.records import UnitedDeployment
from berth_core.apis.uniteddeployment.statusmodels import RolloutStatus, UnitedDeploymentStatus
from berth_core.errors import BerthError
from berth_core.kube import mergepatch
from berth_core.objects.records import Document, timestamp


class Entry(NamedTuple):
    """One revision in a UnitedDeployment's history."""

    number: int
    name: str
    change_cause: str
    template: Document
    patches: PatchHistory = PatchHistory()

    @property
    def images(self) -> list[str]:
        found = (kinds.dig(each, ("spec", "template", "spec", "containers")) for each in self.template.values())
        return [str(container.get("image")) for containers in found for container in containers or ()]


def title(ud: UnitedDeployment) -> str:
    return f'uniteddeployment "{ud.name}"'


def progress(ud: UnitedDeployment) -> tuple[bool, str]:
    """Whether the rollout is complete, and a line that says how it stands. Raises `BerthError` if it has stalled."""
    status = UnitedDeploymentStatus.read(ud.stored_status)
    health = health_of(status.conditions)
    if health is None or status.observed_generation < ud.generation:
        return False, f"Waiting for {title(ud)} spec update to be observed..."
    if health.state is HealthState.STALLED:
        raise BerthError(f"{title(ud)} has stalled ({health.reason}): {health.message}")
    if health.state is HealthState.READY:
        return True, f"{title(ud)} successfully rolled out"
    return False, f"Waiting for {title(ud)} rollout to finish: {health.message}..."


def history(ud: UnitedDeployment, revisions: Iterable[Document]) -> list[Entry]:
    """Its own among these ControllerRevisions, oldest first."""
    entries = [
        Entry(
            each["revision"],
            each["metadata"]["name"],
            each["metadata"].get("annotations", {}).get(names.CHANGE_CAUSE, ""),
            records.template_of(each),
            patches.read(each["metadata"].get("annotations", {}).get(patches.ANNOTATION, "")),
        )
        for each in revisions
        if any(owner["uid"] == ud.uid for owner in each["metadata"].get("ownerReferences", ()))
    ]
    return sorted(entries, key=lambda each: each.number)


def numbered(ud: UnitedDeployment, entries: list[Entry], number: int) -> Entry:
    for each in entries:
        if each.number == number:
            return each
    raise BerthError(f"{title(ud)} has no revision {number}: list them with `berth rollout history`")


def undo(ud: UnitedDeployment, entries: list[Entry], number: int) -> tuple[str, Document | None]:
    """What undoing does, in words, and the patch if there is anything to do. With `number` 0 it undoes the last change.

    A template or a subset's patch that was refused is in no revision, so the one before it is the newest that is.
    """
    _require_unpaused(ud, "roll back")
    spec, status = _spec(ud), UnitedDeploymentStatus.read(ud.stored_status)
    fingerprint = records.fingerprint(spec["template"])
    others = [each for each in entries if records.fingerprint(each.template) != fingerprint]
    if status.observed_generation == ud.generation and not status.failed:
        # The operator knows best: the template may be that of a revision that OpenKruise stored with its defaults.
        others = [each for each in entries if each.name != status.updated_revision]
    if not number and entries and (newest := entries[-1]) not in others:
        for earlier in (newest.patches.current, newest.patches.previous or {}):
            if restored := _with_patches(spec, earlier):
                return "rolled back the last change of the subsets' patches", {"spec": restored}
    if not (number or others):
        raise BerthError(f"{title(ud)} has no earlier revision to roll back to")
    entry = numbered(ud, entries, number) if number else others[-1]
    if entry not in others:
        return f"skipped rollback (the template already matches revision {entry.number})", None
    cause = {"annotations": {names.CHANGE_CAUSE: entry.change_cause or None}}
    restored = _with_patches(spec, entry.patches.current)
    restored["template"] = mergepatch.replacing(entry.template, spec["template"])
    return f"rolled back to revision {entry.number}", {"metadata": cause, "spec": restored}


def _with_patches(spec: Document, wanted: patches.Patches) -> Document:
    """The change to the spec that gives the subsets those patches; an empty one if they have them."""
    subsets = kinds.dig(spec, ("topology", "subsets")) or ()
    if not patches.differ({each["name"]: each.get("patch") or None for each in subsets}, wanted):
        return {}
    restored = [each | {"patch": wanted.get(each["name"], each.get("patch"))} for each in subsets]
    listed = [{key: value for key, value in each.items() if value is not None} for each in restored]
    return {"topology": {"subsets": listed}}


def pause(ud: UnitedDeployment) -> Document:
    if _spec(ud).get("paused"):
        raise BerthError(f"{title(ud)} is already paused")
    return {"spec": {"paused": True}}


def resume(ud: UnitedDeployment) -> Document:
    """It lifts both kinds of pause: that of `berth rollout pause`, and one after a subset."""
    patch: Document = {"spec": {"paused": None}} if _spec(ud).get("paused") else {}
    rollout = UnitedDeploymentStatus.read(ud.stored_status).rollout or RolloutStatus()
    if rollout.paused and ud.resumed != rollout.step:
        patch["metadata"] = {"annotations": {names.RESUMED: rollout.step}}
    if not patch:
        raise BerthError(f"{title(ud)} is not paused")
    return patch


def restart(ud: UnitedDeployment, now: float) -> Document:
    _require_unpaused(ud, "restart")
    stamp = ("spec", "template", "metadata", "annotations", names.RESTARTED)
    template = _spec(ud)["template"]
    field = next(field for field in template if template[field] is not None)
    if kinds.dig(template[field], stamp) == timestamp(now):
        raise BerthError(f"{title(ud)} was restarted within this second: wait, and try again")
    return kinds.nest(("spec", "template", field, *stamp), timestamp(now))


def _require_unpaused(ud: UnitedDeployment, verb: str) -> None:
    if _spec(ud).get("paused"):
        raise BerthError(f"cannot {verb} {title(ud)} while it is paused: run `berth rollout resume` first")


def _spec(ud: UnitedDeployment) -> Document:
    return msgspec.json.decode(ud.spec, type=Document)
