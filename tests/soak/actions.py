"""What users and their tools do in a soak.

An action takes the `Stage` and a random generator of its own. It runs beside others, and undoes what would keep the
cluster from converging. It asserts nothing: the judges do.
"""

import contextlib

import httpx

from tests.soak import fleet, reading
from tests.support.node_removers import CLUSTER_AUTOSCALER, evict

_DRAIN = ("--timeout=40s", "--patience=12s", "--output=json")


def scale(stage, rng):
    kind, key = rng.choice(list(fleet.SIZES))
    replicas = rng.choice(fleet.SIZES[kind, key])
    stage.note(f"scale {key} to {replicas}")
    stage.kube.patch(kind, key, {"spec": {"replicas": replicas}})


def roll_out(stage, rng, workload=None):
    kind, key = workload or rng.choice(list(fleet.SIZES))
    spec = {"template": {"metadata": {"annotations": {"soak/revision": stage.unique("revision")}}}}
    stage.note(f"roll {key} out")
    stage.kube.patch(
        kind, key, {"spec": {"template": {"deploymentTemplate": {"spec": spec}}} if kind[0] == "U" else spec}
    )


def delete_a_pod(stage, rng):
    key = reading.key(rng.choice(stage.pods()))
    stage.note(f"delete {key}")
    stage.kube.delete("Pod", key)


def create_a_job(stage, rng, pod=None, mode=None):
    pod = pod or rng.choice(stage.pods())
    mode = mode or rng.choice(["Auto", "Auto", "SurgeFirst", "ReservationFirst", "EvictDirectly"])
    # The annotation skips the rate limit of one move in five minutes.
    metadata = {"name": stage.unique("move"), "annotations": {"descheduler.alpha.kubernetes.io/evict": "true"}}
    spec = {"podRef": {name: pod["metadata"][name] for name in ("namespace", "name")}, "mode": mode, "ttl": "30s"}
    stage.note(f"create job {metadata['name']}, to move {reading.key(pod)} in mode {mode}")
    stage.kube.create({"kind": "PodMigrationJob", "metadata": metadata, "spec": spec})
    return metadata["name"]


def disturb_a_surge(stage, rng):
    """Surge a pod, and at some step of that abort the job, or scale, roll out or take a pod from its workload."""
    kind, key = rng.choice([each for each in fleet.SIZES if each[0] == "Deployment"])
    job = create_a_job(stage, rng, rng.choice(stage.pods(key)), "SurgeFirst")
    stage.pause(rng.uniform(0.3, 4))
    replicas, sibling = rng.choice(fleet.SIZES[kind, key]), reading.key(rng.choice(stage.pods(key)))
    text, disturb = rng.choice(
        [
            (f"abort {job}", lambda: stage.annotate("PodMigrationJob", job, {"berth.dev/abort": "enough"})),
            (f"delete {job}", lambda: stage.kube.delete("PodMigrationJob", job)),
            (f"scale {key} to {replicas}", lambda: stage.kube.patch(kind, key, {"spec": {"replicas": replicas}})),
            (f"delete {sibling}", lambda: stage.kube.delete("Pod", sibling)),
            (f"overtake {job}", lambda: roll_out(stage, rng, (kind, key))),
        ]
    )
    stage.note(text)
    disturb()


def migrate(stage, rng):
    pod = rng.choice(stage.pods())
    flags = ("--mode=Auto", "--wait", "--ttl=30s", "--ignore-rate-limits")
    with stage.claim("berth migrate"):  # commands are slow to start, and would pile up on a busy machine
        stage.berth("migrate", reading.key(pod), *flags, pod=reading.key(pod), uid=reading.uid(pod))


def drain_with_berth(stage, rng):
    nodes = rng.sample(fleet.WORKERS, rng.choice([1, 1, 2]))
    flags, interrupt_after = rng.choice([(), ("--force",), ("--strict",)]), rng.choice([None, None, rng.uniform(3, 9)])
    with _patching(stage, nodes):
        stage.berth("drain", *nodes, *_DRAIN, *flags, nodes=nodes, interrupt_after=interrupt_after)


def drain_in_waves(stage, rng):
    nodes, size = rng.sample(fleet.ON_DEMAND, rng.choice([2, 3])), rng.choice([1, 2])
    with _patching(stage, nodes):
        stage.berth("drain", *nodes, *_DRAIN, f"--wave-size={size}", "--exec=true", "--restart", nodes=nodes)


def drain_with_kubectl(stage, rng):
    node = rng.choice(fleet.WORKERS)
    with _patching(stage, [node]):
        stage.kubectl("drain", node, "--force", "--timeout=20s")


def cordon(stage, rng):
    """Set `onDrain` off, perhaps for too short a time."""
    node = rng.choice(fleet.WORKERS)
    with _patching(stage, [node]), stage.during(f"cordon {node}"):
        stage.cordon(node)
        stage.pause(rng.uniform(1, 10))


def scale_a_node_down(stage, rng):
    """Taint and evict as cluster-autoscaler does, which may give up before the pods have surged."""
    node, taint = rng.choice(fleet.WORKERS), "ToBeDeletedByClusterAutoscaler"
    left = {reading.key(pod) for pod in stage.pods() if reading.node_name(pod) == node}
    with _patching(stage, [node]), stage.during(f"scale {node} down"):
        stage.taint(node, taint)
        try:
            for _ in range(rng.randint(2, 12)):
                stage.pause(1)
                with contextlib.suppress(httpx.TransportError):
                    left = {key for key in left if evict(stage.kube, key, CLUSTER_AUTOSCALER) not in (201, 404)}
        finally:
            stage.taint(node, taint, False)


def return_a_zone(stage, rng):
    """Roll a workload out while a zone is closed, which leaves it for automatic rebalancing to fill."""
    zone = rng.choice("abc")
    nodes = [name for name in fleet.ON_DEMAND if name[-2] == zone]
    with _patching(stage, nodes), stage.during(f"close zone {zone}"):
        for node in nodes:
            stage.taint(node, "soak/closed")
        try:
            roll_out(stage, rng)
            stage.pause(rng.uniform(4, 12))
        finally:
            for node in nodes:
                stage.taint(node, "soak/closed", False)


def preempt(stage, rng):
    """Start an urgent pod that fits a NUMA node's totals and none of its zones."""
    with _fragmented(stage, rng) as waiting:
        stage.note(f"start {waiting}, which must preempt")
        stage.kube.create(fleet.bare_pod(waiting, cpu="8", pinned=True, priorityClassName="urgent"))
        _visit(stage, waiting)


def defragment(stage, rng):
    """Start such a pod with no priority, for which the operator or `berth defrag` must make room."""
    with _fragmented(stage, rng) as waiting:
        stage.note(f"start {waiting}, for which pods must move")
        stage.kube.create(fleet.bare_pod(waiting, cpu="8", pinned=True))
        if rng.random() < 0.5:
            stage.berth("defrag", waiting, "--apply", "--wait", "--output=json", pod=waiting, interrupt_after=40)
        _visit(stage, waiting)


ACTIONS = [
    (scale, 6),
    (roll_out, 3),
    (delete_a_pod, 2),
    (create_a_job, 4),
    (disturb_a_surge, 6),
    (migrate, 1),
    (drain_with_berth, 4),
    (drain_in_waves, 2),
    (drain_with_kubectl, 2),
    (cordon, 2),
    (scale_a_node_down, 2),
    (return_a_zone, 2),
    (preempt, 2),
    (defragment, 2),
]
"""Each with its weight in the draw."""


@contextlib.contextmanager
def _patching(stage, nodes):
    """Claims the nodes, and uncordons them afterwards."""
    with stage.claim(*nodes):
        try:
            yield
        finally:
            stage.note(f"uncordon {' '.join(nodes)}")
            for node in nodes:
                stage.cordon(node, False)


@contextlib.contextmanager
def _fragmented(stage, rng):
    """Leaves 4 CPUs free in each zone of the large NUMA node, and yields the key for a pod that needs 8."""
    with stage.claim("the NUMA zones"), contextlib.ExitStack() as stack:
        stage.pause_until(
            lambda: not any(each["metadata"]["namespace"] == "lab" for each in stage.watches["Pod"].present()), 20
        )
        timing = {"starts": rng.choice([1, 1, 14]), "stops": rng.choice([1, 1, 14])}
        large = {"preference": {"matchExpressions": [{"key": fleet.HOST, "operator": "In", "values": ["numa-1"]}]}}
        affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [large | {"weight": 100}]}}
        for replicas, cpu in ((3, "2"), (1, "6")):
            key = stage.unique("lab/resident")
            stack.callback(stage.kube.delete, "Deployment", key)
            stage.kube.create(fleet.workload(key, replicas=replicas, cpu=cpu, pinned=True, affinity=affinity, **timing))
            stage.pause_until(lambda key=key, count=replicas: sum(map(reading.is_ready, stage.pods(key))) == count, 20)
        waiting = stage.unique("lab/large")
        stack.callback(stage.kube.delete, "Pod", waiting)
        yield waiting


def _visit(stage, waiting):
    """Until the waiting pod has a node, keep starting a tiny pod of another namespace on the node that it needs."""

    def is_bound(key):
        return any(reading.key(pod) == key and reading.node_name(pod) for pod in stage.watches["Pod"].present())

    for _ in range(12):
        if stage.pause_until(lambda: is_bound(waiting), 2) or stage.ending.is_set():
            return
        visitor = stage.unique("office/visitor")
        stage.kube.create(fleet.bare_pod(visitor, cpu="10m", stops=0, nodeSelector={fleet.HOST: "numa-1"}))
        stage.pause_until(lambda visitor=visitor: is_bound(visitor), 20)
        stage.kube.delete("Pod", visitor)
