"""What both commands do: plan, print, create the jobs, and with `--wait` go on round by round."""

import asyncio
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from berth_cli.following import following
from berth_cli.migration import job_requests, messages
from berth_cli.options import Output
from berth_cli.rebalance import output, policy_file
from berth_core import configuration
from berth_core.apis import rebalance
from berth_core.apis.config.rebalance import BalanceSettings
from berth_core.apis.config.settings import Settings
from berth_core.apis.podmigrationjob import jobs, names
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.names import Phase
from berth_core.apis.rebalance import Purpose
from berth_core.errors import BerthError
from berth_core.kube import mergepatch, published, writes
from berth_core.kube.client import MERGE_PATCH, Api, ApiError, connect
from berth_core.kube.published import OperatorSettings
from berth_core.kube.resources import MIGRATION_JOBS, NAMESPACES, NODE_CLAIMS, NODES, PODS, RESOURCE_CLAIMS
from berth_core.objects import selectors
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document
from berth_core.objects.selectors import LabelSelector
from berth_core.runtime import process
from berth_core.runtime.informer import Informer
from berth_core.state import ClusterState
from berth_core.text import printable
from berth_operator.offline import (
    SPREADS,
    BalancePlan,
    BalanceState,
    ControllerKey,
    PlanScope,
    controller_key,
    move_failure,
    move_miss,
)

PolicyFile = Annotated[
    Path | None,
    typer.Option(
        "--filename", "-f", help="A DeschedulerPolicy or its ConfigMap; - is stdin.", show_default="the operator's"
    ),
]
Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", help="Move only this namespace's pods.", show_default="all")
]
Apply = Annotated[bool, typer.Option("--apply", help="Create the jobs that can begin now, for the operator.")]
Wait = Annotated[
    bool, typer.Option("--wait", help="With --apply, go on to the end, and exit with 0 only if every move succeeds.")
]
SettingsFile = Annotated[Path | None, typer.Option("--config", help="Settings to plan with instead of the operator's.")]

_DISPENSABLE = (NODE_CLAIMS.group, RESOURCE_CLAIMS.group)  # without these, a plan only moves less
_POD_STOPS = 120.0  # seconds for which the next round waits for the room of a moved pod


@dataclass(frozen=True, slots=True, kw_only=True)
class BalanceRequest:
    """A command's flags."""

    purpose: Purpose
    policy: Path | None
    namespace: str | None
    pods: LabelSelector = field(default_factory=LabelSelector)
    overrides: Document = field(default_factory=dict)
    """Settings that flags give."""
    apply: bool
    wait: bool
    output: Output
    config: Path | None

    def chooses(self, pod: Pod) -> bool:
        return self.namespace in (None, "", pod.namespace) and self.pods.matches(pod.labels)


def selector(text: str | None) -> LabelSelector:
    try:
        return selectors.parse(text or "")
    except ValueError as error:
        raise BerthError(f"--selector: {error}") from None


def run(request: BalanceRequest, context: str | None, kubeconfig: Path | None) -> NoReturn:
    if request.wait and not request.apply:
        raise BerthError("--wait goes with --apply: without it nothing runs")
    policy = policy_file.read(request.policy) if request.policy else None
    given = configuration.load(Settings, request.config, {}) if request.config else None

    async def connected() -> bool:
        async with connect(context, kubeconfig) as api:
            operator = await published.discover(api, given)
            settings, unread = (given.balance, "") if given else await published.balance(api)
            if unread := unread or operator.unread.get("migration", ""):
                typer.echo(
                    printable(f"assuming the default settings, since the operator's are unknown ({unread})"), err=True
                )
            document = mergepatch.apply(settings.model_dump(by_alias=True), request.overrides)
            document["rebalance"]["policy"] = policy or settings.rebalance.policy
            return await _Run(api, request, operator, BalanceSettings.model_validate(document)).to_the_end()

    raise typer.Exit(0 if process.run(connected()) else 1)


