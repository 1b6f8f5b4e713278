"""Reads and edits a job's status. An edit returns a new document, or the same one if nothing changed.

The status stays a document, so that what others wrote is kept as it is. A condition is parsed only when asked for.
"""

from pydantic import ValidationError

from berth_core.apis.conditions import transition
from berth_core.apis.podmigrationjob.models import JobCondition
from berth_core.apis.podmigrationjob.names import JobConditionType, JobReason, Phase
from berth_core.objects.records import Document, timestamp

_ABSENT = JobCondition(type="", status="")
_LONGEST_MESSAGE = 2048


def conditions(status: Document) -> list[JobCondition]:
    return [_parse(each) for each in status.get("conditions") or ()]


def condition(status: Document, kind: str) -> JobCondition:
    """The condition of that type. If there is none, or it is malformed, every field is empty."""
    return _parse(_stored(status, kind))


def with_condition(status: Document, wanted: JobCondition, now: float) -> Document:
    """The status with this condition. A changed one is copied to the top level, which `kubectl get` shows."""
    kind, reason, message = wanted.type, wanted.reason, wanted.message[:_LONGEST_MESSAGE]
    stored = _stored(status, kind)
    old = _parse(stored)
    if (old.status, old.reason, old.message) == (wanted.status, reason, message):
        return status
    # The object limiters learn from it, after a restart, when the eviction was sent.
    probed = old.last_probe_time if reason == JobReason.EVICT_COMPLETE else None
    new = _filled(transition(old, kind, wanted.is_true, now, reason, message).model_dump(by_alias=True))
    new["lastProbeTime"] = probed or timestamp(now)
    listed = status.get("conditions") or []
    changed = status | {
        "conditions": [new if each is stored else each for each in listed] if stored else [*listed, new]
    }
    if kind == JobConditionType.RESERVATION_BOUND:
        return changed
    return _filled(changed | {"status": kind, "reason": reason, "message": message})


def succeeded(status: Document, message: str) -> Document:
    return _filled(status | {"phase": Phase.SUCCEEDED.value, "status": "Complete", "reason": "", "message": message})


def failed(status: Document, reason: str, message: str) -> Document:
    return status | {"phase": Phase.FAILED.value, "reason": reason, "message": message[:_LONGEST_MESSAGE]}


def transitions(before: Document, after: Document) -> list[JobCondition]:
    """The conditions whose status or reason is new."""
    known = {(each.type, each.status, each.reason) for each in conditions(before)}
    return [each for each in conditions(after) if (each.type, each.status, each.reason) not in known]


def _stored(status: Document, kind: str) -> Document | None:
    return next((each for each in status.get("conditions") or () if each.get("type") == kind), None)


def _parse(stored: Document | None) -> JobCondition:
    try:
        return JobCondition.model_validate({"status": ""} | stored) if stored else _ABSENT
    except ValidationError:
        return _ABSENT


def _filled(document: Document) -> Document:
    return {key: value for key, value in document.items() if value != ""}
