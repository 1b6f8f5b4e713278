"""JSON merge patches (RFC 7386): null deletes a key, objects merge, and all else replaces."""

from typing import Any

from berth_core.objects.records import Document


def apply(document: Any, patch: Document) -> Document:
    """The patched document. Neither argument changes."""
    result = dict(document) if isinstance(document, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = apply(result.get(key), value) if isinstance(value, dict) else value
    return result


def compose(first: Document, second: Document) -> Document | None:
    """One patch with the effect of both.

    None if the first clears an object that the second fills, which no patch can do.
    """
    result = dict(first)
    for key, value in second.items():
        if isinstance(value, dict) and key in first:
            value = compose(first[key], value) if isinstance(first[key], dict) else None
            if value is None:
                return None
        result[key] = value
    return result


def replacing(wanted: Document, *present: Any) -> Document:
    """A patch that turns any of the `present` documents into `wanted`."""
    documents = [each for each in present if isinstance(each, dict)]
    patch: Document = {key: None for document in documents for key in document}
    for key, value in wanted.items():
        patch[key] = replacing(value, *(d.get(key) for d in documents)) if isinstance(value, dict) else value
    return patch
