"""Whose callback runs next, with no threads or tasks of its own.

Each causal group has a *lane*. A lane runs one callback at a time, in the order in which the events arrived, and
lanes run side by side. A callback that waits in a Linda call steps out of its lane, so that others can run, and
queues to step back in; its own subscription runs nothing else meanwhile.

The caller holds the inbox's lock.
"""

from collections import deque
from collections.abc import Callable
from heapq import merge
from itertools import count
from typing import Any

from linda_client._protocol.inbox import Feed


class Lane:
    """One causal group's queue of callbacks."""

    def __init__(self) -> None:
        self.waiting: deque[tuple[int, Feed]] = deque()  # one for each event, in order of arrival
        self.returning: deque[tuple[Turn, Callable[[], None]]] = deque()
        self.running = 0  # more than one only just after a merge, until they end


class Turn:
    """One run of one callback."""

    __slots__ = ("feed", "inside", "lane", "over", "passed", "waits")

    def __init__(self, feed: Feed, lane: Lane) -> None:
        self.feed, self.lane = feed, lane
        self.inside, self.over = True, False
        self.waits = 0  # its Linda calls in progress, of which an asyncio callback may have several
        self.passed: list[tuple[int, Feed]] = []  # its feed's events that came up while it was out of the lane


class Lanes:
    """A client's lanes, and which of them are ready to run a callback."""

    def __init__(self) -> None:
        self.ready: dict[Lane, None] = {}
        self._lanes: dict[Any, Lane] = {}
        self._turns: dict[Feed, Turn] = {}
        self._arrivals = count()

    def add(self, feed: Feed) -> bool:
        """Queue a turn for one event. Returns whether that made one more lane ready."""
        lane = self._lanes.get(feed.group) or self._lanes.setdefault(feed.group, Lane())
        lane.waiting.append((next(self._arrivals), feed))
        if lane.running or lane in self.ready:
            return False
        self.ready[lane] = None
        return True

    def join(self, group: Any, other: Any) -> None:
        """From now on two groups share a lane. What they have waiting is run in its order of arrival.

        A split is joined like a merge, since sharing a lane is always safe. It takes effect in new clients.
        """
        kept, gone = self._lanes.setdefault(group, Lane()), self._lanes.setdefault(other, Lane())
        if kept is gone:
            return
        kept.waiting = deque(merge(kept.waiting, gone.waiting))
        kept.returning += gone.returning
        kept.running += gone.running
        for turn in self._turns.values():
            if turn.lane is gone:
                turn.lane = kept
        self._lanes = {name: kept if lane is gone else lane for name, lane in self._lanes.items()}
        self.ready.pop(gone, None)
        self.ready.pop(kept, None)
        self._vacate(kept)

    def next(self, finished: Turn | None) -> Turn | None:
        """End a turn, and begin one in the lane that has been ready for longest."""
        if finished is not None:
            lane = finished.lane
            finished.over = True
            del self._turns[finished.feed]
            if finished.passed:
                lane.waiting = deque(merge(finished.passed, lane.waiting))
            lane.running -= finished.inside
            if not (self.ready or lane.running or lane.returning):
                return self._begin(lane)  # it would be alone in the queue
            self._vacate(lane)
        while self.ready:
            lane = next(iter(self.ready))
            del self.ready[lane]
            if turn := self._begin(lane):
                return turn
        return None

    def step_out(self, turn: Turn) -> None:
        turn.waits += 1
        if turn.inside and not turn.over:
            turn.inside = False
            turn.lane.running -= 1
            self._vacate(turn.lane)

    def step_in(self, turn: Turn, admit: Callable[[], None]) -> None:
        """`admit` is called when the callback may go on."""
        turn.waits -= 1
        if turn.waits or turn.over or turn.inside:
            admit()
        else:
            turn.lane.returning.append((turn, admit))
            self._vacate(turn.lane)

    def _begin(self, lane: Lane) -> Turn | None:
        while lane.waiting:
            _, feed = arrival = lane.waiting.popleft()
            if feed not in self._turns:
                lane.running += 1
                turn = self._turns[feed] = Turn(feed, lane)
                return turn
            self._turns[feed].passed.append(arrival)
        return None

    def _vacate(self, lane: Lane) -> None:
        while not lane.running and lane.returning:
            turn, admit = lane.returning.popleft()
            if not (turn.over or turn.waits):
                turn.inside, lane.running = True, 1
                self.ready.pop(lane, None)
            admit()
        if not lane.running and lane.waiting:
            self.ready[lane] = None
