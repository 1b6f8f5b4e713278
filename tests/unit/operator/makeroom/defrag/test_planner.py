import itertools
import time

import pytest

from berth_cli.defrag import output
from berth_core.apis import reservation
from berth_core.apis.podmigrationjob import names, plans
from berth_core.apis.podmigrationjob.jobs import JobAdmission
from berth_core.apis.taints import DEFRAGMENTING
from berth_core.objects.records import timestamp
from berth_operator.makeroom.defrag.planner import search
from berth_operator.makeroom.defrag.planner.search import SearchResult
from tests.support.memory_cluster import HOSTNAME, MemoryCluster, moves, pinned, placeholder_patch
from tests.support.migrations import job_document
from tests.support.objects import encoded, metadata, pod_document

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
UNPACED = {"objectLimiters": {"workload": {"duration": "0"}}}
ROOMY = UNPACED | {"maxMigratingPerWorkload": 2, "maxUnavailablePerWorkload": 2}


def one_move(cluster=None, target=True, **victim):
    """A pod of 6 needs `victim` to leave node a, and node b has room for that."""
    cluster = cluster or MemoryCluster()
    cluster.node("a", 8, 8)
    cluster.victim = cluster.run("victim", "a", 4, **victim)
    cluster.run("rock", "a", 5, bare=True)
    if target:
        cluster.node("b", 4, 4)
    return cluster


def two_moves(cluster=None, app=None):
    """A pod of 7 needs both to leave node a. Node b takes them only if the larger comes first."""
    cluster = cluster or MemoryCluster()
    cluster.node("a", 8, 8)
    cluster.run("small", "a", 2, app=app)
    cluster.run("medium", "a", 4, app=app)
    cluster.run("rock", "a", 3, bare=True)
    cluster.node("b", 4, 2)
    return cluster


async def propose(cluster, cpu=6, **spec):
    return await cluster.searches.propose(cluster.wait(cpu, **spec))


