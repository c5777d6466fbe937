"""The client's end of its stream of events, with no I/O.

Each subscription has a *feed*: the events that have arrived and are not yet consumed. The server sends a feed no more
than its buffer holds, and hears of what is consumed in reports. It also marks the place in the stream at which each
update took effect; an event from before the newest update is checked again as it is consumed.

The connection's reader fills the feeds while other threads drain them, so all of it is under one lock.
"""

import threading
from collections import deque
from collections.abc import Callable, MutableMapping
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count
from math import inf
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakValueDictionary

from linda.limits import UNLIMITED
from linda.match.values.order import descending, ordinal
from linda.wire import cbor, protocol

_STALLED = 1.0  # seconds after which a member gives back the events that it has not got round to


class Packet:
    """An event as it arrived, or a pattern's several, for all the feeds that it is for.

    Those that may share one decoding keep it here. Several events have a packet each as well, in `events`. That is
    one from `known`, by seq, if the event is also in another pattern's match that has yet to be consumed.
    """

    __slots__ = ("__weakref__", "decoded", "events", "flat", "rows")

    def __init__(self, rows: list[Any], known: "MutableMapping[int, Packet] | None" = None) -> None:
        self.rows = rows
        self.flat = len(rows) == 1 and cbor.is_flat((rows[0][1],))  # then nothing in it can be changed
        self.decoded: dict[Any, Any] = {}
        self.events = [_packet_of(row, {} if known is None else known) for row in rows] if len(rows) > 1 else None


def _packet_of(row: list[Any], known: MutableMapping[int, Packet]) -> Packet:
    packet = known.get(row[0])
    if packet is None or packet.rows[0][2:] != row[2:]:  # it is another kind of event, or from another store
        packet = known[row[0]] = Packet([row])
    return packet


@dataclass(slots=True)
class Delivery:
    """A packet in a feed. It never changes, so several feeds can share one."""

    packet: Packet
    extra: dict[str, Any] | None
    version: int  # of the parameters under which the server accepted it
    epoch: int  # of the stream that carried it
    life: int = 0  # its feed's `life` when it arrived


class Gap(NamedTuple):
    """The point in a feed at which events were lost, with their number if it is known."""

    missed: int | None


class Unsettled:
    """A mark in a feed. Reaching it tells the server that the events from before a restart or a move are done with."""


Item: TypeAlias = Delivery | Gap | Unsettled


class Feed:
    """One subscription's events that have arrived and are not yet consumed."""

    def __init__(self, id: int, args: dict[str, Any], inbox: "Inbox") -> None:
        self.id, self.inbox = id, inbox
        self.args = args  # the request that would make this subscription as it is now
        # Versions of its parameters: the newest asked for, the one that events must pass, the one last in the stream.
        self.asked = self.version = self.marked = 0
        self.changes: dict[str, Any] = {}  # parameters that the server has yet to be sent
        self.consumed = self.reported = 0
        self.life = 0  # how often the server has had to make it anew
        self.confirmed = False
        self.is_being_made: Callable[[], bool] = lambda: False
        """Whether its first `subscribe` is unanswered, and so will be sent again if the subscription is lost."""
        self.ended: str | None = None
        self.arrived: Callable[[Feed], None] | None = None
        self.changed: Callable[[Feed], None] = lambda feed: None
        """Called when it has been made again, or has ended."""
        self.group: str = args["space"]
        self.is_shared = "group" in args  # with the other members of a consumer group
        self.is_stored = self.is_shared or "durable" in args
        self.progress = 0, inf  # `consumed` as `tick` last saw it, and since when it has stood still with events queued
        self._kind = "query" if "query" in args else "pattern"
        self._queue: deque[Item] = deque()
        self._ranked: list[tuple[Any, int, Delivery]] = []
        self._order = count()

    def __len__(self) -> int:
        return len(self._queue) + len(self._ranked)

    @property
    def params(self) -> dict[str, Any]:
        """The subscription's parameters, packed for the wire."""
        return dict(self.args[self._kind][1])

    @params.setter
    def params(self, packed: dict[str, Any]) -> None:
        text, _, where = self.args[self._kind]
        self.args = self.args | {self._kind: [text, packed, where]}

    def request(self, **args: Any) -> dict[str, Any]:
        """The arguments of a request about this subscription."""
        return {"id": self.id, "at": self.args["space"], **args}

    def push(self, item: Item) -> None:
        """Queue an item, by its rank if it has one."""
        if type(item) is Delivery and item.extra and "rank" in item.extra:
            rank = descending(ordinal(cbor.unpack(item.extra["rank"], UNLIMITED)))
            heappush(self._ranked, (rank, next(self._order), item))
        else:
            self._queue.append(item)
        if self.arrived is not None:
            self.arrived(self)

    def pop(self) -> Item | None:
        """Remove the next item, ranked ones first."""
        if self._ranked:
            return heappop(self._ranked)[2]
        return self._queue.popleft() if self._queue else None

    def remove_deliveries(self) -> list[Delivery]:
        """Remove and return every queued event. The other items stay."""
        items = [*self._queue, *(entry[2] for entry in self._ranked)]
        self.clear()
        self._queue += (item for item in items if not isinstance(item, Delivery))
        return [item for item in items if isinstance(item, Delivery)]

    def clear(self) -> None:
        """Discard every queued item."""
        self._queue.clear()
        self._ranked.clear()


