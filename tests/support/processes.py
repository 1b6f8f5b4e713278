"""Which processes exist, read from /proc."""

import contextlib
from pathlib import Path


def _living():
    """Process id to its parent's. A zombie is dead, whether or not anyone has reaped it."""
    parents = {}
    for file in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, ValueError):
            state, parent, *_ = file.read_text().rpartition(")")[2].split()
            if state != "Z":
                parents[int(file.parent.name)] = int(parent)
    return parents


def descendants(pid):
    """Process id to command line."""
    parents, found, generation = _living(), {}, {pid}
    while generation := {child for child, parent in parents.items() if parent in generation}:
        for child in generation:
            with contextlib.suppress(OSError):
                found[child] = Path(f"/proc/{child}/cmdline").read_text().replace("\0", " ")
    return found


def survivors(processes):
    living = _living()
    return {pid: command for pid, command in processes.items() if pid in living}
