"""Every setting. One file serves all roles; each reads its own sections."""

from pydantic import Field

from berth_agent.settings import AgentSettings
from berth_core.lease import ElectionSettings
from berth_core.settings import CommonSettings
from berth_extender.settings import ExtenderSettings
from berth_operator.defrag.settings import DefragSettings
from berth_operator.migration.settings import MigrationSettings
from berth_operator.uniteddeployment.settings import UnitedDeploymentSettings


class Settings(CommonSettings):
    leader_election: ElectionSettings = Field(default_factory=ElectionSettings)
    migration: MigrationSettings = Field(default_factory=MigrationSettings)
    defrag: DefragSettings = Field(default_factory=DefragSettings)
    united_deployment: UnitedDeploymentSettings = Field(default_factory=UnitedDeploymentSettings)
    extender: ExtenderSettings = Field(default_factory=ExtenderSettings)
    agent: AgentSettings = Field(default_factory=AgentSettings)
