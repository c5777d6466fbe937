"""The asyncio client's connection. Requests made in one turn of the loop share a frame."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any, Self

from linda.errors import InvalidRequest, LindaError, Unavailable
from linda_client._callbacks.lanes import Turn
from linda_client._callbacks.runners import Callbacks, TaskCallbacks, current_turn
from linda_client._io.async_transports import AsyncTransport, open_transport
from linda_client._io.connection import GOODBYE_TIMEOUT, QUICK_CALL, TICK, Connection, Steps
from linda_client._io.forks import notice_fork
from linda_client._io.settings import CONNECT_TIMEOUT, Settings
from linda_client._protocol.session import Call, ClientSession, Unreadable, settle, settle_step

_FRAME_REQUESTS = 16


def _resolve(answered: asyncio.Future[None], call: Call) -> None:
    if not answered.done():
        answered.set_result(None)


def _background(coroutine: Coroutine[Any, Any, None], name: str) -> asyncio.Task[None]:
    """A task of the client's own. A program may close its loop under it, and asyncio should not log that."""
    task = asyncio.create_task(coroutine, name=name)
    with suppress(AttributeError):
        task._log_destroy_pending = False  # type: ignore[attr-defined]
    return task


async def _aside(call: Call, answered: asyncio.Future[None], callbacks: Callbacks, turn: Turn) -> None:
    """A callback keeps its lane through a quick call, and leaves it for one that waits."""
    if not call.may_wait:
        await asyncio.wait([answered], timeout=QUICK_CALL)
    if not answered.done():
        admitted = asyncio.Event()
        callbacks.step_out(turn)
        try:
            await answered
        finally:
            callbacks.step_in(turn, admitted.set)
        await admitted.wait()


