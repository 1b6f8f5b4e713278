"""Where reservations let a pod go. With none in the cluster, a pod costs a few look-ups."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import msgspec

from berth_core.apis.reservation import (
    CLAIM,
    RESERVATION,
    PodConstraints,
    Reservation,
    claim_of,
    is_placeholder,
    reservation_of,
)
from berth_core.apis.taints import RESERVED
from berth_core.bounded import BoundedDict
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.podspec import PodSpec
from berth_core.scheduling import interpod
from berth_core.scheduling.interpod import DomainRule, Snapshot
from berth_core.state import Need
from berth_extender.handle import FilterPlugin, Handle, Restriction

ELSEWHERE = "node(s) are not the one where room is held for this pod"
SOURCE = "node(s) are the one that the pod to be moved must leave"
UNCLAIMED = "node(s) must wait while Berth matches this pod with held room"
_LONGEST_CATCH_UP = 1.0
_MOST_CHOSEN = 4096


@dataclass(frozen=True, slots=True)
class _AllowedNodes:
    """The `Restriction` that reservations put on one pod."""

    pod: Pod
    node: Callable[[str], Node | None]
    may_preempt: bool = True
    only: str | None = None
    source: str = ""
    limits: Sequence[DomainRule] = ()

    def refusal(self, node_name: str) -> str | None:
        if node_name == self.source:
            return SOURCE
        if self.only is not None and node_name != self.only:
            return ELSEWHERE if self.only else UNCLAIMED
        node = self.node(node_name)
        if node is None:
            return UNCLAIMED if self.limits else None
        return next((limit.why for limit in self.limits if limit.bars(node)), None)


class ReservationFilter(FilterPlugin):
    """Sends a replacement to the room reserved for it, and keeps other pods from spoiling that room.

    A placeholder is filtered as the pod that it stands for, since kube-scheduler sees none of that pod's affinity.
    """

    def __init__(self, cluster: Handle) -> None:
        self._cluster, self._pods, self._nodes = cluster, cluster.pods, cluster.nodes
        cluster.need(Need.NAMESPACES)  # for `placed_pods`
        self._reservations: dict[str, tuple[Pod, Reservation]] = {}
        self._ruled: dict[str, tuple[Pod, Reservation]] = {}
        """Those whose future pod has affinity or spread rules. The others concern only pods that have such rules."""
        self._about = cluster.reserved_room.about
        self._chosen = BoundedDict[str, str](_MOST_CHOSEN)
        """By job UID, the claimant that its placeholder named. Any pod's owner can write a claim."""
        self._tainted_for: dict[str, str] = {}
        """By node name, the UID of the job whose temporary taint it carries."""
        self._claimants: dict[str, Pod] = {}
        """Unbound pods with a claim, by UID."""
        self._assumed: dict[str, Pod] = {}
        """Pods being bound, by UID, until the watch shows it."""
        self._patience: dict[str, asyncio.TimerHandle | None] = {}
        """By UID: the timer that ends a pod's wait for reserved room, or None once it has."""
        self._arrival = asyncio.Event()
        self._pods.subscribe(self._pod_changed, replay=True)
        self._nodes.subscribe(self._node_changed, replay=True)

    async def catch_up(self, pod: Pod) -> None:
        """One watch carries all pods in order, so once it shows this one it has shown the eviction before it."""
        if self._lags(pod):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LONGEST_CATCH_UP):
                    while self._lags(pod):
                        self._arrival.clear()
                        await self._arrival.wait()

    def restriction(self, pod: Pod) -> Restriction | None:
        if not (self._reservations or self._tainted_for or RESERVATION in pod.annotations):
            return None
        cached = self._pods.get(pod.key)
        if cached is not None and cached.uid == pod.uid and cached.version > pod.version:
            pod = cached
        free = _AllowedNodes(pod, self._nodes.get)
        if self._lags(pod):
            return replace(free, may_preempt=False, only="")
        if reservation := reservation_of(pod, self._cluster.namespace):
            return replace(free, may_preempt=False, source=reservation.source, limits=self._limits(pod, reservation))
        if (awaited := self._awaited(pod)) is not None and self._still_waits(pod, awaited[1]):
            return replace(free, may_preempt=False, only=awaited[0])
        limits = self._protections(pod)
        return replace(free, limits=limits) if limits else None

    def assume(self, pod: Pod, node_name: str) -> None:
        cached = self._pods.get(pod.key)
        if cached is None or cached.uid != pod.uid or not cached.node_name:
            self._assumed[pod.uid] = msgspec.structs.replace(pod, node_name=node_name)

    def forget(self, pod: Pod) -> None:
        if self._assumed.pop(pod.uid, None) is not None and self._reservations:
            self._cluster.restrictions_lifted()

    def _lags(self, pod: Pod) -> bool:
        """Placeholders wait for the watch too, so the extender that binds one is sure to know its reservation."""
        reserving = pod.controller is not None and any(self._about(pod.controller.uid))
        if not (reserving or is_placeholder(pod, self._cluster.namespace)):
            return False
        cached = self._pods.get(pod.key)
        return cached is None or cached.uid != pod.uid

    def _awaited(self, pod: Pod) -> tuple[str, float] | None:
        """The node where room waits for the pod (empty until the operator has chosen), and for how long."""
        claim = claim_of(pod)
        if claim is not None and self._tainted_for.get(claim.target) == claim.job_uid:
            return claim.target, claim.patience
        found = None
        of_controller = self._about(pod.controller.uid) if pod.controller else ()
        for placeholder, reservation in (*self._about(pod.uid), *of_controller):
            if placeholder.terminating or not placeholder.occupies_node:
                continue  # only the taint keeps the room now, and without it the reservation has ended
            if reservation.claimant_uid == pod.uid:
                return placeholder.node_name, reservation.patience
            unclaimed = reservation.source and not reservation.claimant_uid
            if (
                unclaimed
                and reservation.qualifies(pod, placeholder.spec)
                and reservation.vacated(self._pods.get(reservation.victim))
            ):
                found = "", reservation.patience
        return found

    def _still_waits(self, pod: Pod, patience: float) -> bool:
        """An operator that is down must not leave the pod without a node."""

        def give_up() -> None:
            self._patience[pod.uid] = None
            self._cluster.restrictions_lifted()

        if pod.uid not in self._patience:
            self._patience[pod.uid] = asyncio.get_running_loop().call_later(patience, give_up)
        return self._patience[pod.uid] is not None

    def _futures(self, but: Pod, *, every: bool) -> Iterator[tuple[Pod, str]]:
        """Each pod that room is reserved for, on its target, with the UID of the pod that it replaces.

        Unless `every`, those without rules are left out.
        """
        for placeholder, reservation in (self._reservations if every else self._ruled).values():
            placeholder = self._assumed.get(placeholder.uid, placeholder)
            claimant = self._pods.get(reservation.claimant)
            arrived = claimant is not None and claimant.uid == reservation.claimant_uid and claimant.node_name
            own = but.uid in (placeholder.uid, reservation.victim_uid, reservation.claimant_uid)
            if placeholder.occupies_node and not (placeholder.terminating or arrived or own):
                yield interpod.future_pod(placeholder, reservation), reservation.victim_uid
        for pod in self._claimants.values() if self._tainted_for else ():
            claim = claim_of(pod) if every or _has_rules(pod.spec) else None
            if claim is not None and self._tainted_for.get(claim.target) == claim.job_uid and pod.uid != but.uid:
                existing, genuine = self._reservations.get(claim.job_uid), self._chosen.get(claim.job_uid, pod.uid)
                if (
                    (existing is None or existing[0].terminating)
                    and pod.uid == genuine
                    and pod.uid not in self._assumed
                ):
                    yield msgspec.structs.replace(pod, node_name=claim.target), ""

    def _limits(self, placeholder: Pod, reservation: Reservation) -> list[DomainRule]:
        """The replacement may come before the other moves or after them, so it must fit either way."""
        pod = interpod.future_pod(placeholder, reservation)
        snapshot = replace(self._snapshot(), without={reservation.victim_uid})
        limits = list(interpod.limits(pod, snapshot))
        if others := list(self._futures(placeholder, every=_has_rules(pod.spec))):
            leaving = {reservation.victim_uid, *(victim for _, victim in others)}
            limits += interpod.limits(pod, replace(snapshot, without=leaving, extra=[future for future, _ in others]))
        return limits

    def _protections(self, pod: Pod) -> list[DomainRule]:
        limits: list[DomainRule] = []
        snapshot = None
        for future, victim_uid in self._futures(pod, every=bool(pod.spec.pod_anti_affinity)):
            related = pod.spec.pod_anti_affinity or future.spec.pod_anti_affinity or future.spec.spread
            if related and pod.spec.priority <= future.spec.priority:
                snapshot = snapshot or self._snapshot()
                limits += interpod.protections(pod, future, replace(snapshot, without={victim_uid, pod.uid}))
        return limits

    def _snapshot(self) -> Snapshot:
        assumed = [pod for pod in self._assumed.values() if not is_placeholder(pod, self._cluster.namespace)]
        placed = self._cluster.placed_pods()
        return replace(
            placed,
            placed_in=lambda name: (*placed.placed_in(name), *(pod for pod in assumed if pod.namespace == name)),
            repelling=lambda: (*placed.repelling(), *assumed),
        )

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        if pod is None:
            return
        self._claimants.pop(pod.uid, None)
        if new is None or new.node_name:
            self._assumed.pop(pod.uid, None)
            if timer := self._patience.pop(pod.uid, None):
                timer.cancel()
        elif CLAIM in new.annotations:
            self._claimants[new.uid] = new
        if before := reservation_of(old, self._cluster.namespace):
            del self._reservations[before.job_uid]
            self._ruled.pop(before.job_uid, None)
        if new is not None and (after := reservation_of(new, self._cluster.namespace)):
            self._reservations[after.job_uid] = new, after
            if _has_rules(after.rules):
                self._ruled[after.job_uid] = new, after
            if after.claimant_uid:
                self._chosen[after.job_uid] = after.claimant_uid
        if before or self._reservations or self._tainted_for:
            self._arrival.set()
            if _reservation_inputs(old) != _reservation_inputs(new) and (before or self._affects_a_reservation(pod)):
                self._cluster.restrictions_lifted()

    def _affects_a_reservation(self, pod: Pod) -> bool:
        if CLAIM in pod.annotations or RESERVATION in pod.annotations:
            return True
        if pod.controller is not None and any(self._about(pod.controller.uid)):
            return True
        concerned = self._reservations if pod.spec.pod_anti_affinity else self._ruled
        return bool(pod.node_name) and any(not placeholder.node_name for placeholder, _ in concerned.values())

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if new is not None and (job_uid := RESERVED.owner(new)) is not None:
            self._tainted_for[new.key] = job_uid
        elif old is not None:
            self._tainted_for.pop(old.key, None)
        if RESERVED.owner(old) != RESERVED.owner(new):
            self._cluster.restrictions_lifted()


def _has_rules(pod: PodSpec | PodConstraints) -> bool:
    return bool(pod.pod_affinity or pod.pod_anti_affinity or pod.spread)


def _reservation_inputs(pod: Pod | None) -> object:
    """What reservations depend on. A failed attempt changes none of it, so retries cannot feed themselves."""
    if pod is None:
        return None
    records = pod.annotations.get(RESERVATION), pod.annotations.get(CLAIM)
    return pod.node_name, pod.terminating, pod.finished, pod.labels, records
