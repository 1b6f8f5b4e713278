"""Counts DRA devices: whether a node has those that a pod's claims ask for, as kube-scheduler allocates them. No I/O.

A claim gets the first free devices that satisfy it, in the order of pools, slices and entries.
"""

import copy
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import combinations, count
from typing import NamedTuple

from berth_core.objects.devices import (
    Allocated,
    Device,
    DeviceAsk,
    DeviceClaim,
    DeviceClass,
    DeviceId,
    DeviceRequest,
    Reach,
    ResourceClaim,
    ResourceSlice,
)
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.objects.records import key_of
from berth_core.objects.selectors import NodeSelector, NodeSelectorTerm, Requirement
from berth_operator.simulation import device_selectors

_MOST_PER_CLAIM, _MOST_USERS = 32, 256  # the API's limits
_MOST_ASKS, _MOST_TRIES = 128, 2000
_BY_CLASS_NAME = "deviceclass.resource.kubernetes.io/"


class DeviceLack(NamedTuple):
    """Why a pod would not get its devices, or why that is `unknown`."""

    message: str
    unknown: bool = False


class _Lacking(Exception):
    def __init__(self, message: str, *, unknown: bool = False) -> None:
        self.lack = DeviceLack(message, unknown)


class _Offer(NamedTuple):
    """A device, with what its slice says of it."""

    id: DeviceId
    device: Device
    reach: Reach
    doubt: str

    def reaches(self, node: Node) -> bool:
        selector = self.reach.node_selector
        return selector.matches(node.key, node.labels) if selector else self.reach.node_name in ("", node.key)

    def attribute(self, qualified: str) -> object:
        domain, _, name = qualified.rpartition("/")
        found = self.device.attributes
        return found.get(qualified) or (found.get(name) if domain == self.id.driver else None)


class _Wanted(NamedTuple):
    """A claim of a pod. `key` is empty if the claim is made from a template, and so the pod's alone."""

    key: str
    asks: DeviceClaim


class _Pick(NamedTuple):
    """A device for a request of the pod's claim with this index."""

    claim: int
    names: tuple[str, str]
    """The request, and `request/alternative`: a constraint may name either."""
    offer: _Offer


