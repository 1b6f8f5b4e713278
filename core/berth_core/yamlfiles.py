"""Reads the YAML files that users hand to `berth`, however they were saved."""

import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from berth_core.errors import BerthError


class _StrictLoader(yaml.SafeLoader):
    """YAML lets the last of two equal keys win, which would silently drop a limit."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value!r} is set twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def _number(loader: yaml.SafeLoader, node: yaml.ScalarNode) -> object:
    number = loader.construct_yaml_int(node) if node.tag.endswith("int") else loader.construct_yaml_float(node)
    if ":" in node.value or not -math.inf < number < math.inf:
        return node.value
    return int(number) if abs(number) < 2**63 and number == int(number) else number  # kubectl reads 5.0 as 5


_CONSTRUCTORS: dict[str, Callable[[Any, Any], object]] = {
    # As for kubectl, a date, `=` and `12:30` are strings. So is `.inf`, which JSON would turn into nothing.
    "timestamp": lambda loader, node: node.value,
    "value": lambda loader, node: node.value,
    # JSON escapes an emoji as two surrogates.
    "str": lambda loader, node: loader.construct_scalar(node).encode("utf-16", "surrogatepass").decode("utf-16"),
    "int": _number,
    "float": _number,
    # Built at once, which refuses an alias inside its own anchor.
    "map": lambda loader, node: loader.construct_mapping(node, deep=True),
    "seq": lambda loader, node: loader.construct_sequence(node, deep=True),
}
for _kind, _constructor in _CONSTRUCTORS.items():
    _StrictLoader.add_constructor(f"tag:yaml.org,2002:{_kind}", _constructor)


def documents(file: Path, flag: str) -> list[Any]:
    """The documents that are not empty. `-` is standard input."""
    name = repr(str(file))
    try:
        return parse(sys.stdin.buffer.read() if str(file) == "-" else file.read_bytes(), name)
    except OSError as error:
        raise BerthError(f"cannot read {name} ({error.strerror}): check {flag}") from None


def parse(content: bytes | str, name: str) -> list[Any]:
    """The documents that are not empty. Errors call the content `name`."""
    if isinstance(content, bytes) and content.lstrip().startswith(b"{"):
        content = content.replace(b"\t", b" ")  # JSON may be indented with tabs, and has none in a string
    try:
        return [each for each in yaml.load_all(content, _StrictLoader) if each is not None]
    except yaml.MarkedYAMLError as error:
        line = f" line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise BerthError(f"{name}{line} is not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise BerthError(f"cannot read {name} ({str(error).splitlines()[0]}): save it as UTF-8 YAML") from None
