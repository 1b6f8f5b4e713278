"""Fills a sandbox through etcd: the API server would take ten minutes to create 150,000 running pods."""

import itertools
import uuid
from collections.abc import Iterable

import grpc
import httpx
import msgspec

from berth_core.kube.resources import PODS
from berth_core.objects.records import Document
from berth_sandbox.sandbox import Sandbox

_FOLDERS = {
    "Node": "minions",
    "NodeResourceTopology": "topology.node.k8s.io/noderesourcetopologies",
    "PodMigrationJob": "scheduling.koordinator.sh/podmigrationjobs",
}
_PER_TRANSACTION = 100
_PROTOBUF = "application/vnd.kubernetes.protobuf"


def seed(sandbox: Sandbox, documents: Iterable[Document]) -> None:
    """Stores the objects as JSON, which the API server reads as its own. They replace any of the same name."""
    store(sandbox, map(_entry, documents))


def store(sandbox: Sandbox, entries: Iterable[tuple[str, bytes]]) -> None:
    """Writes keys and values while the API server is down."""
    sandbox["apiserver"].kill()
    put(sandbox, entries)
    sandbox["apiserver"].start()


def put(sandbox: Sandbox, entries: Iterable[tuple[str, bytes]]) -> None:
    """Writes keys and values. An API server that is up learns of them by its watch, so keep them few."""
    _transact(sandbox, (_field(2, _field(1, key.encode()) + _field(2, value)) for key, value in entries))


def delete(sandbox: Sandbox, keys: Iterable[str]) -> None:
    _transact(sandbox, (_field(3, _field(1, key.encode())) for key in keys))


def stored_pods(sandbox: Sandbox, names: Iterable[str]) -> dict[str, bytes]:
    """These pods of the namespace `default` by their keys, in protobuf, as a real etcd holds them."""
    headers = {"Authorization": f"Bearer {sandbox.plane.tokens['admin']}", "Accept": _PROTOBUF}
    with httpx.Client(base_url=sandbox.plane.server, verify=sandbox.plane.tls, headers=headers, timeout=60) as client:
        replies = {name: client.get(PODS.path(f"default/{name}")).raise_for_status() for name in names}
    return {key("Pod", "default", name): reply.content for name, reply in replies.items()}


def key(kind: str, namespace: str | None, name: str) -> str:
    return "/".join(filter(None, ("/registry", _FOLDERS.get(kind, kind.lower() + "s"), namespace, name)))


def _transact(sandbox: Sandbox, operations: Iterable[bytes]) -> None:
    pending = (_field(2, each) for each in operations)
    with grpc.insecure_channel(f"unix:{sandbox.supervisor.folder}/etcd:1") as channel:
        transact = channel.unary_unary("/etcdserverpb.KV/Txn")
        while batch := b"".join(itertools.islice(pending, _PER_TRANSACTION)):
            transact(batch, timeout=60)


def _entry(document: Document) -> tuple[str, bytes]:
    metadata = {"uid": str(uuid.uuid4()), "creationTimestamp": "2026-01-01T00:00:00Z"} | document["metadata"]
    encoded = msgspec.json.encode(document | {"metadata": metadata})
    return key(document["kind"], metadata.get("namespace"), metadata["name"]), encoded


def _field(number: int, content: bytes) -> bytes:
    """A length-delimited protobuf field."""
    head, length = bytearray([number << 3 | 2]), len(content)
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*head, length]) + content
