"""Hangs, signals and restarts, which only a real kubelet and runtime handle."""

import time

import pytest

from berth_core.kube.resources import TOPOLOGIES
from tests.containers import installation
from tests.containers.installation import leader, name_of, pause_pod, pods, send, statuses
from tests.containers.lab.cluster import PATIENCE
from tests.support import chart
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("installed")

# Signals the pod `early` as soon as it has loaded its first compiled library, long before its event loop runs.
# The brackets keep the pattern from matching this script.
SIGNAL_EARLY = r"""
until pid=$(pgrep --newest --full 'bin/[b]erth operator') && grep -qzx HOSTNAME=early /proc/$pid/environ &&
  grep -q site-packages /proc/$pid/maps; do sleep 0.02; done
kill -TERM $pid
"""


def test_an_extender_that_stalls_for_8_seconds_costs_no_restart(lab):
    stalled = pods(lab, "scheduler")[0]
    send(lab, stalled, "extender", "STOP")
    try:
        time.sleep(8)
    finally:
        send(lab, stalled, "extender", "CONT")

    installation.wait_rolled_out(lab)
    assert installation.restarts([lab.own.get("Pod", name_of(stalled))]) == installation.restarts([stalled])


def test_a_hung_extender_stops_scheduling_for_at_most_25_seconds(lab, kube, record_property):
    hung = wait_until(lambda: {name_of(pod): pod for pod in pods(lab)}[leader(lab, "berth-scheduler")], timeout=60)
    send(lab, hung, "extender", "STOP")
    began = time.monotonic()
    try:
        kube.create(pause_pod("waiting"))

        wait_until(lambda: kube.get("Pod", "waiting")["spec"]["nodeName"], timeout=90)

        record_property("scheduling_stopped_seconds", took := time.monotonic() - began)
        assert leader(lab, "berth-scheduler") != name_of(hung)
        assert took <= 25
    finally:
        lab.own.delete("Pod", name_of(hung), gracePeriodSeconds=1)  # sooner than the kubelet's back-off


def test_the_agent_outlives_its_kubelet_and_reads_the_new_one(lab, kube):
    def free_cpus():
        resources = [each for zone in kube.get(TOPOLOGIES, "worker")["zones"] for each in zone["resources"]]
        return sum(int(each["available"]) for each in resources if each["name"] == "cpu")

    (agent,), before = pods(lab, "agent", "worker"), lab.kubelet_pid("worker")
    wait_until(free_cpus, equals=7, timeout=PATIENCE)  # one is reserved

    lab.on("worker", "kill", before)

    wait_until(lambda: lab.kubelet_pid("worker") != before, timeout=PATIENCE)
    kube.create(pause_pod("held", resources=installation.pinning(2), nodeSelector={"kubernetes.io/hostname": "worker"}))
    wait_until(free_cpus, equals=5, timeout=PATIENCE)
    assert installation.restarts([lab.own.get("Pod", name_of(agent))]) == {}


def test_every_role_ends_on_sigterm_well_within_its_grace_period(lab):
    leaders = [wait_until(lambda lease=lease: leader(lab, lease)) for lease in ("berth-operator", "berth-scheduler")]
    names = {*leaders, name_of(pods(lab, "agent", "worker")[0])}

    for name in names:
        lab.own.delete("Pod", name)

    wait_until(lambda: names & set(map(name_of, pods(lab))), equals=set(), timeout=20)


def test_a_role_ends_on_a_sigterm_that_comes_while_python_imports(lab):
    """A container's first process drops a signal for which it has no handler."""
    spec = chart.pod_spec(lab.own.get("Deployment", "berth-operator")) | {
        "nodeName": "worker",
        "restartPolicy": "Never",
    }
    lab.own.create({"kind": "Pod", "metadata": {"name": "early"}, "spec": spec})
    try:
        lab.on("worker", "sh", "-c", SIGNAL_EARLY)

        ended = wait_until(lambda: statuses(lab.own.get("Pod", "early"))["operator"]["state"]["terminated"], timeout=20)

        assert ended["exitCode"] == 143
    finally:
        lab.own.delete("Pod", "early", gracePeriodSeconds=1)
