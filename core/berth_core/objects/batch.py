"""Batch Jobs: how many pods one still wants, and what one more failed pod would do to it."""

from msgspec import Struct, field

# A container that is told to stop ends by SIGTERM, or by SIGKILL after its grace period.
_EXIT_CODES = (143, 137)
_DEFAULT_BACKOFF_LIMIT = 6


class _ExitCodes(Struct, frozen=True, gc=False):
    operator: str = "In"
    values: tuple[int, ...] = ()


class WireCondition(Struct, frozen=True, gc=False):
    """A condition of a Job, or a pattern for those of its pods."""

    type: str = ""
    status: str = "True"


class _Rule(Struct, frozen=True, rename="camel", gc=False):
    action: str = "Count"
    on_exit_codes: _ExitCodes | None = None
    on_pod_conditions: tuple[WireCondition, ...] | None = None

    def matches(self, exit_code: int) -> bool:
        if (codes := self.on_exit_codes) is not None:
            return (exit_code in codes.values) == (codes.operator == "In")
        return WireCondition("DisruptionTarget") in (self.on_pod_conditions or ())


class _FailurePolicy(Struct, frozen=True, gc=False):
    rules: tuple[_Rule, ...] = ()


class _Uncounted(Struct, gc=False):
    failed: tuple[str, ...] = ()
    succeeded: tuple[str, ...] = ()


class WireJobSpec(Struct, rename="camel", gc=False):
    """The part of a Job's `spec` that no other workload has."""

    parallelism: int | None = None
    completions: int | None = None
    suspend: bool = False
    backoff_limit: int | None = None
    backoff_limit_per_index: int | None = None
    pod_failure_policy: _FailurePolicy = _FailurePolicy()
    pod_replacement_policy: str = ""


class WireStatus(Struct, rename="camel", gc=False):
    """The part of a Job's `status` that no other workload has."""

    active: int = 0
    succeeded: int = 0
    failed: int = 0
    terminating: int = 0
    uncounted_terminated_pods: _Uncounted = field(default_factory=_Uncounted)


class BatchJob(Struct, frozen=True, kw_only=True, gc=False):
    """What decides whether a batch Job survives the loss of a pod: its failure policy and remaining failures."""

    failures_left: int
    """How many more pods may fail before `backoffLimit` ends the Job."""
    failures_per_index: int | None = None
    rules: tuple[_Rule, ...] = ()
    failed: bool = False
    replaces_pods: bool = True
    """False once it has no more work to hand out, or is suspended."""

    def actions(self, *, evicted: bool) -> set[str]:
        """The actions that `podFailurePolicy` may take for a stopped pod.

        Only an `evicted` one is marked as disrupted.
        """
        rules = [rule for rule in self.rules if evicted or rule.on_exit_codes]
        return {next((rule.action for rule in rules if rule.matches(code)), "Count") for code in _EXIT_CODES}


def read(spec: WireJobSpec, status: WireStatus, true_conditions: set[str]) -> tuple[int, BatchJob]:
    """How many pods a Job wants now, and its `BatchJob` record."""
    uncounted = status.uncounted_terminated_pods
    succeeded, wanted = status.succeeded + len(uncounted.succeeded), spec.parallelism or 0
    failed = bool(true_conditions & {"Failed", "FailureTarget"})
    if failed or spec.suspend or true_conditions & {"Complete", "SuccessCriteriaMet"}:
        wanted = 0
    elif spec.completions is not None:
        wanted = max(0, min(wanted, spec.completions - succeeded))
    # In a work queue, the first success means that the pods that are left only finish.
    emptied = spec.completions is None and succeeded > 0
    # Under this policy a terminating pod is counted only once it has ended.
    late = status.terminating if spec.pod_replacement_policy == "Failed" else 0
    limit = _DEFAULT_BACKOFF_LIMIT if spec.backoff_limit is None else spec.backoff_limit
    return min(wanted, status.active) if emptied else wanted, BatchJob(
        failures_left=limit - status.failed - len(uncounted.failed) - late,
        failures_per_index=spec.backoff_limit_per_index,
        rules=spec.pod_failure_policy.rules,
        failed=failed,
        replaces_pods=wanted > 0 and not emptied,
    )
