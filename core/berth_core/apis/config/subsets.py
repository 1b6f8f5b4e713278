"""The settings section `subsets`."""

from pydantic import Field

from berth_core.apis.config.common import Section
from berth_core.apis.config.on_drain import TaintKey


class SubsetsSettings(Section):
    """The settings under `subsets`, which apply to UnitedDeployments and WorkloadSpreads alike."""

    notice_taints: tuple[TaintKey, ...] = Field(
        (
            "aws-node-termination-handler/spot-itn",
            "aws-node-termination-handler/asg-lifecycle-termination",
            "aws-node-termination-handler/scheduled-maintenance",
            "cloud.google.com/impending-node-termination",
            "karpenter.sh/disrupted",
        ),
        description="The keys of the taints that say a node is going. Under `Adaptive`, its replicas start elsewhere.",
    )
