"""Transactions, and the claims and holds that are transactions with a first take."""

import sys
from contextvars import ContextVar
from functools import partial
from operator import is_not
from threading import get_ident
from time import monotonic
from typing import Any, Generic, Self

from linda.errors import InvalidRequest, LeaseLost
from linda_client._api.client import BaseClient, SpaceT
from linda_client._api.match import MatchT
from linda_client._api.operation import operation
from linda_client._failures import cause_of, is_failure
from linda_client._io.connection import Steps
from linda_client._protocol.arguments import Duration, given, span
from linda_client._protocol.session import Call
from linda_client._warnings import log

entered: ContextVar[tuple["BaseTransaction[Any]", ...]] = ContextVar("linda_transactions", default=())
"""The transactions whose `with` blocks this thread or task is in."""
_MOST_AHEAD = 64  # requests that are sent with no wait for an answer


class BaseTransaction(Generic[SpaceT]):
    _expects_writes = True
    _most_ahead = _MOST_AHEAD
    _ahead: tuple[Call, ...] = ()  # the requests that were not waited for, until they are known to have succeeded
    _entered_by: object = None  # the thread or task whose `with` block it is
    _accepted: object = None  # the kind of the last such request that the server has accepted

    def __init__(self, client: BaseClient[SpaceT], begun: Call) -> None:
        self._client = client
        self._connection = client._connection
        self._begun = begun
        self._open = True

    def space(self, name: str = "default") -> SpaceT:
        """A space as this transaction sees and changes it."""
        return self._client._make_space(name, self)

    @operation
    def commit(self) -> Steps[None]:
        """Make its takes and writes happen, all at once. Raises `LeaseLost` if it is too late."""
        return self._commit()

    @operation
    def abort(self) -> Steps[None]:
        """Give back what it holds, and discard what it wrote. Does nothing if it is over already."""
        return self._abort()

    @operation
    def check(self) -> Steps[None]:
        """Raise `LeaseLost` unless it could still commit."""
        self._require_open()
        if self._begun.id:
            yield "check", self._args()
            yield from self._catch_up()

    def __reduce__(self) -> Any:
        raise InvalidRequest("a transaction belongs to its client, and cannot be pickled")

    def _args(self, space: str = "") -> dict[str, Any]:
        """The arguments that put a request in this transaction. The first sends `begin` ahead, to its space."""
        self._require_open()
        if not self._begun.id:
            with self._connection.session.inbox.lock:  # threads may share a transaction
                if not self._begun.id:
                    self._begun.args["at"] = space
                    self._connection.send(self._begun)
        return self._address(space)

    def _address(self, space: str = "") -> dict[str, Any]:
        place = self._begun.place
        return {"tx": self._begun.id} if place == space else {"tx": self._begun.id, "at": place}

    def _require_open(self) -> None:
        if self._begun.error is not None:
            raise self._begun.error
        if self._connection is not self._client._current:
            raise LeaseLost("this transaction belongs to the process that began it")
        if not self._open:
            raise InvalidRequest("this transaction is over: it has been committed or aborted")

    def _may_send_ahead(self, kind: object) -> bool:
        """Whether a request need not be waited for: one of its `kind` was accepted, and few are unanswered."""
        if self._ahead and self._ahead[0].done:
            with self._connection.session.inbox.lock:
                self._ahead = tuple(call for call in self._ahead if not call.done or call.error)
        return len(self._ahead) < self._most_ahead and kind == self._accepted

    def _send_ahead(self, call: Call) -> None:
        """The call leaves with the next frame. If it is refused, so is the commit."""
        self._connection.require_open()
        with self._connection.session.inbox.lock:
            self._ahead += (self._connection.router.post(call, monotonic()),)

    def _catch_up(self) -> Steps[None]:
        """Raise if a request that was sent ahead is refused. Requests are served in order, so one check will do."""
        while not all(call.done for call in self._ahead):
            yield "check", self._address()
        for call in self._ahead:
            if call.error is not None:
                raise call.cause

    def _commit(self) -> Steps[None]:
        self._require_open()
        if self._ahead:
            try:
                yield from self._catch_up()
            except BaseException:
                self._let_go()
                raise
        self._open = False
        try:
            if self._begun.id:
                yield "commit", self._address()
        except LeaseLost as lost:
            raise self._begun.error or lost from None

    def _abort(self, **how: Any) -> Steps[None]:
        was_open, self._open = self._open, False
        if was_open and self._begun.id and not self._connection.closed:
            yield "abort", self._address() | how

    def _let_go(self, **how: Any) -> None:
        """Abort without waiting: for when the caller is being interrupted, or is a finalizer."""
        was_open, self._open = self._open, False
        if was_open and self._begun.id and not self._connection.closed:
            self._connection.post("abort", self._address() | how)

    def _enter(self) -> Self:
        entered.set((*entered.get(), self))
        self._entered_by = _present_task()
        return self

    def _leave(self) -> None:
        entered.set(tuple(filter(partial(is_not, self), entered.get())))

    @operation
    def _exit(self, error: BaseException | None) -> Steps[bool]:
        return self._end(error)

    def _end(self, error: BaseException | None) -> Steps[bool]:
        """What leaving its `with` block does. Returns whether to swallow the error."""
        if error is None and self._open:
            yield from self._commit()
        elif error is not None:
            yield from self._abort_anyway()
        return False

    def _abort_anyway(self, **how: Any) -> Steps[None]:
        """Abort, without waiting for an absent server: its failure must not hide the caller's own error."""
        if not self._connection.ready:
            self._let_go(**how)
        yield from self._abort(**how)


