"""What the records of all objects have in common.

A record keeps only the fields in use, and shares equal parts with other records, so treat every
mapping in one as read-only.
"""

import sys
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, TypedDict, TypeVar

import msgspec
from msgspec import Struct, field

from berth_core.kube import nesting

T = TypeVar("T")

Document = dict[str, Any]
"""An object as the API spells it."""

Encoded = bytes | msgspec.Raw
"""One object's JSON."""


class Record(Struct, frozen=True, kw_only=True, gc=False):
    """The identity of one version of an object, and the base of every compact record."""

    key: str
    """`namespace/name`, or the name alone for a cluster-scoped object."""
    uid: str
    version: int
    """The resourceVersion, which rises with each write to objects of one resource."""

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def namespace(self) -> str:
        return self.key.rpartition("/")[0]


class Identity(TypedDict):
    """The fields of `Record`, as keyword arguments."""

    key: str
    uid: str
    version: int


class Owner(Struct, frozen=True, rename="camel", gc=False):
    """An entry of `ownerReferences`."""

    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None


class Metadata(Struct, rename="camel", gc=False):
    """An object's `metadata` as the API's JSON has it, for decoders."""

    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    owner_references: tuple[Owner, ...] = ()

    def identity(self) -> Identity:
        """The fields of `Record`: `Thing(**metadata.identity(), ...)`."""
        key = key_of(self.namespace, self.name)
        return {"key": key, "uid": self.uid, "version": int(self.resource_version or 0)}

    @property
    def created(self) -> float:
        return seconds(self.creation_timestamp)

    @property
    def controller(self) -> Owner | None:
        for owner in self.owner_references:
            if owner.controller:
                return _shared_owner(owner)
        return None


class _Name(Struct, rename="camel"):
    name: str
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""


class _Named(Struct):
    metadata: _Name


_NAMED = msgspec.json.Decoder(_Named)


def identify(encoded: Encoded) -> Record:
    """An object's key, UID and version. It works even when the rest of the object cannot be decoded."""
    meta = nesting.decode(_NAMED, encoded).metadata
    return Record(key=key_of(meta.namespace, meta.name), uid=meta.uid, version=int(meta.resource_version or 0))


def from_document(decode: Callable[[Encoded], T], document: Document) -> T:
    """Build a record from an object that is already parsed, with the decoder that an informer would use."""
    return decode(msgspec.json.encode(document))


def key_of(namespace: str, name: str) -> str:
    """An object's key: `namespace/name`, or the name alone for a cluster-scoped object."""
    return f"{namespace}/{name}" if namespace else name


def seconds(moment: datetime | str | None) -> float:
    """An API timestamp as seconds since the epoch; 0 if absent."""
    if not moment:
        return 0.0
    return (datetime.fromisoformat(moment) if isinstance(moment, str) else moment).timestamp()


def timestamp(moment: float) -> str:
    """Seconds since the epoch as an API timestamp, which has whole seconds only."""
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def shared(mapping: dict[str, str]) -> dict[str, str]:
    """An equal mapping that all callers share, so that the labels of a workload's replicas are stored once."""
    return _shared_mapping(tuple(mapping.items()))


@lru_cache(maxsize=16384)
def _shared_mapping(items: tuple[tuple[str, str], ...]) -> dict[str, str]:
    return {sys.intern(key): sys.intern(value) for key, value in items}


@lru_cache(maxsize=16384)
def _shared_owner(owner: Owner) -> Owner:
    return owner
