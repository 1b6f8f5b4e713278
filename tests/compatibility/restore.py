"""Loads recorded objects into a fresh API server, as if they had been written a moment ago.

The API server chooses UIDs, creation times and versions, so whatever quotes one is rewritten. That is done on the
text, with none of Berth's codecs, so that today's code still reads the released spelling. A topology's
fingerprint covers a placeholder's name, which holds a UID: the simulated kubelet publishes that anew when it starts.
"""

import copy
import hashlib
import json
import re
from datetime import UTC, datetime

UID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d")
ADMISSION, HOLD, BOUND_ON = "berth.dev/admission", "berth.dev/hold", "berth.dev/topology-version"
SURGE = "berth.dev/surge"


def key(document):
    metadata = document["metadata"]
    return "/".join(filter(None, (metadata.get("namespace"), metadata["name"])))


def restore(kube, recorded):
    """Returns the objects as stored. No controller may run meanwhile, or it would act on half a cluster."""
    labels = {key(each): each["metadata"]["labels"] for each in recorded if each["kind"] == "Namespace"}
    recorded = [each for each in recorded if each["kind"] != "Namespace"]
    for name in {each["metadata"].get("namespace", "default") for each in recorded}:
        kube.apply({"kind": "Namespace", "metadata": {"name": name, "labels": labels.get(name, {})}})
        kube.apply({"kind": "ServiceAccount", "metadata": {"name": "default", "namespace": name}})
    loader = _Loader(kube, recorded)
    waiting = list(recorded)
    while waiting:
        ready = next((each for each in waiting if loader.can_create(each)), None)
        assert ready, f"these refer to each other: {[key(each) for each in waiting]}"
        loader.create(ready)
        waiting.remove(ready)
    steps = {
        "PodMigrationJob": loader.finish_job,
        "Node": loader.finish_spec,
        "Pod": loader.finish_pod,
        "NodeResourceTopology": loader.finish_topology,
    }
    for each in recorded:
        if each["kind"] in steps:
            steps[each["kind"]](each)
    return [kube.get(each["kind"], key(loader.stored[each["metadata"]["uid"]])) for each in recorded]


class _Loader:
    def __init__(self, kube, recorded):
        self.kube = kube
        self.stored = {}
        """The new objects, by recorded UID."""
        self.recorded = {each["metadata"]["uid"] for each in recorded}
        last = max(_time(each["metadata"]["creationTimestamp"]) for each in recorded)
        self.shift = datetime.now(UTC) - last

    def can_create(self, document):
        return set(UID.findall(json.dumps(_creatable(document)))) & self.recorded <= self.stored.keys()

    def create(self, document):
        body = self._remapped(_creatable(document))
        annotations = body["metadata"].get("annotations", {})
        if HOLD in annotations:
            annotations[HOLD] = self._with_new_mark(annotations[HOLD], document["metadata"]["annotations"][HOLD])
        if BOUND_ON in annotations:
            topology = self.kube.get("NodeResourceTopology", body["spec"]["nodeName"])
            annotations[BOUND_ON] = topology["metadata"]["resourceVersion"]
        created = self.stored[document["metadata"]["uid"]] = self.kube.create(body)
        if "status" in document and document["kind"] != "PodMigrationJob":
            status = self._remapped(document["status"])
            if "observedGeneration" in status:
                status["observedGeneration"] = created["metadata"]["generation"]
            self.kube.patch(document["kind"], key(created), {"status": status}, "status")

    def finish_spec(self, document):
        if document["spec"] != _creatable(document)["spec"]:
            self.kube.patch(document["kind"], key(document), {"spec": self._remapped(document["spec"])})

    def finish_pod(self, pod):
        self.finish_spec(pod)
        if recorded := pod["metadata"].get("annotations", {}).get(SURGE):
            since = json.loads(recorded)["since"]
            text = self._with_new_mark(self._remapped(recorded), recorded)
            text = text.replace(f'"since":{since}', f'"since":{since + self.shift.total_seconds()}')
            self.kube.patch("Pod", key(pod), {"metadata": {"annotations": {SURGE: text}}})
        if "deletionTimestamp" in pod["metadata"]:
            self.kube.delete("Pod", key(pod), gracePeriodSeconds=pod["metadata"]["deletionGracePeriodSeconds"])

    def finish_topology(self, topology):
        """Written last, as its agent did: Berth doubts a topology that is older than the pods it lists."""
        self.kube.patch(topology["kind"], key(topology), {"attributes": self._remapped(topology["attributes"])})

    def finish_job(self, job):
        """The Arbitration condition quotes a digest of the admission's exact text, in which UIDs have changed."""
        name, admission = key(job), job["metadata"]["annotations"][ADMISSION]
        status = json.dumps(self._remapped(job["status"]))
        assert _digest(admission) in status
        status = status.replace(_digest(admission), _digest(self._remapped(admission)))
        self.kube.patch(job["kind"], name, {"spec": self._remapped(job["spec"])})
        self.kube.patch(job["kind"], name, {"status": json.loads(status)}, "status")

    def _with_new_mark(self, text, recorded):
        """A hold or a surge says when its workload's newest pods were created, to tell the replacement from them."""
        mark = json.loads(recorded)["mark"]
        newest = max(_time(self.stored[uid]["metadata"]["creationTimestamp"]) for uid in mark["uids"])
        return text.replace(f'"created":{mark["created"]}', f'"created":{int(newest.timestamp())}')

    def _remapped(self, value):
        uids = {old: new["metadata"]["uid"] for old, new in self.stored.items()}
        text = UID.sub(lambda found: uids.get(found[0], found[0]), json.dumps(value))
        return json.loads(TIME.sub(lambda found: f"{_time(found[0]) + self.shift:%Y-%m-%dT%H:%M:%S}", text))


def _creatable(document):
    """The object without what the API server sets, and without what must wait for later objects."""
    body = copy.deepcopy({name: value for name, value in document.items() if name != "status"})
    for name in ("uid", "creationTimestamp", "generation", "deletionTimestamp", "deletionGracePeriodSeconds"):
        body["metadata"].pop(name, None)
    if body["kind"] == "PodMigrationJob":  # a job and its placeholder name each other's UID
        body["spec"].pop("reservationOptions", None)
    if body["kind"] == "NodeResourceTopology":
        del body["attributes"]
    if body["kind"] == "Node":  # a taint names a pod's UID
        body["spec"].pop("taints", None)
    if body["kind"] == "Pod":  # and that pod's toleration names its own
        tolerations = body["spec"]["tolerations"]
        body["spec"]["tolerations"] = [each for each in tolerations if each.get("value") != document["metadata"]["uid"]]
        body["metadata"].get("annotations", {}).pop(SURGE, None)  # as does a detached pod's annotation
    return body


def _digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _time(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)
