"""Indexes: their two shapes, and how each is built, kept current and discarded.

The shapes are groups of rows by age, and groups of rows by the value of a field.

An index covers the rows that it `admits`, and files each under a group. It is filled oldest first, in steps, and is
kept current for the rows up to `filled_to` meanwhile, so no change made during the filling is missed.

An index that is discarded lets go of its groups and blocks but does not change them, so a paused scan can go on.
"""

import gc
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from heapq import heapify, heappop, heappush
from itertools import chain, count
from math import inf, isqrt
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple, TypeAlias

from linda import effort
from linda.match.query import Query, Range, reach
from linda.match.row import Fields, Row
from linda.match.template.form import Path
from linda.match.values.canonical import key
from linda.match.values.order import descending, ordinal
from linda.space.clock import STEP, Timer, Unready
from linda.space.context import Context
from linda.space.memory import INDEX_ENTRY
from linda.space.rows import Rows

_SLOTS = 4093  # a prime, so that keys with a common stride still spread; it makes 64 shards
_BLOCK = 192  # entries of a sorted index; a block of twice as many is halved
_ACCOUNTS = 32  # missing indexes whose cost is remembered; a search that recurs less often than that earns none
_VAST = 25  # steps' worth of rows
_IDLE_INDEX = 300.0  # seconds; an index costs a little on every write, and much to rebuild
_IDLE_VIEW = 10.0  # a view runs its guard on every write, and most serve one search only

_SEQ, _ROW, _OLDEST = itemgetter(0), itemgetter(-1), attrgetter("oldest")

Keys: TypeAlias = tuple[Hashable, ...]
"""The keys of the fields that make a group."""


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
        self._keys = _keyer(coverage.positions)

    @property
    def ready(self) -> bool:
        """Whether it has been filled."""
        return self.filled_to == inf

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
    """Groups of rows by age. They are in shards, since a dict grows by copying itself whole, which would stall.

    Most groups differ only in their last key. For those it stands bare, which saves a tuple for each row.
    """

    def __init__(self, coverage: Coverage, usual: Keys = ()) -> None:
        super().__init__(coverage)
        self._usual = usual[:-1] if coverage.positions else None
        self._shards = [_Shard() for _ in range(isqrt(_SLOTS) + 1)]

    def rows(self, keys: Keys) -> Rows:
        """A group's rows."""
        shard, group = self._place(keys)
        found = shard.get(group)
        return found if isinstance(found, Rows) else Rows([found] if found else [])

    def oldest(self, keys: Keys) -> list[Row]:
        """A group's first row, if it has any."""
        shard, group = self._place(keys)
        found = shard.get(group)
        return [] if found is None else [found.oldest() if isinstance(found, Rows) else found]

    def shed(self) -> bool:
        max(self._shards, key=len).clear()
        return not any(self._shards)

    def add(self, row: Row) -> None:
        shard, group = self._place(self._keys(row[1]))
        found = shard.setdefault(group, row)
        if isinstance(found, Rows):
            found.add([row])
        elif found is not row:
            shard[group] = Rows(sorted([found, row]))

    def remove(self, row: Row) -> None:
        shard, group = self._place(self._keys(row[1]))
        found = shard[group]
        if isinstance(found, Rows) and found.size > 1:
            found.remove([row])
        else:
            del shard[group]

    def _place(self, keys: Keys) -> tuple[_Shard, Hashable]:
        """A group's shard, and its key there. The square root makes shards unequal, so they do not all grow at once."""
        group = keys[-1] if keys[:-1] == self._usual else keys
        return self._shards[isqrt(hash(group) % _SLOTS)], group


class _Block(list[tuple[Any, ...]]):
    """A run of a sorted index's entries. None is older than the seq `oldest`, though that row may have left."""

    __slots__ = ("oldest",)

    def __init__(self, entries: list[tuple[Any, ...]]) -> None:
        super().__init__(entries)
        self.oldest: int = min(map(_ROW, entries))[0]


