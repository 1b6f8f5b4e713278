"""The drains and moves under way, for `berth status`."""

from collections import Counter
from collections.abc import Collection, Iterable

from rich.console import Console
from rich.table import Table
from rich.text import Text

from berth_cli.migration import messages
from berth_cli.migration.wave_marks import MarkedNode, WaveStep
from berth_core.apis.podmigrationjob import drains
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.objects.records import Document
from berth_core.text import printable


def of_drains(jobs: Iterable[Job], marked: Collection[MarkedNode], now: float) -> list[Document]:
    """One entry for each node that a drain has jobs for, or that an unfinished drain in waves has marked."""
    counts = Counter((_drained_node(job), job.running) for job in jobs if job.live and _drained_node(job))
    running = {each.run for each in marked if any(end > now for end in each.claims.values())}
    steps = {
        each.key: each.mark.step if each.run in running or each.mark.step is WaveStep.DONE else "stopped"
        for each in marked
        if each.mark and (each.run in running or not (counts[each.key, True] or counts[each.key, False]))
    }
    return [
        {
            "node": node,
            "step": steps.get(node, WaveStep.DRAINING),
            "moving": counts[node, True],
            "waiting": counts[node, False],
        }
        for node in sorted({node for node, _ in counts} | steps.keys())
    ]


def of_moves(jobs: Iterable[Job], namespace: str) -> list[Document]:
    """One entry for each unfinished job whose pod is in the namespace, or with none given for every one."""
    return [
        {
            "pod": job.pod_key,
            "job": job.key,
            "node": job.admission.node if job.admission else _drained_node(job),
            "targetNode": job.status.get("nodeName", ""),
            "mode": job.actual_mode or "",
            "state": "moving" if job.running else "waiting",
            "message": messages.step(job),
        }
        for job in sorted(jobs, key=lambda job: (job.pod_key, job.key))
        if job.live and namespace in ("", job.pod_key.partition("/")[0])
    ]


def print_drains(entries: list[Document], console: Console) -> None:
    _print(console, "Drains", entries, node="NODE", step="STEP", moving="MOVING", waiting="WAITING")


def print_moves(entries: list[Document], console: Console) -> None:
    columns = {"pod": "POD", "node": "FROM", "targetNode": "TO", "mode": "MODE", "state": "STATE", "message": "MESSAGE"}
    _print(console, "Moves", entries, **columns)


def _print(console: Console, title: str, entries: list[Document], **columns: str) -> None:
    if entries:
        table = Table(box=None, pad_edge=False)
        for key, heading in columns.items():
            table.add_column(heading, overflow="fold", no_wrap=key in ("pod", "node"))
        for entry in entries:
            table.add_row(*(Text(printable(str(entry[key]))) for key in columns))
        console.print(Text(title, "bold"), table, "")


def _drained_node(job: Job) -> str:
    return job.annotations.get(drains.DRAINED_NODE) or job.annotations.get(drains.MARKED_NODE, "")
