"""A preemption whose victims have left keeps its node through what is not the preemptor's fault."""

from berth_core.apis import preemption
from berth_core.apis.config.preemption import PreemptionSettings
from berth_core.apis.taints import VACATING
from berth_operator.makeroom.preempt import stages
from berth_operator.makeroom.preempt.stages import Preemption, PreemptionOutcome
from berth_operator.makeroom.steps import LookAgain
from tests.support.memory_cluster import MemoryCluster
from tests.support.preemption import taint


def decide(waited, *, reason="Unschedulable", change=lambda cluster: None):
    cluster = MemoryCluster()
    cluster.node("a", 8)
    condition = {"type": "PodScheduled", "status": "False", "reason": reason}
    patch = {"metadata": {"annotations": {preemption.VICTIMS: "gone"}}, "status": {"conditions": [condition]}}
    pod = cluster.wait(8, patch=patch)
    change(cluster)
    attempt, node = Preemption("a", pod.uid, evicted=True), cluster.defrag_state.snapshots.node("a")
    step = stages.decide(attempt, pod, node, PreemptionSettings(), lambda _: waited, settles_in=0)
    return step if isinstance(step, LookAgain) else step.outcome


def test_a_pod_is_blamed_for_unused_room_only_if_its_scheduler_refuses_it():
    assert (decide(59), decide(61)) == (LookAgain(1), PreemptionOutcome.NOT_PLACED)
    assert (decide(61, reason="SchedulerError"), decide(601, reason="SchedulerError")) == (
        LookAgain(539),
        PreemptionOutcome.TIMED_OUT,
    )


def test_a_migrations_taint_is_waited_out_but_a_cordon_is_not():
    assert decide(61, change=lambda cluster: taint(cluster, "a", VACATING, "uid-a")) == LookAgain(539)
    cordoned = {"spec": {"unschedulable": True}}
    assert decide(0, change=lambda cluster: cluster.node("a", 8, patch=cordoned)) is PreemptionOutcome.OUTDATED
