"""Wherever `kubectl drain` empties a node, so does `berth drain` with the same flags, and no workload is worse off.

The operator has the chart's rights and the default settings. Every case is drained by both tools, several at once.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest

from berth_core.kube.resources import PODS
from tests.support import drain_cases, patch_day
from tests.support.drain_cases import CASES, Site
from tests.support.migrations import is_available
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]
AT_ONCE = 8


class Drained(NamedTuple):
    exit_code: int
    output: str
    left: list[str]
    fewest_ready: int


def serving(pods, node):
    return {name for name, pod in pods.items() if is_available(pod) and pod["spec"]["nodeName"] == node}


def drain(cluster, name, tool):
    case, site = CASES[name], Site(cluster, f"{name}-{tool}")
    meanwhile = case.build(site)
    with site.kube.record(PODS) as seen:
        at_first = len(seen.events)
        process = site.start(tool, *case.flags, "--timeout=280s", *case.berth_flags * (tool == "berth"))
        try:
            if meanwhile:
                meanwhile(tool)
        finally:
            exit_code, output = drain_cases.finish(process)
        left = site.on(site.source)
        wait_until(lambda: serving(list(seen.snapshots())[-1], site.source) <= set(left), "the recording to catch up")
    ready = [patch_day.ready_by_app(pods.values())["app"] for pods in seen.snapshots()]
    return Drained(exit_code, output, left, min(ready[at_first - 1 :]))


@pytest.fixture(scope="module")
def drains(request, start_cluster):
    cluster = start_cluster()
    drain_cases.install_owner_kinds(cluster)
    selected = {item.callspec.params["name"] for item in request.session.items if item.module is request.module}
    with ThreadPoolExecutor(AT_ONCE) as pool:
        yield {
            (name, tool): pool.submit(drain, cluster, name, tool)
            for name in CASES
            if name in selected
            for tool in ("berth", "kubectl")
        }


@pytest.mark.parametrize("name", CASES)
def test_berth_finishes_wherever_kubectl_does_and_no_workload_is_shorter(drains, name):
    case, berth, kubectl = CASES[name], drains[name, "berth"].result(), drains[name, "kubectl"].result()

    assert (kubectl.exit_code, kubectl.left) == (0, []), kubectl.output
    assert (berth.exit_code, bool(berth.left)) == (int(case.stays), case.stays), berth.output
    assert berth.fewest_ready >= kubectl.fewest_ready + case.stays, berth.output
    assert case.says in berth.output, berth.output
