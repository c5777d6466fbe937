"""The closed list of functions. Each takes the budget first, and pays for its work before doing it."""

import math
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

from linda.match.guard import constructors, patterns
from linda.match.guard.arithmetic import NUMBERS, SEQUENCES, rounded, to_integer
from linda.match.guard.budget import Budget, Unknown
from linda.match.guard.comparison import COLLECTIONS, compare
from linda.match.values.canonical import Array, type_name


class Function(NamedTuple):
    run: Callable[..., Any]
    fewest: int
    most: int | None
    keywords: tuple[str, ...] = ()
    prepare: Callable[[Budget, Any], Any] | None = None  # applied to the last argument; just once if that is constant


def _absolute(budget: Budget, value: Any) -> Any:
    if type(value) not in NUMBERS and type(value) is not timedelta:
        raise Unknown(f"{type_name(value)} is not a number")
    return value.copy_abs() if type(value) is Decimal else abs(value)


def _length(budget: Budget, value: Any) -> int:
    if type(value) is Array and value.shape:
        return value.shape[0]
    if type(value) not in COLLECTIONS and type(value) not in SEQUENCES:
        raise Unknown(f"{type_name(value)} has no length")
    return len(value)


def _extreme(beats: str, budget: Budget, *values: Any) -> Any:
    if len(values) == 1:
        if type(values[0]) not in COLLECTIONS or not values[0]:
            raise Unknown("min and max take several values, or a container that is not empty")
        values = values[0]
    budget.charge(len(values))
    rivals = iter(values)
    best = next(rivals)
    for rival in rivals:
        if compare(budget, beats, rival, best):
            best = rival
    return best


def _range(budget: Budget, *bounds: Any) -> range:
    if any(type(bound) is not int or bound.bit_length() > 64 for bound in bounds):
        raise Unknown("range takes ints of up to 64 bits")
    return range(*bounds)


def _as_float(budget: Budget, number: Any) -> float:
    if type(number) not in NUMBERS:
        raise Unknown(f"{type_name(number)} is not a number")
    if type(number) is Decimal:
        budget.charge(number.__sizeof__() // 32)
    return float(number)


def _on_floats(name: str, fewest: int, most: int | None, *keywords: str) -> Function:
    function = getattr(math, name)

    def run(budget: Budget, *numbers: Any, **named: Any) -> Any:
        options = {keyword: _as_float(budget, number) for keyword, number in named.items()}
        return function(*[_as_float(budget, number) for number in numbers], **options)

    return Function(run, fewest, most, keywords)


def _to_integer(rounding: Callable[[Any], int]) -> Function:
    return Function(lambda budget, number: to_integer(budget, rounding, number), 1, 1)


def _text(value: Any) -> str | bytes:
    if type(value) is not str and type(value) is not bytes:
        raise Unknown(f"{type_name(value)} is not text")
    return value


def _has_affix(method: str, budget: Budget, text: Any, affix: Any) -> Any:
    budget.charge_whole(affix)
    return getattr(_text(text), method)(affix)


def _change_case(method: str, budget: Budget, text: Any) -> Any:
    budget.charge_bytes(len(_text(text)) * (1 if text.isascii() else 8))
    return getattr(text, method)()


def _strip(budget: Budget, text: Any, characters: Any = None) -> Any:
    budget.charge_bytes(len(_text(text)) * (1 if characters is None else 2 + len(_text(characters))))
    return text.strip(characters)


_OF_ONE_FLOAT = (
    *("sqrt", "cbrt", "exp", "exp2", "expm1", "log2", "log10", "log1p", "fabs", "degrees", "radians"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    *("erf", "erfc", "gamma", "lgamma", "isnan", "isinf", "isfinite"),
)
_UNITS_OF_TIME = ("weeks", "days", "hours", "minutes", "seconds", "milliseconds", "microseconds")

MATH = {
    **{name: _on_floats(name, 1, 1) for name in _OF_ONE_FLOAT},
    **{name: _on_floats(name, 2, 2) for name in ("atan2", "copysign", "fmod", "pow", "remainder")},
    "log": _on_floats("log", 1, 2),
    "hypot": _on_floats("hypot", 1, None),
    "isclose": _on_floats("isclose", 2, 2, "rel_tol", "abs_tol"),
    "floor": _to_integer(math.floor),
    "ceil": _to_integer(math.ceil),
    "trunc": _to_integer(math.trunc),
}
METHODS = {
    "startswith": Function(partial(_has_affix, "startswith"), 2, 2),
    "endswith": Function(partial(_has_affix, "endswith"), 2, 2),
    "lower": Function(partial(_change_case, "lower"), 1, 1),
    "upper": Function(partial(_change_case, "upper"), 1, 1),
    "strip": Function(_strip, 1, 2),
}
FUNCTIONS = {
    **MATH,
    **METHODS,
    "abs": Function(_absolute, 1, 1),
    "len": Function(_length, 1, 1),
    "min": Function(partial(_extreme, "<"), 1, None),
    "max": Function(partial(_extreme, ">"), 1, None),
    "round": Function(rounded, 1, 2, ("ndigits",)),
    "range": Function(_range, 1, 3),
    "like": Function(patterns.found, 2, 2, prepare=patterns.glob),
    "matches": Function(patterns.found, 2, 2, prepare=patterns.regex),
    "Decimal": Function(constructors.decimal, 1, 1),
    "date": Function(lambda budget, *parts: constructors.moment(budget, date, *parts), 1, 3),
    "datetime": Function(lambda budget, *parts: constructors.moment(budget, datetime, *parts), 1, 7),
    "timedelta": Function(constructors.duration, 0, 3, _UNITS_OF_TIME),
    "UUID": Function(constructors.uuid, 1, 1),
    "set": Function(lambda budget, *members: constructors.set_of(budget, set, *members), 0, 1),
    "frozenset": Function(lambda budget, *members: constructors.set_of(budget, frozenset, *members), 0, 1),
    "Record": Function(constructors.record, 2, 2),
    "Array": Function(constructors.array, 3, 3),
}
