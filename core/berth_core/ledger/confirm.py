"""Decides which of a node's tracked pods its topology data now shows correctly."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from berth_core.ledger import matching, usage
from berth_core.ledger.assumed_pods import AssumedPod, Reporting
from berth_core.ledger.samples import Sample
from berth_core.numa import shape
from berth_core.numa.fingerprint import Method
from berth_core.numa.machine import Machine
from berth_core.objects.pods import Pod
from berth_core.objects.quantity import Amounts


@dataclass(slots=True)
class Evidence:
    """A node's latest usable sample, with the ticks (see `AssumedPod`) at which it came and the data changed."""

    sample: Sample
    machine: Machine
    seen_at: float
    changed_at: float = 0.0
    """When the numbers or the fingerprint last differed from the sample before."""
    changed_before: float = 0.0
    """The value of `changed_at` before its latest change."""
    baseline: Amounts = field(default_factory=dict)
    """The use that no pod explained before the change at `changed_at`."""
    same_fingerprint: bool = False
    """Whether the zones' numbers changed at `changed_at` while the fingerprint stayed the same."""
    stuck: bool = False
    """Whether the fingerprint omits pods that the numbers show. It is then ignored until it changes."""

    def covers(self, pod: Pod) -> bool:
        """Whether the fingerprint would name the pod."""
        if not self.sample.fingerprint:
            return False
        return self.sample.method is Method.ALL or bool(usage.occupied(self.machine.layout, shape.of(pod.spec)))

    def lists(self, pod: Pod) -> bool | None:
        """Whether the sample counts a pod in which only init containers pin anything.

        None for other pods, or if it is unsaid.
        """
        if self.sample.init_only is None or self.covers(pod) or usage.occupied(self.machine.layout, shape.of(pod.spec)):
            return None
        return pod.uid in self.sample.init_only


def settle(evidence: Evidence, pods: Mapping[str, Pod], tracked_pods: dict[str, AssumedPod]) -> bool:
    """Remove from `tracked_pods` what the data now has right. Returns whether the fingerprint was understood."""
    settled = [pod for uid, pod in pods.items() if uid not in tracked_pods]
    keys = None
    if evidence.sample.fingerprint and not evidence.stuck:
        certain = (pod.key for pod in settled if evidence.covers(pod))
        covered = [tracked for tracked in tracked_pods.values() if evidence.covers(tracked.pod)]
        keys = matching.named(evidence.sample.fingerprint, certain, covered)
    if not tracked_pods:
        return keys is not None
    if keys is not None and _is_stuck(evidence, settled, tracked_pods.values(), keys):
        evidence.stuck, keys = True, None
    for tracked in [tracked for tracked in tracked_pods.values() if tracked.leaving]:
        _settle_leaving(evidence, tracked, pods, tracked_pods, keys)
    assumed = [
        tracked for tracked in tracked_pods.values() if tracked.reporting is Reporting.ASSUMED and not tracked.ended
    ]
    if assumed:
        _confirm_assumed(evidence, assumed, settled, tracked_pods, keys)
    return keys is not None


def _settle_leaving(
    evidence: Evidence,
    tracked: AssumedPod,
    pods: Mapping[str, Pod],
    tracked_pods: dict[str, AssumedPod],
    keys: frozenset[str] | None,
) -> None:
    known = keys is not None and evidence.covers(tracked.pod)
    named = known and tracked.pod.key in (keys or ())
    if (listed := evidence.lists(tracked.pod)) is not None:
        known, named = True, listed
    if tracked.reporting is Reporting.ASSUMED:
        if tracked.ended and named and not tracked.is_newer_than(evidence.sample):
            tracked.reporting = Reporting.REPORTED
        elif tracked.ended_at < evidence.changed_before:  # kept so far for a late sample that shows it
            del tracked_pods[tracked.pod.uid]
    elif not named and (known or tracked.ended_at < evidence.seen_at or _left_early(evidence, tracked, pods)):
        tracked.reporting = Reporting.RELEASED
        if tracked.ended:
            del tracked_pods[tracked.pod.uid]


def _left_early(evidence: Evidence, tracked: AssumedPod, pods: Mapping[str, Pod]) -> bool:
    """Whether the data dropped a pod before its deletion was seen: a terminating pod frees its resources first."""
    if not (tracked.ended and tracked.leaving_at < evidence.changed_at):
        return False
    left = usage.unexplained(evidence.machine, pods.values())
    return not any(left[name] for name in usage.distinguishing_resources(evidence.machine.layout, tracked.shape))


