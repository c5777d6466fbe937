"""Users' Python objects to canonical values."""

import sys
from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from itertools import chain
from typing import Any
from uuid import UUID

from linda.errors import InvalidValue, LindaError
from linda.limits import DEFAULT_LIMITS, Limits
from linda.match.row import Fields
from linda.match.values.adapters import adapter_of
from linda.match.values.canonical import (
    Array,
    Record,
    check_arity,
    check_decimal,
    check_int,
    check_text,
    deeper,
    located,
    make_dict,
    make_set,
)
from linda.match.values.ndarrays import from_numpy

_CONTAINERS = (list, tuple, dict, set, frozenset, Record)
_STEPS_SHOWN = 8


def canonical(value: Any, limits: Limits = DEFAULT_LIMITS) -> Any:
    """The canonical form of one value."""
    return value if needs_nothing((value,), limits) else _Walk(limits).start(value, "")


def canonical_with(value: Any, limits: Limits, kind: type, stand_in: Callable[[Any], Any]) -> Any:
    """The canonical form of a value, with the `stand_in` for each instance of `kind` in it."""
    return _Walk(limits, kind, stand_in).start(value, "")


def canonical_fields(fields: Sequence[Any], limits: Limits = DEFAULT_LIMITS) -> Fields:
    """The canonical form of a tuple. Errors count its fields from 0."""
    if not 0 < len(fields) <= limits.fields:
        check_arity(len(fields), limits)
    if needs_nothing(fields, limits):
        return tuple(fields)
    walk = _Walk(limits)
    return tuple([walk.start(value, f"field {number}") for number, value in enumerate(fields)])


def canonical_many(tuples: Iterable[Any], limits: Limits = DEFAULT_LIMITS, first: int = 0) -> list[Fields]:
    """The canonical forms of many tuples. Errors count the tuples from `first`."""
    tuples = list(tuples)
    alike = {tuple, list}.issuperset(map(type, tuples)) and all(tuples) and tuples
    if alike and max(map(len, tuples)) <= limits.fields and needs_nothing(chain.from_iterable(tuples), limits):
        return list(map(tuple, tuples))
    done: list[Fields] = []
    for fields in tuples:
        try:
            if not isinstance(fields, (tuple, list)):
                raise InvalidValue(f"expected a tuple of fields, not {type(fields).__name__}")
            done.append(canonical_fields(fields, limits))
        except LindaError as error:
            raise located(error, f"tuple {first + len(done):,}") from None
    return done


def needs_nothing(fields: Iterable[Any], limits: Limits) -> bool:
    """Whether these are all scalars, and surely canonical."""
    for value in fields:
        kind = type(value)
        if kind is str:
            if not value.isascii():
                return False
        elif kind is int:
            if value.bit_length() > limits.digits:
                return False
        elif not (kind is float or kind is bytes or kind is bool or value is None):
            return False
    return True


