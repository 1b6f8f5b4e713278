"""The doctor's checks, each on the facts that differs from a healthy one in one way."""

import dataclasses

import msgspec
import pytest
import yaml

from berth_cli import crds
from berth_cli.doctor import checks, placement
from berth_cli.doctor.facts import Facts, InstalledWorkload, LeaseStatus, Level, some
from berth_cli.doctor.permissions import Permission
from berth_core.apis import reservation
from berth_core.apis.config.settings import Settings
from berth_core.apis.rebalance import cordon
from berth_core.apis.taints import RESERVED
from berth_core.kube import mergepatch
from berth_core.kube.resources import MIGRATION_JOBS
from berth_core.ledger import samples
from berth_core.ledger.assumed_pods import BOUND_ON_VERSION
from berth_core.numa import encoding, machine
from berth_core.numa.fingerprint import Method
from berth_core.numa.machine import Policies, Policy, Stock, Zone
from berth_core.objects import devices, records
from berth_extender import scheduler_config
from tests.support import objects

CREATED = records.seconds("2026-01-01T00:00:00Z")
NOW = CREATED + 600
SHIPPED = crds.definitions()
JOBS = MIGRATION_JOBS.full_name
OPERATOR, SCHEDULER, AGENT = (
    InstalledWorkload(
        kind="Deployment",
        namespace="own",
        name=f"berth-{names[0]}",
        part_of_berth=True,
        images=dict.fromkeys(names, "b"),
    )
    for names in (["operator"], ["extender", "kube-scheduler"], ["agent"])
)


def lease(namespace="own", age=1.0, holder="someone"):
    return LeaseStatus(namespace=namespace, holder=holder, renewed=NOW - age, duration=15)


def pod(name="web", *, cpu="2", node="n1", scheduler="berth", checked=True, patch=None):
    size = {"cpu": cpu, "memory": "1Gi"}
    base = {
        "metadata": {"annotations": {BOUND_ON_VERSION: "1"} if checked else {}},
        "spec": {
            "schedulerName": scheduler,
            "containers": [{"name": "c", "resources": {"requests": size, "limits": size}}],
        },
        "status": {"startTime": "2026-01-01T00:00:01Z"} if node else {},
    }
    return objects.pod(name, node=node, patch=mergepatch.apply(base, patch or {}))


def topology(keys=("default/web",), *, name="n1", policy=Policy.SINGLE_NUMA_NODE, method=Method.EXCLUSIVE, **fields):
    built = machine.build(Policies(topology=policy, static_cpu=True), [Zone(0, {"cpu": Stock(8, 8, 6)})])
    document = encoding.encode(name, built, keys, method) | {"metadata": {"name": name, "resourceVersion": "7"}}
    return msgspec.structs.replace(samples.decode(objects.encoded(document)), **fields)


def wiring(name="berth", **changed):
    document = scheduler_config.build("http://127.0.0.1:8888", name)
    return yaml.safe_dump(document | {"extenders": [document["extenders"][0] | changed]})


def stored_crds(patch):
    return mergepatch.apply({each["metadata"]["name"]: each for each in SHIPPED}, {JOBS: patch})


def others(image, container="manager", **more):
    rival = InstalledWorkload(kind="Deployment", namespace="x", name="rival", images={container: image}, **more)
    return [OPERATOR, SCHEDULER, AGENT, rival]


def off(controller):
    return Settings.model_validate({controller: {"enabled": False}})


def examine(**changed):
    """As the command does it, when a second look shows the same."""
    healthy = Facts(
        now=NOW,
        namespace="own",
        crds=stored_crds({}),
        shipped_crds=SHIPPED,
        workloads=[OPERATOR, SCHEDULER, AGENT],
        operator_leases=[lease()],
        scheduler_leases=[lease()],
        scheduler_config=wiring(),
        pods=[pod()],
        nodes=[objects.node("n1")],
        topologies=[topology()],
    )
    facts = dataclasses.replace(healthy, **changed)
    facts.mismatched_before = changed.get("mismatched_before", placement.mismatched(facts))
    return checks.examine(facts)


