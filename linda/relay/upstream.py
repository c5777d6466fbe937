"""A relay's client of the server above it.

All that is heard from there reaches the engine through one queue, in the order in which it arrived. So a subscription
that is switched on after a reply from upstream gets no event that was sent before that reply.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

from linda.errors import Unavailable
from linda.server.hub import Hub
from linda_client._io.async_connection import AwaitingConnection
from linda_client._io.connection import Steps
from linda_client._io.settings import Settings, make_settings
from linda_client._protocol.inbox import Delivery, Feed, Gap
from linda_client._protocol.session import Call

__all__ = ["AwaitingConnection", "Settings", "Tap", "Upstream", "connect", "settings_for"]

_BUFFER = 200_000  # events by which the relay may fall behind
_LINGER = 60.0  # seconds for which events may still be on their way after an `unsubscribe`
_RETRY = 0.1
_GRACE = 2


class Listener(Protocol):
    """Who is told of a tap's news. Each method runs in the engine."""

    def hear(self, rows: list[Any], extra: dict[str, Any] | None) -> None:
        """An event has come, or a pattern's several."""

    def hear_of_gap(self, missed: int | None) -> None:
        """Events were lost here."""

    def hear_of_end(self, tap: "Tap", reason: str) -> None:
        """Upstream has ended the tap, or has refused to make it again."""


def settings_for(url: str, token: str | None) -> Settings:
    """How to reach an upstream. LINDA_TOKEN is the relay's own, and is not sent there."""
    settings = make_settings(url, token, None, None, _GRACE, "websocket")
    return settings._replace(token=settings.token if token else None, name=f"relay {settings.client_name}")


async def connect(settings: Settings) -> AwaitingConnection:
    """Open a connection to an upstream, or raise."""
    connection = AwaitingConnection(settings)
    await connection.open()
    return connection


class Upstream:
    """The connection, and the queue from it to the engine."""

    hub: Hub  # the relay's own, which it has before anyone subscribes

    def __init__(self, connection: AwaitingConnection) -> None:
        self.connection, self.url = connection, connection.settings.url
        self.taps: dict[str, dict[Tap, None]] = {}
        """By space."""
        self._renewing: dict[str, set[Tap]] = {}  # by space: the taps that were lost, and are not yet made again
        self._queue: deque[tuple[str, Callable[[], object]]] = deque()
        self._overflowed: set[Listener] = set()
        self._is_draining = False
        connection.session.inbox.regrouped = self._regrouped

    @property
    def relays(self) -> list[str]:
        """The relays between here and the root."""
        return [*self.connection.session.welcome.get("relays", ())]

    async def ask(self, op: str, args: dict[str, Any]) -> Any:
        """Make a request that is safe to repeat, however long upstream is away."""
        while True:
            with suppress(Unavailable):
                return await self.connection.run(_single(Call(op, args)))
            self.connection.require_open()
            await asyncio.sleep(_RETRY)

    async def catch_up(self, space: str) -> None:
        """Return once the root has acted on what was asked about a space, and all its events so far have arrived."""
        if tap := next(iter(self.taps.get(space, ())), None):
            await self.ask("listen", tap.feed.request(epoch=0, received=0, timeout=0))

    def later(self, space: str, action: Callable[[], object]) -> None:
        """Have the engine do something in a space, after all that has arrived so far."""
        self._queue.append((space, action))
        if not self._is_draining:
            self._is_draining = True
            asyncio.get_running_loop().call_soon(self.hub.act, self._drain)

    def report_gap(self, space: str) -> None:
        """Tell all who listen in a space that events may have been lost."""
        for listener in dict.fromkeys(tap.listener for tap in self.taps.get(space, ())):
            self.later(space, partial(listener.hear_of_gap, None))

    def receive(self, tap: "Tap", item: object) -> None:
        """Queue what has arrived for a tap. While a space has lost a tap, its gap goes on, and nothing is passed."""
        space, listener = tap.space, tap.listener
        if type(item) is Gap and not tap.feed.confirmed:
            self._renewing.setdefault(space, set()).add(tap)
        elif space in self._renewing:
            return
        elif type(item) is Gap:
            self.later(space, partial(listener.hear_of_gap, item.missed))
        elif type(item) is Delivery and len(self._queue) < _BUFFER:
            if self._overflowed:
                self._overflowed.discard(listener)
            self.later(space, partial(listener.hear, item.packet.rows, item.extra))
        elif listener not in self._overflowed:
            self._overflowed.add(listener)
            self.later(space, partial(listener.hear_of_gap, None))

    def note_renewal(self, tap: "Tap") -> None:
        """A tap is made again, or is no longer needed. The gap is told last, so that what is read after it is fresh."""
        if tap in (renewing := self._renewing.get(tap.space, set())):
            renewing.remove(tap)
            if not renewing:
                del self._renewing[tap.space]
                self.report_gap(tap.space)

    def _regrouped(self, group: str, former: str) -> None:
        """Subscribers run a causal group's callbacks in order, so the engine must know the groups of the root."""
        self.later(former, partial(self.hub.engine.state.groups.merge, [group, former]))

    def _drain(self) -> None:
        steps = self.hub.engine.state.steps
        while self._queue:
            steps.between(10)
            steps.claim(self._queue[0][0])
            self._queue.popleft()[1]()
            steps.notify()
        self._is_draining = False


