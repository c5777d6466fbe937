"""The backlog of a durable subscription or a group: a space that the subscription fills, and that its members drain.

Each notice is a row of that space: `(notice, revision)`, and in a group with `by` also its key. The rows queue as they
would for a claim by key, so only one of a key's rows is in progress at a time. A row leaves the queue in one of two
ways, and either way it is held until it is handled, fails or is given back:

- A member *claims* it, in an ordinary transaction.
- It is *sent* to a member. That hold is not stored, so after a restart the row is simply sent again. A row with a key
  must not go to another member while the first may still be at work on it, so for those the recipient is recorded.
  Such a row also has a new *token* each time, so that a late report of one sending cannot end the next.

A row that is delayed is either waiting out a backoff, or is *pending*: the notice of an absence, which fires when its
delay ends unless it is withdrawn first.
"""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from math import exp, inf
from typing import Any

from linda import effort
from linda.events.notice import Notice, Packet
from linda.events.stream import Feed
from linda.limits import UNLIMITED
from linda.match.row import Metadata, Row
from linda.match.values.canonical import key
from linda.space import records
from linda.space.clock import Timer
from linda.space.keyed import KeyedQueues, Standing
from linda.space.space import Space
from linda.wire import cbor, protocol

_AHEAD = 0.1  # seconds of work, at its own pace, that a member of a group is sent in advance
_LINE = (None,)  # the keyed queues have one line, since any member may be sent any row
_UNKEYED = Standing(None, None, _LINE)


class Recipient:
    """A member as the backlog sees it: the rows that it has been sent, and how many more it should get.

    The one subscriber of a durable subscription gets as many as its feed accepts. Members of a group are `paced`, so
    that a slow one keeps nothing from the others: each gets as many as it has lately handled in a moment. Beyond that
    it gets one if it is idle; or, if it `pulls`, one each time that it asks.
    """

    def __init__(self, name: str, grace: float) -> None:
        self.name, self.grace = name, grace
        self.feed: Feed | None = None  # None from a restart or a move until its client subscribes again
        self.timer: Timer | None = None  # for giving up on that
        self.sent: dict[int, Row] = {}  # by token
        self.inherited: set[int] = set()  # the tokens of those that it was sent before the restart or move
        self.paced = self.pulls = False
        self.asks_until = -inf  # if it pulls: when its request for a row times out
        self._pace = self._paced_at = 0.0

    def wants_more(self, now: float) -> bool:
        """Whether it should be sent another row."""
        if self.feed is None or not self.paced:
            return self.feed is not None and self.feed.accepting
        is_idle = now <= self.asks_until if self.pulls else not self.sent
        return self.feed.ready and (is_idle or len(self.sent) + 1 <= self._pace_at(now))

    def count_handled(self, now: float, rows: int = 1) -> None:
        """Note that it has finished with some rows."""
        self._pace, self._paced_at = self._pace_at(now) + rows, now

    def slow_down(self) -> None:
        """Send it nothing in advance until it has proved quick again."""
        self._pace = 0.0

    def stop(self) -> None:
        """Send it nothing more until it asks."""
        self.paced, self.pulls, self.asks_until, self._pace = True, True, -inf, 0.0

    def _pace_at(self, now: float) -> float:
        """About how many rows it has handled in the last `_AHEAD` seconds: a count that decays exponentially."""
        return self._pace and self._pace * exp((self._paced_at - now) / _AHEAD)


