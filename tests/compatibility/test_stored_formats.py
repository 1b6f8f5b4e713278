"""What Berth stores in a cluster, against the text that each pinned release wrote: see stored_formats.json.

Objects outlive an upgrade. If one of these fails, change the code back, not the text. What only a running process
writes (tolerations, the Lease, ConfigMaps, the field manager) is pinned in test_upgrade.py.
"""

import json
from collections import ChainMap

import msgspec
import pytest

from berth_cli.migration import job_requests
from berth_core.apis import reservation
from berth_core.apis.config import defrag as defrag_settings
from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.podmigrationjob import jobs, names, plans
from berth_core.apis.podmigrationjob.intent import Intent, Origin
from berth_core.apis.taints import DEFRAGMENTING, RESERVED
from berth_core.apis.uniteddeployment import kinds, records
from berth_core.apis.uniteddeployment import names as united_names
from berth_core.ledger import assumed_pods, samples
from berth_core.numa import attributes, encoding, fingerprint, holdings, machine, residents
from berth_core.objects.records import Record
from berth_core.podspec import Role
from berth_extender import nominator, scheduler_config
from berth_operator.migration.modes.reservation import placeholder
from berth_operator.moves import policies
from berth_operator.uniteddeployment.template import checked_spec, rendering, revisions
from berth_sandbox.nodes import records as simulated
from tests.compatibility import surface
from tests.compatibility.releases import RELEASES, recorded
from tests.support import objects

DRAIN = Intent(Origin.DRAIN)
FORMATS = {release: recorded(release, "stored_formats") for release in RELEASES}
RELEASED = ChainMap(*FORMATS.values())
"""The newest form of each format, which is the one to write. A release records only those that it adds or changes."""
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
POOL = {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["a"]}]}
SELECTOR = {"matchLabels": {"app": "db"}, "matchExpressions": [{"key": "tier", "operator": "Exists"}]}
TERM = {"topologyKey": "zone", "labelSelector": SELECTOR, "namespaces": ["shop"], "namespaceSelector": {}}
VICTIM = {
    "metadata": {
        "namespace": "shop",
        "labels": {"app": "db"},
        "ownerReferences": [{"kind": "StatefulSet", "name": "db", "uid": "uid-db", "controller": True}],
    },
    "spec": {
        "affinity": {
            "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [POOL]}},
            "podAffinity": {REQUIRED: [TERM]},
            "podAntiAffinity": {REQUIRED: [TERM | {"topologyKey": "rack"}]},
        },
        "topologySpreadConstraints": [
            {
                "topologyKey": "zone",
                "maxSkew": 2,
                "whenUnsatisfiable": "DoNotSchedule",
                "labelSelector": SELECTOR,
                "minDomains": 3,
                "nodeAffinityPolicy": "Ignore",
                "nodeTaintsPolicy": "Honor",
                "matchLabelKeys": ["app"],
            }
        ],
    },
}
JOB = Record(key="move", uid="uid-job", version=1)


def plain(value):
    """The value as the API server receives it."""
    return json.loads(msgspec.json.encode(value))


def victim():
    return objects.pod("db-0", node="a", requests={"cpu": "2"}, patch=VICTIM)


def annotated(key, text, name="web", namespace="berth"):
    return objects.pod(name, patch={"metadata": {"namespace": namespace, "annotations": {key: text}}})


def job(name="move", annotations=None, conditions=(), labels=None):
    document = {
        "metadata": objects.metadata(name, annotations=annotations or {}, labels=labels or {}),
        "spec": {"podRef": {"namespace": "shop", "name": "db-0"}},
        "status": {"phase": "Running", "conditions": list(conditions)},
    }
    return jobs.decode(objects.encoded(document))


