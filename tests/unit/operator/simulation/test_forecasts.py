"""What Auto does with each kind of pod, and where its replacement goes."""

import pytest

from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.podmigrationjob.intent import Intent, Origin
from berth_core.apis.podmigrationjob.names import Mode
from berth_operator.moves.filters import Filters
from berth_operator.moves.ordering import Candidate
from berth_operator.moves.outlook import Outlook
from berth_operator.simulation import plans, time_slices
from berth_operator.simulation.attempts import Circumstances, Move
from berth_operator.simulation.planner import MovePlanner
from tests.support import holds
from tests.support.forecasts import HOSTNAME, PREFERRED, ZONE, Listing, apart, near, spread, term
from tests.support.objects import encoded

SURGE, HOLD, EVICT = Mode.SURGE_FIRST, Mode.RESERVATION_FIRST, Mode.EVICT_DIRECTLY
DRAIN = Intent(Origin.DRAIN)


def cluster_of(*names, **options):
    """Nodes of 4 CPUs, each in the zone that its name begins with."""
    listing = Listing(**options)
    for name in names:
        listing.node(name, zone=name[0])
    return listing


def moves(found):
    """By pod name, the mode and the node of each pod that would move."""
    keys = (key for wave in found.waves for key in wave if key not in found.blocked)
    return {key.partition("/")[2]: (found.choices[key].mode, found.outlooks[key].node) for key in keys}


def stuck(found):
    return {key.partition("/")[2]: cause.message for key, cause in found.stuck.items()}


async def test_the_large_pod_gets_the_only_room_that_it_fits():
    listing = cluster_of("a1", "a2", "a3")
    listing.deploy("a-small", ["a1"], 1)
    listing.deploy("large", ["a1"], 3)
    listing.deploy("rest", ["a2", "a3", "a3", "a3"], 1)

    assert moves(await listing.drain("a1")) == {"large-0": (SURGE, "a2"), "a-small-0": (SURGE, "a3")}


async def test_pods_are_packed_where_the_schedulers_choice_would_leave_one_out():
    listing = cluster_of("a2", "a3")
    listing.node("a1", cpu=8)
    listing.deploy("large", ["a1"], 3)
    listing.deploy("medium", ["a1", "a1"], 2)
    listing.deploy("rest", ["a3"], 1)

    found = await listing.drain("a1")

    assert moves(found) == {"large-0": (SURGE, "a3"), "medium-0": (SURGE, "a2"), "medium-1": (SURGE, "a2")}


async def test_a_shortage_in_one_pool_does_not_pack_another():
    listing = Listing()
    for name in ("x1", "x2", "y1", "y2", "y3"):
        listing.node(name, labels={"pool": name[0]})
    listing.deploy("crowd", ["x1", "x1", "x2"], 2, nodeSelector={"pool": "x"})
    listing.deploy("web", ["y1", "y1"], 1, nodeSelector={"pool": "y"})

    found = await listing.drain("x1", "y1")

    assert {moves(found)[name][1] for name in ("web-0", "web-1")} == {"y2", "y3"}
    assert list(stuck(found).values()) == ["no other node has room: it takes 2 more CPUs in zone a"]


