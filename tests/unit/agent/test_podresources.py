"""The kubelet's podresources replies, written by field number so that they check the .proto file too."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from berth_agent import podresources
from berth_agent.readings import Allocatable, Allocation, MemoryBlock, PluginDevice
from berth_core.errors import BerthError
from tests.support.kubelet import runtime
from tests.support.kubelet.wire import encode

AGENT = Path(__file__).parents[3] / "agent"


def test_the_generated_stubs_are_current(tmp_path):
    outputs = [f"--python_out={tmp_path}", f"--pyi_out={tmp_path}"]
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", *outputs, "berth_agent/proto/podresources.proto"]
    subprocess.run(protoc, cwd=AGENT, check=True)

    for name in ("berth_agent/proto/podresources_pb2.py", "berth_agent/proto/podresources_pb2.pyi"):
        assert (AGENT / name).read_text() == (tmp_path / name).read_text(), "run `make generate`"


def test_a_listing_with_unpacked_cpus_zone_zero_and_a_zoneless_device():
    zoned = encode((1, "a.io/gpu"), (2, "g0"), (3, encode((1, b""))))
    container = encode((1, "app"), (2, zoned), (2, encode((1, "a.io/fuse"), (2, "f0"))), (3, 300), (3, b"\x01\x02"))

    listed = podresources.read_list(encode((1, encode((1, "p"), (2, "ns"), (3, container), (3, encode((1, "idle")))))))

    assert listed == {"ns/p": {"app": Allocation({1, 2, 300}, frozenset(), {PluginDevice("a.io/gpu", "g0")})}}


def test_allocatable_resources_leave_out_a_device_whose_zone_is_negative():
    def topology(*zones):
        return encode(*((1, encode((1, zone % 2**64))) for zone in zones))

    gpus = encode((1, "a.io/gpu"), (2, "g0"), (2, "g1"), (3, topology(1)))
    zoneless = encode((1, "a.io/nic"), (2, "n0"), (3, topology(-1)))
    memory = encode((1, "memory"), (2, 8 << 30), (3, topology(1, 0)))

    read = podresources.read_allocatable(encode((1, gpus), (1, zoneless), (2, b"\x02\x03"), (3, memory)))

    devices = {PluginDevice("a.io/gpu", "g0"): {1}, PluginDevice("a.io/gpu", "g1"): {1}}
    assert read == Allocatable({2, 3}, {MemoryBlock("memory", 8 << 30, (0, 1))}, devices)


@pytest.mark.parametrize("reply", [b"\x08", b"\x0a\x05ab", b"\x0b", b"\x08" + b"\xff" * 11])
async def test_a_broken_reply_is_an_error_that_names_the_socket(tmp_path_factory, reply):
    socket = tmp_path_factory.mktemp("grpc") / "other.sock"  # short, as a socket's path must be
    server = runtime.serve(socket, SimpleNamespace(List=lambda _: reply))
    client = podresources.PodResources(socket)
    try:
        with pytest.raises(BerthError, match=r"other\.sock' is no podresources socket"):
            await client.listed()
    finally:
        await client.close()
        server.stop(None).wait()
