"""Checks of the path from a pod to a NUMA zone. Each is a pure function of the facts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

import yaml

from berth_cli.doctor.facts import Facts, Finding, Level, some
from berth_core.ledger.assumed_pods import BOUND_ON_VERSION
from berth_core.ledger.samples import Sample
from berth_core.numa import admission, fingerprint, refusals, shape
from berth_core.numa.fingerprint import Method
from berth_core.numa.machine import Machine, Policy
from berth_core.numa.shape import Shape
from berth_core.objects.pods import Pod
from berth_extender import scheduler_config

PATIENCE = 30.0
"""Seconds after which a pod that no topology shows is a fault."""
_SCHEDULER_PATIENCE = 20.0
_MUST_MATCH = ("filterVerb", "prioritizeVerb", "bindVerb", "preemptVerb", "nodeCacheCapable", "ignorable")
_REFUSALS = frozenset(reason.value for reason in refusals.Reason)
_REWIRE = "start it with the configuration that `berth scheduler-config` prints"


def scheduler(facts: Facts) -> Iterator[Finding]:
    name = facts.settings.scheduler_name
    own = [pod for pod in facts.pods if pod.spec.scheduler_name == name]
    waiting = defaultdict(list)
    for pod in facts.pods:
        if untried(pod, facts.now):
            waiting[pod.spec.scheduler_name].append(pod.key)
    for scheduler_name, keys in sorted(waiting.items()):
        where = " (docs/install.md)" if scheduler_name == name else ""
        fix = f"start the scheduler{where}, or remove schedulerName from their workloads"
        yield Finding(Level.PROBLEM, f"no scheduler named {scheduler_name} has tried {some(keys)}", fix)
    if failed := [pod.key for pod in own if pod.unscheduled and pod.unscheduled.reason == "SchedulerError"]:
        fix = "`kubectl describe pod` shows the error; if it names the extender, read the extender's log"
        yield Finding(Level.WARNING, f"the scheduler met an error on {some(failed)}", fix)
    if facts.scheduler_config is not None and (fault := _miswiring(facts.scheduler_config, name)):
        yield Finding(Level.PROBLEM, f"the scheduler's configuration {fault}", _REWIRE)
    if not any(lease.owned(facts.now) for lease in facts.scheduler_leases):
        message = f"no scheduler holds the lease {scheduler_config.lease_name(name)}"
        if any("kube-scheduler" in each.images for each in facts.own):
            logs = f"kubectl -n {facts.namespace} logs deployment/berth-scheduler --all-containers"
            yield Finding(Level.PROBLEM, message, f"read `{logs}`: kube-scheduler runs only beside a ready extender")
        elif facts.expects("extender"):
            yield Finding(Level.WARNING, message, f"unless it runs without leader election, {_REWIRE}")
        else:
            yield Finding(Level.SKIPPED, "the scheduler is switched off")


def untried(pod: Pod, now: float) -> bool:
    """Whether the pod has waited for so long without a word from its scheduler that none can be running."""
    silent = pod.active and not (pod.node_name or pod.unscheduled)
    return silent and now - pod.created > _SCHEDULER_PATIENCE


def _miswiring(text: str, name: str) -> str:
    right = [scheduler_config.build("http://127.0.0.1", shortlist=each)["extenders"][0] for each in (True, False)]
    try:
        document = yaml.safe_load(text)
        names = [each.get("schedulerName", scheduler_config.DEFAULT_SCHEDULER) for each in document["profiles"]]
        extenders = document.get("extenders") or ()
        wrong = [
            [key for key in _MUST_MATCH if each.get(key, False) != wanted[key]]
            for each in extenders
            for wanted in right
        ]
    except (yaml.YAMLError, AttributeError, KeyError, TypeError):
        return "is not a KubeSchedulerConfiguration with profiles"
    if name not in names:
        return f"has no profile named {name}"
    if not wrong:
        return "has no extender"
    closest = min(wrong, key=len)
    return f"has the wrong {', '.join(closest)}" if closest else ""


def topologies(facts: Facts) -> Iterator[Finding]:
    if not facts.topologies and not facts.runs("agent"):
        yield Finding(Level.SKIPPED, "no node publishes a topology")
        return
    exporter = "read the log of the agent, or the other exporter, on those nodes"
    nodes = {node.key for node in facts.nodes}
    current = [each for each in facts.topologies if each.key in nodes]
    if stale := _stale(facts) & nodes:
        yield Finding(Level.PROBLEM, f"the topology of {some(stale)} does not show the pods that run there", exporter)
    if unusable := [each for each in current if each.problem]:
        first = min(unusable, key=lambda each: each.key)
        message = f"the topology of {some(each.key for each in unusable)} is unusable ({first.key}: {first.detail})"
        yield Finding(Level.PROBLEM, message, f"{exporter}; see Unusable data in docs/reference/numa.md")
    if orphans := [each.key for each in facts.topologies if each.key not in nodes]:
        fix = "kubectl delete noderesourcetopology NAME"
        yield Finding(Level.WARNING, f"no node goes with the topology {some(orphans)}", fix)
    served = {pod.node_name for pod in facts.pods if pod.namespace == facts.namespace and _is_agent(pod)}
    if silent := served.intersection(nodes) - {each.key for each in current}:
        yield Finding(Level.WARNING, f"the agent has published no topology of {some(silent)}", exporter)
    if current and not unusable and not any(map(_aligns, current)):
        fix = "for NUMA alignment set topologyManagerPolicy in the kubelets' configuration (docs/numa.md)"
        yield Finding(Level.WARNING, "every kubelet has the topology policy none, so nothing is aligned", fix)


def mismatched(facts: Facts) -> frozenset[tuple[str, int]]:
    """The name and version of each topology whose fingerprint is not that of its node's pods."""
    residents, found = _residents(facts), set()
    for sample in facts.topologies:
        pods = residents[sample.key]
        listed = pods if sample.method is Method.ALL else _pinned(sample, pods)
        # While a pod starts or stops, the kubelet may or may not list it.
        settled = all(pod.started and not pod.terminating for pod in listed)
        if sample.machine and settled and sample.fingerprint not in ("", fingerprint.of(pod.key for pod in listed)):
            found.add((sample.key, sample.version))
    return frozenset(found)


