"""Sending events: `publish`, `request` and `advertise`."""

import os
from collections.abc import Iterable
from typing import Any, Protocol, TypeAlias, runtime_checkable

from linda.errors import InvalidRequest, LindaError, Timeout
from linda.match.values.native import canonical_fields
from linda.match.values.printing import show_tuple
from linda_client._api.batches import pieces
from linda_client._api.match import native_fields
from linda_client._api.operation import operation
from linda_client._api.queries import plain_tuple, unwrapped
from linda_client._api.scope import Scope
from linda_client._io.connection import Steps
from linda_client._protocol.arguments import Duration, given, seconds

_BURST = 1000  # events in one request: routing them cannot be done in steps, and subscribers drain meanwhile


@runtime_checkable
class Addressee(Protocol):
    """A sink, as a publisher sees it."""

    def _linda_addresses(self) -> list[str]: ...


Address: TypeAlias = str | type | Addressee
"""The name of a subscription or a sink, a class that sinks inherit, or an attached sink."""


class Publishing(Scope):
    @operation
    def publish(self, *fields: Any, to: Address | Iterable[Address] | None = None) -> Steps[None]:
        """Notify subscribers, and store nothing. With `to`, only those of a name or a class, or one sink."""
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
        self, *fields: Any, to: Address | Iterable[Address] | None = None, timeout: Duration | None = None
    ) -> Steps[Any]:
        """Publish, and return the first answer: what a callback returns, or what a subscriber gives to `reply`."""
        if self._tx is not None:
            raise InvalidRequest("a request cannot be part of a transaction: nobody would hear it before the commit")
        address, wait = os.urandom(16).hex(), seconds("timeout", timeout)
        event, answer = self._event(fields, to) | {"reply": address}, {"space": self.name, "to": address}
        try:
            yield self._request("publish", event)
            found = yield "answer", answer | {"timeout": wait}
        except BaseException as error:
            if not (isinstance(error, LindaError) or self._connection.closed):
                self._connection.post("answer", answer | {"timeout": 0})  # the server may have seen no wait to cancel
            raise
        if found is None:
            asked = show_tuple(canonical_fields(unwrapped(fields)))
            raise Timeout(f"no subscriber in {self.name!r} answered {asked:.200} within {timeout} s")
        return native_fields(found[1][0][1], {})[2]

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


def address_of(cls: type) -> str:
    """A class is known by its name alone, so that the publisher and the sink need not share a module."""
    return f"class {'Sink' if cls is object else cls.__name__}"


def _addressed(to: Address | Iterable[Address] | None) -> dict[str, Any]:
    if to is None:
        return {}
    is_one = isinstance(to, str | type) or not isinstance(to, Iterable) or isinstance(to, Addressee)
    targets: Any = [to] if is_one else to
    return given(to=[name for target in targets for name in _names(target)])


def _names(target: object) -> list[str]:
    if isinstance(target, str):
        return [target]
    if isinstance(target, type):
        return [address_of(target)]
    if isinstance(target, Addressee):
        return target._linda_addresses()
    raise InvalidRequest(
        f"to= takes a name, a class that sinks inherit, an attached sink, or several, not {target!r:.80}"
    )
