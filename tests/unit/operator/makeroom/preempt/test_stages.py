"""A preemption whose victims have left keeps its node through what is not the preemptor's fault."""

from berth_core.apis import preemption
from berth_core.apis.config.preemption import PreemptionSettings
from berth_core.apis.taints import VACATING
from berth_operator.makeroom.preempt import stages
from berth_operator.makeroom.preempt.stages import Hold, Outcome, Wait
from tests.support.memory_cluster import MemoryCluster
from tests.support.preemption import taint


def decide(waited, *, reason="Unschedulable", change=lambda cluster: None):
    cluster = MemoryCluster()
    cluster.node("a", 8)
    condition = {"type": "PodScheduled", "status": "False", "reason": reason}
    patch = {"metadata": {"annotations": {preemption.VICTIMS: "gone"}}, "status": {"conditions": [condition]}}
    pod = cluster.wait(8, patch=patch)
    change(cluster)
    hold = Hold(name="a", node=cluster.defrag_state.node_snapshot("a"), pod=pod, evicted=True, waited=lambda _: waited)
    step = stages.decide(hold, PreemptionSettings(), fence_seconds=0)
    return step if isinstance(step, Wait) else step.outcome


def test_a_pod_is_blamed_for_unused_room_only_if_its_scheduler_refuses_it():
    assert (decide(59), decide(61)) == (Wait(1), Outcome.NOT_PLACED)
    assert (decide(61, reason="SchedulerError"), decide(601, reason="SchedulerError")) == (Wait(539), Outcome.TIMED_OUT)


def test_a_migrations_taint_is_waited_out_but_a_cordon_is_not():
    assert decide(61, change=lambda cluster: taint(cluster, "a", VACATING, "uid-a")) == Wait(539)
    cordoned = {"spec": {"unschedulable": True}}
    assert decide(0, change=lambda cluster: cluster.node("a", 8, patch=cordoned)) is Outcome.OUTDATED
