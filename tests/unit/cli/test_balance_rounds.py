"""`--apply --wait` on a cluster in memory, in which each job succeeds at once."""

import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from berth_cli.options import Output
from berth_cli.rebalance import output, running
from berth_core.apis.podmigrationjob import jobs
from berth_core.apis.rebalance import Purpose
from berth_core.errors import BerthError
from berth_core.objects.records import from_document
from berth_operator.rebalance import draft
from tests.support.balance.memory import Fleet, policy, spread
from tests.support.objects import metadata


@pytest.fixture(autouse=True)
def operator(monkeypatch):
    """Stands in for the trial job, which the operator answers unless `side_effect` says otherwise."""
    monkeypatch.setattr(running.job_requests, "require_operator", answer := AsyncMock())
    return answer


def wait(fleet, lands=lambda target: target):
    """The number of jobs. `lands` gives the node on which a replacement runs."""

    class Run(running._Run):
        async def _plan(self):
            return fleet.state, await fleet.state.rebalancing(self._scope)

        async def _follow(self, names):
            assert len(fleet.api.created) < 20, "the rounds do not end"
            return [end(each) for each in fleet.api.created if each["metadata"]["name"] in names]

        async def _exists(self, _):
            return False

    def end(job):
        node, pod = lands(job["metadata"]["annotations"]["berth.dev/target-node"]), job["spec"]["podRef"]
        fleet.change(fleet.cluster.pods, f"default/{pod['name']}", {"spec": {"nodeName": node}})
        done = {"metadata": job["metadata"] | metadata("done"), "status": {"phase": "Succeeded", "nodeName": node}}
        return from_document(jobs.decode, job | done)

    flags = {"policy": None, "namespace": None, "config": None, "apply": True, "wait": True, "output": Output.TEXT}
    request = running.BalanceRequest(purpose=Purpose.REBALANCE, **flags)
    operator = SimpleNamespace(migration=fleet.state.migration)
    asyncio.run(Run(fleet.api, request, operator, fleet.state.settings).to_the_end())
    return len(fleet.api.created)


@pytest.mark.parametrize(("lands", "made", "zones"), [("b2", 3, [3, 3]), ("a2", 1, [6, 0])])
def test_a_pod_that_misses_its_target_ends_its_workloads_moves_only_if_that_did_not_help(capsys, lands, made, zones):
    fleet = Fleet(policy(RemovePodsViolatingTopologySpreadConstraint={})).node("a1", "a2").node("b1", cpu=99).node("b2")
    fleet.app("db", ["a1"] * 6, spread("db", hard=True), kind="StatefulSet")
    assert (wait(fleet, lambda _: lands), fleet.by_zone("db")) == (made, zones)
    printed = capsys.readouterr().out
    assert "3 pods cannot surge" in printed
    assert ("is not mended: the last move of its workload ended on a2" in printed) == (made == 1)


def test_nothing_begins_unless_an_operator_answers(operator):
    fleet = Fleet().node("a1", "a2", "b1").app("web", "a1 a2", spread("web"))
    operator.side_effect = BerthError("no operator leads")

    with pytest.raises(BerthError, match="no operator leads"):
        wait(fleet)

    assert fleet.api.created == []


def test_it_goes_on_past_plans_that_are_cut_short(monkeypatch, capsys):
    monkeypatch.setattr(draft, "_MOST_EFFORT", 300)
    fleet = Fleet().node("a1", "a2").node("b1", cpu=0.5)
    for name in (f"large{number}" for number in range(12)):
        fleet.app(name, "a1 a2", spread(name))
    assert (wait(fleet.app("web", "a1 a2", spread("web"), cpu=0.1)), fleet.by_zone("web")) == (1, [1, 1])
    printed = capsys.readouterr().out
    assert "--apply --wait goes on to the end" in printed
    assert printed.endswith("1 pod moved, 0 failed, 12 left unmended\n")


@pytest.mark.parametrize(
    ("given", "chosen", "note"), [(policy(PodLifeTime={}), True, "no balance was checked"), (None, False, "check -n")]
)
def test_a_plan_that_has_looked_at_nothing_says_so(given, chosen, note):
    fleet = Fleet(given).node("a1").app("web", "a1")
    notes = fleet.state.notes(Purpose.REBALANCE, lambda _: chosen)
    assert note in "\n".join(output.lines(output.document(fleet.rebalancing(), Purpose.REBALANCE, notes)))


def test_a_cordoned_node_does_not_look_like_one_that_could_take_pods():
    plan = Fleet().node("a1").node("a2", patch={"spec": {"unschedulable": True}}).rebalancing()
    *_, first, second = output.lines(output.document(plan, Purpose.REBALANCE, []))
    assert (first.endswith("0%"), second.endswith("->  cordoned")) == (True, True)
