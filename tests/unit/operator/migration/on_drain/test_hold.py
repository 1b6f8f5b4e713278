"""When the hold on an autoscaler's eviction ends."""

import asyncio
import math
from types import SimpleNamespace

import pytest
from pydantic import ValidationError

from berth_core.apis import eviction_hold
from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.config.on_drain import CLUSTER_AUTOSCALER_TAINT, KARPENTER_TAINT, OPT_IN, OnDrainSettings
from berth_core.apis.podmigrationjob import jobs, names
from berth_core.apis.workloadspread.names import DELETION_COST
from berth_core.kube import mergepatch
from berth_core.objects import nodeclaims
from berth_core.objects.records import timestamp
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

    assert decisions.is_reclaimed(found, [nodeclaims.decode(encoded(hour_old | claim))]) is reclaimed


def test_a_reclaimed_nodes_pods_surge_all_at_once():
    document = decisions.document(objects.pod(node="n1"), objects.node(), MigrationSettings(), reclaimed=True)

    assert jobs.decode(encoded(document)).intent.node_going


def test_the_holds_own_annotation_protects_no_pod_from_berth_and_a_users_does():
    marked = objects.pod(patch=hold_rules.labelling(objects.pod(), eviction_hold.SURGING))
    users = objects.pod(patch={"metadata": {"annotations": {names.DO_NOT_DISRUPT: "true"}}})

    assert [protections.mark(pod, NOW) for pod in (marked, users)] == [None, names.DO_NOT_DISRUPT]
    assert "annotations" not in hold_rules.labelling(users, eviction_hold.ALLOWED)["metadata"]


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
        ({"enabled": False}, {"metadata": {"labels": {eviction_hold.LABEL: "surging"}}}, [None], [None]),
        ({}, {"metadata": {"annotations": {DELETION_COST: "-2000000"}}}, ["surging"], ["surging", "allowed"]),
        ({"autoscalerAccounts": []}, {}, [], []),
    ],
)
async def test_a_pod_that_gets_no_job_is_let_go(on_drain, pod, at_first, in_the_end):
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
        ("nodes", objects.node_document(patch=tainted())),
        ("deployments", {"metadata": metadata("web", "default", uid="Deployment-web"), "spec": surging}),
        ("replicasets", {"metadata": replica_set, "spec": {"replicas": 1}}),
        ("pods", objects.pod_document(node="n1", patch=mergepatch.apply(own, pod))),
    ):
        stores[plural].put(encoded(document))
    written.pods, written.pod = cluster.pods, document

    running = asyncio.create_task(cluster.lead())
    await asyncio.sleep(599)
    first = list(written.labels)
    await asyncio.sleep(2)
    running.cancel()

    assert (first, written.labels) == (at_first, in_the_end)
