"""`--dry-run`: what a drain or a migration would do with each pod. It only reads."""

import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

import msgspec

from berth_cli.migration import messages, scope
from berth_cli.migration.job_requests import MoveOptions
from berth_cli.migration.patience import STEP_SECONDS
from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.podmigrationjob.names import JobReason
from berth_core.kube import published
from berth_core.kube.client import Api
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document
from berth_operator import offline
from berth_operator.offline import DrainForecast, ShortWorkload


class Action(StrEnum):
    """What would become of a pod."""

    MOVE = "move"
    WAIT = "wait"
    SKIP = "skip"
    BLOCKED = "blocked"
    """Its replacement would have nowhere to go, or a disruption budget would refuse the eviction."""
    REFUSED = "refused"
    UNKNOWN = "unknown"
    """Nothing that is known would stop it, but something that could is not known."""


_STUCK: dict[str, Action] = {JobReason.UNSCHEDULABLE: Action.BLOCKED, JobReason.WAIT_FOR_COMPLETION: Action.UNKNOWN}
_HEADINGS = {Action.BLOCKED: "would have to stay", Action.REFUSED: "cannot move", Action.UNKNOWN: "may have to stay"}


class Prediction(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One pod of a dry run. `--output json` lists these."""

    pod: str
    node: str
    action: Action
    message: str
    mode: str = ""
    target: str = ""
    """The node planned for its replacement."""
    wave: int = 0
    """The pods of one wave start together, once those of the wave before have moved."""
    budgets: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class DryRunReport:
    """The result of a dry run."""

    predictions: list[Prediction]
    notes: list[str]
    """What the dry run had to assume."""
    operator_acts: bool
    short: Sequence[ShortWorkload] = ()
    budgets_known: bool = True

    @property
    def succeeds(self) -> bool:
        return self.operator_acts and self.budgets_known and not self._with(*_HEADINGS)

    @property
    def fails(self) -> bool:
        """Whether it is certain not to finish. With an unknown, it neither succeeds nor fails."""
        return not self.operator_acts or bool(self._with(Action.BLOCKED, Action.REFUSED))

    def document(self) -> Document:
        short = [
            {"workload": each.workload, "replicas": each.replicas, "atOnce": each.at_once, "pending": each.pending}
            for each in self.short
        ]
        pods = msgspec.to_builtins(self.predictions)
        return {"wouldSucceed": self.succeeds, "pods": pods, "short": short, "notes": self.notes}

    def lines(self, *, of_wave: bool = False) -> Iterator[str]:
        yield from self.notes
        yield from (f"would pass over {each.pod}: {each.message}" for each in self._with(Action.SKIP))
        yield from (f"would wait for {each.pod}: {each.message}" for each in self._with(Action.WAIT))
        moving = self._with(Action.MOVE)
        yield f"would move {messages.count(len(moving), 'pod')}{', in this order:' if moving else ''}"
        width = max((len(each.pod) for each in moving), default=0)
        for each in moving:
            target = f"to {each.target}, as " if each.target else ""
            yield f"  step {each.wave}  {each.pod:{width}}  {each.mode}: {target}{each.message}"
        if self.short:
            yield f"{messages.count(len(self.short), 'workload')} would be short:"
            yield from map(_shortfall, self.short)
        for action, heading in _HEADINGS.items():
            if found := self._with(action):
                yield f"{messages.count(len(found), 'pod')} {heading}:"
                yield from (f"  {each.pod}{f' ({each.mode})' * bool(each.mode)}: {each.message}" for each in found)
        yield f"this wave {verdict([self])}" if of_wave else f"it {verdict([self])}; nothing was changed"

    def _with(self, *actions: Action) -> list[Prediction]:
        return [each for each in self.predictions if each.action in actions]


def verdict(reports: Collection[DryRunReport]) -> str:
    """Whether all of these drains would finish, in words."""
    if all(each.succeeds for each in reports):
        return "would finish"
    return "would not finish" if any(each.fails for each in reports) else "may not finish"


@dataclass(slots=True)
class EarlierWaves:
    """What the waves before this one would have changed."""

    moved: dict[str, Pod] = field(default_factory=dict)
    """By key, each pod that would have moved, on its new node. It stands for its replacement."""
    given_back: set[str] = field(default_factory=set)

    def on(self, nodes: Collection[str]) -> list[Pod]:
        return [pod for pod in self.moved.values() if pod.node_name in nodes]

    def add(self, pods: Iterable[Pod], report: DryRunReport) -> None:
        """Count a wave's moves. A pod with no planned node is taken to return to its own, once that is uncordoned."""
        targets = {each.pod: each.target for each in report.predictions}
        self.moved |= {p.key: msgspec.structs.replace(p, node_name=to) for p in pods if (to := targets.get(p.key))}


async def predict(
    api: Api,
    pods: Sequence[Pod],
    options: MoveOptions,
    settings: MigrationSettings | None,
    cordoned: Collection[str] = (),
    *,
    patience_ends: bool = True,
    awaits_deletion: bool = False,
    earlier: EarlierWaves | None = None,
) -> DryRunReport:
    """What moving these pods would do, under `settings` or else the operator's, once the nodes are `cordoned`.

    With `awaits_deletion`, a pod that stays terminating fails the drain.
    """
    operator, notes = await published.discover(api), []
    if settings is not None:
        settings = await published.resolve(api, settings)
    elif error := operator.unread.get("migration"):
        notes.append(f"assuming the default settings, since the operator's are unknown ({error})")
    else:
        notes.append(f"using the operator's settings, from ConfigMap {operator.namespace}/berth-migration")
    settings = settings or operator.migration
    spared = [_spared(pod, operator.namespace) if options.intent.drain else None for pod in pods]
    victims = [pod for pod, prediction in zip(pods, spared, strict=True) if not prediction]
    dry_run = await offline.dry_run_for(api, settings, victims, operator.namespace, operator.scheduler_name)
    if earlier is not None:
        dry_run.suppose(earlier.moved.values(), earlier.given_back)
    found = await dry_run.forecast(victims, options.mode, options.intent, cordoned, patience_ends=patience_ends)
    if found.budgets_unread:
        notes.append(f"it is unknown what disruption budgets allow: {found.budgets_unread}")
    if settings.dry_run:
        notes.append("the operator runs with migration.dryRun, so it would move nothing")
    predictions = sorted([*filter(None, spared), *_predictions(victims, found)], key=lambda each: (each.wave, each.pod))
    if awaits_deletion:
        doubts = dict(_unending(pods, found, options))
        predictions = [_doubted(each, doubts.get(each.pod, "")) for each in predictions]
    return DryRunReport(predictions, notes, not settings.dry_run, found.short, not found.budgets_unread)


def _spared(pod: Pod, own_namespace: str) -> Prediction | None:
    """The prediction for a pod that a drain gives no job; None if the pod gets one."""
    if reason := scope.passed_over(pod):
        return Prediction(pod=pod.key, node=pod.node_name, action=Action.SKIP, message=reason)
    if scope.leaves_by_itself(pod, own_namespace):
        return Prediction(pod=pod.key, node=pod.node_name, action=Action.WAIT, message="it will go by itself")
    return None


def _unending(pods: Sequence[Pod], found: DrainForecast, options: MoveOptions) -> Iterator[tuple[str, str]]:
    """The key of each pod that may stay terminating, and why."""
    for pod in pods:
        if isinstance(pod, scope.DrainedPod) and time.time() > pod.deleted_at + STEP_SECONDS:
            yield pod.key, "it should have ended, and is still terminating"
        elif pod.key in found.outlooks and found.outlooks[pod.key].node_down and options.grace_period != 0:
            yield pod.key, "its node is down, so no kubelet will end it"


def _doubted(prediction: Prediction, why: str) -> Prediction:
    if not why or prediction.action not in (Action.MOVE, Action.WAIT):
        return prediction
    message = f"{why}: pass --skip-wait-for-delete-timeout"
    return msgspec.structs.replace(prediction, action=Action.UNKNOWN, message=message, target="")


def _predictions(victims: Sequence[Pod], found: DrainForecast) -> Iterator[Prediction]:
    waves = {key: number for number, wave in enumerate(found.waves, 1) for key in wave}
    for pod in victims:
        if pod.key not in found.choices:
            yield Prediction(pod=pod.key, node=pod.node_name, action=Action.WAIT, message="it is moving already")
            continue
        (action, message), outlook = _outcome(pod, found), found.outlooks[pod.key]
        yield Prediction(
            pod=pod.key,
            node=pod.node_name,
            action=action,
            message=message,
            mode=found.choices[pod.key].mode,
            target=outlook.node if action is Action.MOVE else "",
            wave=waves.get(pod.key, 0),
            budgets=found.blocked[pod.key].keys if pod.key in found.blocked else (),
        )


def _outcome(pod: Pod, found: DrainForecast) -> tuple[Action, str]:
    reason, outlook = found.choices[pod.key].reason, found.outlooks[pod.key]
    if cause := found.stuck.get(pod.key):
        return _STUCK.get(cause.reason, Action.REFUSED), f"{cause.reason}: {cause.message}"
    if budgets := found.blocked.get(pod.key):
        return Action.BLOCKED, budgets.message
    parts = [reason]
    if outlook.obstacle and outlook.obstacle not in reason:
        parts.append(outlook.obstacle)
    if outlook.preempts:
        parts.append(f"its replacement preempts {', '.join(each.key for each in outlook.preempts)}")
    if pod.key in found.after_patience:
        parts.append("it goes once --patience has run out")
    if outlook.unknown:
        parts.append(f"it is unknown {outlook.unknown}")
    return Action.UNKNOWN if outlook.unknown else Action.MOVE, "; ".join(parts)


def _shortfall(short: ShortWorkload) -> str:
    lasting = (
        f"; {short.pending} of those would stay Pending until there is a node again"
        if short.pending
        else " while they restart"
    )
    return f"  {short.workload}: by {short.at_once} of {messages.count(short.replicas, 'pod')}{lasting}"
