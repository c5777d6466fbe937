"""Everything that one client's subscriptions have to tell it, in one order.

A *stream* numbers its entries, and keeps each until the client says that it has it, so a new connection resumes
exactly where the old one broke. A *feed* is one subscription's share of the stream. It may be `buffer` events ahead
of what the subscriber has consumed; past that, events are counted and dropped, and nobody else is slowed.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable
from itertools import accumulate, islice
from typing import Any

from linda import effort
from linda.events.notice import Notice, Packet
from linda.match.row import Row
from linda.space import records
from linda.space.context import Context
from linda.space.memory import ITEM
from linda.space.records import SERVER
from linda.space.space import Loan
from linda.wire import protocol


class Stream:
    """One session's numbered entries."""

    def __init__(self, session: str, context: Context, notify: Callable[["Feed | None"], None]) -> None:
        self.epoch = context.seqs()
        """Tells this stream from the client's earlier ones, whose numbers mean nothing here."""
        self.last = 0
        self.feeds: dict[int, Feed] = {}
        self.behind: dict[Feed, None] = {}
        """Feeds that hold something back: a backlog, or word of a gap."""
        self.aliases: dict[str, str] = {}
        """For the groups whose names the client may not know."""
        self.connected = False
        self.inherited: list[Any] | None = None
        """After a restart, until the client is back: where its former stream stood."""
        self.memory = context.memory
        self._session, self._context, self._notify = session, context, notify
        self._kept: deque[tuple[list[Any], int]] = deque()
        self._unsent = 0
        self._bytes = 0
        self._packet: Packet | None = None  # that of the newest entry, for as long as more feeds can join it

    @property
    def full(self) -> bool:
        """Whether it keeps as many bytes as it may."""
        memory = self.memory
        short_of_memory = memory.limit is not None and memory.used > memory.limit and self._kept
        return self._bytes >= self._context.limits.buffer_bytes or bool(short_of_memory)

    def tell(self, feed: "Feed", notice: Notice) -> None:
        """Append a feed's notice. Feeds that want the same event share one entry, so that it is sent only once."""
        receiver = feed.id if notice.extra is None else [feed.id, notice.extra]
        if notice.packet is self._packet:
            self._kept[-1][0][2].append(receiver)
        else:
            self.add([protocol.EVENT, notice.packet.rows, [receiver]], notice.packet.cost)
            self._packet = notice.packet
        self.mark(feed)

    def mark(self, feed: "Feed") -> None:
        """Note that the newest entry concerns a feed, and wake whoever listens to that."""
        feed.last_entry = self.last
        self._notify(feed)

    def add(self, entry: list[Any], cost: int = 0) -> None:
        """Append an entry."""
        self._kept.append((entry, cost + ITEM))
        self._charge(cost + ITEM)
        self._packet = None
        self.last += 1
        self._unsent += 1
        self._notify(None)
        self.save()

    def unsent(self, most: int) -> list[Any] | None:
        """The number of the first entry that this connection has not carried, and about `most` bytes from there on."""
        first, kept = self.last - self._unsent + 1, [*islice(reversed(self._kept), self._unsent)][::-1]
        if self._bytes > most:
            del kept[bisect_right([*accumulate(cost for _, cost in kept[: most // ITEM])], most) + 1 :]
        self._unsent, self._packet = self._unsent - len(kept), None
        if self._unsent:
            self._notify(None)
        return [first, [entry for entry, _ in kept]] if kept else None

    def acknowledge(self, received: int) -> None:
        """Drop the entries up to this number, which the client has."""
        had = len(self._kept) - max(self.last - received, self._unsent)
        self._charge(-sum([self._kept.popleft()[1] for _ in range(had)]))

    def resume(self, received: int) -> None:
        """Go on over a new connection, from the entry after this number."""
        self._unsent = 0
        self.acknowledge(received)
        self._unsent, self._packet = len(self._kept), None
        self._notify(None)

    def save(self) -> None:
        """Record how far the stream has got, so that a restarted server can tell whether the client missed anything."""
        if self._context.journal.enabled:
            self._context.journal.put(records.Stream(SERVER, self._session, self.epoch, self.last, not self.behind))

    def close(self) -> None:
        self.memory.free(self)
        self._context.journal.delete(SERVER, records.Stream.kind, self._session, urgent=False)

    def _charge(self, cost: int) -> None:
        self._bytes += cost
        self.memory.add(self, cost)


class Feed:
    """One subscription's share of a stream."""

    def __init__(self, id: int, stream: Stream, buffer: int) -> None:
        self.id, self.stream, self.buffer = id, stream, buffer
        self.told = self.consumed = self.dropped = 0
        self.last_entry = 0
        self._accepted = self._existing = self._missed = 0
        self._backlog: deque[Notice | list[Any]] = deque()  # a list is a ready entry
        self._notice_of: Callable[[Row], Notice]
        self._loan: Loan | None = None  # existing tuples, which come before the backlog

    @property
    def ready(self) -> bool:
        """Whether a notice would be accepted, and its client is connected."""
        return self.stream.connected and self.accepting

    @property
    def accepting(self) -> bool:
        """Whether a notice would be accepted. After a miss none is, until the gap has been queued."""
        return not self._missed and self._has_room()

    @property
    def credit(self) -> int:
        """How many more events may be put in the stream now."""
        return 0 if self.stream.full else self.buffer - (self.told - self.consumed)

    def status(self) -> dict[str, Any]:
        connected, lag = self.stream.connected, self._accepted - self.consumed
        return {"connected": connected, "members": int(connected), "lag": lag, "dropped": self.dropped}

    def begin_with(self, existing: Loan | list[Notice], notice_of: Callable[[Row], Notice]) -> None:
        """Start with the tuples that exist already. They are told as the subscriber makes room, and fill no buffer."""
        self._accepted = self._existing = len(existing)
        if isinstance(existing, Loan):
            self._loan, self._notice_of = existing, notice_of
        else:
            self._backlog.extend(existing)
            self._charge(sum(notice.packet.cost for notice in existing))
        self.catch_up()

    def offer(self, notice: Notice) -> None:
        """Tell a notice now, keep it until there is credit, or count it as missed."""
        if not self.accepting:
            self.miss()
        elif self._loan or self._backlog or self.told - self.consumed >= self.buffer:
            self._accepted += 1
            self._backlog.append(notice)
            self._charge(notice.packet.cost)
            self._fall_behind()
        else:
            self._accepted += 1
            self._tell(notice)

    def miss(self) -> None:
        """Count an event that was lost."""
        self._missed += 1
        self.dropped += 1
        self.catch_up()

    def note(self, kind: int, detail: Any) -> None:
        """Tell the client something about the subscription, in its place among the events."""
        self._backlog.append([kind, self.id, detail])
        self.catch_up()

    def catch_up(self) -> None:
        """Move what is held back into the stream, as far as the credit goes."""
        if self._missed and self._has_room():
            self._backlog.append([protocol.GAP, self.id, self._missed])
            self._missed = 0
        while self._loan and self.credit > 0:
            self._tell(self._notice_of(self._loan.pop()))
            effort.spend(12)
        while not self._loan and self._backlog and (type(self._backlog[0]) is list or self.credit > 0):
            item = self._backlog.popleft()
            if isinstance(item, list):
                self.stream.add(item)
                self.stream.mark(self)
            else:
                self._charge(-item.packet.cost)
                self._tell(item)
                effort.spend(5)
        if self._loan or self._backlog or self._missed:
            self._fall_behind()
        elif self.stream.behind.pop(self, False) is None:
            self.stream.save()

    def close(self) -> None:
        """End the feed. A gap is reported first, since a relay hands on even a closed feed's last events."""
        if self._missed:
            self.stream.add([protocol.GAP, self.id, self._missed])
        del self.stream.feeds[self.id]
        self.stream.behind.pop(self, None)
        self.stream.memory.free(self)
        if self._loan is not None:
            self._loan.end()

    def _charge(self, cost: int) -> None:
        self.stream.memory.add(self, cost)

    def _fall_behind(self) -> None:
        if self not in self.stream.behind:
            self.stream.behind[self] = None
            self.stream.save()

    def _has_room(self) -> bool:
        return self._accepted - max(self.consumed, self._existing) < self.buffer and not self.stream.full

    def _tell(self, notice: Notice) -> None:
        self.told += 1
        self.stream.tell(self, notice)
