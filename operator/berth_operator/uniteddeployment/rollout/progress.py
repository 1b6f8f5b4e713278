"""How far a subset is from running its template. Every kind of workload is judged alike, by its pods."""

import math
from dataclasses import dataclass, replace

from berth_core.apis.uniteddeployment.records import SubsetWorkload
from berth_operator.subsets.counts import PodCounts
from berth_operator.subsets.deadlines import NEVER, ROUNDING
from berth_operator.uniteddeployment import pod_counts
from berth_operator.uniteddeployment.template.rendering import Rendering


@dataclass(frozen=True, slots=True)
class SubsetProgress:
    """What a subset has yet to do."""

    applied: bool = False
    """Its workload has the template that it should have."""
    old: int = 0
    """Pods that have yet to be replaced, beyond its partition."""
    unready: int = 0
    """Replicas that lack an available pod."""
    rolling: bool = False
    """Its controller is replacing the old pods. Under OnDelete it leaves that to the user."""
    deadline: float = NEVER
    """When it counts as stalled, unless it gets further."""

    @property
    def done(self) -> bool:
        return self.applied and not (self.old or self.unready)


@dataclass(frozen=True, slots=True)
class BestProgress:
    """The closest that a workload has come to its spec, and when. A pod that flaps gets no closer, and stalls."""

    spec_digest: str = ""
    replicas: int = 0
    old: int = 0
    least_left: float = math.inf
    since: float = NEVER


def available(counts: PodCounts, min_ready: int | None, now: float) -> tuple[int, float]:
    """How many pods have been ready for `minReadySeconds`, and when the next one will have."""
    if not min_ready:
        return counts.ready, NEVER
    times = [pod.ready_since + ROUNDING + min_ready for pod in counts.active if pod.ready]
    return sum(at <= now for at in times), min((at for at in times if at > now), default=NEVER)


def assess(
    rendering: Rendering, workload: SubsetWorkload, counts: PodCounts, unready: int, before: BestProgress, now: float
) -> tuple[SubsetProgress, BestProgress]:
    if before.spec_digest != workload.spec_digest:
        before = BestProgress(workload.spec_digest, workload.replicas, old=workload.replicas)
    old = before.old  # stands until the workload's status catches up
    if workload.observed:
        lost = {pod.uid for pod in counts.lost}
        alive = [pod for pod in counts.active if pod.uid not in lost]
        old = max(0, pod_counts.outdated(workload, alive, workload.revision) - rendering.wanted_partition)
    rolling = bool(old) and rendering.kind.replaces_pods(rendering.checked.workload_spec)
    left = 2 * old * rolling + unready  # so that taking an old pod down is a step forward
    if not left or rendering.checked.spec.paused:
        best = BestProgress(workload.spec_digest, workload.replicas, old)
    elif before.since == NEVER or left < before.least_left:
        best = BestProgress(workload.spec_digest, workload.replicas, old, left, now)
    elif workload.replicas != before.replicas:  # a scale moves the goal, and is no progress
        best = replace(before, replicas=workload.replicas, old=old, least_left=left)
    else:
        best = replace(before, old=old)
    return SubsetProgress(True, old, unready, rolling, best.since + rendering.checked.progress_deadline), best
