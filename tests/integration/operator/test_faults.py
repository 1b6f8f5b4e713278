"""Each fault strikes while a failover and a queue of migrations are under way.

Each must end converged, with no limit exceeded and nothing doubled.
"""

import collections
import itertools
import random
import time

import pytest

from berth_core.kube.resources import DEPLOYMENTS, LEASES, MIGRATION_JOBS, NODES, PODS, UNITED_DEPLOYMENTS
from tests.support.cluster import SHORT_LEASE
from tests.support.proxy import FaultyProxy
from tests.support.waiting import wait_until

SLOW = "berth.dev/simulated-delete-after"
MIGRATION = {
    "defaultJobMode": "EvictDirectly",
    "maxMigratingPerWorkload": 5,
    "maxUnavailablePerWorkload": 5,
    "objectLimiters": {"workload": {"duration": "0"}},
}


@pytest.fixture(scope="module")
def cluster(start_cluster):
    cluster = start_cluster(operator=False, extender=False, settings={"migration": MIGRATION})
    cluster.add_node("old", labels={"pool": "old"})
    cluster.add_node("steady", labels={"pool": "steady"})
    return cluster


@pytest.fixture(autouse=True)
def _clean(cluster):
    yield
    for name, child in cluster.supervisor.children.items():
        if name.startswith("operator"):
            child.kill()
    cluster.kube.delete_all(MIGRATION_JOBS)
    cluster.kube.delete(LEASES, "berth-operator")


def template(app, **spec):
    labels = {"app": app}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "app", "image": "app:1"}], **spec}}
    return {"selector": {"matchLabels": labels}, "template": pod}


def subset(name, pool, **more):
    term = {"matchExpressions": [{"key": "pool", "operator": "In", "values": [pool]}]}
    return {"name": name, "nodeSelectorTerm": term, **more}


class Work:
    """Six jobs against one node, held at the first two until `release`, and a subset that has no node."""

    def __init__(self, cluster, kube):
        self.cluster, self.kube = cluster, kube
        self._deletions_take("never")
        spec = {"replicas": 6, **template("moved", nodeSelector={"pool": "old"})}
        kube.create({"kind": "Deployment", "metadata": {"name": "moved"}, "spec": spec})
        wait_until(lambda: kube.get(DEPLOYMENTS, "moved")["status"]["readyReplicas"], equals=6, timeout=90)
        self.victims = sorted(pod["metadata"]["name"] for pod in kube.list(PODS))
        self.jobs = kube.record(MIGRATION_JOBS)
        for name in self.victims:
            spec = {"podRef": {"namespace": kube.namespace, "name": name}}
            kube.create({"kind": "PodMigrationJob", "metadata": {"name": name}, "spec": spec})
        self.spread("web")
        wait_until(lambda: len(self.evictions()), "the first two evictions", equals=2, timeout=60)

    def spread(self, name):
        workload = template(name)
        spec = {
            "replicas": 3,
            "selector": workload["selector"],
            "template": {"deploymentTemplate": {"metadata": {"labels": {"app": name}}, "spec": workload}},
            "topology": {
                "scheduleStrategy": {"type": "Adaptive", "adaptive": {"rescheduleCriticalSeconds": 3}},
                "subsets": [subset("spot", "none", maxReplicas=2), subset("steady", "steady")],
            },
        }
        self.kube.create({"kind": "UnitedDeployment", "metadata": {"name": name}, "spec": spec})

    def _deletions_take(self, seconds):
        self.kube.patch(NODES, "old", {"metadata": {"annotations": {SLOW: seconds}}})

    def release(self):
        self._deletions_take("0.3")

    def evictions(self):
        sent = self.cluster.writes(resource="pods/eviction", namespace=self.kube.namespace, code=201)
        return sorted(each.name for each in sent)

    def split(self, name="web"):
        workloads = self.kube.list(DEPLOYMENTS, labels=f"app={name}")
        return sorted(
            (each["metadata"]["labels"]["apps.kruise.io/subset-name"], each["spec"]["replicas"]) for each in workloads
        )

    def converges(self):
        self.release()
        wait_until(lambda: set(phases(self.kube.list(MIGRATION_JOBS))), equals={"Succeeded"}, timeout=120)
        wait_until(self.split, equals=[("spot", 0), ("steady", 3)], timeout=120)
        wait_until(lambda: self.kube.get(UNITED_DEPLOYMENTS, "web")["status"]["readyReplicas"], equals=3, timeout=120)
        assert self.evictions() == self.victims
        self.jobs.close()
        assert max(phases(jobs.values())["Running"] for jobs in self.jobs.snapshots()) == 2


def phases(jobs):
    return collections.Counter(job.get("status", {}).get("phase") for job in jobs)


def leads(cluster, name):
    return cluster.metrics(name).value("berth_leader") == 1


def start_pair(cluster, settings):
    leader = cluster.run("operator", settings=settings)
    wait_until(lambda: leads(cluster, "operator"))
    standby = cluster.run("operator", name="operator-2", settings=settings)
    assert not leads(cluster, "operator-2")
    return leader, standby


@pytest.mark.slow
def test_the_leader_is_killed_and_then_its_successor_is_stopped(cluster, kube, record_property):
    defaults = {"leaderElection": {"enabled": True}}
    leader, standby = start_pair(cluster, defaults)
    work = Work(cluster, kube)
    assert not cluster.metrics("operator-2").value("berth_dispatcher_writes_total")

    leader.kill()
    killed = time.monotonic()
    work.release()
    leader.start(wait=False)
    leader.wait_ready()
    leader.freeze()  # so that the first standby is the one to win
    wait_until(lambda: leads(cluster, "operator-2"), timeout=40)
    record_property("takeover_after_kill_seconds", time.monotonic() - killed)
    leader.thaw()

    wait_until(lambda: len(work.evictions()) > 2, timeout=60)
    stopped = time.monotonic()
    assert standby.stop() == 0
    wait_until(lambda: leads(cluster, "operator"), "a takeover well before the 15 s lease ends", timeout=9)
    record_property("takeover_after_sigterm_seconds", time.monotonic() - stopped)
    work.converges()


def test_a_leader_frozen_past_its_lease_sends_nothing_when_it_resumes(cluster, kube):
    # The frozen one gets a user of its own, so that the audit log shows whose a write is.
    leader = cluster.run("operator", settings=SHORT_LEASE, kubeconfig=cluster.plane.kubeconfigs["berth-agent"])
    wait_until(lambda: leads(cluster, "operator"))
    cluster.run("operator", name="operator-2", settings=SHORT_LEASE)
    work = Work(cluster, kube)
    leader.freeze()
    work.release()
    wait_until(lambda: len(work.evictions()) > 2, timeout=60)
    before = cluster.writes(user="berth-agent")

    leader.thaw()
    wait_until(lambda: leader.exit_code, equals=1)
    assert "lost the lease" in leader.output()
    work.converges()
    assert before
    assert cluster.writes(user="berth-agent") == before


@pytest.mark.slow
def test_writes_are_throttled_refused_and_lose_their_replies(cluster, kube):
    faults = itertools.cycle([429, 500, "lost", 503])
    chance = random.Random(1)
    with FaultyProxy(cluster) as proxy:
        proxy.fault = lambda method, path: next(faults) if method != "GET" and chance.random() < 0.3 else None
        cluster.run("operator", kubeconfig=proxy.kubeconfig)
        Work(cluster, kube).converges()
    assert set(proxy.injected) == {429, 500, "lost", 503}


@pytest.mark.slow
def test_the_api_server_restarts_and_watches_expire_while_objects_are_deleted(cluster, kube):
    with FaultyProxy(cluster) as proxy:
        operator = cluster.run("operator", kubeconfig=proxy.kubeconfig)
        work = Work(cluster, kube)
        work.spread("doomed")
        wait_until(lambda: len(work.split("doomed")), equals=2)
        lists = cluster.metrics().value("berth_watch_lists_total", resource="pods")

        proxy.fault = lambda method, path: 503
        proxy.cut_watches()
        # One running job goes, and the other's pod: only a relist can free their two places.
        deleted_job, deleted_pod = work.evictions()
        kube.delete(MIGRATION_JOBS, deleted_job)
        kube.delete(PODS, deleted_pod, gracePeriodSeconds=0)
        kube.delete(UNITED_DEPLOYMENTS, "doomed")
        wait_until(lambda: work.split("doomed"), equals=[], timeout=60)
        work.jobs.close()
        # A new API server remembers no earlier versions, so it answers every old watch with 410.
        cluster["apiserver"].restart()
        work.jobs = kube.record(MIGRATION_JOBS)
        proxy.fault = lambda method, path: None

        wait_until(lambda: len(work.evictions()), "two more evictions", equals=4, timeout=90)
        work.converges()
        assert cluster.metrics().value("berth_watch_lists_total", resource="pods") > lists
        created = cluster.writes(verb="create", resource="deployments", namespace=kube.namespace, code=201)
        assert (operator.running, len(created)) == (True, 4)
