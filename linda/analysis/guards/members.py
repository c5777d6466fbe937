"""Inlining a guard that reads a sink: its methods and properties are written out, and its fields stay references."""

import ast
from collections.abc import Collection, Hashable
from typing import Any, Literal, NamedTuple, Protocol

from linda.errors import InvalidGuard
from linda.match.guard import tree
from linda.match.guard.functions import METHODS
from linda.match.guard.inlining import F, Inliner, Scope, Term, World, untranslatable
from linda.match.guard.variables import METHOD, Reference

SINK = Reference(-1, "self")


class Member(NamedTuple):
    """What a class says about a name. An `opaque` one computes its value in a way that cannot be followed."""

    kind: Literal["field", "local", "method", "function", "property", "opaque"]
    function: Any = None


class SinkWorld(World[F], Protocol[F]):
    def member(self, name: str) -> Member: ...


def field_of(reference: Reference) -> str | None:
    """None for a free variable."""
    return reference.attributes[0] if reference.owner == SINK.owner else None


class SinkInliner(Inliner[F]):
    def __init__(self, world: SinkWorld[F], when: F, formals: Collection[str]) -> None:
        super().__init__(world, when, formals)
        self._member = world.member
        known = {*formals, *tree.CONTEXT}
        self.sink = self.arguments.pop(0) if self.arguments and self.arguments[0] not in known else None
        """What the guard calls the sink, if it takes one."""
        for name in self.arguments:
            if name not in known:
                raise InvalidGuard(f"unknown name `{name}`: the event has {', '.join(formals) or 'no fields'}")

    def _term(self, node: ast.expr, scope: Scope) -> Term:
        match node:
            case ast.Name(id=name) if scope.owner == 0 and name == self.sink and name not in scope.names:
                return SINK
            case ast.Attribute(value=ast.Name() as base, attr=name) if self._is_sink(base, scope):
                member = self._member(name)
                if member.kind == "property":
                    return self._inlined(member.function, ast.Call(node, [base], []), scope)
                if member.kind not in ("field", "local"):
                    raise untranslatable(node, "it is not a field")
            case ast.Call(func=ast.Attribute(value=ast.Name() as base, attr=name)) if self._is_sink(base, scope):
                member = self._member(name)
                if member.kind not in ("method", "function"):
                    raise untranslatable(node, "it is not a method")
                arguments = [base, *node.args] if member.kind == "method" else node.args
                return self._inlined(member.function, ast.Call(node.func, arguments, node.keywords), scope)
        return super()._term(node, scope)

    def _is_sink(self, name: ast.Name, scope: Scope) -> bool:
        return self._term(name, scope) == SINK

    def _value(self, term: Term) -> ast.expr:
        if term == SINK:
            raise InvalidGuard("a sink is not a value")
        return super()._value(term)

    def _callee(self, reference: Reference, written: ast.expr) -> tuple[Hashable, F]:
        if reference.owner != SINK.owner:
            return super()._callee(reference, written)
        of_text = len(reference.attributes) > 1 and reference.attributes[-1] in METHODS
        return METHOD if of_text else None, self.owners[0]
