"""What all the spaces of one engine share."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from linda.errors import SpaceFull
from linda.limits import Limits
from linda.match.row import Fields, Row
from linda.match.values.canonical import weigh
from linda.space.journal import SERVER, Journal
from linda.space.timers import Timers
from linda.wire import cbor
from linda.wire.protocol import NO_ATTEMPT

if TYPE_CHECKING:
    from linda.space.space import Space

STEP = 2000
"""Rows handled in one step of long work: a few milliseconds, after which other requests have their turn."""

BOOKKEEPING = 200
"""Bytes charged for each thing kept (a row, a key, an outcome), beside its values."""

_COMPILED = 100  # bytes that each character of a template or guard becomes
_RESERVE = 0.05  # of the limit
_ATTAINABLE = 0.75  # likewise; a job that writes more might not fit even in a server that has nothing else to keep
_SEQ_BLOCK = 1_000_000


class Unready(Exception):
    """A request needs a chore to finish first. It has changed nothing, and is run again afterwards."""


class News(NamedTuple):
    """Something that happened to rows, in a space that somebody watches."""

    space: str
    kind: str
    rows: Sequence[Row]
    to: frozenset[str] | None = None
    reply: str | None = None


class Memory:
    """An estimate of the bytes that clients have made the server keep. It is complete only if there is a limit."""

    def __init__(self, limit: int | None) -> None:
        self.limit = limit
        self.used = 0

    def cost(self, fields: Fields) -> int:
        return BOOKKEEPING if self.limit is None else BOOKKEEPING + weigh(fields)

    def cost_of(self, rows: Sequence[Row]) -> int:
        return sum(self.cost(row[1]) for row in rows)

    def cost_of_request(self, args: dict[str, Any]) -> int:
        """What is inside a tag cannot be weighed, but shows in the encoded size."""
        return BOOKKEEPING if self.limit is None else max(self.cost((args,)), len(cbor.dumps(args)))

    def cost_of_text(self, *texts: object) -> int:
        return _COMPILED * sum(len(str(text)) for text in texts if text)

    def require(self, tuples: Sequence[Fields], freed: int = 0, draining: bool = False, written: int = 0) -> None:
        if self.limit is not None:
            self.require_bytes(sum(map(self.cost, tuples)), freed, draining, written)

    def require_bytes(self, more: int, freed: int = 0, draining: bool = False, written: int = 0) -> None:
        """Raise `SpaceFull` unless there is room for a write which also has `freed` some bytes, or will at its commit.

        A write that is `draining` is the result of work on tuples that it has taken. It may use a reserve past the
        limit, since otherwise the producers would get every byte that the workers free.
        """
        if self.limit is None or more <= freed:
            return
        if self.used + more - freed > self.limit * (1 + _RESERVE * draining):
            raise SpaceFull(
                f"the server keeps about {self.used:,} bytes and this needs {more:,} more, "
                f"but the limit --max-memory is {self.limit:,}; take some tuples out, or raise it"
                + (f" ({NO_ATTEMPT})" if written + more <= self.limit * _ATTAINABLE else "")
            )


class Commons:
    def __init__(self, now: float, limits: Limits, max_memory: int | None = None, durable: bool = False) -> None:
        self.now = self.wall = now
        """The time by a steady clock, for leases and timeouts; and by the system's, for all that is stored."""
        self.skew = 0.0
        """How far the system's clock is ahead. It changes when that is set, or the machine has slept."""
        self.limits = limits
        self.memory = Memory(max_memory)
        self.journal = Journal(durable)
        self.timers, self.calendar = Timers(), Timers()
        """What is to be done at some time: by the steady clock, and by the system's."""
        self.chores: dict[Callable[[], bool], None] = {}
        """Long work. Each call does one step, and says whether that was the last."""
        self.stirred: dict[Space, None] = {}
        """Spaces whose waiters have not yet heard of a change."""
        self.awaited: dict[str, Any] = {}
        """The spaces in which some request waits."""
        self.watched: set[str] = set()
        self.news: deque[News] = deque()
        self.owned: dict[str, dict[int, Space]] = {}
        """Where each client's ephemeral tuples are, by seq."""
        self.last_seq = 0
        self.reserved = 0

    def seqs(self, count: int = 1) -> int:
        """The first of `count` numbers that were never given before. They are reserved on disk a block at a time."""
        first = self.last_seq + 1
        self.last_seq += count
        if self.last_seq > self.reserved:
            self.reserved = self.last_seq + _SEQ_BLOCK
            self.journal.put(SERVER, "counter", "seq", self.reserved)
        return first
