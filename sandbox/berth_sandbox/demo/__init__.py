"""The demo: scenarios that apply the examples to a cluster with simulated nodes, and check what happens."""

import time
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from rich.console import Console

from berth_core.kube.client import connect
from berth_core.runtime import process
from berth_sandbox.demo import (
    adaptive,
    defrag,
    drain,
    failback,
    migration,
    numa,
    preemption,
    rebalance,
    reservation,
    spread,
)
from berth_sandbox.demo.scenario import Scenario

SCENARIOS: dict[str, tuple[str, Callable[[Scenario], Awaitable[None]]]] = {
    "drain": ("Two nodes are patched in waves, and no Deployment loses a replica", drain.play),
    "adaptive": ("Replicas leave a pool that cannot run them", adaptive.play),
    "migration": ("Ten pods leave a node, two at a time", migration.play),
    "numa": ("A pod waits for a NUMA zone that can hold it", numa.play),
    "reservation": ("A pod moves only once room is held for it", reservation.play),
    "preemption": ("A pod of high priority gets a NUMA zone, at the price of one victim", preemption.play),
    "defrag": ("One pod moves, and a large one gets its NUMA zone", defrag.play),
    "failback": ("Replicas survive a dead spot node, and return to it", failback.play),
    "spread": ("A plain Deployment leaves spot nodes, and returns to them", spread.play),
    "rebalance": ("A zone gets its pods back, and two nodes are freed, with no replica lost", rebalance.play),
}
"""Name to title and script. Each keeps to a namespace and nodes of its own, and plays once per cluster."""


def run(
    names: Sequence[str], kubeconfig: Path, console: Console | None = None, check: Callable[[], None] = lambda: None
) -> None:
    """Raises `WrongOutcomeError` at the first wrong outcome. `check` may end a wait early, by raising."""
    process.run(_play(names, kubeconfig, console or Console(soft_wrap=True), check))


async def _play(names: Sequence[str], kubeconfig: Path, console: Console, check: Callable[[], None]) -> None:
    async with connect(kubeconfig=kubeconfig) as api:
        for name in names:
            title, script = SCENARIOS[name]
            started = time.monotonic()
            console.print(f"\n[bold cyan]== {name}: {title} ==", highlight=False)
            await Scenario(name, api, kubeconfig, console, check).play(script)
            console.print(f"\n[bold green]{name} passed[/] in {time.monotonic() - started:.0f} s", highlight=False)
