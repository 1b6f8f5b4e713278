"""The pod that holds room: shaped like the victim, with nothing of it that could run or be selected."""

import itertools
from collections.abc import Iterable, Sequence

import msgspec

from berth_core import podspec
from berth_core.apis import reservation, taints
from berth_core.apis.config.reservation import ReservationSettings
from berth_core.apis.podmigrationjob import names
from berth_core.apis.reservation import PodConstraints, Reservation, Watermark
from berth_core.kube.resources import MIGRATION_JOBS
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document, Record
from berth_core.podspec import PodSpec, Qos

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_COPIED = ("nodeSelector", "priorityClassName", "runtimeClassName", "resources")
_MODELLED = (*_COPIED, "containers", "initContainers", "tolerations", "affinity", "topologySpreadConstraints")
_SIZING = ("containers", "initContainers", "resources", "runtimeClassName")


class TemplateError(ValueError):
    """The job's template cannot describe a pod."""


def model(victim: Document, template: Document | None) -> Document:
    """The victim's spec, with the fields that the pod template in a Reservation `template` sets."""
    if (given := _pod_spec(template)) is None:
        raise TemplateError("spec.template.spec must be a pod spec")
    spec: Document = victim["spec"] | {name: given[name] for name in _MODELLED if given.get(name)}
    try:
        podspec.from_document(spec)
        for container in (*spec["containers"], *spec.get("initContainers", ())):
            msgspec.convert(container.get("ports") or [], list[Document])
    except ValueError as error:
        raise TemplateError(str(error)) from None
    return spec


def sized_by(template: Document | None) -> bool:
    """Whether the template, and not the victim, says how large the replacement will be."""
    given = _pod_spec(template) or {}
    return any(given.get(name) for name in _SIZING)


def stands_for(room: PodSpec, spec: PodSpec) -> bool:
    """Whether the room is large enough for such a pod, and pinned if the pod would be."""
    return (spec.qos is not Qos.GUARANTEED or room.qos is Qos.GUARANTEED) and reservation.covers(room, spec)


def reservation_for(
    job: Record,
    victim: Pod,
    spec: Document,
    mark: Watermark,
    settings: ReservationSettings,
    subsets: tuple[str, ...] = (),
) -> Reservation:
    """What the placeholder will carry in its annotation."""
    future = podspec.from_document(spec)
    return Reservation(
        job_uid=job.uid,
        victim=victim.key,
        victim_uid=victim.uid,
        source=victim.node_name,
        controller_uid=victim.controller.uid if victim.controller else "",
        controller=victim.controller,
        resized=not stands_for(future, victim.spec),
        same_name=victim.controller is not None and victim.controller.kind == "StatefulSet",
        subsets=subsets,
        mark=mark,
        patience=2.0 * (settings.hand_over_seconds + spec.get("terminationGracePeriodSeconds", 30)),
        rules=PodConstraints(
            labels=dict(victim.labels),
            pod_affinity=future.pod_affinity,
            pod_anti_affinity=future.pod_anti_affinity,
            spread=future.spread,
            node_affinity=future.node_affinity,
        ),
    )