class _Walk:
    """One tuple's conversion. After an error, `_path` still leads to the culprit."""

    def __init__(self, limits: Limits, replaced: type | None = None, stand_in: Callable[[Any], Any] = repr) -> None:
        self._limits, self._replaced, self._stand_in = limits, replaced, stand_in
        self._path: list[tuple[str, Any]] = []  # each step is a format, and the index or key that fills it
        self._open: set[int] = set()
        self._size = 0  # a lower bound on the encoded size
        # A list that holds another twice, which holds another twice..., is tiny in memory and vast when written out.
        # Remembering each container's size lets the limit stop it at once. The original is kept so that its id stays.
        self._done: dict[tuple[int, int], tuple[Any, Any, int]] = {}

    def start(self, value: Any, place: str) -> Any:
        try:
            return self._convert(value, 0)
        except LindaError as error:
            path = "".join(step.format(filler)[:40] for step, filler in self._path[:_STEPS_SHOWN])
            if path:
                place = (place or "value") + path + ("..." if len(self._path) > _STEPS_SHOWN else "")
            raise (located(error, place) if place else error) from None

    def _convert(self, value: Any, depth: int) -> Any:
        cls: type = type(value)
        if isinstance(value, _CONTAINERS) or adapter_of(cls):
            return self._once(value, depth)
        if type(value) is self._replaced:
            return self._stand_in(value)
        leaf = _leaf(value, self._limits)
        self._charge(len(leaf) if type(leaf) in (str, bytes) else len(leaf.data) if type(leaf) is Array else 0)
        return leaf

    def _charge(self, size: int) -> None:
        self._size += size
        if self._size > self._limits.tuple_bytes:
            raise self._limits.exceeded("tuple_bytes", f"a tuple takes at least {self._size:,} bytes")

    def _once(self, value: Any, depth: int) -> Any:
        if known := self._done.get((id(value), depth)):
            self._charge(known[2])
            return known[1]
        if id(value) in self._open:
            raise InvalidValue(f"this {type(value).__name__} contains itself")
        self._open.add(id(value))
        before = self._size
        converted = self._container(value, deeper(depth, self._limits))
        self._open.remove(id(value))
        self._done[id(value), depth] = value, converted, self._size - before
        return converted

    def _container(self, value: Any, depth: int) -> Any:
        if isinstance(value, Record):
            return self._record(value._name, value._fields, depth)
        cls: type = type(value)
        if adapter := adapter_of(cls):
            return self._record(adapter.name, adapter.dump(value), depth)
        if isinstance(value, dict):
            keys = self._items(list(value), depth, "<key>")
            return make_dict(keys, self._items(list(value.values()), depth, "[{!r}]", keys))
        if isinstance(value, (set, frozenset)):
            members = make_set(self._items(list(value), depth, "<member>"))
            return members if isinstance(value, set) else frozenset(members)
        items = self._items(list(value), depth, "[{}]")
        return items if isinstance(value, list) else tuple(items)

    def _record(self, name: str, fields: dict[str, Any], depth: int) -> Record:
        names = list(map(check_text, fields))
        return Record(name, dict(zip(names, self._items(list(fields.values()), depth, ".{}", names), strict=True)))

    def _items(self, items: list[Any], depth: int, step: str, labels: Sequence[Any] = ()) -> list[Any]:
        """Convert `items` in place."""
        self._charge(len(items))
        if needs_nothing(items, self._limits):
            self._charge(sum([len(item) for item in items if type(item) is str or type(item) is bytes]))
            return items
        for index, item in enumerate(items):
            self._path.append((step, labels[index] if labels else index))
            items[index] = self._convert(item, depth)
            self._path.pop()
        return items


def _leaf(value: Any, limits: Limits) -> Any:
    """The base type's own methods do the converting, since a subclass (an enum, say) may have changed them."""
    if value is None or isinstance(value, (bool, Array)):
        return value
    if isinstance(value, str):
        return check_text(str.__str__(value))
    if isinstance(value, int):
        return check_int(int.__int__(value), limits)
    if isinstance(value, float):
        return float.__float__(value)
    if isinstance(value, (bytes, bytearray, memoryview)):
        return value if type(value) is bytes else _copy_bytes(value)
    if isinstance(value, Decimal):
        return check_decimal(Decimal(value), limits)
    if isinstance(value, UUID):
        return UUID(int=value.int)
    if isinstance(value, (date, timedelta)):
        return _time(value)
    numpy = sys.modules.get("numpy")
    if numpy is not None and isinstance(value, (numpy.ndarray, numpy.generic)):
        return _leaf(from_numpy(value), limits)
    if isinstance(value, Awaitable):
        remedy = "is an `await` missing?"
    else:
        remedy = getattr(type(value), "_linda_remedy", "convert it to a number, str, bytes, container or dataclass")
    raise InvalidValue(f"a value of type {type(value).__name__} cannot be stored; {remedy}")


def _copy_bytes(value: bytes | bytearray | memoryview) -> bytes:
    try:
        return memoryview(value).tobytes()
    except ValueError:
        raise InvalidValue("this memoryview has been released") from None


def _time(value: date | timedelta) -> date | timedelta:
    base: date | timedelta
    if value != value:  # pandas' NaT passes for a datetime
        raise InvalidValue(f"a value of type {type(value).__name__} is not a time; use None")
    if isinstance(value, timedelta):
        base = timedelta(value.days, value.seconds, value.microseconds)
    elif isinstance(value, datetime):
        base = datetime.combine(value.date(), value.time().replace(fold=0))
        offset, value = value.utcoffset(), value.replace(tzinfo=None)
        if offset is not None and value == base:
            return base.replace(tzinfo=timezone(offset))
    else:
        base = date(value.year, value.month, value.day)
    if value != base:
        raise InvalidValue(f"this {type(value).__name__} is finer than a microsecond, so it would not come back equal")
    return base
