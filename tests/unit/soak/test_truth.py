"""The judge of truth finds the fault in a made-up history, and no other."""

import pytest

from tests.soak import fleet
from tests.soak.history import SWITCHED_OFF
from tests.support.story import BERTH, KUBECTL, REPLICA_SET, Story

NOBODYS = {"labels": None, "namespace": "office"}


def test_truth_a_job_that_succeeds_for_nothing():
    story = Story()
    story.job("web-0")
    story.end("web-0")

    assert story.verdict() == {"truth": "job move-web-0 succeeded, but shop/web-0 is still there"}


def test_truth_a_surge_that_lost_its_pod_and_succeeds():
    story = Story()
    story.surge("web-0", "a2", ready=False)
    story.remove("web-0", KUBECTL)
    story.end("web-0")

    assert "no replacement was Ready" in story.verdict()["truth"]


@pytest.mark.parametrize(
    ("by", "status", "broken"),
    [
        (KUBECTL, {"reason": "MissingPod"}, []),
        (BERTH, {"reason": "MissingPod"}, ["truth"]),
        (BERTH, {"reason": "Timeout"}, ["truth"]),
        (BERTH, {"reason": "Timeout", "conditions": [{"type": "Eviction"}]}, []),
    ],
)
def test_truth_a_failed_job_owns_up_to_its_eviction(by, status, broken):
    story = Story()
    story.job("web-0", "EvictDirectly")
    story.remove("web-0", by, evicts=True)
    story.end("web-0", "Failed", **status)

    assert list(story.verdict()) == broken


def test_truth_a_job_is_not_blamed_for_the_deletion_of_its_lost_pod():
    story = Story()
    story.job("web-0", "EvictDirectly")
    story.ready("web-0", False)
    story.remove("web-0", BERTH)
    story.end("web-0", "Failed", reason="MissingPod")

    assert story.verdict() == {}


@pytest.mark.parametrize(
    ("code", "drained", "state", "complaint"),
    [
        (1, False, "failed", ""),
        (0, True, "failed", "exited with 0, but left shop/web-0"),
        (1, True, "failed", "exited with 1, but reports drained: True"),
        (1, False, "moved", "reports shop/web-0 as moved, but it is still there"),
    ],
)
def test_truth_a_drain_that_leaves_a_pod(code, drained, state, complaint):
    story = Story()
    said = {"drained": drained, "pods": [{"pod": "shop/web-0", "state": state}]}
    story.wait(5, "berth", command="drain", nodes=["a1"], code=code, report=said, errors="")

    assert story.verdict() == ({"truth": f"`berth` {complaint}"} if complaint else {})


@pytest.mark.parametrize(("moved", "code"), [(True, 0), (True, 1), (False, 0), (False, 1)])
def test_truth_the_exit_code_of_migrate(moved, code):
    story = Story()
    story.job("web-0", "EvictDirectly")
    if moved:
        story.remove("web-0", BERTH)
    story.end("web-0", "Succeeded" if moved else "Failed")
    story.wait(5, "berth", command="migrate", uid="web-0", code=code, output="pmj/move-web-0 created", errors="")

    assert list(story.verdict()) == (["truth"] if moved == bool(code) else [])


@pytest.mark.parametrize(("node", "broken"), [("b1", []), ("", ["truth"])])
def test_truth_migrate_succeeds_for_a_pending_pod_once_it_has_a_node(node, broken):
    story = Story()
    story.start("web-2", "", ready=False)
    story.wait(1)
    story.wait(5, "berth", command="migrate", uid="web-2", code=0, output="", errors="")
    story.change("web-2", spec={"nodeName": node})
    story.notes[-1].version = len(story.events)

    assert list(story.verdict()) == broken


@pytest.mark.parametrize(("node", "broken"), [("a2", []), ("", ["truth"])])
def test_truth_a_defrag_that_succeeds(node, broken):
    story = Story()
    story.put("large", "Pod", NOBODYS, spec=fleet.pod_template("x/y", nodeName=node)["spec"])
    story.wait(5, "berth", command="defrag", pod="office/large", code=0, report={"items": [{"plan": "p"}]}, errors="")

    assert list(story.verdict()) == broken


def test_truth_a_job_is_not_blamed_for_another_jobs_hand_over():
    story = Story()
    story.surge("web-0", "a2")
    story.job("web-1")
    story.hand_over("web-0")
    story.remove("web-1", REPLICA_SET)
    story.end("web-1", "Aborted")

    assert story.verdict() == {}


@pytest.mark.parametrize(("meanwhile", "broken"), [(SWITCHED_OFF, []), ("", ["truth"])])
def test_truth_a_job_owns_up_to_its_hand_over_unless_migration_was_off(meanwhile, broken):
    story = Story()
    story.surge("web-0", "a2")
    story.hand_over("web-0")
    story.remove("web-0", REPLICA_SET)
    story.wait(5, meanwhile)
    story.end("web-0", "Aborted", reason="MissingPod")

    assert list(story.verdict()) == broken