def build(
    job: Record,
    reserved: Reservation,
    spec: Document,
    volumes: Sequence[Document],
    settings: ReservationSettings,
    *,
    namespace: str,
    scheduler_name: str,
    target: str = "",
    planned: str = "",
) -> Document:
    """The placeholder to create. `spec` is the `model`, and `volumes` are the victim's bound PersistentVolumes.

    It requires the node `target`, and only prefers the `planned` one, so that it still finds room if that fills up.
    """
    owner = {"apiVersion": MIGRATION_JOBS.api_version, "kind": MIGRATION_JOBS.kind, "name": job.name, "uid": job.uid}
    inits = [_init(f"init-{n}", each, settings) for n, each in enumerate(spec.get("initContainers", ()))]
    optional = {name: spec.get(name) for name in _COPIED} | {
        "initContainers": inits,
        "affinity": _affinity(spec, volumes, target, planned),
        "tolerations": [each for each in spec.get("tolerations", ()) if each.get("key") not in taints.BY_KEY],
        "imagePullSecrets": [{"name": name} for name in settings.image_pull_secrets],
    }
    return {
        "metadata": {
            "name": reservation.placeholder_name(job.uid),
            "namespace": namespace,
            "labels": {reservation.LABEL: "true"},
            "annotations": {
                reservation.RESERVATION: reservation.encode(reserved),
                names.SAFE_TO_EVICT: "false",
                names.DO_NOT_DISRUPT: "true",
            },
            "ownerReferences": [owner],
        },
        "spec": {
            "schedulerName": scheduler_name,
            "containers": [_container(f"hold-{n}", each, settings) for n, each in enumerate(spec["containers"])],
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "terminationGracePeriodSeconds": 1,
            "securityContext": settings.security_context,
            **{name: value for name, value in optional.items() if value},
        },
    }


def _pod_spec(template: Document | None) -> Document | None:
    given: object = template or {}
    for step in ("spec", "template", "spec"):
        given = (given.get(step) or {}) if isinstance(given, dict) else None
    return given if isinstance(given, dict) else None


def _container(name: str, like: Document, settings: ReservationSettings) -> Document:
    resources = like.get("resources") or {}
    ports = [
        {"containerPort": port["hostPort"]}
        | {key: port[key] for key in ("hostPort", "hostIP", "protocol") if key in port}
        for port in like.get("ports") or ()
        if port.get("hostPort")
    ]
    return {
        "name": name,
        "image": settings.image,
        "resources": {kind: resources[kind] for kind in ("requests", "limits") if resources.get(kind)},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    } | ({"ports": ports} if ports else {})


def _init(name: str, like: Document, settings: ReservationSettings) -> Document:
    if like.get("restartPolicy") == "Always":
        return _container(name, like, settings) | {"restartPolicy": "Always"}
    # The scheduler ignores the ports of a container that ends, and Pod Security would not.
    return _container(name, like | {"ports": ()}, settings) | {"command": list(settings.init_command)}


def _affinity(spec: Document, volumes: Sequence[Document], target: str, planned: str) -> Document | None:
    """The placeholder's node affinity. It does not exclude the source, or Karpenter would add no node for it."""
    own = (spec.get("affinity") or {}).get("nodeAffinity") or {}
    selectors = [own.get(_REQUIRED), *((each["spec"].get("nodeAffinity") or {}).get("required") for each in volumes)]
    if target:
        selectors.append({"nodeSelectorTerms": [_named(target)]})
    # The plan has weighed the pod's own preferences.
    preferred = [{"weight": 100, "preference": _named(planned)}] if planned else own.get(_PREFERRED)
    affinity: Document = {_PREFERRED: preferred} if preferred else {}
    if present := [selector for selector in selectors if selector]:
        affinity[_REQUIRED] = {"nodeSelectorTerms": _all_of(present)}
    return {"nodeAffinity": affinity} if affinity else None


def _named(node: str) -> Document:
    return {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}


def _all_of(selectors: Iterable[Document]) -> list[Document]:
    """The terms that require all of these selectors: each joins one term from every selector."""
    distinct = {msgspec.json.encode(selector): selector for selector in selectors}.values()
    # An empty term matches no node, and would match many once joined to another.
    choices = [[term for term in each.get("nodeSelectorTerms") or () if any(term.values())] for each in distinct]
    return [_joined(terms) for terms in itertools.product(*choices)] or [{}]


def _joined(terms: Sequence[Document]) -> Document:
    parts = {
        kind: [each for term in terms for each in term.get(kind) or ()] for kind in ("matchExpressions", "matchFields")
    }
    return {kind: requirements for kind, requirements in parts.items() if requirements}
