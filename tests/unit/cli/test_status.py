"""What `berth status` prints."""

import contextlib
from types import SimpleNamespace

import pytest

from berth_cli.commands import status


@pytest.fixture
def printed(monkeypatch, capsys):
    def run(found, **flags):
        async def follow(api, kinds, namespace, name, show, *, watch):
            show(found)

        api = SimpleNamespace(credentials=SimpleNamespace(namespace="shop"))
        monkeypatch.setattr(status, "connect", lambda *_: contextlib.nullcontext(api))
        monkeypatch.setattr(status, "_follow", follow)
        status.command(**flags)
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("everywhere", [False, True])
def test_it_suggests_all_namespaces_only_if_it_has_not_looked_there(printed, everywhere):
    output = printed({}, all_namespaces=everywhere)

    assert "no drains or moves" in output
    assert ("--all-namespaces" in output) is not everywhere


def test_a_move_is_one_line_in_a_pipe(printed, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    move = {
        "pod": "shop/admin-796ffbc895-wjh68",
        "node": "b1",
        "targetNode": "a2",
        "mode": "ReservationFirst",
        "state": "moving",
        "message": "WaitForBoundPodReady: waiting for pod shop/admin-796ffbc895-mxswm to be ready",
    }

    assert " ".join(move.values()).split() in [line.split() for line in printed({"moves": [move]}).splitlines()]