@pytest.mark.parametrize(
    ("today", "released"),
    [
        (reservation.CLAIM, "berth.dev/claim"),
        (assumed_pods.BOUND_ON_VERSION, "berth.dev/topology-version"),
        (nominator.WAKEUPS, "berth.dev/wakeups"),
        (plans.OUTCOME, "berth.dev/defrag-outcome"),
        (plans.IN_VAIN, "berth.dev/defrag-in-vain"),
        (f"{plans.OPT_IN}={plans.ENABLED}", "berth.dev/defrag=enabled"),
        (names.ADMISSION, "berth.dev/admission"),
        (names.ABORT, "berth.dev/abort"),
        (names.PASSED, "descheduler.koordinator.sh/passed-arbitration"),
        (names.EVICTION_COST, "scheduling.koordinator.sh/eviction-cost"),
        (united_names.RESERVED, "apps.kruise.io/united-deployment-reserved-pod"),
        (united_names.RESTARTED, "kubectl.kubernetes.io/restartedAt"),
        (attributes.FINGERPRINT_ANNOTATION, "topology.node.k8s.io/fingerprint"),
        (residents.OMITTED, "podHoldingsOmitted"),
        (simulated.SIMULATED, "berth.dev/simulated"),
        (simulated.READY_AFTER, "berth.dev/simulated-ready-after"),
        (simulated.DELETE_AFTER, "berth.dev/simulated-delete-after"),
        (simulated.TOPOLOGY, "berth.dev/simulated-topology"),
        (simulated.TOPOLOGY_FROZEN, "berth.dev/simulated-topology-frozen"),
        (simulated.EXIT_CODE, "berth.dev/simulated-exit-code"),
        (simulated.LOST, "berth.dev/simulated-lost"),
        (simulated.NOTICED_AFTER, "berth.dev/simulated-noticed-after"),
        (scheduler_config.lease_name("berth"), "berth-scheduler"),
        (scheduler_config.lease_name("numa"), "berth-scheduler-numa"),
    ],
)
def test_a_key_or_name_keeps_its_spelling(today, released):
    assert today == released


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("job modes", names.Mode),
        ("job phases", names.Phase),
        ("job reasons", names.JobReason),
        ("eviction gates", names.EvictionCheck),
        ("eviction policies", names.EvictPolicy),
        ("steps to wait before", names.WaitPoint),
        ("defrag outcomes", plans.PlanOutcome),
    ],
)
@pytest.mark.parametrize("release", RELEASES)
def test_no_stored_word_is_lost(release, name, words):
    assert set(FORMATS[release][name]) - set(words) == set()


@pytest.mark.parametrize("name", ["keys", "status words"])
def test_every_released_key_and_status_word_is_still_spelt_in_the_code(name):
    """A weaker check than reading a stored object, but it covers those too that only a fault or a race writes."""
    assert set(RELEASED[name]) - surface.words() == set()


def test_a_placeholder_and_its_hold_are_written_as_released():
    spec = objects.pod_document("db-0", node="a", requests={"cpu": "2"}, patch=VICTIM)["spec"]
    settings = MigrationSettings().reservation
    hold = placeholder.reservation_for(
        JOB, victim(), spec, reservation.Watermark(1767225600, ("uid-db-0", "uid-db-1")), settings
    )
    claimed = msgspec.structs.replace(hold, claimant="shop/db-0", claimant_uid="uid-new")

    built = placeholder.build(JOB, claimed, spec, [], settings, namespace="berth", scheduler_name="berth", target="b")

    assert plain(built) == RELEASED["placeholder"]
    for release, expected in (("v1", msgspec.structs.replace(claimed, controller=None)), ("v2", claimed)):
        stored = objects.pod("hold-uid-job", patch={"metadata": FORMATS[release]["placeholder"]["metadata"]})
        assert reservation.reservation_of(stored, "berth") == expected


def test_a_hold_leaves_its_defaults_out():
    text = '{"jobUid":"j","victim":"shop/web","victimUid":"v","patience":60.0}'
    hold = reservation.Reservation(job_uid="j", victim="shop/web", victim_uid="v", patience=60.0)

    assert reservation.encode(hold) == RELEASED["bare hold"]
    for stored in (text, RELEASED["bare hold"]):
        assert reservation.reservation_of(annotated("berth.dev/hold", stored, "hold-j"), "berth") == hold


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("a", '{"jobUid":"j","source":"a","target":"b","patience":60.0}'),
        ("", '{"jobUid":"j","target":"b","patience":60.0}'),
    ],
)
def test_a_claim_is_written_and_read_as_released(source, text):
    claim = reservation.Claim(job_uid="j", source=source, target="b", patience=60.0)

    assert reservation.encode(claim) == text
    assert reservation.claim_of(annotated("berth.dev/claim", text)) == claim


