"""Turns a live Python function into a guard's text and parameters, without running it.

The text depends only on the code and on which functions it calls. So it is kept, and a repeat only reads the variables
and checks that the callees are what they were.

Inlining rewrites the function's syntax as one expression of the guard language:

- An argument stays a name: a formal, `meta`, `prev`, `last`, or one of the caller's own parameters.
- A free variable, with any attributes after it, becomes a parameter. Its name starts with `_`, to keep it apart from
  the caller's.
- A call of a function of one `return` is replaced by what that returns.

All that inlining knows of functions comes from a `World`: the running program, or a script's text.
"""

import ast
import copy
from collections.abc import Callable, Collection, Hashable
from functools import partial
from types import CodeType, MethodType
from typing import Any, Generic, NamedTuple, Protocol, TypeAlias, TypeVar
from weakref import WeakKeyDictionary

from linda.errors import InvalidGuard
from linda.limits import DEFAULT_LIMITS
from linda.match.guard import introspection
from linda.match.guard.functions import METHODS
from linda.match.guard.introspection import METHOD, Inlinable, Reference, returned_expression
from linda.match.guard.parsing import parse

_MOST_NODES = 20_000  # an argument is written out wherever it is used, so nested calls can multiply

F = TypeVar("F")
Term: TypeAlias = ast.expr | Reference
Names: TypeAlias = dict[str, Callable[[], Term]]


class Shape(NamedTuple):
    name: str
    identity: Hashable
    positional: tuple[str, ...]
    keywords: tuple[str, ...]
    defaulted: Collection[str]
    starred: bool


class World(Protocol[F]):
    def shape(self, function: F) -> Shape: ...

    def body(self, function: F) -> ast.expr:
        """What it returns. Raises `InvalidGuard` if it does more than that."""

    def callee(self, reference: Reference, written: ast.expr, owners: list[F]) -> tuple[Hashable, F]:
        """What a call means, and the thing called. The meaning is the name of one of the guard language's functions,
        METHOD, a tuple for a function to inline, or None."""


class Scope(NamedTuple):
    """Where a piece of source stands: in which function, and what its local names give."""

    owner: int
    names: Names
    callers: tuple[Hashable, ...]


class Inliner(Generic[F]):
    def __init__(self, world: World[F], function: F, formals: Collection[str]) -> None:
        self.owners = [function]
        self.parameters: dict[Reference, str] = {}
        self.callees: list[tuple[Reference, Hashable]] = []
        self._world, self._shape = world, _plain(world.shape(function))
        declared = self._shape.positional + self._shape.keywords
        self.arguments = [name for name in declared if name in formals or name not in self._shape.defaulted]
        self._taken = {*formals, *self.arguments}
        self._nodes_left = _MOST_NODES

    def inlined(self, part: ast.expr) -> ast.expr:
        """The function's body, or a part of it, in the guard language."""
        names: Names = {name: partial(ast.Name, name) for name in self.arguments}
        try:
            expression = self._expression(part, Scope(0, names, (self._shape.identity,)))
            text = ast.unparse(expression)
        except RecursionError:
            raise InvalidGuard("the guard is nested too deeply") from None
        # The server judges the length, by its own limit, and whether this is a place for `now()`.
        parse(text, DEFAULT_LIMITS._replace(text_bytes=4 * len(text)), events=True)
        return expression

    def _enter(self, function: F, names: Names, callers: tuple[Hashable, ...]) -> Term:
        shape = _plain(self._world.shape(function))
        if shape.identity in callers:
            raise InvalidGuard(f"`{shape.name}` cannot be part of a guard: it calls itself")
        self.owners.append(function)
        return self._term(self._world.body(function), Scope(len(self.owners) - 1, names, (*callers, shape.identity)))

    def _callee(self, reference: Reference, written: ast.expr) -> tuple[Hashable, F]:
        return self._world.callee(reference, written, self.owners)

    def _term(self, node: ast.expr, scope: Scope) -> Term:
        """A reference stays one for as long as it can: its attributes may be values although it is not."""
        self._nodes_left -= 1
        if self._nodes_left < 0:
            raise InvalidGuard("the guard is too long once the functions that it calls are written out")
        match node:
            case ast.Name(id=name):
                return scope.names[name]() if name in scope.names else Reference(scope.owner, name)
            case ast.Attribute(attr=attribute):
                base = self._term(node.value, scope)
                if isinstance(base, Reference):
                    return base._replace(attributes=(*base.attributes, attribute))
                return ast.Attribute(base, attribute)
            case ast.Call():
                return self._call(node, scope)
            case ast.GeneratorExp() | ast.ListComp():
                return self._loops(node, scope)
            case ast.Lambda() | ast.NamedExpr() | ast.SetComp() | ast.DictComp() | ast.JoinedStr() | ast.Starred():
                raise untranslatable(node, "the guard language has nothing like it")
        return self._rebuilt(node, scope)

    def _value(self, term: Term) -> ast.expr:
        if not isinstance(term, Reference):
            return term
        if term not in self.parameters:
            self.parameters[term] = self.fresh("_" + "_".join((term.name, *term.attributes)))
        return ast.Name(self.parameters[term])

    def _expression(self, node: ast.expr, scope: Scope) -> ast.expr:
        return self._value(self._term(node, scope))

    def _rebuilt(self, node: ast.expr, scope: Scope) -> ast.expr:
        def convert(part: Any) -> Any:
            return self._expression(part, scope) if isinstance(part, ast.expr) else part

        rebuilt = copy.copy(node)
        for field, part in ast.iter_fields(node):
            setattr(rebuilt, field, [convert(item) for item in part] if isinstance(part, list) else convert(part))
        return rebuilt

    def _call(self, node: ast.Call, scope: Scope) -> Term:
        target = self._term(node.func, scope)
        if isinstance(target, Reference):
            meaning, value = self._callee(target, node.func)
            self.callees.append((target, meaning))
            if isinstance(meaning, tuple):
                return self._inlined(value, node, scope)
            if meaning == METHOD:
                receiver = self._value(target._replace(attributes=target.attributes[:-1]))
                target = ast.Attribute(receiver, target.attributes[-1])
            elif isinstance(meaning, str):
                target = ast.Name(meaning)
            else:
                raise untranslatable(node, f"`{target}` is not a function of the guard language; call it beforehand")
        elif not (isinstance(target, ast.Attribute) and target.attr in METHODS):
            raise untranslatable(node, f"the only methods in the guard language are {', '.join(METHODS)}")
        keywords = [ast.keyword(keyword.arg, self._expression(keyword.value, scope)) for keyword in node.keywords]
        return ast.Call(target, [self._expression(argument, scope) for argument in node.args], keywords)

    def _inlined(self, function: F, call: ast.Call, scope: Scope) -> Term:
        shape = self._world.shape(function)
        given = dict(zip(shape.positional, call.args, strict=False)) | {
            one.arg or "**": one.value for one in call.keywords
        }
        wanted = {*shape.positional, *shape.keywords}
        if (
            len(given) != len(call.args) + len(call.keywords)
            or not wanted.issuperset(given)
            or not wanted <= {*given, *shape.defaulted}
        ):
            raise untranslatable(call, "its arguments do not fit the function's named ones")
        names: Names = {name: partial(self._term, one, scope) for name, one in given.items()}
        return self._enter(function, names, scope.callers)

    def _loops(self, node: ast.GeneratorExp | ast.ListComp, scope: Scope) -> ast.expr:
        """Each loop variable gets a name of its own, so that it captures nothing in an inlined argument."""
        loops = []
        for loop in node.generators:
            if not isinstance(loop.target, ast.Name):
                raise untranslatable(loop.target, "a loop in a guard has one variable")
            domain, name = self._expression(loop.iter, scope), self.fresh("_" + loop.target.id)
            scope = scope._replace(names=scope.names | {loop.target.id: partial(ast.Name, name)})
            filters = [self._expression(condition, scope) for condition in loop.ifs]
            loops.append(ast.comprehension(ast.Name(name), domain, filters, loop.is_async))
        return type(node)(self._expression(node.elt, scope), loops)

    def fresh(self, stem: str) -> str:
        name, count = stem, 1
        while name in self._taken:
            count += 1
            name = f"{stem}{count}"
        self._taken.add(name)
        return name


