"""Small, full clusters from a seed, each forecast and then drained on a real control plane.

A cluster is a pool of nodes with namespaces of its own. Its pods select that pool, so many can share a control plane.
"""

import json
import multiprocessing
import os
import random
import tempfile
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from berth_core.objects import quantity
from tests.support.migrations import is_available
from tests.support.waiting import wait_until

HOSTNAME, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
FULLNESS = 0.70, 0.95
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_KINDS = ("plain",) * 4 + ("apart", "apart-by-zone", "spread", "spread", "zonal", "local", "follower", "recreate")
_FILLER = 250


class Workload(NamedTuple):
    name: str
    kind: str
    replicas: int
    cpu: int
    memory: int
    """In Mi."""
    limited: bool
    """It is in the namespace with the quota."""
    budget: bool


@dataclass(frozen=True)
class Layout:
    name: str
    nodes: dict[str, tuple[str, int]]
    """The zone and the millicores of each."""
    workloads: list[Workload]
    spare_quota: int
    drained: list[str]
    force: bool

    @property
    def capacity(self):
        return sum(cpu for _, cpu in self.nodes.values())


class Trial(NamedTuple):
    """What the dry run said of one cluster, and what the drain did."""

    seed: int
    fullness: float
    said_yes: bool
    finished: bool
    output: str


