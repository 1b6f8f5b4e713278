"""The life of one operator replica: synced stores and probes in each, and controllers in the leader alone."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from berth_core.apis.config.settings import Settings
from berth_core.kube import published
from berth_core.kube.client import connect
from berth_core.kube.dispatcher import Dispatcher
from berth_core.runtime import health, process, serving
from berth_core.runtime.lease import Lease
from berth_operator.framework.locks import LockSweeper
from berth_operator.framework.manager import Manager
from berth_operator.framework.publisher import SettingsPublisher

DEFAULT_PORT = 8080
_DRAIN_SECONDS = 1.0  # a standby must lead within 3 s of SIGTERM, and redoes what is left


async def run(
    settings: Settings,
    kubeconfig: Path | None,
    set_up: Callable[[Manager, Settings], None],
    synced: Callable[[Manager], None],
) -> None:
    """Run until cancelled, then drain the writes and release the Lease.

    `set_up` builds the controllers, and `synced` is called once their stores are filled.
    """
    async with connect(settings.context, kubeconfig) as api:
        listener = serving.listen(settings.host, DEFAULT_PORT if settings.port is None else settings.port)
        namespace = settings.namespace or api.credentials.own_namespace
        lease = Lease(api, namespace, settings.leader_election)
        dispatcher = Dispatcher(api, may_write=lease.owned)
        manager = Manager(api, dispatcher, namespace=namespace, scheduler_name=settings.scheduler_name)
        if settings.migration.enabled:
            settings = settings.model_copy(update={"migration": await published.resolve(api, settings.migration)})
        SettingsPublisher(manager, settings)
        manager.shared(LockSweeper)  # also with every feature off, for the locks that they left
        set_up(manager, settings)
        watchdog = health.Watchdog()
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(watchdog.run())
                tasks.create_task(serving.serve_probes(manager.ready, watchdog.problem, listener))
                tasks.create_task(manager.run())
                await manager.synced()
                process.freeze_gc()
                synced(manager)
                await lease.acquire()
                tasks.create_task(lease.keep_in_thread(watchdog.stalled_for))
                # The last leader's final writes may not have reached kopf's watches yet.
                served = (store for store in manager.custom_resources.values() if store.served)
                await asyncio.gather(*(store.lister.list_until_done() for store in served))
                await manager.lead()
        finally:
            await dispatcher.close(_DRAIN_SECONDS)
            await lease.release()
