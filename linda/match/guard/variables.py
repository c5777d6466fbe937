"""What the free variables of a live function hold, and what a guard makes of the ones that it calls."""

import builtins
import math
from collections.abc import Hashable
from datetime import date, datetime, timedelta
from decimal import Decimal
from types import BuiltinMethodType, CodeType, FunctionType, MethodType
from typing import Any, NamedTuple, TypeAlias
from uuid import UUID

from linda.errors import InvalidGuard
from linda.match.guard.functions import FUNCTIONS, MATH, METHODS
from linda.match.guard.source import unmangled
from linda.match.values.canonical import Record

Inlinable: TypeAlias = FunctionType | MethodType

METHOD = "a method of text"

_BUILT_IN: tuple[Any, ...] = (
    abs,
    min,
    max,
    len,
    round,
    range,
    all,
    any,
    set,
    frozenset,
    Decimal,
    date,
    datetime,
    timedelta,
    UUID,
    Record,
)
_NAMES = {id(known): known.__name__ for known in (*_BUILT_IN, *(getattr(math, name) for name in MATH))}
BY_DOTTED_NAME = {f"{known.__module__}.{known.__name__}": known.__name__ for known in _BUILT_IN}
BY_DOTTED_NAME |= {f"math.{name}": name for name in MATH} | {"linda_client.Record": "Record"}


class Reference(NamedTuple):
    """A variable of the `owner`th function that a translation has met, then attributes of it."""

    owner: int
    name: str
    attributes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return ".".join((self.name, *self.attributes))


class Undefined(InvalidGuard):
    """A variable has no value."""


def plain(function: Inlinable) -> FunctionType:
    return function.__func__ if isinstance(function, MethodType) else function  # type: ignore[return-value]


def arguments(function: Inlinable) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names that a caller can give by position, and those that it can give only by keyword."""
    code = plain(function).__code__
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return names[isinstance(function, MethodType) : code.co_argcount], names[code.co_argcount :]


def defaults(function: Inlinable) -> dict[str, Any]:
    """The arguments that have values already, a method's `self` among them."""
    inner = plain(function)
    positional = inner.__code__.co_varnames[: inner.__code__.co_argcount]
    given = dict(zip(reversed(positional), reversed(inner.__defaults__ or ()), strict=False))
    if isinstance(function, MethodType) and positional:
        given[positional[0]] = function.__self__
    return given | (inner.__kwdefaults__ or {})


def read(reference: Reference, owners: list[Inlinable]) -> Any:
    """The value now. An attribute of None is None, so that `origin is None or x > origin.x` can be sent."""
    owner = owners[reference.owner]
    value = _variable(owner, reference.name)
    for attribute in reference.attributes:
        if value is None:
            break
        try:
            value = getattr(value, _spelled(attribute, plain(owner).__code__.co_names))
        except AttributeError as error:
            raise InvalidGuard(f"cannot read `{reference}`: {error}") from None
    return value


def callee(reference: Reference, owners: list[Inlinable]) -> tuple[Hashable, Any]:
    """What a call of `reference` means, and the thing called. The meaning is the name of one of the guard language's
    functions, METHOD, the code of a function to inline with whether it is bound, or None."""
    try:
        value = read(reference, owners)
    except Undefined:
        if reference.attributes or reference.name not in FUNCTIONS:
            raise
        return reference.name, None  # `like` and `matches` exist only in guards
    if is_inlinable(value):
        return (plain(value).__code__, isinstance(value, MethodType)), value
    if isinstance(value, BuiltinMethodType) and isinstance(value.__self__, str | bytes) and reference.attributes:
        return METHOD if value.__name__ in METHODS else None, value
    if value is None and reference.attributes and reference.attributes[-1] in METHODS:
        return METHOD, value
    return _NAMES.get(id(value)), value


def is_inlinable(value: Any) -> bool:
    return isinstance(value.__func__ if isinstance(value, MethodType) else value, FunctionType)


def _variable(function: Inlinable, name: str) -> Any:
    inner = plain(function)
    code: CodeType = inner.__code__
    name = _spelled(name, code.co_freevars + code.co_names)
    if name in code.co_freevars and inner.__closure__:
        try:
            return inner.__closure__[code.co_freevars.index(name)].cell_contents
        except ValueError:
            raise Undefined(f"`{name}` has no value yet") from None
    for namespace in (defaults(function), inner.__globals__, vars(builtins)):
        if name in namespace:
            return namespace[name]
    raise Undefined(f"unknown name `{name}`: a formal, or `meta`, must be one of the lambda's arguments")


def _spelled(name: str, compiled: tuple[str, ...]) -> str:
    """A name as the compiler spelled it."""
    return next((one for one in compiled if unmangled(one) == name), name) if name.startswith("__") else name
