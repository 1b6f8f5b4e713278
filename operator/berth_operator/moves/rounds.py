"""One round of arbitration: sort the waiting jobs once, then give each its verdict in that order."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum

from msgspec import UNSET, Struct

from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.podmigrationjob.jobs import JobAdmission, ReasonMessage
from berth_core.apis.podmigrationjob.names import JobReason, Mode
from berth_core.objects.pods import Pod
from berth_core.objects.workloads import Workload
from berth_operator.moves import ordering, protections
from berth_operator.moves.filters import Filters
from berth_operator.moves.limits import MigrationLimits
from berth_operator.moves.mode_choice import ModeChoice
from berth_operator.moves.ordering import Candidate


class Ruling(StrEnum):
    """Whether a round admits a job, keeps it waiting or fails it."""

    ADMITTED = "admitted"
    WAITING = "waiting"
    FAILED = "failed"


class JobVerdict(Struct, frozen=True, gc=False):
    """A ruling, with the reason that the job will show."""

    ruling: Ruling
    cause: ReasonMessage = ReasonMessage(JobReason.ADMITTED, "")
    admission: JobAdmission | None = None
    """What an admitted job counts for against the limits."""
    choice: ModeChoice | None = None
    """The mode for which the filters and limits were checked."""


MISSING = ReasonMessage(JobReason.MISSING_POD, "the pod in spec.podRef does not exist, or its name now has another UID")
AFTER_OTHERS = ReasonMessage(JobReason.OTHER_MOVES, "its planned node takes it only once other moves have ended")
_LETS_PASS = ReasonMessage(JobReason.OTHER_MOVES, "its replacement might take the only room that another pod has")
_INCOMPLETE = JobVerdict(
    Ruling.WAITING,
    ReasonMessage(JobReason.GROUP_INCOMPLETE, "another job of its group is missing, paused or has failed"),
)


class Round:
    """One pass over the waiting jobs. A job that it admits counts at once against those after it."""

    def __init__(
        self,
        settings: MigrationSettings,
        active: Iterable[JobAdmission],
        *,
        own_namespace: str,
        now: Callable[[], float] = time.time,
    ) -> None:
        self._filters, self._limits = Filters(settings, own_namespace, now), MigrationLimits(settings, active)
        self._spent: Counter[tuple[str, str]] = Counter()
        """What the jobs that this round has admitted take of each entry of a quota."""

    def decide_all(self, candidates: Sequence[Candidate]) -> dict[str, JobVerdict]:
        """The verdicts by job, in order. Jobs that claim to be admitted go first, but must pass like any other."""
        groups: dict[str, list[Candidate]] = {}
        for each in candidates:
            groups.setdefault(each.group, []).append(each)
        verdicts: dict[str, JobVerdict] = {}
        for passed in (True, False):
            ordered = ordering.in_order((c for c in candidates if c.passed is passed), self._limits.moving)
            if len({each.pod.namespace for each in ordered if each.pod}) > 1:
                # A slot that comes free goes to the namespace that has the fewest.
                ordered.sort(key=lambda each: self._limits.shared_slots(each.pod))
            for each in ordered:
                if each.key not in verdicts:
                    verdicts |= self._decide_unit(groups[each.group] if each.group else [each])
        return verdicts

    def _decide_unit(self, unit: Sequence[Candidate]) -> dict[str, JobVerdict]:
        """The verdicts of one job or one group. A refused job fails alone, and leaves the rest of its group waiting."""
        keys = [each.key for each in unit]
        if len(unit) < max(each.together for each in unit):
            return dict.fromkeys(keys, _INCOMPLETE)
        verdicts = self.decide_together(unit)
        if len(unit) > 1 and verdicts[0].ruling is Ruling.FAILED:
            verdicts = [each if each.ruling is Ruling.FAILED else _INCOMPLETE for each in map(self._decide, unit)]
        return dict(zip(keys, verdicts, strict=True))

    def decide_together(self, unit: Sequence[Candidate]) -> list[JobVerdict]:
        """Admit all the candidates or none. If one is not admitted, each gets its verdict and takes up no limit."""
        verdicts: list[JobVerdict] = []
        for candidate in unit:
            verdict = self._decide(candidate)
            if verdict.admission is None:
                for admission in filter(None, (each.admission for each in verdicts)):
                    self._limits.give_back(admission)
                return [verdict] * len(unit)
            self._limits.take(verdict.admission)
            verdicts.append(verdict)
        for share in (share for candidate in unit for share in candidate.outlook.quotas):
            self._spent[share.quota, share.entry] += share.amount
        return verdicts

    def _decide(self, candidate: Candidate) -> JobVerdict:
        pod, workload = candidate.pod, candidate.workload
        if pod is None:
            return JobVerdict(Ruling.FAILED, MISSING)
        if cause := self._limits.rival(pod) or self._filters.delay(pod, workload, candidate.intent, candidate.policy):
            return JobVerdict(Ruling.WAITING, cause)
        choice = candidate.choice(pod)
        if cause := protections.awaits_hand_over(pod, choice.mode):
            return JobVerdict(Ruling.WAITING, cause, choice=choice)
        if cause := refusal(self._filters, candidate, pod):
            return JobVerdict(Ruling.FAILED, cause, choice=choice)
        cause = self._limits.blocker(pod, workload, choice.mode, candidate.intent)
        cause = cause or self._out_of_order(candidate, pod, choice.mode)
        if nowhere := no_place(candidate, pod):
            # A surge or a placeholder goes ahead if it can, since only a Pending pod makes an autoscaler add a node.
            outlook = candidate.outlook
            is_useless = choice.mode is Mode.EVICT_DIRECTLY or outlook.yields or outlook.blocked
            cause = nowhere if cause or (is_useless and candidate.mode is Mode.AUTO) else None
        if cause:
            return JobVerdict(Ruling.WAITING, cause, choice=choice)
        return JobVerdict(Ruling.ADMITTED, admission=admission_of(pod, workload, choice.mode), choice=choice)

    def _out_of_order(self, candidate: Candidate, pod: Pod, mode: Mode) -> ReasonMessage | None:
        """Why the move must wait for others, for the plan to come true. A group's maker has a plan of its own."""
        if candidate.group or candidate.mode not in (Mode.AUTO, Mode.SURGE_FIRST):
            return None
        # An unready pod may be the very reason why the others wait.
        if candidate.outlook.after and pod.ready:
            return AFTER_OTHERS
        if candidate.lets_pass:
            return _LETS_PASS
        for quota, entry, amount, free_now, free in candidate.outlook.quotas if mode is Mode.SURGE_FIRST else ():
            if free_now - self._spent[quota, entry] < amount <= free:
                message = f"other pods that come or go have the spare {entry} of ResourceQuota {quota}"
                return ReasonMessage(JobReason.OTHER_MOVES, message)
        return None


