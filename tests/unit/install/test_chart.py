"""What the chart renders, and which values it refuses."""

import json
import re
import shutil
import subprocess
from functools import cache

import pytest
import yaml

from berth_cli.doctor import permissions
from berth_cli.doctor.permissions import Permission
from berth_core import configuration
from berth_core.apis import eviction_hold
from berth_core.apis.config.settings import Settings
from berth_extender import scheduler_config
from berth_sandbox import binaries, rights
from deploy.generate import files
from tests.support import chart

WORKLOADS = ("Deployment/berth-operator", "Deployment/berth-scheduler", "DaemonSet/berth-agent")
stock = cache(chart.render)


def settings_of(rendered, role, tmp_path):
    file = tmp_path / "settings.yaml"
    file.write_text(rendered["ConfigMap/berth-settings"]["data"][f"{role}.yaml"])
    return configuration.load(Settings, file, {}, {})


def granted(rendered, name):
    return {
        Permission(verb, group, resource, kind == "Role", only)
        for kind in ("ClusterRole", "Role")
        for rule in rendered.get(f"{kind}/{name}", {}).get("rules", ())
        for verb in rule["verbs"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for only in rule.get("resourceNames", [""])
    }


def test_the_generated_files_are_current():
    """`make generate` mends a failure."""
    assert [path.name for path, content in files.contents() if path.read_text() != content] == []


@pytest.mark.parametrize(
    ("on_drain", "objects"),
    [
        ({}, 0),
        ({"enabled": True}, 2),
        ({"enabled": True, "autoscalerAccounts": ["system:cluster-autoscaler"]}, 2),
        ({"enabled": True, "autoscalerAccounts": []}, 0),
    ],
)
def test_the_sandbox_holds_the_evictions_that_the_chart_does(on_drain, objects):
    settings = Settings.model_validate({"migration": {"onDrain": on_drain}}).migration

    def specs(documents):
        found = (each["spec"] for each in documents if each["metadata"]["name"].endswith(eviction_hold.POLICY))
        return [re.sub(r"sandbox-|system:serviceaccount:berth-system:", "", json.dumps(each)) for each in found]

    rendered = specs(chart.render({"settings": {"migration": {"onDrain": on_drain}}}).values())

    assert (len(rendered), rendered) == (objects, specs(rights.of_the_chart("default", "lease", settings)))
    for policy in map(json.loads, rendered[:1]):
        accounts = re.search(r"\[.*\]", policy["matchConditions"][0]["expression"])[0]
        assert tuple(json.loads(accounts)) == settings.on_drain.autoscaler_accounts


def test_the_chart_passes_lint_and_has_the_packages_version():
    assert "0 chart(s) failed" in chart.helm("lint", "--strict", files.CHART, values=chart.MONITORED)
    version = re.search(r'^version = "(.*)"', (chart.ROOT / "pyproject.toml").read_text(), re.MULTILINE)[1]
    metadata = yaml.safe_load((files.CHART / "Chart.yaml").read_text())
    assert metadata["version"] == metadata["appVersion"] == version


def test_the_kustomization_gives_the_charts_objects_and_their_namespace():
    command = [binaries.control_plane() / "kubectl", "kustomize", files.DEPLOY / "kustomize"]
    built = chart.objects(subprocess.run(command, capture_output=True, text=True, check=True).stdout)

    namespace = built.pop(f"Namespace/{chart.NAMESPACE}")

    assert built == stock()
    assert namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] == "privileged"


def test_the_manuals_patch_fits_the_kustomization_to_1_30(tmp_path):
    overlay = shutil.copytree(files.DEPLOY / "kustomize", tmp_path / "overlay")
    with (overlay / "kustomization.yaml").open("a") as file:
        file.write(
            re.search(r"```yaml\n(patches:.*?)```", (chart.ROOT / "docs/reference/chart.md").read_text(), re.DOTALL)[1]
        )

    built = chart.objects(subprocess.check_output([binaries.control_plane() / "kubectl", "kustomize", overlay]))

    patched, rendered = (chart.containers(each[WORKLOADS[1]]) for each in (built, chart.render(version="v1.30.3")))
    assert patched["kube-scheduler"]["readinessProbe"] == rendered["kube-scheduler"]["readinessProbe"]


def test_without_a_cluster_to_look_at_no_crd_is_rendered():
    assert "CustomResourceDefinition" not in chart.helm("template", files.CHART, "--include-crds")


