"""Lets the room that a migration seeks for a spread's pod fail over, as the pod's replacement would.

A placeholder is shaped like its pod, and so is confined to the pod's subset. Without this, no job could empty that
subset's last node.
"""

import contextlib
from collections.abc import Callable, Iterable, Sequence

from berth_core.kube.client import ApiError
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document
from berth_core.state import ClusterState
from berth_operator.framework.manager import Manager
from berth_operator.subsets.contract import OtherSubset, SubsetFailovers
from berth_operator.subsets.specs import SubsetFailure
from berth_operator.workloadspread import choice, pod_patch, review, volumes
from berth_operator.workloadspread.informers import SpreadInformers
from berth_operator.workloadspread.target import Target

_AT_ONCE = 1.0  # it is also the time between two tries


class ListedSpreads:
    """Gives a dry run the `SubsetFailover`, with no controller. Build it before the cluster is listed."""

    def __init__(self, manager: Manager) -> None:
        self._informers, self._targets = SpreadInformers(manager, lambda _: None), dict[str, Target]()
        manager.shared(SubsetFailovers).provider = SpreadSubsets(manager, self._informers, self._targets.get)

    async def read(self, pods: Iterable[Pod]) -> None:
        """Read the workloads of these pods' spreads. The pods of a spread that does not work stay in their subsets."""
        for key, spread in {each.key: each for each in map(self._informers.spread_of, pods) if each}.items():
            with contextlib.suppress(SubsetFailure, ApiError):
                self._targets[key] = await self._informers.target(spread, None)


class SpreadSubsets:
    """The `SubsetFailover` of WorkloadSpreads. `target_of` gives a working spread's target, by its key."""

    def __init__(
        self, cluster: ClusterState, informers: SpreadInformers, target_of: Callable[[str], Target | None]
    ) -> None:
        self._cluster, self._informers, self._target_of = cluster, informers, target_of

    def applies_to(self, pod: Pod) -> bool:
        return self._informers.spread_of(pod) is not None

    def patience(self, victim: Pod) -> float:
        spread = self._informers.spread_of(victim)
        target = self._target_of(spread.key) if spread else None
        if target is None or not target.checked.spec.is_adaptive:
            return 0
        is_drained = any(job.intent.drain for job in self._cluster.live_jobs_of_pod[victim.key])
        return _AT_ONCE if is_drained else target.checked.spec.adaptive.reschedule_critical_seconds

    async def next_subset(
        self, victim: Pod, future: Document, template: Document, tried: Sequence[str], promised: Sequence[str]
    ) -> OtherSubset | None:
        spread = self._informers.spread_of(victim)
        if spread is None or (target := self._target_of(spread.key)) is None:
            return None
        reachable = await volumes.subsets_at_volumes(self._cluster, target, future)
        if (found := self._informers.grouped_pods(spread, target).find(victim)) is None:
            return None
        revision, own = found
        if not {own, *tried} <= {*review.may_skip(target)}:
            return None
        subsets = target.checked.subsets
        closed = {own, *tried, *self._informers.skipped(spread, target)}
        closed |= {name for name in subsets if reachable is not None and name not in reachable}
        if (name := choice.subset_after(target, revision, victim, own, closed, promised)) is None:
            return None
        try:
            return OtherSubset(name, pod_patch.moved(future["spec"], template, subsets[own], subsets[name]))
        except ValueError:
            return None  # the gate could not place the replacement there either
