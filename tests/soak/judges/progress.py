"""The invariants about what must go on: ReplicaSets, other pods, and the way back to rest."""

import itertools
import math

from tests.soak import convergence, reading
from tests.soak.history import API, existing
from tests.soak.removals import owned
from tests.soak.violation import Violation

FROZEN_SECONDS = 20
BYSTANDER_SECONDS = 10
_RECOVERY_SECONDS, _RELIST_SECONDS = 5, 30
NAMESAKE = "Pod updated on a different node than previously added to"
"""Why kube-scheduler exits if a list after a broken watch shows a StatefulSet's next pod in place of the last."""


def frozen(history, removals):
    """Every ReplicaSet goes on making up for lost pods and removing its surplus.

    One that is frozen still reports its pods in its status, unlike one whose controller is behind.
    """
    for life in history.lives("ReplicaSet"):
        pods = history.of(life.workload)

        def is_off(version, life=life):
            state = life.at(version)
            if not reading.is_active(state):
                return False
            status, has = state.get("status", {}), len(owned(history, life, version))
            seen = status.get("observedGeneration") == state["metadata"].get("generation")
            return seen and has == status.get("replicas", 0) != state["spec"]["replicas"]

        its_own = [each for each in pods if reading.controller(each.first).get("uid") == life.uid]
        deleted = (removals.of.get(each.uid) for each in pods)
        acted = [each.changes[0].time for each in its_own] + [
            each.change.time
            for each in deleted
            if each and each.author == "replicaset-controller" and reading.controller(each.pod).get("uid") == life.uid
        ]
        restarts = [note.until for note in history.noted(API)]
        for first, end in history.spans([life, *pods], is_off):
            times = [first.time, *sorted(each for each in (*acted, *restarts) if first.time < each < end), end]
            for start, stop in itertools.pairwise(times):
                if history.elapsed(start, stop, (API,)) > FROZEN_SECONDS:
                    version = max(first.version, history.version_at(start))
                    has, wants = len(owned(history, life, version)), life.at(version)["spec"]["replicas"]
                    text = f"ReplicaSet {life.key} had {has} pods of {wants}, and did nothing for {stop - start:.0f} s"
                    yield Violation(start, text, (life.workload,), stop)
                    break


def bystander(history, removals):
    """No move or preemption keeps another pod off room that it does not need, for more than seconds."""
    for life in history.lives("Pod"):
        if reading.is_placeholder(life.first) or not _needs_only_room(life.first):
            continue
        for waits, end in history.spans([life], lambda version, life=life: _waits(life.at(version))):
            if history.elapsed(waits.time, end) <= BYSTANDER_SECONDS:
                continue
            changes = [each for each in history.changes if waits.version <= each.version and each.time < end]
            changes = [each for each in changes if each.life.kind in ("Pod", "Node")]
            since = None
            for change, until in zip(changes, [*(each.time for each in changes[1:]), end], strict=True):
                closed = _closed_in_vain(history, life.at(change.version), change.version)
                since = (since or change) if closed else None
                if since and history.elapsed(since.time, until) > BYSTANDER_SECONDS:
                    text = (
                        f"{life.key} waited {end - waits.time:.0f} s, though {closed[0]} had room: Berth had closed it"
                    )
                    yield Violation(since.time, text, (life.key, *closed), end)
                    break


def rest(history, removals):
    """Once the faults stop, the cluster converges, and then Berth writes nothing.

    Nor is a cluster ever at rest whose Berth crashes, or lacks a right.
    """
    for note in history.noted("quiet"):
        for about, text in convergence.unsettled(history, math.inf):
            yield Violation(note.time, f"never converged: {text}", (about,), note.until)
        # Finished jobs are deleted on a timer of their own.
        writes = [each for each in history.requests if each.by_berth and note.time < each.time < note.until]
        if writes := [each for each in writes if (each.verb, each.resource) != ("delete", "podmigrationjobs")]:
            text = f"{len(writes)} writes at rest, the first to {writes[0].verb} {writes[0].resource} {writes[0].key}"
            yield Violation(writes[0].time, text, tuple(sorted({each.key for each in writes})), note.until)
    yield from _crashes_and_refusals(history)


def _crashes_and_refusals(history):
    """A process may give up on an API server that is down, and one that is starting refuses everybody."""

    def in_a_restart(time, after=_RECOVERY_SECONDS):
        return any(note.time < time < note.until + after for note in history.noted(API))

    for note in history.noted("crash"):
        after = _RELIST_SECONDS if NAMESAKE in note.text else _RECOVERY_SECONDS
        if "Traceback" in note.text or not in_a_restart(note.time, after):
            yield Violation(note.time, note.text)
    refused = [each for each in history.requests if each.forbidden and each.by_berth and not in_a_restart(each.time)]
    for each in {(each.user, each.verb, each.resource): each for each in refused}.values():
        yield Violation(each.time, f"the chart does not let {each.user} {each.verb} {each.resource}", (each.key,))


def _needs_only_room(pod):
    """Whether any node that the pod selects takes it if it has the CPUs: it has no rule about other pods or zones."""
    spec = pod["spec"]
    pinned = any("limits" in each.get("resources", {}) for each in spec["containers"])
    return not (pinned or spec.get("topologySpreadConstraints") or spec.get("affinity", {}).keys() - {"nodeAffinity"})


def _waits(pod):
    return reading.is_active(pod) and not reading.node_name(pod) and not pod["spec"].get("schedulingGates")


def _closed_in_vain(history, pod, version):
    """The nodes that Berth has locked, and that would take the pod beside those for which they are locked."""
    if reading.condition(pod, "PodScheduled").get("reason") == "SchedulerError":
        return []  # as while the extender is down: no node would take it, locked or not
    closed = []
    for node in existing(history.lives("Node"), version):
        locks = [each for each in reading.taints(node) if reading.is_berths(each["key"])]
        barred = not all(each in locks or _tolerates(pod, each) for each in reading.taints(node))
        if not locks or barred or not reading.allows(pod, node):
            continue
        name, pods = node["metadata"]["name"], existing(history.lives("Pod"), version)
        on_it = [each for each in pods if reading.node_name(each) == name]
        awaited = [each for each in pods if _waits(each) and each is not pod and _is_awaited(each, name, locks)]
        staying = sum(reading.millicpus(each) for each in (*filter(reading.is_active, on_it), *awaited))
        used = max(staying, sum(map(reading.millicpus, on_it)))
        if all(_tolerates(pod, each) for each in locks):
            # As after its own preemptions, kube-scheduler counts a nominated pod beside the pods that are leaving.
            used = sum(map(reading.millicpus, (*on_it, *awaited)))
        left_it = any(reading.mentions(pod, reading.uid(each)) for each in on_it)  # a replacement, and this its source
        if used + reading.millicpus(pod) <= reading.milli(node["status"]["allocatable"]["cpu"]) and not left_it:
            closed.append(name)
    return closed


def _is_awaited(pod, node, locks):
    tolerated = {each.get("value") for each in pod["spec"].get("tolerations", ())}
    is_nominated = pod.get("status", {}).get("nominatedNodeName") == node
    return is_nominated or any(each.get("value") in tolerated - {None} for each in locks)


def _tolerates(pod, taint):
    return taint["effect"] == "PreferNoSchedule" or any(
        each.get("key", taint["key"]) == taint["key"]
        and each.get("effect", taint["effect"]) == taint["effect"]
        and (each.get("operator") == "Exists" or each.get("value") == taint.get("value"))
        for each in pod["spec"].get("tolerations", ())
    )
