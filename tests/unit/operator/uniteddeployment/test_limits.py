"""No object, and no number of them, costs more than its size."""

import cProfile
import pstats

import msgspec
import pytest

from berth_core.apis.uniteddeployment import kinds, names, records, summary
from berth_core.kube.resources import UNITED_DEPLOYMENTS
from berth_operator.subsets.specs import SubsetFailure
from berth_operator.uniteddeployment.template import limits
from berth_operator.uniteddeployment.template.spec_cache import SpecCache
from tests.support import kruise, objects
from tests.support.united import manifest, subset
from tests.support.united_simulation import Simulation


def nested(depth):
    """Spliced in as text, since no encoder goes that deep."""
    document = manifest(1, [subset("a", patch={"spec": {"x": "HERE"}})]) | {
        "metadata": objects.metadata("web", "default")
    }
    return objects.encoded(document).replace(b'"HERE"', b'{"x":' * depth + b"1" + b"}" * depth)


@pytest.mark.parametrize("depth", [limits.DEEPEST, 600, 1200, 9000])
async def test_a_spec_of_any_depth_gets_a_record_and_a_refusal_that_names_the_limit(depth):
    ud = records.decode_united(nested(depth))

    assert summary.of(ud)["name"] == "web"
    with pytest.raises(SubsetFailure, match="limit of 200 levels"):
        await SpecCache().read(ud.spec)


async def test_a_spec_just_within_the_depth_limit_works():
    assert await SpecCache().read(records.decode_united(nested(limits.DEEPEST - 10)).spec)


def wide(subsets, size):
    template = {"template": {"metadata": {"annotations": {"data": "x" * size}}}}
    return msgspec.json.encode(manifest(1, [subset(f"s{n}") for n in range(subsets)], workload=template)["spec"])


async def test_workloads_above_the_size_limit_are_refused():
    with pytest.raises(SubsetFailure, match="214 MiB, above the limit of 64 MiB"):
        await SpecCache().read(wide(500, 450_000))


async def test_the_subsets_of_a_large_spec_share_its_template():
    checked = await SpecCache().read(wide(500, 100_000))

    assert len({id(each.pod_template["metadata"]) for each in checked.subset_templates}) == 1


async def test_a_node_term_counts_once_for_each_term_that_it_is_added_to():
    term = {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["x" * 60] * 2000}]}
    affinity = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{}] * 1000}}
    workload = {"template": {"spec": {"affinity": {"nodeAffinity": affinity}}}}
    spec = manifest(1, [subset("a", nodeSelectorTerm=term)], workload=workload)["spec"]

    with pytest.raises(SubsetFailure, match="limit of 64 MiB"):
        await SpecCache().read(msgspec.json.encode(spec))


def test_an_ownerless_deployment_wakes_only_the_objects_that_select_it():
    documents = [manifest(0, [subset("a")], name=f"w{n}") for n in range(20)]
    world = Simulation({}, *documents)

    for document in (manifest(0, [], name="nobody"), documents[7]):
        orphan = kruise.workload(document, kinds.DEPLOYMENT, subset("a"), 0, "theirs")
        orphan["metadata"]["name"] = document["metadata"]["name"]
        world.put(kinds.DEPLOYMENT.resource, orphan)

    assert world.woken == ["default/w7"]


def calls_for(count):
    """Function calls stand for CPU time, and are the same on a busy machine. Each object has an orphan beside it."""
    world, profile = Simulation({}), cProfile.Profile()
    with profile:
        for n in range(count):
            document = manifest(0, [subset("a")], name=f"w{n}")
            world.put(UNITED_DEPLOYMENTS, document)
            labels = {"app": f"other{n}", names.SUBSET: "a"}
            world.put(kinds.DEPLOYMENT.resource, {"metadata": {"name": f"other{n}", "labels": labels}})
        world.reconcile_all()
    assert len(world.plans) == count
    return pstats.Stats(profile).total_calls + len(world.woken)


def test_an_object_costs_the_same_however_many_there_are():
    calls_for(1)  # imports and schemas

    assert calls_for(400) <= 10.2 * calls_for(40)
