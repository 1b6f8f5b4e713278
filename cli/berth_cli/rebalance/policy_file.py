"""Reads a DeschedulerPolicy from a file: by itself, in its ConfigMap, or in the values of the descheduler's chart."""

from pathlib import Path
from typing import Any

from berth_core import yamlfiles
from berth_core.apis.config import descheduler
from berth_core.errors import BerthError
from berth_core.objects.records import Document

_KEY = "policy.yaml"


def read(file: Path) -> Document:
    """The checked policy's document. The file may have other manifests too, as `helm template` prints them."""
    name = "standard input" if str(file) == "-" else repr(str(file))
    documents = yamlfiles.documents(file, "-f")
    found = [policy for document in documents for policy in _policies(document, name)]
    if not found and len(documents) == 1 and isinstance(documents[0], dict) and "metadata" not in documents[0]:
        found = documents  # so that the error names the field that is misspelt
    if len(found) != 1:
        raise BerthError(f"{name} has {len(found) or 'no'} DeschedulerPolicy documents: give a file with one")
    try:
        descheduler.read(found[0] or {})
    except ValueError as error:
        raise BerthError(f"the policy in {name} is not valid: {error}") from None
    return dict(found[0])


def _policies(document: Any, name: str) -> list[Any]:
    match document:
        case {"kind": "DeschedulerPolicy"}:
            return [document]
        case {"deschedulerPolicy": policy}:
            return [policy]
        case {"kind": "ConfigMap", "data": {"policy.yaml": str(text)}}:
            return yamlfiles.parse(text, f"{_KEY} in {name}")
        case {"kind": "List", "items": list(items)}:
            return [policy for item in items for policy in _policies(item, name)]
    return []
