"""Shared and limited verdicts against the plain model."""

import random

from berth_core import podspec
from berth_core.ledger import shared_verdicts
from berth_core.ledger.shared_verdicts import TOO_COSTLY
from berth_core.numa import admission, encoding, shape, topology
from berth_core.numa.admission import Admission
from tests.support import costly, verdicts
from tests.support.extender import stored
from tests.support.ledger import LedgerFeed
from tests.support.objects import encoded


def shape_of(spec):
    return shape.of(podspec.from_document(spec))


def test_a_machines_essentials_give_its_verdict():
    cases, rng, reduced = verdicts.load(), random.Random(0), 0
    for case in cases:
        machine = topology.decode(encoded(case.topology)).machine
        for wanted in (shape_of(case.spec), shape_of(rng.choice(cases).spec)):
            assert shared_verdicts.admit(machine, wanted) == admission.admit(machine, wanted), (machine, wanted)
            reduced += shared_verdicts.essentials(machine, wanted) != machine
    assert reduced > len(cases)


def test_like_machines_whose_memory_differs_are_judged_once(monkeypatch):
    wanted, runs, admit = shape_of(costly.gpu_spec()), [], admission.admit
    monkeypatch.setattr(admission, "admit", lambda *given: runs.append(given) or admit(*given))
    machines = [costly.gpu_machine(number, 7, busy=False) for number in range(50)]

    assert [shared_verdicts.admit(machine, wanted).before for machine in machines] == machines
    assert len(runs) == 1


def test_a_pod_past_the_limit_is_refused_and_uses_it_up_only_once(monkeypatch):
    wanted, runs, admit = shape_of(costly.long_spec()), [], admission.admit
    assert isinstance(shared_verdicts.admit(costly.gpu_machine(0, 2), wanted), Admission)
    monkeypatch.setattr(admission, "admit", lambda *given: runs.append(given) or admit(*given))

    assert {shared_verdicts.admit(costly.gpu_machine(number), wanted) for number in range(5)} == {TOO_COSTLY}
    assert len(runs) == 1


def test_a_node_whose_assumed_pods_pass_the_limit_takes_no_pinned_pod_until_they_are_gone():
    feed, small = LedgerFeed(), shape_of({"containers": [costly.container("app", 1, "1Gi")]})
    feed.samples.put(encoded(stored(encoding.encode("n1", costly.gpu_machine(0), []))))
    feed.place("long", 2, **costly.long_spec(3001))

    assert feed.ledger.nodes["n1"].forecast().verdict(small) is TOO_COSTLY
    feed.delete("long")
    assert isinstance(feed.ledger.nodes["n1"].forecast().verdict(small), Admission)
