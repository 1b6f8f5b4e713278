"""How a spread reads its spec, and what costs it gives its pods."""

import pytest

from berth_core.apis.workloadspread import names
from berth_operator.migration.modes.surge import documents
from berth_operator.subsets.specs import SubsetFailure
from berth_operator.workloadspread import choice
from berth_operator.workloadspread.ranking import horizon
from tests.support import objects
from tests.support.spread import subset
from tests.support.spread_reviews import Reviews


def test_each_revision_has_the_whole_quota():
    world = Reviews(subset("spot", maxReplicas=2), subset("demand"))
    world.arrive(3)
    world.arrive(3, revision="h2")
    world.review()

    by_revision = world.status.versioned_subset_statuses.items()
    assert {name: [each.replicas for each in entries] for name, entries in by_revision} == {"h1": [2, 1], "h2": [2, 1]}


def test_pods_that_were_there_first_get_costs_that_mend_the_split_on_the_way_down():
    world = Reviews()
    world.add(15, "demand")
    world.add(15, "spot")

    for pod, cost in world.review()[0].costs:
        world.patch(pod, {"metadata": {"annotations": {names.DELETION_COST: str(cost)}}})

    assert not world.review()[0].costs
    kept = sorted(world.grouped_pods().released, key=choice.cost_of)[-10:]
    assert sum(pod.node_name == "spot" for pod in kept) == 7


def test_a_pod_keeps_the_cost_that_a_surge_has_given_it():
    world = Reviews()
    world.add(2, "spot")
    (moving, _), (sibling, _) = world.review()[0].costs

    world.patch(moving, documents.cheapest(moving))

    assert [pod.key for pod, _ in world.review()[0].costs] == [sibling.key]


def test_percentages_are_taken_of_the_listed_paths():
    world = Reviews(replicas=10, targetFilter={"replicasPathList": ["spec.replicas", "spec.replicas"]})
    world.arrive(15)
    assert world.split() == (14, 1)


def test_a_huge_ordinal_ranks_only_the_pods_that_exist():
    world = Reviews(kind="StatefulSet", replicas=2**31 - 1)
    gated = {"spec": {"schedulingGates": [{"name": names.GATE}]}}
    world.documents["web"] = objects.pod_document("web-2000000000", patch=gated)
    (revision,) = world.grouped_pods().revisions.values()

    (chosen,) = choice.choose(world.target, revision, (), {"uid-web-2000000000": None}, {})

    assert chosen.subset == "spot"
    assert world.review()[0].subsets.keys() == {"spot", "demand"}
    assert world.target.ranking.known <= horizon(1)


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"patch": {"metadata": {"labels": {"version": 1}}}}, "patch.metadata.labels: Expected `str"),
        ({"patch": {"metadata": {"labels": {"a b": "c"}}}}, "is not a legal label"),
        ({"patch": {"metadata": {"labels": {"app": None}}}}, "finds its pods"),
        ({"patch": {"metadata": {"labels": {"pod-template-hash": "x"}}}}, "finds its pods"),
        ({"patch": {"spec": ["x"]}}, "patch.spec: Expected `object`"),
        ({"patch": {"spec": {"containers": [{"image": "x"}]}}}, "containers.name"),
        ({"patch": {"spec": {"tolerations": [{"key": 1}]}}}, r"subsets\[spot\]"),
        ({"patch": {"metadata": {"annotations": {"a": "x" * 70_000}}}}, "larger than 64 KiB"),
    ],
)
def test_an_invalid_subset_is_named_with_its_field(given, complaint):
    with pytest.raises(SubsetFailure, match=complaint):
        Reviews(subset("spot", **given))


def test_a_patch_cannot_reach_a_pods_owners_or_finalizers():
    patch = {
        "metadata": {"ownerReferences": [], "finalizers": ["a/b"]},
        "spec": {"containers": [{"name": "x", "image": "y"}]},
    }
    world = Reviews(subset("spot", patch=patch))
    world.arrive(1)

    assert [path.partition("patch.")[2] for path in world.target.ignored] == [
        "metadata.ownerReferences",
        "metadata.finalizers",
        "spec.containers[x]",
    ]
    assert not world.documents["web-0"]["metadata"].keys() & {"ownerReferences", "finalizers"}
