"""The kubelet's gRPC service `v1.PodResourcesLister`."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import grpc

from berth_agent.protobuf import decode, integers, text
from berth_agent.samples import Allocatable, Block, Containers, Device, Held
from berth_core.errors import BerthError

T = TypeVar("T")
_TIMEOUT = 10.0
_OPTIONS = (
    ("grpc.default_authority", "localhost"),
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_receive_message_length", 64 << 20),
    ("grpc.use_local_subchannel_pool", 1),  # or a new channel would inherit the last one's reconnect backoff
)


class PodResources:
    def __init__(self, socket: Path) -> None:
        self._socket = socket
        self._channel = grpc.aio.insecure_channel(f"unix:{socket.absolute()}", _OPTIONS)

    async def close(self) -> None:
        await self._channel.close(None)

    async def listed(self) -> dict[str, Containers]:
        return await self._call("List", read_list)

    async def allocatable(self) -> Allocatable:
        return await self._call("GetAllocatableResources", read_allocatable)

    async def _call(self, method: str, read: Callable[[bytes], T]) -> T:
        try:
            call: Any = self._channel.unary_unary(f"/v1.PodResourcesLister/{method}")
            return read(await call(b"", timeout=_TIMEOUT))
        except grpc.aio.AioRpcError as error:
            raise BerthError(
                f"the kubelet does not answer on {str(self._socket)!r} ({error.code().name}):"
                " check that it runs, and that the agent runs as root"
            ) from error
        except (ValueError, TypeError) as error:
            raise BerthError(f"{str(self._socket)!r} is no podresources socket ({error}): check its path") from error


def read_list(reply: bytes) -> dict[str, Containers]:
    pods: dict[str, Containers] = {}
    for key, containers in map(_pod, decode(reply)[1]):
        # A pod and its namesake's successor can be listed together.
        pods[key] = containers or pods.get(key, {})
    return pods


def read_allocatable(reply: bytes) -> Allocatable:
    fields = decode(reply)
    return Allocatable(frozenset(integers(fields[2])), frozenset(map(_block, fields[3])), _devices(fields[1]))


@lru_cache(maxsize=512)
def _pod(message: bytes) -> tuple[str, Containers]:
    pod, containers = decode(message), {}
    for fields in map(decode, pod[3]):
        held = Held(frozenset(integers(fields[3])), frozenset(map(_block, fields[4])), frozenset(_devices(fields[2])))
        if any(held):
            containers[text(fields[1])] = held
    return f"{text(pod[2])}/{text(pod[1])}", containers


def _block(message: bytes) -> Block:
    fields = decode(message)
    return Block(text(fields[1]), sum(fields[2]), _zones(fields[3]))


def _devices(messages: list[bytes]) -> dict[Device, frozenset[int]]:
    found: dict[Device, frozenset[int]] = {}
    for fields in map(decode, messages):
        if zones := frozenset(_zones(fields[3])):
            for device in (Device(text(fields[1]), text([name])) for name in fields[2]):
                found[device] = found.get(device, frozenset()) | zones
    return found


def _zones(topology: list[bytes]) -> tuple[int, ...]:
    ids = (sum(decode(node)[1]) for each in topology for node in decode(each)[1])
    return tuple(sorted(zone for zone in ids if zone < 1 << 63))  # the rest are negative: no zone
