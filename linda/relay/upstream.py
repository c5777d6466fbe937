"""A relay's client of the server above it.

All that is heard from there reaches the engine through one queue, in the order in which it arrived. So a subscription
that is switched on after a reply from upstream gets no event that was sent before that reply.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

from linda.errors import LindaError, Unauthorized, Unavailable
from linda.match.row import Row
from linda.match.values.canonical import weigh
from linda.server.hub import Hub
from linda.space.memory import ITEM
from linda.space.multimap import unlist
from linda.wire.rows import row_in
from linda_client._io.async_connection import AwaitingConnection
from linda_client._io.connection import Steps
from linda_client._io.settings import Settings, make_settings
from linda_client._protocol.inbox import Delivery, Feed, Gap
from linda_client._protocol.session import Call

__all__ = ["AwaitingConnection", "News", "Settings", "Tap", "Upstream", "connect", "settings_for", "token_refused"]

_BUFFER = 200_000  # events by which the relay may fall behind
_LINGER = 60.0  # seconds for which events may still be on their way after an `unsubscribe`
_RETRY = 0.1  # seconds between tries of a request
_GRACE = 2  # seconds for which upstream keeps the relay's subscriptions after a cut


class News(NamedTuple):
    """An event, or a pattern's several: the rows in their wire form, the same decoded, and their size in bytes."""

    wire: list[Any]
    rows: list[Row]
    cost: int


class Listener(Protocol):
    """Who is told of a tap's news. Each method runs in the engine."""

    def hear(self, news: News, extra: dict[str, Any] | None) -> None:
        """An event has come, or a pattern's several."""

    def hear_of_gap(self, missed: int | None) -> None:
        """Events were lost here."""

    def hear_of_end(self, tap: "Tap", reason: str) -> None:
        """Upstream has ended the tap, or has refused to make it again."""


def settings_for(url: str, token: str | None) -> Settings:
    """How to reach an upstream. LINDA_TOKEN is the relay's own, and is not sent there."""
    settings = make_settings(url, token, None, None, _GRACE, "websocket")
    return settings._replace(token=settings.token if token else None, name=f"relay {settings.client_name}")


def token_refused(url: str) -> Unauthorized:
    """The error for a relay whose upstream does not admit it."""
    return Unauthorized(
        f"the relay's upstream, {url}, does not admit it: start the relay with a valid --upstream-token"
    )


async def connect(settings: Settings) -> AwaitingConnection:
    """Open a connection to an upstream, or raise."""
    connection = AwaitingConnection(settings)
    await connection.open()
    return connection


