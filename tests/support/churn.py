"""A cluster whose pods come and go, with or without defragmentation, for a test and a benchmark.

It is simulated on the kubelet model, the extender's scoring and the planner, with the default settings.
One step is a minute, and a move ends within its step.
"""

import functools
import random
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
from msgspec import structs

from berth_core.apis import reservation
from berth_core.apis.config.defrag import DefragSettings
from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.taints import DEFRAGMENTING
from berth_core.ledger import samples, shared_verdicts
from berth_core.numa import encoding, holdings, machine, residents, shape
from berth_core.numa.admission import Admission
from berth_core.numa.holdings import Holding
from berth_core.numa.machine import Policies, Policy, Stock, Zone
from berth_core.objects import nodes, pods
from berth_core.objects.pods import Pod
from berth_core.objects.records import Owner
from berth_core.objects.selectors import Toleration
from berth_core.objects.workloads import Workload
from berth_core.scheduling.interpod import Snapshot
from berth_extender import scoring
from berth_operator.makeroom.defrag.eviction_policy import EvictionPolicy
from berth_operator.makeroom.defrag.planner import search
from berth_operator.makeroom.defrag.planner.relocation import PlanningSnapshot
from berth_operator.simulation import cluster, node_snapshot
from berth_operator.simulation.node_snapshot import NodeSnapshot

NODES, ZONES, ZONE_CPUS = 12, 2, 16
GPU, NODE_GPUS = "nvidia.com/gpu", 8
MINUTES = 480
PATIENCE = 30
"""Minutes after which a pod that has no node is given up."""
_WORKLOADS, _GIB = 24, 2**30


class Kind(NamedTuple):
    sizes: tuple[int, ...]
    """In CPUs, or in a GPU fleet in GPUs."""
    life: int
    """The mean, in minutes."""
    share: float
    """Of the cluster's CPUs or GPUs, that such pods ask for on average."""


class Churn(NamedTuple):
    small: Kind
    large: Kind
    gpus: bool = False
    """The nodes have GPUs and no NUMA policy, and the pods have the default scheduler."""
    packs: bool = False
    """That scheduler fills nodes (MostAllocated), where by default it spreads."""


_GPU_PODS = Kind((1, 1, 1, 2), 180, 0.65), Kind((4, 4, 8), 60, 0.2)
CHURNS = {
    "85% load": Churn(Kind((1, 2, 2, 4, 6), 180, 0.65), Kind((12, 14, 16), 60, 0.2)),
    "90% load, whole zones": Churn(Kind((1, 2, 2, 4, 6), 180, 0.75), Kind((16,), 60, 0.15)),
    "85% of GPUs, spreading scheduler": Churn(*_GPU_PODS, gpus=True),
    "85% of GPUs, packing scheduler": Churn(*_GPU_PODS, gpus=True, packs=True),
}


class Arrival(NamedTuple):
    minute: int
    life: int
    large: bool
    pod: Pod


@dataclass
class Tally:
    large: int = 0
    large_placed: int = 0
    large_minutes_waited: int = 0
    small: int = 0
    small_placed: int = 0
    plans: int = 0
    moves: int = 0


def arrivals(churn: Churn, seed: int, node_count: int) -> list[Arrival]:
    """The cluster starts with its usual load of small pods."""
    chance, found = random.Random(seed), []
    node_size = NODE_GPUS if churn.gpus else ZONES * ZONE_CPUS
    for kind, large in ((churn.small, False), (churn.large, True)):
        usual = kind.share * node_count * node_size * len(kind.sizes) / sum(kind.sizes)
        minutes = [] if large else [0] * round(usual)
        minutes += [chance.randrange(MINUTES - PATIENCE) for _ in range(round(usual / kind.life * MINUTES))]
        for minute in minutes:
            workload = chance.randrange(_WORKLOADS)
            pod = _pod(f"pod-{len(found)}", kind.sizes[workload % len(kind.sizes)], f"{kind.life}-{workload}", churn)
            life = 1 + int(chance.expovariate(1 / kind.life))
            found.append(Arrival(minute, life, large, structs.replace(pod, created=60.0 * minute)))
    return sorted(found, key=lambda each: each.minute)


