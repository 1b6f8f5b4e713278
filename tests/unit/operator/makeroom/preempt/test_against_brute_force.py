"""On small random clusters, the search for victims is compared with trying every set on every node."""

import collections
import itertools
import random

from berth_core.apis.config.preemption import PreemptionSettings
from berth_core.numa import admission, holdings, shape
from berth_core.numa.refusals import Refusal
from berth_operator.offline import ChoiceResult, forecast_preemption
from tests.support.memory_cluster import MemoryCluster, pinned

CLUSTERS = 250
POLICIES = ("single-numa-node",) * 6 + ("restricted",) * 3 + ("best-effort", "none")
PRIORITY = 5


class Case:
    def __init__(self, seed):
        chance = random.Random(seed)
        cluster = self.cluster = MemoryCluster()
        for number in range(chance.randint(1, 2)):
            hardware = {"policy": chance.choice(POLICIES), "scope": chance.choice(("container", "pod")), "memory": 10}
            cluster.node(f"n{number}", *chance.choice(([8, 8], [8, 8], [6, 6, 6])), **hardware)
            self._fill(chance, f"n{number}")
        self.allowed = {}
        for name, apps in (("one", ("app0", "app1")), ("two", ("app1", "app2"))):
            if chance.random() < 0.6:
                self.allowed[apps] = chance.choice((0, 0, 1, 2))
                cluster.budget(name, self.allowed[apps], *apps)
        containers = [pinned(chance.choice((3, 4, 5, 6, 6, 9)), chance.choice((1, 1, 1, 7, 12)))]
        spec = {"containers": containers + [pinned(chance.randint(1, 4), name="helper")] * (chance.random() < 0.3)}
        if chance.random() < 0.25:
            spec["initContainers"] = [pinned(chance.randint(1, 3), name="init")]
        self.waiting = cluster.wait(0, priority=PRIORITY, **spec)

    def _fill(self, chance, node):
        placed = []
        for number in range(10):
            cpus, spec = chance.choice((1, 2, 2, 3, 4)), {"priority": chance.choice((-1, 0, 0, 0, 2, 2, 4, 5, 9))}
            if chance.random() < 0.1:
                spec["containers"] = [pinned(cpus), pinned(1, name="helper")]
            elif chance.random() < 0.1:
                spec["containers"] = [{"name": "app", "resources": {"requests": {"cpu": str(cpus)}}}]
            app, memory = f"app{chance.randrange(4)}", chance.choice((1, 1, 2, 4))
            placed.append(self.cluster.run(f"{node}-{number}", node, cpus, memory=memory, app=app, **spec))
        for pod in filter(None, placed):
            if chance.random() < 0.2:
                self.cluster.delete(pod)

    def admits(self, node, free, victims):
        machine = self.cluster.machines[node]
        for pod in victims:
            machine = holdings.release(machine, self.cluster.held[node][pod.key])
            free = {name: amount + pod.spec.requests.get(name, 0) for name, amount in free.items()}
        if any(free[name] < amount for name, amount in self.waiting.spec.requests.items()):
            return False
        return not isinstance(admission.admit(machine, shape.of(self.waiting.spec)), Refusal)

    def cost(self, victims):
        apps, priorities = [pod.labels["app"] for pod in victims], [pod.spec.priority for pod in victims]
        beyond = sum(max(0, sum(app in covered for app in apps) - most) for covered, most in self.allowed.items())
        return (beyond, max(priorities), len(victims), sum(priorities)) if victims else ()

    def cheapest(self):
        """Empty if the pod fits as it is; None if no victims help."""
        costs = []
        for node in self.cluster.machines:
            lower = [p for p in self.cluster.pods.values() if p.node_name == node and p.spec.priority < PRIORITY]
            sets = (each for size in range(len(lower) + 1) for each in itertools.combinations(lower, size))
            free = self.cluster.free(node)
            costs += [self.cost(victims) for victims in sets if self.admits(node, free, victims)]
        return min(costs, default=None)


async def test_every_set_of_victims_is_valid_and_as_cheap_as_brute_force_finds(record_property):
    seen = collections.Counter()
    for seed in range(CLUSTERS):
        case = Case(seed)
        choice, best = (
            await forecast_preemption(case.cluster.cluster_state, case.waiting, PreemptionSettings()),
            case.cheapest(),
        )
        expected = {None: ChoiceResult.NO_VICTIMS, (): ChoiceResult.FITS}.get(best, ChoiceResult.VICTIMS)
        assert (choice.result, choice.complete, choice.doubt) == (expected, True, ""), seed
        seen[choice.result] += 1
        if best:
            free = case.cluster.free(choice.node)
            assert (case.cost(choice.victims), choice.violations) == (best, best[0]), seed
            assert {pod.node_name for pod in choice.victims} == {choice.node}, seed
            assert case.admits(choice.node, free, choice.victims), seed
            totals_fit = all(free[name] >= amount for name, amount in case.waiting.spec.requests.items())
            seen.update([("pods", min(best[2], 3)), ("totals fit", totals_fit), ("violates", bool(best[0]))])
    record_property("outcomes", str(seen))
    assert (len(seen), min(seen.values()) >= 10) == (10, True), seen
