"""A sink's subscriptions, kept in step with its fields.

- The fields that guards read must be immutable, since only an assignment can be noticed.
- An assignment computes all that follows from it before it changes anything, so one that is refused leaves no trace.
- It then stores the value and notes the changed parameters under the inbox's lock. So the server gets assignments in
  the order in which they took effect, and nothing waits for the network.
- From that moment events are judged by the new values: the subscription checks again any that the server accepted
  under older ones.
"""

import os
import re
from collections.abc import Callable
from datetime import date, time, timedelta
from enum import Enum
from functools import partial
from hashlib import sha256
from inspect import isawaitable
from numbers import Number
from pathlib import PurePath
from typing import Any, cast
from uuid import UUID

from linda.analysis.guards.live import spellings
from linda.errors import InvalidGuard, InvalidRequest
from linda.match.values.adapters import adapter_of
from linda.match.values.canonical import Record
from linda_client._api.client import BaseClient
from linda_client._io.connection import Steps, caught_up
from linda_client._io.forks import notice_fork
from linda_client._protocol.arguments import Duration
from linda_client._sinks.binding import Binding
from linda_client._sinks.handlers import Handler, blueprint
from linda_client._sinks.sink import Sink

_ATOMS = (float, int, str, type(None), bytes, Number, date, time, timedelta, UUID, Enum, range, re.Pattern, PurePath)


class Attachment:
    def __init__(self, client: BaseClient[Any], sink: Sink, name: str | None) -> None:
        self.client, self.connection, self._sink = client, client._connection, sink
        self._names, self._own_address = [] if name is None else [name], f"sink {os.urandom(12).hex()}"
        cls: type = type(sink)
        self._blueprint = blueprint(cls)
        fields = sorted({field for handler in self._blueprint.handlers for field in handler.guard.fields})
        self.watched = {_attribute_for(sink, field): field for field in fields}
        self._fields = self._read_fields()
        self._bindings: dict[str, Binding] = {}

    def open(self) -> Steps[None]:
        """Subscribe the handlers. Each starts at once, so that its events keep their place among the others'."""
        limits = self.connection.session.limits
        bindings = [Binding(self._sink, handler, self._fields, limits) for handler in self._blueprint.handlers]
        vars(self._sink).update(client=self.client, _linda_attachment=self)
        try:
            for group in self._blueprint.groups:
                yield "merge", {"groups": [group], "at": group[0]}
            for binding in bindings:
                names = [*self._names, *binding.handler.options["names"], self._address(binding.handler)]
                yield from binding.subscribe(self.client, names)
                with self.connection.session.inbox.lock:
                    self._bindings[binding.handler.name] = binding
                self.catch_up()
                binding.start()
        except BaseException:
            self._end()
            raise

    def close(self) -> Steps[None]:
        self._end()
        if not self.connection.closed:
            yield from caught_up(self.connection, if_ready=True)

    def assign(self, attribute: str, value: Any, store: Callable[[str, Any], None]) -> None:
        field = self.watched[attribute]
        _require_immutable(field, value)
        with self.connection.session.inbox.lock:
            self._follow(self._fields | {field: value}, field, partial(store, attribute, value))

    def catch_up(self) -> None:
        """Bring the guards up to date with fields that were assigned while a subscription was being made."""
        with self.connection.session.inbox.lock:
            self._follow(self._read_fields(), None, lambda: None)

    def addresses(self) -> list[str]:
        """The names by which `to=sink` reaches its handlers. There are none once its client is closed."""
        return [] if self.connection.closed else [*dict.fromkeys(map(self._address, self._blueprint.handlers))]

    def pull(self, name: str, timeout: Duration | None) -> Any:
        pulled = {name: each for name, each in self._bindings.items() if each.handler.declaration.pull}
        if name not in pulled:
            owner = type(self._sink).__name__
            raise InvalidRequest(
                f"{owner} has no handler {name!r} with pull=True; it has {', '.join(pulled) or 'none'}"
            )
        notice_fork()
        run = self.connection.run(pulled[name].next_run(timeout), "next")
        return pulled[name].finish_later(run) if isawaitable(run) else pulled[name].finish(run)

    def _address(self, handler: Handler) -> str:
        """The name by which `to=sink` reaches a handler.

        The server stores the names of a group or a durable subscription, so all sinks that join one use the same.
        """
        if stored := handler.options.get("group") or handler.options.get("durable"):
            return f"sink {sha256(ascii((handler.declaration.space, stored)).encode()).hexdigest()[:24]}"
        return self._own_address

    def _follow(self, fields: dict[str, Any], assigned: str | None, store: Callable[[], None]) -> None:
        commits = [binding.prepare(fields, assigned) for binding in self._bindings.values()]
        store()
        self._fields = fields
        if sum(commit() for commit in commits) and not self.connection.closed:
            self.connection.flush_in_background()

    def _read_fields(self) -> dict[str, Any]:
        fields = {field: getattr(self._sink, attribute) for attribute, field in self.watched.items()}
        for field, value in fields.items():
            _require_immutable(field, value)
        return fields

    def _end(self) -> None:
        vars(self._sink).pop("_linda_attachment", None)
        for binding in self._bindings.values():
            next(binding.consumer.close(None), None)  # it ends at once; only the wait for the server is left out


