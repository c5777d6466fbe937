"""Whether one query *covers* another: accepts every row that the other does.

The answer is yes only where that is certain, and only for queries with the same template. Equal queries cover each
other. A *box* is a query whose guard has nothing but equalities and ranges. It covers any query whose guard has each of
those bounds, or a narrower one: `price < 10` covers `price < 5 and size > 2`.
"""

import operator
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Hashable, Iterable, Iterator
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import chain, count
from typing import Any, Generic, TypeAlias, TypeVar

from linda.match.query import Query
from linda.match.template.form import Path

T = TypeVar("T")

_ORDERED = frozenset({int, float, Decimal, str, bytes, date, datetime, timedelta})
_EXACT = 2**53  # up to here a float holds every int, and prints as it
_IMPLIED = {  # by the symbols of two bounds: the test of their values under which the first implies the second
    ("==", "=="): operator.eq,
    **{(symbol, "<"): operator.le if symbol == "<" else operator.lt for symbol in ("<", "<=", "==")},
    **{(symbol, "<="): operator.le for symbol in ("<", "<=", "==")},
    **{(symbol, ">"): operator.ge if symbol == ">" else operator.gt for symbol in (">", ">=", "==")},
    **{(symbol, ">="): operator.ge for symbol in (">", ">=", "==")},
}

_FREE_MISSES = 8  # candidates that a search may try in vain before it spends credit
_EARNED_MISSES, _MOST_MISSES = 16, 20_000  # the credit that a new item earns, and the most that is kept

_Bound: TypeAlias = tuple[Path, str, Any]
_Corner: TypeAlias = tuple[tuple[str, str, Any], ...]
_Filed: TypeAlias = tuple[_Corner, int, T, "Region"]  # the int keeps equal corners apart
_CORNER = operator.itemgetter(0)


class Region:
    """What a query accepts, in a form that can be compared. Covering holds only within one `scope`."""

    __slots__ = ("bounds", "family", "identity", "is_box", "is_empty", "points")

    def __init__(self, query: Query, scope: Hashable = None) -> None:
        bounds, is_whole = query.bounds
        self.family, self.identity, self.is_empty = (scope, query.template.identity), (scope, query.identity), query.off
        self.bounds = [bound for bound in bounds if _is_comparable(bound)]
        self.is_box = is_whole and len(self.bounds) == len(bounds) and not query.off
        """Whether its guard asks nothing but `bounds`."""
        self.points = {path: value for path, symbol, value in self.bounds if symbol == "=="}

    def covers(self, other: "Region") -> bool:
        """Whether it surely accepts all that the other does."""
        if self.family != other.family:
            return False
        if other.is_empty or self.identity == other.identity:
            return True
        return self.is_box and all(any(_implies(narrow, wide) for narrow in other.bounds) for wide in self.bounds)


def _is_comparable(bound: _Bound) -> bool:
    """Whether a bound can be compared with others. A path through 1.0 or True cannot: Python takes it for 1."""
    path, symbol, value = bound
    if not all(type(step) in (int, str) for step in path):
        return False
    if type(value) is bool:
        return symbol == "=="
    return type(value) in _ORDERED and not (value.is_nan() if type(value) is Decimal else value != value)


def _implies(narrow: _Bound, wide: _Bound) -> bool:
    (path, symbol, value), (wide_path, wide_symbol, wide_value) = narrow, wide
    if path != wide_path or (stands := _IMPLIED.get((symbol, wide_symbol))) is None:
        return False
    kinds = {type(value), type(wide_value)}
    if len(kinds) > 1 and not (kinds == {int, float} and abs(value) < _EXACT > abs(wide_value)):
        return False
    if type(value) is datetime and (value.tzinfo is None) != (wide_value.tzinfo is None):
        return False
    return bool(stands(value, wide_value))


def _corner(region: Region, fixed: frozenset[Path]) -> _Corner:
    """A region's lower bounds on all but the fixed paths, in a form that sorts."""
    lows = (bound for bound in region.bounds if bound[1] in (">", ">=", "==") and bound[0] not in fixed)
    return tuple(sorted((repr(path), _scale(value), value) for path, _, value in lows))


