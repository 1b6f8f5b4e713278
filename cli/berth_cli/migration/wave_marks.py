"""What a drain in waves stores on its nodes, so that the same command resumes it. The run's end removes it all.

The marks outlive an upgrade, so add only fields that have defaults, and rename none.
"""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping
from enum import StrEnum

import msgspec
from msgspec import Struct

from berth_core.apis.podmigrationjob import drains
from berth_core.objects import nodes
from berth_core.objects.nodes import Node
from berth_core.objects.records import Document, Encoded, Metadata, from_document

RUN = drains.RUN
MARK = "berth.dev/drain-wave"
"""A node's annotation: its `WaveMark`."""
CLAIM = f"{MARK}-claim-"
"""The prefix of a node's annotation by which a running command keeps others out. The value is when that ends."""
RESUMES_WITHIN = 24 * 3600.0
"""After this long without a step, a run counts as abandoned: its nodes may well be due for the next patch."""


class WaveStep(StrEnum):
    """How far a node has come."""

    WAITING = "waiting"
    DRAINING = "draining"
    PATCHING = "patching"
    """The program was started, and has not been seen to exit with 0."""
    PATCHED = "patched"
    DONE = "done"


class WaveMark(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    """A node's part in a run."""

    step: WaveStep
    at: float
    """When it reached that step, in seconds since the epoch."""
    newest: float
    """When the run's youngest node was created. A younger one has joined since, as in place of one that is done."""
    kept_cordoned: bool = False
    """The node was cordoned before the run reached it, so the run does not uncordon it."""
    ended: bool = False
    """Every node is done, and the marks are being removed. So a node with no mark is done too."""

    @property
    def begun(self) -> bool:
        return self.step not in (WaveStep.WAITING, WaveStep.DONE)


class MarkedNode(Node, frozen=True, kw_only=True, gc=False):
    """A node, and what any run has stored on it."""

    created: float
    mark: WaveMark | None
    run: str
    claims: Mapping[str, int]
    """When each claim ends, in seconds since the epoch, by its annotation."""


class _Wire(Struct):
    metadata: Metadata


def decode(encoded: Encoded) -> MarkedNode:
    metadata = msgspec.json.decode(encoded, type=_Wire).metadata
    try:
        mark = msgspec.json.decode(metadata.annotations.get(MARK, ""), type=WaveMark)
    except (ValueError, RecursionError):
        mark = None
    claims = {
        key: int(value) if value.isdecimal() and len(value) < 12 else 0
        for key, value in metadata.annotations.items()
        if key.startswith(CLAIM)
    }
    fields = msgspec.structs.asdict(nodes.decode(encoded))
    return MarkedNode(**fields, created=metadata.created, mark=mark, run=metadata.labels.get(RUN, ""), claims=claims)


def read(documents: Iterable[Document]) -> list[MarkedNode]:
    return [from_document(decode, each) for each in documents]


def run_id(names: Iterable[str], selector: str, pod_selector: str, program: str) -> str:
    """The digest of what makes two commands the same run. The wave size and the drain's flags may change."""
    return hashlib.sha256(json.dumps([sorted(set(names)), selector, pod_selector, program]).encode()).hexdigest()[:16]


def plan(selected: Collection[MarkedNode], marked: Collection[MarkedNode], now: float) -> dict[str, WaveMark]:
    """The mark with which each node of the run starts, in the order of work. `marked` has this run's label.

    With nothing to resume, pass no `marked`.
    """
    stored = {each.key: each.mark for each in marked if each.mark}
    if has_ended(stored.values()):
        return stored
    newest = max([mark.newest for mark in stored.values()] or [each.created for each in selected], default=0.0)
    marks = {}
    for each in selected:
        if each.key not in stored and each.created <= newest:
            # An earlier run's cordon is this run's to lift.
            ours = each.cordoned and each.mark is not None and each.mark.begun and not each.mark.kept_cordoned
            step = WaveStep.DRAINING if ours else WaveStep.WAITING
            marks[each.key] = WaveMark(step=step, at=now, newest=newest)
    order = {each.key: place for place, each in enumerate(selected)}
    return dict(sorted((marks | stored).items(), key=lambda item: (not item[1].begun, order.get(item[0], -1))))


def has_ended(marks: Collection[WaveMark]) -> bool:
    return any(mark.ended for mark in marks) and all(mark.step is WaveStep.DONE for mark in marks)


def is_abandoned(marked: Collection[MarkedNode], now: float) -> bool:
    return all(now > each.mark.at + RESUMES_WITHIN for each in marked if each.mark)


def patch(run: str, mark: WaveMark | None) -> Document:
    """The merge patch that stores the mark on a node, or removes it."""
    text = msgspec.json.encode(mark).decode() if mark else None
    return {"metadata": {"labels": {RUN: run if mark else None}, "annotations": {MARK: text}}}