@dataclass
class _Host:
    name: str
    state: machine.Machine
    gpus: bool
    running: dict[str, tuple[Pod, tuple[Holding, ...], int]] = field(default_factory=dict)
    """By key: the pod, what it holds, and the minute of its end."""
    snapshot: NodeSnapshot | None = None

    def start(self, pod: Pod, ends: int) -> None:
        verdict = shared_verdicts.admit(self.state, shape.of(pod.spec))
        assert isinstance(verdict, Admission), f"the kubelet of {self.name} refused {pod.key}"
        self.state, held = verdict.settled
        started = structs.replace(pod, node_name=self.name, started=True, ready=True, unscheduled=None)
        self.running[pod.key], self.snapshot = (started, held, ends), None

    def stop(self, key: str) -> int:
        _, held, ends = self.running.pop(key)
        self.state, self.snapshot = holdings.release(self.state, held), None
        return ends

    def observe(self) -> NodeSnapshot | None:
        """Through the topology that an agent would publish. A GPU node has none."""
        if self.snapshot is None and self.gpus:
            present = (each[0] for each in self.running.values())
            self.snapshot = node_snapshot.build(_node(self.name, {GPU: NODE_GPUS}), present, None, "berth")
        if self.snapshot is None:
            listed = residents.attributes(self.state.layout, {key: each[1] for key, each in self.running.items()})
            sample = samples.decode(
                msgspec.json.encode(encoding.encode(self.name, self.state, self.running, extra=listed))
            )
            self.snapshot = node_snapshot.build(
                _node(self.name, {}), (each[0] for each in self.running.values()), sample, "berth"
            )
        return self.snapshot


