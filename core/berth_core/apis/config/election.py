"""The settings under `leaderElection`."""

from typing import Self

from pydantic import Field, model_validator

from berth_core.apis.config.common import DNS_NAME, Section


class ElectionSettings(Section):
    """Whether the operator's replicas elect a leader, on which Lease, and how quickly."""

    enabled: bool = Field(True, description="Switch off only where a single operator can ever run.")
    lease_name: str = Field("berth-operator", pattern=DNS_NAME, description="The Lease, in Berth's namespace.")
    lease_seconds: float = Field(15, gt=0, description="How long a standby waits for a silent leader.")
    renew_deadline_seconds: float = Field(10, gt=0, description="A leader that cannot renew for this long exits.")
    retry_seconds: float = Field(2, gt=0, description="The time between renewals; a standby looks twice as often.")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not self.retry_seconds < self.renew_deadline_seconds < self.lease_seconds:
            raise ValueError("keep retrySeconds < renewDeadlineSeconds < leaseSeconds")
        return self
