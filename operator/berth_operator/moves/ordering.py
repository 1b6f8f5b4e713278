"""The order in which waiting jobs get their verdicts: the pods that are cheapest to lose go first."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from berth_core.apis.podmigrationjob import names
from berth_core.apis.podmigrationjob.intent import BY_HAND, Intent
from berth_core.apis.podmigrationjob.names import Mode
from berth_core.apis.workloadspread.names import DELETION_COST
from berth_core.objects.pods import Pod
from berth_core.objects.workloads import Workload
from berth_core.podspec import Qos
from berth_operator.moves.mode_choice import ModeChoice, choose_mode, leaves_regardless
from berth_operator.moves.outlook import NO_OBSTACLE, Outlook

HIGHEST_COST = 2**31 - 1
_COST = re.compile(r"-[0-9]{1,10}|[1-9][0-9]{0,9}")

_FREE, _BATCH, _MID, _PROD = range(4)
_TIER_OF_LABEL = {"koord-free": _FREE, "koord-batch": _BATCH, "koord-mid": _MID, "koord-prod": _PROD}
_TIER_OF_THOUSANDS = {3: _FREE, 5: _BATCH, 7: _MID, 9: _PROD}
_QOS = {Qos.BEST_EFFORT: 0, Qos.BURSTABLE: 1, Qos.GUARANTEED: 2}
_KOORDINATOR_QOS = {"BE": 0, "LS": 1, "LSR": 2, "LSE": 3, "SYSTEM": 3}


@dataclass(frozen=True, slots=True, kw_only=True)
class Candidate:
    """A waiting job, or one that might be created."""

    key: str
    created: float = 0.0
    mode: Mode
    pod: Pod | None
    """None if no pod has the job's name and UID."""
    workload: Workload | None
    """None for a pod with no controller."""
    intent: Intent = BY_HAND
    policy: str = ""
    """The eviction policy in the job's label."""
    no_surge: str = ""
    no_hold: str = ""
    """Reasons, of the job or the settings, why Auto must not choose that mode."""
    passed: bool = False
    """The job claims to have been admitted, by Koordinator or just before a restart."""
    group: str = ""
    together: int = 1
    """How many of the group's jobs have yet to be admitted, whether or not they exist."""
    target: str = ""
    """The node that the job names, if it does."""
    outlook: Outlook = NO_OBSTACLE

    @property
    def lets_pass(self) -> tuple[str, ...]:
        """The keys of the moves that get their room first, for as long as the drain has patience."""
        return () if self.intent.out_of_patience else self.outlook.lets_pass

    def choice(self, pod: Pod) -> ModeChoice:
        own = {"no_surge": self.no_surge, "no_hold": self.no_hold}
        return choose_mode(self.mode, pod, self.workload, self.intent, outlook=self.outlook, **own)

    def leaves_regardless(self, pod: Pod) -> bool:
        """Whether the job evicts the pod even if its replacement would not start."""
        if self.mode is Mode.AUTO:
            return leaves_regardless(pod, self.workload, self.intent, self.outlook)
        return self.mode is Mode.EVICT_DIRECTLY


def in_order(candidates: Iterable[Candidate], moving: Callable[[str], int]) -> list[Candidate]:
    """The candidates in the order of arbitration. `moving` counts the active jobs of a workload, by its UID."""
    # The sorts are stable, so each earlier one only breaks the ties of the next.
    ordered = sorted(candidates, key=lambda each: (-int(each.created), each.key))
    ordered.sort(key=lambda each: () if each.pod is None else worth(each.pod))
    first_sibling: dict[str, int] = {}
    ranks = {}
    for place, each in enumerate(ordered):
        batch = _batch_job(each.pod)
        ranks[each.key] = (-moving(batch), first_sibling.setdefault(batch, place)) if batch else (0, place)
    return sorted(ordered, key=lambda each: ranks[each.key])


def cost(pod: Pod, annotation: str) -> int:
    """The cost in the annotation: an int32, read as Kubernetes reads a deletion cost. Anything else is 0."""
    text = pod.annotations.get(annotation)
    number = int(text) if text and _COST.fullmatch(text) else 0
    return number if -HIGHEST_COST - 1 <= number <= HIGHEST_COST else 0


def worth(pod: Pod) -> tuple[float, ...]:
    """A key by which the pods that are cheapest to lose sort first."""
    qos = _QOS[pod.spec.qos]
    koordinator_qos = _KOORDINATOR_QOS.get(pod.labels.get("koordinator.sh/qosClass", ""), qos)
    tier = _TIER_OF_THOUSANDS.get(pod.spec.priority // 1000, _PROD if koordinator_qos else _BATCH)
    return (
        _TIER_OF_LABEL.get(pod.labels.get("koordinator.sh/priority-class", ""), tier),
        pod.spec.priority,
        qos,
        koordinator_qos,
        cost(pod, DELETION_COST),
        cost(pod, names.EVICTION_COST),
        -pod.created,
    )


def _batch_job(pod: Pod | None) -> str:
    return pod.controller.uid if pod and pod.controller and pod.controller.kind == "Job" else ""
