"""All that each pinned release offered is still there. Additions pass; a removal or a rename fails."""

import json
import os
import subprocess
import sys

import pytest
import yaml

from tests.compatibility import surface
from tests.compatibility.releases import RELEASES, recorded
from tests.support.waiting import wait_until

SETTINGS = {release: recorded(release, "settings") for release in RELEASES}
"""Each setting of a release, with its variable, its default and the words that it accepts."""


def lost(name, today):
    """Each line that today lacks, with the releases that had it."""
    lines = {release: set(recorded(release, "surface")[name]) - today for release in RELEASES}
    return [
        (line, *(each for each in RELEASES if line in lines[each])) for line in sorted(set().union(*lines.values()))
    ]


def most_choices(release):
    return max(len(each.get("choices", ())) for each in SETTINGS[release].values())


def complaint(*flags, variables=None):
    """What a command that reads every section of the settings has to say against them."""
    command = [sys.executable, "-m", "berth_cli", "scheduler-config", "--extender-url", "http://127.0.0.1:8888", *flags]
    done = subprocess.run(command, env=os.environ | (variables or {}), capture_output=True, text=True, check=False)
    return done.stderr or f"exit code {done.returncode}" if done.returncode else ""


def settings_file(folder, values):
    document = {}
    for path, value in values.items():
        *sections, name = path.split(".")
        place = document
        for section in sections:
            place = place.setdefault(section, {})
        place[name] = value
    file = folder / "settings.yaml"
    file.write_text(yaml.safe_dump(document))
    return str(file)


@pytest.fixture(scope="module")
def cluster():
    with surface.running_roles() as running:
        yield running


@pytest.mark.parametrize(
    ("name", "collect"),
    [
        ("commands", surface.commands),
        ("CRD fields", surface.crd_fields),
        ("chart values", surface.chart_values),
        ("metrics", surface.metrics),
        ("berth_core.numa", surface.numa_api),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_nothing_released_is_lost(name, collect):
    assert lost(name, collect()) == []


@pytest.mark.parametrize(("release", "choice"), [(each, n) for each in RELEASES for n in range(most_choices(each))])
def test_a_file_may_hold_every_released_setting_with_each_of_its_choices(tmp_path, release, choice):
    values = {
        path: each["choices"][choice % len(each["choices"])] if "choices" in each else each["default"]
        for path, each in SETTINGS[release].items()
    }

    assert complaint("--config", settings_file(tmp_path, values)) == ""


@pytest.mark.parametrize("release", RELEASES)
def test_every_released_variable_is_accepted(release):
    def text(value):
        return value if isinstance(value, str) and value else json.dumps(value)

    variables = {each["variable"]: text(each["default"]) for each in SETTINGS[release].values()}
    variables |= dict.fromkeys(variables.keys() & {"BERTH_AGENT__KUBELET_URL"}, "https://kubelet.invalid")  # not "null"

    assert complaint(variables=variables) == ""


def test_an_unknown_setting_or_variable_is_refused_so_acceptance_means_something(tmp_path):
    assert "agent.gone" in complaint("--config", settings_file(tmp_path, {"agent.gone": None}))
    assert "BERTH_AGENT__GONE" in complaint(variables={"BERTH_AGENT__GONE": "null"})


def test_every_released_route_is_served(cluster):
    assert lost("routes", surface.routes(cluster)) == []


def test_every_released_series_is_exported_from_the_start(cluster):
    wait_until(lambda: lost("series", surface.series(cluster)), equals=[], timeout=15)


@pytest.mark.parametrize("release", RELEASES)
def test_label_values_that_appear_only_with_use_are_still_spelt_in_the_code(release):
    """A weaker check than a scrape, for values that need a fault or a race. test_upgrade.py scrapes those of a move."""
    released, words = recorded(release, "label_values"), surface.words()

    assert [(label, value) for label, values in released.items() for value in values if value not in words] == []
