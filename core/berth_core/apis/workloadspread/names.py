"""The gate, labels and annotations. Users' manifests and their pods carry them, so none may change."""

from enum import StrEnum

from berth_core.objects.pods import Pod

GATE = "berth.dev/spread"
"""The scheduling gate. With the value `enabled`, also the label of a namespace whose pods the chart's policy gates."""
SUBSET = "berth.dev/subset"
MATCHED = "apps.kruise.io/matched-workloadspread"
"""JSON with the `name` of a pod's WorkloadSpread and its `subset`."""
RELEASED = "berth.dev/released"
"""How a pod's gate was lifted: a `Release`."""
REFUSAL = "berth.dev/spread-refusal"
"""On a pod that was released as `Refused`: the spread's generation, a colon, and the reason."""
UNTRACKED = "berth.dev/untracked"
"""On a Job's stuck pod, from when its tracking finalizer is taken off until it is deleted or gets that back."""
DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"

# On a PodMigrationJob of a failback: a label with the spread's UID, and three annotations.
FAILBACK_OF = "berth.dev/failback-of"
FAILBACK_SPREAD = "berth.dev/failback-spread"
FAILBACK_TO = "berth.dev/failback-to"
FAILBACK_STEP = "berth.dev/failback-step"
DEPARTURE_OF = "berth.dev/departure-of"
"""The label with a spread's UID, on a PodMigrationJob that it has made for a pod on a node that is going or lost."""


class Release(StrEnum):
    """How a pod left the gate. The values are also metric labels."""

    PLACED = "Placed"
    VOLUME = "Volume"
    """Placed where its volume is, so it never fails over."""
    FULL = "Full"
    """No subset had room. This and those below leave the pod's spec as it was."""
    REFUSED = "Refused"
    """Its subset's changes were refused."""
    UNCLAIMED = "Unclaimed"


def is_gated(pod: Pod) -> bool:
    return GATE in pod.gates and not pod.terminating
