"""Which surge gives its slot to another namespace, and who gets a slot that comes free."""

import pytest
from msgspec import structs

from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.podmigrationjob import jobs
from berth_core.apis.podmigrationjob.intent import Intent, Origin
from berth_core.apis.podmigrationjob.jobs import JobAdmission
from berth_core.apis.podmigrationjob.names import Mode
from berth_operator.moves import sharing
from berth_operator.moves.ordering import Candidate
from berth_operator.moves.rounds import Round, Ruling
from tests.support.objects import encoded, pod

SETTINGS = MigrationSettings(evict_all_bare_pods=True)


def running(namespace, number, origin=Origin.AUTOMATIC, mode=Mode.SURGE_FIRST):
    admission = JobAdmission(f"{namespace}/p{number}", f"uid-{number}", mode, "n1")
    document = jobs.document(f"job-{number}", admission.pod, admission.uid, ttl="30m", intent=Intent(origin))
    return structs.replace(jobs.decode(encoded(document)), admission=admission, phase="Running", created=number)


def waiting(namespace, created=0):
    victim = pod(namespace, node="n1", patch={"metadata": {"namespace": namespace}})
    return Candidate(key=namespace, created=created, mode=Mode.EVICT_DIRECTLY, pod=victim, workload=None)


@pytest.mark.parametrize(
    ("active", "helps", "yields"),
    [
        ([running("hog", 1), running("hog", 2)], True, "job-2"),
        ([running("hog", 1), running("hog", 2)], False, None),
        ([running("hog", 1), running("hog", 2, Origin.MANUAL)], True, "job-1"),
        ([running("hog", 1, Origin.DRAIN), running("hog", 2, mode=Mode.RESERVATION_FIRST)], True, None),
        ([running("hog", 1), running("third", 2)], True, None),
        ([running("other", 1), running("other", 2)], True, None),
    ],
)
def test_only_a_controllers_surge_beyond_its_namespaces_share_yields_and_only_if_that_helps(active, helps, yields):
    admissions, candidates = [job.admission for job in active], [waiting("other")]
    verdicts = Round(SETTINGS, admissions, own_namespace="berth").decide_all(candidates)

    found = sharing.slot_to_take_back(candidates, verdicts, admissions, active, lambda *_: helps)

    assert (found and found[0].key) == yields


def test_a_free_slot_goes_to_the_namespace_that_has_the_fewest():
    this_round = Round(SETTINGS, [running("hog", 1).admission], own_namespace="berth")

    verdicts = this_round.decide_all([waiting("hog", created=9), waiting("other")])

    assert {key: each.ruling for key, each in verdicts.items()} == {"hog": Ruling.WAITING, "other": Ruling.ADMITTED}
