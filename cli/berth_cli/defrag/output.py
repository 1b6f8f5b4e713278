"""A proposal as `berth defrag` reports it: the moves, and the room that they change."""

from collections.abc import Iterator, Sequence
from typing import Any

from berth_core.numa import shape
from berth_core.objects import quantity
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document
from berth_operator.offline import NodeSnapshot, Proposal

_MOMENTS = ("freeBefore", "freeAfterMoves", "freeWithPod")


def document(proposal: Proposal) -> Document:
    """What `-o json` prints. CPUs are in cores, and memory is in bytes."""
    pods = [proposal.pod, *(move.pod for move in proposal.moves)]
    repacks = proposal.source is not None and not proposal.source.has_room(proposal.pod)
    return {
        "pod": proposal.pod.key,
        "result": proposal.result.value,
        "message": proposal.message,
        "searchComplete": proposal.complete,
        "obstacles": list(proposal.notes),
        "node": proposal.source.name if proposal.source else None,
        "moves": [
            {"pod": pod.key, "from": pod.node_name, "to": target.name, "surge": pod.uid in proposal.surging}
            for pod, target in proposal.moves
        ],
        "zones": [zone for moments in _moments(proposal) for zone in _zones(moments, pods)],
        "totals": [_totals(moments, proposal) for moments in _moments(proposal)] if repacks else [],
    }


def lines(report: Document) -> list[str]:
    found = [f"pod {report['pod']}: {'' if report['node'] else 'no plan: '}{report['message']}"]
    found += [f"  {each}" for each in report["obstacles"]]
    for move in report["moves"]:
        way = f"to {move['to']}" + (" by surge" if move["surge"] else "")
        found.append(f"  move {move['pod']} from {move['from']} {way}")
    if report["node"] and not report["searchComplete"]:
        found.append("  the search ran out of time, so a cheaper plan may exist: raise defrag.searchSeconds")
    if report["zones"] or report["totals"]:
        rows: list[tuple[str, ...]] = [("NODE", "ZONE", "FREE BEFORE", "AFTER THE MOVES", "WITH THE POD")]
        for each in (*report["zones"], *report["totals"]):
            rows.append((each["node"], str(each.get("zone", "all")), *(_amounts(each[when]) for when in _MOMENTS)))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        found += ["", *("  " + "   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)]
    return found


def _moments(proposal: Proposal) -> Iterator[Sequence[NodeSnapshot]]:
    """Each node of the plan, at each of `_MOMENTS`."""
    if (source := proposal.source) is None:
        return
    freed = source.without([move.pod for move in proposal.moves])
    yield source, freed, freed.with_pod(proposal.pod)
    arrivals: dict[str, tuple[NodeSnapshot, NodeSnapshot]] = {}
    for pod, target in proposal.moves:
        arrivals[target.name] = target, arrivals.get(target.name, (target, target))[1].with_pod(pod)
    for before, after in arrivals.values():
        yield before, after, after


def _totals(moments: Sequence[NodeSnapshot], proposal: Proposal) -> Document:
    """A node's free amounts at each moment, of the resources that the freed node lacks."""
    assert proposal.source is not None
    asked = {"pods": 1, **proposal.pod.spec.requests}
    lacking = [name for name, amount in asked.items() if amount > proposal.source.free.get(name, 0)]
    free = ({name: _in_units(name, node.free.get(name, 0)) for name in lacking} for node in moments)
    return {"node": moments[0].name, **dict(zip(_MOMENTS, free, strict=True))}


def _in_units(resource: str, amount: int) -> float:
    return amount / 1000 if resource == "cpu" else amount


def _zones(moments: Sequence[NodeSnapshot], pods: Sequence[Pod]) -> Iterator[Document]:
    if moments[0].by_totals or not moments[0].machines:
        return
    asked = {name for pod in pods for demand in shape.of(pod.spec).demands for name, _ in demand.amounts}
    shown = [name for name in moments[0].machines[0].layout.rows if name in asked]
    for zones in zip(*(node.machines[0].zones for node in moments), strict=True) if shown else ():
        free = ({name: zone.resources[name].available for name in shown} for zone in zones)
        yield {"node": moments[0].name, "zone": zones[0].id, **dict(zip(_MOMENTS, free, strict=True))}


def _amounts(free: dict[str, Any]) -> str:
    spelt = (f"{amount:g}" if name == "cpu" else quantity.spelt(name, amount) for name, amount in free.items())
    return ", ".join(f"{amount} {name}" for amount, name in zip(spelt, free, strict=True))
