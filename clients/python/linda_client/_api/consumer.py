"""Consuming a subscription's events: by `next`, or through a callback. A sink's handlers use this too."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from time import monotonic, time
from typing import Any

from linda.errors import (
    InvalidGuard,
    InvalidRequest,
    InvalidValue,
    LindaError,
    OutcomeUnknown,
    Overflow,
    Timeout,
    Unavailable,
)
from linda_client._api.decoding import Decoder
from linda_client._api.match import Match
from linda_client._api.scope import Scope
from linda_client._callbacks.runners import Run, current_turn
from linda_client._failures import cause_of, is_failure
from linda_client._io.connection import Steps, caught_up
from linda_client._protocol.arguments import Duration, plain, seconds
from linda_client._protocol.inbox import Delivery, Feed, Gap, Inbox, Unsettled
from linda_client._warnings import log

CLOSED = "this subscription is closed"

_LAST_CALLBACK = 5.0  # seconds for which closing a member of a group waits for its callback
_ONE_READER = (
    "a member of a group handles one event at a time, and another thread or task has this member's: "
    "give each a subscription of its own, or use claims()"
)
_log_gap = partial(log.warning, "%s")


class Consumer:
    """Takes events from a feed, decodes them, and tells the server which are handled."""

    def __init__(self, space: Scope, feed: Feed, decoder: Decoder) -> None:
        self.space, self.feed, self.decoder = space, feed, decoder
        self.connection = space._connection
        self.unhandled: Delivery | None = None  # the durable event that `next` gave last
        self._is_in_callback = self._leaves_after_callback = False
        self.callback: Callable[[Match], Any] | None = None
        self.on_overflow: Callable[[Overflow], Any] | None = None
        self.admits: Callable[[Match], bool] | None = None  # a part of the guard that only this process can judge

    @property
    def inbox(self) -> Inbox:
        return self.feed.inbox

    def __repr__(self) -> str:
        return f"<subscription to {self.decoder} in {self.space.name!r}>"

    def update(self, params: dict[str, Any]) -> Steps[None]:
        self._require_open()
        packed = {self._own_name(name): plain(name, value, self.space._limits) for name, value in params.items()}
        self.decoder.check(packed)
        with self.inbox.lock:
            former, version = self.feed.params, self.inbox.change(self.feed, packed, later=False)
        request = self.feed.request(params=packed, version=version)
        try:
            yield "update", request
        except Unavailable as error:
            if self.connection.closed:
                raise
            self.connection.post("update", request)  # the server may have it already, so it must have it
            self._adopt(packed, version)
            if self.connection.ready:
                raise
            raise OutcomeUnknown("the server is away; the update takes effect when it is back") from error
        except LindaError:
            self._withdraw(packed, former)
            raise
        except BaseException:
            self._adopt(packed, version)  # an abandoned update is sent all the same
            raise
        self._adopt(packed, version)

    def reply(self, event: Match, value: Any) -> Steps[None]:
        events = event._events() if isinstance(event, Match) else ()
        requests = [(each._space, address) for each in events if (address := (each._row[4] or {}).get("reply"))]
        if not requests:
            raise InvalidRequest("only an event that came from request() can be answered")
        for space, address in requests:
            yield "reply", self._reply(space, address, value)

    def _adopt(self, packed: dict[str, Any], version: int) -> None:
        """Events are judged by new parameters only once these are sure, so a refused update loses none."""
        with self.inbox.lock:
            newest = self.feed.params  # a later update may have been answered first
            self.decoder.update({name: newest[name] for name in packed})
            self.feed.version = max(self.feed.version, version)

    def _withdraw(self, packed: dict[str, Any], former: dict[str, Any]) -> None:
        with self.inbox.lock:
            present = self.feed.params
            self.feed.params |= {name: former[name] for name, value in packed.items() if present[name] is value}

    def next(self, timeout: Duration | None) -> Steps[Match]:
        self.require_no_callback()
        self._conclude_last(None)
        left = seconds("timeout", timeout)
        deadline = monotonic() + (left or 0)
        if "priority" in self.feed.args and self.connection.ready:
            yield self._listen(0)  # the highest may still be on its way
        while not (event := self._take()):
            self._require_open()
            heard = yield self._listen(left and max(deadline - monotonic(), 0))
            if self.feed.is_shared and self.unhandled is not None:
                raise InvalidRequest(_ONE_READER)
            if not heard and not len(self.feed):
                raise Timeout(f"no event for {self.decoder} in {self.space.name!r} within {timeout} s")
        self._conclude_last(None)  # another thread or task may have been given one meanwhile
        self.unhandled, match = event
        return match

    def iterate(self) -> Steps[Match | None]:
        """The next event of a `for` loop, or None once the subscription is closed."""
        try:
            return (yield from self.next(None))
        except Unavailable:
            if self.feed.ended == CLOSED:
                return None
            raise

    def _listen(self, timeout: float | None) -> tuple[str, dict[str, Any]]:
        with self.inbox.lock:
            position = {"epoch": self.inbox.epoch, "received": self.inbox.received}
            return "listen", self.feed.request(**position, timeout=0 if len(self.feed) else timeout)

    def _take(self, once: bool = False) -> tuple[Delivery, Match] | None:
        feed = self.feed
        while item := feed.inbox.take(feed):
            if feed.inbox.due:
                self.connection.flush()
            if isinstance(item, Gap):
                raise self._overflow(item.missed)
            if isinstance(item, Unsettled):
                continue
            if self.wants(item):
                try:
                    match = self.decoder.match(item)
                except InvalidValue as error:
                    self.conclude(item, error)
                    raise
                if self.admits is None or self.admits(match):
                    return item, match
            self.conclude(item, None)
            if once:
                break
        return None

    def wants(self, delivery: Delivery) -> bool:
        """Whether an event passes the guard as it is now. A group drops nothing that it has stored."""
        stale = delivery.version < self.feed.version or (delivery.extra is not None and delivery.extra.get("stale"))
        return not stale or self.feed.is_shared or self.decoder.accepts(delivery, time())

    def make_way_for_claims(self) -> None:
        """Empty the feed, and give its events back. Gaps are reported as they are for a callback."""
        self._conclude_last(None)
        with self.inbox.lock:
            self.inbox.give_back(self.feed)
            rest = [*iter(partial(self.inbox.take, self.feed), None)]
        for item in rest:
            if isinstance(item, Gap):
                (self.on_overflow or _log_gap)(self._overflow(item.missed))

    def _overflow(self, missed: int | None) -> Overflow:
        if missed is None:
            return Overflow(f"{self!r} may have missed events: the connection was lost, or the server restarted", None)
        search = ", or a search went past its budget" if "pattern" in self.feed.args else ""
        return Overflow(f"{self!r} missed {missed:,} events: the subscriber fell behind{search}", missed)

    def _conclude_last(self, error: BaseException | None) -> None:
        delivery, self.unhandled = self.unhandled, None
        if delivery is not None:
            self.conclude(delivery, error)

    def conclude(self, delivery: Delivery, error: BaseException | None) -> None:
        """Tell the server that a durable event is handled, or has failed an attempt. An interruption is neither."""
        token = delivery.extra and delivery.extra.get("token")
        if not token or self.connection.closed:
            return
        if error is None:
            self.inbox.handled(self.feed, token)
        elif is_failure(error):
            self.connection.post("redeliver", self.feed.request(token=token, error=cause_of(error)))
        self.connection.flush()

    def close(self, error: BaseException | None) -> Steps[None]:
        self._conclude_last(error)
        with self.inbox.lock:
            was_open = self.feed.ended is None
            self.inbox.close(self.feed, CLOSED)
            if was_open and self._is_in_callback:  # to unsubscribe now would give its event to another member
                was_open, self._leaves_after_callback = False, True
                self.inbox.leaving.add(self.feed.id)
        self.connection.callbacks.subscriptions.pop(self.feed, None)
        if was_open and not self.connection.closed:
            self.connection.post("unsubscribe", self.feed.request())  # retried even if this call gives up
            yield from caught_up(self.connection, if_ready=True)
        elif (own := current_turn.get()) is None or own[1].feed is not self.feed:
            yield from self._await_callback()
        else:
            self.connection.flush()  # what it gave back

    def _await_callback(self) -> Steps[None]:
        """Wait for a group member's running callback. That unsubscribes when it ends, which ends this `listen`."""
        deadline = monotonic() + _LAST_CALLBACK
        while self._leaves_after_callback and self.connection.ready and (left := deadline - monotonic()) > 0:
            with suppress(Unavailable):
                yield self._listen(left)

    def require_no_callback(self) -> None:
        if self.callback is not None:
            raise InvalidRequest("this subscription has a callback, which gets its events")

    def _require_open(self) -> None:
        if self.feed.ended is not None:
            raise Unavailable(self.feed.ended)

    def _own_name(self, name: str) -> str:
        """A lambda's free variable is known by its name with a `_` in front."""
        known = [each for each in self.decoder.params if not each[1:].isdigit() or each[0] != "_"]
        for candidate in (name, f"_{name}"):
            if candidate in known:
                return candidate
        names = ", ".join(each.removeprefix("_") for each in known) or "none"
        raise InvalidGuard(f"the subscription has no parameter {name}; it has {names}")

    def push_to(self, callback: Callable[[Match], Any]) -> None:
        self.callback = callback
        self.decoder.share_with(lambda: callback)
        self.connection.callbacks.serve(self.feed, self)

    def is_closed(self) -> bool:
        return self.connection.closed

    def begin_callback(self) -> Run | None:
        self._is_in_callback = self.feed.is_shared
        if (run := self._next_run()) is None and self._is_in_callback:
            self._leave_callback()
        return run

    def _next_run(self) -> Run | None:
        assert self.callback is not None
        try:
            event = None if self.connection.closed else self._take(once=True)
        except Overflow as gap:
            return self.on_overflow or _log_gap, gap, None
        except Exception:
            log.exception("%r could not read an event", self)
            return None
        return event and (self.callback, event[1], event[0])

    def end_callback(self, delivery: Delivery | None, answer: Any, error: BaseException | None) -> None:
        if error is not None and not (self.connection.closed and isinstance(error, LindaError)):
            log.error("the callback of %r raised", self, exc_info=error)
        if delivery is not None:
            if answer is not None:
                for space, address in self.decoder.requests(delivery.packet):
                    self._answer(space, address, answer)
            if delivery.extra is not None:
                self.conclude(delivery, error)
        if self._is_in_callback:
            self._leave_callback()

    def _leave_callback(self) -> None:
        with self.inbox.lock:
            leaves, self._is_in_callback, self._leaves_after_callback = self._leaves_after_callback, False, False
            self.inbox.leaving.discard(self.feed.id)
        if leaves and not self.connection.closed:
            self.connection.post("unsubscribe", self.feed.request())
            self.connection.flush()

    def _reply(self, space: str | None, address: str, answer: Any) -> dict[str, Any]:
        value = plain("the answer", answer, self.space._limits)
        return {"space": space or self.space.name, "to": address, "value": value}

    def _answer(self, space: str | None, address: str, answer: Any) -> None:
        try:
            self.connection.post("reply", self._reply(space, address, answer))
        except LindaError as error:
            log.error("the callback of %r could not answer: %s", self, error)
        self.connection.flush()
