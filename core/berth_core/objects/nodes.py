"""The compact record of a node, and which pods it may take."""

import sys
from collections.abc import Mapping

import msgspec
from msgspec import Struct, field

from berth_core.objects import quantity, selectors
from berth_core.objects.quantity import Amounts, Quantity
from berth_core.objects.records import Encoded, Metadata, Record, shared
from berth_core.objects.selectors import Taint
from berth_core.podspec import PodSpec

MOVE_MARKS = "berth.dev/move-marks"
"""On the nodes of a move: the keys of the annotations that Berth has added to keep node autoscalers away."""
_CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")
KEEP_MARKS = ("karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/scale-down-disabled")
"""The annotations that ask a node autoscaler to keep a node."""
CONSOLIDATED = "berth.dev/consolidated"
"""On a node that consolidation has cordoned: when it did. The operator uncordons no other node."""
_KEPT_ANNOTATIONS = (*KEEP_MARKS, MOVE_MARKS, CONSOLIDATED)


class Node(Record, frozen=True, kw_only=True, gc=False):
    """The compact record of a node.

    It has no timestamp or message, so that a heartbeat changes nothing but `version`.
    """

    terminating: bool
    labels: Mapping[str, str]
    taints: tuple[Taint, ...]
    cordoned: bool
    allocatable: Amounts
    conditions: Mapping[str, str]
    """The status of each condition, by its type."""
    annotations: Mapping[str, str] = {}

    @property
    def has_move_marks(self) -> bool:
        return MOVE_MARKS in self.annotations

    @property
    def ready(self) -> bool:
        return self.conditions.get("Ready") == "True"

    @property
    def down(self) -> bool:
        """Whether the node's kubelet has stopped reporting. One that reports NotReady may still run its pods."""
        return self.conditions.get("Ready") == "Unknown"

    def uncordoned(self) -> "Node":
        """The node as it will be once it is uncordoned, and has lost the cordon's taint."""
        others = tuple(taint for taint in self.taints if taint.key != _CORDON.key)
        return msgspec.structs.replace(self, cordoned=False, taints=others)

    def selected_by(self, spec: PodSpec) -> bool:
        """Whether the pod's node selector and required node affinity match."""
        return all(self.labels.get(key) == value for key, value in spec.node_selector.items()) and (
            spec.node_affinity is None or spec.node_affinity.matches(self.key, self.labels)
        )

    def tolerated_by(self, spec: PodSpec) -> bool:
        """Whether the pod tolerates all the node's taints, and its cordon if it has one."""
        taints = (*self.taints, _CORDON) if self.cordoned else self.taints
        return all(selectors.tolerates(spec.tolerations, taint) for taint in taints)


def is_ready(node: Node | None) -> bool:
    """Whether the node exists and is Ready."""
    return node is not None and node.ready


class _Spec(Struct, gc=False):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class _Condition(Struct, gc=False):
    type: str
    status: str


class _Status(Struct, gc=False):
    allocatable: dict[str, Quantity] | None = None
    conditions: tuple[_Condition, ...] = ()


class _Node(Struct, gc=False):
    metadata: Metadata
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


_DECODER = msgspec.json.Decoder(_Node)


def decode(encoded: Encoded) -> Node:
    wire = _DECODER.decode(encoded)
    return Node(
        **wire.metadata.identity(),
        terminating=wire.metadata.deletion_timestamp is not None,
        labels={sys.intern(key): sys.intern(value) for key, value in wire.metadata.labels.items()},
        annotations=shared({k: v for k, v in wire.metadata.annotations.items() if k in _KEPT_ANNOTATIONS}),
        taints=wire.spec.taints,
        cordoned=wire.spec.unschedulable,
        allocatable=quantity.amounts(wire.status.allocatable),
        conditions={sys.intern(each.type): sys.intern(each.status) for each in wire.status.conditions},
    )
