"""Rows in one state (visible, held or delayed), and the indexes that follow them."""

import gc
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from math import inf

from linda.match.row import Row
from linda.space.commons import STEP, Commons, Unready
from linda.space.indexes import Coverage, HashIndex, Index, Order, SortedIndex
from linda.space.rows import Rows
from linda.space.timers import Timer

_ENTRY_BYTES = 100
_VAST = 25  # steps' worth of rows
_IDLE_INDEX = 300.0  # seconds; an index costs a little on every write, and much to rebuild
_IDLE_VIEW = 10.0  # a view runs its guard on every write, and most serve one search only


class Shelf:
    __slots__ = ("_by_label", "_commons", "_tidying", "indexes", "rows", "views")

    def __init__(self, commons: Commons) -> None:
        self._commons = commons
        self.rows = Rows()
        self.indexes: dict[Hashable, Index] = {}
        self.views = 0
        self._by_label: dict[str | None, list[Index]] = {}
        self._tidying: Timer | None = None

    def add(self, rows: Sequence[Row]) -> None:
        """Add rows, which are given oldest first."""
        self.rows.add(rows)
        if self.indexes and not self._starts_over(len(rows)):
            for index, row in self._entries(rows):
                index.add(row)
                self._count(index, 1)

    def remove(self, rows: Sequence[Row]) -> None:
        self.rows.remove(rows)
        if self.indexes and not self._starts_over(len(rows)):
            for index, row in self._entries(rows):
                index.remove(row)
                self._count(index, -1)

    def has(self, row: Row) -> bool:
        return self.rows.get(row[0]) is row

    def ready(self, name: Hashable) -> Index | None:
        index = self.indexes.get(name)
        if index is None or index.filled_to != inf:
            return None
        index.used = self._commons.now
        return index

    def build(self, name: Hashable, coverage: Coverage, order: Order | None = None) -> Index:
        """The index of that name, made now if the shelf is small, and otherwise by a chore while the caller waits."""
        if name not in self.indexes:
            self._make_way()
            index = self.indexes[name] = SortedIndex(coverage, order) if order else HashIndex(coverage)
            self._by_label.setdefault(coverage.label, []).append(index)
            self.views += coverage.query is not None
            if not self._fill(name, index):
                index.slow = True
                self._commons.chores[partial(self._fill, name, index)] = None
            self._tidy_later()
        if (found := self.ready(name)) is None:
            raise Unready
        return found

    def discard_indexes(self) -> None:
        for name in list(self.indexes):
            self._discard(name)
        self._commons.timers.cancel(self._tidying)
        self._tidying = None

    def _starts_over(self, changed: int) -> bool:
        """Following a vast change would stall everyone, so the indexes are filled again, in steps."""
        if changed <= _VAST * STEP:
            return False
        for name, index in self.indexes.items():
            index.clear()
            self._count(index, -index.size)
            if index.ready:
                self._commons.chores[partial(self._fill, name, index)] = None
            index.filled_to, index.slow = 0, True
        return True

    def _entries(self, rows: Sequence[Row]) -> Iterator[tuple[Index, Row]]:
        unlabelled = self._by_label.get(None, [])
        for row in rows:
            label = row[1][0]
            labelled = self._by_label.get(label) if type(label) is str else None
            for index in labelled + unlabelled if labelled else unlabelled:
                if row[0] <= index.filled_to and index.admits(row):
                    yield index, row

    def _count(self, index: Index, entries: int) -> None:
        index.size += entries
        self._commons.memory.used += entries * _ENTRY_BYTES

    def _fill(self, name: Hashable, index: Index) -> bool:
        if self.indexes.get(name) is not index:
            return True
        label, query = index.coverage.label, index.coverage.query
        budget = STEP + (query.work if query else 0)
        for row in self.rows.after(int(index.filled_to)):
            first = row[1][0]
            if (label is None or (type(first) is str and first == label)) and index.admits(row):
                index.add(row)
                self._count(index, 1)
                budget -= index.cost
            else:
                budget -= 1
            if budget <= (query.work if query else 0):
                if not index.filled_to and self.rows.size > _VAST * STEP:
                    gc.collect(1)  # ages the index while it is small; else a young collection would visit all of it
                index.filled_to = row[0]
                return False
        index.filled_to = inf
        return True

    def _make_way(self) -> None:
        """A request that lost one slow index while it waited for the next would never end, so those in use stay."""
        surplus = len(self.indexes) + 1 - self._commons.limits.indexes
        if surplus > 0:
            now = self._commons.now
            spare = [name for name, index in self.indexes.items() if not (index.slow and index.used >= now)]
            for name in sorted(spare, key=lambda name: self.indexes[name].used)[:surplus]:
                self._discard(name)

    def _tidy_later(self) -> None:
        if self._tidying is None and not all(index.pinned for index in self.indexes.values()):
            self._tidying = self._commons.timers.at(self._commons.now + _IDLE_VIEW, self._tidy)

    def _tidy(self) -> None:
        now = self._commons.now
        filling = not all(index.ready for index in self.indexes.values())  # its request may need the others too
        for name, index in list(self.indexes.items()):
            if index.ready and index.used == inf:
                index.used = now  # whoever wanted it has left
            elif not (filling or index.pinned) and now - index.used >= (
                _IDLE_VIEW if index.coverage.query else _IDLE_INDEX
            ):
                self._discard(name)
        self._tidying = None
        self._tidy_later()

    def _discard(self, name: Hashable) -> None:
        index = self.indexes.pop(name)
        if index.size > _VAST * STEP:  # freeing it all at once would stall everyone
            self._commons.chores[index.shed] = None
        self._count(index, -index.size)
        self.views -= index.coverage.query is not None
        siblings = self._by_label[index.coverage.label]
        siblings.remove(index)
        if not siblings:
            del self._by_label[index.coverage.label]
