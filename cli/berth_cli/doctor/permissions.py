"""What each role asks of the API server. A test checks that the chart's RBAC is exactly this."""

from collections.abc import Iterator
from typing import NamedTuple

from berth_core.apis.config.settings import Settings
from berth_extender import scheduler_config


class Permission(NamedTuple):
    """One verb on one resource, as RBAC grants it."""

    verb: str
    group: str
    resource: str
    """Such as `pods` or `pods/eviction`."""
    own_namespace: bool = False
    name: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, (self.verb, ".".join(filter(None, (self.resource, self.group))), self.name)))


_KRUISE, _KOORDINATOR, _TOPOLOGY = "apps.kruise.io", "scheduling.koordinator.sh", "topology.node.k8s.io"
_READ = "get list watch"


def needed(role: str, settings: Settings) -> set[Permission]:
    """The permissions of the container named `role`. Of kube-scheduler's many needs, a few stand for the rest."""
    roles = {"operator": _operator, "extender": _extender, "agent": _agent, "kube-scheduler": _scheduler}
    return set(roles[role](settings)) if role in roles else set()


def _operator(settings: Settings) -> Iterator[Permission]:
    yield from _each(f"{_READ} patch delete", "", "pods")
    yield from _each("get", "apps", "replicasets")
    yield from _each("update", "apps", "replicasets/finalizers")
    yield from _each(f"{_READ} patch", "", "nodes")
    yield from _each("create", "", "events")
    yield from _each("list watch", "apiextensions.k8s.io", "customresourcedefinitions")
    yield from _lease(settings.leader_election.lease_name)
    yield from _each("create", "", "configmaps", own_namespace=True)
    for name in ("berth-migration", "berth-defrag", "berth-preemption", "berth-rebalance"):
        yield from _each("get patch", "", "configmaps", own_namespace=True, name=name)
    if settings.united_deployment.enabled:
        yield from _each(_READ, _KRUISE, "uniteddeployments")
        yield from _each("patch", _KRUISE, "uniteddeployments/status")
        yield from _each("update", _KRUISE, "uniteddeployments/finalizers")
        yield from _each(f"{_READ} create update patch delete", "apps", "deployments statefulsets")
        yield from _each(f"{_READ} create update patch delete", _KRUISE, "clonesets statefulsets")
        yield from _each(f"{_READ} create patch delete", "apps", "controllerrevisions")
        yield from _each("list", "", "events")
    if settings.spreads:
        yield from _each("list watch", _KRUISE, "workloadspreads")
        yield from _each("patch", _KRUISE, "workloadspreads/status")
        yield from _each(_READ, "apps", "deployments replicasets statefulsets")
        yield from _each(_READ, "batch", "jobs")
        yield from _each("get", "", "persistentvolumeclaims persistentvolumes")
        yield from _each("list watch", "", "namespaces")
    if settings.preemption.enabled or settings.migration.enabled:
        yield from _each("patch", "", "pods/status")
        yield from _each("get", "", "persistentvolumeclaims persistentvolumes")
        yield from _each("create", "", "pods", own_namespace=True)
        yield from _each("list watch", "", "namespaces")
        yield from _each("get", "scheduling.k8s.io", "podgroups")
        yield from _each("list watch", "policy", "poddisruptionbudgets")
        yield from _each(_READ, _TOPOLOGY, "noderesourcetopologies")
    if settings.migration.enabled:
        yield from _each(f"{_READ} create patch delete", _KOORDINATOR, "podmigrationjobs")
        yield from _each("patch", _KOORDINATOR, "podmigrationjobs/status")
        yield from _each("create", "", "pods/eviction")
        yield from _each(_READ, "apps", "deployments replicasets statefulsets")
        yield from _each(_READ, "batch", "jobs")
        yield from _each("get", "scheduling.k8s.io", "priorityclasses")
        yield from _each("list watch", "", "persistentvolumeclaims persistentvolumes resourcequotas")
        yield from _each("list watch", "storage.k8s.io", "csinodes")
        devices = "deviceclasses resourceclaims resourceclaimtemplates resourceslices"
        yield from _each("list watch", "resource.k8s.io", devices)
        yield from _each("create", "", "pods")
        yield from _each("list watch", "karpenter.sh", "nodeclaims")


def _extender(_: Settings) -> Iterator[Permission]:
    yield from _each(_READ, "", "pods")
    yield from _each("create", "", "pods/binding")
    yield from _each("patch", "", "pods/status")
    yield from _each("list watch", "", "nodes namespaces")
    yield from _each("list watch", _TOPOLOGY, "noderesourcetopologies")


def _agent(_: Settings) -> Iterator[Permission]:
    yield from _each("get create update", _TOPOLOGY, "noderesourcetopologies")
    yield from _each("get", "", "nodes nodes/configz")


def _scheduler(settings: Settings) -> Iterator[Permission]:
    yield from _lease(scheduler_config.lease_name(settings.scheduler_name))
    yield from _each("list", "", "services")
    yield from _each("list", "storage.k8s.io", "storageclasses")


def _lease(name: str) -> Iterator[Permission]:
    yield from _each("create", "coordination.k8s.io", "leases", own_namespace=True)
    yield from _each("get update", "coordination.k8s.io", "leases", own_namespace=True, name=name)


def _each(verbs: str, group: str, resources: str, *, own_namespace: bool = False, name: str = "") -> list[Permission]:
    return [Permission(verb, group, each, own_namespace, name) for each in resources.split() for verb in verbs.split()]