class Backlog:
    """The outlet of a durable subscription or a group."""

    def __init__(self, space: Space) -> None:
        self.space, self._context = space, space.context
        self.revision = 0
        """Rises when the guard changes. The subscriber checks again what was stored under an earlier one."""
        self.recipients: dict[str, Recipient] = {}
        self._pending = 0
        self._wanting: dict[Recipient, None] = {}  # those that may want more, in their turn
        self._queues = queues = KeyedQueues(_standing, self._pump_soon)
        space.follow((queues.follow_visible, queues.follow_progress, self._follow_delayed))

    @property
    def ready(self) -> bool:
        return any(feed.ready for feed in self._feeds())

    @property
    def lag(self) -> int:
        """How many notices are not yet handled."""
        return self.space.size - self._pending

    def offer(self, notice: Notice) -> None:
        self.store([notice])

    def store(self, notices: Sequence[Notice], revision: int | None = None) -> None:
        """Add notices. One that was dead comes with the revision that it had."""
        self.space.add([self._fields(notice, revision) for notice in notices], "")
        effort.spend(5 + 10 * len(notices))
        self.pump()

    def miss(self) -> None:
        if feed := next(self._feeds(), None):
            feed.miss()

    def status(self) -> dict[str, Any]:
        feeds = [*self._feeds()]
        connected = sum(feed.stream.connected for feed in feeds)
        dropped = sum(feed.dropped for feed in feeds)
        return {"connected": bool(connected), "members": connected, "lag": self.lag, "dropped": dropped}

    # Members

    def attach(self, name: str, grace: float, feed: Feed, paced: bool, pulls: bool) -> Recipient:
        """Add a member. If it has rows from before a restart, it is told, and gives them back once it is idle."""
        recipient = self.recipients.setdefault(name, Recipient(name, grace))
        self._context.clock.timers.cancel(recipient.timer)
        recipient.feed, recipient.paced, recipient.pulls = feed, paced, pulls
        if recipient.inherited:
            feed.note(protocol.UNSETTLED, None)
        self.wake(recipient)
        return recipient

    def detach(self, recipient: Recipient) -> None:
        """Remove a member. What it was sent goes to the others."""
        self._context.steps.claim(self.space.name)
        self._context.clock.timers.cancel(recipient.timer)
        del self.recipients[recipient.name]
        self._wanting.pop(recipient, None)
        self.give_back(recipient, [*recipient.sent])

    def restore(self, sent: records.Sent, leeway: float) -> None:
        """Keep a row for the member that it was sent to, until that has had time to return."""
        if (row := self.space.visible.rows.get(sent.key)) is None:
            return
        if (recipient := self.recipients.get(sent.subscriber)) is None:
            recipient = self.recipients[sent.subscriber] = Recipient(sent.subscriber, sent.grace)
            recipient.timer = self._context.clock.after(sent.grace + leeway, partial(self.detach, recipient))
        self.space.hold([row])
        recipient.sent[sent.token] = row
        recipient.inherited.add(sent.token)

    # Sending

    def wake(self, recipient: Recipient) -> None:
        """Send a member what it now has room for."""
        self._wanting[recipient] = None
        self.pump()

    def pump(self) -> None:
        """Send the rows whose turn it is to the members that want more, one to each in turn."""
        wanting, now = self._wanting, self._context.clock.now
        while wanting and (row := self.first()):
            del wanting[recipient := next(iter(wanting))]
            if recipient.wants_more(now):
                self._send(row, recipient)
                wanting[recipient] = None

    def first(self) -> Row | None:
        """The oldest row whose key has no other in progress."""
        return self._queues.first(_LINE)

    def withdraw(self, recipient: Recipient, token: int) -> Row | None:
        """Take back a row that a member was sent. It is returned still held, for the caller to release or remove."""
        if (row := recipient.sent.pop(token, None)) is None:
            return None
        if _has_key(row):
            recipient.inherited.discard(token)
            self._context.journal.delete(self.space.name, records.Sent.kind, row[0])
        return row if self.space.held.has(row) else None

    def handled(self, recipient: Recipient, tokens: Sequence[int]) -> None:
        """Drop the notices that a member has handled."""
        if rows := self._withdraw_all(recipient, tokens):
            self.space.take(rows, self.space.held)
            recipient.count_handled(self._context.clock.now, len(rows))

    def give_back(self, recipient: Recipient, tokens: Sequence[int]) -> None:
        """Queue notices again that a member has not begun to handle. Token 0 stands for all that it inherited."""
        recipient.slow_down()  # or it would be sent the same rows again
        inherited = sorted(recipient.inherited) if 0 in tokens else ()
        self.space.release(self._withdraw_all(recipient, [*tokens, *inherited]))

    def recall(self, recipient: Recipient) -> None:
        """Take back all that a member was sent, since it has begun to claim."""
        recipient.stop()
        if recipient.sent and recipient.feed is not None:
            self.give_back(recipient, [*recipient.sent])
            recipient.feed.note(protocol.RECALLED, None)

    # Absences

    def schedule(self, notice: Notice, due: float) -> int:
        """Keep a notice that fires at a time. Returns the number by which it can be cancelled."""
        seq = self._context.seqs()
        self.space.insert([(seq, self._fields(notice), self._context.clock.wall, "", Metadata(due=due))])
        effort.spend(25)
        return seq

    def cancel(self, seq: int) -> None:
        """Drop a notice, if it is still pending."""
        if (row := self.space.delayed.rows.get(seq)) and _is_pending(row):
            self.space.remove([row], self.space.delayed)

    def cancel_all(self) -> None:
        """Drop every pending notice."""
        if rows := [row for row in effort.each([*self.space.delayed.rows], 2) if _is_pending(row)]:
            self.space.remove(rows, self.space.delayed)

    def scheduled(self) -> Iterator[tuple[int, Notice, float]]:
        """The pending notices, each with its number and its time."""
        for row in effort.each([*self.space.delayed.rows], 10):
            if row[4] and row[4].due and _is_pending(row):
                yield row[0], notice_in(row), row[4].due

    # The stored form

    def is_stale(self, row: Row) -> bool:
        """Whether a row was stored under another guard than the present one."""
        return bool(row[1][1] != self.revision)

    def drop_patterns(self) -> None:
        """Drop the stale notices of a pattern. An old store may have some, without the names of their spaces."""
        stale = filter(self.is_stale, self.space.visible.rows)
        if rows := [row for row in stale if "order" in (notice_in(row).extra or ())]:
            self.space.remove(rows, self.space.visible)

    def _fields(self, notice: Notice, revision: int | None = None) -> tuple[Any, ...]:
        stored = cbor.dumps([notice.packet.rows, notice.extra])
        return stored, self.revision if revision is None else revision, *notice.key

    def _feeds(self) -> Iterator[Feed]:
        return (recipient.feed for recipient in self.recipients.values() if recipient.feed is not None)

    def _send(self, row: Row, recipient: Recipient) -> None:
        assert recipient.feed is not None
        self.space.hold([row])
        token = row[0]
        if _has_key(row):
            token = self._context.seqs()
            self._context.journal.put(records.Sent(self.space.name, row[0], recipient.name, recipient.grace, token))
        recipient.sent[token], recipient.asks_until = row, -inf
        packet, extra, _ = notice_in(row)
        recipient.feed.offer(Notice(packet, (extra or {}) | {"token": token, "stale": self.is_stale(row)}))
        effort.spend(25)

    def _withdraw_all(self, recipient: Recipient, tokens: Sequence[int]) -> list[Row]:
        return sorted(row for token in effort.each(tokens, 3) if (row := self.withdraw(recipient, token)))

    def _follow_delayed(self, row: Row, added: bool) -> None:
        if _is_pending(row):
            self._pending += 1 if added else -1
        else:
            self._queues.follow_progress(row, added)

    def _pump_soon(self, line: Hashable) -> None:
        """Have `pump` run once the present change is complete.

        It cannot run now: a row looks ready for a moment while another of its key moves between shelves.
        """
        if self._wanting:
            self._context.observers.announced[self] = self.space.name


def notice_in(row: Row) -> Notice:
    """The notice that a row of a backlog holds."""
    rows, extra = cbor.loads(stored := row[1][0], UNLIMITED)
    return Notice(Packet(rows, len(stored)), extra)


def _has_key(row: Row) -> bool:
    return len(row[1]) > 2


def _is_pending(delayed: Row) -> bool:
    """Whether a delayed row is an absence that has yet to fire, and not a notice that waits out a backoff."""
    return not (delayed[4] and delayed[4].announced)


def _standing(row: Row) -> Standing:
    return Standing((key(row[1][2]),), None, _LINE) if _has_key(row) else _UNKEYED
