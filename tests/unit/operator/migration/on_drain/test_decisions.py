"""Which jobs a marked node gets, and which it loses."""

import math

import pytest
from pydantic import ValidationError

from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.config.on_drain import OnDrainSettings
from berth_core.apis.podmigrationjob import jobs, names
from berth_core.kube import mergepatch
from berth_core.objects import nodes, pods
from berth_core.objects.records import timestamp
from berth_operator.migration.on_drain import decisions
from tests.support.objects import encoded, metadata, node_document, pod_document

NOW = 1_800_000_000.0
EVICTING = {"type": "Eviction", "status": "False", "reason": "Evicting"}


def node(**spec):
    return nodes.decode(encoded(node_document(patch={"spec": spec})))


def pod(**spec):
    return pods.decode(encoded(pod_document("web", node="n1", patch={"spec": spec})))


def job(**status):
    document = decisions.document(pod(), node(), MigrationSettings())
    stored = {"metadata": metadata("job") | {"creationTimestamp": timestamp(NOW)}, "status": status}
    return jobs.decode(encoded(mergepatch.apply(document, stored)))


@pytest.mark.parametrize(
    ("spec", "settings", "marked"),
    [
        ({"unschedulable": True}, {"taints": []}, True),
        ({"taints": [{"key": "ToBeDeletedByClusterAutoscaler", "value": "17", "effect": "NoSchedule"}]}, {}, True),
        ({"taints": [{"key": "DeletionCandidateOfClusterAutoscaler", "effect": "PreferNoSchedule"}]}, {}, False),
        ({"taints": [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]}, {"taints": ["patch"]}, False),
        ({"taints": [{"key": "patch", "effect": "NoSchedule"}]}, {"taints": ["patch"]}, True),
    ],
)
def test_a_cordon_or_a_listed_taint_marks_a_node(spec, settings, marked):
    assert decisions.is_marked(node(**spec), OnDrainSettings(**settings)) is marked


def test_a_taint_written_with_its_effect_is_refused():
    with pytest.raises(ValidationError, match="leave out its value and effect"):
        OnDrainSettings(taints=["karpenter.sh/disrupted:NoSchedule"])


def test_a_pod_that_tolerates_the_mark_is_left_to_the_drainer():
    both = pod(), pod(tolerations=[{"operator": "Exists"}])

    assert [decisions.is_wanted_off(each, node(unschedulable=True)) for each in both] == [True, False]


@pytest.mark.parametrize(
    ("status", "withdrawn"),
    [
        ({}, True),
        ({"phase": "Failed"}, True),
        ({"phase": "Running", "conditions": [EVICTING]}, False),
        ({"phase": "Succeeded"}, False),
    ],
)
def test_lifting_the_mark_withdraws_what_has_not_evicted(status, withdrawn):
    assert bool(decisions.decide([], [job(**status)], (), NOW).withdraw) is withdrawn


def test_a_failed_job_makes_way_for_another_after_a_while_but_an_aborted_one_stays():
    failed, later = job(phase="Failed"), NOW + decisions.RETRY_AFTER

    assert decisions.decide([pod()], [failed], (), NOW) == decisions.Steps(again_at=later)
    assert decisions.decide([pod()], [failed], (), later) == decisions.Steps(withdraw=[failed])
    assert [each.name for each in decisions.decide([pod()], [], (), later).start] == ["web"]
    assert decisions.decide([pod()], [job(phase="Aborted")], (), later) == decisions.Steps(again_at=math.inf)


@pytest.mark.parametrize(("allowed", "wait_before"), [(False, "Eviction"), (True, None)])
def test_an_emptydir_is_the_drainers_to_delete_unless_the_settings_allow_it(allowed, wait_before):
    scratch = pod(volumes=[{"name": "tmp", "emptyDir": {}}])

    document = decisions.document(scratch, node(), MigrationSettings(evict_local_storage_pods=allowed))

    assert document["metadata"]["annotations"].get(names.WAIT_BEFORE) == wait_before


def test_a_job_outlasts_a_slow_start_but_is_not_kept_for_long_once_it_has_succeeded():
    done = job(phase="Succeeded")

    assert job().ttl == 24 * 3600
    assert [decisions.decide([], [done], (), NOW + age).withdraw for age in (599, 600)] == [[], [done]]


def test_a_node_that_is_stuck_or_awaits_its_drainer_leaves_its_slot_to_another():
    assert decisions.takes_a_slot(job(phase="Running"), NOW + 599)
    assert not decisions.takes_a_slot(job(phase="Running"), NOW + 600)
    assert not decisions.takes_a_slot(job(phase="Running", reason="Gated"), NOW)
