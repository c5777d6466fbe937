"""One named space.

Every committed row is on exactly one of three shelves: visible, held (by a transaction, or on offer to a taker) or
delayed. Only `insert` and `remove` change which rows there are, so they alone write the journal. A row keeps its
seq as it moves between shelves, which is how it comes back to its old place.
"""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from itertools import count, repeat
from math import inf
from typing import Any

from linda import effort
from linda.limits import DEFAULT_LIMITS
from linda.match.row import Fields, Metadata, Row
from linda.match.template.classes import EventClass
from linda.match.template.form import Form
from linda.space import records, search
from linda.space.context import Context
from linda.space.deadlines import Deadlines
from linda.space.memory import Memory
from linda.space.multimap import unlist
from linda.space.observers import RowChange
from linda.space.once_keys import OnceKeys
from linda.space.rows import Rows
from linda.space.shelf import FollowedShelf, Shelf

_NO_DRAFTS = Shelf(Context(0, DEFAULT_LIMITS))
"""Stands for a shelf until there is a draft to put on it. Most are never needed, and nothing changes an empty one."""


class Share:
    """What one transaction has in one space."""

    __slots__ = ("delayed", "held", "keys", "replaced", "visible")

    def __init__(self) -> None:
        self.held: dict[int, Row] = {}
        self.replaced: set[int] = set()  # those of the held rows that were not taken, but are to be replaced
        self.visible = self.delayed = _NO_DRAFTS
        self.keys: list[tuple[Any, int, float | None]] = []  # the key, the number of its use, and how long it lasts

    @property
    def drafted(self) -> int:
        """How many drafts there are."""
        return self.visible.rows.size + self.delayed.rows.size

    def drafts(self) -> Sequence[Row]:
        """The uncommitted writes."""
        if self.visible is self.delayed:
            return ()
        return [*self.visible.rows] if self.delayed is _NO_DRAFTS else [*self.visible.rows, *self.delayed.rows]

    def shelf_for(self, draft: Row, context: Context) -> Shelf:
        """The shelf on which a draft belongs."""
        if draft[4] and draft[4].due:
            if self.delayed is _NO_DRAFTS:
                self.delayed = Shelf(context)
            return self.delayed
        if self.visible is _NO_DRAFTS:
            self.visible = Shelf(context)
        return self.visible

    def discard_drafts(self) -> None:
        """Drop the drafts, and their indexes."""
        for shelf in (self.visible, self.delayed):
            if shelf.indexes:
                shelf.indexes.discard_all()
        self.visible = self.delayed = _NO_DRAFTS


class Loan:
    """Rows of a space that a subscriber has yet to be told of. They cost memory only if they leave the space first."""

    def __init__(self, rows: Sequence[Row], loans: dict["Loan", None], memory: Memory) -> None:
        self._rows, self._loans, self._memory = Rows(rows), loans, memory
        self._charged: dict[int, int] = {}  # by seq
        loans[self] = None

    def __len__(self) -> int:
        return self._rows.size

    def pop(self) -> Row:
        """Remove and return the oldest."""
        row = self._rows.oldest()
        self._rows.remove([row])
        self._memory.add(self, -self._charged.pop(row[0], 0))
        if not self:
            self.end()
        return row

    def outlast(self, removed: Sequence[Row]) -> None:
        """Pay for those of its rows that the space has removed."""
        for row in removed:
            if row[0] not in self._charged and self._rows.get(row[0]) is row:
                self._charged[row[0]] = cost = self._memory.cost(row[1])
                self._memory.add(self, cost)

    def end(self) -> None:
        """Let go of all the rows."""
        self._loans.pop(self, None)
        self._memory.free(self)
        self._rows, self._charged = Rows(), {}