class Tap:
    """One of the relay's subscriptions upstream."""

    def __init__(self, upstream: Upstream, args: dict[str, Any], listener: Listener) -> None:
        self._upstream, self.listener, self.space = upstream, listener, args["space"]
        session = upstream.connection.session
        self.feed = session.inbox.open(args | {"buffer": min(_BUFFER, session.limits.buffer)})
        self.feed.arrived, self.feed.changed = self._arrived, self._changed
        self._is_closed = False
        upstream.taps.setdefault(self.space, {})[self] = None

    async def open(self) -> list[str]:
        """Subscribe. Returns the text of each template, once the root has the subscription."""
        self.feed.is_being_made = lambda: True
        try:
            forms: list[str] = await self._upstream.ask("subscribe", self.feed.args)
        except BaseException:
            self.close()
            raise
        finally:
            self.feed.is_being_made = lambda: False
        self.feed.confirmed = True
        return forms

    async def update(self, params: dict[str, Any]) -> None:
        """Change parameters in place. They are given as they travel."""
        feed, former = self.feed, self.feed.params
        version = feed.inbox.change(feed, params, later=False)
        try:
            await self._upstream.ask("update", feed.request(params=params, version=version))
        except Exception:
            feed.params = former
            raise
        if feed.ended is not None:
            raise Unavailable(feed.ended)

    def close(self) -> None:
        """Unsubscribe. Events that are on their way are still heard, since another tap may have taken over only now."""
        if not self._is_closed:
            self._is_closed, self.feed.confirmed = True, False  # so that it is not made again
            del (taps := self._upstream.taps[self.space])[self]
            if not taps:
                del self._upstream.taps[self.space]
            self._upstream.note_renewal(self)
            if not self._upstream.connection.closed:
                self._upstream.connection.post("unsubscribe", self.feed.request())
            asyncio.get_running_loop().call_later(_LINGER, lambda: self.feed.inbox.close(self.feed, "closed"))

    def _arrived(self, feed: Feed) -> None:
        item = feed.inbox.take(feed)
        if type(item) is Delivery or not self._is_closed:
            self._upstream.receive(self, item)

    def _changed(self, feed: Feed) -> None:
        if self._is_closed:
            feed.confirmed = False
        elif feed.ended is not None:
            self._upstream.later(self.space, partial(self.listener.hear_of_end, self, feed.ended))
        self._upstream.note_renewal(self)


def _single(call: Call) -> Steps[Any]:
    return (yield call)
