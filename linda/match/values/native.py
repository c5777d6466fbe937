"""Users' Python objects to canonical values, and back to a reader's own dataclasses, NamedTuples and arrays."""

import sys
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from functools import lru_cache
from itertools import chain
from types import SimpleNamespace
from typing import Any, get_args, get_origin, get_type_hints
from uuid import UUID

from linda.errors import InvalidValue, LindaError
from linda.limits import DEFAULT_LIMITS, Limits
from linda.match.row import Fields
from linda.match.values.canonical import (
    SCALARS,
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
from linda.match.values.ndarrays import from_numpy, to_numpy


@lru_cache(maxsize=1024)
def field_names(cls: type) -> tuple[str, ...] | None:
    """The fields of a record class, or None for any other class."""
    if hasattr(cls, "__dataclass_fields__"):
        import dataclasses  # slow to import, and already loaded by whoever has a dataclass

        return tuple(field.name for field in dataclasses.fields(cls))
    return getattr(cls, "_fields", None) if issubclass(cls, tuple) else None


def rebuild_objects(value: Any, classes: Mapping[str, type]) -> Any:
    """A copy of a canonical value, with ndarrays for Arrays, and instances of `classes` for the Records they name."""
    kind = type(value)
    if kind in SCALARS:
        return value
    if kind is list or kind is tuple:
        return kind(
            value if SCALARS.issuperset(map(type, value)) else [rebuild_objects(item, classes) for item in value]
        )
    if kind is dict:
        return {_rebuild_key(name, classes): rebuild_objects(item, classes) for name, item in value.items()}
    if kind is set or kind is frozenset:
        return kind([_rebuild_key(member, classes) for member in value])
    if kind is Record:
        return _rebuild_record(value, classes)
    return to_numpy(value) if kind is Array else value


def _rebuild_key(value: Any, classes: Mapping[str, type]) -> Any:
    rebuilt = rebuild_objects(value, classes)
    try:
        hash(rebuilt)
    except TypeError:  # the reader's class is not frozen, though the writer's was
        return value
    return rebuilt


def _rebuild_record(record: Record, classes: Mapping[str, type]) -> Any:
    cls = classes.get(record._name)
    names = field_names(cls) if cls else None
    if cls is None or names is None or record._fields.keys() != set(names):
        return Record(record._name, rebuild_objects(record._fields, classes))
    classes = {**classes, **_annotated_classes(cls)}
    fields = {name: rebuild_objects(record[name], classes) for name in names}
    if issubclass(cls, tuple):
        return tuple.__new__(cls, fields.values())
    builtin: Any = next(base for base in cls.__mro__ if base.__module__ == "builtins")  # object, or Exception, say
    instance = builtin.__new__(cls)
    for name, value in fields.items():
        object.__setattr__(instance, name, value)
    return instance


@lru_cache(maxsize=1024)
def _annotated_classes(cls: type) -> dict[str, type]:
    """The record classes in a class's annotations: whoever asks for a Line wants its Points back too."""
    try:
        hints = list(get_type_hints(cls).values())
    except (NameError, TypeError, AttributeError, SyntaxError):  # an annotation that does not evaluate here
        hints = [hint for base in cls.__mro__ for hint in _own_annotations(base).values()]
    return _record_classes(hints)


@lru_cache(maxsize=1024)
def returned_classes(function: Callable[..., Any]) -> dict[str, type]:
    """The record classes in a function's return annotation, or the class itself if it is one."""
    if isinstance(function, type):
        return _record_classes([function])
    import inspect  # slow to import

    try:
        function = inspect.unwrap(function)
        if (hint := _own_annotations(function).get("return")) is None:
            return {}
        holder = SimpleNamespace(__annotations__={"return": hint})  # its other annotations may not evaluate here
        return _record_classes([*get_type_hints(holder, getattr(function, "__globals__", {})).values()])
    except (NameError, TypeError, AttributeError, SyntaxError, ValueError):
        return {}


def _record_classes(hints: list[Any]) -> dict[str, type]:
    found = {}
    while hints:
        hint = hints.pop()
        hints += get_args(hint)
        named = get_origin(hint) or hint
        if isinstance(named, type) and field_names(named) is not None:
            found[named.__name__] = named
    return found


def _own_annotations(owner: Any) -> Mapping[str, Any]:
    if sys.version_info >= (3, 14):  # reading `__annotations__` evaluates them, which raises for an unknown name
        from annotationlib import Format, get_annotations

        return get_annotations(owner, format=Format.FORWARDREF)
    return getattr(owner, "__annotations__", {})


__all__ = ["canonical", "canonical_fields", "canonical_many", "canonical_with", "rebuild_objects", "returned_classes"]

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
        if isinstance(value, _CONTAINERS) or hasattr(type(value), "__dataclass_fields__"):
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
        if (names := field_names(cls)) is not None:
            return self._record(cls.__name__, _read_fields(value, names), depth)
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


def _read_fields(record: Any, names: Sequence[str]) -> dict[str, Any]:
    try:
        return {name: getattr(record, name) for name in names}
    except AttributeError as error:
        raise InvalidValue(f"a field of this {type(record).__name__} is not set: {error}") from None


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