class _Run:
    def __init__(self, api: Api, request: BalanceRequest, operator: OperatorSettings, settings: BalanceSettings):
        self._api, self._request, self._operator, self._settings = api, request, operator, settings
        self._frees = request.purpose is Purpose.CONSOLIDATION
        self._scope = PlanScope(chosen=request.chooses)
        self._jobs: list[str] = []
        self._emptied: list[str] = []
        self._failed: dict[str, str] = {}

    async def to_the_end(self) -> bool:
        request = self._request
        if request.apply and self._operator.migration.dry_run:
            raise BerthError("the operator runs with migration.dryRun, so it would move nothing: unset that first")
        if request.namespace and await self._api.get(NAMESPACES, request.namespace) is None:
            raise BerthError(f"there is no namespace {request.namespace!r}: see `kubectl get namespaces`")
        state, plan = await self._plan()
        if self._frees and not state.selects_a_node():
            raise BerthError(f"no node matches {self._settings.consolidation.node_selector!r}: check the selector")
        report = output.document(plan, request.purpose, state.notes(request.purpose, request.chooses))
        for line in output.lines(report) if request.output is Output.TEXT else ():
            self._say(line)
        if request.apply and plan.moves:
            await job_requests.require_operator(self._api, plan.moves[0].pod.namespace, self._say)
        if request.wait:
            report["result"] = await self._rounds(state, plan)
        elif request.apply:
            await self._begin(state, plan)
            if len(plan.moves) > len(plan.next_moves) or len(plan.freed) > len(plan.next_nodes):
                self._say("the rest can begin only after these: run this again then, or add --wait")
        elif (plan.moves or plan.freed) and request.output is Output.TEXT:
            self._say("nothing was changed: add --apply to run it")
        if request.output is not Output.TEXT:
            request.output.echo(report | {"jobs": self._jobs})
        return not self._failed

    async def _rounds(self, state: BalanceState, plan: BalancePlan) -> Document:
        while True:
            missed = {}
            if others := [job.key for purpose in Purpose for job in state.jobs[purpose] if job.live]:
                self._say(f"waiting for {messages.count(len(others), 'job')} of another run")
                await self._follow(others)
            elif plan.next_moves or plan.next_nodes:
                try:
                    ended = await self._follow(await self._begin(state, plan))
                    await self._finish(plan, ended)
                except asyncio.CancelledError:
                    stop = f"kubectl annotate pmj -l {self._label} {names.ABORT}=stopped"
                    self._say(f"the jobs go on: stop them with `{stop}`")
                    raise
                pairs = zip(plan.next_moves, ended, strict=True)
                missed = {controller_key(move.pod): why for move, job in pairs if (why := move_miss(job))}
            elif not plan.known:
                break
            self._scope = replace(self._scope, known=plan.known)
            state, plan = await self._next_plan(plan, missed)
        moved, left = len(self._jobs) - len(self._failed), [each for each in plan.violations if each.obstacle]
        for each in left if self._jobs else ():
            self._say(f"{each.subject} ({each.kind}) is not mended: {each.obstacle}")
        outcome = f"{messages.count(len(self._emptied), 'node')} freed" if self._frees else f"{len(left)} left unmended"
        self._say(f"{messages.count(moved, 'pod')} moved, {len(self._failed)} failed, {outcome}")
        return {"moved": moved, "failed": self._failed} | ({"freed": self._emptied} if self._frees else {})

    async def _next_plan(
        self, last: BalancePlan, missed: Mapping[ControllerKey, str]
    ) -> tuple[BalanceState, BalancePlan]:
        """The next plan. It leaves out a workload whose pod has missed its target, and that needs no fewer moves."""
        state, plan = await self._plan()
        before, now = (Counter(controller_key(move.pod) for move in each.moves) for each in (last, plan))
        if in_vain := {key: why for key, why in missed.items() if now[key] >= before[key]}:
            self._scope = replace(self._scope, failed={**in_vain, **self._scope.failed})
            return await self._plan()
        return state, plan

    async def _plan(self) -> tuple[BalanceState, BalancePlan]:
        operator = self._operator
        cluster = ClusterState(self._api, namespace=operator.namespace, scheduler_name=operator.scheduler_name)
        spreads = SPREADS if self._frees else ()
        state = BalanceState(cluster, self._settings, operator.migration, drift=self._frees, spreads=spreads)
        for resource, error in (await cluster.list_readable()).items():
            if resource not in SPREADS and resource.group not in _DISPENSABLE:
                raise error
        return state, await (state.consolidation if self._frees else state.rebalancing)(self._scope)

    async def _begin(self, state: BalanceState, plan: BalancePlan) -> list[str]:
        """Cordon the next nodes, and create the next jobs. Returns the names of those."""
        purpose, made = self._request.purpose, []
        try:
            for name, moves in plan.next_steps():
                if name:
                    await self._cordon(name)
                for move in moves:
                    document = state.document(move, purpose)
                    await self._api.request(*writes.create(MIGRATION_JOBS, document).request())
                    made.append(document["metadata"]["name"])
        except ApiError as error:
            raise BerthError(f"cannot begin the moves ({error}): check this user's RBAC") from error
        if made:
            self._say(f"{messages.count(len(made), 'job')} created: see `kubectl get pmj -l {self._label}`")
        self._jobs += made
        return made

    async def _cordon(self, name: str) -> None:
        node = await self._api.get(NODES, name)
        if node is None or node["spec"].get("unschedulable"):
            raise BerthError(f"node {name!r} was cordoned or deleted while the plan was made: run this again")
        patch = mergepatch.apply(rebalance.cordon(time.time()), {"metadata": {"uid": node["metadata"]["uid"]}})
        await self._api.request("PATCH", NODES.path(name), patch, content_type=MERGE_PATCH)
        self._say(f"node {name} cordoned")

    async def _follow(self, job_names: Sequence[str]) -> list[Job | None]:
        """Report until the jobs have ended, and return them. None stands for one that was deleted."""
        informer = Informer(self._api, MIGRATION_JOBS, jobs.decode, labels=rebalance.PLANNED_BY)
        printed, silence_ends = dict[str, str](), time.monotonic() + messages.SILENCE
        async with following(informer) as changes:
            while True:
                found = [informer.get(name) for name in job_names]
                for job in filter(None, found):
                    if (line := messages.state(job)) != printed.get(job.key, ""):
                        printed[job.key] = line
                        self._say(f"{job.pod_key} {line}")
                if not any(job and job.live for job in found):
                    return found
                if not printed and time.monotonic() >= silence_ends:
                    self._say(printed.setdefault("", messages.NO_OPERATOR))
                await changes.wait(None if printed else silence_ends - time.monotonic())

    async def _finish(self, plan: BalancePlan, ended: Sequence[Job | None]) -> None:
        failed, kept, deadline = dict(self._scope.failed), set(), time.monotonic() + _POD_STOPS
        for move, job in zip(plan.next_moves, ended, strict=True):
            if why := move_failure(job):
                failed[controller_key(move.pod)] = why
            if job is not None and job.phase == Phase.SUCCEEDED:
                while time.monotonic() < deadline and await self._exists(move.pod):  # noqa: ASYNC110 (no watch is open)
                    await asyncio.sleep(0.5)
            else:
                self._failed[move.pod.key] = messages.explanation(job) if job else "its job was deleted"
                kept.add(move.pod.node_name)
        for name in plan.next_nodes:
            self._emptied += [] if name in kept else [name]
            self._say(
                f"node {name} {'could not be emptied, so the operator uncordons it' if name in kept else 'is free'}"
            )
        self._scope = replace(self._scope, failed=failed, earlier=[*self._scope.earlier, *plan.next_moves])

    async def _exists(self, pod: Pod) -> bool:
        found = await self._api.get(PODS, pod.key)
        return found is not None and found["metadata"]["uid"] == pod.uid

    @property
    def _label(self) -> str:
        return f"{rebalance.PLANNED_BY}={self._request.purpose}"

    def _say(self, line: str) -> None:
        """Print a line. It goes to standard error if standard output is for JSON or YAML."""
        typer.echo(printable(line), err=self._request.output is not Output.TEXT)
