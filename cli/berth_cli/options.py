"""The flags that several commands share."""

import contextlib
import json
from collections.abc import Callable, Collection, Coroutine
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
import yaml

from berth_core import configuration
from berth_core.apis.config.settings import Settings
from berth_core.errors import BerthError
from berth_core.kube.client import Api, connect
from berth_core.objects.records import Document
from berth_core.runtime import logs, process

Config = Annotated[Path | None, typer.Option("--config", envvar="BERTH_CONFIG", help="A YAML file of settings.")]
Context = Annotated[str | None, typer.Option("--context", help="The kubeconfig context to use.")]
Kubeconfig = Annotated[
    Path | None, typer.Option("--kubeconfig", help="The kubeconfig file to use.", show_default="KUBECONFIG")
]
OwnNamespace = Annotated[str | None, typer.Option("--namespace", help="Berth's own namespace.")]
SchedulerName = Annotated[
    str | None, typer.Option("--scheduler-name", help="The scheduler that calls the extender.", show_default="berth")
]
Host = Annotated[str | None, typer.Option("--host", help="The address to listen on.", show_default="127.0.0.1")]
Port = Annotated[int | None, typer.Option("--port", help="The port to listen on.")]
LogLevel = Annotated[str | None, typer.Option("--log-level", help="debug, info, warning or error.")]


class Output(StrEnum):
    """The values of `--output`."""

    TEXT = "text"
    JSON = "json"
    YAML = "yaml"

    def echo(self, document: Document, *, streamed: bool = False) -> None:
        """Print a document as JSON or YAML. A `streamed` one is one of several: one line, or one YAML document."""
        text = json.dumps(document, indent=None if streamed else 2)
        if self is Output.YAML:  # by way of JSON, so that both formats hold the same plain values
            text = yaml.safe_dump(json.loads(text), sort_keys=False, explicit_start=streamed).rstrip()
        typer.echo(text)


Format = Annotated[Output, typer.Option("--output", "-o", help="The format of the output.")]
PodNamespace = Annotated[
    str | None, typer.Option("--namespace", "-n", help="The pod's namespace.", show_default="the context's")
]


POD = ("pod", "pods", "po")
NODE = ("node", "nodes", "no")
UNITED_DEPLOYMENT = ("uniteddeployment", "uniteddeployments", "ud")
WORKLOAD_SPREAD = ("workloadspread", "workloadspreads", "ws")


def names_kind(text: str, kind: Collection[str]) -> bool:
    first, slash, _ = text.partition("/")
    return bool(slash) and first.lower().partition(".")[0] in kind


def split_name(text: str, namespace: str | None, kind: Collection[str]) -> tuple[str | None, str]:
    """Namespace and name from NAME, NAMESPACE/NAME, or KIND/NAME as `kubectl get -o name` prints it.

    `kind` holds the kind's spellings. KIND/NAMESPACE/NAME reaches a namespace that is called like the kind.
    """
    named_in, _, name = (text.partition("/")[2] if names_kind(text, kind) else text).rpartition("/")
    if named_in and namespace not in (None, named_in):
        raise BerthError(f"{text!r} and --namespace {namespace!r} disagree: give the namespace once")
    return named_in or namespace, name


def split_pod(pod: str, namespace: str | None) -> tuple[str | None, str]:
    return split_name(pod, namespace, POD)


def node_name(text: str) -> str:
    """The name from NAME or node/NAME."""
    first, slash, rest = text.partition("/")
    return rest if slash and first.lower() in NODE else text


def run_role(
    role: Callable[[Api, Settings], Coroutine[Any, Any, object]],
    config: Path | None,
    kubeconfig: Path | None,
    flags: Document,
) -> None:
    """Run the extender or the agent until a signal ends it."""
    settings = configuration.load(Settings, config, flags)
    logs.configure(settings.log_level, settings.log_format)

    async def connected() -> None:
        async with connect(settings.context, kubeconfig) as api:
            await role(api, settings)

    with contextlib.suppress(process.Interrupted):
        process.run(connected())
