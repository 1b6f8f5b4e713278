"""Runs every check over the facts."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from berth_cli.doctor import claims, evictions, installation, placement, spreads, surges, versions
from berth_cli.doctor.facts import Facts, Finding, Level


class Check(NamedTuple):
    """One check: its function, the facts that it needs, and what to print if it finds nothing."""

    run: Callable[[Facts], Iterator[Finding]]
    reads: str
    """The fields of the facts without which it would mislead."""
    fine: str


CHECKS = {
    "crds": Check(installation.crds, "crds", "the CRDs are installed and up to date"),
    "workloads": Check(installation.workloads, "workloads", "every pod of Berth's is ready"),
    "permissions": Check(installation.permissions, "workloads settings denied", "each role may do what it needs"),
    "settings": Check(installation.restated_defaults, "settings", "no setting has lost its effect in an upgrade"),
    "leader": Check(installation.leader, "settings operator_leases", "an operator leads"),
    "scheduler": Check(
        placement.scheduler, "settings pods scheduler_leases", "the scheduler leads, and no pod is left untried"
    ),
    "version": Check(versions.scheduler, "workloads", "no kube-scheduler of Berth's differs from the cluster"),
    "topologies": Check(placement.topologies, "pods nodes topologies", "every topology is usable and current"),
    "rivals": Check(installation.rivals, "workloads settings operator_leases", "no known rival controller runs"),
    "bypass": Check(placement.bypass, "settings pods topologies", "no pinned pod has bypassed the extender"),
    "claims": Check(claims.under_both_schedulers, "settings pods claims", "no DRA driver serves two schedulers"),
    "admission": Check(placement.refused, "settings pods", "no kubelet has refused a pod"),
    "gates": Check(spreads.gated, "pods", "no pod waits at WorkloadSpread's scheduling gate"),
    "leftovers": Check(installation.leftovers, "pods nodes operator_leases", "no taint or placeholder is abandoned"),
    "surges": Check(surges.left_over, "settings pods operator_leases", "no surge has left a pod behind"),
    "evictions": Check(
        evictions.held, "workloads settings pods operator_leases hold_binding", "no autoscaler is held back for ever"
    ),
}

Report = dict[str, list[Finding]]


def examine(facts: Facts) -> Report:
    """At least one finding for each check."""
    return {name: _findings(check, facts) for name, check in CHECKS.items()}


def has_problem(report: Report) -> bool:
    return any(finding.level is Level.PROBLEM for findings in report.values() for finding in findings)


def summary(report: Report) -> dict[str, int]:
    """How many checks ended at each level. A check counts once, at its worst."""
    worst = Counter(max((each.level for each in found), key=list(Level).index) for found in report.values())
    return {level.value: worst[level] for level in Level}


def _findings(check: Check, facts: Facts) -> list[Finding]:
    if refusal := next((facts.unread[name] for name in check.reads.split() if name in facts.unread), None):
        return [Finding(Level.SKIPPED, f"not checked: {refusal}", "run it as a cluster administrator")]
    return list(check.run(facts)) or [Finding(Level.OK, check.fine)]
