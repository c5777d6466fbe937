"""Starting an executor's evals, and turning their ends into the outcomes of futures.

One request waits for each eval. A thread reads the answers, settles the futures and runs their callbacks. A future is
pending here until its eval ends, since only the server knows whether it has begun.
"""

import hmac
import pickle
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from typing import Any, NamedTuple

from linda.errors import InvalidValue, LindaError
from linda.limits import UNLIMITED
from linda.match.values.rebuilding import rebuild_objects, record_classes
from linda.wire import cbor
from linda_client._executor.packing import Packer, Substitute
from linda_client._failures import eval_error
from linda_client._protocol.session import Call, settle
from linda_client._warnings import warn_once
from linda_client._workers import jobs, parcels

_WATCHED = 10_000  # evals that are waited for at once, the oldest first


class RemoteTraceback(Exception):
    """The cause of an exception that another process raised. Its text is the traceback there."""


class Reply(NamedTuple):
    """What became of a batch: the first calls' results, the time that it took, and the error of the next call."""

    results: Sequence[Any] = ()
    seconds: float = 0
    error: BaseException | None = None


class Task(Future[Any]):
    """The future of one eval. That of a batch has a `Reply` as its result."""

    _id = ""
    _needs: Any = None  # what must stay in the server until it ends
    _on_cut: Callable[[int], None] | None = None  # of a batch: is told how many of its calls the evaluator keeps

    def __init__(self, dispatcher: "Dispatcher", function: Any) -> None:
        super().__init__()
        self._dispatcher, self._function = dispatcher, function
        self._deciding = threading.RLock()
        self._withdrawn = False

    def cancel(self) -> bool:
        """Cancel the call, unless it has begun."""
        with self._deciding:
            if not (self._withdrawn or self.done()):
                self._withdrawn = bool(self._dispatcher.ask("eval_cancel", id=self._id, unstarted=True))
        return (self._withdrawn or self.cancelled()) and super().cancel()

    def running(self) -> bool:
        """Whether a process is running the call now."""
        return not self.done() and self._dispatcher.ask("eval_state", id=self._id) == "running"

    def _conclude(self, reply: Reply | None) -> None:
        """Give it its outcome. With None it is cancelled."""
        with self._deciding:
            self._needs = None
        if reply is None or self._withdrawn:
            super().cancel()
            self.set_running_or_notify_cancel()
        elif self._on_cut is not None:
            self.set_result(reply)
        elif reply.error is not None:
            self.set_exception(reply.error)
        else:
            self.set_result(reply.results[0])