@pytest.mark.parametrize(
    ("values", "left_out"),
    [
        ({}, ()),
        ({"settings": {"unitedDeployment": {"enabled": False}}}, ("uniteddeployments", "workloadspreads")),
        (
            {"settings": {"migration": {"enabled": False}}, "agent": {"enabled": False}},
            ("podmigration", "noderesource"),
        ),
    ],
)
def test_when_asked_it_renders_the_crds_that_are_no_other_projects_and_marks_them_to_be_kept(values, left_out):
    rendered = chart.render(values | {"crds": {"render": True}})

    crds = {name.partition("/")[2]: each for name, each in rendered.items() if name.startswith("CustomResource")}

    shipped = {file.stem: yaml.safe_load(file.read_text()) for file in (chart.ROOT / "crds").glob("*.yaml")}
    assert crds.keys() == {name for name in shipped if not name.startswith(left_out)}
    for name, crd in crds.items():
        marks = crd["metadata"]["annotations"]
        assert crd["spec"] == shipped[name]["spec"]
        assert marks["argocd.argoproj.io/sync-options"] == "Prune=false,Delete=false"
        assert (marks["kustomize.toolkit.fluxcd.io/prune"], marks["helm.sh/resource-policy"]) == ("disabled", "keep")
        assert "helm.sh/hook" not in marks, "Argo CD would delete it before each sync"


@pytest.mark.parametrize("name", ["berth", "numa.example"])
def test_the_scheduler_has_the_configuration_that_berth_prints(name, tmp_path):
    rendered = chart.render({"settings": {"schedulerName": name}})

    config = yaml.safe_load(rendered["ConfigMap/berth-scheduler"]["data"]["config.yaml"])

    assert config == scheduler_config.build("http://127.0.0.1:8888", name, namespace=chart.NAMESPACE)
    assert {each.name for each in granted(rendered, "berth-scheduler")} == {"", scheduler_config.lease_name(name)}
    assert {settings_of(rendered, role, tmp_path).scheduler_name for role in ("operator", "extender")} == {name}


@pytest.mark.parametrize("version", ["v1.31.4", "v1.31.4-eks-2d5f260", "v1.31.4-gke.1256000", "v1.31.4+k3s1"])
def test_the_schedulers_tag_follows_the_cluster(version):
    scheduler = chart.containers(chart.render(version=version)["Deployment/berth-scheduler"])["kube-scheduler"]
    assert scheduler["image"] == "registry.k8s.io/kube-scheduler:v1.31.4"


@pytest.mark.parametrize(
    ("version", "tag", "path"),
    [("v1.30.3", "", "/healthz"), ("v1.31.0", "v1.30.3", "/healthz"), ("v1.31.0", "", "/readyz")],
)
def test_kube_scheduler_is_asked_for_a_path_that_its_version_serves(version, tag, path):
    rendered = chart.render({"scheduler": {"image": {"tag": tag}}}, version)
    assert chart.containers(rendered[WORKLOADS[1]])["kube-scheduler"]["readinessProbe"]["httpGet"]["path"] == path


def test_registries_digests_and_pull_secrets_reach_every_pod(tmp_path):
    digest = "sha256:" + "a" * 64
    rendered = chart.render(
        {
            "image": {"registry": "mirror.example:5000/", "digest": digest},
            "scheduler": {"image": {"registry": "mirror.example:5000", "tag": "v1.33.0"}},
            "imagePullSecrets": [{"name": "pull"}],
        }
    )

    images = {each["image"] for name in WORKLOADS for each in chart.containers(rendered[name]).values()}

    assert images == {f"mirror.example:5000/berth@{digest}", "mirror.example:5000/kube-scheduler:v1.33.0"}
    assert all(chart.pod_spec(rendered[name])["imagePullSecrets"] == [{"name": "pull"}] for name in WORKLOADS)
    assert list(settings_of(rendered, "operator", tmp_path).migration.reservation.image_pull_secrets) == ["pull"]


@pytest.mark.parametrize("name", WORKLOADS)
def test_every_pod_is_confined(name):
    spec = chart.pod_spec(stock()[name])
    volumes = {each["name"]: each for each in spec["volumes"]}

    assert spec["enableServiceLinks"] is False
    assert f"PriorityClass/{spec['priorityClassName']}" in stock()
    for role, container in chart.containers(stock()[name]).items():
        context, mounts = container["securityContext"], container["volumeMounts"]
        assert (context["runAsUser"] == 0) == (role == "agent")
        assert (context["readOnlyRootFilesystem"], context["allowPrivilegeEscalation"]) == (True, False)
        assert context["capabilities"] == {"drop": ["ALL"]}
        writable = [
            (each["mountPath"], "emptyDir" in volumes[each["name"]]) for each in mounts if not each.get("readOnly")
        ]
        assert writable == ([] if role == "kube-scheduler" else [("/tmp", True)])
        assert {"livenessProbe", "readinessProbe"} <= container.keys()
        assert container["resources"]["requests"]


