"""One command takes a whole pool through a patch, in waves."""

import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from berth_cli.migration import wave_marks
from berth_core.kube.resources import NODES, PODS
from berth_sandbox.nodes import records
from tests.support import drain_cases, patch_day
from tests.support.drain_cases import Site, finish
from tests.support.waiting import stays, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]
# It asks the test to patch the node, and exits with the code that the test leaves.
PROGRAM = """#!/bin/sh
cd "$(dirname "$0")" && echo "$1" >>calls && touch "$1.asked"
until [ -s "$1.code" ]; do sleep 0.1; done
code=$(cat "$1.code") && rm "$1.code" && exit "$code"
"""


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster()


class Patcher:
    def __init__(self, folder):
        self.folder, self.path = folder, folder / "patch; me.sh"
        self.path.write_text(PROGRAM)
        self.path.chmod(0o755)

    def next_node(self, process):
        """The next node for which the program runs, or None once the command has ended."""
        wait_until(lambda: any(self.folder.glob("*.asked")) or process.poll() is not None, timeout=240)
        if (asked := min(self.folder.glob("*.asked"), default=None)) is not None:
            asked.unlink()
        return asked and asked.stem

    def exit(self, node, code=0):
        (self.folder / f"{node}.code").write_text(str(code))

    @property
    def calls(self):
        return (self.folder / "calls").read_text().split()


def marks_and_cordons(site):
    nodes = site.kube.list(NODES, labels=f"site={site.name}")
    marked = [
        each for each in nodes if wave_marks.RUN in each["metadata"]["labels"] or each["spec"].get("unschedulable")
    ]
    return [each["metadata"]["name"] for each in marked]


def test_twelve_nodes_at_85_percent_are_replaced_through_an_interruption(cluster, tmp_path):
    site, patcher = Site(cluster, "pool"), Patcher(tmp_path)
    site.kube.delete(NODES, site.source)
    old = [site.node(f"old-{number:02}", cpu="10") for number in range(12)]
    replicas = {f"app{number}": 17 for number in range(3)}  # of 2 CPUs each: 102 of 120
    for app, count in replicas.items():
        template = site.template({"metadata": {"labels": {"app": app}}}, cpu="2")
        spec = {"replicas": count, "selector": {"matchLabels": {"app": app}}, "template": template}
        site.kube.create({"kind": "Deployment", "metadata": {"name": app}, "spec": spec})
    site.settled(51, 51)
    command = patch_day.drain_command("berth", "-l", "site=pool", "--wave-size", "25%", "--exec", patcher.path)
    replaced = []

    def replace_nodes(process, until):
        """The new nodes match the selector too."""
        while (node := patcher.next_node(process)) and len(replaced) < until:
            assert site.on(node) == []
            site.kube.delete(NODES, node)
            site.node(f"new-{len(replaced)}", cpu="10")
            replaced.append(node)
            patcher.exit(node)

    with site.kube.record(PODS) as seen, ThreadPoolExecutor() as readers:
        first = drain_cases.start(cluster, command)
        interrupted = readers.submit(finish, first, 500)
        replace_nodes(first, until=5)
        first.send_signal(signal.SIGINT)
        assert interrupted.result()[0] == 130, interrupted.result()[1]
        for asked in tmp_path.glob("*.asked"):
            asked.unlink()
        second = drain_cases.start(cluster, command)
        resumed = readers.submit(finish, second, 500)
        replace_nodes(second, until=13)
        code, output = resumed.result()

    assert (code, sorted(replaced), marks_and_cordons(site)) == (0, old, []), output
    assert patch_day.shortfalls(seen, replicas) == {}
    assert "no workload was short" in output
    # Eleven nodes have room for all the pods, and ten have not.
    assert re.findall(r"^wave \d+: node pool-old-\d+, as a drain of 2 would not finish", output, re.MULTILINE)
    assert ": nodes " not in output


def test_a_failure_stops_the_run_the_same_command_resumes_it_and_the_next_starts_afresh(cluster, tmp_path):
    site, patcher = Site(cluster, "patch"), Patcher(tmp_path)
    nodes = [site.source, site.node("second"), site.node("third")]
    command = patch_day.drain_command("berth", *nodes, "--exec", patcher.path)

    def set_lost(node, lost):
        annotations = {records.LOST: str(lost).lower(), records.NOTICED_AFTER: "0"}
        site.kube.patch(NODES, node, {"metadata": {"annotations": annotations}})
        wait_until(lambda: wave_marks.read([site.kube.get(NODES, node)])[0].ready, equals=not lost)

    def patch_all(process, codes):
        for code in codes:
            patcher.exit(patcher.next_node(process), code)
        return finish(process)

    code, output = patch_all(drain_cases.start(cluster, command), (0, 3))
    cordoned = [node for node in nodes if site.kube.get(NODES, node)["spec"].get("unschedulable")]
    assert (code, cordoned, "exited with 3" in output) == (1, [nodes[1]], True), output

    set_lost(nodes[0], True)
    resumed = drain_cases.start(cluster, command)
    assert any(f"waiting for node {nodes[0]}" in line for line in resumed.stdout)
    stays(lambda: patcher.calls, equals=nodes[:2], seconds=2)
    set_lost(nodes[0], False)
    code, output = patch_all(resumed, (0, 0))
    assert (code, patcher.calls[2:], marks_and_cordons(site)) == (0, nodes[1:], []), output

    cluster.kubectl("cordon", nodes[2])
    code, output = patch_all(drain_cases.start(cluster, command), (0, 0, 0))
    assert (code, patcher.calls[4:], marks_and_cordons(site)) == (0, nodes, [nodes[2]]), output
