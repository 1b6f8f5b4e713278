"""Puts a soak's verdict into words, with the history that explains each violation. No I/O."""

from collections import Counter

from tests.soak import reading
from tests.soak.history import OUTAGES

_SECONDS_BEFORE, _SECONDS_AFTER, _MOST_LINES, _MOST_EXPLAINED = 15, 2, 70, 5
_OVERLOADED = 8


def lines(history, verdict):
    """Yields the lines of the report. `verdict` has each invariant's violations."""
    start = history.changes[0].time
    for invariant, violations in verdict.items():
        for number, each in enumerate(violations):
            yield f"{invariant.upper()} at {each.time - start:.1f} s: {each.text}"
            if number < _MOST_EXPLAINED:
                yield from (f"  {time - start:6.1f}  {text}" for time, text in explanation(history, each))
                yield ""
    yield "actions: " + _tally(note.text for note in history.noted("count"))
    yield "jobs: " + _tally(map(_end_of, history.lives("PodMigrationJob")))
    end = history.changes[-1].time
    yield f"an operator could act for {history.elapsed(start, end):.0f} s of {end - start:.0f}"
    if (load := max((note.data["per_core"] for note in history.noted("load")), default=0)) > _OVERLOADED:
        yield f"the machine's load reached {load:.0f} for each core, which can make anything seem late"
    for invariant, violations in verdict.items():
        yield f"{invariant:<10} {f'BROKEN {len(violations)} times' if violations else 'ok'}"


def explanation(history, violation):
    """(time, text) for what happened around a violation to the objects that it is about."""
    start, end = violation.time - _SECONDS_BEFORE, max(violation.time, violation.until) + _SECONDS_AFTER
    about = {*violation.about} - {""}
    lives = {each for each in history.by_uid.values() if {each.key, each.workload} & about}
    keys = about | {each.key for each in lives}
    lives |= {each for each in history.lives("PodMigrationJob") if reading.pod_of(each.first) in keys}
    keys |= {each.key for each in lives}
    found = []
    for change in (each for each in history.changes if each.life in lives and start <= each.time <= end):
        if (text := _state(change.new)) != _state(change.old):
            found.append((change.time, f"{change.life.kind} {change.life.key}: {text}"))
    for each in history.requests:
        if start <= each.time <= end and each.key in keys and not each.resource.endswith("/status"):
            who = each.user if each.by_berth else each.agent
            found.append((each.time, f"    {who}: {each.verb} {each.resource} {each.key} ({each.code})"))
    names = {*keys, *(reading.node_name(pod) for each in lives if each.kind == "Pod" for pod in each.states())}
    for note in history.notes:
        if note.kind in OUTAGES or names & {*note.text.replace(",", "").split()}:
            moments = ((note.time, note.text), (note.until, f"end of: {note.text}"))
            found += [(time, f"* {text}") for time, text in moments if start <= time <= end]
    return sorted(sorted(found, key=lambda line: abs(line[0] - violation.time))[:_MOST_LINES])


def _state(document):
    if document is None:
        return "gone"
    spec, status = document["spec"], document.get("status", {})
    if document["kind"] == "Pod":
        state = "Ready" if reading.is_ready(document) else "not Ready" if reading.is_active(document) else "ending"
        place = reading.node_name(document) or f"no node{' (gated)' if spec.get('schedulingGates') else ''}"
        return f"{state} on {place}{', outside its ReplicaSet' if reading.is_extra(document) else ''}"
    if document["kind"] == "Node":
        return f"taints: {', '.join(each['key'] for each in reading.taints(document)) or 'none'}"
    if document["kind"] == "PodMigrationJob":
        return f"{reading.mode(document)} {_outcome(document)}: {status.get('message', '')[:160]}"
    if document["kind"] == "PodDisruptionBudget":
        return f"allows {status.get('disruptionsAllowed', 0)}"
    return f"wants {spec['replicas']}" if "replicas" in spec else "there"


def _end_of(job):
    last = job.states()[-1]
    cut_short = job.changes[-1].new is None and reading.is_active(last)
    return f"{reading.mode(last)} {'deleted unfinished' if cut_short else _outcome(last)}"


def _outcome(job):
    return f"{reading.phase(job)} {job.get('status', {}).get('reason', '')}".strip()


def _tally(words):
    return ", ".join(f"{count} {word}" for word, count in Counter(words).most_common()) or "none"
