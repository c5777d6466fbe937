"""Indexes: their two shapes, and how each is built, kept current and discarded.

The shapes are groups of rows by age, and groups of rows by the value of a field.

An index covers the rows that it `admits`, and files each under a group. It is filled oldest first, in steps, and is
kept current for the rows up to `filled_to` meanwhile, so no change made during the filling is missed.
"""

import gc
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from math import inf, isqrt
from typing import Any, NamedTuple

from sortedcontainers import SortedList

from linda.match.query import Query, reach
from linda.match.row import Fields, Row
from linda.match.template.form import Path
from linda.match.values.canonical import key
from linda.match.values.order import descending, ordinal
from linda.space.clock import STEP, Timer, Unready
from linda.space.context import Context
from linda.space.memory import INDEX_ENTRY
from linda.space.rows import Rows

_SLOTS = 4093  # a prime, so that keys with a common stride still spread; it makes 64 shards
_VAST = 25  # steps' worth of rows
_IDLE_INDEX = 300.0  # seconds; an index costs a little on every write, and much to rebuild
_IDLE_VIEW = 10.0  # a view runs its guard on every write, and most serve one search only


class Order(NamedTuple):
    """The field by which a sorted index ranks its rows."""

    path: Path
    descending: bool = False

    def rank(self, fields: Fields) -> tuple[int, Any]:
        """A key that sorts a tuple into this order."""
        rank = ordinal(reach(fields, self.path))
        return descending(rank) if self.descending else rank


class Coverage(NamedTuple):
    """Which rows an index has, and how it groups them."""

    description: str
    label: str | None  # if not None, only rows that start with it are put to `admits`
    admits: Callable[[Row], bool]
    positions: tuple[int, ...]  # the fields that make a row's group
    query: Query | None = None  # for a view: the one query whose matches these are


class Index:
    """What both shapes of index have."""

    cost = 1  # of filing a row, as a share of a step

    def __init__(self, coverage: Coverage) -> None:
        self.coverage = coverage
        self.admits = coverage.admits
        self.size = 0
        self.pinned = False  # kept though it is idle
        self.filled_to: float = 0
        self.slow = False  # filling it took more than one step
        self.used = inf  # when it last served a search; one that has yet to is never discarded
        self._group = _grouper(coverage.positions)

    @property
    def ready(self) -> bool:
        """Whether it has been filled."""
        return self.filled_to == inf

    def clear(self) -> None:
        """Remove every entry."""
        raise NotImplementedError

    def shed(self) -> bool:
        """Free a step's worth of a discarded index. Says whether that was the last."""
        raise NotImplementedError

    def add(self, row: Row) -> None:
        """Enter a row that it admits."""
        raise NotImplementedError

    def remove(self, row: Row) -> None:
        """Remove a row that it has."""
        raise NotImplementedError


class _Shard(dict[Hashable, Row | Rows]):
    """Some of a hash index's groups. Most keys are unique, so a lone row stands bare.

    It is a subclass because the garbage collector untracks a plain dict of old rows, and then takes it for young again.
    """

    __slots__ = ()


class HashIndex(Index):
    """Groups of rows by age. They are in shards, since a dict grows by copying itself whole, which would stall."""

    def __init__(self, coverage: Coverage) -> None:
        super().__init__(coverage)
        self._shards = [_Shard() for _ in range(isqrt(_SLOTS) + 1)]

    def rows(self, group: Hashable) -> Rows:
        """A group's rows."""
        found = self._shard(group).get(group)
        return found if isinstance(found, Rows) else Rows([found] if found else [])

    def clear(self) -> None:
        for shard in self._shards:
            shard.clear()

    def shed(self) -> bool:
        max(self._shards, key=len).clear()
        return not any(self._shards)

    def add(self, row: Row) -> None:
        group = self._group(row[1])
        shard = self._shard(group)
        found = shard.setdefault(group, row)
        if isinstance(found, Rows):
            found.add([row])
        elif found is not row:
            shard[group] = Rows(sorted([found, row]))

    def remove(self, row: Row) -> None:
        group = self._group(row[1])
        shard = self._shard(group)
        found = shard[group]
        if isinstance(found, Rows) and found.size > 1:
            found.remove([row])
        else:
            del shard[group]

    def _shard(self, group: Hashable) -> _Shard:
        """The root makes the shards unequal. Equal ones would all grow in the same step."""
        return self._shards[isqrt(hash(group) % _SLOTS)]


class SortedIndex(Index):
    """Groups of rows by the value of a field. Groups differ only by hash, so what it yields must still be matched."""

    cost = 4

    def __init__(self, coverage: Coverage, order: Order) -> None:
        super().__init__(coverage)
        self._order = order
        self._entries: SortedList[Any] = SortedList()

    def rows(self, group: Hashable, low: tuple[Any, ...] = (), high: tuple[Any, ...] = (inf,)) -> Iterator[Row]:
        """A group's rows by rank, then by age, between two ranks inclusive."""
        first, newest = hash(group), (inf,) * (len(high) - 1)  # the edge of a family has no value, and so no age
        return (entry[-1] for entry in self._entries.irange((first, *low), (first, *high, *newest)))

    def clear(self) -> None:
        self._entries.clear()

    def shed(self) -> bool:
        for _ in range(min(STEP, len(self._entries))):
            self._entries.pop()
        return not self._entries

    def add(self, row: Row) -> None:
        self._entries.add(self._entry(row))

    def remove(self, row: Row) -> None:
        self._entries.remove(self._entry(row))

    def _entry(self, row: Row) -> tuple[Any, ...]:
        """Flat, since a search among a million entries spends its time following pointers."""
        return hash(self._group(row[1])), *self._order.rank(row[1]), row[0], row


