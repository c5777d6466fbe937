"""Hearing of events: `subscribe`, and the subscription that it returns."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, TypeVar

from linda.errors import InvalidRequest, InvalidTemplate, Overflow
from linda.limits import UNLIMITED
from linda.match.values.rebuilding import rebuild_objects
from linda.wire import cbor, protocol
from linda_client._api import typed
from linda_client._api.consumer import CLOSED, Consumer
from linda_client._api.decoding import Decoder
from linda_client._api.event_claims import EventClaims
from linda_client._api.match import Match, MatchT
from linda_client._api.operation import operation
from linda_client._api.patterns import Pattern
from linda_client._api.queries import Params, Where, query_of
from linda_client._api.scope import Scope
from linda_client._api.take import LoopT
from linda_client._api.upgrades import explained, predates
from linda_client._io.connection import Connection, Steps
from linda_client._protocol.arguments import Duration, given, most_attempts, seconds, span
from linda_client._protocol.session import Call
from linda_client._warnings import warn_once

_ATTEMPTS, _BUFFER = 5, 10_000
_NEWER_OPTIONS = ("group", "attempts", "backoff", "aggregate")


class BaseSubscription(Generic[LoopT, MatchT]):
    def __init__(self, consumer: Consumer) -> None:
        self._consumer, self._connection = consumer, consumer.connection

    def __repr__(self) -> str:
        return repr(self._consumer)

    @operation
    def next(self, timeout: Duration | None = None) -> Steps[MatchT]:
        """The next event, waiting for one. Raises `Timeout`; or `Overflow`, once, where events were missed."""
        return self._consumer.next(timeout)  # type: ignore[return-value]

    def claims(
        self,
        lease: Duration | None = None,
        *,
        timeout: Duration | None = None,
        until_empty: bool = False,
        on_error: str = "log",
    ) -> LoopT:
        """Each stored event as a claim, so that handling it and what that writes commit together.

        The loop ends when the subscription is closed; or, with `until_empty`, when its backlog is empty.
        """
        consumer = self._consumer
        options = given(lease=consumer.space._client._lease(lease), timeout=seconds("timeout", timeout))
        loop: LoopT = EventClaims(consumer, options | {"until_empty": bool(until_empty)}, on_error).start()
        return loop

    @operation
    def update(self, /, **params: Any) -> Steps[None]:
        """Change parameters, with no gap. From now on no event that fails the new guard is delivered."""
        return self._consumer.update(params)

    @operation
    def reply(self, event: Match, value: Any) -> Steps[None]:
        """Answer an event that came from `request`. The first answer wins."""
        return self._consumer.reply(event, value)

    @operation
    def close(self) -> Steps[None]:
        """End the subscription. A durable one or a group goes on storing its events, for whoever has its name."""
        return self._consumer.close(None)


SubscriptionT = TypeVar("SubscriptionT", bound=BaseSubscription[Any, Any])


class Subscribing(Scope, Generic[SubscriptionT]):
    _Subscription: type[SubscriptionT]

    @typed.subscription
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
        buffer: int = _BUFFER,
        on_overflow: Callable[[Overflow], Any] | None = None,
        priority: str | None = None,
        by: str | None = None,
        strict: bool = False,
        within: Duration | None = None,
        keep: int | None = None,
        group: str | None = None,
        attempts: int | None = _ATTEMPTS,
        backoff: Duration | None = None,
        aggregate: Mapping[str, str] | None = None,
    ) -> Steps[SubscriptionT]:
        """Hear of the events that match a template or a pattern: by `next`, by a loop, or through `callback`."""
        if not all(each is None or callable(each) for each in (callback, on_overflow)):
            raise InvalidRequest("callback= and on_overflow= take functions")
        options = subscription_options(
            on,
            existing,
            name,
            queue,
            durable,
            buffer,
            priority,
            by,
            strict,
            within,
            keep,
            group,
            attempts,
            backoff,
            aggregate,
        )
        if group is not None and callback is None:
            options["pull"] = True
        consumer = yield from self._subscribe(fields, where, params, options)
        consumer.on_overflow = on_overflow
        if callback is not None:
            consumer.push_to(callback)
        return self._Subscription(consumer)

    @operation
    def subscriptions(self) -> Steps[list[dict[str, Any]]]:
        """The space's subscriptions, of every client, each with its `durable` name if it has one, and its `lag`."""
        listed = yield from self._ask("subscriptions")
        return [each | {"params": rebuild_objects(cbor.unpack(each["params"], UNLIMITED), {})} for each in listed]

    @operation
    def unsubscribe(self, durable: str) -> Steps[bool]:
        """End a durable subscription or a group, and drop its backlog. Returns whether there was one of that name."""
        return bool((yield from self._ask("unsubscribe", **given(durable=durable))))

    def _subscribe(
        self, fields: tuple[Any, ...], where: Where, params: Params, options: dict[str, Any]
    ) -> Steps[Consumer]:
        if self._tx is not None:
            raise InvalidRequest("a subscription cannot be part of a transaction")
        aggregates = [*options.get("aggregate", ())]
        template, source = query_of(fields, where, params, self._limits, True, aggregates)
        connection, decoder = self._connection, Decoder(template, source, aggregates)
        inbox = connection.session.inbox
        feed = inbox.open(
            {"space": self.name, "pattern" if isinstance(template, Pattern) else "query": source} | options
        )
        call = Call("subscribe", feed.args)
        feed.is_being_made = lambda: not call.done
        try:
            decoder.confirm((yield from _ask_to_subscribe(connection, call, template)))
        except BaseException:
            feed.inbox.close(feed, CLOSED)
            if not connection.closed:
                connection.post("unsubscribe", feed.request())
            raise
        feed.confirmed = True
        return Consumer(self, feed, decoder)


