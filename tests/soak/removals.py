"""Who removed each pod, and on whose behalf. No I/O.

Berth removes a pod in three ways: by its own request; by handing a ReplicaSet a pod, which then deletes its surplus;
and by scaling down a UnitedDeployment's subset.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field

from tests.soak import reading
from tests.soak.history import API, FREEZE, Change, Life, existing

LAG_SECONDS = 2
"""How stale Berth's view may be. It is not blamed for what others did within that time of its write."""
_FOLLOW_SECONDS = 10  # within which a controller acts on a write

REQUEST, HAND_OVER, SCALE_DOWN = "removed", "handed a ReplicaSet a pod, so that it removed", "scaled a subset down by"


@dataclass
class Removal:
    """The change by which a pod began to terminate. `how` is empty unless that was Berth's doing."""

    change: Change
    author: str
    how: str = ""
    decided: float = 0.0
    """The time of Berth's write."""
    evicted: bool = False
    job: Life | None = None
    replacements: list[Life] = field(default_factory=list)
    """The pods that Berth may have started in its place."""

    @property
    def life(self):
        return self.change.life

    @property
    def pod(self):
        return self.change.old

    @property
    def preempted(self):
        return reading.condition(self.pod, "DisruptionTarget").get("reason") == "PreemptionByScheduler"

    def __str__(self):
        return f"Berth {self.how} {self.life.key}" + (f" for job {self.job.key}" if self.job else "")


