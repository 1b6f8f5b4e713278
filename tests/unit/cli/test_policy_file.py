from pathlib import Path

import pytest
import yaml

from berth_cli.rebalance import policy_file
from berth_core.apis.config import descheduler
from berth_core.errors import BerthError
from berth_core.objects import selectors
from tests.support.balance.memory import policy

TEXT = (Path(__file__).parents[2] / "cases/descheduler-policy.yaml").read_text()
CHART = yaml.safe_load(TEXT)
CONFIG_MAP = {"kind": "ConfigMap", "metadata": {"name": "descheduler"}, "data": {"policy.yaml": TEXT}}
LOW = {"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": 50}}


def read(tmp_path, *documents):
    (file := tmp_path / "policy.yaml").write_text(yaml.safe_dump_all(documents))
    return descheduler.read(policy_file.read(file))


@pytest.mark.parametrize(
    "documents",
    [
        [CHART],
        [{"kind": "Service", "metadata": {}}, CONFIG_MAP],
        [{"deschedulerPolicy": {"profiles": CHART["profiles"]}}],
    ],
)
def test_the_descheduler_charts_policy_loads_in_each_form_and_names_what_is_not_run(tmp_path, documents):
    found = read(tmp_path, *documents)
    assert len(found.enabled) == 6
    assert found.evictors[0].protections & {"PodsWithPVC", "PodsWithLocalStorage"} == {"PodsWithPVC"}
    assert [note.partition(":")[0] for note in found.notes] == ["RemovePodsHavingTooManyRestarts is not run"]


def test_a_plugin_that_is_configured_and_not_enabled_is_named():
    given = policy(RemoveDuplicates={}, LowNodeUtilization=LOW)
    given["profiles"][0]["plugins"]["balance"]["enabled"] = ["DefaultEvictor", "RemoveDuplicates"]
    assert [note.partition(":")[0] for note in descheduler.read(given).notes] == ["LowNodeUtilization is not run"]


def test_utilization_by_metrics_is_named_and_not_run_by_requests_instead():
    found = descheduler.read(policy(LowNodeUtilization=LOW | {"metricsUtilization": {"source": "Prometheus"}}))
    assert (found.enabled, "metricsUtilization" in found.notes[0]) == ([], True)


@pytest.mark.parametrize(
    ("document", "error"),
    [
        (CHART | {"apiVersion": "descheduler/v1alpha1"}, "apiVersion: Input should be 'descheduler/v1alpha2'"),
        (CHART | {"nodeSelector": "a b"}, "nodeSelector: 'a b' is not a label selector"),
        (CHART | {"maxNoOfPodsToEvictTotal": -1}, "maxNoOfPodsToEvictTotal: Input should be greater"),
        ({"profiles": {"name": "one"}}, "profiles: write a list here"),
        (policy(), "no plugin is enabled"),
        (policy(RemoveDuplicate={}), "pluginConfig[1].name: the descheduler has no plugin 'RemoveDuplicate': did you"),
        (
            policy({"minReplica": 2}),
            "pluginConfig[0].args.minReplica: there is no such field: did you mean 'minReplicas'",
        ),
        (policy({"minPodAge": "1d"}), "args.minPodAge: '1d' is not a duration"),
        (policy(RemovePodsViolatingNodeAffinity={}), "pluginConfig[1].args.nodeAffinityType: Field required"),
        (policy(LowNodeUtilization=LOW | {"thresholds": {"cpu": 120}}), "args.thresholds.cpu: Input should be less"),
        (policy(LowNodeUtilization=LOW | {"thresholds": {"cpu": 60}}), "thresholds.cpu must not be above"),
        (policy(LowNodeUtilization=LOW | {"thresholds": {"pods": 6}}), "must name the same resources"),
        (policy(HighNodeUtilization={"thresholds": {"cpus": 20}}), "no node has a resource 'cpus': did you mean 'cpu'"),
        ({"kind": "Pod", "metadata": {}}, "has no DeschedulerPolicy"),
    ],
)
def test_an_error_names_the_field(tmp_path, document, error):
    with pytest.raises(BerthError) as raised:
        read(tmp_path, document)
    assert error in str(raised.value)


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("", True),
        ("a=1, b", True),
        ("a==2", False),
        ("a!=2,!c", True),
        ("a in (1, 2),b notin (x)", False),
        ("!a", False),
    ],
)
def test_a_selector_reads_as_kubectls(text, matches):
    assert selectors.parse(text).matches({"a": "1", "b": "x"}) is matches