def _ask_to_subscribe(connection: Connection, call: Call, template: object) -> Steps[list[str]]:
    """Make the request. An old server refuses an option that it does not know, and cannot parse a part with `not`."""
    newer = [f"{name}=" for name in _NEWER_OPTIONS if name in call.args]
    if isinstance(template, Pattern) and template.parts[-1].negated:
        newer.append("a pattern with `not`")
    try:
        forms: list[str] = yield call
    except (InvalidRequest, InvalidTemplate) as refusal:
        if newer and predates(connection, protocol.CONSUMER_GROUPS):
            raise explained(connection, newer[0], InvalidRequest(str(refusal)), protocol.CONSUMER_GROUPS) from None
        raise
    return forms


def subscription_options(
    on: str | Iterable[str] = ("out",),
    existing: bool = False,
    name: str | None = None,
    queue: str | None = None,
    durable: str | None = None,
    buffer: int = _BUFFER,
    priority: str | None = None,
    by: str | None = None,
    strict: bool = False,
    within: Duration | None = None,
    keep: int | None = None,
    group: str | None = None,
    attempts: int | None = _ATTEMPTS,
    backoff: Duration | None = None,
    aggregate: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Check the options that `subscribe` and `@on` share, and put them as the protocol wants them."""
    if group is not None and name is not None:
        raise InvalidRequest(
            "any member of a group may get an event, so none has an address: give group= without name="
        )
    if durable is not None and queue is not None:
        warn_once("durable= has one subscriber at a time, even with queue=. To share stored events, use group=")
    kinds = list(on) if isinstance(on, Iterable) and not isinstance(on, str) else [on]
    delivery = given(on=kinds, existing=existing, queue=queue, durable=durable, buffer=buffer, priority=priority)
    matching = given(by=by, strict=strict, within=seconds("within", within), keep=keep)
    delivery |= given(group=group, backoff=span("backoff", backoff))
    if attempts != _ATTEMPTS:
        delivery |= given(attempts=most_attempts(attempts))
    if aggregate is not None:
        if not (
            isinstance(aggregate, Mapping) and all(type(each) is str for each in (*aggregate, *aggregate.values()))
        ):
            raise InvalidRequest(
                f'aggregate= takes names and texts, such as {{"avg": "mean(ms)"}}, not {aggregate!r:.80}'
            )
        matching["aggregate"] = dict(aggregate)
    return {"buffer": _BUFFER} | delivery | matching | given(names=None if name is None else [name])
