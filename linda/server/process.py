"""Running a server as the whole of a process: its loop, its signals, its garbage collector."""

import asyncio
import gc
import signal
import sys
from contextlib import suppress

from linda.server.server import Options, serving

# Requests make few cycles. A middle collection visits what the last few young ones left, so those must be few for it
# to be short. A full one visits every row and index, so it comes only after some 30 million objects have been added.
_COLLECTIONS = 10_000, 1, 1000


def run(options: Options) -> None:
    _allow_many_sockets()
    sys.setswitchinterval(0.0002)  # a commit on the store's thread needs the GIL back several times, and waits for each
    try:
        from uvloop import new_event_loop
    except ImportError:
        from asyncio import new_event_loop  # type: ignore[assignment]
    with asyncio.Runner(loop_factory=new_event_loop) as runner, suppress(KeyboardInterrupt):
        runner.run(_serve(options))


async def _serve(options: Options) -> None:
    loop = asyncio.get_running_loop()
    gc.disable()  # loading a store makes millions of objects, and no garbage
    async with serving(options) as server:
        stopped = loop.create_future()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stopped.cancel))
        gc.freeze()
        gc.set_threshold(*_COLLECTIONS)
        gc.enable()
        print(f"listening on {server.url}", flush=True)
        await asyncio.wait([stopped, server.hub.crashed], return_when=asyncio.FIRST_COMPLETED)
        if server.hub.crashed.done():
            server.hub.crashed.result()


def _allow_many_sockets() -> None:
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65_536) if hard > 0 else 10_240), hard))
