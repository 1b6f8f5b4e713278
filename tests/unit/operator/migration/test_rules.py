"""The rules that the shared cases leave out, and what users may write in jobs and settings."""

import re

import pytest

from berth_core import configuration
from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.config.settings import Settings
from berth_core.apis.podmigrationjob import jobs, models, status
from berth_core.apis.podmigrationjob.models import JobCondition
from berth_core.apis.podmigrationjob.names import ADMISSION, EvictionCheck, JobReason, Mode
from berth_core.errors import BerthError
from berth_core.objects import durations, pods
from berth_core.objects.workloads import Workload
from berth_operator.migration import deadlines, modes
from berth_operator.moves import ordering
from berth_operator.moves.filters import Filters
from berth_operator.moves.limiters import Bucket, Rate
from tests.support.holds import OWN, hold, placeholder
from tests.support.objects import encoded, metadata, pod

OWNED = {"ownerReferences": [{"kind": "ReplicaSet", "uid": "web", "controller": True}]}
CRITICAL, LOCAL = {"priority": 2_000_000_000}, {"volumes": [{"hostPath": {}}]}
KOORDINATOR = """
migration:
  apiVersion: descheduler/v1alpha2
  kind: MigrationControllerArgs
  dryRun: false
  maxConcurrentReconciles: 1
  evictFailedBarePods: false
  evictAllBarePods: false
  evictLocalStoragePods: true
  evictSystemCriticalPods: false
  ignorePvcPods: false
  priorityThreshold: {value: 9000}
  labelSelector: {matchExpressions: [{key: tier, operator: NotIn, values: [db]}]}
  namespaces: {exclude: [kube-system]}
  nodeFit: true
  nodeSelector: pool=a
  maxMigratingGlobally: 0
  maxMigratingPerNode: 2
  maxMigratingPerNamespace: 5
  maxMigratingPerWorkload: 10%
  maxUnavailablePerWorkload: 3
  skipCheckExpectedReplicas: true
  skipEvictionGates: [NodeFit, PVC]
  objectLimiters:
    workload: {duration: 5m0s, maxMigrating: 10%, burst: 2}
    namespace: {duration: 0, maxMigrating: 3}
  defaultJobMode: EvictDirectly
  defaultJobTTL: 5m
  schedulerNames: [koord-scheduler]
  evictQPS: "10"
  evictBurst: 1
  evictionPolicy: SoftEviction
  defaultDeleteOptions: {gracePeriodSeconds: 5}
  arbitrationArgs: {enabled: true, interval: 500ms}
"""


def load(tmp_path, text):
    (tmp_path / "settings.yaml").write_text(text)
    return configuration.load(Settings, tmp_path / "settings.yaml", {}, {}).migration


def test_a_block_of_koordinators_settings_loads_unchanged(tmp_path):
    settings = load(tmp_path, KOORDINATOR)

    assert (settings.evict_qps, settings.max_migrating_per_workload) == (10, "10%")
    assert MigrationSettings.model_validate_json(settings.model_dump_json(by_alias=True)) == settings


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("skipEvictionGates: [Everything]", "'BarePods'"),
        ("namespaces: {include: [a], exclude: [b]}", "not both"),
        ("maxUnavailablePerWorkload: half", "percentage"),
        ("maxMigratingPerWorkload: -1", "whole number"),
        ("objectLimiters: {namespace: {maxMigrating: 10%}}", "integer"),
        ("defaultJobTTL: 300", "not a duration"),
        ("labelSelector: {app: web}", "matchLabels"),
        ("labelSelector: {matchExpressions: [{key: a, operator: Near}]}", "'Near'"),
        ("maxMigratingPerNodes: 1", "did you mean 'migration.maxMigratingPerNode'"),
    ],
)
def test_a_bad_setting_is_refused_with_its_fix(tmp_path, setting, words):
    with pytest.raises(BerthError, match=re.escape(words)):
        load(tmp_path, f"migration: {{{setting}}}")


@pytest.mark.parametrize(
    ("text", "seconds"), [("0", 0), ("0s", 0), ("1h30m", 5400), ("1.5h", 5400), (".5s", 0.5), ("+250ms", 0.25)]
)
def test_go_durations(text, seconds):
    assert durations.parse(text) == seconds


@pytest.mark.parametrize("text", ["", "5", "1d", "-5m", "5m ", "m", "1e3s", "\u0665m", "3000000h", "1s" * 99])
def test_what_is_no_duration(text):
    with pytest.raises(ValueError, match="not a duration"):
        durations.parse(text)