def layout(seed):
    dice, name = random.Random(seed), f"seed{seed}"
    count = dice.randint(7, 10)
    zones = "abc"[: dice.randint(2, count // 3)]
    nodes = {f"{name}-{n}": (zones[n % len(zones)], dice.choice((4000, 4000, 6000))) for n in range(count)}
    # More often at the low end, where the answer is in doubt: hardly any drain of a small pool finishes at 90%.
    left = dice.triangular(*FULLNESS, FULLNESS[0]) * sum(cpu for _, cpu in nodes.values())
    workloads = []
    for n in range(40):
        kind, cpu = dice.choice(_KINDS) if n else "plain", dice.choice((500, 1000, 1000, 1000, 1500, 2000))
        most = {"apart": len(nodes), "apart-by-zone": len(zones), "follower": 2, "local": 3}.get(kind, 4)
        replicas = dice.randint(1 if kind == "plain" and n else 2, most)
        if replicas * cpu <= left:
            left -= replicas * cpu
            memory = dice.choice((512, 1024, 4096))
            workloads.append(
                Workload(f"{kind}-{n}", kind, replicas, cpu, memory, dice.random() < 0.3, dice.random() < 0.4)
            )
    drained = dice.sample(sorted(nodes), dice.choice((1, 1, 1, 1, 1, 2)))
    return Layout(name, nodes, workloads, dice.choice((0, 500, 2000, 8000)), drained, dice.random() < 0.2)


def try_all(cluster, seeds, *, side_by_side, patience):
    """The `Trial` of each seed, as it ends. `patience` is the drains' own, in seconds."""
    context = multiprocessing.get_context("forkserver")  # Python would otherwise spend most of the time importing
    context.set_forkserver_preload(["berth_cli.main", "berth_cli.commands.drain", __name__])

    def berth(*arguments):
        with tempfile.TemporaryDirectory() as folder:
            command = context.Process(target=_berth, args=(str(cluster.kubeconfig), folder, arguments))
            command.start()
            command.join()
            # Not `command.exitcode`, which is 255 if another thread's `start` polls the process as it ends.
            code, out, err = ((Path(folder) / name).read_text() for name in ("code", "out", "err"))
            return int(code), out, err

    def trial(seed):
        with _Built(cluster, layout(seed)) as built:
            flags = [*built.layout.drained, *["--force"] * built.layout.force, "--patience", f"{patience}s"]
            said, forecast, errors = berth("drain", *flags, "--dry-run", "-o", "json")
            assert json.loads(forecast or "{}").get("wouldSucceed") == (said == 0), errors
            code, *progress = berth("drain", *flags, "--timeout", f"{10 * patience}s")
            assert "Traceback" not in progress[1], progress[1]
            return Trial(seed, built.fullness, said == 0, code == 0, "\n".join((forecast, *progress)))

    with ThreadPoolExecutor(side_by_side) as threads:
        try:
            yield from (each.result() for each in as_completed([threads.submit(trial, seed) for seed in seeds]))
        finally:
            threads.shutdown(cancel_futures=True)


def _berth(kubeconfig, folder, arguments):
    from berth_cli import main

    os.environ["KUBECONFIG"] = kubeconfig
    for number, name in ((1, "out"), (2, "err")):
        os.dup2(os.open(Path(folder) / name, os.O_WRONLY | os.O_CREAT), number)
    code = 1
    try:
        main.application(arguments[0])(list(arguments))
    except SystemExit as ended:
        code = ended.code or 0
    finally:
        (Path(folder) / "code").write_text(str(code))


class _Built:
    """A layout on the control plane, with every pod Ready. The real scheduler has placed them."""

    def __init__(self, cluster, layout):
        self._cluster, self.layout = cluster, layout
        self._spaces = {limited: cluster.new_namespace(f"{layout.name}{'-q' * limited}") for limited in (False, True)}
        self.fullness = 0.0

    def __enter__(self):
        for name, (zone, cpu) in self.layout.nodes.items():
            self._cluster.add_node(name, cpu=f"{cpu}m", memory="16Gi", labels={"pool": self.layout.name, ZONE: zone})
        workloads = self.layout.workloads
        for each in sorted(workloads, key=lambda each: (each.kind == "follower", each.kind != "local", -each.cpu)):
            self._deploy(each)
        running = self._settle({each: each.replicas for each in workloads})
        capacity = self.layout.capacity
        if (short := FULLNESS[0] * capacity - sum(each.cpu * n for each, n in running.items())) > 0:
            self._deploy(filler := Workload("filler", "plain", int(short // _FILLER) + 1, _FILLER, 64, False, False))
            running = self._settle(running | {filler: filler.replicas})
        self.fullness = sum(each.cpu * n for each, n in running.items()) / capacity
        self._protect(running)
        return self

    def __exit__(self, *_):
        for kube in self._spaces.values():
            for kind in ("Deployment", "StatefulSet", "ReplicaSet", "PodDisruptionBudget", "ResourceQuota"):
                kube.delete_all(kind)
            kube.delete_all("Pod", gracePeriodSeconds=0)
            kube.delete_all("PersistentVolumeClaim")
        for kind in ("Node", "PersistentVolume"):
            self._cluster.kube.delete_all(kind, labels=f"pool={self.layout.name}")

    def _deploy(self, workload):
        labels, leader = {"app": workload.name}, self.layout.workloads[0]
        selector = {"matchLabels": labels}
        requests = {"cpu": f"{workload.cpu}m", "memory": f"{workload.memory}Mi"}
        pod = {
            "nodeSelector": {"pool": self.layout.name},
            "containers": [{"name": "app", "image": "app:1", "resources": {"requests": requests}}],
        }
        spec = {
            "replicas": workload.replicas,
            "selector": selector,
            "template": {"metadata": {"labels": labels}, "spec": pod},
        }
        match workload.kind:
            case "apart" | "apart-by-zone":
                term = {"topologyKey": HOSTNAME if workload.kind == "apart" else ZONE, "labelSelector": selector}
                pod["affinity"] = {"podAntiAffinity": {_REQUIRED: [term]}}
            case "spread":
                constraint = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
                pod["topologySpreadConstraints"] = [constraint | {"labelSelector": selector}]
            case "follower":
                term = {"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": leader.name}}}
                pod["affinity"] = {"podAffinity": {_REQUIRED: [term | {"namespaces": [self._kube(leader).namespace]}]}}
            case "recreate":
                spec["strategy"] = {"type": "Recreate"}
            case "zonal" | "local":
                spec |= {"serviceName": workload.name, "podManagementPolicy": "Parallel"} | self._claims(workload)
        self._kube(workload).create({"kind": _kind(workload), "metadata": {"name": workload.name}, "spec": spec})

    def _claims(self, workload):
        kube, dice = self._kube(workload), random.Random(f"{self.layout.name}/{workload.name}")
        common = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
        size = common | {"resources": {"requests": {"storage": "1Gi"}}}
        for n, node in enumerate(dice.sample(sorted(self.layout.nodes), workload.replicas)):
            name, claim = f"{self.layout.name}-{workload.name}-{n}", f"data-{workload.name}-{n}"
            key, value = (ZONE, self.layout.nodes[node][0]) if workload.kind == "zonal" else (HOSTNAME, node)
            terms = [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]
            volume = common | {
                "capacity": {"storage": "1Gi"},
                "csi": {"driver": "disk.example.com", "volumeHandle": name},
                "claimRef": {"namespace": kube.namespace, "name": claim},
                "nodeAffinity": {"required": {"nodeSelectorTerms": terms}},
            }
            metadata = {"name": name, "labels": {"pool": self.layout.name}}
            kube.create({"kind": "PersistentVolume", "metadata": metadata, "spec": volume})
            kube.create(
                {"kind": "PersistentVolumeClaim", "metadata": {"name": claim}, "spec": size | {"volumeName": name}}
            )
        return {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": size}]}

    def _settle(self, wanted):
        """Scale down each workload whose pods do not all fit, and return the replicas of each."""

        def settled():
            pods = [pod for kube in self._spaces.values() for pod in kube.list("Pod")]
            by_app = {each: [p for p in pods if p["metadata"]["labels"]["app"] == each.name] for each in wanted}
            if any(len(by_app[each]) != n for each, n in wanted.items()):
                return False
            if not all(is_available(pod) or _fits_nowhere(pod) for pod in pods):
                return False
            # Those that follow others may only have been tried too early.
            stuck = [each for each in wanted if any(map(_fits_nowhere, by_app[each]))]
            for each in [each for each in stuck if each.kind != "follower"] or stuck:
                wanted[each] -= 1
                self._kube(each).patch(_kind(each), each.name, {"spec": {"replicas": wanted[each]}})
            return not stuck

        wait_until(settled, f"the pods of {self.layout.name} to settle", timeout=300, every=0.5)
        return wanted

    def _protect(self, running):
        kube, used = self._spaces[True], sum(each.cpu * n for each, n in running.items() if each.limited)
        hard = {"requests.cpu": f"{used + self.layout.spare_quota}m"}
        kube.create({"kind": "ResourceQuota", "metadata": {"name": "cpu"}, "spec": {"hard": hard}})
        budgeted = [each for each, n in running.items() if each.budget and n]
        for each in budgeted:
            spec = {"selector": {"matchLabels": {"app": each.name}}, "maxUnavailable": 1}
            self._kube(each).create({"kind": "PodDisruptionBudget", "metadata": {"name": each.name}, "spec": spec})
        for each in budgeted:
            budget = lambda each=each: self._kube(each).get("PodDisruptionBudget", each.name)  # noqa: E731
            wait_until(lambda budget=budget: budget()["status"]["disruptionsAllowed"], timeout=120, every=0.25)
        counted = lambda: quantity.milli(kube.get("ResourceQuota", "cpu")["status"]["used"]["requests.cpu"])  # noqa: E731
        wait_until(counted, equals=used, timeout=120, every=0.25)

    def _kube(self, workload):
        return self._spaces[workload.limited]


def _kind(workload):
    return "StatefulSet" if workload.kind in ("zonal", "local") else "Deployment"


def _fits_nowhere(pod):
    conditions = pod["status"].get("conditions", ())
    refusals = [each.get("message", "") for each in conditions if each.get("reason") == "Unschedulable"]
    return any("nodes are available" in each and "unbound" not in each and "not found" not in each for each in refusals)
