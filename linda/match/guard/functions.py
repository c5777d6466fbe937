"""The closed list of functions. Each takes the budget first, and pays for its work before doing it.

`like` and `matches`. Both run on RE2, whose time is linear in the text whatever the pattern.

Constructors make the containers, and the values that have no literal in Python. Printed values are read back by them.
"""

import math
import re
from collections.abc import Callable, Collection, Sequence
from datetime import date, datetime, timedelta
from decimal import Context, Decimal, InvalidOperation
from functools import lru_cache, partial
from typing import Any, NamedTuple

from linda.errors import LindaError
from linda.match.guard.budget import Budget, Malformed, Unknown
from linda.match.guard.operators import COLLECTIONS, NUMBERS, SEQUENCES, as_decimal, compare, rounded, to_integer
from linda.match.values.canonical import Array, Record, type_name

_STRICT = Context(traps=[InvalidOperation])


def display(budget: Budget, kind: type, items: Sequence[Any]) -> Any:
    if kind is dict:
        _charge_hashing(budget, items[::2])
        return dict(zip(items[::2], items[1::2], strict=True))
    return kind(items) if kind is list or kind is tuple else set_of(budget, kind, items)


def set_of(budget: Budget, kind: type, members: Any = ()) -> Any:
    if type(members) not in COLLECTIONS:
        raise Unknown(f"{kind.__name__} takes a container, not {type_name(members)}")
    _charge_hashing(budget, members)
    return kind(members)


def decimal(budget: Budget, value: Any) -> Decimal:
    if type(value) in NUMBERS:
        return as_decimal(budget, value)
    number: Decimal = _read(budget, "a Decimal", lambda text: Decimal(text, _STRICT), value)
    _, digits, exponent = number.as_tuple()
    size = max(len(digits), abs(exponent) if isinstance(exponent, int) else 0)
    if size > budget.limits.digits:
        raise Malformed(str(budget.limits.exceeded("digits", f"a Decimal has {size:,} digits")))
    return number


def moment(budget: Budget, kind: type[date], *parts: Any) -> Any:
    """A date or a datetime, from ISO 8601 text or from the year, the month, the day and so on."""
    if len(parts) == 1:
        return _read(budget, f"an ISO 8601 {kind.__name__}", kind.fromisoformat, parts[0])
    if len(parts) == 2 or any(type(part) is not int for part in parts):
        raise Unknown(f"{kind.__name__} takes a str, or ints from the year down")
    try:
        return datetime(*parts) if kind is datetime else date(*parts)
    except ValueError as error:
        raise Malformed(str(error)) from None


def duration(budget: Budget, *amounts: Any, **named: Any) -> timedelta:
    if any(type(amount) not in (int, float) for amount in (*amounts, *named.values())):
        raise Unknown("timedelta takes ints and floats")
    return timedelta(*amounts, **named)


def uuid(budget: Budget, text: Any) -> Any:
    from uuid import UUID

    return _read(budget, "a UUID", UUID, text)


