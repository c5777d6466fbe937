"""The two shapes of index: groups of rows by age, and groups of rows by the value of a field.

An index covers the rows that it `admits`, and files each under a group. It is filled oldest first, in steps, and is
kept current for the rows up to `filled_to` meanwhile, so no change made during the filling is missed.
"""

from collections.abc import Callable, Hashable, Iterator
from math import inf, isqrt
from typing import Any, NamedTuple

from sortedcontainers import SortedList

from linda.match.query import Query, reach
from linda.match.row import Fields, Row
from linda.match.template.form import Path
from linda.match.values.canonical import key
from linda.match.values.order import descending, ordinal
from linda.space.commons import STEP
from linda.space.rows import Rows

_SLOTS = 4093  # a prime, so that keys with a common stride still spread; it makes 64 shards


class Order(NamedTuple):
    path: Path
    descending: bool = False

    def rank(self, fields: Fields) -> tuple[int, Any]:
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
        return self.filled_to == inf

    def clear(self) -> None:
        raise NotImplementedError

    def shed(self) -> bool:
        """Free a step's worth of a discarded index. Says whether that was the last."""
        raise NotImplementedError

    def add(self, row: Row) -> None:
        raise NotImplementedError

    def remove(self, row: Row) -> None:
        raise NotImplementedError


class _Shard(dict[Hashable, Row | Rows]):
    """Most keys are unique, and a lone row needs no container.

    The garbage collector loses sight of a plain dict of old rows, and takes it for young again at the next write.
    """

    __slots__ = ()


class HashIndex(Index):
    """A dict grows by copying itself whole, which stalls everyone at a million keys. So the groups are in shards."""

    def __init__(self, coverage: Coverage) -> None:
        super().__init__(coverage)
        self._shards = [_Shard() for _ in range(isqrt(_SLOTS) + 1)]

    def rows(self, group: Hashable) -> Rows:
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
    """Groups are told apart by hash alone, since keys have no order. So what it yields must still be matched."""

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
