"""The check for the pods of surges, which no ReplicaSet controls."""

from collections.abc import Iterator

from berth_cli.doctor.facts import Facts, Finding, Level, some
from berth_core.apis import surge

_GIVE_BACK = (
    "kubectl -n NAMESPACE patch pod POD --type merge -p"
    f""" '{{"metadata": {{"ownerReferences": null, "labels": {{"{surge.DETACHED}": null}}}}}}'"""
)


def left_over(facts: Facts) -> Iterator[Finding]:
    """No scale-down or rollout removes such a pod, so it must not outlast the operator."""
    if facts.operator_acts:
        return
    pods = [pod for pod in facts.pods if not pod.terminating]
    if extra := [pod.key for pod in pods if surge.surge_of(pod)]:
        message = f"no operator will hand over or delete these replacements, and no rollout will: {some(extra)}"
        yield Finding(Level.PROBLEM, message, "start the operator, or: kubectl -n NAMESPACE delete pod POD")
    if detached := [pod.key for pod in pods if surge.DETACHED in pod.labels]:
        message = f"an earlier release took these pods from their ReplicaSets: {some(detached)}"
        yield Finding(Level.PROBLEM, message, f"start the operator, or: {_GIVE_BACK}")
