"""What the API server would make of a template's pod: by a dry run, and by hand for what a dry run cannot see."""

import copy
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import msgspec
from msgspec import structs

from berth_cli.explain.applied import LIMIT_RANGES, RUNTIME_CLASSES, SERVICE_ACCOUNTS, AppliedApi
from berth_cli.explain.manifests import mapping, sequence
from berth_core import podspec
from berth_core.errors import BerthError
from berth_core.kube.client import ApiError
from berth_core.kube.resources import PODS, PRIORITY_CLASSES, Resource
from berth_core.objects import pods, quantity
from berth_core.objects.pods import Pod
from berth_core.objects.quantity import Amounts
from berth_core.objects.records import Document, from_document, key_of

_WEBHOOKS = Resource(
    "admissionregistration.k8s.io", "v1", "mutatingwebhookconfigurations", "MutatingWebhookConfiguration"
)
# These refuse the pod whoever creates it. A webhook or a policy may let a controller do what the user may not.
_CERTAIN = re.compile(
    r"violates PodSecurity|serviceaccount \S+ not found|no PriorityClass with|RuntimeClass \S+ not found"
)
_COUNTED_BY_HAND = re.compile(
    r"(exceeded|failed|unknown for) quota|usage per|cannot create resource|namespaces \S+ not found"
)


@dataclass(kw_only=True)
class CreatedPod:
    """A pod as the scheduler would get it."""

    pod: Pod
    document: Document
    notes: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    refusal: str = ""
    """Why no such pod could start on any node."""


async def as_created(api: AppliedApi, template: Document, name: str, namespace: str) -> CreatedPod:
    """The pod with its defaults, overhead and injected containers. Raises `BerthError` if it is invalid."""
    try:
        return await _created(api, copy.deepcopy(template), name, namespace)
    except TypeError as error:
        raise BerthError(f"the pod {name!r} has a value of the wrong type ({error}): check its quotes") from None
    except ValueError as error:
        raise BerthError(f"cannot read the pod {name!r}: {error}") from None


async def _created(api: AppliedApi, document: Document, name: str, namespace: str) -> CreatedPod:
    unread: list[str] = []

    async def listed(resource: Resource, within: str = "") -> list[Document]:
        try:
            return await api.documents(resource, within)
        except ApiError:
            unread.append(resource.plural)
            return []

    ranges = [mapping(each, "spec") for each in await listed(LIMIT_RANGES, namespace)]
    limits = [limit for spec in ranges for limit in sequence(spec, "limits")]
    _add_defaults(document["spec"], limits)
    document, failure = await _dry_run(api, document, name, namespace)
    spec, notes, unknown, refusal = document["spec"], [], [], ""
    _add_defaults(spec, limits)  # for injected containers
    if failure or (spec.get("runtimeClassName") and "overhead" not in spec):
        refusal = _add_runtime(spec, await listed(RUNTIME_CLASSES)) if spec.get("runtimeClassName") else ""
    refusal = _add_priority(spec, await listed(PRIORITY_CLASSES)) or refusal
    if failure:
        notes.append(f"the cluster's defaults are worked out by hand, since a dry run failed: {failure}")
        if any(map(_changes_pods, await listed(_WEBHOOKS))) or unread or not _COUNTED_BY_HAND.search(failure):
            unknown.append("what admission would add to the pod or refuse, as no dry run could be made")
        refusal = failure if _CERTAIN.search(failure) else "" if unread else refusal
    elif unread:
        refusal = ""  # the dry run has found the classes
    document["metadata"] |= {"name": name, "namespace": namespace}
    pod = structs.replace(from_document(pods.decode, document), created=time.time())
    refusal = refusal or next(_beyond_limits(pod, limits), "")
    refusal = refusal and f"the API server would refuse the pod: {refusal}"
    return CreatedPod(pod=pod, document=document, notes=notes, unknown=unknown, refusal=refusal)


