"""The pod that a controller will create in a victim's place, which a resize or a rollout may have made different.

The victim is the starting point, as it shows what admission adds to the template: sidecars, defaults, tolerations.
"""

from berth_core.objects import quantity
from berth_core.objects.records import Document

_WHOLE = (
    "nodeSelector",
    "affinity",
    "tolerations",
    "topologySpreadConstraints",
    "priorityClassName",
    "runtimeClassName",
    "resources",
)


def template_spec(controller: Document | None) -> Document:
    """The spec of the controller's pod template; empty if there is none."""
    found: Document = (controller or {}).get("spec", {}).get("template", {}).get("spec", {})
    return found


def spec(victim: Document, controller: Document | None) -> Document:
    """The replacement's spec. `controller` is the victim's ReplicaSet, StatefulSet or Job; None for other kinds."""
    live: Document = victim["spec"]
    template = template_spec(controller)
    if controller is None or not template or _keeps_old_revision(victim, controller):
        return live
    metadata, outdated = victim["metadata"], _outdated(victim, controller)
    resized = any(each.get("subresource") == "resize" for each in metadata.get("managedFields", ()))
    # Nothing rolls out a ReplicaSet that stands alone, so its template may have changed with no trace on the pod.
    alone = controller.get("kind") == "ReplicaSet" and not controller["metadata"].get("ownerReferences")
    if not (outdated or resized or alone or metadata.get("generation", 1) > 1):
        return live
    # A VerticalPodAutoscaler gives the next pod the size that it gave this one.
    exact = (outdated or resized) and not any(key.startswith("vpa") for key in metadata.get("annotations", ()))
    containers = {
        kind: _containers(live.get(kind, []), template.get(kind, []), exact=exact)
        for kind in ("containers", "initContainers")
    }
    if outdated:
        live = {name: value for name, value in live.items() if name not in _WHOLE}
        live |= {name: template[name] for name in _WHOLE if name in template}
    return live | containers


def _outdated(victim: Document, controller: Document) -> bool:
    newest = controller.get("status", {}).get("updateRevision")
    return bool(newest) and victim["metadata"].get("labels", {}).get("controller-revision-hash") != newest


def _keeps_old_revision(victim: Document, controller: Document) -> bool:
    """Whether the victim is below its StatefulSet's partition, and so is made again from the old revision."""
    own = controller["spec"]
    partition = own.get("updateStrategy", {}).get("rollingUpdate", {}).get("partition", 0)
    ordinal = victim["metadata"]["name"].rpartition("-")[2]
    below = ordinal.isdecimal() and int(ordinal) - own.get("ordinals", {}).get("start", 0) < partition
    return bool(below) and _outdated(victim, controller)


def _containers(live: list[Document], made: list[Document], *, exact: bool) -> list[Document]:
    """The replacement's containers. One that the template lacks is kept, since admission injects it."""
    by_name = {each["name"]: each for each in made}
    kept = [_merged(each, by_name.pop(each["name"]), exact=exact) if each["name"] in by_name else each for each in live]
    return [*kept, *(_merged({}, each, exact=True) for each in by_name.values())]


def _merged(live: Document, made: Document, *, exact: bool) -> Document:
    """The template's amounts where it names any; unless `exact`, only those that are larger."""
    had, has = live.get("resources") or {}, made.get("resources") or {}

    def over(old: Document, new: Document) -> Document:
        wins = (name for name in new if exact or quantity.parse(new[name]) > quantity.parse(old.get(name, 0)))
        return old | {name: new[name] for name in wins}

    requests = over(had.get("requests", {}), has.get("limits", {}) | has.get("requests", {}))
    limits = over(had.get("limits", {}), has.get("limits", {}))
    valid = {
        name: most for name, most in limits.items() if quantity.parse(most) >= quantity.parse(requests.get(name, 0))
    }
    return (made if exact else live) | {"resources": {"requests": requests, "limits": valid}}
