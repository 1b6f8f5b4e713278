import pytest

from berth_core.apis import reservation
from berth_core.apis.config.reservation import ReservationSettings
from berth_core.objects import pods
from berth_core.objects.batch import BatchJob
from berth_core.objects.records import Record
from berth_core.objects.workloads import WorkloadObject
from berth_operator.migration.modes.reservation import contract, decisions
from berth_operator.migration.modes.reservation.contract import ReservationRequest
from tests.support import objects
from tests.support.holds import AFTER, OWN, claim, fenced, hold, placeholder, replica

DYING = {"metadata": {"deletionTimestamp": AFTER}}
READY = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
VICTIM = replica("old", "a")
HELD = placeholder(hold())
CLAIMED = placeholder(hold(claimant="default/new", claimant_uid="uid-new"))
CLAIMANT = replica("new", created=AFTER, claim=claim())


def wanting(replicas, **more):
    return WorkloadObject(key="default/web", uid="rs", version=1, replicas=replicas, **more)


def decide(held=HELD, *, victim=None, claimant=None, siblings=(), target=None, waited=0, taint_age=0, **more):
    def read(document):
        return pods.decode(objects.encoded(document)) if document else None

    taken, marks = more.pop("taken", ()), more.pop("other_marks", ())
    nodes = {"a": objects.node("a", labels={"zone": "1"}), "b": objects.node("b", labels={"zone": "1"}, patch=target)}
    state = contract.ReservationState(
        victim=read(victim),
        placeholder=read(held),
        reserved=reservation.reservation_of(read(held), OWN),
        claimant=read(claimant),
        siblings=[read(each) for each in siblings],
        taken=lambda pod: pod.uid in taken,
        other_marks=lambda: marks,
        watched="controller" in more,
        controller=more.pop("controller", None),
        revision=more.pop("present_revision", ""),
        node=nodes.get,
        taint_age=lambda _: taint_age,
        settles_in=lambda _: max(0, 0.5 - taint_age),
        waited=lambda _: waited,
    )
    job = Record(key="move", uid="job", version=1)
    request = ReservationRequest(job=job, victim_key="default/old", victim_uid="uid-old", created=True, **more)
    return decisions.decide(request, state, ReservationSettings())


def test_only_a_running_placeholder_allows_the_eviction():
    starting = placeholder(hold(), patch={"status": {"phase": "Pending"}})

    assert decide(victim=VICTIM).progress.may_evict
    assert not decide(starting, victim=VICTIM).progress.may_evict
    assert not decide(placeholder(hold(), ""), victim=VICTIM).progress.may_evict
    assert not decide(placeholder(hold(source="")), victim=replica("old")).progress.may_evict


def test_the_mark_is_brought_up_to_date_before_the_eviction():
    decision = decide(victim=VICTIM, siblings=[VICTIM, replica("added", created=AFTER)])

    assert (decision.progress.may_evict, decision.action.reserved.mark.uids) == (False, ("uid-added",))


@pytest.mark.parametrize(
    ("reason", "given"),
    [
        ("MissingReservation", {"held": None, "victim": VICTIM}),
        ("MissingReservation", {"held": placeholder(hold(), patch=DYING), "victim": VICTIM}),
        ("MissingReservation", {"victim": VICTIM, "target": {"spec": {"unschedulable": True}}}),
        ("MissingReservation", {"victim": replica("old", "a", cpu="2")}),
        ("ForbiddenMigratePod", {"held": placeholder(hold(), "a"), "victim": VICTIM}),
        ("NoReplacement", {"waited": 120, "siblings": [replica("large", created=AFTER, cpu="2")]}),
        ("NoReplacement", {"controller": None}),
        ("NoReplacement", {"controller": wanting(1), "siblings": [replica("older", created="2025-01-01T00:00:00Z")]}),
        ("NoReplacement", {"controller": wanting(0, job=BatchJob(failures_left=-1, failed=True))}),
        ("NoReplacement", {"controller": wanting(2), "held": placeholder(hold(victim="default/db-2", same_name=True))}),
        ("Overtaken", {"controller": wanting(1), "revision": "1", "present_revision": "2"}),
        ("MissingReservation", {"held": CLAIMED, "claimant": replica("new", claim=claim(target="a"))}),
        ("MissingReservation", {"held": None, "held_on": "b", "claimant": replica("new", claim=claim(target="a"))}),
        ("Unschedulable", {"held": None, "claimant": CLAIMANT, "target": fenced(), "taint_age": 30}),
        ("ReturnedToSource", {"claimant": replica("new", "a", claim=claim())}),
        ("ReplacementLost", {"held": None, "replacement": ("default/new", "uid-new")}),
        ("ReplacementLost", {"claimant": replica("new", "b", claim=claim(), patch={"status": {"phase": "Failed"}})}),
    ],
)
def test_failures(reason, given):
    decision = decide(**given)

    assert (decision.progress.failure[0], decision.progress.may_evict, decision.action) == (reason, False, None)


