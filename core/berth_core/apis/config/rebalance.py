"""The settings under `rebalance` and `consolidation`."""

from typing import Annotated

from pydantic import AfterValidator, Field

from berth_core.apis.config import descheduler
from berth_core.apis.config.common import Section
from berth_core.apis.config.descheduler import SelectorText
from berth_core.apis.config.migration import Duration, Share
from berth_core.objects.records import Document

_DRY_RUN = "With `automatic`, report the plan in events and metrics, but change nothing."


def _policy(document: Document) -> Document:
    descheduler.read(document)
    return document


class RebalanceSettings(Section):
    """Which imbalance Berth mends, and whether it does so unasked."""

    automatic: bool = Field(False, description="Plan and move pods unasked, whenever the cluster is out of balance.")
    dry_run: bool = Field(False, description=_DRY_RUN)
    policy: Annotated[Document, AfterValidator(_policy)] | None = Field(
        None, description="A DeschedulerPolicy. By default: topology spread, required affinities and duplicates."
    )
    settle_seconds: float = Field(
        300, ge=0, description="How long a node that has joined or returned must be Ready before pods go there unasked."
    )
    interval_seconds: float = Field(
        30, gt=0, description="How long changes are gathered before an automatic plan, here and for consolidation."
    )
    max_moves: int = Field(100, ge=1, description="The most jobs that rebalancing has at a time.")
    job_ttl: Duration = Field("30m", alias="jobTTL", description="How long a move may take, here and in consolidation.")


class ConsolidationSettings(Section):
    """Which nodes Berth empties for an autoscaler to delete, how many at a time, and whether it does so unasked."""

    automatic: bool = Field(False, description="Empty and cordon nodes unasked, whenever the rest can take their pods.")
    dry_run: bool = Field(False, description=_DRY_RUN)
    node_selector: SelectorText = Field("", description="Only nodes that match, such as `pool=web`, are emptied.")
    headroom_percent: float = Field(
        10, ge=0, lt=100, description="The share of their CPU and memory that the remaining nodes keep free, in all."
    )
    budget: Share = Field("10%", description="How many nodes are emptied at a time. A percentage is rounded up.")
    consolidate_after: Duration = Field(
        "10m", description="How long no pod must have come to a node or left it before it is emptied unasked."
    )


class BalanceSettings(Section):
    """Both sections, as the operator publishes them, so that the commands plan as it does."""

    rebalance: RebalanceSettings = Field(default_factory=RebalanceSettings)
    consolidation: ConsolidationSettings = Field(default_factory=ConsolidationSettings)
