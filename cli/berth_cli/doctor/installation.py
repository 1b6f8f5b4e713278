"""Checks of Berth's own parts. Each is a pure function of the facts."""

from collections.abc import Iterator

from berth_cli.doctor.facts import PART_OF, Facts, Finding, Level, some
from berth_core.apis import nominations, reservation, taints
from berth_core.apis.config import restated
from berth_core.kube.resources import MIGRATION_JOBS, TOPOLOGIES, UNITED_DEPLOYMENTS, WORKLOAD_SPREADS
from berth_core.objects.nodes import CONSOLIDATED
from berth_core.objects.records import Document

_RESTORE = "run `helm upgrade` or `kubectl apply -k` again"
_EXPORTERS = ("resource-topology-exporter", "nfd-topology-updater", "topology-updater", "koordlet")


def crds(facts: Facts) -> Iterator[Finding]:
    operator = facts.expects("operator")
    needed = {
        UNITED_DEPLOYMENTS: operator and facts.settings.united_deployment.enabled,
        WORKLOAD_SPREADS: operator and facts.settings.spreads,
        MIGRATION_JOBS: operator and facts.settings.migration.enabled,
        TOPOLOGIES: facts.expects("extender") or facts.expects("agent"),
    }
    shipped = {each["metadata"]["name"]: each for each in facts.shipped_crds}
    for resource in filter(needed.get, needed):
        name = resource.full_name
        found, apply = facts.crds.get(name), resource.crd_command
        if found is None:
            level = Level.WARNING if resource is WORKLOAD_SPREADS else Level.PROBLEM  # the operator runs without it
            yield Finding(level, f"the CRD {name} is missing", apply)
            continue
        ours = found["metadata"].get("labels", {}).get(PART_OF) == "berth"
        replace = apply if ours else f"once that project's controller is gone for good: {apply}"
        if (schema := _schema(found, resource.version)) is None:
            yield Finding(Level.PROBLEM, f"the CRD {name} does not serve {resource.version}", replace)
        elif schema == _schema(shipped[name], resource.version):
            continue
        elif ours:
            yield Finding(Level.WARNING, f"the CRD {name} is from another version of Berth than this command", apply)
        else:
            message = f"the CRD {name} is another project's, and may drop fields that Berth writes"
            yield Finding(Level.WARNING, message, replace)


def _schema(crd: Document, version: str) -> Document | None:
    served = (each for each in crd["spec"]["versions"] if each["name"] == version and each["served"])
    return next((_as_stored(each.get("schema", {})) for each in served), None)


def _as_stored(schema: Document) -> Document:
    """The API server drops an empty mapping, such as the properties of an object that has none."""
    return {key: _as_stored(each) if isinstance(each, dict) else each for key, each in schema.items() if each != {}}


def workloads(facts: Facts) -> Iterator[Finding]:
    if facts.settings_error:
        yield Finding(Level.PROBLEM, facts.settings_error, "correct the chart's `settings`, or use Berth's own version")
    if not facts.own:
        yield Finding(Level.SKIPPED, f"no Deployment or DaemonSet of Berth's is in the namespace {facts.namespace}")
    for each in facts.own:
        if each.ready < each.wanted:
            level = Level.WARNING if each.ready else Level.PROBLEM
            look = f"kubectl -n {each.namespace} describe {each.kind.lower()}/{each.name}"
            fix = f"see why with `{look}` and its pods' logs; docs/troubleshooting.md has the usual causes"
            yield Finding(level, f"{each} has {each.ready} of {each.wanted} pods ready", fix)


def permissions(facts: Facts) -> Iterator[Finding]:
    if not facts.own:
        yield Finding(Level.SKIPPED, "there is no service account to check")
    for account, denied in facts.denied.items():
        if denied:
            message = f"the service account {account} may not {some(denied)}"
            yield Finding(Level.PROBLEM, message, f"{_RESTORE}, to restore its roles")


def leader(facts: Facts) -> Iterator[Finding]:
    election = facts.settings.leader_election
    if not facts.expects("operator"):
        yield Finding(Level.SKIPPED, "the operator is switched off")
    elif not election.enabled:
        yield Finding(Level.SKIPPED, "leader election is switched off")
    elif not any(each.namespace == facts.namespace and each.owned(facts.now) for each in facts.operator_leases):
        logs = f"read `kubectl -n {facts.namespace} logs deployment/berth-operator`"
        fix = logs if facts.runs("operator") else "start the operator (docs/install.md), or pass its --namespace"
        yield Finding(Level.PROBLEM, f"no operator holds the lease {facts.namespace}/{election.lease_name}", fix)


def rivals(facts: Facts) -> Iterator[Finding]:
    operator, settings = facts.expects("operator"), facts.settings
    contested = (
        (operator and settings.united_deployment.enabled, ("kruise-manager",), "settings.unitedDeployment.enabled"),
        (operator and settings.workload_spread.enabled, ("kruise-manager",), "settings.workloadSpread.enabled"),
        (operator and settings.migration.enabled, ("koord-descheduler",), "settings.migration.enabled"),
        (facts.runs("agent"), _EXPORTERS, "agent.enabled"),
    )
    for each in facts.workloads:
        programs = {*each.images, *map(_program, each.images.values())}
        for active, names, switch in contested:
            if active and each.wanted and programs.intersection(names):
                fix = f"remove it, or switch Berth's off with --set {switch}=false"
                yield Finding(Level.PROBLEM, f"{each} writes the same objects as Berth", fix)
    leading = {each.namespace for each in facts.operator_leases if each.owned(facts.now)}
    if len(leading) > 1:
        message = f"several operators lead, in the namespaces {some(leading)}, each with limits of its own"
        yield Finding(Level.PROBLEM, message, "keep one installation, or give them all the same --namespace")


def _program(image: str) -> str:
    return image.partition("@")[0].rpartition("/")[2].partition(":")[0]


def leftovers(facts: Facts) -> Iterator[Finding]:
    """A running operator clears these itself."""
    if facts.expects("operator") and not _lacks_leader(facts):
        return
    if freed := [node.key for node in facts.nodes if CONSOLIDATED in node.annotations and node.cordoned]:
        fix = "start the operator, or: kubectl uncordon NODE"
        yield Finding(Level.WARNING, f"no operator will uncordon {some(freed)}, which consolidation has taken", fix)
    for key in taints.BY_KEY:
        if tainted := [node.key for node in facts.nodes if any(taint.key == key for taint in node.taints)]:
            message = f"no operator will lift the taint {key} from {some(tainted)}"
            yield Finding(Level.PROBLEM, message, f"start the operator, or: kubectl taint node NODE {key}-")
    if nominated := [pod.key for pod in facts.pods if nominations.node_of(pod, facts.namespace)]:
        fix = f"start the operator, or: kubectl -n {facts.namespace} delete pods -l {nominations.NODE}"
        yield Finding(Level.PROBLEM, f"no operator will free the room that {some(nominated)} keeps", fix)
    if left := [pod.key for pod in facts.pods if reservation.is_placeholder(pod, facts.namespace)]:
        fix = f"start the operator, or: kubectl -n {facts.namespace} delete pods -l berth.dev/placeholder"
        yield Finding(Level.PROBLEM, f"no operator will free the room that {some(left)} holds", fix)


def _lacks_leader(facts: Facts) -> bool:
    return any(finding.level is Level.PROBLEM for finding in leader(facts))


def restated_defaults(facts: Facts) -> Iterator[Finding]:
    for problem, fix in restated.warnings(facts.settings.migration):
        yield Finding(Level.WARNING, problem, fix)
