"""The operator's migration settings in a ConfigMap, from which `berth drain --dry-run` forecasts its verdicts."""

import logging

from berth_core import writes
from berth_core.api import Api, ApiError
from berth_core.dispatcher import Dispatcher
from berth_core.errors import BerthError
from berth_core.records import Record, key_of
from berth_core.resources import Resource
from berth_operator.migration.settings import MigrationSettings, PriorityThreshold

log = logging.getLogger(__name__)
CONFIG_MAPS = Resource("", "v1", "configmaps", "ConfigMap")
PRIORITY_CLASSES = Resource("scheduling.k8s.io", "v1", "priorityclasses", "PriorityClass")
NAME = "berth-migration"
_LABEL = "berth.dev/settings"
_KEY = "migration.json"


async def resolve(api: Api, settings: MigrationSettings) -> MigrationSettings:
    """The settings with the value of the PriorityClass that they name."""
    if not (name := settings.priority_threshold.name):
        return settings
    if (found := await api.get(PRIORITY_CLASSES, name)) is None:
        raise BerthError(f"there is no PriorityClass {name!r}: create it, or change migration.priorityThreshold.name")
    return settings.model_copy(update={"priority_threshold": PriorityThreshold(value=found["value"], name=None)})


async def publish(api: Api, dispatcher: Dispatcher, namespace: str, settings: MigrationSettings) -> None:
    """Nothing reads it back but the forecast, so a failure only warns."""
    data = {_KEY: settings.model_dump_json(by_alias=True, exclude_defaults=True, exclude={"reservation"})}
    labels = {_LABEL: "migration", "app.kubernetes.io/part-of": "berth"}
    document = {"metadata": {"name": NAME, "namespace": namespace, "labels": labels}, "data": data}
    key = key_of(namespace, NAME)
    try:
        stored = await api.get(CONFIG_MAPS, key)
        if stored is None:
            write = writes.create(CONFIG_MAPS, document)
        else:
            record = Record(key=key, uid=stored["metadata"]["uid"], version=0)
            write = writes.patch(CONFIG_MAPS, record, document, current=stored)
        (await dispatcher.submit(write)).require()
    except ApiError as error:
        log.warning("cannot publish the settings, so `berth drain --dry-run` will assume the defaults: %s", error)


async def fetch(api: Api) -> tuple[MigrationSettings, str]:
    """The settings and the ConfigMap that held them. Raises `BerthError` unless there is exactly one."""
    found = await api.documents(CONFIG_MAPS, labels=f"{_LABEL}=migration", fields=f"metadata.name={NAME}")
    keys = [key_of(each["metadata"]["namespace"], NAME) for each in found]
    if len(found) != 1:
        raise BerthError(f"several are published: {', '.join(keys)}" if found else "no operator has published any")
    try:
        return MigrationSettings.model_validate_json(found[0].get("data", {}).get(_KEY, "")), keys[0]
    except ValueError:
        raise BerthError(f"this version cannot read those in ConfigMap {keys[0]}") from None
