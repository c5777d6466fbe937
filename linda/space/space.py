"""One named space.

Every committed row is on exactly one of three shelves: visible, held (by a transaction, or on offer to a taker) or
delayed. Only `insert` and `remove` change which rows there are, so they alone write the journal. A row keeps its
seq as it moves between shelves, which is how it comes back to its old place.
"""

from collections.abc import Callable, Collection, Sequence
from itertools import count, repeat
from math import inf
from typing import TYPE_CHECKING, Any

from sortedcontainers import SortedList

from linda.match.row import Fields, Metadata, Row
from linda.match.template.classes import EventClass
from linda.match.template.form import Form
from linda.space import search
from linda.space.commons import STEP, Commons, News
from linda.space.keys import OnceKeys
from linda.space.shelf import Shelf
from linda.space.timers import Timer

if TYPE_CHECKING:
    from linda.space.loan import Loan
    from linda.space.transaction import Share


class Space:
    def __init__(self, name: str, commons: Commons) -> None:
        self.name = name
        self.commons = commons
        self.capacity: int | None = None
        self.visible, self.held, self.delayed = self.shelves = Shelf(commons), Shelf(commons), Shelf(commons)
        self.keys = OnceKeys(name, commons)
        self.classes: dict[str, EventClass] = {}
        self.prepared: dict[str, None] = {}
        """The templates whose indexes are kept, used or not."""
        self.shares: dict[Share, None] = {}
        """What each open transaction has here."""
        self.loans: dict[Loan, None] = {}
        self.drafted = 0
        """Uncommitted writes, for which room is kept."""
        self.appeared: list[Row] = []
        """Rows that have become visible since the waiters were last told."""
        self.shrunk = False
        self.written = self.taken = self.overruns = 0
        self.next_deadline = inf
        self._deadlines: SortedList[Any] = SortedList()  # (when, seq), for the rows that are not held
        self._alarm: Timer | None = None
        self._noted = 0  # rows that have notes; while there are none, nothing needs a look at each row

    @property
    def size(self) -> int:
        return self.visible.rows.size + self.held.rows.size + self.delayed.rows.size

    def scope_of(self, row: Row) -> str:
        """Under which name the row is recorded."""
        return self.name

    def configure(self, capacity: int | None, urgent: bool = True) -> None:
        self.capacity = capacity
        self.commons.journal.put(self.name, "space", 0, {"capacity": capacity}, urgent=urgent)
        self.stir()

    def advertise(self, declared: EventClass) -> None:
        self.classes[declared.label] = declared
        self.commons.memory.used += self.commons.memory.cost_of_text(declared.text)
        self.commons.journal.put(self.name, "class", declared.label, declared.text)

    def prepare(self, form: Form) -> None:
        search.prepare(self.visible, form)
        if form.text not in self.prepared:
            self.prepared[form.text] = None
            self.commons.memory.used += self.commons.memory.cost_of_text(form.text)
        self.commons.journal.put(self.name, "index", form.text, True)

    def check_classes(self, tuples: Sequence[Fields], unknown: Collection[int] = ()) -> None:
        """Raises `SchemaError` for a tuple that has an advertised label, and does not fit its class."""
        if self.classes:
            for fields in tuples:
                if type(fields[0]) is str and (declared := self.classes.get(fields[0])):
                    declared.check(fields, unknown)

    def add(self, tuples: Sequence[Fields], source: str, notes: Metadata | None = None) -> None:
        """Commit new tuples. The times in `notes` are counted from now."""
        commons, many = self.commons, len(tuples)
        notes = notes and shifted(notes, commons.wall)
        if many == 1:
            rows = [(commons.seqs(), tuples[0], commons.wall, source, notes)]
        else:
            rows = list(zip(count(commons.seqs(many)), tuples, repeat(commons.wall), repeat(source), repeat(notes)))
        self.written += many
        self.insert(rows, notes is not None)
        if self.name in commons.watched and self.visible.has(rows[0]):
            self._report("out", rows)

    def insert(self, rows: list[Row], noted: bool = True, urgent: bool = True) -> None:
        """Put rows, given oldest first, in the places that their seqs name."""
        commons = self.commons
        if commons.journal.enabled:
            self._record(commons.journal.put_rows, rows, urgent)
        if commons.memory.limit is not None:
            commons.memory.used += commons.memory.cost_of(rows)
        if noted:
            for row in rows:
                if notes := row[4]:
                    self._noted += 1
                    if notes.owner:
                        self.commons.owned.setdefault(notes.owner, {})[row[0]] = self
        self._shelve(rows)

    def remove(self, rows: Sequence[Row], shelf: Shelf, urgent: bool = True) -> None:
        shelf.remove(rows)
        commons = self.commons
        if commons.journal.enabled:
            self._record(commons.journal.delete_rows, rows, urgent)
        if commons.memory.limit is not None:
            commons.memory.used -= commons.memory.cost_of(rows)
            for loan in self.loans:
                loan.outlast(rows)
        if self._noted:
            self._unschedule(rows)
            for row in rows:
                if notes := row[4]:
                    self._noted -= 1
                    if notes.owner:
                        self._disown(notes.owner, row[0])
        self.stir()

    def take(self, rows: Sequence[Row], shelf: Shelf) -> None:
        """Remove rows because a client has taken them."""
        self.taken += len(rows)
        self.remove(rows, shelf)
        self._report("in", rows)

    def hold(self, rows: Sequence[Row], shelf: Shelf | None = None) -> None:
        """Hide rows, by default visible ones. They do not expire while they are held."""
        (shelf or self.visible).remove(rows)
        self.held.add(sorted(rows))
        if self._noted:
            self._unschedule(rows)

    def release(self, rows: Sequence[Row]) -> None:
        """Give back those of these rows that are still held: `replace` and `drop` remove held rows too."""
        if held := sorted(filter(self.held.has, rows)):
            self.held.remove(held)
            self._shelve(held)

    def locate(self, seq: int) -> tuple[Row, Shelf] | None:
        return next(((row, shelf) for shelf in self.shelves if (row := shelf.rows.get(seq))), None)

    def place_of(self, seq: int) -> tuple[Row, Shelf]:
        """Like `locate`, for a row that is known to be here."""
        found = self.locate(seq)
        assert found is not None
        return found

    def clear(self) -> None:
        for shelf in self.shelves:
            shelf.discard_indexes()
            if rows := list(shelf.rows):
                self.remove(rows, shelf)
        self.keys.clear()
        texts = [*self.prepared, *(declared.text for declared in self.classes.values())]
        self.commons.memory.used -= self.commons.memory.cost_of_text(*texts)
        while self.prepared:
            self.commons.journal.delete(self.name, "index", self.prepared.popitem()[0])
        while self.classes:
            self.commons.journal.delete(self.name, "class", self.classes.popitem()[0])
        self.configure(None)

    def stir(self) -> None:
        """There may be more room now, or less to wait for."""
        if self.name in self.commons.awaited:
            self.shrunk = True
            self.commons.stirred[self] = None

    def _record(self, write: Callable[[str, Sequence[Row], bool], None], rows: Sequence[Row], urgent: bool) -> None:
        write(self.name, rows, urgent)

    def _shelve(self, rows: list[Row]) -> None:
        if self._noted:
            rows = [row for row in rows if row[4] is None or self._schedule(row, row[4])]
        if rows:
            self.visible.add(rows)
            if self.name in self.commons.awaited:
                self.appeared += rows
                self.commons.stirred[self] = None

    def _schedule(self, row: Row, notes: Metadata) -> bool:
        """Note a row's next deadline. Returns whether it is visible; if not, it has been put among the delayed."""
        now = self.commons.wall
        due, expires = notes.due or 0, notes.expires or inf
        visible = not due and now < expires  # a delay that has passed ends in `_ripen` too, which reports it
        when = min(expires, due or inf)
        if when < inf:
            self._deadlines.add((when, row[0]))
            if when < self.next_deadline:
                self._set_alarm(when)
        if not visible:
            self.delayed.add([row])
        return visible

    def _unschedule(self, rows: Sequence[Row]) -> None:
        for row in rows:
            if notes := row[4]:
                self._deadlines.discard((notes.expires or 0, row[0]))
                self._deadlines.discard((notes.due or 0, row[0]))

    def _set_alarm(self, when: float) -> None:
        self.commons.calendar.cancel(self._alarm)
        self.next_deadline = when
        self._alarm = self.commons.calendar.at(when, self._ring) if when < inf else None

    def _ring(self) -> None:
        if not self.sweep():
            self.commons.chores[self.sweep] = None

    def sweep(self) -> bool:
        """Act on a step's worth of the deadlines that have passed. Returns whether that was all of them."""
        for _ in range(STEP):
            when = self._deadlines[0][0] if self._deadlines else inf
            if when > self.commons.wall:
                self._set_alarm(when)
                return True
            self._ripen(*self.place_of(self._deadlines.pop(0)[1]))
        return False

    def _ripen(self, row: Row, shelf: Shelf) -> None:
        assert row[4] is not None
        if (row[4].expires or inf) <= self.commons.wall:
            self.remove([row], shelf, urgent=False)
            self._report("expire", [row])
            return
        ripe = (*row[:4], row[4]._replace(due=None))
        self.remove([row], shelf, urgent=False)
        self.insert([ripe], urgent=False)
        if not row[4].announced:
            self._report("out", [ripe])

    def _report(self, kind: str, rows: Sequence[Row]) -> None:
        if self.name in self.commons.watched:
            self.commons.news.append(News(self.name, kind, rows))

    def _disown(self, owner: str, seq: int) -> None:
        owned = self.commons.owned[owner]
        del owned[seq]
        if not owned:
            del self.commons.owned[owner]


class Pool(Space):
    """A space of the engine's own, whose rows are each recorded with the space that their first field names."""

    def scope_of(self, row: Row) -> str:
        return f"{row[1][0]}/{self.name}"

    def _record(self, write: Callable[[str, Sequence[Row], bool], None], rows: Sequence[Row], urgent: bool) -> None:
        for row in rows:
            write(self.scope_of(row), [row], urgent)


def shifted(notes: Metadata, seconds: float) -> Metadata:
    """Turns times that count from a moment into absolute ones, and back."""
    return notes._replace(
        expires=None if notes.expires is None else notes.expires + seconds,
        due=None if notes.due is None else notes.due + seconds,
    )
