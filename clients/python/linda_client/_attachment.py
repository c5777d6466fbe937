"""A sink's subscriptions, kept in step with its fields.

- An assignment computes all that follows from it before it changes anything, so one that is refused leaves no trace.
- It then stores the value and notes the changed parameters under the inbox's lock. So the server gets assignments in
  the order in which they took effect, and nothing waits for the network.
- From that moment events are judged by the new values: the subscription checks again any that the server accepted
  under older ones.
"""

from collections.abc import Callable
from functools import partial
from inspect import isawaitable
from typing import TYPE_CHECKING, Any

from linda.errors import InvalidRequest
from linda_client._binding import Binding
from linda_client._fields import attribute_for, require_immutable
from linda_client._handlers import blueprint
from linda_client._sinks import Sink
from linda_client._steps import Steps, caught_up

if TYPE_CHECKING:
    from linda_client._client import BaseClient


class Attachment:
    def __init__(self, client: "BaseClient[Any]", sink: Sink) -> None:
        self.client, self.connection, self._sink = client, client._connection, sink
        cls: type = type(sink)
        self._blueprint = blueprint(cls)
        fields = sorted({field for handler in self._blueprint.handlers for field in handler.guard.fields})
        self.watched = {attribute_for(sink, field): field for field in fields}
        self._fields = self._read_fields()
        self._bindings: dict[str, Binding] = {}

    def open(self) -> Steps[None]:
        """Each handler starts as soon as it is subscribed, so that its events keep their place among the others'."""
        limits = self.connection.protocol.limits
        bindings = [Binding(self._sink, handler, self._fields, limits) for handler in self._blueprint.handlers]
        vars(self._sink).update(client=self.client, _linda_attachment=self)
        try:
            for group in self._blueprint.groups:
                yield "merge", {"groups": [group], "at": group[0]}
            for binding in bindings:
                yield from binding.subscribe(self.client)
                with self.connection.protocol.inbox.lock:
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
        require_immutable(field, value)
        with self.connection.protocol.inbox.lock:
            self._follow(self._fields | {field: value}, field, partial(store, attribute, value))

    def catch_up(self) -> None:
        """With whatever was assigned while a subscription was being made."""
        with self.connection.protocol.inbox.lock:
            self._follow(self._read_fields(), None, lambda: None)

    def pull(self, name: str, timeout: float | None) -> Any:
        pulled = {name: each for name, each in self._bindings.items() if each.handler.declaration.pull}
        if name not in pulled:
            owner = type(self._sink).__name__
            raise InvalidRequest(
                f"{owner} has no handler {name!r} with pull=True; it has {', '.join(pulled) or 'none'}"
            )
        run = self.connection.run(pulled[name].next_run(timeout), "next")
        return pulled[name].finish_later(run) if isawaitable(run) else pulled[name].finish(run)

    def _follow(self, fields: dict[str, Any], assigned: str | None, store: Callable[[], None]) -> None:
        commits = [binding.prepare(fields, assigned) for binding in self._bindings.values()]
        store()
        self._fields = fields
        if sum(commit() for commit in commits) and not self.connection.closed:
            self.connection.hasten()

    def _read_fields(self) -> dict[str, Any]:
        fields = {field: getattr(self._sink, attribute) for attribute, field in self.watched.items()}
        for field, value in fields.items():
            require_immutable(field, value)
        return fields

    def _end(self) -> None:
        vars(self._sink).pop("_linda_attachment", None)
        for binding in self._bindings.values():
            next(binding.subscription._close(None), None)  # it ends at once; only the wait for the server is left out


def attach(client: "BaseClient[Any]", sink: Sink) -> Steps[None]:
    if (former := _attachment_of(sink)) is not None and not former.connection.closed:
        raise InvalidRequest(f"this {type(sink).__name__} is attached already")
    return Attachment(client, sink).open()


def detach(client: "BaseClient[Any]", sink: Sink) -> Steps[None]:
    if (attachment := _attachment_of(sink)) is not None:
        if attachment.client is not client:
            raise InvalidRequest(f"this {type(sink).__name__} is attached to another client")
        yield from attachment.close()


def _attachment_of(sink: object) -> Attachment | None:
    if not isinstance(sink, Sink):
        raise InvalidRequest(f"expected an instance of a subclass of Sink, not {sink!r:.80}")
    return sink._linda_attachment
