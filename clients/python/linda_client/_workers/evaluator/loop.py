"""An evaluator's one event loop. It is made for the first async job, since importing asyncio takes a while."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from linda_client._warnings import log

T = TypeVar("T")

_TO_UNWIND = 1.0  # seconds that tasks get at the end, once they are cancelled


class Loop:
    """Runs on the evaluator's own thread whenever that would wait, so that what jobs leave on it stays alive."""

    def __init__(self, concurrency: int) -> None:
        self.loop = asyncio.new_event_loop()
        self.tasks: set[asyncio.Task[None]] = set()
        self._thread = threading.get_ident()
        self._helpers = ThreadPoolExecutor(concurrency + 1, "linda-helper")

    def complete(self, awaitable: Awaitable[T]) -> T:
        """Run something to its end: here, or from another thread while the evaluator's runs the loop."""
        if threading.get_ident() != self._thread:
            value, error = asyncio.run_coroutine_threadsafe(_caught(awaitable), self.loop).result()
        else:
            asyncio.set_event_loop(self.loop)  # a sync job's `asyncio.run` unsets it
            task = self.loop.create_task(_caught(awaitable))
            while not task.done():
                self._run_until(task)
            value, error = task.result()
        if error is not None:
            raise error
        return value  # type: ignore[no-any-return]

    def aside(self, function: Callable[..., T], *args: Any) -> Awaitable[T]:
        """Call a function that blocks, in another thread."""
        return self.loop.run_in_executor(self._helpers, function, *args)

    def start(self, coroutine: Coroutine[Any, Any, None]) -> None:
        """Run a job beside others."""
        self.tasks.add(task := self.loop.create_task(coroutine))
        task.add_done_callback(self.tasks.discard)

    def wait_for_fewer(self, than: int) -> None:
        """Run until fewer than so many jobs are left."""
        while len(self.tasks) >= than:
            self.complete(asyncio.wait(set(self.tasks), return_when=asyncio.FIRST_COMPLETED))

    def close(self) -> None:
        """End as `asyncio.run` does."""
        if left := asyncio.all_tasks(self.loop):
            for task in left:
                task.cancel()
            self.complete(asyncio.wait(left, timeout=_TO_UNWIND))
        self.complete(self.loop.shutdown_asyncgens())
        self._helpers.shutdown(wait=False)
        asyncio.set_event_loop(None)
        self.loop.close()

    def _run_until(self, task: asyncio.Task[Any]) -> None:
        """A job's task can stop the loop, or exit through it, and that must not end the other jobs."""
        try:
            self.loop.run_until_complete(task)
        except SystemExit as error:
            log.warning("a task raised %r", error)
        except RuntimeError:
            if self.loop.is_closed() or asyncio._get_running_loop():
                raise


async def _caught(awaitable: Awaitable[Any]) -> tuple[Any, BaseException | None]:
    """`SystemExit` and `KeyboardInterrupt` would leave through the loop, and not reach whoever waits."""
    try:
        return await awaitable, None
    except BaseException as error:
        return None, error
