"""From a spec to a workload, and the formats that clusters store."""

import contextlib

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from berth_core.apis.uniteddeployment import kinds, names, records
from berth_core.objects.records import Record
from berth_operator.subsets.specs import SubsetFailure
from berth_operator.uniteddeployment.template import checked_spec, revisions
from berth_operator.uniteddeployment.template.rendering import Rendering
from tests.support.objects import encoded
from tests.support.united import adaptive, manifest, pod_template, subset

OWNER = Record(key="shop/web", uid="uid-web", version=1)
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def read(*subsets, **options):
    return checked_spec.read(encoded(manifest(1, list(subsets) or [subset("a")], **options)["spec"]))


def render(*subsets, kind=kinds.DEPLOYMENT, replicas=3, stuck=0, **options):
    wanted = read(*subsets, kind=kind, **options)
    return Rendering(wanted, wanted.subset_templates[0], kind, "web-1", replicas, stuck).created(OWNER, "web-a")


def test_the_stored_formats_are_as_released():
    """If this fails, upgrading would restart pods or lose volumes: change the code back, not the test."""
    tolerations = [{"key": "spot", "operator": "Exists"}]
    wanted = read(subset("a", tolerations=tolerations, patch={"spec": {"priorityClassName": "low"}}))
    history = revisions.history(OWNER, wanted, [], in_use=(), current="", running={})
    rendering = Rendering(wanted, wanted.subset_templates[0], kinds.DEPLOYMENT, history.name, 3)

    workload = rendering.created(OWNER, names.workload("web", "a"))

    subset_label = {"app": "web", "apps.kruise.io/subset-name": "a"}
    labels = subset_label | {"apps.kruise.io/controller-revision-hash": "web-9ec21d193e"}
    owner = {"apiVersion": "apps.kruise.io/v1alpha1", "kind": "UnitedDeployment", "name": "web", "uid": "uid-web"}
    owners = [owner | {"controller": True, "blockOwnerDeletion": True}]
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [subset("a")["nodeSelectorTerm"]]}}}
    placed = pod_template(affinity=affinity, tolerations=tolerations, priorityClassName="low")
    assert workload == {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {
            "name": "web-a-1c846c90",
            "namespace": "shop",
            "ownerReferences": owners,
            "labels": labels,
            "annotations": {
                "apps.kruise.io/subset-patch": '{"spec":{"priorityClassName":"low"}}',
                "berth.dev/placement": "8f958b1ef0944e54",
            },
        },
        "spec": {
            "replicas": 3,
            "selector": {"matchLabels": subset_label},
            "template": placed | {"metadata": {"labels": labels}},
        },
    }
    assert rendering.digest(records.decode_workload(kinds.DEPLOYMENT, encoded(workload))) == "fb7e5c3698a2c6eb"
    template = {"metadata": {"labels": {"app": "web"}}, "spec": {"template": pod_template()}}
    assert msgspec.json.decode(msgspec.json.encode(revisions.document(OWNER, wanted, history))) == {
        "metadata": {
            "name": "web-9ec21d193e",
            "namespace": "shop",
            "labels": {"app": "web", "controller.kubernetes.io/hash": "9ec21d193e"},
            "annotations": {"berth.dev/subset-patches": '{"current":{"a":{"spec":{"priorityClassName":"low"}}}}'},
            "ownerReferences": owners,
        },
        "data": {"spec": {"template": {"deploymentTemplate": template, "$patch": "replace"}}},
        "revision": 1,
    }


def test_names_fit_their_limits_and_never_collide():
    long = "x" * 42 + "." + "y" * 200
    pairs = [("a-b", "c"), ("a", "b-c"), ("a.b", "c"), (long, "s" * 63), (long + "z", "s" * 63), (long, "t")]

    workloads = {names.workload(*pair) for pair in pairs}
    made = {names.revision(name, "digest") for name in ("x" * 51 + ".a", "x" * 51 + ".b")}

    assert len(workloads) == len(pairs)
    assert all(len(name) <= 52 and "." not in name for name in workloads)
    assert len(made) == 2
    assert all(len(name) <= 63 and ".-" not in name for name in made)


