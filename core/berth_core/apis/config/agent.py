"""The agent's settings."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from berth_core.apis.config.common import DNS_NAME, Section


class AgentSettings(Section):
    """Where the agent finds the kubelet and its files, and how often it looks."""

    node_name: str | None = Field(
        None, pattern=DNS_NAME, description="The Node that the agent runs on; by default NODE_NAME, else the host name."
    )
    kubelet_root: Path = Field(
        Path("/var/lib/kubelet"), description="The kubelet's root directory, which contains its checkpoint files."
    )
    pod_resources_socket: Path | None = Field(
        None, description="The kubelet's podresources socket; by default pod-resources/kubelet.sock in its root."
    )
    kubelet_url: str | None = Field(
        None,
        pattern=r"^https://[-\w.:\[\]]+$",
        description="Where to ask the kubelet for its /configz; by default its Node's InternalIP and port.",
    )
    verify_kubelet: bool = Field(
        True, description="Check the kubelet's certificate. If false, the kubelet is asked without any credentials."
    )
    kubelet_certificate: Path | None = Field(
        None,
        description="A certificate that the kubelet has signed itself; by default pki/kubelet.crt in its root, if any.",
    )
    kubelet_config: Path | None = Field(
        None, description="The file that the kubelet's --config names, for a kubelet that cannot be asked."
    )
    kubelet_config_dir: Path | None = Field(
        None, description="The folder of drop-in files that the kubelet's --config-dir names, if any."
    )
    topology_manager_policy: Literal["none", "best-effort", "restricted", "single-numa-node"] | None = Field(
        None, description="The policy to publish, whatever the kubelet or its files say."
    )
    topology_manager_scope: Literal["container", "pod"] | None = Field(
        None, description="The scope to publish, whatever the kubelet or its files say."
    )
    sysfs: Path = Field(Path("/sys"), description="Where the host's sysfs is mounted.")
    poll_seconds: float = Field(0.25, ge=0.05, le=60, description="How often to ask the kubelet what pods occupy.")
    repair_seconds: float = Field(
        15, ge=0.1, description="How often to read the published object back, to undo an edit or a deletion."
    )
