"""One handler of one attached sink: its subscription, its parameters, and the part of its guard that runs here."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from inspect import isawaitable
from time import time
from typing import Any

from linda.analysis.guards.live import compute
from linda.analysis.guards.split import Guard, Parameter, field_of
from linda.errors import InvalidGuard, InvalidValue
from linda.limits import UNLIMITED, Limits
from linda.match.guard import introspection
from linda.match.values.native import canonical
from linda.wire import cbor
from linda_client._api.client import BaseClient
from linda_client._api.consumer import Consumer
from linda_client._api.decoding import Decoder
from linda_client._api.match import Match
from linda_client._api.queries import query_of
from linda_client._callbacks.runners import Run, require_sync
from linda_client._io.connection import Steps
from linda_client._protocol.arguments import Duration
from linda_client._protocol.inbox import Delivery, Packet
from linda_client._sinks.handlers import Handler
from linda_client._sinks.sink import Sink
from linda_client._warnings import log


class _Values:
    """One guard's parameters, for one sink. Free variables keep the values that they had when it was attached."""

    def __init__(self, guard: Guard, owners: list[Any], limits: Limits) -> None:
        self._parameters, self._limits = guard.parameters, limits
        inputs = {reference for each in guard.parameters for reference in each.inputs.values()}
        self._fixed = {
            one: self._canonical(one, introspection.read(one, owners)) for one in inputs if not field_of(one)
        }
        self._readers: dict[str | None, list[Parameter]] = {}
        for each in guard.parameters:
            for field in set(map(field_of, each.inputs.values())):
                self._readers.setdefault(field, []).append(each)
        self.current: dict[str, Any] = {}

    def changes(self, fields: Mapping[str, Any], assigned: str | None = None) -> dict[str, Any]:
        """The parameters that would have another value. Without `assigned`, all are computed."""
        changes = {}
        for each in self._parameters if assigned is None else self._readers.get(assigned, ()):
            inputs = {name: self._read(reference, fields) for name, reference in each.inputs.items()}
            value = self._canonical(each.shown, compute(each, inputs))
            if each.name not in self.current or not _same(self.current[each.name], value):
                changes[each.name] = value
        return changes

    def _read(self, reference: introspection.Reference, fields: Mapping[str, Any]) -> Any:
        if (field := field_of(reference)) is None:
            return self._fixed[reference]
        value = fields[field]
        try:
            for attribute in reference.attributes[1:]:
                value = None if value is None else getattr(value, attribute)
        except AttributeError as error:
            raise InvalidGuard(f"cannot read `{reference}`: {error}") from None
        return self._canonical(reference, value)

    def _canonical(self, what: object, value: Any) -> Any:
        """Check a value here, since updates go in the background, where no caller would hear the server refuse."""
        if isinstance(value, str | bytes) and len(value) > self._limits.tuple_bytes:
            raise self._limits.exceeded("tuple_bytes", f"`{what}` takes at least {len(value):,} bytes")
        try:
            return canonical(value, self._limits)
        except InvalidValue as error:
            raise InvalidGuard(f"a guard reads `{what}`: {error}") from None


def _same(old: Any, new: Any) -> bool:
    """Finer than `==`, as guards are: True is not 1, and `copysign` sees the sign of a zero."""
    return type(old) is type(new) and old == new and cbor.dumps(cbor.pack(old)) == cbor.dumps(cbor.pack(new))


def _packed(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: cbor.pack(value) for name, value in values.items()}


