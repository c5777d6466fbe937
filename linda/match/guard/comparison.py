"""Equality, order and membership as a guard sees them.

They are looser than matching in one way: numbers compare across kinds, at every depth, and NaN is unequal to all. They
are stricter than Python in another: a bool equals no number, in a set or as a dict's key too.
"""

import operator
from collections.abc import Callable, Collection
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from linda.match.guard.arithmetic import NUMBERS, SEQUENCES, as_decimal
from linda.match.guard.budget import ITEMS_PER_UNIT, Budget, Unknown
from linda.match.values.canonical import Array, Record, type_name

RELATIONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
SETS = frozenset((set, frozenset))
COLLECTIONS = SETS | {list, tuple, dict}

_ABSENT = object()
_SELF_HASHED = 1 << 60  # smaller ints hardly ever share a hash


def compare(budget: Budget, symbol: str, a: Any, b: Any) -> bool:
    if symbol == "==":
        return equal(budget, a, b)
    if symbol == "!=":
        return not equal(budget, a, b)
    kind, other, relation = type(a), type(b), RELATIONS[symbol]
    if kind in NUMBERS and other in NUMBERS:
        return _relate_numbers(budget, relation, a, b)
    if kind in SETS and other in SETS:
        inner, outer = (a, b) if symbol[0] == "<" else (b, a)
        return relation(len(a), len(b)) and _is_subset(budget, inner, outer)
    if kind is not other or kind in (dict, Record, Array, type(None)):
        raise Unknown(f"{type_name(a)} and {type_name(b)} have no order")
    if kind is list or kind is tuple:
        for x, y in zip(a, b, strict=False):
            if not equal(budget, x, y):
                return compare(budget, symbol, x, y)
        return relation(len(a), len(b))
    if kind is str or kind is bytes:
        budget.charge_bytes(min(len(a), len(b)))
    elif kind is datetime and (a.tzinfo is None) != (b.tzinfo is None):
        raise Unknown("a naive and an aware datetime have no order")
    return relation(a, b)


def equal(budget: Budget, a: Any, b: Any) -> bool:
    budget.charge(1)
    kind = type(a)
    if kind in NUMBERS and type(b) in NUMBERS:
        return _relate_numbers(budget, operator.eq, a, b)
    if kind is not type(b):
        return False
    if kind in COLLECTIONS:
        return len(a) == len(b) and _equal_contents(budget, a, b)
    if kind is Record:
        return equal(budget, a._name, b._name) and equal(budget, a._fields, b._fields)
    if kind is str or kind is bytes or kind is Array:
        budget.charge_bytes(len(a.data if kind is Array else a))
    return bool(a == b)


def contains(budget: Budget, container: Any, item: Any) -> bool:
    kind = type(container)
    if kind is Members:
        return bool(container.has(budget, item))
    if kind is list or kind is tuple:
        return any(equal(budget, item, member) for member in container)
    if kind in SETS or kind is dict or kind is Record:
        return _find(budget, container._fields if kind is Record else container, item) is not _ABSENT
    if kind is type(item) and (kind is str or kind is bytes):
        budget.charge_bytes(len(container) * min(len(item), 32))
        return item in container
    if kind is range:
        return type(item) in NUMBERS and _in_range(budget, container, item)
    raise Unknown(f"{type_name(container)} cannot contain {type_name(item)}")


def look_up(budget: Budget, container: Any, key: Any) -> Any:
    if type(container) is Record:
        container = container._fields
    if type(container) is dict:
        found = _find(budget, container, key)
        if found is _ABSENT:
            raise Unknown(f"there is no key {key[:40]!r}" if type(key) is str else "there is no such key")
        return container[found]
    if type(container) not in SEQUENCES or type(key) is not int:
        raise Unknown(f"{type_name(container)} cannot be indexed by {type_name(key)}")
    if not -len(container) <= key < len(container):
        raise Unknown("an index is out of range")
    return container[key]


class Members:
    """A list or tuple that every evaluation searches, arranged so that a str or an int is found without a scan."""

    __slots__ = ("_all", "_hashed", "_others")

    def __init__(self, members: Collection[Any]) -> None:
        self._all = members
        self._hashed = frozenset(filter(_hashes_safely, members))
        self._others = [member for member in members if not _hashes_safely(member)]

    def has(self, budget: Budget, item: Any) -> bool:
        if _hashes_safely(item):
            budget.charge_bytes(item.__sizeof__())
            return item in self._hashed or contains(budget, self._others, item)
        return contains(budget, self._all, item)


def searchable(budget: Budget, container: Any) -> Any:
    """`container`, ready for many calls of `contains`."""
    if type(container) is not list and type(container) is not tuple:
        return container
    budget.charge(4 * len(container) // ITEMS_PER_UNIT)
    return Members(container)


def _hashes_safely(value: Any) -> bool:
    return type(value) is str or (type(value) is int and -_SELF_HASHED < value < _SELF_HASHED)


def _relate_numbers(budget: Budget, relation: Callable[[Any, Any], bool], a: Any, b: Any) -> bool:
    if type(a) is not Decimal and type(b) is not Decimal:
        return relation(a, b)
    a, b = as_decimal(budget, a), as_decimal(budget, b)
    return not (a.is_nan() or b.is_nan()) and relation(a, b)


def _equal_contents(budget: Budget, a: Any, b: Any) -> bool:
    if type(a) in SETS:
        return _is_subset(budget, a, b) and _is_subset(budget, b, a)
    if type(a) is not dict:
        return all(equal(budget, x, y) for x, y in zip(a, b, strict=True))
    for key, value in a.items():
        found = _find(budget, b, key)
        if found is _ABSENT or not equal(budget, value, b[found]):
            return False
    return True


def _is_subset(budget: Budget, inner: Collection[Any], outer: Collection[Any]) -> bool:
    budget.charge(len(inner))
    return all(_find(budget, outer, member) is not _ABSENT for member in inner)


def _find(budget: Budget, keys: Collection[Any], wanted: Any) -> Any:
    """A key of a set or dict that equals `wanted`. Python's hashing serves where its equality is ours."""
    kind = type(wanted)
    if kind is str or kind is bytes:
        budget.charge_bytes(len(wanted))
    elif kind not in (date, datetime, timedelta) and (kind is not int or wanted in (0, 1)):
        return next((key for key in keys if equal(budget, wanted, key)), _ABSENT)
    return wanted if wanted in keys else _ABSENT


def _in_range(budget: Budget, numbers: range, item: Any) -> bool:
    # Python compares anything but an int with each number of the range in turn.
    exact = as_decimal(budget, item) if type(item) is not float else Decimal.from_float(item)
    if not exact.is_finite() or exact != exact.to_integral_value():
        return False
    budget.charge_digits(max(exact.adjusted(), 0))
    return int(exact) in numbers
