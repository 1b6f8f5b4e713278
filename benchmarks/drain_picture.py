"""Draws the README's picture from a real drain of the demo's workloads on the sandbox: `make picture`."""

import itertools
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from matplotlib import patches, pyplot

from berth_core.kube.resources import PODS
from berth_core.objects.records import Document
from berth_sandbox.manifests import EXAMPLES
from tests.support import patch_day
from tests.support.cluster import Cluster
from tests.support.migrations import DELETE_AFTER, READY_AFTER, is_available
from tests.support.waiting import wait_until

_ARGUMENTS = ("unpatched-1", "unpatched-2", "--delete-emptydir-data")
_WORKLOADS = {
    "shop": "Deployment shop: one replica",
    "login": "Deployment login: two replicas, and a budget that allows no eviction",
    "db": "StatefulSet db: two replicas, which cannot run twice",
}
_COLOURS = {"starting": "#e9b44c", "Ready": "#2a9d6f", "stopping": "#b8bec6"}

Sample = tuple[float, list[Document]]
"""Seconds since the command began, and the pods that existed then."""


def record() -> list[Sample]:
    """Drain two of three nodes, on which a pod takes 3 s to turn Ready and 2 s to stop."""
    with Cluster() as cluster, ThreadPoolExecutor() as threads:
        cluster.start()
        kube = cluster.new_namespace("demo-drain")
        cluster.kubectl("apply", "-f", EXAMPLES / "drain/1-cluster.yaml", "-f", EXAMPLES / "drain/2-workloads.yaml")
        wait_until(lambda: sum(map(is_available, kube.list(PODS))), equals=5)
        cluster.kubectl("apply", "-f", EXAMPLES / "drain/3-new-node.yaml")
        cluster.kubectl("annotate", "nodes", "--all", "--overwrite", f"{READY_AFTER}=3", f"{DELETE_AFTER}=2")
        cluster.kubectl("wait", "node/patched", "--for=condition=Ready")
        began, samples = time.monotonic(), []
        drain = threads.submit(patch_day.run, cluster, patch_day.drain_command("berth", *_ARGUMENTS))
        while not drain.done():
            samples.append((time.monotonic() - began, kube.list(PODS)))
            time.sleep(0.1)
        samples.append((time.monotonic() - began, kube.list(PODS)))
    print(drain.result().stdout)
    drain.result().check_returncode()
    return samples


def _state(pod: Document) -> str:
    return "Ready" if is_available(pod) else "stopping" if "deletionTimestamp" in pod["metadata"] else "starting"


def _lives(samples: list[Sample], app: str) -> list[tuple[str, list[tuple[str, float, float]]]]:
    """For each pod of a workload, oldest first: its node, and each of its states with the start and the end."""
    nodes: dict[str, str] = {}
    spans: dict[str, list[tuple[str, float, float]]] = {}
    for (start, pods), (end, _) in itertools.pairwise([*samples, (samples[-1][0] + 1, [])]):
        for pod in (each for each in pods if each["metadata"]["labels"]["app"] == app):
            uid = pod["metadata"]["uid"]
            nodes[uid] = pod["spec"].get("nodeName", "no node")
            life = spans.setdefault(uid, [])
            since = life.pop()[1] if life and life[-1][0] == _state(pod) else start
            life.append((_state(pod), since, end))
    return [(nodes[uid], life) for uid, life in spans.items()]


def draw(samples: list[Sample], files: list[Path]) -> None:
    lives = {app: _lives(samples, app) for app in _WORKLOADS}
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "berth", "font.size": 10})
    heights = [len(each) for each in lives.values()]
    chart, panels = pyplot.subplots(
        len(lives), sharex=True, height_ratios=heights, figsize=(9, 4.6), layout="constrained"
    )
    for axes, (app, pods) in zip(panels, lives.items(), strict=True):
        for row, (_, life) in enumerate(pods):
            for state, start, end in life:
                axes.barh(row, end - start, left=start, height=0.7, color=_COLOURS[state])
        axes.set_yticks(range(len(pods)), [f"pod on {node}" for node, _ in pods])
        axes.set_title(_WORKLOADS[app], loc="left", fontsize=10, fontweight="bold")
        axes.set_ylim(len(pods) - 0.5, -0.5)
        axes.margins(x=0)
        axes.spines[:].set_visible(False)
        axes.tick_params(left=False, bottom=axes is panels[-1])
    panels[-1].set_xlabel("seconds")
    chart.suptitle(" ".join(("$ berth drain", *_ARGUMENTS)), family="monospace")
    legend = [patches.Patch(color=colour, label=state) for state, colour in _COLOURS.items()]
    chart.legend(handles=legend, loc="outside lower center", ncols=len(legend), frameon=False)
    for file in files:
        chart.savefig(file, metadata={"Date": None, "Creator": None} if file.suffix == ".svg" else None)


if __name__ == "__main__":
    draw(record(), [Path(each) for each in sys.argv[1:]])