def test_room_waits_for_a_replacement_only_while_one_is_due():
    assert decide(controller=wanting(1)).again_in == 120
    assert decide(placeholder(hold(victim="default/db-1", same_name=True)), controller=wanting(2)).again_in == 120
    assert decide(controller=wanting(1, job=BatchJob(failures_left=3))).again_in == 120
    assert decide(controller=wanting(0, job=BatchJob(failures_left=3, replaces_pods=False))).progress.succeeded


def test_a_target_that_another_job_is_leaving_still_holds_the_room():
    vacating = {"spec": {"taints": [{"key": "berth.dev/vacating", "value": "uid-b", "effect": "NoSchedule"}]}}

    assert decide(victim=VICTIM, target=vacating).progress.may_evict


def test_the_claimant_is_the_first_new_pod_that_no_other_reservation_has():
    siblings = [replica("third", created=AFTER), replica("first"), replica("second"), replica("bound", "c")]

    assert decide(siblings=siblings, taken={"uid-first"}).action.reserved.claimant == "default/second"


def test_of_two_pods_of_one_second_a_reservation_leaves_a_later_one_the_only_pod_that_it_can_take():
    siblings = [replica("a-second", created=AFTER), replica("b-first", created=AFTER)]
    later = reservation.Watermark.after([pods.decode(objects.encoded(siblings[1]))])

    assert decide(siblings=siblings, other_marks=[later]).action.reserved.claimant == "default/b-first"


def test_a_claimant_that_is_deleted_or_claimed_by_another_reservation_is_replaced():
    later = [replica("later", created=AFTER)]

    assert decide(CLAIMED, siblings=later).action.reserved.claimant == "default/later"
    assert decide(CLAIMED, claimant=replica("new", claim=claim(job_uid="other"))).action.reserved.claimant == ""


def test_the_placeholder_goes_only_behind_a_settled_taint_that_the_claimant_tolerates():
    assert isinstance(decide(CLAIMED, claimant=replica("new", created=AFTER)).action, contract.GrantClaim)
    assert isinstance(decide(CLAIMED, claimant=CLAIMANT).action, contract.TaintNode)
    settling = decide(CLAIMED, claimant=CLAIMANT, target=fenced(), taint_age=0.2)
    assert (settling.action, settling.again_in) == (None, pytest.approx(0.3))
    assert isinstance(
        decide(CLAIMED, claimant=CLAIMANT, target=fenced(), taint_age=0.5).action, contract.DeletePlaceholder
    )


def test_the_target_opens_to_other_pods_only_if_the_claimant_cannot_use_its_free_room():
    barred = {"spec": {"taints": [*fenced()["spec"]["taints"], {"key": "gpu", "effect": "NoSchedule"}]}}

    def after(seconds, held=None, target=barred):
        return decide(held, claimant=CLAIMANT, target=target, taint_age=seconds + 1, waited=seconds)

    assert after(20, target=fenced()).action is None  # its scheduler may only be restarting
    assert (after(4).action, after(4).again_in) == (None, 5)
    assert (after(5).action.node.key, after(5).action.claimant.name, after(5).progress.failure) == ("b", "new", None)
    assert isinstance(after(5, CLAIMED).action, contract.DeletePlaceholder)


def test_waiting_behind_another_taint_does_not_count_against_the_hand_over():
    decision = decide(CLAIMED, claimant=CLAIMANT, target=fenced("other"), taint_age=99)

    assert (decision.action, decision.progress.failure) == (None, None)
    assert isinstance(decide(CLAIMED, claimant=CLAIMANT, waited=99).action, contract.TaintNode)


def test_no_taint_goes_up_while_the_dying_victim_repels_the_claimant():
    term = {"topologyKey": "zone", "labelSelector": {}}
    apart = {"spec": {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}}
    dying = replica("old", "a", patch=DYING)

    assert decide(CLAIMED, victim=dying, claimant=replica("new", claim=claim(), patch=apart)).action is None
    assert isinstance(decide(CLAIMED, victim=dying, claimant=CLAIMANT).action, contract.TaintNode)


def test_success_needs_a_ready_replacement_and_the_victim_gone():
    ready = replica("new", "c", claim=claim(), patch=READY)

    assert not decide(None, claimant=replica("new", "b", claim=claim())).progress.succeeded
    assert not decide(None, claimant=ready, victim=replica("old", "a", patch=DYING)).progress.succeeded
    done = decide(None, claimant=ready).progress
    assert (done.succeeded, done.message) == (True, "pod default/new runs on c, not in the room held on b")


def test_the_writes_keep_their_released_metric_labels():
    actions = contract.UpdateReservation, contract.GrantClaim, contract.TaintNode, contract.DeletePlaceholder

    assert [each.metric_label for each in actions] == ["store", "entitle", "fence", "vacate"]
