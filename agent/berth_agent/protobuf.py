"""Reads the protobuf wire format. The kubelet's few messages do not justify generated code and its runtime."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def decode(data: bytes) -> defaultdict[int, list[Any]]:
    """Each field number's values: ints for varints, bytes for the rest. Raises `ValueError` if malformed."""
    fields: defaultdict[int, list[Any]] = defaultdict(list)
    at = 0
    while at < len(data):
        key, at = _varint(data, at)
        number, kind = key >> 3, key & 7
        if kind == _VARINT:
            value, at = _varint(data, at)
            fields[number].append(value)
            continue
        size, at = _varint(data, at) if kind == _DELIMITED else (_FIXED_SIZES.get(kind, len(data)), at)
        if at + size > len(data):
            raise ValueError("malformed protobuf message")
        fields[number].append(data[at : at + size])
        at += size
    return fields


def integers(values: list[Any]) -> Iterator[int]:
    """A repeated integer field, packed or not."""
    for value in values:
        if isinstance(value, int):
            yield value
            continue
        at = 0
        while at < len(value):
            number, at = _varint(value, at)
            yield number


def text(values: list[Any]) -> str:
    return str(values[-1], "utf-8") if values else ""


def _varint(data: bytes, start: int) -> tuple[int, int]:
    number = 0
    for at in range(start, min(start + 10, len(data))):
        number |= (data[at] & 0x7F) << 7 * (at - start)
        if data[at] < 0x80:
            return number, at + 1
    raise ValueError("malformed protobuf number")
