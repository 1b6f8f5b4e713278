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

from berth_core.text import printable


class PodProgress(StrEnum):
    """How far a pod has come, in the order in which the table lists them."""

    MOVING = "moving"
    FAILED = "failed"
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


_STYLES = {
    PodProgress.MOVING: "cyan",
    PodProgress.FAILED: "red",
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
        self._began = time.monotonic()

    @property
    def rows(self) -> list[Row]:
        return sorted(self._rows.values(), key=lambda row: row.pod)

    def has_failed(self, uid: str) -> bool:
        return uid in self._rows and self._rows[uid].state is PodProgress.FAILED

    def say(self, line: str) -> None:
        self._console.print(Text(printable(line)), soft_wrap=True)

    def show(self, uid: str, row: Row) -> None:
        """Add the row of the pod with this UID, or replace it."""
        before, self._rows[uid] = self._rows.get(uid), row
        if self._console.is_interactive or not row.message or (before and _line(before) == _line(row)):
            return
        if row.state is PodProgress.SKIPPED:
            self.say(f"passing over {row.pod}: {row.message}")
        else:
            counted = [each.state for each in self._rows.values() if each.state is not PodProgress.SKIPPED]
            self.say(f"[{sum(state not in _UNDER_WAY for state in counted)}/{len(counted)}] {_line(row)}")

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
    return f"{row.pod} {row.state}{f' ({row.mode})' if row.mode else ''}: {row.message}"
