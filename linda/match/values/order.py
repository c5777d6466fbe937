"""One total order over all values, for sorted indexes and `order_by`.

Values that compare with each other form a family. An ordinal is (the family's rank, something comparable within it),
so any two ordinals compare, and a family is one unbroken run of them.
"""

from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import total_ordering
from typing import Any, TypeAlias
from uuid import UUID

Ordinal: TypeAlias = tuple[int, Any]

_NUMBER, _STR, _BYTES, _BOOL, _DATE, _NAIVE, _AWARE, _TIMEDELTA, _UUID, _TUPLE, _LIST, _NO_FAMILY = range(12)
_RANKS = {int: _NUMBER, str: _STR, bytes: _BYTES, bool: _BOOL, date: _DATE, timedelta: _TIMEDELTA, UUID: _UUID}

UNORDERED: Ordinal = (_NO_FAMILY, 0)
"""The ordinal of NaN, None, dicts and whatever else has no order. It sorts last in both directions."""


def ordinal(value: Any) -> Ordinal:
    """Where a value sorts. Numbers compare exactly across int, float and Decimal."""
    kind = type(value)
    rank = _RANKS.get(kind)
    if rank is not None:
        return rank, value
    if kind is float:
        return (_NUMBER, value) if value == value else UNORDERED
    if kind is Decimal:
        return UNORDERED if value.is_nan() else (_NUMBER, value)
    if kind is datetime:
        return _NAIVE if value.tzinfo is None else _AWARE, value
    if kind is tuple or kind is list:
        return _TUPLE if kind is tuple else _LIST, tuple(map(ordinal, value))
    return UNORDERED


def descending(ascending: Ordinal) -> Ordinal:
    """Where a value sorts when each family is reversed, and the families stay in their order."""
    rank, value = ascending
    if rank == _NUMBER:
        return rank, value.copy_negate() if type(value) is Decimal else -value  # `-` would round a Decimal
    return UNORDERED if rank == _NO_FAMILY else (rank, _Reversed(value))


@total_ordering
class _Reversed:
    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Reversed) and bool(self.value == other.value)

    def __lt__(self, other: object) -> bool:
        return bool(other.value < self.value) if isinstance(other, _Reversed) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.value)
