"""Turns a Python function into a guard's text and parameters, without running it.

- An argument stays a name: a formal, `meta`, `prev`, `last`, or one of the caller's own parameters.
- A free variable, with any attributes after it, becomes a parameter. Its name starts with `_`, to keep it apart from
  the caller's.
- A call of a function of one `return` is replaced by what that returns.

The text depends only on the code and on which functions it calls. So it is kept, and a repeat only reads the variables
and checks that the callees are what they were.
"""

import ast
import copy
from collections.abc import Callable, Collection, Hashable
from functools import partial
from types import CodeType, MethodType
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

from linda.errors import InvalidGuard
from linda.limits import DEFAULT_LIMITS
from linda.match.guard import variables
from linda.match.guard.functions import METHODS
from linda.match.guard.parsing import parse
from linda.match.guard.source import returned_expression
from linda.match.guard.variables import METHOD, Inlinable, Reference

_MOST_NODES = 20_000  # an argument is written out wherever it is used, so nested calls can multiply
_STARRED = 0x04 | 0x08  # the flags of code that takes *args or **kwargs

_Term: TypeAlias = ast.expr | Reference


class _Scope(NamedTuple):
    """Where a piece of source stands: in which function, and what its local names give."""

    owner: int
    names: dict[str, Callable[[], _Term]]
    callers: tuple[CodeType, ...]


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
        return {name: variables.read(reference, owners) for reference, name in self.parameters.items()}


_plans: WeakKeyDictionary[CodeType, _Plan] = WeakKeyDictionary()


def translate(function: Any, formals: Collection[str]) -> tuple[str, dict[str, Any]]:
    """The guard's text, and its parameters with the values that they have now."""
    if not variables.is_inlinable(function):
        raise InvalidGuard(f"a guard is text, a lambda or a function of one `return`, not {type(function).__name__}")
    code = variables.plain(function).__code__
    setting = frozenset(formals), isinstance(function, MethodType)
    plan = _plans.get(code)
    if plan and plan.setting == setting and (values := plan.values(function)) is not None:
        return plan.text, values
    translation = _Translation(function, formals)
    plan = _plans[code] = _Plan(setting, translation.text(), translation.parameters, translation.callees)
    return plan.text, {name: variables.read(one, translation.owners) for one, name in plan.parameters.items()}