def no_place(candidate: Candidate, pod: Pod) -> ReasonMessage | None:
    """Why the job cannot end as the cluster is: its replacement would not start, and its pod stays until it would."""
    obstacle = candidate.outlook.obstacle
    return (
        ReasonMessage(JobReason.UNSCHEDULABLE, obstacle) if obstacle and not candidate.leaves_regardless(pod) else None
    )


def refusal(filters: Filters, candidate: Candidate, pod: Pod) -> ReasonMessage | None:
    """Why the filters refuse the pod, if they do. It adds why Auto could not surge, as a surge passes more filters."""
    choice = candidate.choice(pod)
    if not (message := filters.refusal(pod, candidate.workload, choice.mode, candidate.intent, candidate.policy)):
        return None
    if pod.terminating and candidate.intent.drain:
        return ReasonMessage(JobReason.MISSING_POD, message)
    if candidate.mode is Mode.AUTO and choice.mode is not Mode.SURGE_FIRST:
        message += f" (Auto chose {choice.mode}: {choice.reason})"
    return ReasonMessage(JobReason.FORBIDDEN, message)


def admission_of(pod: Pod, workload: Workload | None, mode: Mode) -> JobAdmission:
    controller = workload.controller_of(pod) if workload else None
    template = (controller.uid, controller.revision) if controller else (UNSET, UNSET)
    return JobAdmission(pod.key, pod.uid, mode, pod.node_name, workload.uid if workload else "", *template)
