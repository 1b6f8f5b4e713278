"""Seeks room in another subset, when a placeholder has long found none in that of its pod.

A pod's affinity cannot be widened, so the placeholder is deleted and made anew. If the operator is killed between the
two, the job fails for its missing placeholder, having evicted nothing.
"""

import asyncio
from dataclasses import dataclass

from berth_core import owners
from berth_core.apis.reservation import Reservation
from berth_core.kube import reading, writes
from berth_core.kube.client import Api, ApiError
from berth_core.kube.resources import PODS
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document, Record, key_of
from berth_operator.framework.manager import Manager
from berth_operator.migration.modes.reservation import replacement_spec
from berth_operator.migration.modes.reservation.contract import ReservationRequest, ReservationState
from berth_operator.migration.modes.reservation.index import ReservationIndex
from berth_operator.subsets.contract import SubsetFailover, SubsetFailovers


async def controller_of(api: Api, victim: Pod) -> Document | None:
    """The pod's controller in full, if it is of a kind whose pod template Berth knows."""
    if (owner := victim.controller) is None or (resource := owners.resource_of(owner)) is None:
        return None
    record = Record(key=key_of(victim.namespace, owner.name), uid=owner.uid, version=0)
    return found.document if (found := await reading.whole(api, resource, record)) else None


@dataclass(slots=True, kw_only=True)
class Failover:
    """A placeholder that was deleted, and what its successor is to be."""

    withdrawn_uid: str
    controller_uid: str
    subsets: tuple[str, ...]
    spec: Document
    created: bool = False


class Failovers:
    """The latest failover of each job."""

    def __init__(self, cluster: Manager, index: ReservationIndex) -> None:
        self._cluster, self._index = cluster, index
        self._latest: dict[str, Failover] = {}
        self._one_at_a_time = asyncio.Lock()  # or two could take a subset's last place

    def under_way(self, job_uid: str) -> Failover | None:
        """The job's failover, while its new placeholder is yet to be created."""
        found = self._latest.get(job_uid)
        return found if found and not found.created else None

    def withdrew(self, job_uid: str, placeholder: Pod | None) -> bool:
        found = self._latest.get(job_uid)
        return found is not None and placeholder is not None and placeholder.uid == found.withdrawn_uid

    def forget(self, job_uid: str) -> None:
        self._latest.pop(job_uid, None)

    async def consider(self, request: ReservationRequest, state: ReservationState) -> float | None:
        """Begin a failover if one is due. Returns in how many seconds to look again, if at all."""
        subsets = self._cluster.shared(SubsetFailovers).provider
        placeholder, reserved, victim = state.placeholder, state.reserved, state.victim
        if not (subsets and placeholder and placeholder.unschedulable and reserved and victim):
            return None
        # A job that names a target or a template gets that room or none.
        if request.target or request.template or not reserved.source or reserved.vacated(victim):
            return None
        if not (patience := subsets.patience(victim)):
            return None
        if (left := patience - state.waited(f"room for {placeholder.uid}")) > 0:
            return left
        async with self._one_at_a_time:
            begun = await self._begin(subsets, victim, placeholder, reserved)
        return 0 if begun else patience  # by when the spread may be edited, or another subset have recovered

    async def _begin(self, subsets: SubsetFailover, victim: Pod, placeholder: Pod, reserved: Reservation) -> bool:
        api = self._cluster.api
        if (found := await reading.whole(api, PODS, victim)) is None:
            return False
        controller = await controller_of(api, victim)
        future = found.document | {"spec": replacement_spec.spec(found.document, controller)}
        template = replacement_spec.template_spec(controller)
        other = await subsets.next_subset(victim, future, template, reserved.subsets, self._promised(reserved))
        if other is None:
            return False
        try:
            await self._cluster.write(
                writes.delete(PODS, placeholder, if_unchanged=True)
            )  # it may just have got a node
        except ApiError as error:
            if error.status != 409:
                raise
            return False
        self._latest[reserved.job_uid] = Failover(
            withdrawn_uid=placeholder.uid,
            controller_uid=reserved.controller_uid,
            subsets=(*reserved.subsets, other.name),
            spec=other.spec,
        )
        return True

    def _promised(self, reserved: Reservation) -> list[str]:
        """The subsets in which the controller's other pods seek or hold room. The watch may not show the latest."""
        owner = reserved.controller_uid
        by_job = {each.job_uid: each.subsets for each in self._index.reservations_about(owner)}
        by_job |= {job: each.subsets for job, each in self._latest.items() if each.controller_uid == owner}
        return [subsets[-1] for job, subsets in by_job.items() if subsets and job != reserved.job_uid]
