"""Writes the tables of docs/settings.md from the settings models: `make generate`."""

import itertools
import json
from pathlib import Path

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from berth_core import configuration
from berth_core.apis.config.settings import Settings

PAGE = "docs/settings.md"
_MARK = "<!-- The rest is generated from the settings models by `make generate`. -->\n"


def page(present: str) -> str:
    """The page with its introduction kept and its tables made anew."""
    rows = [
        (path[0] if len(path) > 1 else "", _row(path[1:] or path, field))
        for path, field in configuration.fields(Settings)
        if not isinstance(field.get_default(call_default_factory=True), BaseModel)
    ]
    tables = [
        f"\n## {f'`{section}`' if section else 'Top level'}\n\n| setting | default | meaning |\n| --- | --- | --- |\n"
        + "".join(row for _, row in group)
        for section, group in itertools.groupby(rows, key=lambda each: each[0])
    ]
    return present.partition(_MARK)[0] + _MARK + "".join(tables)


def _row(path: tuple[str, ...], field: FieldInfo) -> str:
    if not field.description:
        raise ValueError(f"the setting {'.'.join(path)} has no description")
    default = to_jsonable_python(field.get_default(call_default_factory=True))
    shown = default if isinstance(default, str) and default else json.dumps(default)
    return f"| `{'.'.join(path)}` | {'' if default is None else f'`{shown}`'} | {field.description} |\n"


if __name__ == "__main__":
    Path(PAGE).write_text(page(Path(PAGE).read_text()))
