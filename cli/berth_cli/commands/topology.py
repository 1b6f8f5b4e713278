"""`berth topology`."""

from typing import Annotated

import typer

from berth_cli import options
from berth_cli.explain import render, reports
from berth_core.errors import BerthError
from berth_core.kube.client import connect
from berth_core.ledger import completion
from berth_core.objects.records import Document
from berth_core.runtime import process
from berth_core.state import ClusterState, Need


def command(
    node: Annotated[str | None, typer.Argument(help="One node.", show_default="every node")] = None,
    output: options.Format = options.Output.TEXT,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Show each node's NUMA zones and what is free in them."""
    wanted = node and options.node_name(node)

    async def run() -> list[Document]:
        async with connect(context, kubeconfig) as api:
            cluster = ClusterState(api, namespace="", scheduler_name="")  # it reads nothing that depends on these
            cluster.need(Need.TOPOLOGIES, Need.NODES)
            published, nodes = cluster.topologies, cluster.nodes
            await cluster.list_once()
        names = sorted({each.name for each in (*published.values(), *nodes.values())})
        if wanted is not None and wanted not in names:
            raise BerthError(f"there is no node {wanted!r}: see `kubectl get nodes`")
        labels = {each.name: each.labels for each in nodes.values()}
        samples = {each.name: completion.with_labels(each, labels.get(each.name, {})) for each in published.values()}
        return [reports.topology(name, samples.get(name)) for name in ([wanted] if wanted else names)]

    items = process.run(run())
    if output is not options.Output.TEXT:
        output.echo({"items": items})
    else:
        render.show([line for item in items for line in render.topology(item)] or [("the cluster has no nodes", "")])
