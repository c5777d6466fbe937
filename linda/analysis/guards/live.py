"""Splitting the guard of a class in this process, and computing its parameters."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from inspect import getattr_static
from types import FunctionType, MemberDescriptorType
from typing import Any

from linda.analysis.guards.split import Guard, Member, Parameter, Split, split
from linda.errors import InvalidGuard
from linda.limits import DEFAULT_LIMITS
from linda.match.guard.budget import OverBudget
from linda.match.guard.introspection import is_inlinable
from linda.match.guard.lambdas import Running
from linda.match.guard.parsing import parse
from linda.match.guard.program import GuardProgram


def split_live(cls: type, when: Any, formals: Collection[str], local: Collection[str], translate: bool = True) -> Split:
    """Text is not split: it reads nothing of the sink, so all of it is the server's."""
    if when is None or isinstance(when, str):
        if when is not None and "self" in parse(when, DEFAULT_LIMITS, True).names - {*formals}:
            raise InvalidGuard("a guard in text cannot read the sink: write it as a lambda that takes self")
        return Split(Guard(when, []), Guard(None, []), [], [], frozenset(), None, [])
    if not is_inlinable(when):
        raise InvalidGuard(f"when= takes text, a lambda or a function of one `return`, not {type(when).__name__}")
    return split(_Class(cls, local), when, formals, translate)


def compute(parameter: Parameter, inputs: Mapping[str, Any]) -> Any:
    """By the rules of the guard language, so that it does not matter where an expression is evaluated."""
    if parameter.name in inputs:
        return inputs[parameter.name]
    boxed = evaluate(f"({parameter.formula},)", inputs) or ()
    if parameter.role == "boxed":
        return boxed
    value = boxed[0] if boxed else None
    return value is True if parameter.role == "switch" else value


def evaluate(formula: str, inputs: Mapping[str, Any]) -> Any:
    """None if it is unknown."""
    program = _program(formula)
    try:
        return program.run(program.frame(inputs), (0, (), 0.0, "", None), None)
    except OverBudget:
        return None


def spellings(cls: type, name: str) -> list[str]:
    """The attributes that `self.name` may stand for: Python renames `__name` after the class in which it is written."""
    if not name.startswith("__") or name.endswith("__"):
        return [name]
    return [f"_{owner.__name__.lstrip('_')}{name}" for owner in cls.__mro__]


@lru_cache(1024)
def _program(formula: str) -> GuardProgram:
    return GuardProgram(formula, {}, DEFAULT_LIMITS, events=False)


class _Class(Running):
    def __init__(self, cls: type, local: Collection[str]) -> None:
        self._cls, self._local = cls, local

    def member(self, name: str) -> Member:
        names = spellings(self._cls, name)
        if any(each in self._local for each in names):
            return Member("local")
        match next((found for each in names if (found := getattr_static(self._cls, each, None)) is not None), None):
            case FunctionType() as method:
                return Member("method", method)
            case staticmethod(__func__=FunctionType() as function):
                return Member("function", function)
            case property(fget=FunctionType() as getter):
                return Member("property", getter)
            case other if hasattr(type(other), "__get__") and not isinstance(other, MemberDescriptorType):
                return Member("opaque")
        return Member("field")
