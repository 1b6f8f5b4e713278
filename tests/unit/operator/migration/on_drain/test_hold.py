"""When the hold on an autoscaler's eviction ends."""

import asyncio
import math
from types import SimpleNamespace

import pytest
from msgspec import structs
from pydantic import ValidationError

from berth_core.apis import eviction_hold
from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.config.on_drain import CLUSTER_AUTOSCALER_TAINT, KARPENTER_TAINT, OPT_IN, OnDrainSettings
from berth_core.apis.podmigrationjob import drains, jobs, names
from berth_core.apis.workloadspread.names import DELETION_COST
from berth_core.kube import mergepatch
from berth_core.objects import nodeclaims
from berth_core.objects.records import timestamp
from berth_operator.framework import retirements
from berth_operator.framework.manager import Manager
from berth_operator.migration.on_drain import decisions, hold_rules
from berth_operator.migration.on_drain.controller import OnDrainController
from berth_operator.migration.on_drain.hold_labels import HoldLabels
from berth_operator.moves import protections
from tests.support import objects
from tests.support.migration_workloads import READY, owned_by
from tests.support.objects import encoded, metadata

NOW = 1_800_000_000.0
STANDS_IN = [{"type": "Surge", "status": "True"}]
WAITS = {"metadata": {"annotations": {names.WAIT_BEFORE: "Eviction"}}}
DELETED = {"metadata": {"deletionTimestamp": timestamp(NOW)}}


def tainted(key=KARPENTER_TAINT):
    return {"spec": {"taints": [{"key": key, "effect": "NoSchedule"}]}}


def labelled(value):
    return {"metadata": {"labels": {eviction_hold.LABEL: value}}}


def job(patch):
    document = decisions.document(objects.pod(node="n1"), objects.node(), MigrationSettings())
    stored = mergepatch.apply(document, {"metadata": metadata("job", creationTimestamp=timestamp(NOW))})
    return jobs.decode(encoded(mergepatch.apply(stored, patch)))


@pytest.mark.parametrize(
    ("patch", "taint", "reclaimed", "seconds"),
    [
        ({}, KARPENTER_TAINT, False, 600),
        ({}, KARPENTER_TAINT, True, 60),
        ({}, CLUSTER_AUTOSCALER_TAINT, False, 600),
        (WAITS, KARPENTER_TAINT, False, 600),
        (WAITS, CLUSTER_AUTOSCALER_TAINT, False, 90),
        ({"spec": {"mode": "Auto"}}, KARPENTER_TAINT, False, 600),
        ({"status": {"reason": "FailedEvict"}}, KARPENTER_TAINT, False, 600),
        ({"status": {"reason": "FailedEvict", "conditions": STANDS_IN}}, KARPENTER_TAINT, False, -math.inf),
        ({"status": {"reason": "Gated"}}, KARPENTER_TAINT, False, -math.inf),
        ({"status": {"reason": "DryRun"}}, KARPENTER_TAINT, False, -math.inf),
        ({"spec": {"paused": True}}, KARPENTER_TAINT, False, -math.inf),
        ({"spec": {"mode": "ReservationFirst"}}, KARPENTER_TAINT, False, -math.inf),
    ],
)
def test_a_pod_is_held_only_while_that_can_gain_it_a_replacement(patch, taint, reclaimed, seconds):
    node = objects.node(patch=tainted(taint))

    assert hold_rules.held_until(job(patch), node, OnDrainSettings(), reclaimed=reclaimed) == NOW + seconds


