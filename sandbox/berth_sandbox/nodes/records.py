"""What the simulator reads of nodes and pods, and the annotations that steer it."""

import math
import re
import signal
from collections.abc import Mapping

import msgspec

from berth_core.kube import client
from berth_core.objects import nodes, pods
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document, Encoded, Record, identify

SIMULATED = "berth.dev/simulated"
READY_AFTER = "berth.dev/simulated-ready-after"
DELETE_AFTER = "berth.dev/simulated-delete-after"
EXIT_CODE = "berth.dev/simulated-exit-code"
LOST = "berth.dev/simulated-lost"
NOTICED_AFTER = "berth.dev/simulated-noticed-after"
TOPOLOGY = "berth.dev/simulated-topology"
TOPOLOGY_FROZEN = "berth.dev/simulated-topology-frozen"


class SimulatedNode(Node, frozen=True, kw_only=True):
    """A Node with all its annotations, which say whether and how it is simulated."""

    written_conditions: list[Document]
    written_taints: list[Document]
    """Both as the API has them, since a patch replaces a whole list."""

    @property
    def lost(self) -> bool:
        return self.annotations.get(LOST, "false") != "false"

    @property
    def simulated(self) -> bool:
        return self.labels.get(SIMULATED, self.annotations.get(SIMULATED, "false")) != "false"


class BoundPod(Pod, frozen=True, kw_only=True):
    """A pod on a node, with the extra fields that writing its status needs."""

    conditions: list[Document]
    images: Mapping[str, str]
    """By container name."""
    grace_period: float
    """The seconds that its deletion gave it to stop."""
    readiness_gates: tuple[str, ...]
    """The types of the conditions that must be True for the pod to be Ready."""

    def has_condition(self, kind: str) -> bool:
        return any(each["type"] == kind and each["status"] == "True" for each in self.conditions)


class PublishedTopology(Record, frozen=True, kw_only=True):
    """A NodeResourceTopology as the API server has it, and whether the simulator created it."""

    content: Document
    simulated: bool


def decode_topology(encoded: Encoded) -> PublishedTopology:
    document = client.decode(encoded)
    return PublishedTopology(
        **_fields(identify(encoded)),
        content=content_of(document),
        simulated=SIMULATED in document["metadata"].get("labels", {}),
    )


def content_of(topology: Document) -> Document:
    return {name: topology.get(name) for name in ("attributes", "zones")}


def decode_node(encoded: Encoded) -> SimulatedNode:
    document = client.decode(encoded)
    return SimulatedNode(
        **_fields(nodes.decode(encoded)) | {"annotations": document["metadata"].get("annotations", {})},
        written_conditions=document.get("status", {}).get("conditions", []),
        written_taints=document.get("spec", {}).get("taints", []),
    )


def decode_pod(encoded: Encoded) -> BoundPod:
    document = client.decode(encoded)
    containers = (*document["spec"].get("initContainers", ()), *document["spec"]["containers"])
    return BoundPod(
        **_fields(pods.decode(encoded)),
        conditions=document.get("status", {}).get("conditions", []),
        images={each["name"]: each.get("image", "") for each in containers},
        grace_period=document["metadata"].get("deletionGracePeriodSeconds", math.inf),
        readiness_gates=tuple(each["conditionType"] for each in document["spec"].get("readinessGates", ())),
    )


def delay(annotation: str, *annotated: Pod | SimulatedNode) -> float:
    """Seconds, from the first of the objects that has the annotation. Whatever is not a number means never."""
    try:
        seconds = float(next((each.annotations[annotation] for each in annotated if annotation in each.annotations), 0))
    except ValueError:
        return math.inf
    return math.inf if math.isnan(seconds) else seconds


def exit_code(pod: BoundPod, node: SimulatedNode) -> int:
    """What the containers of a deleted pod exit with: SIGTERM ends them, or SIGKILL if they outlast their grace."""
    if delay(DELETE_AFTER, pod, node) > pod.grace_period:
        return 128 + signal.SIGKILL
    chosen = pod.annotations.get(EXIT_CODE, node.annotations.get(EXIT_CODE, ""))
    return int(chosen) if re.fullmatch("[0-9]{1,3}", chosen) else 128 + signal.SIGTERM


def _fields(record: Record) -> Document:
    return msgspec.structs.asdict(record)
