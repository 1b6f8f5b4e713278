"""Strategic merge patches of a pod template, with the result and the order that Kubernetes gives."""

from collections import deque
from collections.abc import Hashable
from typing import Any

import msgspec

from berth_core.objects.records import Document

# By field name: none of these names means another list anywhere in a pod template. "" merges plain values.
MERGE_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "ephemeralContainers": "name",
    "env": "name",
    "ports": "containerPort",
    "volumeMounts": "mountPath",
    "volumeDevices": "devicePath",
    "volumes": "name",
    "imagePullSecrets": "name",
    "hostAliases": "ip",
    "topologySpreadConstraints": "topologyKey",
    "schedulingGates": "name",
    "resourceClaims": "name",
    "ownerReferences": "uid",
    "finalizers": "",
}
_DIRECTIVE, _RETAIN, _ORDER, _REMOVE = "$patch", "$retainKeys", "$setElementOrder/", "$deleteFromPrimitiveList/"
MOST_MERGED_AGAIN = 1 << 20
"""Bytes. An entry that a patch repeats is merged into the same item again, which costs that item's size each time."""


class PatchError(ValueError):
    """Kubernetes would refuse the patch."""


class _Repeats:
    """Adds up what the repeated entries of one patch cost."""

    def __init__(self) -> None:
        self._bytes = 0

    def count(self, field: str, item: Document) -> None:
        self._bytes += len(msgspec.json.encode(item))
        if self._bytes > MOST_MERGED_AGAIN:
            raise PatchError(
                f"the patch repeats entries of {field} so often that over {MOST_MERGED_AGAIN >> 20} MiB would be merged"
                f" again, which is the limit: give each {MERGE_KEYS[field]} once"
            )


def apply(original: Document, patch: Document) -> Document:
    """Neither argument changes. It takes time in proportion to their size."""
    return _apply(original, patch, _Repeats())


def _apply(original: Document, patch: Document, repeats: _Repeats) -> Document:
    if _DIRECTIVE in patch:
        if patch[_DIRECTIVE] not in ("replace", "delete"):
            raise PatchError(f"{_DIRECTIVE} is {patch[_DIRECTIVE]!r}: use replace or delete")
        return {} if patch[_DIRECTIVE] == "delete" else {k: v for k, v in patch.items() if k != _DIRECTIVE}
    fields = {key: value for key, value in patch.items() if not key.startswith((_RETAIN, _ORDER, _REMOVE))}
    result = _retained(original, fields, patch[_RETAIN]) if _RETAIN in patch else dict(original)
    for key, value in fields.items():
        result[key] = _merged(key, result.get(key), value, repeats)
    for directive, listed in patch.items():
        key = directive.partition("/")[2]
        if directive.startswith(_REMOVE) and isinstance(result.get(key), list):
            removed = set(map(_hashable, _list(directive, listed))) if result[key] else ()
            result[key] = [item for item in result[key] if _hashable(item) not in removed]
        elif directive.startswith(_ORDER) and isinstance(result.get(key), list):
            stood = original.get(key)
            result[key] = _ordered(key, result[key], _list(directive, listed), stood if isinstance(stood, list) else [])
    return {key: value for key, value in result.items() if value is not None}


def _list(directive: str, value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise PatchError(f"{directive} must be a list")
    return value


def _retained(original: Document, fields: Document, listed: Any) -> Document:
    kept = set(map(_hashable, _list(_RETAIN, listed)))
    if unlisted := [key for key, value in fields.items() if value is not None and key not in kept]:
        raise PatchError(f"{_RETAIN} lacks {unlisted[0]!r}, which the patch sets: add it")
    return {key: value for key, value in original.items() if key in kept}


def _merged(field: str, old: Any, new: Any, repeats: _Repeats) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return _apply(old, new, repeats)
    if isinstance(old, list) and isinstance(new, list):
        return _merged_list(field, old, new, repeats) if field in MERGE_KEYS else new
    return _plain(new)


def _plain(value: Any) -> Any:
    """A part of the patch that has nothing to merge into: whatever carries a directive falls away."""
    if isinstance(value, list):
        return [kept for item in value if (kept := _plain(item)) is not None]
    if not isinstance(value, dict):
        return value
    if _DIRECTIVE in value:
        return None
    return {key: kept for key, item in value.items() if not key.startswith("$") and (kept := _plain(item)) is not None}


def _hashable(value: Any) -> Hashable:
    """A merge key's value as a dict key. A malformed patch may have an object or a list there."""
    return msgspec.json.encode(value, order="sorted") if isinstance(value, dict | list) else value


def _identity(field: str, item: Any) -> Hashable:
    key = MERGE_KEYS.get(field)
    if not key:
        return _hashable(item)
    if not isinstance(item, dict) or key not in item:
        raise PatchError(f"every entry of {field} needs {key!r}, by which it is merged")
    return _hashable(item[key])


def _positions(field: str, items: list[Any]) -> dict[Hashable, int]:
    """Where each identity first stands."""
    return {_identity(field, item): at for at, item in reversed(list(enumerate(items)))}


def _merged_list(field: str, original: list[Any], patch: list[Any], repeats: _Repeats) -> list[Any]:
    directives = [item for item in patch if isinstance(item, dict) and _DIRECTIVE in item]
    entries = [item for item in patch if not (isinstance(item, dict) and _DIRECTIVE in item)]
    if unknown := [item[_DIRECTIVE] for item in directives if item[_DIRECTIVE] not in ("replace", "delete")]:
        raise PatchError(f"{_DIRECTIVE} is {unknown[0]!r} in {field}: use replace or delete")
    if any(item[_DIRECTIVE] == "replace" for item in directives):
        return entries
    deleted = _positions(field, directives)
    original = [item for item in original if _identity(field, item) not in deleted]
    merged, known, seen = list(original), _positions(field, original), set()
    for entry in entries:
        at = known.setdefault(identity := _identity(field, entry), len(merged))
        if at == len(merged):
            merged.append(_plain(entry))
        elif MERGE_KEYS[field]:
            if identity in seen:
                repeats.count(field, merged[at])
            merged[at] = _apply(merged[at], entry, repeats)
        seen.add(identity)
    return _ordered(field, merged, entries, original)


def _ordered(field: str, items: list[Any], wanted: list[Any], original: list[Any]) -> list[Any]:
    """The patch's entries keep its order. Another goes before one of them only if it stood before it."""
    asked, stood = _positions(field, wanted), _positions(field, original)

    def rank(order: dict[Hashable, int], item: Any) -> int:
        return order.get(_identity(field, item), -1)

    named = deque(sorted((item for item in items if rank(asked, item) >= 0), key=lambda item: rank(asked, item)))
    others = deque(sorted((item for item in items if rank(asked, item) < 0), key=lambda item: rank(stood, item)))
    result = []
    while named and others:
        result.append((others if 0 <= rank(stood, others[0]) < rank(stood, named[0]) else named).popleft())
    return [*result, *named, *others]
