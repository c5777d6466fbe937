"""The table of record adapters: which classes are records, and how an instance becomes fields and back.

No library is imported to recognise its classes, since whoever has an instance has loaded it.
"""

import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import date, time, timedelta, timezone
from decimal import Decimal
from enum import Enum, Flag
from functools import cache, lru_cache, partial
from types import GenericAlias
from typing import Any, NamedTuple, TypeAlias, TypeVar
from uuid import UUID

from linda.errors import InvalidValue
from linda.match.values import frames
from linda.match.values.annotations import field_hints
from linda.match.values.canonical import SCALARS, Array, Record

T = TypeVar("T")
Named: TypeAlias = dict[str, Any]
Defaults: TypeAlias = Mapping[str, Callable[[Named], Any]]
"""For each field that has a default, what makes it, given the fields before it."""

TIME = "linda_time"

_OWN_TYPES = {*SCALARS, list, tuple, dict, set, frozenset, Decimal, UUID, date, timedelta, Record, Array}
_CLOCK = ("hour", "minute", "second", "microsecond")
_PATHS = {"linda_path": "Path", "linda_posix_path": "PurePosixPath", "linda_windows_path": "PureWindowsPath"}


class Misfit(Exception):
    """A record's fields do not make an instance of the reader's class."""


class Adapter(NamedTuple):
    """How the instances of one class travel as records."""

    name: str
    dump: Callable[[Any], Named]
    load: Callable[[Named], Any]  # raises `Misfit`
    hints: Callable[[], Mapping[str, Any]] = dict  # the annotations of its fields
    basic: bool = False  # a dataclass or a NamedTuple, which every release can rebuild


_registered: dict[type, Adapter] = {}


def register_record(cls: type[T], dump: Callable[[T], dict[str, Any]], load: Callable[[dict[str, Any]], T]) -> None:
    """Make a class a record: `dump` gives an instance's fields as a dict of values, and `load` takes that dict."""
    if not (isinstance(cls, type) and callable(dump) and callable(load)):
        raise InvalidValue("register_record() takes a class, a function that dumps an instance, and one that loads it")
    if cls in _OWN_TYPES or (cls.__module__ == "datetime" and issubclass(cls, date)) or _built_in_name(cls):
        raise InvalidValue(f"{cls.__name__} is a value already, and cannot be registered")

    def checked_dump(value: T) -> Named:
        fields = dump(value)
        if not isinstance(fields, dict) or not all(type(name) is str for name in fields):
            raise InvalidValue(f"the dump of {cls.__name__} must give a dict with str keys, not {fields!r:.60}")
        return fields

    _registered[cls] = Adapter(_name_of(cls), checked_dump, load, cache(partial(field_hints, cls)))
    adapter_of.cache_clear()


@lru_cache(maxsize=1024)
def adapter_of(cls: type) -> Adapter | None:
    """The adapter of a record class, or None for any other class."""
    if cls in _registered:
        return _registered[cls]
    if name := _built_in_name(cls):
        return BUILT_IN[name]
    if (names := field_names(cls)) is not None:
        return _declared(cls, names, _basic_defaults(cls))._replace(basic=True)
    if issubclass(cls, Enum):
        plain = getattr(cls, "_member_type_", object) is object
        return Adapter(_name_of(cls), partial(_read, ("name", "value")), partial(_member, cls)) if plain else None
    if hasattr(cls, "__attrs_attrs__"):
        return _attrs(cls)
    return _model(cls) if _extends(cls, "pydantic.main", "BaseModel") and hasattr(cls, "model_fields") else None


@lru_cache(maxsize=1024)
def field_names(cls: type) -> tuple[str, ...] | None:
    """The fields of a dataclass or a NamedTuple, or None for any other class."""
    if hasattr(cls, "__dataclass_fields__"):
        import dataclasses  # slow to import, and already loaded by whoever has a dataclass

        return tuple(field.name for field in dataclasses.fields(cls))
    return getattr(cls, "_fields", None) if issubclass(cls, tuple) else None


def _extends(cls: type, module: str, name: str) -> bool:
    base = getattr(sys.modules.get(module), name, None)
    return isinstance(base, type) and issubclass(cls, base)


def _name_of(cls: type) -> str:
    name = cls.__name__.partition("[")[0]  # as in a generic model's
    if name in BUILT_IN:
        raise InvalidValue(f"no class may be called {name}, which is the name of a built-in record")
    return name


def _read(names: Sequence[str], record: Any) -> Named:
    try:
        return {name: getattr(record, name) for name in names}
    except AttributeError as error:
        raise InvalidValue(f"a field of this {type(record).__name__} is not set: {error}") from None


def _completed(fields: Named, names: Collection[str], defaults: Defaults) -> Named:
    """The fields in their class's order, with defaults for those that are missing."""
    whole: Named = {}
    for name in names:
        if name not in fields and name not in defaults:
            raise Misfit(f"it lacks the field {name}, which has no default")
        whole[name] = fields[name] if name in fields else defaults[name](whole)
    if not fields.keys() <= whole.keys():
        raise Misfit(f"the class has no field {min(fields.keys() - whole.keys())!r:.60}")
    return whole


def _constant(value: Any) -> Callable[[Named], Any]:
    return lambda earlier: value


def _made_by(factory: Callable[[], Any]) -> Callable[[Named], Any]:
    return lambda earlier: factory()


