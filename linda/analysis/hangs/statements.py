"""Reading statements, and with them whole programs, into the model."""

import ast
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from linda.analysis.hangs import library
from linda.analysis.hangs.expressions import UNTOLD, Expressions
from linda.analysis.hangs.graph import Frame, Jump
from linda.analysis.hangs.model import Key, Loop, Model, Process, Test
from linda.analysis.hangs.operations import Arguments, Object, Stream, Transaction, sequence
from linda.analysis.hangs.terms import Derived, Known, Term, known, symbols_in
from linda.analysis.uses import Use
from linda.analysis.valueflow.expressions import decorations, last_name
from linda.analysis.valueflow.files import Script
from linda.analysis.valueflow.flow import Flow
from linda.analysis.valueflow.scopes import FUNCTIONS, Scope, head_of
from linda.analysis.valueflow.values import Defined

_MOST_UNROLLED = 8  # turns of a loop over a display
_RAISE: tuple[Jump] = ("raise",)
_MOST_TESTS = 16  # that a point remembers


def model_of(flow: Flow, uses: list[Use]) -> Model:
    """Code that is nested too deeply to read gives a model without processes."""
    with suppress(RecursionError):
        return Statements(flow, Model(uses)).read() if any(use.certainty == "sure" for use in uses) else Model(uses)
    return Model(uses)


