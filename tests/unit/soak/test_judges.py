"""Each judge finds the fault that is planted in a made-up history, and blames Berth for nothing else."""

import json

import pytest

from tests.soak import fleet, judges, recording, report
from tests.soak.history import API, FREEZE, NO_LEADER, SWITCHED_OFF
from tests.soak.judges.progress import NAMESAKE
from tests.support.story import BERTH, KUBECTL, REPLICA_SET, Story

WEB = {"matchLabels": {"app": "web"}}
EVEN = [{"labelSelector": WEB, "topologyKey": fleet.ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]
NOBODYS = {"labels": None, "namespace": "office"}


def finish(story, pod, *, hand_over_first=True):
    if hand_over_first:
        story.hand_over(pod)
        story.remove(pod, REPLICA_SET)
    else:
        story.remove(pod, BERTH)
        story.hand_over(pod)
    story.end(pod)


@pytest.mark.parametrize("hand_over_first", [True, False])
def test_a_good_surge_breaks_nothing(hand_over_first):
    story = Story(budget={"maxUnavailable": 0}, topologySpreadConstraints=EVEN)
    story.surge("web-0", "a2")
    story.wait(40)
    finish(story, "web-0", hand_over_first=hand_over_first)
    story.wait(40, "quiet")

    assert story.verdict() == {}


@pytest.mark.parametrize("code", [200, 0], ids=["answered", "lost in a restart"])
def test_short_an_eviction_before_the_replacement_is_ready(code):
    story = Story()
    story.surge("web-0", "a2", ready=False)
    story.remove("web-0", BERTH, code)

    assert story.verdict() == {
        "short": "Berth removed shop/web-0 for job move-web-0, with no Ready replacement: that left 1 Ready of 2"
    }


def test_short_is_not_berths_if_a_drainer_was_first():
    story = Story(budget={"minAvailable": 2})
    story.surge("web-0", "a2", ready=False)
    story.request(BERTH, "create", "pods/eviction", "web-0", 429)
    story.remove("web-0", KUBECTL)

    assert story.verdict() == {}


def test_short_one_replacement_makes_up_for_one_pod():
    story = Story()
    story.surge("web-0", "a2")
    story.hand_over("web-0")
    story.remove("web-1", REPLICA_SET)
    assert story.verdict() == {}

    story.remove("web-0", BERTH)
    assert list(story.verdict()) == ["short"]


def test_short_allows_for_a_sibling_that_was_lost_but_the_budget_does_not():
    story = Story(budget={"minAvailable": "100%"})
    story.surge("web-0", "a2")
    story.ready("web-1", False)
    story.wait(5)
    finish(story, "web-0")

    assert list(story.verdict()) == ["budget"]


@pytest.mark.parametrize(("seconds", "outage", "broken"), [(1, "", []), (5, FREEZE, []), (5, NO_LEADER, ["short"])])
def test_short_allows_only_for_what_berth_could_not_have_seen(seconds, outage, broken):
    story = Story()
    story.surge("web-0", "a2")
    story.ready("new-web-0", False)
    story.wait(seconds, outage)
    story.remove("web-0", BERTH)

    assert list(story.verdict()) == broken


@pytest.mark.parametrize(("old_pod_left", "broken"), [(False, []), (True, ["short"])])
def test_short_giving_up_a_replacement_that_is_needed(old_pod_left, broken):
    story = Story()
    story.surge("web-0", "a2")
    story.remove("web-0" if old_pod_left else "web-1", KUBECTL)
    story.wait(5)
    story.remove("new-web-0", BERTH)

    assert list(story.verdict()) == broken


@pytest.mark.parametrize(
    ("wants", "new_is_ready", "broken"), [(2, False, ["short"]), (2, True, []), (1, False, [])], ids=str
)
def test_short_a_failback_that_scales_down_too_soon(wants, new_is_ready, broken):
    story = Story(())
    story.change("web", "DELETED")
    story.put("united", "UnitedDeployment", {"name": "web"}, spec={"replicas": 2})
    for subset, replicas in (("spot", 0), ("rest", 2)):
        story.put(subset, "Deployment", story.owned_by("united"), spec={"replicas": replicas})
        story.put(f"{subset}-rs", "ReplicaSet", story.owned_by(subset), spec={"replicas": replicas})
    story.start("rest-0", "a1", owner="rest-rs")
    story.start("rest-1", "a1", owner="rest-rs")
    story.wait(60)
    story.scale(1, "spot", "spot-rs")
    story.start("spot-0", "b1", owner="spot-rs", ready=new_is_ready)
    story.scale(wants, "united")
    story.scale(1, "rest", "rest-rs")
    story.remove("rest-0", REPLICA_SET)

    assert list(story.verdict()) == broken


@pytest.mark.parametrize(("lost", "broken"), [(["a1", "a2"], []), (["a1", "a2", "b2"], ["short"])])
def test_short_a_failover_in_a_partition(lost, broken):
    story = Story()
    for node in lost:
        story.change(node, status={"conditions": [{"type": "Ready", "status": "Unknown"}]})
    story.ready("web-0", False)
    story.wait(5)
    story.remove("web-0", BERTH)

    assert list(story.verdict()) == broken


@pytest.mark.parametrize(("budget", "broken"), [({"maxUnavailable": 1}, []), ({"maxUnavailable": 0}, ["budget"])])
def test_budget_binds_a_job_that_does_not_surge(budget, broken):
    story = Story(budget=budget)
    story.job("web-0", "EvictDirectly")
    story.remove("web-0", BERTH)

    assert list(story.verdict()) == broken


def test_a_users_scale_down_is_not_berths():
    story = Story(budget={"minAvailable": 2})
    story.scale(1)
    story.remove("web-0", REPLICA_SET)

    assert story.verdict() == {}


@pytest.mark.parametrize("hand_over_first", [True, False])
@pytest.mark.parametrize(("nodes", "broken"), [(("a1", "b1"), ["placement"]), (("a1", "b1", "b1", "b1"), [])])
def test_placement_a_surge_into_the_other_zone(nodes, broken, hand_over_first):
    story = Story(nodes, topologySpreadConstraints=EVEN)
    story.surge("web-0", "b2")
    finish(story, "web-0", hand_over_first=hand_over_first)

    assert list(story.verdict()) == broken


@pytest.mark.parametrize(("both", "broken"), [(True, []), (False, ["placement"])])
def test_placement_two_surges_may_swap_zones(both, broken):
    story = Story(topologySpreadConstraints=EVEN)
    story.surge("web-0", "b2")
    story.surge("web-1", "a2")
    finish(story, "web-0")
    finish(story, "web-1") if both else story.remove("new-web-1", BERTH)

    assert list(story.verdict()) == broken


def test_placement_a_surge_beside_a_pod_that_it_must_avoid():
    rule = {"labelSelector": WEB, "topologyKey": fleet.HOST}
    story = Story(affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [rule]}})
    story.surge("web-0", "b1")
    finish(story, "web-0")

    assert "broke its podAntiAffinity by kubernetes.io/hostname" in story.verdict()["placement"]


