"""A client of the kubelet's podresources API, the gRPC service `v1.PodResourcesLister`."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import grpc
from google.protobuf.message import DecodeError

from berth_agent.proto import podresources_pb2 as pb
from berth_agent.readings import Allocatable, Allocation, Containers, MemoryBlock, PluginDevice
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
    """A connection to the podresources socket. Calls raise `BerthError` if it gives no valid answer."""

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
            return read(await call(b"", timeout=_TIMEOUT))  # neither request has fields
        except grpc.aio.AioRpcError as error:
            raise BerthError(
                f"the kubelet does not answer on {str(self._socket)!r} ({error.code().name}):"
                " check that it runs, and that the agent runs as root"
            ) from error
        except DecodeError as error:
            raise BerthError(f"{str(self._socket)!r} is no podresources socket ({error}): check its path") from error


def read_list(reply: bytes) -> dict[str, Containers]:
    """Each active pod by `namespace/name`, with those of its containers that hold something."""
    pods: dict[str, Containers] = {}
    for pod in pb.ListPodResourcesResponse.FromString(reply).pod_resources:
        key, containers = _pod(pod.SerializeToString())
        # A terminating pod and a new pod of the same name can be listed together.
        pods[key] = containers or pods.get(key, {})
    return pods


def read_allocatable(reply: bytes) -> Allocatable:
    message = pb.AllocatableResourcesResponse.FromString(reply)
    return Allocatable(frozenset(message.cpu_ids), frozenset(map(_block, message.memory)), _devices(message.devices))


@lru_cache(maxsize=512)
def _pod(encoded: bytes) -> tuple[str, Containers]:
    """Cached by the pod's bytes, because nearly every poll lists the same pods again."""
    pod, containers = pb.PodResources.FromString(encoded), {}
    for each in pod.containers:
        held = Allocation(
            frozenset(each.cpu_ids), frozenset(map(_block, each.memory)), frozenset(_devices(each.devices))
        )
        if any(held):
            containers[each.name] = held
    return f"{pod.namespace}/{pod.name}", containers


def _block(memory: pb.ContainerMemory) -> MemoryBlock:
    return MemoryBlock(memory.memory_type, memory.size, _zones(memory.topology))


def _devices(messages: Iterable[pb.ContainerDevices]) -> dict[PluginDevice, frozenset[int]]:
    found: dict[PluginDevice, frozenset[int]] = {}
    for message in messages:
        if zones := frozenset(_zones(message.topology)):
            for device in (PluginDevice(message.resource_name, name) for name in message.device_ids):
                found[device] = found.get(device, frozenset()) | zones
    return found


def _zones(topology: pb.TopologyInfo) -> tuple[int, ...]:
    return tuple(sorted(node.id for node in topology.nodes if node.id >= 0))
