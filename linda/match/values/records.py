"""Record classes (dataclasses and NamedTuples), and giving a reader its own types back.

An instance is rebuilt as pickle would do it, without `__init__` or `__post_init__`: they ran once already, for the
writer, and a second run could change the fields or want arguments that were never stored.
"""

import sys
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, get_args, get_origin, get_type_hints

from linda.match.values.canonical import SCALARS, Array, Record
from linda.match.values.ndarrays import to_numpy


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
    found = {}
    while hints:
        hint = hints.pop()
        hints += get_args(hint)
        named = get_origin(hint) or hint
        if isinstance(named, type) and field_names(named) is not None:
            found[named.__name__] = named
    return found


def _own_annotations(cls: type) -> Mapping[str, Any]:
    if sys.version_info >= (3, 14):  # reading `__annotations__` evaluates them, which raises for an unknown name
        from annotationlib import Format, get_annotations

        return get_annotations(cls, format=Format.FORWARDREF)
    return getattr(cls, "__annotations__", {})