def test_the_extender_starts_first_and_shows_only_its_probe_port():
    (extender,), (scheduler,) = map(chart.pod_spec(stock()[WORKLOADS[1]]).get, ("initContainers", "containers"))

    assert (extender["restartPolicy"], extender["startupProbe"]["httpGet"]["path"]) == ("Always", "/readyz")
    assert {"--host=127.0.0.1", "--probe-port=8081"} <= set(extender["args"])
    assert [port["containerPort"] for port in extender["ports"]] == [8081]
    assert [port["targetPort"] for port in stock()["Service/berth-extender"]["spec"]["ports"]] == [8081]
    assert "ports" not in scheduler


@pytest.mark.parametrize("values", [{}, chart.DEFAULT_SCHEDULER])
def test_the_service_monitor_reaches_the_metrics_port_of_every_role(values):
    rendered = chart.render(values | chart.MONITORED)
    monitor = rendered["ServiceMonitor/berth"]["spec"]
    workloads = [each for each in rendered.values() if each["kind"] in ("Deployment", "DaemonSet")]

    for role in ("operator", "extender", "agent"):
        service = rendered[f"Service/berth-{role}"]
        selector, (port,) = service["spec"]["selector"].items(), service["spec"]["ports"]
        (selected,) = (each for each in workloads if selector <= each["spec"]["template"]["metadata"]["labels"].items())
        assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
        assert port["name"] == monitor["endpoints"][0]["port"]
        assert port["targetPort"] == chart.containers(selected)[role]["ports"][0]["containerPort"]
    assert rendered["PrometheusRule/berth"]["spec"] == yaml.safe_load((files.CHART / "files/alerts.yaml").read_text())
    assert (
        rendered["ConfigMap/berth-dashboard"]["data"]["berth.json"]
        == (files.CHART / "files/dashboard.json").read_text()
    )


@pytest.mark.parametrize("off", ["", "migration", "unitedDeployment"])
def test_each_role_is_granted_exactly_what_it_needs(off, tmp_path):
    rendered = chart.render(
        {"settings": {off: {"enabled": False}} if off else {}, "operator": {"scalableResources": []}}
    )
    settings = settings_of(rendered, "operator", tmp_path)

    for role in ("operator", "extender", "agent"):
        assert granted(rendered, f"berth-{role}") == permissions.needed(role, settings)
    assert ("ClusterRole/berth-edit" in rendered) == (off != "unitedDeployment")


def test_an_operator_that_marks_no_nodes_may_still_clear_them(tmp_path):
    rendered = chart.render({"settings": {"migration": {"enabled": False}, "preemption": {"enabled": False}}})
    rights, policy = granted(rendered, "berth-operator"), "ValidatingAdmissionPolicyBinding/berth-operator-clears-nodes"

    assert {Permission("get", "", "nodes"), Permission("patch", "", "nodes")} <= rights
    assert rights == permissions.needed("operator", settings_of(rendered, "operator", tmp_path))
    assert (policy in rendered, policy in stock()) == (True, False)


def test_no_role_has_a_wildcard_or_secrets_and_only_moves_create_pods_elsewhere():
    everything = {each for name in stock() for each in granted(stock(), name.partition("/")[2])}

    assert Permission("get", "argoproj.io", "rollouts/scale") in everything
    assert [each for each in everything if "*" in str(each) or each.resource == "secrets"] == []
    # Only a surge creates pods elsewhere, and a policy checks their form.
    assert "ValidatingAdmissionPolicyBinding/berth-operator-creates-pods" in stock()
    without_moves = granted(chart.render({"settings": {"migration": {"enabled": False}}}), "berth-operator")
    assert [each.own_namespace for each in without_moves if (each.verb, each.resource) == ("create", "pods")] == [True]


@pytest.mark.parametrize(
    ("part", "words"),
    [("operator", "operator|edit|view"), ("scheduler", "scheduler|extender"), ("agent", "agent")],
)
def test_a_part_that_is_off_leaves_nothing(part, words):
    rendered = chart.render({part: {"enabled": False}, "monitoring": {"prometheusRule": {"enabled": True}}})

    groups = rendered.pop("PrometheusRule/berth")["spec"]["groups"]

    off = {"migration": {"reservation": {"enabled": False}}, "preemption": {"enabled": False}}
    whole = chart.render({"settings": off}) if part == "scheduler" else stock()
    expected = {name: each for name, each in whole.items() if not re.search(words, name)}
    if part == "scheduler":  # no extender reads its settings
        for each in (rendered, expected):
            del each["ConfigMap/berth-settings"]["data"]["extender.yaml"]
    assert rendered == expected
    assert len(groups) == 3
    assert not any(re.search(words, group["name"]) for group in groups)