def attach(client: BaseClient[Any], sink: Sink, name: str | None) -> Steps[None]:
    if name is not None and not (isinstance(name, str) and name):
        raise InvalidRequest(f'name= takes a text that is not empty, such as "monitor-1", not {name!r:.80}')
    if (former := _attachment_of(sink)) is not None and not former.connection.closed:
        raise InvalidRequest(f"this {type(sink).__name__} is attached already")
    return Attachment(client, sink, name).open()


def detach(client: BaseClient[Any], sink: Sink) -> Steps[None]:
    if (attachment := _attachment_of(sink)) is not None:
        if attachment.client is not client:
            raise InvalidRequest(f"this {type(sink).__name__} is attached to another client")
        yield from attachment.close()


def _attachment_of(sink: object) -> Attachment | None:
    if not isinstance(sink, Sink):
        raise InvalidRequest(f"expected an instance of a subclass of Sink, not {sink!r:.80}")
    return cast(Attachment | None, sink._linda_attachment)


def _attribute_for(sink: object, field: str) -> str:
    for name in spellings(type(sink), field):
        if hasattr(sink, name):
            return name
    raise InvalidGuard(f"a guard reads the field {field}, which this {type(sink).__name__} does not have")


def _require_immutable(field: str, value: Any) -> None:
    pending = [value]
    while pending:
        part = pending.pop()
        cls: type = type(part)
        if isinstance(part, _ATOMS):
            continue
        if isinstance(part, tuple | frozenset):
            pending += part
        elif isinstance(part, Record):
            pending += part._fields.values()
        elif (adapter := adapter_of(cls)) and _is_frozen(cls):
            pending += adapter.dump(part).values()
        elif not _is_numpy_bool(part):
            raise InvalidGuard(
                f"a guard reads the field {field}, so it must be immutable, and a {type(part).__name__} is not:"
                " use a tuple, a frozenset or a frozen dataclass"
            )


def _is_frozen(cls: Any) -> bool:
    if hasattr(cls, "__dataclass_params__"):
        return bool(cls.__dataclass_params__.frozen)
    if hasattr(cls, "__attrs_attrs__"):
        return bool(cls.__setattr__.__name__ == "_frozen_setattrs")
    return bool(getattr(cls, "model_config", {}).get("frozen"))


def _is_numpy_bool(value: Any) -> bool:
    """NumPy's other scalars count as numbers or text."""
    return type(value).__module__ == "numpy" and type(value).__name__ in ("bool", "bool_")
