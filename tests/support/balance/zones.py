"""Three zones on a real control plane under the default scheduler, and the events that put them out of balance."""

import json
import subprocess
from collections import Counter
from dataclasses import dataclass

from berth_core.apis.config import descheduler
from berth_core.kube.resources import NODES, PODS
from tests.support import patch_day
from tests.support.balance import optimum
from tests.support.balance.memory import ZONE, prefers, spread
from tests.support.commands import berth
from tests.support.waiting import wait_until

_CYCLES = 6
_APPS = {
    "hard": (6, spread("hard", hard=True, nodeTaintsPolicy="Honor")),
    "soft": (9, spread("soft")),
    "guarded": (6, spread("guarded")),
    "torn": (6, spread("torn") | prefers(ZONE, "a")),
    "plain": (6, {}),
}


@dataclass(frozen=True)
class Outcome:
    moves: int
    fewest: int
    short: dict[str, int]
    unmended: list[str]
    moves_again: int
    """In one more run."""


class Zones:
    """Five Deployments, of which one has a budget that is never open, and one prefers a zone and a spread at once."""

    def __init__(self, cluster, namespace="zones"):
        self.cluster, self.kube = cluster, cluster.new_namespace(namespace)
        self.replicas: dict[str, int] = {}
        self.nodes: dict[str, str] = {}

    def add_node(self, name, cpu=16, **more):
        slow = {"metadata": {"annotations": {"berth.dev/simulated-ready-after": "1"}}}
        self.cluster.add_node(name, cpu=cpu, labels={ZONE: name[0]}, patch=slow | more)
        wait_until(lambda: self.kube.get(NODES, name)["spec"].get("taints") == more.get("spec", {}).get("taints"))
        self.nodes[name] = name[0]

    def deploy(self, app, replicas, spec=None, *, cpu="100m", guarded=False, kind="Deployment"):
        container = {"name": "app", "image": "app:1", "resources": {"requests": {"cpu": cpu}}}
        template = {"metadata": {"labels": {"app": app}}, "spec": {"containers": [container]} | (spec or {})}
        selected = {"selector": {"matchLabels": {"app": app}}}
        body = selected | {"replicas": replicas, "template": template}
        self.kube.create({"kind": kind, "metadata": {"name": app}, "spec": body})
        if guarded:
            budget = selected | {"maxUnavailable": 0}
            self.kube.create({"kind": "PodDisruptionBudget", "metadata": {"name": app}, "spec": budget})
        self.replicas[app] = replicas

    def zone_returns(self):
        for name in ("a1", "a2", "b1"):
            self.add_node(name)
        for app, (replicas, spec) in _APPS.items():
            self.deploy(app, replicas, spec, guarded=app == "guarded")
        self.settle()
        self.add_node("c1")

    def node_joins(self):
        self.add_node("b2")
        self.add_node("c2")

    def scale_down_lopsidedly(self):
        for pod in self.kube.list(PODS, labels="app=soft"):
            cost = {"controller.kubernetes.io/pod-deletion-cost": "-9" if pod["spec"]["nodeName"][0] == "a" else "0"}
            self.kube.patch(PODS, pod["metadata"]["name"], {"metadata": {"annotations": cost}})
        self.replicas["soft"] = 6
        self.kube.patch("Deployment", "soft", {"spec": {"replicas": 6}})
        self.settle()

    def settle(self):
        def is_whole():
            pods = self.kube.list(PODS)
            return patch_day.ready_by_app(pods) == self.replicas and len(pods) == sum(self.replicas.values())

        wait_until(is_whole, timeout=90, every=0.2)

    def placement(self):
        found = {app: Counter() for app in self.replicas}
        for pod in self.kube.list(PODS):
            found[pod["metadata"]["labels"]["app"]][pod["spec"].get("nodeName")] += 1
        return found

    def mend(self, run, unusable=()):
        """Have a tool mend the balance, and then run it once more. `run(zones, again)` is the tool."""
        usable = self.nodes.keys() - set(unusable)
        best = {
            app: optimum.fewest_moves(pods, self.nodes, spreads=app != "plain", usable=usable)
            for app, pods in self.placement().items()
        }
        moves, short = self.watch(lambda: run(self, False))
        unmended = [
            app
            for app, pods in self.placement().items()
            if optimum.faults(pods, self.nodes, spreads=app != "plain", usable=usable) > best[app][0]
        ]
        again, _ = self.watch(lambda: run(self, True))
        return Outcome(moves, sum(count for _, count in best.values()), short, unmended, again)

    def watch(self, act):
        """How many pods the action replaced, and the Deployments that were ever short meanwhile."""
        with self.kube.record(PODS) as seen:
            act()
            self.settle()
            now = {pod["metadata"]["uid"] for pod in self.kube.list(PODS)}
            wait_until(lambda: {pod["metadata"]["uid"] for pod in list(seen.snapshots())[-1].values()}, equals=now)
        ran = {pod["metadata"]["uid"] for _, pod in seen.events if patch_day.ready_by_app([pod])}
        return len(ran - now), patch_day.shortfalls(seen, self.replicas)


def with_berth(zones, _again):
    done = berth(zones.cluster, "rebalance", "--apply", "--wait")
    assert done.returncode == 0, done.stdout + done.stderr


def with_descheduler(program):
    """The descheduler, with the policy that is Berth's default and `nodeFit`. It gets six cycles, and then one."""

    def run(zones, again):
        cluster, policy = zones.cluster, json.loads(json.dumps(descheduler.DEFAULT))
        policy["profiles"][0]["pluginConfig"] += [
            {"name": "DefaultEvictor", "args": {"nodeFit": True}},
            {"name": "RemoveDuplicates"},
            {"name": "RemovePodsViolatingInterPodAntiAffinity"},
        ]
        policy |= {"apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerPolicy"}
        cluster.supervisor.write("policy.json", json.dumps(policy))
        flags = {
            "kubeconfig": cluster.kubeconfig,
            "policy-config-file": "policy.json",
            "bind-address": "127.0.0.1",
            "secure-port": cluster.supervisor.reserve_port(),
            "cert-dir": "descheduler",
        }
        for _ in range(1 if again else _CYCLES):
            argv = [program, *(f"--{name}={value}" for name, value in flags.items())]
            subprocess.run(argv, cwd=cluster.supervisor.folder, capture_output=True, timeout=120, check=True)
            zones.settle()

    return run
