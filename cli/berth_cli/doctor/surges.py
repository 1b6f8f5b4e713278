"""The check for pods that a surge has detached from their ReplicaSets."""

from collections.abc import Iterator

from berth_cli.doctor.facts import Facts, Finding, Level, some
from berth_core.apis import surge

_BY_HAND = (
    "kubectl -n NAMESPACE patch pod POD --type merge -p"
    f""" '{{"metadata": {{"ownerReferences": null, "labels": {{"{surge.DETACHED}": null}},"""
    f""" "annotations": {{"{surge.SURGE}": null}}}}}}'"""
)


def detached(facts: Facts) -> Iterator[Finding]:
    """No scale-down or rollout removes such a pod, so it must not outlast the operator."""
    found = [
        f"{pod.key} (job {each.job[:253]!r})"
        for pod in facts.pods
        if (each := surge.surge_of(pod)) and not pod.terminating
    ]
    if not found:
        return
    settings = facts.settings
    elected = any(lease.owned(facts.now) for lease in facts.operator_leases)
    if settings.migration.enabled and (elected or (not settings.leader_election.enabled and facts.runs("operator"))):
        fix = "nothing while the job runs; delete the job, and the operator gives the pod back"
        yield Finding(Level.WARNING, f"not owned by their ReplicaSets while they surge: {some(found)}", fix)
    else:
        message = f"no operator will give these pods back to their ReplicaSets: {some(found)}"
        yield Finding(Level.PROBLEM, message, f"start the operator, or: {_BY_HAND}")
