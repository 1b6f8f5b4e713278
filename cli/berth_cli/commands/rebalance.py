"""`berth rebalance`."""

from typing import Annotated

import typer

from berth_cli import options
from berth_cli.options import Output
from berth_cli.rebalance import running
from berth_core.apis.rebalance import Purpose


def command(
    policy: running.PolicyFile = None,
    namespace: running.Namespace = None,
    selector: Annotated[
        str | None, typer.Option("--selector", "-l", help="Move only the pods with these labels.")
    ] = None,
    apply: running.Apply = False,
    wait: running.Wait = False,
    output: options.Format = Output.TEXT,
    config: running.SettingsFile = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Show what is out of balance, the moves that would mend it, and what cannot be mended and why.

    Nothing changes without --apply.
    """
    request = running.BalanceRequest(
        purpose=Purpose.REBALANCE,
        policy=policy,
        namespace=namespace,
        pods=running.selector(selector),
        apply=apply,
        wait=wait,
        output=output,
        config=config,
    )
    running.run(request, context, kubeconfig)
