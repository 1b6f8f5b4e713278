"""What goes wrong in a soak. Each fault is an action, as in `actions.py`."""

import contextlib

from berth_sandbox.nodes import records
from tests.soak import actions, fleet, reading
from tests.soak.history import API, FREEZE, NO_LEADER, SWITCHED_OFF
from tests.soak.judges.leftovers import LEFTOVER_SECONDS
from tests.soak.stage import OPERATORS

PROCESSES = "the processes"
"""What a fault claims that stops one, so that they fail one at a time."""
_SPOT_NOTICE = "aws-node-termination-handler/spot-itn"


def lose_a_node(stage, rng, node=None):
    node = node or rng.choice(fleet.WORKERS + fleet.SPOT)
    with stage.claim(node), _lost(stage, [node]):
        stage.pause(rng.uniform(3, 15))


def lose_a_node_in_a_rollout(stage, rng):
    kind, key = rng.choice([("UnitedDeployment", "shop/united"), ("Deployment", "shop/spread")])
    actions.roll_out(stage, rng, (kind, key))
    stage.pause(rng.uniform(0.5, 3))
    lose_a_node(stage, rng, reading.node_name(rng.choice(stage.pods(key))))


def lose_the_spot_pool(stage, rng):
    with stage.claim(*fleet.SPOT), _lost(stage, fleet.SPOT):
        stage.pause(rng.uniform(8, 15))


def give_a_spot_notice(stage, rng):
    node = rng.choice(fleet.SPOT)
    with stage.claim(node), stage.during(f"give {node} notice"):
        stage.taint(node, _SPOT_NOTICE)
        stage.pause(rng.uniform(6, 12))
        with _lost(stage, [node]):
            stage.pause(rng.uniform(3, 8))
            stage.taint(node, _SPOT_NOTICE, False)


def partition_most_nodes(stage, rng):
    with stage.claim("the network"), _lost(stage, rng.sample(fleet.WORKERS, rng.randint(8, 10))):
        stage.pause(rng.uniform(6, 12))


def kill_the_leader(stage, rng):
    with stage.claim(PROCESSES):
        leader, stop = stage.leader_with_standby(), rng.choice(["kill", "kill", "stop"])
        with stage.during(f"{stop} {leader.name}, which leads"):
            getattr(leader, stop)()
            stage.leader()


def freeze_the_leader(stage, rng):
    """Freeze it for a part of its lease, or until the standby has taken over."""
    with stage.claim(PROCESSES):
        leader, briefly = stage.leader_with_standby(), rng.random() < 0.5
        with stage.during(f"freeze {leader.name}, which leads", kind=FREEZE if briefly else "action"):
            leader.freeze()
            try:
                stage.pause(rng.uniform(1, 5)) if briefly else stage.leader([*{*OPERATORS} - {leader.name}])
            finally:
                leader.thaw()


def kill_the_extender(stage, rng):
    with stage.claim(PROCESSES), stage.during("kill the extender"):
        stage.cluster["extender"].restart()


def freeze_the_extender(stage, rng):
    with stage.claim(PROCESSES), stage.during("freeze the extender"):
        stage.cluster["extender"].freeze()
        stage.pause(rng.uniform(1, 7))
        stage.cluster["extender"].thaw()


def restart_the_api_server(stage, rng):
    with stage.claim(PROCESSES), stage.during("restart the API server", kind=API):
        stage.cluster["apiserver"].restart()


def switch_moves_off(stage, rng):
    """Restart the operators with no migration or preemption, for long enough that they must have cleared up."""
    with stage.claim(PROCESSES):
        with stage.during("switch migration and preemption off", kind=NO_LEADER):
            stage.start_operators({"migration": {"enabled": False}, "preemption": {"enabled": False}, "defrag": {}})
        with stage.during("migration and preemption are off", kind=SWITCHED_OFF):
            stage.pause(LEFTOVER_SECONDS + 2)
        with stage.during("switch migration and preemption on", kind=NO_LEADER):
            stage.start_operators()


FAULTS = [
    (lose_a_node, 1.5),
    (lose_a_node_in_a_rollout, 1),
    (lose_the_spot_pool, 1),
    (give_a_spot_notice, 1),
    (partition_most_nodes, 0.4),
    (kill_the_leader, 1),
    (freeze_the_leader, 0.7),
    (kill_the_extender, 0.5),
    (freeze_the_extender, 0.3),
    (restart_the_api_server, 0.5),
    (switch_moves_off, 0.15),
]
"""Each with its weight in the draw."""


@contextlib.contextmanager
def _lost(stage, nodes):
    with stage.during(f"lose {' '.join(nodes)}"):
        try:
            for node in nodes:
                stage.annotate("Node", node, {records.LOST: "true"})
            yield
        finally:
            for node in nodes:
                stage.annotate("Node", node, {records.LOST: None})