@pytest.mark.parametrize(
    ("capacity", "node", "claim", "reclaimed"),
    [
        ("spot", DELETED, {}, True),
        ("spot", DELETED, {"spec": {"expireAfter": "2h"}}, True),
        ("spot", DELETED, {"spec": {"expireAfter": "1h"}}, False),
        ("spot", DELETED, {"status": {"conditions": [{"type": "DisruptionReason", "status": "True"}]}}, False),
        ("spot", {}, {}, False),
        ("on-demand", DELETED, {}, False),
    ],
)
def test_a_spot_node_that_karpenter_deletes_for_no_reason_of_its_own_is_reclaimed(capacity, node, claim, reclaimed):
    hour_old = {"metadata": metadata("claim", creationTimestamp=timestamp(NOW - 3600)) | DELETED["metadata"]}
    found = objects.node(labels={"karpenter.sh/capacity-type": capacity}, patch=node)

    retired = retirements.is_retired(found, [nodeclaims.decode(encoded(hour_old | claim))])

    assert decisions.is_reclaimed(found, retired=retired) is reclaimed


def test_a_job_that_follows_another_does_not_prolong_the_hold():
    node = objects.node(patch=tainted())

    assert hold_rules.held_until(job({}), node, OnDrainSettings(), reclaimed=True, since=NOW - 50) == NOW + 10


@pytest.mark.parametrize(
    ("sibling", "cordoned", "seconds"),
    [
        ({"phase": "Running"}, False, 90),
        ({"phase": "Failed", "nodeName": "n2"}, False, 90),
        ({"phase": "Running", "nodeName": "n2"}, False, 600),
        ({"phase": "Succeeded", "nodeName": "n2"}, False, 600),
        ({"phase": "Running"}, True, 600),
    ],
)
def test_a_node_whose_replacements_find_no_room_is_let_go_before_cluster_autoscaler_gives_up(
    sibling, cordoned, seconds
):
    node = objects.node(
        patch=mergepatch.apply(tainted(CLUSTER_AUTOSCALER_TAINT), {"spec": {"unschedulable": cordoned}})
    )
    outlasting = {"metadata": {"annotations": {drains.OUTLASTS_MARK: "true"}}}
    admission = jobs.JobAdmission("default/web", "uid-web", names.Mode.SURGE_FIRST)
    ours = [job(outlasting | {"status": status}) for status in ({"phase": "Running"}, sibling)]
    ours = [structs.replace(each, admission=admission) for each in ours]

    stalled = decisions.is_stalled(node, ours)

    assert hold_rules.held_until(ours[0], node, OnDrainSettings(), reclaimed=False, stalled=stalled) == NOW + seconds


def test_a_reclaimed_nodes_pods_surge_all_at_once():
    document = decisions.document(objects.pod(node="n1"), objects.node(), MigrationSettings(), reclaimed=True)

    assert jobs.decode(encoded(document)).intent.node_going


def test_the_holds_own_annotation_protects_no_pod_from_berth_and_a_users_does():
    marked = objects.pod(patch=hold_rules.labelling(objects.pod(), eviction_hold.SURGING))
    users = objects.pod(patch={"metadata": {"annotations": {names.DO_NOT_DISRUPT: "true"}}})

    assert [protections.mark(pod, NOW) for pod in (marked, users)] == [None, names.DO_NOT_DISRUPT]
    assert names.DO_NOT_DISRUPT not in hold_rules.labelling(users, eviction_hold.ALLOWED)["metadata"]["annotations"]


def test_an_account_cannot_break_out_of_the_policys_expression():
    with pytest.raises(ValidationError, match="autoscalerAccounts"):
        OnDrainSettings.model_validate({"autoscalerAccounts": ['a"] || true']})


class Writes:
    """A dispatcher that applies the patches of one pod, and loses every job."""

    def __init__(self):
        self.labels = []

    def track(self, _):
        pass

    def submit(self, write):
        if write.resource.plural == "pods":
            self.labels.append(write.body["metadata"]["labels"][eviction_hold.LABEL])
            self.pod = mergepatch.apply(self.pod, write.body | {"metadata": write.body["metadata"] | metadata("web")})
            self.pods.put(encoded(self.pod))
            return asyncio.sleep(0, SimpleNamespace(gone=True))
        return asyncio.sleep(math.inf) if write.resource.plural != "events" else None


