"""The extender's settings."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from berth_core.apis.config.common import Port, Section


class TlsSettings(Section):
    """Mutual TLS for the verbs' port. Whoever reaches that port may bind pods, so clients need certificates too."""

    cert_file: Path | None = Field(None, description="The extender's certificate, in PEM.")
    key_file: Path | None = Field(None, description="The key of that certificate, unencrypted.")
    client_ca_file: Path | None = Field(
        None, description="The CA of the clients' certificates. Whoever has one may bind any pod."
    )

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if len({path is None for path in (self.cert_file, self.key_file, self.client_ca_file)}) > 1:
            raise ValueError("give all of --tls-cert-file, --tls-key-file and --client-ca-file, or none")
        return self


class ExtenderSettings(Section):
    """The `extender` section of the settings."""

    scoring: Literal["pack", "spread"] = Field(
        "pack",
        description="Between nodes that align a pod equally well: `pack` fills zones in use and keeps whole zones"
        " free, `spread` takes the emptiest zones.",
    )
    unusable_topology: Literal["refuse", "allow"] = Field(
        "refuse",
        description="What a node with unusable topology data, or too many zones, does with pods that may need"
        " alignment. With `allow` its kubelet may fail them.",
    )
    filter_budget_seconds: float = Field(
        0.5,
        gt=0,
        le=5,
        description="The CPU time after which a filter call judges no further node. If none has passed by then, the"
        " rest are judged in the background and the pod is retried.",
    )
    max_body_bytes: int = Field(256 << 20, gt=0, description="A longer request is refused with status 413.")
    probe_port: Port | None = Field(None, description="A second port, for probes and metrics alone.")
    probe_host: str = Field("0.0.0.0", description="The address of that port; `::` on an IPv6 pod network.")
    tls: TlsSettings = Field(
        default_factory=TlsSettings, description="Needed to serve the verbs on any address but loopback."
    )
