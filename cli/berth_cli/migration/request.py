"""What one `berth drain` asks for, and the two ways to answer: foresee it, or carry it out."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from berth_cli.migration import forecast, job_requests, messages, scope, waves
from berth_cli.migration.emptying import DrainRun
from berth_cli.migration.forecast import DryRunReport, EarlierWaves
from berth_cli.migration.job_requests import MoveOptions
from berth_cli.migration.progress import DrainProgress
from berth_cli.migration.scope import DrainScope
from berth_cli.migration.shortages import WorkloadWatch
from berth_cli.migration.wave_marks import WaveStep
from berth_cli.migration.waves import Forecaster, NodePool, Wave, WaveOptions, WaveRunner
from berth_cli.options import Output
from berth_core.apis.config.migration import MigrationSettings
from berth_core.kube import published
from berth_core.kube.client import Api
from berth_core.objects.pods import Pod


@dataclass(frozen=True, slots=True, kw_only=True)
class DrainRequest:
    """The command's arguments, checked. Both methods print their result, and return whether it is a success."""

    names: Sequence[str]
    selector: str
    which_pods: DrainScope
    """The scope, but for its nodes."""
    options: MoveOptions
    timeout: float
    patience: float
    waves: WaveOptions | None
    settings: MigrationSettings | None
    """What a dry run tries instead of the operator's settings."""
    output: Output

    async def foresee(self, api: Api, *, ask_server: bool) -> bool:
        pool, covered = await self._resolve(api)
        if ask_server:
            for node in covered.nodes:
                await scope.cordon(api, node, dry_run=True)
            for pod in await covered.read_pods(api):
                if not covered.spares(pod):
                    await job_requests.create(api, self.options, pod, dry_run=True)
        # With no program no node is given back, so in the end the other nodes must take every pod.
        if pool is not None and pool.options.program:
            return await self._foresee_waves(api, pool)
        found = await self._forecast(api, covered, self.options)
        if self.output is Output.TEXT:
            for line in (f"would cordon {messages.nodes(covered.nodes)}", *found.lines()):
                messages.say(line)
        else:
            self.output.echo({"nodes": list(covered.nodes)} | found.document())
        return found.succeeds

    async def carry_out(self, api: Api) -> bool:
        pool, covered = await self._resolve(api)
        progress, succeeded = DrainProgress(stderr=self.output is not Output.TEXT), False
        sample = await replace(covered, nodes=covered.nodes[:1]).read_pods(api)
        namespace = next((pod.namespace for pod in sample if not covered.spares(pod)), api.credentials.namespace)
        await job_requests.require_operator(api, namespace, progress.say, instead="kubectl drain")
        claim = contextlib.nullcontext() if pool is None else pool.claimed(self.names, self.selector)
        async with claim, WorkloadWatch.running(api) as workloads:
            run = DrainRun(
                api=api,
                progress=progress,
                workloads=workloads,
                own_namespace=(await published.discover(api)).namespace,
                timeout=self.timeout,
                patience=self.patience,
            )
            try:
                if pool is None:
                    await run.empty(covered, self.options)
                    succeeded = all(run.drained.values()) and not run.lost
                else:
                    runner = WaveRunner(pool, run, to_stderr=self.output is not Output.TEXT)
                    succeeded = await runner.run(self.options, self._sizer(api))
            finally:
                run.summarise()
                if pool is not None and not succeeded:
                    progress.say("the run has stopped: the same command resumes it")
                elif not all(run.drained.values()):
                    stop = f"kubectl uncordon {' '.join(covered.nodes)}"
                    progress.say(f"nothing is uncordoned: run the command again to go on, or `{stop}` to stop")
                if self.output is not Output.TEXT:
                    self.output.echo(run.document(succeeded=succeeded))
        return succeeded

    async def _resolve(self, api: Api) -> tuple[NodePool | None, DrainScope]:
        """The pool of a drain in waves, and the nodes that are left to drain."""
        if self.waves is None:
            return None, await scope.resolve(api, self.names, self.selector, self.which_pods)
        pool = await NodePool.read(api, self.names, self.selector, self.which_pods, self.waves)
        for note in pool.notes:
            messages.say(note, stderr=self.output is not Output.TEXT)
        return pool, replace(pool.covered, nodes=pool.to_drain)

    def _sizer(self, api: Api, earlier: EarlierWaves | None = None) -> Forecaster:
        """The forecast by which waves are sized. A smaller wave is better than one that needs patience to run out."""
        return functools.partial(replace(self, patience=0)._forecast, api, earlier=earlier)

    async def _forecast(
        self, api: Api, covered: DrainScope, options: MoveOptions, earlier: EarlierWaves | None = None
    ) -> DryRunReport:
        return await forecast.predict(
            api,
            await _victims(api, covered, earlier),
            options,
            self.settings,
            covered.nodes,
            patience_ends=bool(self.patience),
            awaits_deletion=not covered.skip_wait,
            earlier=earlier,
        )

    async def _forecast_waves(self, api: Api, pool: NodePool) -> list[tuple[Wave, DryRunReport]]:
        """Each wave, sized and forecast on the cluster as those before it would leave it."""
        earlier, found, left = EarlierWaves(), [], pool.to_drain
        most, done = pool.wave_size, pool.at(WaveStep.PATCHED)
        while left:
            # A node that the run has yet to reach is left as it is found, cordoned or not.
            earlier.given_back |= {name for name in done if (mark := pool.marks[name]).begun and not mark.kept_cordoned}
            wave = await waves.next_wave(left, most, pool, self.options, self._sizer(api, earlier))
            found.append((wave, report := await self._forecast(api, wave.covered, wave.options, earlier)))
            earlier.add(await _victims(api, wave.covered, earlier), report)
            done, left = list(wave.covered.nodes), left[len(wave.covered.nodes) :]
        return found

    async def _foresee_waves(self, api: Api, pool: NodePool) -> bool:
        found = await self._forecast_waves(api, pool)
        succeeds = all(report.succeeds for _, report in found)
        if self.output is not Output.TEXT:
            listed = [{"nodes": list(wave.covered.nodes)} | report.document() for wave, report in found]
            self.output.echo({"nodes": pool.to_drain, "wouldSucceed": succeeds, "waves": listed})
            return succeeds
        for number, (wave, report) in enumerate(found, 1):
            nodes = messages.nodes(wave.covered.nodes) + wave.why_smaller
            messages.say(f"wave {number} would empty {nodes}, and run {pool.options.program} for each:")
            for line in report.lines(of_wave=True):
                messages.say(f"  {line}")
        messages.say("each wave is foreseen after the moves of those before it, and is planned again when it begins")
        messages.say(f"the run {forecast.verdict([report for _, report in found])}; nothing was changed")
        return succeeds


async def _victims(api: Api, covered: DrainScope, earlier: EarlierWaves | None) -> list[Pod]:
    own = [pod for pod in await covered.read_pods(api) if not covered.is_overdue(pod)]
    return [*own, *(earlier.on(covered.nodes) if earlier else ())]
