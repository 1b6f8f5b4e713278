"""Settings that restate a default. Releases without `migration.drain` took those as orders to be strict.

The commands need that meaning to read what such a release published, and to warn an administrator who upgrades.
"""

from typing import Any

from berth_core.apis.config.common import Section
from berth_core.apis.config.migration import MigrationSettings
from berth_core.kube import mergepatch
from berth_core.objects.records import Document

_MEANINGS = (
    ("maxMigratingPerNode", "drain.obey.maxMigratingPerNode", True),
    ("objectLimiters.workload.duration", "drain.obey.workloadLimiter", True),
    ("objectLimiters.workload.burst", "drain.obey.workloadLimiter", True),
    ("evictQPS", "drain.obey.evictQPS", True),
    ("evictBurst", "drain.obey.evictQPS", True),
    ("objectLimiters", "paceFailback", True),
    ("evictSystemCriticalPods", "drain.evictSystemCriticalPods", False),
    ("evictLocalStoragePods", "drain.evictHostPathPods", False),
    ("evictLocalStoragePods", "drain.allowDeleteEmptyDirData", False),
    ("evictAllBarePods", "drain.allowForceBarePods", False),
    ("skipCheckExpectedReplicas", "drain.evictSmallWorkloads", False),
    ("skipCheckExpectedReplicas", "drain.allowForceSingleReplicas", False),
)
"""A setting, then the setting and value that now say what restating its default said."""


def with_former_meaning(settings: MigrationSettings) -> MigrationSettings:
    """The settings under which this release behaves as a release without `migration.drain` did under `settings`."""
    document = _stated(settings)
    for _, path, value in _lost(settings):
        patch: Any = value
        for key in reversed(path.split(".")):
            patch = {key: patch}
        document = mergepatch.apply(document, patch)
    return MigrationSettings.model_validate(document)


def warnings(settings: MigrationSettings) -> list[tuple[str, str]]:
    """A problem and its fix for each restated default that no longer makes Berth strict."""
    return [
        (
            f"migration.{restated} has its default value, which made earlier releases stricter but now changes nothing",
            f"set migration.{path} to {str(value).lower()} to keep that, or remove migration.{restated}",
        )
        for restated, path, value in _lost(settings)
    ]


def _lost(settings: MigrationSettings) -> list[tuple[str, str, bool]]:
    """The meanings of the restated defaults, except those that are in force anyway or that the settings decide."""
    stated, in_force = _stated(settings), settings.spelled_out().model_dump(mode="json", by_alias=True)
    return [
        (restated, path, value)
        for restated, path, value in _MEANINGS
        if _at(stated, restated) is not None
        and _at(stated, restated) is not True  # a filter that is off
        and _at(stated, path) is None
        and _at(in_force, path) != value
    ]


def _stated(settings: Section) -> Document:
    return settings.model_dump(mode="json", by_alias=True, exclude_unset=True)


def _at(document: Document, path: str) -> Any:
    *sections, name = path.split(".")
    for section in sections:
        document = document.get(section, {})
    return document.get(name)
