"""The soak finds the faults that somebody plants in a real cluster in the operator's name."""

import pytest

from tests.soak import fleet, judges, play, reading, recording
from tests.support.kube import Kube

pytestmark = pytest.mark.slow


def plant(stage, rng):
    with stage.claim("planted"):
        plane = stage.cluster.plane
        operator = Kube(plane.server, plane.tls, plane.tokens["berth-operator"])
        with operator.http:
            operator.delete("Pod", reading.key(stage.pods("shop/solo")[0]))
            taints = [{"key": "berth.dev/planted", "effect": "NoSchedule"}]
            operator.patch("Node", "control-plane", {"spec": {"taints": taints}})
            stage.kube.create(fleet.bare_pod("office/visitor", nodeSelector={fleet.HOST: "control-plane"}))
            target = {"namespace": "office", "name": "db-0"}
            job = {"kind": "PodMigrationJob", "metadata": {"name": "idle"}, "spec": {"podRef": target, "paused": True}}
            stage.kube.create(job)
            operator.patch("PodMigrationJob", "idle", {"status": {"phase": "Succeeded"}}, "status")
            stage.kube.delete("Pod", reading.key(stage.pods("shop/tight")[0]))  # a user's doing
        stage.ending.wait()


@pytest.mark.timeout(900)
def test_planted_faults_are_found_and_nothing_else(tmp_path):
    play.play(1, 1, tmp_path, actions=[(plant, 1)])

    verdict = judges.judge(recording.load(tmp_path / play.RECORD))

    found = {name: [each.text for each in violations] for name, violations in verdict.items() if violations}
    expected = {
        "short": "left 0 Ready of 1",
        "budget": "left 0 Ready, where the budget needs 1",
        "bystander": "office/visitor waited",
        "truth": "job idle succeeded, but office/db-0 is still there",
        "leftovers": "control-plane kept the taint berth.dev/planted",
    }
    assert {name: len(texts) for name, texts in found.items()} == dict.fromkeys(expected, 1), found
    assert all(expected[name] in found[name][0] for name in expected), found
