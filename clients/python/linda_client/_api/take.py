"""Taking tuples: `in_` and its variants, and `claim` and `hold`, which take in a transaction of their own."""

from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

from linda.errors import InvalidRequest, InvalidValue
from linda_client._api import typed
from linda_client._api.match import Match
from linda_client._api.operation import operation
from linda_client._api.queries import Params, Query, Template, Where, query_of, whole_query
from linda_client._api.scope import Scope
from linda_client._api.searches import no_match
from linda_client._api.transactions import BaseClaim, BaseHold, held_up, own_transactions
from linda_client._api.upgrades import ask_for
from linda_client._io.connection import Steps
from linda_client._io.forks import notice_fork
from linda_client._protocol.arguments import Duration, Sealed, given, most_attempts, positive, seconds, span
from linda_client._protocol.session import Call, Unreadable
from linda_client._warnings import log

ClaimT = TypeVar("ClaimT", bound=BaseClaim[Any, Any])
HoldT = TypeVar("HoldT", bound=BaseHold[Any, Any])
LoopT = TypeVar("LoopT")
TakenT = TypeVar("TakenT", bound=BaseClaim[Any, Any] | BaseHold[Any, Any])


class Taking(Scope, Generic[ClaimT, HoldT, LoopT]):
    _Claim: type[ClaimT]
    _Hold: type[HoldT]

    @typed.match
    def in_(
        self,
        *fields: Any,
        where: Where = None,
        params: Params = None,
        order_by: str | None = None,
        timeout: Duration | None = None,
    ) -> Steps[Match]:
        """Take a match, waiting for one. Raises `Timeout`."""
        return self._one("take", fields, where, params, order_by, timeout)

    @typed.match_or_none
    def inp(
        self, *fields: Any, where: Where = None, params: Params = None, order_by: str | None = None
    ) -> Steps[Match | None]:
        """Take a match, or return None if there is none."""
        return self._one("take", fields, where, params, order_by, 0, needed=False)

    @operation
    def in_any(
        self,
        *templates: Template,
        where: Where = None,
        params: Params = None,
        order_by: str | None = None,
        timeout: Duration | None = None,
    ) -> Steps[Match]:
        """Take the oldest match of any of the templates, waiting for one."""
        return self._any("take", templates, where, params, order_by, timeout)

    @typed.matches
    def in_many(
        self,
        *fields: Any,
        where: Where = None,
        params: Params = None,
        order_by: str | None = None,
        limit: int | None = None,
        timeout: Duration | None = 0,
    ) -> Steps[list[Match]]:
        """Take up to `limit` matches. Waits only while there are none, and returns [] at the timeout."""
        options = given(order_by=order_by, timeout=seconds("timeout", timeout))
        return self._many("take", query_of(fields, where, params, self._limits), limit, options)

    @typed.claim
    def claim(
        self,
        *fields: Any,
        where: Where = None,
        params: Params = None,
        order_by: str | None = None,
        timeout: Duration | None = None,
        lease: Duration | None = None,
        attempts: int | None = 5,
        backoff: Duration = 0,
        by: str | None = None,
        at_once: int = 1,
    ) -> Steps[ClaimT]:
        """Take a match in a transaction of its own. If that fails, the tuple returns, up to `attempts` times.

        A match is passed over while `at_once` others that have its value of the formal `by` are in progress.
        """
        query, args = self._claim_args(fields, where, params, order_by, timeout, lease, attempts, backoff)
        claim = yield from self._take(self._Claim, query, args | _by_key(by, at_once))
        assert claim is not None
        return claim

    @typed.hold
    def hold(
        self,
        *fields: Any,
        where: Where = None,
        params: Params = None,
        order_by: str | None = None,
        timeout: Duration | None = None,
        lease: Duration | None = None,
    ) -> Steps[HoldT]:
        """Take a match for the length of a `with` block, and always put it back: a lock, a semaphore, a seat."""
        query, args = self._claim_args(fields, where, params, order_by, timeout, lease, None, 0)
        hold = yield from self._take(self._Hold, query, args | {"hold": True})
        assert hold is not None
        return hold

    @typed.claims
    def claims(
        self,
        *fields: Any,
        where: Where = None,
        params: Params = None,
        order_by: str | None = None,
        timeout: Duration | None = None,
        lease: Duration | None = None,
        attempts: int | None = 5,
        backoff: Duration = 0,
        until_empty: bool = False,
        until: Template | None = None,
        on_error: str = "log",
        by: str | None = None,
        at_once: int = 1,
    ) -> LoopT:
        """Claims, one after another. An exception in one is logged and the loop goes on, unless `on_error="raise"`.

        With `until_empty` the loop ends when no match is left in any state. With `until` it ends when no match is left
        and a tuple matches that template.
        """
        query, args = self._claim_args(fields, where, params, order_by, timeout, lease, attempts, backoff)
        args |= _by_key(by, at_once) | {"until_empty": bool(until_empty)}
        if until is not None:
            args["until"] = whole_query("until=", until, None, None, self._limits).wire
        return self._loop(_TupleClaims(self, query, args, on_error))

    def _loop(self, loop: "ClaimLoop[ClaimT]") -> LoopT:
        raise NotImplementedError

    def _claim_args(
        self,
        fields: tuple[Any, ...],
        where: Where,
        params: Params,
        order_by: str | None,
        timeout: Duration | None,
        lease: Duration | None,
        attempts: int | None,
        backoff: Duration,
    ) -> tuple[Query, dict[str, Any]]:
        if self._tx is not None:
            raise InvalidRequest("a claim or a hold is a transaction of its own; inside another, use in_")
        query = query_of(fields, where, params, self._limits, patterns=True)
        times = given(timeout=seconds("timeout", timeout), backoff=span("backoff", backoff) or None)
        options = given(order_by=order_by, attempts=most_attempts(attempts), lease=self._client._lease(lease))
        return query, {"space": self.name} | query.args() | times | options

    def _take(self, kind: type[TakenT], query: Query, args: dict[str, Any]) -> Steps[TakenT | None]:
        """Take a match in a new transaction. Returns None if the server says that a `claims` loop is over."""
        if aside := (own_transactions if args.get("until_empty") or "until" in args else held_up)(self._client):
            args = args | {"aside": aside}
        call = Call("claim", args)
        found = (yield from ask_for(self._connection, "a claim with by=", call)) if "by" in args else (yield call)
        if found is None:
            raise no_match([query], args)
        if found is False:
            return None
        taken = kind(self._client, call)
        try:
            (taken.match,) = query.matches(found)
        except InvalidValue as error:
            yield from taken._abort(error=f"InvalidValue: {error}") if kind is self._Claim else taken._abort()
            raise Unreadable(error) from None
        return taken


