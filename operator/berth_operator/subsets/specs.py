"""Checks of a spec that a schema cannot make. Each raises a `SubsetFailure` that names the field and the fix."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from pydantic import BaseModel, ValidationError

from berth_core.apis.subsets import FailureReason
from berth_core.objects import selectors
from berth_core.objects.records import Document
from berth_core.objects.selectors import LabelSelector


class SubsetFailure(Exception):
    """A problem that the user should hear of. It becomes a condition and a Warning event."""

    def __init__(self, reason: FailureReason, message: str) -> None:
        super().__init__(message)
        self.reason, self.message = reason, message[:1024]


def invalid(path: str, problem: object) -> SubsetFailure:
    return SubsetFailure(FailureReason.INVALID, f"{path}: {problem}")


def first_error(error: ValidationError) -> SubsetFailure:
    first = error.errors()[0]
    return invalid(".".join(map(str, ("spec", *first["loc"]))), first["msg"])


def typed(path: str, value: Any, shape: Any) -> Any:
    """The value, converted to the type `shape`."""
    try:
        return msgspec.convert(value, shape)
    except ValueError as error:
        raise invalid(path, error) from None


def plain(model: BaseModel | None) -> Document:
    """The model as a document without its defaults."""
    return model.model_dump(by_alias=True, exclude_defaults=True) if model else {}


def label_selector(path: str, model: BaseModel | None) -> LabelSelector:
    selector = msgspec.convert(plain(model), LabelSelector)
    try:
        selector.text()
    except selectors.SelectorError as error:
        raise invalid(path, error) from None
    return selector


def check_labels(path: str, labels: Mapping[str, str | None]) -> None:
    for key, value in labels.items():
        if not (selectors.is_label_key(key) and selectors.is_label_value(value or "")):
            raise invalid(path, f"{key!r}: {value!r} is not a legal label: use letters, digits, '-', '_' and '.'")


def check_unique(path: str, subsets: Sequence[str]) -> None:
    if len(set(subsets)) < len(subsets):
        raise invalid(path, "two subsets have the same name: rename one")
