"""Handles, by which any client follows and steers an eval."""

from collections.abc import Mapping
from itertools import count
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar, cast

from linda.errors import EvalError, InvalidRequest, InvalidValue, Timeout
from linda.match.template.formals import spell
from linda.match.values.canonical import SCALARS
from linda.match.values.rebuilding import record_classes
from linda.wire import protocol
from linda_client._api.client import BaseClient
from linda_client._api.match import matches_of, native_fields
from linda_client._api.operation import operation
from linda_client._api.scope import Scope
from linda_client._api.upgrades import ask_for, predates
from linda_client._failures import eval_error
from linda_client._io.connection import Connection, Steps
from linda_client._io.forks import notice_fork
from linda_client._protocol.arguments import Duration, seconds
from linda_client._workers.jobs import ResultOf, returned_by

if TYPE_CHECKING:
    import typing_extensions

    ResultT = typing_extensions.TypeVar("ResultT", covariant=True, default=Any)
else:
    ResultT = TypeVar("ResultT", covariant=True)

T = TypeVar("T")
End: TypeAlias = dict[str, Any]
"""How an eval ended, as `eval_ends` says it."""
Update: TypeAlias = tuple[str, Any]

_UNDER_WAY = ("pending", "running")
_numbers = count(1)


class BaseHandle(Generic[ResultT]):
    """An eval, from any client, for as long as it is kept."""

    _function: Any = None  # on the handle that `submit` gave
    _number = 0  # counts this process's handles; evals tend to end in that order
    _end: End | None = None  # if `as_completed` has brought it

    def __init__(self, space: Scope, id: str) -> None:
        self._space = space
        self.id = id
        self._number = next(_numbers)

    def __repr__(self) -> str:
        return f"<eval {self.id} in {self._space.name!r}>"

    def __getstate__(self) -> dict[str, Any]:
        return {"_space": self._space, "id": self.id}

    @property
    def _connection(self) -> Connection:
        return self._space._connection

    @operation
    def result(self, timeout: Duration | None = None) -> Steps[ResultT]:
        """The finished tuple, or after `submit` the value. Raises `EvalError` if the eval failed or was cancelled."""
        wait = None if timeout is None else seconds("timeout", timeout)
        end = self._end or (yield from self._await_end(wait))
        if end is None:
            raise Timeout(f"the eval {self.id} was not done within {wait or 0:g} s")
        if "error" in end:
            raise eval_error(end["error"], end)
        if not end["bare"]:
            return cast(ResultT, matches_of([end["row"]], spell((...,)))[0])
        value: ResultT = end["row"][1][0]
        hint = returned_by(self._function or end["function"])
        if type(value) in SCALARS and (hint is None or hint is type(value)):
            return value
        return cast(ResultT, native_fields([value], record_classes(hint), hint)[0])

    @operation
    def cancel(self, *, stop: bool = False) -> Steps[bool]:
        """Cancel the eval, and with `stop` also stop its function if that is running. Returns False if it had ended."""
        if stop:
            return bool((yield from self._ask("cancel(stop=True)", "eval_cancel", stop=True)))
        return bool((yield from self._space._ask("eval_cancel", id=self.id)))

    @operation
    def retry(self) -> Steps[bool]:
        """Run a failed eval afresh, with those that failed because of it. Returns False if it has not failed."""
        retried = bool((yield from self._ask("retry()", "eval_retry")))
        if retried:
            self._end = None
        return retried

    @operation
    def _state(self) -> Steps[str]:
        if self._end is not None and self._end["state"] != "unknown":
            return str(self._end["state"])
        return str((yield from self._space._ask("eval_state", id=self.id)))

    @operation
    def _progress(self) -> Steps[Any]:
        return native_value((yield from self._ask("progress", "eval_watch", timeout=0))["progress"], {})

    def _ask(self, what: str, op: str, **args: Any) -> Steps[Any]:
        return ask_for(self._connection, what, (op, args | {"space": self._space.name, "id": self.id}))

    def _await_end(self, timeout: float | None) -> Steps[End | None]:
        """Wait for the eval to end, or return None at the timeout. An old server knows only `eval_result`."""
        connection, space = self._connection, self._space.name
        if connection.session.revision or not predates(connection, protocol.JOB_OPTIONS):
            try:
                ends = yield "eval_ends", {"space": space, "ids": [self.id], "timeout": timeout}
                return ends[0] if ends else None
            except InvalidRequest:
                if not predates(connection, protocol.JOB_OPTIONS):
                    raise
        try:
            found = yield "eval_result", {"space": space, "id": self.id, "timeout": timeout}
        except EvalError as error:
            return {"error": str(error), "traceback": str(error).partition(" failed:\n")[2]}
        return {"row": found[1][0], "bare": False} if found else None


HandleT = TypeVar("HandleT", bound=BaseHandle[Any])


class Updates:
    """The state of a loop over `updates()`, which each client wraps in its own kind of generator."""

    def __init__(self, handle: BaseHandle[Any]) -> None:
        self._handle = handle
        self._version = 0
        self._last: Update | None = None  # with the progress still packed

    @property
    def is_over(self) -> bool:
        return self._last is not None and self._last[0] not in _UNDER_WAY

    def next(self) -> Any:
        notice_fork()
        return self._handle._connection.run(self._next(), "updates")

    def _next(self) -> Steps[Update]:
        while True:
            seen = yield from self._handle._ask("updates()", "eval_watch", seen=self._version)
            self._version = seen["version"]
            if (update := (seen["state"], seen["progress"])) != self._last:
                self._last = update
                return seen["state"], native_value(seen["progress"], {})


def result_of(handle: BaseHandle[T]) -> T:
    """In the arguments of a `call`, stands for the handle's result. The eval starts once that is there."""
    if not isinstance(handle, BaseHandle):
        raise InvalidValue(not_a_handle("result_of()", handle))
    return cast(T, ResultOf(handle))


def not_a_handle(taker: str, thing: Any) -> str:
    remedy = "is an `await` missing?" if hasattr(thing, "__await__") else "`ts.handle(id)` gives the one of an id"
    return f"{taker} needs the handle of an eval, not {thing!r:.80}; {remedy}"


def require_same_server(client: BaseClient[Any], other: BaseClient[Any], taker: str) -> None:
    """Refuse the handles of `other` if they are known to be of another server. A server may have many addresses."""
    stores = {each._current and each._current.session.store for each in (client, other)}
    if client.url != other.url and len(stores) > 1 and None not in stores:
        raise InvalidRequest(f"{taker} was given a handle of another server: {other.url}, and not {client.url}")


def native_value(packed: Any, classes: Mapping[str, type]) -> Any:
    return native_fields([packed], classes)[0]