class SortedIndex(Index):
    """Groups of rows by the value of a field. Groups differ only by hash, so what it yields must still be matched.

    It is in blocks that know their age, so the oldest rows of a range are found without visiting the others.
    """

    cost = 4

    def __init__(self, coverage: Coverage, order: Order) -> None:
        super().__init__(coverage)
        self._order = order
        self._blocks: list[_Block] = []  # none is empty
        self._cuts: list[tuple[Any, ...]] = []  # between the blocks: the least entry that belongs in the later one

    def by_rank(self, keys: Keys) -> Iterator[Row]:
        """A group's rows by rank, then by age."""
        low, high = (hash(keys),), (hash(keys), inf)
        runs = (_between(block, low, high) for block in self._spanning(low, high))
        return map(_ROW, chain.from_iterable(runs))

    def by_age(self, keys: Keys, span: Range, after: int) -> Iterator[Row]:
        """A group's rows that are in a range and newer than a seq, oldest first."""
        low, high = _ends(keys, span)
        blocks = self._spanning(low, high)
        heap = list(zip(map(_OLDEST, blocks), count()))
        heapify(heap)
        opened: dict[int, list[Row]] = {}  # by block: the rows that it has yet to give, newest first
        while heap:
            at = heappop(heap)[1]
            if rows := opened.get(at):
                yield rows.pop()
            else:
                block = blocks[at]
                rows = sorted(map(_ROW, _between(block, low, high)), key=_SEQ)
                if len(rows) == len(block):
                    block.oldest = rows[0][0]
                rows = opened[at] = rows[bisect_right(rows, after, key=_SEQ) :][::-1]
                effort.spend(len(block) // 4)
            if rows:
                heappush(heap, (rows[-1][0], at))

    def breadth(self, keys: Keys, span: Range) -> int:
        """A measure of how many of a group's rows are in a range."""
        return len(self._spanning(*_ends(keys, span)))

    def shed(self) -> bool:
        del self._blocks[-1 - STEP // (2 * _BLOCK) :]
        del self._cuts[max(len(self._blocks) - 1, 0) :]
        return not self._blocks

    def add(self, row: Row) -> None:
        entry = self._entry(row)
        if not self._blocks:
            self._blocks.append(_Block([entry]))
            return
        at = bisect_right(self._cuts, entry)
        block = self._blocks[at]
        insort(block, entry)
        if row[0] < block.oldest:
            block.oldest = row[0]
        if len(block) >= 2 * _BLOCK:
            self._blocks[at : at + 1] = _Block(block[:_BLOCK]), _Block(block[_BLOCK:])
            self._cuts.insert(at, block[_BLOCK][:-1])

    def remove(self, row: Row) -> None:
        entry = self._entry(row)
        at = bisect_right(self._cuts, entry)
        block = self._blocks[at]
        del block[bisect_left(block, entry[:-1])]
        if not block:
            del self._blocks[at]
            if self._cuts:
                del self._cuts[max(at - 1, 0)]

    def _spanning(self, low: tuple[Any, ...], high: tuple[Any, ...]) -> list[_Block]:
        return self._blocks[bisect_right(self._cuts, low) : bisect_right(self._cuts, high) + 1]

    def _entry(self, row: Row) -> tuple[Any, ...]:
        """A row's entry. It is one flat tuple, since a search among a million spends its time following pointers."""
        return hash(self._keys(row[1])), *self._order.rank(row[1]), row[0], row


def _ends(keys: Keys, span: Range) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    newest = (inf,) * (len(span.high) - 1)  # the edge of a family has no value, and so no age
    return (hash(keys), *span.low), (hash(keys), *span.high, *newest)


def _between(block: _Block, low: tuple[Any, ...], high: tuple[Any, ...]) -> list[tuple[Any, ...]]:
    return block[bisect_left(block, low) : bisect_right(block, high)]


def _keyer(positions: tuple[int, ...]) -> Callable[[Fields], Keys]:
    if len(positions) < 2:
        return (lambda fields: (key(fields[positions[0]]),)) if positions else lambda fields: ()
    pick = itemgetter(*positions)
    return lambda fields: (*map(key, pick(fields)),)


class Indexes(dict[Hashable, Index]):
    """The indexes of one shelf, by name."""

    __slots__ = ("_clock", "_context", "_missed", "_rows", "_tidying", "views")

    def __init__(self, rows: Rows, context: Context) -> None:
        self._rows, self._context, self._clock = rows, context, context.clock
        self.views = 0
        self._missed: dict[int, int] = {}  # by the hash of a name: the effort of doing without it, latest last
        self._tidying: Timer | None = None

    def follow(self, rows: Sequence[Row], added: bool) -> None:
        """Enter rows that were added to the shelf, or strike out those that were removed."""
        for index in self.values():
            change, entries = index.add if added else index.remove, 0
            for row in rows:
                if row[0] <= index.filled_to and index.admits(row):
                    change(row)
                    entries += 1
            if entries:
                self._count(index, entries if added else -entries)

    @property
    def full(self) -> bool:
        """Whether a new index would push out another."""
        return len(self) >= self._context.limits.indexes

    def miss(self, name: Hashable, units: int) -> None:
        """Note the effort that a search spent for want of an index."""
        account = hash(name)
        self._missed[account] = self._missed.pop(account, 0) + units
        if len(self._missed) > _ACCOUNTS:
            del self._missed[next(iter(self._missed))]

    def pays(self, name: Hashable) -> bool:
        """Whether doing without an index has lately cost as much as a pass over the shelf, or it is begun already."""
        return name in self or self._missed.get(hash(name), 0) >= self._rows.size

    def ready(self, name: Hashable) -> Index | None:
        """The index of that name, if it exists and is filled."""
        index = self.get(name)
        if index is None or index.filled_to != inf:
            return None
        index.used = self._clock.now
        return index

    def build(self, name: Hashable, coverage: Coverage, order: Order | None = None, usual: Keys = ()) -> Index:
        """The index of that name, made now if the shelf is small, and otherwise by a task while the caller waits."""
        if name not in self:
            self.begin(name, SortedIndex(coverage, order) if order else HashIndex(coverage, usual))
        if (found := self.ready(name)) is None:
            raise Unready
        return found

    def begin(self, name: Hashable, index: Index) -> None:
        """Add an empty index, in place of any of that name, and start to fill it."""
        if name in self:
            self._discard(name)
        self._make_way()
        self[name] = index
        self._missed.pop(hash(name), None)
        self.views += index.coverage.query is not None
        self._context.steps.left -= min(self._rows.size * index.cost, STEP)
        if not self._fill(name, index):
            index.slow = True
            self._clock.tasks[partial(self._fill, name, index)] = None
        self._tidy_later()

    def discard_all(self) -> None:
        """Discard every index."""
        for name in list(self):
            self._discard(name)
        self._clock.timers.cancel(self._tidying)
        self._tidying = None

    def _count(self, index: Index, entries: int) -> None:
        index.size += entries
        if self._context.memory.limit is not None:
            self._context.memory.add(index, entries * INDEX_ENTRY)

    def _fill(self, name: Hashable, index: Index) -> bool:
        """Enter a step's worth of rows. Returns whether nothing is left to do."""
        if self.get(name) is not index:
            return True
        query = index.coverage.query
        budget = STEP + (query.work if query else 0)
        for row in self._rows.after(int(index.filled_to)):
            if index.admits(row):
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
        """Discard the least recently used indexes, to make room for one more.

        A slow one that is in use stays: a request that lost it while waiting for its next index would never end.
        """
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
        """Discard the indexes that have been idle for long."""
        now = self._clock.now
        filling = not all(index.ready for index in self.values())  # its request may need the others too
        for name, index in list(self.items()):
            if index.ready and index.used == inf:
                index.used = now  # whoever wanted it has left
            elif not (filling or index.pinned) and now - index.used >= (
                _IDLE_VIEW if index.coverage.query else _IDLE_INDEX
            ):
                self._discard(name)
        self._missed.clear()
        self._tidying = None
        self._tidy_later()

    def _discard(self, name: Hashable) -> None:
        index = self.pop(name)
        if index.size > _VAST * STEP:  # freeing it all at once would stall everyone
            self._clock.tasks[index.shed] = None
        self._count(index, -index.size)
        self.views -= index.coverage.query is not None
