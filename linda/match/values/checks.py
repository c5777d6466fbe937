"""What a value must pass to be canonical, whether it comes from a program or from the wire.

Each check returns what it accepted, and refuses before doing any work that a small input could make slow.
"""

import reprlib
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from linda.errors import InvalidValue, LimitExceeded, LindaError
from linda.limits import Limits
from linda.match.values.canonical import key, type_name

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


def make_set(members: Sequence[Any]) -> set[Any]:
    return set(_check_distinct(members, "set member"))


def make_dict(keys: Sequence[Any], values: Sequence[Any]) -> dict[Any, Any]:
    return dict(zip(_check_distinct(keys, "dict key"), values, strict=True))


def _check_distinct(members: Sequence[Any], role: str) -> Sequence[Any]:
    """Members must differ both for Python (1 and 1.0 do not) and for Linda (two NaNs do not)."""
    if set(map(type, members)) <= {str} and len(set(members)) == len(members):
        return members
    hashes = [_hash(member, role) for member in members]
    if len(hashes) > _MAX_COLLISIONS and max(Counter(hashes).values()) > _MAX_COLLISIONS:
        raise LimitExceeded(f"more than {_MAX_COLLISIONS} {role}s share one hash, which would stall every reader")
    if len(set(members)) < len(members) or len(set(map(key, members))) < len(members):
        raise InvalidValue(f"two {role}s are equal, among {reprlib.repr(members)}")
    return members


def _hash(member: Any, role: str) -> int:
    try:
        return hash(member)
    except TypeError:
        raise InvalidValue(f"a {role} must be hashable, and this {type_name(member)} is not") from None
