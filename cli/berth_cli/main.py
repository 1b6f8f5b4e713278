"""The `berth` command. Each subcommand is imported only when it runs, so no role carries another's libraries."""

import importlib
import sys
from typing import Annotated

import typer

from berth_cli.spellings import KubectlCommand
from berth_core.errors import BerthError
from berth_core.runtime.process import Interrupted
from berth_core.text import printable

_USERS, _TRYING, _ROLES = "Commands", "Trying it out", "Roles, which run in a cluster"
COMMANDS = {
    "status": _USERS,
    "rollout": _USERS,
    "drain": _USERS,
    "migrate": _USERS,
    "explain": _USERS,
    "defrag": _USERS,
    "rebalance": _USERS,
    "consolidate": _USERS,
    "topology": _USERS,
    "doctor": _USERS,
    "version": _USERS,
    "demo": _TRYING,
    "sandbox": _TRYING,
    "operator": _ROLES,
    "extender": _ROLES,
    "agent": _ROLES,
    "scheduler-config": _ROLES,
}
"""Each command, with its section of the help. Its module's `command` is a function, or a Typer of subcommands."""


def _print_version(wanted: bool) -> None:
    if wanted:
        importlib.import_module("berth_cli.commands.version").command()
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Spread, migrate and NUMA-align pods on the stock kube-scheduler."""


def application(first_argument: str = "") -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    for name in (first_argument,) if first_argument in COMMANDS else COMMANDS:
        command = importlib.import_module(f"berth_cli.commands.{name.replace('-', '_')}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, rich_help_panel=COMMANDS[name])
        else:
            app.command(name, cls=KubectlCommand, rich_help_panel=COMMANDS[name])(command)
    return app


def main(program: str = "berth") -> None:
    try:
        application(*sys.argv[1:2])(prog_name=program)
    except BerthError as error:
        sys.exit(f"berth: {printable(error)}")
    except Interrupted as interruption:
        sys.exit(128 + interruption.number)


def kubectl_plugin() -> None:
    """`kubectl-berth`, which kubectl runs for `kubectl berth`."""
    main("kubectl berth")
