"""Metrics of the ledger. Most are read off it at each scrape."""

import logging
import time
from collections.abc import Iterator
from functools import partial

from prometheus_client import Counter, Gauge

from berth_core.ledger.assumed_pods import AssumedPod
from berth_core.ledger.ledger import Ledger
from berth_core.ledger.samples import Sample
from berth_core.numa.topology import Problem
from berth_core.runtime.store import Store

log = logging.getLogger(__name__)
ASSUMED_PODS = Gauge(
    "berth_extender_ledger_charges", "Pods that are bound or being bound, and not yet in topology data."
)
OLDEST_ASSUMED = Gauge("berth_extender_oldest_charge_seconds", "How long the oldest assumed pod has waited for data.")
TOPOLOGIES = Gauge("berth_extender_topologies", "Nodes with topology data.")
AGE = Gauge("berth_extender_topology_age_seconds", "Time since the least recently written topology was written.")
UNUSABLE = Gauge("berth_extender_unusable_topologies", "Nodes whose topology data is unusable.", ["problem"])
MISMATCHED = Gauge("berth_extender_mismatched_topologies", "Nodes whose fingerprint matches no known set of pods.")
MISMATCHES = Counter(
    "berth_extender_fingerprint_mismatches_total", "Topology updates whose fingerprint matched no known set of pods."
)


def export(ledger: Ledger, samples: Store[Sample]) -> None:
    """Call it once the ledger follows the store, so that it hears of each sample first."""

    def assumed_pods() -> Iterator[AssumedPod]:
        return (
            tracked
            for node_state in ledger.nodes.values()
            if node_state.tracked_pods
            for tracked in node_state.assumed_pods
        )

    def age(moments: Iterator[float]) -> float:
        now = time.time()
        return now - min(now, min(filter(None, moments), default=now))

    def unusable(problem: Problem) -> int:
        return sum(sample.problem is problem for sample in samples.values())

    def mismatched(sample: Sample) -> bool:
        return bool(sample.fingerprint and sample.machine) and not ledger.nodes[sample.key].matched

    def changed(old: Sample | None, new: Sample | None) -> None:
        if new is not None and mismatched(new):
            MISMATCHES.inc()
        if new is not None and new.problem and (old is None or old.problem is not new.problem):
            log.warning("the topology of node %r is unusable: %s", new.key, new.detail)

    ASSUMED_PODS.set_function(lambda: sum(1 for _ in assumed_pods()))
    OLDEST_ASSUMED.set_function(lambda: age(tracked.since for tracked in assumed_pods()))
    TOPOLOGIES.set_function(samples.__len__)
    AGE.set_function(lambda: age(sample.written for sample in samples.values()))
    MISMATCHED.set_function(lambda: sum(map(mismatched, samples.values())))
    for problem in Problem:
        UNUSABLE.labels(problem).set_function(partial(unusable, problem))
    samples.subscribe(changed, replay=True)
