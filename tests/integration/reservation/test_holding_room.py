"""ReservationFirst against both real schedulers."""

import itertools
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from berth_core.apis.taints import RESERVED
from berth_core.kube.resources import MIGRATION_JOBS, NODES, PODS
from berth_sandbox.nodes.records import DELETE_AFTER, TOPOLOGY_FROZEN
from tests.support import reservation as support
from tests.support.reservation import HOSTNAME, OWN_NAMESPACE, REQUIRED, condition, is_fenced, name_of
from tests.support.waiting import stays, wait_until

SCHEDULERS = ("berth", "default-scheduler")
WEB = {"matchLabels": {"app": "web"}}
LANES = 4


@pytest.fixture(scope="module")
def cluster(start_cluster):
    cluster = start_cluster(**support.parts(replacementSeconds=6, handOverSeconds=15))
    restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.kube.patch("Namespace", OWN_NAMESPACE, {"metadata": {"labels": restricted}})
    return cluster


def apart(key, selector=WEB):
    return {"podAntiAffinity": {REQUIRED: [{"topologyKey": key, "labelSelector": selector}]}}


def alone_on_a(scene, **spec):
    scene.node("a")
    return scene.workload(**spec)[0]


def held_but_not_evicted(scene, victim):
    scene.forbid_disruption()
    job = scene.migrate(victim)
    scene.reaches(job, "ReservationScheduled")
    return job


def race(scene, lane, victim, target, **rival_spec):
    """Move the pod while rivals of both schedulers wait for its room, and more keep coming. Returns who got it."""
    kube, app, numbers = scene.kube, f"web-{lane}", itertools.count()
    rivals = f"rivals-{name_of(victim)}"

    def rival(scheduler):
        pinned = {"nodeSelector": {HOSTNAME: scene[target]}}
        return scene.pod(f"{rivals}-{next(numbers)}", {"app": rivals}, scheduler=scheduler, **pinned, **rival_spec)

    def stream():
        """Each comes once the last has been tried, or a busy machine would fall ever further behind."""
        schedulers, last = itertools.cycle(SCHEDULERS), None
        while not over.wait(0.2):
            if last is None or condition(kube.get(PODS, name_of(last)), "PodScheduled"):
                last = rival(next(schedulers))

    # The budget delays the eviction until the first rivals are in both queues, ahead of the replacement.
    scene.forbid_disruption(app)
    job = scene.migrate(victim)
    scene.reaches(job, "ReservationScheduled")
    for first in [rival(scheduler) for scheduler in SCHEDULERS]:
        wait_until(
            lambda first=first: condition(kube.get(PODS, name_of(first)), "PodScheduled")["reason"],
            equals="Unschedulable",
        )
    over = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        streaming = pool.submit(stream)
        try:
            scene.allow_disruption(app)
            wait_until(lambda: kube.list(PODS, fields=f"spec.nodeName={scene[target]}"), "a pod to take the room")
        finally:
            over.set()
        streaming.result()
    scene.released(job)
    winners = {pod["metadata"]["labels"]["app"] for pod in kube.list(PODS, fields=f"spec.nodeName={scene[target]}")}
    return job, rivals, winners


def lane_of(scene, lane):
    """Two nodes with room for one pod each, and a pod on the first."""
    scene.node(f"a{lane}", lane=str(lane))
    victim = scene.workload(f"web-{lane}", nodeSelector={"lane": str(lane)})[0]
    scene.node(f"b{lane}", lane=str(lane))
    return victim


@pytest.mark.slow
def test_the_replacement_wins_the_only_room_20_times_of_20(scene):
    def there_and_back(lane):
        victim, wins = lane_of(scene, lane), 0
        for side in "babab":
            job, rivals, winners = race(scene, lane, victim, f"{side}{lane}")
            assert winners == {f"web-{lane}"}
            assert scene.ends(job)["nodeName"] == scene[f"{side}{lane}"]
            scene.kube.delete_all(PODS, labels=f"app={rivals}")
            victim, wins = scene.ready(f"web-{lane}")[0], wins + 1
        return wins

    with ThreadPoolExecutor(LANES) as pool:
        assert sum(pool.map(there_and_back, range(LANES))) == 20
    assert len(scene.evicted()) == len(set(scene.evicted())) == 20


