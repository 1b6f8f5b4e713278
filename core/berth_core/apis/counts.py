"""Counts in a custom resource: whole numbers, and percentages of a total."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field, WithJsonSchema

_COUNT = 'must be a whole number from 0, or a percentage from "0%" to "100%"'


def _check_count(count: int | str) -> int | str:
    if count < 0 if isinstance(count, int) else not re.fullmatch(r"0*(100|[0-9]{1,2})%", count):
        raise ValueError(_COUNT)
    return count


# Lists, because == or a regular expression on an int-or-string is priced as if it were megabytes long.
_IS_COUNT = f"type(self) in [int] ? self >= 0 && self <= 2147483647 : self in {[f'{p}%' for p in range(101)]}"
Count = Annotated[
    int | str,
    AfterValidator(_check_count),
    WithJsonSchema(
        {
            "x-kubernetes-int-or-string": True,
            "nullable": True,
            "x-kubernetes-validations": [{"rule": _IS_COUNT, "message": _COUNT}],
        }
    ),
]
Natural = Annotated[int, Field(ge=0, le=2**31 - 1, json_schema_extra={"format": "int32"})]


def hundredths(count: int | str, total: int) -> int:
    """A count, or a percentage of `total`, times 100. That is exact, so the caller chooses how to round."""
    return count * 100 if isinstance(count, int) else total * int(count.removesuffix("%"))


def rounded_up(count: int | str, total: int) -> int:
    """A count, or a percentage of `total`, as a whole number, rounded up."""
    return -(-hundredths(count, total) // 100)
