"""The values that have no literal in Python, and the containers. Printed values are read back through these."""

from collections.abc import Callable, Collection, Sequence
from datetime import date, datetime, timedelta
from decimal import Context, Decimal, InvalidOperation
from typing import Any

from linda.errors import LindaError
from linda.match.guard.budget import Budget, Malformed, Unknown
from linda.match.guard.operators import COLLECTIONS, NUMBERS, as_decimal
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