@pytest.mark.slow
def test_the_same_rivals_take_the_room_when_the_taint_does_not_stop_them(scene, record_property):
    def rival_wins(lane):
        blind = [{"key": RESERVED.key, "operator": "Exists"}]
        job, rivals, winners = race(scene, lane, lane_of(scene, lane), f"b{lane}", tolerations=blind)
        if winners == {rivals}:
            scene.ends(job, "Failed", "Unschedulable")
            wait_until(lambda: scene.where(f"web-{lane}"), "the loser to be let go", equals=[f"a{lane}"])
        return rivals in winners

    with ThreadPoolExecutor(LANES) as pool:
        lost = sum(pool.map(rival_wins, range(LANES)))
    record_property("races_lost_without_the_fence", f"{lost} of {LANES}")
    assert lost >= LANES - 1


def test_nothing_is_evicted_or_preempted_without_room_and_a_new_node_is_used_at_once(scene, record_property):
    scene.node("full")
    scene.kube.add_priority_class(scene["low"], -10)
    scene.workload("filler", priorityClassName=scene["low"])
    job = scene.migrate(alone_on_a(scene))

    assert "Insufficient cpu" in scene.reaches(job, "ReservationScheduled", "False", "Unschedulable")["message"]
    stays(lambda: (scene.evicted(), scene.where("filler")), equals=([], ["full"]), seconds=2)
    scene.node("b")
    joined = time.monotonic()
    scene.reaches(job, "ReservationScheduled")
    record_property("seconds_from_node_to_room_held", took := time.monotonic() - joined)

    assert took < 8
    status = scene.ends(job)
    assert (scene.where(), status["podRef"]["name"]) == (["b"], name_of(scene.pods()[0]))
    assert {each["status"] for each in status["conditions"]} == {"True"}
    stored = scene.kube.get(MIGRATION_JOBS, name_of(job))["spec"]["reservationOptions"]["reservationRef"]
    assert f"{stored['namespace']}/{stored['name']}" == scene.placeholder_key(job)


def test_anti_affinity_holds_in_both_directions_and_between_zones(scene):
    scene.node("a", zone="1")
    scene.node("b", zone="2")
    victim = next(
        pod for pod in scene.workload(replicas=2, affinity=apart("zone")) if pod["spec"]["nodeName"] == scene["a"]
    )
    scene.node("beside-sibling", 8, zone="2")
    scene.node("beside-hermit", 8, zone="3")
    scene.workload("hermit", affinity=apart("zone"), nodeSelector={"zone": "3"})
    job = scene.migrate(victim)

    assert re.search(r"\b2 [^,]*anti-affinity rules", wait_for_room(scene, job))
    scene.node("own-zone", zone="1")

    scene.ends(job)
    assert scene.where() == ["b", "own-zone"]


def wait_for_room(scene, job):
    return scene.reaches(job, "ReservationScheduled", "False", "Unschedulable")["message"]


def test_a_newcomer_may_not_spoil_held_room(scene):
    victim = alone_on_a(scene)
    scene.node("b", 4)
    job = held_but_not_evicted(scene, victim)

    scene.pod("hermit", affinity=apart(HOSTNAME))

    wait_until(lambda: "room is held" in condition(scene.kube.get(PODS, "hermit"), "PodScheduled")["message"])
    scene.kube.delete(MIGRATION_JOBS, name_of(job))
    scene.released(job)
    wait_until(lambda: scene.kube.get(PODS, "hermit")["spec"].get("nodeName"), equals=scene["b"])


def test_topology_spread_is_kept(scene):
    scene.node("a", zone="1")
    scene.node("b", zone="2")
    spread = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": WEB}
    pods = scene.workload(replicas=2, topologySpreadConstraints=[spread])
    scene.node("crowded", 8, zone="2")
    job = scene.migrate(next(pod for pod in pods if pod["spec"]["nodeName"] == scene["a"]))

    assert "topology spread" in wait_for_room(scene, job)
    scene.node("even", zone="1")

    scene.ends(job)
    assert scene.where() == ["b", "even"]


def test_a_stateful_pod_keeps_its_name_and_follows_its_volume(scene):
    rack = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "rack", "operator": "In", "values": ["1"]}]}]}
    size = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    volume = {"capacity": {"storage": "1Gi"}, "local": {"path": "/data"}, "nodeAffinity": {"required": rack}}
    claim = {"volumeName": scene["data"], "resources": {"requests": {"storage": "1Gi"}}}
    scene.kube.create({"kind": "PersistentVolume", "metadata": {"name": scene["data"]}, "spec": size | volume})
    scene.kube.create({"kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": size | claim})
    scene.node("a", rack="1")
    mounted = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    victim = scene.workload(kind="StatefulSet", volumes=mounted)[0]
    scene.node("far", 8, rack="2")
    job = scene.migrate(victim)

    wait_for_room(scene, job)
    assert scene.evicted() == []
    scene.node("near", rack="1")

    replacement = scene.ends(job)["podRef"]
    assert (scene.where(), replacement["name"], scene.evicted()) == (["near"], "web-0", ["web-0"])
    assert replacement["uid"] != victim["metadata"]["uid"]


