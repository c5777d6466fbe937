"""Following values through a program until nothing changes.

Every step runs once, and again when a cell that it read has grown. A parameter has what any call passes. When all is
quiet, the functions that nothing calls get unknown arguments, and then whatever is still unassigned becomes unknown.

In a call, arguments flow to parameters and results flow back, and the operations on spaces are recorded.
"""

import ast
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from linda.analysis.valueflow import library
from linda.analysis.valueflow.expressions import Act, Expressions, Verb, combined, decorations, fixed_items, last_name
from linda.analysis.valueflow.program import Program
from linda.analysis.valueflow.scopes import FUNCTIONS, Scope, Step, head_of, parameters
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
    Module,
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
        if name == "claims" and isinstance(receiver, Stream):
            self.note(step, node, "hears", receiver.node)
            return one(Stream("claims", receiver.node))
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


_ROUNDS = 2  # of making unassigned cells unknown: the first can lead to reading others


class Flow(Calls):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.handlers: dict[ast.Call, Scope] = {}  # the methods under `@on(...)`

    def settle(self) -> "Flow":
        self.cells.schedule(self.program.steps)
        self._run()
        self._call_from_outside()
        for _ in range(_ROUNDS):
            self.cells.give_up(filter(self._is_origin, self.cells.unassigned()))
            self._run()
        return self

    def _is_origin(self, key: Any) -> bool:
        """Whether an empty cell means that nothing is known, rather than that there is nothing to say."""
        match key:
            case (Scope() as cls, ".", name):
                return not self.member(self.ancestry(cls), name)
            case (_, "<bases>") | (_, "<omitted>" | "<given>", _):
                return False
        return True

    def _call_from_outside(self) -> None:
        called = {act.target for acts in self.trace.values() for act in acts if act.verb in ("calls", "starts")}
        for scope in self.program.scopes.values():
            if isinstance(scope.node, FUNCTIONS) and scope not in called:
                for each in parameters(scope.node)[_takes_self(scope) :]:
                    self.cells.give_up([(scope, "<given>", each.arg), (scope, "<omitted>", each.arg)])
        self._run()

    def _run(self) -> None:
        for step in self.cells.pending():
            try:
                self._perform(step.node, step)
            except RecursionError:
                self._leave_unknown(step)

    def _perform(self, node: Any, step: Step) -> None:
        match node:
            case ast.Assign():
                values = self.values(node.value, step)
                for target in node.targets:
                    self.assign(target, values, step)
            case ast.AnnAssign(value=ast.expr() as value):
                self.assign(node.target, self._narrowed(self.values(value, step), node.annotation, step), step)
            case ast.AnnAssign():
                pass
            case ast.AugAssign():
                result = combined(node.op, self.values(node.target, step), self.values(node.value, step))
                self.assign(node.target, varying(result), step)
            case ast.For() | ast.AsyncFor() | ast.comprehension():
                self.assign(node.target, self.elements(self.values(node.iter, step), node.iter, step), step)
                for condition in getattr(node, "ifs", ()):
                    self.values(condition, step)
            case ast.withitem():
                values = self.values(node.context_expr, step)
                if node.optional_vars:
                    self.assign(node.optional_vars, values, step)
            case ast.Return(value=ast.expr() as value):
                self.cells.add((step.scope, "<result>"), self.values(value, step))
            case ast.Import() | ast.ImportFrom():
                self._import(node, step)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                self._define(self.program.scopes[node], step)
            case ast.arguments():
                self._receive(node, step)
            case _:
                for part in head_of(node):
                    self.values(part, step)

    def _leave_unknown(self, step: Step) -> None:
        for target in getattr(step.node, "targets", ()):
            self.assign(target, ANYTHING, step)

    def assign(self, target: ast.expr, values: Values, step: Step) -> None:
        match target:
            case ast.Name():
                self._bind_name(target.id, values, step)
            case ast.Attribute():
                for owner in self.values(target.value, step):
                    self._set_attribute(owner, target.attr, varying(values))
            case ast.Subscript():
                owners = self.values(target.value, step)
                self.mutate(target, owners, step.node, step)
                for owner in owners:
                    if isinstance(owner, Container):
                        self.cells.add(owner, values)
            case ast.Tuple() | ast.List():
                for position, item in enumerate(target.elts):
                    sized = [each for each in values if len(fixed_items(each) or ()) == len(target.elts)]
                    known = union(self.cells.read((each, position)) for each in sized)
                    self.assign(item, known | (ANYTHING if len(sized) < len(values) else NOTHING), step)
            case ast.Starred():
                self.assign(target.value, ANYTHING, step)
        for place in self.places(target, step):
            self.note(step, step.node, "writes", place)

    def _set_attribute(self, owner: Any, name: str, values: Values) -> None:
        if isinstance(owner, Instance):
            self.cells.add((owner.cls, ".", name), values)
        elif isinstance(owner, Defined):
            self.cells.add((owner.scope, name), values)
        elif isinstance(owner, Module) and owner.path in self.program.modules:
            self.cells.add((self.program.modules[owner.path], name), values)

    def _bind_name(self, name: str, values: Values, step: Step) -> None:
        self.cells.add((step, name), values)
        self.cells.add((step.scope.home_of(name), name), values)

    def _narrowed(self, values: Values, annotation: ast.expr | None, step: Step) -> Values:
        return values - ANYTHING | self.annotated(annotation, step) if annotation and UNKNOWN in values else values

    def _import(self, node: ast.Import | ast.ImportFrom, step: Step) -> None:
        for alias in node.names:
            name = alias.asname or alias.name.partition(".")[0]
            if isinstance(node, ast.Import):
                self._bind_name(name, one(self.imported(step, alias.name if alias.asname else name)), step)
            elif name != "*":
                source = self.imported(step, node.module or "", node.level)
                self._bind_name(name, self.attribute(source, alias.name), step)

    def _define(self, scope: Scope, step: Step) -> None:
        """A decorator is taken to pass calls through, and to run its own inner functions around them."""
        node = scope.node
        self._bind_name(node.name, one(Defined(scope)), step)
        for decorator in node.decorator_list:
            for value in self.values(decorator, step):
                if isinstance(value, Written) and value.what == "on":
                    self.handlers[value.node] = scope
                elif isinstance(value, Defined):
                    for wrapper in value.scope.children:
                        self.trace[scope] |= {Act((line, 0), False, "calls", wrapper) for line in (0, 1 << 62)}
        if isinstance(node, ast.ClassDef):
            self.cells.add((scope, "<bases>"), union(self.values(base, step) for base in node.bases))
            for cls in self.ancestry(scope):
                self.cells.add((cls, "<instances>"), one(Instance(scope)))

    def _receive(self, node: ast.arguments, step: Step) -> None:
        scope, ordered = step.scope, [*node.posonlyargs, *node.args]
        assert scope.parent
        outside = Step(node, scope.parent, step.block, -1)
        defaults = dict(zip(ordered[::-1], node.defaults[::-1], strict=False))
        defaults |= {each: value for each, value in zip(node.kwonlyargs, node.kw_defaults, strict=True) if value}
        for each in parameters(scope.node):
            if each in (node.vararg, node.kwarg):
                values = ANYTHING
            elif ordered and each is ordered[0] and _takes_self(scope):
                values = self.cells.read((scope.parent, "<instances>"))
            else:
                values = self._narrowed(self.cells.read((scope, "<given>", each.arg)), each.annotation, outside)
                if self.cells.read((scope, "<omitted>", each.arg)):
                    values |= varying(self.values(defaults[each], outside)) if each in defaults else NOTHING
            self._bind_name(each.arg, values, step)


def _takes_self(scope: Scope) -> bool:
    in_class = scope.parent is not None and isinstance(scope.parent.node, ast.ClassDef)
    return in_class and not isinstance(scope.node, ast.Lambda) and "staticmethod" not in decorations(scope)
