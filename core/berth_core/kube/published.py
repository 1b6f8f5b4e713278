"""The ConfigMaps in which the operator publishes its settings, so that the commands can predict its decisions."""

import json
import logging
from dataclasses import dataclass
from typing import TypeVar

from berth_core.apis.config import restated
from berth_core.apis.config.common import Section
from berth_core.apis.config.defrag import DefragSettings, Published
from berth_core.apis.config.migration import MigrationSettings, PriorityThreshold
from berth_core.apis.config.preemption import PreemptionSettings
from berth_core.apis.config.rebalance import BalanceSettings
from berth_core.apis.config.reservation import ReservationSettings
from berth_core.apis.config.settings import Settings
from berth_core.errors import BerthError
from berth_core.kube.client import Api
from berth_core.kube.resources import PRIORITY_CLASSES, Resource
from berth_core.objects.records import Document, key_of

log = logging.getLogger(__name__)
CONFIG_MAPS = Resource("", "v1", "configmaps", "ConfigMap")
DEFAULT_NAMESPACE = "berth-system"
"""Where the manual installs Berth."""
_LABEL = "berth.dev/settings"
S = TypeVar("S", bound=Section)


@dataclass(frozen=True, slots=True, kw_only=True)
class OperatorSettings:
    """What the command line knows of the running operator. Defaults stand in for what it cannot read."""

    namespace: str
    """Berth's own namespace. Only a pod in it can be a placeholder."""
    scheduler_name: str
    migration: MigrationSettings
    defrag: DefragSettings
    preemption: PreemptionSettings
    unread: dict[str, str]
    """For each section that has its defaults ("migration", "defrag", "preemption"), why it could not be read."""


async def discover(api: Api, given: Settings | None = None) -> OperatorSettings:
    """Read the settings that the operator has published. Berth's namespace is the one that has their ConfigMaps.

    Settings that are `given` take their place.
    """
    if given is not None:
        return OperatorSettings(
            namespace=given.namespace or (await discover(api)).namespace,
            scheduler_name=given.scheduler_name,
            migration=await resolve(api, given.migration),
            defrag=given.defrag,
            preemption=given.preemption,
            unread={},
        )
    namespaces: list[str] = []
    unread: dict[str, str] = {}

    async def read(section: str, model: type[S]) -> S:
        try:
            namespace, text = await _find(api, section)
            namespaces.append(namespace)
            return model.model_validate_json(text)
        except BerthError as error:
            unread[section] = str(error)
        except ValueError:
            unread[section] = f"this version cannot read those in ConfigMap {namespaces[-1]}/berth-{section}"
        return model()

    migration, defrag = await read("migration", MigrationSettings), await read("defrag", Published)
    if "drain" not in migration.model_fields_set:  # published by a release that had no such section
        migration = restated.with_former_meaning(migration)
    return OperatorSettings(
        namespace=namespaces[0] if namespaces else DEFAULT_NAMESPACE,
        scheduler_name=defrag.scheduler_name,
        migration=migration,
        defrag=defrag.defrag,
        preemption=await read("preemption", PreemptionSettings),
        unread=unread,
    )


async def balance(api: Api) -> tuple[BalanceSettings, str]:
    """The operator's settings for rebalancing and consolidation; else the defaults, and why."""
    try:
        return BalanceSettings.model_validate_json((await _find(api, "rebalance"))[1]), ""
    except BerthError as error:
        return BalanceSettings(), str(error)
    except ValueError:
        return BalanceSettings(), "this version cannot read those in ConfigMap berth-rebalance"


async def resolve(api: Api, settings: MigrationSettings) -> MigrationSettings:
    """The settings with `priorityThreshold.name` replaced by the value of that PriorityClass.

    If there is no such class, the name stays, and the filters refuse every pod that a threshold could protect.
    """
    if not (name := settings.priority_threshold.name):
        return settings
    if (found := await api.get(PRIORITY_CLASSES, name)) is None:
        log.error("there is no PriorityClass %r, so no pod can move: see migration.priorityThreshold.name", name)
        return settings
    return settings.model_copy(update={"priority_threshold": PriorityThreshold(value=found["value"], name=None)})


def documents(settings: Settings, namespace: str) -> list[Document]:
    """The ConfigMaps to publish. That for `migration` has what differs from the defaults, and all of `drain`."""
    migration = settings.migration
    unread = {"reservation": set(ReservationSettings.model_fields) - {"enabled"}}  # no command needs these
    changed = migration.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude=unread)
    drain = migration.spelled_out().drain.model_dump(mode="json", by_alias=True)
    defrag = Published(scheduler_name=settings.scheduler_name, defrag=settings.defrag)
    texts = {
        "migration": json.dumps(changed | {"drain": drain}),
        "defrag": defrag.model_dump_json(by_alias=True),
        "rebalance": settings.balance.model_dump_json(by_alias=True, exclude_defaults=True),
        "preemption": settings.preemption.model_dump_json(by_alias=True),
    }
    return [
        {
            "metadata": {
                "name": f"berth-{section}",
                "namespace": namespace,
                "labels": {_LABEL: section, "app.kubernetes.io/part-of": "berth"},
            },
            "data": {f"{section}.json": text},
        }
        for section, text in texts.items()
    ]


async def _find(api: Api, section: str) -> tuple[str, str]:
    """The namespace of a section's ConfigMap, and its text. Raises `BerthError` unless there is exactly one."""
    name = f"berth-{section}"
    found = await api.documents(CONFIG_MAPS, labels=f"{_LABEL}={section}", fields=f"metadata.name={name}")
    if len(found) != 1:
        keys = [key_of(each["metadata"]["namespace"], name) for each in found]
        raise BerthError(f"several are published: {', '.join(keys)}" if found else "no operator has published any")
    return found[0]["metadata"]["namespace"], found[0].get("data", {}).get(f"{section}.json", "")