def test_on_a_numa_node_the_replacement_waits_until_the_topology_shows_the_placeholder_gone(scene):
    def pinned(cpu):
        return [{"name": "app", "image": "app:1", "resources": {"limits": {"cpu": cpu, "memory": "1Gi"}}}]

    scene.node("a", 8, topology={})
    victim = scene.workload(containers=pinned("4"))[0]
    scene.node("b", 8, topology={})
    scene.workload("resident", containers=pinned("1"), nodeSelector={HOSTNAME: scene["b"]})
    job = held_but_not_evicted(scene, victim)

    def free_cpus():
        zones = scene.kube.get("NodeResourceTopology", scene["b"])["zones"]
        return sorted(each["available"] for zone in zones for each in zone["resources"] if each["name"] == "cpu")

    wait_until(free_cpus, equals=["0", "3"])
    scene.annotate("b", TOPOLOGY_FROZEN, "true")
    scene.allow_disruption()
    wait_until(lambda: scene.placeholder(job), equals=None)
    stays(lambda: (scene.where(), scene.fences(job)), equals=([""], [scene["b"]]), seconds=1.5)
    scene.annotate("b", TOPOLOGY_FROZEN, None)

    scene.ends(job)
    assert scene.where() == ["b"]


def test_two_holds_of_one_workload_on_one_node_are_handed_over_in_turn(scene):
    scene.node("a", 2)
    victims = scene.workload(replicas=2)
    scene.node("b", 2)
    scene.forbid_disruption()
    jobs = [scene.migrate(victim) for victim in victims]
    for job in jobs:
        scene.reaches(job, "ReservationScheduled")

    scene.allow_disruption()

    assert {scene.ends(job)["podRef"]["name"] for job in jobs} == {name_of(pod) for pod in scene.pods()}
    assert scene.where() == ["b", "b"]


def test_a_pod_added_before_the_eviction_is_not_taken_for_the_replacement(scene):
    victim = alone_on_a(scene)
    scene.node("b")
    job = held_but_not_evicted(scene, victim)
    scene.node("c")
    scene.kube.patch("Deployment", "web", {"spec": {"replicas": 2}})
    scene.ready(count=2)

    scene.allow_disruption()

    assert scene.ends(job)["nodeName"] == scene["b"]
    assert scene.where() == ["b", "c"]


def test_an_unschedulable_pod_is_given_the_room_and_not_evicted(scene):
    scene.node("a", cpu="500m")
    victim = scene.pod("web", {"app": "web"}, scheduler="default-scheduler")
    wait_until(lambda: condition(scene.kube.get(PODS, "web"), "PodScheduled")["reason"], equals="Unschedulable")
    job = scene.migrate(victim)
    wait_for_room(scene, job)
    scene.cluster["scheduler"].freeze()  # so that the placeholder gets the new node first
    try:
        scene.node("b")
        scene.reaches(job, "PodScheduled", "False")
        wait_until(lambda: scene.fences(job))
    finally:
        scene.cluster["scheduler"].thaw()

    assert condition({"status": scene.ends(job)}, "PodScheduled")["status"] == "True"
    assert (scene.where(), scene.evicted()) == (["b"], [])


def test_a_pod_of_the_default_scheduler_gets_the_room_when_its_node_is_cordoned(scene):
    victim = alone_on_a(scene, scheduler="default-scheduler")
    scene.node("b")
    scene.kube.patch(NODES, scene["a"], {"spec": {"unschedulable": True}})

    scene.ends(scene.migrate(victim))

    assert scene.where() == ["b"]


def test_a_pod_of_the_default_scheduler_is_kept_off_its_node_only_while_it_moves(scene):
    scene.node("a", 2)
    victim = scene.workload(scheduler="default-scheduler")[0]
    scene.node("b")
    job = held_but_not_evicted(scene, victim)
    scene.reaches(job, "Eviction", "False", "FailedEvict")
    wait_until(lambda: scene.kube.get(NODES, scene["a"])["spec"].get("taints"), equals=None)

    scene.allow_disruption()

    scene.ends(job)
    assert scene.where() == ["b"]
    wait_until(lambda: scene.kube.get(NODES, scene["a"])["spec"].get("taints"), equals=None)


