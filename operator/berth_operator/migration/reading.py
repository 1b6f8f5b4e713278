"""Asks the API itself, for the decisions that must not rest on a cache."""

import msgspec

from berth_core import pods
from berth_core.api import Api
from berth_core.pods import Pod
from berth_core.resources import PODS


async def read_pod(api: Api, key: str, uid: str) -> Pod | None:
    """The pod as it is now, if it has this UID or none is asked for."""
    found = await api.get(PODS, key)
    pod = pods.decode(msgspec.json.encode(found)) if found else None
    return pod if pod is not None and uid in ("", pod.uid) else None
