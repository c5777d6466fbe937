"""The ways into a server from Python, all behind the sync client's interface.

The asyncio client runs on a loop in another thread. Each thread of a test acts there as one task, so what the client
ties to a task, such as an open transaction, behaves as it does for a user.
"""

import asyncio
import functools
import inspect
import threading
from concurrent.futures import Future
from typing import NamedTuple

import linda_client
from linda_client import aio


class Way(NamedTuple):
    client: str
    transport: str

    def __str__(self):
        return f"{self.client}-{self.transport}"

    def connect(self, *args, **options):
        """A context manager that gives a client."""
        if self.client == "sync":
            return linda_client.connect(*args, transport=self.transport, **options)
        return _in_task(aio.connect, *args, transport=self.transport, **options)


TRANSPORTS = ("websocket", "http")
WAYS = [Way(client, transport) for client in ("sync", "asyncio") for transport in TRANSPORTS]


class Blocking:
    """An object of the asyncio client, with every `await` done for the caller."""

    def __init__(self, target):
        self._target = target

    def __getattr__(self, name):
        attribute = _in_task(getattr, self._target, name)
        return functools.partial(_in_task, attribute) if inspect.isroutine(attribute) else attribute

    def __enter__(self):
        return _in_task(self._target.__aenter__)

    def __exit__(self, *exception):
        return _in_task(self._target.__aexit__, *exception)

    def __iter__(self):
        return self

    def __next__(self):
        try:
            return _in_task(anext, self._target)
        except StopAsyncIteration:
            raise StopIteration from None


class _Task:
    """One thread's stand-in on the loop."""

    def __init__(self):
        self._calls = asyncio.Queue()
        _loop.call_soon_threadsafe(lambda: _running.add(asyncio.create_task(self._serve())))

    def run(self, call):
        outcome = Future()
        _loop.call_soon_threadsafe(self._calls.put_nowait, (call, outcome))
        return outcome.result()

    async def _serve(self):
        while True:
            call, outcome = await self._calls.get()
            try:
                result = call()
                if inspect.isawaitable(result) and not hasattr(result, "__aenter__"):
                    result = await result
                outcome.set_result(result)
            except BaseException as error:
                outcome.set_exception(error)


_running = set()  # a loop keeps only weak references to its tasks
_this_thread = threading.local()
_loop = asyncio.new_event_loop()
threading.Thread(target=_loop.run_forever, name="asyncio client", daemon=True).start()


def unwrapped(thing):
    """The client's own object, for where it is not a direct argument of a call."""
    return thing._target if isinstance(thing, Blocking) else thing


def _in_task(function, /, *args, **kwargs):
    if not hasattr(_this_thread, "task"):
        _this_thread.task = _Task()
    args = [*map(unwrapped, args)]
    result = _this_thread.task.run(functools.partial(function, *args, **kwargs))
    return Blocking(result) if _has_calls(result) else result


def _has_calls(result):
    from_client = type(result).__module__.startswith("linda_client") and not isinstance(result, tuple)
    return from_client or hasattr(result, "__aenter__") or inspect.isasyncgen(result)
