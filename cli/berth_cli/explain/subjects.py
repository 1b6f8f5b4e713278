"""What `berth explain` is asked about: the pod templates in manifests and in live objects. No I/O."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from berth_core.apis.uniteddeployment import names
from berth_core.errors import BerthError
from berth_core.kube.resources import UNITED_DEPLOYMENTS
from berth_core.objects.records import Document
from berth_core.objects.selectors import LabelSelector, Requirement
from berth_operator import offline

_DEEPEST = 12
_COUNTS = ("replicas", "parallelism")


@dataclass(frozen=True, slots=True, kw_only=True)
class Subject:
    """A pod, or the pods of one template."""

    kind: str
    name: str
    namespace: str | None
    pod: Document
    part: str = ""
    """Which subset, or which of a custom resource's several templates."""
    replicas: int | None = 1
    """None for a DaemonSet, which wants one on each node that it selects."""
    selector: LabelSelector | None = None
    """Selects the replicas that exist already."""
    subsets: tuple["Subject", ...] = ()
    takes_over: int | None = None
    """For a subset: see `SubsetPreview`."""


def of(documents: Sequence[Any]) -> list[Subject]:
    """A subject for each Pod and each pod template, in order. Other objects are passed over."""
    return [subject for document in _flattened(documents) for subject in _subjects(document)]


def _flattened(documents: Sequence[Any]) -> Iterator[Document]:
    for document in documents:
        if isinstance(document, dict) and isinstance(document.get("items"), list):
            yield from _flattened(document["items"])
        elif isinstance(document, dict):
            yield document


def _subjects(document: Document) -> list[Subject]:
    kind, own, spec = str(document.get("kind")), _mapping(document, "metadata"), _mapping(document, "spec")
    name = str(own.get("name") or own.get("generateName") or "unnamed")
    blank = Subject(kind=kind, name=name, namespace=own.get("namespace"), pod={})
    if kind == "Pod":
        return [replace(blank, pod=_pod(document, ()))] if "containers" in spec else []
    if kind == "CustomResourceDefinition":
        return []
    templates = list(_templates(spec, (), []))
    subjects = [
        replace(
            blank,
            pod=_pod(template, ancestors),
            part=".".join(path) if len(templates) > 1 else "",
            replicas=None if kind == "DaemonSet" else _replicas(ancestors),
            selector=_selector(ancestors),
        )
        for path, template, ancestors in templates
    ]
    if kind == UNITED_DEPLOYMENTS.kind and _mapping(spec, "topology") and templates:
        return [_with_subsets(replace(subjects[0], part=""), spec, templates[0][2])]
    return subjects


def _templates(
    parent: Any, path: tuple[str, ...], ancestors: list[Document]
) -> Iterator[tuple[tuple[str, ...], Document, list[Document]]]:
    """Each pod template at any depth, with its path and the mappings around it, outermost first."""
    if len(path) > _DEEPEST:
        return
    if isinstance(parent, list):
        for place, child in enumerate(parent):
            name = child.get("name") or child.get("groupName") if isinstance(child, dict) else None
            yield from _templates(child, (*path, str(name or place)), ancestors)
    elif isinstance(parent, dict):
        if "containers" in _mapping(parent, "spec"):
            yield tuple(step for step in path if step not in ("spec", "template")), parent, ancestors
            return
        for key, child in parent.items():
            if key != "patch":  # a part of a template
                yield from _templates(child, (*path, str(key)), [*ancestors, parent])


def _pod(template: Document, ancestors: Sequence[Document]) -> Document:
    # A StatefulSet adds these volumes itself, and the pod is invalid without them.
    claims = (claim for ancestor in ancestors for claim in _sequence(ancestor, "volumeClaimTemplates"))
    volumes: list[Document] = [{"name": _mapping(claim, "metadata").get("name"), "emptyDir": {}} for claim in claims]
    spec = template["spec"] | ({"volumes": [*_sequence(template["spec"], "volumes"), *volumes]} if volumes else {})
    metadata = {key: value for key, value in _mapping(template, "metadata").items() if key in ("labels", "annotations")}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _replicas(ancestors: Sequence[Document]) -> int:
    """How many run at once. Counts multiply, as a JobSet's `replicas` of Jobs and their `parallelism` do."""
    total = 1
    for ancestor in ancestors:
        for key in _COUNTS:
            if ancestor.get(key) is not None:
                count = _count(ancestor, key)
                total *= count if ancestor.get("completions") is None else min(count, _count(ancestor, "completions"))
    return total


def _count(ancestor: Document, key: str) -> int:
    count = ancestor[key]
    if type(count) is not int or count < 0:
        raise BerthError(f"the manifest's `{key}` is {count!r}: give a whole number, without quotes")
    return count


def _selector(ancestors: Sequence[Document]) -> LabelSelector | None:
    stated = next((found for ancestor in ancestors if (found := _mapping(ancestor, "selector"))), {})
    try:
        selector = msgspec.convert(stated, LabelSelector)
    except ValueError as error:
        raise BerthError(f"cannot read the manifest's `selector`: {error}") from None
    return selector if selector.match_labels or selector.match_expressions else None


def _with_subsets(whole: Subject, spec: Document, ancestors: Sequence[Document]) -> Subject:
    selector = whole.selector or LabelSelector()

    def subset(preview: offline.SubsetPreview) -> Subject:
        own = (*selector.match_expressions, Requirement(names.SUBSET, "In", (preview.name,)))
        return replace(
            whole,
            pod=_pod(preview.pod_template, ancestors),
            part=f"subset {preview.name}",
            replicas=preview.replicas,
            selector=msgspec.structs.replace(selector, match_expressions=own),
            takes_over=preview.takes_over,
        )

    subsets = tuple(map(subset, offline.preview_subsets(spec)))
    return replace(whole, replicas=sum(each.replicas or 0 for each in subsets), subsets=subsets)


def _sequence(parent: Document, key: str) -> list[Any]:
    child = parent.get(key) or []
    if not isinstance(child, list):
        raise BerthError(f"the manifest's `{key}` is not a list: begin each of its items with a dash")
    return child


def _mapping(parent: Any, key: str) -> Document:
    child = parent.get(key) if isinstance(parent, dict) else None
    return child if isinstance(child, dict) else {}
