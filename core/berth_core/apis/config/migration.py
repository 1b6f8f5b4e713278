"""The settings under `migration`. They keep the names of Koordinator's MigrationControllerArgs."""

import re
from typing import Annotated, Any, Literal, Self

import msgspec
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from berth_core.apis.config.common import DNS_NAME, Section
from berth_core.apis.config.drain import DrainSettings, ObeyedLimits
from berth_core.apis.config.on_drain import OnDrainSettings
from berth_core.apis.config.reservation import ReservationSettings
from berth_core.apis.podmigrationjob.names import EvictionCheck, EvictPolicy, Mode
from berth_core.objects import durations
from berth_core.objects.records import Document
from berth_core.objects.selectors import LabelSelector


def _duration(value: Any) -> str:
    durations.parse(str(value))
    return str(value)


def _share(value: Any) -> int | str:
    if isinstance(value, bool) or not re.fullmatch(r"[0-9]{1,10}%?", str(value)):
        raise ValueError("write a whole number, or a percentage such as 20%")
    return str(value) if str(value).endswith("%") else int(value)


def _selector(document: Document) -> Document:
    if unknown := sorted(document.keys() - {"matchLabels", "matchExpressions"}):
        raise ValueError(f"use matchLabels or matchExpressions, not {unknown[0]!r}")
    msgspec.convert(document, LabelSelector).text()
    return document


Duration = Annotated[str, BeforeValidator(_duration)]
Selector = Annotated[Document, AfterValidator(_selector)]
Share = Annotated[int | str, BeforeValidator(_share)]
"""A number of pods, or a percentage of a workload's replicas."""
_UNUSED = "Accepted for Koordinator's descheduler, which Berth does not have; no effect."


class PriorityThreshold(Section):
    """The priority from which pods may not move, as a number or by a PriorityClass."""

    value: int | None = Field(None, description="Pods of this priority or above are refused.")
    name: str | None = Field(None, pattern=DNS_NAME, description="A PriorityClass whose value, read at start, is used.")

    @model_validator(mode="after")
    def _one(self) -> Self:
        if self.value is not None and self.name:
            raise ValueError("set value or name, not both")
        return self


class Namespaces(Section):
    """The namespaces whose pods may move."""

    include: tuple[str, ...] = Field((), description="Only pods in these namespaces may move.")
    exclude: tuple[str, ...] = Field((), description="Pods in these namespaces are refused.")

    @model_validator(mode="after")
    def _one(self) -> Self:
        if self.include and self.exclude:
            raise ValueError("set include or exclude, not both")
        return self


class WorkloadLimiter(Section):
    """The token bucket that each workload has for its evictions."""

    duration: Duration = Field("5m", description="The period in which `maxMigrating` tokens come back; 0 is off.")
    max_migrating: Share | None = Field(
        None, description="Evictions per period and workload; by default as `maxMigratingPerWorkload`."
    )
    burst: int = Field(1, ge=0, description="How many evictions may follow each other at once; 0 means 1.")


class NamespaceLimiter(Section):
    """The token bucket that each namespace has for its evictions."""

    duration: Duration = Field("0", description="The period in which `maxMigrating` tokens come back; 0 is off.")
    max_migrating: int | None = Field(
        None, ge=0, description="Evictions per period and namespace; by default `maxMigratingPerNamespace`."
    )
    burst: int = Field(1, ge=0, description="How many evictions may follow each other at once; 0 means 1.")


class ObjectLimiters(Section):
    """The limits on how often pods of one workload or namespace are evicted."""

    workload: WorkloadLimiter = Field(default_factory=WorkloadLimiter)
    namespace: NamespaceLimiter = Field(default_factory=NamespaceLimiter)


class DeleteOptions(Section):
    """The options sent with the eviction of a job that has none."""

    api_version: str | None = Field(None, description="Accepted; no effect.")
    kind: str | None = Field(None, description="Accepted; no effect.")
    grace_period_seconds: int | None = Field(None, ge=0, description="Replaces the pod's own grace period.")
    propagation_policy: Literal["Orphan", "Background", "Foreground"] | None = Field(
        None, description="What becomes of the objects that the pod owns."
    )
    orphan_dependents: bool | None = Field(None, description="The older spelling of `propagationPolicy: Orphan`.")


class ArbitrationArgs(Section):
    """When rounds of arbitration run."""

    enabled: bool = Field(True, description="Accepted; every job is arbitrated.")
    interval: Duration = Field("500ms", description="How long changes are gathered before a round of arbitration.")