def test_the_term_joins_every_required_term_and_tolerations_are_appended():
    own = [{"matchExpressions": [{"key": key, "operator": "Exists"}]} for key in ("ssd", "gpu")]
    field = {"key": "metadata.name", "operator": "In", "values": ["n1"]}
    term, toleration = subset("a")["nodeSelectorTerm"] | {"matchFields": [field]}, {"operator": "Exists"}
    template = pod_template(affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": own}}}, tolerations=[toleration])

    made = render(subset("a", nodeSelectorTerm=term, tolerations=[toleration]), workload={"template": template})

    spec = made["spec"]["template"]["spec"]
    assert spec["tolerations"] == [toleration] * 2
    assert spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"] == [
        {"matchExpressions": each["matchExpressions"] + term["matchExpressions"], "matchFields": [field]}
        for each in own
    ]


def test_an_empty_term_leaves_the_affinity_alone():
    assert render({"name": "a", "nodeSelectorTerm": {}})["spec"]["template"]["spec"] == pod_template()["spec"]


def test_a_selector_of_expressions_alone_works():
    expressions = [{"key": "app", "operator": "Exists"}]

    made = render(patch={"spec": {"selector": {"matchLabels": None, "matchExpressions": expressions}}})

    assert made["spec"]["selector"] == {"matchExpressions": expressions, "matchLabels": {names.SUBSET: "a"}}


@pytest.mark.parametrize(
    ("kind", "written", "expected"),
    [
        (kinds.DEPLOYMENT, None, None),
        (kinds.STATEFUL_SET, None, {"rollingUpdate": {"partition": 3}}),
        (kinds.STATEFUL_SET, {"type": "OnDelete"}, {"type": "OnDelete"}),
        (kinds.OLD_CLONE_SET, {"maxSurge": 1}, {"maxSurge": 1, "partition": 3}),
    ],
)
def test_the_partition_is_capped_and_goes_where_the_kind_has_it(kind, written, expected):
    frozen = {"spec": {"updateStrategy": {"manualUpdate": {"partitions": {"a": 9}}}}}

    assert (
        render(kind=kind, workload={"updateStrategy": written}, patch=frozen)["spec"].get("updateStrategy") == expected
    )


@pytest.mark.parametrize(
    ("strategy", "stuck", "expected"),
    [
        (None, 0, None),
        (None, 3, {"rollingUpdate": {"maxUnavailable": 5}}),
        ({"rollingUpdate": {"maxUnavailable": 0}}, 3, {"rollingUpdate": {"maxUnavailable": 3}}),
        ({"type": "Recreate"}, 3, {"type": "Recreate"}),
    ],
)
def test_stuck_reserved_replicas_widen_a_rolling_update(strategy, stuck, expected):
    assert render(replicas=8, stuck=stuck, workload={"strategy": strategy})["spec"].get("strategy") == expected


def digest(**spec):
    return read(workload={"template": {"spec": spec}}).fingerprint.digest


def test_a_host_port_is_a_default_on_the_hosts_network_alone():
    def serving(on_host, **port):
        return digest(hostNetwork=on_host, containers=[{"name": "app", "ports": [{"containerPort": 80} | port]}])

    assert serving(True) == serving(True, hostPort=80) != serving(True, hostPort=81)
    assert serving(False) != serving(False, hostPort=80)


def test_zeros_that_openkruise_drops_from_a_cloneset_make_no_other_template():
    zeros = {
        "updateStrategy": {"inPlaceUpdateStrategy": {"gracePeriodSeconds": 0}},
        "scaleStrategy": {"disablePVCReuse": False},
    }

    assert read(kind=kinds.CLONE_SET, workload=zeros).fingerprint == read(kind=kinds.CLONE_SET).fingerprint


def test_empty_and_zero_values_that_mean_something_make_another_template():
    app = {"name": "app", "image": "app:1"}
    spread = {"topologyKey": "zone", "maxSkew": 1}
    variants = [
        {},
        {"terminationGracePeriodSeconds": 0},
        {"automountServiceAccountToken": False},
        {"enableServiceLinks": False},
        {"securityContext": {"runAsUser": 0}},
        {"nodeSelector": {"role": ""}},
        {"initContainers": [app]},
        {"initContainers": [app | {"restartPolicy": "Always"}]},
        {"initContainers": [app | {"imagePullPolicy": "Always"}]},
        {"initContainers": [app | {"args": [""]}]},
        {"initContainers": [app | {"resources": {"requests": {"cpu": 0}}}]},
        {"topologySpreadConstraints": [spread]},
        {"topologySpreadConstraints": [spread | {"labelSelector": {}}]},
    ]

    assert len({digest(**variant) for variant in variants}) == len(variants)


