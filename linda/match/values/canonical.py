"""Canonical values: what one must pass, whether it comes from a program or the wire, and when two are the same."""

import math
import re
import reprlib
import struct
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from types import NoneType
from typing import Any, TypeAlias
from uuid import UUID

from linda import effort
from linda.errors import InvalidValue, LimitExceeded, LindaError
from linda.limits import UNLIMITED, Limits
from linda.match.values.packed import Packed, PackedFields

SCALARS = frozenset({NoneType, bool, int, float, str, bytes})
"""The types that every codec carries as they are."""

Pace: TypeAlias = Callable[[Any], Iterable[Any]]
"""How a walk goes through a container's items: by `iter`, or by `in_steps`."""


def in_steps(items: Collection[Any]) -> Iterable[Any]:
    """The items, with the effort of handling them reported."""
    if len(items) > effort.CHUNK:
        return effort.each(list(items))
    effort.spend(len(items))
    return items


def pace_under(limits: Limits) -> Pace:
    """Reading a request may pause. Reading what was accepted before, with no limits, may be part of a change."""
    return iter if limits is UNLIMITED else in_steps


class Record:
    """An instance of a record class, without the class: a name, and fields to read by attribute or by key."""

    __slots__ = ("_fields", "_name")

    def __init__(self, name: str, fields: dict[str, Any]) -> None:
        if type(name) is not str or not name.isidentifier():
            raise InvalidValue("a record's name must be an identifier, such as 'Point'")
        if type(fields) is not dict or any(type(field) is not str for field in fields):
            raise InvalidValue("a record's fields must be a dict with str keys")
        self._name = name
        self._fields = fields

    def __getattr__(self, field: str) -> Any:
        try:
            return self._fields[field]
        except KeyError:
            raise AttributeError(f"the record {self._name} has no field {field!r}") from None

    def __getitem__(self, field: str) -> Any:
        return self._fields[field]

    def __contains__(self, field: object) -> bool:
        return field in self._fields

    __iter__ = None  # or Python would iterate by asking for the keys 0, 1, ...

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Record):
            return NotImplemented
        return self._name == other._name and self._fields == other._fields

    def __hash__(self) -> int:
        return hash((self._name, frozenset(self._fields.items())))

    def __repr__(self) -> str:
        return f"Record({self._name!r}, {self._fields!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Record, (self._name, self._fields)


_DTYPE = re.compile(
    r"\|[biu]1|[<>](?:[iuf][248]|c8|c16)|(?:\|S|[<>]U)[1-9][0-9]{0,7}"
    r"|[<>][mM]8(?:\[(?:[1-9][0-9]{0,8})?(?:[YMWDhms]|[munpfa]s)\])?"
)
_MAX_DIMENSIONS = 32  # the most that every NumPy allows


class Array:
    """A NumPy array without NumPy: its `dtype.str`, its shape, and its items' bytes in row-major order."""

    __slots__ = ("data", "dtype", "shape")

    def __init__(self, dtype: str, shape: tuple[int, ...], data: bytes) -> None:
        size = _byte_size(item_size(dtype), shape)
        if type(data) is not bytes or len(data) != size:
            raise InvalidValue(f"an array of dtype {dtype} and shape {shape} needs {size:,} bytes of data")
        self.dtype = dtype
        self.shape = shape
        self.data = data

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Array):
            return NotImplemented
        return (self.dtype, self.shape, self.data) == (other.dtype, other.shape, other.data)

    def __repr__(self) -> str:
        return f"Array({self.dtype!r}, {self.shape!r}, {self.data!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Array, (self.dtype, self.shape, self.data)


def item_size(dtype: str) -> int:
    """The bytes that one item of an array takes."""
    if type(dtype) is not str or not _DTYPE.fullmatch(dtype):
        raise InvalidValue("an array's dtype must be a boolean, number, string or time type, spelled like '<f8'")
    return int(dtype[2:].partition("[")[0]) * (4 if dtype[1] == "U" else 1)


