import json

import pytest

from berth_core import podspec
from berth_core.apis.config.reservation import ReservationSettings
from berth_core.apis.reservation import Watermark
from berth_core.apis.taints import RESERVED
from berth_core.objects import pods
from berth_core.objects.records import Record
from berth_operator.migration.modes.reservation import placeholder
from tests.support import objects
from tests.support.holds import OWN, claim, replica
from tests.support.reservation import REQUIRED

JOB = Record(key="move", uid="job", version=1)


def build(spec=None, *, template=None, volumes=(), **settings):
    victim = replica("old", "a", claim=claim(job_uid="earlier"), patch={"spec": spec or {}})
    model, settings = placeholder.model(victim, template), ReservationSettings(**settings)
    hold = placeholder.reservation_for(JOB, pods.decode(objects.encoded(victim)), model, Watermark(), settings)
    return placeholder.build(JOB, hold, model, volumes, settings, namespace=OWN, scheduler_name="berth")


def sized(name, cpu, **more):
    return {"name": name, "image": "private", "resources": {"limits": {"cpu": cpu, "memory": "1Gi"}}} | more


def any_of(key, *values):
    return {
        "nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": [v]}]} for v in values]
    }


def test_the_shape_is_the_victims_and_only_init_containers_end():
    inits = [sized("setup", "4"), sized("proxy", "1", restartPolicy="Always")]
    spec = {"containers": [sized("app", "2"), sized("log", "100m")], "initContainers": inits}

    built = build(spec)["spec"]

    shapes = [[(c.role, c.requests, c.limits) for c in podspec.from_document(s).containers] for s in (spec, built)]
    assert shapes[0] == shapes[1]
    commands = [each.get("command") for each in (*built["initContainers"], *built["containers"])]
    assert commands == [["/pause", "-v"], None, None, None]


def test_nothing_that_runs_or_grants_comes_from_the_victim_or_the_template():
    loaded = sized("app", "2", command=["private"], env=[{"name": "private"}], securityContext={"private": True})
    spec = {"containers": [loaded], "serviceAccountName": "private", "volumes": [{"name": "private"}]}

    for built in (build(spec), build(template={"spec": {"template": {"spec": spec | {"nodeName": "private"}}}})):
        assert "private" not in json.dumps(built)
        assert built["spec"]["containers"][0]["resources"]["limits"]["cpu"] == "2"
        assert built["metadata"]["labels"] == {"berth.dev/placeholder": "true"}
        assert built["spec"]["automountServiceAccountToken"] is False


def test_the_toleration_of_an_earlier_move_is_not_copied():
    assert RESERVED.key not in json.dumps(build()["spec"])


def test_karpenter_sees_a_placeholder_and_leaves_it_alone():
    built = build({"affinity": {"nodeAffinity": {REQUIRED: any_of("zone", "1")}}})

    assert built["spec"]["affinity"] == {"nodeAffinity": {REQUIRED: any_of("zone", "1")}}
    assert built["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"] == "true"


def test_the_security_context_can_leave_the_user_to_the_cluster():
    assert build()["spec"]["securityContext"]["runAsUser"] == 65535
    assert build(security_context={"runAsNonRoot": True})["spec"]["securityContext"] == {"runAsNonRoot": True}


def test_the_image_and_its_secrets_are_settings():
    built = build(image="mirror/pause:1", image_pull_secrets=["mirror"])["spec"]

    assert (built["containers"][0]["image"], built["imagePullSecrets"]) == ("mirror/pause:1", [{"name": "mirror"}])


@pytest.mark.parametrize(
    ("node", "zone", "rack", "wanted"),
    [
        ("b", "1", "x", True),
        ("b", "2", "y", True),
        ("b", "3", "x", False),
        ("b", "1", "z", False),
    ],
)
def test_a_node_must_suit_the_pod_and_its_volume(node, zone, rack, wanted):
    own = any_of("zone", "1", "2")
    own["nodeSelectorTerms"].append({})
    volume = {"spec": {"nodeAffinity": {"required": any_of("rack", "x", "y")}}}

    built = build({"affinity": {"nodeAffinity": {REQUIRED: own}}}, volumes=[volume, volume, {"spec": {}}])

    assert (
        objects.node(node, labels={"zone": zone, "rack": rack}).selected_by(podspec.from_document(built["spec"]))
        is wanted
    )


@pytest.mark.parametrize(
    "spec",
    [[1], {"containers": "many"}, {"containers": [sized("app", "lots")]}, {"containers": [{"ports": [80]}]}],
)
def test_a_malformed_template_is_refused(spec):
    with pytest.raises(placeholder.TemplateError):
        build(template={"spec": {"template": {"spec": spec}}})
