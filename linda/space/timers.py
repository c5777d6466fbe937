"""Things to do at a given time. Whoever owns the clock says when that is."""

from collections.abc import Callable
from heapq import heapify, heappop, heappush
from itertools import count
from math import inf
from typing import Any, TypeAlias

Timer: TypeAlias = list[Any]
"""When, a tie-breaker, and the action: None once it has run or is cancelled."""


class Timers:
    def __init__(self) -> None:
        self._heap: list[Timer] = []
        self._order = count()
        self._cancelled = 0
        self.next = inf

    def at(self, when: float, action: Callable[[], object]) -> Timer:
        timer = [when, next(self._order), action]
        heappush(self._heap, timer)
        if when < self.next:
            self.next = when
        return timer

    def cancel(self, timer: Timer | None) -> None:
        """Most timers end this way, so they are only marked, and swept out when they are the majority."""
        if timer is None or timer[2] is None:
            return
        timer[2] = None
        self._cancelled += 1
        if self._cancelled > 64 + len(self._heap) // 2:
            self._heap = [live for live in self._heap if live[2] is not None]
            heapify(self._heap)
            self._cancelled = 0

    def pop_due(self, now: float) -> Callable[[], object] | None:
        while self._heap and self._heap[0][0] <= now:
            timer = heappop(self._heap)
            action: Callable[[], object] | None = timer[2]
            if action is not None:
                timer[2] = None
                return action
            self._cancelled -= 1
        self.next = self._heap[0][0] if self._heap else inf
        return None
