"""The chart's values schema. Its `settings` come from the models, so that Helm refuses what Berth would."""

from typing import Any, get_args

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from berth_core.apis.config.common import DNS_LABEL, DNS_NAME
from berth_core.apis.config.migration import Duration, Share
from berth_core.apis.config.settings import Settings
from berth_core.objects.records import Document

SET_BY_THE_CHART = (
    "context",
    "namespace",
    "host",
    "port",
    "extender.probeHost",
    "extender.probePort",
    "extender.tls",
    "agent.nodeName",
    "agent.kubeletRoot",
    "agent.kubeletUrl",
    "agent.kubeletCertificate",
    "agent.kubeletConfig",
    "agent.kubeletConfigDir",
    "agent.sysfs",
)
_DURATION = r"^\+?(0|(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$"
_COUNT_OR_PERCENT = {"type": ["integer", "string"], "minimum": 0, "pattern": r"^[0-9]{1,10}%?$"}
_VALIDATED: dict[object, Document] = {
    get_args(Duration)[1].func: {"type": ["string", "integer"], "minimum": 0, "maximum": 0, "pattern": _DURATION},
    get_args(Share)[1].func: _COUNT_OR_PERCENT,
}
_FLAG, _TEXT, _MAPPING = {"type": "boolean"}, {"type": "string"}, {"type": "object"}
_LABELS = {"type": "object", "additionalProperties": _TEXT}


class _Generator(GenerateJsonSchema):
    """pydantic cannot see what a validator function accepts."""

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        known = _VALIDATED.get(schema["function"]["function"])
        return dict(known) if known else super().function_before_schema(schema)


def values() -> Document:
    registry = _matching(r"^[-\w.:/]*$")
    image = _object(
        registry=registry,
        repository=_matching(r"^[-\w.:/]+$"),
        tag=_matching(r"^(\w[-\w.]{0,127})?$"),
        digest=_matching(r"^(sha256:[0-9a-f]{64})?$"),
        pullPolicy={"enum": ["Always", "IfNotPresent", "Never"]},
    )
    resources = _object(requests=_MAPPING, limits=_MAPPING)
    shared = {
        "extraEnv": _list(_object(name=_TEXT, value=_TEXT, valueFrom=_MAPPING) | {"required": ["name"]}),
        "serviceAccount": _object(annotations=_LABELS),
        "podAnnotations": _LABELS,
        "podSecurityContext": _MAPPING,
        "securityContext": _MAPPING,
    }
    pod = shared | {
        "enabled": _FLAG,
        "resources": resources,
        "nodeSelector": _LABELS,
        "tolerations": _list(_MAPPING),
        "affinity": _MAPPING,
        "podLabels": _LABELS,
    }
    replicated = pod | {
        "replicas": {"type": "integer", "minimum": 0},
        "topologySpreadConstraints": _list(_MAPPING),
        "podDisruptionBudget": _object(enabled=_FLAG, maxUnavailable=_COUNT_OR_PERCENT),
    }
    scalable = _object(apiGroup=_matching(r"^[-a-z0-9.]*$"), resource=_matching(DNS_LABEL))
    return {"$schema": "http://json-schema.org/draft-07/schema#"} | _object(
        image=image,
        imagePullSecrets=_list(_object(name=_matching(DNS_NAME)) | {"required": ["name"]}),
        commonLabels=_LABELS,
        networkPolicy=_object(enabled=_FLAG, metricsFrom=_list(_MAPPING)),
        settings=_settings(),
        listenAddress={"enum": ["0.0.0.0", "::"]},
        crds=_object(create=_FLAG, render=_FLAG),
        openShift={"enum": [True, False, "auto"]},
        priorityClass=_object(create=_FLAG, name=_TEXT, value={"type": "integer", "maximum": 1_000_000_000}),
        operator=_object(
            **replicated,
            gatePolicy=_object(enabled=_FLAG),
            scalableResources=_list(scalable | {"required": ["apiGroup", "resource"]}),
        ),
        scheduler=_object(
            **replicated,
            image=image,
            extraArgs=_list(_TEXT),
            shortlist=_FLAG,
            percentageOfNodesToScore={"type": "integer", "minimum": 0, "maximum": 100},
        ),
        extender=_object(
            **shared,
            resources=resources,
            controlPlaneNodes=_list(_matching(DNS_NAME)),
            apiServerPort={"type": "integer", "minimum": 1, "maximum": 65535},
        ),
        agent=_object(
            **pod,
            kubeletRoot=_matching("^/."),
            kubeletConfig=_matching("^(/.+)?$"),
            kubeletCertificate=_matching("^(/.+)?$"),
            kubeletConfigDir=_matching("^(/.+)?$"),
            watchPods=_FLAG,
            mountKubeletRoot=_FLAG,
            hiddenFolders=_list(_matching(r"^\w[-\w.]*$")),
            admissionPolicy=_object(enabled=_FLAG),
        ),
        monitoring=_object(
            serviceMonitor=_object(enabled=_FLAG, interval=_matching(r"^([0-9]+(ms|s|m|h))+$"), labels=_LABELS),
            prometheusRule=_object(enabled=_FLAG, runbookUrl=_matching(r"^[-\w.:/%~?=&+@]*$"), labels=_LABELS),
            dashboard=_object(enabled=_FLAG, labels=_LABELS),
        ),
        # A parent chart passes down `enabled`, and keys of its own under `global`.
        **{"global": _MAPPING | {"properties": {"imageRegistry": registry}}, "enabled": _FLAG},
    )


def _settings() -> Document:
    made = Settings.model_json_schema(schema_generator=_Generator)
    settings: Document = _inlined(made, made["$defs"])
    for path in SET_BY_THE_CHART:
        section, _, name = path.rpartition(".")
        del (settings["properties"][section] if section else settings)["properties"][name]
    # The templates read these, so that a null must not remove them.
    settings["required"] = ["schedulerName", "migration", "unitedDeployment"]
    for controller in ("migration", "unitedDeployment"):
        settings["properties"][controller]["required"] = ["enabled"]
    return settings


def _inlined(schema: Document, definitions: Document) -> Document:
    """Constraints alone: docs/reference/settings.md has the descriptions and defaults."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    kept = {k: v for k, v in schema.items() if k not in ("$defs", "title", "description", "default", "format")}
    if "properties" in kept:
        kept["properties"] = {name: _inlined(each, definitions) for name, each in kept["properties"].items()}
    if "items" in kept:
        kept["items"] = _inlined(kept["items"], definitions)
    if "anyOf" in kept:
        kept["anyOf"] = [_inlined(each, definitions) for each in kept["anyOf"]]
    return kept


def _object(**properties: object) -> Document:
    return {"type": "object", "additionalProperties": False, "properties": properties}


def _list(item: object) -> Document:
    return {"type": "array", "items": item}


def _matching(pattern: str) -> Document:
    return {"type": "string", "pattern": pattern}
