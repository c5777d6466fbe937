"""The asyncio client's two transports: a WebSocket, and plain HTTP requests."""

import asyncio
import os
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Protocol, TypeAlias, TypeVar, cast

from linda.errors import LindaError
from linda.wire.framing import limit_reads
from linda_client._io.connection import Transport
from linda_client._io.settings import CONNECT_TIMEOUT, Settings
from linda_client._io.tcp import dial, shut_down
from linda_client._io.websocket import Framing, tls_context


class Closable(Protocol):
    def close(self) -> None: ...


ClosableT = TypeVar("ClosableT", bound=Closable)


class AsyncTransport(Transport, Protocol):
    """A transport that hands what arrives to a listener on the event loop."""

    def is_backed_up(self) -> bool:
        """Whether a large frame is still on its way out, and moving."""


Listener: TypeAlias = Callable[[AsyncTransport, list[bytes] | Exception], None]
"""Is told of the frames that arrive, and at last of why no more will."""


async def open_in_thread(make: Callable[[threading.Event], ClosableT]) -> ClosableT:
    """If the caller is cancelled, the event that `make` was given is set, and whatever it still makes is closed."""
    made: Future[ClosableT] = Future()
    made.set_running_or_notify_cancel()
    cancelled = threading.Event()

    def run() -> None:
        try:
            made.set_result(make(cancelled))
        except BaseException as error:
            made.set_exception(error)

    threading.Thread(target=run, name="linda-opener", daemon=True).start()
    try:
        return await asyncio.wrap_future(made)
    except asyncio.CancelledError:
        cancelled.set()
        made.add_done_callback(lambda _: None if made.exception() else made.result().close())
        raise


async def open_transport(settings: Settings, listener: Listener, drained: Callable[[], None]) -> AsyncTransport:
    """`drained` is called when a transport that had no room has some again."""
    if settings.transport == "http":
        tunnel = _Tunnel(listener)
        await tunnel.open(settings, drained)
        return tunnel
    endpoint = settings.endpoint
    tls = tls_context() if endpoint.secure else None
    sock = await open_in_thread(lambda cancelled: dial(endpoint.host, endpoint.port, CONNECT_TIMEOUT, cancelled))
    transport = _WebSocket(settings, listener, sock)
    try:
        await asyncio.get_running_loop().create_connection(
            lambda: transport, sock=sock, ssl=tls, server_hostname=endpoint.host if tls else None
        )
        if cause := await transport.opened:
            raise cause
    except BaseException:
        transport.close()
        raise
    return transport


class _WebSocket(asyncio.Protocol):
    _transport: asyncio.Transport

    def __init__(self, settings: Settings, listener: Listener, sock: socket.socket) -> None:
        self._framing = Framing(settings)
        self._listener, self._socket = listener, sock
        self._backlog = 0
        self._loop = asyncio.get_running_loop()
        self.opened: asyncio.Future[Exception | None] = self._loop.create_future()
        """A failure is its result, since asyncio would log an exception that a cancelled caller left unread."""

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
            self.opened.set_result(cause)

    def has_room(self) -> bool:
        return True

    def send(self, frame: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(self._framing.wrap(frame))

    def is_backed_up(self) -> bool:
        before, self._backlog = self._backlog, self._transport.get_write_buffer_size()
        return self._backlog < before

    def close(self) -> None:
        """A transport needs a turn of its loop to close. Before there is one, `create_connection` closes the socket."""
        if not self._loop.is_running():
            shut_down(self._socket)
        if hasattr(self, "_transport") and not self._loop.is_closed():
            self._transport.abort()

    def close_after_fork(self) -> None:
        """The loop's selector is shared with the parent, so the descriptor is put out of use without telling it."""
        with suppress(OSError), open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), self._transport.get_extra_info("socket").fileno())


class _Tunnel:
    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._loop = asyncio.get_running_loop()
        self._open = False

    async def open(self, settings: Settings, drained: Callable[[], None]) -> None:
        from linda_client._io.tunnel import TunnelTransport

        self._tunnel = await open_in_thread(
            partial(TunnelTransport, settings, partial(self._on_loop, drained), partial(self._on_loop, self._collect))
        )
        self._open = True

    def has_room(self) -> bool:
        return self._tunnel.has_room()

    def send(self, frame: bytes) -> None:
        self._tunnel.send(frame)

    def close(self) -> None:
        self._tunnel.close()

    def close_after_fork(self) -> None:
        self._tunnel.close_after_fork()

    def is_backed_up(self) -> bool:
        return False

    def _on_loop(self, callback: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(callback)

    def _collect(self) -> None:
        try:
            while self._open and (frames := self._tunnel.receive()):
                self._listener(self, frames)
        except (OSError, LindaError) as cause:
            self._listener(self, cause)
