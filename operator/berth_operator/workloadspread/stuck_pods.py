"""Deletes stuck pods, so that their controller replaces them.

A Job counts a deleted pod against its `backoffLimit`, unless it has ceased to track it. So a Job's pod first loses the
tracking finalizer, and gets it back if it stays after all: the Job would otherwise never count its result.
"""

import asyncio
from collections.abc import Iterable

from berth_core.apis.workloadspread import names
from berth_core.kube import reading, writes
from berth_core.kube.resources import JOBS, PODS
from berth_core.kube.writes import Lane
from berth_core.objects.pods import Pod, decode
from berth_core.objects.records import Document
from berth_operator.framework.manager import Manager
from berth_operator.framework.removal import RemovalCause, remove_pod
from berth_operator.workloadspread.target import Target

_JOB_TRACKING = "batch.kubernetes.io/job-tracking"


async def delete(manager: Manager, target: Target, pod: Pod) -> bool:
    """Delete the pod, and return whether that was done. Fails with 409 if it has changed, as when it gets a node."""
    if target.key.resource is JOBS:
        if (found := await reading.whole(manager.api, PODS, pod)) is None:
            return False
        if _JOB_TRACKING in found.document["metadata"].get("finalizers", ()):
            body = _tracking(found.document, tracked=False)
            done = await manager.dispatcher.submit(writes.patch(PODS, pod, body, lane=Lane.URGENT, if_unchanged=True))
            if done.gone:
                return False
            pod = decode(done.require())
    return await remove_pod(manager, pod, RemovalCause.STUCK, if_unchanged=True)


async def track_again(manager: Manager, target: Target, pods: Iterable[Pod]) -> None:
    """Gives the finalizer back to those of the pods whose deletion was refused, or cut short by a kill."""
    if target.key.resource is JOBS:
        untracked = [pod for pod in pods if names.UNTRACKED in pod.annotations and not pod.finished]
        await asyncio.gather(*(_track(manager, pod) for pod in untracked))


async def _track(manager: Manager, pod: Pod) -> None:
    found = await reading.whole(manager.api, PODS, pod)
    if found is not None and "deletionTimestamp" not in found.document["metadata"]:
        await manager.patch(PODS, found.record, _tracking(found.document, tracked=True), if_unchanged=True)


def _tracking(pod: Document, *, tracked: bool) -> Document:
    others = [each for each in pod["metadata"].get("finalizers", ()) if each != _JOB_TRACKING]
    return {
        "metadata": {
            "finalizers": [*others, _JOB_TRACKING] if tracked else others,
            "annotations": {names.UNTRACKED: None if tracked else "true"},
        }
    }
