"""Keep-alive: noticing that a client's host is gone. The kernel of a process that is merely busy still answers.

On an idle connection, keep-alive probes find that out. While data waits to be delivered there are none, and Linux
would go on trying for a quarter of an hour. Its `TCP_USER_TIMEOUT` is no remedy: that also ends the connection of a
busy client whose buffers are full. So the server looks at when the host last answered.
"""

import asyncio
import socket
import sys
from contextlib import suppress
from struct import Struct

from aiohttp import web

from linda.wire import protocol

_TCP_INFO, _TCP_RTO_MAX_MS = 11, 44  # options that only Linux has; the second, from 6.15 on
_INFO = Struct("=2xBB52xI")  # Linux's tcpi_retransmits, tcpi_probes and tcpi_last_ack_recv
_TRIES = 3


def watch_host(request: web.Request) -> None:
    """Cut a request's connection if its client's host goes silent while the handler runs."""
    if (transport := request.transport) is None or (sock := transport.get_extra_info("socket")) is None:
        return
    keep_alive(sock)
    if sys.platform == "linux" and (handler := asyncio.current_task()):
        with suppress(OSError):
            sock.setsockopt(socket.IPPROTO_TCP, _TCP_RTO_MAX_MS, 1000 * int(protocol.SILENCE) // 6)
        handler.add_done_callback(_Watch(transport, sock).end)


def keep_alive(sock: socket.socket) -> None:
    """Have the kernel probe the connection while it is idle."""
    timeout = int(protocol.SILENCE)
    options = {
        "TCP_KEEPIDLE" if hasattr(socket, "TCP_KEEPIDLE") else "TCP_KEEPALIVE": timeout // 2,
        "TCP_KEEPINTVL": timeout // 6,
        "TCP_KEEPCNT": _TRIES,
    }
    with suppress(OSError):
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in options.items():
            if hasattr(socket, name):
                sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


class _Watch:
    def __init__(self, transport: asyncio.Transport, sock: socket.socket) -> None:
        self._transport, self._socket = transport, sock
        self._look_in(protocol.SILENCE)

    def end(self, _: object) -> None:
        self._alarm.cancel()

    def _look_in(self, seconds: float) -> None:
        self._alarm = asyncio.get_running_loop().call_later(seconds, self._look)

    def _look(self) -> None:
        """Abort if the host is silent and has missed probes. An older kernel may probe only every two minutes."""
        try:
            *tries, milliseconds = _INFO.unpack(self._socket.getsockopt(socket.IPPROTO_TCP, _TCP_INFO, _INFO.size))
        except OSError:
            return  # it is closed
        if (left := protocol.SILENCE - milliseconds / 1000) <= 0 and max(tries) >= _TRIES:
            self._transport.abort()
        else:
            self._look_in(max(left, protocol.SILENCE / 60))
