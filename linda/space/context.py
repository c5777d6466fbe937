"""What the spaces of one engine share: a clock, a ledger of memory, a journal, observers and one series of seqs."""

from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from linda.limits import Limits
from linda.match.row import Row
from linda.space import records
from linda.space.clock import Clock
from linda.space.journal import Journal
from linda.space.memory import Memory
from linda.space.records import SERVER

_SEQ_BLOCK = 1_000_000


class RowChange(NamedTuple):
    """Rows that were written, published, taken or have expired, in a space that has subscribers."""

    space: str
    kind: str
    rows: Sequence[Row]
    to: frozenset[str] | None = None
    reply: str | None = None


class Observers:
    """Which spaces have waiters or subscribers, and the changes of which those have yet to be told."""

    def __init__(self) -> None:
        self.awaited: dict[str, dict[Any, None]] = {}
        """By space: the requests that wait in it."""
        self.appeared: dict[str, list[Row]] = {}
        """By awaited space that has changed: the rows that have become visible."""
        self.shrunk: set[str] = set()
        """Those of them that have more room than before."""
        self.watched: set[str] = set()
        """The spaces that have subscribers."""
        self.changes: deque[RowChange] = deque()


class Context:
    """The services that a space is given."""

    def __init__(self, now: float, limits: Limits, max_memory: int | None = None, durable: bool = False) -> None:
        self.limits = limits
        self.clock, self.memory, self.journal = Clock(now), Memory(max_memory), Journal(durable)
        self.observers = Observers()
        self.ephemeral: dict[str, dict[int, str]] = {}
        """By session and seq: the space that each of its ephemeral tuples is in."""
        self.last_seq = self._reserved = 0

    def seqs(self, count: int = 1) -> int:
        """Take `count` numbers that were never used, and return the first. They are reserved on disk by the block."""
        first = self.last_seq + 1
        self.last_seq += count
        if self.last_seq > self._reserved and self.journal.enabled:
            self._reserved = self.last_seq + _SEQ_BLOCK
            self.journal.put(records.Counter(SERVER, "seq", self._reserved))
        return first
