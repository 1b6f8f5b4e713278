import asyncio

import pytest

from berth_core.apis.reservation import PodConstraints
from berth_core.objects import pods
from berth_core.objects.selectors import LabelSelector
from berth_core.podspec import AffinityTerm, Spread
from berth_extender.filters.reservation_filter import ReservationFilter
from berth_extender.filters.taint_filter import TemporaryTaintFilter
from berth_extender.handle import Handle
from tests.support import objects
from tests.support.holds import AFTER, OWN, claim, fenced, hold, placeholder, replica
from tests.support.reservation import REQUIRED

ZONES = {"a": "1", "b": "1", "c": "2", "d": "3"}
WEB = LabelSelector({"app": "web"})
APART = PodConstraints(labels={"app": "web"}, pod_anti_affinity=(AffinityTerm("zone", WEB),))
TOGETHER = PodConstraints(labels={"app": "web"}, pod_affinity=(AffinityTerm("zone", WEB),))


def spread(**more):
    return PodConstraints(labels={"app": "web"}, spread=(Spread("zone", 1, "DoNotSchedule", WEB, **more),))


class Fixture:
    def __init__(self, *documents):
        self.cluster = Handle(None, None, namespace=OWN, scheduler_name="berth")
        self.plugin = ReservationFilter(self.cluster)
        self.taints = TemporaryTaintFilter(self.cluster)
        self.lifts = []
        self.cluster.on_restrictions_lifted.append(lambda: self.lifts.append(True))
        for name in ZONES:
            self.node(name)
        for document in documents:
            self.put(document)

    def node(self, name, patch=None):
        self.cluster.nodes.put(objects.encoded(objects.node_document(name, labels={"zone": ZONES[name]}, patch=patch)))

    def put(self, document):
        return self.cluster.pods.get(self.cluster.pods.put(objects.encoded(document)))

    def allowed(self, pod):
        pod = self.put(pod) if isinstance(pod, dict) else pod
        restrictions = [found for each in (self.taints, self.plugin) if (found := each.restriction(pod))]
        return "".join(name for name in ZONES if all(each.refusal(name) is None for each in restrictions))


def test_without_a_reservation_there_is_no_opinion():
    fixture = Fixture(placeholder(hold(), namespace="tenant"))

    assert fixture.plugin.restriction(fixture.put(replica("new", created=AFTER))) is None


async def test_a_replacement_waits_for_its_claim_and_then_gets_the_target_alone():
    fixture = Fixture(replica("old", "a"), placeholder(hold()))
    new = fixture.put(replica("new", created=AFTER))
    assert fixture.allowed(new) == "abcd"

    fixture.cluster.pods.remove("default/old", "uid-old")
    assert fixture.allowed(new) == ""
    fixture.lifts.clear()
    fixture.put(placeholder(hold(claimant="default/new", claimant_uid="uid-new")))

    assert fixture.lifts
    assert (fixture.allowed(new), fixture.plugin.restriction(new).may_preempt) == ("b", False)
    assert fixture.allowed(replica("next", created=AFTER)) == "abcd"


@pytest.mark.parametrize("lingering", [False, True], ids=["placeholder gone", "placeholder dying"])
async def test_the_taint_alone_carries_the_hand_over(lingering):
    dying = placeholder(hold(claimant="default/new", claimant_uid="uid-new"), patch=DYING)
    fixture = Fixture(dying) if lingering else Fixture()
    claimant = fixture.put(replica("new", claim=claim()))

    fixture.node("b", fenced())
    assert (fixture.allowed(claimant), fixture.allowed(replica("rival"))) == ("b", "acd")
    fixture.node("b")
    assert fixture.allowed(claimant) == "abcd"


async def test_a_pod_that_the_watch_has_not_shown_waits_for_it():
    fixture = Fixture(replica("old", "a"), placeholder(hold()))
    document = replica("new", created=AFTER)
    early = pods.decode(objects.encoded(document))
    assert fixture.allowed(early) == ""

    catching_up = asyncio.create_task(fixture.plugin.catch_up(early))
    await asyncio.sleep(0)
    assert not catching_up.done()
    fixture.put(document)

    await asyncio.wait_for(catching_up, 0.5)
    assert fixture.allowed(early) == "abcd"


