"""Which of a target's pods are in which subset, revision by revision."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache

import msgspec

from berth_core.apis import surge
from berth_core.apis.workloadspread import names
from berth_core.apis.workloadspread.records import TEMPLATE_HASH
from berth_core.kube.resources import DEPLOYMENTS
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_operator.workloadspread.target import Target


class Matched(msgspec.Struct, frozen=True, gc=False):
    """The annotation that says where a pod was put."""

    name: str = ""
    subset: str = ""
    placement: str = ""
    """The subset's digest at the time. OpenKruise writes none."""


def matched(pod: Pod) -> Matched:
    return _read_matched(pod.annotations.get(names.MATCHED, "")[:2048])


@lru_cache(maxsize=4096)
def _read_matched(text: str) -> Matched:
    try:
        return msgspec.json.decode(text, type=Matched)
    except (ValueError, RecursionError):
        return Matched()


def latest_refusal(pods: Sequence[Pod], generation: int) -> str:
    """Why one of the newest pods was released as it was, unless the spread has been edited since."""
    newest, prefix = max((pod.created for pod in pods), default=0.0), f"{generation}:"
    refusals = (pod.annotations.get(names.REFUSAL, "") for pod in pods if pod.created == newest)
    return min((each.removeprefix(prefix)[:1024] for each in refusals if each.startswith(prefix)), default="")


@dataclass(slots=True)
class RevisionPods:
    """The pods of one template. Each revision is spread by itself, so a rollout ends with the right split."""

    members: dict[str | None, list[Pod]] = field(default_factory=lambda: defaultdict(list))
    """The released pods by subset; None has those that are in none."""
    gated: list[Pod] = field(default_factory=list)
    surged: list[Pod] = field(default_factory=list)
    """Pods that a SurgeFirst job has made a replacement for, which counts instead."""

    @property
    def counts(self) -> Counter[str]:
        return Counter({name: len(pods) for name, pods in self.members.items() if name is not None})

    @property
    def size(self) -> int:
        """How many pods are to be spread."""
        return sum(map(len, self.members.values())) + len(self.gated)


@dataclass(frozen=True, slots=True)
class SpreadPods:
    """The pods that one spread manages."""

    revisions: dict[str, RevisionPods]
    """The pods by `pod-template-hash`. Only a Deployment has several revisions."""
    leaving: dict[str | None, list[Pod]]
    """The pods that are terminating and still take up room on a node, by subset."""

    def members(self, subset: str | None) -> list[Pod]:
        return [pod for each in self.revisions.values() for pod in each.members.get(subset, ())]

    def find(self, pod: Pod) -> tuple[RevisionPods, str] | None:
        """The pod's revision and subset, if it is in one."""
        for revision in self.revisions.values():
            for subset, pods in revision.members.items():
                if subset is not None and any(each.uid == pod.uid for each in pods):
                    return revision, subset
        return None

    @property
    def released(self) -> list[Pod]:
        return [pod for each in self.revisions.values() for pods in each.members.values() for pod in pods]

    @property
    def serving(self) -> list[Pod]:
        """One pod for each released replica: a surged pod stands in for its replacement while that is not ready."""
        released = self.released
        ready = {pod.annotations.get(surge.REPLACES) for pod in released if pod.ready}
        return [*released, *(pod for pod in self.surged if pod.uid not in ready)]

    @property
    def gated(self) -> list[Pod]:
        return [pod for each in self.revisions.values() for pod in each.gated]

    @property
    def surged(self) -> list[Pod]:
        return [pod for each in self.revisions.values() for pod in each.surged]


def group(spread: str, target: Target, pods: Iterable[Pod], node_named: Callable[[str], Node | None]) -> SpreadPods:
    """The pods by revision and subset. A pod is in the subset that it was put in, unless its node says otherwise."""
    subsets = target.checked.subsets

    @cache
    def subset_of(node_name: str, said: Matched) -> str | None:
        node, own = node_named(node_name), subsets.get(said.subset) if said.name == spread else None
        if node is None or (own is not None and own.contains(node)):
            return own.name if own else None
        matching = (each for each in subsets.values() if each.contains(node))
        return best.name if (best := max(matching, key=lambda each: each.preference(node), default=None)) else None

    def is_managed(pod: Pod) -> bool:
        """Whether the spread selects the pod or has placed it: a subset's patch may have changed its labels."""
        return target.checked.selector.matches(pod.labels) or (
            names.GATE not in pod.gates and matched(pod).name == spread
        )

    revisions, leaving = defaultdict[str, RevisionPods](RevisionPods), defaultdict[str | None, list[Pod]](list)
    pods = list(pods)
    counted = {pod.uid for pod in surge.replicas(pods)}
    marks = (surge.surge_of(pod) for pod in pods if pod.active)
    replaced = {mark.pod_uid for mark in marks if mark}
    for pod in pods:
        if pod.finished or not is_managed(pod):
            continue
        if pod.terminating:
            if pod.node_name:
                leaving[subset_of(pod.node_name, matched(pod))].append(pod)
            continue
        revision = revisions[pod.labels.get(TEMPLATE_HASH, "") if target.key.resource is DEPLOYMENTS else ""]
        if names.GATE in pod.gates:
            revision.gated.append(pod)
        elif pod.uid in replaced or not (pod.uid in counted or surge.surge_of(pod)):
            revision.surged.append(pod)
        else:
            revision.members[subset_of(pod.node_name, matched(pod))].append(pod)
    return SpreadPods(dict(revisions), dict(leaving))