class Dispatcher:
    """An executor's evals in progress. They are made by a client that serves nothing else."""

    def __init__(self, space: Any, terms: dict[str, Any], pickles: bool, on_end: Callable[[], None]) -> None:
        self._space, self._terms, self._pickles, self._on_end = space, terms, pickles, on_end
        self._connection = space._connection
        self._is_private = "private" in terms
        self.packer = Packer(self._connection, space.name, always_pickle=self._is_private)
        self._changed = threading.Condition()
        self._open: dict[Task, None] = {}
        self._starting = 0
        self._unwatched: deque[Task] = deque()
        self._asked: dict[Call, Task] = {}
        self._answered: deque[Call] = deque()
        self._signal = Call("eval_ends", {})  # never sent; it ends when any of those asked does
        self._is_ending = False
        self.is_over = threading.Event()
        self.thread = threading.Thread(target=self._collect, name="linda-executor", daemon=True)

    def start(
        self, task: Task, rows: Sequence[Sequence[Any]], kwargs: dict[str, Any], substitute: Substitute | None = None
    ) -> None:
        """Start an eval that calls the task's function for each row of arguments."""
        with self._changed:
            self._starting += 1
        try:
            module, task._needs = self.packer.pack(task._function, rows, kwargs, substitute)
            name = task._function if isinstance(task._function, str) else jobs.name_of(task._function) or "a function"
            payload = {"name": name, "calls": task._needs._parcel, "pickles": self._pickles}
            args = {"tuple": [f"call({name})"], "active": [(0, module, payload)], "function": name[:200]}
            task._id = self._connection.run(self._space._start(args | parcels.EPHEMERAL | self._terms, {}))
            with self._changed:
                self._connection.require_open()
                self._open[task] = None
                self._unwatched.append(task)
                self._watch_more()
                if task._on_cut is not None and len(rows) > 1:
                    self._watch(task, "eval_watch", id=task._id)
            self._connection.flush()
        finally:
            with self._changed:
                self._starting -= 1
                self._changed.notify()

    def ask(self, op: str, **args: Any) -> Any:
        """Ask about an eval. The answer is None if that, or the server, has gone: its future will say so."""
        with suppress(LindaError):
            return parcels.ask(self._connection, op, space=self._space.name, **args)

    def cancel_all(self) -> None:
        """Cancel the evals that have not begun, the last in the queue first."""
        for task in reversed([*self._open]):
            task.cancel()

    def finish(self) -> None:
        """End once no eval is left."""
        with self._changed:
            self._is_ending = True
            self._changed.notify()

    def _watch_more(self) -> None:
        while self._unwatched and len(self._asked) < _WATCHED:
            task = self._unwatched.popleft()
            self._watch(task, "eval_ends", ids=[task._id])

    def _watch(self, task: Task, op: str, **args: Any) -> None:
        call = Call(op, args | {"space": self._space.name})
        call.wake, self._asked[call] = self._note_answer, task
        try:
            self._connection.ask(call)
        except LindaError as error:
            call.end(None, error)

    def _note_answer(self, call: Call) -> None:
        self._answered.append(call)
        self._signal.end(True)

    def _collect(self) -> None:
        try:
            while self._await_answers():
                while self._answered:
                    self._handle(self._answered.popleft())
        finally:
            try:
                self._on_end()
            finally:
                self.is_over.set()

    def _await_answers(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._asked or (self._is_ending and not self._starting))
            oldest = next(iter(self._asked), None)
        self._signal = Call("eval_ends", {})
        if oldest is not None and not self._answered:
            self._connection.exchange([], self._signal, oldest)
        return oldest is not None

    def _handle(self, call: Call) -> None:
        if call.id:
            settle([call])
        with self._changed:
            task = self._asked.pop(call)
            self._watch_more()
        if call.op == "eval_watch":
            return self._note_progress(task, call.result)
        try:
            reply = Reply(error=call.error) if call.error else self._read(task, call.result[0])
        except BaseException as error:  # unpickling runs the user's code
            reply = Reply(error=error)
        if not self._connection.closed:
            self._connection.post("eval_cancel", {"space": self._space.name, "id": task._id})
        elif call.error:
            reply = Reply(error=BrokenExecutor("the executor was closed before this call had ended"))
        with suppress(SystemExit, KeyboardInterrupt):  # from a callback; `Future` logs any other exception
            task._conclude(reply)
        del self._open[task]
        return None

    def _note_progress(self, task: Task, seen: dict[str, Any] | None) -> None:
        if seen is not None and seen["ended"] is None and task._on_cut is not None and not task.done():
            match cbor.unpack(seen["progress"], UNLIMITED):
                case {"linda_keeps": int(count)} if count > 0:
                    task._on_cut(count)
                case _:
                    with self._changed:
                        self._watch(task, "eval_watch", id=task._id, seen=seen["version"])

    def _read(self, task: Task, end: dict[str, Any]) -> Reply | None:
        if end["state"] == "cancelled":
            return None
        if "error" in end:
            if self._is_private and end.get("type") == "TimeoutError":
                return Reply(error=TimeoutError(end["message"]))
            return Reply(error=eval_error(end["error"], end))
        parcel = self._parcel_in(task, cbor.unpack(end["row"][1][0], UNLIMITED))
        data = parcels.fetch(self._connection, self._space.name, parcel)
        parcels.discard(self._connection, self._space.name, parcel)
        if self._pickles:
            results, seconds, failure = pickle.loads(data)
        else:
            values, seconds, failure = cbor.unpack(cbor.loads(data, UNLIMITED)[0], UNLIMITED)
            classes = record_classes(hint := jobs.returned_by(task._function))
            results = [rebuild_objects(value, classes, hint, warn_once) for value in values]
        if not (results or failure):
            raise InvalidValue(f"the result of the eval {task._id} is empty")
        return Reply([*results], float(seconds), self._exception(task, *failure) if failure else None)

    def _parcel_in(self, task: Task, result: Any) -> parcels.Parcel:
        match result:
            case [bytes() | [str(), int(), bytes()] as parcel, bytes(seal)]:
                owner = self._space._client._owner
                if not self._is_private or hmac.compare_digest(seal, parcels.seal(owner, task._id, parcel)):
                    return parcel if isinstance(parcel, bytes) else [*parcel]
        raise InvalidValue(
            f"the result of the eval {task._id} is from none of this executor's processes, so is not read"
        )

    def _exception(self, task: Task, kind: str, message: str, traceback: str, pickled: bytes | None) -> BaseException:
        if self._pickles and pickled is not None:
            with suppress(Exception):
                error: BaseException = pickle.loads(pickled)
                error.__cause__ = RemoteTraceback(f"\n{traceback}")
                return error
        cause = {"type": kind, "message": message, "traceback": traceback}
        return eval_error(f"the eval {task._id} failed:\n{traceback}", cause)
