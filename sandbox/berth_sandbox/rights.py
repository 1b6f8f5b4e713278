"""The rights of the sandbox's operator and extender: those that the chart gives them on its default values.

They are read from the kustomization, which is the rendered chart, so the sandbox needs no Helm.
"""

import json

import yaml

from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.config.on_drain import OnDrainSettings
from berth_core.objects.records import Document
from berth_sandbox import manifests

USERS = ("berth-operator", "berth-extender")
"""Each has the chart's roles of its own name."""

_CHART_NAMESPACE = "berth-system"
_OPERATOR_ACCOUNT = f"system:serviceaccount:{_CHART_NAMESPACE}:berth-operator"
_PREFIX = "sandbox-"  # so that the chart can still be installed


def of_the_chart(namespace: str, lease: str, migration: MigrationSettings) -> list[Document]:
    """The roles of `USERS` with their bindings, and the admission policies that name the operator's account."""
    rendered = manifests.RENDERED_CHART.read_text() + _hold_policy(migration)
    chart = [each for each in yaml.safe_load_all(rendered) if each]
    policies = {
        each["metadata"]["name"]
        for each in chart
        if each["kind"] == "ValidatingAdmissionPolicy" and _OPERATOR_ACCOUNT in json.dumps(each)
    }
    found = []
    for each in chart:
        kind, name = each["kind"], each["metadata"]["name"]
        text = json.dumps(each).replace(_OPERATOR_ACCOUNT, USERS[0]).replace(_CHART_NAMESPACE, namespace)
        document = json.loads(text)
        document["metadata"] = {"name": _PREFIX + name} | ({"namespace": namespace} if kind.startswith("Role") else {})
        if kind in ("Role", "ClusterRole") and name in USERS:
            for rule in document["rules"]:
                if rule["resources"] == ["leases"] and "resourceNames" in rule:
                    rule["resourceNames"] = [lease]
            found += [document, _binding(document, name)]
        elif kind == "ValidatingAdmissionPolicy" and name in policies:
            found.append(document)
        elif kind == "ValidatingAdmissionPolicyBinding" and each["spec"]["policyName"] in policies:
            document["spec"]["policyName"] = _PREFIX + each["spec"]["policyName"]
            found.append(document)
    return found


def _hold_policy(migration: MigrationSettings) -> str:
    """The YAML that the chart adds for these settings."""
    default, wanted = (
        json.dumps(each.autoscaler_accounts, separators=(",", ":")) for each in (OnDrainSettings(), migration.on_drain)
    )
    return manifests.HOLD_POLICY.read_text().replace(default, wanted) if migration.holds_evictions else ""


def _binding(role: Document, user: str) -> Document:
    group = "rbac.authorization.k8s.io"
    return {
        "apiVersion": role["apiVersion"],
        "kind": f"{role['kind']}Binding",
        "metadata": role["metadata"],
        "roleRef": {"apiGroup": group, "kind": role["kind"], "name": role["metadata"]["name"]},
        "subjects": [{"apiGroup": group, "kind": "User", "name": user}],
    }
