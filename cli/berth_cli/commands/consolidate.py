"""`berth consolidate`."""

from typing import Annotated

import typer

from berth_cli import options
from berth_cli.options import Output
from berth_cli.rebalance import running
from berth_core.apis.config.rebalance import ConsolidationSettings
from berth_core.apis.rebalance import Purpose
from berth_core.errors import BerthError

_OPERATORS = "the operator's"


def command(
    selector: Annotated[
        str | None, typer.Option("--selector", "-l", help="Free only the nodes with these labels.")
    ] = None,
    policy: running.PolicyFile = None,
    namespace: running.Namespace = None,
    budget: Annotated[
        str | None, typer.Option("--budget", help="Nodes to empty at a time: 3, or 10%.", show_default=_OPERATORS)
    ] = None,
    headroom: Annotated[
        int | None,
        typer.Option("--headroom", min=0, max=99, help="The percentage to keep free.", show_default=_OPERATORS),
    ] = None,
    apply: running.Apply = False,
    wait: running.Wait = False,
    output: options.Format = Output.TEXT,
    config: running.SettingsFile = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Show the nodes that can be wholly emptied, the moves that would do it, and why the others must stay.

    Nothing changes without --apply. An emptied node is left cordoned, for an autoscaler to delete.
    """
    running.selector(selector)
    flags = {"nodeSelector": selector, "budget": budget, "headroomPercent": headroom}
    try:
        ConsolidationSettings.model_validate(flags)
    except ValueError:
        raise BerthError(f"--budget: write a whole number, or a percentage such as 10%, not {budget!r}") from None
    request = running.BalanceRequest(
        purpose=Purpose.CONSOLIDATION,
        policy=policy,
        namespace=namespace,
        overrides={"consolidation": {key: value for key, value in flags.items() if value is not None}},
        apply=apply,
        wait=wait,
        output=output,
        config=config,
    )
    running.run(request, context, kubeconfig)
