"""The settings under `migration.onDrain`."""

from typing import Annotated

from pydantic import AfterValidator, Field

from berth_core.apis.config.common import Section
from berth_core.objects import selectors

AUTOSCALER_TAINTS = ("karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler")
"""The taints of a node that a node autoscaler is removing."""
OPT_IN = "berth.dev/move-on-drain"
"""The label, with the value `enabled`, of the namespaces whose pods move for anyone's drain."""


def _taint_key(text: str) -> str:
    if not selectors.is_label_key(text):
        raise ValueError(f"{text!r} is not a taint's key: leave out its value and effect")
    return text


TaintKey = Annotated[str, AfterValidator(_taint_key)]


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
