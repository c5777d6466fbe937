"""Claims by key: of the rows with one key, only so many may be *in progress*, which is held or waiting out a backoff.

Each key has a queue of its visible rows, and only its *head* competes with other keys. Heads are filed by how far their
keys are over a limit of one, so a search looks at no key that is blocked, and at no row behind a head.
"""

from bisect import bisect_left, insort
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from heapq import heappop, heappush, merge
from itertools import chain, islice
from typing import Any, NamedTuple, TypeAlias, cast

from sortedcontainers import SortedList

from linda.match.guard.ranges import MISSING
from linda.match.query import Query, reach
from linda.match.row import Row
from linda.match.template.form import Path, Template
from linda.match.values.canonical import key
from linda.space import search
from linda.space.clock import Unready
from linda.space.indexes import Coverage, Index, Order
from linda.space.shelf import Shelf

_SHORT = 256  # entries that a plain list keeps in order more cheaply than a SortedList

Entry: TypeAlias = tuple[Any, int, Row, "_Queue | None"]
"""Rank, seq, row, and the queue that it is in."""


class Standing(NamedTuple):
    """How a row competes."""

    key: Hashable  # None if it has none, and so waits for no other row
    rank: Any  # the least goes first, and then the oldest
    lines: Sequence[Hashable]  # those in which a claim can find it
    limit: int = 1


class _Queue:
    __slots__ = ("entries", "filed", "in_progress")

    def __init__(self) -> None:
        self.entries: list[Entry] | SortedList[Entry] = []
        self.in_progress = 0
        self.filed: tuple[Entry, Sequence[Hashable], int] | None = None  # its head, with the lines and the level


class KeyedQueues:
    """Follows the rows of a space. `on_ready` is told of each line that gets a head whose key is under its limit."""

    def __init__(self, standing: Callable[[Row], Standing], on_ready: Callable[[Hashable], None] | None = None) -> None:
        self._standing, self._on_ready = standing, on_ready
        self._queues: dict[Hashable, _Queue] = {}
        self._heads: dict[Hashable, dict[int, SortedList[Entry]]] = {}  # by line and level

    def follow_visible(self, row: Row, added: bool) -> None:
        """Note that a row has become visible, or is no longer."""
        key, rank, lines, _ = self._standing(row)
        if key is None:
            (self._file if added else self._unfile)((rank, row[0], row, None), lines, 0)
            return
        queue = self._queues.get(key) or self._queues.setdefault(key, _Queue())
        entry, entries = (rank, row[0], row, queue), queue.entries
        if not added:
            del entries[bisect_left(entries, entry[:2]) if isinstance(entries, list) else entries.index(entry)]
        elif not isinstance(entries, list):
            entries.add(entry)
        elif len(entries) < _SHORT:
            insort(entries, entry)
        else:
            queue.entries = SortedList([*entries, entry])
        self._refile(key, queue)

    def follow_progress(self, row: Row, added: bool) -> None:
        """Note that a row is in progress, or is no longer."""
        if (key := self._standing(row).key) is not None:
            queue = self._queues.get(key) or self._queues.setdefault(key, _Queue())
            queue.in_progress += 1 if added else -1
            self._refile(key, queue)

    def first(self, lines: Iterable[Hashable]) -> Row | None:
        """The best row in any of these lines whose key is under that row's own limit."""
        heads = [levels[0][0] for levels in map(self._heads.get, lines) if levels and 0 in levels]
        return min(heads)[2] if heads else None

    def in_order(self, line: Hashable, at_once: int) -> Iterator[Row]:
        """The rows of a line whose keys have fewer than `at_once` in progress, best first."""
        levels = [heads for level, heads in self._heads.get(line, {}).items() if level < at_once]
        behind: list[tuple[Entry, Iterator[Entry]]] = []  # a heap: the next row of each key whose head was passed over
        for head in chain(levels[0] if len(levels) == 1 else merge(*levels), [None]):
            while behind and (head is None or behind[0][0] < head):
                entry, rest = heappop(behind)
                yield entry[2]
                _push_next(behind, rest)
            if head is not None:
                yield head[2]
                _push_next(behind, islice(head[3].entries if head[3] else (), 1, None))

    def _refile(self, key: Hashable, queue: _Queue) -> None:
        wanted = None
        if queue.entries:
            _, _, lines, limit = self._standing((head := queue.entries[0])[2])
            wanted = head, lines, max(queue.in_progress - limit + 1, 0)
        elif not queue.in_progress:
            del self._queues[key]
        if wanted != queue.filed:
            if queue.filed:
                self._unfile(*queue.filed)
            if wanted:
                self._file(*wanted)
            queue.filed = wanted

    def _file(self, entry: Entry, lines: Sequence[Hashable], level: int) -> None:
        for line in lines:
            levels = self._heads.setdefault(line, {})
            if level not in levels:
                levels[level] = SortedList()
            levels[level].add(entry)
            if self._on_ready and not level:
                self._on_ready(line)

    def _unfile(self, entry: Entry, lines: Sequence[Hashable], level: int) -> None:
        for line in lines:
            levels = self._heads[line]
            if len(levels[level]) > 1:
                levels[level].remove(entry)
            elif len(levels) > 1:
                del levels[level]
            else:
                del self._heads[line]


