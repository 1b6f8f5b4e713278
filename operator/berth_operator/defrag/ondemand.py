"""Planning outside the operator, on one listing of the cluster. Only `apply` writes."""

import asyncio

from berth_core import namespaces, nodes, pods, writes
from berth_core.api import Api, ApiError
from berth_core.errors import BerthError
from berth_core.ledger import samples
from berth_core.resources import DISRUPTION_BUDGETS, MIGRATION_JOBS, NAMESPACES, NODES, PODS, TOPOLOGIES
from berth_operator.defrag.observed import Observed
from berth_operator.defrag.plans import Plan
from berth_operator.defrag.settings import Published
from berth_operator.defrag.survey import Survey
from berth_operator.migration import disruption, jobs, owners, workloads
from berth_operator.migration.reading import listed
from berth_operator.migration.settings import MigrationSettings


async def look(api: Api, settings: Published, migration: MigrationSettings) -> tuple[Observed, Survey]:
    controllers = await asyncio.gather(*(listed(api, each, workloads.decode) for each in owners.WATCHED))
    all_pods = await listed(api, PODS, pods.decode)
    seen = Observed(
        settings.defrag,
        migration,
        pods=all_pods,
        nodes=await listed(api, NODES, nodes.decode),
        jobs=await listed(api, MIGRATION_JOBS, jobs.decode),
        budgets=await listed(api, DISRUPTION_BUDGETS, disruption.decode),
        owners=owners.Owners(api, all_pods, dict(zip(owners.WATCHED, controllers, strict=True))),
        namespace="",  # placeholders matter only to the operator, which carries plans out
    )
    topologies = await listed(api, TOPOLOGIES, samples.decode)
    labelled = await listed(api, NAMESPACES, namespaces.decode)
    return seen, Survey(api, seen, topologies, labelled, scheduler_name=settings.scheduler_name, opted_in_only=False)


async def apply(api: Api, plan: Plan, ttl: str) -> None:
    """If it breaks off, the jobs that exist do nothing, and the operator aborts them."""
    for document in plan.documents(ttl):
        try:
            await api.request(*writes.create(MIGRATION_JOBS, document).request())
        except ApiError as error:
            raise BerthError(
                f"cannot create the jobs for pod {plan.pod!r} ({error}): check this user's RBAC"
            ) from error
