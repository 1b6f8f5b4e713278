"""The fingerprint and the numbers describe the same pods, also at the moments that a real kubelet rarely shows."""

from berth_agent import report
from berth_agent.pod_matching import PodMatcher
from berth_agent.readings import (
    Allocatable,
    Allocation,
    Checkpoints,
    HardwareZone,
    KubeletConfig,
    KubeletState,
    MemoryBlock,
    MemoryZone,
    PluginDevice,
)
from berth_agent.report import Inventory
from berth_core.ledger import samples
from berth_core.numa import residents
from berth_core.numa.machine import Policy, Scope
from tests.support.objects import encoded

INVENTORY = Inventory(
    KubeletConfig(Policy.RESTRICTED, Scope.CONTAINER, {}, {}, True, True),
    {z: HardwareZone(tuple(frozenset({4 * z + c}) for c in range(4)), z, {}, {"memory": 16}) for z in (0, 1)},
    Allocatable(frozenset(range(8)), frozenset(MemoryBlock("memory", 16, (z,)) for z in (0, 1)), {}),
    {},
)


def held(*cpus, size=0, zones=(0,)):
    return Allocation(frozenset(cpus), frozenset([MemoryBlock("memory", size, zones)] if size else []))


def state(listed, saved, *, free=(16, 16), groups=((0,), (1,)), started=None):
    memory = {zone: MemoryZone({"memory": free[zone]}, groups[zone]) for zone in (0, 1)}
    checkpoints = Checkpoints(frozenset({"cpus", "memory"}), saved, memory)
    return KubeletState(listed, checkpoints, frozenset(saved if started is None else started))


def shown(usage):
    machine = report.describe(INVENTORY, usage)
    return sorted(usage.pods), *(machine.free[machine.layout.rows[name]] for name in ("cpu", "memory"))


def test_a_pod_midway_through_admission_is_in_neither_the_fingerprint_nor_the_numbers():
    matcher, half, whole = PodMatcher(), {"app": held(0)}, {"app": held(0, size=2)}

    early = matcher.match(state({"a/p": half}, {"u": half}, started=()), 0)
    late = matcher.match(state({"a/p": whole}, {"u": whole}, free=(14, 16)), 0.05)

    assert (shown(early), early.admitting) == (([], (4, 4), (16, 16)), True)
    assert (shown(late), late.admitting) == ((["a/p"], (3, 4), (14, 16)), False)


def test_a_pod_that_gets_no_directory_counts_once_it_stands_still():
    matcher, pod = PodMatcher(), {"app": held(0)}

    seen = [list(matcher.match(state({"a/p": pod}, {"u": pod}, started=()), now).pods) for now in (0, 0.5, 1.1)]

    assert seen == [[], [], ["a/p"]]


def test_of_two_replicas_that_look_alike_only_the_dead_one_is_released():
    matcher, pod = PodMatcher(), {"app": held(size=2)}
    matcher.match(state({"a/p": pod, "a/q": pod}, {"u": pod, "v": pod}, free=(12, 16)), 0)

    stale_blocks = matcher.match(state({"a/q": pod}, {"u": pod, "v": pod}, free=(12, 16)), 1)
    swept = matcher.match(state({"a/q": pod}, {"u": pod}, free=(14, 16)), 2)

    assert shown(stale_blocks) == shown(swept) == (["a/q"], (4, 4), (14, 16))


def test_a_namesake_does_not_revive_a_dead_pods_holdings():
    matcher, pod = PodMatcher(), {"app": held(0, 1)}
    matcher.match(state({"a/p": pod}, {"u": pod}), 0)

    assert shown(matcher.match(state({"a/p": {}}, {"u": pod}), 1)) == ([], (4, 4), (16, 16))


def test_what_a_refused_pod_left_behind_is_free():
    usage = PodMatcher().match(state({"a/other": {}}, {"u": {"app": held(0, 1)}}, started=()), 0)

    assert shown(usage) == ([], (4, 4), (16, 16))


def test_an_overwritten_group_comes_from_the_checkpoint():
    wide = {"app": held(size=20, zones=(0, 1))}

    usage = PodMatcher().match(state({"a/p": wide}, {"u": wide}, free=(0, 12), groups=((0, 1), (1,))), 0)

    assert report.describe(INVENTORY, usage).groups == (0b11, 0b10)


def test_without_checkpoints_blocks_drain_their_zones_in_order():
    matcher, bare = PodMatcher(), KubeletState({"a/p": {"app": held(3, 4, size=20, zones=(0, 1))}}, Checkpoints(), None)

    assert matcher.match(bare, 0).admitting
    assert shown(matcher.match(bare, 0.2)) == (["a/p"], (3, 3), (0, 12))
    assert report.describe(INVENTORY, matcher.match(bare, 0.3)).groups == (0b11, 0b11)


def test_each_pods_published_holdings_count_reused_cpus_once():
    app = {"app": held(0, 1, size=2)}
    usage = PodMatcher().match(state({"a/p": app}, {"u": app | {"init": held(0, 1, 2)}}, free=(14, 16)), 0)

    stated = {each["name"]: each["value"] for each in report.document("n1", INVENTORY, usage)["attributes"]}

    assert stated[residents.HOLDINGS] == '{"a/p":{"counted":{"cpu":{"0":3}},"memory":{"0":{"memory":2}}}}'


def test_the_ledger_learns_which_init_only_pods_are_counted():
    matcher = PodMatcher()
    usages = [matcher.match(state(listed, {"u": {"init": held(0)}}), 0) for listed in ({"a/p": {}}, {})]

    read = [samples.decode(encoded(report.document("n1", INVENTORY, usage))) for usage in usages]

    assert [(each.init_only, each.machine.free[0]) for each in read] == [(("u",), (3, 4)), ((), (4, 4))]


def test_devices_are_forgotten_when_their_resource_is_partitioned_anew():
    def gpus(*names):
        return {PluginDevice("example.com/gpu", name): frozenset({0}) for name in names}

    assert report.known_devices(gpus("a", "b"), gpus("a")) == gpus("a", "b")
    assert report.known_devices(gpus("a", "b"), gpus("a", "b-1", "b-2")) == gpus("a", "b-1", "b-2")
