"""The whole controller, among webhooks that fail, slow writes, lost nodes and volumes."""

import asyncio

import pytest

from berth_core.apis.workloadspread import names
from berth_core.apis.workloadspread.statusmodels import WorkloadSpreadStatus
from berth_core.kube.client import ApiError
from berth_core.objects.records import seconds
from berth_operator.workloadspread import gate
from tests.support.objects import node_document
from tests.support.spread import is_ready, subset
from tests.support.spread_world import World

pytestmark = pytest.mark.looptime
UNREACHABLE = 'Internal error occurred: failed calling webhook "check.example.com": connection refused'
DENIED = 'admission webhook "check.example.com" denied the request: no'


def failing(status, message, *, only_spot):
    def admit(_, patch):
        if not only_spot or patch["metadata"].get("labels", {}).get(names.SUBSET) == "spot":
            raise ApiError(status, message)

    return admit


def releases(world):
    return sorted(pod["metadata"].get("annotations", {}).get(names.RELEASED, "") for pod in world.pods.values())


@pytest.mark.parametrize(("status", "message"), [(500, UNREACHABLE), (503, DENIED), (404, DENIED), (409, DENIED)])
async def test_pods_are_released_as_they_are_if_a_webhook_keeps_failing_their_placement(monkeypatch, status, message):
    async with World(monkeypatch, "ReplicaSet", 2) as world:
        world.admit = failing(status, message, only_spot=True)
        await world.pass_time(10)

    assert (releases(world), world.nodes()) == (["Refused"] * 2, {"demand": 2})
    assert message in world.condition("Stalled")["message"]


@pytest.mark.parametrize(
    ("message", "only_spot", "seconds"),
    [(UNREACHABLE, True, 3), (UNREACHABLE, False, 60), ("etcdserver: request timed out", True, 60)],
    ids=["briefly", "for every patch", "not a webhook"],
)
async def test_pods_are_placed_after_a_fault_that_passes(monkeypatch, message, only_spot, seconds):
    async with World(monkeypatch, "ReplicaSet", 5) as world:
        world.admit = failing(500, message, only_spot=only_spot)
        await world.pass_time(seconds)
        said = world.condition("Stalled")
        world.admit = lambda *_: None
        await world.pass_time(4)

    assert (message in said.get("message", "")) == (seconds == 60)
    assert world.nodes() == {"spot": 3, "demand": 2}
    assert world.condition("Ready")["status"] == "True"


async def test_pods_that_cannot_be_changed_hold_up_no_later_pod(monkeypatch):
    def deny(name, _):
        if name.startswith("old"):
            raise ApiError(403, DENIED)

    async with World(monkeypatch, "ReplicaSet", 6) as world:
        world.admit = deny
        for number in range(gate.BATCH + 1):
            world.create_pod(f"old-{number}")
        await asyncio.sleep(1)
        await world.pass_time(5)

    assert world.nodes() == {"": 4, "spot": 2}


async def test_a_patch_that_changes_the_selected_label_keeps_the_maximum(monkeypatch):
    relabelled = subset("spot", maxReplicas=3, patch={"metadata": {"labels": {"tier": "cheap"}}})
    untiered = {"selector": {"matchExpressions": [{"key": "tier", "operator": "DoesNotExist"}]}}
    async with World(monkeypatch, "ReplicaSet", 8) as world:
        edit = {"subsets": [relabelled, subset("demand")], "targetFilter": untiered}
        world.patch("workloadspreads", "web", {"metadata": {"generation": 2}, "spec": edit})
        await world.pass_time(3)

    assert world.nodes() == {"spot": 3, "demand": 5}


FAILBACK = {"failback": {"afterSeconds": 0, "maxSurge": 2}}


async def test_failback_backs_off_while_its_replacements_cannot_be_placed(monkeypatch):
    async with World(monkeypatch, "Deployment", 4, open=["demand"], adaptive=FAILBACK) as world:
        await world.pass_time(5)
        world.admit = failing(422, "is invalid", only_spot=True)
        world.set_open("spot", "demand")
        await world.pass_time(60)
        moved = [pod for pod in world.deleted() if is_ready(pod)]
        assert len(moved) == 2 + 3, "one step, and then one pod after 5, 10 and 20 seconds"
        world.admit = lambda *_: None
        await world.pass_time(50)

    assert world.nodes() == {"spot": 3, "demand": 1}


async def test_failback_waits_until_a_node_has_been_ready_for_after_seconds(monkeypatch):
    adaptive = {"failback": {"afterSeconds": 20}, "unschedulableDuration": 1}
    async with World(monkeypatch, "Deployment", 4, open=["demand"], adaptive=adaptive) as world:
        lose(world, "spot")
        await world.pass_time(18)  # the subset has long been schedulable again, and no probe is due yet
        world.set_open("spot", "demand")
        await world.pass_time(19)
        assert (world.nodes(), world.objects["podmigrationjobs"]) == ({"demand": 4}, {})
        await world.pass_time(10)

    assert world.nodes() == {"spot": 3, "demand": 1}


