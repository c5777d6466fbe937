"""Frames over plain HTTP requests, for networks that refuse WebSockets.

A tunnel is a numbered series of POSTs. Each carries a frame or nothing, and is held open until there are replies to
return or the next one arrives. If any of them goes astray the tunnel is finished, exactly like a cut connection.
"""

import asyncio
from contextlib import suppress
from typing import Any

from aiohttp import web

from linda.errors import InvalidRequest, Unavailable
from linda.server.context import CBOR, GRANT, HUB, read_body
from linda.wire import cbor, protocol

TUNNELS = web.AppKey("tunnels", dict[str, "Tunnel"])

_HOLD = 20.0  # seconds; shorter than the idle timeouts of common proxies
_OVERTAKEN = 10.0  # how long a request waits for the one before it


class Tunnel:
    """One connection to the hub, carried by a series of POSTs."""

    def __init__(self, request: web.Request, name: str) -> None:
        self._hub, self._tunnels, self._name = request.app[HUB], request.app[TUNNELS], name
        self._connection = self._hub.connect(self, request[GRANT], request.remote or "")
        self._replies: list[Any] = []
        self._posts = 0
        self._open = True
        self._changed = asyncio.Event()
        self._idle: asyncio.TimerHandle | None = None
        self._tunnels[name] = self

    def deliver(self, replies: list[Any]) -> None:
        self._replies += replies
        self._notify()

    def hang_up(self) -> None:
        self._open = False
        self._tunnels.pop(self._name, None)
        if self._idle is not None:
            self._idle.cancel()
        self._hub.disconnect(self._connection)
        self._notify()

    async def exchange(self, number: int, body: bytes) -> list[Any]:
        """Give the hub one POST's frame, in its turn, and return the replies for that POST's response."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_OVERTAKEN):
                while self._open and self._posts < number - 1:
                    await self._changed.wait()
        if not self._open or self._posts != number - 1:
            raise Unavailable(f"this tunnel cannot take request {number}; open another")
        self._begin(body)
        with suppress(TimeoutError):
            async with asyncio.timeout(_HOLD):
                while self._open and self._posts == number and not self._replies:
                    await self._changed.wait()
        if self._posts != number:
            return []  # a later request may have taken earlier replies, and the client reads this response first
        if not (self._open or self._replies):
            raise Unavailable("the server has closed this tunnel")
        replies, self._replies = self._replies, []
        return replies

    def _begin(self, body: bytes) -> None:
        self._posts += 1
        self._notify()
        if self._idle is not None:
            self._idle.cancel()
        self._idle = asyncio.get_running_loop().call_later(protocol.SILENCE, self.hang_up)
        if body:
            self._hub.receive(self._connection, body)

    def _notify(self) -> None:
        self._changed.set()
        self._changed.clear()


async def serve_tunnel(request: web.Request) -> web.Response:
    name, number = request[GRANT].prefix + request.match_info["tunnel"], int(request.match_info["number"])
    if request.content_type != CBOR:
        raise InvalidRequest(f"a tunnel's requests have the content type {CBOR}")
    body = await read_body(request)
    tunnel = request.app[TUNNELS].get(name) or (Tunnel(request, name) if number == 1 else None)
    if tunnel is None:
        raise Unavailable("this tunnel is closed; open another")
    try:
        return web.Response(body=cbor.dumps(await tunnel.exchange(number, body)), content_type=CBOR)
    except asyncio.CancelledError:
        tunnel.hang_up()
        raise
