"""The chart's presets, the values that teams add, `helm test`, and the files of a release."""

import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml

from berth_core.apis.config.settings import Settings
from deploy.generate import dist, files
from tests.support import chart

MIRROR = "mirror.example:5000/all"


def of_kind(rendered, *kinds):
    return {name: each for name, each in rendered.items() if each["kind"] in kinds}


def workloads(rendered):
    return of_kind(rendered, "Deployment", "DaemonSet")


def containers(rendered):
    return {
        name: each for workload in workloads(rendered).values() for name, each in chart.containers(workload).items()
    }


def operator_settings(rendered):
    return Settings.model_validate(yaml.safe_load(rendered["ConfigMap/berth-settings"]["data"]["operator.yaml"]))


@pytest.mark.parametrize(("preset", "spreads"), [("drain", False), ("spread", True)])
def test_a_preset_installs_one_deployment_that_needs_no_privilege(preset, spreads):
    rendered = chart.render(flags=["--values", files.CHART / f"values-{preset}.yaml"])

    assert list(workloads(rendered)) == ["Deployment/berth-operator"]
    assert not re.search("hostPath:|hostNetwork|runAsUser: 0", yaml.safe_dump(workloads(rendered)))
    assert operator_settings(rendered).migration.enabled
    assert not operator_settings(rendered).migration.reservation.enabled
    assert not operator_settings(rendered).preemption.enabled
    managed = {name for rule in rendered["ClusterRole/berth-operator"]["rules"] for name in rule["resources"]}
    assert ("uniteddeployments" in managed, "workloadspreads" in managed) == (spreads, spreads)


OWN_SCHEDULER = {"migration": {"reservation": {"enabled": True}}, "preemption": {"enabled": True}}
NO_SCHEDULER = {"scheduler": {"enabled": False}}


@pytest.mark.parametrize(
    ("values", "on"),
    [
        ({}, True),
        (chart.DEFAULT_SCHEDULER, True),
        (NO_SCHEDULER, False),
        (NO_SCHEDULER | {"imagePullSecrets": [{"name": "pull"}], "global": {"imageRegistry": MIRROR}}, False),
        (NO_SCHEDULER | {"settings": {"migration": {"reservation": {"fenceSeconds": 1}}}}, False),
        (NO_SCHEDULER | {"settings": OWN_SCHEDULER}, True),
    ],
)
def test_reservations_and_preemption_are_on_only_with_a_scheduler_or_by_name(values, on):
    settings = operator_settings(chart.render(values))

    assert (settings.migration.reservation.enabled, settings.preemption.enabled) == (on, on)


def test_with_neither_a_scheduler_nor_migration_the_operator_may_only_clear_nodes():
    rendered = chart.render(NO_SCHEDULER | {"settings": {"migration": {"enabled": False}}})

    assert "ValidatingAdmissionPolicy/berth-operator-clears-nodes" in rendered


def test_common_labels_reach_every_object_and_pod_and_change_no_selector():
    labels = {"team": "true", "app.kubernetes.io/name": "other"}
    rendered = chart.render(chart.MONITORED | {"commonLabels": labels, "networkPolicy": {"enabled": True}})

    for each in (*rendered.values(), *(each["spec"]["template"] for each in workloads(rendered).values())):
        assert each["metadata"]["labels"].items() >= {"team": "true", "app.kubernetes.io/name": "berth"}.items()
    assert not any("team" in each["spec"]["selector"]["matchLabels"] for each in workloads(rendered).values())


@pytest.mark.parametrize("wiring", [{}, chart.DEFAULT_SCHEDULER])
def test_each_part_gets_its_own_variables_and_account_annotations(wiring):
    values = {
        part: wiring.get(part, {})
        | {"extraEnv": [{"name": "PART", "value": part}], "serviceAccount": {"annotations": {"part": part}}}
        for part in ("operator", "scheduler", "extender", "agent")
    }

    rendered = chart.render(wiring | values)

    for name, container in containers(rendered).items():
        assert container["env"][-1] == {"name": "PART", "value": name.removeprefix("kube-")}
    assert containers(rendered)["agent"]["env"][0]["name"] == "NODE_NAME"
    accounts = [each["metadata"] for each in of_kind(rendered, "ServiceAccount").values()]
    assert [each["name"] == f"berth-{each['annotations']['part']}" for each in accounts] == [True] * 3