def _declared(cls: type, names: Sequence[str], defaults: Defaults) -> Adapter:
    """The adapter of a class whose instances are their declared fields and no more."""
    return Adapter(
        _name_of(cls),
        partial(_read, names),
        lambda fields: _instance(cls, _completed(fields, names, defaults)),
        cache(partial(field_hints, cls)),
    )


def _instance(cls: type, fields: Named) -> Any:
    if issubclass(cls, tuple):
        return tuple.__new__(cls, fields.values())
    builtin: Any = next(base for base in cls.__mro__ if base.__module__ == "builtins")  # object, or Exception, say
    instance = builtin.__new__(cls)
    for name, value in fields.items():
        object.__setattr__(instance, name, value)
    return instance


def _basic_defaults(cls: type) -> Defaults:
    if not hasattr(cls, "__dataclass_fields__"):
        return {name: _constant(value) for name, value in getattr(cls, "_field_defaults", {}).items()}
    from dataclasses import MISSING, fields

    made = {each.name: _made_by(each.default_factory) for each in fields(cls) if each.default_factory is not MISSING}
    return made | {each.name: _constant(each.default) for each in fields(cls) if each.default is not MISSING}


def _member(cls: type[Enum], fields: Named) -> Enum:
    """By its name, so that a member outlives a change of its value. Flags that are combined have only a value."""
    name = _completed(fields, ("name", "value"), {})["name"]
    if type(name) is str and name in cls.__members__:
        return cls[name]
    if issubclass(cls, Flag):
        return cls(fields["value"])
    raise Misfit(f"the enum has no member {name!r:.60}")


def _attrs(cls: Any) -> Adapter:
    attr, attributes = sys.modules["attr"], cls.__attrs_attrs__

    def default(given: Any, earlier: Named) -> Any:
        if not isinstance(given, attr.Factory):
            return given
        return given.factory(_instance(cls, earlier)) if given.takes_self else given.factory()

    def load(fields: Named) -> Any:
        instance = declared.load(fields)
        if "_attrs_cached_hash" in getattr(getattr(cls.__hash__, "__code__", None), "co_names", ()):
            object.__setattr__(instance, "_attrs_cached_hash", None)
        return instance

    defaults = {each.name: partial(default, each.default) for each in attributes if each.default is not attr.NOTHING}
    declared = _declared(cls, [each.name for each in attributes], defaults)
    hints = cache(lambda: {each.name: each.type for each in attributes} | field_hints(cls))
    return declared._replace(load=load, hints=hints)


def _model(cls: Any) -> Adapter:
    """The adapter of a pydantic model."""

    @cache
    def hints() -> Named:
        cls.model_rebuild(raise_errors=False)  # it may name a class that was defined after it
        annotations = {name: field.annotation for name, field in cls.model_fields.items()}
        if cls.model_config.get("use_enum_values"):  # its fields hold no members, so only its records are of use
            return {"": GenericAlias(tuple, tuple(annotations.values()))}
        return annotations

    def dump(model: Any) -> Named:
        return _read(cls.model_fields, model) | (model.__pydantic_extra__ or {})

    def default(field: Any, earlier: Named) -> Any:
        if getattr(field, "default_factory_takes_validated_data", False):
            return field.default_factory(earlier)
        return field.get_default(call_default_factory=True)

    def load(fields: Named) -> Any:
        known, extra = cls.model_fields, None
        state: Named = {"__pydantic_fields_set__": set(fields), "__pydantic_private__": None}
        if cls.model_config.get("extra") == "allow":
            extra = {name: value for name, value in fields.items() if name not in known}
            fields = {name: value for name, value in fields.items() if name in known}
        defaults = {name: partial(default, field) for name, field in known.items() if not field.is_required()}
        whole = _completed(fields, known, defaults)
        model = cls.__new__(cls)
        model.__setstate__(state | {"__dict__": dict(whole), "__pydantic_extra__": extra})
        if cls.__pydantic_post_init__:  # which makes the private attributes
            model.model_post_init(None)
            vars(model).update(whole)
        return model

    return Adapter(_name_of(cls), dump, load, hints)


def _dump_time(value: time) -> Named:
    if value.tzinfo is not None and value.utcoffset() is None:
        raise InvalidValue("this time's zone has no offset without a date; use a datetime, or a fixed offset")
    return _read(_CLOCK, value) | {"offset": value.utcoffset()}


def _load_time(fields: Named) -> time:
    hour, minute, second, microsecond, offset = _completed(fields, (*_CLOCK, "offset"), {}).values()
    return time(hour, minute, second, microsecond, None if offset is None else timezone(offset))


def _load_path(flavour: str, fields: Named) -> Any:
    import pathlib

    return getattr(pathlib, flavour)(_completed(fields, ("path",), {})["path"])


def _built_in_name(cls: type) -> str | None:
    if issubclass(cls, time):
        return TIME
    homes = {name: ("pathlib", flavour) for name, flavour in _PATHS.items()} | frames.CLASSES
    return next((name for name, home in homes.items() if _extends(cls, *home)), None)


BUILT_IN = {
    TIME: Adapter(TIME, _dump_time, _load_time),
    **{
        name: Adapter(name, lambda path: {"path": path.as_posix()}, partial(_load_path, flavour))
        for name, flavour in _PATHS.items()
    },
    **{name: Adapter(name, partial(frames.dump, name), partial(frames.load, name)) for name in frames.CLASSES},
}
"""The records that every reader rebuilds, whatever its template names."""
