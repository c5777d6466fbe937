"""The operations of a space that publish events and subscribe to them."""

import os
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeAlias, TypeVar

from linda.errors import InvalidRequest, Overflow, Timeout
from linda.limits import UNLIMITED
from linda.match.values.native import canonical_fields, rebuild_objects
from linda.match.values.printing import show_tuple
from linda.wire import cbor
from linda_client._asking import Params, Where, given, plain_tuple, query_of, unwrapped
from linda_client._decoding import Decoder
from linda_client._match import Match, native_fields
from linda_client._patterns import Pattern
from linda_client._pieces import pieces
from linda_client._settings import seconds
from linda_client._steps import Steps, opening, operation
from linda_client._subscription import CLOSED, BaseSubscription
from linda_client._writing import Writing

_BURST = 1000  # events in one request: routing them cannot be done in steps, and subscribers drain meanwhile

SubscriptionT = TypeVar("SubscriptionT", bound=BaseSubscription)
Address: TypeAlias = str | type
"""A subscription's name, or a class of sinks."""


class Events(Writing, Generic[SubscriptionT]):
    _Subscription: type[SubscriptionT]

    @operation
    def publish(self, *fields: Any, to: Address | Iterable[Address] | None = None) -> Steps[None]:
        """Notify subscribers, and store nothing. With `to`, only those of that name or those names."""
        yield self._request("publish", self._event(fields, to))

    @operation
    def publish_many(
        self, tuples: Iterable[Iterable[Any]], *, to: Address | Iterable[Address] | None = None
    ) -> Steps[int]:
        """`publish` for an iterable. Returns how many there were."""
        addressed, published = _addressed(to), 0
        for rows, _, _ in pieces(tuples, None, self._room_beside(addressed), self._limits):
            for start in range(0, len(rows), _BURST if self._tx is None else len(rows) or 1):
                burst = rows[start : start + _BURST] if self._tx is None else rows
                yield self._request("publish", {"tuples": burst} | addressed)
            published += len(rows)
        return published

    @operation
    def request(
        self, *fields: Any, to: Address | Iterable[Address] | None = None, timeout: float | None = None
    ) -> Steps[Any]:
        """Publish, and return the first answer: what a callback returns, or what a subscriber gives to `reply`."""
        if self._tx is not None:
            raise InvalidRequest("a request cannot be part of a transaction: nobody would hear it before the commit")
        address, wait = os.urandom(16).hex(), seconds("timeout", timeout)
        yield self._request("publish", self._event(fields, to) | {"reply": address})
        found = yield "answer", {"space": self.name, "to": address, "timeout": wait}
        if found is None:
            asked = show_tuple(canonical_fields(unwrapped(fields)))
            raise Timeout(f"no subscriber in {self.name!r} answered {asked:.200} within {timeout} s")
        return native_fields(found[1][0][1], {})[2]

    @opening
    def subscribe(
        self,
        *fields: Any,
        where: Where = None,
        params: Params = None,
        callback: Callable[[Match], Any] | None = None,
        on: str | Iterable[str] = ("out",),
        existing: bool = False,
        name: str | None = None,
        queue: str | None = None,
        durable: str | None = None,
        buffer: int = 10_000,
        on_overflow: Callable[[Overflow], Any] | None = None,
        priority: str | None = None,
        by: str | None = None,
        strict: bool = False,
        within: float | None = None,
        keep: int | None = None,
    ) -> Steps[SubscriptionT]:
        """Hear of the events that match a template or a pattern: by `next`, by a loop, or through `callback`."""
        if not all(given is None or callable(given) for given in (callback, on_overflow)):
            raise InvalidRequest("callback= and on_overflow= take functions")
        options = subscription_options(on, existing, name, queue, durable, buffer, priority, by, strict, within, keep)
        subscription = yield from self._subscribe(fields, where, params, options)
        if callback is not None:
            subscription._push_to(callback, on_overflow)
        return subscription

    @operation
    def subscriptions(self) -> Steps[list[dict[str, Any]]]:
        """The space's subscriptions, of every client, each with its `durable` name if it has one, and its `lag`."""
        listed = yield from self._ask("subscriptions")
        return [each | {"params": rebuild_objects(cbor.unpack(each["params"], UNLIMITED), {})} for each in listed]

    @operation
    def unsubscribe(self, durable: str) -> Steps[bool]:
        """End a durable subscription, and drop its backlog. Returns whether there was one of that name."""
        return bool((yield from self._ask("unsubscribe", **given(durable=durable))))

    @operation
    def advertise(self, declaration: str) -> Steps[None]:
        """Declare an event class, such as "Seen(badge:int, sensor:int)". Tuples with its label must then fit it."""
        yield from self._ask("advertise", **given(text=declaration))

    @operation
    def advertised(self) -> Steps[list[str]]:
        """The space's event classes."""
        return list((yield from self._ask("advertised")))

    def _event(self, fields: tuple[Any, ...], to: Address | Iterable[Address] | None) -> dict[str, Any]:
        return {"tuples": [plain_tuple(fields, self._limits)]} | _addressed(to)

    def _subscribe(
        self, fields: tuple[Any, ...], where: Where, params: Params, options: dict[str, Any]
    ) -> Steps[SubscriptionT]:
        if self._tx is not None:
            raise InvalidRequest("a subscription cannot be part of a transaction")
        template, source, _ = query_of(fields, where, params, self._limits, patterns=True)
        connection, decoder = self._connection, Decoder(template, source)
        inbox = connection.protocol.inbox
        feed = inbox.open(
            {"space": self.name, "pattern" if isinstance(template, Pattern) else "query": source} | options
        )
        try:
            decoder.confirm((yield "subscribe", feed.args))
        except BaseException:
            feed.inbox.close(feed, CLOSED)
            if not connection.closed:
                connection.post("unsubscribe", feed.request())
            raise
        feed.confirmed = True
        return self._Subscription(self, feed, decoder)


def subscription_options(
    on: str | Iterable[str] = ("out",),
    existing: bool = False,
    name: str | None = None,
    queue: str | None = None,
    durable: str | None = None,
    buffer: int = 10_000,
    priority: str | None = None,
    by: str | None = None,
    strict: bool = False,
    within: float | None = None,
    keep: int | None = None,
) -> dict[str, Any]:
    kinds = list(on) if isinstance(on, Iterable) and not isinstance(on, str) else [on]
    delivery = given(on=kinds, existing=existing, queue=queue, durable=durable, buffer=buffer, priority=priority)
    matching = given(by=by, strict=strict, within=seconds("within", within), keep=keep)
    return {"buffer": 10_000} | delivery | matching | given(names=None if name is None else [name])


def address_of(target: Address) -> str:
    """A class is known by its name alone, so that the publisher and the sink need not share a module."""
    return f"class {target.__name__}" if isinstance(target, type) else target


def _addressed(to: Address | Iterable[Address] | None) -> dict[str, Any]:
    if to is None:
        return {}
    targets = to if isinstance(to, Iterable) and not isinstance(to, str | type) else [to]
    return given(to=[address_of(target) for target in targets])
