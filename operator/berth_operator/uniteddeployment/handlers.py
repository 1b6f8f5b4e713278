"""Where UnitedDeployments enter the operator: kopf's handler, and the controller that it leads to."""

from typing import Any

import kopf

from berth_core.apis.config.settings import Settings
from berth_core.kube.resources import UNITED_DEPLOYMENTS
from berth_operator.framework import handling
from berth_operator.framework.manager import Manager
from berth_operator.subsets.controller import ClusterFacts
from berth_operator.uniteddeployment.controller import UnitedDeploymentController


@kopf.on.event(handling.if_watched(UNITED_DEPLOYMENTS), group=UNITED_DEPLOYMENTS.group)
async def united_deployment_changed(*, event: kopf.RawEvent, memo: Any, **_: Any) -> None:
    """Store a UnitedDeployment, for `UnitedDeploymentController.reconcile`."""
    handling.store(UNITED_DEPLOYMENTS, event, memo)


def set_up(manager: Manager, settings: Settings) -> None:
    if settings.united_deployment.enabled:
        manager.shared(ClusterFacts).configure(settings)
        UnitedDeploymentController(manager, settings.united_deployment)