def _byte_size(item: int, shape: tuple[int, ...]) -> int:
    if type(shape) is not tuple or len(shape) > _MAX_DIMENSIONS or any(type(n) is not int or n < 0 for n in shape):
        raise InvalidValue(f"an array's shape must be up to {_MAX_DIMENSIONS} whole numbers")
    # NumPy refuses an empty array too, if its other dimensions overflow.
    if item * math.prod(filter(None, shape)) >= 2**63:
        raise InvalidValue("an array's shape is too large")
    return item * math.prod(shape)


def type_name(value: Any) -> str:
    """What a formal, or a message, calls the type of a value."""
    if type(value) is Record:
        return value._name
    if type(value) is Array:
        return "ndarray"
    return "None" if value is None else type(value).__name__


_SMALL = 2**60  # below this, an int is its own hash


def key(value: Any) -> Hashable:
    """A str, int or bytes that two values share exactly when they match. It is the same in every process."""
    kind = type(value)
    if kind is str or (kind is int and -_SMALL < value < _SMALL):
        return value  # type: ignore[no-any-return]
    return _ENCODERS[kind](value)


def same(a: Any, b: Any) -> bool:
    """Whether two values match: equal, and of the same type at every depth."""
    kind = type(a)
    if kind is not type(b):
        return False
    if kind in SCALARS:
        return bool(a == b or (a != a and b != b))
    if kind is list or kind is tuple:
        return len(a) == len(b) and all(map(same, a, b))
    if kind in (dict, set, frozenset) and len(a) != len(b):
        return False
    return bool(a == b) if kind is Array else key(a) == key(b)


def _encode(value: Any) -> bytes:
    return _ENCODERS[type(value)](value)


def _join(mark: bytes, parts: Iterable[bytes]) -> bytes:
    return mark + b"".join([b"%d:%b" % (len(part), part) for part in parts])


_pack_double = struct.Struct(">d").pack


def _encode_float(value: float) -> bytes:
    return b"f" + _pack_double(value + 0.0) if value == value else b"f"  # -0.0 + 0.0 is 0.0


def _encode_decimal(value: Decimal) -> bytes:
    if value.is_nan():
        return b"D"
    if value.is_zero():
        return b"D0"
    # Decimal.normalize would round to the precision of the thread's context.
    digits = f"{value:e}".partition("e")[0].replace(".", "").rstrip("0")
    return f"D{digits}e{value.adjusted()}".encode()


def _encode_datetime(value: datetime) -> bytes:
    if value.tzinfo is None:
        return b"N" + value.isoformat().encode()
    return b"A" + _encode(value - datetime(1970, 1, 1, tzinfo=UTC))


def _encode_dict(value: dict[Any, Any]) -> bytes:
    return _join(b"m", sorted(_join(b"", map(_encode, item)) for item in value.items()))


_ENCODERS: dict[type, Callable[[Any], bytes]] = {
    NoneType: lambda value: b"n",
    bool: lambda value: b"T" if value else b"F",
    int: lambda value: b"i%x" % value,
    float: _encode_float,
    str: lambda value: b"s" + value.encode("utf-8", "surrogatepass"),
    bytes: lambda value: b"b" + value,
    Decimal: _encode_decimal,
    UUID: lambda value: b"u" + value.bytes,
    date: lambda value: b"d%d" % value.toordinal(),
    datetime: _encode_datetime,
    timedelta: lambda value: b"p%d,%d,%d" % (value.days, value.seconds, value.microseconds),
    list: lambda value: _join(b"l", map(_encode, value)),
    tuple: lambda value: _join(b"t", map(_encode, value)),
    PackedFields: lambda value: _encode(tuple(value)),
    dict: _encode_dict,
    set: lambda value: _join(b"e", sorted(map(_encode, value))),
    frozenset: lambda value: _join(b"z", sorted(map(_encode, value))),
    Record: lambda value: _join(b"r", (_encode(value._name), _encode_dict(value._fields))),
    Array: lambda value: _join(b"a", map(_encode, (value.dtype, value.shape, value.data))),
}


def weigh(fields: Iterable[Any], pace: Pace = iter) -> int:
    """Roughly the bytes of memory that a tuple takes. It is the same in every process."""
    if type(fields) is PackedFields:
        return 104 + 8 * len(fields) + weigh(fields.parts)
    total = 56
    for value in pace(fields):
        kind = type(value)
        if kind is str:
            total += 64 + (len(value) if value.isascii() else 4 * len(value))
        elif kind is int:
            total += 40 + (value.bit_length() >> 3)
        elif kind is bytes:
            total += 48 + len(value)
        else:
            total += 32 if kind in SCALARS else _weigh_other(value, pace)
    return total


