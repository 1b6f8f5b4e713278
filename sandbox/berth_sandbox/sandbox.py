"""A control plane with Berth and simulated nodes: what `berth sandbox`, the demo and the tests run on."""

import http.client
import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from berth_core.apis.config.election import ElectionSettings
from berth_core.apis.config.migration import MigrationSettings
from berth_core.errors import BerthError
from berth_core.objects.records import Document
from berth_sandbox import children, controlplane, manifests, rights
from berth_sandbox.children import Child, Supervisor
from berth_sandbox.controlplane import ControlPlane
from berth_sandbox.nodes import STARTED

BERTH = (sys.executable, "-m", "berth_cli")


@dataclass(frozen=True, kw_only=True)
class Parts:
    """Which components a sandbox runs beside etcd and the API server, and with what settings."""

    crds: bool = True
    controller_manager: bool = True
    scheduler: bool = True
    simulator: bool = True
    operator: bool = True
    extender: bool = True
    """With the second scheduler, `berth`, that calls it."""
    lease: bool = False
    """That scheduler holds a Lease, by which `berth doctor` and `berth explain` see that it runs."""
    settings: Document = field(default_factory=dict)
    """Berth's, as in a `--config` file."""
    flags: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """More command-line flags, by the name of the child."""


class Sandbox:
    """A local cluster with Berth. Use `with Sandbox(...) as sandbox: sandbox.start()`.

    `sandbox[name]` is a child process: etcd, apiserver, controller-manager, scheduler, simulator, operator, extender or
    berth-scheduler.
    """

    def __init__(self, bin_dir: Path, parts: Parts) -> None:
        self.parts = parts
        self.supervisor = Supervisor()
        self.plane = ControlPlane(self.supervisor, bin_dir, parts.flags)
        self.kubeconfig = self.plane.kubeconfig

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.supervisor.close()

    def __getitem__(self, name: str) -> Child:
        return self.supervisor.children[name]

    def start(self) -> None:
        parts, plane = self.parts, self.plane
        plane.start_api_server(service_accounts=parts.controller_manager)
        self._grant_rights()
        # Before the controller manager, whose garbage collector looks for new kinds only every 30 s.
        if parts.crds:
            self.install_crds()
        wanted = (
            (parts.controller_manager, plane.add_controller_manager),
            (parts.scheduler, lambda: plane.add_scheduler("scheduler", {})),
            (parts.simulator, self._add_simulator),
            (parts.operator, lambda: self.add_role("operator")),
            (parts.extender, lambda: self.add_role("extender")),
        )
        started = [add() for chosen, add in wanted if chosen]
        for child in started:
            child.start(wait=False)
        if parts.extender:
            started.append(plane.add_scheduler("berth-scheduler", self.scheduler_configuration(), elect=parts.lease))
            started[-1].start(wait=False)
        for child in started:
            child.wait_ready()

    def check(self) -> None:
        """Raises if a child has exited."""
        for child in self.supervisor.children.values():
            child.check()

    def install_crds(self) -> None:
        if any(manifests.CRDS.glob("*.yaml")):
            self.plane.kubectl("apply", "-f", manifests.CRDS)
            self.plane.kubectl("wait", "--for=condition=Established", "--timeout=120s", "-f", manifests.CRDS)

    def add_role(
        self, role: str, *flags: str, name: str = "", settings: Document | None = None, kubeconfig: Path | None = None
    ) -> Child:
        """`berth ROLE`, not yet started. It takes the place and the port of any child of the same name."""
        name = name or role
        earlier = self.supervisor.children.get(name)
        port = earlier.port if earlier else self.supervisor.reserve_port()
        config = self.supervisor.write(
            f"{name}.json", json.dumps(self.parts.settings if settings is None else settings)
        )
        child = self.supervisor.add(
            name,
            [*BERTH, role, "--port", str(port), "--config", config, *self.parts.flags.get(name, ()), *flags],
            env={"KUBECONFIG": str(kubeconfig or self.plane.kubeconfigs[f"berth-{role}"])},
            ready=_is_ready,
        )
        child.port = port
        return child

    def scheduler_configuration(self) -> Document:
        command = [*BERTH, "scheduler-config", "--extender-url", self["extender"].url, "--output", "json"]
        command += ["--scheduler-name", self.parts.settings.get("schedulerName", "berth")]
        done = subprocess.run(
            command, capture_output=True, text=True, cwd=self.supervisor.folder, env=children.environment()
        )
        if done.returncode:
            raise BerthError(f"berth scheduler-config failed: {' '.join(done.stderr.split())}")
        configuration: Document = json.loads(done.stdout)
        return configuration

    def _grant_rights(self) -> None:
        lease = ElectionSettings.model_validate(self.parts.settings.get("leaderElection", {})).lease_name
        migration = MigrationSettings.model_validate(self.parts.settings.get("migration", {}))
        items = rights.of_the_chart(controlplane.NAMESPACE, lease, migration)
        granted = {"apiVersion": "v1", "kind": "List", "items": items}
        self.plane.kubectl("create", "--validate=false", "-f", "-", stdin=json.dumps(granted))

    def _add_simulator(self) -> Child:
        return self.supervisor.add(
            "simulator",
            [sys.executable, "-m", "berth_sandbox.nodes"],
            env={"KUBECONFIG": str(self.plane.kubeconfigs["simulated-nodes"])},
            ready=lambda child: STARTED in child.output(),
        )


def _is_ready(child: Child) -> bool:
    return controlplane.answers(http.client.HTTPConnection("127.0.0.1", child.port, timeout=5), "/readyz", {})