def _push_next(heap: list[tuple[Entry, Iterator[Entry]]], rest: Iterator[Entry]) -> None:
    if entry := next(rest, None):
        heappush(heap, (entry, rest))


class _Follower(Index):
    """One shelf's part of some keyed queues. It is filled, charged for and discarded as any index is."""

    cost = 8

    def __init__(self, coverage: Coverage, queues: KeyedQueues, follow: Callable[[Row, bool], None]) -> None:
        super().__init__(coverage)
        self.queues, self._follow = queues, follow

    def shed(self) -> bool:
        return True

    def add(self, row: Row) -> None:
        self._follow(row, True)

    def remove(self, row: Row) -> None:
        self._follow(row, False)


def find(shelves: Sequence[Shelf], query: Query, by: Path, at_once: int, order: Order | None) -> list[Row]:
    """The best match whose key has fewer than `at_once` rows in progress. The shelves are visible, held and delayed.

    The rows that count are those of the query's template, whatever its guard. This may raise `Unready`.
    """
    if not shelves[0].rows.size:
        return []
    template = query.template
    name = query.form.signature if query.form.simple else template.identity, by, order
    if not all(name in shelf.indexes for shelf in shelves):
        _begin(shelves, name, template, by, order)
    followers = [shelf.indexes.ready(name) for shelf in shelves]
    if not all(followers):
        raise Unready
    return search.first_among(shelves[0], cast(_Follower, followers[0]).queues.in_order(template.keys, at_once), query)


def _begin(shelves: Sequence[Shelf], name: Hashable, template: Template, by: Path, order: Order | None) -> None:
    """One index serves every value of a simple template's actuals: they make the line, and are part of the key."""
    positions, matches = template.form.positions, template.form.fits if template.form.simple else template.matches

    def standing(row: Row) -> Standing:
        line, value = tuple([key(row[1][at]) for at in positions]), reach(row[1], by)
        return Standing((line, value if value is MISSING else key(value)), order and order.rank(row[1]), [line])

    queues, coverage = KeyedQueues(standing), Coverage("a queue for each key", lambda row: matches(row[1]), ())
    backing_off = coverage._replace(admits=lambda row: bool(row[4] and row[4].announced) and matches(row[1]))
    follows = queues.follow_visible, queues.follow_progress, queues.follow_progress
    for shelf, covered, follow in zip(shelves, (coverage, coverage, backing_off), follows, strict=True):
        shelf.indexes.begin(name, _Follower(covered, queues, follow))
