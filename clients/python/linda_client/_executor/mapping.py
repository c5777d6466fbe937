"""One `map`: its calls go in batches, whose size follows from how long the last one took.

Only so many batches are out at a time, and the end of each sends the next, whether or not anybody reads the results.
The input is read only by the caller's thread.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from functools import partial
from time import monotonic
from typing import Any

from linda.errors import InvalidValue
from linda_client._executor.dispatch import Dispatcher, Reply, Task

_TARGET = 0.02  # seconds that a batch should take: long beside the cost of an eval, and short beside a long call
_GROWTH = 8  # times the size of the batch that was measured

Row = tuple[Any, ...]


class Mapping:
    """The calls of one `map`, from their arguments to their results in order."""

    def __init__(self, dispatcher: Dispatcher, function: Any, window: int, batching: bool) -> None:
        self._dispatcher, self._function, self._window, self._batching = dispatcher, function, window, batching
        self._changed = threading.Condition()
        self._unsent: deque[Row] = deque()
        self._count = 0  # of the rows that have been added
        self._returned: dict[int, Row] = {}  # by index: rows that a batch did not run, which go first
        self._out: dict[Task, tuple[int, list[Row]]] = {}  # the index of its first row, and the rows that it keeps
        self._replies: dict[int, Reply] = {}  # by that index
        self._size = 1
        self._is_cancelled = False

    def add(self, rows: list[Row]) -> None:
        """Have the function called with each of these rows of arguments."""
        with self._changed:
            self._unsent += rows
            self._count += len(rows)
        self._send()

    def results(self, deadline: float | None, refill: Callable[[int], None] | None) -> Iterator[Any]:
        """The results in order. `refill` is asked for a row in place of each. Leaving early cancels the rest."""
        index = 0
        try:
            while index < self._count:
                with self._changed:
                    while index not in self._replies:
                        if self._is_cancelled and not any(start == index for start, _ in self._out.values()):
                            raise CancelledError
                        if not self._changed.wait(None if deadline is None else deadline - monotonic()):
                            raise TimeoutError
                    results, _, error = self._replies.pop(index)
                if refill is None:
                    yield from results
                else:
                    for result in results:
                        refill(1)
                        yield result
                if error is not None:
                    raise error
                index += len(results)
        finally:
            self.cancel()

    def cancel(self) -> None:
        """Make none of the calls that have not begun."""
        with self._changed:
            self._is_cancelled = True
            self._unsent.clear()
            self._returned.clear()
            tasks = [*self._out]
            self._changed.notify_all()
        for task in reversed(tasks):
            if task._id:
                task.cancel()

    def _send(self) -> None:
        while task := self._next_task():
            start, rows = self._out[task]
            try:
                self._dispatcher.start(task, rows, {})
            except Exception as error:
                with self._changed:
                    del self._out[task]
                    if isinstance(error, InvalidValue) and len(rows) > 1:  # send them singly, to find which it is
                        self._give_back(start, rows)
                    else:
                        self._replies[start] = Reply(error=error)
                        self._is_cancelled |= not isinstance(error, InvalidValue)
                    self._changed.notify_all()

    def _next_task(self) -> Task | None:
        with self._changed:
            if self._is_cancelled or len(self._out) >= self._window or not (self._returned or self._unsent):
                return None
            if self._returned:
                start, rows = min(self._returned), list[Row]()
                while len(rows) < self._size and start + len(rows) in self._returned:
                    rows.append(self._returned.pop(start + len(rows)))
            elif len(self._unsent) < self._size and len(self._out) >= self._window // 2:
                return None  # more rows may come meanwhile
            else:
                start, take = self._count - len(self._unsent), self._unsent.popleft
                rows = [take() for _ in range(min(len(self._unsent), self._size))]
            task = Task(self._dispatcher, self._function)
            self._out[task], task._on_cut = (start, rows), partial(self._cut, task)
            task.add_done_callback(self._note_end)
            return task

    def _give_back(self, start: int, rows: list[Row]) -> None:
        if rows:
            self._returned.update(enumerate(rows, start))
            self._size = 1

    def _cut(self, task: Task, count: int) -> None:
        with self._changed:
            start, rows = self._out[task]
            self._out[task] = start, rows[:count]
            self._give_back(start + count, rows[count:])
        self._send()

    def _note_end(self, task: Any) -> None:
        results, seconds, error = Reply(error=CancelledError()) if task.cancelled() else task.result()
        task._on_cut = None
        with self._changed:
            start, rows = self._out.pop(task)
            if len(results) >= len(rows):  # a second attempt may run calls that the first gave up
                results, error = results[: len(rows)], None
            self._replies[start] = Reply(results, seconds, error)
            self._give_back(start + (ran := len(results) + (error is not None)), rows[ran:])
            if self._batching and results and seconds > 0:
                self._size = max(1, min(int(_TARGET * len(results) / seconds), _GROWTH * len(results)))
            self._changed.notify_all()
        self._send()