@pytest.mark.parametrize(
    ("agent", "paths"),
    [
        ({}, {"/var/lib/kubelet/pod-resources", "/var/lib/kubelet/config.yaml"}),
        ({"mountKubeletRoot": True}, {"/var/lib/kubelet"}),
        (
            {"kubeletRoot": "/k/", "kubeletConfig": "/etc/k.json", "kubeletConfigDir": "/etc/k.d"},
            {"/k/pod-resources", "/etc/k.json", "/etc/k.d"},
        ),
    ],
)
def test_the_agent_mounts_what_the_values_name(agent, paths):
    spec = chart.pod_spec(chart.render({"agent": agent})["DaemonSet/berth-agent"])

    assert {each["hostPath"]["path"] for each in spec["volumes"] if "hostPath" in each} == {
        *paths,
        "/sys/devices/system",
    }
    assert {each["name"] for each in spec["containers"][0]["volumeMounts"]} == {
        each["name"] for each in spec["volumes"]
    }


def test_settings_arrive_as_they_were_written(tmp_path):
    given = {
        "logLevel": "debug",
        "leaderElection": {"enabled": False},
        "migration": {
            "maxMigratingPerWorkload": "20%",
            "maxMigratingPerNode": 0,
            "priorityThreshold": {"value": 1_000_000_000},
            "objectLimiters": {"workload": {"duration": 0}, "namespace": {"duration": "1h30m"}},
        },
        "extender": {"maxBodyBytes": 1 << 30},
        "agent": {"pollSeconds": 0.5},
    }
    rendered, wanted = chart.render({"settings": given, "operator": {"replicas": 1}}), Settings.model_validate(given)
    wanted = wanted.model_copy(update={"extender": wanted.extender.model_copy(update={"probe_host": "::"})})

    operator, extender, agent = (settings_of(rendered, role, tmp_path) for role in ("operator", "extender", "agent"))

    assert (operator.migration, extender.extender, agent.agent) == (wanted.migration, wanted.extender, wanted.agent)
    assert {operator.log_level, extender.log_level, agent.log_level} == {"debug"}
    assert rendered["Deployment/berth-operator"]["spec"]["strategy"] == {"type": "Recreate"}


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ("{operater: {}}", "operater"),
        ("{operator: {replicas: two}}", "replicas"),
        ("{operator: {scalableResources: [{apiGroup: '*', resource: '*'}]}}", "scalableResources"),
        ("{settings: {migration: {maxMigratingPerNod: 1}}}", "maxMigratingPerNod"),
        ("{settings: {migration: {maxMigratingPerNode: -1}}}", "maxMigratingPerNode"),
        ("{settings: {migration: {maxMigratingPerNode: off}}}", "maxMigratingPerNode"),
        ("{settings: {migration: {maxMigratingPerWorkload: half}}}", "maxMigratingPerWorkload"),
        ("{settings: {migration: {defaultJobTTL: 300}}}", "defaultJobTTL"),
        ("{settings: {migration: {defaultJobTTL: 5 minutes}}}", "defaultJobTTL"),
        ("{settings: {migration: {evictionPolicy: Kill}}}", "evictionPolicy"),
        ("{settings: {migration: {enabled: null}}}", "enabled"),
        ("{settings: {migration: {namespaces: {include: [a], exclude: [b]}}}}", "not both"),
        ("{settings: {migration: {priorityThreshold: {name: a, value: 0}}}}", "not both"),
        ("{settings: {migration: {enabled: false}, unitedDeployment: {enabled: false}}}", "operator.enabled=false"),
        ("{settings: {host: 0.0.0.0}}", "host"),
        ("{openShift: maybe}", "openShift"),
        ("{settings: {leaderElection: {enabled: false}}}", "operator.replicas=1"),
        ("{settings: {leaderElection: {leaseSeconds: 5}}}", "renewDeadlineSeconds < leaseSeconds"),
        ("{settings: {schedulerName: default-scheduler}}", "scheduler.enabled=false"),
        ("{extender: {controlPlaneNodes: [cp]}}", "schedulerName=default-scheduler"),
    ],
)
def test_bad_values_are_refused_by_name(values, named):
    with pytest.raises(chart.HelmError, match=re.escape(named)):
        chart.render(yaml.safe_load(values))
