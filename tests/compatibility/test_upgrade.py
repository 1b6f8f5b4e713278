"""Today's operator and extender take over a cluster that a pinned release left in mid-work.

The tests see only processes and the API, and spell every key out. Of a surge they ask only what its user sees, so
an operator may give a detached pod back, discard a replacement that was never Ready, and begin the move again.
"""

import json
from collections import Counter

import pytest

from tests.compatibility.releases import RELEASES
from tests.compatibility.restore import key
from tests.compatibility.upgrade import everywhere, is_ready, uid, upgraded
from tests.support.waiting import wait_until

SURGING = ("mail", "chat", "feed", "cache")
"""The apps with a surge under way."""
RESERVING = ("held", "defrag")
"""The namespaces whose moves have placeholders."""
DELETED = {"v1": Counter(api=1, small=1, medium=1)}
DELETED["v2"] = DELETED["v1"] + Counter(mail=1, chat=1, feed=2, cache=1, cart=2) + Counter(["low-1", "low-2"])
CREATED = {"v1": Counter(api=1, small=1, medium=1, placeholder=1, web=1, db=2, shop=1)}
CREATED["v2"] = CREATED["v1"] + Counter(mail=1, chat=1, feed=2, cache=1, cart=1)
PLANS = {"v1": {"defrag": 2}, "v2": {"defrag": 2, "repack": 1}}
"""By namespace, the number of moves in its defragmentation plan."""

# pytest groups tests by the index of a parameter, so these share a control plane only as the start of RELEASES.
since_v2 = pytest.mark.parametrize("upgrade", RELEASES[: RELEASES.index("v2") + 1], indirect=True)


def annotations(document):
    return document["metadata"].get("annotations", {})


def namespace_of(document):
    return document["metadata"]["namespace"]


def app_of(pod):
    return pod["metadata"]["labels"].get("app", "placeholder")


def apps(pods):
    """How many different pods each app has among these."""
    return Counter({uid(pod): app_of(pod) for pod in pods}.values())


def that_matter(pods):
    """The pods' states, less those of nomination pods, which never run, and of a surging app's unready pods."""
    running = (pod for pod in pods if "berth.dev/nomination" not in pod["metadata"]["labels"])
    return [pod for pod in running if app_of(pod) not in SURGING or is_ready(pod)]


def reserving_jobs(upgrade):
    return [job for job in upgrade.before("PodMigrationJob") if job["spec"]["podRef"]["namespace"] in RESERVING]


def named(documents, name):
    (found,) = (each for each in documents if key(each) == name)
    return found


def includes(whole, part):
    """Whether `whole` is `part`, perhaps with more keys."""
    if isinstance(whole, dict) and isinstance(part, dict):
        return all(name in whole and includes(whole[name], value) for name, value in part.items())
    return whole == part


@pytest.fixture(scope="module", params=RELEASES)
def upgrade(request):
    with upgraded(request.param) as result:
        yield result


def test_no_pod_is_deleted_but_those_being_moved_or_preempted(upgrade):
    kept = {uid(pod) for pod in everywhere(upgrade.kube, "Pod") if "deletionTimestamp" not in pod["metadata"]}

    gone = [pod for pod in that_matter(upgrade.pods) if namespace_of(pod) != "default" and uid(pod) not in kept]

    assert apps(gone) == DELETED[upgrade.release]
    assert {job["spec"]["podRef"]["uid"] for job in reserving_jobs(upgrade)} <= set(map(uid, gone))


def test_no_pod_is_created_but_replacements_and_the_replicas_asked_for(upgrade):
    old = set(map(uid, that_matter(upgrade.before("Pod"))))

    assert apps(pod for pod in that_matter(upgrade.pods) if uid(pod) not in old) == CREATED[upgrade.release]


def test_nothing_is_left_over(upgrade):
    def leftovers():
        for node in upgrade.kube.list("Node"):
            taints = {taint["key"] for taint in node["spec"].get("taints", ())} - {"node.kubernetes.io/unschedulable"}
            yield from ((key(node), taint) for taint in taints)
        for pod in everywhere(upgrade.kube, "Pod"):
            owners = {each["kind"] for each in pod["metadata"].get("ownerReferences", ())}
            marks = {*pod["metadata"]["labels"], *annotations(pod), *owners}
            temporary = {"berth.dev/placeholder", "berth.dev/detached", "berth.dev/surge", "Deployment"}
            temporary |= {"berth.dev/nomination", "berth.dev/replacement"}
            yield from ((key(pod), mark) for mark in marks & temporary)
            yield from [(key(pod), "is not Ready")] * (not is_ready(pod))

    wait_until(lambda: list(leftovers()), "the leftovers", equals=[])


