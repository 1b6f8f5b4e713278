"""`berth doctor`."""

import asyncio
import dataclasses
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.text import Text

from berth_cli import options
from berth_cli.doctor import checks, observe, placement
from berth_cli.doctor.facts import Level
from berth_core import configuration
from berth_core.apis.config.settings import Settings
from berth_core.kube.client import connect
from berth_core.runtime import process
from berth_core.text import printable

_SECOND_LOOK = 2.0
_STYLES = {Level.OK: "green", Level.SKIPPED: "dim", Level.WARNING: "yellow", Level.PROBLEM: "bold red"}


def command(
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="Berth's own namespace.", show_default="where it is found")
    ] = None,
    scheduler_name: options.SchedulerName = None,
    output: options.Format = options.Output.TEXT,
    config: options.Config = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Check an installation and name each fix. It changes nothing, and exits with 1 on a problem."""
    flags = {"namespace": namespace, "schedulerName": scheduler_name, "context": context}
    report = process.run(_examine(configuration.load(Settings, config, flags), kubeconfig))
    if output is not options.Output.TEXT:
        findings = [{"check": name} | dataclasses.asdict(each) for name, found in report.items() for each in found]
        output.echo({"findings": findings, "summary": checks.summary(report)})
    else:
        _print(report, Console(highlight=False, soft_wrap=True))
    raise typer.Exit(1 if checks.has_problem(report) else 0)


async def _examine(settings: Settings, kubeconfig: Path | None) -> checks.Report:
    async with connect(settings.context, kubeconfig) as api:
        facts = await observe.gather(api, settings)
        if placement.mismatched(facts):
            await asyncio.sleep(_SECOND_LOOK)
            earlier, facts = facts, await observe.gather(api, settings)
            facts.mismatched_before = placement.mismatched(earlier)
        return checks.examine(facts)


def _print(report: checks.Report, console: Console) -> None:
    width = max(map(len, report))
    for name, findings in report.items():
        for each in findings:
            level = (f"{each.level:8}", _STYLES[each.level])
            console.print(Text.assemble(level, " ", (name.ljust(width), "bold"), "  ", printable(each.message)))
            if each.fix:
                console.print(Text(f"{'':{width + 11}}fix: {printable(each.fix)}"))
    counts = checks.summary(report)
    wrong = f"{counts[Level.PROBLEM]} with a problem, {counts[Level.WARNING]} with a warning"
    outcome = wrong if counts[Level.PROBLEM] or counts[Level.WARNING] else "nothing is wrong"
    console.print(Text(f"\n{len(report)} checks: {outcome}; {counts[Level.SKIPPED]} had to be skipped", "bold"))