@pytest.mark.parametrize(
    ("owner", "key"), [(RESERVED, "berth.dev/reserved"), (DEFRAGMENTING, "berth.dev/defragmenting")]
)
def test_a_temporary_taint_is_written_and_read_as_released(owner, key):
    taint = {"key": key, "value": "uid-1", "effect": "NoSchedule"}

    assert plain(owner.taint("uid-1")) == taint
    assert owner.owner(objects.node(patch={"spec": {"taints": [taint]}})) == "uid-1"


@pytest.mark.parametrize(
    ("name", "admission"),
    [
        ("admission", jobs.JobAdmission("shop/db-0", "uid-db-0", names.Mode.RESERVATION_FIRST, "a", "uid-db")),
        ("bare admission", jobs.JobAdmission("shop/db-0", "uid-db-0", names.Mode.EVICT_DIRECTLY)),
    ],
)
def test_an_admission_and_its_digest_are_written_and_read_as_released(name, admission):
    assert {"text": admission.text(), "message": admission.message()} == RELEASED[name]

    text = RELEASED[name]["text"]
    vouching = [{"type": "Arbitration", "status": "True", "message": RELEASED[name]["message"]}]
    assert job(annotations={"berth.dev/admission": text}, conditions=vouching).admission == admission
    assert job(annotations={"berth.dev/admission": text + " "}, conditions=vouching).admission is None


def test_a_defragmentation_plan_is_written_and_read_as_released():
    moves = (plans.PlannedMove("shop/db-0", "uid-db-0", "b"), plans.PlannedMove("shop/db-1", "uid-db-1", "c"))
    plan = plans.DefragPlan("defrag-0a1b2c3d", "ml/trainer", "uid-trainer", "a", moves)

    documents = plain(plan.documents("5m"))
    assert {each["metadata"]["annotations"].pop(names.ORIGIN) for each in documents} == {"Manual"}
    assert documents == RELEASED["defrag jobs"]
    stored = [job(**document["metadata"]) for document in RELEASED["defrag jobs"]]
    assert [(plans.of(each), each.group) for each in stored] == [(plan, ("defrag-0a1b2c3d", 2))] * 2


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("migrate job", {"mode": None}),
        ("drain job", {"mode": "EvictDirectly", "grace_period": 5, "ignore_rate_limits": True, "intent": DRAIN}),
    ],
)
def test_the_command_line_writes_jobs_as_released(name, options):
    document = plain(job_requests.MoveOptions(ttl="5m", **options).document(victim()))
    document["metadata"]["name"] = document["metadata"]["name"][:-8]  # the rest is random
    if name == "migrate job":  # a job with no origin no longer counts as a person's
        assert document["metadata"]["annotations"].pop(names.ORIGIN) == "Manual"

    assert document == RELEASED[name]


def test_a_soft_eviction_is_written_and_recognised_as_released():
    evicting = job(
        labels={"koordinator.sh/evict-policy": "SoftEviction"},
        annotations={"koordinator.sh/evict-trigger": "berth drain", "koordinator.sh/evict-reason": "repairs"},
        conditions=[{"type": "Eviction", "reason": "Evicting", "lastProbeTime": "2026-01-01T00:00:07Z"}],
    )

    assert plain(policies.removal(MigrationSettings(), evicting, victim()).body) == RELEASED["soft eviction"]
    assert policies.asked_softly(evicting, objects.pod(patch=RELEASED["soft eviction"]))


@pytest.mark.parametrize(
    ("name", "model"), [("migration.json", MigrationSettings), ("defrag.json", defrag_settings.Published)]
)
@pytest.mark.parametrize("release", RELEASES)
def test_published_settings_are_read_whole(release, name, model):
    text = FORMATS[release][name]

    read = model.model_validate_json(text)

    assert json.loads(read.model_dump_json(by_alias=True, exclude_unset=True)) == json.loads(text)


