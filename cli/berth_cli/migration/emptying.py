"""One drain from its cordon to its summary. `berth drain` runs one, or one for each wave."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from berth_cli.following import following
from berth_cli.migration import messages, scope
from berth_cli.migration.drain import Drain
from berth_cli.migration.drain_jobs import DrainJobs
from berth_cli.migration.job_requests import MoveOptions
from berth_cli.migration.patience import PatienceClock
from berth_cli.migration.progress import DrainProgress, PodProgress, Row
from berth_cli.migration.scope import DrainScope
from berth_cli.migration.shortages import WorkloadWatch
from berth_core.apis.podmigrationjob import jobs
from berth_core.errors import BerthError
from berth_core.kube.client import Api
from berth_core.kube.reading import read_node
from berth_core.kube.resources import MIGRATION_JOBS
from berth_core.objects.nodes import CONSOLIDATED
from berth_core.objects.records import Document
from berth_core.runtime.informer import Informer

_WITHDRAWAL_SECONDS = 20


@dataclass(slots=True, kw_only=True)
class DrainRun:
    """One run of the command: empties nodes, and gathers what became of them, their pods and their workloads."""

    api: Api
    progress: DrainProgress
    workloads: WorkloadWatch
    own_namespace: str
    timeout: float
    patience: float
    drained: dict[str, bool] = field(default_factory=dict)
    """For each node that the run has begun: whether it is empty."""
    rows: list[Row] = field(default_factory=list)

    @property
    def lost(self) -> list[Row]:
        return [row for row in self.rows if row.state is PodProgress.LOST]

    async def empty(self, covered: DrainScope, options: MoveOptions) -> None:
        """Cordon the nodes, move their pods, and say how each node has ended, also if interrupted."""
        api, progress = self.api, self.progress
        on_the_nodes, all_jobs = covered.informers(api), Informer(api, MIGRATION_JOBS, jobs.decode)
        self.drained |= dict.fromkeys(covered.nodes, False)
        async with following(all_jobs, *on_the_nodes) as changes:
            # All of them before any pod moves, so that none moves to a node that is about to be emptied.
            for name in covered.nodes:
                node = await read_node(api, name)
                if not (cordoned := node is not None and node.cordoned and CONSOLIDATED not in node.annotations):
                    await scope.cordon(api, name)
                progress.say(f"node {name} is {'already ' * cordoned}cordoned")
                if node is not None and node.down:
                    progress.say(f"node {name} is down: its pods are evicted at once, but no kubelet will end them")
            own_jobs, clock = (
                DrainJobs(api, options, all_jobs, self.own_namespace),
                PatienceClock(self.patience, self.timeout),
            )
            work = Drain(
                api, covered, own_jobs, progress, on_the_nodes=on_the_nodes, workloads=self.workloads, clock=clock
            )
            timed_out = False
            try:
                with progress.live():
                    try:
                        timed_out = await work.run(changes, self.timeout)
                    finally:
                        await self._end_jobs(own_jobs, failed=timed_out)
                        work.conclude()
            finally:
                self._report(covered, progress.take_rows())

    def summarise(self) -> None:
        """Say which workloads were short."""
        shortages = self.workloads.shortages()
        for each in shortages:
            lacked, took = messages.count(each.pods, "pod"), f"{max(1.0, each.seconds):.0f} s"
            self.progress.say(f"{each.workload} was short of {lacked} for {took}{', and still is' * each.ongoing}")
        if not shortages and any(row.state is PodProgress.MOVED for row in self.rows):
            self.progress.say("no workload was short")

    def document(self, *, succeeded: bool) -> Document:
        return {
            "drained": succeeded,
            "nodes": [{"name": name, "drained": drained} for name, drained in self.drained.items()],
            "pods": msgspec.to_builtins(self.rows),
            "short": msgspec.to_builtins(self.workloads.shortages()),
        }

    async def _end_jobs(self, own_jobs: DrainJobs, *, failed: bool) -> None:
        try:
            async with asyncio.timeout(_WITHDRAWAL_SECONDS):
                ended, going_on = await own_jobs.end_all(failed=failed)
        except (BerthError, TimeoutError) as error:
            cause = str(error) or "timed out"
            self.progress.say(f"some jobs could not be withdrawn and may still evict ({cause}): see `kubectl get pmj`")
            return
        if ended or going_on:
            self.progress.say(f"jobs withdrawn before their eviction: {ended}; left to finish after it: {going_on}")

    def _report(self, covered: DrainScope, rows: Sequence[Row]) -> None:
        self.rows += rows
        for node in covered.nodes:
            here = {state: [row for row in rows if (row.node, row.state) == (node, state)] for state in PodProgress}
            failed, lost = here[PodProgress.FAILED], here[PodProgress.LOST]
            moved = f"{messages.count(len(here[PodProgress.MOVED]), 'pod')} moved"
            self.drained[node] = not failed
            if failed:
                self.progress.say(f"node {node} is not drained: {moved}, and {len(failed) + len(lost)} did not:")
            elif lost:
                self.progress.say(f"node {node} is empty, but lost {messages.count(len(lost), 'pod')}; {moved}:")
            else:
                self.progress.say(
                    f"node {node} is drained{' of the selected pods' * bool(covered.pod_selector)}: {moved}"
                )
            for row in (*failed, *lost):
                self.progress.say(f"  {row.pod}: {row.message}")
                if row.hint:
                    self.progress.say(f"    to move it: {row.hint}")
