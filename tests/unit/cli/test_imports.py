import os
import subprocess
import sys

import pytest
import typer

from berth_cli import main

RUN = """
import atexit, sys
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
from berth_cli.main import main
main()
"""
FOR_LAYOUT = {"typer", "click", "shellingham", "rich", "markdown_it", "mdurl", "linkify_it", "pygments"}


def operator_modules_loaded_by(command):
    code = f"import sys; from berth_cli.main import application; application({command!r}); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert f"berth_cli.commands.{command}" in loaded
    return [name for name in loaded if name.partition(".")[0] in ("berth_operator", "kopf")]


@pytest.mark.parametrize("role", ["agent", "extender"])
def test_the_other_roles_load_nothing_of_the_operator(role):
    assert operator_modules_loaded_by(role) == []


def test_a_command_that_predicts_loads_the_operators_decisions_but_not_kopf():
    loaded = operator_modules_loaded_by("defrag")
    assert ("berth_operator.offline" in loaded, "kopf" in loaded) == (True, False)


def run(*arguments, completing=None):
    """What `berth` prints, and the modules that it has imported by then."""
    shell = {
        "_BERTH_COMPLETE": "complete_bash",
        "COMP_WORDS": completing,
        "COMP_CWORD": str(str(completing).count(" ")),
    }
    env = os.environ | (shell if completing else {})
    done = subprocess.run([sys.executable, "-c", RUN, *arguments], capture_output=True, text=True, env=env, check=True)
    return done.stdout, set(done.stderr.split())


@pytest.mark.parametrize(("arguments", "completing"), [(["--help"], None), ([], "berth d")])
def test_help_and_completion_import_only_what_the_version_does_and_what_lays_them_out(arguments, completing):
    printed, loaded = run(*arguments, completing=completing)

    packages = {name.partition(".")[0] for name in loaded - run("version")[1]}

    assert "drain" in printed
    assert packages - FOR_LAYOUT - sys.stdlib_module_names == set()


def test_completing_a_commands_words_imports_that_command_alone():
    printed, loaded = run(completing="berth rollout u")

    assert printed.split() == ["undo"]
    assert {name for name in loaded if name.startswith("berth_cli.commands.")} == {"berth_cli.commands.rollout"}


def test_the_outline_describes_each_command_as_the_command_does():
    outlined, real = (
        {name: (each.help, each.rich_help_panel) for name, each in typer.main.get_group(app).commands.items()}
        for app in (main.outline(), main.application())
    )

    assert outlined == real
