"""An executor as a backend of joblib, which passes the same large arrays to every call: each is shared once."""

import sys
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from joblib import parallel_config
from joblib.parallel import AutoBatchingMixin, ParallelBackendBase

from linda.limits import MIB
from linda_client._executor.packing import Shared


def configured(submit: Callable[..., Future[Any]], share: Callable[[Any], Shared], width: int) -> Any:
    """The context manager that makes an executor joblib's backend."""
    return parallel_config(backend=_Backend(submit, share, width), n_jobs=-1)


class _Backend(AutoBatchingMixin, ParallelBackendBase):  # type: ignore[misc]
    supports_retrieve_callback = True
    default_n_jobs = -1

    def __init__(self, submit: Callable[..., Future[Any]], share: Callable[[Any], Shared], width: int) -> None:
        super().__init__()
        self._submit, self._share, self._width = submit, share, width
        self._futures: set[Future[Any]] = set()
        self._arrays: dict[int, tuple[weakref.ref[Any], Shared]] = {}  # by id, while the array lives

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        """Unless it is asked for, never 1, with which joblib would make the calls itself."""
        if n_jobs == 0:
            raise ValueError("n_jobs cannot be 0")
        return n_jobs if n_jobs and n_jobs > 0 else max(self._width + 1 + (n_jobs or -1), 2)

    def submit(self, func: Callable[[], Any], callback: Callable[[Any], None] | None = None) -> Future[Any]:
        future = self._submit(func, (), {}, self._substitute)
        self._futures.add(future)
        future.add_done_callback(self._futures.discard)
        if callback is not None:
            future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Future[Any]) -> Any:
        return future.result()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        for future in [*self._futures]:
            future.cancel()

    def stop_call(self) -> None:
        """An array may be changed before the next call of `Parallel`."""
        self._arrays.clear()
        self.reset_batch_stats()

    def _substitute(self, thing: Any) -> Shared | None:
        if not ((numpy := sys.modules.get("numpy")) and type(thing) is numpy.ndarray and thing.nbytes > MIB):
            return None
        arrays, key = self._arrays, id(thing)
        if (entry := arrays.get(key)) is None:
            entry = arrays[key] = weakref.ref(thing, lambda _: arrays.pop(key, None)), self._share(thing)
        return entry[1]
