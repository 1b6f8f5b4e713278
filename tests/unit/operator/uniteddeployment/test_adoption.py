"""What the controller decides on finding the workloads and revisions that others left."""

import asyncio
from dataclasses import replace
from types import SimpleNamespace

import msgspec
import pytest

from berth_core.apis.uniteddeployment import kinds, names
from berth_core.kube import mergepatch
from berth_core.kube.resources import CONTROLLER_REVISIONS, PODS, UNITED_DEPLOYMENTS
from berth_core.objects.records import timestamp
from berth_operator.framework.manager import Manager
from berth_operator.uniteddeployment.informers import UnitedDeploymentInformers
from berth_operator.uniteddeployment.plan import WorkloadAction
from berth_operator.uniteddeployment.planner import ReconcilePlanner
from berth_operator.uniteddeployment.template import revisions
from tests.support import kruise, objects
from tests.support.objects import encoded
from tests.support.united import manifest, pod_template, subset

TWO = [subset("a"), subset("b")]
STORE = manifest(2, TWO, kind=kinds.STATEFUL_SET)
THEIRS = "web-5d8f7c6b94"
IDLE = SimpleNamespace(track=lambda store: None, overlay=lambda uid, stored: stored)


class Stores:
    """The controller's stores, filled by hand. It also answers the controller's reads."""

    def __init__(self):
        self.live, self.events, self.memory = {}, [], {}
        cluster = Manager(self, IDLE, namespace="berth", scheduler_name="berth")
        self.planner = ReconcilePlanner(self, UnitedDeploymentInformers(cluster, lambda key: None))
        self.by_resource = {store.resource: store for store in cluster.stores}
        for cache in cluster.stores:
            cache.served = True

    async def get(self, resource, key):
        return self.live[resource, key]

    async def documents(self, *_, **__):
        return self.events

    def put(self, resource, document, name=None):
        name = name or document["metadata"]["name"]
        document = mergepatch.apply(document, {"metadata": objects.metadata(name, "default")})
        self.live[resource, f"default/{name}"] = document
        return self.by_resource[resource].get(self.by_resource[resource].put(msgspec.json.encode(document)))

    def left_by_openkruise(self, document, kind=kinds.DEPLOYMENT, *, with_revision=True):
        name = document["metadata"]["name"]
        revision = THEIRS.replace("web", name)
        if with_revision:
            self.put(CONTROLLER_REVISIONS, kruise.revision(document, kind, revision))
        for each in document["spec"]["topology"]["subsets"]:
            self.put(kind.resource, kruise.workload(document, kind, each, 1, revision), f"{name}-{each['name']}-x")
        return self

    def decide(self, document):
        """Stores the revision too, as the writer would."""
        united = self.put(UNITED_DEPLOYMENTS, document)
        self.snapshot, plan = asyncio.run(self.planner.plan(united, self.memory))
        self.memory = plan.memory
        if plan.history.existing is None:
            self.put(CONTROLLER_REVISIONS, revisions.document(united, plan.checked, plan.history))
        return plan


def pulling(policy, kind=kinds.STATEFUL_SET):
    [container] = pod_template()["spec"]["containers"]
    containers = [container | {"imagePullPolicy": policy}]
    return manifest(2, TWO, kind=kind, workload={"template": {"spec": {"containers": containers}}})


@pytest.mark.parametrize("with_revision", [True, False])
@pytest.mark.parametrize("kind", [kinds.DEPLOYMENT, kinds.STATEFUL_SET])
def test_the_manifest_as_it_was_written_restarts_no_pod(kind, with_revision):
    document = manifest(2, TWO, kind=kind)
    stores = Stores().left_by_openkruise(document, kind, with_revision=with_revision)

    for plan in (stores.decide(document), stores.decide(document)):
        assert (plan.history.name, [step.action for step in plan.steps]) == (THEIRS, [WorkloadAction.NONE] * 2)
        # Nor would a revert.
        assert plan.steps[0].rendering.has_pods_of(stores.live[kind.resource, "default/web-a-x"])


