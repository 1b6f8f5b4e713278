"""`--dry-run`: what a drain or a migration would do with each pod. It only reads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

import msgspec

from berth_cli.migration import messages, scope
from berth_cli.migration.job_requests import MoveOptions
from berth_core.apis.config.migration import MigrationSettings
from berth_core.kube import published
from berth_core.kube.client import Api
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document
from berth_operator.offline import DrainForecast, forecast_drain


class Action(StrEnum):
    """What would become of a pod."""

    MOVE = "move"
    WAIT = "wait"
    SKIP = "skip"
    BLOCKED = "blocked"
    """Its job would start, but a disruption budget would refuse the eviction."""
    REFUSED = "refused"


class Prediction(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One pod of a dry run. `--output json` lists these."""

    pod: str
    node: str
    action: Action
    message: str
    mode: str = ""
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

    @property
    def succeeds(self) -> bool:
        return self.operator_acts and not self._with(Action.BLOCKED, Action.REFUSED)

    def document(self) -> Document:
        return {"wouldSucceed": self.succeeds, "pods": msgspec.to_builtins(self.predictions), "notes": self.notes}

    def lines(self) -> Iterator[str]:
        yield from self.notes
        yield from (f"would pass over {each.pod}: {each.message}" for each in self._with(Action.SKIP))
        yield from (f"would wait for {each.pod}: {each.message}" for each in self._with(Action.WAIT))
        moving = self._with(Action.MOVE)
        yield f"would move {messages.count(len(moving), 'pod')}{', in this order:' if moving else ''}"
        width = max((len(each.pod) for each in moving), default=0)
        yield from (f"  wave {each.wave}  {each.pod:{width}}  {each.mode}: {each.message}" for each in moving)
        for action, heading in ((Action.BLOCKED, "would be held up"), (Action.REFUSED, "cannot move")):
            if found := self._with(action):
                yield f"{messages.count(len(found), 'pod')} {heading}:"
                yield from (f"  {each.pod} ({each.mode}): {each.message}" for each in found)
        yield "nothing was changed; only a real move checks room and rate limits"

    def _with(self, *actions: Action) -> list[Prediction]:
        return [each for each in self.predictions if each.action in actions]


async def predict(
    api: Api, pods: Sequence[Pod], options: MoveOptions, settings: MigrationSettings | None
) -> DryRunReport:
    """What moving these pods would do, under `settings` or else the operator's."""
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
    found = await forecast_drain(api, settings, victims, options.mode, options.intent, operator.namespace)
    if found.budgets_unread:
        notes.append(f"disruption budgets are not checked: {found.budgets_unread}")
    if settings.dry_run:
        notes.append("the operator runs with migration.dryRun, so it would move nothing")
    predictions = [*filter(None, spared), *(_prediction(pod, found) for pod in victims)]
    return DryRunReport(sorted(predictions, key=lambda each: (each.wave, each.pod)), notes, not settings.dry_run)


def _spared(pod: Pod, own_namespace: str) -> Prediction | None:
    """The prediction for a pod that a drain gives no job; None if the pod gets one."""
    if reason := scope.passed_over(pod):
        return Prediction(pod=pod.key, node=pod.node_name, action=Action.SKIP, message=reason)
    if scope.leaves_by_itself(pod, own_namespace):
        return Prediction(pod=pod.key, node=pod.node_name, action=Action.WAIT, message="it will go by itself")
    return None


def _prediction(pod: Pod, found: DrainForecast) -> Prediction:
    if pod.key in found.moving:
        return Prediction(pod=pod.key, node=pod.node_name, action=Action.WAIT, message="it is moving already")
    action, (mode, message), budgets = Action.MOVE, found.choices[pod.key], found.blocked.get(pod.key)
    if cause := found.stuck.get(pod.key):
        action, message = Action.REFUSED, f"{cause.reason}: {cause.message}"
    elif budgets:
        action, message = Action.BLOCKED, budgets.message
    return Prediction(
        pod=pod.key,
        node=pod.node_name,
        action=action,
        message=message,
        mode=mode,
        wave=next((number for number, wave in enumerate(found.waves, 1) if pod.key in wave), 0),
        budgets=budgets.keys if budgets else (),
    )
