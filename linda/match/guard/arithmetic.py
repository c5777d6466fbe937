"""Operators, and how numbers of different kinds meet.

A bool is no number. A float meets a Decimal as it prints, so `0.1` is `Decimal("0.1")`. Decimals compute in a context
of their own, whatever the thread has set.
"""

import math
import operator
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import ROUND_HALF_EVEN, Context, Decimal, DivisionByZero, InvalidOperation, Overflow
from functools import cache
from typing import Any

from linda.match.guard.budget import ITEMS_PER_UNIT, Budget, Unknown
from linda.match.values.canonical import type_name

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
