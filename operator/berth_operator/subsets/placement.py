"""Confines a pod to a subset's nodes."""

from berth_core.apis.uniteddeployment import kinds
from berth_core.kube import mergepatch
from berth_core.objects.records import Document

TERMS = ("spec", "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")


def narrowed(pod: Document, term: Document, tolerations: list[Document]) -> Document:
    """The pod or template, with `term` ANDed into each of its required terms, and the tolerations appended."""
    if term:
        terms = [
            each | {key: [*each.get(key, ()), *added] for key, added in term.items()}
            for each in kinds.dig(pod, TERMS) or [{}]
        ]
        pod = mergepatch.apply(pod, kinds.nest(TERMS, terms))
    if tolerations:
        pod = mergepatch.apply(pod, {"spec": {"tolerations": [*pod["spec"].get("tolerations", ()), *tolerations]}})
    return pod