def _weigh_other(value: Any, pace: Pace) -> int:
    kind = type(value)
    if kind is Packed:
        return int(112 + len(value.data) + value.spare)
    if kind is list or kind is tuple or kind is PackedFields:
        return weigh(value, pace)
    if kind is dict:
        return 64 + 24 * len(value) + weigh(value, pace) + weigh(value.values(), pace)
    if kind is set or kind is frozenset:
        return 160 + 40 * len(value) + weigh(value, pace)
    if kind is Record:
        return weigh((value._name, value._fields), pace)
    if kind is Array:
        return weigh((value.dtype, value.shape, value.data))
    return 112 + (len(str(value)) // 2 if kind is Decimal else 0)


# Python builds a set or dict in time quadratic in the members that share a hash. Honest data has a handful at most.
_MAX_COLLISIONS = 64


def located(error: LindaError, place: str) -> LindaError:
    """The same error, saying where it arose."""
    return type(error)(f"{place}: {error}")


def check_arity(count: int, limits: Limits) -> None:
    if count == 0:
        raise InvalidValue("a tuple needs at least one field")
    if count > limits.fields:
        raise limits.exceeded("fields", f"a tuple has {count:,} fields")


def deeper(depth: int, limits: Limits) -> int:
    """The depth of the items of a container that is itself within `depth` others."""
    if depth >= limits.nesting:
        raise limits.exceeded("nesting", f"containers are nested more than {depth} deep")
    return depth + 1


def too_many_digits(limits: Limits) -> LimitExceeded:
    return limits.exceeded("digits", f"a number has more than {limits.digits:,} digits")


def check_int(value: int, limits: Limits) -> int:
    if value.bit_length() > 3 * limits.digits and abs(value) >= 10**limits.digits:  # 2**3 < 10
        raise too_many_digits(limits)
    return value


def check_text(value: str) -> str:
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError as error:
            surrogate = f"U+{ord(value[error.start]):04X}"
            raise InvalidValue(f"a str has the lone surrogate {surrogate}, which is not text; use bytes") from None
    return value


def check_decimal(value: Decimal, limits: Limits) -> Decimal:
    if value.is_snan():
        raise InvalidValue("a signalling Decimal NaN cannot be compared")
    _, digits, exponent = value.as_tuple()
    if len(digits) > limits.digits:
        raise too_many_digits(limits)
    if isinstance(exponent, int) and abs(exponent) > limits.digits:
        raise limits.exceeded("digits", f"a Decimal has the exponent {exponent:,}")
    return value


def make_set(members: Sequence[Any], pace: Pace = iter) -> set[Any]:
    return set(pace(_check_distinct(members, "set member", pace)))


def make_dict(keys: Sequence[Any], values: Sequence[Any], pace: Pace = iter) -> dict[Any, Any]:
    return dict(zip(pace(_check_distinct(keys, "dict key", pace)), values, strict=True))


def _check_distinct(members: Sequence[Any], role: str, pace: Pace) -> Sequence[Any]:
    """Members must differ both for Python (1 and 1.0 do not) and for Linda (two NaNs do not)."""
    if set(map(type, members)) <= {str} and len(set(pace(members))) == len(members):
        return members
    hashes = [_hash(member, role) for member in pace(members)]
    if len(hashes) > _MAX_COLLISIONS and max(Counter(pace(hashes)).values()) > _MAX_COLLISIONS:
        raise LimitExceeded(f"more than {_MAX_COLLISIONS} {role}s share one hash, which would stall every reader")
    if len(set(pace(members))) < len(members) or len(set(map(key, pace(members)))) < len(members):
        raise InvalidValue(f"two {role}s are equal, among {reprlib.repr(members)}")
    return members


def _hash(member: Any, role: str) -> int:
    try:
        return hash(member)
    except TypeError:
        raise InvalidValue(f"a {role} must be hashable, and this {type_name(member)} is not") from None
