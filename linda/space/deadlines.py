"""The times at which a space's rows expire and their delays end, and the sweep that acts on them.

The sweep goes a step at a time, in order of time. A request does it first if one step is all that it takes. If more is
due the request does not wait: searches pass over the rows that have expired, and delayed ones stay so a little longer.
"""

from collections.abc import Sequence
from heapq import merge
from itertools import groupby, islice
from math import inf
from typing import Any, Protocol

from sortedcontainers import SortedList

from linda import effort
from linda.match.row import Metadata, Row
from linda.space.clock import Timer
from linda.space.context import Context
from linda.space.shelf import Shelf

_STEP = effort.CHUNK  # deadlines; a change of no more rows than this does not pause
_UNITS = 8  # of effort, for each
_EXPIRY, _DELAY = range(2)


class _Swept(Protocol):
    """What the sweep needs of a space."""

    name: str
    context: Context
    visible: Shelf
    delayed: Shelf
    next_deadline: float

    def find_row(self, seq: int) -> tuple[Row, Shelf]: ...

    def expire(self, rows: Sequence[Row], shelf: Shelf) -> None: ...

    def ripen(self, rows: Sequence[Row], shelf: Shelf) -> None: ...


class Deadlines:
    """The deadlines of those rows of a space that are not held. It keeps the space's `next_deadline`."""

    __slots__ = ("_alarm", "_clock", "_entries", "_space")

    def __init__(self, space: _Swept) -> None:
        self._space, self._clock = space, space.context.clock
        self._entries: SortedList[Any] = SortedList()  # kind, time, seq
        self._alarm: Timer | None = None

    def add(self, seq: int, metadata: Metadata) -> None:
        """Note a row's deadlines."""
        for kind, when in (_EXPIRY, metadata.expires), (_DELAY, metadata.due):
            if when and when < inf:
                self._entries.add((kind, when, seq))
                if when < self._space.next_deadline:
                    self._set_alarm(when)

    def remove(self, seq: int, metadata: Metadata) -> None:
        """Forget a row's deadlines."""
        if metadata.expires:
            self._entries.discard((_EXPIRY, metadata.expires, seq))
        if metadata.due:
            self._entries.discard((_DELAY, metadata.due, seq))

    @property
    def expired(self) -> int:
        """How many rows have expired, and are not yet swept."""
        return self._passed(_EXPIRY) if self._space.next_deadline <= self._clock.wall else 0

    def catch_up(self) -> None:
        """Make the space look to a request as it should by now."""
        if self._passed(_EXPIRY) + self._passed(_DELAY) <= _STEP:
            self._sweep()
        else:
            self._hide(self._clock.wall)

    def sweep_expired(self) -> None:
        """Sweep all the rows that have expired by now, however long that takes."""
        if self.expired:
            for _ in range(0, self._passed(_EXPIRY) + self._passed(_DELAY), _STEP):
                self._sweep()
                effort.spend(0)  # the sweep has counted its effort, but never pauses by itself

    def _passed(self, kind: int) -> int:
        return self._entries.bisect_right((kind, self._clock.wall, inf)) - self._entries.bisect_left((kind,))

    def _sweep(self) -> None:
        """Act on a step's worth of the deadlines that have passed."""
        space, now = self._space, self._clock.wall
        space.context.steps.claim(space.name)
        passed = [self._entries.irange((kind,), (kind, now, inf)) for kind in (_EXPIRY, _DELAY)]
        seqs = dict.fromkeys(entry[2] for entry in islice(merge(*passed, key=lambda entry: entry[1:]), _STEP))
        space.context.steps.left -= _UNITS * len(seqs)
        for (shelf, expired), run in groupby(map(space.find_row, seqs), lambda at: (at[1], _has_expired(at[0], now))):
            (space.expire if expired else space.ripen)([row for row, _ in run], shelf)
        firsts = (islice(self._entries.irange((kind,), (kind, inf)), 1) for kind in (_EXPIRY, _DELAY))
        when = min((entry[1] for first in firsts for entry in first), default=inf)
        self._set_alarm(when)
        self._hide(now if when <= now else 0)

    def _hide(self, expired_by: float) -> None:
        self._space.visible.expired_by = self._space.delayed.expired_by = expired_by

    def _set_alarm(self, when: float) -> None:
        """One that is overdue goes behind the other timers that are."""
        calendar = self._clock.calendar
        calendar.cancel(self._alarm)
        self._space.next_deadline = when
        self._alarm = calendar.at(max(when, self._clock.wall), self._sweep) if when < inf else None


def _has_expired(row: Row, now: float) -> bool:
    return row[4] is not None and (row[4].expires or inf) <= now
