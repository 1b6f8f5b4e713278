"""The settings under `migration.onDrain`."""

from typing import Annotated

from pydantic import AfterValidator, Field

from berth_core.apis.config.common import Section
from berth_core.objects import selectors

KARPENTER_TAINT, CLUSTER_AUTOSCALER_TAINT = "karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler"
AUTOSCALER_TAINTS = (KARPENTER_TAINT, CLUSTER_AUTOSCALER_TAINT)
"""The taints of a node that a node autoscaler is removing."""
OPT_IN = "berth.dev/move-on-drain"
"""The label, with the value `enabled`, of the namespaces whose pods move for anyone's drain."""


def _taint_key(text: str) -> str:
    if not selectors.is_label_key(text):
        raise ValueError(f"{text!r} is not a taint's key: leave out its value and effect")
    return text


TaintKey = Annotated[str, AfterValidator(_taint_key)]
_UserName = Annotated[str, Field(pattern=r"^[A-Za-z0-9:@/._=+-]+$")]


class OnDrainSettings(Section):
    """Whether Berth surges the pods of a node that another tool drains, and how it recognises such a node."""

    enabled: bool = Field(
        False, description=f"Surge the pods of cordoned and tainted nodes, in namespaces labelled `{OPT_IN}=enabled`."
    )
    max_nodes: int = Field(
        3, ge=0, description="How many cordoned nodes have their pods moved at a time; 0 is unlimited."
    )
    taints: tuple[TaintKey, ...] = Field(
        AUTOSCALER_TAINTS,
        description="The keys of the taints that mark a node as being drained, as a cordon does.",
    )
    autoscaler_accounts: tuple[_UserName, ...] = Field(
        (
            "system:serviceaccount:kube-system:karpenter",
            "system:serviceaccount:karpenter:karpenter",
            "system:serviceaccount:kube-system:cluster-autoscaler",
            "system:serviceaccount:kube-system:cluster-autoscaler-aws-cluster-autoscaler",
        ),
        description="The users whose evictions an admission policy holds until the pod has surged; `[]` holds none.",
    )
    max_hold_seconds: float = Field(600, gt=0, description="The longest that a pod's eviction is held.")
