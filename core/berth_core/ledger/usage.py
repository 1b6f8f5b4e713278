"""Sums over a whole machine. They cannot say where a pod is, but they can say that the data leaves it out."""

from collections.abc import Iterable

from berth_core.bounded import sized_cache
from berth_core.numa import requests, shape
from berth_core.numa.machine import Layout, Machine, is_memory
from berth_core.numa.shape import Shape
from berth_core.objects import quantity
from berth_core.objects.pods import Pod
from berth_core.objects.quantity import Amounts
from berth_core.podspec import Role


@sized_cache(16384, requests.is_large)
def held(layout: Layout, of: Shape) -> Amounts:
    """What every exporter sees a running pod hold: init containers' leftovers are hidden from some."""
    lasting = (demand.amounts for demand in of.demands if demand.role is not Role.INIT)
    return quantity.total(*({name: size for name, size in each if size and name in layout.rows} for each in lasting))


def distinguishing_resources(layout: Layout, of: Shape) -> Amounts:
    """The part of `held` to look for in the data. Exporters disagree on memory, so that is the last resort."""
    amounts = held(layout, of)
    return {name: count for name, count in amounts.items() if not is_memory(name)} or amounts


def is_only_memory(layout: Layout, of: Shape) -> bool:
    return all(map(is_memory, held(layout, of)))


def may_hold_more(layout: Layout, of: Shape) -> bool:
    """Whether its init containers may leave the pod with more than `held`."""
    return any(each.role is Role.INIT and name in layout.rows for each in of.demands for name, _ in each.amounts)


def unexplained(machine: Machine, pods: Iterable[Pod]) -> dict[str, int]:
    """What is in use beyond what these pods hold; negative if the data cannot be showing them all."""
    layout = machine.layout
    left = {name: sum(layout.pools[row].allocatable) - sum(machine.free[row]) for name, row in layout.rows.items()}
    for pod in pods:
        deduct(left, held(layout, shape.of(pod.spec)))
    return left


def deduct(left: dict[str, int], amounts: Amounts) -> None:
    for name, amount in amounts.items():
        left[name] -= amount
