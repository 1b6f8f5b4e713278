"""`berth drain`."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from berth_cli import options
from berth_cli.following import following
from berth_cli.migration import flags, forecast, messages, scope
from berth_cli.migration.drain import Drain
from berth_cli.migration.job_requests import MoveOptions
from berth_cli.migration.progress import DrainProgress, PodProgress
from berth_cli.migration.scope import DrainScope
from berth_cli.options import Output
from berth_core import configuration
from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.config.settings import Settings
from berth_core.apis.podmigrationjob import jobs, names
from berth_core.apis.podmigrationjob.intent import Intent, Origin
from berth_core.errors import BerthError
from berth_core.kube import published
from berth_core.kube.client import Api, connect
from berth_core.kube.resources import MIGRATION_JOBS
from berth_core.runtime import process
from berth_core.runtime.informer import Informer

_WITHDRAWAL_SECONDS = 20


def command(
    nodes: Annotated[
        list[str] | None, typer.Argument(help="The nodes to empty: NAME or node/NAME.", show_default=False)
    ] = None,
    selector: Annotated[str, typer.Option("--selector", "-l", help="Empty the nodes with these labels.")] = "",
    pod_selector: Annotated[str, typer.Option("--pod-selector", help="Move only the pods with these labels.")] = "",
    delete_emptydir_data: flags.DeleteEmptyDirData = False,
    force: flags.Force = False,
    ignore_daemonsets: Annotated[
        bool, typer.Option("--ignore-daemonsets", help="Accepted as in kubectl; DaemonSet pods always stay.")
    ] = False,
    dry_run: flags.DryRun = False,
    mode: Annotated[names.Mode, flags.mode_option(default="Auto")] = names.Mode.AUTO,
    timeout: Annotated[str, typer.Option(help="Give up on the whole drain after this long; 0 is never.")] = "30m",
    patience: Annotated[
        str,
        typer.Option(help="Give up on a pod that finds no room or no budget for this long; 0 is never."),
    ] = "2m",
    grace_period: flags.GracePeriod = None,
    ignore_rate_limits: flags.IgnoreRateLimits = False,
    config: Annotated[
        Path | None, typer.Option("--config", help="With --dry-run, settings to try instead of the operator's.")
    ] = None,
    output: options.Format = Output.TEXT,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Cordon nodes and move their pods, starting each replacement or holding its room before the eviction.

    Exits with 0 only if no pod is left but DaemonSet, mirror and finished ones. It is safe to run again.
    """
    named, selector = [options.node_name(each) for each in nodes or ()], selector.strip()
    if bool(named) == bool(selector):
        raise BerthError("name the nodes to drain, or select them with -l, but not both")
    if config and not dry_run:
        raise BerthError("--config goes with --dry-run: a real drain follows the operator's own settings")
    limits = flags.seconds("--timeout", timeout), flags.seconds("--patience", patience)
    settings = configuration.load(Settings, config, {}).migration if config else None
    move_options = MoveOptions(
        mode=mode,
        ttl=timeout,
        intent=Intent(Origin.DRAIN, empty_dir=delete_emptydir_data, force=force),
        grace_period=flags.grace(grace_period),
        ignore_rate_limits=ignore_rate_limits,
    )

    async def run() -> bool:
        async with connect(context, kubeconfig) as api:
            covered = await scope.resolve(api, named, selector, pod_selector.strip())
            if dry_run:
                return await _dry_run(api, covered, move_options, settings, output)
            return await _drain(api, covered, move_options, output, *limits)

    raise typer.Exit(0 if process.run(run()) else 1)


async def _dry_run(
    api: Api, covered: DrainScope, move_options: MoveOptions, settings: MigrationSettings | None, output: Output
) -> bool:
    found = await forecast.predict(api, await covered.read_pods(api), move_options, settings)
    if output is Output.TEXT:
        for line in (f"would cordon {_nodes(covered.nodes)}", *found.lines()):
            messages.say(line)
    else:
        output.echo({"nodes": list(covered.nodes)} | found.document())
    return found.succeeds


async def _drain(
    api: Api, covered: DrainScope, move_options: MoveOptions, output: Output, timeout: float, patience: float
) -> bool:
    progress, own_namespace = DrainProgress(stderr=output is not Output.TEXT), (await published.discover(api)).namespace
    on_the_nodes, all_jobs = covered.informers(api), Informer(api, MIGRATION_JOBS, jobs.decode)
    async with following(all_jobs, *on_the_nodes) as changes:
        # All of them before any pod moves, so that none moves to a node whose turn is yet to come.
        for node in covered.nodes:
            progress.say(f"node {node} is {'' if await scope.cordon(api, node) else 'already '}cordoned")
        work = Drain(
            api,
            covered,
            move_options,
            progress,
            on_the_nodes=on_the_nodes,
            all_jobs=all_jobs,
            patience=patience,
            own_namespace=own_namespace,
        )
        try:
            with progress.live():
                try:
                    await work.run(changes, timeout)
                finally:
                    await _withdraw(work, progress)
                    work.conclude()
        finally:
            drained = _report(covered, progress, output)
    return drained


async def _withdraw(work: Drain, progress: DrainProgress) -> None:
    try:
        async with asyncio.timeout(_WITHDRAWAL_SECONDS):
            gone, going_on = await work.withdraw()
    except (BerthError, TimeoutError) as error:
        cause = str(error) or "timed out"
        progress.say(f"some jobs could not be withdrawn and may still evict ({cause}): see `kubectl get pmj`")
        return
    if gone or going_on:
        progress.say(f"jobs withdrawn before their eviction: {gone}; left to finish after it: {going_on}")


def _report(covered: DrainScope, progress: DrainProgress, output: Output) -> bool:
    """Say how each node has ended, and return whether all are drained."""
    rows, unfinished = progress.rows, []
    for node in covered.nodes:
        moved = messages.count(sum(row.node == node and row.state is PodProgress.MOVED for row in rows), "pod")
        if failed := [row for row in rows if row.node == node and row.state is PodProgress.FAILED]:
            unfinished.append(node)
            progress.say(f"node {node} is not drained: {moved} moved, and {len(failed)} did not:")
        else:
            progress.say(f"node {node} is drained{' of the selected pods' * bool(covered.pod_selector)}: {moved} moved")
        for row in failed:
            progress.say(f"  {row.pod}: {row.message}")
            if row.hint:
                progress.say(f"    to move it: {row.hint}")
    if unfinished:
        stop = f"kubectl uncordon {' '.join(covered.nodes)}"
        progress.say(f"nothing is uncordoned: run the command again to go on, or `{stop}` to stop")
    if output is not Output.TEXT:
        nodes = [{"name": node, "drained": node not in unfinished} for node in covered.nodes]
        output.echo({"drained": not unfinished, "nodes": nodes, "pods": msgspec.to_builtins(rows)})
    return not unfinished


def _nodes(listed: Sequence[str]) -> str:
    return f"node{'s' * (len(listed) > 1)} {', '.join(listed)}"