class Removals:
    """Every `Removal` of a history, by the pod's UID in `of`, and Berth's own in order in `berths`."""

    def __init__(self, history):
        self._history, self.of = history, {}
        self._requests = defaultdict(list)
        for each in history.requests:
            if (each.verb, each.resource) in (("delete", "pods"), ("create", "pods/eviction")):
                self._requests[each.key].append(each)
        # Berth's changes that each call for one deletion, by the UID of the ReplicaSet or of its Deployment.
        self._surplus = defaultdict(list)
        for change in history.changes:
            if change.old and change.life.kind == "Pod":
                self._follow_pod(change)
            elif change.old and change.new and change.life.kind == "Deployment":
                self._follow_subset(change)
        self.berths = [each for each in self.of.values() if each.how]

    def replacements_of(self, life):
        others = (each for each in self._history.of(life.workload) if each is not life)
        return [each for each in others if any(reading.mentions(state, life.uid) for state in each.states())]

    def in_view(self, removal):
        """The version before which Berth should have known of everything when it caused the removal."""
        return self._history.version_at(self._history.before(removal.decided, LAG_SECONDS, (API, FREEZE)))

    def believed_ready(self, removal):
        """The workload's pods that were Ready just before the removal, or that others had only just taken."""
        since, version = self.in_view(removal), removal.change.version

        def just_lost(life):
            gone = self.of.get(life.uid)
            recent = [life.at(since), *(each.new for each in life.changes if since < each.version < version)]
            return any(map(reading.is_ready, recent)) and not (gone and gone.how and gone.change.version < version)

        return {life for life in self._history.of(removal.life.workload) if just_lost(life)}

    def _follow_pod(self, change):
        old, new = change.old, change.new
        if "deletionTimestamp" not in old["metadata"] and (new is None or "deletionTimestamp" in new["metadata"]):
            self.of[change.life.uid] = self._attribute(change)
        elif new and reading.is_extra(old) and not reading.is_extra(new):
            owner = self._history.by_uid.get(reading.controller(new)["uid"])
            replica_set = owner and owner.at(change.version)
            if replica_set and len(owned(self._history, owner, change.version)) > replica_set["spec"]["replicas"]:
                self._surplus[owner.uid].append(change)

    def _follow_subset(self, change):
        history, workload = self._history, change.life.workload
        fewer = change.old["spec"]["replicas"] - change.new["spec"]["replicas"]
        if fewer > 0 and reading.controller(change.new).get("kind") == "UnitedDeployment":
            earlier = history.version_at(history.before(change.time, _FOLLOW_SECONDS))
            asked = [history.wants(workload, earlier)] + [
                each.new["spec"]["replicas"]
                for each in history.by_uid[reading.controller(change.new)["uid"]].changes
                if each.new and earlier < each.version < change.version
            ]
            if asked == sorted(asked):  # else the user has scaled it down
                self._surplus[change.life.uid] += [change] * fewer

    def _attribute(self, change):
        history, life, request = self._history, change.life, self._request_for(change)
        removal = Removal(change, request.agent if request else "somebody", decided=change.time)
        if request and request.by_berth:
            removal.decided, removal.evicted = request.time, request.resource == "pods/eviction"
            removal.how, removal.replacements = REQUEST, self.replacements_of(life)
            removal.job = None if removal.preempted else self._job_for(change)
        elif request and request.agent == "replicaset-controller" and (cause := self._cause_of_surplus(change)):
            removal.decided = self._sent(cause)
            if cause.life.kind == "Pod":
                removal.how, removal.replacements = HAND_OVER, [cause.life]
                # The ReplicaSet may pick a pod whose own job has handed nothing over.
                if not all(map(reading.is_extra, existing(self.replacements_of(life), change.version))):
                    removal.job = self._job_for(change)
            else:
                since = self._last_without_surge(life.workload, cause.version)
                started = [each for each in history.of(life.workload) if not reading.is_ready(each.at(since))]
                removal.how, removal.replacements = SCALE_DOWN, [each for each in started if each is not life]
        return removal

    def _sent(self, change):
        """When Berth sent the write that made this change."""
        writes = (each for each in self._history.requests if each.by_berth and each.key == change.life.key)
        return max((each.time for each in writes if each.time <= change.time), default=change.time)

    def _request_for(self, change):
        namesakes = self._history.lives("Pod", change.life.key)
        index = namesakes.index(change.life)
        since = namesakes[index - 1].changes[-1].time if index else -math.inf
        sent = [each for each in self._requests[change.life.key] if since < each.time <= change.time]
        done = [each for each in sent if 200 <= each.code < 300 and each.user != "simulated-nodes"]
        # An API server that is killed may have stored a write that it never answered.
        return done[0] if done else next((each for each in reversed(sent) if not 0 < each.code < 500), None)

    def _job_for(self, change):
        since = self._history.version_at(self._history.before(change.time, LAG_SECONDS))
        jobs = [
            each for each in self._history.lives("PodMigrationJob") if reading.pod_of(each.first) == change.life.key
        ]
        for version in (change.version, since):
            for job in jobs:
                if (state := job.at(version)) and reading.phase(state) == "Running":
                    return job
        return None

    def _cause_of_surplus(self, change):
        history = self._history
        replica_set = history.by_uid.get(reading.controller(change.old).get("uid"))
        if replica_set is None:
            return None
        deployment = reading.controller(replica_set.first).get("uid")
        siblings = existing(history.of(change.life.workload, "ReplicaSet"), change.version)
        revisions = [each for each in siblings if reading.controller(each).get("uid") == deployment]
        rolling = any(each["spec"]["replicas"] for each in revisions if reading.uid(each) != replica_set.uid)
        pods = [*owned(history, replica_set, change.version), *self._incoming(replica_set, change.version)]
        ready = sum(map(reading.is_ready, pods))
        wanted = (replica_set.at(change.version) or replica_set.first)["spec"]["replicas"]
        nodes = existing(history.lives("Node"), change.version)
        if rolling and reading.is_ready(change.old) and ready >= wanted:
            return None  # the rollout has asked for no more Ready pods than are left
        # A rollout removes unready pods too, but a scale-down just before is likelier why one that is cut off goes.
        by_rollout = rolling and reading.node_name(change.old) not in reading.silent(nodes)
        for owner in (replica_set.uid,) if by_rollout else (replica_set.uid, deployment):
            causes = self._surplus[owner]
            causes[:] = [each for each in causes if history.elapsed(each.time, change.time, (API,)) < _FOLLOW_SECONDS]
            if causes:
                return causes.pop(0)
        return None

    def _incoming(self, replica_set, version):
        """The replacements of the ReplicaSet's pods that have left, until it is handed them."""
        lives = self._history.of(replica_set.workload)
        own = [life for life in lives if replica_set.uid in (reading.controller(s).get("uid") for s in life.states())]
        left = [life for life in own if not reading.is_active(life.at(version))]
        extras = filter(reading.is_extra, existing(lives, version))
        return [pod for pod in extras if any(reading.mentions(pod, life.uid) for life in left)]

    def _last_without_surge(self, workload, version):
        """The last version at which a UnitedDeployment's subsets had no more replicas, together, than it wants."""
        subsets = self._history.of(workload, "Deployment")
        scalings = sorted(each.version - 1 for life in subsets for each in life.changes if each.version <= version)
        for at in reversed(scalings):
            if sum(each["spec"]["replicas"] for each in existing(subsets, at)) <= self._history.wants(workload, at):
                return at
        return 0


def owned(history, replica_set, version):
    """The pods that a ReplicaSet counts."""
    pods = filter(reading.is_active, existing(history.of(replica_set.workload), version))
    return [pod for pod in pods if reading.controller(pod).get("uid") == replica_set.uid]
