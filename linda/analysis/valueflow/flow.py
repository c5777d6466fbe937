"""Following values through a program until nothing changes.

Every step runs once, and again when a cell that it read has grown. A parameter has what any call passes. When all is
quiet, the functions that nothing calls get unknown arguments, and then whatever is still unassigned becomes unknown.
If different callers' spaces have met by then, all is followed once more, with copies of the functions where they met.
"""

import ast
from collections import Counter, defaultdict
from typing import Any

from linda.analysis.valueflow import library
from linda.analysis.valueflow.calls import Arguments, Calls, Site, all_calls
from linda.analysis.valueflow.copies import Plan
from linda.analysis.valueflow.expressions import (
    KEYS,
    Act,
    combined,
    decorations,
    length_of,
    takes_self,
)
from linda.analysis.valueflow.planning import plan_copies
from linda.analysis.valueflow.program import Program
from linda.analysis.valueflow.scopes import FUNCTIONS, Scope, Step, head_of, parameters
from linda.analysis.valueflow.values import (
    ANYTHING,
    ANYWHERE,
    NOTHING,
    UNKNOWN,
    Container,
    Defined,
    Instance,
    Module,
    Space,
    Value,
    Values,
    Written,
    names,
    one,
    union,
    varying,
)

_ROUNDS = 2  # of making unassigned cells unknown: the first can lead to reading others


