"""Assembles the extender and runs it."""

import asyncio
from collections.abc import Callable, Sequence
from typing import NoReturn

from berth_core.apis.config.extender import ExtenderSettings
from berth_core.apis.config.preemption import PreemptionSettings
from berth_core.apis.config.settings import Settings
from berth_core.kube.client import Api
from berth_core.kube.dispatcher import Dispatcher
from berth_core.runtime import health, process, serving
from berth_extender import app, metrics
from berth_extender.bind import Binder
from berth_extender.cycle_state import CycleState
from berth_extender.filters.chain import FilterChain
from berth_extender.filters.numa_filter import NumaFilter
from berth_extender.filters.pod_level_filter import PodLevelFilter
from berth_extender.filters.reservation_filter import ReservationFilter
from berth_extender.filters.taint_filter import TemporaryTaintFilter
from berth_extender.handle import FilterPlugin, Handle
from berth_extender.nominator import Nominator
from berth_extender.preemption import Preemptor
from berth_extender.verbs import Verbs

DEFAULT_PORT = 8888
_DRAIN_SECONDS = 2.0
PluginFactory = Callable[[Handle], FilterPlugin]
PLUGINS: tuple[PluginFactory, ...] = (PodLevelFilter, TemporaryTaintFilter, ReservationFilter)
"""Where two refuse a node, the later one's message is given."""


class Extender:
    """The extender's parts, wired together. `app` serves no verb until `run` has built the ledger."""

    def __init__(
        self,
        cluster: Handle,
        settings: ExtenderSettings,
        plugins: Sequence[PluginFactory] = PLUGINS,
        preemption: PreemptionSettings | None = None,
    ) -> None:
        self.ready = False
        self.watchdog = health.Watchdog()
        self.samples = cluster.topologies
        self.ledger = cluster.ledger
        self._cluster = cluster
        numa = NumaFilter(self.ledger, refuse_unusable=settings.unusable_topology == "refuse")
        filters = FilterChain(numa, [build(cluster) for build in plugins])
        self._binder, self._nominator = Binder(cluster, self.ledger, filters), Nominator(cluster, self.ledger, filters)
        preemptor = Preemptor(cluster, filters, preemption)
        verbs = Verbs(cluster, filters, self._binder, self._nominator, preemptor, CycleState(self.ledger), settings)
        self.app = app.create_app(verbs, lambda: self.ready, self.watchdog.problem, settings.max_body_bytes)

    async def run(self) -> NoReturn:
        await self._cluster.synced()
        self.ledger.follow(self._cluster.pods, self.samples, self._cluster.nodes)
        metrics.export(self.ledger, self.samples)
        process.freeze_gc()
        self.ready = True
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._binder.audit())
            tasks.create_task(self._nominator.run())
        raise AssertionError("the tasks end only by cancellation")


async def run(api: Api, common: Settings) -> None:
    """Run until cancelled."""
    settings = common.extender
    options = app.server_options(common.host, settings.tls)
    listener = serving.listen(common.host, DEFAULT_PORT if common.port is None else common.port)
    probes = None
    if settings.probe_port is not None:
        probes = serving.listen(settings.probe_host, settings.probe_port, flag="--probe-port")
    dispatcher = Dispatcher(api)
    namespace = common.namespace or api.credentials.own_namespace
    cluster = Handle(api, dispatcher, namespace=namespace, scheduler_name=common.scheduler_name)
    extender = Extender(cluster, settings, preemption=common.preemption)
    try:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(extender.watchdog.run())
            tasks.create_task(serving.serve(extender.app, listener, **options))
            if probes is not None:
                tasks.create_task(serving.serve_probes(lambda: extender.ready, extender.watchdog.problem, probes))
            tasks.create_task(cluster.run())
            tasks.create_task(extender.run())
    finally:
        await dispatcher.close(_DRAIN_SECONDS)