def test_a_pull_policy_that_is_spelt_out_counts():
    stores = Stores().left_by_openkruise(STORE, kinds.STATEFUL_SET)

    assert stores.decide(pulling("Always")).history.name == THEIRS
    assert stores.decide(pulling("IfNotPresent")).history.name != THEIRS


def test_dropping_always_is_a_change_unless_openkruise_would_put_it_back():
    own, deployments = Stores(), Stores().left_by_openkruise(pulling("Always", kinds.DEPLOYMENT))

    assert own.decide(pulling("Always")).history.name != own.decide(STORE).history.name
    assert deployments.decide(manifest(2, TWO)).history.name != THEIRS


def neighbour(subsets, **labels):
    labels = {"app": "web"} | labels
    template = {"metadata": {"labels": labels}, "spec": {"template": {"metadata": {"labels": labels}}}}
    patch = {"spec": {"selector": {"matchLabels": labels}, "template": {"deploymentTemplate": template}}}
    return manifest(len(subsets), subsets, name="web-canary", patch=patch)


@pytest.mark.parametrize(
    "other",
    [neighbour(TWO, track="canary"), neighbour([subset("c")]), neighbour(TWO)],
    ids=["a narrower selector", "other subsets", "a twin"],
)
def test_the_orphans_of_another_uniteddeployment_are_left_for_it(other):
    web = manifest(2, TWO)
    stores = Stores().left_by_openkruise(other).left_by_openkruise(web)

    for document in (web, other):
        plan, name = stores.decide(document), document["metadata"]["name"]

        own = {f"{name}-{each['name']}-x" for each in document["spec"]["topology"]["subsets"]}
        assert ({each.name for each in plan.orphans}, plan.surplus) == (own | {THEIRS.replace("web", name)}, [])


def test_a_new_subset_does_not_take_the_orphan_of_a_narrower_selector():
    plan = Stores().left_by_openkruise(neighbour(TWO, track="canary")).decide(manifest(2, TWO))

    assert (plan.orphans, [step.action for step in plan.steps]) == ([], [WorkloadAction.CREATE] * 2)


def test_a_uniteddeployment_that_comes_back_under_another_name_restarts_no_pod():
    stores = Stores().left_by_openkruise(manifest(2, TWO))

    plan = stores.decide(manifest(2, TWO, patch={"metadata": {"name": "shop"}}))

    assert (len(plan.orphans), [step.action for step in plan.steps]) == (3, [WorkloadAction.NONE] * 2)


def test_a_statefulset_does_not_inherit_a_name_with_a_dot():
    status = {"subsetStatuses": [{"name": "a", "workload": "web.v2-a-x"}]}

    plan = Stores().decide(manifest(1, TWO, name="web.v2", kind=kinds.STATEFUL_SET, patch={"status": status}))

    assert plan.steps[0].name == names.workload("web.v2", "a")


@pytest.mark.parametrize(("refused_at", "refusal"), [(999, ""), (1000, "exceeded quota")])
def test_a_refusal_is_over_once_a_pod_has_been_created_since(refused_at, refusal):
    stores = Stores().left_by_openkruise(STORE, kinds.STATEFUL_SET)
    stores.events = [{"lastTimestamp": timestamp(refused_at), "message": "exceeded quota"}]
    owner = {"kind": "StatefulSet", "name": "web-a-x", "uid": "uid-web-a-x", "controller": True}
    times = {"creationTimestamp": timestamp(1000), "deletionTimestamp": timestamp(2000)}
    leaving = {"metadata": times | {"labels": {names.SUBSET: "a"}, "ownerReferences": [owner]}}
    stores.by_resource[PODS].put(encoded(objects.pod_document("web-a-x-0", node="n1", patch=leaving)))
    stores.decide(STORE)
    stores.memory["a"] = replace(stores.memory["a"], asked_at=stores.memory["a"].asked_at - 60)

    plan = stores.decide(STORE)
    found = asyncio.run(stores.planner.refusals(stores.snapshot, plan))
    stores.memory["a"] = replace(stores.memory["a"], refusal=found["a"])

    assert stores.decide(STORE).steps[0].state.refusal == refusal