class MigrationSettings(Section):
    """Which pods may move, how many at once, and how fast."""

    enabled: bool = Field(True, description="Run the PodMigrationJob controller.")
    api_version: str | None = Field(None, description="Accepted, so that Koordinator's block can be pasted whole.")
    kind: Literal["MigrationControllerArgs"] | None = Field(None, description="Accepted, as `apiVersion` is.")
    dry_run: bool = Field(False, description="Arbitrate jobs and report the verdicts, but reserve and evict nothing.")
    default_job_mode: Mode = Field(Mode.AUTO, description="The mode of a job that names none.")
    default_job_ttl: Duration = Field(
        "5m", alias="defaultJobTTL", description="The TTL of the jobs of a defragmentation plan."
    )
    eviction_policy: EvictPolicy | None = Field(
        None, description="Eviction, Delete or SoftEviction. By default Eviction; if set, no pod's label overrides it."
    )
    default_delete_options: DeleteOptions = Field(default_factory=DeleteOptions)
    evict_qps: float = Field(10, gt=0, alias="evictQPS", description="Evictions per second, over all jobs.")
    evict_burst: int = Field(1, gt=0, description="How many evictions may exceed that rate at once.")
    object_limiters: ObjectLimiters = Field(default_factory=ObjectLimiters)
    pace_failback: bool | None = Field(
        None,
        description="A WorkloadSpread's failback obeys `objectLimiters`. By default, only if you have changed one.",
    )

    max_migrating_globally: int | None = Field(None, ge=0, description="Active jobs in all; unset or 0 is unlimited.")
    max_migrating_per_node: int | None = Field(2, ge=0, description="Active jobs per source node; 0 is unlimited.")
    max_migrating_per_namespace: int | None = Field(
        None, ge=0, description="Active jobs per namespace; unset or 0 is unlimited."
    )
    max_migrating_per_workload: Share | None = Field(
        None, description="Moving pods per workload; by default 1 up to 3 replicas, 2 up to 10, then 10%."
    )
    max_unavailable_per_workload: Share | None = Field(
        None, description="Moving, unready and missing pods per workload; the same default."
    )

    evict_all_bare_pods: bool = Field(False, description="Allow pods that have no owner.")
    evict_failed_bare_pods: bool = Field(False, description="Allow pods that have no owner once they have failed.")
    evict_local_storage_pods: bool = Field(False, description="Allow pods with emptyDir or hostPath volumes.")
    evict_system_critical_pods: bool = Field(False, description="Allow pods of any priority.")
    ignore_pvc_pods: bool = Field(False, description="Refuse pods with a PersistentVolumeClaim.")
    priority_threshold: PriorityThreshold = Field(default_factory=PriorityThreshold)
    label_selector: Selector | None = Field(None, description="Only pods that match this label selector may move.")
    namespaces: Namespaces = Field(default_factory=Namespaces)
    skip_check_expected_replicas: bool = Field(
        False, description="Allow workloads of one replica, and those whose every replica a limit would let move."
    )
    skip_eviction_gates: tuple[EvictionCheck, ...] = Field(
        (), description="The checks (filters and limits) to leave out, by name."
    )

    arbitration_args: ArbitrationArgs = Field(default_factory=ArbitrationArgs)
    max_concurrent_reconciles: int = Field(1, gt=0, description="Jobs worked on at once; Berth uses at least 32.")
    node_fit: bool = Field(False, description=_UNUSED)
    node_selector: str = Field("", description=_UNUSED)
    scheduler_names: tuple[str, ...] = Field(("koord-scheduler",), description=_UNUSED)
    drain: DrainSettings = Field(default_factory=DrainSettings)
    on_drain: OnDrainSettings = Field(default_factory=OnDrainSettings)
    reservation: ReservationSettings = Field(default_factory=ReservationSettings)

    @property
    def holds_evictions(self) -> bool:
        """Whether the chart installs the policy that holds autoscalers' evictions."""
        return self.enabled and self.on_drain.enabled and bool(self.on_drain.autoscaler_accounts)

    @property
    def drain_obeys(self) -> ObeyedLimits:
        """`drain.obey` with no switch left unset: such a one is on if its limit differs from the default."""
        return ObeyedLimits.model_validate(
            self.changed_limits.model_dump() | self.drain.obey.model_dump(exclude_none=True)
        )

    @property
    def changed_limits(self) -> ObeyedLimits:
        """Which of the limits that have a default the administrator has set to another value."""
        changed = {
            "max_migrating_per_node": self.max_migrating_per_node != _DEFAULTS.max_migrating_per_node,
            "max_migrating_per_workload": self.max_migrating_per_workload is not None,
            "max_unavailable_per_job": self.max_unavailable_per_workload is not None,
            "workload_limiter": _bucket(self.object_limiters.workload) != _bucket(_DEFAULTS.object_limiters.workload),
            "evict_qps": (self.evict_qps, self.evict_burst) != (_DEFAULTS.evict_qps, _DEFAULTS.evict_burst),
        }
        return ObeyedLimits.model_validate(changed)

    @property
    def paces_failback(self) -> bool:
        """`paceFailback`, or if that is unset, whether an object limiter differs from the default."""
        return self.changed_limiters if self.pace_failback is None else self.pace_failback

    @property
    def changed_limiters(self) -> bool:
        """Whether an object limiter differs from the default."""
        given, default = self.object_limiters, _DEFAULTS.object_limiters
        return any(_bucket(a) != _bucket(b) for (_, a), (_, b) in zip(given, default, strict=True))

    def spelled_out(self) -> Self:
        """The same settings, with a value for `paceFailback` and for each switch under `drain.obey`."""
        drain = self.drain.model_copy(update={"obey": self.drain_obeys})
        return self.model_copy(update={"drain": drain, "pace_failback": self.paces_failback})


_DEFAULTS = MigrationSettings()


def _bucket(limiter: WorkloadLimiter | NamespaceLimiter) -> tuple[float, int | str | None, int]:
    """The limiter's values in a form that compares equal however they are spelled: `5m0s` is `5m`."""
    return durations.parse(limiter.duration), limiter.max_migrating, limiter.burst or 1
