"""What a spread needs to know of its workload. It is worked out once for each generation of the two."""

from dataclasses import dataclass
from typing import Any

import msgspec

from berth_core import podspec
from berth_core.apis.uniteddeployment.kinds import dig
from berth_core.apis.workloadspread import names
from berth_core.apis.workloadspread.records import TEMPLATE_HASH, TargetKey
from berth_core.kube import mergepatch
from berth_core.kube.resources import JOBS
from berth_core.objects import workloads
from berth_core.objects.records import Document
from berth_core.objects.selectors import LabelSelector
from berth_core.podspec import PodSpec
from berth_operator.subsets import dead_nodes
from berth_operator.subsets.specs import invalid
from berth_operator.workloadspread import pod_patch
from berth_operator.workloadspread.checked_spec import CheckedSpread, CheckedSubset, patch_path
from berth_operator.workloadspread.ranking import Limits, Ranking

_CONTROLLERS_LABELS = (TEMPLATE_HASH, "controller-revision-hash", "batch.kubernetes.io/job-completion-index")


@dataclass(frozen=True, slots=True, kw_only=True)
class Target:
    """A workload, as one spread sees it."""

    key: TargetKey
    uid: str
    generation: int
    checked: CheckedSpread
    replicas: int
    ranking: Ranking
    has_gate: bool
    """Its template has the gate. An admission policy may add it all the same."""
    may_surge: bool
    """Its strategy lets a pod run beside its replacement."""
    first_ordinal: int
    grace: int
    pod_specs: dict[str, PodSpec]
    """Its pod in each subset."""
    tolerated: dict[str, float]
    """How long each subset's pods ask to stay on a dead node."""
    selector: LabelSelector
    """The selector by which the workload finds its pods."""
    ignored: list[str]
    """The paths in the subsets' patches that have no effect."""


def read(key: TargetKey, document: Document, checked: CheckedSpread, known: Target | None = None) -> Target:
    """The workload as the spread sees it, reusing the ranks of `known` if they are valid. Raises `SubsetFailure`."""
    spec = document["spec"]
    template, paths = spec["template"], checked.spec.target_filter.replicas_path_list
    replicas, limits = spec.get("parallelism" if key.resource is JOBS else "replicas", 1), checked.limits
    if paths:
        replicas = min(sum(_number_at(key, document, path) for path in paths), 2**31 - 1)
        limits = tuple(Limits(each.name, *each.of(replicas)) for each in limits)
    selector = msgspec.convert(spec.get("selector", {}), LabelSelector)
    for subset in checked.subsets.values():
        _check_labels(key, template, selector, subset)
    surge = workloads.surge_for_moves(
        dig(spec, ("strategy", "type")),
        dig(spec, ("strategy", "rollingUpdate", "maxSurge")),
        document["metadata"].get("annotations", {}),
    )
    return Target(
        key=key,
        uid=document["metadata"]["uid"],
        generation=document["metadata"].get("generation", 0),
        checked=checked,
        replicas=replicas,
        ranking=known.ranking if known and limits == tuple(known.ranking.limits.values()) else Ranking(limits),
        has_gate={"name": names.GATE} in template["spec"].get("schedulingGates", ()),
        may_surge=surge not in (0, "0%"),
        first_ordinal=dig(spec, ("ordinals", "start")) or 0,
        grace=template["spec"].get("terminationGracePeriodSeconds", 30),
        pod_specs={name: _pod_spec(template, subset) for name, subset in checked.subsets.items()},
        tolerated={
            name: dead_nodes.tolerated_seconds([*template["spec"].get("tolerations", ()), *subset.tolerations])
            for name, subset in checked.subsets.items()
        },
        selector=selector,
        ignored=[
            path for each in checked.subsets.values() for path in (*each.ignored, *_unknown_containers(template, each))
        ],
    )


def _number_at(key: TargetKey, document: Document, path: str) -> int:
    found: Any = document
    for part in path.split("."):
        if isinstance(found, list) and part.isdecimal() and len(part) < 10 and int(part) < len(found):
            found = found[int(part)]
        else:
            found = dig(found, (part,))
    if type(found) is not int or found < 0:
        raise invalid("spec.targetFilter.replicasPathList", f"{key} has no whole number at {path!r}: correct the path")
    return found


def _check_labels(key: TargetKey, template: Document, selector: LabelSelector, subset: CheckedSubset) -> None:
    """Refuse a patch that takes a pod from its controller's selector. The pod would be replaced, again and again."""
    labels = mergepatch.apply(dig(template, ("metadata", "labels")), subset.labels)
    if not selector.matches(labels) or any(label in subset.labels for label in _CONTROLLERS_LABELS):
        problem = f"would change a label by which {key} finds its pods: use other labels"
        raise invalid(f"{patch_path(subset.name)}.metadata.labels", problem)


def _pod_spec(template: Document, subset: CheckedSubset) -> PodSpec:
    try:
        return podspec.from_document(mergepatch.apply(template["spec"], pod_patch.scheduling(template, subset)))
    except (ValueError, OverflowError) as error:
        raise invalid(f"spec.subsets[{subset.name}]", error) from None


def _unknown_containers(template: Document, subset: CheckedSubset) -> list[str]:
    paths = []
    for field, entries in subset.images.items():
        known = {each["name"] for each in template["spec"].get(field, ())}
        paths += [f"{patch_path(subset.name)}.spec.{field}[{e['name']}]" for e in entries if e["name"] not in known]
    return paths
