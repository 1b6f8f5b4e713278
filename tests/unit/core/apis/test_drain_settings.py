"""A restated default changes nothing, and what it meant to earlier releases is warned of and still read."""

import json

import pytest

from berth_core.apis.config import restated
from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.config.settings import Settings
from berth_core.kube import published

EVERY_DEFAULT = MigrationSettings().model_dump(mode="json", by_alias=True, exclude={"drain", "reservation"})
FORMER = [
    ({"maxMigratingPerNode": 2}, {"drain": {"obey": {"maxMigratingPerNode": True}}}),
    ({"evictQPS": 10}, {"drain": {"obey": {"evictQPS": True}}}),
    ({"evictBurst": 1}, {"drain": {"obey": {"evictQPS": True}}}),
    ({"objectLimiters": {"namespace": {"burst": 1}}}, {"paceFailback": True}),
    (
        {"objectLimiters": {"workload": {"duration": "5m"}}},
        {"paceFailback": True, "drain": {"obey": {"workloadLimiter": True}}},
    ),
    ({"evictSystemCriticalPods": False}, {"drain": {"evictSystemCriticalPods": False}}),
    ({"evictLocalStoragePods": False}, {"drain": {"evictHostPathPods": False, "allowDeleteEmptyDirData": False}}),
    ({"evictAllBarePods": False}, {"drain": {"allowForceBarePods": False}}),
    (
        {"skipCheckExpectedReplicas": False},
        {"drain": {"evictSmallWorkloads": False, "allowForceSingleReplicas": False}},
    ),
]


def in_force(document):
    return MigrationSettings.model_validate(document).spelled_out().model_dump()


def warnings(document):
    return restated.warnings(MigrationSettings.model_validate(document))


class Published:
    """An API with the one ConfigMap `berth-migration`."""

    def __init__(self, text):
        self.text = text

    async def documents(self, resource, *, labels, fields):
        found = {"metadata": {"namespace": "berth"}, "data": {"migration.json": self.text}}
        return [found] if fields.endswith("berth-migration") else []


def test_restating_every_default_changes_nothing():
    assert in_force(EVERY_DEFAULT) == in_force({})


@pytest.mark.parametrize(
    ("changed", "switch"),
    [
        ({"maxMigratingPerNode": 1}, "max_migrating_per_node"),
        ({"maxMigratingPerWorkload": 1}, "max_migrating_per_workload"),
        ({"maxUnavailablePerWorkload": "10%"}, "max_unavailable_per_job"),
        ({"objectLimiters": {"workload": {"maxMigrating": 1}}}, "workload_limiter"),
        ({"evictQPS": 1}, "evict_qps"),
        ({"evictBurst": 2}, "evict_qps"),
    ],
)
def test_a_drain_obeys_a_changed_limit_and_no_other_without_a_warning(changed, switch):
    assert [name for name, on in MigrationSettings.model_validate(changed).drain_obeys if on] == [switch]
    assert warnings(changed) == []


@pytest.mark.parametrize(("old", "new"), FORMER)
def test_a_restated_default_is_warned_of_until_its_meaning_is_stated(old, new):
    assert warnings(old)
    assert warnings(old | new) == []


def test_a_filter_that_is_off_is_not_warned_of():
    assert warnings({"evictLocalStoragePods": True, "skipCheckExpectedReplicas": True}) == []


@pytest.mark.parametrize(("old", "new"), FORMER)
async def test_what_an_older_operator_published_keeps_its_meaning(old, new):
    found = await published.discover(Published(json.dumps(old)))

    assert "migration" not in found.unread
    assert found.migration.spelled_out().model_dump() == in_force(new)


@pytest.mark.parametrize("document", [EVERY_DEFAULT, {"maxMigratingPerNode": 1, "drain": {"evictHostPathPods": False}}])
async def test_the_commands_read_what_this_operator_publishes_as_it_means_it(document):
    settings = Settings.model_validate({"migration": document})
    api = Published(published.documents(settings, "berth")[0]["data"]["migration.json"])

    assert (await published.discover(api)).migration.spelled_out().model_dump() == in_force(document)
    assert ("migration.drain.obey.maxMigratingPerNode" in str(warnings(document))) == (document is EVERY_DEFAULT)


async def test_a_command_learns_whether_room_is_held_and_nothing_of_the_placeholder():
    settings = Settings.model_validate({"migration": {"reservation": {"enabled": False, "imagePullSecrets": ["own"]}}})
    api = Published(published.documents(settings, "berth")[0]["data"]["migration.json"])

    reservation = (await published.discover(api)).migration.reservation

    assert (reservation.enabled, reservation.image_pull_secrets) == (False, ())
