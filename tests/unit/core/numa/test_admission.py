"""Single rules of the model, and what its answers promise beyond the verdict."""

import pytest

from berth_core import podspec
from berth_core.numa import admission, fingerprint, holdings, machine, shape
from berth_core.numa.hints import Hint
from berth_core.numa.machine import Policies, Policy, Stock, Zone
from berth_core.numa.refusals import Reason

MI, GI, GPU = 1 << 20, 1 << 30, "example.com/gpu"


def box(policy=Policy.SINGLE_NUMA_NODE, *, cpus=(8, 8), gpus=(2, 2), free_cores=(None, None), **policies):
    zones = [
        Zone(i, {"cpu": Stock(8, 8, cpus[i]), "memory": Stock(*[16 * GI] * 3), GPU: Stock(2, 2, gpus[i])}, free_cores=n)
        for i, n in enumerate(free_cores)
    ]
    return machine.build(Policies(policy, **policies), zones)


def limits(cpu, memory="1Gi", **more):
    return {"resources": {"limits": {"cpu": cpu, "memory": memory, **more}}}


def pod(*containers, init=(), **more):
    return shape.of(podspec.from_document({"containers": containers, "initContainers": init, **more}))


def test_groups_do_not_widen_the_minimal_width():
    """Upstream's regression test for kubernetes issue 104682."""
    resources = {"memory": Stock(*[1536 * MI] * 3), "hugepages-2Mi": Stock(*[20 * MI] * 3)}
    first, second = (pod(limits("500m", a, **{"hugepages-2Mi": b})) for a, b in (("2Gi", "24Mi"), ("1Gi", "16Mi")))

    def verdict(policy):
        empty = machine.build(Policies(policy), [Zone(0, resources), Zone(1, resources)])
        return admission.admit(admission.admit(empty, first).machine, second)

    assert verdict(Policy.BEST_EFFORT).hints == (Hint(0b11, False),)
    assert verdict(Policy.RESTRICTED).reason is Reason.TOPOLOGY_AFFINITY


@pytest.mark.parametrize(
    ("on", "wanted", "resource", "message"),
    [
        (box(), pod(limits(9)), "cpu", "the cpu request is larger than a NUMA zone"),
        (box(cpus=(3, 3)), pod(limits(4)), "cpu", "no NUMA zone has enough free cpu"),
        (box(), pod(limits(1, "20Gi")), "memory", "the memory request is larger than a NUMA zone"),
        (box(Policy.RESTRICTED), pod(limits(9)), "cpu", "cpu needs more NUMA zones than memory"),
        (box(cpus=(8, 0), gpus=(0, 2)), pod(limits(1, **{GPU: 1})), "", "all of the pod's resources free together"),
        (box(cpus=(2, 8)), pod(limits(4), init=[limits(2)]), "cpu", "an init container ties the pod"),
        (box(Policy.NONE), pod(limits(1), limits(1, "20Gi")), "memory", "are in other memory groups"),
        (box(full_pcpus_only=True, threads_per_core=2), pod(limits(3)), "cpu", "not a number of whole cores"),
    ],
)
def test_a_refusal_names_what_is_short(on, wanted, resource, message):
    refusal = admission.admit(on, wanted)

    assert refusal.resource == resource
    assert message in refusal.message


def test_a_pod_that_counts_cannot_decide_is_refused_unless_free_cores_are_known():
    """With two loose threads in zone 0, the first app leaves one of the init's CPUs, which ties the second there."""
    wanted = pod(limits(2), limits(6), init=[limits(1)])

    def verdict(free_cores):
        return admission.admit(box(cpus=(4, 8), threads_per_core=2, free_cores=free_cores), wanted)

    assert verdict((None, None)).certain is False
    assert verdict((1, 4)).certain is True
    assert verdict((2, 4)).hints == (Hint(0b01, True), Hint(0b01, True), Hint(0b10, True))


def test_every_split_of_devices_is_an_outcome():
    verdict = admission.admit(box(Policy.RESTRICTED), pod({"resources": {"limits": {GPU: 3}}}))

    assert {outcome.machine.free[verdict.before.layout.rows[GPU]] for outcome in verdict.outcomes} == {(0, 1), (1, 0)}


def test_an_init_container_gives_back_its_memory_but_not_its_cpus():
    verdict = admission.admit(box(), pod(limits(2, "2Gi"), init=[limits(6, "8Gi")]))

    def free(state):
        return [state.zones[0].resources[name].available for name in ("cpu", "memory")]

    assert (free(verdict.machine), free(verdict.settled.machine)) == ([2, 8 * GI], [2, 14 * GI])


def test_a_group_ends_with_its_last_pod():
    first = admission.admit(box(Policy.BEST_EFFORT), pod(limits("500m", "20Gi")))
    second = admission.admit(first.machine, pod(limits("500m", "2Gi")))

    one_left = holdings.release(second.machine, first.holdings)

    assert one_left.groups == (0b11, 0b11)
    assert holdings.release(one_left, second.holdings) == first.before


def test_only_apps_and_sidecars_make_a_pod_exclusive():
    on = box(static_memory=False)

    assert admission.admit(on, pod(limits(1))).exclusive
    assert not admission.admit(on, pod(limits("500m"), init=[limits(1)])).exclusive


def test_shapes_keep_only_what_can_be_pinned():
    assert pod(limits(2) | {"name": "a"}) is pod(limits("2000m", "1024Mi") | {"name": "b"}, priority=5)
    assert not pod({"resources": {"requests": {"cpu": 2, "memory": "1Gi"}}}).needs_alignment
    assert not pod(limits(2), resources=limits(2)["resources"]).needs_alignment
    assert pod({"resources": {"limits": {GPU: 1}}}).needs_alignment


@pytest.mark.parametrize(
    ("keys", "wanted"),
    [
        (["ns3/n2", "ns1/n1", "ns1/n2", "ns2/n1", "ns3/n1"], "pfp0v001b92008c14168b3a6"),
        (["namespace1/pod1"], "pfp0v0019e0420efb37746c6"),
        ([], "pfp0v001ef46db3751d8e999"),
    ],
)
def test_fingerprints_are_upstreams(keys, wanted):
    assert fingerprint.of(keys) == wanted
