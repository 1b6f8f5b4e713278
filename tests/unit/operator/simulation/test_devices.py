"""Counting DRA devices."""

import msgspec
import pytest

from berth_core.objects import devices as records
from berth_core.objects.records import from_document
from berth_operator.simulation import device_selectors
from berth_operator.simulation.devices import DevicePool
from tests.support.devices import DRIVER, ask, asking, claim, device_class, gpu, resource_slice, template
from tests.support.objects import node, pod

A, B = node("a", labels={"rack": "1"}), node("b")
ATTRIBUTES, MEMORY = f'device.attributes["{DRIVER}"]', f'device.capacity["{DRIVER}"].memory'
MIXED = [gpu("g0"), gpu("g1", numa=1), gpu("g2", "h100", "80Gi", numa=1), gpu("g3", numa=2)]
SAME_NUMA = [{"matchAttribute": f"{DRIVER}/numa"}]


def devices(spec, slices=None, claims=()):
    return DevicePool(
        [from_document(records.decode_slice, each) for each in slices or [resource_slice("a", MIXED)]],
        [from_document(records.decode_class, device_class())],
        [from_document(records.decode_claim, each) for each in claims],
        [from_document(records.decode_template, template(spec, namespace="default"))],
    )


def user(name="p", **entry):
    return pod(name, patch={"spec": {"resourceClaims": [entry or {"resourceClaimTemplateName": "gpu"}]}})


def room(found, on=A):
    placed = 0
    while found.lack(user(), on) is None:
        found.place(user(f"p{placed}"), on)
        placed += 1
    return placed


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (f"device.driver == '{DRIVER}'", True),
        (f'{ATTRIBUTES}.model == "a100" &&\n  {ATTRIBUTES}["numa"] > -1', True),
        (f'{ATTRIBUTES}.model in ["h100", "b200"] || !({ATTRIBUTES}.numa == 0)', False),
        (f'{ATTRIBUTES}.model == "a && !b"', False),
        (f'{ATTRIBUTES}.model.startsWith("a1")', True),
        (f'{MEMORY}.compareTo(quantity("40960Mi")) >= 0', True),
        (f'{MEMORY}.isGreaterThan(quantity("40Gi"))', False),
        (f'has({ATTRIBUTES}.absent) || "model" in device.attributes["other.org"]', False),
        (f"{ATTRIBUTES}.absent == 1 && false", False),
        (f"{ATTRIBUTES}.absent == 1", None),
        (f"!({ATTRIBUTES}.absent == 1)", None),
        (f'{ATTRIBUTES}.numa == "0"', None),
        (f'{ATTRIBUTES}.model.matches("^a")', None),
        (f"cel.bind(d, {ATTRIBUTES}, d.numa == 0)", None),
        (f"{ATTRIBUTES}.numa + 1 == 1", None),
        (f"{ATTRIBUTES}.numa == 1 ? false : true", None),
        ("device.driver", None),
        ("(" * 5000, None),
        ("!" * 900 + "true", None),
    ],
    ids=lambda value: str(value)[-40:],
)
def test_a_selector_is_evaluated_only_in_its_plain_forms(expression, expected):
    assert device_selectors.selects(expression, DRIVER, msgspec.convert(gpu("g"), records.Device)) is expected


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (asking(ask()), 4),
        (asking(ask(count=3)), 1),
        (asking(ask(allocationMode="All")), 1),
        (asking(ask(f'{ATTRIBUTES}.model == "b200"', allocationMode="All")), 0),
        (asking(ask(f'{ATTRIBUTES}.model == "a100"')), 3),
        (asking(ask(count=2), constraints=SAME_NUMA), 1),
        (asking(ask(count=3), ask(f"{ATTRIBUTES}.numa == 0")), 1),
        (asking([ask(f'{ATTRIBUTES}.model == "h100"'), ask(count=2)]), 2),
        (asking(ask(of="absent")), 0),
    ],
)
def test_a_node_takes_as_many_pods_as_it_has_devices_for(spec, expected):
    found = devices(spec)
    assert (room(found.copy()), room(found), room(found, B)) == (expected, expected, 0)
    assert not found.lack(user(), A).unknown
    assert (found.lack(user(), A, emptied=True) is None) == bool(expected)


def test_only_a_pools_newest_untainted_devices_count():
    tainted = gpu("g1", taints=[{"key": "broken", "effect": "NoSchedule"}])
    slices = [resource_slice("a", MIXED, name="old"), resource_slice("a", [gpu("g0"), tainted], generation=2)]
    assert room(devices(asking(ask()), slices)) == 1
    assert room(devices(asking(ask(tolerations=[{"operator": "Exists"}])), slices)) == 2


def test_devices_that_several_nodes_reach_are_given_once():
    rack = {"nodeSelector": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "rack", "operator": "Exists"}]}]}}
    slices = [resource_slice("all", [gpu("g")], reach={"allNodes": True}), resource_slice("rack", MIXED, reach=rack)]
    found = devices(asking(ask()), slices)
    assert (room(found, B), room(found, A)) == (1, 4)


def test_a_shared_claim_keeps_its_pods_together_and_is_freed_by_the_last():
    slices = [resource_slice(name, [gpu("g")]) for name in "ab"]
    found = devices(asking(ask()), slices, [claim(asking(ask()), namespace="default")])
    first, second = (user(name, resourceClaimName="shared") for name in ("first", "second"))
    found.place(first, A)
    found.place(second, A)
    found.remove(first)
    assert "on another node" in found.lack(first, B).message
    assert room(found.copy()) == 0
    found.remove(second)
    assert (found.lack(first, B), room(found)) == (None, 1)


def test_an_allocated_claim_occupies_its_devices_until_its_pod_leaves():
    results = [{"driver": DRIVER, "pool": "a", "device": name, "adminAccess": name == "g1"} for name in ("g0", "g1")]
    status = {"allocation": {"devices": {"results": results}}, "reservedFor": [{"uid": "uid-old"}]}
    found = devices(asking(ask()), claims=[claim(asking(ask()), namespace="default") | {"status": status}])
    assert room(found.copy()) == 3
    found.remove(user("old"))
    assert room(found) == 4


@pytest.mark.parametrize(
    ("found", "words"),
    [
        (DevicePool(unread="you may not list them"), "you may not list them"),
        (devices(asking(ask(f'{ATTRIBUTES}.model.matches("a")'))), "cannot evaluate the device selector"),
        (devices(asking(ask(adminAccess=True))), "admin access"),
        (devices(asking(ask(), constraints=[{"distinctAttribute": "x/y"}])), "constraint"),
        (devices(asking(ask()), [resource_slice("a", MIXED, slices=2)]), "not published all"),
        (devices(asking(ask()), [resource_slice("a", [gpu("g", consumesCounters=[{}])])]), "partitioned"),
        (
            devices(asking(ask(count=15), ask(count=16)), [resource_slice("a", [gpu(f"g{n}") for n in range(30)])]),
            "too many choices",
        ),
    ],
)
def test_what_cannot_be_counted_is_unknown_and_named(found, words):
    lack = found.lack(user(), A)
    assert lack.unknown
    assert words in lack.message
    assert found.lack(pod(), A) is None


def test_a_claim_or_template_that_is_missing_is_a_plain_no():
    for entry in ("resourceClaimName", "resourceClaimTemplateName"):
        lack = devices(asking(ask())).lack(user(**{entry: "absent"}), A)
        assert (lack.unknown, lack.message.endswith("absent does not exist")) == (False, True)
