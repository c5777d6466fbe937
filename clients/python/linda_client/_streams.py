"""The asyncio client's two transports, behind one face."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol, TypeAlias, cast

from linda.errors import LindaError
from linda.wire.framing import limit_reads
from linda_client._settings import Settings
from linda_client._websocket import Framing, tls_context


class Stream(Protocol):
    def send(self, frame: bytes) -> None: ...
    def close(self) -> None: ...
    def forsake(self) -> None: ...

    def is_backed_up(self) -> bool:
        """Whether a large frame is still on its way out, and moving."""


Listener: TypeAlias = Callable[[Stream, list[bytes] | Exception], None]
"""Is told of the frames that arrive, and at last of why no more will."""


async def open_stream(settings: Settings, listener: Listener) -> Stream:
    if settings.transport == "http":
        tunnel = _Tunnel(listener)
        await tunnel.open(settings)
        return tunnel
    endpoint, stream = settings.endpoint, _WebSocket(settings, listener)
    tls = tls_context() if endpoint.secure else None
    await asyncio.get_running_loop().create_connection(lambda: stream, endpoint.host, endpoint.port, ssl=tls)
    try:
        await stream.opened
    except BaseException:
        stream.close()
        raise
    return stream


class _WebSocket(asyncio.Protocol):
    def __init__(self, settings: Settings, listener: Listener) -> None:
        self._framing = Framing(settings)
        self._listener = listener
        self._backlog = 0
        self.opened: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        limit_reads(transport)
        self._transport.write(self._framing.handshake())

    def data_received(self, data: bytes) -> None:
        try:
            frames = self._framing.unwrap(data)
        except (OSError, LindaError) as cause:
            self.connection_lost(cause)
            return
        if self.opened.done():
            self._listener(self, frames)
        elif self._framing.open:
            self.opened.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        cause = exc or ConnectionError("the connection was closed")
        if self.opened.done():
            self._listener(self, cause)
        else:
            self.opened.set_exception(cause)

    def send(self, frame: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(self._framing.wrap(frame))

    def is_backed_up(self) -> bool:
        before, self._backlog = self._backlog, self._transport.get_write_buffer_size()
        return self._backlog < before

    def close(self) -> None:
        self._transport.abort()

    def forsake(self) -> None:
        """The loop's selector is shared with the parent, so the descriptor is put out of use without telling it."""
        with suppress(OSError), open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), self._transport.get_extra_info("socket").fileno())


class _Tunnel:
    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._loop = asyncio.get_running_loop()
        self._open = False

    async def open(self, settings: Settings) -> None:
        from linda_client._tunnel import TunnelChannel

        opening = self._loop.run_in_executor(None, TunnelChannel, settings, self._arrived)
        try:
            self._channel = await asyncio.shield(opening)
        except asyncio.CancelledError:
            opening.add_done_callback(lambda _: None if opening.exception() else opening.result().close())
            raise
        self._open = True

    def send(self, frame: bytes) -> None:
        self._channel.send(frame)

    def close(self) -> None:
        self._channel.close()

    def forsake(self) -> None:
        self._channel.forsake()

    def is_backed_up(self) -> bool:
        return False

    def _arrived(self) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._collect)

    def _collect(self) -> None:
        try:
            while self._open and (frames := self._channel.receive()):
                self._listener(self, frames)
        except (OSError, LindaError) as cause:
            self._listener(self, cause)
