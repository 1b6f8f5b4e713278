"""Fills a sandbox through etcd: the API server would take ten minutes to create 150,000 running pods."""

import itertools
import uuid
from collections.abc import Iterable

import grpc
import msgspec

from berth_core.objects.records import Document
from berth_sandbox.sandbox import Sandbox

_FOLDERS = {
    "Node": "minions",
    "NodeResourceTopology": "topology.node.k8s.io/noderesourcetopologies",
    "PodMigrationJob": "scheduling.koordinator.sh/podmigrationjobs",
}
_PER_TRANSACTION = 100


def seed(sandbox: Sandbox, documents: Iterable[Document]) -> None:
    """Stores the objects as JSON, which the API server reads as its own. They replace any of the same name."""
    store(sandbox, map(_entry, documents))


def store(sandbox: Sandbox, entries: Iterable[tuple[str, bytes]]) -> None:
    """Writes keys and values while the API server is down."""
    sandbox["apiserver"].kill()
    puts = (_field(2, _field(2, _field(1, key.encode()) + _field(2, value))) for key, value in entries)
    with grpc.insecure_channel(f"unix:{sandbox.supervisor.folder}/etcd:1") as channel:
        transact = channel.unary_unary("/etcdserverpb.KV/Txn")
        while batch := b"".join(itertools.islice(puts, _PER_TRANSACTION)):
            transact(batch, timeout=60)
    sandbox["apiserver"].start()


def key(kind: str, namespace: str | None, name: str) -> str:
    return "/".join(filter(None, ("/registry", _FOLDERS.get(kind, kind.lower() + "s"), namespace, name)))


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