class Statements(Expressions):
    def read(self) -> Model:
        """Read the scripts, the handlers, and then each function that may have callers out of sight."""
        program = self.flow.program
        scripts = self._scripts()
        for module in (each for each in program.modules.values() if each.script in scripts):
            self.modules[module] = Frame(module)
            with self.process(Process(False), self.modules[module]):
                self.block(module.node.body)
        handled = {use.node: use.handlers for use in self.model.uses if use.op == "on"}
        for node, handlers in handled.items():
            for each in handlers:
                self.readings[each.scope] += 1
                self.run_apart(
                    each, self.fresh(), UNTOLD, Process(True), self.keys(self.uses[node], self.fresh(), None)
                )
        called = {act.target for acts in self.flow.trace.values() for act in acts if act.verb in ("calls", "starts")}
        functions = [each for each in program.scopes.values() if isinstance(each.node, FUNCTIONS)]
        for scope in sorted((each for each in functions if each.script in scripts), key=called.__contains__):
            if not self.readings[scope]:
                self._read_alone(scope)
        done: set[Scope] = set()
        while pending := self.unread - done:
            done |= pending
            for scope in sorted(pending, key=lambda each: (each.script.name, each.node.lineno)):
                self._read_alone(scope)
        return self.model

    def _scripts(self) -> set[Script]:
        """Those that use a space, and those whose calls lead to them. Others are read only where they are called."""
        callers: dict[Script, set[Script]] = defaultdict(set)
        for scope, acts in self.flow.trace.items():
            for act in acts:
                if act.verb in ("calls", "starts"):
                    callers[act.target.script].add(scope.script)
        found = {use.step.scope.script for use in self.model.uses if use.certainty == "sure"}
        pending = list(found)
        while pending:
            pending += (fresh := callers[pending.pop()] - found)
            found |= fresh
        return found

    def _read_alone(self, scope: Scope) -> None:
        self.readings[scope] += 1
        self.run_apart(Defined(scope), self.fresh(), UNTOLD, Process(True))

    def hear(self, keys: tuple[Key, ...]) -> None:
        self.setting = self.setting._replace(loops=(Loop(0, fills=False),))
        self.receive(keys[0].use.node, "subscribe", keys, True, False)

    def block(self, body: Sequence[ast.stmt]) -> None:
        for node in body:
            if self.ends:
                self._statement(node)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign(targets=targets, value=value):
                term = self.term(value)
                for target in targets:
                    self.assign(target, term)
            case ast.AnnAssign(value=ast.expr() as value):
                self.assign(node.target, self.term(value))
            case ast.AugAssign():
                self.term(node.value)
                self.assign(node.target, self.fresh())
            case ast.If():
                self.choose(
                    node, self.term(node.test), partial(self.block, node.body), partial(self.block, node.orelse)
                )
            case ast.Match():
                subject = self.term(node.subject)
                self._forget([case.pattern for case in node.cases])
                arms = [partial(self.block, case.body) for case in node.cases]
                self.choose(node, self.derived("Match", subject), *arms, lambda: None)
            case ast.While():
                self._while(node)
            case ast.For() | ast.AsyncFor():
                self._for(node, node.body, partial(self.block, node.body), node.orelse)
            case ast.With() | ast.AsyncWith():
                self._with(node, node.items)
            case ast.Try() | ast.TryStar():
                self._try(node)
            case ast.Return() | ast.Raise() | ast.Break() | ast.Continue():
                self._leave(node)
            case ast.Expr() | ast.Assert():
                for part in head_of(node):
                    self.term(part)

    def assign(self, target: ast.expr, term: Term) -> None:
        match target:
            case ast.Name(id=name):
                self.frame.variables[self.frame.scope.home_of(name), name] = term
            case ast.Attribute() if isinstance(owner := self.term(target.value), Object):
                again = target.attr in owner.attributes
                owner.attributes[target.attr] = self.fresh() if again else term
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                items = sequence(term) or ()
                plain = not any(isinstance(part, ast.Starred) for part in parts)
                for at, part in enumerate(parts):
                    item = self.derived("Subscript", term, known(at)) if plain else self.fresh()
                    self.assign(part, items[at] if plain and len(items) == len(parts) else item)
            case ast.Starred():
                self.assign(target.value, self.fresh())
            case ast.Subscript():
                self.term(target.slice)

    def _forget(self, code: Sequence[ast.AST]) -> None:
        """Make unknown the variables that some code assigns."""
        for node in library.own_nodes(code):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                self.assign(node, self.fresh())
            elif isinstance(node, ast.MatchAs | ast.MatchStar | ast.ExceptHandler) and node.name:
                self.assign(ast.Name(node.name), self.fresh())

    def _leave(self, node: ast.Return | ast.Raise | ast.Break | ast.Continue) -> None:
        if isinstance(node, ast.Return):
            self.frame.results.append(self.term(node.value))
            if not _is_last(node, self.frame.scope.node):
                self.add("returns", node)
            self.jump("return")
        elif isinstance(node, ast.Raise):
            self.term(node.exc)
            self.add("raises", node)
            self.jump("raise")
        else:
            self.add("skips", node)
            self.jump("break" if isinstance(node, ast.Break) else "continue")

    def choose(self, node: ast.AST, test: Term, *arms: Callable[[], object]) -> None:
        """Read each arm from the same state, or just the one that a known test chooses."""
        if isinstance(test, Known):
            arms[not test.value]()
            return
        if any(symbol.outcome for symbol in symbols_in(test)):
            self.add("unknown", node)
        tested = getattr(node, "test", getattr(node, "subject", node))
        about = self.held_in(tested) if isinstance(tested, ast.expr) else frozenset()
        tests = (*self.setting.tests, Test(self.place(node), test, about))[-_MOST_TESTS:]
        frame, before, outcomes = self.frame, self.ends, []
        variables = frame.variables
        for arm in arms:
            self.ends, frame.variables = before, variables.new_child()
            with self.within(tests=tests):
                arm()
            if self.ends:
                outcomes.append((self.ends, frame.variables))
        frame.variables = variables
        if len(outcomes) < len(arms):
            self.setting = self.setting._replace(tests=tests)
        for name in {name for _, each in outcomes for name in each.maps[0]}:
            terms = {each[name] for _, each in outcomes if name in each}
            variables[name] = terms.pop() if len(terms) == 1 else self.fresh()
        self.join(node, *(ends for ends, _ in outcomes))

    def _while(self, node: ast.While) -> None:
        def turn() -> None:
            self.choose(node, self.term(node.test), partial(self.block, node.body), leave)

        def leave() -> None:
            self.block(node.orelse)
            self.jump("break")

        self._repeat(node, [node], turn, fills=_advances(node))

    def _for(self, node: Any, code: Sequence[ast.AST], body: Callable[[], object], orelse: Sequence[ast.stmt]) -> None:
        source = self.term(node.iter, awaited=True)
        items = sequence(source)
        if items and len(items) <= _MOST_UNROLLED and not _has(code, ast.Break, ast.Continue) and self.may_read(node):
            for item in items:
                self.assign(node.target, item)
                with self.within(loops=(*self.setting.loops, Loop(None, fills=True))):
                    body()
            self.block(orelse)
            return

        def turn() -> None:
            self.assign(node.target, item := self._item_of(source))
            with self.catching("continue") as left:
                self._hold(node.iter, item, body)
            self.join(node.iter, self.ends, left["continue"])

        def leave() -> None:
            self.block(orelse)
            self.jump("break")

        def turn_or_leave() -> None:
            if _is_never_empty(source):
                turn()
                self.choose(node.iter, self.fresh(), lambda: None, leave)
            else:
                self.choose(node.iter, self.fresh(), turn, leave)

        self._repeat(node.iter, code, turn_or_leave, fills=last_name(node.iter) not in ("count", "cycle"))

    def _item_of(self, source: Term) -> Term:
        match source:
            case Stream():
                return self.next_of(source)
            case Derived("each", (item,)):
                return item
            case Derived("range", (count,) | (Known(0), count)):
                return self.fresh(below=count)
            case Derived("range"):
                return self.fresh(below=source)
        return self.fresh()

    def _repeat(self, node: ast.AST, code: Sequence[ast.AST], turn: Callable[[], None], fills: bool) -> None:
        loop = Loop(next(self.clock), fills)
        self._forget(code)
        top = self.add("passes", node)
        with self.within(loops=(*self.setting.loops, loop)), self.catching("break", "continue") as left:
            turn()
        self.ends = self.ends + left["continue"]
        self.lead_to(top)
        self._forget(code)
        self.join(node, left["break"])

    def comprehend(self, node: Any) -> Term:
        """A list of objects that are all made alike stands for any one of them."""
        made: list[Term] = []

        def loop(generators: list[ast.comprehension]) -> None:
            if not generators:
                for part in (node.key, node.value) if isinstance(node, ast.DictComp) else (node.elt,):
                    made.append(self.term(part))
                return
            inner = partial(loop, generators[1:])
            for test in reversed(generators[0].ifs):
                inner = partial(lambda test, then: self.choose(test, self.term(test), then, lambda: None), test, inner)
            self._for(generators[0], (), inner, ())

        outer = self.frame.scope
        self.frame.scope = self.flow.program.scopes[node]
        loop(node.generators)
        self.frame.scope = outer
        alike = len(made) == 1 and type(made[0]) is Object and node not in self.mutated
        return Derived("each", tuple(made)) if alike else self.fresh()

    def _try(self, node: ast.Try | ast.TryStar) -> None:
        """An exception is taken to be caught by any of the handlers, and any handler may run."""

        def handled() -> None:
            before = self.ends
            with self.catching(*_RAISE * bool(node.handlers)) as left:
                self.block(node.body)
            self.block(node.orelse)
            usual = self.ends
            if node.handlers:
                self.ends = [*before, *left["raise"]]
                self.choose(node, self.fresh(), *(partial(handle, each) for each in node.handlers))
                self.join(node, usual, self.ends)

        def handle(handler: ast.ExceptHandler) -> None:
            self._forget([node])
            self.block(handler.body)
            self._forget([handler])

        def final() -> None:
            self._forget([each for each in library.own_nodes([node]) if _is_flag(each)])
            self.block(node.finalbody)

        if node.finalbody:
            self.protect(node, handled, final)
        else:
            handled()

    def _with(self, node: ast.With | ast.AsyncWith, items: list[ast.withitem]) -> None:
        if not items:
            self.block(node.body)
            return
        manager, target = items[0].context_expr, items[0].optional_vars

        def body(term: Term) -> None:
            if target:
                self.assign(target, term)
            self._with(node, items[1:])

        callees = self.callees(manager.func) if isinstance(manager, ast.Call) else []
        if isinstance(manager, ast.Call) and len(callees) == 1 and decorations(callees[0].scope) & library.MANAGERS:
            self._with_generator(manager, body)
            return
        term = self.term(manager, awaited=True)
        names = ("__aenter__", "__aexit__") if isinstance(node, ast.AsyncWith) else ("__enter__", "__exit__")
        owners = term.instances if isinstance(term, Object) else self.values(manager)
        enters, exits = (self.methods(owners, name) for name in names)
        if enters:
            entered = self.enter_any(manager, enters, term, Arguments([], {}))
            self.protect(manager, partial(body, entered), partial(self.enter_any, manager, exits, term, UNTOLD))
        else:
            self._with_foreign(manager, term, partial(body, term))

    def _with_foreign(self, manager: ast.expr, term: Term, body: Callable[[], None]) -> None:
        name, before = last_name(manager), self.ends
        is_lock = not isinstance(term, Object) and (not isinstance(manager, ast.Call) or "lock" in name.lower())
        timed = name in library.TIMEOUTS
        forgives = name in library.CATCHERS
        gates = self.setting.gates | ({name} if is_lock else set())
        with self.within(gates=gates, timed=self.setting.timed or timed):
            with self.catching(*_RAISE * forgives) as left:
                self._hold(manager, term, body)
            self.join(manager, self.ends, left.get("raise", []), before if timed or forgives else [])
        if name.endswith(("Executor", "Pool", "TaskGroup", "executor")):
            self.setting.process.join()

    def _hold(self, node: ast.expr, term: Term, body: Callable[[], object]) -> None:
        """Read a block at whose end a transaction ends, or those that an `ExitStack` has entered."""

        def release() -> None:
            for each in [term] if isinstance(term, Transaction) else self.entered.get(term, ()):
                self.add("releases", node, transaction=each)

        self.protect(node, body, release)

    def _with_generator(self, manager: ast.Call, body: Callable[[Term], None]) -> None:
        """The block runs at the `yield`. If it jumps, the generator still goes on to its end."""
        frame, calls = self.frame, self.setting.calls
        jumped: set[Jump] = set()
        yields: list[Term] = []

        def at_yield(term: Term) -> None:
            yields.append(term)
            if len(yields) > 1 and not self.may_read(manager):
                self.add("unknown", manager)
                return
            inner = self.frames.pop()
            with self.within(frame, calls=calls), self.catching("return", "break", "continue") as left:
                body(term)
            self.frames.append(inner)
            jumped.update(jump for jump, ends in left.items() if ends)
            self.join(manager, self.ends, *left.values())

        before = self.ends
        self.call(manager, True, at_yield)
        if not yields:
            self.ends = self.ends or before
            body(self.fresh())
        for jump in sorted(jumped):
            self.jumps[jump] += self.ends


