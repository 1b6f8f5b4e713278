"""Reads settings: the file, overridden by BERTH_* variables, overridden by flags."""

import difflib
import os
import re
import typing
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from berth_core import yamlfiles
from berth_core.errors import BerthError
from berth_core.objects.records import Document

M = TypeVar("M", bound=BaseModel)

PREFIX = "BERTH_"
NOT_SETTINGS = ("BERTH_CONFIG", "BERTH_BIN_DIR", "BERTH_CACHE_DIR")
"""Variables that stand for a command's flag."""
# Kubernetes gives every pod these for each Service whose name begins with "berth".
_SERVICE_LINK = re.compile(r"_SERVICE_(HOST|PORT)(_|$)|_PORT_\d+_(TCP|UDP|SCTP)")


def load(model: type[M], file: Path | None, flags: Document, environ: Mapping[str, str] = os.environ) -> M:
    """`flags` is keyed as the file is; a flag that was not given is None."""
    layers = [(f"in {str(file)!r}", _read(file))] if file else []
    layers += _variables(model, environ)
    layers.append(("on the command line", _without_nulls(flags)))
    merged: Document = {}
    sections = {path[:-1] for path, _ in fields(model)}
    for _, layer in layers:
        merged = _overridden(merged, layer, sections)
    try:
        return model.model_validate(merged, by_name=False)
    except ValidationError as error:
        raise BerthError("; ".join(_explain(model, each, layers) for each in error.errors())) from None


def fields(model: type[BaseModel], path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], FieldInfo]]:
    """Every setting and section, with its path in the file."""
    for name, field in model.model_fields.items():
        here = (*path, field.alias or name)
        yield here, field
        for section in _types(field):
            if isinstance(section, type) and issubclass(section, BaseModel):
                yield from fields(section, here)


def variable(path: Sequence[str]) -> str:
    return PREFIX + "__".join(re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", key).upper() for key in path)


def _read(file: Path) -> Document:
    documents = yamlfiles.documents(file, "--config")
    if len(documents) > 1 or not all(isinstance(each, dict) for each in documents):
        raise BerthError(f"{str(file)!r} must hold one YAML mapping of settings, such as `logLevel: info`")
    return documents[0] if documents else {}


def _variables(model: type[BaseModel], environ: Mapping[str, str]) -> list[tuple[str, Document]]:
    known = {variable(path): (path, field) for path, field in fields(model)}
    layers = []
    for name, text in sorted(environ.items()):
        if not name.startswith(PREFIX) or name in NOT_SETTINGS or not text.strip():
            continue
        if _SERVICE_LINK.search(name) or (name.endswith("_PORT") and "://" in text):
            continue
        if name not in known:
            raise BerthError(f"unknown variable {name!r}: {_suggestion(name, known)}")
        path, field = known[name]
        if (value := _parse(name, text, field)) is None:
            continue
        for key in reversed(path):
            value = {key: value}
        layers.append((f"in {name}", value))
    return layers


def _parse(name: str, text: str, field: FieldInfo) -> Any:
    if set(_types(field)) <= {str, Path, type(None)}:
        return text
    try:
        documents = yamlfiles.parse(text, name)
    except BerthError as error:
        raise BerthError(f"{error}; write a list as [a, b] and a mapping as {{a: b}}") from None
    if len(documents) > 1:
        raise BerthError(f"{name} must hold one YAML value: remove its `---`")
    return documents[0] if documents else None


def _types(field: FieldInfo) -> tuple[Any, ...]:
    union = typing.get_origin(field.annotation) in (typing.Union, type(int | str))
    return typing.get_args(field.annotation) if union else (field.annotation,)


def _overridden(base: Any, layer: Any, sections: Container[tuple[str, ...]], path: tuple[str, ...] = ()) -> Any:
    """Sections merge. A setting is replaced whole, even if its value is a mapping."""
    if not (isinstance(base, dict) and isinstance(layer, dict) and path in sections):
        return layer
    return base | {key: _overridden(base.get(key), value, sections, (*path, key)) for key, value in layer.items()}


def _without_nulls(flags: Document) -> Document:
    cleaned = {key: _without_nulls(value) if isinstance(value, dict) else value for key, value in flags.items()}
    return {key: value for key, value in cleaned.items() if value not in (None, {})}


def _explain(model: type[BaseModel], error: Any, layers: list[tuple[str, Document]]) -> str:
    paths = [path for path, _ in fields(model)]
    location = tuple(map(str, error["loc"]))
    unknown = error["type"] == "extra_forbidden"
    while not unknown and location and location not in paths:
        location = location[:-1]  # pydantic adds list positions and the names of a union's members
    name = ".".join(location)
    source = next((f" {where}" for where, layer in reversed(layers) if _sets(layer, location)), "")
    if unknown:
        return f"unknown setting {name!r}{source}: {_suggestion(name, map('.'.join, paths))}"
    given = "" if isinstance(error["input"], dict) else f" (got {error['input']!r})"
    return f"setting {name!r}{source}: {error['msg'].removeprefix('Value error, ')}{given}"


def _sets(layer: Any, path: Sequence[str]) -> bool:
    return not path or (isinstance(layer, dict) and path[0] in layer and _sets(layer[path[0]], path[1:]))


def _suggestion(name: str, known: Iterable[str]) -> str:
    names = list(known)
    misplaced = [each for each in names if each.rpartition(".")[2] == name.rpartition(".")[2]]
    close = misplaced or difflib.get_close_matches(name, names, n=1)
    return f"did you mean {close[0]!r}?" if close else "see docs/reference/settings.md for the names"
