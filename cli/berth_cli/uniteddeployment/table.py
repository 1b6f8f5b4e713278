"""UnitedDeployments as `berth status` prints them, from their summaries."""

from collections.abc import Callable, Iterable, Iterator

from rich.console import Console
from rich.table import Table
from rich.text import Text

from berth_core.apis.conditions import HealthState
from berth_core.objects.records import Document
from berth_core.text import printable


def _heading(item: Document) -> str:
    ready = f"{item['ready']}/{item['replicas']} ready"
    return f"{item['namespace']}/{item['name']}  {item['strategy']}  {ready}, {item['updated']} updated"


def print_tables(items: Iterable[Document], console: Console, heading: Callable[[Document], str] = _heading) -> None:
    def line(text: str, style: str = "") -> None:
        console.print(Text(printable(text), style=style), soft_wrap=True)

    for item in items:
        line(heading(item), "bold")
        table = Table("SUBSET", "TARGET", "READY", "PENDING", "STATE", box=None, pad_edge=False)
        for subset in item["subsets"]:
            cells = (subset["name"], subset["target"], subset["ready"], subset["pending"], _state(subset))
            table.add_row(*(Text(printable(cell)) for cell in cells), style="yellow" if subset["skipped"] else "")
        console.print(table)
        for text, style in _remarks(item):
            line(text, style)
        line("")


def _remarks(item: Document) -> Iterator[tuple[str, str]]:
    failure, health = item["failure"], item["health"]
    for subset in item["subsets"]:
        if subset["skipped"]:
            yield f"{subset['name']}: {subset['skipped']['message']}", "yellow"
    if failure:
        yield f"{failure['reason']}: {failure['message']}", "red"
    if not item["observed"]:
        yield "The operator has not seen the latest spec yet. If this lasts, check that it is running.", "yellow"
    elif health and health["state"] != HealthState.READY and health["reason"] != (failure or {}).get("reason"):
        style = "red" if health["state"] == HealthState.STALLED else ""
        yield f"{health['state']} ({health['reason']}): {health['message']}", style
    for warning in item["warnings"]:
        yield f"Warning ({warning['reason']}): {warning['message']}", "yellow"


def _state(subset: Document) -> str:
    skipped, failback = subset["skipped"], subset["failback"]
    if skipped and skipped["until"]:
        return f"skipped until {skipped['until']}"
    if skipped:
        return f"skipped while it has reserved pods ({subset['reserved']})"
    if failback and failback["active"]:
        return "failing back"
    return f"active, next failback at {failback['retryAt']}" if failback and failback["retryAt"] else "active"
