"""The steps of a failback that is under way."""

from types import SimpleNamespace

import pytest

from berth_operator.subsets import failback
from berth_operator.subsets.failback import FailbackStatus, Shortfall
from berth_operator.subsets.snapshot import NodeRoom, SubsetsSnapshot

NOW, AFTER = 1000.0, 60


@pytest.mark.parametrize(
    ("room", "pods"),
    [
        (NodeRoom("steady", 5, NOW - AFTER), 2),
        (NodeRoom("new", 5, NOW - 1, has_failed=False), 2),
        (NodeRoom("flapping", 5, NOW - 1), 0),
    ],
    ids=lambda value: getattr(value, "node", ""),
)
def test_a_later_step_sends_no_pod_to_a_node_that_has_only_just_come_back(room, pods):
    snapshot = SubsetsSnapshot(now=NOW, nodes=SimpleNamespace(rooms=lambda spec: [room]))
    lack = Shortfall(
        key="default/web",
        settings=SimpleNamespace(after_seconds=AFTER),
        status=FailbackStatus(stepped_at="2026-01-01T00:00:00Z"),
        subset=SimpleNamespace(failing=False, counts=SimpleNamespace(placed=1, replicas=1)),
        spec=None,
        pool="spot",
        owed=4,
        allowed=2,
        probe=1,
        calm=True,
    )

    step = failback.decide(snapshot, lack)

    assert (step.pods, step.active) == (pods, True)
    assert pods or step.next_at == NOW - 1 + AFTER
