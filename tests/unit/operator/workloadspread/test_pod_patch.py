"""A pod's spec, as it would be in another subset."""

import msgspec
import pytest

from berth_core.apis import surge
from berth_core.apis.workloadspread import names
from berth_core.kube import mergepatch
from berth_operator.migration.modes.surge.documents import LOWEST_COST
from berth_operator.workloadspread import checked_spec, pod_patch
from tests.support.spread import spread, subset

SPOT = {"key": "spot", "operator": "Exists"}
GPU = {"key": "gpu", "operator": "Exists"}
PREFERENCE = [{"weight": 5, "preference": {"matchExpressions": [GPU]}}]
RICH = {
    "tolerations": [SPOT],
    "preferredNodeSelectorTerms": PREFERENCE,
    "patch": {"spec": {"nodeSelector": {"a": "b"}}},
}


def required(*terms):
    selector = {"nodeSelectorTerms": [{"matchExpressions": list(each)} for each in terms]}
    return {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": selector}}}


def placed(spec, where):
    return mergepatch.apply(spec, pod_patch.scheduling({"spec": spec}, where))


def plain(spec):
    return {field: value for field, value in spec.items() if value}


@pytest.mark.parametrize(
    ("template", "admitted"),
    [
        ({}, {}),
        (required([GPU], [SPOT]), {}),
        ({"tolerations": [GPU], "nodeSelector": {"a": "b", "disk": "ssd"}}, {}),
        ({}, required([GPU]) | {"tolerations": [GPU], "nodeSelector": {"tenant": "shop"}}),
    ],
)
def test_a_moved_pod_is_as_if_it_had_been_put_in_the_new_subset(template, admitted):
    spec = spread(subset("spot", **RICH), subset("demand"))["spec"]
    old, new = checked_spec.read(msgspec.json.encode(spec)).subsets.values()
    created = template | admitted

    moved = pod_patch.moved(placed(created, old), template, old, new)

    assert plain(moved) == plain(placed(created, new))


def test_a_release_leaves_the_cost_that_a_surge_has_given_a_pod():
    (into,) = checked_spec.read(msgspec.json.encode(spread(subset("spot"))["spec"])).subsets.values()
    marks = {names.DELETION_COST: LOWEST_COST, surge.OWN_COST: ""}
    pod = {"metadata": {"annotations": marks}, "spec": {"schedulingGates": [{"name": names.GATE}]}}

    after = mergepatch.apply(pod, pod_patch.placed(pod, "web", into, names.Release.PLACED, 7))

    assert [after["metadata"]["annotations"][key] for key in marks] == [LOWEST_COST, "7"]