class AwaitingConnection(Connection):
    """The asyncio client's connection, which belongs to the loop on which it is first used."""

    def __init__(self, settings: Settings, first: Self | None = None, session: ClientSession | None = None) -> None:
        super().__init__(settings, first, session)
        self._loop: asyncio.AbstractEventLoop | None = None
        self.callbacks = first.callbacks if first else TaskCallbacks(self.session.inbox)
        self._transport: AsyncTransport | None = None
        self._cause: Exception | None = None
        self._changed = asyncio.Event()
        self._keeper: asyncio.Task[None] | None = None
        self._opening = asyncio.Lock()
        self._queued = 0

    async def open(self) -> None:
        """Connect now, or raise. If one task is cancelled here, the next makes its own attempt."""
        async with self._opening:
            self.require_open()
            if self._loop is not None:
                return
            try:
                for _ in self.settings.addresses:
                    if await self._connect():
                        return
                raise self.explain(self._cause)
            finally:
                if self.closed:
                    self._drop()
                elif self.session.ready:
                    self._start_keeper()

    def run(self, steps: Steps[Any], name: str = "") -> Coroutine[Any, Any, Any]:
        coroutine = self._run(steps)
        coroutine.__qualname__ = name  # type: ignore[attr-defined]  # for the warning that it was never awaited
        return coroutine

    async def exchange(self, calls: list[Call], signal: Call, oldest: Call) -> None:
        loop = asyncio.get_running_loop()
        if loop is not self._loop:
            await self._adopt()
        for call in calls:
            self.require_open()
            self.by_session[self.router.submit(call, monotonic()).via]._write_soon(loop)
        if not signal.done:
            answered: asyncio.Future[None] = asyncio.Future(loop=loop)
            signal.wake = partial(_resolve, answered)
            callback = current_turn.get()
            await (_aside(signal, answered, *callback) if callback else answered)

    def withdraw(self, *calls: Call) -> None:
        if self.router.abandon([*calls], monotonic()):
            self.flush_in_background()

    def send(self, call: Call) -> Call:
        super().send(call)
        self.flush_in_background()
        return call

    def open_sibling(self, session: ClientSession) -> None:
        connection = AwaitingConnection(self.settings, self, session)
        if not self.closed:
            connection._start_keeper()

    def flush_in_background(self) -> None:
        notice_fork()
        if self._loop is not None and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._write_all)

    def flush(self) -> None:
        for connection in self.all:
            if connection._loop is not None and not connection._queued:
                connection._write_soon(connection._loop)

    async def close(self) -> None:
        if self.closed:
            return
        if self._loop is not None and self._loop is not asyncio.get_running_loop():
            await self._close_on(self._loop)
            return
        connections = self._refuse_calls()
        try:
            for connection in connections:
                await connection._say_goodbye()
        finally:
            keepers = [c._keeper for c in connections if c._keeper and c._keeper is not asyncio.current_task()]
            for connection in connections:
                connection._drop()
            for keeper in keepers:
                keeper.cancel()
            if keepers:
                await asyncio.wait(keepers)

    def close_after_fork(self) -> None:
        for connection in self.all:
            connection.closed = True
            if connection._transport is not None:
                connection._transport.close_after_fork()

    async def _close_on(self, loop: asyncio.AbstractEventLoop) -> None:
        """Close from another loop. If its own is not running, no goodbye can be sent, and the grace runs out."""
        if loop.is_running():
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self.close(), loop))
            return
        for connection in self.all if loop.is_closed() else self._refuse_calls():
            connection.closed = True
            connection._drop()
            if connection._keeper is not None and not loop.is_closed():
                connection._keeper.cancel()

    def _refuse_calls(self) -> list[Self]:
        connections = self.all
        for connection in connections:
            connection.closed = True
            connection.fail_all(Unavailable("the client was closed"))
        return connections

    def _start_keeper(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._keeper = _background(self._keep(), "linda-keeper")

    async def _say_goodbye(self) -> None:
        if self.session.ready:
            bye = self.session.post(Call("bye", {}), monotonic())
            self._write()
            await self._until(lambda: bye.done or self._transport is None, GOODBYE_TIMEOUT)

    async def _run(self, steps: Steps[Any]) -> Any:
        loop = asyncio.get_running_loop()
        if loop is not self._loop:
            await self._adopt()
        calls: list[Call] = []
        try:
            request = next(steps)
            while True:
                if self.closed:
                    self.require_open()
                call = request if type(request) is Call else Call(*request)  # type: ignore[misc]
                calls.append(call)
                answered: asyncio.Future[None] = asyncio.Future(loop=loop)
                call.wake = partial(_resolve, answered)
                self.by_session[self.router.submit(call, monotonic()).via]._write_soon(loop)
                if callback := current_turn.get():
                    await _aside(call, answered, *callback)
                else:
                    await answered
                request = steps.send(call.result) if call.error is None else steps.throw(call.cause)
                settle_step(calls)
        except StopIteration as end:
            settle(calls)
            return end.value
        except Unreadable as end:
            settle(calls)
            raise end.error from None
        except BaseException:
            if self.router.abandon(calls, monotonic()):
                self._write_all()
            steps.close()
            raise

    async def _adopt(self) -> None:
        self.require_open()
        if self._loop is not None:
            raise InvalidRequest("an asyncio client works on one event loop; make another for this one")
        await self.open()

    def _write_soon(self, loop: asyncio.AbstractEventLoop) -> None:
        """A long frame would leave each end idle while the other works, so a busy turn of the loop sends several."""
        self._queued += 1
        if self._queued == 1:
            loop.call_soon(self._write)
        elif self._queued == _FRAME_REQUESTS:
            self._write()

    def _write_all(self) -> None:
        for connection in self.all:
            connection._write()

    def _write(self) -> None:
        self._queued = 0
        while (transport := self._transport) and transport.has_room() and (frame := self.session.outgoing(monotonic())):
            transport.send(frame)

    def _arrived(self, transport: AsyncTransport, frames: list[bytes] | Exception) -> None:
        if transport is not self._transport:
            return
        session = self.session
        try:
            if isinstance(frames, Exception):
                raise frames
            now = monotonic()
            session.heartbeat.hear(now)
            for frame in frames:
                session.received(frame, now)
                if session.needs_routing:
                    self.perform(self.router.react(session, now))
        except (OSError, LindaError) as cause:
            self._cause = cause
            self._drop()
        if session.has_unsent:
            self._write()
        if session.notes:
            self.pass_on_notes()
        if self.closed or self._keeper is None or self.reconnection.failures:
            self._changed.set()

    def _drop(self) -> None:
        transport, self._transport = self._transport, None
        if transport is not None:
            self.session.lost(monotonic())
            transport.close()
        if self._loop is None or not self._loop.is_closed():
            self._changed.set()

    async def _until(self, done: Callable[[], object], timeout: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not done():
                    self._changed.clear()
                    await self._changed.wait()

    async def _connect(self) -> bool:
        self.reconnection.failures += 1
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT):
                self._transport = await open_transport(self.next_target(), self._arrived, self._write)
                self._cause = None
        except (OSError, LindaError) as cause:
            self._cause = cause
            return False
        try:
            self.session.opened(self.router.unsettled(), monotonic())
            self._write()
            await self._until(
                lambda: self.session.ready or self.session.retired or self._transport is None, CONNECT_TIMEOUT
            )
        finally:
            if self.session.ready:
                self.reconnection.failures = 0
            else:
                self._drop()
        return self.session.ready

    async def _keep(self) -> None:
        """Keep the session's time. Reconnecting is a task apart, so that calls time out while an attempt hangs."""
        reconnecting: asyncio.Task[None] | None = None
        try:
            while self.is_needed and not self.unwanted:
                if self._transport is None and (reconnecting is None or reconnecting.done()):
                    reconnecting = _background(self._reconnect(), "linda-reconnect")
                if self._transport is not None and self._transport.is_backed_up():
                    self.session.heartbeat.hear(monotonic())
                if not self.tick(monotonic()):
                    self._drop()
                self._write()
                if self._transport is None:
                    await asyncio.sleep(TICK)
                else:
                    await self._until(lambda: self._transport is None, self.session.tick_interval)
            if self.unwanted:
                await self.close()
        finally:
            if reconnecting is not None and not reconnecting.get_loop().is_closed():
                reconnecting.cancel()
            self._drop()

    async def _reconnect(self) -> None:
        while not (self.closed or await self._connect()):
            await asyncio.sleep(self.pause_after(self._cause))