@since_v2
@pytest.mark.parametrize(("app", "replicas"), [("mail", 1), ("chat", 1), ("cache", 1), ("feed", 3), ("cart", 3)])
def test_a_surge_or_a_failback_never_leaves_fewer_pods_ready(upgrade, app, replicas):
    ready = {uid(pod): is_ready(pod) for pod in upgrade.before("Pod") if app_of(pod) == app}
    counts = []
    for event, pod in upgrade.pod_events:
        if app_of(pod) == app:
            ready[uid(pod)] = event != "DELETED" and is_ready(pod)
            counts.append(sum(ready.values()))

    assert (min(counts), counts[-1]) == (replicas, replicas)


@since_v2
def test_a_users_job_that_was_surging_succeeds_and_names_the_replacement(upgrade):
    status = upgrade.kube.get("PodMigrationJob", "vacating-job-0")["status"]
    (pod,) = upgrade.kube.list("Pod", namespace="vacating")

    assert (status["phase"], status["podRef"]["uid"], status["nodeName"]) == ("Succeeded", uid(pod), "vacating-b")


@since_v2
@pytest.mark.parametrize(("kind", "name"), [("WorkloadSpread", "spread/feed"), ("UnitedDeployment", "failback/cart")])
def test_a_failback_is_reported_as_over(upgrade, kind, name):
    def progress(document):
        preferred = document["status"]["subsetStatuses"][0]
        return preferred.get("readyReplicas", 0), sorted(
            preferred.get("failback", {}).keys() & {"steppedAt", "retryAt"}
        )

    assert progress(named(upgrade.before(kind), name)) == (0, ["steppedAt"])
    wait_until(lambda: progress(upgrade.kube.get(kind, name)), equals=(2, []))


@since_v2
def test_a_spread_places_and_marks_its_pods_as_released(upgrade):
    def placed(pods):
        return [
            (
                pod["metadata"]["labels"],
                [annotations(pod)[name] for name in ("apps.kruise.io/matched-workloadspread", "berth.dev/released")],
                pod["spec"]["affinity"],
            )
            for pod in pods
            if pod["spec"].get("nodeName") == "spot-1"
        ]

    assert placed(everywhere(upgrade.kube, "Pod")) == placed(upgrade.before("Pod")) * 2 != []


@since_v2
def test_the_preemptor_gets_the_room_of_the_victims_that_it_named(upgrade):
    before, after = named(upgrade.before("Pod"), "preempt/urgent"), upgrade.kube.get("Pod", "preempt/urgent")
    victims = [uid(named(upgrade.before("Pod"), f"preempt/low-{number}")) for number in (1, 2)]

    assert sorted(annotations(before)["berth.dev/preemption-victims"].split(",")) == sorted(victims)
    assert (uid(after), after["spec"]["nodeName"]) == (uid(before), "preempt-a")
    wait_until(lambda: upgrade.cluster.metrics().value("berth_preemptions_total", outcome="Placed"), equals=1)


@since_v2
def test_a_paused_rollout_stays_paused(upgrade):
    before = named(upgrade.before("UnitedDeployment"), "paused/store")["status"]["rollout"]

    assert before["paused"]
    assert upgrade.kube.get("UnitedDeployment", "paused/store")["status"]["rollout"] == before


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "ReplicaSet", "ControllerRevision"])
def test_no_workload_or_revision_is_added_or_rewritten(upgrade, kind):
    def contents(documents):
        return {
            (key(each), uid(each)): (
                each["metadata"].get("labels"),
                each.get("data") or each["spec"] | {"replicas": None},
            )
            for each in documents
        }

    assert contents(everywhere(upgrade.kube, kind)) == contents(upgrade.before(kind)) != {}


def test_a_subset_that_failed_over_stays_skipped(upgrade):
    def skip(united):
        small = united["status"]["subsetStatuses"][0]
        return small["name"], small["skipCause"], small["skippedUntil"], small["conditions"]

    before = named(upgrade.before("UnitedDeployment"), "united/shop")

    assert skip(upgrade.kube.get("UnitedDeployment", "united/shop")) == skip(before)


def test_each_move_ends_in_the_room_held_for_it_without_a_second_admission(upgrade):
    assert len(reserving_jobs(upgrade)) == 3
    for before in reserving_jobs(upgrade):
        job, namespace = upgrade.kube.get("PodMigrationJob", key(before)), before["spec"]["podRef"]["namespace"]
        assert job["status"]["phase"] == "Succeeded", job["status"]
        assert annotations(job)["berth.dev/admission"] == annotations(before)["berth.dev/admission"]
        assert job["status"]["conditions"][0] == before["status"]["conditions"][0]
        replacement = upgrade.kube.get("Pod", f"{namespace}/{job['status']['podRef']['name']}")
        assert replacement["spec"]["nodeName"] == f"{namespace}-b"


def test_each_plan_places_its_waiting_pod(upgrade):
    for namespace, moves in PLANS[upgrade.release].items():
        check_the_plan(upgrade, namespace, moves)


