"""Frames over a WebSocket, one to a binary message."""

import asyncio
import struct
from typing import Any

from aiohttp import WSCloseCode, WSMsgType, web

from linda.errors import InvalidRequest
from linda.limits import MIB
from linda.server.http import HUB, watch_host
from linda.wire import cbor

_BACKLOG = 4 * MIB  # of unsent replies, past which a client's further requests are left unread


class _Socket:
    """Writes straight to the transport. A reply is often caused by another client's request, which must not wait."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport

    def deliver(self, replies: list[Any]) -> None:
        if not self._transport.is_closing():
            self._transport.write(_binary_message(cbor.dumps(replies)))

    def hang_up(self) -> None:
        self._transport.close()


async def serve_websocket(request: web.Request) -> web.StreamResponse:
    hub = request.app[HUB]
    socket = web.WebSocketResponse(compress=False, max_msg_size=hub.limits.request_bytes + 1, timeout=1)
    writer = await socket.prepare(request)
    transport = request.transport
    if transport is None:
        return socket
    watch_host(request)
    link = hub.connect(_Socket(transport))
    try:
        while (message := await socket.receive()).type is WSMsgType.BINARY:
            hub.receive(link, message.data)
            if transport.get_write_buffer_size() > _BACKLOG:
                await writer.drain()
        if message.type is WSMsgType.TEXT:
            hub.reject(link, InvalidRequest("frames are CBOR, and go in binary messages"))
            await socket.close(code=WSCloseCode.UNSUPPORTED_DATA)
    except ConnectionError:
        pass
    finally:
        hub.disconnect(link)
    return socket


def _binary_message(payload: bytes) -> bytes:
    """RFC 6455, section 5.2: a server's messages are not masked, so they need only a header."""
    size = len(payload)
    if size < 126:
        return bytes((0x82, size)) + payload
    return (struct.pack("!BBH", 0x82, 126, size) if size < 65536 else struct.pack("!BBQ", 0x82, 127, size)) + payload