async def test_new_room_ends_the_back_off_of_a_failed_probe_at_once(monkeypatch):
    def spot():
        return WorkloadSpreadStatus.read(world.objects["workloadspreads"]["web"].get("status")).subset_statuses[0]

    adaptive = FAILBACK | {"unschedulableDuration": 1}
    async with World(monkeypatch, "Deployment", 4, open=["demand"], adaptive=adaptive) as world:
        await world.pass_time(75)
        assert (spot().failback.failures, spot().failing_back, spot().skipped) == (4, False, False)
        assert seconds(spot().failback.retry_at) > world.now() + 10
        world.set_open("spot", "demand")
        await world.pass_time(6)

    assert world.nodes() == {"spot": 3, "demand": 1}


async def test_failback_taints_no_node(monkeypatch):
    async with World(monkeypatch, "Deployment", 4, open=["demand"], adaptive=FAILBACK) as world:
        await world.pass_time(5)
        world.set_open("spot", "demand")
        await world.pass_time(6)

    assert world.nodes() == {"spot": 3, "demand": 1}
    assert not any(node["spec"].get("taints") for kind, node, _ in world.log if kind == "nodes")


async def test_a_new_pod_does_not_wait_for_the_writes_of_a_failover(monkeypatch):
    def refuse_deletions(method, *_):
        if method == "DELETE":
            tried.set()
            raise ApiError(429, "too many requests", details={"retryAfterSeconds": 30})

    tried = asyncio.Event()
    async with World(monkeypatch, "ReplicaSet", 1, open=["demand"]) as world:
        world.hook = refuse_deletions
        await world.pass_time(4)
        assert tried.is_set()
        world.create_pod("web-new")
        await asyncio.sleep(0.1)

    assert world.subsets() == {"spot": 1, "demand": 1}


async def test_a_spread_whose_target_is_deleted_counts_no_pods_but_remembers_a_skipped_subset(monkeypatch):
    async with World(monkeypatch, "ReplicaSet", 2, open=["demand"]) as world:
        await world.pass_time(5)
        world.remove("replicasets", "web")
        await asyncio.sleep(1)

    status = WorkloadSpreadStatus.read(world.objects["workloadspreads"]["web"]["status"])
    assert (status.replicas, status.ready_replicas) == (0, 0)
    assert [(each.ready_replicas, each.skipped) for each in status.subset_statuses] == [(0, True), (0, False)]


