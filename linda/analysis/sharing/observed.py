"""The shape of an event that is at hand. Nothing checks a record against its annotations, so they cannot be trusted."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import repeat
from typing import Any

from linda.analysis.sharing.terms import ARRAY, IMMUTABLE, Kind, Shape, event_shape, pattern_fields
from linda.match.values.adapters import field_names
from linda.match.values.canonical import SCALARS, Array, Record

_MIXED = Shape("unknown")
_VECTOR = Shape("array", (IMMUTABLE,))
_KINDS: dict[type, Kind] = {list: "list", set: "list", tuple: "tuple", frozenset: "tuple"}
# Reading a field runs none of these. From Python 3.15 on, a dataclass's `__doc__` is a descriptor.
_BUILDING = {"__init__", "__post_init__", "__new__", "__annotate__", "__annotate_func__", "__doc__"}
_GENERATORS = ("dataclasses", "collections", "typing", "reprlib")


class _Unfit(Exception):
    """Merely reading the event may run code, or hand a mutable part to someone else's."""


def observe(match: Any) -> Shape | None:
    """Equal shapes are one object. None is for an event that must never be shared."""
    try:
        return _match(match)
    except (_Unfit, RecursionError):
        return None


def joined(parts: Mapping[str, Shape | list[Shape]]) -> Shape:
    """The shape of a pattern's match, given that of each part's event, or of each event in a window."""
    shapes = [_interned("list", (*dict.fromkeys(each),)) if isinstance(each, list) else each for each in parts.values()]
    whole = event_shape(pattern_fields(dict(zip(parts, shapes, strict=True))))
    return _interned("tuple", whole.items, tuple(whole.members.items()), True)


@lru_cache(4096)
def _interned(
    kind: Kind,
    items: tuple[Shape, ...],
    members: tuple[tuple[str, Shape], ...] = (),
    ordered: bool = False,
    coded: bool = False,
) -> Shape:
    return Shape(kind, items, dict(members), ordered, coded or any(item.coded for item in items))


def _shape(value: Any) -> Shape:
    cls: type = type(value)
    if cls in SCALARS or cls is Array:
        return IMMUTABLE
    if cls is dict:
        return _interned("dict", (_keys(value), _common(value.values())))
    if cls in _KINDS:
        return _interned(_KINDS[cls], (_keys(value) if cls in (set, frozenset) else _common(value),))
    if cls is Record:
        return _record(value._fields, False, False)
    if (names := field_names(cls)) is not None:
        coded = _has_code(cls)
        return _record(dict(zip(names, map(getattr, repeat(value), names), strict=True)), issubclass(cls, tuple), coded)
    if cls.__name__ == "ndarray":
        return _VECTOR if value.ndim == 1 else ARRAY
    return _refuse()


def _match(match: Any) -> Shape:
    known = {id(field): _shape(field) for field in match}
    members = tuple((name, known.get(id(value)) or _shape(value)) for name, value in match._bindings().items())
    return _interned("tuple", tuple(known[id(field)] for field in match), members, True)


def _record(fields: Mapping[str, Any], ordered: bool, coded: bool) -> Shape:
    if SCALARS.issuperset(map(type, fields.values())):
        return _flat_record(tuple(fields), ordered, coded)
    members = {name: _shape(value) for name, value in fields.items()}
    return _interned("record", tuple(members.values()), tuple(members.items()), ordered, coded)


@lru_cache(4096)
def _flat_record(names: tuple[str, ...], ordered: bool, coded: bool) -> Shape:
    return _interned("record", (IMMUTABLE,) * len(names), tuple(zip(names, repeat(IMMUTABLE))), ordered, coded)


def _common(values: Iterable[Any]) -> Shape:
    if SCALARS.issuperset(map(type, values)):
        return IMMUTABLE
    shapes = set(map(_shape, values))
    if len(shapes) == 1:
        return shapes.pop()
    return _refuse() if any(shape.coded for shape in shapes) else _MIXED


def _keys(keys: Iterable[Any]) -> Shape:
    shape = _common(keys)
    return _refuse() if shape.mutable else shape


def _refuse() -> Shape:
    raise _Unfit


@lru_cache(1024)
def _has_code(cls: type) -> bool:
    """Whether a record class has methods or properties. Those that run unasked, such as `__len__`, are unfit."""
    coded, fields = False, field_names(cls) or ()
    for base in cls.__mro__:
        if base.__module__ == "builtins" and base not in (object, tuple):
            raise _Unfit
        for name, member in vars(base).items() if base.__module__ not in ("builtins", "typing") else ():
            if name not in _BUILDING and _is_users_code(member):
                if name.startswith("__") or name in fields:
                    raise _Unfit
                coded = True
    return coded


def _is_users_code(member: Any) -> bool:
    member = getattr(member, "__func__", member)
    if type(member).__name__ in ("member_descriptor", "getset_descriptor", "_tuplegetter"):
        return False
    if code := getattr(getattr(member, "__wrapped__", member), "__code__", None):
        made = code.co_filename == "<string>" and "__create_fn__" in code.co_qualname
        return not made and member.__globals__.get("__name__") not in _GENERATORS
    return hasattr(type(member), "__get__")
