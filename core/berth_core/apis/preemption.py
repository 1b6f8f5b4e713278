"""What a preemption stores on its preemptor, and which pods the operator preempts for.

A pod's owner can write these annotations too. So the node's taint says what is under way, and the list of victims only
narrows a search that still keeps to lower priorities.
"""

from collections.abc import Callable, Iterable

from berth_core.ledger.samples import Sample
from berth_core.numa import requests, shape
from berth_core.numa.machine import Policy
from berth_core.objects.nodes import Node
from berth_core.objects.pods import Pod
from berth_core.scheduling import fit

VICTIMS = "berth.dev/preemption-victims"
"""The victims' UIDs, with commas between. It is written before any is evicted, and no other pod may then follow."""
IN_VAIN = "berth.dev/preemption-in-vain"
"""The node on which the pod did not take the room freed for it. The operator preempts for it no more."""
CHOOSER = "berth.dev/preemption-chooser"
"""Who picks the pod's victims. The extender writes `ASKED`, and the operator answers `OPERATOR` or `SCHEDULER`."""
ASKED, OPERATOR, SCHEDULER = "Asked", "Operator", "Scheduler"


def victims_of(pod: Pod) -> set[str]:
    return set(filter(None, pod.annotations.get(VICTIMS, "").split(",")))


def is_by_zone(pod: Pod, samples: Iterable[Sample], node_named: Callable[[str], Node | None]) -> bool:
    """Whether the operator picks the pod's victims, and not kube-scheduler.

    It does if the pod could go to a node whose kubelet would align it, and whose agent says which pod occupies what.
    """
    wanted = shape.of(pod.spec)
    if not wanted.needs_alignment or pod.spec.has_resource_claims or IN_VAIN in pod.annotations:
        return False
    for sample in samples:
        if sample.holdings and sample.machine and sample.machine.layout.policies.topology is not Policy.NONE:
            node = node_named(sample.key)
            if node and fit.eligible(pod.spec, node) and requests.plan(sample.machine.layout, wanted).containers:
                return True
    return False
