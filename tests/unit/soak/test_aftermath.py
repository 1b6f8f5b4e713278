"""The judges of leftovers and rest find the fault in a made-up history, and no other."""

import json

import pytest

from tests.soak import judges, recording, report
from tests.soak.history import NO_LEADER, SWITCHED_OFF
from tests.soak.judges.progress import NAMESAKE
from tests.support.story import BERTH, KUBECTL, REPLICA_SET, Story


def leave_a_taint(story):
    story.taint("a1", "berth.dev/reserved", "move-web-0")


def leave_a_mark(story):
    story.change("a1", metadata={"annotations": {"karpenter.sh/do-not-disrupt": "true"}})


def leave_a_placeholder(story):
    story.put("hold-move-web-0", "Pod", {"labels": {"app": None, "berth.dev/placeholder": "true"}}, spec={})


def leave_a_replacement(story):
    story.start("new", "a2", owner="web", metadata={"annotations": {"berth.dev/replaces": "web-0"}})


def leave_a_cost(story):
    story.change("web-0", metadata={"annotations": {"controller.kubernetes.io/pod-deletion-cost": "-2147483647"}})


@pytest.mark.parametrize("leave", [leave_a_taint, leave_a_mark, leave_a_placeholder, leave_a_replacement, leave_a_cost])
@pytest.mark.parametrize("switched_off", [False, True])
def test_leftovers_of_a_job(leave, switched_off):
    story = Story()
    story.job("web-0")
    leave(story)
    story.wait(60)
    if not switched_off:
        story.end("web-0", "Aborted")
    story.wait(60, NO_LEADER)
    assert story.verdict() == {}

    story.wait(15, SWITCHED_OFF if switched_off else "")
    assert list(story.verdict()) == ["leftovers"]


@pytest.mark.parametrize(("notice", "broken"), [("spot-itn", []), (None, ["leftovers"])])
def test_leftovers_a_united_deployments_cost_lasts_as_long_as_the_notice(notice, broken):
    story = Story()
    story.put("united", "UnitedDeployment", {"name": "web"}, spec={"replicas": 2})
    leave_a_cost(story)
    story.taint("a1", notice)
    story.wait(15)

    assert list(story.verdict()) == broken


def test_leftovers_a_gate_that_stays():
    story = Story()
    story.change("web-0", spec={"schedulingGates": [{"name": "berth.dev/spread"}]})
    story.wait(15)

    assert "kept the gate berth.dev/spread" in story.verdict()["leftovers"]


def test_rest_a_pod_that_a_kubelet_has_refused_is_no_replica():
    story = Story()
    story.start("web-2", "a1", ready=False)
    story.change("web-2", status={"phase": "Failed"})
    story.wait(15, "quiet")

    assert story.verdict() == {}


def test_rest_a_workload_that_stays_short():
    story = Story()
    story.ready("web-0", False)
    story.wait(15, "quiet")

    assert story.verdict() == {"rest": "never converged: shop/web has 2 pods, 1 of them Ready, and wants 2"}


@pytest.mark.parametrize(("who", "broken"), [(BERTH, ["rest"]), (KUBECTL, [])])
def test_rest_a_write(who, broken):
    story = Story()
    story.wait(15, "quiet")
    story.time -= 5
    story.request(who, "patch", "pods", "web-0")

    assert list(story.verdict()) == broken


@pytest.mark.parametrize(
    ("words", "later", "broken"),
    [(NAMESAKE, 10, []), (NAMESAKE, 40, ["rest"]), ("panic", 10, ["rest"]), ("no API server", 1, [])],
)
def test_rest_a_scheduler_that_exits_after_an_api_restart(words, later, broken):
    story = Story()
    story.wait(3, "api")
    story.wait(later)
    story.wait(0, "crash")
    story.notes[-1].text = words

    assert list(story.verdict()) == broken


def test_rest_a_right_that_the_chart_lacks():
    story = Story()
    story.request(BERTH, "get", "secrets", "web", 403, forbidden=True)

    assert story.verdict() == {"rest": "the chart does not let berth-operator get secrets"}


def test_the_report_explains_a_violation():
    story = Story()
    story.surge("web-0", "a2", ready=False)
    story.remove("web-0", BERTH)

    text = "\n".join(report.lines(history := story.history(), judges.judge(history)))

    assert "Pod shop/new-web-0: not Ready on a2, outside its ReplicaSet" in text
    assert "berth-operator: delete pods shop/web-0 (200)" in text
    assert "short      BROKEN 1 times\nbudget     ok" in text


def test_the_audit_log_gives_real_writes_and_their_authors():
    def entry(number, **more):
        target = {"resource": "pods", "subresource": "eviction", "namespace": "shop", "name": f"web-{number}"}
        fixed = {"verb": "create", "requestURI": "/", "requestReceivedTimestamp": "2026-01-01T00:00:00.5Z"}
        return json.dumps({"auditID": number, "user": {"username": "x"}, "objectRef": target} | fixed | more)

    agent = "kube-controller-manager/v1.34.3 (linux/amd64) kubernetes/abc/replicaset-controller"
    answered = entry(0, responseStatus={"code": 201}, userAgent=agent)
    dry_run = entry(1, requestObject={"deleteOptions": {"dryRun": ["All"]}})
    log = "\n".join([entry(0), answered, entry(1), dry_run, entry(2, userAgent="kubectl/v1"), '{"auditID": '])

    found = [(each.key, each.agent, each.code) for each in recording.requests(log)]

    assert found == [("shop/web-0", REPLICA_SET, 201), ("shop/web-2", KUBECTL, 0)]