def check_the_plan(upgrade, namespace, moves):
    pod, node = f"{namespace}/large", f"{namespace}-a"

    def outcomes():
        jobs = upgrade.kube.list("PodMigrationJob", labels="berth.dev/defrag-plan")
        ours = (job for job in jobs if job["spec"]["podRef"]["namespace"] == namespace)
        return [annotations(job)["berth.dev/defrag-outcome"] for job in ours]

    wait_until(outcomes, equals=[f"Placed: pod {pod} is bound to {node}"] * moves)

    before, after = named(upgrade.before("Pod"), pod), upgrade.kube.get("Pod", pod)
    assert (uid(after), after["spec"]["nodeName"]) == (uid(before), node)
    assert after["spec"]["tolerations"] == before["spec"]["tolerations"]
    assert annotations(after)["berth.dev/topology-version"].isdecimal()


def test_room_is_handed_over_with_the_released_claim_taint_and_toleration(upgrade):
    job = upgrade.kube.get("PodMigrationJob", "held-job-0")
    replacement = upgrade.kube.get("Pod", f"held/{job['status']['podRef']['name']}")
    taint = {"key": "berth.dev/reserved", "value": uid(job), "effect": "NoSchedule"}

    claim = f'{{"jobUid":"{uid(job)}","source":"held-a","target":"held-b","patience":120.0}}'
    assert annotations(replacement)["berth.dev/claim"] == claim
    assert taint | {"operator": "Equal"} in replacement["spec"]["tolerations"]
    assert [taint] in [node["spec"].get("taints") for node in upgrade.nodes if key(node) == "held-b"]


def test_the_command_line_forecasts_with_the_settings_that_the_released_operator_published(upgrade):
    drain, defrag = upgrade.forecasts.drain, upgrade.forecasts.defrag

    assert "from ConfigMap default/berth-migration" in drain.stdout + drain.stderr
    assert defrag.stdout + defrag.stderr == "no pod is unschedulable\n"


@since_v2
def test_a_default_that_the_released_operator_published_as_written_down_still_limits_the_forecast(upgrade):
    """That operator's drains obey `maxMigratingPerNode: 2` only if it is written down."""

    def largest_wave(done):
        return max(
            Counter(each["wave"] for each in json.loads(done.stdout)["pods"] if each["action"] == "move").values()
        )

    assert largest_wave(upgrade.forecasts.drain) > largest_wave(upgrade.forecasts.strict_drain) == 2


def test_settings_are_published_in_the_released_config_maps(upgrade):
    def contents(document):
        return {"labels": document["metadata"]["labels"]} | {k: json.loads(v) for k, v in document["data"].items()}

    released = {key(each): contents(each) for each in upgrade.before("ConfigMap")}
    today = {key(each): contents(each) for each in upgrade.kube.list("ConfigMap", labels="berth.dev/settings")}

    assert sorted(released) == ["default/berth-defrag", "default/berth-migration"]
    assert includes(today, released), today


def test_the_operator_takes_over_the_released_lease(upgrade):
    (lease,) = upgrade.kube.list("Lease")

    assert (key(lease), lease["spec"]["leaseTransitions"]) == ("default/berth-operator", 1)


@pytest.mark.parametrize("kinds", [("UnitedDeployment", "WorkloadSpread"), ("PodMigrationJob",)], ids="-".join)
def test_berth_writes_under_its_released_name_and_adds_no_finalizer(upgrade, kinds):
    found = [each["metadata"] for kind in kinds for each in everywhere(upgrade.kube, kind)]

    managers = {entry["manager"] for metadata in found for entry in metadata["managedFields"]}

    assert managers - {"python-httpx"} == {"berth"}
    assert [metadata.get("finalizers") for metadata in found] == [None] * len(found)
    assert len(found) >= 3


def test_the_moves_are_counted_under_the_released_label_values(upgrade):
    counted = [
        *(("operator", "berth_reservation_steps_total", {"step": step}) for step in ("create", "store", "entitle")),
        *(("operator", "berth_reservation_steps_total", {"step": step}) for step in ("fence", "vacate", "lift")),
        ("operator", "berth_migration_evictions_total", {"policy": "Eviction", "outcome": "accepted"}),
        ("operator", "berth_migration_jobs_finished_total", {"phase": "Succeeded"}),
        ("operator", "berth_defrag_plans_finished_total", {"outcome": "Placed"}),
        ("operator", "berth_queue_runs_total", {"queue": "uniteddeployment", "outcome": "success"}),
        ("operator", "berth_dispatcher_writes_total", {"verb": "evict", "outcome": "done"}),
        ("extender", "berth_dispatcher_writes_total", {"verb": "bind", "outcome": "done"}),
        ("extender", "berth_extender_binds_total", {"outcome": "bound"}),
    ]

    def missing():
        scraped = {role: upgrade.cluster.metrics(role) for role in ("operator", "extender")}
        return [(name, labels) for role, name, labels in counted if not scraped[role].value(name, **labels)]

    wait_until(missing, equals=[], timeout=10)
