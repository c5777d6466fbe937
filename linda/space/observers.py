"""Who watches the spaces, and what they have yet to be told."""

from collections import Counter, deque
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from linda.match.row import Row


class RowChange(NamedTuple):
    """Rows that were written, published, taken or have expired, in a space that has subscribers."""

    space: str
    kind: str
    rows: Sequence[Row]
    to: frozenset[str] | None = None
    reply: str | None = None


class Untold(NamedTuple):
    """The changes that a paused step has yet to tell."""

    changes: list[RowChange]
    appeared: dict[str, list[Row]]
    announced: dict[Hashable, str | None]


class Observers:
    """Which spaces have waiters or subscribers, and the changes of which those have yet to be told."""

    def __init__(self) -> None:
        self.awaited: dict[str, dict[Any, None]] = {}
        """By space: the requests that wait in it."""
        self.appeared: dict[str, list[Row]] = {}
        """By awaited space that has changed: the rows that have become visible."""
        self.watched: set[str] = set()
        """The spaces that have subscribers."""
        self.expiry_watched: Counter[str] = Counter()
        """By space, if there are any: how many of them hear of expiry."""
        self.changes: deque[RowChange] = deque()
        self.announced: dict[Hashable, str | None] = {}
        """The other topics whose waiters are to run again, each with any space that must not change before that."""
        self.on_classes: Callable[[], None] = lambda: None
        """Called when some space's event classes change."""

    def set_aside(self) -> Untold:
        """Remove and return all that is untold."""
        untold = Untold([*self.changes], self.appeared.copy(), self.announced.copy())
        for each in (self.changes, self.appeared, self.announced):
            each.clear()
        return untold

    def take_back(self, untold: Untold) -> None:
        """Undo `set_aside`."""
        self.changes.extend(untold.changes)
        self.appeared.update(untold.appeared)
        self.announced.update(untold.announced)
