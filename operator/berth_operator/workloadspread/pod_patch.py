"""The merge patches that lift the gate. They replace lists, so each is sent only to the version that it was made of."""

from collections.abc import Container, Iterable

import msgspec

from berth_core.apis import surge
from berth_core.apis.uniteddeployment.kinds import dig, nest
from berth_core.apis.workloadspread import names
from berth_core.apis.workloadspread.names import Release
from berth_core.kube import mergepatch, strategic_merge
from berth_core.objects import selectors
from berth_core.objects.records import Document
from berth_operator.subsets import placement
from berth_operator.workloadspread.checked_spec import CheckedSubset

_PREFERRED = ("affinity", "nodeAffinity", "preferredDuringSchedulingIgnoredDuringExecution")
_REQUIRED = placement.TERMS[1:]
_LARGEST_AFFINITY = 128 * 1024


def released(gates: Iterable[str], how: Release) -> Document:
    """The patch that lifts Berth's gate, and no other."""
    return {
        "metadata": {"annotations": {names.RELEASED: how.value}},
        "spec": {"schedulingGates": [{"name": gate} for gate in gates if gate != names.GATE] or None},
    }


def scheduling(pod: Document, subset: CheckedSubset) -> Document:
    """The fields of a pod's or a template's spec that put it on the subset's nodes. Raises `ValueError`."""
    if len(dig(pod, placement.TERMS) or ()) * len(msgspec.json.encode(subset.term)) > _LARGEST_AFFINITY:
        raise ValueError(f"the pod's node affinity would exceed {_LARGEST_AFFINITY // 1024} KiB: use fewer terms")
    spec = placement.narrowed(pod, subset.term, subset.tolerations)["spec"]
    if subset.preferred:
        spec = mergepatch.apply(spec, nest(_PREFERRED, [*(dig(spec, _PREFERRED) or ()), *subset.preferred]))
    fields = {field: spec[field] for field in ("affinity", "tolerations") if field in spec}
    return fields | ({"nodeSelector": subset.node_selector} if subset.node_selector else {})


def moved(spec: Document, template: Document, old: CheckedSubset, new: CheckedSubset) -> Document:
    """The spec of a pod in `old`, had it been put in `new`. `template` is its controller's. Raises `ValueError`.

    Only what the subset added is taken away, so that what admission added stays.
    """

    def without(
        entries: Iterable[Document] | None, added: Container[Document], own: Container[Document]
    ) -> list[Document]:
        return [each for each in entries or () if each not in added or each in own]

    own_terms = dig(template, _REQUIRED) or ()
    terms = [
        {
            kind: left
            for kind, entries in term.items()
            if (left := without(entries, old.term.get(kind, ()), [e for own in own_terms for e in own.get(kind, ())]))
        }
        for term in dig(spec, _REQUIRED) or ()
    ]
    required = {"nodeSelectorTerms": terms} if terms and all(terms) else None
    free = mergepatch.apply(spec, nest(_REQUIRED[:-1], required))
    preferred = without(dig(spec, _PREFERRED), old.preferred, dig(template, _PREFERRED) or ())
    free = mergepatch.apply(free, nest(_PREFERRED, preferred or None))
    free = mergepatch.apply(
        free,
        {
            "tolerations": without(spec.get("tolerations"), old.tolerations, template.get("tolerations", ())),
            "nodeSelector": {key: template.get("nodeSelector", {}).get(key) for key in old.node_selector},
        },
    )
    in_new: Document = mergepatch.apply(free, scheduling({"spec": free}, new))
    return in_new


def placed(pod: Document, spread: str, subset: CheckedSubset, how: Release, cost: int | None) -> Document:
    """The patch that puts the pod in the subset and lifts the gate. Raises `ValueError`."""
    spec = scheduling(pod, subset)
    for field, entries in subset.images.items():
        known = {each["name"] for each in pod["spec"].get(field, ())}
        if images := [entry for entry in entries if entry["name"] in known]:
            # One at a time, since a patch of several would also reorder the containers.
            wanted = {entry["name"]: entry for entry in images}
            spec[field] = [strategic_merge.apply(each, wanted.get(each["name"], {})) for each in pod["spec"][field]]
    lifted = released((gate["name"] for gate in pod["spec"]["schedulingGates"]), how)
    matched = {"name": spread, "subset": subset.name, "placement": subset.digest}
    annotations = lifted["metadata"]["annotations"] | {names.MATCHED: msgspec.json.encode(matched).decode()}
    if cost is not None:
        leaving = surge.OWN_COST in pod.get("metadata", {}).get("annotations", {})
        annotations[surge.OWN_COST if leaving else names.DELETION_COST] = str(cost)
    labels = {names.SUBSET: subset.name} if selectors.is_label_value(subset.name) else {}
    return {
        "metadata": {"labels": subset.labels | labels, "annotations": subset.annotations | annotations},
        "spec": spec | lifted["spec"],
    }
