"""The Dockerfile's own COPY and RUN lines, carried out in a folder by a Python that has only pip."""

import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest
import yaml

from berth_cli import main
from tests.support import chart

pytestmark = pytest.mark.slow
ROOT = chart.ROOT


def stages():
    text = re.sub(r"(?m)^#.*\n", "", (ROOT / "Dockerfile").read_text()).replace("\\\n", " ")
    return [[line.split(None, 1) for line in stage.splitlines()[1:] if line] for stage in text.split("FROM ")[1:]]


@pytest.mark.timeout(900)  # it downloads every dependency
def test_the_install_steps_give_a_working_berth(tmp_path, record_property):
    build, final = stages()
    source, target, base = tmp_path / "src", tmp_path / "berth", tmp_path / "base"
    source.mkdir()
    subprocess.run([sys.executable, "-m", "venv", base], check=True)
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "VIRTUAL_ENV"))}
    sent = re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text())

    for instruction, arguments in build:
        if instruction == "COPY":
            *names, destination = arguments.split()
            assert set(names) <= set(sent)
            for name in names:
                if (ROOT / name).is_dir():
                    shutil.copytree(ROOT / name, source / destination, ignore=shutil.ignore_patterns("__pycache__"))
                else:
                    shutil.copy(ROOT / name, source / destination)
        elif instruction == "RUN":
            path = {"PATH": f"{base}/bin:{os.defpath}"}
            subprocess.run(
                arguments.replace("/opt/berth", str(target)), shell=True, cwd=source, env=env | path, check=True
            )
        else:
            assert instruction == "WORKDIR"
    shutil.rmtree(source)
    shutil.rmtree(base)

    image = dict(final)
    assert image["COPY"] == "--from=build /opt/berth /opt/berth"
    assert image["USER"] == "65532:65532"
    (entry_point,) = yaml.safe_load(image["ENTRYPOINT"])

    def run(program, *arguments):
        return subprocess.run(
            [target / "bin" / program, *arguments],
            cwd="/",
            env={"PYTHONDONTWRITEBYTECODE": "1"},
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        ).stdout

    usage = run(entry_point, *yaml.safe_load(image["CMD"]))
    run("python", "-c", "from berth_cli import main; main.application()")  # which imports every command
    assert all(command in usage for command in main.COMMANDS)
    assert tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"] in run(entry_point, "--version")
    assert list(target.glob("lib/*/site-packages/fastapi/__pycache__/*.pyc"))
    installed = {folder.name for folder in target.glob("lib/*/site-packages/*")}
    assert "fastapi" in installed
    assert not installed & {"cryptography", "cffi", "pycparser", "rattler"}
    for command in ("sandbox", "demo"):
        refused = subprocess.run([target / "bin/berth", command], env={}, capture_output=True, text=True, timeout=120)
        assert (refused.returncode, refused.stdout) == (1, "")
        assert re.fullmatch(r"berth: the sandbox needs .* image leaves out: .*\n", refused.stderr)
    record_property("image_environment_megabytes", sum(f.lstat().st_size for f in target.rglob("*")) / 1e6)
