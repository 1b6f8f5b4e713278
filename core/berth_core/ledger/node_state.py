"""What the ledger knows about one node."""

import itertools
from collections.abc import Callable, Collection
from dataclasses import replace

from berth_core.ledger import completion, confirm, placement_inference, usage
from berth_core.ledger.assumed_pods import BOUND_ON_VERSION, AssumedPod, Reporting
from berth_core.ledger.confirm import Evidence
from berth_core.ledger.forecast import Forecast
from berth_core.ledger.samples import Sample
from berth_core.numa import fingerprint, requests, shape
from berth_core.numa.machine import Machine
from berth_core.objects.pods import Pod

_MOST_ENDED = 32
_tick = itertools.count(1).__next__


class NodeState:
    """One node's latest topology data, its pods, and those of them that the data may have wrong.

    A pod that is not in `tracked_pods` is one that the data has right. A method that returns a flag says whether the
    forecast may have changed.
    """

    __slots__ = ("_clock", "_evidence", "_forecast", "_published", "matched", "pods", "sample", "tracked_pods")

    def __init__(self, clock: Callable[[], float]) -> None:
        self.sample: Sample | None = None
        """The latest data, less what init containers may occupy without its exporter seeing that."""
        self.pods: dict[str, Pod] = {}
        """By UID, the pods that are bound or being bound here, and have not ended."""
        self.tracked_pods: dict[str, AssumedPod] = {}
        self.matched = False
        """Whether it is known which pods the fingerprint stands for."""
        self._clock = clock
        self._published: Sample | None = None
        self._evidence: Evidence | None = None
        self._forecast: Forecast | None = None

    @property
    def assumed_pods(self) -> list[AssumedPod]:
        """The pods that pin something, and that the data does not show yet."""
        assumed = (tracked for tracked in self.tracked_pods.values() if tracked.reporting is Reporting.ASSUMED)
        return [tracked for tracked in assumed if not tracked.ended and self.pins(tracked.pod)]

    def forecast(self, but: str = "") -> Forecast | None:
        """The states that the kubelet may be in; None without usable data.

        `but` is the UID of a pod to leave out, so that its own earlier binding is not in its way.
        """
        if self.sample is None or self.sample.machine is None:
            return None
        if but in self.tracked_pods:
            others = _with_holdings(self.sample, [tracked for uid, tracked in self.tracked_pods.items() if uid != but])
            return Forecast(self.sample.machine, others, exact=self.matched)
        if self._forecast is None:
            tracked_pods = _with_holdings(self.sample, self.tracked_pods.values())
            self._forecast = Forecast(self.sample.machine, tracked_pods, exact=self.matched)
        return self._forecast

    def without(self, uids: Collection[str], *, after: Pod | None = None) -> list[Machine]:
        """The states that the node may be in once these pods, and those already leaving, have gone.

        `after` is a pod that arrives first, while those that have not ended are still there.
        """
        sample = self._completed(but=uids)
        if sample is None or sample.machine is None:
            return []
        arrived, now = _tick(), _tick()
        tracked_pods = {
            uid: AssumedPod(self.pods[uid], Reporting.REPORTED, now) for uid in uids if uid in self.pods
        } | self.tracked_pods
        for uid, tracked in tracked_pods.items():
            if uid in uids or tracked.leaving:
                since = now if after and not tracked.ended else min(tracked.leaving_at, now)
                tracked_pods[uid] = replace(tracked, leaving_at=since, ended_at=min(tracked.ended_at, now))
        if after is not None:
            tracked_pods[after.uid] = AssumedPod(
                after, Reporting.ASSUMED, arrived, bound_at=arrived, started_at=arrived
            )
        machines = Forecast(sample.machine, _with_holdings(sample, tracked_pods.values()), all_gone=True).machines
        staying = [shape.of(pod.spec) for uid, pod in self.pods.items() if uid not in uids and not pod.terminating]
        return [machine for machine in machines if placement_inference.could_contain(machine, staying)] or list(
            machines
        )

    def take(self, sample: Sample | None) -> None:
        """Take in the node's new topology data, or None if that was deleted."""
        self.sample, self._published, self._forecast = sample, sample, None
        if sample is None:
            self._evidence, self.matched = None, False
            self.tracked_pods = {uid: e for uid, e in self.tracked_pods.items() if not (e.pod.node_name or e.ended)}
        elif sample.machine is not None:
            if self._evidence is None:
                self._take_first(Evidence(sample, sample.machine, _tick()))
            else:
                self._evidence = self._next_evidence(self._evidence, sample, sample.machine)
                self._settle()
            self._complete()

    def assume(self, pod: Pod) -> None:
        """Count a pod whose binding is about to be sent."""
        tracked = self.tracked_pods[pod.uid] = AssumedPod(pod, Reporting.ASSUMED, _tick(), self._clock())
        tracked.bound_on = str(self.sample.version) if self.sample else ""
        self.pods[pod.uid] = pod
        self._invalidate(pod)

    def acknowledge(self, uid: str) -> bool:
        """Note that the API server has stored the pod's binding."""
        tracked = self.tracked_pods.get(uid)
        if tracked is None or not tracked.in_doubt:
            return False
        tracked.acknowledged_at = _tick()
        return self._invalidate(tracked.pod)

    def cancel(self, uid: str) -> bool:
        """Forget a pod whose binding to this node has failed."""
        self.tracked_pods.pop(uid, None)
        pod = self.pods.pop(uid, None)
        return pod is not None and self._invalidate(pod)

    def observe(self, pod: Pod) -> bool:
        """Note a pod that the watch shows on this node."""
        return self._observe(pod) | self._complete()

    def end(self, uid: str) -> bool:
        """Note that the pod has finished or is gone."""
        return self._end(uid) | self._complete()

    def _completed(self, but: Collection[str] = ()) -> Sample | None:
        """The sample less what init containers may occupy, except assumed pods', which the forecast counts itself."""
        if self._published is None or not self._published.omits_init:
            return self._published
        unshown = {uid for uid, tracked in self.tracked_pods.items() if tracked.reporting is not Reporting.REPORTED}
        shown = (pod for uid, pod in self.pods.items() if uid not in unshown and uid not in but)
        return completion.with_init_containers(self._published, shown)

    def _complete(self) -> bool:
        completed = self._completed()
        if completed is self.sample or completed == self.sample:
            return False
        self.sample, self._forecast = completed, None
        return True

    def _observe(self, pod: Pod) -> bool:
        old, self.pods[pod.uid] = self.pods.get(pod.uid), pod
        tracked = self.tracked_pods.get(pod.uid)
        if not self._matters(pod):
            self.tracked_pods.pop(pod.uid, None)
            return False
        if tracked is None:
            if old is not None and (old.terminating or not pod.terminating):
                return False
            reporting = Reporting.ASSUMED if old is None else Reporting.REPORTED
            tracked = self.tracked_pods[pod.uid] = self._track(pod, reporting, found=pod.started)
        if not _advance(tracked, pod, _tick()):
            return False
        if old is None and not self._fingerprint_covers(pod):
            self._settle()  # the data may have come first
        return self._invalidate(pod)

    def _end(self, uid: str) -> bool:
        pod = self.pods.pop(uid, None)
        if pod is None:
            return False
        tracked = self.tracked_pods.pop(uid, None) or AssumedPod(pod, Reporting.REPORTED, 0)
        if not self._matters(pod) or tracked.reporting is Reporting.RELEASED:
            return False
        tracked.ended_at = _tick()
        tracked.leaving_at = min(tracked.leaving_at, tracked.ended_at)
        self.tracked_pods[uid] = tracked
        ended = [each for each in self.tracked_pods.values() if each.ended]
        if len(ended) > _MOST_ENDED:
            oldest = min(ended, key=lambda each: (each.reporting is Reporting.REPORTED, each.shape.needs_alignment))
            del self.tracked_pods[oldest.pod.uid]
            self._forecast = None
        if not self._fingerprint_covers(pod):
            self._settle()
        return self._invalidate(pod)

    def _fingerprint_covers(self, pod: Pod) -> bool:
        """Whether data that was ahead of the pod watch would have shown as a fingerprint mismatch."""
        return self.matched and self._evidence is not None and self._evidence.covers(pod)

    def _matters(self, pod: Pod) -> bool:
        evidence = self._evidence
        return evidence is not None and (evidence.covers(pod) or self.pins(pod))

    def pins(self, pod: Pod) -> bool:
        """Whether the kubelet would give the pod anything exclusive."""
        wanted, evidence = shape.of(pod.spec), self._evidence
        if evidence is None or not wanted.needs_alignment:
            return False
        return bool(requests.plan(evidence.machine.layout, wanted).containers)

    def _invalidate(self, pod: Pod) -> bool:
        if shape.of(pod.spec).needs_alignment:
            self._forecast = None
        return self.sample is not None and self._forecast is None

    def _track(self, pod: Pod, reporting: Reporting, *, found: bool) -> AssumedPod:
        bound_on = pod.annotations.get(BOUND_ON_VERSION, "")
        return AssumedPod(pod, reporting, _tick(), self._clock(), bound_on=bound_on, found=found)

    def _take_first(self, evidence: Evidence) -> None:
        """Take in the first data, as after a restart: any pod may be missing from it, and their order is unknown."""
        self._evidence, sample, now = evidence, evidence.sample, _tick()
        present = [pod for uid, pod in self.pods.items() if uid not in self.tracked_pods and self._matters(pod)]
        if sample.fingerprint and sample.fingerprint == fingerprint.of(p.key for p in present if evidence.covers(p)):
            version = str(sample.version)
            present = [
                pod
                for pod in present
                if pod.terminating
                or not evidence.covers(pod)
                or pod.annotations.get(BOUND_ON_VERSION) == version
                or pod.created > sample.written > 0
            ]
            if not (present or self.tracked_pods):
                self.matched = True
                return
        found = [self._track(pod, Reporting.ASSUMED, found=True) for pod in present]
        found.sort(key=lambda tracked: (tracked.is_newer_than(sample), not tracked.pod.started, tracked.pod.created))
        for tracked in found:
            tracked.noted_at = _tick()
            _advance(tracked, tracked.pod, now)
            self.tracked_pods[tracked.pod.uid] = tracked
        self._settle()

    def _next_evidence(self, last: Evidence, sample: Sample, machine: Machine) -> Evidence:
        now, same_fingerprint = _tick(), sample.fingerprint == last.sample.fingerprint
        if same_fingerprint and machine == last.machine:
            return replace(last, sample=sample, seen_at=now)
        baseline = {}
        if self.assumed_pods:
            reported = [pod for uid, pod in self.pods.items() if uid not in self.tracked_pods]
            reported += [
                tracked.pod for tracked in self.tracked_pods.values() if tracked.reporting is Reporting.REPORTED
            ]
            # The last sample may have shown these late. This one was taken after they ended.
            reported += [
                e.pod
                for e in self.tracked_pods.values()
                if e.reporting is Reporting.ASSUMED and e.ended_at < last.seen_at
            ]
            baseline = usage.unexplained(last.machine, reported)
        stuck = last.stuck and same_fingerprint
        return Evidence(sample, machine, now, now, last.changed_at, baseline, same_fingerprint, stuck)

    def _settle(self) -> None:
        if self._evidence is not None:
            before = self.matched, [tracked.reporting for tracked in self.tracked_pods.values()]
            self.matched = confirm.settle(self._evidence, self.pods, self.tracked_pods)
            if before != (self.matched, [tracked.reporting for tracked in self.tracked_pods.values()]):
                self._forecast = None


def _with_holdings(sample: Sample, tracked_pods: Collection[AssumedPod]) -> Collection[AssumedPod]:
    """The tracked pods, each reported one with what the sample says that it occupies."""
    if not (sample.holdings and any(tracked.reporting is Reporting.REPORTED for tracked in tracked_pods)):
        return tracked_pods
    residents = sample.residents()
    return [replace(tracked, occupied=residents.get(tracked.pod.key)) for tracked in tracked_pods]


def _advance(tracked: AssumedPod, pod: Pod, now: int) -> bool:
    """Note what the watch shows, and say whether any of it is new."""
    before, tracked.pod = (tracked.bound_at, tracked.started_at, tracked.leaving_at), pod
    tracked.bound_at = min(tracked.bound_at, now)
    if pod.started:
        tracked.started_at = min(tracked.started_at, now)
    if pod.terminating:
        tracked.leaving_at = min(tracked.leaving_at, now)
    return before != (tracked.bound_at, tracked.started_at, tracked.leaving_at)
