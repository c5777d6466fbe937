"""The job of an executor: one or more calls, and the shared values that they use.

Its payload is a dict of `name`, `pickles` and `calls`, a parcel. In a pickled job that has a function, a list of
arguments for each call, and the keywords. Otherwise it has each call's payload as `jobs.py` makes it, and then the
shared values that go among its arguments. `pickles` says whether to answer with pickles or with values.

The reply is `[parcel, seal]`, and the parcel has `[results, seconds, failure]`. The calls after the last result, or
after the one that failed, have not run. A batch that proves slow gives up those that it has not begun, and reports how
many it keeps, so that the executor can send the others elsewhere at once.
"""

import inspect
import pickle
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from time import perf_counter
from typing import Any

from linda.errors import LindaError
from linda.limits import UNLIMITED
from linda.match.values.rebuilding import rebuild_objects
from linda.wire import cbor
from linda_client._protocol.arguments import plain
from linda_client._workers import jobs, parcels
from linda_client._workers.evaluator.attempt import Attempt, Outcome
from linda_client._workers.orders import Orders
from linda_client._workers.pickling import dumps

_SLOW = 0.1  # seconds after which a batch begins no further call
_CHECKED = 8  # shared values that a process asks about when it fetches another, to forget those that are gone

_loading: ContextVar["Batch"] = ContextVar("linda_batch")
_shared: dict[tuple[str, str, bytes], Any] = {}  # by space, name and digest
_fetching = threading.RLock()


class Batch:
    """Loads the calls of a job, runs them, and makes the reply."""

    def __init__(self, job: Attempt, orders: Orders, awaited: Callable[[Any], Any]) -> None:
        self._job, self._orders, self._awaited = job, orders, awaited
        self._calls, self._pickles = job.payload["calls"], job.payload["pickles"]
        self._results: list[Any] = []
        self._began = perf_counter()
        self._is_single = True

    def load(self) -> jobs.Loaded:
        """What to call. Of async calls, and under `around`, only the first is run: each needs a job to itself."""
        job = self._job
        data = parcels.fetch(job.connection, job.space_name, self._calls)
        if job.module == jobs.PICKLE:
            token = _loading.set(self)
            try:
                function, rows, kwargs = pickle.loads(data)
            finally:
                _loading.reset(token)
            calls = [(function, args, kwargs) for args in rows]
        else:
            items = cbor.loads(data, UNLIMITED)
            calls = [self._by_name(payload, shares) for payload, shares in zip(items[::2], items[1::2], strict=True)]
        if len(calls) == 1 or self._orders.around is not None or inspect.iscoroutinefunction(calls[0][0]):
            return calls[0]
        self._is_single = False
        return self._run, (calls,), {}

    def success(self, value: Any) -> list[Any]:
        """The reply once the calls have returned. Raises if a result cannot be sent, and keeps those before it."""
        if self._is_single:
            self._results = [value]
        return self._reply(None)

    def failure(self, error: BaseException, outcome: Outcome) -> list[Any] | None:
        """The reply once a call has raised; or None if the eval itself is to fail, or to be tried again."""
        if self._is_single:
            self._results = []
        if not (self._results or (self._pickles and (outcome["fatal"] or self._job.options.get("last")))):
            return None
        pickled = None
        if self._pickles:
            with suppress(Exception):
                pickled = dumps(error)
        try:
            return self._reply([outcome["type"], outcome["message"], outcome["error"], pickled])
        except Exception:  # an earlier result cannot be sent either, or the server has no room
            return None

    def shared(self, parcel: list[Any], pickled: bool) -> Any:
        """A shared value, which this process fetches only once."""
        connection, space = self._job.connection, self._job.space_name
        with _fetching:
            if (key := (space, parcel[0], parcel[2])) not in _shared:
                for old in [*_shared][:_CHECKED]:
                    value = _shared.pop(old)
                    if parcels.is_kept(connection, *old[:2]):
                        _shared[old] = value
                data = parcels.fetch(connection, space, parcel)
                if pickled:
                    value = pickle.loads(data)
                else:
                    value = rebuild_objects(cbor.unpack(cbor.loads(data, UNLIMITED)[0], UNLIMITED)[1][0], {})
                if type(value).__module__ == "numpy" and hasattr(value, "setflags"):
                    value.setflags(write=False)  # later calls get the same array
                _shared[key] = value
            return _shared[key]

    def _by_name(self, payload: Any, shares: list[Any]) -> jobs.Loaded:
        function, args, kwargs = jobs.load(self._job.module, cbor.unpack(payload, UNLIMITED), None, False)
        args = [*args]
        for place, parcel in shares:
            holder: Any = kwargs if isinstance(place, str) else args
            holder[place] = self.shared(parcel, pickled=False)
        return function, args, kwargs

    def _run(self, calls: list[jobs.Loaded]) -> None:
        left, add, awaited = iter(calls[1:]), self._results.append, self._awaited
        timer = threading.Timer(_SLOW, self._give_up, (left, len(calls)))
        timer.daemon = True
        timer.start()
        try:
            for part in (calls[:1], left):
                for function, args, kwargs in part:
                    add(awaited(function(*args, **kwargs)))
        finally:
            timer.cancel()

    def _give_up(self, left: Iterator[jobs.Loaded], count: int) -> None:
        if given_up := len([*left]):  # in one step, so that each call is either run or given up
            with suppress(LindaError):
                self._job.report({"linda_keeps": count - given_up})

    def _reply(self, failure: list[Any] | None) -> list[Any]:
        job, seconds = self._job, perf_counter() - self._began
        try:
            data = self._encode([self._results, seconds, failure])
        except Exception:
            for index, result in enumerate(self._results):
                try:
                    self._encode([[result]])
                except Exception:
                    del self._results[index:]
                    raise
            raise
        parcel = parcels.store(job.connection, job.space_name, data, beside=job.id)
        return [parcel, parcels.seal(self._orders.owner or "", job.id, parcel)]

    def _encode(self, reply: list[Any]) -> bytes:
        if self._pickles:
            return dumps(reply)
        limits = parcels.of_any_size(self._job.connection.session.limits)
        return cbor.dumps([plain("the function's result", reply, limits._replace(nesting=limits.nesting + 2))])


def shared_value(parcel: list[Any], pickled: bool) -> Any:
    """What a shared value is unpickled by. Queued jobs name this function."""
    return _loading.get().shared(parcel, pickled)