class BaseHold(BaseTransaction[SpaceT], Generic[SpaceT, MatchT]):
    """A tuple taken for the length of a `with` block, and then always put back."""

    _expects_writes = False
    match: MatchT

    def space(self, name: str = "default") -> SpaceT:
        """Refused, because a hold ends as an abort does, and its writes would vanish."""
        raise InvalidRequest(f"a hold commits nothing: use client.space({name!r}), or a claim and write the tuple back")

    def _commit(self) -> Steps[None]:
        return self._abort()

    def _end(self, error: BaseException | None) -> Steps[bool]:
        yield from self._abort_anyway()
        return False


class BaseClaim(BaseTransaction[SpaceT], Generic[SpaceT, MatchT]):
    """A transaction that began by taking `match`, for the `attempt`th time."""

    match: MatchT
    _most_ahead = 0  # a refusal must be raised inside the block, where it counts as a failed attempt
    _forgiving = False  # in a loop that logs errors and goes on
    _was_entered = False

    @property
    def attempt(self) -> int:
        return int((self.match._row[4] or {}).get("attempts", 0)) + 1

    @operation
    def fail(self, error: BaseException | str) -> Steps[None]:
        """Send the tuple to the dead space now, with this cause."""
        self._require_open()
        return self._abort(error=cause_of(error), fatal=True)

    @operation
    def release(self, delay: Duration = 0) -> Steps[None]:
        """Give the tuple back, after `delay` seconds, at no cost of an attempt."""
        return self._abort(**given(delay=span("delay", delay)))

    def _enter(self) -> Self:
        self._was_entered = True
        return super()._enter()

    def _end(self, error: BaseException | None) -> Steps[bool]:
        if error is not None and is_failure(error):
            yield from self._abort_anyway(error=cause_of(error))
            if forgiven := self._forgiving and isinstance(error, Exception):
                log.error("attempt %d at %.200r failed", self.attempt, self.match, exc_info=error)
            return forgiven
        try:
            return (yield from super()._end(error))
        except LeaseLost as lost:
            if not self._forgiving:
                raise
            log.error("attempt %d at %.200r came too late: %s", self.attempt, self.match, lost)
            return False


def own_transactions(client: BaseClient[Any], also: BaseTransaction[Any] | None = None) -> list[int]:
    """The ids of the client's transactions that are open in this thread or task."""
    if also is None and not entered.get():
        return []
    mine = dict.fromkeys(tx for tx in (*entered.get(), also) if tx and tx._connection is client._connection)
    return [tx._begun.id for tx in mine if tx._open and tx._begun.id]


def held_up(client: BaseClient[Any]) -> list[int]:
    """The ids of the transactions that this thread or task has entered itself, and so holds up while it waits.

    A task inherits `entered` from its parent, but the parent can go on meanwhile, so its transactions are left out.
    """
    if not entered.get():
        return []
    task, own = _present_task(), own_transactions(client)
    return [tx._begun.id for tx in entered.get() if tx._entered_by == task and tx._begun.id in own]


def _present_task() -> object:
    asyncio = sys.modules.get("asyncio")
    return asyncio.current_task() if asyncio and asyncio._get_running_loop() else get_ident()


def warn_of_bypass(client: BaseClient[Any], space: str) -> None:
    for tx in entered.get():
        if tx._open and tx._expects_writes and tx._connection is client._connection:
            tx._connection.warner.warn(
                f"this write to {space!r} bypasses the open transaction, so it happens even if that aborts. "
                f"To make it part of it, write to tx.space({space!r}) or claim.space({space!r})"
            )
