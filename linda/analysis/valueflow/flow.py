"""Following values through a program until nothing changes.

Every step runs once, and again when a cell that it read has grown. A parameter has what any call passes. When all is
quiet, the functions that nothing calls get unknown arguments, and then whatever is still unassigned becomes unknown.
If different callers' spaces have met by then, all is followed once more, with copies of the functions where they met.

In a call, arguments flow to parameters and results flow back, and the operations on spaces are recorded.
"""

import ast
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from linda.analysis.valueflow import library
from linda.analysis.valueflow.copies import Plan
from linda.analysis.valueflow.expressions import (
    Act,
    Expressions,
    Verb,
    combined,
    decorations,
    fixed_items,
    last_name,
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
    constant,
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
    def __init__(self, program: Program, plan: Plan) -> None:
        super().__init__(program, plan)
        self._constructed: set[Scope] = set()
        self._instances: dict[Scope, dict[Instance, None]] = defaultdict(dict)  # of each class and its subclasses
        self.sites: dict[tuple[ast.Call, str], Site] = {}
        self.written: dict[ast.Call, Written] = {}
        self.hints: dict[ast.Call, list[Values]] = {}

    def call(self, node: ast.Call, step: Step) -> Values:
        callees, given = self.values(node.func, step), self._arguments(node, step)
        return union([self._apply(callee, given, node, step) for callee in callees])

    def enter(self, callee: Defined, given: Arguments, node: ast.AST, step: Step, verb: Verb) -> Values:
        scope = callee.scope
        if isinstance(scope.node, ast.ClassDef):
            return one(self._construct(scope, given, node, step))
        if not callee.bound and given.positional and self.is_by_instance(scope):
            rest = given._replace(positional=given.positional[1:])
            selves = given.positional[0]
            methods = [self.method_for(scope, each) if isinstance(each, Instance) else scope for each in selves]
            return union([self.enter(Defined(each, True), rest, node, step, verb) for each in methods])
        if (own := self.copies.for_call(scope, node, step.scope.owner)) is None:
            return NOTHING
        scope = own
        self.note(step, node, verb, scope)
        signature = scope.node.args
        ordered = [*signature.posonlyargs, *signature.args][callee.bound :]
        passed = dict(zip((each.arg for each in ordered), given.positional, strict=False)) | given.named
        for holder in (scope, all_calls(scope)) if self.is_by_instance(scope) else (scope,):
            for each in (*ordered, *signature.kwonlyargs):
                if each.arg in passed or given.more:
                    self.cells.add((holder, "<given>", each.arg), varying(passed.get(each.arg, ANYTHING)))
                else:
                    self.cells.add((holder, "<omitted>", each.arg), ANYTHING)
        if not decorations(scope).isdisjoint(("contextmanager", "asynccontextmanager")):
            return self.cells.read((scope, "<yields>"))
        return self.cells.read((scope, "<result>"))

    def _construct(self, cls: Scope, given: Arguments, node: ast.AST, step: Step) -> Instance:
        line, made = self.ancestry(cls), self.copies.instance(cls, node)
        self._constructed.add(cls)
        self._add_instance(made)
        if (makers := self.member(line, "__init__")) is not None:
            for maker in makers:
                if isinstance(maker, Defined) and not isinstance(maker.scope.node, ast.ClassDef):
                    self.enter(Defined(self.method_for(maker.scope, made), True), given, node, step, "calls")
            return made
        declared = [name for each in reversed(line) for name in _annotated_fields(each)]
        passed = dict(zip(declared, given.positional, strict=False)) | given.named
        for name in declared:
            self.cells.add(made.field(name), varying(passed.get(name, ANYTHING if given.more else NOTHING)))
        return made

    def _add_instance(self, instance: Instance) -> None:
        for cls in self.ancestry(instance.cls):
            self.cells.add((cls, "<instances>"), one(instance))
            self._instances[cls][instance] = None

    def _selves(self, method: Scope) -> Values:
        own = self.is_by_instance(method)
        return self.cells.read((self.copies.source(method), "<self>") if own else (method.parent, "<instances>"))

    def _super(self, method: Scope, cls: Scope) -> Values:
        if not self.is_by_instance(method):
            return one(Instance(cls, 1)) if isinstance(cls.node, ast.ClassDef) else ANYTHING
        lines = {each: self.ancestry(each.cls) for each in self._selves(method) if isinstance(each, Instance)}
        return frozenset(replace(each, inherited=line.index(cls) + 1) for each, line in lines.items() if cls in line)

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
                return self._super(step.scope.owner, cls)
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
            if asked == varying([constant(None)]):
                return asked  # an optional space, which this caller has left out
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


def all_calls(method: Scope) -> Hashable:
    """What holds the arguments of the calls of a method on any instance."""
    return method.origin, "<all calls>"


def _parameters(callee: Defined) -> list[ast.arg]:
    return [] if isinstance(callee.scope.node, ast.ClassDef) else parameters(callee.scope.node)[callee.bound :]


def _annotated_fields(cls: Scope) -> list[str]:
    return [name for name, steps in cls.bindings.items() if steps and isinstance(steps[0].node, ast.AnnAssign)]


_ROUNDS = 2  # of making unassigned cells unknown: the first can lead to reading others


class Flow(Calls):
    def __init__(self, program: Program, plan: Plan | None = None) -> None:
        super().__init__(program, plan or Plan())
        self._unseen: set[Scope] = set()  # methods' copies for instances on which no call is in sight
        self.handlers: dict[ast.Call, Scope] = {}  # the methods under `@on(...)`

    def settle(self) -> "Flow":
        """The finished flow, which is another object if functions had to be copied."""
        self.cells.schedule(self.program.steps)
        self._run()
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
        mixed = [site.step for (node, op), site in list(self.sites.items()) if self._is_mixed(node, op, site)]
        if not mixed:
            return Plan()
        writers = self.cells.writers = {}
        self.cells.schedule(self.program.steps)
        self._run()
        self.cells.writers = None
        plan = plan_copies(self, mixed, writers)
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
            case (_, "<bases>" | "<wrappers>") | (_, "<omitted>" | "<given>", _):
                return False
        return True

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
                elif isinstance(value, Defined):
                    self.cells.add((scope.origin, "<wrappers>"), frozenset(map(Defined, value.scope.children)))
        if isinstance(node, ast.ClassDef):
            self.cells.add((scope, "<bases>"), union(self.values(base, step) for base in node.bases))
            if scope.origin not in self.copies.plan.abstract:
                self._add_instance(Instance(scope))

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
