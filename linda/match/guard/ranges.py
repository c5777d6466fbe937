"""Ranges that a tuple must be in to be accepted, so that an index can rule most tuples out.

A range is a necessary condition and no more: whatever it lets through is still tried. It holds for the value that
`reach` finds, in the order of `ordinal`, both ends included.
"""

import math
from collections.abc import Iterable, Mapping
from datetime import date, datetime
from decimal import Decimal
from typing import Any, NamedTuple

from linda.match.guard import tree
from linda.match.row import Fields
from linda.match.values.canonical import Record
from linda.match.values.order import UNORDERED, ordinal

MISSING = object()

MEMBERS: dict[type, tuple[str, ...]] = {
    date: ("year", "month", "day"),
    datetime: ("year", "month", "day", "hour", "minute", "second", "microsecond"),
}
"""What a guard can read of the values that are no containers."""

_MIRRORED = {"==": "==", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


class Range(NamedTuple):
    """An end is an ordinal, or the edge of a family: `(rank,)` below it, `(rank + 1,)` above it."""

    path: tuple[Any, ...]
    low: tuple[Any, ...]
    high: tuple[Any, ...]


class Bound(NamedTuple):
    """A conjunct, turned round if need be to read: the value at `path`, `symbol`, `other`."""

    path: tuple[Any, ...]
    symbol: str
    other: tree.Node


def reach(fields: Fields, path: tuple[Any, ...]) -> Any:
    """The value at a path, or MISSING."""
    value: Any = fields
    try:
        for step in path:
            kind = type(value)
            if kind in MEMBERS and step in MEMBERS[kind]:
                value = getattr(value, step)
            else:
                value = (value._fields if kind is Record else value)[step]
    except (LookupError, TypeError):
        return MISSING
    return value


def bounds(root: tree.Node, paths: Mapping[str, tuple[Any, ...]]) -> list[Bound]:
    """The conjuncts that compare part of a formal with something."""
    found = []
    for node in tree.conjuncts(root):
        if isinstance(node, tree.Comparison) and node.symbol in _MIRRORED:
            if path := _path(node.left, paths):
                found.append(Bound(path, node.symbol, node.right))
            if path := _path(node.right, paths):
                found.append(Bound(path, _MIRRORED[node.symbol], node.left))
    return found


def range_of(path: tuple[Any, ...], symbol: str, value: Any) -> Range | None:
    """Where the value at `path` must be, for a guard to find it `symbol` `value`."""
    place = ordinal(value)
    # Inside a sequence a guard compares floats with Decimals in its own way, which ordinals do not follow.
    if place == UNORDERED or type(value) in (list, tuple) or not _is_plain(path):
        return None
    rank = place[0]
    low, high = _widened(value)
    return Range(path, (rank,) if "<" in symbol else (rank, low), (rank + 1,) if ">" in symbol else (rank, high))


def point_at(path: tuple[Any, ...], actual: Any) -> Range | None:
    """Where the value at `path` must be, to match an actual."""
    place = ordinal(actual)
    return Range(path, place, place) if place != UNORDERED and _is_plain(path) else None


def narrowed(ranges: Iterable[Range | None]) -> tuple[Range, ...]:
    """One range for each path: points first, then intervals, then those with an open end."""
    merged: dict[tuple[Any, ...], Range] = {}
    for new in filter(None, ranges):
        old = merged.get(new.path, new)
        low = max(old.low, new.low)
        # If the two have nothing in common no tuple is accepted, and any point will do.
        merged[new.path] = Range(new.path, low, max(low, min(old.high, new.high)))
    return tuple(sorted(merged.values(), key=lambda one: (one.low != one.high, -len(one.low) - len(one.high))))


def _path(node: tree.Node, paths: Mapping[str, tuple[Any, ...]]) -> tuple[Any, ...] | None:
    match node:
        case tree.Name(name=name):
            return paths.get(name)
        case tree.Lookup(key=tree.Literal(value=step)) if start := _path(node.container, paths):
            return (*start, step)
    return None


def _is_plain(path: tuple[Any, ...]) -> bool:
    """Paths name indexes, and to Python a path through 1.0 or True is equal to one through 1."""
    return all(type(step) is int or type(step) is str for step in path)


def _widened(value: Any) -> tuple[Any, Any]:
    """The least and the greatest that a guard takes as equal to `value`, given that a float meets a Decimal as it
    prints."""
    if type(value) is Decimal:
        twin = float(value)
        exact = Decimal.from_float(twin)
        return twin if exact <= value else value, twin if exact >= value else value
    if type(value) is float:
        printed, exact = Decimal(repr(value)), Decimal.from_float(value)
        low = math.nextafter(value, -math.inf) if printed < exact else value
        return low, math.nextafter(value, math.inf) if printed > exact else value
    return value, value
