"""Kubernetes quantities: `500m`, `1.5Gi`, `12e6`, and bare JSON numbers."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache

Quantity = str | int | float
Amounts = Mapping[str, int]
"""Resource name to amount: millicores for `cpu`, whole units for everything else."""

_LARGEST = 2**63 - 1
_SPELLING = re.compile(r"([+-]?)(\d*)(?:\.(\d*))?(?:[eE]([+-]?\d+)|([KMGTPE]i|[numkMGTPE]))?", re.ASCII)
_SUFFIXES: dict[str | None, Fraction] = {
    None: Fraction(1),
    **{unit: Fraction(1, 1000**power) for power, unit in enumerate("mun", 1)},
    **{unit: Fraction(1000**power) for power, unit in enumerate("kMGTPE", 1)},
    **{f"{unit}i": Fraction(1024**power) for power, unit in enumerate("KMGTPE", 1)},
}
# Bounds keep `1e999999999` from costing minutes of arithmetic; the results saturate long before them.
_LONGEST = 128
_LARGEST_EXPONENT = 2 * _LONGEST


class QuantityError(ValueError):
    """The text is not a Kubernetes quantity."""


@lru_cache(maxsize=4096, typed=True)
def parse(quantity: Quantity) -> Fraction:
    """The exact value of a quantity. Raises `QuantityError` if it is malformed."""
    text = str(quantity).strip()
    match = _SPELLING.fullmatch(text) if len(text) <= _LONGEST else None
    if match is None or not (match[2] or match[3]):
        raise QuantityError(f"{text[:40]!r} is not a quantity (examples: 2, 500m, 1.5Gi, 12e6)")
    sign, whole, decimals, exponent, suffix = match.groups()
    decimals = decimals or ""
    power = max(-_LARGEST_EXPONENT, min(int(exponent or 0), _LARGEST_EXPONENT)) - len(decimals)
    size = min(int(whole + decimals) * Fraction(10) ** power * _SUFFIXES[suffix], Fraction(_LARGEST))
    return -size if sign == "-" else size


def _away_from_zero(number: Fraction) -> int:
    return math.ceil(number) if number >= 0 else math.floor(number)


def value(quantity: Quantity) -> int:
    """The quantity in whole units, rounded up as Kubernetes does."""
    return _away_from_zero(parse(quantity))


def milli(quantity: Quantity) -> int:
    """The quantity in thousandths, rounded up as Kubernetes does."""
    return _away_from_zero(parse(quantity) * 1000)


def amounts(resources: Mapping[str, Quantity] | None) -> dict[str, int]:
    """A resource list as numbers. Raises `QuantityError`, which names the resource at fault."""
    result = {}
    for name, quantity in (resources or {}).items():
        try:
            result[name] = milli(quantity) if name == "cpu" else value(quantity)
        except QuantityError as error:
            raise QuantityError(f"resource {name[:80]!r}: {error}") from None
        if result[name] < 0:
            raise QuantityError(f"resource {name[:80]!r}: {quantity} is negative")
    return result


def spelt(resource: str, amount: int) -> str:
    """An amount of a resource as text for people. Bytes are rounded down to a tenth of Ki, Mi or Gi."""
    if resource == "memory" or resource.startswith("hugepages-"):
        for unit in ("Gi", "Mi", "Ki"):
            if amount >= (size := int(_SUFFIXES[unit])):
                return f"{amount * 10 // size / 10:g}{unit}"
    return str(amount)


def total(*parts: Amounts) -> dict[str, int]:
    """The sum of the amounts, for each resource."""
    result: dict[str, int] = {}
    for part in parts:
        for name, amount in part.items():
            result[name] = result.get(name, 0) + amount
    return result


def peak(*parts: Amounts) -> dict[str, int]:
    """The greatest of the amounts, for each resource."""
    result: dict[str, int] = {}
    for part in parts:
        for name, amount in part.items():
            result[name] = max(result.get(name, 0), amount)
    return result