def _stale(facts: Facts) -> set[str]:
    """Age alone says nothing, because an exporter need not write while nothing changes."""
    residents = _residents(facts)
    unanswered = {
        sample.key
        for sample in facts.topologies
        for pod in _pinned(sample, residents[sample.key])
        if pod.started and 0 < sample.written < pod.created < facts.now - PATIENCE and not sample.fingerprint
    }
    return unanswered | {name for name, _ in mismatched(facts) & facts.mismatched_before}


def bypass(facts: Facts) -> Iterator[Finding]:
    name, residents = facts.settings.scheduler_name, _residents(facts)
    pinned = [
        pod
        for sample in filter(_aligns, facts.topologies)
        for pod in _pinned(sample, residents[sample.key])
        if "kubernetes.io/config.mirror" not in pod.annotations
    ]
    risk = "Berth learns of them late, and may send another pod to a zone that they have just filled"
    if foreign := [pod.key for pod in pinned if pod.spec.scheduler_name != name]:
        message = f"another scheduler placed the pinned pods {some(foreign)}: {risk}"
        yield Finding(Level.WARNING, message, f"set schedulerName: {name} in their workloads")
    if unseen := [p.key for p in pinned if p.spec.scheduler_name == name and BOUND_ON_VERSION not in p.annotations]:
        message = f"the extender did not check the pinned pods {some(unseen)}, although they name its scheduler"
        fix = f"unless they set nodeName, or are older than Berth or their node's topology, {_REWIRE}"
        yield Finding(Level.WARNING, message, fix)


def refused(facts: Facts) -> Iterator[Finding]:
    name = facts.settings.scheduler_name
    failed = [pod for pod in facts.pods if pod.phase == "Failed" and pod.reason in _REFUSALS]
    for own in (False, True):
        if found := [pod for pod in failed if (pod.spec.scheduler_name == name) == own]:
            message = f"a kubelet refused {some(f'{pod.key} ({pod.reason} on {pod.node_name})' for pod in found)}"
            fix = "`berth explain POD` shows why" if own else f"set schedulerName: {name} in their workloads"
            yield Finding(Level.WARNING, message, f"{fix}; then delete the failed pods")


def _residents(facts: Facts) -> dict[str, list[Pod]]:
    by_node = defaultdict(list)
    for pod in facts.pods:
        if pod.occupies_node:
            by_node[pod.node_name].append(pod)
    return by_node


def _is_agent(pod: Pod) -> bool:
    return pod.started and pod.labels.get("app.kubernetes.io/component") == "agent"


def _aligns(sample: Sample) -> bool:
    return sample.machine is not None and sample.machine.policies.topology is not Policy.NONE


def _pinned(sample: Sample, pods: Sequence[Pod]) -> list[Pod]:
    pinnable = [pod for pod in pods if shape.of(pod.spec).needs_alignment]
    if sample.machine is None or not pinnable:
        return []
    empty = sample.machine.emptied()
    return [pod for pod in pinnable if _pins(empty, shape.of(pod.spec))]


@lru_cache(maxsize=4096)
def _pins(machine: Machine, wanted: Shape) -> bool:
    verdict = admission.admit(machine, wanted)
    return isinstance(verdict, refusals.Refusal) or verdict.exclusive
