"""How many pods each kind of workload makes from each of its templates. No I/O.

A kind that is not listed here gets a guess, and a doubt that keeps its answer from being yes.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from berth_cli.explain.manifests import count, group_of, mapping, sequence
from berth_core.errors import BerthError
from berth_core.objects.records import Document
from berth_core.objects.selectors import LabelSelector, Requirement

_DEEPEST = 12
_LWS = "leaderworkerset.sigs.k8s.io"
_KUEUE = "kueue.x-k8s.io/queue-name"
_SIGNS_OF_PODS = {"replicas", "instances", "image", "imageName", "containers", "workloadRef", "chart"}
# Their objects describe or patch pods that others make.
_GROUPS_WITHOUT_PODS = (".k8s.io", "kyverno.io", "gatekeeper.sh")
_KINDS_WITHOUT_PODS = ("WorkloadSpread", "Kustomization")


@dataclass(frozen=True, slots=True, kw_only=True)
class PodSet:
    """The pods that a workload makes from one template."""

    path: tuple[str, ...]
    template: Document
    parents: Sequence[Document]
    """The mappings around the template, from the workload's `spec` inwards."""
    replicas: int | None
    """None for a DaemonSet, which wants one on each node that it selects."""
    selector: LabelSelector | None
    """Selects the replicas that exist already."""
    labels: dict[str, str] = field(default_factory=dict)
    """What the controller adds to the template's labels. The pod's own rules may select by them."""
    unknown: tuple[str, ...] = ()


def pod_sets(document: Document) -> list[PodSet]:
    """The object's pod templates with their counts. Raises `BerthError` if a workload of a known kind has none."""
    kind, spec = str(document.get("kind")), mapping(document, "spec")
    if _makes_no_pods(document):
        return []
    found = list(_templates(spec, (), []))
    rule = next((rule for groups, kinds, rule in _KNOWN if _is_one_of(document, groups, kinds)), None)
    if rule is None:
        why = f"how many pods the {kind} makes: Berth does not know this kind, and goes by `replicas` and `parallelism`"
        return [_doubted(each, why) for each in found]
    if not found and not spec.keys() & {"workloadRef", "clusterSelector"}:
        name = mapping(document, "metadata").get("name")
        raise BerthError(f"the {kind} {name!r} has no pod template with `spec.containers`: check its indentation")
    queued = _KUEUE in mapping(document, "metadata", "labels")
    return [_doubted(each, "whether Kueue's quotas admit it" if queued else "") for each in rule(document, found)]


def may_make_pods(document: Document) -> bool:
    """Whether a custom resource without a pod template looks as if its operator would start pods."""

    def shows_pods(parent: Any, depth: int) -> bool:
        children = parent.values() if isinstance(parent, dict) else parent if isinstance(parent, list) else ()
        sized = any(mapping(parent, "resources", side).keys() & {"cpu", "memory"} for side in ("requests", "limits"))
        named = not _SIGNS_OF_PODS.isdisjoint(mapping(parent))
        return sized or named or (depth < _DEEPEST and any(shows_pods(each, depth + 1) for each in children))

    return "." in (group_of(document) or "") and not _makes_no_pods(document) and shows_pods(document.get("spec"), 0)


def _makes_no_pods(document: Document) -> bool:
    return document.get("kind") in _KINDS_WITHOUT_PODS or (group_of(document) or "").endswith(_GROUPS_WITHOUT_PODS)


def _is_one_of(document: Document, groups: Sequence[str], kinds: str) -> bool:
    return document.get("kind") in kinds.split() and group_of(document) in (None, *groups)


def _doubted(pods: PodSet, why: str) -> PodSet:
    return replace(pods, unknown=(*pods.unknown, why)) if why else pods


def _templates(parent: Any, path: tuple[str, ...], parents: list[Document]) -> Iterator[PodSet]:
    """Each pod template at any depth."""
    if len(path) > _DEEPEST:
        return
    if isinstance(parent, list):
        for place, child in enumerate(parent):
            name = mapping(child).get("name") or mapping(child).get("groupName")
            yield from _templates(child, (*path, str(name or place)), parents)
    elif "containers" in mapping(parent, "spec"):
        steps = tuple(step for step in path if step not in ("spec", "template"))
        yield PodSet(
            path=steps, template=parent, parents=parents, replicas=_at_once(parents), selector=_selector(parents)
        )
    else:
        for key, child in mapping(parent).items():
            if key != "patch":  # a part of a template
                yield from _templates(child, (*path, str(key)), [*parents, parent])


def _at_once(parents: Sequence[Document]) -> int:
    """How many pods run at once. Counts multiply, as a JobSet's `replicas` of Jobs and their `parallelism` do."""
    total = 1
    for parent in parents:
        parallel = count(parent, "parallelism", 1)
        total *= count(parent, "replicas", 1) * min(parallel, count(parent, "completions", parallel))
    return total


