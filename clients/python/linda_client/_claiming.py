"""The operations of a space that begin a transaction with a take."""

from typing import Any, Generic, TypeVar

from linda.errors import InvalidRequest
from linda_client._asking import Params, Question, Template, Where, given, query_of, whole_query
from linda_client._call import Call, Sealed
from linda_client._forks import notice_fork
from linda_client._reading import no_match
from linda_client._scope import Scope
from linda_client._settings import most_attempts, seconds
from linda_client._steps import Steps, opening
from linda_client._transaction import BaseClaim, BaseHold, own_transactions

ClaimT = TypeVar("ClaimT", bound=BaseClaim[Any])
HoldT = TypeVar("HoldT", bound=BaseHold[Any])
LoopT = TypeVar("LoopT")
TakenT = TypeVar("TakenT", bound=BaseClaim[Any] | BaseHold[Any])


class Claiming(Scope, Generic[ClaimT, HoldT, LoopT]):
    _Claim: type[ClaimT]
    _Hold: type[HoldT]

    @opening
    def claim(
        self,
        *fields: Any,
        where: Where = None,
        params: Params = None,
        order_by: str | None = None,
        timeout: float | None = None,
        lease: float | None = None,
        attempts: int | None = 5,
        backoff: float = 0,
    ) -> Steps[ClaimT]:
        """Take a match in a transaction of its own. If that fails, the tuple returns, up to `attempts` times."""
        query, args = self._claim_args(fields, where, params, order_by, timeout, lease, attempts, backoff)
        claim = yield from self._take(self._Claim, query, args)
        assert claim is not None
        return claim

    @opening
    def hold(
        self,
        *fields: Any,
        where: Where = None,
        params: Params = None,
        order_by: str | None = None,
        timeout: float | None = None,
        lease: float | None = None,
    ) -> Steps[HoldT]:
        """Take a match for the length of a `with` block, and always put it back: a lock, a semaphore, a seat."""
        query, args = self._claim_args(fields, where, params, order_by, timeout, lease, None, 0)
        hold = yield from self._take(self._Hold, query, args | {"hold": True})
        assert hold is not None
        return hold

    def claims(
        self,
        *fields: Any,
        where: Where = None,
        params: Params = None,
        order_by: str | None = None,
        timeout: float | None = None,
        lease: float | None = None,
        attempts: int | None = 5,
        backoff: float = 0,
        until_empty: bool = False,
        until: Template | None = None,
        on_error: str = "log",
    ) -> LoopT:
        """Claims, one after another. An exception in one is logged and the loop goes on, unless `on_error="raise"`.

        With `until_empty` it ends when no match is left in any state; with `until`, when besides that tuple exists.
        """
        if on_error not in ("log", "raise"):
            raise InvalidRequest(f'on_error must be "log" or "raise", not {on_error!r}')
        query, args = self._claim_args(fields, where, params, order_by, timeout, lease, attempts, backoff)
        args["until_empty"] = bool(until_empty)
        if until is not None:
            args["until"] = whole_query("until=", until, None, None, self._limits).wire
        return self._loop(ClaimLoop(self, query, args, forgiving=on_error == "log"))

    def _loop(self, loop: "ClaimLoop[ClaimT]") -> LoopT:
        raise NotImplementedError

    def _claim_args(
        self,
        fields: tuple[Any, ...],
        where: Where,
        params: Params,
        order_by: str | None,
        timeout: float | None,
        lease: float | None,
        attempts: int | None,
        backoff: float,
    ) -> tuple[Question, dict[str, Any]]:
        if self._tx is not None:
            raise InvalidRequest("a claim or a hold is a transaction of its own; inside another, use in_")
        query = query_of(fields, where, params, self._limits, patterns=True)
        times = given(timeout=seconds("timeout", timeout), backoff=seconds("backoff", backoff) or None)
        options = given(order_by=order_by, attempts=most_attempts(attempts), lease=self._client._lease(lease))
        return query, {"space": self.name} | query.args() | times | options

    def _take(self, kind: type[TakenT], query: Question, args: dict[str, Any]) -> Steps[TakenT | None]:
        """None is the end of a loop."""
        call = Call("claim", args)
        found = yield call
        if found is None:
            raise no_match(self.name, [query], args.get("timeout"))
        if found is False:
            return None
        taken = kind(self._client, call)
        (taken.match,) = query.matches(found)
        return taken


class ClaimLoop(Generic[ClaimT]):
    """The state of a `claims` loop, which each client wraps in its own kind of generator."""

    def __init__(
        self, space: Claiming[ClaimT, Any, Any], query: Question, args: dict[str, Any], forgiving: bool
    ) -> None:
        self._space, self._query, self._args, self._forgiving = space, query, Sealed("claim", args), forgiving
        self._last: ClaimT | None = None

    def next(self) -> Any:
        notice_fork()
        return self._space._connection.run(self._next())

    def close(self) -> None:
        if self._last is not None and not self._last._was_entered:
            self._last._let_go()

    def _next(self) -> Steps[ClaimT | None]:
        self.close()
        space = self._space
        args: dict[str, Any] = self._args
        if (args["until_empty"] or "until" in args) and (aside := own_transactions(space._client)):
            args = args | {"aside": aside}
        self._last = yield from space._take(space._Claim, self._query, args)
        if self._last is not None:
            self._last._forgiving = self._forgiving
        return self._last
