"""A live function's syntax, what its free variables hold, and what a guard makes of those that it calls.

A line may hold several lambdas, and a file may have been edited since it was loaded. One test settles both: a candidate
is the function's source if it compiles to the same instructions. Nothing is ever run.
"""

import ast
import builtins
import copy
import dis
import linecache
import math
import re
import warnings
from collections.abc import Hashable
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from types import BuiltinMethodType, CodeType, FunctionType, MethodType
from typing import Any, NamedTuple, TypeAlias
from uuid import UUID
from weakref import WeakKeyDictionary

from linda.errors import InvalidGuard
from linda.match.guard.functions import FUNCTIONS, MATH, METHODS
from linda.match.values.canonical import Record

Definition: TypeAlias = ast.Lambda | ast.FunctionDef

_REMEDY = 'give the guard as text, as in where="price < limit", params={"limit": 10}'
_INCIDENTAL = ("PUSH_NULL", "EXTENDED_ARG", "NOP", "RESUME")
_CLASS_PREFIX = re.compile(r"^_[^_]\w*?(?=__)")

_bodies: WeakKeyDictionary[CodeType, ast.expr] = WeakKeyDictionary()


def returned_expression(function: FunctionType) -> ast.expr:
    """The body of a lambda, or what a function of one `return` returns."""
    code = function.__code__
    if code not in _bodies:
        _bodies[code] = _find(code, function.__globals__)
    return _bodies[code]


def unmangled(name: str) -> str:
    """`__x` for `_Class__x`, which is what Python makes of it inside a class."""
    return _CLASS_PREFIX.sub("", name)


def _find(code: CodeType, module: dict[str, Any]) -> ast.expr:
    linecache.checkcache(code.co_filename)
    source = "".join(linecache.getlines(code.co_filename, module))
    if not source:
        raise InvalidGuard(f"Python has no source for {code.co_name} in {code.co_filename}: {_REMEDY}")
    wanted = _instructions(code)
    with warnings.catch_warnings(action="ignore"):  # the user has seen them once already
        for definition in _definitions(source).get((code.co_name, code.co_firstlineno), ()):
            body = body_of(definition)
            if any(_instructions(rebuilt) == wanted for rebuilt in _compiled(definition, code.co_freevars)):
                return body
    place = f"{code.co_filename}, line {code.co_firstlineno}"
    raise InvalidGuard(
        f"the source at {place} is not that of {code.co_name}; if it was edited, reload it, or {_REMEDY}"
    )


@lru_cache(maxsize=8)
def _definitions(source: str) -> dict[tuple[str, int], list[Definition]]:
    """The functions of a file, by the name and first line that their code has."""
    found: dict[tuple[str, int], list[Definition]] = {}
    try:
        module = ast.parse(source)
    except (SyntaxError, ValueError):
        return found
    for node in ast.walk(module):
        if isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append(node)
        elif isinstance(node, ast.FunctionDef):
            first = node.decorator_list[0] if node.decorator_list else node
            found.setdefault((node.name, first.lineno), []).append(node)
    return found


def body_of(definition: Definition) -> ast.expr:
    if isinstance(definition, ast.Lambda):
        return definition.body
    match definition.body:
        case [ast.Return(value=ast.expr() as value)] | [
            ast.Expr(ast.Constant()),
            ast.Return(value=ast.expr() as value),
        ]:
            return value
    raise InvalidGuard(f"`{definition.name}` cannot be part of a guard: its body is more than one `return`")


def _compiled(definition: Definition, free: tuple[str, ...]) -> list[CodeType]:
    """The code of a definition and of any lambdas among its defaults, in a scope that has these free variables."""
    module = ast.parse(f"def scope({', '.join(map(unmangled, free))}): pass")
    scope = module.body[0]
    assert isinstance(scope, ast.FunctionDef)
    if isinstance(definition, ast.Lambda):
        scope.body = [ast.copy_location(ast.Expr(definition), definition)]
    else:
        scope.body = [renamed := copy.copy(definition)]
        renamed.name = "<function>"  # or its own name would become a variable of the scope
    outer = _nested(compile(module, "<guard>", "exec", dont_inherit=True))
    return [code for inner in outer for code in _nested(inner)]


def _nested(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]


def _instructions(code: CodeType) -> list[Any]:
    """What code does, less what depends on its surroundings: calls of an imported module's functions compile apart."""
    steps: list[Any] = [[unmangled(name) for name in code.co_varnames], code.co_argcount, code.co_kwonlyargcount]
    for step in dis.get_instructions(code):
        if step.opname not in _INCIDENTAL:
            steps.append((step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), _operand(step)))
    return steps


def _operand(step: dis.Instruction) -> Any:
    value = step.argval
    if step.opcode in dis.hasjrel:
        return None
    if isinstance(value, CodeType):
        return _instructions(value)
    if step.opcode in dis.hasconst:
        return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)
    return unmangled(value) if isinstance(value, str) else value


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
    if isinstance(value, BuiltinMethodType) and isinstance(value.__self__, str | bytes | date) and reference.attributes:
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
