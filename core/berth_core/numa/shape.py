"""Reduces a pod to its shape: the resources that a kubelet could pin for it."""

from msgspec import Struct

from berth_core import podspec
from berth_core.bounded import sized_cache
from berth_core.numa.machine import CPU, is_device, is_memory
from berth_core.podspec import Container, PodSpec, Qos, Role

Amounts = tuple[tuple[str, int], ...]
"""Resource and amount, sorted: whole CPUs, bytes or devices."""


class Demand(Struct, frozen=True, gc=False):
    """The pinnable resources of one container."""

    container: int
    """The position in `PodSpec.containers`."""
    role: Role
    amounts: Amounts


class Shape(Struct, frozen=True, cache_hash=True, gc=False):
    """The pinnable resources of a pod, and nothing else about it.

    Pods of one shape get the same verdict on a machine, so replicas share cached verdicts.
    """

    demands: tuple[Demand, ...]
    """The containers that ask for something pinnable, in the kubelet's order."""
    total: Amounts
    """What the scope `pod` aligns."""

    @property
    def needs_alignment(self) -> bool:
        """Whether anything can be pinned. If not, the pod passes on every machine and holds nothing."""
        return bool(self.demands)


# Replicas share one PodSpec, which cannot be hashed. Keeping it here keeps its id from being reused.
_known: dict[int, tuple[PodSpec, Shape]] = {}
_known_large: dict[int, tuple[PodSpec, Shape]] = {}
_MOST_KNOWN, _MOST_LARGE = 16384, 64
_LARGE = 32  # containers


def of(spec: PodSpec) -> Shape:
    """The shape of a pod with this spec."""
    specs, most = (_known_large, _MOST_LARGE) if len(spec.containers) > _LARGE else (_known, _MOST_KNOWN)
    known = specs.get(id(spec))
    if known is None:
        if len(specs) >= most:
            specs.clear()
        known = specs[id(spec)] = spec, _shared(_read(spec))
    return known[1]


def _read(spec: PodSpec) -> Shape:
    pinned = spec.qos is Qos.GUARANTEED and not spec.has_pod_resources
    containers = tuple(Container(c.name, c.role, _pinnable(c, pinned), {}) for c in spec.containers)
    of_apps = {name for c in containers if c.role is Role.APP for name in c.requests}
    total = {n: amount for n, amount in podspec.peak_requests(containers).items() if n in of_apps or not is_memory(n)}
    demands = (Demand(i, c.role, tuple(sorted(c.requests.items()))) for i, c in enumerate(containers) if c.requests)
    return Shape(tuple(demands), tuple(sorted(total.items())))


def _pinnable(container: Container, pinned: bool) -> dict[str, int]:
    amounts = {name: count for name, count in container.limits.items() if is_device(name)}
    if pinned:
        amounts |= {name: size for name, size in container.requests.items() if is_memory(name)}
        cpus, fraction = divmod(container.requests[CPU], 1000)
        if not fraction:
            amounts[CPU] = cpus
    return amounts


@sized_cache(_MOST_KNOWN, lambda shape: len(shape.demands) > _LARGE)
def _shared(shape: Shape) -> Shape:
    return shape
