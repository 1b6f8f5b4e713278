"""Turns pydantic models into CustomResourceDefinitions."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, WithJsonSchema
from pydantic.alias_generators import to_camel

from berth_core.kube.resources import Resource
from berth_core.objects.records import Document

FreeForm = Annotated[Document, WithJsonSchema({"type": "object", "x-kubernetes-preserve-unknown-fields": True})]
IntOrString = Annotated[int | str, WithJsonSchema({"x-kubernetes-int-or-string": True})]
Int32 = Annotated[int, WithJsonSchema({"type": "integer", "format": "int32"})]
Int64 = Annotated[int, WithJsonSchema({"type": "integer", "format": "int64"})]
Timestamp = Annotated[str, WithJsonSchema({"type": "string", "format": "date-time"})]


class Model(BaseModel):
    """A part of a custom resource.

    Put `x-kubernetes-*` keys in `json_schema_extra`. A Python default does not reach the CRD: for one
    that the API server should fill in, add `json_schema_extra={"x-default": value}`.
    """

    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, frozen=True, use_attribute_docstrings=True
    )


def rule(expression: str, message: str, path: str = "") -> dict[str, str]:
    """A check in CEL, which the API server makes at `kubectl apply`. `path` is the field that its message is about."""
    return {"rule": expression, "message": message} | ({"fieldPath": path} if path else {})


def rules(*checks: dict[str, str]) -> dict[str, Any]:
    """The `json_schema_extra` that adds these CEL rules to a model."""
    return {"x-kubernetes-validations": list(checks)}


def schema(model: type[BaseModel]) -> Document:
    """A custom resource's structural schema: the model's fields, plus apiVersion, kind and metadata."""
    whole = model.model_json_schema()
    root = _structural(whole, whole.get("$defs", {}))
    standard = {"apiVersion": {"type": "string"}, "kind": {"type": "string"}, "metadata": {"type": "object"}}
    return root | {"properties": standard | root.get("properties", {})}


def definition(
    resource: Resource,
    versions: Sequence[Document],
    *,
    namespaced: bool,
    short_names: Sequence[str] = (),
    annotations: Document | None = None,
) -> Document:
    """A CustomResourceDefinition. `versions` are the entries of `spec.versions`, each with its `schema(...)`."""
    names = {
        "kind": resource.kind,
        "listKind": f"{resource.kind}List",
        "plural": resource.plural,
        "singular": resource.kind.lower(),
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": resource.full_name,
            "labels": {"app.kubernetes.io/part-of": "berth"},
            **({"annotations": annotations} if annotations else {}),
        },
        "spec": {
            "group": resource.group,
            "names": names | ({"shortNames": list(short_names)} if short_names else {}),
            "scope": "Namespaced" if namespaced else "Cluster",
            "versions": list(versions),
        },
    }


def _structural(node: Document, definitions: Document) -> Document:
    """The schema without references, unions of types or titles, which Kubernetes refuses."""
    node = dict(node)
    if "anyOf" in node and "x-kubernetes-int-or-string" not in node:
        choices = [choice for choice in node.pop("anyOf") if choice.get("type") != "null"]
        if len(choices) != 1:
            raise TypeError(f"a CRD cannot express the union {choices}")
        return _structural(choices[0] | node, definitions)
    if "$ref" in node:
        return _structural(definitions[node.pop("$ref").rpartition("/")[2]] | node, definitions)
    result: Document = {}
    for key, value in node.items():
        result |= _keyword(key, value, definitions)
    return result


def _keyword(key: str, value: Any, definitions: Document) -> Document:
    match key:
        case "title" | "default" | "$defs":
            return {}
        case "x-default":
            return {"default": value}
        case "const":
            return {"enum": [value]}
        case "exclusiveMinimum":
            return {"minimum": value, key: True}
        case "properties":
            return {key: {name: _structural(child, definitions) for name, child in value.items()}}
        case "additionalProperties" if isinstance(value, bool):
            return {"x-kubernetes-preserve-unknown-fields": True} if value else {}
        case "items" | "additionalProperties":
            return {key: _structural(value, definitions)}
    return {key: value}
