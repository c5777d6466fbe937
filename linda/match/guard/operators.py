"""A guard's operators: arithmetic, equality, order and membership.

A bool is no number. A float meets a Decimal as it prints, so `0.1` is `Decimal("0.1")`. Decimals compute in a context
of their own, whatever the thread has set.

Comparisons are looser than matching in one way: numbers compare across kinds, at every depth, and NaN is unequal to
all. They are stricter than Python in another: a bool equals no number, in a set or as a dict's key too.
"""

import math
import operator
from collections.abc import Callable, Collection
from datetime import date, datetime, timedelta
from decimal import ROUND_HALF_EVEN, Context, Decimal, DivisionByZero, InvalidOperation, Overflow
from functools import cache
from typing import Any

from linda.match.guard.budget import ITEMS_PER_UNIT, Budget, Unknown
from linda.match.guard.ranges import MEMBERS
from linda.match.values.adapters import TIME
from linda.match.values.canonical import Array, Record, type_name

NUMBERS = frozenset((int, float, Decimal))
SEQUENCES = frozenset((str, bytes, list, tuple))
_TIMES = frozenset((date, datetime, timedelta))
_TIME_OPERANDS = _TIMES | {int, float}

_DIGITS_PER_BIT = math.log10(2)
_DECIMAL_POWER_UNITS = 200  # it takes a logarithm

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": operator.lshift,
    ">>": operator.rshift,
}
_DECIMAL_OPERATORS: dict[str, Callable[[Context, Decimal, Decimal], Decimal]] = {
    "+": Context.add,
    "-": Context.subtract,
    "*": Context.multiply,
    "/": Context.divide,
    "//": Context.divide_int,
    "%": Context.remainder,
    "**": Context.power,
}


def binary(budget: Budget, symbol: str, a: Any, b: Any) -> Any:
    left, right = type(a), type(b)
    if left is int and right is int:
        return _on_ints(budget, symbol, a, b)
    if left in NUMBERS and right in NUMBERS:
        if symbol in _DECIMAL_OPERATORS:
            return _on_decimals(budget, symbol, a, b) if Decimal in (left, right) else _on_floats(symbol, a, b)
    elif left in _TIME_OPERANDS and right in _TIME_OPERANDS:
        return _OPERATORS[symbol](a, b)
    elif symbol == "+" and left is right and left in SEQUENCES:
        _charge_copy(budget, left, len(a) + len(b))
        return a + b
    elif symbol == "*" and (left in SEQUENCES and right is int):
        _charge_copy(budget, left, len(a) * max(b, 0))
        return a * b
    elif symbol == "*" and (left is int and right in SEQUENCES):
        return binary(budget, symbol, b, a)
    raise Unknown(f"`{symbol}` does not apply to {type_name(a)} and {type_name(b)}")


def unary(budget: Budget, symbol: str, a: Any) -> Any:
    kind = type(a)
    if symbol == "~" and kind is int:
        return ~a
    if symbol == "~" or (kind not in NUMBERS and kind is not timedelta):
        raise Unknown(f"`{symbol}` does not apply to {type_name(a)}")
    if symbol == "+":
        return a
    return a.copy_negate() if kind is Decimal else -a


def as_decimal(budget: Budget, number: int | float | Decimal) -> Decimal:
    if isinstance(number, float):
        return Decimal(repr(number))
    if isinstance(number, int):
        budget.charge_digits(_digits(number))
    return Decimal(number)


def to_integer(budget: Budget, rounding: Callable[[Any], int], number: Any) -> int:
    if type(number) not in NUMBERS:
        raise Unknown(f"{type_name(number)} is not a number")
    if type(number) is Decimal:
        budget.charge_digits(max(number.adjusted(), 0))
    return rounding(number)


def rounded(budget: Budget, number: Any, ndigits: Any = None) -> Any:
    if ndigits is None:
        return to_integer(budget, round, number)
    if type(number) not in NUMBERS or type(ndigits) is not int:
        raise Unknown(f"round takes a number and an int, not {type_name(number)} and {type_name(ndigits)}")
    budget.charge_digits(abs(ndigits))
    if type(number) is Decimal:
        return _context(budget.limits.digits).quantize(number, Decimal((0, (1,), -ndigits)))
    if type(number) is int:
        budget.charge_digits(_digits(number))
    return round(number, ndigits)


def _on_ints(budget: Budget, symbol: str, a: int, b: int) -> Any:
    if symbol == "**" and b < 0:
        return _on_floats(symbol, a, b)
    if symbol == "**":
        budget.charge(b.bit_length() // 16)
        budget.charge_digits(math.log10(abs(a)) * min(b, 1 << 62) if a else 0)
    elif symbol == "<<":
        budget.charge_digits(_digits(a) + max(min(b, 1 << 62), 0) * _DIGITS_PER_BIT)
    elif a.bit_length() + b.bit_length() > 256:
        budget.charge_digits(_digits(a) + _digits(b) if symbol == "*" else max(_digits(a), _digits(b)))
    return _OPERATORS[symbol](a, b)


def _on_floats(symbol: str, a: float, b: float) -> Any:
    result = _OPERATORS[symbol](a, b)
    if type(result) is complex:
        raise Unknown("a negative number has no fractional power")
    return result


def _on_decimals(budget: Budget, symbol: str, a: Any, b: Any) -> Decimal:
    context = _context(budget.limits.digits)
    a, b = as_decimal(budget, a), as_decimal(budget, b)
    if symbol in ("/", "//", "%") and b.is_zero():
        raise ZeroDivisionError
    budget.charge(1 + a.__sizeof__() * b.__sizeof__() // 8192)
    if symbol == "**":
        budget.charge(_DECIMAL_POWER_UNITS)
        a, b = context.plus(a), context.plus(b)  # a power of long operands takes seconds
    return _DECIMAL_OPERATORS[symbol](context, a, b)


@cache
def _context(digits: int) -> Context:
    """Python's default context, with exponents that keep results within the limit on digits."""
    traps = [InvalidOperation, DivisionByZero, Overflow]
    return Context(prec=28, rounding=ROUND_HALF_EVEN, Emin=-digits, Emax=digits, clamp=0, traps=traps)


def _digits(number: int) -> float:
    """Never more than the number has, and at most two fewer."""
    return max(number.bit_length() - 1, 0) * _DIGITS_PER_BIT


def _charge_copy(budget: Budget, kind: type, length: int) -> None:
    if kind is str or kind is bytes:
        budget.charge_bytes(length)
    else:
        budget.charge(length // ITEMS_PER_UNIT)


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
    if kind is other is Record and a._name == b._name == TIME:
        return _relate_times(budget, symbol, a, b)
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
    if type(key) is str and key in MEMBERS.get(type(container), ()):
        return getattr(container, key)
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


def _relate_times(budget: Budget, symbol: str, *times: Record) -> bool:
    if not equal(budget, *(look_up(budget, each, "offset") for each in times)):
        raise Unknown("times of day with different offsets have no order")
    a, b = ([look_up(budget, each, part) for part in MEMBERS[datetime][3:]] for each in times)
    return compare(budget, symbol, a, b)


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
