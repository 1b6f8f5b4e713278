"""Stores a plan as jobs, and follows them while the operator carries it out."""

import asyncio
import time
from collections.abc import Callable

from berth_cli.following import following
from berth_cli.migration import messages
from berth_core.apis.podmigrationjob import jobs, names, plans
from berth_core.apis.podmigrationjob.plans import DefragPlan, PlanOutcome
from berth_core.errors import BerthError
from berth_core.kube import writes
from berth_core.kube.client import Api, ApiError
from berth_core.kube.resources import MIGRATION_JOBS
from berth_core.objects.records import Document
from berth_core.runtime.informer import Informer

_STOP = f"{names.ABORT}=stopped"
_DELETED = f"{PlanOutcome.INCOMPLETE}: its jobs were deleted"


async def create_jobs(api: Api, plan: DefragPlan, documents: list[Document]) -> None:
    """Create the plan's jobs. If that breaks off, the jobs that exist do nothing, and the operator aborts them."""
    for document in documents:
        try:
            await api.request(*writes.create(MIGRATION_JOBS, document).request())
        except ApiError as error:
            raise BerthError(
                f"cannot create the jobs for pod {plan.pod!r} ({error}): check this user's RBAC"
            ) from error


async def follow(api: Api, made: list[DefragPlan], say: Callable[[str], None]) -> bool:
    """Report until each plan has ended and its moves have finished. True if every waiting pod was placed."""
    informer = Informer(api, MIGRATION_JOBS, jobs.decode, labels=plans.PLAN)
    printed: dict[str, str] = {}
    silence_ends = time.monotonic() + messages.SILENCE
    try:
        async with following(informer) as changes:
            while True:
                found = [[informer.get(name) for name in plan.job_names] for plan in made]
                present = [job for group in found for job in group if job is not None]
                for job in present:
                    if (line := messages.state(job)) != printed.get(job.key, ""):
                        printed[job.key] = line
                        say(f"{job.pod_key} {line}")
                if all(job.final and plans.OUTCOME in job.annotations for job in present):
                    break
                if not printed and time.monotonic() >= silence_ends:
                    say(printed.setdefault("", messages.NO_OPERATOR))
                await changes.wait(None if printed else silence_ends - time.monotonic())
    except asyncio.CancelledError:
        for plan in made:
            say(f"plan {plan.name} goes on: stop it with `kubectl annotate pmj -l {plans.PLAN}={plan.name} {_STOP}`")
        raise
    firsts = [next(filter(None, group), None) for group in found]
    for plan, first in zip(made, firsts, strict=True):
        say(f"plan {plan.name} ended: {first.annotations[plans.OUTCOME] if first else _DELETED}")
    return all(job and plans.outcome_of(job) in (PlanOutcome.PLACED, PlanOutcome.PLACED_ELSEWHERE) for job in firsts)