def _selector(parents: Sequence[Document]) -> LabelSelector | None:
    stated = next((found for parent in parents if (found := mapping(parent, "selector"))), {})
    if all(isinstance(value, str) for value in stated.values()):
        stated = {"matchLabels": stated}  # as a ReplicationController gives it
    try:
        selector = msgspec.convert(stated, LabelSelector)
    except ValueError as error:
        raise BerthError(f"cannot read the manifest's `selector`: {error}") from None
    return selector if selector.match_labels or selector.match_expressions else None


def _as_stated(_: Document, found: list[PodSet]) -> list[PodSet]:
    return found


def _job(document: Document, found: list[PodSet]) -> list[PodSet]:
    name = str(mapping(document, "metadata").get("name") or "unnamed")[:63]
    labels, is_job = {"job-name": name, "batch.kubernetes.io/job-name": name}, document["kind"] == "Job"
    return [replace(each, labels=labels, selector=LabelSelector(labels) if is_job else None) for each in found]


def _one_a_node(_: Document, found: list[PodSet]) -> list[PodSet]:
    return [replace(each, replicas=None) for each in found]


def _exclusive(*objects: Any) -> str:
    keys = (str(key) for each in objects for key in mapping(each, "metadata", "annotations"))
    found = next((key for key in keys if key.endswith("exclusive-topology")), "")
    return found and f"whether each group finds a domain of its own, as the annotation {found} requires"


def _job_set(document: Document, found: list[PodSet]) -> list[PodSet]:
    return [_doubted(each, _exclusive(document, *each.parents)) for each in found]


def _leader_worker_set(document: Document, found: list[PodSet]) -> Iterator[PodSet]:
    """Each of `replicas` groups has `size` pods. Its leader has the workers' template unless it has one of its own."""
    groups = count(document["spec"], "replicas", 1)
    size = max(1, count(mapping(document, "spec", "leaderWorkerTemplate"), "size", 1))
    own = {f"{_LWS}/name": str(mapping(document, "metadata").get("name"))}
    for each in found:
        pods, role = size, None
        if len(found) > 1:
            pods, role = (1, "In") if "leaderTemplate" in each.path else (size - 1, "NotIn")
        index = (Requirement(f"{_LWS}/worker-index", role, ("0",)),) if role else ()
        counted = replace(each, replicas=groups * pods, selector=LabelSelector(own, index), labels=own)
        yield _doubted(counted, _exclusive(document))


def _ray(document: Document, found: list[PodSet]) -> Iterator[PodSet]:
    """A worker group has `numOfHosts` pods for each replica, and its replicas stay within its bounds."""
    kind, name = document["kind"], str(mapping(document, "metadata").get("name"))
    submitted = kind == "RayJob" and document["spec"].get("submissionMode") not in ("HTTPMode", "InteractiveMode")
    has_submitter = any("submitterPodTemplate" in each.path for each in found)
    for each in found:
        group, replicas, why = each.parents[-1], 1, ""
        if "workerGroupSpecs" in each.path:
            wanted = max(count(group, "replicas", 0), count(group, "minReplicas", 0))
            replicas = min(wanted, count(group, "maxReplicas", wanted)) * max(1, count(group, "numOfHosts", 1))
        elif any(parent.get("enableInTreeAutoscaling") for parent in each.parents):
            why = "whether there is room for the autoscaler's container, which KubeRay adds to the head"
        elif submitted and not has_submitter:
            why = "whether there is room for the container that submits the job"
        labels = {"ray.io/cluster": name, "ray.io/group": str(group.get("groupName", "headgroup"))}
        selector = LabelSelector(labels) if kind == "RayCluster" else None
        suspended = "workerGroupSpecs" in each.path and group.get("suspend")
        yield _doubted(replace(each, replicas=0 if suspended else replicas, selector=selector, labels=labels), why)


def volume_claim_templates(pods: PodSet) -> list[Any]:
    """The claims that the workload makes for each pod."""
    return [claim for parent in pods.parents for claim in sequence(parent, "volumeClaimTemplates")]


_KNOWN: Sequence[tuple[Sequence[str], str, Callable[[Document, list[PodSet]], Any]]] = (
    (("",), "ReplicationController", _as_stated),
    (("apps", "apps.kruise.io"), "Deployment ReplicaSet StatefulSet CloneSet UnitedDeployment", _as_stated),
    (("apps", "apps.kruise.io"), "DaemonSet", _one_a_node),
    (("batch",), "Job CronJob", _job),
    (("batch.volcano.sh",), "Job", _as_stated),
    (("argoproj.io",), "Rollout", _as_stated),
    (("apps.openshift.io",), "DeploymentConfig", _as_stated),
    (("kubeflow.org",), "PyTorchJob TFJob MPIJob XGBoostJob PaddleJob JAXJob", _as_stated),
    (("jobset.x-k8s.io",), "JobSet", _job_set),
    (("leaderworkerset.x-k8s.io",), "LeaderWorkerSet", _leader_worker_set),
    (("ray.io",), "RayCluster RayJob RayService", _ray),
)
