"""What `berth rollout` refuses, and where `undo` leads."""

import pytest

from berth_cli.uniteddeployment import rollouts
from berth_core.apis.uniteddeployment import records
from berth_core.apis.uniteddeployment.patches import PatchHistory
from berth_core.errors import BerthError
from berth_core.kube import mergepatch
from berth_core.objects.records import from_document
from tests.support.united import manifest, pod_template, subset


def document(image, **patch):
    return manifest(1, [subset("a")], workload={"template": pod_template(image=image)}, patch=patch)


def united(image="app:2", **patch):
    return from_document(records.decode_united, document(image, metadata={"generation": 2}, **patch))


HISTORY = [rollouts.Entry(n, f"web-{n}", "", document(f"app:{n}")["spec"]["template"]) for n in (1, 2)]


@pytest.mark.parametrize(("image", "number", "lands_on"), [("app:2", 0, 1), ("refused", 0, 2), ("refused", 1, 1)])
def test_undo_returns_to_the_newest_revision_that_differs_or_to_the_one_named(image, number, lands_on):
    said, patch = rollouts.undo(united(image), HISTORY, number)

    assert said == f"rolled back to revision {lands_on}"
    assert mergepatch.apply(document(image), patch)["spec"] == document(f"app:{lands_on}")["spec"]


GOOD, BAD = ({"metadata": {"labels": {"tier": tier}}} for tier in ("good", "bad"))


@pytest.mark.parametrize(
    ("newest", "image", "restored"),
    [
        (PatchHistory({"a": BAD}, previous={"a": None}), "app:2", None),
        (PatchHistory({"a": GOOD}, previous={"a": None}), "app:2", GOOD),
        (PatchHistory({"a": BAD}), "app:1", GOOD),
    ],
    ids=["a patch alone", "a patch that was refused", "a template with its patch"],
)
def test_undo_takes_back_the_last_change_of_a_patch(newest, image, restored):
    spec = {"topology": {"subsets": [subset("a", patch=BAD), subset("new", patch=BAD)]}}
    entries = [HISTORY[0]._replace(patches=PatchHistory({"a": GOOD})), HISTORY[1]._replace(patches=newest)]

    _, patch = rollouts.undo(united(spec=spec), entries, 0)

    undone = mergepatch.apply(document("app:2", spec=spec), patch)["spec"]
    assert undone["template"] == document(image)["spec"]["template"]
    assert [each.get("patch") for each in undone["topology"]["subsets"]] == [restored, BAD]


def test_undo_to_the_present_revision_changes_nothing():
    assert rollouts.undo(united(), HISTORY, 2)[1] is None


@pytest.mark.parametrize(
    ("verb", "paused", "words"),
    [
        (lambda ud: rollouts.undo(ud, HISTORY, 7), False, "no revision 7"),
        (lambda ud: rollouts.undo(ud, HISTORY[1:], 0), False, "no earlier revision"),
        (lambda ud: rollouts.undo(ud, HISTORY, 0), True, "resume` first"),
        (lambda ud: rollouts.restart(ud, 0), True, "resume` first"),
        (rollouts.pause, True, "already paused"),
        (rollouts.resume, False, "not paused"),
    ],
)
def test_it_refuses_what_kubectl_refuses(verb, paused, words):
    with pytest.raises(BerthError, match=words):
        verb(united(spec={"paused": paused}))


def test_a_verdict_on_an_older_spec_is_not_believed():
    stale = {"observedGeneration": 1, "conditions": [{"type": "Stalled", "status": "True"}]}

    assert rollouts.progress(united(status=stale))[0] is False