def test_spread_constraints_replace_the_charts_and_count_the_parts_own_pods_unless_they_say_otherwise():
    zone = {"topologyKey": "zone", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    own = zone | {"topologyKey": "rack", "labelSelector": {"matchLabels": {"a": "b"}}}

    operator = chart.render({"operator": {"topologySpreadConstraints": [zone, own]}})["Deployment/berth-operator"]

    completed = zone | {"labelSelector": operator["spec"]["selector"]}
    assert chart.pod_spec(operator)["topologySpreadConstraints"] == [completed, own]


@pytest.mark.parametrize("image", [{}, {"repository": "registry.example.com/berth"}, {"registry": "example.com"}])
def test_the_global_registry_serves_every_image(image):
    rendered = chart.render({"global": {"imageRegistry": f"{MIRROR}/", "ofTheParent": 1}, "image": image})

    images = {each["image"] for each in containers(rendered).values()}

    assert images == {f"{MIRROR}/berth:{files.VERSION}", f"{MIRROR}/kube-scheduler:v{files.KUBE_VERSION}"}
    pause = Settings().migration.reservation.image.partition("/")[2]
    assert operator_settings(rendered).migration.reservation.image == f"{MIRROR}/{pause}"


@pytest.mark.parametrize("peers", [[], [{"namespaceSelector": {"matchLabels": {"name": "monitoring"}}}]])
def test_network_policies_open_each_metrics_port_to_the_named_peers_and_the_test_alone(peers):
    rendered = chart.render({"networkPolicy": {"enabled": True, "metricsFrom": peers}})

    assert len(of_kind(rendered, "NetworkPolicy")) == 3
    for name, service in of_kind(rendered, "Service").items():
        policy = rendered[name.replace("Service", "NetworkPolicy")]["spec"]
        (rule,) = policy["ingress"]
        assert policy["podSelector"]["matchLabels"] == service["spec"]["selector"]
        assert [each["port"] for each in rule["ports"]] == [service["spec"]["ports"][0]["targetPort"]]
        assert rule["from"][0]["podSelector"]["matchLabels"]["app.kubernetes.io/component"] == "test"
        assert rule["from"][1:] == peers


def test_by_default_neither_a_network_policy_nor_the_tests_pod_is_rendered():
    assert of_kind(chart.render(), "NetworkPolicy", "Pod") == {}


class Probe(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(int(self.path[1:]))
        self.end_headers()


def test_helm_test_asks_every_service_and_fails_if_one_is_not_ready(tmp_path):
    copy = shutil.copytree(files.CHART, tmp_path / "berth")
    hook = copy / "templates/test.yaml"
    hook.write_text(hook.read_text().replace('include "berth.seesCluster" .', "true"))
    rendered = chart.objects(files.rendered(copy))
    (container,) = rendered["Pod/berth-test"]["spec"]["containers"]

    with HTTPServer(("127.0.0.1", 0), Probe) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url, program = f"http://127.0.0.1:{server.server_port}", [sys.executable, *container["command"][1:]]
        runs = [subprocess.run([*program, f"{url}/200", f"{url}/{code}"], env={}) for code in (200, 503)]
        server.shutdown()

    assert [each.returncode for each in runs] == [0, 1]
    services = of_kind(rendered, "Service").values()
    assert sorted(container["args"]) == sorted(
        f"http://{each['metadata']['name']}:{each['spec']['ports'][0]['port']}/readyz" for each in services
    )


def test_a_releases_chart_and_manifest_name_its_image_and_its_manual(tmp_path):
    dist.write(tmp_path, "registry.example.com/team/berth", "https://example.com/page.md")

    manifest = chart.objects((tmp_path / f"berth-{files.VERSION}.yaml").read_text())
    package = tmp_path / f"berth-{files.VERSION}.tgz"
    monitored = chart.objects(files.rendered(package, "--set", "monitoring.prometheusRule.enabled=true"))

    assert next(iter(manifest)) == f"Namespace/{chart.NAMESPACE}"
    assert len(of_kind(manifest, "CustomResourceDefinition")) == len(list((chart.ROOT / "crds").glob("*.yaml")))
    assert manifest.keys() > chart.render().keys()
    assert containers(manifest)["operator"]["image"] == f"registry.example.com/team/berth:{files.VERSION}"
    rule = monitored["PrometheusRule/berth"]["spec"]["groups"][0]["rules"][0]
    assert rule["annotations"]["runbook_url"] == f"https://example.com/page.md#{rule['alert'].lower()}"


def test_the_changelog_begins_with_this_version():
    assert re.search(r"(?m)^## (.*)", (chart.ROOT / "CHANGELOG.md").read_text())[1] == files.VERSION