def test_a_pod_that_no_taint_keeps_off_its_node_moves_only_by_force_and_may_come_back(scene):
    scene.node("a", 2)
    victim = scene.workload(scheduler="default-scheduler", tolerations=[{"operator": "Exists"}])[0]
    scene.node("b")

    assert "tolerates every taint" in scene.ends(scene.migrate(victim), "Failed", "ForbiddenMigratePod")["message"]
    scene.ends(scene.migrate(victim, annotations={"berth.dev/allow": "force"}), "Failed", "ReturnedToSource")


def test_room_is_held_for_the_template_and_not_for_a_resized_pod(scene):
    scene.node("a", 3)
    victim = scene.workload(cpu="3")[0]
    # The API server resizes a pod only if its kubelet reports what it has allocated.
    reported = [{"op": "add", "path": "/status/containerStatuses/0/resources", "value": {"requests": {"cpu": "1"}}}]
    scene.kube.patch(PODS, name_of(victim), reported, "status")
    shrunk = [{"op": "replace", "path": "/spec/containers/0/resources/requests/cpu", "value": "1"}]
    scene.kube.patch(PODS, name_of(victim), shrunk, "resize")
    scene.node("small", 2)
    job = scene.migrate(victim)

    assert "Insufficient cpu" in wait_for_room(scene, job)
    scene.node("large", 3)

    scene.ends(job)
    assert scene.where() == ["large"]


def test_a_rollout_ends_a_job_that_waits_for_room(scene):
    job = scene.migrate(alone_on_a(scene))
    wait_for_room(scene, job)

    scene.kube.patch("Deployment", "web", {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}})

    scene.ends(job, "Failed", "Overtaken")
    assert scene.evicted() == []


def test_a_workload_that_is_scaled_down_meanwhile_gives_the_room_back(scene):
    victim = alone_on_a(scene, kind="StatefulSet")
    scene.node("b")
    scene.annotate("a", DELETE_AFTER, "never")
    job = scene.migrate(victim)
    wait_until(scene.evicted)

    scene.kube.patch("StatefulSet", "web", {"spec": {"replicas": 0}})
    wait_until(lambda: scene.kube.get("StatefulSet", "web")["status"]["observedGeneration"], equals=2)
    scene.annotate("a", DELETE_AFTER, None)

    scene.ends(job, "Failed", "NoReplacement")


def test_a_placeholder_that_the_kubelet_refuses_fails_the_job_before_any_eviction(scene):
    victim = alone_on_a(scene)
    scene.node("b", patch={"metadata": {"labels": {"berth.dev/simulated": None}}})
    job = scene.migrate(victim)
    scene.reaches(job, "ReservationScheduled", "False", "WaitForPlaceholder")

    refused = {"status": {"phase": "Failed", "reason": "TopologyAffinityError"}}
    scene.kube.patch(PODS, scene.placeholder_key(job), refused, "status")

    assert "TopologyAffinityError" in scene.ends(job, "Failed", "Unschedulable")["message"]
    assert scene.evicted() == []


def test_higher_priority_may_take_the_room_before_the_eviction(scene):
    victim = alone_on_a(scene)
    scene.node("b")
    job = held_but_not_evicted(scene, victim)
    scene.kube.add_priority_class(scene["high"], 1000)

    scene.pod("urgent", priorityClassName=scene["high"], nodeSelector={HOSTNAME: scene["b"]})

    scene.ends(job, "Failed", "MissingReservation")
    assert scene.evicted() == []


def test_a_placeholder_keeps_the_shape_passes_restricted_and_is_seen_by_nobody(scene):
    def sized(name, cpu, **more):
        return {"name": name, "image": "app:1", "resources": {"limits": {"cpu": cpu, "memory": "64Mi"}}} | more

    victim = alone_on_a(
        scene,
        containers=[sized("app", "500m", securityContext={"privileged": True})],
        initContainers=[sized("setup", "1"), sized("proxy", "100m", restartPolicy="Always")],
    )
    scene.node("b")
    job = held_but_not_evicted(scene, victim)

    placeholder = scene.placeholder(job)
    assert placeholder["status"]["qosClass"] == "Guaranteed"
    assert "volumes" not in placeholder["spec"]
    assert [name_of(pod) for pod in scene.kube.list(PODS)] == [name_of(victim)]
    scene.kube.patch(MIGRATION_JOBS, name_of(job), {"status": {"phase": "Aborted"}}, "status")
    scene.released(job)
    assert scene.evicted() == []