class Space:
    """The committed rows of one space, with its keys, event classes and deadlines."""

    def __init__(self, name: str, context: Context) -> None:
        self.name = name
        self.context, self._observers = context, context.observers
        self.capacity: int | None = None
        self.visible, self.held, self.delayed = self.shelves = Shelf(context), Shelf(context), Shelf(context)
        self.keys = OnceKeys(name, context)
        self.classes: dict[str, EventClass] = {}
        self.prepared: dict[str, None] = {}
        """The templates whose indexes are kept, used or not."""
        self.shares: dict[Share, object] = {}
        """What each open transaction has here, with that transaction."""
        self.loans: dict[Loan, None] = {}
        self.on_take: Callable[[Sequence[Row]], None] | None = None
        self.drafted = 0
        """Uncommitted writes, for which room is kept."""
        self.written = self.taken = self.overruns = 0
        self.next_deadline = inf
        self._annotated = 0  # rows that have metadata; while there are none, nothing needs a look at each row

    @cached_property
    def deadlines(self) -> Deadlines:
        """Its deadlines. Most spaces never have one."""
        return Deadlines(self)

    @property
    def size(self) -> int:
        """How many rows it has, in any state. Those that have expired do not count."""
        expired = self.deadlines.expired if self.next_deadline < inf else 0
        return self.visible.rows.size + self.held.rows.size + self.delayed.rows.size - expired

    def scope_of(self, row: Row) -> str:
        """The scope of a row's record."""
        return self.name

    def follow(self, followers: Sequence[Callable[[Row, bool], None]]) -> None:
        """Tell these of each row that is on, comes to or leaves the visible, the held and the delayed shelf."""
        former = self.shelves
        visible, held, delayed = (FollowedShelf(self.context, follow) for follow in followers)
        self.visible, self.held, self.delayed = self.shelves = visible, held, delayed
        for old, new in zip(former, self.shelves, strict=True):
            for rows in effort.chunks([*old.rows], 8) if old.rows.size else ():
                new.add(rows)

    def configure(self, capacity: int | None, urgent: bool = True) -> None:
        """Set the capacity."""
        self.capacity = capacity
        self.context.journal.put(records.Space(self.name, 0, {"capacity": capacity}), urgent)
        self.note_room()

    def advertise(self, declared: EventClass) -> None:
        """Add an event class."""
        self.classes[declared.label] = declared
        self._observers.on_classes()
        self.context.memory.add(self, self.context.memory.cost_of_text(declared.text))
        self.context.journal.put(records.EventClass(self.name, declared.label, declared.text))

    def prepare(self, form: Form) -> None:
        """Build a template's index, and keep it."""
        search.prepare(self.visible, form)
        if form.text not in self.prepared:
            self.prepared[form.text] = None
            self.context.memory.add(self, self.context.memory.cost_of_text(form.text))
        self.context.journal.put(records.Index(self.name, form.text))

    def check_classes(self, tuples: Sequence[Fields], unknown: Collection[int] = ()) -> None:
        """Raises `SchemaError` for a tuple that has an advertised label, and does not fit its class."""
        if self.classes:
            for fields in effort.each(tuples, 3):
                if type(fields[0]) is str and (declared := self.classes.get(fields[0])):
                    declared.check(fields, unknown)

    def add(self, tuples: Sequence[Fields], source: str, metadata: Metadata | None = None) -> None:
        """Commit new tuples. The times in `metadata` are counted from now."""
        if self.next_deadline < inf and self.name in self._observers.expiry_watched:
            self.deadlines.sweep_expired()  # a new tuple may stand for one of those, whose end must be heard first
        context, many, now = self.context, len(tuples), self.context.clock.wall
        metadata = metadata and shifted(metadata, now)
        if many == 1:
            rows = [(context.seqs(), tuples[0], now, source, metadata)]
        else:
            rows, first = [], context.seqs(many)
            for some in effort.chunks(tuples):
                rows += zip(count(first + len(rows)), some, repeat(now), repeat(source), repeat(metadata))
        self.written += many
        self.insert(rows, metadata is not None)
        if self.name in self._observers.watched and self.visible.has(rows[0]):
            self._report("out", rows)

    def insert(self, rows: Sequence[Row], annotated: bool = True, urgent: bool = True) -> None:
        """Put rows, given oldest first, in the places that their seqs name."""
        if len(rows) > effort.CHUNK:
            return self._in_chunks(self.insert, rows, annotated, urgent)
        context = self.context
        if context.journal.enabled:
            self._record(context.journal.put_rows, rows, urgent)
        if context.memory.limit is not None:
            context.memory.add(self, context.memory.cost_of(rows))
        if annotated:
            for row in rows:
                if metadata := row[4]:
                    self._annotated += 1
                    if metadata.owner:
                        context.ephemeral.setdefault(metadata.owner, {})[row[0]] = self.name
        return self._shelve(rows)

    def remove(self, rows: Sequence[Row], shelf: Shelf, urgent: bool = True) -> None:
        """Remove rows that are on this shelf."""
        if len(rows) > effort.CHUNK:
            return self._in_chunks(self.remove, rows, shelf, urgent)
        shelf.remove(rows)
        context = self.context
        if context.journal.enabled:
            self._record(context.journal.delete_rows, rows, urgent)
        if context.memory.limit is not None:
            context.memory.add(self, -context.memory.cost_of(rows))
            for loan in self.loans:
                loan.outlast(rows)
        if self._annotated:
            self._unschedule(rows)
            for row in rows:
                if metadata := row[4]:
                    self._annotated -= 1
                    if metadata.owner:
                        unlist(context.ephemeral, metadata.owner, row[0])
        return self.note_room()

    def take(self, rows: Sequence[Row], shelf: Shelf) -> None:
        """Remove rows because a client has taken them."""
        self.taken += len(rows)
        if self.on_take:
            self.on_take(rows)
        self.remove(rows, shelf)
        self._report("in", rows)

    def hold(self, rows: Sequence[Row], shelf: Shelf | None = None) -> None:
        """Hide rows, by default visible ones. They do not expire while they are held."""
        if len(rows) > effort.CHUNK:
            return self._in_chunks(self.hold, rows, shelf)
        (shelf or self.visible).remove(rows)
        if self._annotated:
            self._unschedule(rows)
        return self.held.add(sorted(rows))

    def release(self, rows: Sequence[Row]) -> None:
        """Give back those of these rows that are still held: `replace` and `drop` remove held rows too."""
        if len(rows) > effort.CHUNK:
            self._in_chunks(self.release, rows)
        elif held := sorted(filter(self.held.has, rows)):
            self.held.remove(held)
            self._shelve(held)
            self.note_room()

    def expire(self, rows: Sequence[Row], shelf: Shelf) -> None:
        """Remove rows because their time is up."""
        self.remove(rows, shelf, urgent=False)
        self._report("expire", rows)

    def ripen(self, rows: Sequence[Row], shelf: Shelf) -> None:
        """End the delays of rows."""
        ripe = [(*row[:4], row[4]._replace(due=None)) for row in rows if row[4]]
        self.remove(rows, shelf, urgent=False)
        self.insert(sorted(ripe), urgent=False)
        if news := [row for row in ripe if not row[4].announced]:
            self._report("out", news)

    def locate(self, seq: int) -> tuple[Row, Shelf] | None:
        """The row with this seq and its shelf, if it is here."""
        return next(((row, shelf) for shelf in self.shelves if (row := shelf.rows.get(seq))), None)

    def find_row(self, seq: int) -> tuple[Row, Shelf]:
        """Like `locate`, for a row that is known to be here."""
        found = self.locate(seq)
        assert found is not None
        return found

    def lend(self, rows: Sequence[Row]) -> Loan:
        """Keep some of its rows for a subscriber."""
        return Loan(rows, self.loans, self.context.memory)

    def clear(self) -> None:
        """Remove everything, as `drop` does."""
        for shelf in self.shelves:
            shelf.indexes.discard_all()
            if rows := list(shelf.rows):
                self.remove(rows, shelf)
        self.keys.clear()
        self.context.memory.free(self)
        while self.prepared:
            self.context.journal.delete(self.name, records.Index.kind, self.prepared.popitem()[0])
        while self.classes:
            self.context.journal.delete(self.name, records.EventClass.kind, self.classes.popitem()[0])
            self._observers.on_classes()
        self.configure(None)

    def note_room(self) -> None:
        """Tell the waiters that there may be more room now, less to wait for, or a key that is free."""
        if self.name in self._observers.awaited:
            self._observers.appeared.setdefault(self.name, [])

    def _in_chunks(self, change: Callable[..., None], rows: Sequence[Row], *arguments: Any) -> None:
        indexes = sum(len(shelf.indexes) for shelf in self.shelves)
        for some in effort.chunks(rows, 3 + 3 * indexes + 8 * (rows[0][4] is not None)):
            change(some, *arguments)

    def _record(self, write: Callable[[str, Sequence[Row], bool], None], rows: Sequence[Row], urgent: bool) -> None:
        write(self.name, rows, urgent)

    def _shelve(self, rows: Sequence[Row]) -> None:
        if self._annotated:
            rows = [row for row in rows if row[4] is None or self._schedule(row, row[4])]
        if rows:
            self.visible.add(rows)
            if self.name in self._observers.awaited:
                self._observers.appeared.setdefault(self.name, []).extend(rows)

    def _schedule(self, row: Row, metadata: Metadata) -> bool:
        """Note a row's deadlines. Returns whether it is visible; if not, it has been put among the delayed."""
        self.deadlines.add(row[0], metadata)
        if metadata.due or (metadata.expires or inf) <= self.context.clock.wall:
            self.delayed.add([row])  # even if its time has come, since it is the sweep that reports that
            return False
        return True

    def _unschedule(self, rows: Sequence[Row]) -> None:
        for row in rows:
            if row[4]:
                self.deadlines.remove(row[0], row[4])

    def _report(self, kind: str, rows: Sequence[Row]) -> None:
        if self.name in self._observers.watched:
            self._observers.changes.append(RowChange(self.name, kind, rows))


class Pool(Space):
    """A space of the engine's own, whose rows are each recorded with the space that their first field names."""

    def __init__(self, name: str, context: Context, followers: Sequence[Callable[[Row, bool], None]] = ()) -> None:
        super().__init__(name, context)
        if followers:
            self.follow(followers)
        for shelf in self.shelves:
            shelf.shared = True

    def scope_of(self, row: Row) -> str:
        return f"{row[1][0]}/{self.name}"

    def _record(self, write: Callable[[str, Sequence[Row], bool], None], rows: Sequence[Row], urgent: bool) -> None:
        for row in rows:
            write(self.scope_of(row), [row], urgent)


def shifted(metadata: Metadata, seconds: float) -> Metadata:
    """Turns times that count from a moment into absolute ones, and back."""
    return metadata._replace(
        expires=None if metadata.expires is None else metadata.expires + seconds,
        due=None if metadata.due is None else metadata.due + seconds,
    )