@pytest.mark.parametrize(
    ("replicas", "reports", "outage", "broken"),
    [(3, 2, "", True), (1, 2, "", True), (3, 2, API, False), (3, 3, "", False)],
)
def test_frozen_a_replica_set_that_does_nothing(replicas, reports, outage, broken):
    story = Story()
    story.scale(replicas)
    story.change("web-rs", status={"replicas": reports})
    story.wait(40, outage)

    assert ("frozen" in story.verdict()) == broken


def test_frozen_is_not_a_replica_set_that_is_slow():
    story = Story()
    story.scale(5)
    for number in (2, 3, 4):
        story.change("web-rs", status={"replicas": number})
        story.wait(15)
        story.start(f"web-{number}", "a2")

    assert story.verdict() == {}


@pytest.mark.parametrize(
    ("key", "cpu", "seconds", "broken"),
    [
        ("berth.dev/preempting", "1", 11, ["bystander"]),
        ("berth.dev/preempting", "1", 5, []),
        ("berth.dev/preempting", "2", 11, []),  # the preemptor needs that room
        ("maintenance", "1", 11, []),
    ],
)
def test_bystander_a_node_that_is_closed_for_another_pod(key, cpu, seconds, broken):
    story = Story()
    urgent = fleet.pod_template("shop/urgent", cpu="3", pinned=True, tolerations=[{"key": key, "value": "urgent"}])
    story.put("urgent", "Pod", NOBODYS, spec=urgent["spec"])
    story.taint("a2", key, "urgent")
    story.put("other", "Pod", NOBODYS, spec=fleet.pod_template("x/y", cpu=cpu, nodeSelector={fleet.HOST: "a2"})["spec"])
    story.wait(seconds)

    assert list(story.verdict()) == broken


