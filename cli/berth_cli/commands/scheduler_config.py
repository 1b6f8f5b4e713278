"""`berth scheduler-config`."""

import json
from enum import StrEnum
from typing import Annotated

import typer
import yaml

from berth_cli import options
from berth_core import configuration
from berth_core.apis.config.settings import Settings
from berth_core.errors import BerthError
from berth_extender import scheduler_config


class ConfigFormat(StrEnum):
    """The formats in which the configuration can be printed."""

    YAML = "yaml"
    JSON = "json"


def command(
    extender_url: Annotated[str, typer.Option(help="Where kube-scheduler finds the extender: http://127.0.0.1:8888.")],
    scheduler_name: options.SchedulerName = None,
    output: Annotated[ConfigFormat, typer.Option("--output", "-o", help="The format.")] = ConfigFormat.YAML,
    namespace: Annotated[
        str | None, typer.Option(help="Berth's own namespace, for the scheduler's lease.", show_default="kube-system")
    ] = None,
    kubeconfig: Annotated[str | None, typer.Option(help="kube-scheduler's kubeconfig, if it has one.")] = None,
    ca_file: Annotated[
        str | None, typer.Option(help="For https: the CA that signed the extender's certificate.")
    ] = None,
    cert_file: Annotated[str | None, typer.Option(help="For https: kube-scheduler's client certificate.")] = None,
    key_file: Annotated[str | None, typer.Option(help="For https: the key of that certificate.")] = None,
    shortlist: Annotated[
        bool, typer.Option(help="Have the extender pass only the best nodes. Turn it off if another extender follows.")
    ] = True,
    percentage_of_nodes_to_score: Annotated[
        int, typer.Option(min=0, max=100, help="How many nodes to offer for a pod; 0 lets kube-scheduler decide.")
    ] = 0,
    config: options.Config = None,
) -> None:
    """Print the KubeSchedulerConfiguration that Berth is meant to run with."""
    settings = configuration.load(Settings, config, {"namespace": namespace, "schedulerName": scheduler_name})
    tls = scheduler_config.ClientTls(ca_file, cert_file, key_file) if ca_file and cert_file and key_file else None
    if tls is None and (ca_file or cert_file or key_file):
        raise BerthError("--ca-file, --cert-file and --key-file go together: give all or none")
    document = scheduler_config.build(
        extender_url,
        settings.scheduler_name,
        namespace=settings.namespace,
        kubeconfig=kubeconfig,
        tls=tls,
        shortlist=shortlist,
        percentage_of_nodes_to_score=percentage_of_nodes_to_score,
    )
    text = json.dumps(document, indent=2) if output is ConfigFormat.JSON else yaml.safe_dump(document, sort_keys=False)
    typer.echo(text.rstrip())
