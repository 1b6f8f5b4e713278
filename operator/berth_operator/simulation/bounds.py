"""How many pods must leave a node at least, judged by amounts alone. The kubelet model has the last word."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from berth_core.ledger import usage
from berth_core.numa import masks, requests, shape
from berth_core.objects.pods import Pod
from berth_operator.simulation.node_snapshot import NodeSnapshot


def fewest_to_leave(node: NodeSnapshot, pod: Pod, candidates: Sequence[Pod]) -> int:
    """A lower bound on how many candidates must leave for the pod. It exceeds their number if no set will do."""
    return max(_bounds(node, pod, candidates))


def _bounds(node: NodeSnapshot, pod: Pod, candidates: Sequence[Pod]) -> Iterator[int]:
    yield max(0, 1 - node.free.get("pods", 0))
    for name, amount in pod.spec.requests.items():
        if amount:
            yield _to_cover(amount - node.free.get(name, 0), (each.spec.requests.get(name, 0) for each in candidates))
    if node.by_totals or not node.machines:
        return
    machine, wanted = node.machines[0], shape.of(pod.spec)
    layout = machine.layout

    def within(mask: int, row: int, amount: int) -> int:
        name, zones = layout.pools[row].resource, masks.members(mask)
        shares = (_freed_by(node, each, name, mask, zones) for each in candidates)
        return _to_cover(amount - sum(machine.free[row][zone] for zone in zones), shares)

    for name, amount in usage.occupied(layout, wanted).items():
        yield within(layout.all_zones, layout.rows[name], amount)
    if not node.is_strict:
        return
    plan = requests.plan(layout, wanted)
    for request in [plan.pod] if plan.pod else plan.containers:
        amounts = [*((row, amount) for row, amount, _ in request.counted), *request.memory]
        if request.width:
            yield min(max(within(mask, *each) for each in amounts) for mask, _ in layout.ranking[request.width])


def _freed_by(node: NodeSnapshot, pod: Pod, resource: str, mask: int, zones: Sequence[int]) -> int:
    """The most that the pod's leaving could free in these zones."""
    total = 0
    for holding in node.occupied.get(pod.key, ()):
        total += sum(counts[zone] for name, counts in holding.counted if name == resource for zone in zones)
        if holding.group & mask:
            total += sum(size for name, size in holding.memory if name == resource)
    return total


def _to_cover(lacking: int, shares: Iterable[int]) -> int:
    if lacking <= 0:
        return 0
    return 1 + sum(freed < lacking for freed in accumulate(sorted(shares, reverse=True)))