def record(budget: Budget, name: Any, fields: Any) -> Record:
    if type(name) is not str or type(fields) is not dict:
        raise Unknown("Record takes a name and a dict")
    budget.charge(len(fields) + len(name) // 16)
    if any(type(field) is not str for field in fields):
        raise Malformed("the names of a record's fields must be str")
    return Record(name, fields)


def array(budget: Budget, dtype: Any, shape: Any, data: Any) -> Array:
    if (type(dtype), type(shape), type(data)) != (str, tuple, bytes):
        raise Unknown("Array takes a str, a tuple and bytes")
    budget.charge(10 + len(dtype) + len(shape))
    try:
        return Array(dtype, shape, data)
    except LindaError as error:
        raise Malformed(str(error)) from None


def _read(budget: Budget, what: str, reader: Callable[[str], Any], text: Any) -> Any:
    if type(text) is not str:
        raise Unknown(f"{what} cannot be made from {type_name(text)}")
    budget.charge(2 + len(text) // 16)
    try:
        return reader(text)
    except (ValueError, ArithmeticError):
        raise Malformed(f"{text[:40]!r} is not {what}") from None


def _charge_hashing(budget: Budget, keys: Collection[Any]) -> None:
    """Each key is hashed, and compared with every earlier one that has the same hash."""
    earlier: dict[int, int] = {}
    for key in keys:
        before = budget.left
        budget.charge(1)
        budget.charge_whole(key)
        code = hash(key)
        rivals = earlier[code] = earlier.get(code, -1) + 1
        budget.charge(rivals * (before - budget.left))


_MEMORY = 1 << 20  # of one compiled pattern; it also bounds the time that compiling takes
_UNITS_PER_CHARACTER = 4
_UNITS_PER_CLASS = 500  # `\pL` alone is hundreds of ranges
_UNITS_FOR_FAILURE = 10_000  # a pattern may fill all its memory before it is refused
_STEPS_PER_UNIT = 128  # at worst, every instruction of a pattern runs on every byte
_WILDCARDS = {"*": ".*", "?": "."}


def regex(budget: Budget, pattern: Any) -> Any:
    source = _str(pattern)
    classes = source.count("\\p") + source.count("\\P")
    budget.charge(20 + len(source) * _UNITS_PER_CHARACTER + classes * _UNITS_PER_CLASS)
    compiled = _compile(source)
    # The size is known only now, so it is paid even if that leaves nothing for the next pattern.
    budget.charge(min(_UNITS_FOR_FAILURE if isinstance(compiled, str) else compiled.programsize, budget.left))
    if isinstance(compiled, str):
        raise Malformed(f"bad pattern: {compiled!r}")
    return compiled


def glob(budget: Budget, pattern: Any) -> Any:
    """`*` is any run of characters and `?` any one. A backslash makes the next character stand for itself."""
    budget.charge(len(_str(pattern)))
    pieces = (_WILDCARDS.get(piece) or _quote(piece[-1]) for piece in re.findall(r"(?s)\\?.", pattern))
    return regex(budget, r"(?s)\A" + "".join(pieces) + r"\z")


def found(budget: Budget, text: Any, compiled: Any) -> bool:
    budget.charge_bytes(len(_str(text)))
    encoded = text.encode()
    budget.charge(4 + len(encoded) * compiled.programsize // _STEPS_PER_UNIT)
    return compiled.search(encoded) is not None


def _str(value: Any) -> str:
    if type(value) is not str:
        raise Unknown(f"a pattern and what it is tried on must be str, not {type_name(value)}")
    return value


def _quote(character: str) -> str:
    return character if character.isalnum() else f"\\x{{{ord(character):x}}}"


@lru_cache(maxsize=64)
def _compile(source: str) -> Any:
    """The compiled pattern, or what is wrong with it."""
    import re2

    options = re2.Options()
    options.max_mem, options.log_errors, options.never_capture = _MEMORY, False, True
    try:
        return re2.compile(source.encode(), options)
    except re2.error as error:
        reason = error.args[0]
        return (reason.decode(errors="replace") if isinstance(reason, bytes) else str(reason))[:120]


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


def _weekday(budget: Budget, day: Any) -> int:
    if not isinstance(day, date):
        raise Unknown(f"{type_name(day)} has no weekday")
    return day.weekday()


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
    "weekday": Function(_weekday, 1, 1),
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
    "like": Function(found, 2, 2, prepare=glob),
    "matches": Function(found, 2, 2, prepare=regex),
    "Decimal": Function(decimal, 1, 1),
    "date": Function(lambda budget, *parts: moment(budget, date, *parts), 1, 3),
    "datetime": Function(lambda budget, *parts: moment(budget, datetime, *parts), 1, 7),
    "timedelta": Function(duration, 0, 3, _UNITS_OF_TIME),
    "UUID": Function(uuid, 1, 1),
    "set": Function(lambda budget, *members: set_of(budget, set, *members), 0, 1),
    "frozenset": Function(lambda budget, *members: set_of(budget, frozenset, *members), 0, 1),
    "Record": Function(record, 2, 2),
    "Array": Function(array, 3, 3),
}
