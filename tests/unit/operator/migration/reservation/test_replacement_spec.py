"""The pod for which room is held: the one that the controller will create."""

import pytest

from berth_core import podspec
from berth_core.kube import mergepatch
from berth_operator.migration.modes.reservation import replacement_spec

RESIZED = {"managedFields": [{"subresource": "resize"}], "generation": 2}
REPLICA_SET = {"kind": "ReplicaSet", "metadata": {"ownerReferences": [{"kind": "Deployment"}]}}
ROLLING = {"kind": "StatefulSet", "metadata": {}, "status": {"updateRevision": "new"}}
PARTITIONED = ROLLING | {"spec": {"updateStrategy": {"rollingUpdate": {"partition": 2}}}}


def sized(name, cpu):
    return {"name": name, "resources": {"requests": {"cpu": cpu}, "limits": {"cpu": cpu}}}


def future(live, made, controller, metadata):
    """The live pod has an injected sidecar of 100m."""
    victim = {
        "metadata": {"name": "db-1", "labels": {"controller-revision-hash": "old"}} | metadata,
        "spec": {"containers": [sized("app", live), sized("proxy", "100m")], "nodeSelector": {"pool": "old"}},
    }
    template = {
        "containers": [{"name": "app", "resources": {"limits": {"cpu": made}}}],
        "nodeSelector": {"pool": "new"},
    }
    controller = controller and mergepatch.apply(controller, {"spec": {"template": {"spec": template}}})
    spec = podspec.from_document(replacement_spec.spec(victim, controller))
    return spec.requests["cpu"], spec.node_selector["pool"]


@pytest.mark.parametrize(
    ("live", "made", "controller", "metadata", "expected"),
    [
        pytest.param("1", "3", REPLICA_SET, RESIZED, (3100, "old"), id="resized down"),
        pytest.param("3", "1", REPLICA_SET, RESIZED, (1100, "old"), id="resized up"),
        pytest.param(
            "3", "1", REPLICA_SET, RESIZED | {"annotations": {"vpaUpdates": ""}}, (3100, "old"), id="by a VPA"
        ),
        pytest.param("1", "3", REPLICA_SET, {"generation": 2}, (3100, "old"), id="changed somehow"),
        pytest.param("1", "3", REPLICA_SET, {}, (1100, "old"), id="made smaller by admission"),
        pytest.param("1", "3", {"kind": "ReplicaSet", "metadata": {}}, {}, (3100, "old"), id="an edited ReplicaSet"),
        pytest.param("1", "3", ROLLING, {}, (3100, "new"), id="a StatefulSet's new revision"),
        pytest.param("1", "3", PARTITIONED, {}, (1100, "old"), id="below the partition"),
        pytest.param("1", "3", None, RESIZED, (1100, "old"), id="an unknown kind of controller"),
    ],
)
def test_room_is_held_for_what_the_controller_will_create(live, made, controller, metadata, expected):
    assert future(live, made, controller, metadata) == expected