@pytest.mark.parametrize(("reason", "broken"), [("Unschedulable", ["bystander"]), ("SchedulerError", [])])
def test_bystander_a_pod_whose_scheduler_fails_does_not_wait_for_the_node(reason, broken):
    story = Story()
    story.taint("a2", "berth.dev/reserved", "urgent")
    status = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": reason}]}
    spec = fleet.pod_template("x/y", cpu="1", nodeSelector={fleet.HOST: "a2"})["spec"]
    story.put("other", "Pod", NOBODYS, spec=spec, status=status)
    story.wait(11)

    assert list(story.verdict()) == broken


def test_truth_a_job_that_succeeds_for_nothing():
    story = Story()
    story.job("web-0")
    story.end("web-0")

    assert story.verdict() == {"truth": "job move-web-0 succeeded, but shop/web-0 is still there"}


def test_truth_a_surge_that_lost_its_pod_and_succeeds():
    story = Story()
    story.surge("web-0", "a2", ready=False)
    story.remove("web-0", KUBECTL)
    story.end("web-0")

    assert "no replacement was Ready" in story.verdict()["truth"]


@pytest.mark.parametrize(
    ("by", "status", "broken"),
    [
        (KUBECTL, {"reason": "MissingPod"}, []),
        (BERTH, {"reason": "MissingPod"}, ["truth"]),
        (BERTH, {"reason": "Timeout"}, ["truth"]),
        (BERTH, {"reason": "Timeout", "conditions": [{"type": "Eviction"}]}, []),
    ],
)
def test_truth_a_failed_job_owns_up_to_its_eviction(by, status, broken):
    story = Story()
    story.job("web-0", "EvictDirectly")
    story.remove("web-0", by, evicts=True)
    story.end("web-0", "Failed", **status)

    assert list(story.verdict()) == broken


def test_truth_a_job_is_not_blamed_for_the_deletion_of_its_lost_pod():
    story = Story()
    story.job("web-0", "EvictDirectly")
    story.ready("web-0", False)
    story.remove("web-0", BERTH)
    story.end("web-0", "Failed", reason="MissingPod")

    assert story.verdict() == {}


@pytest.mark.parametrize(
    ("code", "drained", "state", "complaint"),
    [
        (1, False, "failed", ""),
        (0, True, "failed", "exited with 0, but left shop/web-0"),
        (1, True, "failed", "exited with 1, but reports drained: True"),
        (1, False, "moved", "reports shop/web-0 as moved, but it is still there"),
    ],
)
def test_truth_a_drain_that_leaves_a_pod(code, drained, state, complaint):
    story = Story()
    said = {"drained": drained, "pods": [{"pod": "shop/web-0", "state": state}]}
    story.wait(5, "berth", command="drain", nodes=["a1"], code=code, report=said, errors="")

    assert story.verdict() == ({"truth": f"`berth` {complaint}"} if complaint else {})


@pytest.mark.parametrize(("moved", "code"), [(True, 0), (True, 1), (False, 0), (False, 1)])
def test_truth_the_exit_code_of_migrate(moved, code):
    story = Story()
    story.job("web-0", "EvictDirectly")
    if moved:
        story.remove("web-0", BERTH)
    story.end("web-0", "Succeeded" if moved else "Failed")
    story.wait(5, "berth", command="migrate", uid="web-0", code=code, output="pmj/move-web-0 created", errors="")

    assert list(story.verdict()) == (["truth"] if moved == bool(code) else [])


@pytest.mark.parametrize(("node", "broken"), [("b1", []), ("", ["truth"])])
def test_truth_migrate_succeeds_for_a_pending_pod_once_it_has_a_node(node, broken):
    story = Story()
    story.start("web-2", "", ready=False)
    story.wait(1)
    story.wait(5, "berth", command="migrate", uid="web-2", code=0, output="", errors="")
    story.change("web-2", spec={"nodeName": node})
    story.notes[-1].version = len(story.events)

    assert list(story.verdict()) == broken


@pytest.mark.parametrize(("node", "broken"), [("a2", []), ("", ["truth"])])
def test_truth_a_defrag_that_succeeds(node, broken):
    story = Story()
    story.put("large", "Pod", NOBODYS, spec=fleet.pod_template("x/y", nodeName=node)["spec"])
    story.wait(5, "berth", command="defrag", pod="office/large", code=0, report={"items": [{"plan": "p"}]}, errors="")

    assert list(story.verdict()) == broken


def test_truth_a_job_is_not_blamed_for_another_jobs_hand_over():
    story = Story()
    story.surge("web-0", "a2")
    story.job("web-1")
    story.hand_over("web-0")
    story.remove("web-1", REPLICA_SET)
    story.end("web-1", "Aborted")

    assert story.verdict() == {}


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
