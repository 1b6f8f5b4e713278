"""What a cluster at rest looks like. No I/O."""

import math

from tests.soak import reading
from tests.soak.history import WORKLOAD_KINDS, existing

SPOT_SHARE = "soak/spot-percent"
"""The annotation on a workload that says how many of its pods belong on spot nodes."""


def unsettled(history, version):
    """Yields (key, text) for each workload or job that is not yet as it should be in a healthy cluster."""
    spot = {reading.key(each) for each in existing(history.lives("Node"), version) if _is_spot(each)}
    for workload in (each for kind in WORKLOAD_KINDS for each in existing(history.lives(kind), version)):
        if reading.controller(workload):
            continue
        key, wants = reading.key(workload), workload["spec"]["replicas"]
        # Kubernetes keeps a pod that a kubelet has refused.
        pods = [
            pod for pod in existing(history.of(key), version) if reading.phase(pod) != "Failed" or reading.is_extra(pod)
        ]
        ready = sum(map(reading.is_ready, pods))
        if not len(pods) == ready == wants:
            yield key, f"{key} has {len(pods)} pods, {ready} of them Ready, and wants {wants}"
        elif SPOT_SHARE in reading.annotations(workload):
            share = math.ceil(wants * int(reading.annotations(workload)[SPOT_SHARE]) / 100)
            if (on_spot := sum(reading.node_name(pod) in spot for pod in pods)) != share:
                yield key, f"{key} has {on_spot} pods on spot nodes, and should have {share}"
        revisions = existing(history.of(key, "ReplicaSet"), version)
        owners = [reading.controller(each).get("uid") for each in revisions if each["spec"]["replicas"]]
        if len(owners) > len(set(owners)):
            yield key, f"{key} is still rolling out"
    occupied = {reading.node_name(pod) for pod in existing(history.lives("Pod"), version)}
    for node in existing(history.lives("Node"), version):
        if "berth.dev/consolidated" in reading.annotations(node) and reading.key(node) in occupied:
            yield reading.key(node), f"consolidation has neither emptied nor given back {reading.key(node)}"
    for job in filter(reading.is_active, existing(history.lives("PodMigrationJob"), version)):
        yield reading.key(job), f"job {reading.key(job)} has not ended: {job.get('status', {}).get('reason')}"


def _is_spot(node):
    return reading.labels(node).get("pool") == "spot"
