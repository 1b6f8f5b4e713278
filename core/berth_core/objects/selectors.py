"""Label selectors, node selectors, taints and tolerations.

The structs decode from the API's JSON, or from a dict with `msgspec.convert(document, LabelSelector)`.
"""

import re
from collections.abc import Iterable, Mapping

from msgspec import Struct, field

Labels = Mapping[str, str]

_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_LABEL_VALUE = re.compile(f"({_NAME})?")
_LABEL_KEY = re.compile(rf"((?=[^/]{{1,253}}/){_DNS_LABEL}(\.{_DNS_LABEL})*/)?{_NAME}")
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_TERM = re.compile(r"(!?)\s*([^\s!=(),]+)(?:\s*(==?|!=)\s*(\S*)|\s+(in|notin)\s*\(([^()]*)\))?")


class SelectorError(ValueError):
    """Raised for a selector that the API server would refuse."""


def is_label_key(text: str) -> bool:
    return _LABEL_KEY.fullmatch(text) is not None


def is_label_value(text: str) -> bool:
    return _LABEL_VALUE.fullmatch(text) is not None


def _compares(found: str, operator: str, bound: str) -> bool:
    if not (_INTEGER.fullmatch(found) and _INTEGER.fullmatch(bound)):
        return False
    return int(found) > int(bound) if operator == "Gt" else int(found) < int(bound)


class Requirement(Struct, frozen=True):
    """One expression of a selector, such as `zone In (a, b)`."""

    key: str
    operator: str
    values: tuple[str, ...] | None = None

    def matches(self, labels: Labels) -> bool:
        found, values = labels.get(self.key), self.values or ()
        match self.operator:
            case "In":
                return found in values
            case "NotIn":
                return found not in values
            case "Exists":
                return found is not None
            case "DoesNotExist":
                return found is None
            case "Gt" | "Lt" if found and len(values) == 1:
                return _compares(found, self.operator, values[0])
        return False

    def text(self) -> str:
        """The requirement as a query string spells it.

        Raises `SelectorError` for text that would change the query's meaning.
        """
        values = sorted(self.values or ())
        if not is_label_key(self.key):
            raise SelectorError(f"{self.key!r} is not a label key")
        for value in values:
            if not is_label_value(value):
                raise SelectorError(f"{value!r} is not a label value")
        if self.operator in ("In", "NotIn") and values:
            return f"{self.key} {self.operator.lower()} ({','.join(values)})"
        if self.operator in ("Exists", "DoesNotExist") and not values:
            return self.key if self.operator == "Exists" else f"!{self.key}"
        raise SelectorError(
            f"{self.key!r}: use In or NotIn with values, or Exists or DoesNotExist without,"
            f" not {self.operator!r} with {len(values)}"
        )


class LabelSelector(Struct, frozen=True, rename="camel"):
    """A selector of objects by their labels. An empty one matches everything."""

    match_labels: dict[str, str] = field(default_factory=dict)
    match_expressions: tuple[Requirement, ...] = ()

    def matches(self, labels: Labels) -> bool:
        return all(labels.get(key) == value for key, value in self.match_labels.items()) and all(
            requirement.matches(labels) for requirement in self.match_expressions
        )

    def text(self) -> str:
        """The selector as kubectl spells it. Raises `SelectorError` if it is not a legal one."""
        parts = [(requirement.key, requirement.text()) for requirement in self.match_expressions]
        for key, value in self.match_labels.items():
            Requirement(key, "In", (value,)).text()
            parts.append((key, f"{key}={value}"))
        return ",".join(text for _, text in sorted(parts))


def parse(text: str) -> LabelSelector:
    """The selector that kubectl's `-l` would read, such as `pool=web,zone in (a,b)`. Raises `SelectorError`."""
    requirements = []
    for term in re.split(r",(?![^()]*\))", text) if text.strip() else ():
        if (found := _TERM.fullmatch(term.strip())) is None or (found[1] and (found[3] or found[5])):
            raise SelectorError(f"{term[:80]!r} is not a label selector: write one such as pool=web")
        absent, key, sign, value, word, listed = found.groups()
        if sign or word:
            values = (value,) if sign else tuple(each.strip() for each in listed.split(","))
            requirements.append(Requirement(key, "NotIn" if (sign or word) in ("!=", "notin") else "In", values))
        else:
            requirements.append(Requirement(key, "DoesNotExist" if absent else "Exists"))
        requirements[-1].text()
    return LabelSelector(match_expressions=tuple(requirements))


class NodeSelectorTerm(Struct, frozen=True, rename="camel"):
    """Requirements that a node must all meet. An empty term matches no node."""

    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()

    def matches(self, name: str, labels: Labels) -> bool:
        return (
            bool(self.match_expressions or self.match_fields)
            and all(requirement.matches(labels) for requirement in self.match_expressions)
            and all(requirement.matches({"metadata.name": name}) for requirement in self.match_fields)
        )


class NodeSelector(Struct, frozen=True, rename="camel"):
    """Terms of which a node must match at least one."""

    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()

    def matches(self, name: str, labels: Labels) -> bool:
        return any(term.matches(name, labels) for term in self.node_selector_terms)


class Taint(Struct, frozen=True):
    """A node's taint, which keeps off the pods that do not tolerate it."""

    key: str
    value: str = ""
    effect: str = ""


class Toleration(Struct, frozen=True):
    """A pod's toleration of matching taints."""

    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("Gt", "Lt"):
            return _compares(taint.value, self.operator, self.value)
        return self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == taint.value)


def tolerates(tolerations: Iterable[Toleration], taint: Taint) -> bool:
    """Whether the taint lets the scheduler place a pod with these tolerations."""
    return taint.effect == "PreferNoSchedule" or any(each.tolerates(taint) for each in tolerations)
