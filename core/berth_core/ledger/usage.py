"""Resource use summed over a machine's zones.

The sums cannot say where a pod is, but can show that the data omits it.
"""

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
def occupied(layout: Layout, of: Shape) -> Amounts:
    """The pinned resources of a running pod that every exporter sees. Some cannot see what init containers leave."""
    lasting = (demand.amounts for demand in of.demands if demand.role is not Role.INIT)
    return quantity.total(*({name: size for name, size in each if size and name in layout.rows} for each in lasting))


@sized_cache(256, requests.is_large)
def distinguishing_resources(layout: Layout, of: Shape) -> Amounts:
    """The part of `occupied` to look for in the data. Exporters disagree on memory, so that is the last resort."""
    amounts = occupied(layout, of)
    return {name: count for name, count in amounts.items() if not is_memory(name)} or amounts


def is_only_memory(layout: Layout, of: Shape) -> bool:
    """Whether memory and hugepages are all that a pod of this shape pins."""
    return all(map(is_memory, occupied(layout, of)))


def may_occupy_more(layout: Layout, of: Shape) -> bool:
    """Whether a pod's init containers may leave it with more than `occupied`."""
    return any(each.role is Role.INIT and name in layout.rows for each in of.demands for name, _ in each.amounts)


def unexplained(machine: Machine, pods: Iterable[Pod]) -> dict[str, int]:
    """The resources in use beyond what these pods occupy; negative if the data cannot be showing them all."""
    layout = machine.layout
    left = {name: sum(layout.pools[row].allocatable) - sum(machine.free[row]) for name, row in layout.rows.items()}
    for pod in pods:
        deduct(left, occupied(layout, shape.of(pod.spec)))
    return left


def deduct(left: dict[str, int], amounts: Amounts) -> None:
    """Subtract the amounts from `left`, in place."""
    for name, amount in amounts.items():
        left[name] -= amount
