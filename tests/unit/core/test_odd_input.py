"""Parsers on well-formed documents with odd values in them: each gives a result, or the error that it promises."""

import contextlib
import copy
import random

import pytest

from berth_core import podspec
from berth_core.kube import strategic_merge
from berth_core.ledger import samples, shared_verdicts
from berth_core.numa import encoding, shape
from berth_extender.filters import fast_path
from tests.support import costly
from tests.support.objects import encoded

ODD = [
    None,
    True,
    0,
    -1,
    2**63,
    10**30,
    1e308,
    "",
    "-1",
    "9" * 19,
    "1e99",
    "8Ei",
    "²",
    "1,0",
    [],
    {},
    [[]],
    [{}],
    [None],
]
ODD += [{"$patch": "delete"}, [{"$patch": "replace"}], {"$retainKeys": [{}]}, {"$setElementOrder/env": [1]}]
MACHINE = costly.gpu_machine(0, 2)
TEMPLATE = {"finalizers": ["a"], "containers": [{"name": "a", "env": [{"name": "A", "value": "1"}, {"name": "B"}]}]}


def places(document):
    for key in document if isinstance(document, dict) else range(len(document)):
        yield document, key
        if isinstance(document[key], dict | list):
            yield from places(document[key])


def judge(machine, spec):
    wanted = shape.of(spec)
    fast_path.of(machine.layout.outline, wanted).fit(fast_path.counts_of(machine))
    return shared_verdicts.admit(machine, wanted)


def pod(document):
    with contextlib.suppress(ValueError):
        document = podspec.from_document(document)
    return isinstance(document, podspec.PodSpec) and judge(MACHINE, document)


def topology(document):
    machine = samples.decode(encoded(document | {"metadata": {"name": "n1"}})).machine
    return machine and judge(machine, podspec.from_document(costly.long_spec(1, devices=1)))


def patch(document):
    with contextlib.suppress(strategic_merge.PatchError):
        return [strategic_merge.apply(*pair) for pair in ((TEMPLATE, document), (document, TEMPLATE))]
    return None


@pytest.mark.parametrize(
    ("use", "clean"), [(pod, costly.gpu_spec()), (topology, encoding.encode("n1", MACHINE, [])), (patch, TEMPLATE)]
)
def test_an_odd_value_is_used_or_refused(use, clean):
    rng, used = random.Random(0), []
    for _ in range(600):
        document = copy.deepcopy(clean)
        holder, key = rng.choice(list(places(document)))
        holder[key] = rng.choice(ODD)
        used.append(bool(use(document)))

    assert 30 < sum(used) < 570
