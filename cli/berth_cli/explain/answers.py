"""Puts the answer for one subject together: whether it fits, how many more do, and the verdict of each node."""

import time
from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from berth_cli.doctor import placement
from berth_cli.explain import headroom, observe, remedies, reports
from berth_cli.explain.headroom import Simulation
from berth_cli.explain.observe import Listing
from berth_cli.explain.reports import NodeVerdict
from berth_cli.explain.subjects import Subject
from berth_core.apis import reservation
from berth_core.errors import BerthError
from berth_core.ledger.ledger import Ledger
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document
from berth_core.objects.selectors import NodeSelector, Toleration
from berth_core.scheduling import fit, interpod
from berth_extender import scheduler_config
from berth_operator import offline

_DAEMON_TOLERATIONS = tuple(
    Toleration(f"node.kubernetes.io/{name}", "Exists")
    for name in ("unschedulable", "disk-pressure", "memory-pressure", "pid-pressure")
)


class Explainer:
    """Answers for one subject after another. The replicas of each take their room before the next is counted."""

    def __init__(self, listing: Listing, only: Sequence[str]) -> None:
        self._listing, self._cluster = listing, (cluster := listing.cluster)
        if listing.sees_nodes and (unknown := [name for name in only if cluster.nodes.get(name) is None]):
            raise BerthError(f"there is no node {unknown[0]!r}: see `kubectl get nodes`")
        self._whole_cluster = listing.sees_all and not only
        self._nodes = [node for node in cluster.nodes.values() if not only or node.name in only]
        self._ledger, topologies = Ledger(), cluster.topologies
        self._ledger.follow(cluster.pods, topologies, cluster.nodes)
        samples = {name: state.sample for name, state in self._ledger.nodes.items()}  # with what node labels add
        built = (
            offline.node_snapshot(node, cluster.pods_on_node[node.key], samples.get(node.key), cluster.namespace)
            for node in self._nodes
        )
        futures = [
            interpod.future_pod(pod, reserved)
            for pod in cluster.pods.values()
            if pod.occupies_node and (reserved := reservation.reservation_of(pod, cluster.namespace))
        ]
        self._simulation = Simulation(filter(None, built), cluster.placed_pods(), futures)

    async def answer(self, subject: Subject, namespace: str, live: Pod | None = None) -> Document:
        """`live` is the pod itself, if the subject is one that exists."""
        api = self._cluster.api
        pod, notes = _as_it_is(live) if live else await observe.as_created(api, subject, namespace)
        if subject.replicas is None:
            pod = structs.replace(
                pod, spec=structs.replace(pod.spec, tolerations=(*pod.spec.tolerations, *_DAEMON_TOLERATIONS))
            )
        volumes, unchecked = await observe.volumes(api, subject.pod, namespace)
        nodes = self._verdicts(pod, volumes)
        notes += [*unchecked, *self._scheduler_notes(pod, live, nodes)]
        if gates := subject.pod["spec"].get("schedulingGates"):
            notes.append(f"no scheduler tries it until its gates are lifted: {', '.join(g['name'] for g in gates)}")
        if self._simulation.added and not subject.subsets:
            notes.append(f"the counts allow for the {self._simulation.added} pods that would be added before it")
        report: Document = {
            "pod": pod.key,
            "kind": subject.kind,
            "part": subject.part or None,
            "qosClass": pod.spec.qos.value,
        }
        report |= await self._subsets(subject, namespace) if subject.subsets else self._count(subject, pod, volumes)
        report |= {"nearestMiss": reports.nearest_miss(nodes), "preemption": None, "defragmentation": None}
        admitted = any(each["verdict"] is NodeVerdict.ADMITTED for each in nodes)
        if self._whole_cluster and not (report["fits"] or admitted or subject.subsets):
            report |= await remedies.of(self._listing, pod, volumes)
        if not self._listing.sees_nodes:
            report |= {"fits": None, "room": None}
        if live is not None and placement.untried(live, time.time()):
            report["fits"] = False
        return report | {"notes": notes + self._listing.notes, "nodes": nodes}

    def _verdicts(self, pod: Pod, volumes: Sequence[NodeSelector]) -> list[Document]:
        rules, capacity = self._simulation.rules(pod), self._cluster.capacity
        verdicts = [
            reports.verdict(pod, capacity.node_info(node), self._ledger.nodes.get(node.name), rules, volumes)
            for node in self._nodes
        ]
        return sorted(verdicts, key=lambda each: (list(NodeVerdict).index(each["verdict"]), each["node"]))

    def _count(self, subject: Subject, pod: Pod, volumes: Sequence[NodeSelector]) -> Document:
        running = [each for each in self._cluster.pods.values() if _is_replica(each, subject, pod.namespace)]
        if subject.replicas is None:
            lacking = {node.key for node in self._nodes if fit.eligible(pod.spec, node)}
            lacking -= {each.node_name for each in running}
            replicas, room = len(running) + len(lacking), self._simulation.headroom(pod, volumes, len(self._nodes))
            room = headroom.Headroom(sorted(lacking.intersection(room.nodes)), complete=True)
        else:
            replicas = subject.replicas
            room = self._simulation.headroom(pod, volumes, max(replicas, headroom.MOST_COUNTED))
        needed = max(0, replicas - len(running))
        self._simulation.add(pod, room.nodes[:needed])
        counts = {"replicas": replicas, "placed": len(running), "room": len(room.nodes)}
        return {"fits": len(room.nodes) >= needed, **counts, "roomIsExact": room.complete}

    async def _subsets(self, whole: Subject, namespace: str) -> Document:
        """The answer for each subset. Under Adaptive, the replicas that one has no room for go to the later ones."""
        answers, moving, stranded = [], 0, 0
        for subset in whole.subsets:
            taken = min(moving, subset.takes_over or 0)
            answer = await self.answer(replace(subset, replicas=(subset.replicas or 0) + taken), namespace)
            answers.append(answer)
            short = max(0, answer["replicas"] - answer["placed"] - (answer["room"] or 0))
            moving += 0 if subset.takes_over is None else short - taken
            stranded += short if subset.takes_over is None else 0
        placed = sum(each["placed"] for each in answers)
        room = max(0, (whole.replicas or 0) - placed - moving - stranded)
        counts = {"replicas": whole.replicas, "placed": placed, "room": room, "roomIsExact": bool(moving + stranded)}
        return {"fits": not (moving + stranded) or placed >= (whole.replicas or 0), **counts, "subsets": answers}

    def _scheduler_notes(self, pod: Pod, live: Pod | None, nodes: Sequence[Document]) -> list[str]:
        name, default = pod.spec.scheduler_name, scheduler_config.DEFAULT_SCHEDULER
        if live is not None and placement.untried(live, time.time()):
            return [f"no scheduler named {name} has tried it: start that scheduler, or change schedulerName"]
        if name != default and self._listing.sees_all and not self._runs(name):
            return [f"nothing shows that a scheduler named {name} runs: no pod that it has tried, and no lease"]
        if name != self._cluster.scheduler_name and any(each["verdict"] is NodeVerdict.REFUSED for each in nodes):
            which = "the default scheduler" if name == default else f"the scheduler {name}"
            return [f"it uses {which}, which ignores the kubelets' refusals unless it is wired to the extender"]
        return []

    def _runs(self, scheduler: str) -> bool:
        return bool({scheduler, scheduler_config.lease_name(scheduler)} & set(self._listing.live_leases)) or any(
            pod.spec.scheduler_name == scheduler and (pod.node_name or pod.unscheduled)
            for pod in self._cluster.pods.values()
        )


def _as_it_is(pod: Pod) -> tuple[Pod, list[str]]:
    if not pod.node_name:
        return pod, [f"the scheduler says: {pod.unscheduled.message}"] if pod.unscheduled else []
    state = f"was refused by {pod.node_name} ({pod.reason})" if pod.reason else f"is bound to {pod.node_name}"
    another = structs.replace(pod, uid="", node_name="", created=time.time())
    return another, [f"it {state}: the answer is for one more pod like it"]


def _is_replica(pod: Pod, subject: Subject, namespace: str) -> bool:
    placed = pod.namespace == namespace and pod.occupies_node and not pod.terminating
    return placed and subject.selector is not None and subject.selector.matches(pod.labels)
