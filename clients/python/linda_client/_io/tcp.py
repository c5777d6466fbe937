"""Opening and ending TCP connections, for both clients and both transports.

A name's addresses are raced, as RFC 8305 advises, so that a silent one delays the next only by a moment.
`socket.create_connection` waits out each in turn, and asyncio's own race is missing from uvloop.
"""

import os
import selectors
import socket
import threading
from _socket import socket as plain_socket
from collections import deque
from contextlib import ExitStack, suppress
from time import monotonic
from typing import Any, cast

_HEAD_START = 0.25  # seconds that an address gets before the next is tried too


def dial(host: str, port: int, timeout: float, cancelled: threading.Event | None = None) -> socket.socket:
    """A socket to the first address that answers. Its operations have the same timeout."""
    untried = deque(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    deadline, failure = monotonic() + timeout, OSError(f"{host} has no address")
    racing: set[socket.socket] = set()
    with selectors.DefaultSelector() as selector:
        try:
            while untried or racing:
                if (left := deadline - monotonic()) <= 0 or (cancelled and cancelled.is_set()):
                    raise TimeoutError("timed out")
                if untried:
                    try:
                        racing.add(sock := _begin(untried.popleft()))
                    except OSError as error:
                        failure = error
                        continue
                    selector.register(sock, selectors.EVENT_WRITE)
                for key, _ in selector.select(min(left, _HEAD_START)):
                    sock = cast(socket.socket, key.fileobj)
                    selector.unregister(sock)
                    racing.remove(sock)
                    if not (code := sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)):
                        sock.settimeout(timeout)
                        return sock
                    failure = OSError(code, os.strerror(code))
                    sock.close()
            raise failure
        finally:
            for sock in racing:
                sock.close()


def _begin(address: tuple[Any, ...]) -> socket.socket:
    with ExitStack() as on_error:
        sock = on_error.enter_context(socket.socket(*address[:3]))
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.setblocking(False)
        with suppress(BlockingIOError):
            sock.connect(address[4])
        on_error.pop_all()
        return sock


def shut_down(sock: Any) -> None:
    """End a connection, and wake any thread that waits on it.

    A TLS socket's own `shutdown` would drop the encryption under a thread that is sending. The sockets of eventlet and
    gevent are only wrappers, and have no such threads.
    """
    with suppress(OSError):
        if isinstance(sock, plain_socket):
            plain_socket.shutdown(sock, socket.SHUT_RDWR)
        elif sock is not None:
            sock.shutdown(socket.SHUT_RDWR)
