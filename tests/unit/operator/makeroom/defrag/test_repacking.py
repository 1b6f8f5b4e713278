"""Plans that free a node's totals, and which of their pods surge."""

import pytest

from berth_cli.defrag import output
from berth_core.apis import surge
from berth_core.apis.podmigrationjob import jobs, names
from berth_core.apis.podmigrationjob.intent import Origin
from berth_core.apis.podmigrationjob.jobs import JobAdmission
from berth_core.kube import resources
from berth_core.objects.records import timestamp
from berth_operator.makeroom.defrag.planner.search import SearchResult
from berth_operator.simulation.builder import SimulationBuilder
from tests.support.extender import stored, topology
from tests.support.forecasts import near
from tests.support.memory_cluster import MemoryCluster, moves
from tests.support.objects import encoded, metadata

GPU = "nvidia.com/gpu"
STRICT = {"skipCheckExpectedReplicas": None}


def asking(gpus, scheduler="default-scheduler"):
    return {"containers": [{"name": "app", "resources": {"limits": {GPU: gpus}}}], "schedulerName": scheduler}


def fleet(cluster=None, *, app=None, reported=False, **spec):
    """Four nodes have one of their four GPUs free. Only the three pods on node a can move."""
    cluster = cluster or MemoryCluster()
    for name in "abcd":
        cluster.node(name, 8, policy="none", patch={"status": {"allocatable": {GPU: "4", "memory": "16Gi"}}})
    for number, name in enumerate("bcd"):
        cluster.run(f"small-{number}", "a", 0, app=app, **asking(1) | spec)
        cluster.run(f"rock-{name}", name, 0, bare=True, **asking(3))
    for sample in () if reported else list(cluster.topologies.values()):
        cluster.topologies.remove(sample.key, sample.uid)
    return cluster


def deploy(cluster, app, replicas=1, **rolling):
    """Puts a Deployment above the app's ReplicaSet."""
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": app, "uid": f"uid-{app}", "controller": True}
    spec = {"replicas": replicas, "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1} | rolling}}
    stores, owned = cluster.owners.stores, metadata(app, "default", uid=f"uid-rs-{app}", ownerReferences=[owner])
    stores[resources.DEPLOYMENTS].put(encoded({"metadata": metadata(app, "default"), "spec": spec}))
    stores[resources.REPLICA_SETS].put(encoded({"metadata": owned, "spec": {"replicas": replicas}}))


def singles(cluster=None, **spec):
    cluster = fleet(cluster, **spec)
    for number in range(3):
        deploy(cluster, f"small-{number}")
    return cluster


async def propose(cluster, gpus=4):
    return await cluster.searches.propose(cluster.wait(0, **asking(gpus)))


def reasons(proposal):
    return "\n".join((proposal.message, *proposal.notes))


@pytest.mark.parametrize("reported", [False, True])
async def test_three_pods_make_way_although_other_plans_may_move_only_two(reported):
    proposal = await propose(fleet(reported=reported))
    assert sorted(target for _, target in moves(proposal)) == ["b", "c", "d"]
    assert output.lines(output.document(proposal))[5:8] == [
        "  NODE   ZONE   FREE BEFORE        AFTER THE MOVES    WITH THE POD",
        "  a      all    1 nvidia.com/gpu   4 nvidia.com/gpu   0 nvidia.com/gpu",
        "  b      all    1 nvidia.com/gpu   0 nvidia.com/gpu   0 nvidia.com/gpu",
    ]
    assert {jobs.decode(encoded(each)).intent.origin for each in proposal.as_plan().documents("5m")} == {Origin.DRAIN}


async def test_another_exporters_node_is_repacked_if_its_kubelet_aligns_nothing():
    for policy, result in (("none", SearchResult.PLANNED), ("single-numa-node", SearchResult.NO_MOVES)):
        cluster = MemoryCluster()
        cluster.node("a", 4, 4)
        cluster.node("b", 3)
        for name in ("small", "rock"):
            cluster.run(name, "a", 3, bare=name == "rock")
        keys = list(cluster.held["a"])
        cluster.topologies.put(encoded(stored(topology("a", 1, 1, size=4, pods=keys, policy=policy))))
        assert (await cluster.searches.propose(cluster.wait(4))).result is result


async def test_a_limit_that_was_written_down_holds():
    assert "migration.maxMigratingPerNode is 2" in reasons(
        await propose(fleet(MemoryCluster({"drain": {"obey": {"maxMigratingPerNode": True}}})))
    )


async def test_a_cluster_that_lacks_the_gpus_gets_no_search():
    cluster = fleet()
    cluster.run("filler", "d", 0, bare=True, publish=False, **asking(1))
    proposal = await propose(cluster)
    assert (proposal.result, f"too little free {GPU}" in proposal.message) == (SearchResult.NOT_FRAGMENTATION, True)


async def test_nothing_moves_while_gpus_are_coming_free_on_the_node():
    cluster = fleet()
    cluster.change(cluster.pods.get("default/small-0"), {"metadata": {"deletionTimestamp": timestamp(0)}})
    assert (await propose(cluster, 2)).result is SearchResult.FITS
    assert "starting or stopping" in reasons(await propose(cluster, 3))


async def test_another_tools_mark_keeps_a_pod_in_place():
    marked = {"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}}
    assert "do-not-disrupt" in reasons(await propose(fleet(patch=marked)))


async def test_only_replicas_under_a_closed_budget_surge_and_their_jobs_live_longer():
    cluster = singles(MemoryCluster(STRICT))
    cluster.budget("none", 0, "small-0")
    proposal = await propose(cluster)
    specs = [each["spec"] for each in cluster.defrag_state.documents(proposal.as_plan())]
    assert [(spec["mode"], spec["ttl"]) for spec in specs] == [("SurgeFirst", "900s")] * 3
    assert "only one replica" in reasons(await propose(singles(MemoryCluster(STRICT, surge=False))))


async def test_pods_beyond_the_deployments_max_surge_get_a_reservation():
    cluster = fleet(app="web")
    deploy(cluster, "web", 3, maxSurge=2)
    proposal = await propose(cluster)
    assert (len(proposal.moves), len(proposal.surging)) == (3, 2)


async def test_a_pod_that_would_be_in_its_replacements_way_does_not_surge():
    spread = {"topologyKey": "kubernetes.io/hostname", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    proposal = await propose(singles(topologySpreadConstraints=[spread]))
    assert (len(proposal.moves), proposal.surging) == (3, set())


async def test_a_pod_whose_surge_failed_gets_a_reservation_next():
    cluster = singles()
    pod = cluster.pods.get("default/small-0")
    admission = JobAdmission(pod.key, pod.uid, names.Mode.SURGE_FIRST)
    annotations = {names.ADMISSION: admission.text()}
    document = jobs.document("earlier", pod.key, pod.uid, ttl="5m", mode=admission.mode, annotations=annotations)
    passed = {"type": "Arbitration", "status": "True", "message": admission.message()}
    cluster.job(document, phase="Aborted", conditions=[passed])
    assert (await propose(cluster)).surging == {"uid-small-1", "uid-small-2"}


async def test_the_replacement_of_a_surge_cools_down():
    replaces = {"metadata": {"annotations": {surge.REPLACES: "old"}, "creationTimestamp": timestamp(4e9)}}
    assert "coolDownSeconds" in reasons(await propose(singles(patch=replaces)))


def put(store, name, namespace=None, **document):
    store.put(encoded({"metadata": metadata(name, namespace)} | document))


@pytest.mark.parametrize(("hard", "moved", "surging"), [(10, 3, 3), (8, 3, 1), (7, 3, 0), (6, 0, 0)])
async def test_a_plan_runs_no_more_pods_than_their_quota_allows(hard, moved, surging):
    cluster = singles()
    put(cluster.cluster_state.shared(SimulationBuilder).quotas, "q", "default", status={"hard": {"pods": str(hard)}})

    proposal = await propose(cluster)  # with the waiting pod, there are seven

    assert (len(proposal.moves), len(proposal.surging)) == (moved, surging)
    assert moved or "ResourceQuota default/q has no room for more pods" in reasons(proposal)


async def test_no_pod_goes_to_a_node_that_cannot_attach_its_volume():
    cluster = fleet(volumes=[{"persistentVolumeClaim": {"claimName": "data"}}])
    storage = cluster.cluster_state.shared(SimulationBuilder).storage
    put(storage.claims, "data", "default", spec={"volumeName": "data"})
    put(storage.volumes, "data", spec={"csi": {"driver": "disk"}})
    for node in "bc":
        put(storage.limits, node, spec={"drivers": [{"name": "disk", "allocatable": {"count": 0}}]})

    assert [target for _, target in moves(await propose(cluster, 2))] == ["d"]


async def test_no_pod_leaves_a_neighbour_that_must_be_near_it():
    cluster = fleet()
    for number in (0, 1):
        cluster.run(f"follower-{number}", "a", 0, bare=True, **asking(0) | near(f"small-{number}"))

    assert [name for name, _ in moves(await propose(cluster, 2))] == ["small-2"]
    assert (await propose(cluster, 3)).result is SearchResult.NO_MOVES
