"""Where the values of a selector behave otherwise than those of a guard.

- None is NULL, and makes a comparison or arithmetic unknown.
- A comparison of unlike types is false, `<>` included. So is an order between strings or booleans, and any comparison
  with the result of arithmetic on what is no number.
- An int that meets a float becomes one. Division is Java's: ints truncate, and floats divide by zero.
"""

import math
from typing import Any

from linda.match.guard.arithmetic import NUMBERS, binary, unary
from linda.match.guard.budget import Budget, Unknown
from linda.match.guard.comparison import compare, contains

EXACT_FLOATS = 2**53
"""Against a number smaller than this, it makes no difference whether an int becomes a float."""

_NO_NUMBER = object()


def related(symbol: str, budget: Budget, a: Any, b: Any) -> bool:
    _need_values(a, b)
    kind, other = type(a), type(b)
    if kind in NUMBERS and other in NUMBERS:
        if {kind, other} == {int, float}:
            a, b = float(a), float(b)
    elif kind is not other or a is _NO_NUMBER or (kind in (str, bool) and symbol not in ("==", "!=")):
        return False
    return compare(budget, symbol, a, b)


def computed(symbol: str, budget: Budget, *operands: Any) -> Any:
    _need_values(*operands)
    if not NUMBERS.issuperset(map(type, operands)):
        return _NO_NUMBER
    if len(operands) == 1:
        return unary(budget, symbol, *operands)
    return _quotient(budget, *operands) if symbol == "/" else binary(budget, symbol, *operands)


def is_string(budget: Budget, value: Any) -> bool:
    _need_values(value)
    return type(value) is str


def is_among(budget: Budget, value: Any, strings: frozenset[str]) -> bool:
    return is_string(budget, value) and contains(budget, strings, value)


def _quotient(budget: Budget, a: Any, b: Any) -> Any:
    kinds = {type(a), type(b)}
    if kinds == {int}:
        size = binary(budget, "//", abs(a), abs(b))
        return size if (a < 0) == (b < 0) else -size
    if b == 0 and kinds <= {int, float}:
        return a * math.copysign(math.inf, b)
    return binary(budget, "/", a, b)


def _need_values(*values: Any) -> None:
    for value in values:
        if value is None:
            raise Unknown("a value is NULL")