def untranslatable(node: ast.expr, reason: str) -> InvalidGuard:
    return InvalidGuard(f"cannot translate `{ast.unparse(node)}`: {reason}")


def _plain(shape: Shape) -> Shape:
    if shape.starred:
        raise InvalidGuard(f"`{shape.name}` cannot be part of a guard: it takes * or ** arguments")
    return shape


_STARRED = 0x04 | 0x08  # the flags of code that takes *args or **kwargs


class Running:
    """The world of the functions in this process."""

    def shape(self, function: Inlinable) -> Shape:
        code = introspection.plain(function).__code__
        positional, keywords = introspection.arguments(function)
        return Shape(
            code.co_name, code, positional, keywords, introspection.defaults(function), bool(code.co_flags & _STARRED)
        )

    def body(self, function: Inlinable) -> ast.expr:
        return returned_expression(introspection.plain(function))

    def callee(self, reference: Reference, written: ast.expr, owners: list[Inlinable]) -> tuple[Hashable, Inlinable]:
        return _callee(reference, owners)


class _Plan(NamedTuple):
    setting: Hashable
    text: str
    parameters: dict[Reference, str]
    callees: list[tuple[Reference, Hashable]]

    def values(self, function: Inlinable) -> dict[str, Any] | None:
        """The parameters' values now, or None if a callee has changed."""
        owners = [function]
        for reference, expected in self.callees:
            meaning, value = _callee(reference, owners)
            if meaning != expected:
                return None
            if isinstance(meaning, tuple):
                owners.append(value)
        return {name: introspection.read(reference, owners) for reference, name in self.parameters.items()}


_plans: WeakKeyDictionary[CodeType, _Plan] = WeakKeyDictionary()


def translate(function: Any, formals: Collection[str]) -> tuple[str, dict[str, Any]]:
    """The guard's text, and its parameters with the values that they have now."""
    if not introspection.is_inlinable(function):
        raise InvalidGuard(f"a guard is text, a lambda or a function of one `return`, not {type(function).__name__}")
    code = introspection.plain(function).__code__
    setting = frozenset(formals), isinstance(function, MethodType)
    plan = _plans.get(code)
    if plan and plan.setting == setting and (values := plan.values(function)) is not None:
        return plan.text, values
    translation = Inliner(Running(), function, formals)
    text = ast.unparse(translation.inlined(returned_expression(introspection.plain(function))))
    plan = _plans[code] = _Plan(setting, text, translation.parameters, translation.callees)
    return plan.text, {name: introspection.read(one, translation.owners) for one, name in plan.parameters.items()}


def _callee(reference: Reference, owners: list[Inlinable]) -> tuple[Hashable, Any]:
    """Like `like`, `now` needs no definition, and gives way to one."""
    try:
        return introspection.callee(reference, owners)
    except introspection.Undefined:
        if str(reference) != "now":
            raise
        return "now", None
