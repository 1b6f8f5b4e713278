"""Puts a plan into a document, and that into lines in which the balance shows at a glance."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from berth_cli.migration.messages import count
from berth_core.apis.podmigrationjob.names import Mode
from berth_core.apis.rebalance import Purpose
from berth_core.objects.records import Document
from berth_operator.offline import CUT_SHORT, ZONE, BalancePlan, NodeSnapshot, node_use

_BAR, _MOST_LINES = 10, 40


def document(plan: BalancePlan, purpose: Purpose, notes: Sequence[str]) -> Document:
    found: Document = {"notes": list(notes), "cutShort": plan.cut_short}
    if purpose is Purpose.REBALANCE:
        found["imbalance"] = [
            {"measure": kind, "subject": subject, "before": before, "after": after, "obstacle": obstacle}
            for kind, subject, before, after, obstacle in plan.violations
        ]
    else:
        found |= {"freed": plan.freed, "next": plan.next_nodes, "kept": dict(plan.kept)}
    next_pods = {move.pod.uid for move in plan.next_moves}
    found["moves"] = [
        {
            "pod": move.pod.key,
            "from": move.pod.node_name,
            "to": move.target,
            "mode": Mode.SURGE_FIRST if move.surges else Mode.RESERVATION_FIRST,
            "for": move.why,
            "next": move.pod.uid in next_pods and not move.later,
        }
        for move in plan.moves
    ]
    found["nodes"] = [
        {
            "name": name,
            "zone": node.node.labels.get(ZONE, ""),
            "cordoned": node.node.cordoned,
            "before": _use(node),
            "after": _use(plan.after[name]),
        }
        for name, node in sorted(plan.before.items())
    ]
    return found


def lines(found: Document) -> Iterator[str]:
    yield from (f"note: {note}" for note in found["notes"])
    if "imbalance" in found:
        yield from _imbalance(found["imbalance"])
    else:
        yield f"{count(len(found['freed']), 'node')} can be freed{':' if found['freed'] else ''}"
        yield from _some([f"  {name}" for name in found["freed"]])
    if moves := found["moves"]:
        yield f"{count(len(moves), 'move')}:"
        rows = [(each["pod"], f"{each['from']} -> {each['to']}", each["mode"], each["for"]) for each in moves]
        yield from _some(_table(rows))
        if held := sum(each["mode"] != Mode.SURGE_FIRST for each in moves):
            yield f"{count(held, 'pod')} cannot surge: each stops before its replacement starts, at the limiter's pace"
    yield from _zones(found["nodes"])
    yield from _nodes(found["nodes"], found.get("freed", ()))
    stuck = [each for each in found.get("imbalance", ()) if each["obstacle"] not in ("", CUT_SHORT)]
    if stuck:
        yield f"{len(stuck)} cannot be mended:"
        yield from _some([f"  {each['subject']} ({each['measure']}): {each['obstacle']}" for each in stuck])
    if kept := {name: why for name, why in found.get("kept", {}).items() if why != CUT_SHORT}:
        yield f"{count(len(kept), 'node')} must stay:"
        yield from _some(_table(list(kept.items())))
    if found["cutShort"]:
        yield "the plan is as large as one may be, and leaves the rest to later ones: --apply --wait goes on to the end"


def _imbalance(found: list[Document]) -> Iterator[str]:
    yield f"{len(found)} out of balance:" if found else "nothing is out of balance"
    rows = [
        (each["subject"], each["measure"], " -> ".join(dict.fromkeys((each["before"], each["after"]))))
        for each in found
    ]
    yield from _some(_table(rows))


def _zones(nodes: list[Document]) -> Iterator[str]:
    before, after = Counter[str](), Counter[str]()
    for node in nodes:
        before[node["zone"]] += node["before"]["pods"]
        after[node["zone"]] += node["after"]["pods"]
    if len(before) > 1:
        most = max(1, *before.values(), *after.values())
        yield "pods by zone, before and after:"
        cells = {zone: [f"{_bar(n / most)} {n}" for n in (before[zone], after[zone])] for zone in sorted(before)}
        yield from _some(_table([(zone or "(none)", old, "->", new) for zone, (old, new) in cells.items()]))


def _nodes(nodes: list[Document], freed: Sequence[str]) -> Iterator[str]:
    yield "requests by node, before and after:"
    if len(nodes) > _MOST_LINES:
        nodes = sorted(nodes, key=lambda node: node["before"] == node["after"])
    words = {node["name"]: "cordoned" for node in nodes if node["cordoned"]} | dict.fromkeys(freed, "freed")
    rows = [
        (node["name"], _bars(node["before"]), "->", words.get(node["name"]) or _bars(node["after"])) for node in nodes
    ]
    yield from _some(_table(rows))


def _use(node: NodeSnapshot) -> dict[str, int]:
    shares = {f"{name}Percent": round(node_use(node, name)) for name in ("cpu", "memory")}
    return shares | {"pods": sum(not pod.terminating for pod in node.pods)}


def _bars(use: Mapping[str, int]) -> str:
    cpu, memory = use["cpuPercent"], use["memoryPercent"]
    return f"cpu {_bar(cpu / 100)} {cpu:3}%  mem {_bar(memory / 100)} {memory:3}%"


def _bar(share: float) -> str:
    return ("#" * min(_BAR, max(share > 0, round(share * _BAR)))).ljust(_BAR, ".")


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows[:_MOST_LINES], strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _some(found: Sequence[str]) -> Iterator[str]:
    yield from found[:_MOST_LINES]
    if len(found) > _MOST_LINES:
        yield f"  and {len(found) - _MOST_LINES} more: `-o yaml` lists all"
