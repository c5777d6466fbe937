"""The arguments of a job that goes by name: how an evaluator rebuilds them, and whether that gives them back."""

import sys
from collections.abc import Iterator
from itertools import chain, repeat
from typing import Any

from linda.match.values.adapters import BUILT_IN, adapter_of
from linda.match.values.annotations import Signature, signature_of
from linda.match.values.canonical import SCALARS, Record
from linda.match.values.rebuilding import Warn, rebuild_objects, record_classes

_SCALAR_TYPES = tuple(SCALARS)
_HOMES_OF_VALUES = ("builtins", "decimal", "uuid", "datetime", "numpy")


def signature(function: Any) -> Signature:
    """The annotations of what may be a function."""
    try:
        return signature_of(function) if callable(function) else Signature()
    except TypeError:  # it cannot be hashed
        return Signature()


def takes_scalars(function: Any) -> bool:
    """Whether scalars reach it as they are, because no annotation could make enums of them."""
    hints = signature(function)
    return all(hint is None or hint in _SCALAR_TYPES for hint in (*hints.positional, hints.rest))


def rebuilt(function: Any, module: str, args: Any, kwargs: Any, warn: Warn) -> tuple[list[Any], dict[str, Any]]:
    """Canonical arguments, rebuilt by the function's annotations, and else by the classes that its module has."""
    hints = signature(function)
    classes = {name: item for name, item in vars(sys.modules[module]).items() if isinstance(item, type)}
    classes |= record_classes(*hints.positional, *hints.named.values(), hints.rest, hints.other)
    positional = zip(args, chain(hints.positional, repeat(hints.rest)), strict=False)
    return [rebuild_objects(item, classes, hint, warn) for item, hint in positional], {
        name: rebuild_objects(item, classes, hints.named.get(name, hints.other), warn) for name, item in kwargs.items()
    }


def suit_every_release(arguments: Any, module: str, stand_in: type) -> bool:
    """Whether an evaluator that reads no annotations gives them back: it knows only the module's basic records."""

    def suits(kind: type) -> bool:
        if adapter := adapter_of(kind):
            return adapter.basic and getattr(sys.modules[module], kind.__name__, None) is kind
        return kind is stand_in or kind.__module__.partition(".")[0] in _HOMES_OF_VALUES

    return all(map(suits, _types_in(arguments)))


def have_adapted_records(arguments: Any) -> bool:
    """Whether they hold a record that is neither a dataclass nor a NamedTuple."""
    return any(adapter and not adapter.basic for adapter in map(adapter_of, _types_in(arguments)))


def first_changed(given: Any, back: Any, stand_in: type) -> type | None:
    """The type of the first part of `given` that has another type in `back`, or has lost an attribute."""
    kind: type = type(given)
    if kind is stand_in or (adapter_of(kind) is None and kind.__module__.partition(".")[0] == "numpy"):
        return None
    if kind is not type(back):
        return None if kind in (bytearray, memoryview) else kind
    if _has_lost_state(given, back):
        return kind
    if kind is set or kind is frozenset:
        return next(iter({*_types_in(given)} - {*_types_in(back), stand_in}), None)
    pairs = zip(_parts(given), _parts(back), strict=False)
    return next(filter(None, (first_changed(*pair, stand_in) for pair in pairs)), None)


def _has_lost_state(given: Any, back: Any) -> bool:
    """Whether a record has attributes beside its fields, other than caches, that rebuilding does not give it."""
    kind: type = type(given)
    if (adapter := adapter_of(kind)) is None or adapter.name in BUILT_IN:
        return False
    if any(not hasattr(kind, name) for name in getattr(given, "__dict__", {}).keys() - getattr(back, "__dict__", {})):
        return True
    try:
        return bool(getattr(given, "__pydantic_private__", None) != getattr(back, "__pydantic_private__", None))
    except ValueError:  # arrays do not compare so
        return True


def _types_in(value: Any) -> Iterator[type]:
    pending, seen = [value], {}
    while pending:
        value = pending.pop()
        if type(value) not in SCALARS and id(value) not in seen:
            seen[id(value)] = value
            yield type(value)
            pending += _parts(value)


def _parts(value: Any) -> list[Any]:
    kind: type = type(value)
    if adapter := adapter_of(kind):
        return [] if adapter.name in BUILT_IN else [*adapter.dump(value).values()]
    if kind is Record:
        return [*value._fields.values()]
    if isinstance(value, dict):
        return [*value, *value.values()]
    return [*value] if isinstance(value, list | tuple | set | frozenset) else []
