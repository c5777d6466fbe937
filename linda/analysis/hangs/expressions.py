"""Reading expressions in the order in which they run, and following their calls."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from linda.analysis.hangs import library
from linda.analysis.hangs.graph import Frame
from linda.analysis.hangs.model import Key, Lookup, Loop, Model, Process
from linda.analysis.hangs.operations import Arguments, Match, Object, Operations, Stream, Transaction, sequence
from linda.analysis.hangs.terms import PURE, Derived, Known, Symbol, Term, derive, items_of, known
from linda.analysis.uses import argument
from linda.analysis.valueflow.expressions import decorations, last_name
from linda.analysis.valueflow.flow import Flow
from linda.analysis.valueflow.library import FORWARDERS, MODELS
from linda.analysis.valueflow.scopes import COMPREHENSIONS, FUNCTIONS, Block, Scope, Step, head_of, parameters
from linda.analysis.valueflow.values import Constant, Container, Defined, Foreign, Instance, Space, Values, union

_DEEPEST = 10  # of calls within calls
UNTOLD = Arguments([], {}, True)


class Expressions(Operations, ABC):
    def __init__(self, flow: Flow, model: Model) -> None:
        super().__init__(model)
        self.flow = flow
        self.frames: list[Frame] = []  # the calls in progress
        self.modules: dict[Scope, Frame] = {}
        self.unread: set[Scope] = set()  # functions with a call that was not followed
        self.entered: dict[Term, list[Term]] = {}  # the transactions in each `ExitStack`
        written = [act.target for acts in flow.trace.values() for act in acts if act.verb == "writes"]
        self.mutated = {each.node for each in written if isinstance(each, Container)}
        functions = (scope for scope in flow.program.scopes.values() if isinstance(scope.node, FUNCTIONS))
        self._shared = {(scope.home_of(name), name) for scope in functions for name in scope.declared}
        self._reassigned = {name for step in flow.program.steps for name in _attributes_set(step)}

    @abstractmethod
    def block(self, body: Sequence[ast.stmt]) -> None: ...

    @abstractmethod
    def assign(self, target: ast.expr, term: Term) -> None: ...

    @abstractmethod
    def choose(self, node: ast.AST, test: Term, *arms: Callable[[], object]) -> None: ...

    @abstractmethod
    def comprehend(self, node: Any) -> Term: ...

    def values(self, node: ast.AST) -> Values:
        return self.flow.values(node, Step(None, self.frame.scope, Block(None, None), -1))

    def derived(self, how: str, *parts: Term) -> Term:
        return derive(how, parts) or self.fresh()

    def term(self, node: ast.AST | None, awaited: bool = False) -> Term:
        match node:
            case None:
                return known(None)
            case ast.Constant():
                return known(node.value)
            case ast.Name():
                return self._variable(node)
            case ast.Attribute():
                return self._attribute(node, self.term(node.value))
            case ast.Subscript():
                return self._item(node, self.term(node.value), self.term(node.slice))
            case ast.Call():
                return self.call(node, awaited)
            case ast.Await():
                return self.term(node.value, awaited=True)
            case ast.FormattedValue(conversion=-1, format_spec=None):
                return self.term(node.value)
            case ast.Lambda():
                return self.fresh()
            case ast.NamedExpr():
                self.assign(node.target, term := self.term(node.value))
                return term
            case ast.IfExp():
                return self._either(node, self.term(node.test), node.body, node.orelse)
            case ast.BoolOp(values=[first, *others]):
                terms = [self.term(first)]
                self.choose(node, self.fresh(), lambda: terms.extend(map(self.term, others)), lambda: None)
                return self.derived("BoolOp", *terms)
            case ast.Yield() if self.frame.at_yield:
                term = self.term(node.value)
                self.may_raise(node)
                self.frame.at_yield(term)
                return self.fresh()
            case _ if isinstance(node, COMPREHENSIONS):
                return self.comprehend(node)
        return self._computed(node, [self.term(each) for each in head_of(node) if isinstance(each, ast.expr)])

    def _computed(self, node: ast.AST, parts: list[Term]) -> Term:
        match node:
            case ast.BinOp(op=op) | ast.UnaryOp(op=op) | ast.Compare(ops=[op]):
                return self.derived(type(op).__name__, *parts)
            case ast.JoinedStr():
                return self.derived("JoinedStr", *parts)
            case ast.Tuple(elts=items) | ast.List(elts=items) if items and node not in self.mutated:
                if not any(isinstance(item, ast.Starred) for item in items):
                    return self.derived("items", *parts)
            case ast.Yield() | ast.YieldFrom():
                self.add("unknown", node)
        return self.fresh()

    def _either(self, node: ast.AST, test: Term, *arms: ast.expr) -> Term:
        terms: list[Term] = []
        self.choose(node, test, lambda: terms.append(self.term(arms[0])), lambda: terms.append(self.term(arms[1])))
        return terms[0] if len(set(terms)) == 1 else self.fresh()

    def _variable(self, node: ast.Name) -> Term:
        """A variable of another scope is trusted only if it is assigned once."""
        home = self.frame.scope.home_of(node.id)
        own = home.owner is self.frame.scope.owner
        if (home, node.id) in self._shared or (not own and len(home.bindings.get(node.id, ())) > 1):
            return self.fresh()
        calls = (each for each in reversed(self.frames) if each.scope.owner is home.owner)
        frame = self.frame if own else next(calls, self.modules.get(home))
        found = frame.variables.get((home, node.id)) if frame else None
        return found or self._constant(node) or Symbol((home, node.id))

    def held_in(self, node: ast.AST) -> frozenset[Term]:
        """What the variables of an expression hold, and the attributes of those that are objects."""
        terms = [self._variable(each) for each in library.own_nodes([node]) if isinstance(each, ast.Name)]
        return frozenset(terms).union(*(each.attributes.values() for each in terms if isinstance(each, Object)))

    def _constant(self, node: ast.expr) -> Term | None:
        value, *others = self.values(node) or [None]
        return known(value.value) if isinstance(value, Constant) and not others else None

    def _attribute(self, node: ast.Attribute, owner: Term) -> Term:
        self._note_drop(node)
        if isinstance(owner, Match):
            self._look_up(node, owner, node.attr)
        elif node.attr in self._reassigned:
            return self.fresh()
        if isinstance(owner, Object) and node.attr in owner.attributes:
            return owner.attributes[node.attr]
        return self._constant(node) or self.derived("Attribute", owner, known(node.attr))

    def _note_drop(self, node: ast.expr) -> None:
        if isinstance(node, ast.Attribute) and node.attr in ("drop", "clear"):
            self.model.dropped.update(each.name for each in self.values(node.value) if isinstance(each, Space))

    def _item(self, node: ast.Subscript, owner: Term, key: Term) -> Term:
        if isinstance(owner, Stream) and not isinstance(node.slice, ast.Slice):
            return self.match(owner.keys)
        if isinstance(owner, Match) and isinstance(key, Known) and key.type is str:
            self._look_up(node, owner, key.value)
            return owner.attributes.get(key.value) or self.fresh()
        items = sequence(owner)
        return self.derived("Subscript", Derived("items", items) if items else owner, key)

    def _look_up(self, node: ast.expr, match: Match, name: str) -> None:
        uses = tuple(key.use for key in match.keys)
        self.model.lookups.append(Lookup(self.place(node), name, uses, isinstance(node, ast.Subscript)))

    def call(self, node: ast.Call, awaited: bool, at_yield: Callable[[Term], None] | None = None) -> Term:
        receiver = self.term(node.func.value if isinstance(node.func, ast.Attribute) else node.func)
        given = self._arguments(node)
        self._note_drop(node.func)
        if not self.ends:
            return self.fresh()
        if node in self.uses:
            awaited |= not isinstance(self.frame.scope.owner.node, ast.AsyncFunctionDef)
            result = self.operate(node, receiver, given, awaited)
            self._hand_over(node, given, result.keys if isinstance(result, Stream) else ())
            return result
        callees = self.callees(node.func, receiver)
        if not callees:
            return self._of_library(node, receiver, given)
        if isinstance(node.func, ast.Attribute) and last_name(node.func.value) == "super":
            receiver = next(iter(self.frame.variables.values()), receiver)
        return self.enter_any(node, callees, receiver, given, awaited, at_yield)

    def callees(self, node: ast.expr, receiver: Term | None = None) -> list[Defined]:
        if isinstance(node, ast.Attribute) and isinstance(receiver, Object) and receiver.instances:
            return self.methods(receiver.instances, node.attr)
        return _defined(self.values(node))

    def methods(self, owners: Values, name: str) -> list[Defined]:
        return _defined(union(self.flow.attribute(each, name) for each in owners if isinstance(each, Instance)))

    def enter_any(
        self,
        node: ast.AST,
        callees: list[Defined],
        receiver: Term,
        given: Arguments,
        awaited: bool = True,
        at_yield: Callable[[Term], None] | None = None,
    ) -> Term:
        """Read a call of one of these. A coroutine that is not awaited here is a process of its own."""
        before, ends, results = self.ends, [], set()
        for callee in (self._copy_for(node, each) for each in callees):
            self.ends, scope = before, callee.scope
            if isinstance(scope.node, ast.ClassDef):
                results.add(self._construct(node, scope, given))
            elif isinstance(scope.node, ast.AsyncFunctionDef) and not awaited:
                self.start(callee, receiver, given)
            else:
                results.add(self._enter(node, callee, receiver, given, at_yield))
            ends.append(self.ends)
        self.join(node, *ends or [before])
        return results.pop() if len(results) == len(callees) == 1 else self.fresh()

    def _copy_for(self, call: ast.AST, callee: Defined) -> Defined:
        return Defined(self.flow.copies.called(callee.scope, call), callee.bound)

    def _enter(
        self, node: ast.AST, callee: Defined, receiver: Term, given: Arguments, at_yield: Callable[[Term], None] | None
    ) -> Term:
        lazy = at_yield is None and library.is_generator(callee.scope.node)
        if lazy or not decorations(callee.scope) <= library.PLAIN_DECORATORS or not self._may_enter(callee.scope):
            self.unread.add(callee.scope)
            self.add("unknown", node)
            return self.fresh()
        frame, before, drawn = Frame(callee.scope, at_yield=at_yield), self.ends, len(self.model.points)
        with self.within(frame, calls=(*self.setting.calls, self.place(node))):
            self._run(callee, receiver, given)
        uses = [key.use for point in self.model.points[drawn:] for key in point.keys]
        if not (at_yield or self.setting.cleanup) and library.does_work(callee.scope.node, uses):
            after, self.ends = self.ends, before
            self.may_raise(node)
            self.ends = after
        return frame.results[0] if len(set(frame.results)) == 1 else self.fresh(outcome=bool(uses))

    def _may_enter(self, scope: Scope) -> bool:
        recursive = any(frame.scope.owner is scope for frame in self.frames)
        return not recursive and len(self.frames) < _DEEPEST and self.may_read(scope)

    def start(self, callee: Defined, receiver: Term, given: Arguments, turns: Loop | None = None) -> None:
        """Read a function as a process that the present one starts, once or for each of a library's `turns`."""
        parent = self.setting.process
        parent.children += 1
        if self._may_enter(callee.scope):
            loops = (*parent.within, *self.setting.loops, *filter(None, [turns]))
            self.run_apart(callee, receiver, given, Process(parent.many or bool(loops), parent, parent.joins, loops))
        else:
            self.unread.add(callee.scope)

    def run_apart(
        self, callee: Defined, receiver: Term, given: Arguments, process: Process, heard: tuple[Key, ...] = ()
    ) -> None:
        """A handler runs once for each event that it has `heard`."""
        with self.process(process, Frame(callee.scope)):
            if heard:
                self.hear(heard)
            self._run(callee, receiver, given)

    @abstractmethod
    def hear(self, keys: tuple[Key, ...]) -> None: ...

    def _run(self, callee: Defined, receiver: Term, given: Arguments) -> None:
        scope, node = callee.scope, callee.scope.node
        ordered = [each.arg for each in (*node.args.posonlyargs, *node.args.args)]
        positional = [receiver] * callee.bound + given.positional
        passed = dict(zip(ordered, positional, strict=False)) | given.named
        if node.args.vararg and not given.more:
            passed[node.args.vararg.arg] = self.derived("items", *positional[len(ordered) :])
        for name, default in () if given.more else library.constant_defaults(node):
            passed.setdefault(name, known(default))
        for each in parameters(node):
            self.frame.variables[scope, each.arg] = passed.get(each.arg) or self.fresh()
        self.frames.append(self.frame)
        with self.catching("return") as left:
            self.block([ast.copy_location(ast.Return(node.body), node)] if isinstance(node, ast.Lambda) else node.body)
        self.frame.results += [known(None)] * bool(self.ends)
        self.join(node, self.ends, left["return"])
        self.frames.pop()

    def _construct(self, node: ast.AST, cls: Scope, given: Arguments) -> Term:
        made = Object({}, frozenset(each for each in self.values(node) if getattr(each, "cls", None) is cls))
        if makers := self.methods(made.instances, "__init__"):
            self.enter_any(node, makers, made, given)
        elif MODELS.isdisjoint(last_name(base) for each in self.flow.ancestry(cls) for base in each.node.bases):
            declared = [each for base in reversed(self.flow.ancestry(cls)) for each in base.node.body]
            names = [last_name(each.target) for each in declared if isinstance(each, ast.AnnAssign)]
            made.attributes.update(dict(zip(names, given.positional, strict=False)) | given.named)
        return made

    def _arguments(self, node: ast.Call) -> Arguments:
        positional: list[Term] = []
        more = False
        for each in node.args:
            terms = sequence(self.term(each.value)) if isinstance(each, ast.Starred) else [self.term(each)]
            more |= terms is None
            positional += [] if more else terms or []
        named = {each.arg or "**": self.term(each.value) for each in node.keywords}
        return Arguments(positional, named, more or "**" in named)

    def _of_library(self, node: ast.Call, receiver: Term, given: Arguments) -> Term:
        """A call of code that is not at hand."""
        name, first = last_name(node), given.positional[0] if given.positional else None
        dotted = next((each.name for each in self.values(node.func) if isinstance(each, Foreign)), "")
        if (result := self._of_client(node, receiver, given)) is not None:
            return result
        if dotted == f"builtins.{name}" and name in PURE and not given.more:
            return self._pure(name, given)
        if dotted.startswith("random."):
            pair = name == "sample" and given.positional[1:] == [known(2)]
            drawn = self.fresh(random=True), self.fresh(random=True)
            return Derived("items", drawn) if pair else drawn[0]
        if dotted in library.EXITS:
            self.jump("raise")
        elif library.often_fails(dotted, name, given.positional):
            self.may_raise(node)
        elif name in ("enter_context", "enter_async_context") and first:
            self.entered.setdefault(receiver, []).append(first)
            return first
        elif name == "acquire" and isinstance(node.func, ast.Attribute):
            self.setting = self.setting._replace(gates=self.setting.gates | {last_name(node.func.value)})
        elif name == "start" and isinstance(receiver, Object):
            for run in self.methods(receiver.instances, "run"):
                self.start(run, receiver, Arguments([], {}))
        self._hand_over(node, given)
        if dotted == "asyncio.run" or (name in library.JOINS and not isinstance(receiver, Known)):
            self.setting.process.join()
        return self.fresh()

    def _of_client(self, node: ast.Call, receiver: Term, given: Arguments) -> Term | None:
        match last_name(node), receiver:
            case "space", _ if not given.more:
                name = next(iter([*given.positional, *given.named.values()]), known("default"))
                return Derived("space", (name, receiver) if isinstance(receiver, Transaction) else (name,))
            case "transaction", _:
                return Transaction()
            case "template" | "pattern", _:
                return Object(given.named)
            case "commit" | "abort" | "release" | "fail", Transaction():
                self.add("releases", node, transaction=receiver)
                return self.fresh()
            case "claims", Stream():
                return Stream(op="claims", keys=receiver.keys, patient=False)
            case "next", Stream():
                if given.positional or given.named:
                    self.may_raise(node)
                return self.receive(node, receiver.op, receiver.keys, True, False)
        return None

    def _pure(self, name: str, given: Arguments) -> Term:
        first = given.positional[0] if given.positional else None
        if isinstance(first, Stream) and name in ("sorted", "list", "tuple", "reversed"):
            return first
        result = self.fresh() if given.named else self.derived(name, *given.positional)
        if name == "sorted" and items_of(result) is None and (items := items_of(first)):
            return self.derived("items", *(self.derived("sorted", result, known(at)) for at in range(len(items))))
        return result

    def _hand_over(self, node: ast.Call, given: Arguments, heard: tuple[Key, ...] = ()) -> None:
        """Code that is not at hand may run any function that it is given."""
        name = last_name(node)
        for at, each in enumerate((*node.args, *(keyword.value for keyword in node.keywords)), 1):
            named = isinstance(each, ast.Name | ast.Attribute | ast.Lambda)
            for callee in [self._copy_for(node, found) for found in self.callees(each)] if named else ():
                if not isinstance(callee.scope.node, FUNCTIONS):
                    continue
                receiver = self.term(each.value) if isinstance(each, ast.Attribute) else self.fresh()
                if (
                    heard
                    and heard[0].use.handlers
                    and each is argument(node, -1, "callback")
                    and self._may_enter(callee.scope)
                ):
                    self.run_apart(callee, receiver, Arguments([self.match(heard)], {}), Process(True), heard)
                elif name in FORWARDERS:
                    passed = Arguments(given.positional[at:], given.named, given.more or name == "partial")
                    self.start(callee, receiver, passed, Loop(0, fills=False) if name == "partial" else None)
                elif name in ("Thread", "Process"):
                    packed = items_of(given.named["args"]) if "args" in given.named else ()
                    self.start(
                        callee, receiver, Arguments(list(packed or ()), {}, not packed or "kwargs" in given.named)
                    )
                else:
                    self.start(callee, receiver, UNTOLD, Loop(0, fills=name in library.MAPS))


def _defined(values: Values) -> list[Defined]:
    found = (each for each in values if isinstance(each, Defined))
    return sorted(found, key=lambda each: (each.scope.script.name, each.scope.node.lineno))


def _attributes_set(step: Step) -> list[str]:
    """The attributes that a statement assigns, unless it is setting up an object."""
    if getattr(step.scope.node, "name", "") == "__init__" and isinstance(step.node, ast.Assign | ast.AnnAssign):
        return []
    targets = [*getattr(step.node, "targets", ()), *filter(None, [getattr(step.node, "target", None)])]
    parts = (each for target in targets for each in ast.walk(target))
    return [each.attr for each in parts if isinstance(each, ast.Attribute) and isinstance(each.ctx, ast.Store)]
