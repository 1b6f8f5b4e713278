import math

import pytest

from berth_core.kube import mergepatch
from berth_core.numa import fingerprint, topology
from berth_sandbox.nodes import records, statuses
from berth_sandbox.nodes.kubelet import Kubelet
from tests.support import objects

NOW = 1000.0


def node(annotations=None, **more):
    document = objects.node_document(cpu="16", patch={"metadata": {"annotations": annotations or {}}}, **more)
    return records.decode_node(objects.encoded(document))


def pod(name, cpu="1", *, second=0, annotations=None, status=None, leaving=False, gates=()):
    size = {"cpu": cpu, "memory": "1Gi"}
    metadata = {"creationTimestamp": f"2026-01-01T00:00:{second:02}Z", "annotations": annotations or {}}
    deletion = {"deletionTimestamp": "2026-01-01T00:01:00Z", "deletionGracePeriodSeconds": 30}
    patch = {
        "metadata": metadata | (deletion if leaving else {}),
        "spec": {"containers": [{"name": "app", "image": "app:1", "resources": {"requests": size, "limits": size}}]},
        "status": status or {},
    }
    patch["spec"]["readinessGates"] = [{"conditionType": each} for each in gates]
    return records.decode_pod(objects.encoded(objects.pod_document(name, node="n1", phase="Pending", patch=patch)))


def ready_pod(name, cpu="1", **more):
    return pod(name, cpu, status=statuses.running(pod(name), NOW, ready=True), **more)


def verdicts(plan):
    def verdict(status):
        ready = {"type": "Ready", "status": "True"}.items()
        is_ready = any(ready <= each.items() for each in status.get("conditions", ()))
        return "Ready" if is_ready else status.get("reason", status["phase"])

    return {each.name: verdict(status) for each, status in plan.statuses}


def published(plan):
    return topology.decode(objects.encoded(mergepatch.apply(plan.topology, {"metadata": objects.metadata("n1")})))


def free_cpus(plan):
    return [zone.resources["cpu"].available for zone in published(plan).machine.zones]


def test_pods_are_admitted_by_creation_time():
    plan = Kubelet("n1").sync(node(), [pod("young", "10", second=2), pod("old", "10", second=1)], NOW)

    assert verdicts(plan) == {"old": "Ready", "young": "OutOfcpu"}
    assert plan.topology is None


def test_a_running_pod_keeps_its_room_after_a_restart():
    plan = Kubelet("n1").sync(node(), [pod("old", "10", second=1), ready_pod("young", "10", second=2)], NOW)

    assert verdicts(plan) == {"old": "OutOfcpu"}


def test_a_verdict_stands_though_its_write_failed():
    kubelet, refused = Kubelet("n1"), pod("b", "10", second=1)
    kubelet.sync(node(), [pod("a", "10"), refused], NOW)

    assert verdicts(kubelet.sync(node(), [refused], NOW)) == {"b": "OutOfcpu"}


def test_zones_are_held_until_a_pod_has_stopped():
    kubelet, numa = Kubelet("n1"), node({records.TOPOLOGY: "{}"})
    plan = kubelet.sync(numa, [pod("a", "5"), pod("b", "5"), pod("c", "4")], NOW)
    assert verdicts(plan) == {"a": "Ready", "b": "Ready", "c": "TopologyAffinityError"}
    assert published(plan).fingerprint == fingerprint.of(["default/a", "default/b"])

    plan = kubelet.sync(numa, [ready_pod("a", "5", leaving=True), ready_pod("b", "5")], NOW)
    assert (verdicts(plan), plan.deletions, free_cpus(plan)) == ({"a": "Failed"}, [], [3, 3])

    stopped = pod("a", "5", leaving=True, status={"phase": "Failed"})
    plan = kubelet.sync(numa, [stopped, ready_pod("b", "5")], NOW)
    assert (plan.deletions, free_cpus(plan)) == ([stopped], [8, 3])
    assert published(plan).fingerprint == fingerprint.of(["default/b"])


