"""On small random clusters, the planner is compared with trying every set, target and order."""

import collections
import itertools
import random

from berth_core.apis.podmigrationjob import names
from berth_core.apis.podmigrationjob.intent import Intent, Origin
from berth_core.apis.podmigrationjob.names import Mode
from berth_core.numa import admission, holdings, shape
from berth_core.numa.refusals import Refusal
from berth_core.scheduling import fit
from berth_operator.makeroom.defrag.planner.search import SearchResult
from berth_operator.moves.ordering import Candidate
from berth_operator.moves.rounds import Round, Ruling
from tests.support.memory_cluster import MemoryCluster, pinned

CLUSTERS = 300
POLICIES = ("single-numa-node",) * 8 + ("restricted",) * 4 + ("best-effort",)


class Case:
    def __init__(self, seed):
        chance = random.Random(seed)
        self.burst = chance.choice((1, 2, None, None))
        limits = {
            "maxMigratingPerNode": chance.choice((2, 3, 0, 0)),
            "maxMigratingPerNamespace": chance.choice((0, 0, 0, 2)),
            "maxMigratingPerWorkload": chance.choice((None, 2, 3)),
            "maxUnavailablePerWorkload": chance.choice((None, 3, 3)),
            "objectLimiters": {"workload": {"burst": self.burst} if self.burst else {"duration": "0"}},
            "skipCheckExpectedReplicas": chance.random() < 0.9,
            "drain": {"obey": {"maxMigratingPerNode": True, "workloadLimiter": True}, "evictSmallWorkloads": False},
        }
        cluster = self.cluster = MemoryCluster(limits, maxMoves=3)
        self._crumbs = chance.random() < 0.6
        large = [([6] * 3, 18 if self._crumbs else 12)] * chance.choice((1, 1, 2))
        small = [([chance.choice((2, 3, 4))] * 2, chance.randrange(3)) for _ in range(chance.randint(1, 2))]
        for number, (zones, pods) in enumerate(large + small):
            hardware = {"policy": chance.choice(POLICIES), "scope": chance.choice(("container", "pod")), "memory": 12}
            cluster.node(f"n{number}", *zones, labels={"pool": chance.choice("aaab")}, **hardware)
            self._churn(chance, f"n{number}", pods)
        self._free = {node: cluster.free(node) for node in cluster.machines}
        self.allowed = {}
        for name, apps in (("one", ("app0", "app1")), ("two", ("app2",))):
            if chance.random() < 0.4:
                self.allowed[apps] = chance.choice((0, 1, 1, 2))
                cluster.budget(name, self.allowed[apps], *apps)
        self.waiting = cluster.wait(
            chance.choice((4, 5, 5, 6, 6, 6, 6, 6, 7)), memory=chance.choice((2, 2, 2, 11)), priority=1
        )

    def _churn(self, chance, node, count):
        placed = []
        for number in range(count):
            cpus, spec = (
                chance.choice((1,) * (12 if self._crumbs else 3) + (2, 2)),
                {"priority": chance.choice((0,) * 7 + (1,) * 5 + (2,))},
            )
            if chance.random() < 0.15:
                spec["containers"] = [pinned(cpus), pinned(1, name="helper")]
            elif chance.random() < 0.1:
                spec["containers"] = [{"name": "app", "resources": {"requests": {"cpu": str(cpus)}}}]
            if chance.random() < 0.1:
                spec["nodeSelector"] = {"pool": "a"}
            cost = {"metadata": {"annotations": {names.EVICTION_COST: str(chance.choice((0, 0, 5, -3)))}}}
            app, bare = f"app{chance.randrange(6)}", chance.random() < 0.05
            memory = chance.choice((1, 1, 1, 1, 3))
            placed.append(
                self.cluster.run(f"{node}-{number}", node, cpus, memory=memory, app=app, bare=bare, patch=cost, **spec)
            )
        for number, pod in enumerate(filter(None, placed)):
            if chance.random() < (0.9 if number % 2 else 0.05):
                self.cluster.delete(pod)

    def state(self, node):
        return self._free[node], {self.cluster.machines[node]}

    def has_room(self, node, free, pod):
        fits = all(free[name] >= amount for name, amount in pod.spec.requests.items())
        return fits and fit.eligible(pod.spec, self.cluster.nodes.get(node))

    def admitted(self, node, state, pods):
        """Whether the node takes them in this order, whichever way each allocation turns out."""
        free, machines = state
        for pod in pods:
            verdicts = [admission.admit(machine, shape.of(pod.spec)) for machine in machines]
            if not self.has_room(node, free, pod) or any(isinstance(each, Refusal) for each in verdicts):
                return False
            free = {name: amount - pod.spec.requests.get(name, 0) for name, amount in free.items()}
            machines = {outcome.machine for each in verdicts for outcome in each.outcomes}
        return True

    def frees(self, node, victims):
        free, machine = self._free[node], self.cluster.machines[node]
        for pod in victims:
            machine = holdings.release(machine, self.cluster.held[node][pod.key])
            free = {name: amount + pod.spec.requests.get(name, 0) for name, amount in free.items()}
        return self.admitted(node, (free, {machine}), [self.waiting])

    def may_leave(self, victims):
        totals_fit = self.has_room(node := victims[0].node_name, self._free[node], self.waiting)
        intent = Intent(Origin.AUTOMATIC if totals_fit else Origin.DRAIN)
        unit = [
            Candidate(
                key=pod.key,
                mode=Mode.RESERVATION_FIRST,
                pod=pod,
                intent=intent,
                workload=self.cluster.owners.workload(pod),
            )
            for pod in victims
        ]
        apps = collections.Counter(pod.labels["app"] for pod in victims)
        return (
            all(
                each.ruling is Ruling.ADMITTED
                for each in Round(self.cluster.migration, (), own_namespace="berth").decide_together(unit)
            )
            and all(pod.spec.priority <= self.waiting.spec.priority for pod in victims)
            and all(sum(apps[app] for app in covered) <= allowed for covered, allowed in self.allowed.items())
            and max(apps.values()) <= (self.burst or 99)
        )

    def arrive(self, moves):
        targets = {target for _, target in moves}
        return all(self.admitted(t, self.state(t), [pod for pod, target in moves if target == t]) for t in targets)

    def is_fragmentation(self):
        machines = self.cluster.machines
        if any(self.admitted(node, self.state(node), [self.waiting]) for node in machines):
            return False
        if any(sum(free[n] for free in self._free.values()) < a for n, a in self.waiting.spec.requests.items()):
            return False
        empty = {name: (self.cluster.nodes.get(name).allocatable, {machines[name].emptied()}) for name in machines}
        return any(self.admitted(name, state, [self.waiting]) for name, state in empty.items())

    def cheapest(self):
        costs = []
        for size, node in itertools.product((1, 2, 3), self.cluster.machines):
            if costs and costs[0][0] < size:
                break
            others = [name for name in self.cluster.machines if name != node]
            for victims in itertools.combinations([p for p in self.cluster.pods.values() if p.node_name == node], size):
                ways = itertools.product(itertools.permutations(victims), itertools.product(others, repeat=size))
                possible = self.frees(node, victims) and self.may_leave(victims)
                if possible and any(self.arrive(list(zip(*way, strict=True))) for way in ways):
                    costs.append(cost(victims))
        return min(costs, default=None)