def test_a_placeholder_that_admission_refuses_is_reported_and_tried_again(scene):
    port = {"name": "app", "image": "app:1", "ports": [{"containerPort": 80, "hostPort": 8080}]}
    victim = alone_on_a(scene, containers=[port])
    scene.node("taken")
    scene.pod("listener", containers=[port], nodeSelector={HOSTNAME: scene["taken"]}, labels={"app": "listener"})
    scene.ready("listener")
    job = scene.migrate(victim)
    assert "hostPort" in scene.reaches(job, "ReservationCreated", "False", "FailedCreateReservation")["message"]

    enforce = "pod-security.kubernetes.io/enforce"
    scene.kube.patch("Namespace", OWN_NAMESPACE, {"metadata": {"labels": {enforce: "privileged"}}})
    try:
        assert "free ports" in wait_for_room(scene, job)
    finally:
        scene.kube.patch("Namespace", OWN_NAMESPACE, {"metadata": {"labels": {enforce: "restricted"}}})


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"reservationRef": {"name": "someone-elses"}}, "MissingReservation"),
        ({"template": {"spec": {"template": {"spec": {"containers": "many"}}}}}, "FailedCreateReservation"),
    ],
)
def test_bad_reservation_options_fail_the_job(scene, options, reason):
    scene.ends(scene.migrate(alone_on_a(scene), reservationOptions=options), "Failed", reason)

    assert scene.evicted() == []


def test_a_template_chooses_the_target(scene):
    victim = alone_on_a(scene)
    scene.node("roomy", 8)
    scene.node("chosen")
    template = {"spec": {"template": {"spec": {"nodeSelector": {HOSTNAME: scene["chosen"]}}}}}

    scene.ends(scene.migrate(victim, reservationOptions={"template": template}))

    assert scene.where() == ["chosen"]


def test_a_job_that_ends_behind_its_taint_frees_the_node_and_the_replacement(scene):
    victim = alone_on_a(scene)
    scene.node("b", patch={"metadata": {"annotations": {DELETE_AFTER: "never"}}})
    job = scene.migrate(victim)
    wait_until(lambda: scene.placeholder(job) and scene.placeholder(job)["metadata"]["deletionTimestamp"])
    assert (scene.fences(job), scene.where()) == ([scene["b"]], [""])

    scene.kube.patch(MIGRATION_JOBS, name_of(job), {"spec": {"ttl": "1ms"}})

    wait_until(lambda: (scene.fences(job), scene.where()), equals=([], ["a"]), timeout=10)
    scene.annotate("b", DELETE_AFTER, None)
    scene.ends(job, "Failed", "Timeout")


@pytest.mark.slow
def test_a_replacement_that_cannot_use_its_room_does_not_keep_the_node_closed(scene):
    def taints():
        return scene.kube.get(NODES, scene["b"])["spec"].get("taints", [])

    victim = alone_on_a(scene)
    scene.node("b", patch={"metadata": {"annotations": {DELETE_AFTER: "never"}}})
    job = scene.migrate(victim)
    wait_until(lambda: scene.placeholder(job) and scene.placeholder(job)["metadata"]["deletionTimestamp"])

    scene.kube.patch(NODES, scene["b"], {"spec": {"taints": [*taints(), {"key": "gpu", "effect": "NoSchedule"}]}})
    scene.annotate("b", DELETE_AFTER, None)

    wait_until(
        lambda: [each["effect"] for each in taints() if each["key"] == RESERVED.key], equals=["PreferNoSchedule"]
    )
    scene.ends(job, "Failed", "Unschedulable")


def test_the_temporary_taint_leaves_other_taints_as_they_were(scene):
    victim = alone_on_a(scene, tolerations=[{"key": "spot", "operator": "Exists"}])
    spot = {"key": "spot", "effect": "NoExecute", "timeAdded": "2026-01-01T00:00:00Z"}
    scene.node("b", patch={"spec": {"taints": [spot]}})

    with scene.kube.record(NODES) as nodes:
        scene.ends(scene.migrate(victim))
        assert any(is_fenced(node) for node in nodes.states(scene["b"]))

    assert scene.kube.get(NODES, scene["b"])["spec"]["taints"] == [spot]
