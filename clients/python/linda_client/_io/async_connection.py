"""The asyncio client's connection. Requests made in one turn of the loop share a frame."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any, Self

from linda.errors import InvalidRequest, LindaError, Unavailable
from linda_client._api.operation import Steps
from linda_client._callbacks.lanes import Turn
from linda_client._callbacks.runners import Callbacks, TaskCallbacks, current_turn
from linda_client._io.async_transports import Stream, open_stream
from linda_client._io.connection import FAREWELL, QUICK, TICK, Keeping
from linda_client._io.forks import notice_fork
from linda_client._io.settings import CONNECT_TIMEOUT, Settings
from linda_client._protocol.call import Call
from linda_client._protocol.session import ClientSession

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
        await asyncio.wait([answered], timeout=QUICK)
    if not answered.done():
        admitted = asyncio.Event()
        callbacks.step_out(turn)
        try:
            await answered
        finally:
            callbacks.step_in(turn, admitted.set)
        await admitted.wait()


class AwaitingConnection(Keeping):
    """It belongs to the loop on which it is first used."""

    def __init__(self, settings: Settings, first: Self | None = None, node: str = "") -> None:
        super().__init__(settings, first.protocol.sibling(node, monotonic()) if first else None)
        self._loop: asyncio.AbstractEventLoop | None = None
        self.callbacks: Callbacks = first.callbacks if first else TaskCallbacks(self.protocol.inbox)
        self._stream: Stream | None = None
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
                raise self._explain(self._cause)
            finally:
                if self.closed:
                    self._drop()
                elif self.protocol.ready:
                    self._start_keeper()

    def run(self, steps: Steps[Any], name: str = "") -> Coroutine[Any, Any, Any]:
        coroutine = self._run(steps)
        coroutine.__qualname__ = name  # type: ignore[attr-defined]  # for the warning that it was never awaited
        return coroutine

    def send(self, call: Call) -> Call:
        super().send(call)
        self.hasten()
        return call

    def dial(self, node: str) -> ClientSession:
        line = AwaitingConnection(self.settings, self, node)
        line.warner, line.closed = self.warner, self.closed
        if not self.closed:
            line._start_keeper()
        return line.protocol

    def hasten(self) -> None:
        notice_fork()
        if self._loop is not None and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._flush_all)

    def nudge(self) -> None:
        for line in self._lines:
            if line._loop is not None and not line._queued:
                line._flush_soon(line._loop)

    async def close(self) -> None:
        if self.closed:
            return
        if self._loop is not None and self._loop is not asyncio.get_running_loop():
            await self._close_on(self._loop)
            return
        lines = self._refuse_calls()
        try:
            for line in lines:
                await line._say_goodbye()
        finally:
            keepers = [line._keeper for line in lines if line._keeper and line._keeper is not asyncio.current_task()]
            for line in lines:
                line._drop()
            for keeper in keepers:
                keeper.cancel()
            if keepers:
                await asyncio.wait(keepers)

    def forsake(self) -> None:
        for line in self._lines:
            line.closed = True
            if line._stream is not None:
                line._stream.forsake()

    async def _close_on(self, loop: asyncio.AbstractEventLoop) -> None:
        """Close from another loop. If its own is not running, no goodbye can be sent, and the grace runs out."""
        if loop.is_running():
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self.close(), loop))
            return
        for line in self._lines if loop.is_closed() else self._refuse_calls():
            line.closed = True
            line._drop()
            if line._keeper is not None and not loop.is_closed():
                line._keeper.cancel()

    def _refuse_calls(self) -> list[Self]:
        lines = self._lines
        for line in lines:
            line.closed = True
            line.protocol.fail_all(Unavailable("the client was closed"), monotonic())
        return lines

    def _start_keeper(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._keeper = _background(self._keep(), "linda-keeper")

    async def _say_goodbye(self) -> None:
        if self.protocol.ready:
            bye = self.protocol.post(Call("bye", {}), monotonic(), self.protocol)
            self._flush()
            await self._until(lambda: bye.done or self._stream is None, FAREWELL)

    async def _run(self, steps: Steps[Any]) -> Any:
        notice_fork()
        loop = asyncio.get_running_loop()
        if loop is not self._loop:
            await self._adopt()
        protocol, calls = self.protocol, []
        try:
            request = next(steps)
            while True:
                call = Call(*request) if isinstance(request, tuple) else request
                calls.append(call)
                if self.closed:
                    self.require_open()
                answered: asyncio.Future[None] = asyncio.Future(loop=loop)
                call.wake = partial(_resolve, answered)
                protocol.submit(call, monotonic()).via.shell._flush_soon(loop)
                if callback := current_turn.get():
                    await _aside(call, answered, *callback)
                else:
                    await answered
                request = steps.send(call.result) if call.error is None else steps.throw(call.cause)
                protocol.go_on(calls)
        except StopIteration as end:
            protocol.settle(calls)
            return end.value
        except BaseException:
            if protocol.abandon(calls, monotonic()):
                self._flush_all()
            steps.close()
            raise

    async def _adopt(self) -> None:
        self.require_open()
        if self._loop is not None:
            raise InvalidRequest("an asyncio client works on one event loop; make another for this one")
        await self.open()

    def _flush_soon(self, loop: asyncio.AbstractEventLoop) -> None:
        """A long frame would leave each end idle while the other works, so a busy turn of the loop sends several."""
        self._queued += 1
        if self._queued == 1:
            loop.call_soon(self._flush)
        elif self._queued == _FRAME_REQUESTS:
            self._flush()

    def _flush_all(self) -> None:
        for line in self._lines:
            line._flush()

    def _flush(self) -> None:
        self._queued = 0
        while self._stream is not None and self._stream.has_room() and (frame := self.protocol.outgoing(monotonic())):
            self._stream.send(frame)

    def _arrived(self, stream: Stream, frames: list[bytes] | Exception) -> None:
        if stream is not self._stream:
            return
        try:
            if isinstance(frames, Exception):
                raise frames
            now = monotonic()
            self.protocol.pulse.hear(now)
            for frame in frames:
                self.protocol.received(frame, now)
        except (OSError, LindaError) as cause:
            self._cause = cause
            self._drop()
        if self.protocol.has_unsent:
            self._flush()
        if self.protocol.notes:
            self._pass_on_notes()
        if self.closed or self._keeper is None or self._failures:
            self._changed.set()

    def _drop(self) -> None:
        stream, self._stream = self._stream, None
        if stream is not None:
            self.protocol.lost(monotonic())
            stream.close()
        if self._loop is None or not self._loop.is_closed():
            self._changed.set()

    async def _until(self, done: Callable[[], object], timeout: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not done():
                    self._changed.clear()
                    await self._changed.wait()

    async def _connect(self) -> bool:
        self._failures += 1
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT):
                self._stream, self._cause = await open_stream(self._target(), self._arrived, self._flush), None
        except (OSError, LindaError) as cause:
            self._cause = cause
            return False
        try:
            self.protocol.opened(monotonic())
            self._flush()
            await self._until(
                lambda: self.protocol.ready or self.protocol.retired or self._stream is None, CONNECT_TIMEOUT
            )
        finally:
            if self.protocol.ready:
                self._failures = 0
            else:
                self._drop()
        return self.protocol.ready

    async def _keep(self) -> None:
        """Reconnecting is a task apart, so that calls time out while an attempt hangs."""
        reconnecting: asyncio.Task[None] | None = None
        try:
            while self._is_needed and not self.unwanted:
                if self._stream is None and (reconnecting is None or reconnecting.done()):
                    reconnecting = _background(self._reconnect(), "linda-reconnect")
                if self._stream is not None and self._stream.is_backed_up():
                    self.protocol.pulse.hear(monotonic())
                if not self.protocol.tick(monotonic()):
                    self._drop()
                self._flush()
                if self._stream is None:
                    await asyncio.sleep(TICK)
                else:
                    await self._until(lambda: self._stream is None, self.protocol.glance)
            if self.unwanted:
                await self.close()
        finally:
            if reconnecting is not None and not reconnecting.get_loop().is_closed():
                reconnecting.cancel()
            self._drop()

    async def _reconnect(self) -> None:
        while not (self.closed or await self._connect()):
            await asyncio.sleep(self._pause_after(self._cause))