class DevicePool:
    """The cluster's devices and claims, on which pods are placed and removed.

    `unread` says why the objects could not be listed. The answer for a pod with claims is then unknown.
    """

    def __init__(
        self,
        slices: Iterable[ResourceSlice] = (),
        classes: Iterable[DeviceClass] = (),
        claims: Iterable[ResourceClaim] = (),
        templates: Iterable[ResourceClaim] = (),
        *,
        unread: str = "",
    ) -> None:
        self._unread, self._slices = unread, list(slices)
        self._classes = {each.key: each for each in classes}
        self._claims = {each.key: each for each in claims}
        self._templates = {each.key: each for each in templates}
        self._selected: dict[DeviceAsk, dict[str, list[_Offer]] | DeviceLack] = {}
        self._allocated: dict[str, Allocated] = {}
        self._claims_of: dict[str, tuple[str, ...]] = {}
        self._taken: set[DeviceId] = set()
        self._numbers = count()
        for claim in self._claims.values():
            if claim.allocated:
                self._allocate(claim.key, claim.allocated)

    def copy(self) -> "DevicePool":
        """A copy on which placing and removing leave this one as it is."""
        other = copy.copy(self)
        other._allocated, other._claims_of, other._taken = {**self._allocated}, {**self._claims_of}, {*self._taken}
        return other

    def lack(self, pod: Pod, node: Node, *, emptied: bool = False) -> DeviceLack | None:
        """Why the pod would not get its devices on the node, or None. With `emptied`, once every device is free."""
        try:
            self._picks(self._unallocated(pod, node), node, () if emptied else self._taken)
        except _Lacking as lacking:
            return lacking.lack
        return None

    def place(self, pod: Pod, node: Node) -> None:
        """Allocate the pod's claims on the node. Nothing is allocated if the pod has a `lack` there."""
        try:
            picks = self._picks(wanted := self._unallocated(pod, node), node, self._taken)
        except _Lacking:
            return
        for index, (key, _) in enumerate(wanted):
            offers = [pick.offer for pick in picks if pick.claim == index]
            nodes = tuple(filter(None, (_usable_on(offer, node) for offer in offers)))
            found = Allocated(tuple(offer.id for offer in offers), nodes, frozenset([pod.uid]))
            self._allocate(key or f"#{next(self._numbers)}", found)
        for key in _shared_claims(pod):
            found = self._allocated[key]
            self._allocate(key, found._replace(users=found.users | {pod.uid}))

    def remove(self, pod: Pod) -> None:
        """Free the devices of the claims that no other pod uses."""
        for key in self._claims_of.pop(pod.uid, ()):
            found = self._allocated.pop(key)
            if users := found.users - {pod.uid}:
                self._allocated[key] = found._replace(users=users)
            else:
                self._taken.difference_update(found.devices)

    def class_behind(self, resource: str) -> str:
        """The DeviceClass whose devices the scheduler may give for an extended resource; empty if there is none."""
        classes = self._classes.values()
        return next((c.key for c in classes if resource in (c.extended_resource, _BY_CLASS_NAME + c.key)), "")

    def _allocate(self, key: str, allocated: Allocated) -> None:
        self._allocated[key] = allocated
        self._taken.update(allocated.devices)
        for uid in allocated.users:
            if key not in (keys := self._claims_of.get(uid, ())):
                self._claims_of[uid] = (*keys, key)

    def _unallocated(self, pod: Pod, node: Node) -> list[_Wanted]:
        """The pod's claims that have no devices yet. Raises `_Lacking` if another cannot be used on the node."""
        if not pod.spec.has_resource_claims:
            return []
        if self._unread or not pod.spec.resource_claims:
            why = self._unread or "it gets them for an extended resource"
            raise _Lacking(f"its devices are not counted: {why}", unknown=True)
        wanted = []
        for name in filter(None, (each.resource_claim_template_name for each in pod.spec.resource_claims)):
            if (template := self._templates.get(key_of(pod.namespace, name))) is None:
                raise _Lacking(f"the ResourceClaimTemplate {name} does not exist")
            wanted.append(_Wanted("", template.asks))
        for key in _shared_claims(pod):
            if (claim := self._claims.get(key)) is None or claim.terminating:
                raise _Lacking(f"the ResourceClaim {key} {'is being deleted' if claim else 'does not exist'}")
            if (found := self._allocated.get(key)) is None:
                wanted.append(_Wanted(key, claim.asks))
            elif not all(each.matches(node.key, node.labels) for each in found.nodes):
                raise _Lacking(f"the devices of the ResourceClaim {key} are on another node")
            elif len(found.users - {pod.uid}) >= _MOST_USERS:
                raise _Lacking(f"the ResourceClaim {key} has the most pods that one can have")
        return wanted

    def _picks(self, wanted: Sequence[_Wanted], node: Node, taken: Collection[DeviceId]) -> tuple[_Pick, ...]:
        """The first choice of devices that satisfies all the claims. Raises `_Lacking`."""
        requests = [(index, request) for index, claim in enumerate(wanted) for request in claim.asks.requests]
        _require_plain(wanted)
        # All first, since an error in any selector fails the pod, whatever the others find.
        offers = {id(ask): self._offers(ask, node) for _, request in requests for ask in request.alternatives}
        tries = count()

        def options(index: int, request: DeviceRequest, picks: tuple[_Pick, ...]) -> Iterator[tuple[_Pick, ...]]:
            used = {pick.offer.id for pick in picks}
            for ask in request.alternatives:
                free = [o for o in offers[id(ask)] if o.id not in taken and o.id not in used and _tolerates(ask, o)]
                size = max(1, len(offers[id(ask)])) if ask.allocation_mode == "All" else ask.count
                if 0 < size <= _MOST_PER_CLAIM - sum(pick.claim == index for pick in picks):
                    names = request.name, f"{request.name}/{ask.name}"
                    for chosen in combinations(free, size):
                        yield (*picks, *(_Pick(index, names, offer) for offer in chosen))

        def search(done: int, picks: tuple[_Pick, ...]) -> tuple[_Pick, ...] | None:
            if done == len(requests):
                return picks
            index, request = requests[done]
            for option in options(index, request, picks):
                if next(tries) > _MOST_TRIES:
                    raise _Lacking("its claims allow too many choices of devices to try", unknown=True)
                if _constraints_met(wanted[index].asks, index, option) and (found := search(done + 1, option)):
                    return found
            return None

        if (found := search(0, ())) is None:
            classes = sorted({ask.device_class_name for _, request in requests for ask in request.alternatives})
            raise _Lacking(f"the node lacks free devices of the class {' or '.join(classes)}")
        return found

    def _offers(self, ask: DeviceAsk, node: Node) -> list[_Offer]:
        """The devices that the ask selects and the node can use, free or not. Raises `_Lacking`."""
        if ask not in self._selected:
            self._selected[ask] = self._select(ask)
        if isinstance(selected := self._selected[ask], DeviceLack):
            raise _Lacking(selected.message, unknown=selected.unknown)
        offers = [each for each in (*selected.get(node.key, ()), *selected.get("", ())) if each.reaches(node)]
        if doubt := next((each.doubt for each in offers if each.doubt), ""):
            raise _Lacking(doubt, unknown=True)
        return offers

    def _select(self, ask: DeviceAsk) -> dict[str, list[_Offer]] | DeviceLack:
        """The devices that the ask selects, by their node's name; under the empty name, those of several nodes."""
        if (device_class := self._classes.get(ask.device_class_name)) is None:
            return DeviceLack(f"the DeviceClass {ask.device_class_name} does not exist")
        expressions = [each.cel.expression for each in (*device_class.selectors, *ask.selectors)]
        selected = defaultdict(list)
        for offer in _published(self._slices):
            for expression in expressions:
                if (verdict := device_selectors.selects(expression, offer.id.driver, offer.device)) is None:
                    shown = " ".join(expression.split())[:120]
                    return DeviceLack(f"Berth cannot evaluate the device selector `{shown}`", unknown=True)
                if not verdict:
                    break
            else:
                selected[offer.reach.node_name].append(offer)
        return selected