@pytest.mark.looptime
@pytest.mark.parametrize(
    ("on_drain", "pod", "at_first", "in_the_end"),
    [
        ({}, {}, [], ["allowed"]),
        ({"taints": []}, {}, ["allowed"], ["allowed"]),
        ({}, {"spec": {"tolerations": [{"operator": "Exists"}]}}, ["allowed"], ["allowed"]),
        ({"enabled": False}, hold_rules.labelling(objects.pod(), "surging"), [None], [None]),
        ({"enabled": False}, labelled("allowed"), [], []),
        ({}, labelled("allowed"), [], []),
        ({}, labelled("never"), [], ["allowed"]),
        ({"autoscalerAccounts": []}, {}, [], []),
    ],
)
async def test_a_pod_that_gets_no_job_is_let_go(on_drain, pod, at_first, in_the_end):
    assert await labels_written(on_drain, pod, tainted()) == (at_first, in_the_end)


@pytest.mark.looptime
async def test_a_pod_that_its_united_deployment_replaces_gets_no_job_only_after_a_notice():
    to_go = {"metadata": {"annotations": {DELETION_COST: "-2000000"}}}

    assert await labels_written({}, to_go, tainted() | DELETED) == (["surging"], ["surging", "allowed"])
    assert await labels_written({}, to_go, tainted()) == ([], ["allowed"])


@pytest.mark.looptime
async def test_the_pods_of_a_node_that_is_deleted_under_an_unknown_taint_are_let_go():
    assert await labels_written({}, {}, tainted("karpenter.sh/disruption") | DELETED) == (["allowed"], ["allowed"])


@pytest.mark.looptime
async def test_a_node_that_is_deleted_just_before_its_taint_is_held_throughout():
    assert await labels_written({}, {}, DELETED, later=tainted() | DELETED, after=1) == ([], ["allowed"])


@pytest.mark.looptime
async def test_the_time_under_a_cordon_does_not_shorten_the_hold():
    assert await labels_written({}, {}, {"spec": {"unschedulable": True}}, later=tainted()) == ([], [])


async def labels_written(on_drain, pod, node, later=None, after=300):
    """The label's values, just before and just after `maxHoldSeconds`. The node becomes `later` in between."""
    written, clock = Writes(), asyncio.get_running_loop().time
    settings = MigrationSettings.model_validate({"onDrain": {"enabled": True} | on_drain})
    cluster = Manager(None, written, namespace="berth", scheduler_name="berth", now=clock, clock=clock)
    surges = OnDrainController(cluster, settings, [KARPENTER_TAINT])
    HoldLabels(cluster, settings.on_drain, surges if settings.holds_evictions else None)
    stores = {store.resource.plural: store for store in cluster.stores}
    surging = {"replicas": 1, "strategy": {"rollingUpdate": {"maxSurge": 1}}}
    replica_set = metadata("web", "default", uid="ReplicaSet-web") | owned_by("Deployment", "web")["metadata"]
    own = mergepatch.apply(READY | owned_by("ReplicaSet", "web"), {"metadata": {"labels": {"pod-template-hash": "1"}}})
    for plural, document in (
        ("namespaces", {"metadata": metadata("default", labels={OPT_IN: "enabled"})}),
        ("nodes", objects.node_document(patch=node)),
        ("deployments", {"metadata": metadata("web", "default", uid="Deployment-web"), "spec": surging}),
        ("replicasets", {"metadata": replica_set, "spec": {"replicas": 1}}),
        ("pods", objects.pod_document(node="n1", patch=mergepatch.apply(own, pod))),
    ):
        stores[plural].put(encoded(document))
    written.pods, written.pod = cluster.pods, document

    running = asyncio.create_task(cluster.lead())
    await asyncio.sleep(after)
    stores["nodes"].put(encoded(objects.node_document(patch=later or node)))
    await asyncio.sleep(599 - after)
    first = list(written.labels)
    await asyncio.sleep(2)
    running.cancel()
    return first, written.labels