class _Translation:
    def __init__(self, function: Inlinable, formals: Collection[str]) -> None:
        self.owners = [function]
        self.parameters: dict[Reference, str] = {}
        self.callees: list[tuple[Reference, Hashable]] = []
        positional, keywords = variables.arguments(function)
        given = variables.defaults(function)
        self._arguments = [name for name in positional + keywords if name in formals or name not in given]
        self._taken = {*formals, *self._arguments}
        self._nodes_left = _MOST_NODES

    def text(self) -> str:
        names: dict[str, Callable[[], _Term]] = {name: partial(ast.Name, name) for name in self._arguments}
        try:
            text = ast.unparse(self._value(self._enter(0, names, ())))
        except RecursionError:
            raise InvalidGuard("the guard is nested too deeply") from None
        # The server judges the length, by its own limit, and whether this is a place for `now()`.
        parse(text, DEFAULT_LIMITS._replace(text_bytes=4 * len(text)), events=True)
        return text

    def _enter(self, owner: int, names: dict[str, Callable[[], _Term]], callers: tuple[CodeType, ...]) -> _Term:
        function = variables.plain(self.owners[owner])
        code = function.__code__
        if code in callers:
            raise InvalidGuard(f"`{code.co_name}` cannot be part of a guard: it calls itself")
        if code.co_flags & _STARRED:
            raise InvalidGuard(f"`{code.co_name}` cannot be part of a guard: it takes * or ** arguments")
        return self._term(returned_expression(function), _Scope(owner, names, (*callers, code)))

    def _term(self, node: ast.expr, scope: _Scope) -> _Term:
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
                raise _untranslatable(node, "the guard language has nothing like it")
        return self._rebuilt(node, scope)

    def _value(self, term: _Term) -> ast.expr:
        if not isinstance(term, Reference):
            return term
        if term not in self.parameters:
            self.parameters[term] = self._fresh("_" + "_".join((term.name, *term.attributes)))
        return ast.Name(self.parameters[term])

    def _expression(self, node: ast.expr, scope: _Scope) -> ast.expr:
        return self._value(self._term(node, scope))

    def _rebuilt(self, node: ast.expr, scope: _Scope) -> ast.expr:
        def convert(part: Any) -> Any:
            return self._expression(part, scope) if isinstance(part, ast.expr) else part

        rebuilt = copy.copy(node)
        for field, part in ast.iter_fields(node):
            setattr(rebuilt, field, [convert(item) for item in part] if isinstance(part, list) else convert(part))
        return rebuilt

    def _call(self, node: ast.Call, scope: _Scope) -> _Term:
        target = self._term(node.func, scope)
        if isinstance(target, Reference):
            meaning, value = _callee(target, self.owners)
            self.callees.append((target, meaning))
            if isinstance(meaning, tuple):
                return self._inlined(value, node, scope)
            if meaning == METHOD:
                receiver = self._value(target._replace(attributes=target.attributes[:-1]))
                target = ast.Attribute(receiver, target.attributes[-1])
            elif isinstance(meaning, str):
                target = ast.Name(meaning)
            else:
                raise _untranslatable(node, f"`{target}` is not a function of the guard language; call it beforehand")
        elif not (isinstance(target, ast.Attribute) and target.attr in METHODS):
            raise _untranslatable(node, f"the only methods in the guard language are {', '.join(METHODS)}")
        keywords = [ast.keyword(keyword.arg, self._expression(keyword.value, scope)) for keyword in node.keywords]
        return ast.Call(target, [self._expression(argument, scope) for argument in node.args], keywords)

    def _inlined(self, function: Inlinable, call: ast.Call, scope: _Scope) -> _Term:
        positional, keywords = variables.arguments(function)
        given = dict(zip(positional, call.args, strict=False)) | {one.arg or "**": one.value for one in call.keywords}
        wanted = {*positional, *keywords}
        if (
            len(given) != len(call.args) + len(call.keywords)
            or not wanted.issuperset(given)
            or not wanted <= {*given, *variables.defaults(function)}
        ):
            raise _untranslatable(call, "its arguments do not fit the function's named ones")
        self.owners.append(function)
        names: dict[str, Callable[[], _Term]] = {name: partial(self._term, one, scope) for name, one in given.items()}
        return self._enter(len(self.owners) - 1, names, scope.callers)

    def _loops(self, node: ast.GeneratorExp | ast.ListComp, scope: _Scope) -> ast.expr:
        """Each loop variable gets a name of its own, so that it captures nothing in an inlined argument."""
        loops = []
        for loop in node.generators:
            if not isinstance(loop.target, ast.Name):
                raise _untranslatable(loop.target, "a loop in a guard has one variable")
            domain, name = self._expression(loop.iter, scope), self._fresh("_" + loop.target.id)
            scope = scope._replace(names=scope.names | {loop.target.id: partial(ast.Name, name)})
            filters = [self._expression(condition, scope) for condition in loop.ifs]
            loops.append(ast.comprehension(ast.Name(name), domain, filters, loop.is_async))
        return type(node)(self._expression(node.elt, scope), loops)

    def _fresh(self, stem: str) -> str:
        name, count = stem, 1
        while name in self._taken:
            count += 1
            name = f"{stem}{count}"
        self._taken.add(name)
        return name


def _callee(reference: Reference, owners: list[Inlinable]) -> tuple[Hashable, Any]:
    """Like `like`, `now` needs no definition, and gives way to one."""
    try:
        return variables.callee(reference, owners)
    except variables.Undefined:
        if str(reference) != "now":
            raise
        return "now", None


def _untranslatable(node: ast.expr, reason: str) -> InvalidGuard:
    return InvalidGuard(f"cannot translate `{ast.unparse(node)}`: {reason}")
