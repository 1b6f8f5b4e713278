"""Asking the kubelet, against a mock that is both the API server and the kubelet."""

import asyncio
import ssl
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from berth_agent import configz
from berth_core.apis.config.agent import AgentSettings
from berth_core.kube.credentials import Credentials
from berth_core.runtime.workqueue import Backoff
from berth_sandbox import certificates

ANSWER = {"topologyManagerPolicy": "restricted"}


@pytest.fixture
async def kubelet(tmp_path, monkeypatch):
    """It answers with each of `statuses`, then with 200. `authority` is the one that signed its certificate."""
    monkeypatch.setattr(configz, "_RETRY", Backoff(0.01, 0.01))
    keys, mock = certificates.generate(), SimpleNamespace(statuses=[], tokens=[])

    async def answer(request):
        mock.tokens.append(request.headers.get("Authorization"))
        return web.json_response({"kubeletconfig": ANSWER}, status=mock.statuses.pop(0) if mock.statuses else 200)

    (tmp_path / "server.pem").write_bytes(keys.server + keys.server_key)
    tls, app = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), web.Application()
    tls.load_cert_chain(tmp_path / "server.pem")
    app.router.add_get("/configz", answer)
    server = TestServer(app)
    await server.start_server(ssl=tls)
    mock.port, mock.authority, mock.certificate = server.port, keys.authority, keys.server
    yield mock
    await server.close()


@pytest.fixture
async def ask(kubelet, tmp_path):
    started = []

    def start(authority=None, insecure=False, **settings):
        async def get(*_):
            addresses = [{"type": "Hostname", "address": "n1"}, {"type": "InternalIP", "address": "127.0.0.1"}]
            status = {"addresses": addresses, "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet.port}}}
            return {"status": status | {"nodeInfo": {"kubeletVersion": "v1.33.4-eks-2d5f260"}}}

        tls = ssl.create_default_context(cadata=(authority or kubelet.authority).decode())
        if insecure:
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        credentials = Credentials("https://unused", None, "default", tls, headers={"Authorization": "Bearer own"})
        started.append(
            configz.Configz(
                SimpleNamespace(get=get, credentials=credentials),
                "n1",
                AgentSettings(kubelet_root=tmp_path, **settings),
            )
        )
        started[-1].start()
        return started[-1]

    yield start
    for each in started:
        each.stop()


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.002)


async def test_a_starting_kubelet_is_awaited_at_its_nodes_address(kubelet, ask):
    kubelet.statuses = [500, 500]

    asked = ask()
    await until(lambda: not asked.pending)

    assert (asked.answer, asked.version, kubelet.tokens) == (ANSWER, (1, 33), ["Bearer own"] * 3)


async def test_a_refusal_is_not_awaited_but_a_later_grant_is_noticed(kubelet, ask):
    kubelet.statuses = [403] * 10_000

    asked = ask()
    await until(lambda: not asked.pending)
    assert (asked.answer, asked.failure[:3]) == (None, "403")

    kubelet.statuses.clear()
    await until(lambda: asked.answer == ANSWER)


@pytest.mark.parametrize("insecure", [False, True], ids=["another authority", "insecure-skip-tls-verify"])
async def test_a_kubelet_that_cannot_be_verified_gets_no_token_and_the_agent_says_so(kubelet, ask, tmp_path, insecure):
    other = certificates.generate()
    (tmp_path / "other.crt").write_bytes(other.server)

    asked = ask(other.authority, insecure=insecure), ask(other.authority, kubelet_certificate=tmp_path / "other.crt")
    await until(lambda: not any(each.pending for each in asked))

    assert kubelet.tokens == []
    assert all(each.answer is None and "agent.kubeletCertificate" in each.failure for each in asked)


async def test_a_kubelet_that_signs_its_own_certificate_is_verified_by_the_file_in_its_root(kubelet, ask, tmp_path):
    (tmp_path / "pki").mkdir()
    (tmp_path / "pki/kubelet.crt").write_bytes(kubelet.certificate)

    asked = ask(certificates.generate().authority)
    await until(lambda: not asked.pending)

    assert (asked.answer, kubelet.tokens) == (ANSWER, ["Bearer own"])


async def test_without_verification_the_kubelet_is_asked_with_no_token(kubelet, ask):
    kubelet.statuses = [401]

    asked = ask(verify_kubelet=False)
    await until(lambda: asked.answer)

    assert kubelet.tokens == [None, None]
