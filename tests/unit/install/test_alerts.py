"""Each alert fires on its fault, and none on a healthy cluster with standbys. Prometheus's own tool evaluates them."""

import re
import shutil
import subprocess

import pytest
import yaml

from berth_operator.migration.status_writer import FINISHED
from deploy.generate import files
from tests.support import catalogue, chart

ON, OFF, RISING = "1x90", "0x90", "0+600x90"
FILTER = 'berth_extender_verb_duration_seconds_bucket{verb="filter",le="%s"}'
PODS = '{job="berth-operator",resource="pods"}'
FAILED = 'berth_migration_jobs_finished_total{phase="Failed",reason="%s"}'
WAITING = 'berth_migration_jobs_blocked{reason="%s"}'
HELD = catalogue.REFUSALS + '{policy="berth-operator-holds-evictions",enforcement_action="deny"}'
HEALTHY = {
    HELD: RISING,
    'berth_leader{instance="leader"}': ON,
    'berth_leader{instance="standby"}': OFF,
    'up{job="berth-extender",instance="one"}': ON,
    'up{job="berth-extender",instance="restarting"}': OFF,
    f"berth_watch_connected{PODS}": ON,
    f"berth_watch_failures_total{PODS}": "0+1x90",
    'berth_dispatcher_retries_total{job="berth-operator"}': "0+1x90",
    "berth_uniteddeployment_unschedulable_subsets": OFF,
    "berth_uniteddeployment_stalled": OFF,
    "berth_cluster_outage": OFF,
    "berth_workloadspread_stalled": OFF,
    'berth_migration_jobs_finished_total{phase="Succeeded"}': RISING,
    'berth_migration_jobs_finished_total{phase="Aborted",reason="MissingPod"}': RISING,
    **{FAILED % reason: RISING for reason in ("MissingPod", "Overtaken", "ForbiddenMigratePod")},
    FAILED % "GivenUp": "0x10 1x80",  # over an hour ago
    **{WAITING % reason: ON for reason in ("Paused", "MaxMigratingPerNode", "WaitForCompletion", "WaitForReplacement")},
    WAITING % "FailedEvict": "0x60 1x30",
    **{FILTER % bound: RISING for bound in ("0.1", "1", "+Inf")},
    "berth_extender_oldest_charge_seconds": "2x90",
    'berth_extender_unusable_topologies{problem="any"}': OFF,
    "berth_workloadspread_oldest_gated_seconds": "2x90",
    "berth_agent_kubelet_up": ON,
    "berth_agent_publish_failures_total": "3x90",
}
FAULTS = [
    ("", {}),
    ("BerthWatchFailing", {f"berth_watch_connected{PODS}": OFF}),
    ("BerthWatchFailing", {f"berth_watch_connected{PODS}": None}),  # it has never opened
    ("BerthWritesFailing", {'berth_dispatcher_retries_total{job="berth-operator"}': RISING}),
    ("BerthOperatorHasNoLeader", {'berth_leader{instance="leader"}': None}),
    ("BerthClusterOutage", {"berth_cluster_outage": ON}),
    ("BerthSubsetUnschedulable", {"berth_uniteddeployment_unschedulable_subsets": ON}),
    ("BerthUnitedDeploymentStalled", {"berth_uniteddeployment_stalled": ON}),
    ("BerthMigrationsFailing", {FAILED % "Timeout": "1+1x90"}),
    ("BerthDrainGaveUp", {FAILED % "GivenUp": "0x70 1x20"}),
    ("BerthMigrationStuck", {WAITING % "FailedEvict": ON}),
    ("BerthMigrationStuck", {name: "9x90" for name in HEALTHY if "jobs_finished" in name} | {HELD: OFF}),
    ("BerthEvictionsHeld", {name: None for name in HEALTHY if "migration_jobs" in name}),
    ("BerthWorkloadSpreadStalled", {"berth_workloadspread_stalled": ON}),
    ("BerthGatedPodsWaiting", {"berth_workloadspread_oldest_gated_seconds": "0+60x90"}),
    ("BerthExtenderDown", {'up{job="berth-extender",instance="one"}': OFF}),
    ("BerthExtenderSlow", {FILTER % "0.1": OFF}),
    ("BerthTopologyStale", {"berth_extender_oldest_charge_seconds": "0+60x90"}),
    ("BerthTopologyUnusable", {'berth_extender_unusable_topologies{problem="any"}': ON}),
    ("BerthAgentCannotReadKubelet", {"berth_agent_kubelet_up": OFF}),
    ("BerthAgentCannotPublish", {"berth_agent_publish_failures_total": "0+1x90"}),
]


def case(alert, changes):
    firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else []
    return {
        "name": alert or "healthy",
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in (HEALTHY | changes).items() if values],
        "promql_expr_test": [
            {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "80m", "exp_samples": firing}
        ],
    }


@pytest.mark.skipif(not shutil.which("promtool"), reason="no promtool on the PATH")
def test_each_fault_fires_its_alert_alone(tmp_path):
    assert {alert for alert, _ in FAULTS if alert} == {rule["alert"] for rule in catalogue.alert_rules()}
    suite = {"rule_files": [str(files.CHART / "files/alerts.yaml")], "tests": [case(*each) for each in FAULTS]}
    (tmp_path / "suite.yaml").write_text(yaml.safe_dump(suite))

    done = subprocess.run(["promtool", "test", "rules", tmp_path / "suite.yaml"], capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr


def test_each_alert_links_to_its_own_section():
    sections = re.findall(r"(?m)^### (Berth\w+)$", (chart.ROOT / "docs/troubleshooting.md").read_text())

    links = {rule["alert"]: rule["annotations"]["runbook_url"] for rule in catalogue.alert_rules()}

    assert links == {name: f"docs/troubleshooting.md#{name.lower()}" for name in sections}


def test_each_failure_that_an_alert_follows_has_a_series_before_it_first_happens():
    followed = re.findall(r'phase="Failed",reason=~?"([^"]+)"', " ".join(catalogue.queries()))

    series = {sample.labels["reason"] for sample in FINISHED.collect()[0].samples if sample.labels["phase"] == "Failed"}

    assert followed
    assert set("|".join(followed).split("|")) <= series
