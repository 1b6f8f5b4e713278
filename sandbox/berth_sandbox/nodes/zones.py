"""What the pods of one simulated node hold in its NUMA zones, by Berth's own model of the kubelet."""

from collections.abc import Container

from berth_core.numa import admission, encoding, holdings, residents, shape
from berth_core.numa.fingerprint import Method
from berth_core.numa.holdings import Holding
from berth_core.numa.refusals import Refusal
from berth_core.objects.pods import Pod
from berth_core.objects.quantity import Amounts
from berth_core.objects.records import Document
from berth_core.podspec import Role
from berth_sandbox.nodes.hardware import Hardware


class Zones:
    """The NUMA zones of one simulated node, and what each of its pods holds in them."""

    def __init__(self, hardware: Hardware, allocatable: Amounts) -> None:
        self.built_from = hardware, allocatable
        self._method = hardware.fingerprint
        self._machine = hardware.machine(allocatable)
        self._held: dict[str, tuple[str, tuple[Holding, ...]]] = {}
        """By UID, each pod's key and holdings."""

    def admit(self, pod: Pod) -> Refusal | None:
        """Allocate the pod, or say why not. A running pod stays, aligned or not. Init containers end at once."""
        verdict = admission.admit(self._machine, shape.of(pod.spec))
        held: tuple[Holding, ...] = ()
        if not isinstance(verdict, Refusal):
            self._machine, held = verdict.settled
        elif not pod.started:
            return verdict
        self._held[pod.uid] = pod.key, held
        return None

    def keep(self, uids: Container[str]) -> None:
        """Free what all other pods hold."""
        for uid in [uid for uid in self._held if uid not in uids]:
            self._machine = holdings.release(self._machine, self._held.pop(uid)[1])

    def document(self, node: str) -> Document:
        covered = [
            key
            for key, held in self._held.values()
            if self._method is Method.ALL or any(each.role is not Role.INIT for each in held)
        ]
        held_by = residents.attributes(self._machine.layout, dict(self._held.values()))
        fingerprinted = covered if self._method else None
        return encoding.encode(node, self._machine, fingerprinted, self._method or Method.ALL, extra=held_by)
