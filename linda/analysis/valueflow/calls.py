"""Calls: arguments flow to parameters, results flow back, and the operations on spaces are recorded."""

import ast
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from linda.analysis.valueflow import library
from linda.analysis.valueflow.expressions import Expressions, fixed_items
from linda.analysis.valueflow.lookup import Verb, decorations, last_name
from linda.analysis.valueflow.program import Program
from linda.analysis.valueflow.scopes import Scope, Step, parameters
from linda.analysis.valueflow.values import (
    ANYTHING,
    NOTHING,
    UNKNOWN,
    Client,
    Constant,
    Container,
    Defined,
    Foreign,
    Instance,
    Matched,
    Method,
    Space,
    Stream,
    Typed,
    Value,
    Values,
    Written,
    names,
    one,
    union,
    varying,
)


class Arguments(NamedTuple):
    positional: list[Values]
    named: dict[str, Values]
    more: bool = False  # others may follow, which cannot be told


@dataclass
class Site:
    """A call that is, or may be, an operation on a space."""

    step: Step
    receivers: set[Value] = field(default_factory=set)
    skip: int | None = 0  # arguments that come before the operation's own; None if those are not in sight


class Calls(Expressions):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.sites: dict[tuple[ast.Call, str], Site] = {}
        self.written: dict[ast.Call, Written] = {}
        self.hints: dict[ast.Call, list[Values]] = {}

    def call(self, node: ast.Call, step: Step) -> Values:
        callees, given = self.values(node.func, step), self._arguments(node, step)
        return union([self._apply(callee, given, node, step) for callee in callees])

    def enter(self, callee: Defined, given: Arguments, node: ast.AST, step: Step, verb: Verb) -> Values:
        scope = callee.scope
        if isinstance(scope.node, ast.ClassDef):
            self._construct(scope, given, node, step)
            return one(Instance(scope))
        self.note(step, node, verb, scope)
        signature = scope.node.args
        ordered = [*signature.posonlyargs, *signature.args][callee.bound :]
        passed = dict(zip((each.arg for each in ordered), given.positional, strict=False)) | given.named
        for each in (*ordered, *signature.kwonlyargs):
            if each.arg in passed or given.more:
                self.cells.add((scope, "<given>", each.arg), varying(passed.get(each.arg, ANYTHING)))
            else:
                self.cells.add((scope, "<omitted>", each.arg), ANYTHING)
        if not decorations(scope).isdisjoint(("contextmanager", "asynccontextmanager")):
            return self.cells.read((scope, "<yields>"))
        return self.cells.read((scope, "<result>"))

    def _construct(self, cls: Scope, given: Arguments, node: ast.AST, step: Step) -> None:
        line = self.ancestry(cls)
        if (makers := self.member(line, "__init__")) is not None:
            for maker in makers:
                if isinstance(maker, Defined) and not isinstance(maker.scope.node, ast.ClassDef):
                    self.enter(Defined(maker.scope, True), given, node, step, "calls")
            return
        declared = [name for each in reversed(line) for name in _annotated_fields(each)]
        passed = dict(zip(declared, given.positional, strict=False)) | given.named
        for name in declared:
            self.cells.add((cls, ".", name), varying(passed.get(name, ANYTHING if given.more else NOTHING)))

    def _arguments(self, node: ast.Call, step: Step) -> Arguments:
        positional, named, more = [], {}, False
        for argument in node.args:
            values = self.values(argument, step)
            more |= isinstance(argument, ast.Starred)
            positional += [] if more else [values]
        for keyword in node.keywords:
            named[keyword.arg or "**"] = self.values(keyword.value, step)
        return Arguments(positional, named, more or "**" in named)

    def _apply(self, callee: Value, given: Arguments, node: ast.Call, step: Step) -> Values:
        match callee:
            case Defined():
                return self.enter(callee, given, node, step, "calls")
            case Foreign(name) if name.startswith("linda_client."):
                return self._of_client(name.partition(".")[2], given, node, step)
            case Foreign("builtins.super") if cls := step.scope.owner.parent:
                return one(Instance(cls, True)) if isinstance(cls.node, ast.ClassDef) else ANYTHING
            case Foreign(name) if name in library.RESULTS:
                self._hand_over(given, node, step)
                return one(Typed(library.RESULTS[name]))
            case Method() if (result := self._of_method(callee, given, node, step)) is not None:
                return result
        if last_name(node) in library.TRANSPARENT and given.positional:
            return given.positional[0]
        self._hand_over(given, node, step)
        return given.positional[0] if callee == Foreign("functools.partial") and len(node.args) == 1 else ANYTHING

    def _of_client(self, name: str, given: Arguments, node: ast.Call, step: Step) -> Values:
        if name in ("connect", "embedded"):
            return one(Client())
        if name == "independent":
            self.hints[node] = given.positional
        if name == "call":
            self._hand_over(given, node, step)
        if name in library.WRITTEN or name == "on":
            return one(self.written.setdefault(node, Written(name, node, step)))
        return ANYTHING

    def _of_method(self, method: Method, given: Arguments, node: ast.Call, step: Step) -> Values | None:
        receiver, name = method.receiver, method.name
        vague = receiver == UNKNOWN or isinstance(receiver, Method)
        if name == "space" and (vague or isinstance(receiver, Client)):
            within = receiver.transaction if isinstance(receiver, Client) else None
            asked = (
                given.positional[0] if given.positional else given.named.get("name", ANYTHING if given.more else None)
            )
            return frozenset(
                Space(each, within) for each in (["default"] if asked is None else names(asked) if asked else [])
            )
        if name == "transaction" and (vague or isinstance(receiver, Client)):
            return one(Client(node))
        if name in library.OPERATIONS and (vague or isinstance(receiver, Space)):
            return self._operate(method, given, node, step)
        if name == "next" and isinstance(receiver, Stream):
            return self.elements(one(receiver), node, step)
        if name in library.MUTATORS and isinstance(node.func, ast.Attribute):
            self.mutate(node.func.value, one(receiver), node, step)
        if isinstance(receiver, Container):
            if name in library.ADDERS and given.positional:
                self.cells.add(receiver, given.positional[-1])
            elif name in ("extend", "update"):
                self.cells.add(receiver, ANYTHING)
            if name in ("get", "pop", "setdefault"):
                return self.cells.read(receiver).union(*given.positional[1:])
        return None

    def mutate(self, target: ast.expr, values: Values, node: ast.AST, step: Step) -> None:
        containers: list[Hashable] = [each for each in values if isinstance(each, Container)]
        for place in self.places(target, step) + containers:
            self.note(step, node, "writes", place)

    def _operate(self, method: Method, given: Arguments, node: ast.Call, step: Step) -> Values:
        self._record(method, node, step, 0)
        for callback in given.named.get("callback", ()):
            if isinstance(callback, Defined):
                self.cells.give_up((callback.scope, "<given>", each.arg) for each in _parameters(callback)[:1])
        if method.name in ("claims", "subscribe"):
            return one(Stream(method.name, node))
        if method.name in library.HOLDS:
            return one(Client(node))
        spelled_out = len(node.args) > 1 and not given.more and getattr(node.args[-1], "value", None) is not ...
        return self._match(node, given) if spelled_out and method.name in ("in_", "rd", "inp", "rdp") else ANYTHING

    def _match(self, node: ast.Call, given: Arguments) -> Values:
        for position, values in enumerate(given.positional):
            for value in values:
                if isinstance(value, Written) and value.what == "formal" and len(value.node.args) == 2:
                    name, hint = value.node.args
                    got = self.annotated(hint, value.step)
                    self.cells.add((Matched(node), getattr(name, "value", None)), got)
                else:
                    got = varying([value]) if isinstance(value, Constant) else self.of_type(value)
                self.cells.add((Matched(node), position), got)
        return one(Matched(node))

    def _record(self, method: Method, node: ast.Call, step: Step, skip: int | None) -> None:
        self.sites.setdefault((node, method.name), Site(step, skip=skip)).receivers.add(method.receiver)
        self.note(step, node, "does", node)

    def _hand_over(self, given: Arguments, node: ast.Call, step: Step) -> None:
        """Code that is not at hand may call any function that it is given."""
        forwards = last_name(node) in library.FORWARDERS
        for position, values in enumerate((*given.positional, *given.named.values()), 1):
            for value in values:
                if isinstance(value, Defined) and not isinstance(value.scope.node, ast.ClassDef):
                    passed = given._replace(positional=given.positional[position:]) if forwards else self._packed(given)
                    self.enter(value, passed, node, step, "starts")
                elif (
                    isinstance(value, Method) and isinstance(value.receiver, Space) and value.name in library.OPERATIONS
                ):
                    self._record(value, node, step, position if forwards and last_name(node) != "partial" else None)

    def _packed(self, given: Arguments) -> Arguments:
        """The arguments in the `args=` of a thread or a process."""
        packs = given.named.get("args", ANYTHING)
        lengths = {len(fixed_items(pack) or ()) for pack in packs}
        columns = [union(self.cells.read((pack, at)) for pack in packs) for at in range(min(lengths, default=0))]
        return Arguments(columns, {}, 0 in lengths or len(lengths) > 1 or "kwargs" in given.named)


def _parameters(callee: Defined) -> list[ast.arg]:
    return [] if isinstance(callee.scope.node, ast.ClassDef) else parameters(callee.scope.node)[callee.bound :]


def _annotated_fields(cls: Scope) -> list[str]:
    return [name for name, steps in cls.bindings.items() if steps and isinstance(steps[0].node, ast.AnnAssign)]
