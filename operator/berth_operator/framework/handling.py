"""What a feature's kopf handler needs: a selector for its custom resource, and the way to that resource's store."""

from collections.abc import Callable

import kopf

from berth_core.kube.resources import Resource

WATCHED: set[Resource] = set()
"""The custom resources whose controllers are switched on. It is global as kopf gives a selector no `memo`."""


def if_watched(resource: Resource) -> Callable[[kopf.Resource], bool]:
    """A kopf selector that matches the resource only while its controller is on. Else it needs no CRD and no RBAC."""
    return lambda found: (found.version, found.plural) == (resource.version, resource.plural) and resource in WATCHED


def store(resource: Resource, event: kopf.RawEvent, memo: kopf.Memo) -> None:
    """Put kopf's event into the resource's store, whose listeners queue the key for `reconcile`.

    A handler does no more than this. kopf would run it in a standby too, and would never retry it.
    """
    memo.manager.custom_resources[resource].observe(event["type"], event["object"])
