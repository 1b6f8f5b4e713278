"""Every reason to keep a pod off a node: the gates' and the kubelet's."""

from collections.abc import Sequence

from berth_core.pods import Pod
from berth_extender.cluster import Gate, Restriction
from berth_extender.judge import MARK, Denial, Judge

HELD = "Reservation"


class Screen:
    def __init__(self, judge: Judge, gates: Sequence[Gate]) -> None:
        self.judge, self.gates = judge, gates

    def restrictions(self, pod: Pod) -> list[Restriction]:
        return [found for gate in self.gates if (found := gate.restriction(pod)) is not None]

    def denials(self, pod: Pod, names: Sequence[str]) -> dict[str, Denial]:
        denied = self.judge.denials(pod, names)
        for restriction in self.restrictions(pod):
            for name in names:
                if (why := restriction.refusal(name)) is not None:
                    denied[name] = Denial(HELD, MARK + why)
        return denied