def apart_from(app, key=HOSTNAME):
    return {"podAntiAffinity": {REQUIRED: [{"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}]}}


def assert_no_plan(proposal, because):
    assert (proposal.result, proposal.source) == (SearchResult.NO_MOVES, None)
    assert because in "\n".join((proposal.message, *proposal.notes))


def admitted_job(cluster, pod, phase, *conditions):
    admission = JobAdmission(pod.key, pod.uid, names.Mode.RESERVATION_FIRST, pod.node_name, pod.controller.uid)
    document = job_document(
        f"move-{pod.name}", "default", pod.name, metadata={"annotations": {names.ADMISSION: admission.text()}}
    )
    passed = {"type": "Arbitration", "status": "True", "message": admission.message()}
    return cluster.job(document, phase=phase, conditions=[passed, *conditions])


def evicted(ago):
    return {"type": "Eviction", "reason": "EvictComplete", "lastProbeTime": timestamp(time.time() - ago)}


async def test_pods_for_one_node_are_listed_in_an_order_that_its_kubelet_admits():
    proposal = await propose(two_moves(), 7)
    assert moves(proposal) == [("medium", "b"), ("small", "b")]
    assert output.lines(output.document(proposal)) == [
        "pod default/large: node a admits it after 2 moves",
        "  move default/medium from a to b",
        "  move default/small from a to b",
        "",
        "  NODE   ZONE   FREE BEFORE          AFTER THE MOVES      WITH THE POD",
        "  a      0      2 cpu, 14Gi memory   8 cpu, 16Gi memory   1 cpu, 15Gi memory",
        "  a      1      5 cpu, 15Gi memory   5 cpu, 15Gi memory   5 cpu, 15Gi memory",
        "  b      0      4 cpu, 16Gi memory   0 cpu, 15Gi memory   0 cpu, 15Gi memory",
        "  b      1      2 cpu, 16Gi memory   0 cpu, 15Gi memory   0 cpu, 15Gi memory",
    ]


async def test_pods_that_fit_elsewhere_one_by_one_but_not_together_are_no_plan():
    cluster = two_moves()
    cluster.node("b", 4, 1)
    assert_no_plan(await propose(cluster, 7), "would do, but no other node admits them all")


async def test_the_tightest_zone_is_the_target():
    cluster = one_move(target=False)
    cluster.node("b", 5, 5)
    cluster.node("c", 4, 5)
    assert moves(await propose(cluster)) == [("victim", "c")]


async def test_a_pod_that_spans_zones_gets_them_out_of_another_memory_group():
    cluster = MemoryCluster()
    cluster.node("a", 8, 8, policy="restricted")
    cluster.run("tiny", "a", 1)
    cluster.node("b", 2, 2)
    assert moves(await propose(cluster, 12, memory=20)) == [("tiny", "b")]


@pytest.mark.parametrize(
    ("asks", "result", "because"),
    [
        ({"cpu": 4}, SearchResult.FITS, "admits it as it is"),
        ({"cpu": 9}, SearchResult.NOT_FRAGMENTATION, "would refuse it even if they were empty"),
        ({"cpu": 17}, SearchResult.NOT_FRAGMENTATION, "the nodes' sizes"),
        ({"nodeSelector": {"pool": "none"}}, SearchResult.NOT_FRAGMENTATION, "selectors"),
        ({"affinity": apart_from("rock"), "nodeSelector": {HOSTNAME: "a"}}, SearchResult.NOT_FRAGMENTATION, "rules"),
        ({"schedulerName": "default-scheduler"}, SearchResult.NOT_WAITING, "use schedulerName berth"),
        ({"schedulerName": "volcano"}, SearchResult.NOT_WAITING, "rules that Berth does not know"),
        ({"containers": [{"name": "app"}]}, SearchResult.FITS, "admits it as it is"),
        ({"resourceClaims": [{}]}, SearchResult.NOT_WAITING, "resource claims"),
        ({"patch": {"status": {"conditions": []}}}, SearchResult.NOT_WAITING, "not found it unschedulable"),
    ],
)
async def test_a_pod_that_waits_for_another_reason_gets_no_plan(asks, result, because):
    proposal = await propose(one_move(), **asks)
    assert (proposal.result, proposal.source) == (result, None)
    assert because in proposal.message


async def test_a_taint_or_a_host_port_is_not_fragmentation():
    cluster = one_move()
    with_port = pinned(6) | {"ports": [{"containerPort": 80, "hostPort": 80}]}
    assert moves(await propose(cluster, containers=[with_port])) == [("victim", "b")]
    cluster.run("proxy", "a", 0, containers=[{"name": "app", "ports": with_port["ports"]}])
    assert (await propose(cluster, containers=[with_port])).result is SearchResult.NOT_FRAGMENTATION

    cluster = one_move()
    node = {"metadata": metadata("a"), "spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}}
    status = {
        "allocatable": {"cpu": 16, "memory": "32Gi", "pods": 9},
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    cluster.nodes.put(encoded(node | {"status": status}))
    assert (await propose(cluster)).result is SearchResult.NOT_FRAGMENTATION
    assert moves(await propose(cluster, tolerations=[{"key": "gpu", "operator": "Exists"}])) == [("victim", "b")]


@pytest.mark.parametrize(
    ("victim", "because"),
    [
        ({"priority": 1}, "higher priority"),
        ({"volumes": [{"emptyDir": {}}]}, "local storage"),
        ({"schedulerName": "default-scheduler"}, "could send the replacement to a kubelet that refuses it"),
        ({"patch": {"status": {"conditions": []}}}, "not ready"),
        ({"patch": {"metadata": {"annotations": {names.EVICTION_COST: "2147483647"}}}}, "highest eviction cost"),
        ({"nodeSelector": {HOSTNAME: "a"}}, "no other node admits it"),
    ],
)
async def test_a_pod_that_may_not_move_is_named_with_the_reason(victim, because):
    assert_no_plan(await propose(one_move(**victim)), because)


async def test_rules_between_pods_hold_for_each_move_and_for_all_together():
    cluster = one_move(affinity=apart_from("enemy"))
    cluster.run("enemy", "b", 1)
    assert_no_plan(await propose(cluster), "no other node admits it")

    cluster = MemoryCluster()
    cluster.node("a", 8, 8)
    cluster.run("small", "a", 2, affinity=apart_from("medium", "rack"))
    cluster.run("medium", "a", 4)
    cluster.run("rock", "a", 3, bare=True)
    cluster.node("b", 4, 2, labels={"rack": "1"})
    assert_no_plan(await propose(cluster, 7), "no other node admits them all")
    cluster.node("c", 3, 3, labels={"rack": "2"})
    assert sorted(moves(await propose(cluster, 7))) == [("medium", "b"), ("small", "c")]


async def test_a_volume_keeps_its_pod_on_the_nodes_that_can_mount_it():
    claim = [{"persistentVolumeClaim": {"claimName": "data"}}]
    cluster = one_move(volumes=claim)
    cluster.node("c", 5, 5)
    term = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": ["a", "c"]}]}
    cluster.documents["PersistentVolumeClaim", "default/data"] = {"spec": {"volumeName": "disk"}}
    cluster.documents["PersistentVolume", "disk"] = {
        "spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}
    }
    assert moves(await propose(cluster)) == [("victim", "c")]
    term["matchExpressions"][0]["values"] = ["b"]
    assert (await propose(cluster, volumes=claim)).result is SearchResult.NOT_FRAGMENTATION


@pytest.mark.parametrize(
    ("limits", "because"),
    [
        (ROOMY | {"maxMigratingPerNode": 1}, "migration.maxMigratingPerNode is 1"),
        (ROOMY | {"maxMigratingPerNamespace": 1}, "maxMigratingPerNamespace (1)"),
        (UNPACED, "maxMigratingPerWorkload (1)"),
        (ROOMY | {"objectLimiters": {}}, "objectLimiters.workload"),
    ],
)
async def test_a_plan_is_never_larger_than_the_limits_allow_at_once(limits, because):
    assert len((await propose(two_moves(MemoryCluster(ROOMY), "web"), 7)).moves) == 2
    assert_no_plan(await propose(two_moves(MemoryCluster(limits), "web"), 7), because)


async def test_a_disruption_budget_must_let_the_whole_plan_through():
    cluster = two_moves()
    cluster.budget("both", 2, "small", "medium")
    assert len((await propose(cluster, 7)).moves) == 2
    cluster.budget("both", 1, "small", "medium")
    assert_no_plan(await propose(cluster, 7), "PodDisruptionBudget default/both allows too few")
    cluster.budget("both", 2, "small", "medium")
    cluster.budget("again", 1, "small")
    assert_no_plan(await propose(cluster, 7), "several PodDisruptionBudgets")


async def test_other_jobs_count_against_the_limits():
    cluster = one_move(MemoryCluster({"maxMigratingGlobally": 1}))
    cluster.node("c", 1, 1)
    admitted_job(cluster, cluster.run("other", "c", 1), "Running")
    assert_no_plan(await propose(cluster), "maxMigratingGlobally (1)")

    cluster = one_move(app="web")
    cluster.node("c", 1, 1)
    sibling = cluster.run("sibling", "c", 1, app="web")
    admitted_job(cluster, sibling, "Succeeded", evicted(ago=10))
    assert_no_plan(await propose(cluster), "objectLimiters.workload")
    admitted_job(cluster, sibling, "Succeeded", evicted(ago=400))
    assert moves(await propose(cluster)) == [("victim", "b")]


@pytest.mark.parametrize(("age", "stays"), [(1700, True), (1900, False)])
@pytest.mark.parametrize("mark", ["replacement", "placed by a plan", "replacement of a broken job"])
async def test_the_cool_down_is_read_off_the_cluster(mark, age, stays):
    then = timestamp(time.time() - age)
    cluster = one_move(patch={"metadata": {"creationTimestamp": then}})
    assert (await propose(cluster)).source
    if mark == "replacement":
        cluster.change(cluster.victim, {"metadata": {"annotations": {reservation.CLAIM: "{}"}}})
    elif mark == "placed by a plan":
        ready = {"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": then}]}
        cluster.change(cluster.victim, {"spec": {"tolerations": [{"key": DEFRAGMENTING.key}]}, "status": ready})
    else:
        admitted_job(cluster, cluster.victim, "Failed", evicted(ago=age + 1))
    proposal = await propose(cluster)
    assert (proposal.source is None, "defrag.coolDownSeconds" in "".join(proposal.notes)) == (stays, stays)


async def test_nothing_is_planned_on_holdings_that_do_not_match_the_pods():
    cluster = one_move()
    late = cluster.run("late", "a", 1, publish=False)
    assert_no_plan(await propose(cluster), "out of date")
    cluster.publish("a")
    assert (await propose(cluster)).source
    cluster.delete(late, publish=False)
    assert_no_plan(await propose(cluster), "out of date")
    cluster.publish("a", listed=False)
    assert_no_plan(await propose(cluster), "run `berth agent`")


async def test_a_target_counts_its_assumed_pods():
    cluster = one_move()
    cluster.run("first", "b", 2, bare=True, publish=False)
    cluster.run("second", "b", 3, bare=True, publish=False)
    cluster.node("c", 5, 5)
    cluster.run("third", "c", 2, bare=True, publish=False)
    cluster.run("fourth", "c", 4, bare=True, publish=False)
    assert_no_plan(await propose(cluster, nodeSelector={HOSTNAME: "a"}), "no other node admits it")


async def test_nothing_moves_while_a_terminating_pod_is_making_the_room():
    cluster = one_move()
    cluster.change(cluster.victim, {"metadata": {"deletionTimestamp": timestamp(0)}})
    proposal = await propose(cluster)
    assert (proposal.result, "terminating" in proposal.message) == (SearchResult.FITS, True)


async def test_a_node_with_a_placeholder_is_not_freed_but_a_tenants_imitation_stops_nothing():
    cluster = one_move()
    cluster.pods.put(encoded(pod_document(node="a", patch=placeholder_patch("shop"))))
    assert moves(await propose(cluster)) == [("victim", "b")]
    cluster.pods.put(encoded(pod_document(node="a", patch=placeholder_patch("berth"))))
    assert_no_plan(await propose(cluster), "room is held there for a migration")


@pytest.mark.parametrize(("namespace", "result"), [("berth", SearchResult.NOT_WAITING), ("shop", SearchResult.PLANNED)])
async def test_a_placeholder_gets_no_plan_but_a_tenants_imitation_does(namespace, result):
    assert (await propose(one_move(), patch=placeholder_patch(namespace))).result is result


@pytest.mark.parametrize(("namespace", "expected"), [("berth", [("victim", "b")]), ("shop", [])])
async def test_anti_affinity_ignores_a_placeholder_but_not_a_tenants_imitation(namespace, expected):
    affinity = apart_from("enemy")
    affinity["podAntiAffinity"][REQUIRED][0]["namespaces"] = [namespace]
    cluster = one_move(affinity=affinity)
    patch = placeholder_patch(namespace)
    patch["metadata"]["labels"] = {"app": "enemy"}
    cluster.pods.put(encoded(pod_document(node="b", patch=patch)))
    assert moves(await propose(cluster)) == expected


async def test_two_plans_count_on_no_node_twice():
    cluster = one_move()
    cluster.node("c", 8, 8)
    cluster.run("second", "c", 4)
    cluster.run("rock-2", "c", 5, bare=True)
    cluster.run("filler", "c", 1, bare=True)
    cluster.run("filler-2", "a", 1, bare=True)
    first = await propose(cluster)
    other = cluster.wait(6, name="other")
    assert moves(await cluster.searches.propose(other)) == moves(first) == [("victim", "b")]
    assert_no_plan(await cluster.searches.propose(other, [first]), "another plan")

    for document in first.as_plan().documents("5m"):
        cluster.job(document)
    assert (await cluster.searches.propose(first.pod)).result is SearchResult.UNDER_WAY
    assert_no_plan(await cluster.searches.propose(other), "another plan")
    cluster.node("d", 4, 4)
    assert moves(await cluster.searches.propose(other)) == [("second", "d")]


async def test_a_target_that_refused_a_placeholder_is_not_tried_again():
    cluster = one_move()
    cluster.node("c", 5, 5)
    (document,) = (await propose(cluster)).as_plan().documents("5m")
    document["metadata"]["annotations"][plans.OUTCOME] = "NoRoom"
    cluster.job(document, phase="Aborted", conditions=[{"type": "ReservationScheduled", "reason": "Unschedulable"}])
    assert moves(await propose(cluster)) == [("victim", "c")]


async def test_the_automatic_mode_moves_only_pods_whose_namespace_opts_in():
    cluster = one_move(MemoryCluster(automatic=True), patch={"metadata": {"namespace": "shop"}})
    assert_no_plan(await propose(cluster), "lacks the label berth.dev/defrag=enabled")
    cluster.namespaces.put(encoded({"metadata": metadata("shop", labels={plans.OPT_IN: plans.ENABLED})}))
    assert moves(await propose(cluster)) == [("victim", "b")]


async def test_a_search_that_runs_out_of_time_says_so():
    proposal = await propose(one_move(MemoryCluster(searchSeconds=1e-9)))
    assert (proposal.result, proposal.complete, proposal.source) == (SearchResult.CUT_SHORT, False, None)
    assert "defrag.searchSeconds" in proposal.message


async def test_a_search_may_be_left_at_any_step(monkeypatch):
    cluster = one_move(priority=0)
    cluster.node("c", 8, 8)
    cluster.run("cheaper", "c", 4, priority=-1)
    cluster.run("rock-2", "c", 5, bare=True)
    steps, results = search.PlanSearch.steps, []
    for most in itertools.count():
        monkeypatch.setattr(search.PlanSearch, "steps", lambda self, most=most: itertools.islice(steps(self), most))
        proposal = await propose(cluster)
        results.append(([move.pod.name for move in proposal.moves], proposal.complete))
        if proposal.source and not proposal.complete:
            assert "a cheaper plan may exist" in "".join(output.lines(output.document(proposal)))
        if proposal.complete:
            break
    assert [key for key, _ in itertools.groupby(results)] == [([], False), (["victim"], False), (["cheaper"], True)]
