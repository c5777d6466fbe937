"""The engine's time: two clocks, the timers on each, and long work that goes on in steps. Its driver moves them."""

from collections.abc import Callable
from heapq import heapify, heappop, heappush
from itertools import count
from math import inf
from typing import Any, TypeAlias

STEP = 2000
"""Rows handled in one step of a task: a few milliseconds, after which other requests have their turn."""

Timer: TypeAlias = list[Any]
"""When, a tie-breaker, and the action: None once it has run or is cancelled."""


Task: TypeAlias = Callable[[], bool | None]
"""Does a slice of long work. It returns False if there is more, and True if requests may have waited for its end."""


class Unready(Exception):
    """A request needs a task to finish first. It has changed nothing, and is run again afterwards."""


class Timers:
    """A heap of actions, each due at some time."""

    def __init__(self) -> None:
        self._heap: list[Timer] = []
        self._order = count()
        self._cancelled = 0
        self.next = inf

    def at(self, when: float, action: Callable[[], object]) -> Timer:
        """Set a timer."""
        timer = [when, next(self._order), action]
        heappush(self._heap, timer)
        if when < self.next:
            self.next = when
        return timer

    def cancel(self, timer: Timer | None) -> None:
        """Cancel a timer. Most end this way, so they are only marked, and swept out once they are the majority."""
        if timer is None or timer[2] is None:
            return
        timer[2] = None
        self._cancelled += 1
        if self._cancelled > 64 + len(self._heap) // 2:
            self._heap = [live for live in self._heap if live[2] is not None]
            heapify(self._heap)
            self._cancelled = 0

    def pop_due(self, now: float) -> Timer | None:
        """Remove and return the next timer that is due, if there is one. It can be cancelled until it is fired."""
        while self._heap and self._heap[0][0] <= now:
            if (timer := heappop(self._heap))[2] is not None:
                return timer
            self._cancelled -= 1
        self.next = self._heap[0][0] if self._heap else inf
        return None


def fire(timer: Timer) -> None:
    """Run a timer's action. If that is not ready, the timer can be fired again."""
    action, timer[2] = timer[2], None
    try:
        if action is not None:
            action()
    except Unready:
        timer[2] = action
        raise


class Clock:
    """The present time, and what is to be done later."""

    def __init__(self, now: float) -> None:
        self.now = self.wall = now
        """The time by a steady clock, for leases and timeouts; and by the system's, for all that is stored."""
        self.skew = 0.0
        """How far the system's clock is ahead. It changes when that is set, or the machine has slept."""
        self.timers, self.calendar = Timers(), Timers()
        """Actions that are due by the steady clock, and by the system's."""
        self.tasks: dict[Task, None] = {}

    def after(self, seconds: float, action: Callable[[], object]) -> Timer:
        """Set a timer on the steady clock."""
        return self.timers.at(self.now + seconds, action)
