"""Which PodDisruptionBudgets would refuse a pod's eviction, by the rules of the API server. Only a dry run asks."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from berth_core.apis.podmigrationjob.names import Mode
from berth_core.objects import pdb
from berth_core.objects.pdb import DisruptionBudget
from berth_core.objects.pods import Pod
from berth_core.objects.records import Encoded


class CountedBudget(DisruptionBudget, frozen=True, kw_only=True, gc=False):
    """A PodDisruptionBudget with its pod counts, which tell whether one more healthy pod would allow an eviction."""

    healthy: int
    needed: int
    lets_unready_go: bool


class Blockage(NamedTuple):
    """The PodDisruptionBudgets that would refuse a pod's eviction, and why."""

    keys: tuple[str, ...]
    message: str


def decode(encoded: Encoded) -> CountedBudget:
    document = msgspec.json.decode(encoded)
    status = document.get("status", {})
    return CountedBudget(
        **msgspec.structs.asdict(pdb.decode(encoded)),
        healthy=status.get("currentHealthy", 0),
        needed=status.get("desiredHealthy", 0),
        lets_unready_go=document.get("spec", {}).get("unhealthyPodEvictionPolicy") == "AlwaysAllow",
    )


def without(budget: CountedBudget, pods: int) -> CountedBudget:
    """The budget once so many of its healthy pods are gone for good."""
    return msgspec.structs.replace(budget, healthy=budget.healthy - pods, allowed=max(0, budget.allowed - pods))


def blockage(pod: Pod, mode: Mode, budgets: Iterable[CountedBudget]) -> Blockage | None:
    """The budgets that would refuse the eviction now. One that allows any disruption recovers after each move."""
    covering = [b for b in budgets if b.selects(pod)]
    if not covering or pod.phase == "Pending" or pod.finished:
        return None
    keys = tuple(sorted(each.key for each in covering))
    if len(covering) > 1:
        return Blockage(keys, f"the PodDisruptionBudgets {', '.join(keys)} all cover it, which no eviction gets past")
    (budget,) = covering
    healthy = budget.healthy + (mode is Mode.SURGE_FIRST)
    if budget.allowed or (not pod.ready and (budget.lets_unready_go or healthy >= budget.needed > 0)):
        return None
    if mode is Mode.SURGE_FIRST and healthy > budget.needed:
        return None
    counts = f"it needs {budget.needed} healthy pods and has {budget.healthy}"
    return Blockage(keys, f"PodDisruptionBudget {budget.key} allows no disruption: {counts}")
