"""Connects a kubelet's private loopback to the test's API server. See `launch`."""

import contextlib
import socket
import threading


class Relay:
    def __init__(self, path, port):
        self._port = port
        self._listeners = [socket.create_server(str(path), family=socket.AF_UNIX)]
        _serve(self._listeners[0], self._take_over)

    def close(self):
        for listener in self._listeners:
            with listener, contextlib.suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)

    def _take_over(self, handover):
        for descriptor in socket.recv_fds(handover, 1, 1)[1]:
            self._listeners.append(socket.socket(fileno=descriptor))
            _serve(self._listeners[-1], self._forward)

    def _forward(self, kubelet):
        with socket.create_connection(("127.0.0.1", self._port)) as server:
            replies = _in_background(_copy, server, kubelet)
            _copy(kubelet, server)
            replies.join()


def _serve(listener, handle):
    def answer(connection):
        with connection, contextlib.suppress(OSError):
            handle(connection)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                _in_background(answer, listener.accept()[0])

    _in_background(accept)


def _copy(source, sink):
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def _in_background(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread
