"""The `berth` command. Each subcommand is imported only when it runs, so no role carries another's libraries."""

import ast
import importlib
import sys
from importlib import resources
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from berth_cli.spellings import KubectlCommand
from berth_core.errors import BerthError
from berth_core.runtime.process import Interrupted
from berth_core.text import printable

USERS, _INSTALLING, _TRYING, _ROLES = "Commands", "Installing", "Trying it out", "Roles, which run in a cluster"
COMMANDS = {
    "status": USERS,
    "rollout": USERS,
    "drain": USERS,
    "migrate": USERS,
    "explain": USERS,
    "defrag": USERS,
    "rebalance": USERS,
    "consolidate": USERS,
    "topology": USERS,
    "doctor": USERS,
    "version": USERS,
    "crds": _INSTALLING,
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


def _without_commands(group: type[TyperGroup] = TyperGroup) -> typer.Typer:
    app = typer.Typer(
        cls=group,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    return app


def application(first_argument: str = "") -> typer.Typer:
    """The application with the command that `first_argument` names, or else with every command."""
    app = _without_commands()
    for name in (first_argument,) if first_argument in COMMANDS else COMMANDS:
        command = importlib.import_module(f"berth_cli.commands.{name.replace('-', '_')}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, rich_help_panel=COMMANDS[name])
        else:
            app.command(name, cls=KubectlCommand, rich_help_panel=COMMANDS[name])(command)
    return app


class _OutlineGroup(TyperGroup):
    """A group of stand-ins, each of which gives way to its real command once the command line names it."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in COMMANDS:
            self.commands.update(typer.main.get_group(application(args[0])).commands)
        return super().resolve_command(ctx, args)


def _description(name: str) -> str | None:
    """A command's help, read from its source: the docstring of its function, or the `help` of its Typer."""
    source = resources.files("berth_cli.commands").joinpath(f"{name.replace('-', '_')}.py").read_bytes()
    for statement in ast.parse(source).body:
        match statement:
            case ast.FunctionDef(name="command"):
                return ast.get_docstring(statement)
            case ast.Assign(targets=[ast.Name(id="command")], value=ast.Call(keywords=keywords)):
                return next(str(ast.literal_eval(each.value)) for each in keywords if each.arg == "help")
    return None


def outline() -> typer.Typer:
    """The application for help and completion, which lists the commands without importing them."""
    app = _without_commands(_OutlineGroup)
    for name, section in COMMANDS.items():
        app.command(name, help=_description(name), rich_help_panel=section)(lambda: None)
    return app


def main(program: str = "berth") -> None:
    first_argument = "".join(sys.argv[1:2])
    try:
        (application(first_argument) if first_argument in COMMANDS else outline())(prog_name=program)
    except BerthError as error:
        sys.exit(f"berth: {printable(error)}")
    except Interrupted as interruption:
        sys.exit(128 + interruption.number)


def kubectl_plugin() -> None:
    """`kubectl-berth`, which kubectl runs for `kubectl berth`."""
    main("kubectl berth")
