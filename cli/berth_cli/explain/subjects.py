"""What `berth explain` is asked about: the pod templates in manifests and in live objects. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import msgspec

from berth_cli.explain import kinds
from berth_cli.explain.kinds import PodSet
from berth_cli.explain.manifests import mapping, sequence
from berth_core.apis.uniteddeployment import names
from berth_core.kube.resources import UNITED_DEPLOYMENTS
from berth_core.objects.records import Document
from berth_core.objects.selectors import LabelSelector, Requirement
from berth_operator import offline


@dataclass(frozen=True, slots=True, kw_only=True)
class Subject:
    """A pod, or the pods of one template."""

    kind: str
    name: str
    namespace: str | None
    document: Document = field(default_factory=dict)
    """The whole object."""
    pod: Document | None = None
    """None for a custom resource that may make pods, but shows no template."""
    part: str = ""
    """Which subset, or which of a custom resource's several templates."""
    replicas: int | None = 1
    """None for a DaemonSet, which wants one on each node that it selects."""
    selector: LabelSelector | None = None
    """Selects the replicas that exist already."""
    unknown: tuple[str, ...] = ()
    """What Berth cannot count of its kind."""
    claims_volumes: bool = False
    """Each pod gets volume claims of its own."""
    subsets: tuple[tuple["Subject", offline.SubsetPreview], ...] = ()


def of(documents: Sequence[Document]) -> list[Subject]:
    """A subject for each Pod and each pod template, in order. Objects that make no pods are passed over."""
    return [subject for document in documents for subject in _subjects(document)]


def _subjects(document: Document) -> list[Subject]:
    kind, own, spec = str(document.get("kind")), mapping(document, "metadata"), mapping(document, "spec")
    name = str(own.get("name") or own.get("generateName") or "unnamed")
    namespace = str(own["namespace"]) if own.get("namespace") else None
    blank = Subject(kind=kind, name=name, namespace=namespace, document=document)
    if kind == "Pod":
        return [replace(blank, pod=_pod(document))]
    if not (found := kinds.pod_sets(document)):
        why = f"which pods the {kind} makes, as it has no pod template"
        return [replace(blank, unknown=(why,))] if kinds.may_make_pods(document) else []
    subjects = [
        replace(
            blank,
            pod=_pod(each.template, each),
            part=".".join(each.path) if len(found) > 1 else "",
            replicas=each.replicas,
            selector=each.selector,
            unknown=each.unknown,
            claims_volumes=bool(kinds.volume_claim_templates(each)),
        )
        for each in found
    ]
    if kind == UNITED_DEPLOYMENTS.kind and mapping(spec, "topology"):
        return [_with_subsets(replace(subjects[0], part=""), spec, found[0])]
    return subjects


def _pod(template: Document, source: PodSet | None = None) -> Document:
    # A StatefulSet adds these volumes itself, and the pod is invalid without them.
    claimed = (
        [mapping(claim, "metadata").get("name") for claim in kinds.volume_claim_templates(source)] if source else []
    )
    spec = mapping(template, "spec")
    if claimed:
        others = [each for each in sequence(spec, "volumes") if mapping(each).get("name") not in claimed]
        spec = spec | {"volumes": [*others, *({"name": name, "emptyDir": {}} for name in claimed)]}
    metadata = {key: value for key, value in mapping(template, "metadata").items() if key in ("labels", "annotations")}
    if source and source.labels:
        metadata["labels"] = mapping(metadata, "labels") | source.labels
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _with_subsets(whole: Subject, spec: Document, source: PodSet) -> Subject:
    selector = whole.selector or LabelSelector()

    def subset(preview: offline.SubsetPreview) -> Subject:
        own = (*selector.match_expressions, Requirement(names.SUBSET, "In", (preview.name,)))
        return replace(
            whole,
            pod=_pod(preview.pod_template, source),
            part=f"subset {preview.name}",
            replicas=preview.replicas,
            selector=msgspec.structs.replace(selector, match_expressions=own),
        )

    previews = offline.preview_subsets(spec)
    subsets = tuple((subset(each), each) for each in previews)
    return replace(whole, replicas=sum(each.replicas for each in previews), subsets=subsets)
