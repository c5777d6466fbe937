"""A pool of evaluators: its options, its start and its end."""

import os
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, Self

from linda.errors import InvalidRequest
from linda_client._workers import hooks
from linda_client._workers.children import Child, ProcessChild, ThreadChild
from linda_client._workers.cpus import thread_limits, usable_cpus
from linda_client._workers.orders import FINISH, GO, QUIT, Orders
from linda_client._workers.supervisor import Supervisor

MOST_PROCESSES = 64
"""How far a pool grows if the user has named no number of processes."""

_MOST_CONCURRENCY = 1000  # each job is a transaction of its process's client


class Evaluators:
    """Runs evals for the length of a `with` or `async with` block. Jobs still running at its end are given back."""

    def __init__(
        self,
        orders: Orders,
        n: int | None,
        registry: list["Evaluators"],
        *,
        max_processes: int | None = None,
        max_jobs: int | None = None,
        concurrency: int = 1,
        setup: Callable[[], object] | str | None = None,
        around: Any = None,
        threads: bool = False,
    ) -> None:
        counts = {"the number of evaluators": n, "max_processes": max_processes, "max_jobs": max_jobs}
        for name, count in counts.items():
            if count is not None and (type(count) is not int or count < 1):
                raise InvalidRequest(f"{name} must be 1 or more, not {count!r}")
        if type(concurrency) is not int or not 1 <= concurrency <= _MOST_CONCURRENCY:
            raise InvalidRequest(f"concurrency must be from 1 to {_MOST_CONCURRENCY:,}, not {concurrency!r}")
        if n and max_processes and max_processes < n:
            raise InvalidRequest(f"max_processes is {max_processes}, which is less than the {n} evaluators asked for")
        hooks.check("setup", setup)
        hooks.check("around", around)
        if not threads:
            setup, around = hooks.pack("setup", setup), hooks.pack("around", around)
        self._orders = orders._replace(max_jobs=max_jobs, concurrency=concurrency, setup=setup, around=around)
        self._most = max_processes or n or max(MOST_PROCESSES, usable_cpus())
        self._usual = n or min(usable_cpus(), self._most)
        self._threads = threads
        self._registry = registry  # the pool is listed there while it runs
        self._pid = os.getpid()
        self._supervisor: Supervisor | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    async def __aenter__(self) -> Self:
        import asyncio

        self._launch()
        try:
            while self._has_hooks and not self._is_prepared(0):
                await asyncio.sleep(0.02)
        except BaseException:
            await self.__aexit__()
            raise
        self._go()
        return self

    async def __aexit__(self, *error: object) -> None:
        import asyncio

        await asyncio.to_thread(self.stop)

    def start(self) -> None:
        """Start the evaluators. If there is a `setup` or an `around`, wait for them, and raise if either fails."""
        try:
            self._launch()
            while self._has_hooks and not self._is_prepared(0.1):
                pass
        except BaseException:
            self.stop()
            raise
        self._go()

    def finish(self) -> None:
        """Have each evaluator end once its present jobs are done."""
        self._order(FINISH)

    def running(self) -> bool:
        """Whether any evaluator is left. Raises once the pool has stopped for its token, or could not start."""
        if self._supervisor is None:
            return False
        alive = self._supervisor.thread.is_alive()
        if self._supervisor.refusal is not None:
            raise self._supervisor.refusal
        return alive

    def stop(self) -> None:
        """Give the running jobs back, and end the evaluators."""
        if self._pid != os.getpid() or self._supervisor is None:
            return  # a forked child may be leaving the `with` block, and the pool is its parent's
        self._order(QUIT)
        if self._supervisor.thread.is_alive() and self._supervisor.thread is not threading.current_thread():
            self._supervisor.thread.join()
        if self in self._registry:
            self._registry.remove(self)

    def _launch(self) -> None:
        """Start the evaluators, which take no job before `_go`."""
        spawn: Callable[[Orders], Child] = ThreadChild
        if not self._threads:
            spawn = partial(ProcessChild, environment=thread_limits(self._usual))
        self._pid = os.getpid()
        self._registry.append(self)
        self._supervisor = Supervisor(self._orders, self._usual, self._most, spawn)
        self._supervisor.start()

    def _is_prepared(self, timeout: float) -> bool:
        """Whether the evaluators are ready for jobs within this time. Raises `InvalidRequest` if they cannot be."""
        assert self._supervisor is not None
        prepared = self._supervisor.prepared.wait(timeout)
        return not self.running() or prepared

    def _go(self) -> None:
        """Let the evaluators take jobs."""
        self._order(GO)

    @property
    def _has_hooks(self) -> bool:
        return self._orders.setup is not None or self._orders.around is not None

    def _order(self, order: str) -> None:
        if self._supervisor is not None:
            self._supervisor.order(order)
