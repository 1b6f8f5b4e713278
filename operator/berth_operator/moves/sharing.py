"""Shares `maxMigratingPerNode` and `maxMigratingGlobally` among namespaces, by taking slots back.

A namespace can make Berth's controllers start surges that never finish, so waiting for a free slot is not enough. A
surge that has not removed its pod loses only its replacement, and begins again when it is next admitted.
"""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence

from berth_core.apis.podmigrationjob import drains
from berth_core.apis.podmigrationjob.intent import Origin
from berth_core.apis.podmigrationjob.jobs import Job, JobAdmission
from berth_core.apis.podmigrationjob.names import EvictionCheck, Mode
from berth_operator.moves.ordering import Candidate
from berth_operator.moves.rounds import JobVerdict

SHARED_LIMITS = (EvictionCheck.PER_NODE, EvictionCheck.GLOBAL)


def may_yield(job: Job) -> bool:
    """Whether the running job's slot may be taken back: it is a controller's surge that has removed no pod."""
    by_controller = job.intent.origin is Origin.AUTOMATIC or drains.MARKED_NODE in job.annotations
    return by_controller and job.actual_mode is Mode.SURGE_FIRST and not (job.eviction_began or job.group[0])


def slot_to_take_back(
    waiting: Sequence[Candidate],
    verdicts: Mapping[str, JobVerdict],
    active: Collection[JobAdmission],
    running: Collection[Job],
    is_admitted: Callable[[Candidate, Collection[JobAdmission]], bool],
) -> tuple[Job, Candidate] | None:
    """A running job that must yield, and the waiting job that gets its slot.

    The first one's namespace has at least two more of that limit's slots than the second's. `is_admitted` tries a
    candidate beside some active jobs, so that no slot is freed for a job that another limit would then stop.
    """
    slots = Counter((each.namespace, node) for each in active for node in {each.node, ""})
    yielding = sorted(filter(may_yield, running), key=lambda job: (-job.created, job.key))
    tried: set[tuple[str, str]] = set()
    for candidate in waiting if yielding else ():
        pod, limit = candidate.pod, verdicts[candidate.key].cause.reason
        if pod is None or candidate.group or limit not in SHARED_LIMITS:
            continue
        node = pod.node_name if limit == EvictionCheck.PER_NODE else ""
        if (alike := (candidate.workload.uid if candidate.workload else pod.uid, node)) in tried:
            continue
        tried.add(alike)
        for job in yielding:
            if (taken := job.admission) is None or node not in ("", taken.node):
                continue
            unfair = slots[taken.namespace, node] >= slots[pod.namespace, node] + 2
            if unfair and is_admitted(candidate, [each for each in active if each.uid != taken.uid]):
                return job, candidate
    return None
