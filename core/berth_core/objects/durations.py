"""Parses durations as Go writes them: `90s`, `1h30m`, `1.5h`."""

import re

_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_PART = re.compile(r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h)")
_LONGEST = 2**63 * 1e-9
_MOST_CHARACTERS = 64


def parse(text: str) -> float:
    """The duration in seconds. Raises `ValueError` for a malformed or negative one."""
    unsigned = text.removeprefix("+")
    if unsigned == "0":
        return 0.0
    parts = _PART.findall(unsigned) if len(text) <= _MOST_CHARACTERS else []
    total = sum(float(number) * _UNITS[unit] for number, unit in parts)
    if not parts or "".join(map("".join, parts)) != unsigned or total > _LONGEST:
        raise ValueError(f"{text[:40]!r} is not a duration: write one such as 90s, 5m or 1h30m")
    return total