def _require_plain(wanted: Sequence[_Wanted]) -> None:
    """Raise `_Lacking` if a claim asks in a way that is not counted."""
    asks = [ask for claim in wanted for request in claim.asks.requests for ask in request.alternatives]
    if any(ask.admin_access or ask.capacity or ask.allocation_mode not in ("ExactCount", "All") for ask in asks):
        raise _Lacking("a claim asks for admin access, or for a part of a device", unknown=True)
    if any(not each.match_attribute for claim in wanted for each in claim.asks.constraints):
        raise _Lacking("a claim has a constraint other than matchAttribute", unknown=True)
    if len(asks) > _MOST_ASKS:
        raise _Lacking("its claims have too many requests to try", unknown=True)


def _published(slices: Iterable[ResourceSlice]) -> Iterator[_Offer]:
    """The devices of each pool's newest generation."""
    pools = defaultdict(list)
    for each in sorted(slices, key=lambda each: (each.spec.driver, each.spec.pool.name, each.key)):
        pools[each.spec.driver, each.spec.pool.name].append(each.spec)
    for (driver, pool), specs in pools.items():
        newest = max(spec.pool.generation for spec in specs)
        current = [spec for spec in specs if spec.pool.generation == newest]
        whole = len(current) == current[0].pool.resource_slice_count
        for spec in current:
            for device in spec.devices:
                doubt = "" if whole else f"the driver {driver} has not published all slices of a pool"
                if device.consumes_counters or device.allow_multiple_allocations:
                    doubt = f"Berth does not count the partitioned or shared devices of the driver {driver}"
                reach = device if spec.per_device_node_selection else spec
                yield _Offer(DeviceId(driver, pool, device.name), device, reach, doubt)


def _shared_claims(pod: Pod) -> list[str]:
    names = (each.resource_claim_name for each in pod.spec.resource_claims)
    return [key_of(pod.namespace, name) for name in dict.fromkeys(names) if name]


def _tolerates(ask: DeviceAsk, offer: _Offer) -> bool:
    barring = (taint for taint in offer.device.taints if taint.effect in ("NoSchedule", "NoExecute"))
    return all(any(each.tolerates(taint) for each in ask.tolerations) for taint in barring)


def _constraints_met(claim: DeviceClaim, index: int, picks: Sequence[_Pick]) -> bool:
    for constraint in claim.constraints:
        named = set(constraint.requests)
        bound = (pick for pick in picks if pick.claim == index and (not named or named.intersection(pick.names)))
        values = [pick.offer.attribute(constraint.match_attribute) for pick in bound]
        if any(value is None or value != values[0] for value in values):
            return False
    return True


def _usable_on(offer: _Offer, node: Node) -> NodeSelector | None:
    """The nodes that can use the device once it is allocated for this one. None if all can."""
    if offer.reach.node_name or offer.device.binds_to_node:
        return NodeSelector((NodeSelectorTerm(match_fields=(Requirement("metadata.name", "In", (node.key,)),)),))
    return offer.reach.node_selector
