"""Fields of a pod that Kubernetes 1.33 and later add."""

import pytest

from berth_core.objects.selectors import Taint, Toleration
from tests.support.objects import pod


def resizing(wanted, allocated, actual, reason="", *, sidecar=False):
    container = {"name": "c", "resources": {"requests": {"cpu": wanted}}}
    granted = {"name": "c", "allocatedResources": {"cpu": allocated}, "resources": {"requests": {"cpu": actual}}}
    spec, status = {"containers": [container]}, {"containerStatuses": [granted]}
    if sidecar:
        spec = {"containers": [{"name": "app"}], "initContainers": [container | {"restartPolicy": "Always"}]}
        status = {"initContainerStatuses": [granted]}
    status["conditions"] = [{"type": "PodResizePending", "status": "True", "reason": reason}] if reason else []
    return pod(patch={"spec": spec, "status": status})


@pytest.mark.parametrize("sidecar", [False, True])
@pytest.mark.parametrize(
    ("wanted", "allocated", "actual", "reason", "counted"),
    [
        ("1", "3", "3", "", 3000),
        ("1", "1", "3", "", 3000),
        ("1", "3", "1", "", 3000),
        ("1", "1", "1", "", 1000),
        ("4", "2", "2", "Deferred", 4000),
        ("400", "2", "2", "Infeasible", 2000),
    ],
)
def test_a_resize_counts_as_in_the_scheduler(wanted, allocated, actual, reason, counted, sidecar):
    assert resizing(wanted, allocated, actual, reason, sidecar=sidecar).spec.requests == {"cpu": counted}


def test_a_running_pod_shares_its_spec_with_a_replica_that_waits():
    waiting = pod(patch={"spec": {"containers": [{"name": "c", "resources": {"requests": {"cpu": "1"}}}]}})

    assert resizing("1", "1000m", "1").spec is waiting.spec


def test_an_extended_resource_that_dra_provides_is_a_claim():
    status = {"extendedResourceClaimStatus": {"resourceClaimName": "made", "requestMappings": []}}

    assert (pod().spec.has_resource_claims, pod(patch={"status": status}).spec.has_resource_claims) == (False, True)


def test_a_member_of_a_pod_group_is_marked():
    member = pod(patch={"spec": {"schedulingGroup": {"podGroupName": "gang"}}})

    assert (pod().spec.pod_group, member.spec.pod_group) == ("", "gang")


@pytest.mark.parametrize(
    ("operator", "value", "tolerated"),
    [("Gt", "950", True), ("Gt", "900", False), ("Lt", "899", True), ("Lt", "950", False), ("Gt", "high", False)],
)
def test_a_numeric_toleration_bounds_the_taints_value(operator, value, tolerated):
    assert Toleration("sla", operator, "900").tolerates(Taint("sla", value, "NoSchedule")) is tolerated
