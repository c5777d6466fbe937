"""Running a server as the whole of a process: its loop, its signals, its garbage collector."""

import asyncio
import gc
import signal
import sys
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from typing import Any, TypeAlias

from linda.server.cluster import once_reachable
from linda.server.server import Options, Running, serving
from linda.store import is_shared
from linda.wire.busy_wait import BusyWait

# Requests make few cycles. A middle collection visits what the last few young ones left, so those must be few for it
# to be short. A full one visits every row and index, so it comes only after some 30 million objects have been added.
_COLLECTIONS = 10_000, 1, 1000
_BUSY_WAIT = 100e-6  # seconds; time enough for a caller on this machine to make its next request


_Serving: TypeAlias = Callable[[Options], AbstractAsyncContextManager[Running]]


def run(options: Options, serving: _Serving = serving) -> None:
    """Serve until a signal comes. `serving` starts the server, or a relay."""
    _allow_many_sockets()
    sys.setswitchinterval(0.0002)  # a commit on the store's thread needs the GIL back several times, and waits for each
    try:
        from uvloop import new_event_loop
    except ImportError:
        from asyncio import new_event_loop  # type: ignore[assignment]
    with asyncio.Runner(loop_factory=new_event_loop) as runner, suppress(KeyboardInterrupt):
        runner.run(_serve(options, serving))


async def _serve(options: Options, serving: _Serving) -> None:
    loop = asyncio.get_running_loop()
    gc.disable()  # loading a store makes millions of objects, and no garbage
    async with AsyncExitStack() as stack:
        if (server := await _start(options, serving, stack)) is None:
            return
        _cancel_on_signal(stopped := loop.create_future())
        if (wakefulness := _Wakefulness(loop)).busy_wait.is_on:
            server.hub.on_replied = wakefulness.prolong
        gc.freeze()
        gc.set_threshold(*_COLLECTIONS)
        gc.enable()
        print(f"listening on {server.url}", flush=True)
        await asyncio.wait([stopped, server.hub.crashed], return_when=asyncio.FIRST_COMPLETED)
        if server.hub.crashed.done():
            server.hub.crashed.result()


async def _start(options: Options, serving: _Serving, stack: AsyncExitStack) -> Running | None:
    """The running server, or None if a signal came while a node waited for its database."""
    if not is_shared(options.store):
        return await stack.enter_async_context(serving(options))
    starting = asyncio.create_task(once_reachable(lambda: stack.enter_async_context(serving(options))))
    _cancel_on_signal(starting)
    await asyncio.wait([starting])
    return None if starting.cancelled() else starting.result()


def _cancel_on_signal(future: asyncio.Future[Any]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: future.get_loop().call_soon_threadsafe(future.cancel))


class _Wakefulness:
    """Busy-waits after a reply, by keeping a callback ready: the loop then polls its sockets without sleeping."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self.busy_wait = BusyWait(_BUSY_WAIT)
        self._awake = False

    def prolong(self) -> None:
        if self.busy_wait.begin() and not self._awake:
            self._awake = True
            self._loop.call_soon(self._turn)

    def _turn(self) -> None:
        self._awake = self.busy_wait.goes_on()
        if self._awake:
            self._loop.call_soon(self._turn)


def _allow_many_sockets() -> None:
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65_536) if hard > 0 else 10_240), hard))
