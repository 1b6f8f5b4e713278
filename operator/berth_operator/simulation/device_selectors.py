"""Evaluates the plain forms of a DRA device selector, a CEL expression. Any other form gives "unknown".

Plain are `device.driver`, `device.attributes["domain"].name` and `device.capacity["domain"].name`; literals, lists and
`quantity("40Gi")`; comparisons, `in`, `has()`, `!`, `&&` and `||`; and the methods in `_METHODS`.
"""

import ast
import operator
import re
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from typing import Any

from berth_core.objects import quantity
from berth_core.objects.devices import Device

_TOKEN = re.compile(r"""("[^"\\\n]*"|'[^'\\\n]*'|\w+|&&|\|\||[=!<>]=|[-!<>()\[\].,])|(\S)""", re.ASCII)
# With these, Python's grammar parses a plain expression as CEL's does. Nothing is ever executed as Python.
_AS_PYTHON = {"&&": "and", "||": "or", "!": "~", "true": "True", "false": "False"}
_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_METHODS: dict[tuple[type, str], Callable[[Any, Any], object]] = {
    (Fraction, "compareTo"): lambda this, other: (this > other) - (this < other),
    (Fraction, "isGreaterThan"): operator.gt,
    (Fraction, "isLessThan"): operator.lt,
    (str, "startsWith"): str.startswith,
    (str, "endsWith"): str.endswith,
    (str, "contains"): operator.contains,
}
_PLAIN_TYPES = ("string", "int", "bool")


class _Unknown(Exception):
    """The expression is not plain, or CEL itself would fail on this device."""


class _Domains(dict[str, dict[str, object]]):
    """Attributes or capacities by domain. As in the scheduler, a domain that the device lacks is empty."""


def selects(expression: str, driver: str, device: Device) -> bool | None:
    """Whether the expression is true of the device. None if that is unknown."""
    tree = _parsed(expression)
    attributes = {name: _plain(typed) for name, typed in device.attributes.items()}
    try:
        capacity = {name: quantity.parse(each.value) for name, each in device.capacity.items()}
        scope = {
            "driver": driver,
            "attributes": _by_domain(attributes, driver),
            "capacity": _by_domain(capacity, driver),
        }
        return _truth(tree, scope) if tree else None
    except (RecursionError, quantity.QuantityError):
        return None


@lru_cache(maxsize=256)
def _parsed(expression: str) -> ast.expr | None:
    tokens = _TOKEN.findall(expression)
    if any(stray for _, stray in tokens):
        return None
    try:
        return ast.parse(" ".join(_AS_PYTHON.get(token, token) for token, _ in tokens), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _plain(typed: dict[str, object]) -> object:
    return next((value for kind, value in typed.items() if kind in _PLAIN_TYPES), None)


def _by_domain(values: dict[str, Any], driver: str) -> _Domains:
    domains = _Domains()
    for qualified, value in values.items():
        domain, _, name = qualified.rpartition("/")
        domains.setdefault(domain or driver, {})[name] = value
    return domains


def _truth(tree: ast.expr, device: dict[str, Any]) -> bool | None:
    try:
        value = _value(tree, device)
    except _Unknown:
        return None
    return value if isinstance(value, bool) else None


def _value(tree: ast.expr, device: dict[str, Any]) -> Any:
    match tree:
        case ast.Constant(value=str() | int() as literal):
            return literal
        case ast.Name(id="device"):
            return device
        case ast.List(elts=items):
            return [_value(each, device) for each in items]
        case ast.Attribute(value=parent, attr=name) | ast.Subscript(value=parent, slice=ast.Constant(str() as name)):
            return _member(_value(parent, device), name)
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(int() as number)):
            return -number
        case ast.UnaryOp(op=ast.Invert(), operand=operand) if (truth := _truth(operand, device)) is not None:
            return not truth
        case ast.BoolOp(op=joint, values=operands):
            # As in CEL, one deciding operand outweighs an error in another.
            deciding, truths = isinstance(joint, ast.Or), [_truth(each, device) for each in operands]
            if deciding in truths or None not in truths:
                return deciding if deciding in truths else not deciding
        case ast.Compare(left=left, ops=[comparison], comparators=[right]):
            return _compared(_value(left, device), comparison, _value(right, device))
        case ast.Call(func=function, args=[argument]):
            return _called(function, argument, device)
    raise _Unknown


def _member(parent: object, name: str) -> object:
    if isinstance(parent, _Domains):
        return parent.get(name, {})
    if isinstance(parent, dict) and parent.get(name) is not None:
        return parent[name]
    raise _Unknown


def _compared(left: object, comparison: ast.cmpop, right: object) -> bool:
    if isinstance(comparison, ast.In) and isinstance(right, list | dict):
        if all(type(each) is type(left) for each in right) and isinstance(left, str | int):
            return left in right
    elif type(comparison) in _COMPARISONS and type(left) is type(right) and isinstance(left, str | int | Fraction):
        return _COMPARISONS[type(comparison)](left, right)
    raise _Unknown


def _called(function: ast.expr, argument: ast.expr, device: dict[str, Any]) -> object:
    match function, argument:
        case ast.Name(id="has"), ast.Attribute(value=parent, attr=name):
            return _compared(name, ast.In(), _value(parent, device))
        case ast.Name(id="quantity"), ast.Constant(str() as text):
            return quantity.parse(text)
        case ast.Attribute(value=parent, attr=name), _:
            this, other = _value(parent, device), _value(argument, device)
            if type(this) is type(other) and (method := _METHODS.get((type(this), name))):
                return method(this, other)
    raise _Unknown
