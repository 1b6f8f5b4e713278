"""The invariant that Berth clears up after itself."""

from tests.soak import reading
from tests.soak.history import API, FREEZE, NO_LEADER, SWITCHED_OFF, existing
from tests.soak.judges.availability import cut_off
from tests.soak.violation import Violation

LEFTOVER_SECONDS = 12
_REPORTS_WITHIN = 20  # for so long after an outage, the manual lets a replacement wait for the last nodes
_AUTOSCALER_MARKS = ("karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/")
_WAVE_MARKS = ("berth.dev/drain-run", "berth.dev/drain-wave")  # a run that fails leaves them, to be resumed
_HOLD_MARKS = ("the mark berth.dev/eviction", "the mark karpenter.sh/do-not-disrupt")
_REMOVAL_TAINTS = ("karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler")
_EXTRA = "running outside its ReplicaSet"
_COST = "of a low deletion cost"
_LASTING = (
    "berth.dev/claim",
    "berth.dev/defrag-in-vain",
    "berth.dev/preemption-chooser",
    "berth.dev/preemption-in-vain",
    "berth.dev/preemption-victims",
    "berth.dev/released",
    "berth.dev/replaces",
    "berth.dev/subset",
    "berth.dev/topology-version",
    "berth.dev/wakeups",
)
"""The records that the manual says stay on a pod."""


def leftovers(history, removals):
    """No extra pod, taint, placeholder, gate or mark outlives its cause, also once its feature is switched off."""
    jobs = history.lives("PodMigrationJob")
    for life in (*history.lives("Node"), *history.lives("Pod")):
        for trace in sorted({each for state in life.states() for each in _traces(state)}):
            # Only a gate has no cause: it is lifted at once.
            causes = [] if trace.startswith("the gate") else _causes(history, life, trace, jobs)

            def is_there(version, life=life, trace=trace):
                # A replacement must wait out an outage, as its ReplicaSet would remove a cut-off pod for it.
                return trace in _traces(life.at(version)) and not (trace == _EXTRA and cut_off(history, version))

            def is_left(version, causes=causes, is_there=is_there):
                return is_there(version) and not any(map(_is_under_way, existing(causes, version)))

            if _COST in trace and history.lives("UnitedDeployment", life.workload):
                spans = _cost_with_no_scale_down(history, life, causes, is_left)
                yield from _too_long(history, life, trace, spans, causes)
                continue
            nodes = history.lives("Node") if trace == _EXTRA else ()
            spans = [(first.time, end) for first, end in history.spans([life, *nodes, *causes], is_left)]
            if trace == _EXTRA:
                spans = [(start + _REPORTS_WITHIN * _ends_an_outage(history, start), end) for start, end in spans]
            for first, end in history.spans([life, *nodes], is_there):
                spans += [(max(first.time, off.time), min(end, off.until)) for off in history.noted(SWITCHED_OFF)]
            yield from _too_long(history, life, trace, spans, causes)
    yield from _marks_of_waves(history)


def _ends_an_outage(history, time):
    return bool(cut_off(history, history.version_at(time - 1)))


def _too_long(history, life, trace, spans, causes):
    for start, end in spans:
        if history.elapsed(start, end, (API, FREEZE, NO_LEADER)) > LEFTOVER_SECONDS:
            text = f"{life.key} kept {trace} for {end - start:.0f} s with no cause"
            yield Violation(start, text, (life.key, *(each.key for each in causes[-3:])), end)
            return


def _cost_with_no_scale_down(history, life, causes, is_left):
    """A UnitedDeployment also marks the pods that are to go: those on a tainted node, and those beyond its replicas."""
    node = history.lives("Node", reading.node_name(life.states()[-1]))
    subsets, pods = history.of(life.workload, "Deployment"), history.of(life.workload)

    def has_no_cause(version):
        planned = sum(each["spec"]["replicas"] for each in existing(subsets, version))
        surplus = max(planned, sum(map(reading.is_active, existing(pods, version))))
        tainted = any(map(reading.taints, existing(node, version)))
        return is_left(version) and not tainted and surplus <= history.wants(life.workload, version)

    return [(first.time, end) for first, end in history.spans([*pods, *subsets, *node, *causes], has_no_cause)]


def _marks_of_waves(history):
    for note in history.noted("berth"):
        for name in note.data.get("nodes", ()) if note.data["code"] == 0 and "--wave-size" in note.text else ():
            node = history.get("Node", name, note.version)
            if any(each.startswith(_WAVE_MARKS) for each in (*reading.labels(node), *reading.annotations(node))):
                yield Violation(note.until, f"{name} kept the marks of waves that had all ended well", (name,))


def _traces(document):
    """What Berth has put on a node or a pod for the time being, each in words."""
    if not reading.is_active(document):
        return set()
    marks = (*reading.labels(document), *reading.annotations(document))
    found = {each for each in marks if reading.is_berths(each) or each.startswith(_AUTOSCALER_MARKS)}
    if document["kind"] == "Node":
        found = {each for each in found if not each.startswith(_WAVE_MARKS)}
        if document["spec"].get("unschedulable"):
            found.discard("berth.dev/consolidated")  # until an autoscaler deletes the node
        taints = [each for each in reading.taints(document) if reading.is_berths(each["key"])]
        return {f"the taint {each['key']}={each.get('value', '')}" for each in taints} | _in_words(found)
    if reading.is_placeholder(document):
        return {"its room as a placeholder"}
    if reading.is_extra(document):
        return {_EXTRA}
    if reading.goes_first(document):
        found.add(_COST)
    gates = document["spec"].get("schedulingGates", ())
    return {f"the gate {each['name']}" for each in gates} | _in_words(found - {*_LASTING})


def _in_words(marks):
    return {f"the mark {each}" for each in marks}


def _causes(history, life, trace, jobs):
    """The jobs, waiting pods and marked nodes for whose sake the object may have the trace."""
    if life.kind == "Node":
        owner = history.by_uid.get(trace.partition("=")[2])
        return [owner] if owner and owner.kind != "Node" else [job for job in jobs if _touches(history, job, life.key)]
    if reading.is_placeholder(life.first):
        return [each for each in (*jobs, *history.lives("Pod")) if life.key.endswith(each.uid) and each is not life]
    if trace in _HOLD_MARKS:
        return history.lives("Node", reading.node_name(life.states()[-1]))
    olds = [each for each in history.of(life.workload) if any(reading.mentions(x, each.uid) for x in life.states())]
    keys = {life.key, *(each.key for each in olds)}
    return [life, *(job for job in jobs if reading.pod_of(job.first) in keys)]


def _touches(history, job, node):
    """Whether the job's pod, or a pod that was started for it, was ever on the node or meant for it."""
    olds = history.lives("Pod", reading.pod_of(job.first))
    uids = [job.uid, *(each.uid for each in olds)]
    return any(
        node in (reading.node_name(pod), pod.get("status", {}).get("nominatedNodeName"))
        and (life in olds or any(each in life.key or reading.mentions(pod, each) for each in uids))
        for life in (*history.of(""), *(each for old in olds[:1] for each in history.of(old.workload)))
        if life.kind == "Pod"
        for pod in life.states()
    )


def _is_under_way(cause):
    """Whether a job has yet to end, a pod to get a node, or a node to lose the mark of a drain."""
    if cause["kind"] == "Node":
        return cause["spec"].get("unschedulable") or any(
            each["key"] in _REMOVAL_TAINTS for each in reading.taints(cause)
        )
    return reading.is_active(cause) and not (cause["kind"] == "Pod" and reading.node_name(cause))
