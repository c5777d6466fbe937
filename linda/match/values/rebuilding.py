"""Canonical values back to a reader's own objects, by the classes that it names and by their annotations."""

from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from enum import Enum
from functools import lru_cache
from itertools import repeat
from types import UnionType
from typing import Annotated, Any, Literal, TypeAlias, Union, get_args, get_origin

from linda.errors import InvalidValue
from linda.match.values.adapters import BUILT_IN, Adapter, Misfit, adapter_of
from linda.match.values.annotations import field_hints
from linda.match.values.canonical import SCALARS, Array, Record
from linda.match.values.ndarrays import to_numpy

Classes: TypeAlias = Mapping[str, type]
Warn: TypeAlias = Callable[[str], object]

keeps_records = ContextVar("keeps_records", default=False)
"""Set by a program that shows or passes on values, and so wants even the built-in records as they were written."""

_cached_field_hints = lru_cache(maxsize=1024)(field_hints)


def rebuild_objects(value: Any, classes: Classes, hint: Any = None, warn: Warn = id) -> Any:
    """A copy of a canonical value, with ndarrays for Arrays, and instances for the Records whose classes are known.

    Those are the built-in ones, `classes`, and what the annotation `hint` names. `warn` is told of each misfit.
    """
    kind = type(value)
    if kind in SCALARS:
        return value if hint is None or hint is kind else _as_member(value, hint)
    if kind is list or kind is tuple:
        hints = _item_hints(hint, value)
        if hints is None and SCALARS.issuperset(map(type, value)):
            return kind(value)
        pairs = zip(value, hints or repeat(None), strict=False)
        return kind([rebuild_objects(item, classes, each, warn) for item, each in pairs])
    if kind is dict:
        of_keys, of_items = _entry_hints(hint)
        declared = {} if hint is None else _typed_dict_hints(hint)
        return {
            _rebuild_key(name, classes, of_keys, warn): rebuild_objects(
                item, classes, declared.get(name, of_items), warn
            )
            for name, item in value.items()
        }
    if kind is set or kind is frozenset:
        pairs = zip(value, _item_hints(hint, value) or repeat(None), strict=False)
        return kind([_rebuild_key(member, classes, each, warn) for member, each in pairs])
    if kind is Record:
        return _rebuild_record(value, classes, hint, warn)
    if kind is Array:
        return to_numpy(value)
    return value if hint is None else _as_member(value, hint)


def record_classes(*hints: Any) -> dict[str, type]:
    """The record classes at any depth of these annotations, by their records' names."""
    found, pending, aliases = {}, list(hints), set()
    while pending:
        hint = pending.pop()
        if id(hint) not in aliases:  # one may name itself
            aliases.add(id(hint))
            for choice in _choices(hint):
                pending += get_args(choice)
                if named := _record_class(choice):
                    found[named[0]] = named[1]
    return found


def _record_class(hint: Any) -> tuple[str, type] | None:
    cls = get_origin(hint) or hint
    return (adapter.name, cls) if isinstance(cls, type) and (adapter := adapter_of(cls)) else None


def _choices(hint: Any) -> Iterator[Any]:
    """The types that an annotation allows, without unions, aliases and metadata."""
    origin = get_origin(hint)
    if origin is None and isinstance(hint, type):
        yield hint
    elif origin is Union or origin is UnionType:
        for each in get_args(hint):
            yield from _choices(each)
    elif origin is Annotated:
        yield from _choices(get_args(hint)[0])
    elif origin is Literal:
        yield from map(type, get_args(hint))
    elif type(hint).__name__ in ("NewType", "TypeAliasType"):
        yield from _choices(getattr(hint, "__supertype__", None) or hint.__value__)
    elif hint is not None:
        yield hint


def _arguments(hint: Any, kind: type) -> tuple[Any, tuple[Any, ...]]:
    """The generic type in an annotation that allows a container of this kind, and its arguments."""
    for choice in _choices(hint):
        origin = get_origin(choice)
        if isinstance(origin, type) and origin in (*kind.__mro__, *_abstract_bases(kind)):
            return origin, get_args(choice)
    return None, ()


@lru_cache
def _abstract_bases(kind: type) -> list[type]:
    from collections import abc

    return [base for name in abc.__all__ if name != "ByteString" and issubclass(kind, base := getattr(abc, name))]


def _item_hints(hint: Any, items: Any) -> Iterator[Any] | None:
    origin, arguments = (None, ()) if hint is None else _arguments(hint, type(items))
    if origin is tuple and ... not in arguments:
        return iter(arguments) if len(arguments) == len(items) else None
    return repeat(arguments[0]) if arguments and arguments[0] not in (*SCALARS,) else None


def _entry_hints(hint: Any) -> tuple[Any, ...]:
    arguments = () if hint is None else _arguments(hint, dict)[1]
    return arguments if len(arguments) == 2 else (None, None)


def _typed_dict_hints(hint: Any) -> Mapping[str, Any]:
    kinds = (each for each in _choices(hint) if isinstance(each, type) and hasattr(each, "__required_keys__"))
    return next(map(_cached_field_hints, kinds), {})


def _as_member(value: Any, hint: Any) -> Any:
    """The member of an `IntEnum` or its like that travelled as this value, if the annotation asks for one."""
    choices = list(_choices(hint))
    if type(value) not in choices:
        for cls in choices:
            if isinstance(cls, type) and issubclass(cls, Enum) and getattr(cls, "_member_type_", None) is type(value):
                try:
                    return cls(value)
                except ValueError:
                    continue
    return value


def _rebuild_key(value: Any, classes: Classes, hint: Any, warn: Warn) -> Any:
    rebuilt = rebuild_objects(value, classes, hint, warn)
    try:
        hash(rebuilt)
    except TypeError:  # the reader's class is not frozen, though the writer's was
        return value
    return rebuilt


def _rebuild_record(record: Record, classes: Classes, hint: Any, warn: Warn) -> Any:
    name = record._name
    if name in BUILT_IN and not keeps_records.get():
        return _rebuild_built_in(record)
    hinted = None if hint is None else dict(filter(None, map(_record_class, _choices(hint)))).get(name)
    cls = hinted or classes.get(name)
    adapter = adapter_of(cls) if cls else None
    if adapter is None or (adapter.name in BUILT_IN and adapter.name != name):  # as when a module imports `Path`
        return Record(name, rebuild_objects(record._fields, classes, None, warn))
    classes, hints = {**classes, **_annotated_classes(adapter)}, adapter.hints()
    fields = {key: rebuild_objects(item, classes, hints.get(key), warn) for key, item in record._fields.items()}
    try:
        return adapter.load(dict(fields))
    except Exception as error:  # loading may run the user's code
        cause = error if isinstance(error, Misfit) else f"loading it raised {type(error).__name__}"
        warn(f"a record {name} does not fit the class of that name, and is read as a Record: {cause}")
        return Record(name, fields)


def _rebuild_built_in(record: Record) -> Any:
    try:
        return BUILT_IN[record._name].load(record._fields)
    except ImportError:
        return Record(record._name, rebuild_objects(record._fields, {}))
    except InvalidValue:
        raise
    except (Misfit, TypeError, ValueError, OverflowError) as error:
        raise InvalidValue(f"a record {record._name} is damaged: {str(error)[:200]}") from None


@lru_cache(maxsize=1024)
def _annotated_classes(adapter: Adapter) -> dict[str, type]:
    """Whoever asks for a Line wants its Points back too."""
    return record_classes(*adapter.hints().values())
