"""An entry is an event with what a search compares worked out in advance, as one flat tuple of cells.

Keys and spans only ever rule pairs out. Whatever they let through is still put to the guard, so they may be coarse,
but must never part two values that the guard or a repeated name would put together.
"""

import math
from bisect import bisect_right
from collections.abc import Hashable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from operator import itemgetter
from typing import Any, TypeAlias

from linda.match.guard.ranges import MISSING
from linda.match.values.canonical import Array, Record, key

Entry: TypeAlias = tuple[Any, ...]

EVENT, NUMBER, TURN, NEXT_TURN, BARRED, FIRST_TERM = range(6)
"""The cells of every entry. A turn counts the events that fit a part; BARRED has a bit for each slot it cannot fill."""

LOW, HIGH, UNDER = range(3)
"""The cells of a span. `a < b` needs a's LOW, and `a <= b` a's UNDER, to be less than b's HIGH."""

number_of = itemgetter(NUMBER)

_EXACT = 2**53  # up to here a float holds every int
_HUGE = 1e300
_PREFIX = 40  # bytes of a text that place it; enough for a timestamp
_MICROSECOND = timedelta(microseconds=1)
_ANYWHERE = -math.inf, math.inf, -math.inf
_NOWHERE = math.inf, -math.inf, math.inf


def after(entries: list[Entry], number: float) -> int:
    """The index of the first entry that is later than an event's number."""
    return bisect_right(entries, number, key=number_of)


def key_cells(value: Any) -> tuple[Hashable, Any]:
    """A key that equal values share, and the value."""
    return object() if value is MISSING else _loose_key(value), value


def span_cells(value: Any) -> tuple[Any, Any, Any]:
    """Numbers between which a value lies, among the values that it can be compared with."""
    kind = type(value)
    if kind is float or kind is Decimal:
        return _number_span(value)
    if kind is int or kind is bool:
        return _point(value) if -_HUGE < value < _HUGE else _ANYWHERE
    if kind is str or kind is bytes:
        return _text_span(value)
    if kind is datetime:
        return _point((value - datetime(1970, 1, 1, tzinfo=value.tzinfo and UTC)) // _MICROSECOND)
    if kind is date:
        return _point(value.toordinal())
    if kind is timedelta:
        return _point(value // _MICROSECOND)
    return _NOWHERE if value is MISSING or value is None or kind in (dict, Record, Array) else _ANYWHERE


def _point(place: int) -> tuple[int, int, int]:
    return place, place, place - 1


def _number_span(value: float | Decimal) -> tuple[float, float, float]:
    near = _nearest(value)
    if near != near:
        return _NOWHERE
    if abs(near) >= _HUGE:
        return _ANYWHERE
    low = high = near
    # A float meets a Decimal as it prints, so a Decimal that a float prints as is exactly where that float is.
    if abs(near) >= _EXACT or (type(value) is Decimal and Decimal(repr(near)) != value):
        low, high = math.nextafter(near, -math.inf), math.nextafter(near, math.inf)
    return low, high, math.nextafter(low, -math.inf)


def _text_span(text: str | bytes) -> tuple[int, int, int]:
    start = text[: _PREFIX + 1]
    data = start.encode("utf-8", "surrogatepass") if isinstance(start, str) else start
    place = int.from_bytes(data[:_PREFIX].ljust(_PREFIX, b"\0") + bytes([min(len(data), _PREFIX + 1)]))
    return place, place + (len(data) > _PREFIX), place - 1


def _nearest(number: float | Decimal) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf
    except ValueError:  # a signalling NaN
        return math.nan


def _loose_key(value: Any) -> Hashable:
    kind = type(value)
    if kind is int or kind is float or kind is Decimal:
        return key(_nearest(value))
    if kind is list or kind is tuple:
        return tuple(map(_loose_key, value))
    if kind is set or kind is frozenset:
        return frozenset(map(_loose_key, value))
    if kind is dict:
        return frozenset(map(_loose_key, value.items()))
    return _loose_key(value._fields) if kind is Record else key(value)