class Simulation:
    def __init__(self, churn: Churn, node_count: int, *, defragment: bool) -> None:
        stocks = {"cpu": Stock(*[ZONE_CPUS] * 3), "memory": Stock(*[4 * ZONE_CPUS * _GIB] * 3)}
        empty = machine.build(Policies(Policy.SINGLE_NUMA_NODE), [Zone(zone, stocks) for zone in range(ZONES)])
        if churn.gpus:
            empty = machine.build(Policies(), [Zone(0, {GPU: Stock(*[NODE_GPUS] * 3)})])
        self._hosts = {
            name: _Host(name, empty, churn.gpus) for name in (f"node-{number:03}" for number in range(node_count))
        }
        self._churn, self._defragment, self._tally = churn, defragment, Tally()

    def play(self, stream: list[Arrival]) -> Tally:
        tally, waiting = self._tally, list[Arrival]()
        for minute in range(MINUTES):
            for host in self._hosts.values():
                for key in [key for key, each in host.running.items() if each[2] <= minute]:
                    host.stop(key)
            waiting += (each for each in stream if each.minute == minute)
            policy = EvictionPolicy(
                DefragSettings(), MigrationSettings(), now=60.0 * minute, own_namespace="berth", workload=self._workload
            )
            waiting = [each for each in waiting if not self._place(each, minute, policy)]
            waiting = [each for each in waiting if minute + 1 - each.minute < PATIENCE]
        tally.large = sum(each.large for each in stream)
        tally.small = len(stream) - tally.large
        return tally

    def _place(self, arrival: Arrival, minute: int, policy: EvictionPolicy) -> bool:
        pod, tally = arrival.pod, self._tally
        host = self._best_host(pod)
        if host is None and self._defragment and 60 * (minute - arrival.minute) >= DefragSettings().wait_seconds:
            host = self._make_room(pod, minute, policy)
            toleration = Toleration(DEFRAGMENTING.key)
            pod = structs.replace(
                pod, spec=structs.replace(pod.spec, tolerations=(toleration,)), ready_since=60.0 * minute
            )
        if host is None:
            return False
        host.start(pod, minute + arrival.life)
        tally.large_placed += arrival.large
        tally.small_placed += not arrival.large
        tally.large_minutes_waited += (minute - arrival.minute) * arrival.large
        return True

    def _best_host(self, pod: Pod) -> _Host | None:
        """By the extender's packing score, then by kube-scheduler's liking for the emptier node. See also `packs`."""
        verdicts = ((host, shared_verdicts.admit(host.state, shape.of(pod.spec))) for host in self._hosts.values())
        fits = [(host, scoring.fit(verdict)) for host, verdict in verdicts if isinstance(verdict, Admission)]
        if not fits:
            return None
        if self._churn.gpus:
            return (min if self._churn.packs else max)(fits, key=lambda pair: sum(pair[0].state.free[0]))[0]
        scores = scoring.scores(list({fit for _, fit in fits}), pack=True)
        return max(fits, key=lambda pair: (scores[pair[1]], sum(pair[0].state.free[0])))[0]

    def _make_room(self, pod: Pod, minute: int, policy: EvictionPolicy) -> _Host | None:
        no_rules = Snapshot(
            nodes=(), node=lambda name: None, namespaces=dict, placed_in=lambda name: (), repelling=tuple
        )
        snapshots = [snapshot for host in self._hosts.values() if (snapshot := host.observe())]
        planner = search.PlanSearch(
            pod,
            PlanningSnapshot(
                nodes=snapshots,
                eviction_policy=policy,
                placed_pods=no_rules,
                scheduler_name="berth",
                simulation=functools.cache(lambda: cluster.Simulation(snapshots, no_rules)),
            ),
        )
        list(planner.steps())
        if (proposal := planner.proposal()).source is None:
            return None
        source = self._hosts[proposal.source.name]
        policy.promise((move.pod for move in proposal.moves), proposal.surging, proposal.intent)
        for moved, target in proposal.moves:
            replacement = structs.replace(moved, created=60.0 * minute, annotations={reservation.CLAIM: ""})
            self._hosts[target.name].start(replacement, source.stop(moved.key))
        self._tally.plans += 1
        self._tally.moves += len(proposal.moves)
        return source

    def _workload(self, pod: Pod) -> Workload:
        running = (each[0] for host in self._hosts.values() for each in host.running.values())
        up = frozenset(each.uid for each in running if each.controller == pod.controller)
        return Workload(uid=pod.controller.uid if pod.controller else "", title="", replicas=len(up), up=up)


def compare(name: str, seed: int, node_count: int = NODES) -> tuple[Tally, Tally]:
    """The same arrivals with defragmentation, and without."""
    stream = arrivals(CHURNS[name], seed, node_count)
    on, off = (Simulation(CHURNS[name], node_count, defragment=each).play(stream) for each in (True, False))
    return on, off


def _pod(name: str, size: int, workload: str, churn: Churn) -> Pod:
    limits = {GPU: size} if churn.gpus else {"cpu": size, "memory": f"{2 * size}Gi"}
    container = {"name": "app", "resources": {"limits": limits}}
    document = {
        "metadata": {"name": name, "namespace": "churn", "uid": name},
        "spec": {"schedulerName": "default-scheduler" if churn.gpus else "berth", "containers": [container]},
        "status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]},
    }
    owner = Owner("apps/v1", "ReplicaSet", workload, workload, True)
    return structs.replace(pods.decode(msgspec.json.encode(document)), controller=owner, has_owner=True)


def _node(name: str, devices: dict[str, int]) -> nodes.Node:
    size = {"cpu": ZONES * ZONE_CPUS, "memory": f"{4 * ZONES * ZONE_CPUS}Gi", "pods": 110} | devices
    status = {"allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]}
    return nodes.decode(msgspec.json.encode({"metadata": {"name": name}, "status": status}))