OLDER = {"spec": {"versions": [{"name": "v1alpha1", "served": True, "schema": {}}]}}
TAINTED = objects.node("n1", patch={"spec": {"taints": [{"key": RESERVED.key, "value": "j", "effect": "NoSchedule"}]}})
HOLD = reservation.encode(reservation.Reservation(job_uid="j", victim="default/v", victim_uid="v", patience=1))
PLACEHOLDER = objects.pod(
    "hold-j", node="n1", patch={"metadata": {"namespace": "own", "annotations": {reservation.RESERVATION: HOLD}}}
)
AGENT_POD = pod(
    "agent", cpu="20m", patch={"metadata": {"namespace": "own", "labels": {"app.kubernetes.io/component": "agent"}}}
)
ERRED = {"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "SchedulerError"}]}}
REFUSED = {"status": {"phase": "Failed", "reason": "TopologyAffinityError"}}
GATED = {"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "SchedulingGated"}]}}
AT_BERTHS_GATE = GATED | {"spec": {"schedulingGates": [{"name": "berth.dev/spread"}]}}
SURGING = {
    "metadata": {"labels": {"berth.dev/eviction": "surging"}, "annotations": {"karpenter.sh/do-not-disrupt": "true"}}
}
ON_DRAIN = Settings.model_validate({"migration": {"onDrain": {"enabled": True}}})

FAULTS = [
    ("evictions", "problem", "settings do not ask for it", {"hold_binding": "b"}),
    ("evictions", "warning", "is not bound", {"settings": ON_DRAIN}),
    ("crds", "problem", "is missing", {"crds": stored_crds(None)}),
    ("crds", "problem", "does not serve v1alpha1", {"crds": stored_crds({"spec": {"versions": []}})}),
    ("crds", "warning", "another version", {"crds": stored_crds(OLDER)}),
    ("crds", "warning", "another project's", {"crds": stored_crds(OLDER | {"metadata": {"labels": None}})}),
    ("workloads", "problem", "0 of 1", {"workloads": [dataclasses.replace(OPERATOR, ready=0)]}),
    ("workloads", "warning", "1 of 2", {"workloads": [dataclasses.replace(OPERATOR, wanted=2)]}),
    ("workloads", "problem", "unreadable", {"settings_error": "unreadable"}),
    ("permissions", "problem", "may not list nodes", {"denied": {"a": [Permission("list", "", "nodes")]}}),
    ("leader", "problem", "own/berth-operator", {"operator_leases": [lease(age=16)]}),
    ("leader", "problem", "no operator", {"operator_leases": [lease(holder="")]}),
    ("leader", "problem", "no operator", {"operator_leases": [lease("elsewhere")], "workloads": []}),
    ("scheduler", "problem", "has tried default/new", {"pods": [pod("new", node="")]}),
    ("scheduler", "problem", "named koord has tried", {"pods": [pod("new", node="", scheduler="koord")]}),
    ("admission", "warning", "default/web (TopologyAffinityError on n1)", {"pods": [pod(patch=REFUSED)]}),
    ("scheduler", "warning", "an error on default/new", {"pods": [pod("new", node="", patch=ERRED)]}),
    ("scheduler", "problem", "lease berth-scheduler", {"scheduler_leases": []}),
    ("scheduler", "warning", "lease berth-scheduler", {"scheduler_leases": [], "workloads": []}),
    ("scheduler", "problem", "wrong bindVerb, ignorable", {"scheduler_config": wiring(ignorable=True, bindVerb="")}),
    ("scheduler", "problem", "no profile named berth", {"scheduler_config": wiring("other")}),
    ("scheduler", "problem", "no extender", {"scheduler_config": "profiles: [{schedulerName: berth}]"}),
    ("scheduler", "problem", "not a KubeSchedulerConfiguration", {"scheduler_config": "- ["}),
    ("topologies", "problem", "n1 does not show", {"topologies": [topology([])]}),
    ("topologies", "problem", "n1 does not show", {"pods": []}),
    ("topologies", "problem", "n1 does not show", {"topologies": [topology(None, written=CREATED - 5)]}),
    (
        "topologies",
        "problem",
        "unusable (n1: why)",
        {"topologies": [topology(machine=None, problem="no-zones", detail="why")]},
    ),
    ("topologies", "warning", "no node goes with the topology n2", {"topologies": [topology(), topology(name="n2")]}),
    ("topologies", "warning", "no topology of n1", {"topologies": [], "pods": [AGENT_POD]}),
    ("topologies", "warning", "policy none", {"topologies": [topology(policy=Policy.NONE)]}),
    ("rivals", "problem", "x/rival", {"workloads": others("mirror:5000/openkruise/kruise-manager:v1.8.0")}),
    ("rivals", "problem", "x/rival", {"workloads": others("koordinator-sh/koord-descheduler@sha256:00")}),
    ("rivals", "problem", "x/rival", {"workloads": others("nfd/node-feature-discovery:v1", "topology-updater")}),
    ("rivals", "problem", "namespaces other, own", {"operator_leases": [lease(), lease("other")]}),
    ("bypass", "warning", "another scheduler placed", {"pods": [pod(scheduler="default-scheduler")]}),
    ("bypass", "warning", "did not check", {"pods": [pod(checked=False)]}),
    ("gates", "problem", "from default/new", {"pods": [pod("new", node="", patch=AT_BERTHS_GATE)]}),
    ("leftovers", "problem", "berth.dev/reserved from n1", {"nodes": [TAINTED], "operator_leases": []}),
    ("leftovers", "problem", "own/hold-j", {"pods": [PLACEHOLDER], "operator_leases": []}),
    ("leftovers", "warning", "uncordon n1", {"nodes": [objects.node("n1", patch=cordon(0))], "operator_leases": []}),
]

HARMLESS = {
    "nothing": {},
    "a CRD that no controller needs is missing": {"crds": stored_crds(None), "settings": off("migration")},
    "a new pod": {"pods": [pod(), pod("new", node="")], "now": CREATED + 5},
    "a new pod at Berth's gate": {"pods": [pod(), pod("new", node="", patch=AT_BERTHS_GATE)], "now": CREATED + 5},
    "a gated pod": {"pods": [pod(), pod("new", node="", patch=GATED)]},
    "an idle node's old topology": {"topologies": [topology(None, written=CREATED + 1)]},
    "a topology that was behind for a moment": {"topologies": [topology([])], "mismatched_before": frozenset()},
    "a pod that is starting": {"pods": [pod(), pod("new", patch={"status": {"startTime": None}})]},
    "an unpinned pod of another scheduler": {"pods": [pod(), pod("shared", cpu="500m", scheduler="other")]},
    "a fingerprint of all pods": {
        "pods": [pod(), pod("shared", cpu="500m")],
        "topologies": [topology(["default/web", "default/shared"], method=Method.ALL)],
    },
    "a rival of a controller that is off": {"workloads": others("kruise-manager"), "settings": off("unitedDeployment")},
    "a rival with no replica": {"workloads": others("kruise-manager", wanted=0)},
    "an earlier installation's lease": {"operator_leases": [lease(), lease("other", age=60)]},
    "a placeholder that an operator is clearing": {"pods": [pod(), PLACEHOLDER], "settings": off("migration")},
    "a migration under way": {"nodes": [TAINTED], "pods": [pod(), PLACEHOLDER]},
}


@pytest.mark.parametrize(
    ("check", "level", "words", "changed"), FAULTS, ids=lambda each: each if isinstance(each, str) else ""
)
def test_a_fault_is_found_and_has_a_fix(check, level, words, changed):
    (finding,) = examine(**changed)[check]

    assert finding.level == level
    assert words in finding.message
    assert finding.fix


@pytest.mark.parametrize("case", HARMLESS)
def test_what_is_harmless_is_not_reported(case):
    report = examine(**HARMLESS[case])
    assert [each for findings in report.values() for each in findings if each.level is not Level.OK] == []


def test_what_could_not_be_read_is_not_called_healthy():
    report = examine(pods=[], unread={"pods": "pods is forbidden"})

    assert {name for name, (each,) in report.items() if each.level is Level.SKIPPED} == {
        "scheduler",
        "topologies",
        "bypass",
        "claims",
        "admission",
        "gates",
        "leftovers",
        "surges",
        "evictions",
    }
    assert not checks.has_problem(report)
    assert checks.summary(report)["skipped"] == sum(each.level is Level.SKIPPED for (each,) in report.values()) > 0


def test_with_no_operator_the_hold_and_its_annotation_are_problems():
    held = {"settings": ON_DRAIN, "hold_binding": "b", "pods": [pod(patch=SURGING)]}

    policy, annotation = examine(**held, operator_leases=[])["evictions"]

    assert [each.level for each in examine(**held)["evictions"]] == [Level.OK]
    assert (policy.level, annotation.level) == (Level.PROBLEM, Level.PROBLEM)
    assert (policy.fix.endswith("binding b"), "default/web" in annotation.message) == (True, True)


@pytest.mark.parametrize(
    ("image", "account", "level"),
    [
        ("example.com/autoscaling/cluster-autoscaler:v1.34.0", "ca-gce-cluster-autoscaler", Level.WARNING),
        ("example.com/karpenter/controller:1.13.0", "nodes-karpenter", Level.WARNING),
        ("example.com/autoscaling/cluster-autoscaler:v1.34.0", "cluster-autoscaler-aws-cluster-autoscaler", Level.OK),
        ("example.com/cluster-autoscaler-exporter:1", "exporter", Level.OK),
    ],
)
def test_an_autoscaler_whose_account_the_policy_does_not_know_is_named(image, account, level):
    scaler = InstalledWorkload(
        kind="Deployment", namespace="kube-system", name="scaler", account=account, images={"main": image}
    )

    (found,) = examine(settings=ON_DRAIN, hold_binding="b", workloads=[OPERATOR, scaler])["evictions"]

    assert (found.level, f"kube-system:{account}" in found.fix) == (level, level is Level.WARNING)


def test_a_long_list_of_names_is_cut():
    assert some(range(8)) == "0, 1, 2, 3, 4 and 3 more"


def test_a_default_that_an_earlier_release_took_for_a_limit_on_drains_is_named():
    (finding,) = examine(settings=Settings(migration={"maxMigratingPerNode": 2}))["settings"]

    assert finding.level is Level.WARNING
    assert "migration.drain.obey.maxMigratingPerNode to true" in finding.fix


def claim(user, driver):
    result = {"request": "gpu", "driver": driver, "pool": "n1", "device": user.name}
    status = {"allocation": {"devices": {"results": [result]}}, "reservedFor": [{"resource": "pods", "uid": user.uid}]}
    document = {"metadata": objects.metadata(f"{user.name}-gpu", "default"), "spec": {}, "status": status}
    return devices.decode_claim(objects.encoded(document))


@pytest.mark.parametrize(("driver", "level"), [("gpu.example.com", Level.WARNING), ("nic.example.com", Level.OK)])
def test_the_claims_of_a_driver_that_serves_two_schedulers_are_named(driver, level):
    own, other = pod(), pod("batch", scheduler="default-scheduler")

    (found,) = examine(pods=[own, other], claims=[claim(own, "gpu.example.com"), claim(other, driver)])["claims"]

    assert found.level is level
    assert ("default/web-gpu" in found.message and "default/batch-gpu" in found.message) is (level is Level.WARNING)
