"""What a smaller choice of nodes gains in speed and loses in packing: `percentageOfNodesToScore` and the shortlist."""

from benchmarks import throughput
from benchmarks.figures import Figure, Run
from benchmarks.support import rig
from berth_core import podspec
from berth_core.numa import admission, shape, topology
from berth_core.numa.admission import Admission
from berth_core.objects.records import Document
from berth_extender import scoring
from tests.support.objects import encoded
from tests.support.scale import fleet

_SCENARIO = throughput.Scenario("12 shapes", fleet.twelve_shapes, queued=600)
_DEFAULT = "the defaults"
_CHOICES: dict[str, Document] = {
    _DEFAULT: {},
    "no shortlist": {"shortlist": False},
    "2% of the nodes": {"percentage_of_nodes_to_score": 2},
    "50% of the nodes": {"percentage_of_nodes_to_score": 50},
}


def measure(run: Run) -> list[Figure]:
    """Each choice is run once."""
    rates, fills = {}, {}
    with rig.bare_cluster() as sandbox, throughput.queued(sandbox, _SCENARIO, run) as pods:
        for name, options in _CHOICES.items():
            bound = throughput.bind(sandbox, pods, sandbox.add_role("extender"), **options)
            rates[name], fills[name] = bound.rate, _mean_fill(bound.pods)
    return [
        Figure(
            measure=f"{what}: {name}", unit=unit, samples=[value], baseline=_DEFAULT, baseline_samples=[of[_DEFAULT]]
        )
        for what, unit, of in (("pods bound", "a second", rates), ("how full a pod leaves its zone", "%", fills))
        for name, value in of.items()
        if name != _DEFAULT
    ]


def _mean_fill(pods: list[Document]) -> float:
    """Replays the bindings on the kubelet model."""
    machines, fills = {}, []
    for pod in pods:
        node = pod["spec"]["nodeName"]
        if node not in machines:
            seeded = fleet.topology(fleet.node_number(node), _SCENARIO.widths[0], _SCENARIO.policy)
            machines[node] = topology.decode(encoded(seeded)).machine
        verdict = admission.admit(machines[node], shape.of(podspec.from_document(pod["spec"])))
        if not isinstance(verdict, Admission):
            raise RuntimeError(f"a pod was bound to {node}, where {verdict.message}")
        machines[node] = verdict.machine
        fills.append(scoring.fit(verdict).fill)
    return sum(fills) / len(fills)