@pytest.mark.parametrize(
    ("affinity", "node"),
    [
        ({}, "b1"),
        (
            {
                "nodeAffinity": {
                    PREFERRED: [
                        {
                            "weight": 1,
                            "preference": {
                                "matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a3"]}]
                            },
                        }
                    ]
                }
            },
            "a3",
        ),
        ({"podAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term("cache", HOSTNAME)}]}}, "a3"),
        ({"podAntiAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term("batch", ZONE)}]}}, "a3"),
    ],
)
@pytest.mark.parametrize("others", [0, 150])
async def test_a_node_is_chosen_by_the_pods_preferences_and_default_spreading(affinity, node, others):
    listing = cluster_of("a1", "a2", "a3", "b1")
    listing.deploy("web", ["a1", "a2"], "100m", affinity=affinity)
    listing.deploy("cache", ["a3"], "200m")
    listing.deploy("batch", ["b1"], "300m")
    for n in range(others):
        listing.node(f"b-{n}", zone="b")

    _, chosen = moves(await listing.drain("a1"))["web-0"]

    assert chosen == node or (node == "b1" and chosen.startswith("b-"))


async def test_what_is_missing_adds_up_by_zone():
    listing = cluster_of("a1", "b1", "b2")
    listing.deploy("web", ["b1"] * 3 + ["b2"] * 3, 1, nodeSelector={ZONE: "b"})

    found = await listing.drain("b1")

    assert len(moves(found)) == 1
    assert list(stuck(found).values()) == ["no other node has room: it takes 2 more CPUs in zone b"] * 2


async def test_a_drain_of_a_whole_zone_names_the_spread_that_keeps_a_pod_in_it():
    listing = cluster_of("a1", "a2", "b1", "b2")
    listing.deploy("web", ["a1", "b1"], **spread("web"))

    found = await listing.drain("a1", "a2")

    assert stuck(found) == {
        "web-0": "its topology spread keeps it off the nodes that have room: "
        "it takes 1 more CPU and 64Mi more memory in zone a"
    }


async def test_draining_every_node_lacks_room_and_evicts_nothing():
    listing = cluster_of("a1", "b1", "c1")
    listing.deploy("web", ["a1", "b1", "c1"])

    found = await listing.drain("a1", "b1", "c1")

    assert (moves(found), set(stuck(found).values())) == (
        {},
        {"no other node has room: it takes 3 more CPUs and 192Mi more memory"},
    )


async def test_force_evicts_a_pod_that_lacks_room_once_patience_has_run_out():
    listing = cluster_of("a1", "a2")
    listing.deploy("web", ["a1", "a2"], 3)

    found = await listing.drain("a1", force=True)

    assert (moves(found), found.after_patience) == ({"web-0": (EVICT, "")}, {"default/web-0"})
    assert found.short == [("Deployment default/web", 2, 1, 1)]


@pytest.mark.parametrize(
    ("spec", "why"),
    [
        (apart("web"), "anti-affinity between pods"),
        (spread("web", HOSTNAME), "its topology spread"),
        ({"containers": [{"name": "a", "ports": [{"hostPort": 80}]}]}, "taints or its host ports"),
    ],
)
async def test_one_of_as_many_replicas_as_nodes_is_evicted_and_waits_for_the_uncordon(spec, why):
    listing = cluster_of("a1", "a2", "a3")
    listing.deploy("web", ["a1", "a2", "a3"], **spec)

    found = await listing.drain("a1")

    reason = f"it fits no other node, because of {why}, so its replacement waits for the uncordon"
    assert (found.waves, found.choices["default/web-0"]) == ([["default/web-0"]], (EVICT, reason))


async def test_a_pinned_pod_waits_for_the_node_that_karpenter_can_bring():
    listing = cluster_of("a2")
    listing.node("a1", labels={"karpenter.sh/nodepool": "general"})
    listing.deploy("web", ["a1", "a2"], **apart("web"))

    found = await listing.drain("a1")

    lacks = "anti-affinity between pods keeps it off the nodes that have room: it takes 1 more CPU and 64Mi more memory"
    assert (found.choices["default/web-0"].mode, stuck(found)) == (SURGE, {"web-0": lacks})


async def test_a_budget_that_a_pinned_pod_has_spent_never_opens_again():
    listing = cluster_of("a1", "a2", "a3")
    for n, node in enumerate(("a1", "a2", "a3")):
        listing.volume(f"db-{n}", HOSTNAME, node)
    listing.deploy("db", ["a1", "a2", "a3"], kind="StatefulSet")
    listing.budget("db", healthy=3, needed=2)

    one, two = await listing.drain("a1"), await listing.drain("a1", "a2")

    assert (moves(one), "its volumes" in one.choices["default/db-0"].reason) == ({"db-0": (EVICT, "")}, True)
    assert [each.keys for each in two.blocked.values()] == [("default/db",)]


async def test_a_job_that_is_no_drains_never_evicts_a_pod_into_pending():
    listing = cluster_of("a1", "a2")
    listing.deploy("osd", ["a1", "a1"], nodeSelector={HOSTNAME: "a1"}, resourceClaims=[{"resourceClaimName": "gpu"}])

    auto, asked = await listing.migrate("osd-0"), await listing.migrate("osd-0", EVICT)

    assert stuck(auto) == {"osd-0": "it fits no other node, because of its node selector or affinity"}
    assert moves(asked) == {"osd-0": (EVICT, "")}


async def test_a_replacement_that_its_own_pod_keeps_out_of_the_zone_gets_held_room():
    listing = cluster_of("a1", "a2", "b1")
    listing.deploy("edge", ["a1", "b1"], **apart("edge", ZONE))

    found = await listing.drain("a1")

    assert (moves(found), found.short) == ({"edge-0": (HOLD, "a2")}, [("Deployment default/edge", 2, 1, 0)])


async def test_a_surge_goes_where_the_spread_is_kept_once_the_pod_is_gone():
    listing = cluster_of("a1", "a2", "b1", "b2")
    listing.deploy("web", ["a1", "b1"], **spread("web"))
    listing.deploy("rest", ["a2"], 3)

    assert moves(await listing.drain("a1")) == {"web-0": (SURGE, "a2")}


async def test_pods_with_a_hard_spread_surge_one_after_the_other():
    listing = cluster_of("a1", "a2", "b1", "b2")
    listing.deploy("web", ["a1", "b1"], surge="100%", **spread("web"))

    found = await listing.drain("a1", "b1")

    assert (len(found.waves), moves(found)) == (2, {"web-0": (SURGE, "a2"), "web-1": (SURGE, "b2")})


async def test_a_pod_stays_in_the_zone_of_one_that_requires_it():
    listing = cluster_of("a1", "a2", "b1")
    listing.deploy("cache", ["a1"])
    listing.deploy("web", ["a2"], 2, **near("cache", ZONE))

    assert moves(await listing.drain("a1")) == {"cache-0": (SURGE, "a2")}


async def test_a_pod_follows_the_one_that_it_requires():
    listing = cluster_of("a1", "a2", "a3")
    listing.deploy("cache", ["a1"])
    listing.deploy("web", ["a1"], 2, **near("cache"))

    found = await listing.drain("a1")

    assert (found.waves, moves(found)["web-0"]) == ([["default/cache-0"], ["default/web-0"]], moves(found)["cache-0"])


@pytest.mark.parametrize(
    ("hard", "scope", "mode", "waves"),
    [
        ("2", "NotTerminating", HOLD, 2),
        ("3", "NotTerminating", SURGE, 2),
        ("4", "NotTerminating", SURGE, 1),
        ("2", "BestEffort", SURGE, 1),
    ],
)
async def test_a_quota_decides_how_many_pods_run_twice(hard, scope, mode, waves):
    listing = cluster_of("a1", "a2")
    listing.deploy("web", ["a1", "a1"], surge="100%")
    listing.quota({"requests.cpu": hard}, {"requests.cpu": "2"}, scopes=[scope])

    found = await listing.drain("a1")

    assert (set(moves(found).values()), len(found.waves)) == ({(mode, "a2")}, waves)


async def test_a_pod_whose_quota_would_refuse_the_replacement_stays():
    listing = cluster_of("a1", "a2")
    listing.deploy("web", ["a1", "a2"])
    listing.quota({"pods": "1"}, {"pods": "2"})

    assert stuck(await listing.drain("a1")) == {
        "web-0": "no replacement would be created, as ResourceQuota default/q has no room for more pods"
    }


async def test_a_node_that_can_attach_no_more_volumes_is_passed_over():
    listing = cluster_of("a1", "a2", "a3")
    for n in range(2):
        listing.volume(f"db-{n}", ZONE, "a")
    listing.deploy("db", ["a1", "a2"], kind="StatefulSet")
    listing.deploy("rest", ["a3"], 3)
    listing.put("csinodes", "a2", spec={"drivers": [{"name": "disk", "allocatable": {"count": 1}}]})
    listing.put("csinodes", "a3", spec={"drivers": [{"name": "disk", "allocatable": {"count": 0}}]})

    assert "volume attachments" in stuck(await listing.drain("a1"))["db-0"]


@pytest.mark.parametrize("unread", ["persistentvolumes", "csinodes", "resourcequotas", "nodes"])
async def test_what_may_not_be_listed_is_named_as_unknown(unread):
    listing = cluster_of("a1", "a2", unread=[unread])
    listing.volume("db-0", ZONE, "a")
    listing.deploy("db", ["a1", "a2"], kind="StatefulSet")

    assert f"{unread} may not be listed" in (await listing.drain("a1")).outlooks["default/db-0"].unknown


async def test_room_that_pods_of_lower_priority_fill_is_not_missing():
    listing = cluster_of("a1", "a2")
    listing.deploy("web", ["a1"], 2)
    listing.deploy("balloon", ["a2", "a2"], 2, priority=-1)

    found = await listing.drain("a1")

    assert (moves(found), len(found.outlooks["default/web-0"].preempts)) == ({"web-0": (SURGE, "")}, 1)


async def test_nodes_of_later_waves_take_pods_last():
    listing = cluster_of("a1", "a2", "a3")
    listing.deploy("web", ["a1", "a1"])
    listing.deploy("rest", ["a3"], 3)

    found = await listing.drain("a1", later_nodes=("a2",))

    assert sorted(node for _, node in moves(found).values()) == ["a2", "a3"]


async def test_a_job_whose_target_is_full_is_told_so_although_other_nodes_have_room():
    listing = cluster_of("a1", "a2", "a3")
    listing.deploy("web", ["a1", "a2"], 3)
    pod, state = listing.pod("web-0"), listing.state
    job = Candidate(key="job", mode=Mode.AUTO, pod=pod, workload=state.owners.workload(pod), target="a2")

    (planned,) = await state.shared(MovePlanner).plan([job], Filters(MigrationSettings(), "berth"))

    assert planned.outlook == Outlook(lacks="its target a2 cannot take it now")


@pytest.mark.parametrize(("name", "created", "used"), [("old", holds.BEFORE, 2), ("new", holds.AFTER, 1)])
async def test_a_quota_counts_held_room_only_until_the_replacement_has_landed_elsewhere(name, created, used):
    listing = cluster_of("a", "b")
    listing.quota({"pods": "5"}, {})
    listing.state.pods.put(encoded(holds.replica(name, "a", created=created)))
    listing.state.pods.put(encoded(holds.placeholder(holds.hold(controller=listing.pod(name).controller))))

    (charge,) = (await listing.simulation()).quotas.charges(listing.pod(name))

    assert charge.free == 5 - used


async def test_one_moves_replacement_may_itself_be_drained_with_nowhere_to_go():
    listing = cluster_of("a1", "a2", "a3")
    listing.deploy("web", ["a1", "a2"], nodeSelector={HOSTNAME: "a2"})
    listing.deploy("large", ["a2", "a3"], 3)
    listing.deploy("rest", ["a1"], 3)

    def move(name, mode, **more):
        pod = listing.pod(name)
        workload = listing.state.owners.workload(pod)
        return Move(pod=pod, candidate=Candidate(key=name, mode=mode, pod=pod, workload=workload, intent=DRAIN), **more)

    surging = move("web-0", SURGE, started=True, replacement=listing.pod("web-1"))
    drained = [move("web-1", Mode.AUTO), move("large-0", Mode.AUTO)]
    given = Circumstances(filters=Filters(MigrationSettings(), "berth"), scheduler_name="berth")

    found = await time_slices.result(plans.plan(await listing.simulation(), [surging, *drained], given))

    assert {name: each.node for name, each in found.items()} == {"web-0": "a2", "web-1": "", "large-0": ""}


@pytest.mark.parametrize(("needed", "at_once"), [(0, 2), (3, 1)])
async def test_a_workload_is_never_shorter_than_its_budget_allows(needed, at_once):
    listing = cluster_of("a1", "a2", maxUnavailablePerWorkload=2)
    listing.deploy("web", ["a1"] * 4, surge=0)
    listing.budget("web", healthy=4, needed=needed)

    assert [each.at_once for each in (await listing.drain("a1")).short] == [at_once]
