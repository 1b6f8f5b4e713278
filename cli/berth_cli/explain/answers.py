"""Puts the answer for one subject together: whether it fits, how many more do, and the verdict of each node."""

import time
from collections.abc import Sequence

from berth_cli.doctor import placement
from berth_cli.explain import remedies, reports, tallies
from berth_cli.explain.applied import AppliedApi
from berth_cli.explain.demand import DemandReader
from berth_cli.explain.observe import Listing
from berth_cli.explain.reports import NodeVerdict
from berth_cli.explain.subjects import Subject
from berth_cli.explain.tallies import Tally
from berth_core.errors import BerthError
from berth_core.ledger.ledger import Ledger
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document, key_of
from berth_extender import scheduler_config


class Explainer:
    """Answers for one subject after another. The replicas of each take their room before the next is counted."""

    def __init__(self, api: AppliedApi, listing: Listing, only: Sequence[str]) -> None:
        self._listing, self._cluster, self._simulation = listing, (cluster := listing.cluster), listing.simulation
        if listing.sees_nodes and (unknown := [name for name in only if cluster.nodes.get(name) is None]):
            raise BerthError(f"there is no node {unknown[0]!r}: see `kubectl get nodes`")
        self._whole_cluster = listing.sees_all and not only
        self._nodes = [name for name in self._simulation.nodes if not only or name in only]
        self._demands = DemandReader(api, listing, self._nodes if only else None)
        self._ledger, self._added = Ledger(), 0
        self._ledger.follow(cluster.pods, cluster.topologies, cluster.nodes)

    async def answers(self, subjects: Sequence[Subject], namespace: str, live: Pod | None) -> list[Document]:
        """`namespace` is the default. `live` is the pod itself, if the subject is one that exists."""
        await self._demands.add_daemons(subjects)
        return [await self._answer(each, each.namespace or namespace, live) for each in subjects]

    async def _answer(self, subject: Subject, namespace: str, live: Pod | None) -> Document:
        report = _blank(subject, key_of(namespace, subject.name))
        if subject.pod is None:
            return report
        demand = await self._demands.read(subject, subject.pod, namespace, live)
        parts = {subject.part: demand.whole} if demand.whole else demand.subsets
        verdicts = [self._verdicts(tally.pod) for tally in parts.values()]
        before = [f"the counts allow for the {self._added} pods that would be added before it"] if self._added else []
        tallies.count(self._simulation, list(parts.values()))
        answers = [
            report | {"part": part or None} | await self._part(tally, nodes, demand.unknown, live)
            for (part, tally), nodes in zip(parts.items(), verdicts, strict=True)
        ]
        self._added += sum(tally.added for tally in parts.values())
        report = answers[0] if demand.whole else report | self._whole(demand.pod, list(parts.values()), answers)
        if not self._listing.sees_nodes:
            report |= {"fits": None, "room": None, "roomAtMost": None, "unknown": ["which nodes there are"]}
        if live is not None and placement.untried(live, time.time()):
            report["fits"] = False
        return report | {"notes": [*demand.notes, *report["notes"], *before, *self._listing.notes]}

    def _verdicts(self, pod: Pod) -> list[Document]:
        rules, states = self._simulation.rules(pod), self._ledger.nodes
        verdicts = [reports.verdict(pod, name, self._simulation, states.get(name), rules) for name in self._nodes]
        return sorted(verdicts, key=lambda each: (list(NodeVerdict).index(each["verdict"]), each["node"]))

    async def _part(self, tally: Tally, nodes: list[Document], doubts: Sequence[str], live: Pod | None) -> Document:
        pod, hopes = tally.pod, self._hopes(tally, nodes)
        unknown = [*doubts, *tally.unknown, *hopes]
        report = {
            "qosClass": pod.spec.qos.value,
            "replicas": tally.replicas,
            "placed": tally.placed,
            **_counts(tally.added + tally.spare, tally.exact, bool(tally.missing), unknown, hopeful=bool(hopes)),
            "limitedBy": tally.refusal or tally.full_quota or None,
            "nearestMiss": reports.nearest_miss(nodes),
            "notes": self._scheduler_notes(pod, live, nodes),
            "nodes": nodes,
        }
        passed = any(each["verdict"] in (NodeVerdict.ADMITTED, NodeVerdict.UNKNOWN) for each in nodes)
        # The searches see the cluster as it is, without the pods that would be added.
        if (
            self._whole_cluster
            and tally.missing > tally.moved_on
            and not (passed or self._added or report["limitedBy"])
        ):
            report |= await remedies.of(self._listing, pod, self._simulation.volumes(pod))
        return report

    def _hopes(self, tally: Tally, nodes: Sequence[Document]) -> list[str]:
        """What is unknown, and may give room to the pods that found none."""
        if not tally.missing or tally.refusal or tally.full_quota:
            return []
        unusable = [each["node"] for each in nodes if each["verdict"] is NodeVerdict.UNUSABLE]
        classes = filter(None, map(self._simulation.devices.class_behind, tally.pod.spec.requests))
        return [
            *(f"whether {name} admits it, as its topology data is unusable" for name in unusable[:1]),
            *(f"whether it gets devices of the class {name} for its extended resource" for name in classes),
        ]

    def _whole(self, pod: Pod, subsets: Sequence[Tally], answers: list[Document]) -> Document:
        """The sum of the subsets. It counts no spare room, since each subset has its own."""
        replicas, placed = sum(t.replicas - t.moved_on for t in subsets), sum(t.placed for t in subsets)
        short = placed < replicas and any(each.missing > each.moved_on for each in subsets)
        unknown = list(dict.fromkeys(why for each in answers for why in each["unknown"]))
        hopeful = not any(a["fits"] is False and t.missing > t.moved_on for a, t in zip(answers, subsets, strict=True))
        added = min(sum(each.added for each in subsets), max(0, replicas - placed))
        for answer, tally in zip(answers, subsets, strict=True):
            if tally.moved_on:
                answer["notes"] = [*answer["notes"], f"{tally.moved_on} of its replicas go to later subsets"]
        return {
            "qosClass": pod.spec.qos.value,
            "replicas": replicas,
            "placed": placed,
            **_counts(added, short, short, unknown, hopeful=short and hopeful),
            "subsets": answers,
            "nodes": self._verdicts(pod),
        }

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


def _blank(subject: Subject, key: str) -> Document:
    """The answer while nothing is counted."""
    return {
        "pod": key,
        "kind": subject.kind,
        "part": subject.part or None,
        **dict.fromkeys(("qosClass", "fits", "replicas", "placed", "room", "roomAtMost")),
        "roomIsExact": False,
        "unknown": list(subject.unknown),
        **dict.fromkeys(("limitedBy", "nearestMiss", "preemption", "defragmentation")),
        "notes": [],
        "nodes": [],
    }


def _counts(room: int, exact: bool, short: bool, unknown: list[str], *, hopeful: bool) -> Document:
    """The keys that say whether it fits. Nothing `unknown` counts as yes. If `hopeful`, it is no proof of no either."""
    fits = False if short and not hopeful else None if unknown else True
    return {
        "fits": fits,
        "room": None if unknown else room,
        "roomIsExact": exact and not unknown,
        "roomAtMost": room if unknown and exact and not hopeful else None,
        "unknown": unknown,
    }
