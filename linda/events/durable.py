"""A durable subscription: a space that the subscription fills, and that its present subscriber drains.

Each notice is a tuple in that space. Those on their way to the subscriber are held, and taken when it says that they
are handled. Such a hold is not stored, so after any break they are simply sent again.
"""

from functools import partial
from itertools import islice
from typing import Any

from linda import effort
from linda.events.notice import Notice, Packet
from linda.events.stream import Feed
from linda.limits import UNLIMITED
from linda.match.row import NO_METADATA, Row
from linda.space.space import Space
from linda.wire import cbor
from linda.wire.protocol import FULL_PAUSE

ATTEMPTS = 5


class Backlog:
    """The outlet of a durable subscription: its space, and the feed of its present subscriber."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.revision = 0
        """Rises when the guard changes. The subscriber checks again what was stored under an earlier one."""
        self.feed: Feed | None = None

    @property
    def ready(self) -> bool:
        return self.feed is not None and self.feed.ready

    def offer(self, notice: Notice) -> None:
        self.space.add([(cbor.dumps([notice.packet.rows, notice.extra]), self.revision)], "")
        effort.spend(15)
        self.pump()

    def miss(self) -> None:
        if self.feed is not None:
            self.feed.miss()

    def status(self) -> dict[str, Any]:
        return (self.feed.status() if self.feed else {"connected": False, "dropped": 0}) | {"lag": self.space.size}

    def attach(self, feed: Feed | None) -> None:
        """Send everything anew, to this feed."""
        self.space.release(list(self.space.held.rows))
        self.feed = feed
        self.pump()

    def pump(self) -> None:
        """Send as many notices as the feed accepts."""
        feed = self.feed
        while feed is not None and feed.accepting and (rows := list(islice(self.space.visible.rows, 1))):
            self.space.hold(rows)
            feed.offer(self._notice(rows[0]))
            effort.spend(25)

    def handled(self, token: int) -> None:
        """Drop a notice that has been handled."""
        if row := self.space.held.rows.get(token):
            self.space.take([row], self.space.held)

    def postpone(self, token: int) -> None:
        """Send a notice again in a while, at no cost of an attempt."""
        self.space.context.clock.after(FULL_PAUSE, partial(self._send_again, token, self.feed))

    def _send_again(self, token: int, feed: Feed | None) -> None:
        self.space.context.steps.claim(self.space.name)
        if feed is self.feed and (row := self.space.held.rows.get(token)):
            self.space.release([row])
            self.pump()

    def drop_patterns(self) -> None:
        """Drop the notices of a pattern. A store may have some from before a takeover, of spaces that are unknown."""
        stale = [row for row in self.space.visible.rows if row[1][1] != self.revision]
        if rows := [row for row in stale if "order" in (self._notice(row).extra or ())]:
            self.space.remove(rows, self.space.visible)

    def failed(self, token: int) -> list[Any]:
        """Send a notice again; or, if that was its last attempt, return the tuples of its events."""
        row = self.space.held.rows.get(token)
        if row is None:
            return []
        self.space.remove([row], self.space.held)
        metadata = row[4] or NO_METADATA
        if metadata.attempts + 1 >= ATTEMPTS:
            return [cbor.unpack_fields(event[1], UNLIMITED) for event in self._notice(row).packet.rows]
        self.space.insert([(*row[:4], metadata._replace(attempts=metadata.attempts + 1))])
        self.pump()
        return []

    def _notice(self, row: Row) -> Notice:
        stored, revision = row[1]
        rows, extra = cbor.loads(stored, UNLIMITED)
        return Notice(Packet(rows, len(stored)), (extra or {}) | {"token": row[0], "stale": revision != self.revision})