class Binding:
    """One handler of one sink."""

    consumer: Consumer

    def __init__(self, sink: Sink, handler: Handler, fields: Mapping[str, Any], limits: Limits) -> None:
        self.handler, self._sink = handler, sink
        self._server = _Values(handler.guard.server, handler.guard.owners, limits)
        self._private = _Values(handler.guard.private, handler.guard.owners, UNLIMITED)
        self._judge: Decoder | None = None  # of the private guard
        # Only a bad glob or regular expression escapes the checks that computing a parameter makes.
        self._may_be_refused = any(call in (handler.guard.server.text or "") for call in ("like(", "matches("))
        for values in (self._server, self._private):
            values.current = values.changes(fields)

    def subscribe(self, client: BaseClient[Any], names: list[str]) -> Steps[None]:
        handler, space = self.handler, client.space(self.handler.declaration.space)
        guard, aggregates = handler.guard, [*handler.options.get("aggregate", ())]
        self.consumer = yield from space._subscribe(
            handler.template, guard.server.text, self._server.current, handler.options | {"names": names}
        )
        # Events are not shared if a guard has Python, which might change them; nor if aggregates need a copy anyway.
        if handler.rest is None and not aggregates:
            self.consumer.decoder.share_with(partial(getattr, self._sink, handler.name), handler.by_keyword)
        if guard.private.text is not None:
            template, source = query_of(
                handler.template, guard.private.text, self._private.current, UNLIMITED, aggregates=aggregates
            )
            self._judge = Decoder(template, source, aggregates)
            self._judge.confirm(self.consumer.decoder.forms)
        if guard.local:
            self.consumer.admits = self._admits

    def start(self) -> None:
        declaration, consumer = self.handler.declaration, self.consumer
        if not declaration.pull:
            consumer.callback = partial(self.handler.call, self._sink)
            consumer.on_overflow = declaration.options.get("on_overflow")
            consumer.connection.callbacks.serve(consumer.feed, consumer)

    def prepare(self, fields: Mapping[str, Any], assigned: str | None) -> Callable[[], bool]:
        """Check new fields. Returns a function that applies them, and tells whether the server must be updated."""
        sent, kept = self._server.changes(fields, assigned), self._private.changes(fields, assigned)
        if sent and self._may_be_refused:
            self.consumer.decoder.check(_packed(sent))
        if kept and self._judge:
            self._judge.check(_packed(kept))
        return partial(self._commit, sent, kept)

    def _commit(self, sent: dict[str, Any], kept: dict[str, Any]) -> bool:
        self._server.current |= sent
        self._private.current |= kept
        if kept and self._judge:
            self._judge.update(_packed(kept))
        consumer = self.consumer
        if not sent or consumer.feed.ended is not None:
            return False
        consumer.decoder.update(packed := _packed(sent))
        consumer.inbox.change(consumer.feed, packed, later=True)
        return True

    def _admits(self, event: Match) -> bool:
        if self._judge:
            extra = {"aggregates": _packed(event._aggregates)}
            if not self._judge.accepts(Delivery(Packet([event._row]), extra, 0, 0), time()):
                return False
        try:
            return self.handler.rest is None or bool(require_sync(self.handler.rest(self._sink, event)))
        except Exception:
            log.exception("the guard of %s.%s raised", type(self._sink).__name__, self.handler.name)
            return False

    def next_run(self, timeout: Duration | None) -> Steps[Run]:
        event = yield from self.consumer.next(timeout)
        delivery, self.consumer.unhandled = self.consumer.unhandled, None
        return partial(self.handler.call, self._sink), event, delivery

    def finish(self, run: Run) -> Any:
        callback, event, delivery = run
        try:
            answer = require_sync(callback(event))
        except BaseException as error:
            self._fail(delivery, error)
            raise
        self.consumer.end_callback(delivery, answer, None)
        return answer

    async def finish_later(self, coming: Awaitable[Run]) -> Any:
        callback, event, delivery = await coming
        try:
            answer = callback(event)
            answer = await answer if isawaitable(answer) else answer
        except BaseException as error:
            self._fail(delivery, error)
            raise
        self.consumer.end_callback(delivery, answer, None)
        return answer

    def _fail(self, delivery: Delivery | None, error: BaseException) -> None:
        assert delivery is not None
        self.consumer.conclude(delivery, error)
