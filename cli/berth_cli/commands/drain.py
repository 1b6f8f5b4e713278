"""`berth drain`."""

import math
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from berth_cli import options
from berth_cli.migration import flags
from berth_cli.migration.job_requests import MoveOptions
from berth_cli.migration.request import DrainRequest
from berth_cli.migration.scope import DrainScope
from berth_cli.migration.waves import WaveOptions
from berth_cli.options import Output
from berth_core import configuration
from berth_core.apis.config.settings import Settings
from berth_core.apis.podmigrationjob import names
from berth_core.apis.podmigrationjob.intent import Intent, Origin
from berth_core.errors import BerthError
from berth_core.kube.client import connect
from berth_core.runtime import process

_WAVES = "Waves"
_JOBS_OUTLAST = 10  # seconds: the drain ends its jobs itself, so their TTL is only for a drain that is killed


class DryRunStrategy(StrEnum):
    """The values of `--dry-run`, as in kubectl. The bare flag means the first."""

    CLIENT = "client"
    SERVER = "server"
    NONE = "none"


def command(
    nodes: Annotated[
        list[str] | None, typer.Argument(help="The nodes to empty: NAME or node/NAME.", show_default=False)
    ] = None,
    selector: Annotated[str, typer.Option("--selector", "-l", help="Empty the nodes with these labels.")] = "",
    pod_selector: Annotated[str, typer.Option("--pod-selector", help="Move only the pods with these labels.")] = "",
    delete_emptydir_data: flags.DeleteEmptyDirData = False,
    force: flags.Force = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Never let a Deployment fall short: leave its pods that cannot surge.")
    ] = False,
    disable_eviction: Annotated[
        bool, typer.Option("--disable-eviction", help="Delete pods, past their disruption budgets, and not evict them.")
    ] = False,
    skip_wait_for_delete_timeout: Annotated[
        int, typer.Option(help="Pass over a pod that should have ended this many seconds ago; 0 is never.")
    ] = 0,
    ignore_daemonsets: Annotated[
        bool, typer.Option("--ignore-daemonsets", help="Accepted as in kubectl; DaemonSet pods always stay.")
    ] = False,
    chunk_size: Annotated[int, typer.Option(hidden=True)] = 0,
    dry_run: Annotated[
        DryRunStrategy,
        typer.Option(
            help="Show what would happen, and change nothing. The bare flag means client. With server, the API server"
            " also checks that it would accept the cordons and the jobs.",
        ),
    ] = DryRunStrategy.NONE,
    mode: Annotated[names.Mode, flags.mode_option(default="Auto")] = names.Mode.AUTO,
    timeout: Annotated[str, typer.Option(help="Give up on the drain, or a wave, after this long; 0 is never.")] = "30m",
    patience: Annotated[
        str, typer.Option(help="How long the whole drain waits for what shows no sign of coming; 0 is for ever.")
    ] = "2m",
    grace_period: flags.GracePeriod = None,
    ignore_rate_limits: flags.IgnoreRateLimits = False,
    wave_size: Annotated[
        str | None, typer.Option(help="Drain at most this many nodes at a time: 2, or 25%.", rich_help_panel=_WAVES)
    ] = None,
    program: Annotated[
        str | None,
        typer.Option(
            "--exec",
            metavar="PROGRAM",
            help="Run this with the name of each emptied node, and then uncordon the node. Waves are of 1 by default.",
            rich_help_panel=_WAVES,
        ),
    ] = None,
    restart: Annotated[
        bool, typer.Option("--restart", help="Do not resume: forget which nodes are done.", rich_help_panel=_WAVES)
    ] = False,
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
    if config and dry_run is DryRunStrategy.NONE:
        raise BerthError("--config goes with --dry-run: a real drain follows the operator's own settings")
    in_waves = _wave_options(wave_size, program, restart=restart)
    intent = Intent(
        Origin.DRAIN, empty_dir=delete_emptydir_data, force=force, disable_eviction=disable_eviction, strict=strict
    )
    limit = flags.seconds("--timeout", timeout)
    request = DrainRequest(
        names=named,
        selector=selector,
        which_pods=DrainScope((), pod_selector.strip(), max(0, skip_wait_for_delete_timeout)),
        timeout=limit,
        patience=flags.seconds("--patience", patience),
        options=MoveOptions(
            mode=mode,
            ttl=f"{math.ceil(limit) + _JOBS_OUTLAST}s" if limit else "0",
            intent=intent,
            grace_period=flags.grace(grace_period),
            ignore_rate_limits=ignore_rate_limits,
        ),
        waves=in_waves,
        settings=configuration.load(Settings, config, {}).migration if config else None,
        output=output,
    )

    async def run() -> bool:
        async with connect(context, kubeconfig) as api:
            if dry_run is DryRunStrategy.NONE:
                return await request.carry_out(api)
            return await request.foresee(api, ask_server=dry_run is DryRunStrategy.SERVER)

    raise typer.Exit(0 if process.run(run()) else 1)


def _wave_options(size: str | None, program: str | None, *, restart: bool) -> WaveOptions | None:
    if program == "":
        raise BerthError("--exec: the program's name is empty")
    if program is not None or size is not None:
        return WaveOptions("1" if size is None else size, program or "", restart)
    if restart:
        raise BerthError("--restart goes with --wave-size or --exec: only a drain in waves skips nodes")
    return None
