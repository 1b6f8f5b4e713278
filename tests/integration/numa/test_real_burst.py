"""A burst of pods onto real kubelets, through the agents, the extender and the real kube-scheduler."""

import contextlib
import json
import random

import pytest

from berth_core import podspec
from berth_core.kube.resources import NODES, PODS, TOPOLOGIES
from berth_core.ledger import completion, samples
from berth_core.numa import admission, fingerprint, shape
from berth_core.numa.refusals import Reason
from berth_core.objects.pods import decode
from berth_core.objects.quantity import amounts
from tests.support.kubelet import node, oracle
from tests.support.kubelet.scenarios import GPU
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.slow, node.needs_namespaces]
SEED, PODS_IN_BURST, WAVES = 1, 120, 4
KUBELETS = {
    "single-container": node.settings("single-numa-node"),
    "single-pod": node.settings("single-numa-node", scope="pod"),
    "restricted-container": node.settings("restricted"),
    "restricted-pod": node.settings("restricted", scope="pod"),
}
WITH_CHECKPOINTS = ("single-pod", "restricted-container")


@pytest.fixture(scope="module")
def cluster(start_cluster):
    cluster = start_cluster(controller_manager=False, simulator=False, operator=False)
    machine = node.machine(cores=12, threads=2, memory_gi=48, devices={GPU: 2})
    with contextlib.ExitStack() as stack:
        nodes = [stack.enter_context(node.RealNode(cluster, name, machine, each)) for name, each in KUBELETS.items()]
        agents = [
            each.start_agent(
                settings={"kubeletConfig": f"{each.home}/config.yaml"},
                mount_root=each.name in WITH_CHECKPOINTS,
                wait=False,
            )
            for each in nodes
        ]
        for each, agent in zip(nodes, agents, strict=True):
            each.wait_ready()
            agent.wait_ready()
        yield cluster


@pytest.fixture(autouse=True)
def _empty_nodes(cluster):
    def is_empty(record):
        return record.fingerprint == fingerprint.of([]) and GPU in record.machine.layout.rows

    wait_until(lambda: sum(map(is_empty, topologies(cluster.kube).values())), equals=len(KUBELETS), timeout=90)


def topologies(kube):
    return {each["metadata"]["name"]: samples.decode(json.dumps(each).encode()) for each in kube.list(TOPOLOGIES)}


def mixed_spec(rng):
    def container(name, cpu, memory, **more):
        return {"name": name, "resources": {"limits": {"cpu": str(cpu), "memory": f"{memory}Gi", **more}}}

    def small(name):
        return container(name, rng.choice([1, 2, 2, 3, 4]), rng.choice([1, 2, 4, 8]))

    burstable = {"name": "app", "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}}}
    weighted = [
        (6, {"containers": [small("app")]}),
        (3, {"containers": [container("app", rng.choice([7, 10, 14]), rng.choice([8, 20, 30]))]}),
        (1, {"containers": [container("app", rng.choice([2, 26, 26]), 52)]}),
        (2, {"containers": [small("app"), small("helper")]}),
        (2, {"containers": [container("app", 2, 4, **{GPU: str(rng.choice([1, 1, 2]))})]}),
        (1, {"containers": [container("app", "1500m", 6)]}),
        (1, {"containers": [small("app")], "initContainers": [container("prepare", 4, 6)]}),
        (1, {"containers": [small("app")], "initContainers": [small("proxy") | {"restartPolicy": "Always"}]}),
        (3, {"containers": [burstable]}),
    ]
    return rng.choices([spec for _, spec in weighted], [weight for weight, _ in weighted])[0]


def phase(pod):
    return pod["status"]["phase"]


def burst(kube, scheduler):
    """Each wave arrives while a third of the running pods are being deleted."""
    specs, victims, deleted = random.Random(SEED), random.Random(SEED), 0
    for wave in range(WAVES):
        running = [p for p in kube.list(PODS) if phase(p) == "Running" and "deletionTimestamp" not in p["metadata"]]
        doomed = victims.sample(running, len(running) // 3)
        names = [f"p{wave}-{number}" for number in range(PODS_IN_BURST // WAVES)]
        for name in names:
            kube.create(oracle.pod_document(name, mixed_spec(specs), schedulerName=scheduler))
            if doomed:
                kube.delete(PODS, doomed.pop()["metadata"]["name"])
                deleted += 1
        wait_until(lambda last=names[-1]: kube.get(PODS, last)["status"]["conditions"], "the scheduler", timeout=90)
        wait_until(lambda: sum(phase(p) == "Running" for p in kube.list(PODS)) >= 15, timeout=90, every=0.5)
    return deleted


def unfinished_business(kube):
    """Pods on their way in or out, and waiting pods for which some node has room, in whole and in its zones."""
    pods, records = kube.list(PODS), topologies(kube)
    room = {each["metadata"]["name"]: amounts(each["status"]["allocatable"]) for each in kube.list(NODES)}
    pinned, waiting, found = {name: [] for name in room}, {}, []
    for pod in pods:
        name, where, spec = pod["metadata"]["name"], pod["spec"].get("nodeName"), podspec.from_document(pod["spec"])
        if not where:
            waiting[name] = spec
        elif phase(pod) == "Pending" or "deletionTimestamp" in pod["metadata"]:
            found.append(f"{name} is in transit")
        elif phase(pod) == "Running":
            room[where] = {each: left - spec.requests.get(each, 0) for each, left in room[where].items()}
            pinned[where] += [f"{kube.namespace}/{name}"] * shape.of(spec).needs_alignment
    for where, published in records.items():
        there = (each for each in pods if each["spec"].get("nodeName") == where and phase(each) == "Running")
        record = completion.with_init_containers(published, (decode(json.dumps(each).encode()) for each in there))
        if record.fingerprint != fingerprint.of(pinned[where]):
            found.append(f"the topology of {where} lags")
        for name, spec in waiting.items():
            has_room = all(amount <= room[where][each] for each, amount in spec.requests.items())
            if has_room and isinstance(admission.admit(record.machine, shape.of(spec)), admission.Admission):
                found.append(f"{name} would fit {where}")
    return found


def refused(seen):
    return {
        pod["metadata"]["name"]: (pod["status"].get("reason"), pod["spec"]["nodeName"])
        for _, pod in seen.events
        if phase(pod) == "Failed"
    }


def test_with_the_extender_no_pod_fails_and_none_that_fits_waits(kube, record_property):
    with kube.record(PODS) as seen:
        deleted = burst(kube, "berth")
        wait_until(lambda: unfinished_business(kube), equals=[], timeout=90, every=0.5)

    ran = {pod["metadata"]["name"]: pod["spec"]["nodeName"] for _, pod in seen.events if phase(pod) == "Running"}
    waiting = [pod for pod in kube.list(PODS) if phase(pod) == "Pending"]
    record_property("pods", {"ran": len(ran), "deleted": deleted, "waiting": len(waiting)})
    assert refused(seen) == {}
    assert set(ran.values()) == set(KUBELETS)
    assert len(ran) >= 60
    assert deleted >= 15
    assert waiting, "the burst must overfill the nodes"


def test_without_the_extender_the_same_burst_fails_pods(kube, record_property):
    with kube.record(PODS) as seen:
        burst(kube, "default-scheduler")
        wait_until(lambda: any(reason in tuple(Reason) for reason, _ in refused(seen).values()), timeout=60)

    record_property("failed", len(refused(seen)))
