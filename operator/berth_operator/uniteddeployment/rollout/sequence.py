"""Which of the subsets that lack the newest template gets it now."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from berth_core.apis.conditions import HealthReason
from berth_core.apis.uniteddeployment.models import Sequential
from berth_core.apis.uniteddeployment.statusmodels import RolloutStatus
from berth_core.objects.records import seconds, timestamp
from berth_operator.subsets.deadlines import NEVER, ROUNDING
from berth_operator.uniteddeployment.rollout.progress import SubsetProgress


@dataclass(frozen=True, slots=True)
class RolloutStep:
    """Where a rollout stands. `reason` and `message` are set while it waits for anything but pods."""

    status: RolloutStatus | None = None
    released: str = ""
    """The subset that gets the template in this pass."""
    reason: str = ""
    message: str = ""
    next_at: float = NEVER
    trial: str = ""
    """The subset that must have a pod on the template, if need be beyond the total."""


class TemplateEvidence(NamedTuple):
    """Whether a subset that may fail over has proved the new template. Being done is no proof if its pods have left."""

    expected: bool
    """It must run the template before the rollout goes on, as when it has pods to update and is not down already."""
    shown: bool
    """It has an available pod beyond its partition."""
    skipped: bool


def decide(
    settings: Sequential,
    before: RolloutStatus | None,
    progress: Mapping[str, SubsetProgress],
    frozen: Collection[str],
    *,
    empty: Collection[str],
    evidence: Mapping[str, TemplateEvidence],
    revision: int,
    rollback: bool,
    resumed: str,
    now: float,
) -> RolloutStep:
    """The rollout's next step. `progress` has every subset, in list order. A `rollback` neither soaks nor pauses.

    `evidence` has the subsets that may fail over, and whose limits allow a pod on the template.
    """
    last = before if before is not None and before.revision == revision and before.subset in progress else None
    waiting = [name for name in dict.fromkeys((*settings.order, *progress)) if name in frozen]
    expected = {name for name, each in evidence.items() if each.expected}

    def release(subset: str) -> RolloutStep:
        status = RolloutStatus(revision=revision, subset=subset, started_at=timestamp(now), unproven=subset in expected)
        return RolloutStep(status, subset)

    if last is None:
        # Only the status says which subset is next. Without it, wait for whichever subset is being updated.
        if not waiting or any(each.rolling for name, each in progress.items() if name not in frozen):
            return RolloutStep()
        return release(min(waiting, key=lambda name: rollback and progress[name].done))
    if last.subset in frozen:  # its write failed, or its patch was edited
        last = last.model_copy(update={"unproven": last.unproven or last.subset in expected})
        return release(last.subset) if last.ready_at else RolloutStep(last, last.subset)
    done, found = progress[last.subset].done, evidence.get(last.subset)
    if last.unproven and waiting and not rollback and found and not (done and found.shown):
        return _unproven(last, done=done, skipped=found.skipped)
    last = last.model_copy(update={"unproven": False, "failed_over": False})
    if not done:
        return RolloutStep(last.model_copy(update={"ready_at": None, "paused": False}))
    if not waiting:
        return RolloutStep()
    soak = 0 if last.subset in empty else settings.soak_seconds
    lingering = None if rollback else _lingering(last, soak, last.subset in settings.pause_after, resumed, now)
    # A template may break a subset some time after its update.
    halted = not rollback and any(each.deadline <= now for name, each in progress.items() if name not in frozen)
    return lingering or (RolloutStep(last) if halted else release(waiting[0]))


def _unproven(last: RolloutStatus, *, done: bool, skipped: bool) -> RolloutStep:
    """The step while the last subset has yet to run the template. It gets a trial pod whenever it is not skipped."""
    trial = "" if skipped else last.subset
    if not (last.failed_over or (done and skipped)):
        return RolloutStep(last, trial=trial)
    message = (
        f"subset {last.subset} failed over before it ran the new template, so the rollout waits until it does:"
        " mend the template or the subset's nodes, or go back with `berth rollout undo`"
    )
    return RolloutStep(
        last.model_copy(update={"failed_over": True}), reason=HealthReason.FAILED_OVER, message=message, trial=trial
    )


def _lingering(last: RolloutStatus, soak: int, pauses: bool, resumed: str, now: float) -> RolloutStep | None:
    last = last.model_copy(update={"ready_at": last.ready_at or timestamp(now), "paused": False})
    soaked = seconds(last.ready_at) + ROUNDING + soak
    if soak and now < soaked:
        message = f"subset {last.subset} is updated, and must stay ready until {timestamp(soaked)}"
        return RolloutStep(last, reason=HealthReason.SOAKING, message=message, next_at=soaked)
    if pauses and resumed != last.step:
        message = f"paused after subset {last.subset}: go on with `berth rollout resume`"
        return RolloutStep(last.model_copy(update={"paused": True}), reason=HealthReason.PAUSED, message=message)
    return None
