"""`berth defrag`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from berth_cli import options
from berth_cli.defrag import applying, output
from berth_cli.options import Output
from berth_core import configuration
from berth_core.apis.config.settings import Settings
from berth_core.apis.podmigrationjob import plans
from berth_core.apis.podmigrationjob.plans import DefragPlan
from berth_core.errors import BerthError
from berth_core.kube import published
from berth_core.kube.client import Api, connect
from berth_core.kube.published import OperatorSettings
from berth_core.kube.resources import NAMESPACES, PODS
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document, key_of
from berth_core.runtime import process
from berth_core.state import ClusterState
from berth_core.text import printable
from berth_operator.offline import DefragState, Proposal, SearchResult, SearchRunner

_NO_PLAN = (SearchResult.NOT_FRAGMENTATION, SearchResult.NO_MOVES, SearchResult.CUT_SHORT, SearchResult.NOT_WAITING)


@dataclass(frozen=True, slots=True, kw_only=True)
class _Arguments:
    name: str | None
    namespace: str | None
    apply: bool
    wait: bool
    output: Output
    settings: Settings | None

    def say(self, line: str) -> None:
        """Print a line. It goes to standard error if standard output is for JSON or YAML."""
        typer.echo(printable(line), err=self.output is not Output.TEXT)


def command(
    pod: Annotated[
        str | None, typer.Argument(help="The waiting pod: NAME or NAMESPACE/NAME.", show_default="every waiting pod")
    ] = None,
    namespace: Annotated[
        str | None,
        typer.Option("--namespace", "-n", help="Where to look.", show_default="for POD the context's, else all"),
    ] = None,
    apply: Annotated[bool, typer.Option("--apply", help="Create the jobs, which the operator carries out.")] = False,
    wait: Annotated[
        bool, typer.Option("--wait", help="With --apply, follow each plan, and exit with 0 only if its pod is placed.")
    ] = False,
    output: options.Format = Output.TEXT,
    config: Annotated[
        Path | None, typer.Option("--config", help="Settings to plan with instead of the operator's.")
    ] = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Show the fewest moves that free a NUMA zone, or a node's totals, for a waiting pod, or why there are none.

    Nothing changes without --apply. Exits with 1 if POD is given and there is no plan for it.
    """
    if wait and not apply:
        raise BerthError("--wait goes with --apply: without it nothing runs")
    name = None
    if pod is not None:
        namespace, name = options.split_pod(pod, namespace)
    settings = configuration.load(Settings, config, {}) if config else None
    arguments = _Arguments(name=name, namespace=namespace, apply=apply, wait=wait, output=output, settings=settings)

    async def run() -> bool:
        async with connect(context, kubeconfig) as api:
            return await _run(api, arguments)

    raise typer.Exit(0 if process.run(run()) else 1)


async def _run(api: Api, arguments: _Arguments) -> bool:
    settings = await _settings(api, arguments.settings)
    if arguments.apply and settings.migration.dry_run:
        raise BerthError("the operator runs with migration.dryRun, so it would move nothing: unset that first")
    cluster = ClusterState(api, namespace=settings.namespace, scheduler_name=settings.scheduler_name)
    state = DefragState(cluster, settings.defrag, settings.migration)
    searches = SearchRunner(state, automatic=False)
    await state.list_cluster()
    proposals: list[Proposal] = []
    reports: list[Document] = []
    made: list[DefragPlan] = []
    for pod in await _waiting(cluster, arguments):
        proposal = await searches.propose(pod, proposals)
        proposals.append(proposal)
        reports.append(output.document(proposal))
        if arguments.output is Output.TEXT:
            for line in (*output.lines(reports[-1]), ""):
                arguments.say(line)
        if arguments.apply and proposal.source is not None:
            made.append(plan := proposal.as_plan())
            await applying.create_jobs(api, plan, state.documents(plan))
            reports[-1]["plan"] = plan.name
            arguments.say(f"plan {plan.name} created: see `kubectl get pmj -l {plans.PLAN}={plan.name}`")
        made += (each.plan for each in state.under_way() if each.plan.pod_uid == pod.uid)
    if arguments.output is not Output.TEXT:
        arguments.output.echo({"items": reports})
    elif not proposals:
        arguments.say("no pod is unschedulable")
    elif not arguments.apply and any(each.source for each in proposals):
        arguments.say("nothing was changed: add --apply to run it")
    if arguments.wait and not await applying.follow(api, made, arguments.say):
        return False
    return arguments.name is None or proposals[0].result not in _NO_PLAN


async def _settings(api: Api, given: Settings | None) -> OperatorSettings:
    """The operator's settings, unless a file was given."""
    operator = await published.discover(api, given)
    for section, why in sorted(each for each in operator.unread.items() if each[0] != "preemption"):
        typer.echo(
            printable(f"assuming the default {section} settings, since the operator's are unknown ({why})"), err=True
        )
    return operator


async def _waiting(cluster: ClusterState, arguments: _Arguments) -> list[Pod]:
    """The pods to plan for, in the scheduler's order."""
    api, unbound = cluster.api, cluster.pods_on_node[""]
    if arguments.name is not None:
        key = key_of(arguments.namespace or api.credentials.namespace, arguments.name)
        PODS.path(key)  # refuses what cannot be a name
        if (named := cluster.pods.get(key)) is None:
            raise BerthError(f"there is no pod {key!r}: check its name and --namespace")
        return [named]
    if arguments.namespace and await api.get(NAMESPACES, arguments.namespace) is None:
        raise BerthError(f"there is no namespace {arguments.namespace!r}: see `kubectl get namespaces`")
    found = [pod for pod in unbound if pod.unschedulable and arguments.namespace in (None, "", pod.namespace)]
    return sorted(found, key=lambda pod: (-pod.spec.priority, pod.created, pod.key))
