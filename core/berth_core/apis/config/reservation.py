"""The settings under `migration.reservation`."""

from typing import Self

from pydantic import Field, model_validator

from berth_core.apis.config.common import Section
from berth_core.objects.records import Document

_NOBODY = 65535


class ReservationSettings(Section):
    """The placeholder's image, and the times of a hand-over."""

    enabled: bool = Field(
        True,
        description="Hold room for a pod that cannot surge. Switch it off where Berth's scheduler does not run:"
        " `Auto` then evicts such a pod directly, and `ReservationFirst` is refused.",
    )
    image: str = Field(
        "registry.k8s.io/pause:3.10",
        pattern=r"^\S+$",
        description="The placeholder's image. Its entry point must wait for SIGTERM, and work as any user.",
    )
    init_command: tuple[str, ...] = Field(
        ("/pause", "-v"),
        min_length=1,
        description="A command in that image that ends at once with status 0, for the placeholder's init containers.",
    )
    image_pull_secrets: tuple[str, ...] = Field(
        (), description="Secrets in Berth's own namespace with which to pull that image."
    )
    security_context: Document = Field(
        {
            "runAsNonRoot": True,
            "runAsUser": _NOBODY,
            "runAsGroup": _NOBODY,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        description="The placeholder pod's security context, replaced whole. On OpenShift, leave out the two IDs.",
    )
    fence_seconds: float = Field(
        0.5, ge=0, le=60, description="How long the target's taint has to reach every scheduler before room is freed."
    )
    hand_over_seconds: float = Field(
        30, gt=0, le=3600, description="How long a replacement may take to bind before its job fails and frees it."
    )
    replacement_seconds: float = Field(
        120, gt=0, le=86400, description="How long room is held for a replacement to appear once the pod is gone."
    )

    @property
    def why_off(self) -> str:
        """Why no room is held for any pod; empty if room may be held."""
        return "" if self.enabled else "migration.reservation.enabled is false, so no room can be held"

    @model_validator(mode="after")
    def _taint_spreads_in_time(self) -> Self:
        if self.fence_seconds >= self.hand_over_seconds:
            raise ValueError("handOverSeconds must be more than fenceSeconds, which it includes")
        return self
