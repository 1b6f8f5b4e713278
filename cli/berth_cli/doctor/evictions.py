"""The check of the hold on node autoscalers' evictions, which only a running operator ends."""

import re
from collections.abc import Iterator

from berth_cli.doctor.facts import Facts, Finding, Level, some
from berth_core.apis import eviction_hold
from berth_core.apis.podmigrationjob.names import DO_NOT_DISRUPT

_AUTOSCALER_IMAGE = re.compile(r"(^|/)(cluster-autoscaler|karpenter/controller)([:@]|$)")
_UNMARK = f"kubectl annotate pods -A -l {eviction_hold.LABEL}={eviction_hold.SURGING} {DO_NOT_DISRUPT}-"


def held(facts: Facts) -> Iterator[Finding]:
    holds = facts.settings.migration.holds_evictions
    # The settings of an operator that runs outside the cluster are unknown.
    if facts.hold_binding and not (facts.operator_acts and (holds or not facts.own)):
        cause = "the operator's settings do not ask for it" if facts.operator_acts else "no operator leads"
        start = "set migration.onDrain.enabled" if facts.operator_acts else "start the operator"
        yield Finding(
            Level.PROBLEM,
            f"the policy {facts.hold_binding} keeps autoscalers from removing nodes, and {cause}",
            f"{start}, or: kubectl delete validatingadmissionpolicybinding {facts.hold_binding}",
        )
    elif holds and not facts.hold_binding:
        message = f"the policy {eviction_hold.POLICY} is not bound, so autoscalers evict pods before they have surged"
        yield Finding(Level.WARNING, message, "run `helm upgrade`, or apply deploy/kustomize/hold-policy.yaml")
    elif holds:
        yield from _unknown_accounts(facts)
    surging = (pod for pod in facts.pods if pod.labels.get(eviction_hold.LABEL) == eviction_hold.SURGING)
    if not facts.operator_acts and (kept := [pod.key for pod in surging if DO_NOT_DISRUPT in pod.annotations]):
        message = f"no operator will take {DO_NOT_DISRUPT} off {some(kept)}"
        yield Finding(Level.PROBLEM, message, f"start the operator, or: {_UNMARK}")


def _unknown_accounts(facts: Facts) -> Iterator[Finding]:
    """The autoscalers that the policy does not hold. cluster-autoscaler's chart names its account after the release."""
    for each in facts.workloads:
        user = f"system:serviceaccount:{each.namespace}:{each.account}"
        is_autoscaler = each.wanted and any(map(_AUTOSCALER_IMAGE.search, each.images.values()))
        if is_autoscaler and user not in facts.settings.migration.on_drain.autoscaler_accounts:
            message = f"{each} evicts pods before they have surged, as the policy does not know its account"
            yield Finding(Level.WARNING, message, f"add {user} to migration.onDrain.autoscalerAccounts")
