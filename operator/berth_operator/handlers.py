"""kopf's start-up, login and clean-up handlers. With the features' event handlers, they are the whole operator:

    kopf run --all-namespaces --standalone -m berth_operator.handlers

    kopf's watch ─> a feature's `@kopf.on.event` ─> the resource's store ─> a work queue ─> `reconcile(key)`

Pods and nodes stay out of kopf, whose cost for each event is too high for 150,000 of them. To add a feature, give it a
`handlers.py` with a `set_up`, and list that in `FEATURES`.
"""

import asyncio
import logging
import os
import signal
from pathlib import Path
from typing import Any, cast

import aiohttp
import kopf

from berth_core import configuration
from berth_core.apis.config.settings import Settings
from berth_core.errors import BerthError
from berth_core.runtime import logs
from berth_core.runtime.process import explanation
from berth_operator.framework import handling, process
from berth_operator.framework.kopf_session import KopfSession
from berth_operator.framework.manager import Manager
from berth_operator.makeroom import handlers as makeroom
from berth_operator.migration import handlers as migration
from berth_operator.rebalance import handlers as rebalance
from berth_operator.uniteddeployment import handlers as uniteddeployment
from berth_operator.workloadspread import handlers as workloadspread

FEATURES = (uniteddeployment.set_up, workloadspread.set_up, migration.set_up, makeroom.set_up, rebalance.set_up)

# It is intended that kopf skips the resources whose controllers are off.
logging.getLogger("kopf._core.reactor.observation").addFilter(lambda entry: "Unresolved" not in entry.getMessage())


class _NoDiffs(kopf.DiffBaseStorage):
    """Spares kopf a deep copy of each event's object, from which it would work out a diff that no handler asks for."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


@kopf.on.startup(errors=kopf.ErrorsMode.PERMANENT)
async def start(*, settings: kopf.OperatorSettings, memo: Any, **_: Any) -> None:
    """Start the stores, the probes and the election, and with the lead the controllers."""
    _configure(settings)
    own = memo.get("settings") or _settings_from_environment()
    logs.configure(own.log_level, own.log_format)
    memo.synced = asyncio.Event()

    def synced(manager: Manager) -> None:
        memo.manager = manager
        handling.WATCHED.update(manager.custom_resources)
        memo.synced.set()

    memo.process = asyncio.create_task(process.run(own, memo.get("kubeconfig"), _set_up, synced))
    memo.process.add_done_callback(_stop_kopf)


@kopf.on.login()
async def login(*, memo: Any, **_: Any) -> kopf.AiohttpSession:
    """Give kopf its HTTP session. That waits for the first lists, which name a missing CRD or permission plainly."""
    await memo.synced.wait()
    session = cast(aiohttp.ClientSession, KopfSession(memo.manager))
    return kopf.AiohttpSession(server=memo.manager.api.credentials.server, aiohttp_session=session)


@kopf.on.cleanup(errors=kopf.ErrorsMode.PERMANENT)
async def stop(*, memo: Any, **_: Any) -> None:
    """Stop the controllers, drain their writes and release the Lease. If they had failed, the exit code says so."""
    memo.process.remove_done_callback(_stop_kopf)
    memo.process.cancel()
    await asyncio.wait([memo.process])
    if not memo.process.cancelled() and (error := memo.process.exception()):
        raise explanation(error) or error


def _set_up(manager: Manager, settings: Settings) -> None:
    for set_up in FEATURES:
        set_up(manager, settings)


def _settings_from_environment() -> Settings:
    file = os.environ.get("BERTH_CONFIG")
    try:
        return configuration.load(Settings, Path(file) if file else None, {})
    except BerthError as error:
        raise kopf.PermanentError(str(error)) from None


def _stop_kopf(_: asyncio.Task[None]) -> None:
    signal.raise_signal(signal.SIGTERM)  # under `kopf run` there is no other way to ask


def _configure(settings: kopf.OperatorSettings) -> None:
    # kopf strips its configured finalizer, and the default one belongs to every kopf operator.
    settings.persistence.finalizer = "berth.dev/unused"
    settings.persistence.diffbase_storage = _NoDiffs()
    settings.posting.enabled = False
    settings.process.ultimate_exiting_timeout = 20  # a kopf that hangs as it stops must not keep the Lease
    settings.queueing.idle_timeout = 0.1
    settings.queueing.exit_timeout = 0.2
    settings.watching.inactivity_timeout = 330  # the API client notices a dead connection sooner
