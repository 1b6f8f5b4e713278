"""The invariant that Berth says what happened. It alone reads Berth's status, to compare it with the rest."""

import math
import signal

from tests.soak import reading
from tests.soak.history import OUTAGES, SWITCHED_OFF, existing
from tests.soak.removals import LAG_SECONDS, REQUEST
from tests.soak.violation import Violation


def truth(history, removals):
    """A command's exit code, its summary and the job's status say what happened."""
    for job in history.lives("PodMigrationJob"):
        ended = next((each for each in job.changes if each.new and not reading.is_active(each.new)), None)
        if ended and (life := _pod_of(history, ended)):
            for text in _untrue_of_job(history, removals, ended, life):
                yield Violation(ended.time, f"job {job.key} {text}", (job.key, life.workload or life.key))
    for note in history.noted("berth"):
        lies = ["crashed"] if "Traceback" in note.data["errors"] else _COMMANDS[note.data["command"]](history, note)
        for text in lies:
            about = (*note.data.get("nodes", ()), note.data.get("pod", ""))
            yield Violation(note.time, f"`{note.text}` {text}", about, note.until)
    for note in history.noted("quiet"):
        for each in existing(history.lives("UnitedDeployment"), math.inf):
            key, says = reading.key(each), each.get("status", {}).get("readyReplicas", 0)
            if says != (ready := sum(map(reading.is_ready, existing(history.of(key), math.inf)))):
                yield Violation(note.until, f"{key} says that {says} pods are Ready, but {ready} are", (key,))


def _pod_of(history, change):
    """The life of the pod that a job moves."""
    born = change.life.changes[0].version
    namesakes = [each for each in history.lives("Pod", reading.pod_of(change.new)) if each.changes[0].version < born]
    return history.by_uid.get(change.new["spec"]["podRef"].get("uid")) or next(reversed(namesakes), None)


def _has_not_moved(life, asked, ended):
    """Whether a pod is as it was when its move was asked for. A Pending pod is not evicted, but gets a node."""
    pod = life.at(ended)
    return reading.is_active(pod) and bool(
        reading.node_name(life.at(asked) or life.first) or not reading.node_name(pod)
    )


def _untrue_of_job(history, removals, ended, life):
    job, version, status = ended.new, ended.version, ended.new["status"]
    removal, stays = removals.of.get(life.uid), reading.is_active(life.at(version))
    its_doing = removal and removal.job is ended.life and removal.change.version < version
    # The soak's jobs evict. A spread may delete a job's pod meanwhile, if that is lost or stuck.
    its_doing = its_doing and (removal.evicted or removal.how != REQUEST)
    # While migration is off no job acts, and the operator clears up after all. It leads before the note says so.
    off = history.noted(SWITCHED_OFF)
    its_doing = its_doing and not any(each.time - LAG_SECONDS <= removal.decided <= each.until for each in off)
    replacements = [pod for each in removals.replacements_of(life) for pod in each.states(version)]
    if status["phase"] == "Succeeded":
        if _has_not_moved(life, ended.life.changes[0].version, version):
            yield f"succeeded, but {life.key} is still there"
        elif reading.mode(job) == "SurgeFirst" and removal and reading.is_ready(removal.pod):
            ready = sum(map(reading.is_ready, existing(history.of(life.workload), removal.change.version)))
            if not any(map(reading.is_ready, replacements)) and ready < history.wants(life.workload, version):
                yield f"succeeded as a surge, but {life.key} went and no replacement was Ready"
        if (named := status.get("podRef")) and status.get("nodeName"):
            lives = history.lives("Pod", f"{named['namespace']}/{named['name']}")
            if status["nodeName"] not in {reading.node_name(pod) for each in lives for pod in each.states(version)}:
                yield f"says that {named['name']} runs on {status['nodeName']}, where it never was"
    elif status.get("reason") == "MissingPod" and (stays or (its_doing and removal.how == REQUEST)):
        yield f"says that its pod went missing, but {life.key} " + ("is there" if stays else "went by this job")
    elif its_doing and not reading.condition(job, "Eviction"):
        yield f"ended {status['phase']} with no word of having removed {life.key}"


def _drain(history, note):
    code, report = note.data["code"], note.data["report"]
    if report is None:
        yield from _failed_for_nothing(history, note, "printed no report")
        return
    if code == -signal.SIGTERM and note.data["interrupted"]:  # it came after the report, while Python was exiting
        code = int(not report.get("drained"))
    if report.get("drained", False) != (code == 0):
        yield f"exited with {code}, but reports drained: {report.get('drained', False)}"
    # A pod may come once a node is uncordoned, or from a scheduler that had not yet seen the cordon.
    start = history.version_at(note.time)
    first = [life for life in history.lives("Pod") if (pod := life.at(start)) and reading.is_active(pod)]
    first = [life for life in first if reading.node_name(life.at(start)) in note.data["nodes"]]
    left = [life.key for life in first if reading.is_active(life.at(note.version))]
    if code == 0 and left:
        yield f"exited with 0, but left {', '.join(left)}"
    states = {each["pod"]: each["state"] for each in report.get("pods", ())}
    for key in left:
        if states.get(key) in ("moved", "gone", "lost"):
            yield f"reports {key} as {states[key]}, but it is still there"
    if code and not left and not {"failed", "lost"} & set(states.values()):
        yield from _failed_for_nothing(history, note, "names no pod that failed, and left none")


def _migrate(history, note):
    life = history.by_uid[note.data["uid"]]
    jobs = [each for each in history.lives("PodMigrationJob") if f"/{each.key} " in note.data["output"]]
    if note.data["code"] == 0 and _has_not_moved(life, history.version_at(note.time), note.version):
        yield f"exited with 0, but {life.key} is still there"
    if note.data["code"] and jobs and all(reading.phase(each.states(note.version)[-1]) == "Succeeded" for each in jobs):
        yield from _failed_for_nothing(history, note, "had a job that succeeded")


def _defrag(history, note):
    pods = [pod for life in history.lives("Pod", note.data["pod"]) for pod in life.states(note.version)]
    planned = any(each.get("plan") for each in (note.data["report"] or {}).get("items", ()))
    if note.data["code"] == 0 and planned and not any(map(reading.node_name, pods)):
        yield f"exited with 0, but {note.data['pod']} has no node"


def _failed_for_nothing(history, note, what):
    """Yields a complaint, unless an outage, an interruption or the command's own words explain its failure."""
    outage = any(each.time < note.until and note.time < each.until for each in history.noted(*OUTAGES))
    if note.data["code"] == 0 or not (outage or note.data.get("interrupted") or "berth:" in note.data["errors"]):
        yield f"exited with {note.data['code']}, but {what}"


_COMMANDS = {"drain": _drain, "migrate": _migrate, "defrag": _defrag}
