"""Completes a sample with what its exporter cannot see: kubelet options, and what init containers occupy."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import structs

from berth_core.ledger import usage
from berth_core.ledger.samples import Sample
from berth_core.numa import attributes, machine, masks, requests, shape
from berth_core.numa.holdings import Holding
from berth_core.numa.machine import CPU, Layout, Machine, Policy, is_memory
from berth_core.objects.pods import Pod
from berth_core.podspec import Role

FULL_PCPUS_ONLY = f"berth.dev/{attributes.FULL_PCPUS_ONLY}"
PREFER_CLOSEST = f"berth.dev/{attributes.PREFER_CLOSEST}"
THREADS_PER_CORE = "berth.dev/threads-per-core"
LABELS = (FULL_PCPUS_ONLY, PREFER_CLOSEST, THREADS_PER_CORE)
_USUAL_THREADS = 2


def with_labels(sample: Sample, labels: Mapping[str, str]) -> Sample:
    """The sample with the kubelet options that its Node's labels state.

    A sample from Berth's agent has them already.
    """
    if sample.machine is None or not sample.inferred or labels.keys().isdisjoint(LABELS):
        return sample
    stated, whole_cores = sample.machine.policies, attributes.is_on(labels.get(FULL_PCPUS_ONLY))
    threads = labels.get(THREADS_PER_CORE, "")
    assumed = max(stated.threads_per_core, _USUAL_THREADS if whole_cores else 1)
    policies = structs.replace(
        stated,
        full_pcpus_only=stated.full_pcpus_only or whole_cores,
        prefer_closest=stated.prefer_closest or attributes.is_on(labels.get(PREFER_CLOSEST)),
        threads_per_core=int(threads) if threads in ("1", "2", "4", "8") else assumed,
    )
    return structs.replace(sample, machine=machine.build(policies, sample.machine.zones))


def with_init_containers(sample: Sample, pods: Iterable[Pod]) -> Sample:
    """The sample less the most that these pods' init containers may occupy, if the agent cannot see them."""
    if sample.machine is None or not sample.omits_init:
        return sample
    layout = sample.machine.layout
    with_init = [pod for pod in pods if usage.may_occupy_more(layout, shape.of(pod.spec))]
    if not with_init:
        return sample
    residents, free, cores = sample.residents(), [list(row) for row in sample.machine.free], sample.machine.free_cores
    for pod in with_init:
        for row, zone, amount in _init_leftovers(layout, pod, residents.get(pod.key, ())):
            free[row][zone] = max(0, free[row][zone] - amount)
    if cores and CPU in layout.rows:
        threads, row = layout.policies.threads_per_core, layout.rows[CPU]
        counts = zip(cores, sample.machine.free[row], free[row], strict=True)
        cores = tuple(max(0, whole + (after - before) // threads) for whole, before, after in counts)
    return structs.replace(sample, machine=Machine(layout, tuple(map(tuple, free)), sample.machine.groups, cores))


def _init_leftovers(layout: Layout, pod: Pod, occupied: Sequence[Holding]) -> Iterator[tuple[int, int, int]]:
    """The row, zone and amount of what a pod's init containers may occupy.

    An unknown zone charges each possible one.
    """
    wanted = shape.of(pod.spec)
    plan, demands = requests.plan(layout, wanted), [(each.role, dict(each.amounts)) for each in wanted.demands]
    last = max(position for position, (role, _) in enumerate(demands) if role is Role.INIT)
    # Such a policy keeps the next container in the one zone in which an init container leaves CPUs or devices.
    tied = layout.policies.topology in (Policy.RESTRICTED, Policy.SINGLE_NUMA_NODE) and all(
        each.width == 1 for each in ([plan.pod] if plan.pod else plan.containers)
    )
    for name, row in layout.rows.items():
        init = [amounts.get(name, 0) for role, amounts in demands if role is Role.INIT]
        later = [amounts.get(name, 0) for _, amounts in demands[last + 1 :]]
        left = _not_reused(init, later, layout.policies.threads_per_core if name == CPU else 1)
        if not is_memory(name):
            own = [zone for each in occupied for zone, count in enumerate(dict(each.counted).get(name, ())) if count]
            yield from ((row, zone, left) for zone in (tied and own) or range(len(layout.zone_ids)))
        elif pod.phase == "Pending":  # an init container's memory is freed as the next container starts
            groups = {each.group for each in occupied if each.memory}
            shared = masks.members(groups.pop()) if len(groups) == 1 else ()
            yield from ((row, zone, left if zone in shared else max(init)) for zone in range(len(layout.zone_ids)))


def _not_reused(init: Sequence[int], later: Sequence[int], threads: int) -> int:
    """How much of the init containers' request no later container reuses.

    Whole cores and single threads count apart.
    """
    cores = max(amount // threads for amount in init) - sum(amount // threads for amount in later)
    single = max(amount % threads for amount in init) - sum(amount % threads for amount in later)
    return max(0, cores) * threads + max(0, single)
