"""The writes of a reservation. Each raises `ApiError` if it must be tried again."""

from berth_core import owners
from berth_core.apis import reservation
from berth_core.apis.reservation import Claim, Reservation
from berth_core.apis.taints import RESERVED
from berth_core.kube import reading, writes
from berth_core.kube.client import Api
from berth_core.kube.resources import PODS
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document, Record, key_of
from berth_operator.framework.manager import Manager
from berth_operator.framework.tainter import Tainter


async def bound_volumes(api: Api, victim: Document) -> list[Document]:
    """The PersistentVolumes behind the pod's claims."""
    return [each.volume for each in await reading.claimed_volumes(api, victim) if each.volume]


async def controller_of(api: Api, victim: Pod) -> Document | None:
    """The pod's controller in full, if it is of a kind whose pod template Berth knows."""
    owner = victim.controller
    if owner is None or (resource := owners.resource_of(owner)) is None:
        return None
    found = await reading.whole(
        api, resource, Record(key=key_of(victim.namespace, owner.name), uid=owner.uid, version=0)
    )
    return found.document if found else None


class ReservationWriter:
    """Writes to placeholders, claimants and target nodes."""

    def __init__(self, cluster: Manager) -> None:
        self._cluster = cluster
        self.taint = Tainter(cluster, RESERVED)

    async def store(self, pod: Pod, reserved: Reservation) -> None:
        await self._cluster.patch(
            PODS,
            pod,
            {"metadata": {"annotations": {reservation.RESERVATION: reservation.encode(reserved)}}},
            if_unchanged=True,
        )

    async def grant_claim(self, claimant: Pod, claim: Claim) -> None:
        if (found := await reading.whole(self._cluster.api, PODS, claimant)) is None:
            return
        current, document = found
        if document["metadata"].get("annotations", {}).get(reservation.CLAIM) != claimant.annotations.get(
            reservation.CLAIM
        ):
            return  # another reservation came first, as the watch is about to show
        body: Document = {"metadata": {"annotations": {reservation.CLAIM: reservation.encode(claim)}}}
        if not document["spec"].get("nodeName"):
            body |= self.taint.toleration_patch(document, claim.job_uid)
        await self._cluster.patch(PODS, current, body, if_unchanged=True)

    async def withdraw(self, pod: Pod) -> None:
        """Delete a placeholder that has no node. Fails with 409 if it has changed, as it does when it gets one."""
        await self._cluster.write(writes.delete(PODS, pod, if_unchanged=True))

    async def delete(self, pod: Pod) -> None:
        """Gracefully: the room is free for the kubelet only once it has stopped the pod."""
        await self._cluster.write(writes.delete(PODS, pod))