def _is_never_empty(source: Term) -> bool:
    match source:
        case Derived("range", (Known(int(stop)),)):
            return stop > 0
        case Derived("range", (Known(int(start)), Known(int(stop)))):
            return stop > start
    return bool(sequence(source))


def _is_last(statement: ast.stmt, code: Any) -> bool:
    """Whether a statement ends a function, if only from within its last `with` or `try`."""
    if not isinstance(code.body, list):
        return True
    last = code.body[-1]
    return last is statement or (isinstance(last, ast.With | ast.AsyncWith | ast.Try) and _is_last(statement, last))


def _has(code: Sequence[ast.AST], *kinds: type) -> bool:
    return any(isinstance(node, kinds) for node in library.own_nodes(code))


def _advances(loop: ast.While) -> bool:
    """Whether a loop assigns a variable of its own test, as one does that counts or reads a file."""
    tested = {each.id for each in ast.walk(loop.test) if isinstance(each, ast.Name)}
    names = (each for each in library.own_nodes([loop]) if isinstance(each, ast.Name))
    return any(each.id in tested and isinstance(each.ctx, ast.Store) for each in names)


def _is_flag(node: ast.AST) -> bool:
    """Whether this assigns a constant, from which a `finally` may tell how far its block came."""
    return isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant)
