"""When a subset's refused pods have waited long enough."""

import pytest

from berth_operator.subsets import deadlines
from berth_operator.subsets.counts import count_pods
from berth_operator.subsets.deadlines import Stall
from berth_operator.subsets.snapshot import FailoverPolicy, SubsetsSnapshot
from tests.support import objects

REFUSED = {"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}}


@pytest.mark.parametrize(("highest_goes", "cleared"), [(True, 110), (False, 0)])
def test_a_statefulsets_pod_gets_time_to_take_a_higher_ones_room_even_if_that_was_never_seen_terminating(
    highest_goes, cleared
):
    pods = [objects.pod("web-0", node="n1"), objects.pod("web-1", patch=REFUSED), objects.pod("web-2", node="n1")]
    policy = FailoverPolicy(spec=pods[0].spec, grace=30, timeout=5, duration=300, skippable=True, ordinal=True)

    def look(now, present, memory):
        counts = count_pods(len(present), present, (), (), first=0)
        return deadlines.room_cleared(SubsetsSnapshot(nodes=None, now=now), policy, counts, memory)

    at_first, memory = look(100, pods, Stall())

    assert (at_first, look(110, pods[:2] if highest_goes else pods, memory)[0]) == (0, cleared)
