"""Turns a live Python function into a guard's text and parameters, without running it.

The text depends only on the code and on which functions it calls. So it is kept, and a repeat only reads the variables
and checks that the callees are what they were.
"""

import ast
from collections.abc import Collection, Hashable
from types import CodeType, MethodType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from linda.errors import InvalidGuard
from linda.match.guard import variables
from linda.match.guard.inlining import Inliner, Shape
from linda.match.guard.source import returned_expression
from linda.match.guard.variables import Inlinable, Reference

_STARRED = 0x04 | 0x08  # the flags of code that takes *args or **kwargs


class Running:
    """The world of the functions in this process."""

    def shape(self, function: Inlinable) -> Shape:
        code = variables.plain(function).__code__
        positional, keywords = variables.arguments(function)
        return Shape(
            code.co_name, code, positional, keywords, variables.defaults(function), bool(code.co_flags & _STARRED)
        )

    def body(self, function: Inlinable) -> ast.expr:
        return returned_expression(variables.plain(function))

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
    translation = Inliner(Running(), function, formals)
    text = ast.unparse(translation.inlined(returned_expression(variables.plain(function))))
    plan = _plans[code] = _Plan(setting, text, translation.parameters, translation.callees)
    return plan.text, {name: variables.read(one, translation.owners) for one, name in plan.parameters.items()}


def _callee(reference: Reference, owners: list[Inlinable]) -> tuple[Hashable, Any]:
    """Like `like`, `now` needs no definition, and gives way to one."""
    try:
        return variables.callee(reference, owners)
    except variables.Undefined:
        if str(reference) != "now":
            raise
        return "now", None
