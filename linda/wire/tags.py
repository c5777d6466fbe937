"""The CBOR tag for each value that needs one: a registered tag where one is exact, else tag 27 with a name."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from cbor2 import CBORTag

from linda.errors import InvalidValue
from linda.limits import UNLIMITED, Limits
from linda.match.values.canonical import Array, check_int, item_size
from linda.wire import named

_DATETIME, _EPOCH_TIME, _BIGNUM, _NEGATIVE_BIGNUM, _DECIMAL = 0, 1, 2, 3, 4
_NAMED, _UUID, _MATRIX, _EPOCH_DAYS, _SET, _DURATION, _DATE = 27, 37, 40, 100, 258, 1002, 1004
_SECONDS, _MICROSECONDS = 1, -6  # keys of a duration
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

# The typed arrays of RFC 8746: a block of tags for each kind of number, big-endian first.
_DTYPES = (
    {64: "|u1", 65: ">u2", 66: ">u4", 67: ">u8", 69: "<u2", 70: "<u4", 71: "<u8"}
    | {72: "|i1", 73: ">i2", 74: ">i4", 75: ">i8", 77: "<i2", 78: "<i4", 79: "<i8"}
    | {80: ">f2", 81: ">f4", 82: ">f8", 84: "<f2", 85: "<f4", 86: "<f8"}
)
_TYPED_ARRAYS = {dtype: number for number, dtype in _DTYPES.items()}


def write(value: Any, pack: named.Pack) -> CBORTag:
    """The tag for a value; `pack` encodes the values within it."""
    kind = type(value)
    if kind is datetime and value.tzinfo is not None and not value.utcoffset() % timedelta(minutes=1):
        return CBORTag(_DATETIME, value.isoformat())
    if kind is date:
        return CBORTag(_DATE, value.isoformat())
    if kind is timedelta:
        return CBORTag(_DURATION, {_SECONDS: value // timedelta(seconds=1), _MICROSECONDS: value.microseconds})
    if kind is UUID:
        return CBORTag(_UUID, value.bytes)
    if kind is Decimal and value.is_finite() and not (value.is_zero() and value.is_signed()):
        sign, digits, exponent = value.as_tuple()
        return CBORTag(_DECIMAL, [exponent, int(Decimal((sign, digits, 0)))])
    if kind is set:
        return CBORTag(_SET, pack(list(value)))
    if kind is Array and value.dtype in _TYPED_ARRAYS and value.shape and value.data:
        items = CBORTag(_TYPED_ARRAYS[value.dtype], value.data)
        return items if len(value.shape) == 1 else CBORTag(_MATRIX, [list(value.shape), items])
    return CBORTag(_NAMED, list(named.spell(value, pack)))


def read(tag: CBORTag, unpack: named.Unpack, limits: Limits, depth: int) -> Any:
    """The value that a tag spells."""
    number, content = tag.tag, tag.value
    match content:
        case [str(name), inner] if number == _NAMED:
            return named.read(name, inner, unpack, limits, depth)
        case list() if number == _SET:
            return named.read("$set", content, unpack, limits, depth)
        case bytes() if number in (_BIGNUM, _NEGATIVE_BIGNUM):
            return _integer(tag, limits)
        case [exponent, mantissa] if number == _DECIMAL:
            return _decimal(_integer(exponent, limits), _integer(mantissa, limits), limits)
        case bytes() if number == _UUID and len(content) == 16:
            return UUID(bytes=content)
        case bytes() if number in _DTYPES:
            return Array(_DTYPES[number], (len(content) // item_size(_DTYPES[number]),), content)
        case [list(shape), CBORTag() as items] if number == _MATRIX and items.tag in _DTYPES:
            return Array(_DTYPES[items.tag], tuple(shape), items.value)
    return named.build(f"CBOR tag {number}", lambda content: _time(number, content), content)


def restore_int(plain: Any) -> Any:
    """The int that a bignum's tag spells. Any other plain data is returned as it is."""
    return _integer(plain, UNLIMITED) if _is_bignum(plain) else plain


def _is_bignum(plain: Any) -> bool:
    return type(plain) is CBORTag and plain.tag in (_BIGNUM, _NEGATIVE_BIGNUM) and type(plain.value) is bytes


def _integer(plain: Any, limits: Limits) -> int:
    if type(plain) is int:
        return check_int(plain, limits)
    if _is_bignum(plain):
        magnitude = int.from_bytes(plain.value)
        return check_int(magnitude if plain.tag == _BIGNUM else -1 - magnitude, limits)
    raise InvalidValue(f"CBOR tag {_DECIMAL} takes two integers")


def _decimal(exponent: int, mantissa: int, limits: Limits) -> Decimal:
    if abs(exponent) > limits.digits:
        raise limits.exceeded("digits", f"a Decimal has an exponent past {limits.digits:,}")
    sign, digits, _ = Decimal(mantissa).as_tuple()
    return Decimal((sign, digits, exponent))


def _time(number: int, content: Any) -> date | timedelta:
    kind = type(content)
    if number == _DATETIME and kind is str and (moment := datetime.fromisoformat(content)).tzinfo is not None:
        return moment
    if number == _EPOCH_TIME and kind in (int, float):
        return _EPOCH + timedelta(seconds=content)
    if number == _DATE and kind is str:
        return date.fromisoformat(content)
    if number == _EPOCH_DAYS and kind is int:
        return _EPOCH.date() + timedelta(days=content)
    if number == _DURATION and kind is dict and _is_duration(content):
        return timedelta(seconds=content[_SECONDS], microseconds=content.get(_MICROSECONDS, 0))
    raise InvalidValue(f"CBOR tag {number} is not one that Linda knows, or has the wrong content")


def _is_duration(parts: dict[Any, Any]) -> bool:
    whole = all(type(part) is int for part in parts.values())
    return whole and parts.keys() in ({_SECONDS}, {_SECONDS, _MICROSECONDS})