def _by_key(by: str | None, at_once: int) -> dict[str, Any]:
    at_once = positive("at_once", at_once)
    if by is None and at_once != 1:
        raise InvalidRequest("at_once limits the claims that have one value of by=, so it needs that")
    if by is not None and not isinstance(by, str):
        raise InvalidRequest(f'by= names a formal, or a path into one such as "job.customer", not {by!r:.80}')
    return {} if by is None else {"by": by, "at_once": at_once}


class ClaimLoop(ABC, Generic[ClaimT]):
    """The state of a `claims` loop, which each client wraps in its own kind of generator."""

    def __init__(self, space: Taking[ClaimT, Any, Any], what: object, args: dict[str, Any], on_error: str) -> None:
        if on_error not in ("log", "raise"):
            raise InvalidRequest(f'on_error must be "log" or "raise", not {on_error!r}')
        self._space, self._what, self._args, self._forgiving = space, what, Sealed("claim", args), on_error == "log"
        self._last: ClaimT | None = None

    def next(self) -> Any:
        notice_fork()
        return self._space._connection.run(self._next())

    def close(self) -> None:
        if self._last is not None and not self._last._was_entered:
            self._last._let_go()

    def _next(self) -> Steps[ClaimT | None]:
        self.close()
        while True:
            try:
                self._last = yield from self._claim()
                break
            except Unreadable as end:
                if not self._forgiving:
                    raise
                log.error("an attempt at %s failed: %s", self._what, end.error)
        if self._last is not None:
            self._last._forgiving = self._forgiving
        return self._last

    @abstractmethod
    def _claim(self) -> Steps[ClaimT | None]:
        """Make the next claim, or return None if the loop is over."""


class _TupleClaims(ClaimLoop[ClaimT]):
    """The claims of a template or a pattern."""

    def __init__(self, space: Taking[ClaimT, Any, Any], query: Query, args: dict[str, Any], on_error: str) -> None:
        super().__init__(space, query, args, on_error)
        self._query = query

    def _claim(self) -> Steps[ClaimT | None]:
        return self._space._take(self._space._Claim, self._query, self._args)
