"""Reading NodeResourceTopology objects, whoever wrote them."""

import pytest

from berth_core import podspec
from berth_core.numa import admission, shape, topology
from berth_core.numa.fingerprint import Method
from berth_core.numa.machine import Policy, Scope, Stock
from berth_core.numa.topology import Problem
from tests.support.objects import encoded, metadata
from tests.support.verdicts import listed

PODS = "pfp0v0019e0420efb37746c6"


def zone(number, cpu="8", memory="16Gi", **attributes):
    resources = [
        {"name": "cpu", "capacity": "8", "allocatable": 8, "available": cpu},
        {"name": "memory", "capacity": "17Gi", "allocatable": "16Gi", "available": memory},
    ]
    return {"name": f"node-{number}", "type": "Node", "resources": resources, "attributes": listed(attributes)}


def decode(*zones, patch=None, **attributes):
    attributes = {"topologyManagerPolicy": "restricted"} | attributes
    document = {"metadata": metadata("n1"), "attributes": listed(attributes), "zones": zones or [zone(0), zone(1)]}
    return topology.decode(encoded(document | (patch or {})))


@pytest.mark.parametrize(
    ("old", "policy", "scope"),
    [
        ("None", Policy.NONE, Scope.CONTAINER),
        ("SingleNUMANodePodLevel", Policy.SINGLE_NUMA_NODE, Scope.POD),
        ("RestrictedContainerLevel", Policy.RESTRICTED, Scope.CONTAINER),
        ("BestEffort", Policy.BEST_EFFORT, Scope.CONTAINER),
    ],
)
def test_deprecated_policies_count_unless_attributes_override_them(old, policy, scope):
    policies = decode(patch={"topologyPolicies": [old]}, topologyManagerPolicy="").machine.policies

    assert (policies.topology, policies.scope) == (policy, scope)
    assert decode(patch={"topologyPolicies": [old]}).machine.policies.topology is Policy.RESTRICTED


def test_manager_policies_are_inferred_from_the_resources_only_if_unstated():
    idle = zone(0) | {"resources": [{"name": "cpu", "capacity": "8", "allocatable": "0", "available": "0"}]}

    assert set(decode().machine.layout.rows) == {"cpu", "memory"}
    assert decode(idle).machine.layout.rows == {}
    assert decode(cpuManagerPolicy="none", memoryManagerPolicy="None").machine.layout.rows == {}


def test_groups_are_guessed_from_the_order_of_draining_only_for_other_exporters():
    zones = zone(0, memory="0"), zone(1, memory="4Gi"), zone(2, memory="4Gi"), zone(3)

    assert [each.memory_group for each in decode(*zones).machine.zones] == [(0, 1), (0, 1), (2,), ()]
    assert decode(*zones, memoryManagerPolicy="Static").machine.groups == (0, 0, 0, 0)


def test_zone_ids_may_have_gaps_and_come_in_any_order():
    machine = decode(zone(252), {"name": "socket-0", "type": "Socket"}, zone(8, cpu="1", memoryGroup="8")).machine
    spec = podspec.from_document({"containers": [{"resources": {"limits": {"cpu": 2, "memory": "1Gi"}}}]})

    (hint,) = admission.admit(machine, shape.of(spec)).hints

    assert machine.layout.ids(hint.mask) == (252,)
    assert [each.memory_group for each in machine.zones] == [(8,), ()]


def test_amounts_never_promise_more_than_there_is():
    stocks = [each.resources["cpu"] for each in decode(zone(0, cpu="3500m"), zone(1, cpu="9")).machine.zones]

    assert stocks == [Stock(8, 8, 3), Stock(8, 8, 8)]


def test_equal_nodes_have_equal_machines():
    assert len({decode().machine, decode(zone(1), zone(0), nodeTopologyPodsFingerprint=PODS).machine}) == 1


