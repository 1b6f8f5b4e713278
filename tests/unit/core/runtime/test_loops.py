import asyncio
import contextlib
import socket
import ssl

from berth_core.runtime import process
from berth_sandbox import certificates


def test_a_connection_that_is_cancelled_at_any_point_of_its_handshake_logs_nothing(tmp_path, caplog):
    keys, serving = certificates.generate(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    (tmp_path / "server.pem").write_bytes(keys.server + keys.server_key)
    serving.load_cert_chain(tmp_path / "server.pem")
    tls = ssl.create_default_context(cadata=keys.authority.decode())

    async def connects_within(turns):
        near, far = socket.socketpair()
        far.setblocking(False)
        with near, serving.wrap_socket(far, server_side=True, do_handshake_on_connect=False) as server:
            connecting = asyncio.create_task(asyncio.open_connection(sock=near, ssl=tls, server_hostname="127.0.0.1"))
            for _ in range(turns):
                await asyncio.sleep(0)
                with contextlib.suppress(ssl.SSLWantReadError):  # it answers within a turn, as to a busy client
                    server.do_handshake()
            connecting.cancel()
            await asyncio.wait([connecting])
            if not connecting.cancelled():
                connecting.result()[1].transport.abort()
            return not connecting.cancelled()

    assert any(process.run(connects_within(turns)) for turns in range(1, 20))
    assert caplog.text == ""


def test_any_other_error_of_the_loop_is_logged(caplog):
    async def fail_in_a_callback():
        asyncio.get_running_loop().call_soon(int, "no number")
        await asyncio.sleep(0)

    process.run(fail_in_a_callback())

    assert "no number" in caplog.text