def lose(world, *nodes):
    world.open = [each for each in world.open if each not in nodes]
    for node in nodes:
        world.patch("nodes", node, {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}})
        world.patch(
            "nodes", node, {"spec": {"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]}}
        )


async def test_pods_on_a_dead_node_fail_over_when_their_time_is_up(monkeypatch):
    async with World(monkeypatch, "ReplicaSet", 4) as world:
        await world.pass_time(3)
        lose(world, "spot")
        await world.pass_time(2)
        assert not world.deleted()
        await world.pass_time(2)

    assert (world.nodes(), len(world.deleted())) == ({"demand": 4}, 3)
    assert world.objects["workloadspreads"]["web"]["status"]["subsetStatuses"][0]["skipCause"] == "NodeLost"


async def test_lost_pods_stay_until_their_replacements_have_room(monkeypatch):
    async with World(monkeypatch, "ReplicaSet", 4) as world:
        await world.pass_time(3)
        world.set_open("spot")
        lose(world, "spot")
        await world.pass_time(10)
        assert not world.deleted()
        world.open = ["demand"]
        world.patch("nodes", "demand", {"spec": {"unschedulable": False}})
        await world.pass_time(7)

    assert world.nodes() == {"demand": 4}


async def test_a_notice_surges_all_of_a_nodes_pods_at_once_with_no_timeout_set(monkeypatch):
    async with World(monkeypatch, "Deployment", 4, adaptive={"rescheduleCriticalSeconds": 0}) as world:
        await world.pass_time(3)
        world.open, since = ["demand"], len(world.ready)
        notice = {"key": "aws-node-termination-handler/spot-itn", "effect": "NoSchedule"}
        world.patch("nodes", "spot", {"spec": {"taints": [notice]}})
        await asyncio.sleep(2)
        assert len(world.pods) == 4 + 3, "though maxSurge is 2"
        await world.pass_time(5)

    assert (world.nodes(), min(world.ready[since:])) == ({"demand": 4}, 4)


async def test_only_deletions_that_happened_are_reported(monkeypatch):
    def refuse_deletions(method, *_):
        if method == "DELETE":
            raise ApiError(403, DENIED)

    async with World(monkeypatch, "ReplicaSet", 4) as world:
        await world.pass_time(3)
        world.hook = refuse_deletions
        lose(world, "spot")
        await world.pass_time(10)
        assert ("DeletedLostPods" in world.events, world.condition("Reconciling")["reason"]) == (False, "NodeLost")
        world.hook = lambda *_: None
        await world.pass_time(20)

    assert ("DeletedLostPods" in world.events, world.nodes()) == (True, {"demand": 4})


async def test_each_pod_of_the_last_subset_gets_its_own_time_on_a_dead_node(monkeypatch):
    async with World(monkeypatch, "ReplicaSet", 5, adaptive={"rescheduleCriticalSeconds": 10}) as world:
        await world.pass_time(3)
        for name in ("later", "spare"):
            world.put("nodes", node_document(name, labels={"pool": "demand"}))
        first, second = (name for name, pod in world.pods.items() if pod["spec"]["nodeName"] == "demand")
        world.patch("pods", second, {"spec": {"nodeName": "later"}})
        lose(world, "demand")
        await world.pass_time(6)
        lose(world, "later")
        await world.pass_time(7)  # the first pod also waits until no node has failed for 6 s
        assert [pod["metadata"]["name"] for pod in world.deleted()] == [first]
        await world.pass_time(6)

    assert [pod["metadata"]["name"] for pod in world.deleted()] == [first, second]


async def test_the_pods_of_a_workload_that_never_opted_in_are_left_on_a_dead_node(monkeypatch):
    async with World(monkeypatch, "ReplicaSet", 1, pod={"schedulingGates": None}) as world:
        world.keep_replicas()
        world.patch("pods", *world.pods, {"spec": {"nodeName": "spot"}})
        lose(world, "spot")
        await world.pass_time(10)

    assert (world.condition("Stalled")["reason"], world.deleted()) == ("MissingGate", [])


MOUNTS = {"volumes": [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in ("data", "a%b")]}
STAYS = {"tolerations": [{"key": "node.kubernetes.io/unreachable", "operator": "Exists"}]}


@pytest.mark.parametrize(
    ("kind", "dead", "more"),
    [
        ("StatefulSet", ["spot"], {}),
        ("Job", ["spot"], {}),
        ("ReplicaSet", ["spot", "demand"], {}),
        ("ReplicaSet", ["spot"], {"pod": STAYS}),
        ("ReplicaSet", ["spot"], {"pod": {"tolerations": [STAYS["tolerations"][0] | {"tolerationSeconds": 60}]}}),
        ("ReplicaSet", ["spot"], {"pod": MOUNTS}),
        ("ReplicaSet", ["spot"], {"adaptive": {"rescheduleCriticalSeconds": 0}}),
    ],
    ids=[
        "StatefulSet",
        "Job",
        "no node is Ready",
        "it tolerates that",
        "for a minute",
        "it has a volume",
        "no failover",
    ],
)
async def test_a_pod_on_a_dead_node_is_left_to_kubernetes(monkeypatch, kind, dead, more):
    async with World(monkeypatch, kind, 4, **more) as world:
        await world.pass_time(3)
        lose(world, *dead)
        await world.pass_time(10)

    assert (world.nodes(), world.deleted()) == ({"spot": 3, "demand": 1}, [])


@pytest.mark.parametrize(
    ("key", "values", "placed"),
    [
        ("pool", ["demand"], ("demand", "Volume")),
        ("pool", ["elsewhere"], (None, "Full")),
        ("topology.ebs.csi.aws.com/zone", ["b"], ("demand", "Volume")),
        ("topology.ebs.csi.aws.com/zone", ["c"], ("demand", "Volume")),
        ("kubernetes.io/hostname", ["other"], (None, "Full")),
        ("rack", ["7"], ("spot", "Placed")),
    ],
)
async def test_a_volume_counts_though_no_node_of_a_subset_reaches_it_yet(monkeypatch, key, values, placed):
    near = {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": values}]}]}
    async with World(monkeypatch, "StatefulSet", 1, pod=MOUNTS) as world:
        world.remove("nodes", "demand")
        other = {"pool": "system", "topology.ebs.csi.aws.com/zone": "c", "kubernetes.io/hostname": "other"}
        world.put("nodes", node_document("other", labels=other))
        zoned = {"patch": {"spec": {"nodeSelector": {"topology.kubernetes.io/zone": "a"}}}}
        world.patch("workloadspreads", "web", {"spec": {"subsets": [subset("spot", **zoned), subset("demand")]}})
        world.objects["persistentvolumeclaims"] = {"data": {"spec": {"volumeName": "a"}, "status": {"phase": "Bound"}}}
        world.objects["persistentvolumes"] = {"a": {"spec": {"nodeAffinity": {"required": near}}}}
        world.create_pod("web-0")
        await asyncio.sleep(1)

    assert (*world.subsets(), *releases(world)) == placed
