"""Shows a drain as it goes: a live table on a terminal, and one line for each change anywhere else."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterator
from enum import StrEnum

import msgspec
from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from berth_cli.migration import messages, patience
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.names import JobReason, Mode
from berth_core.objects.pods import Pod
from berth_core.text import printable


class PodProgress(StrEnum):
    """How far a pod has come, in the order in which the table lists them."""

    MOVING = "moving"
    FAILED = "failed"
    LOST = "lost"
    """Something else removed the pod before its replacement was available."""
    WAITING = "waiting"
    MOVED = "moved"
    GONE = "gone"
    """The pod left by itself, or someone else removed it."""
    SKIPPED = "skipped"


class Row(msgspec.Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    """One pod of a drain. `--output json` lists these."""

    pod: str
    node: str
    state: PodProgress
    mode: str = ""
    mode_reason: str = ""
    """Why Auto chose that mode."""
    message: str = ""
    hint: str = ""
    """What would let the pod move."""
    job: str = ""
    replacement: str = ""
    target_node: str = ""


def row_of(job: Job, node: str, state: PodProgress, message: str) -> Row:
    return Row(
        pod=job.pod_key,
        node=node,
        state=state,
        mode="" if job.actual_mode in (None, Mode.AUTO) else str(job.actual_mode),
        mode_reason=messages.mode_reason(job),
        message=message,
        job=job.key,
        replacement=(job.status.get("podRef") or {}).get("name", ""),
        target_node=job.status.get("nodeName", ""),
    )


def failure(job: Job, node: str, lead: str = "", *, replacement: Pod | None = None) -> Row:
    lead = "its eviction began, but " + lead if job.eviction_began else lead
    failed = row_of(job, node, PodProgress.FAILED, lead + messages.explanation(job))
    return msgspec.structs.replace(failed, hint=messages.hint(job, replacement))


_NOT_WORTH_A_LINE = ("", JobReason.REPLACEMENT_READY, JobReason.EVICT_COMPLETE)
_STYLES = {
    PodProgress.MOVING: "cyan",
    PodProgress.FAILED: "red",
    PodProgress.LOST: "red",
    PodProgress.WAITING: "yellow",
    PodProgress.MOVED: "green",
}
_UNDER_WAY = (PodProgress.WAITING, PodProgress.MOVING)
_SPARE_LINES = 4


class DrainProgress:
    """The rows of one drain, and the console that shows them. With `stderr`, standard output is left to a document."""

    def __init__(self, *, stderr: bool = False) -> None:
        self._console = Console(stderr=stderr, highlight=False)
        self._rows: dict[str, Row] = {}
        self._counts: Counter[PodProgress] = Counter()
        self._said: set[str] = set()
        self._began = time.monotonic()

    def take_rows(self) -> list[Row]:
        """The rows so far, by pod. The next wave begins with none."""
        rows, self._rows, self._counts = self._rows, {}, Counter()
        return sorted(rows.values(), key=lambda row: row.pod)

    def has_failed(self, uid: str) -> bool:
        return uid in self._rows and self._rows[uid].state is PodProgress.FAILED

    def say(self, line: str) -> None:
        self._console.print(Text(printable(line)), soft_wrap=True)

    def say_once(self, line: str) -> None:
        if line not in self._said:
            self._said.add(line)
            self.say(line)

    def show_job(self, uid: str, job: Job, node: str) -> None:
        """Show what the pod's unfinished job is doing."""
        if not (job.running and job.reason in _NOT_WORTH_A_LINE):
            self.show(
                uid, row_of(job, node, PodProgress.MOVING if job.running else PodProgress.WAITING, messages.step(job))
            )
        if job.reason in patience.PACED:
            self.say_once("  to move pods without such waits, run again with --ignore-rate-limits")

    def show(self, uid: str, row: Row) -> None:
        """Add the row of the pod with this UID, or replace it."""
        before, self._rows[uid] = self._rows.get(uid), row
        self._counts[row.state] += 1
        if before is not None:
            self._counts[before.state] -= 1
        if self._console.is_interactive or not row.message or (before and _line(before) == _line(row)):
            return
        if row.state is PodProgress.SKIPPED:
            self.say(f"passing over {row.pod}: {row.message}")
        else:
            total = len(self._rows) - self._counts[PodProgress.SKIPPED]
            self.say(f"[{total - sum(self._counts[state] for state in _UNDER_WAY)}/{total}] {_line(row)}")

    @contextlib.contextmanager
    def live(self) -> Iterator[None]:
        """On a terminal, keep as much of the table as fits on the screen, and leave the whole of it behind."""
        if not self._console.is_interactive:
            yield
            return
        try:
            with Live(console=self._console, get_renderable=self._screenful, transient=True):
                yield
        finally:
            if self._rows:
                self._console.print(self._table(len(self._rows)))

    def _screenful(self) -> Group:
        return self._table(max(1, self._console.height - _SPARE_LINES))

    def _table(self, most: int) -> Group:
        # Copied in one step, since Live draws from a thread of its own.
        rows = sorted(self._rows.copy().values(), key=lambda row: (list(PodProgress).index(row.state), row.pod))
        counts = Counter(row.state for row in rows)
        table = Table(box=None, pad_edge=False, expand=True)
        for heading in ("POD", "NODE", "MODE", "STATE"):
            table.add_column(heading, no_wrap=True, max_width=self._console.width * 2 // 5)
        table.add_column("MESSAGE", no_wrap=True, ratio=1)
        for row in [each for each in rows if each.state is not PodProgress.SKIPPED][:most]:
            # The first column has the namespace, and the end of a message is what a narrow terminal loses.
            brief = row.message.replace(f" {row.pod.partition('/')[0]}/", " ")
            pod, node, mode, message = (Text(printable(each)) for each in (row.pod, row.node, row.mode, brief))
            table.add_row(pod, node, mode, Text(row.state, _STYLES.get(row.state, "")), message)
        totals = ", ".join(f"{count} {state}" for state, count in counts.items())
        return Group(table, Text(f"{time.monotonic() - self._began:.0f} s: {totals or 'no pods'}", "bold"))


def _line(row: Row) -> str:
    return f"{row.pod} {row.state}{f' ({row.mode})' if row.mode else ''}: {messages.shortened(row.message)}"
