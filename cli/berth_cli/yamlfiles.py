"""Reads the YAML files that users hand to `berth`, however they were saved."""

import sys
from pathlib import Path
from typing import Any

import yaml

from berth_core.errors import BerthError


class _StrictLoader(yaml.SafeLoader):
    """YAML lets the last of two equal keys win, which would silently drop a limit."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value!r} is set twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


# As for kubectl, a date is a string.
_StrictLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


def documents(file: Path, flag: str) -> list[Any]:
    """The documents that are not empty. `-` is standard input."""
    name = repr(str(file))
    try:
        content = sys.stdin.buffer.read() if str(file) == "-" else file.read_bytes()
        return [each for each in yaml.load_all(content, _StrictLoader) if each is not None]
    except OSError as error:
        raise BerthError(f"cannot read {name} ({error.strerror}): check {flag}") from None
    except yaml.MarkedYAMLError as error:
        line = f" line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise BerthError(f"{name}{line} is not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise BerthError(f"cannot read {name} ({str(error).splitlines()[0]}): save it as UTF-8 YAML") from None
