"""Sets of values that only grow, and the steps to repeat when one does.

A cell takes `MOST` values and then only "unknown", so it changes a bounded number of times.
"""

from collections import deque
from collections.abc import Hashable, Iterable, Iterator

from linda.analysis.valueflow.scopes import Step
from linda.analysis.valueflow.values import ANYTHING, MOST, NOTHING, UNKNOWN, Constant, Typed, Value, Values


class Cells:
    def __init__(self) -> None:
        self._values: dict[Hashable, Values] = {}
        self._readers: dict[Hashable, dict[Step, None]] = {}
        self._queue: deque[Step] = deque()
        self._queued: set[Step] = set()
        self._running: Step | None = None

    def read(self, key: Hashable) -> Values:
        if self._running:
            self._readers.setdefault(key, {})[self._running] = None
        return self._values.get(key, NOTHING)

    def add(self, key: Hashable, values: Values) -> None:
        old = self._values.get(key, NOTHING)
        if values <= old:
            return
        new = old | values if old else values
        if len(new) > MOST:
            new = old | frozenset(map(_widened, values))
        if new != old:
            self._values[key] = new
            self.schedule(self._readers.pop(key, ()))

    def unassigned(self) -> list[Hashable]:
        """The cells that were read, and hold nothing."""
        return [key for key in self._readers if key not in self._values]

    def give_up(self, keys: Iterable[Hashable]) -> None:
        for key in keys:
            self.add(key, ANYTHING)

    def schedule(self, steps: Iterable[Step]) -> None:
        for step in steps:
            if step not in self._queued:
                self._queued.add(step)
                self._queue.append(step)

    def pending(self) -> Iterator[Step]:
        while self._queue:
            self._running = self._queue.popleft()
            self._queued.remove(self._running)
            yield self._running
        self._running = None


def _widened(value: Value) -> Value:
    if isinstance(value, Constant):
        return Typed(value.type)
    return value if isinstance(value, Typed) else UNKNOWN