class Flow(Calls):
    def __init__(self, program: Program, plan: Plan | None = None) -> None:
        super().__init__(program, plan or Plan())
        self._unseen: set[Scope] = set()  # methods' copies for instances on which no call is in sight
        self.handlers: dict[ast.Call, Scope] = {}  # the methods under `@on(...)`
        self._guards: dict[Scope, set[Scope]] = defaultdict(set)  # their `when=`

    def guards_of(self, handler: Scope) -> set[Scope]:
        """An override without `@on` keeps the guard that it inherits."""
        for cls in self.ancestry(handler.parent) if handler.parent else ():
            for each in self.cells.read((cls, getattr(handler.node, "name", ""))):
                if isinstance(each, Defined) and each.scope in self._guards:
                    return self._guards[each.scope]
        return set()

    def settle(self) -> "Flow":
        """The finished flow, which is another object if functions had to be copied."""
        self.cells.schedule(self.program.steps)
        self._run()
        self._run_unused_partials()
        uncalled = self._uncalled()
        self._call_from_outside(uncalled)
        self._give_up()
        if not (plan := self._plan()):
            return self
        plan.uncalled = uncalled
        flow = Flow(self.program.fork(), plan)
        flow.assumed = self.assumed
        flow._settle_with_copies()
        return flow

    def _settle_with_copies(self) -> None:
        """Code out of sight may call a method on any instance, with what the calls in sight pass."""
        uncalled = self.copies.plan.uncalled
        self.cells.schedule(self.program.steps)
        self._run()
        for method, instance in self._unbound():
            if method.origin in uncalled:
                self.method_for(method, instance)
        self._call_from_outside(uncalled)
        self.copies.stop_waiting()
        self._run()
        self._run_unused_partials()
        while unbound := self._unbound() or self._unbound(overridden=True):
            for method, instance in unbound:
                self._unseen.add(copy := self.method_for(method, instance))
                self.cells.schedule(copy.bindings[each.arg][0] for each in parameters(copy.node)[:1])
            self._call_from_outside(uncalled)
        self._give_up()

    def _unbound(self, overridden: bool = False) -> list[tuple[Scope, Instance]]:
        """The methods that are still to be read for an instance. An overridden one is, if it is read for none."""
        return [
            (method, instance)
            for cls, instances in self._instances.items()
            for method in filter(self.is_by_instance, cls.children)
            for instance in instances
            if not self.copies.is_bound(method, None if overridden else instance)
            and (overridden or Defined(method) in (self.member(self.ancestry(instance.cls), method.node.name) or ()))
        ]

    def _plan(self) -> Plan:
        if not any(module.script.uses_linda for module in self.program.modules.values()):
            return Plan()
        mixed = [site.step for (node, op), site in list(self.sites.items()) if self._is_mixed(node, op, site)]
        guarded = Counter(guard for guards in self._guards.values() for guard in guards)
        shared = {guard for guard, count in guarded.items() if count > 1}
        writers = self.cells.writers = {}
        self.cells.schedule(self.program.steps if mixed else ())
        self._run()
        self.cells.writers = None
        plan = plan_copies(self, mixed, writers)
        plan.by_call |= shared
        plan.abstract = {cls for cls in plan.by_instance - self._constructed if len(self._instances[cls]) > 1}
        return plan

    def _is_mixed(self, node: ast.Call, op: str, site: Site) -> bool:
        spaces = {each.name if isinstance(each, Space) else ANYWHERE for each in site.receivers}
        moves = op in library.MOVES and bool(node.args) and spaces != {ANYWHERE}
        lost = self.cells.overflowed and ANYWHERE in spaces and op not in library.AMBIGUOUS - library.HOLDS
        return len(spaces) > 1 or lost or (moves and len(names(self.values(node.args[0], site.step))) > 1)

    def _give_up(self) -> None:
        for _ in range(_ROUNDS):
            self.cells.give_up(filter(self._is_origin, self.cells.unassigned()))
            self._run()

    def _is_origin(self, key: Any) -> bool:
        """Whether an empty cell means that nothing is known, rather than that there is nothing to say."""
        match key:
            case (Scope() as cls, ".", name, _):
                return not self.member(self.ancestry(cls), name)
            case (_, "<any name>" | "<bases>" | "<wrappers>" | "<unused>") | (_, "<omitted>" | "<given>", _):
                return False
        return True

    def _run_unused_partials(self) -> None:
        self.cells.give_up((each, "<unused>") for each in self._partials if each not in self._applied)
        self._run()

    def _uncalled(self) -> set[Scope]:
        called = {act.target for acts in self.trace.values() for act in acts if act.verb in ("calls", "starts")}
        return {scope for scope in self.program.scopes.values() if isinstance(scope.node, FUNCTIONS)} - called

    def _call_from_outside(self, uncalled: set[Scope]) -> None:
        for scope in self.program.scopes.values():
            if scope.origin in uncalled:
                for each in parameters(scope.node)[takes_self(scope) :]:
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
                        self.cells.add(owner, ANYTHING if isinstance(target.slice, ast.Slice) else values)
                        if owner.is_mapping:
                            self.cells.add((owner, KEYS), self.values(target.slice, step))
            case ast.Tuple() | ast.List():
                for position, item in enumerate(target.elts):
                    self.assign(item, union(self._unpacked(each, position, target) for each in values), step)
            case ast.Starred():
                self.assign(target.value, ANYTHING, step)
        for place in self.places(target, step):
            self.note(step, step.node, "writes", place)

    def _unpacked(self, value: Value, position: int, target: ast.Tuple | ast.List) -> Values:
        if length_of(value) == len(target.elts):
            return self.cells.read((value, position))
        return varying(self.cells.read(value)) if isinstance(value, Container) and value.type == "list" else ANYTHING

    def _set_attribute(self, owner: Any, name: str, values: Values) -> None:
        if isinstance(owner, Instance):
            self.cells.add(owner.field(name), values)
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
                    self._guard(scope, value)
                elif isinstance(value, Defined):
                    self.cells.add((scope.origin, "<wrappers>"), frozenset(map(Defined, value.scope.children)))
        if isinstance(node, ast.ClassDef):
            self.cells.add((scope, "<bases>"), union(self.values(base, step) for base in node.bases))
            if scope.origin not in self.copies.plan.abstract:
                self._add_instance(Instance(scope))

    def _guard(self, handler: Scope, on: Written) -> None:
        """A guard's `self` is the sink, and its other arguments come from the event."""
        guards = self._guards[handler]
        given = Arguments([], {"self": self.cells.read((handler.parent, "<instances>"))}, more=True)
        for node in [*on.node.args[1:2], *(each.value for each in on.node.keywords if each.arg == "when")]:
            for guard in self.values(node, on.step):
                if isinstance(guard, Defined) and isinstance(guard.scope.node, FUNCTIONS):
                    self.enter(guard, given, on.node, on.step, "starts")
                    guards.update(filter(None, [self.copies.for_call(guard.scope, on.node, on.step.scope.owner)]))

    def _receive(self, node: ast.arguments, step: Step) -> None:
        scope, ordered = step.scope, [*node.posonlyargs, *node.args]
        assert scope.parent
        for wrapper in self.cells.read((scope.origin, "<wrappers>")) if decorations(scope) else ():
            if isinstance(wrapper, Defined):
                self.trace[scope] |= {Act((line, 0), False, "calls", wrapper.scope) for line in (0, 1 << 62)}
        holder = all_calls(scope) if scope in self._unseen else scope
        outside = Step(node, scope.parent, step.block, -1)
        defaults = dict(zip(ordered[::-1], node.defaults[::-1], strict=False))
        defaults |= {each: value for each, value in zip(node.kwonlyargs, node.kw_defaults, strict=True) if value}
        for each in parameters(scope.node):
            if each in (node.vararg, node.kwarg):
                values = ANYTHING
            elif ordered and each is ordered[0] and takes_self(scope):
                values = self._selves(scope)
            else:
                given = self.cells.read((scope, "<given>", each.arg)) | self.cells.read((holder, "<given>", each.arg))
                values = self._narrowed(given, each.annotation, outside)
                if any(self.cells.read((key, "<omitted>", each.arg)) for key in (scope, holder)):
                    values |= varying(self.values(defaults[each], outside)) if each in defaults else NOTHING
            self._bind_name(each.arg, values, step)
