"""The verdicts that a pod's first container settles, on one zone or on several, at a fraction of the model's cost.

Where no preferred set of zones has room for that container, the kubelet refuses the pod. Where one has, and the pod
pins nothing else, the kubelet admits it there.
"""

from collections.abc import Hashable
from functools import lru_cache

from berth_core.bounded import sized_cache
from berth_core.ledger import shared_verdicts
from berth_core.numa import masks, requests
from berth_core.numa.admission import Admission
from berth_core.numa.hints import Hint
from berth_core.numa.machine import CPU, Layout, Machine, Policy
from berth_core.numa.masks import PerZone, Picker
from berth_core.numa.refusals import Refusal
from berth_core.numa.requests import Plan
from berth_core.numa.shape import Shape

_Needs = list[tuple[int, int]]
"""A row of `Machine.free`, and an amount."""


class FirstContainer:
    """Judges one pod shape on machines that share its plan. Get it from `of`.

    The model words each refusal, once for all the machines that lack the same things.
    """

    def __init__(self, outline: Layout, shape: Shape, plan: Plan) -> None:
        first, policies = plan.containers[0], outline.policies
        self._outline, self._shape = outline, shape
        self.width = first.width
        """How many zones the container takes."""
        self._counted, self._memory = [(row, amount) for row, amount, _ in first.counted], list(first.memory)
        self._needs, self._ranked = self._memory + self._counted, outline.ranking[first.width]
        self._scarce_first = self._counted + self._memory
        self._cpus = dict(self._counted).get(outline.rows.get(CPU, -1), 0) if policies.full_pcpus_only else 0
        self._admits = len(plan.containers) == 1 and len(outline.zone_ids) > 1
        # Among several types of memory, a refusal names one by the zones' sizes.
        self._refuses = policies.topology is not Policy.BEST_EFFORT and len(first.memory) < 2
        self._refusals: dict[Hashable, Refusal] = {}

    def verdict(self, machine: Machine) -> Admission | Refusal | None:
        """None leaves the verdict to the model."""
        if self._cpus and not _has_whole_cores(machine, self._cpus):
            return None
        free, width = machine.free, self.width
        ranked, widest = _memory_groups(self._outline, machine.groups, width) if self._memory else (self._ranked, ())
        lacks = [sum(sorted(free[row])[-width:]) < amount for row, amount in self._needs]
        if not any(lacks) and (mask := _first_with_room(ranked, free, self._scarce_first)):
            return Admission(machine, self._shape, (Hint(mask, True),)) if self._admits else None
        if not self._refuses:
            return None
        # `lacks` gathers the answers to all that the model asks on its way to a refusal.
        if self._memory and (lacks[0] or not _first_with_room(ranked, free, self._memory)):
            lacks.append(no_hints := not _first_with_room(widest, free, self._memory))
            if no_hints and width == 1 and not lacks[0]:
                return None  # the kubelet may then pin memory to one zone, whatever that zone's group
            if no_hints and len(self._counted) > 1:
                lacks.append(not _first_with_room(self._ranked, free, self._counted))
        if (verdict := self._refusals.get(key := tuple(lacks))) is not None:
            return verdict
        found = shared_verdicts.admit(machine, self._shape)
        return self._refusals.setdefault(key, found) if isinstance(found, Refusal) else found


@sized_cache(1024, requests.is_large)
def of(bounds: tuple[Layout, Layout], shape: Shape) -> FirstContainer | None:
    """The judge for machines with these `Layout.bounds`. None leaves all their verdicts to the model."""
    plan, outline = requests.shared_plan(bounds, shape), bounds[0].outline
    if plan is None or not plan.containers:
        return None
    first, policy = plan.containers[0], outline.policies.topology
    if policy is Policy.NONE or not first.width or (policy is Policy.SINGLE_NUMA_NODE and first.width > 1):
        return None
    if plan.pod and (len(plan.containers) > 1 or (plan.pod.counted, plan.pod.memory) != (first.counted, first.memory)):
        return None
    return FirstContainer(outline, shape, plan)


def _first_with_room(ranked: masks.Ranked, free: tuple[PerZone, ...], needs: _Needs) -> int:
    for mask, pick in ranked:
        for row, amount in needs:
            if sum(pick(free[row])) < amount:
                break
        else:
            return mask
    return 0


@lru_cache(maxsize=4096)
def _memory_groups(outline: Layout, groups: PerZone, width: int) -> tuple[masks.Ranked, masks.Ranked]:
    """The masks that memory may be pinned to: those of this width, best first, and the widest ones."""

    def allowed(mask: int, pick: Picker) -> bool:
        return set(pick(groups)) <= {0, mask}

    ungrouped = outline.all_zones & ~masks.where(groups)
    widest = ((mask, masks.picker(mask)) for mask in dict.fromkeys((ungrouped, *groups)) if mask)
    return tuple(e for e in outline.ranking[width] if allowed(*e)), tuple(e for e in widest if allowed(*e))


def _has_whole_cores(machine: Machine, cpus: int) -> bool:
    threads = machine.policies.threads_per_core
    cores = machine.free_cores or [size // threads for size in machine.free[machine.layout.rows[CPU]]]
    return not cpus % threads and cpus <= threads * sum(cores)
