"""Draws the reports for a terminal."""

import collections
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console
from rich.text import Text

from berth_cli.doctor.facts import some
from berth_cli.explain.reports import NodeVerdict
from berth_core.objects.quantity import spelt
from berth_core.objects.records import Document
from berth_core.text import printable

Line = tuple[str, str]
"""Text and style."""

_BAR = 20
_MOST_HINTS = 6
_ANSWER_STYLES = {True: "bold green", False: "bold red", None: "bold yellow"}
_STYLES = {
    NodeVerdict.ADMITTED: "green",
    NodeVerdict.REFUSED: "red",
    NodeVerdict.FILTERED: "yellow",
    NodeVerdict.UNUSABLE: "red",
    NodeVerdict.UNKNOWN: "yellow",
}


def show(lines: Iterable[Line]) -> None:
    console = Console(highlight=False)
    blocks = {} if console.encoding.startswith("utf") else str.maketrans("█░", "#.")
    for text, style in lines:
        console.print(Text(printable(text).translate(blocks), style=style), soft_wrap=True)


def topology(report: Document) -> Iterator[Line]:
    yield f"{report['node']}: {_policies(report)}", "bold"
    yield from _zones(report, None)
    yield "", ""


def explanations(answers: Sequence[Document], *, in_detail: bool) -> Iterator[Line]:
    """Each answer first, then its reasons. Only the nearest miss is drawn, unless every node is wanted `in_detail`."""
    if len(answers) > 1:
        fitting = sum(bool(each["fits"]) for each in answers)
        unknown = sum(each["fits"] is None for each in answers)
        yield (
            f"{fitting} of {len(answers)} fit{f', {unknown} unknown' if unknown else ''}",
            _ANSWER_STYLES[fitting == len(answers)],
        )
    for place, answer in enumerate(answers):
        if place or len(answers) > 1:
            yield "", ""
        yield _headline(answer)
        if "subsets" in answer:
            yield from _notes(answer)
        for subset in answer.get("subsets", ()):
            yield from [("", ""), _headline(subset), *_reasons(subset, in_detail)]
        if "subsets" not in answer:
            yield from _reasons(answer, in_detail)


def _headline(answer: Document) -> Line:
    title = " ".join(filter(None, (answer["kind"].lower(), answer["pod"], answer["part"])))
    title += f" ({answer['qosClass']})" if answer["qosClass"] else ""
    return f"{title}: {_outcome(answer)}", _ANSWER_STYLES[answer["fits"]]


def _outcome(answer: Document) -> str:
    replicas, placed, room, most = (answer[key] for key in ("replicas", "placed", "room", "roomAtMost"))
    if answer["fits"] is None:
        return "cannot tell whether it fits"
    if room is None:
        short = most is not None and answer["kind"] != "Pod" and placed + most < replicas
        return f"at most {placed + most} of {replicas} replicas fit" if short else "does not fit"
    spare = room - max(0, replicas - placed)
    if spare >= 0 and not answer["fits"]:
        return "is not being scheduled, although there is room"
    more = f", and {'' if answer['roomIsExact'] else 'at least '}{spare} more would" if spare > 0 else ""
    if answer["kind"] == "Pod":
        return f"fits{more or ', but no second one would'}" if answer["fits"] else "does not fit"
    running = f" ({placed} placed already)" if placed else ""
    if answer["fits"]:
        return f"{'its replica fits' if replicas == 1 else f'all {replicas} replicas fit'}{running}{more}"
    return f"{f'only {placed + room}' if placed + room else 'none'} of {replicas} replicas fit{running}"


def _reasons(answer: Document, in_detail: bool) -> Iterator[Line]:
    nodes = answer["nodes"]
    admitting = [node["node"] for node in nodes if node["verdict"] == NodeVerdict.ADMITTED]
    if admitting:
        yield f"  {_nodes(len(admitting))}: admitted ({some(admitting)})", _STYLES[NodeVerdict.ADMITTED]
    folded = collections.Counter((n["verdict"], n["message"]) for n in nodes if n["verdict"] != NodeVerdict.ADMITTED)
    for (verdict, message), count in folded.most_common():
        yield f"  {_nodes(count)}: {verdict} ({message})", _STYLES[verdict]
    for remedy in ("preemption", "defragmentation"):
        if answer[remedy]:
            yield f"{remedy}: {answer[remedy]['message']}", "cyan"
    yield from _notes(answer)
    for node in nodes:
        if in_detail or (not (admitting or answer["fits"]) and node["node"] == answer["nearestMiss"]):
            yield "", ""
            yield from _node(node, "" if in_detail else "nearest miss, ")


