"""Carries out failback by giving a subset extra pods, beyond the total. The rules are in `subsets.failback`.

The allocation prefers the ready pods of earlier subsets. So each extra pod that becomes ready takes the place of a
later subset's pod, and one that never does takes nobody's.
"""

from collections.abc import Mapping
from dataclasses import replace

from berth_core.apis.failback import Failback
from berth_core.objects.records import seconds
from berth_operator.subsets import allocation, failback
from berth_operator.subsets.deadlines import NEVER, ROUNDING
from berth_operator.subsets.failback import FailbackStep, Shortfall
from berth_operator.uniteddeployment.snapshot import UnitedDeploymentSnapshot
from berth_operator.uniteddeployment.subset_state import SubsetState

_TOO_SLOW = "its new pods did not become ready within the progress deadline"


def decide(
    snapshot: UnitedDeploymentSnapshot,
    settings: Failback,
    total: int,
    states: Mapping[str, SubsetState],
    targets: allocation.Targets,
) -> dict[str, FailbackStep]:
    """Each subset's step towards the split that a fresh start would give."""
    floors, ceilings = allocation.bounds(total, [each.share for each in states.values()])
    usable = {name: targets[name] - each.stranded for name, each in states.items()}
    above_floor = {name: max(0, usable[name] - floors[name]) for name in states}
    # A Deployment that shrinks during its rollout may remove ready pods while it keeps unready ones.
    calm = not any(each.progress.rolling or not each.progress.applied for each in states.values())
    later, surge, steps = sum(above_floor.values()), settings.surge(total), {}
    placing = {name for name, each in states.items() if _is_placing(each)}
    for name, state in states.items():
        later -= above_floor[name]
        owed = max(0, min(ceilings[name] - usable[name], later))
        allowed, status, extra, deadline = min(owed, surge), state.before.failback, 0, NEVER
        # Pods that have a node may finish starting, even when the others are withdrawn.
        beyond = (state.counts.placed if state.failing else state.counts.replicas) - targets[name]
        if status is not None and status.active and (extra := max(0, min(beyond, allowed))):
            deadline = seconds(status.stepped_at) + ROUNDING + state.rendering.checked.progress_deadline
        lack = Shortfall(
            key=snapshot.ud.key,
            settings=settings,
            status=status,
            subset=state,
            spec=state.rendering.subset_template.pod_spec,
            pool=state.rendering.subset_template.placement,
            owed=owed,
            allowed=allowed,
            probe=allowed,
            calm=calm,
            extra=extra,
            failure=_TOO_SLOW if deadline <= snapshot.now else "",
            rivals=[states[each].rendering.subset_template.pod_spec for each in placing - {name}],
        )
        step = steps[name] = failback.decide(snapshot, lack)
        placing.update([name] if step.takes_room else ())
        if step.active:
            steps[name] = replace(step, next_at=min(step.next_at, deadline))
            later, surge = later - owed, surge - step.pods
    return steps


def _is_placing(state: SubsetState) -> bool:
    """Whether an earlier pass has sent pods to room that they have yet to take."""
    status = state.before.failback
    return status is not None and status.active and status.saw_room and bool(state.counts.missing)
