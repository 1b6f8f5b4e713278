"""Reads the objects in the files and directories that `-f` names, as kubectl does."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from berth_core import yamlfiles
from berth_core.errors import BerthError
from berth_core.objects.records import Document

_SUFFIXES = (".json", ".yaml", ".yml")


def read(paths: Sequence[Path], *, recursive: bool) -> list[Document]:
    """The objects in order, with lists unpacked."""
    files = [file for path in paths for file in _files(path, recursive)]
    return [each for file in files for each in _unpacked(yamlfiles.documents(file, "--filename"))]


def latest(documents: Sequence[Document], namespace: str) -> list[Document]:
    """The objects without those that a later one of the same name replaces. `namespace` is the default."""

    def identity(place: int, document: Document) -> object:
        own = mapping(document, "metadata")
        named = group_of(document), document.get("kind"), own.get("namespace") or namespace, own.get("name")
        return repr(named) if own.get("name") else place

    return list({identity(*each): each[1] for each in enumerate(documents)}.values())


def group_of(document: Document) -> str | None:
    """The object's API group: empty for the core group, and None without an `apiVersion`."""
    return str(document["apiVersion"]).rpartition("/")[0] if document.get("apiVersion") else None


def mapping(parent: Any, *keys: str) -> Document:
    """The mapping at this path, or an empty one."""
    for key in keys:
        parent = parent.get(key) if isinstance(parent, dict) else None
    return parent if isinstance(parent, dict) else {}


def sequence(parent: Document, key: str) -> list[Any]:
    child = parent.get(key) or []
    if not isinstance(child, list):
        raise BerthError(f"the manifest's `{key}` is not a list: begin each of its items with a dash")
    return child


def count(parent: Document, key: str, default: int) -> int:
    found = default if parent.get(key) is None else parent[key]
    if type(found) is not int or found < 0:
        raise BerthError(f"the manifest's `{key}` is {found!r}: give a whole number, without quotes")
    return found


def _files(path: Path, recursive: bool) -> list[Path]:
    if str(path) == "-" or not path.is_dir():
        return [path]
    entries = path.rglob("*") if recursive else path.glob("*")
    if not (files := sorted(each for each in entries if each.suffix in _SUFFIXES and not each.is_dir())):
        deeper = "" if recursive else ", or add --recursive"
        raise BerthError(f"{str(path)!r} has no .yaml, .yml or .json file: check --filename{deeper}")
    return files


def _unpacked(documents: Sequence[Any]) -> Iterator[Document]:
    for document in documents:
        if isinstance(document, list):
            yield from _unpacked(document)
        elif isinstance(document, dict) and isinstance(document.get("items"), list):
            yield from _unpacked(document["items"])
        elif isinstance(document, dict):
            if not document.get("kind") and (name := mapping(document, "metadata").get("name")):
                raise BerthError(f"the object {name!r} has no `kind`: check the spelling of that key")
            yield document