def _notes(answer: Document) -> Iterator[Line]:
    if answer["limitedBy"]:
        yield f"limit: {answer['limitedBy']}", "yellow" if answer["fits"] else "red"
    yield from ((f"unknown: {each}", "yellow") for each in answer["unknown"])
    yield from ((f"note: {each}", "yellow") for each in answer["notes"])


def _nodes(count: int) -> str:
    return f"{count} node{'' if count == 1 else 's'}"


def _node(node: Document, lead: str) -> Iterator[Line]:
    why = ": ".join(filter(None, (node["reason"], node["message"])))
    if node["verdict"] == NodeVerdict.FILTERED and node["shortBy"]:
        why += f": {node['shortBy']:.0%} of the request"
    yield f"{lead}{node['node']}: {node['verdict']}{f' ({why})' if why else ''}", f"bold {_STYLES[node['verdict']]}"
    if lead and node["verdict"] == NodeVerdict.FILTERED:
        return  # its zones are beside the point
    if node["policies"] or node["problem"]:
        yield f"  {_policies(node)}", ""
    for decision in node["hints"]:
        yield from _decision(decision)
    yield from _zones(node, node["short"] if node["verdict"] == NodeVerdict.REFUSED else None)
    if node["charged"]:
        yield f"  counted above, though not yet in the node's data: {', '.join(node['charged'])}", ""


def _policies(report: Document) -> str:
    if report["problem"]:
        return f"the topology data is unusable: {report['problem']}"
    if (policies := report["policies"]) is None:
        return "no topology data (is `berth agent` running there?)"
    if policies["note"]:
        return f"nothing is aligned here, so it does not matter that {policies['note']}"
    options = {
        "full-pcpus-only": policies["fullPcpusOnly"],
        "prefer-closest-numa-nodes": policies["preferClosestNumaNodes"],
        "managers and memory groups inferred": policies["inferred"],
    }
    stated = (
        f"{policies['topologyManagerPolicy']}, scope {policies['topologyManagerScope']},"
        f" CPU manager {policies['cpuManagerPolicy']}, memory manager {policies['memoryManagerPolicy']}"
    )
    return ", ".join([stated, *(name for name, on in options.items() if on)])


def _decision(decision: Document) -> Iterator[Line]:
    who = f"container {decision['container']}" if decision["container"] else "the pod"
    asks = ", ".join(f"{spelt(name, amount)} {name}" for name, amount in decision["asks"].items())
    chosen = decision["chosen"]
    outcome = "no hint that the policy accepts" if chosen is None else f"hint {_hint(chosen)}"
    yield f"  {who} asks {asks}: {outcome}", ""
    for name, hints in decision["offered"].items():
        more = f" and {len(hints) - _MOST_HINTS} more" if len(hints) > _MOST_HINTS else ""
        # The kubelet's "any zones" from one resource means that no set of zones has enough of it.
        listed = ", ".join(_hint(each) if each["zones"] else "none" for each in hints[:_MOST_HINTS])
        yield f"    hints for {name}: {listed}{more}", "dim"


def _hint(hint: Document) -> str:
    return _set(hint["zones"]) + (" preferred" if hint["preferred"] else "") if hint["zones"] else "any zones"


def _set(zones: list[int]) -> str:
    return "{" + ",".join(map(str, zones)) + "}"


def _zones(report: Document, short: str | None) -> Iterator[Line]:
    zones = report["zones"]
    names = list(dict.fromkeys(n for zone in zones for n, stock in zone["resources"].items() if stock["allocatable"]))
    width = max(map(len, names), default=0)
    for zone in zones:
        for place, name in enumerate(names):
            free, size = (zone["resources"][name][key] for key in ("available", "allocatable"))
            label = "" if place else f"zone {zone['id']}"
            line = (
                f"  {label:7} {name:{width}} {_bar(size - free, size)} {spelt(name, free)} of {spelt(name, size)} free"
            )
            if name == "memory" and len(zone["memoryGroup"]) > 1:
                line += f", grouped as {_set(zone['memoryGroup'])}"
            yield (f"{line}  <- short", "red") if name == short else (line, "")


def _bar(used: int, size: int) -> str:
    """Empty only if nothing is used, and full only if nothing is free."""
    if not size:
        return " " * _BAR
    filled = min(max(round(_BAR * used / size), used > 0), _BAR - (used < size))
    return "█" * filled + "░" * (_BAR - filled)
