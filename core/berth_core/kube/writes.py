"""The writes that the dispatcher sends, and how two of them on one object combine. No I/O."""

from dataclasses import dataclass, replace
from enum import StrEnum

from berth_core.kube import mergepatch
from berth_core.kube.resources import PODS, Resource
from berth_core.objects.records import Document, Record, key_of


class Verb(StrEnum):
    """What a write does to its object. The values are metric labels."""

    CREATE = "create"
    PATCH = "patch"
    REPLACE = "replace"
    BIND = "bind"
    EVICT = "evict"
    DELETE = "delete"


class Lane(StrEnum):
    """A class of writes with a concurrency limit of its own, so that a backlog in one delays no other."""

    URGENT = "urgent"
    STATUS = "status"
    EVENTS = "events"


_RELEVANCE = {Verb.DELETE: 3, Verb.EVICT: 3, Verb.BIND: 2}


@dataclass(frozen=True, slots=True, kw_only=True)
class Write:
    """The description of one write, for the dispatcher to send. Build it with this module's functions."""

    verb: Verb
    resource: Resource
    key: str
    uid: str
    """Empty for a creation."""
    body: Document
    subresource: str = ""
    lane: Lane = Lane.URGENT
    attempts: int = 6
    if_version: int | None = None
    """Compare and swap: the write fails with 409 unless the object is still at this version."""
    sees_pending: bool = False
    """The write was decided on `Dispatcher.overlay`, so our own earlier writes do not make `if_version` stale."""
    changes_nothing: bool = False

    @property
    def namespace(self) -> str:
        return self.key.rpartition("/")[0]

    @property
    def relevance(self) -> int:
        """Which of an object's waiting writes wins: a deletion replaces a binding, and both replace a patch."""
        return _RELEVANCE.get(self.verb, 1)

    @property
    def kind(self) -> tuple[Verb, str]:
        """The verb and the subresource. Only writes of one kind can be merged."""
        return self.verb, self.subresource

    def request(self) -> tuple[str, str, Document]:
        """The HTTP method, path and body."""
        if self.verb is Verb.CREATE:
            return "POST", self.resource.collection(self.namespace), self.body
        path = self.resource.path(self.key, self.subresource)
        if self.verb not in (Verb.PATCH, Verb.REPLACE):
            return ("DELETE" if self.verb is Verb.DELETE else "POST"), path, self.body
        # The UID keeps the write off another object of the same name.
        metadata = {**self.body.get("metadata", {}), "uid": self.uid}
        if self.if_version is not None:
            metadata["resourceVersion"] = str(self.if_version)
        return ("PATCH" if self.verb is Verb.PATCH else "PUT"), path, self.body | {"metadata": metadata}


def create(resource: Resource, document: Document, *, lane: Lane = Lane.URGENT) -> Write:
    """A write that creates an object. The document needs a name, so that a retry after a lost reply doubles nothing."""
    metadata = document["metadata"]
    key = key_of(metadata.get("namespace", ""), metadata["name"])
    body = {"apiVersion": resource.api_version, "kind": resource.kind} | document
    return Write(verb=Verb.CREATE, resource=resource, key=key, uid="", body=body, lane=lane)


def patch(
    resource: Resource,
    record: Record,
    body: Document,
    *,
    subresource: str = "",
    lane: Lane = Lane.STATUS,
    current: Document | None = None,
    if_unchanged: bool = False,
    sees_pending: bool = False,
) -> Write:
    """A write that applies a JSON merge patch.

    With `current`, the object as stored, one that changes nothing is skipped.

    Set `if_unchanged` whenever the patch replaces a list that others write too. For the status of a
    custom resource use `Dispatcher.set_status`: there the API server ignores the UID.
    """
    return Write(
        verb=Verb.PATCH,
        resource=resource,
        key=record.key,
        uid=record.uid,
        body=body,
        subresource=subresource,
        lane=lane,
        if_version=record.version if if_unchanged else None,
        sees_pending=sees_pending,
        changes_nothing=current is not None and mergepatch.apply(current, body) == current,
    )


def put(resource: Resource, record: Record, document: Document) -> Write:
    """A write that replaces the whole object, if it is still at the record's version."""
    body = {"apiVersion": resource.api_version, "kind": resource.kind} | document
    return Write(
        verb=Verb.REPLACE, resource=resource, key=record.key, uid=record.uid, body=body, if_version=record.version
    )


def delete(resource: Resource, record: Record, options: Document | None = None, *, if_unchanged: bool = False) -> Write:
    """A write that deletes the object with the record's UID. `options` are DeleteOptions.

    With `if_unchanged`, it fails with 409 unless the object is still at the record's version.
    """
    body = _only(record, {"propagationPolicy": "Background"} | (options or {}), if_unchanged)
    return Write(verb=Verb.DELETE, resource=resource, key=record.key, uid=record.uid, body=body)


def evict(pod: Record, options: Document | None = None, *, if_unchanged: bool = False) -> Write:
    """A write that evicts the pod. `if_unchanged` is as for `delete`.

    It is sent once: a 429 is a disruption budget's answer, which the caller must see.
    """
    body = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        "deleteOptions": _only(pod, options or {}, if_unchanged),
    }
    return Write(
        verb=Verb.EVICT, resource=PODS, key=pod.key, uid=pod.uid, subresource="eviction", body=body, attempts=1
    )


def nominate(pod: Record, node_name: str, *, if_unchanged: bool = False) -> Write:
    """The write that makes the pod's scheduler try this node first, and keep its room there. Empty withdraws that."""
    body = {"status": {"nominatedNodeName": node_name or None}}
    return patch(PODS, pod, body, subresource="status", lane=Lane.URGENT, if_unchanged=if_unchanged)


def bind(pod: Record, node_name: str, annotations: Document | None = None) -> Write:
    """A write that binds the pod to a node. It is sent once: kube-scheduler is waiting, and retries by itself."""
    metadata: Document = {"name": pod.name, "namespace": pod.namespace, "uid": pod.uid}
    body = {
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": metadata | ({"annotations": annotations} if annotations else {}),
        "target": {"kind": "Node", "name": node_name},
    }
    return Write(verb=Verb.BIND, resource=PODS, key=pod.key, uid=pod.uid, subresource="binding", body=body, attempts=1)


def _only(record: Record, options: Document, if_unchanged: bool) -> Document:
    version = {"resourceVersion": str(record.version)} if if_unchanged else {}
    return options | {"preconditions": {**(options.get("preconditions") or {}), "uid": record.uid, **version}}


def merged(older: Write, newer: Write) -> Write | None:
    """One write that stands for two of a kind, or None if both must be sent."""
    lane = Lane.URGENT if Lane.URGENT in (older.lane, newer.lane) else newer.lane
    if newer.verb is not Verb.PATCH:
        return replace(newer, lane=lane)
    guarded = older.if_version is not None or newer.if_version is not None
    # Merging two compare-and-swaps would hide the conflict that one of them is there to meet.
    if guarded and not (newer.sees_pending and newer.if_version == older.if_version):
        return None
    body = mergepatch.compose(older.body, newer.body)
    if body is None:
        return None
    return replace(newer, body=body, lane=lane, sees_pending=older.sees_pending)


def rebased(waiting: Write, sent: Write, version: int) -> Write:
    """The `waiting` write with its expected version raised to `version`, if only our own write `sent` came between."""
    if waiting.sees_pending and sent.if_version is not None and waiting.if_version == sent.if_version:
        return replace(waiting, if_version=version)
    return waiting