class Inbox:
    """The feeds that one server fills, and what that server must be told about them."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.feeds: dict[int, Feed] = {}
        self.leaving: set[int] = set()  # closed members whose callbacks still run; new events for them are returned
        self.epoch = self.received = 0
        self.due = False  # there are requests that should go with the next frame
        self.regrouped: Callable[[str, str], None] = lambda group, former: None
        self.resumes = False  # the server understands `resume`, and still has the subscriptions' store
        self._ids = count(1)
        self._packets: WeakValueDictionary[int, Packet] = WeakValueDictionary()
        self._everywhere: dict[int, Feed] = {}  # the feeds of all the client's inboxes
        self._renewals: list[dict[str, Any]] = []
        self._acknowledged = 0
        self.drained: dict[Feed, None] = {}  # the feeds consumed from since the last report
        self._changed: dict[Feed, None] = {}
        self._handled: list[list[int]] = []
        self._returned: list[list[int]] = []

    def open(self, args: dict[str, Any]) -> Feed:
        """Make the feed of a new subscription."""
        id = next(self._ids)
        feed = self.feeds[id] = self._everywhere[id] = Feed(id, args | {"id": id}, self)
        return feed

    def sibling(self) -> "Inbox":
        """An inbox for the same client's stream from another node."""
        other = Inbox()
        other.lock, other.regrouped = self.lock, self.regrouped
        other._ids, other._everywhere = self._ids, self._everywhere
        return other

    def adopt(self, id: int) -> None:
        """Move a feed here from another node's inbox, since its `subscribe` is being sent to this node."""
        with self.lock:
            if (feed := self._everywhere.get(id)) is not None and (former := feed.inbox) is not self:
                del former.feeds[id]
                former.drained.pop(feed, None)
                if former._changed.pop(feed, False) is None:
                    self._changed[feed], self.due = None, True
                self.feeds[id], feed.inbox = feed, self
                if feed.is_being_made():
                    feed.clear()

    def lose_all(self) -> list[dict[str, Any]]:
        """Give up this server's subscriptions, and return the requests that renew them elsewhere."""
        with self.lock:
            pending, self._renewals = self._renewals, []
            return pending + [self._lose(feed) for feed in self.feeds.values() if feed.confirmed]

    def renewed(self, id: int, error: Exception | None) -> None:
        """Note the answer to a renewal. An error closes the feed."""
        if (feed := self.feeds.get(id)) is not None:
            feed.confirmed = True
            if error is not None:
                self.close(feed, f"this subscription could not be made again: {error}")
            else:
                feed.changed(feed)

    def close(self, feed: Feed, reason: str) -> None:
        """End a feed, and discard its events."""
        with self.lock:
            self.feeds.pop(feed.id, None)
            self._everywhere.pop(feed.id, None)
            feed.ended = feed.ended or reason
            if feed.is_shared:
                self.give_back(feed)
            feed.clear()
            feed.changed(feed)

    def receive(self, epoch: int, first: int, entries: list[Any]) -> None:
        """Pass the stream's entries to their feeds, skipping any that came before."""
        with self.lock:
            self._enter(epoch)
            for entry in entries[max(self.received + 1 - first, 0) :]:
                self.received += 1
                if entry[0] == protocol.EVENT:
                    self._deliver(Packet(entry[1], self._packets), entry[2])
                elif (feed := self.feeds.get(entry[1])) is not None:
                    self._note(feed, entry[0], entry[2])
            self.due |= self.received - self._acknowledged >= 1000

    def resume(self, stream: dict[str, Any]) -> list[dict[str, Any]]:
        """Rejoin the stream after a hello. Returns the requests that renew the subscriptions which the server lost."""
        with self.lock:
            if stream["epoch"] == self.epoch != 0:
                return []  # the stream goes on, and says itself what has ended
            self._enter(stream["epoch"])
            alive, missed = set(stream["alive"]), set(stream["missed"])
            for id in sorted(missed & self.feeds.keys()):
                self.feeds[id].push(Gap(None))
            lost = [feed for id, feed in self.feeds.items() if id not in alive]
            for feed in lost:
                if feed.is_being_made():
                    feed.clear()
            return [self._lose(feed) for feed in lost if feed.confirmed]

    def take(self, feed: Feed) -> Item | None:
        """Remove a feed's next item, and count it as consumed."""
        with self.lock:
            item = feed.pop()
            if type(item) is Delivery:
                self._count(feed, item)
            elif type(item) is Unsettled:
                self._returned.append([feed.id, 0])
                self.due = True
            return item

    def handled(self, feed: Feed, token: int) -> None:
        """Queue the acknowledgement of a durable event."""
        with self.lock:
            self._handled.append([feed.id, token])
            self.due = True

    def give_back(self, feed: Feed) -> None:
        """Return a feed's queued events to their backlog. The caller holds the lock."""
        for delivery in feed.remove_deliveries():
            self._count(feed, delivery)
            self._returned.append([feed.id, (delivery.extra or {})["token"]])
            self.due = True

    def change(self, feed: Feed, packed: dict[str, Any], later: bool) -> int:
        """Note new parameters, and return their version. With `later`, they apply now and `requests` sends them."""
        with self.lock:
            feed.params |= packed
            feed.asked += 1
            if later:
                feed.version = feed.asked
                feed.changes |= packed
                self._changed[feed] = None
                self.due = True
            return feed.asked

    def tick(self, now: float) -> None:
        """Make a report due if there is anything to report. A member that has stalled gives its events back."""
        for feed in [feed for feed in list(self.feeds.values()) if feed.is_shared]:
            with self.lock:
                consumed, since = feed.progress
                if consumed != feed.consumed or since == inf or not len(feed):
                    feed.progress = feed.consumed, now if len(feed) else inf
                elif now - since >= _STALLED:
                    self.give_back(feed)
        self.due |= bool(self.drained) or self.received > self._acknowledged

    def requests(self) -> list[tuple[str, dict[str, Any]]]:
        """Take the renewals, updates and report that the server is owed."""
        with self.lock:
            self.due = False
            requests = [("subscribe", args) for args in self._renewals if args["id"] in self.feeds]
            requests += [("update", f.request(params=f.changes, version=f.asked)) for f in self._changed]
            self._renewals = []
            for feed in self._changed:
                feed.changes = {}
            if self.drained or self._handled or self._returned or self.received > self._acknowledged:
                report = {"epoch": self.epoch, "received": self.received, "handled": self._handled}
                if self._returned:
                    report["returned"], self._returned = self._returned, []
                requests.append(("consumed", report | {"counts": [[feed.id, feed.consumed] for feed in self.drained]}))
            for feed in self.drained:
                feed.reported = feed.consumed
            self._changed, self.drained, self._handled, self._acknowledged = {}, {}, [], self.received
            return requests

    def _count(self, feed: Feed, delivery: Delivery) -> None:
        if delivery.epoch == self.epoch and delivery.life == feed.life:
            feed.consumed += 1
            self.drained[feed] = None
            if 4 * (feed.consumed - feed.reported) >= feed.args["buffer"]:
                self.due = True

    def _lose(self, feed: Feed) -> dict[str, Any]:
        """Note that the server no longer has this subscription, and return the request that renews it."""
        feed.confirmed, feed.marked, feed.life = False, feed.asked, feed.life + 1
        feed.consumed = feed.reported = 0
        self.drained.pop(feed, None)
        if feed.is_stored:
            feed.clear()
        else:
            feed.push(Gap(None))
        return feed.args | {"existing": False} | ({"resume": True} if self.resumes else {})

    def _enter(self, epoch: int) -> None:
        """A new stream counts from nothing, and sends a durable subscription's unhandled events again."""
        if epoch != self.epoch:
            self.epoch, self.received, self._acknowledged, self._returned = epoch, 0, 0, []
            for feed in self.feeds.values():
                feed.consumed = feed.reported = 0
                if feed.is_stored:
                    feed.clear()

    def _deliver(self, packet: Packet, receivers: list[Any]) -> None:
        plain = Delivery(packet, None, 0, self.epoch)
        for receiver in receivers:
            if type(receiver) is not int:
                if (feed := self.feeds.get(receiver[0])) is not None:
                    feed.push(Delivery(packet, receiver[1], feed.marked, self.epoch, feed.life))
                elif receiver[0] in self.leaving:
                    self._returned.append([receiver[0], receiver[1]["token"]])
                    self.due = True
            elif (feed := self.feeds.get(receiver)) is not None:
                if plain.version != feed.marked or plain.life != feed.life:
                    plain = Delivery(packet, None, feed.marked, self.epoch, feed.life)
                feed.push(plain)

    def _note(self, feed: Feed, kind: int, detail: Any) -> None:
        if kind == protocol.GAP:
            feed.push(Gap(detail))
        elif kind == protocol.VERSION_MARK:
            feed.marked = detail
        elif kind == protocol.GROUP:
            self.regrouped(detail, feed.group)
            feed.group = detail
        elif kind == protocol.LEFT and feed.is_being_made():
            feed.clear()  # nobody has seen these events, and the request will bring the existing tuples again
        elif kind == protocol.LEFT:
            self._renewals.append(self._lose(feed))
            self.due = True
        elif kind == protocol.UNSETTLED:
            feed.push(Unsettled())
        elif kind == protocol.RECALLED:
            for delivery in feed.remove_deliveries():
                self._count(feed, delivery)
        elif kind == protocol.ENDED:
            self.close(feed, detail)