def _confirm_assumed(
    evidence: Evidence,
    assumed: list[AssumedPod],
    settled: list[Pod],
    tracked_pods: dict[str, AssumedPod],
    keys: frozenset[str] | None,
) -> None:
    layout, sample = evidence.machine.layout, evidence.sample
    ended = {tracked.pod.key: tracked for tracked in tracked_pods.values() if tracked.ended}
    # A pod that ended before the sample came is taken to have handed its share to the new pod of its name.
    recreated = {tracked.pod.key for tracked in assumed if tracked.pod.key in ended}
    reported = [
        tracked.pod
        for tracked in tracked_pods.values()
        if tracked.reporting is Reporting.REPORTED
        and not (tracked.pod.key in recreated and tracked.ended_at < evidence.seen_at)
    ]
    spare = usage.unexplained(evidence.machine, (*settled, *reported))
    # Those known by their memory alone go last, or they would claim that of the others.
    for tracked in sorted(assumed, key=lambda e: (usage.is_only_memory(layout, e.shape), e.started_at, e.noted_at)):
        key, covered = tracked.pod.key, keys is not None and evidence.covers(tracked.pod)
        if tracked.is_newer_than(sample) or (covered and key not in (keys or ())):
            continue
        if (confirmed := evidence.lists(tracked.pod)) is None:
            confirmed = (_is_listed if covered and key not in recreated else _is_counted)(evidence, tracked, spare)
        if confirmed:
            usage.deduct(spare, usage.occupied(layout, tracked.shape))
            tracked.reporting = Reporting.REPORTED
            if not tracked.leaving:
                del tracked_pods[tracked.pod.uid]
            if key in recreated:
                for predecessor in [each for each in tracked_pods.values() if each.ended and each.pod.key == key]:
                    del tracked_pods[predecessor.pod.uid]


def _is_listed(evidence: Evidence, tracked: AssumedPod, spare: Amounts) -> bool:
    """Whether a pod in the fingerprint is in the numbers too.

    The kubelet lists a pod a moment before it allocates for it.
    """
    tracked.listed_in = tracked.listed_in or evidence.sample.version
    return tracked.found or tracked.listed_in < evidence.sample.version or _has_use_for(evidence, tracked, spare)


def _is_counted(evidence: Evidence, tracked: AssumedPod, spare: Amounts) -> bool:
    """Whether the numbers show a pod that no fingerprint covers. docs/internals/ledger.md states these rules."""
    if tracked.started_at < evidence.changed_before:
        return True
    if tracked.found or tracked.started_at < evidence.seen_at:
        return _has_use_for(evidence, tracked, spare)
    if not usage.occupied(evidence.machine.layout, tracked.shape):
        return False
    risen = {name: amount - max(0, evidence.baseline.get(name, 0)) for name, amount in spare.items()}
    return tracked.noted_at < evidence.changed_at and _has_use_for(evidence, tracked, risen)


def _has_use_for(evidence: Evidence, tracked: AssumedPod, spare: Amounts) -> bool:
    return all(
        spare[name] >= size
        for name, size in usage.distinguishing_resources(evidence.machine.layout, tracked.shape).items()
    )


def _is_stuck(
    evidence: Evidence, settled: list[Pod], tracked_pods: Collection[AssumedPod], keys: frozenset[str]
) -> bool:
    """Whether the numbers show exactly the first few pods that the fingerprint leaves out.

    It is asked if the fingerprint stayed while the numbers changed, and of the first sample, which has no predecessor.
    """
    layout, sample = evidence.machine.layout, evidence.sample
    if evidence.same_fingerprint:
        suspects = [tracked for tracked in tracked_pods if tracked.noted_at < evidence.changed_at]
    elif not evidence.changed_at:
        suspects = [
            tracked
            for tracked in tracked_pods
            if tracked.found and tracked.started and not tracked.is_newer_than(sample)
        ]
    else:
        return False
    reported = [*settled, *(tracked.pod for tracked in tracked_pods if tracked.pod.key in keys)]
    left, expected = usage.unexplained(evidence.machine, reported), [evidence.baseline] if evidence.changed_at else []
    if not any(
        usage.may_occupy_more(layout, shape.of(pod.spec)) for pod in (*reported, *(e.pod for e in tracked_pods))
    ):
        expected.append({})
    for tracked in suspects:
        resources = usage.distinguishing_resources(layout, tracked.shape)
        if resources and tracked.pod.key not in keys and not tracked.leaving:
            usage.deduct(left, usage.occupied(layout, tracked.shape))
            if any(all(left[name] == rest.get(name, 0) for name in resources) for rest in expected):
                return True
    return False
