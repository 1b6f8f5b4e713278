"""The invariant about where moved pods end up.

A scheduler checks a replacement beside the old pod, so only the old pod's leaving can break a rule. In a move that
evicts first, the scheduler has the last word.
"""

import itertools
import math
from collections import Counter, defaultdict

from tests.soak import reading
from tests.soak.history import existing
from tests.soak.violation import Violation

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def placement(history, removals):
    """A move breaks no hard spread or affinity rule that held before."""
    for removal in removals.berths:
        version, workload = removal.change.version, removal.life.workload
        placed = [pod for pod in existing(removals.replacements_of(removal.life), version) if _is_placed(pod)]
        if not (placed and _is_placed(removal.pod)):
            continue
        new = placed[-1]
        nodes = existing(history.lives("Node"), version)
        broken = _broken(new, _replicas(history, version), nodes)
        # Others may have changed the workload too late for Berth to see it.
        for earlier in (removals.in_view(removal), version - 1):
            pods = _replicas(history, earlier, but=reading.uid(new))
            moved = [new, *(pod for pod in pods if reading.uid(pod) != removal.life.uid)]
            broken &= _broken(new, moved, nodes) - _broken(removal.pod, pods, nodes)
        # Two moves may mend between them what each breaks alone.
        if broken:
            broken &= _broken(new, _replicas(history, _end_of_moves(history, workload, version)), nodes)
        for rule in sorted(broken):
            text = f"{removal}, whose replacement is on {reading.node_name(new)}: that broke {rule}"
            yield Violation(removal.change.time, text, (workload,))


def _is_placed(pod):
    return reading.is_active(pod) and bool(reading.node_name(pod))


def _replicas(history, version, but=""):
    """The pods that have a node, without the replacements of pods that are still there."""
    pods = [pod for pod in existing(history.lives("Pod"), version) if _is_placed(pod) and reading.workload(pod)]

    peers = defaultdict(list)
    for pod in pods:
        peers[reading.workload(pod)].append(pod)
    spares = {reading.uid(new) for each in peers.values() for new, _ in _moves(each)}
    return [pod for pod in pods if reading.uid(pod) not in {but, *spares}]


def _moves(pods):
    """The pairs of a replacement and an old pod that is yet to go."""
    pairs = (pair for pair in itertools.permutations(pods, 2) if reading.mentions(pair[0], reading.uid(pair[1])))
    return [(new, old) for new, old in pairs if reading.is_extra(new) or reading.goes_first(old)]


def _end_of_moves(history, workload, version):
    """The version by which the pods that had a replacement at `version` were gone, or their replacements were."""

    def left(pod):
        changes = history.by_uid[reading.uid(pod)].changes
        return next((each.version for each in changes if not reading.is_active(each.new)), math.inf)

    pods = filter(reading.is_active, existing(history.of(workload), version))
    return max((min(map(left, pair)) for pair in _moves(pods)), default=version)


def _broken(pod, pods, nodes):
    """The names of the pod's hard rules that do not hold among these pods."""
    node = {each["metadata"]["name"]: each for each in nodes}
    namespace, spec = pod["metadata"]["namespace"], pod["spec"]
    neighbours = [each for each in pods if each["metadata"]["namespace"] == namespace]

    def domain(each, rule):
        return reading.labels(node[reading.node_name(each)]).get(rule["topologyKey"])

    def matching(rule):
        return [each for each in neighbours if reading.selects(rule["labelSelector"], each)]

    def has_company(rule):
        others = (each for each in matching(rule) if reading.uid(each) != reading.uid(pod))
        return any(domain(each, rule) == domain(pod, rule) for each in others)

    broken = set() if reading.allows(pod, node[reading.node_name(pod)]) else {"its node affinity"}
    for rule in spec.get("topologySpreadConstraints", ()):
        counts = Counter(domain(each, rule) for each in matching(rule))
        sizes = [counts[reading.labels(each).get(rule["topologyKey"])] for each in nodes if reading.allows(pod, each)]
        if rule["whenUnsatisfiable"] == "DoNotSchedule" and max(sizes) - min(sizes) > rule["maxSkew"]:
            broken.add(f"its spread over {rule['topologyKey']}")
    for kind, wanted in (("podAffinity", True), ("podAntiAffinity", False)):
        rules = spec.get("affinity", {}).get(kind, {}).get(_REQUIRED, ())
        broken |= {f"its {kind} by {rule['topologyKey']}" for rule in rules if has_company(rule) != wanted}
    return broken
