"""A plain Deployment at 70/30 on the default scheduler, with the operator under the chart's RBAC."""

import pytest

from tests.containers import installation
from tests.containers.installation import leader, name_of, pods, statuses
from tests.containers.lab.cluster import PATIENCE
from tests.support import chart
from tests.support.spread_scenario import Scenario
from tests.support.waiting import wait_until


@pytest.mark.usefixtures("installed")
def test_the_split_holds_from_a_burst_of_200_to_a_failback_though_the_leader_is_killed_in_each_step(lab, kube):
    def running_leader():
        pod = {name_of(each): each for each in pods(lab, "operator")}[leader(lab, "berth-operator")]
        assert "running" in statuses(pod)["operator"]["state"]
        return pod

    def check_log(pod):
        assert "is forbidden" not in lab.kubectl("logs", "--namespace", chart.NAMESPACE, name_of(pod))

    def kill():
        killed = wait_until(running_leader, timeout=PATIENCE)
        check_log(killed)
        installation.send(lab, killed, "operator", "KILL")
        lab.own.delete("Pod", name_of(killed), gracePeriodSeconds=1)  # sooner than the kubelet's back-off
        wait_until(lambda: name_of(running_leader()) != name_of(killed), timeout=PATIENCE, every=0.5)

    Scenario(kube, kill, spot={"worker": ["worker"]}, demand={"worker2": ["worker2"]}, patience=PATIENCE).play()
    check_log(running_leader())
