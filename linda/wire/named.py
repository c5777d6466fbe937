"""The spelling of values that a format has no word for: a name such as "$tuple", and some content.

JSON writes one as {name: content} and CBOR as 27([name, content]), so both formats share this one vocabulary.
Content comes from strangers: its shape is checked before it is used.
"""

import reprlib
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Context, Decimal, InvalidOperation
from typing import Any, TypeAlias, TypeVar
from uuid import UUID

from linda.errors import InvalidValue, LindaError
from linda.limits import Limits
from linda.match.values.canonical import (
    Array,
    Record,
    check_decimal,
    check_text,
    deeper,
    make_dict,
    make_set,
    pace_under,
)

T = TypeVar("T")
Pack: TypeAlias = Callable[[Any], Any]
Unpack: TypeAlias = Callable[[Any, Limits, int], Any]
"""Takes encoded data, the limits, and the number of containers around it."""


def spell(value: Any, pack: Pack) -> tuple[str, Any]:
    """The name and content for a value; `pack` encodes the values within it."""
    kind = type(value)
    if kind in (tuple, set, frozenset):
        return f"${kind.__name__}", pack(list(value))
    if kind is dict:
        return "$dict", [[pack(name), pack(item)] for name, item in value.items()]
    if kind is Record:
        return "$record", [value._name, {name: pack(item) for name, item in value._fields.items()}]
    if kind is Array:
        return "$array", [value.dtype, list(value.shape), pack(value.data)]
    if kind is timedelta:
        return "$timedelta", [value.days, value.seconds, value.microseconds]
    if kind is date or kind is datetime:
        return f"${kind.__name__}", value.isoformat()
    return {Decimal: "$decimal", UUID: "$uuid"}[kind], str(value)


def read(name: str, content: Any, unpack: Unpack, limits: Limits, depth: int) -> Any:
    """The value that a name and its content spell."""
    pace = pace_under(limits)
    match name, content:
        case "$tuple" | "$set" | "$frozenset", list():
            items = unpack(content, limits, depth)
            if name == "$tuple":
                return tuple(items)
            return make_set(items, pace) if name == "$set" else frozenset(make_set(items, pace))
        case "$dict", list() if all(type(pair) is list and len(pair) == 2 for pair in pace(content)):
            inner = deeper(depth, limits)
            keys = [unpack(pair[0], limits, inner) for pair in pace(content)]
            return make_dict(keys, [unpack(pair[1], limits, inner) for pair in pace(content)], pace)
        case "$record", [str(label), dict(fields)] if all(type(field) is str for field in fields):
            inner = deeper(depth, limits)
            return Record(
                label, {check_text(field): unpack(item, limits, inner) for field, item in pace(fields.items())}
            )
        case "$array", [str(dtype), list(shape), bytes() | {"$bytes": str()} as data]:
            return Array(dtype, tuple(shape), unpack(data, limits, depth))
        case "$timedelta", [_, _, _] if all(type(part) is int for part in content):
            return build(name, timedelta, *content)
        case "$decimal", str():
            return check_decimal(build(name, _decimal, content), limits)
        case "$uuid", str():
            return build(name, UUID, content)
        case "$date", str():
            return build(name, date.fromisoformat, content)
        case "$datetime", str():
            return build(name, datetime.fromisoformat, content)
    raise _misspelt(name)


def build(what: str, constructor: Callable[..., T], *arguments: Any) -> T:
    """Call a constructor on a stranger's data, turning its complaints into ours."""
    try:
        return constructor(*arguments)
    except LindaError:
        raise
    except (ValueError, ArithmeticError):
        shown = ", ".join(map(reprlib.repr, arguments))
        raise InvalidValue(f"{what} is malformed or out of range: {shown}") from None


_STRICT = Context(traps=[InvalidOperation])


def _decimal(text: str) -> Decimal:
    return Decimal(text, _STRICT)  # the thread's own context might turn nonsense into NaN


_CONTENTS = {
    "$tuple": "an array",
    "$set": "an array",
    "$frozenset": "an array",
    "$dict": "an array of [key, value] pairs",
    "$record": "[name, {field: value}]",
    "$array": "[dtype, shape, bytes]",
    "$timedelta": "[days, seconds, microseconds]",
    "$decimal": "a string",
    "$uuid": "a string",
    "$date": "a string",
    "$datetime": "a string",
}


def _misspelt(name: str) -> InvalidValue:
    if name in _CONTENTS:
        return InvalidValue(f"{name} takes {_CONTENTS[name]}")
    return InvalidValue(f"{reprlib.repr(name)} names no type; a dict with that key is spelled $dict: [[key, value]]")
