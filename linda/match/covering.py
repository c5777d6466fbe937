"""Whether one query *covers* another: accepts every row that the other does.

That is decided only where it is sure. The templates must be the same. Then a query covers itself, and one whose guard
is nothing but equalities and ranges covers any whose guard has them all, and none wider.
"""

import operator
from collections.abc import Hashable, Iterator
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any, Generic, TypeAlias, TypeVar

from linda.match.query import Query
from linda.match.template.form import Path

T = TypeVar("T")

_ORDERED = frozenset({int, float, Decimal, str, bytes, date, datetime, timedelta})
_EXACT = 2**53  # up to here a float holds every int, and prints as it
_IMPLIED = {  # by a narrow bound's symbol and a wide one's: how the first's value must stand to the second's
    ("==", "=="): operator.eq,
    **{(symbol, "<"): operator.le if symbol == "<" else operator.lt for symbol in ("<", "<=", "==")},
    **{(symbol, "<="): operator.le for symbol in ("<", "<=", "==")},
    **{(symbol, ">"): operator.ge if symbol == ">" else operator.gt for symbol in (">", ">=", "==")},
    **{(symbol, ">="): operator.ge for symbol in (">", ">=", "==")},
}

_Bound: TypeAlias = tuple[Path, str, Any]


class Region:
    """What a query accepts, in a form that can be compared. Only regions of one `scope` are."""

    __slots__ = ("bounds", "family", "identity", "is_box", "is_empty", "points")

    def __init__(self, query: Query, scope: Hashable = None) -> None:
        bounds, is_whole = query.bounds
        self.family, self.identity, self.is_empty = (scope, query.template.identity), (scope, query.identity), query.off
        self.bounds = [bound for bound in bounds if _is_comparable(bound)]
        self.is_box = is_whole and len(self.bounds) == len(bounds) and not query.off
        """Its bounds are all that it asks."""
        self.points = {path: value for path, symbol, value in self.bounds if symbol == "=="}

    def covers(self, other: "Region") -> bool:
        """Whether it surely accepts all that the other does."""
        if self.family != other.family:
            return False
        if other.is_empty or self.identity == other.identity:
            return True
        return self.is_box and all(any(_implies(narrow, wide) for narrow in other.bounds) for wide in self.bounds)


def _is_comparable(bound: _Bound) -> bool:
    """To Python, a path through 1.0 or True is equal to one through 1."""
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


class RegionIndex(Generic[T]):
    """Items that each have a region. A search passes over those of other templates and those with other equalities."""

    def __init__(self) -> None:
        self._by_identity: dict[Hashable, dict[T, Region]] = {}
        # By family; then by whether they are boxes, and which paths have an equality; then by the values there.
        self._shelves: dict[Hashable, dict[tuple[bool, frozenset[Path]], dict[Hashable, dict[T, Region]]]] = {}

    def add(self, item: T, region: Region) -> None:
        """Add an item, unless it is there."""
        shelf = self._shelves.setdefault(region.family, {}).setdefault((region.is_box, frozenset(region.points)), {})
        shelf.setdefault(frozenset(region.points.items()), {})[item] = region
        self._by_identity.setdefault(region.identity, {})[item] = region

    def discard(self, item: T, region: Region) -> None:
        """Remove an item, if it is there."""
        if item in self._by_identity.get(region.identity, ()):
            _remove(self._by_identity, region.identity, item)
            kind, values = (region.is_box, frozenset(region.points)), frozenset(region.points.items())
            _remove(self._shelves, region.family, kind, values, item)

    def covering(self, region: Region) -> Iterator[T]:
        """The items whose regions cover this one."""
        yield from self._by_identity.get(region.identity, ())
        for (are_boxes, paths), shelf in self._shelves.get(region.family, {}).items():
            if region.is_empty:
                yield from (item for items in shelf.values() for item in items)
            elif are_boxes and paths <= region.points.keys():
                items = shelf.get(frozenset((path, region.points[path]) for path in paths), {})
                yield from (item for item, own in items.items() if own.covers(region))

    def covered_by(self, region: Region) -> Iterator[T]:
        """The items whose regions this one covers, if it is a box."""
        for (_, paths), shelf in self._shelves.get(region.family, {}).items() if region.is_box else ():
            if paths >= region.points.keys():
                is_alike = len(paths) == len(region.points)
                for items in [shelf.get(frozenset(region.points.items()), {})] if is_alike else shelf.values():
                    yield from (item for item, own in items.items() if region.covers(own))


def _remove(nested: dict[Any, Any], key: Hashable, *deeper: Hashable) -> None:
    """Remove an entry from dicts within dicts, and those that it leaves empty."""
    if deeper:
        _remove(nested[key], *deeper)
    if not (deeper and nested[key]):
        del nested[key]