class Upstream:
    """The connection, and the queue from it to the engine."""

    hub: Hub  # the relay's own, which it has before anyone subscribes

    def __init__(self, connection: AwaitingConnection, most_bytes: int) -> None:
        """The queue holds events of about `most_bytes`."""
        self.connection, self.url = connection, connection.settings.url
        self.taps: dict[str, dict[Tap, None]] = {}
        """By space."""
        self._renewing: dict[str, set[Tap]] = {}  # by space: the taps that were lost, and are not yet made again
        self._queue: deque[tuple[str, Callable[[], object], int]] = deque()
        self._room = most_bytes
        self._refusal: Unauthorized | None = None  # of its token, since it was last connected
        self._overflowed: set[Listener] = set()  # those for whom the last thing in the queue is a gap
        self._is_draining = False
        connection.session.inbox.regrouped = self._regrouped

    @property
    def relays(self) -> list[str]:
        """The relays between here and the root."""
        return [*self.connection.session.welcome.get("relays", ())]

    @property
    def away(self) -> dict[object, list[str]]:
        """For each server or node that does not answer: the spaces whose events it should send."""
        sessions = (each for each in self.connection.router.sessions if not each.ready)
        return {each: [*{feed.args["space"] for feed in each.inbox.feeds.values()}] for each in sessions}

    def require_admitted(self) -> None:
        """Raise `Unauthorized` while upstream is known to refuse the relay's token."""
        if self.connection.ready:
            self._refusal = None
        elif self._refusal is not None:
            raise Unauthorized(*self._refusal.args)

    async def ask(self, op: str, args: dict[str, Any]) -> Any:
        """Make a request that is safe to repeat, however long upstream is away."""
        while True:
            try:
                return await self.connection.run(_single(Call(op, args)))
            except Unavailable:
                self.connection.require_open()
            except Unauthorized:
                self._refusal = token_refused(self.url)
                self.require_admitted()
                raise
            await asyncio.sleep(_RETRY)

    async def catch_up(self, space: str) -> None:
        """Return once the root has acted on what was asked about a space, and all its events so far have arrived."""
        while tap := next(iter(self.taps.get(space, ())), None):
            try:
                await self.ask("listen", tap.feed.request(epoch=0, received=0, timeout=0))
                return
            except LindaError:
                await asyncio.sleep(_RETRY)

    def later(self, space: str, action: Callable[[], object], cost: int = 0) -> None:
        """Have the engine do something in a space, after all that has arrived so far."""
        self._queue.append((space, action, cost))
        self._room -= cost
        if not self._is_draining:
            self._is_draining = True
            asyncio.get_running_loop().call_soon(self.hub.act, self._drain)

    def report_gap(self, space: str) -> None:
        """Tell all who listen in a space that events may have been lost."""
        for listener in dict.fromkeys(tap.listener for tap in self.taps.get(space, ())):
            self.later(space, partial(listener.hear_of_gap, None))

    def receive(self, tap: "Tap", item: object) -> None:
        """Queue what has arrived for a tap. A space's events are dropped while any of its taps is being renewed."""
        space, listener = tap.space, tap.listener
        if type(item) is Gap and tap.is_lost:
            self._renewing.setdefault(space, set()).add(tap)
        elif space in self._renewing:
            return
        elif type(item) is Gap:
            self.later(space, partial(listener.hear_of_gap, item.missed))
        elif type(item) is Delivery and len(self._queue) < _BUFFER and self._room > 0:
            if self._overflowed:
                self._overflowed.discard(listener)
            cost, shared = ITEM, item.packet.decoded
            if News not in shared:
                rows = [*map(row_in, item.packet.rows)]
                shared[News] = News(item.packet.rows, rows, sum(weigh(row[1]) for row in rows))
                cost += shared[News].cost
            self.later(space, partial(listener.hear, shared[News], item.extra), cost)
        elif listener not in self._overflowed:
            self._overflowed.add(listener)
            self.later(space, partial(self._report_overflow, listener))

    def note_renewal(self, tap: "Tap") -> None:
        """Note that a lost tap has been made again, or is no longer needed.

        The gap is reported only after the space's last renewal, so that a subscriber which then reads the space
        misses nothing.
        """
        if tap in (renewing := self._renewing.get(tap.space, set())):
            renewing.remove(tap)
            if not renewing:
                del self._renewing[tap.space]
                self.report_gap(tap.space)

    def _report_overflow(self, listener: Listener) -> None:
        """Tell a listener that the queue had no room for its events. Any that are dropped later make a new gap."""
        self._overflowed.discard(listener)
        listener.hear_of_gap(None)

    def _regrouped(self, group: str, former: str) -> None:
        """Merge two causal groups as the root has, since subscribers run each group's callbacks in order."""
        self.later(former, partial(self.hub.engine.state.groups.merge, [group, former]))

    def _drain(self) -> None:
        steps = self.hub.engine.state.steps
        while self._queue:
            steps.between(10)
            steps.claim(self._queue[0][0])
            _, action, cost = self._queue.popleft()
            self._room += cost
            action()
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

    @property
    def is_lost(self) -> bool:
        """Whether upstream had it, and is yet to answer the request that makes it again."""
        return not (self.feed.confirmed or self.feed.is_being_made() or self._is_closed)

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
        """Change parameters in place. They are given in their wire form."""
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
        """Unsubscribe. Events and gaps on their way are still heard, since another tap may have taken over only now."""
        if not self._is_closed:
            self._is_closed, self.feed.confirmed = True, False  # so that it is not made again
            unlist(self._upstream.taps, self.space, self)
            self._upstream.note_renewal(self)
            if not self._upstream.connection.closed:
                self._upstream.connection.post("unsubscribe", self.feed.request())
            asyncio.get_running_loop().call_later(_LINGER, self._forget)

    def _forget(self) -> None:
        """Close the feed and break its references to this tap, since a server seldom collects cycles."""
        self.feed.arrived, self.feed.changed = None, lambda feed: None
        self.feed.inbox.close(self.feed, "closed")

    def _arrived(self, feed: Feed) -> None:
        self._upstream.receive(self, feed.inbox.take(feed))

    def _changed(self, feed: Feed) -> None:
        if self._is_closed:
            feed.confirmed = False
        elif feed.ended is not None:
            self._upstream.later(self.space, partial(self.listener.hear_of_end, self, feed.ended))
        self._upstream.note_renewal(self)


def _single(call: Call) -> Steps[Any]:
    return (yield call)