@pytest.mark.parametrize(
    "field", ["deploymentTemplate", "statefulSetTemplate", "advancedStatefulSetTemplate", "cloneSetTemplate"]
)
def test_workloads_revisions_and_their_digests_are_as_released(field):
    container = {
        "name": "app",
        "image": "app:1",
        "args": ["a<b && c>é"],
        "imagePullPolicy": "IfNotPresent",
        "ports": [{"containerPort": 80, "protocol": "TCP"}],
        "resources": {"requests": {"cpu": "500m", "memory": "1Gi"}},
    }
    labelled = {"metadata": {"labels": {"app": "web"}}}
    subset = {
        "name": "a",
        "nodeSelectorTerm": POOL,
        "tolerations": [{"key": "spot", "operator": "Exists"}],
        "patch": {"spec": {"priorityClassName": "low"}, "metadata": {"labels": {"pool": "a"}}},
    }
    spec = {
        "replicas": 3,
        "selector": {"matchLabels": {"app": "web"}},
        "template": {field: labelled | {"spec": {"template": labelled | {"spec": {"containers": [container]}}}}},
        "topology": {"subsets": [subset]},
    }
    owner, kind = Record(key="shop/web", uid="uid-web", version=1), kinds.BY_FIELD[field]
    wanted = checked_spec.read(objects.encoded(spec))
    history = revisions.history(owner, wanted, [], in_use=(), current="", running={})
    rendered = rendering.Rendering(wanted, wanted.subset_templates[0], kind, history.name, 3, stuck=1)
    workload = plain(rendered.created(owner, united_names.workload("web", "a")))
    revision = revisions.document(owner, wanted, history)
    added_since = revision["metadata"].pop("annotations")

    assert list(added_since) == ["berth.dev/subset-patches"]
    assert workload == RELEASED[f"{field} workload"]
    # As text, since a revision's data is immutable byte for byte.
    assert msgspec.json.encode(revision).decode() == RELEASED[f"{field} revision"]
    stored = records.decode_workload(kind, objects.encoded(RELEASED[f"{field} workload"]))
    assert rendered.digest(stored) == RELEASED[f"{field} digest"]
    assert rendered.is_applied_to(stored)
    assert records.decode_revision(RELEASED[f"{field} revision"].encode()).template == wanted.fingerprint


def test_long_and_dotted_names_are_shortened_as_released():
    long = "shop.example." + "x" * 60

    found = [united_names.workload(long, "a"), united_names.workload("a-b", "c"), united_names.revision(long, "0f")]

    assert found == RELEASED["shortened names"]
    assert united_names.is_revision_of(long, RELEASED["shortened names"][2])


def test_a_topology_and_its_attributes_are_written_and_read_as_released():
    stock = {"cpu": machine.Stock(8, 8, 4), "memory": machine.Stock(4096, 4096, 2048)}
    zones = [machine.Zone(n, stock, (0, 1), {n: 10, 1 - n: 21}, socket=n, free_cores=2) for n in (0, 1)]
    chosen = machine.Policies(machine.Policy.RESTRICTED, machine.Scope.POD, True, True, True, True, 2)
    described = machine.build(chosen, zones)
    held = {
        "shop/db-0": (
            holdings.Holding(0, Role.APP, (("cpu", (4, 4)),)),
            holdings.Holding(0, Role.APP, (), (("memory", 4096),), 0b11),
        )
    }
    extra = residents.attributes(described.layout, held) | {attributes.INIT_ONLY: '["uid-init"]'}

    assert plain(encoding.encode("a", described, held, fingerprint.Method.EXCLUSIVE, extra)) == RELEASED["topology"]
    read = samples.decode(objects.encoded(RELEASED["topology"]))
    assert (read.machine, read.residents(), read.init_only) == (described, held, ("uid-init",))
    assert (read.fingerprint, read.method) == (fingerprint.of(held), fingerprint.Method.EXCLUSIVE)
