"""Frames over a WebSocket, one to a binary message.

aiohttp makes the handshake. Then the socket is taken from it, so that a frame goes from the loop to the engine and
its replies to the socket in one call, with no task to wake on the way.
"""

import asyncio
from typing import Any

from aiohttp import web

from linda.engine.state.access import Grant
from linda.errors import InvalidRequest
from linda.limits import MIB
from linda.server.context import GRANT, HUB
from linda.server.hub import Hub
from linda.server.transports.keepalive import watch_host
from linda.wire import cbor, framing, protocol

_BACKLOG = 4 * MIB  # of unsent replies, past which a client's further requests are left unread


class _Socket(asyncio.Protocol):
    def __init__(self, hub: Hub, transport: asyncio.Transport, grant: Grant, address: str) -> None:
        self._hub, self._transport = hub, transport
        self._former = transport.get_protocol()
        self._unwrapper = framing.Unwrapper(hub.limits.request_bytes, framing.CLEAR)
        self._connection = hub.connect(self, grant, address)
        transport.set_protocol(self)
        framing.limit_reads(transport)
        transport.set_write_buffer_limits(_BACKLOG)

    def data_received(self, data: bytes) -> None:
        if lone := self._unwrapper.lone(data):
            self._hub.receive(self._connection, lone)
            return
        hub, connection = self._hub, self._connection
        try:
            for opcode, payload in self._unwrapper.feed(data):
                if opcode == framing.BINARY:
                    hub.receive(connection, payload)
                elif opcode == framing.PING:
                    self._write(payload[:125], framing.PONG)
                elif opcode == framing.CLOSE:
                    self.hang_up()
                elif opcode == framing.TEXT:
                    raise framing.Malformed("frames are CBOR, and go in binary messages")
        except framing.TooLarge as large:
            hub.reject(connection, hub.limits.exceeded("request_bytes", f"a frame has {large.args[0]:,} bytes"))
        except framing.Malformed as malformed:
            hub.reject(connection, InvalidRequest(str(malformed)))

    def connection_lost(self, exc: Exception | None) -> None:
        self._hub.disconnect(self._connection)
        self._former.connection_lost(exc)  # which cancels the handler

    def pause_writing(self) -> None:
        self._transport.pause_reading()
        self._hub.pace(self._connection, paused=True)

    def resume_writing(self) -> None:
        self._transport.resume_reading()
        self._hub.pace(self._connection, paused=False)

    def deliver(self, replies: list[Any]) -> None:
        if not self._transport.is_closing():
            self._transport.write(framing.wrap(cbor.dumps(replies)))

    def hang_up(self) -> None:
        self._write(b"", framing.CLOSE)
        self._transport.close()

    def _write(self, payload: bytes, opcode: int) -> None:
        if not self._transport.is_closing():
            self._transport.write(framing.wrap(payload, b"", opcode))


async def serve_websocket(request: web.Request) -> web.StreamResponse:
    response = web.WebSocketResponse(compress=False, protocols=[protocol.SUBPROTOCOL])
    try:
        await response.prepare(request)
    except ConnectionError:
        return web.Response()  # the client left during the handshake
    if request.transport is not None:
        watch_host(request)
        _Socket(request.app[HUB], request.transport, request[GRANT], request.remote or "")
        await asyncio.Future()
    return response
