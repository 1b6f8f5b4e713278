"""Lets every command take kubectl's spellings of a flag: `--force=true`, `--force=false`, and a bare `--dry-run`."""

import itertools
from collections.abc import Container, Iterator, Sequence
from typing import Any

from typer.core import TyperCommand

_TRUE, _FALSE = ("true", "t", "1"), ("false", "f", "0")
_DRY_RUN = "--dry-run"


class KubectlCommand(TyperCommand):
    """A command that rewrites those spellings before it parses its arguments."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options = [each for each in self.get_params(ctx) if each.param_type_name == "option"]
        switches = {name for each in options if getattr(each, "is_flag", False) for name in each.opts}
        valued = {name for each in options for name in each.opts} - switches
        return super().parse_args(ctx, rewritten(args, switches, valued))


def rewritten(args: Sequence[str], switches: Container[str], valued: Container[str]) -> list[str]:
    """The arguments as typer takes them. `switches` are the flags that take no value, and `valued` those that do."""
    result: list[str] = []
    places: dict[str, list[int]] = {}
    rest: Iterator[str] = iter(args)
    for word in rest:
        name, equals, value = word.partition("=")
        if word == "--":
            result += [word, *rest]
        elif word == _DRY_RUN and word in valued:
            result.append(f"{word}=client")
        elif word in valued:
            result += [word, *itertools.islice(rest, 1)]
        elif name in switches and (not equals or value.lower() in _TRUE):
            places.setdefault(name, []).append(len(result))
            result.append(name)
        elif name in switches and value.lower() in _FALSE:
            places.setdefault(name, []).append(-1)
        else:
            result.append(word)
    # As in kubectl the last spelling counts, so `--force --force=false` does not force.
    switched_off = {place for each in places.values() if each[-1] < 0 for place in each}
    return [word for place, word in enumerate(result) if place not in switched_off]