def pod(**spec):
    return {"workload": {"template": {"spec": spec}}}


def patched(patch):
    return {"patch": {"spec": {"topology": {"subsets": [subset("a", patch=patch)]}}}}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"patch": {"spec": {"selector": {"matchLabels": {"app": "a,b"}}}}}, "spec.selector: 'a,b' is not a label"),
        ({"patch": {"spec": {"selector": {"matchLabels": None}}}}, "spec.selector: must not be empty"),
        ({"patch": {"spec": {"selector": {"matchLabels": {names.SUBSET: "a"}}}}}, "select by another"),
        ({"patch": {"spec": {"selector": {"matchLabels": {"app": "db"}}}}}, "deploymentTemplate.metadata.labels"),
        ({"patch": {"spec": {"replicas": "many"}}}, "spec.replicas"),
        ({"patch": {"spec": {"template": {"deploymentTemplate": None}}}}, "set exactly one"),
        ({"patch": {"spec": {"topology": {"subsets": [subset("a")] * 2}}}}, "same name"),
        ({"patch": {"spec": {"topology": {"subsets": [subset("a", replicas="x%")]}}}}, "percentage"),
        ({"kind": kinds.STATEFUL_SET, "strategy": adaptive(reserveUnschedulablePods=True)}, "turn it off"),
        ({"workload": {"template": {"metadata": {"labels": {"version": 2}}}}}, "Expected `str`"),
        ({"workload": {"minReadySeconds": "soon"}}, "minReadySeconds"),
        (pod(containers=[]), "containers: is empty"),
        (pod(containers="app"), "spec.template.spec"),
        (pod(affinity=[1]), "spec.template.spec"),
        (pod(containers=[{"name": "app", "resources": {"requests": {"cpu": "lots"}}}]), "lots"),
        (pod(priority=10**20), "spec.template.spec"),
        (pod(containers=[{"name": "app", "resources": {"requests": {"memory": 10**20}}}]), "spec.template.spec"),
        (patched({"containers": []}), "put it under metadata or spec"),
        (patched({"spec": None}), "subsets[a].patch"),
        (patched({"metadata": {"labels": {"app": None}}}), "subsets[a].patch.metadata.labels"),
        (patched({"spec": {"containers": ["app"]}}), "needs 'name'"),
        (patched({"spec": {"$patch": "merge"}}), "use replace or delete"),
        (patched({"spec": {"$retainKeys": ["containers"], "hostname": "x"}}), "lacks 'hostname'"),
    ],
)
def test_an_invalid_spec_is_explained(options, words):
    with pytest.raises(SubsetFailure) as failure:
        read(**options)

    assert words in failure.value.message


def test_an_absurd_max_unavailable_is_left_for_the_api_server_to_refuse():
    strategy = {"rollingUpdate": {"maxUnavailable": "9" * 5000}}

    assert render(stuck=1, workload={"strategy": strategy})["spec"]["replicas"] == 3


KEYS = st.sampled_from(
    [
        "metadata",
        "spec",
        "labels",
        "containers",
        "name",
        "env",
        "affinity",
        "nodeAffinity",
        REQUIRED,
        "nodeSelectorTerms",
        "tolerations",
        "resources",
        "limits",
        "cpu",
        "$patch",
        "$retainKeys",
        "$setElementOrder/containers",
        "$deleteFromPrimitiveList/env",
        "imagePullPolicy",
        "annotations",
    ]
)
JUNK = st.recursive(
    st.sampled_from([None, True, 0, 1.5, "", "app", "delete", "replace"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=5,
)
FIELDS = st.dictionaries(KEYS, JUNK, max_size=2)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(FIELDS, st.sampled_from(["pod", "container", "patch", "workload"]))
def test_whatever_the_schema_lets_through_is_rendered_or_explained(junk, where):
    options = {
        "pod": pod(**junk),
        "container": pod(containers=[{"name": "app"} | junk]),
        "patch": patched({"spec": junk}),
        "workload": {"workload": {"strategy": junk, "template": {"metadata": junk}}},
    }

    with contextlib.suppress(SubsetFailure):
        assert render(stuck=1, **options[where])["spec"]["replicas"] == 3