async def _dry_run(api: AppliedApi, pod: Document, name: str, namespace: str) -> tuple[Document, str]:
    """The pod as the API server would store it; or as it is, with why the dry run failed."""
    named = (
        ("priorityClassName", PRIORITY_CLASSES, ""),
        ("runtimeClassName", RUNTIME_CLASSES, ""),
        ("serviceAccountName", SERVICE_ACCOUNTS, namespace),
        ("serviceAccount", SERVICE_ACCOUNTS, namespace),
    )
    spec = pod["spec"]
    # The API server would not find what only the files have.
    unsent = {key: spec[key] for key, kind, within in named if api.from_files(kind, key_of(within, str(spec.get(key))))}
    trial = pod | {
        "metadata": pod["metadata"] | {"generateName": "explain-"},  # the pod may exist already
        "spec": {key: value for key, value in spec.items() if key not in unsent},
    }
    try:
        params = {"dryRun": "All", "fieldValidation": "Strict"}
        stored = msgspec.json.decode(await api.request("POST", PODS.collection(namespace), trial, params=params))
    except ApiError as error:
        if error.status in (400, 422):
            raise BerthError(f"the API server would refuse the pod {name!r}: {error}") from None
        return pod, re.sub(r'^pods "explain-\w*" is forbidden: ', "", error.message)
    return stored | {"spec": stored["spec"] | unsent}, ""


def _add_defaults(spec: Document, limits: Sequence[Document]) -> None:
    """Add the host ports of a pod on the host's network, and the requests and limits of LimitRanges."""
    for container in (*sequence(spec, "initContainers"), *sequence(spec, "containers")):
        if not isinstance(container, dict):
            raise ValueError("a container is not a mapping")
        for port in sequence(container, "ports") if spec.get("hostNetwork") is True else ():
            mapping(port).setdefault("hostPort", mapping(port).get("containerPort"))
        for limit in (each for each in limits if mapping(each).get("type") == "Container"):
            most = mapping(limit, "max") | mapping(limit, "default")
            least = mapping(limit, "min") | most | mapping(limit, "defaultRequest")
            own = mapping(container, "resources")
            requests = least | mapping(own, "limits") | mapping(own, "requests")
            container["resources"] = own | {"limits": most | mapping(own, "limits"), "requests": requests}


def _add_runtime(spec: Document, classes: Sequence[Document]) -> str:
    """Add the overhead and the scheduling of the pod's RuntimeClass. Returns why the pod would be refused, if so."""
    name = spec["runtimeClassName"]
    if (found := next((each for each in classes if each["metadata"]["name"] == name), None)) is None:
        return f"there is no RuntimeClass {name}"
    spec["overhead"] = mapping(found, "overhead", "podFixed")
    spec["nodeSelector"] = mapping(spec, "nodeSelector") | mapping(found, "scheduling", "nodeSelector")
    spec["tolerations"] = [*sequence(spec, "tolerations"), *sequence(mapping(found, "scheduling"), "tolerations")]
    return ""


def _add_priority(spec: Document, classes: Sequence[Document]) -> str:
    """Add the priority of the pod's PriorityClass. Returns why the pod would be refused, if so."""
    name = spec.get("priorityClassName")
    for each in classes:
        if each["metadata"]["name"] == name or (not name and each.get("globalDefault")):
            spec |= {"priorityClassName": each["metadata"]["name"], "priority": each.get("value", 0)}
            spec["preemptionPolicy"] = each.get("preemptionPolicy")
            return ""
    return f"there is no PriorityClass {name}" if name else ""


def _changes_pods(configuration: Document) -> bool:
    rules = (rule for webhook in configuration.get("webhooks") or () for rule in webhook.get("rules") or ())
    return any({"pods", "*", "*/*"}.intersection(rule.get("resources") or ()) for rule in rules)


def _beyond_limits(pod: Pod, limits: Sequence[Document]) -> Iterator[str]:
    """Each way in which the pod breaks the bounds of a LimitRange."""
    sizes: dict[str, list[tuple[Amounts, Amounts]]] = {
        "Container": [(each.requests, each.limits) for each in pod.spec.containers],
        "Pod": [(podspec.peak_requests(pod.spec.containers), podspec.peak_limits(pod.spec))],
    }
    for limit in map(mapping, limits):
        for requests, ceilings in sizes.get(kind := str(limit.get("type")), ()):
            for name, least in quantity.amounts(mapping(limit, "min")).items():
                if requests.get(name, 0) < least:
                    yield f"a LimitRange wants at least {limit['min'][name]} {name} for a {kind.lower()}"
            for name, most in quantity.amounts(mapping(limit, "max")).items():
                if max(requests.get(name, 0), ceilings.get(name, most + 1)) > most:
                    yield f"a LimitRange wants a limit of at most {limit['max'][name]} {name} for a {kind.lower()}"
            for name, ratio in mapping(limit, "maxLimitRequestRatio").items():
                if not 0 < ceilings.get(name, 0) <= quantity.parse(ratio) * requests.get(name, 0):
                    yield f"a LimitRange wants a limit of {name} that is at most {ratio} times its request"