def group_of(keys: tuple[Hashable, ...]) -> Hashable:
    """The group of the rows with these keys. A lone key stands bare, which saves a tuple for each row."""
    return keys[0] if len(keys) == 1 else keys


def _grouper(positions: tuple[int, ...]) -> Callable[[Fields], Hashable]:
    if len(positions) == 1:
        (only,) = positions
        return lambda fields: key(fields[only])
    return lambda fields: tuple([key(fields[at]) for at in positions])


class Indexes(dict[Hashable, Index]):
    """The indexes of one shelf, by name."""

    __slots__ = ("_by_label", "_clock", "_context", "_rows", "_tidying", "views")

    def __init__(self, rows: Rows, context: Context) -> None:
        self._rows, self._context, self._clock = rows, context, context.clock
        self.views = 0
        self._by_label: dict[str | None, list[Index]] = {}
        self._tidying: Timer | None = None

    def follow(self, rows: Sequence[Row], added: bool) -> None:
        """Enter rows that were added to the shelf, or strike out those that were removed."""
        if not self._starts_over(len(rows)):
            for index, row in self._entries(rows):
                index.add(row) if added else index.remove(row)
                self._count(index, 1 if added else -1)

    def ready(self, name: Hashable) -> Index | None:
        """The index of that name, if it exists and is filled."""
        index = self.get(name)
        if index is None or index.filled_to != inf:
            return None
        index.used = self._clock.now
        return index

    def build(self, name: Hashable, coverage: Coverage, order: Order | None = None) -> Index:
        """The index of that name, made now if the shelf is small, and otherwise by a task while the caller waits."""
        if name not in self:
            self._make_way()
            index = self[name] = SortedIndex(coverage, order) if order else HashIndex(coverage)
            self._by_label.setdefault(coverage.label, []).append(index)
            self.views += coverage.query is not None
            if not self._fill(name, index):
                index.slow = True
                self._clock.tasks[partial(self._fill, name, index)] = None
            self._tidy_later()
        if (found := self.ready(name)) is None:
            raise Unready
        return found

    def discard_all(self) -> None:
        """Discard every index."""
        for name in list(self):
            self._discard(name)
        self._clock.timers.cancel(self._tidying)
        self._tidying = None

    def _starts_over(self, changed: int) -> bool:
        """Following a vast change would stall everyone, so the indexes are filled again, in steps."""
        if changed <= _VAST * STEP:
            return False
        for name, index in self.items():
            index.clear()
            self._count(index, -index.size)
            if index.ready:
                self._clock.tasks[partial(self._fill, name, index)] = None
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
        self._context.memory.add(index, entries * INDEX_ENTRY)

    def _fill(self, name: Hashable, index: Index) -> bool:
        if self.get(name) is not index:
            return True
        label, query = index.coverage.label, index.coverage.query
        budget = STEP + (query.work if query else 0)
        for row in self._rows.after(int(index.filled_to)):
            first = row[1][0]
            if (label is None or (type(first) is str and first == label)) and index.admits(row):
                index.add(row)
                self._count(index, 1)
                budget -= index.cost
            else:
                budget -= 1
            if budget <= (query.work if query else 0):
                if not index.filled_to and self._rows.size > _VAST * STEP:
                    gc.collect(1)  # ages the index while it is small; else a young collection would visit all of it
                index.filled_to = row[0]
                return False
        index.filled_to = inf
        return True

    def _make_way(self) -> None:
        """A request that lost one slow index while it waited for the next would never end, so those in use stay."""
        surplus = len(self) + 1 - self._context.limits.indexes
        if surplus > 0:
            now = self._clock.now
            spare = [name for name, index in self.items() if not (index.slow and index.used >= now)]
            for name in sorted(spare, key=lambda name: self[name].used)[:surplus]:
                self._discard(name)

    def _tidy_later(self) -> None:
        if self._tidying is None and not all(index.pinned for index in self.values()):
            self._tidying = self._clock.timers.at(self._clock.now + _IDLE_VIEW, self._tidy)

    def _tidy(self) -> None:
        now = self._clock.now
        filling = not all(index.ready for index in self.values())  # its request may need the others too
        for name, index in list(self.items()):
            if index.ready and index.used == inf:
                index.used = now  # whoever wanted it has left
            elif not (filling or index.pinned) and now - index.used >= (
                _IDLE_VIEW if index.coverage.query else _IDLE_INDEX
            ):
                self._discard(name)
        self._tidying = None
        self._tidy_later()

    def _discard(self, name: Hashable) -> None:
        index = self.pop(name)
        if index.size > _VAST * STEP:  # freeing it all at once would stall everyone
            self._clock.tasks[index.shed] = None
        self._count(index, -index.size)
        self.views -= index.coverage.query is not None
        siblings = self._by_label[index.coverage.label]
        siblings.remove(index)
        if not siblings:
            del self._by_label[index.coverage.label]
