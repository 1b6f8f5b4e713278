"""`berth sandbox`."""

import contextlib
import shlex
import time
from pathlib import Path
from typing import Annotated, NoReturn

import typer
from rich.console import Console

from berth_cli import options
from berth_core import configuration
from berth_core.apis.config.settings import Settings
from berth_core.errors import BerthError
from berth_core.objects.records import Document
from berth_core.runtime.process import Interrupted
from berth_core.text import printable
from berth_sandbox import manifests, terminal
from berth_sandbox.sandbox import Sandbox

BinDir = Annotated[
    Path | None,
    typer.Option(
        "--bin-dir",
        envvar="BERTH_BIN_DIR",
        help="A folder with your own etcd, kube-apiserver, kube-controller-manager, kube-scheduler and kubectl.",
    ),
]


def command(bin_dir: BinDir = None, config: options.Config = None) -> None:
    """Run a local control plane with Berth and simulated nodes, until Ctrl-C."""
    console = Console(soft_wrap=True, highlight=False, markup=False, emoji=False)
    with contextlib.suppress(Interrupted), terminal.started(bin_dir, settings_from(config), console) as sandbox:
        sandbox.plane.kubectl("apply", "-f", manifests.EXAMPLES / "sandbox")
        console.print(_instructions(sandbox))
        _supervise(sandbox, console)
    console.print("Stopped.")


def settings_from(config: Path | None) -> Document:
    """The user's settings, less those that say where Berth runs: the sandbox decides that."""
    settings = configuration.load(Settings, config, {})
    placement = {"context", "namespace", "host", "port"}
    return settings.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=placement)


def _instructions(sandbox: Sandbox) -> str:
    def quoted(path: Path) -> str:
        return shlex.quote(str(path))

    return f"""
In another terminal:

  export KUBECONFIG={quoted(sandbox.kubeconfig)}
  export PATH={quoted(sandbox.plane.bin_dir)}:"$PATH"
  kubectl get nodes
  kubectl apply -f {quoted(manifests.EXAMPLES / "adaptive")}
  kubectl get ud,pods -n demo-adaptive

API server  {sandbox.plane.server}
Operator    {sandbox["operator"].url}/metrics
Extender    {sandbox["extender"].url}/metrics
Logs        {sandbox.supervisor.folder}/*.log

Ctrl-C stops the sandbox and deletes everything in it."""


def _supervise(sandbox: Sandbox, console: Console) -> NoReturn:
    """Start again whatever exits, as a cluster would. One that cannot start ends the sandbox."""
    while True:
        time.sleep(1)
        for child in sandbox.supervisor.children.values():
            try:
                child.check()
            except BerthError as error:
                console.print(f"{printable(error)}\nStarting {child.name} again", style="yellow")
                child.start()
