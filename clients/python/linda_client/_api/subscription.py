"""A subscription, as both clients have it."""

from collections.abc import Callable
from functools import partial
from time import monotonic, time
from typing import TYPE_CHECKING, Any, TypeAlias

from linda.errors import InvalidGuard, InvalidRequest, LindaError, OutcomeUnknown, Overflow, Timeout, Unavailable
from linda_client._api.decoding import Decoder
from linda_client._api.match import Match
from linda_client._api.operation import Steps, caught_up, operation
from linda_client._api.scope import Scope
from linda_client._failures import cause_of, is_failure
from linda_client._protocol.arguments import plain, seconds
from linda_client._protocol.inbox import Delivery, Feed, Gap, Inbox
from linda_client._warnings import log

if TYPE_CHECKING:
    from linda_client._api.operation import Connection

CLOSED = "this subscription is closed"

Run: TypeAlias = tuple[Callable[[Any], Any], Match | Overflow, Delivery | None]
"""A callback, what it is to be given, and the delivery that this came from."""


class BaseSubscription:
    def __init__(self, space: Scope, feed: Feed, decoder: Decoder) -> None:
        self._space, self._feed, self._decoder = space, feed, decoder
        self._connection: Connection = space._connection
        self._unhandled: Delivery | None = None  # the durable event that `next` gave last
        self._callback: Callable[[Match], Any] | None = None
        self._on_overflow: Callable[[Overflow], Any] | None = None
        self._admits: Callable[[Match], bool] | None = None  # a part of the guard that only this process can judge

    @property
    def _inbox(self) -> Inbox:
        return self._feed.inbox

    def __repr__(self) -> str:
        return f"<subscription to {self._decoder} in {self._space.name!r}>"

    @operation
    def next(self, timeout: float | None = None) -> Steps[Match]:
        """The next event, waiting for one. Raises `Timeout`; or `Overflow`, once, where events were missed."""
        return self._next(timeout)

    @operation
    def update(self, /, **params: Any) -> Steps[None]:
        """Change parameters, with no gap. From now on no event that fails the new guard is delivered."""
        self._require_open()
        packed = {self._own_name(name): plain(name, value, self._space._limits) for name, value in params.items()}
        self._decoder.check(packed)
        with self._inbox.lock:
            former, version = self._feed.params, self._inbox.change(self._feed, packed, later=False)
        request = self._feed.request(params=packed, version=version)
        try:
            yield "update", request
        except Unavailable as error:
            if self._connection.closed:
                raise
            self._connection.post("update", request)  # the server may have it already, so it must have it
            self._adopt(packed, version)
            if self._connection.ready:
                raise
            raise OutcomeUnknown("the server is away; the update takes effect when it is back") from error
        except LindaError:
            self._withdraw(packed, former)
            raise
        except BaseException:
            self._adopt(packed, version)  # an abandoned update is sent all the same
            raise
        self._adopt(packed, version)

    @operation
    def reply(self, event: Match, value: Any) -> Steps[None]:
        """Answer an event that came from `request`. The first answer wins."""
        address = (event._row[4] or {}).get("reply") if isinstance(event, Match) else None
        if address is None:
            raise InvalidRequest("only an event that came from request() can be answered")
        yield "reply", self._reply(address, value)

    @operation
    def close(self) -> Steps[None]:
        """End the subscription. A durable one goes on storing its events, for whoever subscribes under its name."""
        return self._close(None)

    def _adopt(self, packed: dict[str, Any], version: int) -> None:
        """Events are judged by new parameters only once these are sure, so a refused update loses none."""
        with self._inbox.lock:
            newest = self._feed.params  # a later update may have been answered first
            self._decoder.update({name: newest[name] for name in packed})
            self._feed.version = max(self._feed.version, version)

    def _withdraw(self, packed: dict[str, Any], former: dict[str, Any]) -> None:
        with self._inbox.lock:
            present = self._feed.params
            self._feed.params |= {name: former[name] for name, value in packed.items() if present[name] is value}

    def _next(self, timeout: float | None) -> Steps[Match]:
        if self._callback is not None:
            raise InvalidRequest("this subscription has a callback, which gets its events")
        self._settle(None)
        left = seconds("timeout", timeout)
        deadline = monotonic() + (left or 0)
        if "priority" in self._feed.args and self._connection.ready:
            yield self._listen(0)  # the highest may still be on its way
        while not (event := self._take()):
            self._require_open()
            heard = yield self._listen(left and max(deadline - monotonic(), 0))
            if not heard and not len(self._feed):
                raise Timeout(f"no event for {self._decoder} in {self._space.name!r} within {timeout} s")
        self._unhandled, match = event
        return match

    def _iterate(self) -> Steps[Match | None]:
        """None is the end of the loop."""
        try:
            return (yield from self._next(None))
        except Unavailable:
            if self._feed.ended == CLOSED:
                return None
            raise

    def _listen(self, timeout: float | None) -> tuple[str, dict[str, Any]]:
        with self._inbox.lock:
            position = {"epoch": self._inbox.epoch, "received": self._inbox.received}
            return "listen", self._feed.request(**position, timeout=0 if len(self._feed) else timeout)

    def _take(self, once: bool = False) -> tuple[Delivery, Match] | None:
        feed = self._feed
        while item := feed.inbox.take(feed):
            if feed.inbox.due:
                self._connection.nudge()
            if isinstance(item, Gap):
                raise self._overflow(item.missed)
            stale = item.version < feed.version or (item.extra is not None and item.extra.get("stale"))
            if not stale or self._decoder.accepts(item, time()):
                match = self._decoder.match(item)
                if self._admits is None or self._admits(match):
                    return item, match
            self._conclude(item, None)
            if once:
                break
        return None

    def _overflow(self, missed: int | None) -> Overflow:
        if missed is None:
            return Overflow(f"{self!r} may have missed events: the connection was lost, or the server restarted", None)
        search = ", or a search went past its budget" if "pattern" in self._feed.args else ""
        return Overflow(f"{self!r} missed {missed:,} events: the subscriber fell behind{search}", missed)

    def _settle(self, error: BaseException | None) -> None:
        delivery, self._unhandled = self._unhandled, None
        if delivery is not None:
            self._conclude(delivery, error)

    def _conclude(self, delivery: Delivery, error: BaseException | None) -> None:
        """A durable event is handled, or has failed an attempt. An interruption is neither."""
        token = delivery.extra and delivery.extra.get("token")
        if not token or self._connection.closed:
            return
        if error is None:
            self._inbox.handled(self._feed, token)
        elif is_failure(error):
            self._connection.post("redeliver", self._feed.request(token=token, error=cause_of(error)))
        self._connection.nudge()

    def _close(self, error: BaseException | None) -> Steps[None]:
        self._settle(error)
        was_open = self._feed.ended is None
        self._inbox.close(self._feed, CLOSED)
        self._connection.callbacks.subscriptions.pop(self._feed, None)
        if was_open and not self._connection.closed:
            self._connection.post("unsubscribe", self._feed.request())  # retried even if this call gives up
            yield from caught_up(self._connection, if_ready=True)

    def _require_open(self) -> None:
        if self._feed.ended is not None:
            raise Unavailable(self._feed.ended)

    def _own_name(self, name: str) -> str:
        """A lambda's free variable is known by its name with a `_` in front."""
        known = [each for each in self._decoder.params if not each[1:].isdigit() or each[0] != "_"]
        for candidate in (name, f"_{name}"):
            if candidate in known:
                return candidate
        names = ", ".join(each.removeprefix("_") for each in known) or "none"
        raise InvalidGuard(f"the subscription has no parameter {name}; it has {names}")

    def _push_to(self, callback: Callable[[Match], Any], on_overflow: Callable[[Overflow], Any] | None) -> None:
        self._callback, self._on_overflow = callback, on_overflow
        self._decoder.share_with(lambda: callback)
        self._connection.callbacks.serve(self._feed, self)

    def _begin_callback(self) -> Run | None:
        assert self._callback is not None
        try:
            event = None if self._connection.closed else self._take(once=True)
        except Overflow as gap:
            return self._on_overflow or partial(log.warning, "%s"), gap, None
        except Exception:
            log.exception("%r could not read an event", self)
            return None
        return event and (self._callback, event[1], event[0])

    def _end_callback(self, delivery: Delivery | None, answer: Any, error: BaseException | None) -> None:
        if error is not None and not (self._connection.closed and isinstance(error, LindaError)):
            log.error("the callback of %r raised", self, exc_info=error)
        if delivery is None:
            return
        if answer is not None and (notes := delivery.packet.rows[-1][4]) and notes.get("reply"):
            self._answer(notes["reply"], answer)
        if delivery.extra is not None:
            self._conclude(delivery, error)

    def _reply(self, address: str, answer: Any) -> dict[str, Any]:
        return {"space": self._space.name, "to": address, "value": plain("the answer", answer, self._space._limits)}

    def _answer(self, address: str, answer: Any) -> None:
        try:
            self._connection.post("reply", self._reply(address, answer))
        except LindaError as error:
            log.error("the callback of %r could not answer: %s", self, error)
        self._connection.nudge()
