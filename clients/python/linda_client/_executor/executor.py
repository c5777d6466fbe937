"""The executor: its options, its calls, and its end.

It has a client of its own, whose secret admits jobs to its processes and to no others, and whose goodbye takes all its
evals from the server.
"""

import atexit
import concurrent.futures
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from itertools import islice
from time import monotonic
from typing import Any, Literal, ParamSpec, TypeVar, cast

from linda.errors import InvalidRequest, LindaError
from linda.wire import protocol
from linda_client._api.eval_options import terms_of
from linda_client._executor.dispatch import Dispatcher, Task
from linda_client._executor.mapping import Mapping
from linda_client._executor.packing import Substitute
from linda_client._io.sync_connection import BlockingConnection
from linda_client._protocol.arguments import Duration, positive
from linda_client._workers.cpus import usable_cpus
from linda_client._workers.pool import MOST_PROCESSES

P = ParamSpec("P")
T = TypeVar("T")

_ASSUMED_WORKERS = 128  # processes that an executor without its own keeps busy


class Executor(concurrent.futures.Executor):
    """Runs calls in its own processes, or in `linda-worker`s. `ts.executor()` makes one."""

    def __init__(
        self, space: Any, n: int | None, processes: dict[str, Any], retries: dict[str, Any], allow_pickle: bool
    ) -> None:
        has_own, parent = not (type(n) is int and n == 0), space._client
        terms = terms_of("executor", retries, space._limits)
        _check(space, has_own, processes, terms)
        self._client = type(parent)(parent._settings)
        self._client._owner = os.urandom(16).hex()
        self._processes = self._client._evaluators(n, **processes) if has_own else None
        self._width = (n or usable_cpus()) * processes["concurrency"] if has_own else _ASSUMED_WORKERS
        most = processes["max_processes"] or (0 if n else MOST_PROCESSES)
        self._window = 2 * max(self._width, most * processes["concurrency"])  # the batches of a `map` that may be out
        self._batching = terms["attempts"] == 1 and "time_limit" not in terms  # those two count for each call
        self._mappings: weakref.WeakSet[Mapping] = weakref.WeakSet()
        self._pid, self._is_shut, self._aborts = os.getpid(), False, parent._on_close
        self._client._adopt(connection := BlockingConnection(parent._settings, at_once=True))
        terms |= {"private": True} if has_own else {}
        self._dispatcher = Dispatcher(self._client.space(space.name), terms, has_own or allow_pickle, self._release)
        try:
            if connection.session.revision < protocol.TYPED_JOBS:
                raise InvalidRequest("this server is too old for executor(): upgrade it")
            if self._processes is not None:
                self._processes.start()
        except BaseException:
            self._client.close()
            raise
        self._aborts.append(self._abort)
        atexit.register(self._end_with_program)
        self._dispatcher.thread.start()

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> concurrent.futures.Future[T]:
        """Have `fn(*args, **kwargs)` called, and give its future."""
        return self._submit(fn, args, kwargs)

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: Duration | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
    ) -> Iterator[T]:
        """The results of `fn` for the items of the iterables, in order. Short calls go in batches.

        The input is read at once, or at most `buffersize` items ahead of the results. `chunksize` has no effect.
        """
        if buffersize is not None and not isinstance(buffersize, int):
            raise TypeError("buffersize must be an integer or None")
        if chunksize < 1 or (buffersize is not None and buffersize < 1):
            raise ValueError("chunksize and buffersize must be 1 or more")
        self._require_open()
        if timeout is not None:
            timeout = monotonic() + (timeout.total_seconds() if hasattr(timeout, "total_seconds") else timeout)
        rows, mapping = zip(*iterables, strict=False), Mapping(self._dispatcher, fn, self._window, self._batching)
        self._mappings.add(mapping)

        def read(count: int | None) -> None:
            if more := [*islice(rows, count)]:
                self._require_open()
                mapping.add(more)

        read(buffersize)
        return mapping.results(timeout, read if buffersize else None)

    def share(self, value: T) -> T:
        """Store a value in the server once. As an argument of a call, what this gives stands for the value."""
        self._require_open()
        return cast(T, self._dispatcher.packer.share(value))

    def joblib(self) -> AbstractContextManager[Any]:
        """For a `with` block in which joblib, and so scikit-learn, runs its calls here."""
        self._require_open()
        try:
            from linda_client._executor.joblib_backend import configured
        except ModuleNotFoundError as error:
            raise InvalidRequest(f"joblib() needs joblib 1.5 or later: {error}") from None
        return cast(AbstractContextManager[Any], configured(self._submit, self._dispatcher.packer.share, self._width))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Take no more calls, and end once those made have. Ctrl-C during the wait stops them."""
        if os.getpid() != self._pid:
            return
        self._is_shut = True
        try:
            if cancel_futures:
                for mapping in [*self._mappings]:
                    mapping.cancel()
                self._dispatcher.cancel_all()
            self._dispatcher.finish()
            while wait and threading.current_thread() is not self._dispatcher.thread:
                wait = not self._dispatcher.is_over.wait(0.1)  # on Windows, Ctrl-C does not end a wait
        except KeyboardInterrupt:
            self._abort()
            raise

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> Literal[False]:
        if isinstance(error, KeyboardInterrupt):
            self._abort()
        self.shutdown()
        return False

    def _submit(
        self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], substitute: Substitute | None = None
    ) -> concurrent.futures.Future[Any]:
        self._require_open()
        task = Task(self._dispatcher, function)
        try:
            self._dispatcher.start(task, [args], kwargs, substitute)
        except LindaError as error:
            task.set_exception(error)
        return task

    def _require_open(self) -> None:
        if os.getpid() != self._pid:
            raise RuntimeError("an executor belongs to the process that made it")
        if self._is_shut:
            raise RuntimeError("cannot schedule new futures after shutdown")

    def _abort(self) -> None:
        """End at once. The futures that are left fail."""
        if os.getpid() == self._pid:
            self._is_shut = True
            self._client.close()
            self.shutdown()

    def _end_with_program(self) -> None:
        if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
            self._abort()
        self.shutdown()

    def _release(self) -> None:
        try:
            if self._processes is not None:
                self._processes.stop()
        finally:
            self._client.close()
            self._aborts.remove(self._abort)
            atexit.unregister(self._end_with_program)


def _check(space: Any, has_own: bool, processes: dict[str, Any], terms: dict[str, Any]) -> None:
    """Refuse what would fail every call, or have no effect."""
    space._connection.require_open()
    if space._tx is not None:
        raise InvalidRequest("an executor is no part of a transaction: make it from client.space()")
    if "retry_on" in terms and terms["attempts"] == 1:
        raise InvalidRequest("retry_on says which failures are tried again, so it needs attempts above 1")
    if terms.get("time_limit") == 0:
        raise InvalidRequest("time_limit must be more than 0 seconds")
    for name, value in processes.items():
        if not has_own and value and (name != "concurrency" or positive(name, value) != 1):
            raise InvalidRequest(f"{name} is for an executor's own processes, and executor(0) starts none")
