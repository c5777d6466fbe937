"""Noticing that a client's host has fallen silent. The kernel of a process that is merely busy still answers.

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

_TCP_INFO = 11  # the option, which only Linux has
_INFO = Struct("=2xBB52xI")  # Linux's tcpi_retransmits, tcpi_probes and tcpi_last_ack_recv


def watch_host(request: web.Request) -> None:
    """It is watched for as long as the request's handler runs."""
    if (transport := request.transport) is None or (sock := transport.get_extra_info("socket")) is None:
        return
    silence = int(protocol.SILENCE)
    options = {
        "TCP_KEEPIDLE" if hasattr(socket, "TCP_KEEPIDLE") else "TCP_KEEPALIVE": silence // 2,
        "TCP_KEEPINTVL": silence // 6,
        "TCP_KEEPCNT": 3,
    }
    with suppress(OSError):
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in options.items():
            if hasattr(socket, name):
                sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    if sys.platform == "linux" and (handler := asyncio.current_task()):
        handler.add_done_callback(_Watch(transport).end)


class _Watch:
    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._look_in(protocol.SILENCE, doubted=False)

    def end(self, _: object) -> None:
        self._alarm.cancel()

    def _look_in(self, seconds: float, doubted: bool) -> None:
        self._alarm = asyncio.get_running_loop().call_later(seconds, self._look, doubted)

    def _look(self, doubted: bool) -> None:
        """Probes of a full buffer come up to two minutes apart, so quiet alone proves nothing; nor does one probe
        whose answer is on its way."""
        if self._transport.is_closing() or not (heard := self._heard()):
            return
        quiet, unanswered = heard
        if quiet < protocol.SILENCE:
            self._look_in(protocol.SILENCE - quiet, doubted=False)
        elif unanswered and doubted:
            self._transport.abort()
        else:
            self._look_in(protocol.SILENCE / 60, doubted=unanswered)

    def _heard(self) -> tuple[float, bool] | None:
        """Seconds since the host last answered, and whether it has been asked since."""
        with suppress(OSError):
            info = self._transport.get_extra_info("socket").getsockopt(socket.IPPROTO_TCP, _TCP_INFO, _INFO.size)
            retransmits, probes, milliseconds = _INFO.unpack(info)
            return milliseconds / 1000, bool(retransmits or probes)
        return None
