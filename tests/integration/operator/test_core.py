"""What the core assumes of the real API server."""

import asyncio
import contextlib

import pytest

from berth_core.kube import client as api_module
from berth_core.kube import writes
from berth_core.kube.client import connect
from berth_core.kube.dispatcher import Dispatcher
from berth_core.kube.events import Recorder
from berth_core.kube.outcomes import WriteResult
from berth_core.kube.resources import EVENTS, MIGRATION_JOBS, PODS
from berth_core.objects import pods
from berth_core.objects.records import identify
from berth_core.runtime.informer import Informer
from tests.support.objects import encoded


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster(controller_manager=False, scheduler=False, simulator=False, operator=False, extender=False)


@pytest.fixture
async def api(cluster):
    async with connect(kubeconfig=cluster.plane.kubeconfigs["berth-agent"]) as api:
        yield api


@contextlib.asynccontextmanager
async def running(*coroutines):
    tasks = [asyncio.create_task(each) for each in coroutines]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


async def until(probe):
    async with asyncio.timeout(60):
        while not probe():
            await asyncio.sleep(0.02)


def new_pod(kube, name):
    spec = {"containers": [{"name": "app", "image": "app:1"}]}
    return identify(encoded(kube.create({"kind": "Pod", "metadata": {"name": name}, "spec": spec})))


def new_job(kube, name, **metadata):
    spec = {"podRef": {"namespace": "default", "name": "web"}}
    return identify(
        encoded(kube.create({"kind": "PodMigrationJob", "metadata": {"name": name, **metadata}, "spec": spec}))
    )


async def test_an_informer_pages_through_a_list_and_follows_changes(api, kube, monkeypatch):
    monkeypatch.setattr(api_module, "PAGE_SIZE", 2)
    for name in "abcde":
        new_pod(kube, name)
    informer = Informer(api, PODS, pods.decode, namespace=kube.namespace)
    async with running(informer.run()):
        await informer.synced.wait()
        assert len(informer) == 5
        kube.delete(PODS, "a")
        new_pod(kube, "f")
        await until(lambda: sorted(pod.name for pod in informer.values()) == list("bcdef"))


@pytest.mark.parametrize(
    "write",
    [
        lambda pod: writes.patch(PODS, pod, {"metadata": {"labels": {"a": "b"}}}),
        lambda pod: writes.patch(PODS, pod, {"status": {"nominatedNodeName": "n1"}}, subresource="status"),
        lambda pod: writes.delete(PODS, pod),
        lambda pod: writes.evict(pod),
        lambda pod: writes.bind(pod, "n1"),
    ],
    ids=["patch", "status", "delete", "evict", "bind"],
)
async def test_no_write_reaches_a_new_object_of_the_same_name(api, kube, write):
    old = new_pod(kube, "web")
    kube.delete(PODS, "web")
    new = new_pod(kube, "web")
    outcome = await Dispatcher(api).submit(write(old))
    assert outcome.gone, outcome
    assert identify(encoded(kube.get(PODS, "web"))) == new


async def test_our_statuses_follow_each_other_but_never_overwrite_a_users(api, kube):
    dispatcher, job = Dispatcher(api), new_job(kube, "ordered")
    sent = [dispatcher.set_status(MIGRATION_JOBS, job, None, {"message": str(number)}) for number in range(50)]
    await asyncio.gather(*sent)
    job = identify(sent[-1].result().require())
    assert kube.get(MIGRATION_JOBS, "ordered")["status"] == {"message": "49"}

    kube.patch(MIGRATION_JOBS, "ordered", {"status": {"phase": "Aborted"}}, "status")
    outcome = await dispatcher.set_status(MIGRATION_JOBS, job, {"message": "49"}, {"phase": "Running"})
    assert (outcome.result, outcome.error.status) == (WriteResult.FAILED, 409)


async def test_events_are_accepted_for_any_object_and_any_message(api, cluster, kube):
    dispatcher = Dispatcher(api)
    recorder = Recorder(dispatcher, "berth-operator")
    recorder.warning(PODS, new_pod(kube, "a" * 219 + "." + "b" * 33), "Long", "é\n" * 5000)
    recorder.normal(MIGRATION_JOBS, new_job(kube, "noted"), "ClusterScoped", "no namespace of its own")
    await dispatcher.close()
    assert [event["reason"] for event in kube.list(EVENTS)] == ["Long"]
    assert cluster.kube.list(EVENTS, fields="involvedObject.name=noted")
