"""The settings under `migration.drain`: how a drain differs from a background move."""

from pydantic import Field

from berth_core.apis.config.common import Section

_IF_CHANGED = "By default, only if you have changed its value."


class ObeyedLimits(Section):
    """Which of the limits whose defaults suit background moves a drain obeys. It obeys all other limits."""

    max_migrating_per_node: bool | None = Field(None, description=f"A drain obeys `maxMigratingPerNode`. {_IF_CHANGED}")
    max_migrating_per_workload: bool | None = Field(
        None, description=f"A drain obeys `maxMigratingPerWorkload`. {_IF_CHANGED}"
    )
    max_unavailable_per_job: bool | None = Field(
        None, description=f"A drain obeys `maxUnavailablePerWorkload` for batch Jobs too. {_IF_CHANGED}"
    )
    workload_limiter: bool | None = Field(None, description=f"A drain obeys `objectLimiters.workload`. {_IF_CHANGED}")
    evict_qps: bool | None = Field(
        None, alias="evictQPS", description=f"A drain obeys the rate of `evictQPS` and `evictBurst`. {_IF_CHANGED}"
    )


class DrainSettings(Section):
    """The limits that a drain obeys, and the pods that it may move although the filters refuse them to other jobs."""

    obey: ObeyedLimits = Field(default_factory=ObeyedLimits)
    evict_system_critical_pods: bool = Field(True, description="A drain may move system-critical pods.")
    evict_host_path_pods: bool = Field(True, description="A drain may move pods with hostPath volumes.")
    evict_small_workloads: bool = Field(
        True, description="A drain may move pods of a workload whose every replica a limit would let go at once."
    )
    allow_delete_empty_dir_data: bool = Field(
        True, description="`--delete-emptydir-data` lets a pod with an emptyDir move, in a drain or any other job."
    )
    allow_force_bare_pods: bool = Field(
        True, description="`--force` lets a pod with no owner move, in a drain or any other job."
    )
    allow_force_single_replicas: bool = Field(
        True, description="`--force` lets an only replica move without a surge, in a drain or any other job."
    )