async def test_a_pod_stops_waiting_for_its_claim_after_a_while():
    fixture = Fixture(placeholder(hold(patience=0.01)))
    new = fixture.put(replica("new", created=AFTER))
    assert fixture.allowed(new) == ""
    restrictions_lifted = asyncio.Event()
    fixture.cluster.on_restrictions_lifted.append(restrictions_lifted.set)

    await asyncio.wait_for(restrictions_lifted.wait(), 5)

    assert fixture.allowed(new) == "abcd"


def hermit(node, **term):
    term = {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "web"}}} | term
    patch = {"metadata": {"namespace": "other"}, "spec": {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}}
    return objects.pod_document("hermit", node=node, patch=patch)


OTHER = {"job_uid": "other", "victim": "default/two", "victim_uid": "uid-two"}
DYING = {"metadata": {"deletionTimestamp": AFTER}}


@pytest.mark.parametrize(
    ("rules", "others", "wanted"),
    [
        pytest.param(APART, [], "abcd", id="the victim does not repel its own placeholder"),
        pytest.param(APART, [replica("two", "c")], "abd", id="a sibling does"),
        pytest.param(
            APART, [replica("two", "c"), placeholder(hold(rules=APART, **OTHER), "d")], "ab", id="a reservation too"
        ),
        pytest.param(APART, [hermit("c")], "abcd", id="a term stays in its namespace"),
        pytest.param(APART, [hermit("c", namespaces=["default"])], "abd", id="unless it names others"),
        pytest.param(APART, [hermit("c", namespaceSelector={})], "abd", id="or selects them"),
        pytest.param(TOGETHER, [], "abcd", id="the first of a group goes anywhere"),
        pytest.param(TOGETHER, [replica("two", "c")], "c", id="the second follows"),
        pytest.param(spread(), [replica("two", "c")], "abd", id="spread"),
        pytest.param(spread(), [replica("two", "c", patch=DYING)], "abcd", id="spread ignores dying pods"),
        pytest.param(spread(), [replica(n, n) for n in "bcd"], "abcd", id="an even spread"),
        pytest.param(spread(min_domains=4), [replica(n, n) for n in "bcd"], "", id="too few domains"),
    ],
)
def test_a_placeholder_is_filtered_as_its_future_pod(rules, others, wanted):
    fixture = Fixture(replica("old", "a"), *others)
    fixture.cluster.namespaces.put(objects.encoded({"metadata": objects.metadata("default")}))
    pending = fixture.put(placeholder(hold(rules=rules, source="unlisted"), ""))

    assert (fixture.allowed(pending), fixture.plugin.restriction(pending).may_preempt) == (wanted, False)


def test_a_placeholder_is_kept_off_its_source():
    assert Fixture(replica("old", "a")).allowed(placeholder(hold(), "")) == "bcd"


def test_a_forged_claim_keeps_nobody_off_a_node():
    held = placeholder(hold(claimant="default/new", claimant_uid="uid-new"))
    fixture = Fixture(held)
    fixture.node("b", fenced())
    fixture.cluster.pods.remove(f"{OWN}/hold-job", held["metadata"]["uid"])
    term = {"topologyKey": "zone", "labelSelector": {}}
    fixture.put(replica("forged", claim=claim(), patch={"spec": {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}}))

    assert fixture.allowed(objects.pod_document("bystander")) == "acd"


def test_a_bind_under_way_counts_until_it_fails():
    fixture = Fixture(replica("old", "a"))
    first, second = (fixture.put(placeholder(hold(rules=APART, **more), "")) for more in (OTHER, {}))

    fixture.plugin.assume(first, "c")
    assert fixture.allowed(second) == "bd"
    fixture.plugin.forget(first)
    assert fixture.allowed(second) == "bcd"


@pytest.mark.parametrize("rules", [APART, spread()], ids=["anti-affinity", "spread"])
def test_reserved_room_is_protected_from_all_but_higher_priority(rules):
    fixture = Fixture(replica("old", "a"), placeholder(hold(rules=rules), "c"))

    assert fixture.allowed(replica("peer", controller="other")) == "abd"
    assert fixture.allowed(replica("boss", controller="other", patch={"spec": {"priority": 1}})) == "abcd"
    assert fixture.allowed(objects.pod_document("unrelated")) == "abcd"