def _scale(value: Any) -> str:
    """A name that is the same for values which can be compared with each other."""
    if type(value) is datetime:
        return "naive" if value.tzinfo is None else "aware"
    return "float" if type(value) is int else type(value).__name__


class RegionIndex(Generic[T]):
    """Items that each have a region. A search passes over those of other templates and those with other equalities.

    The rest are sorted by their lower bounds, and a search begins at the nearest. Among ranges of one value that do not
    cover each other, that is where its answers are. Beyond them it goes on only while the index has *credit*, which
    each new item earns and each miss spends. So the cost of n items grows as n does, and a large index may miss some.
    """

    def __init__(self) -> None:
        self._by_identity: dict[Hashable, dict[T, _Filed[T]]] = {}
        # By family; then by whether they are boxes, and which paths have an equality; then by the values there.
        self._shelves: dict[Hashable, dict[tuple[bool, frozenset[Path]], dict[Hashable, list[_Filed[T]]]]] = {}
        self._credit, self._serials = _MOST_MISSES, count()

    def add(self, item: T, region: Region) -> None:
        """Add an item, unless it is there."""
        if item not in (same := self._by_identity.setdefault(region.identity, {})):
            paths = frozenset(region.points)
            shelf = self._shelves.setdefault(region.family, {}).setdefault((region.is_box, paths), {})
            same[item] = _corner(region, paths), next(self._serials), item, region
            insort(shelf.setdefault(frozenset(region.points.items()), []), same[item])
            self._credit = min(self._credit + _EARNED_MISSES, _MOST_MISSES)

    def discard(self, item: T, region: Region) -> None:
        """Remove an item, if it is there."""
        if filed := self._by_identity.get(region.identity, {}).get(item):
            _remove(self._by_identity, region.identity, item)
            kind, values = (region.is_box, frozenset(region.points)), frozenset(region.points.items())
            row = self._shelves[region.family][kind][values]
            del row[bisect_left(row, filed[:2])]
            if not row:
                _remove(self._shelves, region.family, kind, values)

    def covering(self, region: Region) -> Iterator[T]:
        """The items whose regions cover this one."""
        yield from self._by_identity.get(region.identity, ())
        for (are_boxes, paths), shelf in self._shelves.get(region.family, {}).items():
            if region.is_empty:
                yield from (filed[2] for row in shelf.values() for filed in row)
            elif are_boxes and paths <= region.points.keys():
                row = shelf.get(frozenset((path, region.points[path]) for path in paths), [])
                at = bisect_right(row, _corner(region, paths), key=_CORNER)
                rest = map(row.__getitem__, chain(range(at - 1, 0, -1), range(max(at, 1), len(row))))
                # The first item may have no lower bound, and so is tried first.
                yield from self._search(chain(row[:1], rest), lambda own: own.covers(region))

    def covered_by(self, region: Region) -> Iterator[T]:
        """The items whose regions this one covers, if it is a box."""
        for (_, paths), shelf in self._shelves.get(region.family, {}).items() if region.is_box else ():
            if paths > region.points.keys():
                yield from self._search(chain.from_iterable(shelf.values()), region.covers)
            elif paths == region.points.keys() and (row := shelf.get(frozenset(region.points.items()))):
                at = bisect_left(row, _corner(region, paths), key=_CORNER)
                order = chain(range(at, len(row)), range(at - 1, -1, -1))
                yield from self._search(map(row.__getitem__, order), region.covers)

    def _search(self, candidates: Iterable[_Filed[T]], fits: Callable[[Region], bool]) -> Iterator[T]:
        free = _FREE_MISSES
        for _, _, item, region in candidates:
            if fits(region):
                free += 1
                yield item
            elif free:
                free -= 1
            elif self._credit:
                self._credit -= 1
            else:
                return


def _remove(nested: dict[Any, Any], key: Hashable, *deeper: Hashable) -> None:
    """Remove an entry from dicts within dicts, and those that it leaves empty."""
    if deeper:
        _remove(nested[key], *deeper)
    if not (deeper and nested[key]):
        del nested[key]
