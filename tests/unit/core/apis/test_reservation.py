import json

import pytest

from berth_core.apis import reservation
from berth_core.apis.reservation import PodConstraints, Watermark
from berth_core.apis.taints import RESERVED
from berth_core.objects import pods
from berth_core.objects.selectors import LabelSelector
from berth_core.podspec import AffinityTerm
from tests.support import objects
from tests.support.holds import AFTER, OWN, claim, hold, placeholder, replica

GOLDEN_HOLD = """{"jobUid": "job", "victim": "default/old", "victimUid": "uid-old", "source": "a",
  "controllerUid": "rs", "sameName": true, "mark": {"created": 1767225600, "uids": ["uid-old"]},
  "claimant": "default/new", "claimantUid": "uid-new", "patience": 60.0,
  "rules": {"labels": {"app": "web"}, "podAntiAffinity": [{"topologyKey": "zone", "namespaces": [],
    "labelSelector": {"matchLabels": {"app": "web"}, "matchExpressions": []}, "namespaceSelector": null}]}}"""


def read(document):
    return pods.decode(objects.encoded(document))


def annotated(text):
    return read(placeholder(hold(), patch={"metadata": {"annotations": {reservation.RESERVATION: text}}}))


def test_the_stored_formats_do_not_change():
    rules = PodConstraints(
        labels={"app": "web"}, pod_anti_affinity=(AffinityTerm("zone", LabelSelector({"app": "web"})),)
    )
    record = hold(same_name=True, claimant="default/new", claimant_uid="uid-new", rules=rules)

    assert json.loads(reservation.encode(record)) == json.loads(GOLDEN_HOLD)
    assert reservation.reservation_of(annotated(GOLDEN_HOLD), OWN) == record
    assert reservation.encode(claim()) == '{"jobUid":"job","source":"a","target":"b","patience":60.0}'
    assert (reservation.RESERVATION, reservation.CLAIM, RESERVED.key) == (
        "berth.dev/hold",
        "berth.dev/claim",
        "berth.dev/reserved",
    )


def test_a_field_of_a_later_version_is_ignored():
    assert reservation.is_placeholder(annotated('{"later": 1, ' + GOLDEN_HOLD[1:]), OWN)


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"jobUid": 1}', GOLDEN_HOLD.replace('"job"', '"other"')])
def test_a_malformed_or_misplaced_record_is_no_hold(text):
    assert not reservation.is_placeholder(annotated(text), OWN)


def test_a_hold_outside_berths_namespace_is_not_believed():
    assert not reservation.is_placeholder(read(placeholder(hold(), namespace="tenant")), OWN)


@pytest.mark.parametrize(
    ("pod", "wanted"),
    [
        (replica("new", created=AFTER), True),
        (replica("same-second"), True),
        (replica("smaller", cpu="500m"), True),
        (replica("old"), False),
        (replica("older", created="2025-12-31T23:59:59Z"), False),
        (replica("larger", cpu="1001m"), False),
        (replica("stranger", controller="other"), False),
        (replica("claimed", claim=claim(job_uid="other")), False),
        (replica("abroad", patch={"metadata": {"namespace": "tenant"}}), False),
        (replica("dying", patch={"metadata": {"deletionTimestamp": AFTER}}), False),
    ],
    ids=lambda value: value["metadata"]["name"] if isinstance(value, dict) else "",
)
def test_who_may_be_the_replacement(pod, wanted):
    assert hold().qualifies(read(pod), read(placeholder(hold())).spec) is wanted


def test_a_stateful_replacement_has_the_victims_name():
    record, room = hold(same_name=True), read(placeholder(hold())).spec

    assert record.qualifies(read(replica("old", patch={"metadata": {"uid": "second"}})), room)
    assert not record.qualifies(read(replica("new", created=AFTER)), room)


def test_a_mark_precedes_none_of_the_pods_that_it_was_made_from():
    earlier = [read(replica("one")), read(replica("two", created=AFTER)), read(replica("three", created=AFTER))]
    mark = Watermark.after(earlier)

    assert not any(mark.precedes(pod) for pod in earlier)
    assert mark.precedes(read(replica("four", created=AFTER)))