@pytest.mark.parametrize(("text", "cost"), [("7", 7), ("-7", -7), ("+5", 0), ("007", 0), ("x", 0), ("2147483648", 0)])
def test_costs(text, cost):
    key = "controller.kubernetes.io/pod-deletion-cost"
    assert ordering.cost(pod(patch={"metadata": {"annotations": {key: text}}}), key) == cost


def test_koordinators_labels_outrank_what_they_stand_for():
    labels = {
        "free": {"koordinator.sh/priority-class": "koord-free"},
        "be": {"koordinator.sh/qosClass": "BE"},
        "plain": {},
        "lse": {"koordinator.sh/qosClass": "LSE"},
    }
    victims = {name: pod(name, requests={"cpu": "1"}, patch={"metadata": {"labels": labels[name]}}) for name in labels}
    waiting = [
        ordering.Candidate(key=name, created=n, mode=Mode.EVICT_DIRECTLY, pod=each, workload=None)
        for n, (name, each) in enumerate(({"missing": None} | victims).items())
    ]

    assert [each.key for each in ordering.in_order(waiting, lambda _: 0)] == ["missing", *labels]


@pytest.mark.parametrize(
    ("patch", "base", "overrides", "gate"),
    [
        ({}, {}, {"evictAllBarePods": True}, "BarePods"),
        ({"status": {"phase": "Failed"}}, {}, {"evictFailedBarePods": True}, "BarePods"),
        ({"metadata": OWNED, "spec": CRITICAL}, {}, {"evictSystemCriticalPods": True}, "SystemCritical"),
        (
            {"metadata": OWNED},
            {"priorityThreshold": {"value": 0}},
            {"evictSystemCriticalPods": True},
            "PriorityThreshold",
        ),
        ({"metadata": OWNED, "spec": LOCAL}, {}, {"evictLocalStoragePods": True}, "LocalStorage"),
        (
            {"metadata": OWNED, "spec": {"volumes": [{"ephemeral": {}}]}},
            {"ignorePvcPods": True},
            {"ignorePvcPods": False},
            "PVC",
        ),
        ({"metadata": OWNED}, {"labelSelector": {"matchLabels": {"a": "b"}}}, {"labelSelector": {}}, "LabelSelector"),
        ({"metadata": OWNED}, {"namespaces": {"include": ["a"]}}, {"namespaces": {}}, "Namespaces"),
        (
            {"metadata": OWNED},
            {"maxMigratingPerWorkload": "100%"},
            {"skipCheckExpectedReplicas": True},
            "ExpectedReplicas",
        ),
    ],
)
def test_each_refusal_yields_to_its_setting_and_its_gate_alone(patch, base, overrides, gate):
    def refusal(**more):
        filters = Filters(MigrationSettings.model_validate(base | more), OWN)
        return filters.refusal(
            pod(node="n1", patch=patch), Workload(uid="web", title="web", replicas=5), Mode.EVICT_DIRECTLY
        )

    others = [each for each in EvictionCheck if each not in (gate, EvictionCheck.SYSTEM_CRITICAL)]
    annotation_helps = gate not in ("PriorityThreshold", "PVC", "LabelSelector", "Namespaces")
    assert ("descheduler.alpha.kubernetes.io/evict" in refusal(skipEvictionGates=others)) is annotation_helps
    assert refusal(skipEvictionGates=[gate]) is refusal(**overrides) is None


@pytest.mark.parametrize("annotation", [{"kubernetes.io/config.mirror": "x"}, {"kubernetes.io/config.source": "file"}])
def test_no_gate_lets_a_nodes_own_pod_move(annotation):
    filters = Filters(MigrationSettings(skip_eviction_gates=tuple(EvictionCheck)), OWN)

    assert "belongs to its node" in filters.refusal(
        pod(patch={"metadata": {"annotations": annotation}}), None, Mode.EVICT_DIRECTLY
    )


def test_no_room_is_held_for_a_bare_pod_even_if_it_is_forced():
    forced = pod(node="n1", patch={"metadata": {"annotations": {"descheduler.alpha.kubernetes.io/evict": ""}}})
    filters = Filters(MigrationSettings(), OWN)

    assert "EvictDirectly" in filters.refusal(forced, None, Mode.RESERVATION_FIRST)
    assert filters.refusal(forced, None, Mode.EVICT_DIRECTLY) is None
    assert re.search("evictAllBarePods.*EvictDirectly", filters.refusal(pod(node="n1"), None, Mode.RESERVATION_FIRST))


@pytest.mark.parametrize(("namespace", "refused"), [(OWN, True), ("tenant", False)])
def test_only_a_pod_in_berths_namespace_is_a_placeholder(namespace, refused):
    lookalike = pods.decode(encoded(placeholder(hold(), namespace=namespace)))

    refusal = Filters(MigrationSettings(evict_all_bare_pods=True), OWN).refusal(lookalike, None, Mode.EVICT_DIRECTLY)

    assert refusal == ("the pod holds room for another migration: abort that job instead" if refused else None)


