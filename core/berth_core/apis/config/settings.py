"""Every setting. One file serves all roles; each reads its own sections."""

from pydantic import Field

from berth_core.apis.config.agent import AgentSettings
from berth_core.apis.config.common import CommonSettings
from berth_core.apis.config.defrag import DefragSettings
from berth_core.apis.config.election import ElectionSettings
from berth_core.apis.config.extender import ExtenderSettings
from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.config.preemption import PreemptionSettings
from berth_core.apis.config.rebalance import BalanceSettings, ConsolidationSettings, RebalanceSettings
from berth_core.apis.config.subsets import SubsetsSettings
from berth_core.apis.config.uniteddeployment import UnitedDeploymentSettings
from berth_core.apis.config.workloadspread import WorkloadSpreadSettings


class Settings(CommonSettings):
    """The whole settings file."""

    leader_election: ElectionSettings = Field(default_factory=ElectionSettings)
    migration: MigrationSettings = Field(default_factory=MigrationSettings)
    defrag: DefragSettings = Field(default_factory=DefragSettings)
    rebalance: RebalanceSettings = Field(default_factory=RebalanceSettings)
    consolidation: ConsolidationSettings = Field(default_factory=ConsolidationSettings)
    preemption: PreemptionSettings = Field(default_factory=PreemptionSettings)
    subsets: SubsetsSettings = Field(default_factory=SubsetsSettings)
    united_deployment: UnitedDeploymentSettings = Field(default_factory=UnitedDeploymentSettings)
    workload_spread: WorkloadSpreadSettings = Field(default_factory=WorkloadSpreadSettings)
    extender: ExtenderSettings = Field(default_factory=ExtenderSettings)
    agent: AgentSettings = Field(default_factory=AgentSettings)

    @property
    def balance(self) -> BalanceSettings:
        return BalanceSettings(rebalance=self.rebalance, consolidation=self.consolidation)

    @property
    def spreads(self) -> bool:
        """Whether the WorkloadSpread controller runs.

        By default it follows UnitedDeployment's, which is off beside OpenKruise.
        """
        own = self.workload_spread.enabled
        return self.united_deployment.enabled if own is None else own
