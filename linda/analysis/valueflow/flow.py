"""Following values through a program until nothing changes.

Every step runs once, and again when a cell that it read has grown. A parameter has what any call passes. When all is
quiet, the functions that nothing calls get unknown arguments, and then whatever is still unassigned becomes unknown.
"""

import ast
from typing import Any

from linda.analysis.valueflow.calls import Calls
from linda.analysis.valueflow.expressions import combined, fixed_items
from linda.analysis.valueflow.lookup import Act, decorations
from linda.analysis.valueflow.program import Program
from linda.analysis.valueflow.scopes import FUNCTIONS, Scope, Step, head_of, parameters
from linda.analysis.valueflow.values import (
    ANYTHING,
    NOTHING,
    UNKNOWN,
    Container,
    Defined,
    Instance,
    Module,
    Values,
    Written,
    one,
    union,
    varying,
)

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