def cost(victims):
    priorities = sorted((pod.spec.priority for pod in victims), reverse=True)
    return len(victims), priorities, sum(int(pod.annotations[names.EVICTION_COST]) for pod in victims)


async def test_every_plan_is_valid_and_as_cheap_as_brute_force_finds(record_property):
    results = collections.Counter()
    for seed in range(CLUSTERS):
        case = Case(seed)
        proposal = await case.cluster.searches.propose(case.waiting)
        best = case.cheapest() if case.is_fragmentation() else None
        victims = [move.pod for move in proposal.moves]
        assert proposal.complete
        if best is None:
            assert (proposal.source, victims) == (None, []), seed
            assert (proposal.result is SearchResult.NO_MOVES) == case.is_fragmentation(), seed
        else:
            assert victims, (seed, proposal.message, proposal.notes)
            assert cost(victims) == best, seed
            assert {pod.node_name for pod in victims} == {proposal.source.name}, seed
            assert proposal.source.name not in {move.target.name for move in proposal.moves}, seed
            assert case.frees(proposal.source.name, victims), seed
            assert case.may_leave(victims), seed
            assert case.arrive([(move.pod, move.target.name) for move in proposal.moves]), seed
        results[len(victims) or proposal.result] += 1
    record_property("outcomes", str(results))
    assert (
        min(
            results[each]
            for each in (1, 2, 3, SearchResult.NO_MOVES, SearchResult.FITS, SearchResult.NOT_FRAGMENTATION)
        )
        >= 5
    ), results
