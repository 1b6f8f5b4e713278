"""The model against what real kubelets did."""

import itertools
from collections import Counter

import pytest
from msgspec import structs

from berth_core import podspec
from berth_core.numa import admission, encoding, holdings, shape, topology
from berth_core.numa.admission import Admission
from berth_core.numa.machine import Policy
from tests.support import verdicts
from tests.support.kubelet import hardware
from tests.support.objects import encoded

FILES = {"kubelet-admission.jsonl.gz": 1486, "kubelet-admission-odd.jsonl.gz": 727}


@pytest.fixture(scope="module", params=FILES)
def recorded(request):
    cases = verdicts.load(request.param)
    assert len(cases) == FILES[request.param]
    return cases


def machine_of(document):
    return topology.decode(encoded(document)).machine


def judge(case, machine=None):
    return admission.admit(machine or machine_of(case.topology), shape.of(podspec.from_document(case.spec)))


def test_every_verdict_and_reason_agrees(recorded):
    assert {c.name: getattr(judge(c), "reason", None) for c in recorded} == {c.name: c.reason for c in recorded}


def test_encoding_loses_nothing(recorded):
    for case in recorded:
        machine = machine_of(case.topology)
        assert machine_of(encoding.encode("n1", machine)) == machine, case.name


def test_the_explanation_ends_where_the_verdict_does(recorded):
    for case in recorded:
        verdict = judge(case)
        steps = admission.decisions(machine_of(case.topology), shape.of(podspec.from_document(case.spec)))
        if isinstance(verdict, Admission):
            assert {step.merged for step in steps} == set(verdict.hints), case.name
        else:
            assert (steps[-1].merged is None) == (case.reason == "TopologyAffinityError"), case.name


def with_free_cores(case, machine, living):
    """As the agent describes the machine."""
    box = case.scenario["machine"]
    if box["threadsPerCore"] == 1:
        return machine
    reserved = map(int, case.scenario["kubelet"]["reservedSystemCPUs"].split(","))
    busy = {*reserved, *(cpu for pod in living.values() for held in pod.values() for cpu in held.get("cpus", ()))}
    cores = sum(zone["cores"] for zone in box["zones"])
    free = [len({c % cores for c in own} - {c % cores for c in busy}) for own in hardware.cpus_by_zone(box)]
    return structs.replace(machine, free_cores=tuple(free))


def test_the_next_recorded_state_is_among_the_outcomes(recorded):
    """Under the policy `none`, where CPUs and devices land is neither tracked nor of consequence."""
    by_step, checked = {id(case.step): case for case in recorded}, 0
    for scenario in {id(case.scenario): case.scenario for case in recorded}.values():
        living = {}
        for step, following in itertools.pairwise(scenario["steps"]):
            if step.get("admitted") and id(following) in by_step:
                case, after = by_step[id(step)], machine_of(by_step[id(following)].topology)
                before = with_free_cores(case, machine_of(case.topology), living)
                expected = with_free_cores(case, after, living | {step["create"]: step["holds"]})
                if before.policies.topology is not Policy.NONE:
                    assert expected in [outcome.machine for outcome in judge(case, before).outcomes], case.name
                    checked += 1
            living.pop(step.get("delete"), None)
            if step.get("admitted"):
                living[step["create"]] = step["holds"]
    assert checked > 100


def test_releasing_a_pod_undoes_it(recorded):
    def totals(machine):
        return [sum(row) for row in machine.free]

    for case in recorded:
        if isinstance(verdict := judge(case), Admission):
            for machine, held in verdict.outcomes:
                released = holdings.release(machine, held)
                assert totals(released) == totals(verdict.before), case.name
                if not any(verdict.before.groups):
                    assert released == verdict.before, case.name


def test_precision_with_only_what_stock_exporters_write():
    """The figures in docs/reference/numa.md."""
    errors = Counter()
    for case in (case for file in FILES for case in verdicts.load(file)):
        kubelet, stock = case.scenario["kubelet"], case.topology
        stock["attributes"] = verdicts.listed(
            {k: kubelet[k] for k in ("topologyManagerPolicy", "topologyManagerScope")}
        )
        for zone in stock["zones"]:
            del zone["attributes"]
            if kubelet["cpuManagerPolicy"] == "none":
                zone["resources"] = [each for each in zone["resources"] if each["name"] != "cpu"]
        if isinstance(judge(case), Admission) != (case.reason is None):
            errors[case.reason or "refused needlessly"] += 1

    assert errors == {"SMTAlignmentError": 82, "refused needlessly": 4}