def test_a_pod_refused_for_the_nodes_totals_holds_no_zone():
    plan = Kubelet("n1").sync(node({records.TOPOLOGY: "{}"}), [pod("shared", "14500m"), pod("pinned", "4")], NOW)

    assert verdicts(plan) == {"shared": "Ready", "pinned": "OutOfcpu"}
    assert free_cpus(plan) == [8, 8]


def test_new_hardware_keeps_the_pods():
    kubelet, pods = Kubelet("n1"), [ready_pod("a", "3")]
    kubelet.sync(node({records.TOPOLOGY: "zones: 2"}), pods, NOW)

    assert free_cpus(kubelet.sync(node({records.TOPOLOGY: "zones: 3"}), pods, NOW)) == [3, 5, 5]


@pytest.mark.parametrize(("text", "problem"), [("{zones: 99}", "zones"), ("{zonez: 2}", "zonez"), ("{", "not YAML")])
def test_a_bad_topology_is_logged_and_pods_still_run(text, problem, caplog):
    plan = Kubelet("n1").sync(node({records.TOPOLOGY: text}), [pod("a")], NOW)

    assert (verdicts(plan), plan.topology) == ({"a": "Ready"}, None)
    assert problem in caplog.text


def test_a_pods_delay_overrides_its_nodes():
    kubelet, slow = Kubelet("n1"), node({records.READY_AFTER: "5"})
    pods = [pod("a"), pod("b", annotations={records.READY_AFTER: "never"})]

    first, later = kubelet.sync(slow, pods, NOW), kubelet.sync(slow, pods, NOW + 5)

    assert (verdicts(first), first.again_at) == ({"a": "Running", "b": "Running"}, NOW + 5)
    assert (verdicts(later), later.again_at) == ({"a": "Ready", "b": "Running"}, math.inf)


def test_never_makes_a_ready_pod_unready_only_if_it_is_the_pods_own():
    never = {records.READY_AFTER: "never"}
    plan = Kubelet("n1").sync(node(never), [ready_pod("a"), ready_pod("b", annotations=never)], NOW)

    assert verdicts(plan) == {"b": "Running"}


def test_a_pod_is_ready_only_while_its_readiness_gates_are_true():
    kubelet, status = Kubelet("n1"), {"conditions": []}
    for registered, expected in ((None, "Running"), ("True", "Ready"), ("False", "Running"), ("True", "Ready")):
        conditions = [each for each in status["conditions"] if each["type"] != "lb"]
        conditions += [{"type": "lb", "status": registered}] if registered else []
        plan = kubelet.sync(node(), [pod("a", gates=["lb"], status=status | {"conditions": conditions})], NOW)
        status |= plan.statuses[0][1]

        assert (verdicts(plan), status["containerStatuses"][0]["ready"]) == ({"a": expected}, True)
        assert not kubelet.sync(node(), [pod("a", gates=["lb"], status=status)], NOW).statuses


def test_conditions_of_others_survive():
    theirs = {"type": "DisruptionTarget", "status": "True"}
    plan = Kubelet("n1").sync(node(), [pod("a", leaving=True, status={"conditions": [theirs]})], NOW)

    assert theirs in plan.statuses[0][1]["conditions"]


@pytest.mark.parametrize(
    ("annotations", "phase", "code"),
    [
        ({}, "Failed", 143),
        ({records.EXIT_CODE: "0"}, "Succeeded", 0),
        ({records.EXIT_CODE: "42"}, "Failed", 42),
        ({records.EXIT_CODE: "0", records.DELETE_AFTER: "31"}, "Failed", 137),
    ],
)
def test_a_deleted_pod_ends_with_its_containers_exit_code(annotations, phase, code):
    kubelet, pods = Kubelet("n1"), [ready_pod("a", leaving=True, annotations=annotations)]
    kubelet.sync(node(), pods, NOW)

    ((_, status),) = kubelet.sync(node(), pods, NOW + 31).statuses

    assert (status["phase"], status["containerStatuses"][0]["state"]["terminated"]["exitCode"]) == (phase, code)
