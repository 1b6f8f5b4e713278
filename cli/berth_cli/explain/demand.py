"""Works out what a subject asks of the cluster: its pod in each subset, and how many of each are still missing."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from msgspec import structs

from berth_cli.explain import admission, observe
from berth_cli.explain.admission import CreatedPod
from berth_cli.explain.applied import NEW_UID, AppliedApi
from berth_cli.explain.observe import Listing
from berth_cli.explain.subjects import Subject
from berth_cli.explain.tallies import Tally
from berth_core.apis.workloadspread import names
from berth_core.kube import mergepatch
from berth_core.kube.client import ApiError
from berth_core.kube.resources import DAEMON_SETS
from berth_core.objects import pods, quotas
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document, from_document
from berth_core.objects.selectors import Toleration
from berth_core.scheduling import fit
from berth_operator import offline

_DAEMON_TOLERATIONS = tuple(
    Toleration(f"node.kubernetes.io/{name}", "Exists")
    for name in ("unschedulable", "disk-pressure", "memory-pressure", "pid-pressure")
)


@dataclass(kw_only=True)
class SubjectDemand:
    """The pods of one subject, ready to be counted."""

    pod: Pod
    whole: Tally | None = None
    subsets: dict[str, Tally] = field(default_factory=dict)
    """By the name of the part, in place of `whole`."""
    notes: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    """What is unknown of the subject itself, even if no pod is missing."""


class DemandReader:
    """Reads the demand of one subject after another. It takes the pods that a subject replaces off the simulation."""

    def __init__(self, api: AppliedApi, listing: Listing, nodes: Collection[str] | None) -> None:
        self._api, self._listing, self._nodes = api, listing, nodes
        self._cluster, self._simulation = listing.cluster, listing.simulation
        self._quotas = listing.cluster.shared(offline.SimulationBuilder).quotas

    async def add_daemons(self, asked: Sequence[Subject]) -> None:
        """Start the pods of the cluster's DaemonSets on the nodes that only the files have, but for those `asked`."""
        if not (new := [node.key for node in self._cluster.nodes.values() if node.uid.startswith(NEW_UID)]):
            return
        try:
            daemon_sets = await self._api.documents(DAEMON_SETS)
        except ApiError:
            self._listing.unknown.append("what DaemonSets take of the new nodes, as they may not be listed")
            return
        counted_later = {each.name for each in asked if each.replicas is None}
        for each in (each for each in daemon_sets if each["metadata"]["name"] not in counted_later):
            template = mergepatch.apply(
                each["spec"]["template"], {"metadata": {"namespace": each["metadata"]["namespace"]}}
            )
            pod = _as_daemon(from_document(pods.decode, template))
            for name in new:
                if self._simulation.admits(pod, self._simulation.nodes[name]):
                    self._simulation.place(pod, name)

    async def read(self, subject: Subject, template: Document, namespace: str, live: Pod | None) -> SubjectDemand:
        """`live` is the pod itself, if the subject is one that exists."""
        created = _as_it_is(live) if live else await admission.as_created(self._api, template, subject.name, namespace)
        demand = SubjectDemand(pod=created.pod, notes=created.notes, unknown=list(subject.unknown))
        if gates := [gate for gate in created.pod.gates if gate != names.GATE]:
            demand.notes.append(f"no scheduler tries it until its gates are lifted: {', '.join(gates)}")
        for subset, preview in subject.subsets:
            own = await admission.as_created(self._api, subset.pod or {}, subject.name, namespace)
            tally, _ = await self._tally(subset, own, demand)
            demand.subsets[subset.part] = replace(tally, minimum=preview.minimum, takes_over=preview.takes_over)
        if not subject.subsets:
            demand.whole, placed = await self._tally(await self._scaled(subject, demand), created, demand, live)
            try:
                await self._spread(subject, created, demand.whole, placed, demand)
            except ApiError:
                if names.GATE in created.pod.gates or self._is_gating(namespace):
                    demand.unknown.append("which subsets its pods go to, as workloadspreads may not be listed")
        return demand

    async def _scaled(self, subject: Subject, demand: SubjectDemand) -> Subject:
        """The subject with the replicas that its autoscaler would raise it to. None scales a workload up from 0."""
        if subject.kind in ("Pod", "Job", "CronJob") or subject.part or not subject.replicas:
            return subject
        try:
            fewest = await observe.fewest_replicas(self._api, subject, demand.pod.namespace)
        except ApiError:
            if subject.document["spec"].get("replicas") is None:
                demand.unknown.append("how many replicas it gets, as horizontalpodautoscalers may not be listed")
            return subject
        if fewest <= subject.replicas:
            return subject
        demand.notes.append(f"its HorizontalPodAutoscaler raises it to {fewest} replicas")
        return replace(subject, replicas=fewest)

    async def _tally(
        self, subject: Subject, created: CreatedPod, demand: SubjectDemand, live: Pod | None = None
    ) -> tuple[Tally, list[Pod]]:
        """The tally to begin with, and the replicas that stay where they are."""
        pod, nodes = created.pod, self._nodes
        if pod.node_name:
            nodes = {pod.node_name}.intersection(self._simulation.nodes if nodes is None else nodes)
        if subject.replicas is None:
            pod = _as_daemon(pod)
        own = [live] if live and not (live.node_name or live.finished) else self._replicas(subject, pod.namespace)
        placed, pending = self._make_way(own, pod, demand)
        tally = Tally(pod=pod, replicas=subject.replicas or 0, placed=len(placed), pending=pending, nodes=nodes)
        if subject.replicas is None:
            wanted = {node.key for node in self._cluster.nodes.values() if fit.eligible(pod.spec, node)}
            lacking = wanted.intersection(wanted if nodes is None else nodes) - {each.node_name for each in placed}
            tally = replace(tally, replicas=len(placed) + len(lacking), nodes=lacking, one_a_node=True)
        tally.doubts = [*created.unknown, *self._listing.unknown, *self._quota_doubts(pod)]
        tally.refusal = created.refusal or self._unstated(pod)
        if subject.claims_volumes:
            tally.doubts.append("where the volumes of its volumeClaimTemplates can be provisioned")
        try:
            unshared = await observe.unshared_claims(self._api, pod)
        except observe.MissingClaim as missing:
            tally.refusal, tally.pending, unshared = str(missing), 0, []
        tally.counts_spare = not unshared
        if unshared and (tally.replicas > 1 or (live and live.node_name)):
            tally.doubts.append(f"whether its pods can share the volume claim {unshared[0]}, which one node mounts")
        return tally, placed

    def _replicas(self, subject: Subject, namespace: str) -> list[Pod]:
        if (selector := subject.selector) is None:
            return []
        alive = (p for p in self._cluster.pods.values() if p.namespace == namespace and p.active)
        return [pod for pod in alive if selector.matches(pod.labels)]

    def _make_way(self, replicas: Sequence[Pod], wanted: Pod, demand: SubjectDemand) -> tuple[list[Pod], int]:
        """Take off the replicas that must be placed anew. Returns those that stay, and how many are Pending."""
        staying, pending, outdated = [], 0, 0
        for pod in replicas:
            node, alike = self._cluster.nodes.get(pod.node_name), _demands(pod) == _demands(wanted)
            if pod.node_name and alike and (node is None or node.selected_by(wanted.spec)):
                staying.append(pod)
                continue
            pending += alike and not pod.node_name
            outdated += bool(pod.node_name)
            if counted := self._simulation.pod_index.pods(pod.namespace).get(pod.uid):
                self._simulation.remove(counted)
            else:
                self._simulation.quotas.count(pod, -1)
        if outdated:
            demand.notes.append(f"the counts allow for replacing its {outdated} pods that ask for something else")
        return staying, pending

    def _quota_doubts(self, pod: Pod) -> list[str]:
        """The simulation counts what pods cost of a quota, and not what their claims do."""
        if not any(each.resource_claim_template_name for each in pod.spec.resource_claims):
            return []
        return [
            f"whether its resource claims stay within {entry} of the ResourceQuota {quota.key}"
            for quota in self._quotas.values()
            for entry in quota.hard
            if quota.namespace == pod.namespace and "resource.k8s.io" in entry
        ]

    def _unstated(self, pod: Pod) -> str:
        """A quota on CPU or memory refuses a pod with a container that states none."""
        for quota in self._quotas.values():
            for entry in quota.hard if quota.covers(pod) and not pod.spec.has_pod_resources else ():
                resource = quotas.resource_of(entry)
                for container in pod.spec.containers if resource in ("cpu", "memory") else ():
                    if resource not in (container.limits if entry.startswith("limits.") else container.requests):
                        return f"ResourceQuota {quota.key} wants the container {container.name} to state {entry}"
        return ""

    def _is_gating(self, namespace: str) -> bool:
        found = self._cluster.namespaces.get(namespace)
        return found is not None and found.labels.get(names.GATE) == "enabled"

    async def _spread(
        self, subject: Subject, created: CreatedPod, whole: Tally, placed: Sequence[Pod], demand: SubjectDemand
    ) -> None:
        """Divide the pods among the subsets of the subject's WorkloadSpread, if it has one. Raises `ApiError`."""
        namespace = created.pod.namespace
        if (spread := await observe.spread_of(self._api, subject, namespace)) is None:
            return
        name = spread["metadata"]["name"]
        if names.GATE not in created.pod.gates:
            if not self._is_gating(namespace):
                demand.notes.append(f"the WorkloadSpread {name} has no effect: the pods lack the gate {names.GATE}")
                return
            if not any(names.RELEASED in pod.annotations for pod in placed):
                whole.doubts.append(f"whether an admission policy gates its pods for the WorkloadSpread {name}")
        for each in offline.preview_spread(
            spread, subject.document, created.document, whole.replicas, placed, self._cluster.nodes.get
        ):
            demand.whole = None
            demand.subsets[f"subset {each.name}" if each.name else "in no subset"] = replace(
                whole,
                pod=structs.replace(from_document(pods.decode, each.pod_template), created=whole.pod.created),
                replicas=each.replicas,
                placed=each.placed,
                pending=0,
                minimum=each.minimum,
                takes_over=each.takes_over,
                unknown={},
            )


def _as_daemon(pod: Pod) -> Pod:
    tolerations = (*pod.spec.tolerations, *_DAEMON_TOLERATIONS)
    return structs.replace(pod, spec=structs.replace(pod.spec, tolerations=tolerations))


def _demands(pod: Pod) -> object:
    """What a pod takes of its node, and the rules by which it was placed there."""
    spec = pod.spec
    rules = [[each.topology_key for each in kind] for kind in (spec.pod_affinity, spec.pod_anti_affinity, spec.spread)]
    return spec.requests, spec.qos, spec.host_ports, spec.resource_claims, rules


def _as_it_is(pod: Pod) -> CreatedPod:
    """A pod that exists, or one more like it if it has a node."""
    if not pod.node_name:
        notes = [f"the scheduler says: {pod.unscheduled.message}"] if pod.unscheduled else []
        return CreatedPod(pod=pod, document={}, notes=notes)
    state = f"was refused by {pod.node_name} ({pod.reason})" if pod.reason else f"is bound to {pod.node_name}"
    another = structs.replace(pod, uid="", node_name="", gates=(), created=time.time())
    return CreatedPod(pod=another, document={}, notes=[f"it {state}: the answer is for one more pod like it"])
