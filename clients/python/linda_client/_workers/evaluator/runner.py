"""Running jobs' functions in one evaluator: sync ones on its thread, and async ones on its loop.

Sync jobs run one at a time. While async jobs need the thread for their loop, a sync one runs in another thread.
"""

import importlib
import inspect
import os
import sys
import threading
from collections.abc import Callable
from contextlib import AsyncExitStack, ExitStack
from types import CoroutineType
from typing import TYPE_CHECKING, Any, TypeVar

from linda.errors import InvalidRequest
from linda_client._failures import message_of, type_name
from linda_client._warnings import CLIENT_FOLDER, Warner
from linda_client._workers import current, hooks, jobs
from linda_client._workers.evaluator.attempt import Attempt, Outcome, stop_outcome
from linda_client._workers.evaluator.clients import JobClients, waits_since
from linda_client._workers.orders import MARK, Orders
from linda_client._workers.status import ASYNC, FREE, HELD, SYNC, Status

if TYPE_CHECKING:
    from linda_client._workers.evaluator.loop import Loop

T = TypeVar("T")

_IO_FOLDER = os.path.join(CLIENT_FOLDER, "_io")
_TO_LOAD = 60.0  # seconds beyond its limit in which a job may import its modules, which the next need not do again


class Runner:
    """Runs the jobs that an evaluator claims, and shows them on its status page."""

    def __init__(self, orders: Orders, status: Status, own_process: bool) -> None:
        self._orders, self._status, self._own_process = orders, status, own_process
        self.pid = os.getpid()
        self.clients = JobClients(orders)
        self.running: dict[int, Attempt] = {}
        """The jobs whose functions have not returned, by their claims."""
        self.loop: Loop | None = None
        self._around: Callable[[], Any] | None = None
        self._warner = Warner()
        self._free_lines = list(range(orders.concurrency))

    def prepare(self) -> None:
        """Import the allowed modules, run `setup`, and find `around`. Raises `InvalidRequest`, naming what failed."""
        orders, status = self._orders, self._status
        setup, around = (
            f"{'' if orders.owner else '--'}{option}{f' {hook}' if isinstance(hook, str) else ''}"
            for option, hook in [("setup", orders.setup), ("around", orders.around)]
        )
        try:
            for module in filter(None, orders.modules):
                status.note = f"{module} cannot be imported from {os.getcwd()}"
                importlib.import_module(module)
            if orders.setup is not None:
                status.note = f"{setup} has failed"
                if inspect.isawaitable(result := hooks.find("setup", orders.setup)()):
                    self.need_loop().complete(result)
            if orders.around is not None:
                status.note = f"{around} cannot be used"
                self._around = hooks.find_around(orders.around)
        except BaseException as error:
            kind = "" if type(error) is InvalidRequest else f"{type_name(type(error))}: "
            raise InvalidRequest(f"{status.note}: {kind}{' '.join(message_of(error).split())}") from error

    def need_loop(self) -> "Loop":
        """The event loop."""
        if self.loop is None:
            from linda_client._workers.evaluator.loop import Loop

            self.loop = Loop(self._orders.concurrency)
        return self.loop

    def beside_loop(self, function: Callable[..., T], *args: Any) -> T:
        """Call a function that blocks, and keep the loop running meanwhile, if there is one."""
        return function(*args) if self.loop is None else self.loop.complete(self.loop.aside(function, *args))

    def begin(self, job: Attempt) -> None:
        """Enter a job among the running ones."""
        job.line, limit = self._free_lines.pop(), job.options.get("time_limit")
        self.running[job.claim.id] = job
        self._show(job, SYNC, limit + _TO_LOAD if limit else 0)

    def load(self, job: Attempt) -> jobs.Loaded:
        """A job's function and arguments."""
        if not self._own_process and "time_limit" in job.options:
            self._warner.warn("with threads=True nothing can stop a job, so its time_limit has no effect")
        if type(job.payload) is dict:
            from linda_client._workers.evaluator.batch import Batch

            batch = job.batch = Batch(job, self._orders, self._awaited)
            return batch.load()
        return jobs.load(job.module, job.payload, job.options.get("results"), self._orders.owner is not None)

    def run(self, job: Attempt, loaded: jobs.Loaded) -> Outcome:
        """Run a sync job."""
        function, args, kwargs = loaded
        if limit := job.options.get("time_limit"):
            self._show(job, SYNC, limit)
        job.thread, token = threading.get_ident(), current.running.set(job)
        try:
            if self._around is None:
                return job.success(self._awaited(function(*args, **kwargs)))
            value = None
            with ExitStack() as stack:
                self._enter(self._around(), stack)
                value = self._awaited(function(*args, **kwargs))
            return job.success(value)
        except BaseException as error:
            if os.getpid() != self.pid:
                raise  # in a fork that the job made, which now ends as a script's would
            return job.failure(error)
        finally:
            current.running.reset(token)

    async def run_async(self, job: Attempt, loaded: jobs.Loaded) -> Outcome:
        """Run an async job, in a task that serves nothing else."""
        import asyncio

        function, args, kwargs = loaded
        job.task, value = asyncio.current_task(), None
        self._show(job, ASYNC, job.options.get("time_limit") or 0)
        current.running.set(job)
        try:
            async with AsyncExitStack() as stack:
                if self._around is not None:
                    if hasattr(manager := self._around(), "__aenter__"):
                        await stack.enter_async_context(manager)
                    else:
                        stack.enter_context(manager)
                value = await function(*args, **kwargs)
            outcome = job.success(value)
        except BaseException as error:
            outcome = job.failure(error)
        job.task = None
        if not job.stopped:
            return outcome
        while not self._leaves_no_program(job):
            await asyncio.sleep(0.2)  # until the pool kills this process, and with it the programs
        return stop_outcome(job.options.get("time_limit"))

    def end(self, job: Attempt) -> None:
        """Note that a job's function is over. Its claim is held until `release`."""
        self._status.mark(job.line, HELD)
        del self.running[job.claim.id]
        job.end()

    def release(self, job: Attempt) -> None:
        """Note that a job's claim is over."""
        self._status.mark(job.line, FREE)
        self._free_lines.append(job.line)

    def cancel(self, tx: int) -> None:
        """Stop an async job, from any thread."""
        if (job := self.running.get(tx)) and job.task and self.loop:
            job.stopped = True
            self.loop.loop.call_soon_threadsafe(lambda: job.task and job.task.cancel())

    def tick(self) -> None:
        """Send the jobs' reports, and show whether they are all waiting in Linda calls."""
        running = list(self.running.values())
        for job in running:
            job.tick()
        self._status.waiting = bool(running) and self._count_waits(running) >= len(running)

    def close(self) -> None:
        """Close the jobs' clients, and the loop."""
        if client := self.clients.take(None):
            client.close()
        if self.loop is not None:
            if client := self.clients.take(self.loop.loop):
                self.loop.complete(client.close())
            self.loop.close()

    def _show(self, job: Attempt, kind: int, limit: float) -> None:
        claim = job.claim
        self._status.write(job.line, kind, claim.id, limit, job.started, bool(claim.place), job.space_name, job.id)

    def _awaited(self, value: Any) -> Any:
        return self.need_loop().complete(value) if type(value) is CoroutineType else value

    def _enter(self, manager: Any, stack: ExitStack) -> None:
        """Enter a context manager of either kind, for a sync job."""
        if hasattr(manager, "__enter__") or not hasattr(manager, "__aenter__"):
            stack.enter_context(manager)
        else:
            complete = self.need_loop().complete
            complete(manager.__aenter__())
            stack.push(lambda *error: complete(manager.__aexit__(*error)))

    def _leaves_no_program(self, job: Attempt) -> bool:
        """End the programs of a stopped job. Beside other jobs, nothing tells whose a program is."""
        from linda_client._workers.programs import end_programs, programs_of

        pid, mark, spared = os.getpid(), os.environ[MARK], self._status.pids
        if len(self.running) == 1:
            end_programs(pid, mark, job.started, spared, whole_session=False)
            return True
        return all(each.pid in spared for each in programs_of(pid, mark, job.started, whole_session=False))

    def _count_waits(self, running: list[Attempt]) -> int:
        waits = list(waits_since(min(job.began for job in running)))
        if self._own_process or not waits:
            return len(waits)
        # Among threads, the process's other calls are the test's own, and other evaluators'.
        frames, loop = sys._current_frames(), self.loop and self.loop.loop
        callers = [frames[job.thread].f_back for job in running if job.thread in frames]
        in_client = sum(bool(frame and frame.f_code.co_filename.startswith(_IO_FOLDER)) for frame in callers)
        return in_client + sum(getattr(connection, "_loop", 0) is loop for connection in waits if loop)
