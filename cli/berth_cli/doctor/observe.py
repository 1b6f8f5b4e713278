"""Gathers the facts. It changes nothing: an access review is a POST, but stores nothing.

It lists each resource by itself rather than through `ClusterState`, so that a refusal skips only some checks.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

import yaml

from berth_cli import crds
from berth_cli.doctor import permissions
from berth_cli.doctor.facts import Facts, InstalledWorkload, LeaseStatus, some
from berth_cli.doctor.permissions import Permission
from berth_core.apis import eviction_hold
from berth_core.apis.config.settings import Settings
from berth_core.errors import BerthError
from berth_core.kube.client import Api, ApiError, decode
from berth_core.kube.published import CONFIG_MAPS
from berth_core.kube.resources import (
    CRDS,
    DAEMON_SETS,
    DEPLOYMENTS,
    LEASES,
    NODES,
    PODS,
    RESOURCE_CLAIMS,
    TOPOLOGIES,
    Resource,
)
from berth_core.ledger import samples
from berth_core.objects import devices, nodes, pods
from berth_core.objects.records import Encoded, key_of
from berth_extender import scheduler_config

T = TypeVar("T")
_REVIEWS = Resource("authorization.k8s.io", "v1", "subjectaccessreviews", "SubjectAccessReview")
_BINDINGS = Resource(
    "admissionregistration.k8s.io", "v1", "validatingadmissionpolicybindings", "ValidatingAdmissionPolicyBinding"
)
_AT_ONCE = 16


async def gather(api: Api, given: Settings) -> Facts:
    """The installed settings apply, unless `given` sets the same key."""
    facts = Facts(now=await _server_time(api), settings=given, shipped_crds=crds.definitions())
    with _unless_forbidden(facts, "workloads"):
        facts.cluster_version = decode(await api.request("GET", "/version"))["gitVersion"]
        facts.workloads = [*await _workloads(api, DEPLOYMENTS), *await _workloads(api, DAEMON_SETS)]
    with _unless_forbidden(facts, "operator_leases"):
        facts.operator_leases = await _leases(api, given.leader_election.lease_name)
    facts.namespace = given.namespace or _home(facts) or api.credentials.own_namespace
    with _unless_forbidden(facts, "settings"):
        await _read_settings(api, facts)
    with _unless_forbidden(facts, "operator_leases"):
        if facts.settings.leader_election.lease_name != given.leader_election.lease_name:
            facts.operator_leases = await _leases(api, facts.settings.leader_election.lease_name)
    with _unless_forbidden(facts, "scheduler_leases"):
        facts.scheduler_leases = await _leases(api, scheduler_config.lease_name(facts.settings.scheduler_name))
    with _unless_forbidden(facts, "crds"):
        names = [each["metadata"]["name"] for each in facts.shipped_crds]
        facts.crds = {name: found for name in names if (found := await api.get(CRDS, name))}
    with _unless_forbidden(facts, "denied"):
        facts.denied = {each.account: await _denied(api, each, facts.settings) for each in facts.own}
    with _unless_forbidden(facts, "hold_binding"):
        bindings = (each["metadata"]["name"] for each in await api.documents(_BINDINGS))
        # The sandbox's has a prefix.
        facts.hold_binding = next((name for name in bindings if name.endswith(eviction_hold.POLICY)), "")
    with _unless_forbidden(facts, "nodes"):
        facts.nodes = await _listed(api, NODES, nodes.decode)
    with _unless_forbidden(facts, "pods"):
        facts.pods = await _listed(api, PODS, pods.decode)
    with _unless_forbidden(facts, "topologies"):
        facts.topologies = await _listed(api, TOPOLOGIES, samples.decode)
    with _unless_forbidden(facts, "claims"):
        facts.claims = await _listed(api, RESOURCE_CLAIMS, devices.decode_claim)
    return facts


@contextlib.contextmanager
def _unless_forbidden(facts: Facts, field: str) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status == 403:
            facts.unread[field] = error.message
        elif error.status != 404:  # a missing CRD, which has a check of its own
            raise


async def _server_time(api: Api) -> float:
    """To within 10 s: each API server renews a lease that often. This machine's clock may be off by more."""
    with contextlib.suppress(ApiError):
        if found := await api.documents(LEASES, "kube-system", labels="apiserver.kubernetes.io/identity"):
            return max(LeaseStatus.read(each).renewed for each in found)
    return time.time()


def _home(facts: Facts) -> str:
    found = {each.namespace for each in facts.workloads if each.part_of_berth}
    if len(found) > 1:
        raise BerthError(f"Berth seems to be installed in {some(found)}: choose one with --namespace")
    latest = max(facts.operator_leases, key=lambda lease: lease.renewed, default=None)
    return found.pop() if found else latest.namespace if latest else ""


async def _read_settings(api: Api, facts: Facts) -> None:
    async def stored(name: str, key: str) -> str | None:
        found = await api.get(CONFIG_MAPS, key_of(facts.namespace, name))
        return found.get("data", {}).get(key) if found else None

    facts.scheduler_config = await stored("berth-scheduler", "config.yaml")
    try:
        installed = Settings.model_validate(yaml.safe_load(await stored("berth-settings", "operator.yaml") or "") or {})
    except (ValueError, yaml.YAMLError):
        facts.settings_error = f"this version cannot read the settings in ConfigMap {facts.namespace}/berth-settings"
    else:
        given = facts.settings
        facts.settings = installed.model_copy(update={name: getattr(given, name) for name in given.model_fields_set})


async def _denied(api: Api, workload: InstalledWorkload, settings: Settings) -> list[Permission]:
    namespace, slots = workload.namespace, asyncio.Semaphore(_AT_ONCE)
    subject = {
        "user": f"system:serviceaccount:{namespace}:{workload.account}",
        "groups": ["system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{namespace}"],
    }

    async def allowed(asked: Permission) -> bool:
        resource, _, subresource = asked.resource.partition("/")
        attributes = {"verb": asked.verb, "group": asked.group, "resource": resource, "subresource": subresource}
        attributes |= {"name": asked.name, "namespace": namespace if asked.own_namespace else ""}
        async with slots:
            review = {"spec": subject | {"resourceAttributes": attributes}}
            return bool(decode(await api.request("POST", _REVIEWS.collection(), review))["status"]["allowed"])

    needed = sorted({each for role in workload.images for each in permissions.needed(role, settings)})
    # The first goes alone, so that a user who may not ask is refused once.
    answers = [await allowed(each) for each in needed[:1]] + await asyncio.gather(*map(allowed, needed[1:]))
    return [each for each, answer in zip(needed, answers, strict=True) if not answer]


async def _workloads(api: Api, resource: Resource) -> list[InstalledWorkload]:
    return await _listed(api, resource, lambda item: InstalledWorkload.read(resource.kind, decode(item)))


async def _leases(api: Api, name: str) -> list[LeaseStatus]:
    escaped = name.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")
    return [LeaseStatus.read(each) for each in await api.documents(LEASES, fields=f"metadata.name={escaped}")]


async def _listed(api: Api, resource: Resource, read: Callable[[Encoded], T]) -> list[T]:
    found = []
    async for page in api.pages(resource):
        for item in page.items or ():
            with contextlib.suppress(ValueError):  # Berth's caches pass over such an object too
                found.append(read(item))
    return found
