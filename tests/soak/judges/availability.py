"""The invariants about how many Ready pods Berth leaves a workload."""

import math

from tests.soak import reading
from tests.soak.history import existing
from tests.soak.removals import REQUEST
from tests.soak.violation import Violation

_OUTAGE = 0.55  # the share of nodes at which Kubernetes stops evicting


def short(history, removals):
    """No surge leaves a workload with fewer Ready pods than it had and wants.

    So each Ready pod that a surge takes is surplus, or is made up for by a Ready replacement that made up for no other.
    The pods behind a partition may still be serving, so a failover takes none of them either.
    """
    for removal in removals.berths:
        was_extra = reading.is_extra(removal.pod) or removal.life in removal.replacements
        if not removal.job and not was_extra and _is_cut_off(history, removals, removal):
            yield Violation(removal.change.time, f"{removal}, while most nodes were cut off", (removal.life.workload,))
    spent = set()
    for removal in _of_ready_pods(removals):
        if not _must_cost_nothing(removal):
            continue
        ready = removals.believed_ready(removal)
        makes_up = [each for each in _makes_up_for(history, removals, removal) if each in ready and each not in spent]
        spent.update(makes_up[:1])
        wants = _least_wanted(history, removals, removal)
        if not makes_up and len(ready) - 1 < wants:
            text = f"{removal}, with no Ready replacement: that left {len(ready) - 1} Ready of {wants}"
            yield Violation(removal.change.time, text, (removal.life.workload,))


def budget(history, removals):
    """Berth takes no workload below its disruption budget."""
    for removal in _of_ready_pods(removals):
        left = len(removals.believed_ready(removal)) - 1
        for each in existing(history.of(removal.life.workload, "PodDisruptionBudget"), removal.change.version):
            wants = _least_wanted(history, removals, removal)
            if wants and left < (needed := _healthy_needed(each["spec"], wants)):
                text = f"{removal}: that left {left} Ready, where the budget needs {needed}"
                yield Violation(removal.change.time, text, (removal.life.workload,))


def _of_ready_pods(removals):
    """Berth's removals of Ready pods, but for those that it took for stuck: outside a job, and only just Ready."""
    for each in removals.berths:
        known = each.job or reading.is_extra(each.pod) or reading.is_ready(each.life.at(removals.in_view(each)))
        if each.life.workload and reading.is_ready(each.pod) and known:
            yield each


def _is_cut_off(history, removals, removal):
    """Whether the pod's node was among most of the cluster's that Berth could see were not Ready."""
    for version in (removals.in_view(removal), history.version_at(removal.decided)):
        if reading.node_name(removal.pod) not in cut_off(history, version):
            return False
    return bool(removal.life.workload)


def cut_off(history, version):
    """The nodes that do not report, if they are most of the cluster's."""
    nodes = existing(history.lives("Node"), version)
    down = reading.silent(nodes)
    return down if len(down) >= _OUTAGE * len(nodes) else []


def _must_cost_nothing(removal):
    """Whether the removal is a surge's. Only a preemption, and a job that says that it does not surge, cost a pod."""
    if removal.how != REQUEST:
        return True
    if removal.job:
        job = removal.job.states(removal.change.version)[-1]
        strict = "surgeOnly" in reading.annotations(job).get("berth.dev/allow", "")
        return reading.mode(job) == "SurgeFirst" or (strict and "pod-template-hash" in reading.labels(removal.pod))
    return not removal.preempted


def _makes_up_for(history, removals, removal):
    """The replacements of the pod. One that is itself given up costs nothing as long as its old pod is there."""
    others = existing(history.of(removal.life.workload), removals.in_view(removal))
    olds = [each for each in others if each is not removal.pod and reading.mentions(removal.pod, reading.uid(each))]
    taken = {each.life.uid for each in removals.berths if each.change.version <= removal.change.version}
    stays = any(reading.is_active(each) and reading.uid(each) not in taken for each in olds)
    return [*removal.replacements, *([removal.life] if reading.is_extra(removal.pod) and stays else [])]


def _least_wanted(history, removals, removal):
    return min(
        history.wants(removal.life.workload, each) for each in (removals.in_view(removal), removal.change.version)
    )


def _healthy_needed(spec, wants):
    def pods(amount):
        return amount if isinstance(amount, int) else math.ceil(int(amount[:-1]) * wants / 100)

    return pods(spec["minAvailable"]) if "minAvailable" in spec else wants - pods(spec["maxUnavailable"])
