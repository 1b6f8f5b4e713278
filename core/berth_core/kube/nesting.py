"""Decodes JSON however deeply it is nested.

The API server stores objects nested ten times deeper than Python can parse, and one of them must not stop a list, a
watch or a write.
"""

import re
from typing import TypeVar

import msgspec

T = TypeVar("T")

_DEEPEST = 250  # beyond the 200 levels that a spec may have, so that a trimmed one is refused, not taken as it is
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"|([\[{])|([\]}])')


def decode(decoder: msgspec.json.Decoder[T], encoded: bytes | msgspec.Raw) -> T:
    """The decoded JSON: whole if Python can parse it, and else without its deepest parts."""
    try:
        return decoder.decode(encoded)
    except RecursionError:
        return decoder.decode(trimmed(bytes(encoded)))


def trimmed(encoded: bytes) -> bytes:
    """The JSON, with null in place of whatever is nested too deeply."""
    if encoded.count(b"{") + encoded.count(b"[") < _DEEPEST:
        return encoded
    kept, start, depth = [], 0, 0
    for token in _TOKEN.finditer(encoded):
        if token[1]:
            depth += 1
            if depth == _DEEPEST:
                kept.append(encoded[start : token.start()])
        elif token[2]:
            if depth == _DEEPEST:
                start = token.end()
            depth -= 1
    return b"null".join([*kept, encoded[start:]])