def test_every_mode_has_a_strategy():
    assert set(modes.STRATEGIES) == set(Mode) - {Mode.AUTO}


@pytest.mark.parametrize(
    ("spec", "field", "words", "seconds"),
    [
        ({}, "ttl", "Absent or 0 means 30m", 1800),
        ({"ttl": "0"}, "ttl", "Absent or 0 means 30m", 1800),
        ({"ttl": "10m", "paused": True}, "paused", "fails 5m after its ttl", 900),
        ({"paused": True}, "paused", "at 30m with none", 1800),
    ],
)
def test_a_job_times_out_when_the_crd_says(spec, field, words, seconds):
    job = jobs.decode(encoded({"metadata": metadata("move"), "spec": spec}))
    schema = models.definition()["spec"]["versions"][0]["schema"]["openAPIV3Schema"]

    assert words in schema["properties"]["spec"]["properties"][field]["description"]
    assert deadlines.expiry(job) - job.created == seconds


def test_an_edited_admission_annotation_is_no_admission():
    granted = jobs.JobAdmission("default/a", "uid-a", Mode.EVICT_DIRECTLY, "n1", "web")
    vouching = {
        "phase": "Running",
        "conditions": [{"type": "Arbitration", "status": "True", "message": granted.message()}],
    }

    def running(text, pod_name):
        spec = {"podRef": {"namespace": "default", "name": pod_name}}
        document = {"metadata": metadata("job", annotations={ADMISSION: text}), "spec": spec, "status": vouching}
        return jobs.decode(encoded(document)).running

    assert running(granted.text(), "a")
    assert not running(granted.text().replace("/a", "/b").replace("-a", "-b"), "b")
    assert not running(granted.text().replace("n1", ""), "a")


def test_a_changed_condition_leads_the_status_unless_it_is_reservation_bound():
    evicting = status.with_condition({}, JobCondition.of("Eviction", False, "Evicting", "now"), 10)
    bound = status.with_condition(evicting, JobCondition.of("ReservationBound", True, "", ""), 20)
    complete = status.with_condition(bound, JobCondition.of("Eviction", True, "EvictComplete", ""), 30)

    assert status.with_condition(evicting, JobCondition.of("Eviction", False, "Evicting", "now"), 99) is evicting
    assert (bound["status"], bound["reason"], complete.get("message")) == ("Eviction", "Evicting", None)
    times = status.condition(complete, "Eviction")
    assert (times.probed_at, times.since) == (10, 30)


def test_a_condition_is_stored_without_empty_fields_and_beside_those_of_others():
    foreign = {"type": "Audited", "status": "Unknown", "by": "me"}
    at = "1970-01-01T00:00:10Z"

    stored = status.with_condition({"conditions": [foreign]}, JobCondition.of("PodScheduled", True), 10)

    ours = {"type": "PodScheduled", "status": "True", "lastProbeTime": at, "lastTransitionTime": at}
    assert stored == {"status": "PodScheduled", "conditions": [foreign, ours]}


@pytest.mark.parametrize("moment", ["0000-01-01T00:00:00Z", "2026-01-01t00:00:00z"])
def test_a_time_that_python_cannot_read_counts_as_none(moment):
    times = {"lastProbeTime": moment, "lastTransitionTime": moment}
    listed = [{"type": "Eviction", "status": "False", "reason": "Evicting"} | times, {"type": 7}]
    job = jobs.decode(encoded({"metadata": metadata("job"), "status": {"conditions": listed}}))

    assert (job.eviction_began, job.evicted_at, [each.since for each in job.conditions]) == (True, 0, [0, 0])


def test_a_timeout_names_what_was_awaited_and_not_what_came_true_last():
    stored = status.with_condition({}, JobCondition.of("BoundPodReady", False, "WaitForBoundPodReady", "not ready"), 0)
    stored = status.with_condition(stored, JobCondition.of("Eviction", True, JobReason.EVICT_COMPLETE, "gone"), 1)
    job = jobs.decode(encoded({"metadata": metadata("job"), "spec": {"ttl": "1m"}, "status": stored}))

    assert deadlines.timeout(job).message == "the TTL ran out, after the eviction (WaitForBoundPodReady: not ready)"


def test_a_bucket_keeps_its_rate_over_a_long_run():
    bucket, rate, now, times = Bucket(), Rate(interval=10, burst=3), 1000.0, []
    for job in range(200):
        now += bucket.wait(rate, now)
        bucket.spend(str(job), now)
        times.append(now)

    assert times == [1000, 1000, *range(1000, 2980, 10)]
