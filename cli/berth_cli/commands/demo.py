"""`berth demo`."""

from typing import Annotated

import typer
from rich.console import Console

from berth_cli import options
from berth_cli.commands.sandbox import BinDir, settings_from
from berth_core.errors import BerthError
from berth_core.text import printable
from berth_sandbox import demo, terminal
from berth_sandbox.sandbox import Sandbox

_NAMES = ", ".join(demo.SCENARIOS)
_LOG_LINES = 10


def command(
    scenario: Annotated[str | None, typer.Argument(help=f"One of {_NAMES}.", show_default="all of them")] = None,
    bin_dir: BinDir = None,
    config: options.Config = None,
) -> None:
    """Show Berth at work in a sandbox of its own, and check each outcome."""
    if scenario is not None and scenario not in demo.SCENARIOS:
        raise BerthError(f"there is no demo {scenario!r}: choose from {_NAMES}, or name none to see them all")
    names = [scenario] if scenario else list(demo.SCENARIOS)
    console = Console(soft_wrap=True, highlight=False)
    with terminal.started(bin_dir, settings_from(config), console) as sandbox:
        try:
            demo.run(names, sandbox.kubeconfig, console, sandbox.check)
        except BerthError:
            _show_logs(sandbox)
            raise
    console.print(f"\n[bold green]Passed:[/] {', '.join(names)}. For a cluster to play with, run `berth sandbox`.")


def _show_logs(sandbox: Sandbox) -> None:
    """They are about to be deleted with the sandbox."""
    for name in ("operator", "extender", "simulator"):
        for line in sandbox[name].output().splitlines()[-_LOG_LINES:]:
            typer.echo(f"{name}: {printable(line)}", err=True)