def test_fingerprints():
    annotated = {"metadata": metadata("n1", annotations={"topology.node.k8s.io/fingerprint": PODS})}
    exclusive = decode(nodeTopologyPodsFingerprint=PODS, nodeTopologyPodsFingerprintMethod="with-exclusive-resources")

    assert (decode(patch=annotated).fingerprint, decode(patch=annotated).method) == (PODS, Method.ALL)
    assert (exclusive.fingerprint, exclusive.method) == (PODS, Method.EXCLUSIVE)
    assert decode(nodeTopologyPodsFingerprint=PODS, nodeTopologyPodsFingerprintMethod="new").fingerprint == ""
    assert decode(nodeTopologyPodsFingerprint="pfp0v002ffff").fingerprint == ""


@pytest.mark.parametrize(
    ("record", "problem", "detail"),
    [
        (decode(patch={"zones": []}), Problem.NO_ZONES, "no zone"),
        (decode(*map(zone, range(9))), Problem.TOO_MANY_ZONES, "the limit is 8"),
        (decode(topologyManagerPolicy=""), Problem.UNKNOWN_POLICY, "topologyManagerPolicy"),
        (decode(topologyManagerScope="node"), Problem.UNKNOWN_POLICY, "topologyManagerScope is 'node'"),
        (decode(cpuManagerPolicy="dynamic"), Problem.UNKNOWN_POLICY, "cpuManagerPolicy is 'dynamic'"),
        (decode(threadsPerCore="two"), Problem.MALFORMED, "threadsPerCore"),
        (decode(zone("x")), Problem.MALFORMED, "'node-x'"),
        (decode(zone(0), zone(0)), Problem.MALFORMED, "twice"),
        (decode(zone(0, cpu="lots")), Problem.MALFORMED, "'lots' is not a quantity"),
        (decode(zone(0, cpu="-1")), Problem.MALFORMED, "negative"),
        (decode(zone(0, memoryGroup="0,5")), Problem.MALFORMED, "memoryGroup"),
        (decode(patch={"zones": "none"}), Problem.MALFORMED, "$.zones"),
    ],
)
def test_unusable_data_becomes_a_record_that_says_why(record, problem, detail):
    assert (record.key, record.machine, record.problem) == ("n1", None, problem)
    assert detail in record.detail


@pytest.mark.parametrize(
    "zones",
    [[{"name": "fake-name", "type": "fake-type"}], [zone("x")], [zone(n) for n in range(16)], [zone(0, cpu="-1")]],
)
@pytest.mark.parametrize(
    "policy", [{"attributes": listed({"topologyManagerPolicy": "none"})}, {"topologyPolicies": ["None"]}]
)
def test_no_object_closes_a_node_that_aligns_nothing(zones, policy):
    record = decode(*zones, patch=policy, topologyManagerPolicy="")

    assert (record.problem, record.machine.layout.rows, bool(record.note)) == (None, {}, True)


def test_an_unknown_policy_matters_only_if_several_zones_have_something_to_pin():
    unknown = {"topologyManagerPolicy": "", "topologyManagerPolicyUnknown": "the reason"}

    assert decode(**unknown, cpuManagerPolicy="none", memoryManagerPolicy="None").note == "the reason"
    assert decode(zone(0), **unknown).machine.free[0] == (8,)
    assert (decode(**unknown).problem, decode(**unknown).detail) == (Problem.UNKNOWN_POLICY, "the reason")


@pytest.mark.parametrize(("memory_policy", "kept"), [("None", (0, 1)), ("Static", (0, 1, 2, 10))])
def test_zones_in_which_nothing_is_pinned_do_not_count_towards_the_limit(memory_policy, kept):
    def without_cpus(number):
        return zone(number) | {"resources": zone(number)["resources"][1:] if number in (2, 10) else []}

    record = decode(zone(0), zone(1), *map(without_cpus, range(2, 34)), memoryManagerPolicy=memory_policy)

    assert record.machine.layout.zone_ids == kept


def test_a_zones_id_is_the_number_that_ends_its_name():
    assert decode(zone(0) | {"name": "numa-node-3"}, zone(0) | {"name": "node1"}).machine.layout.zone_ids == (1, 3)
