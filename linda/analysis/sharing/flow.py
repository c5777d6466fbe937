"""Follows an event through statements and calls, until nothing more is learnt.

A pass walks each function at most once, with all the arguments that any call has given it, so recursion needs no
special case. Passes are few and values are narrow, or the proof is given up: the time is linear in the code's size.

That answers two questions: what a handler does with its event, and what code does with the result of a call.
"""

import ast
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from linda.analysis.sharing import operations
from linda.analysis.sharing.expressions import Expressions
from linda.analysis.sharing.heap import (
    FOREIGN,
    INERT,
    NOTHING,
    TANGLED,
    Atom,
    Box,
    Frame,
    Names,
    Value,
    contents,
    members,
    part,
    tainted,
    union,
)
from linda.analysis.sharing.operations import Call
from linda.analysis.sharing.terms import (
    UNKNOWN,
    Callee,
    Field,
    Function,
    Resolver,
    Shape,
    Unproven,
    Verdict,
    event_shape,
)

_PASSES = 24  # an alias that flows backwards through a loop takes one for each step
_HARMLESS_DECORATORS = {"staticmethod", "classmethod"}


class Flow(Expressions):
    def __init__(self) -> None:
        super().__init__()
        self._frames: dict[ast.AST, tuple[Frame, Names]] = {}
        self._closures: dict[Atom, tuple[Function, Frame]] = {}
        self._mentions: dict[ast.AST, tuple[set[str], set[str]]] = {}
        self._walked: set[ast.AST] = set()

    def settle(self, site: ast.AST, walk: Callable[[], object]) -> Verdict:
        try:
            for _ in range(_PASSES):
                self.heap.changed = False
                self._walked.clear()
                walk()
                if not self.heap.changed:
                    return Verdict("shared", "it neither changes nor keeps a mutable field")
            raise Unproven(site, TANGLED)
        except Unproven as reason:
            return Verdict("copied", str(reason))
        except RecursionError:
            return Verdict("copied", str(Unproven(site, TANGLED)))

    def handle(self, callee: Callee, args: list[Value], keywords: dict[str, Value]) -> None:
        """Call a handler from outside, where whatever it returns or yields is out of sight."""
        result = self._enter(callee, Call(self.heap, callee.node, "", args, keywords), outermost=True)
        self.heap.escape(callee.node, result, "yields it")

    def frame_of(self, scope: ast.AST, resolve: Resolver, bound: bool, parent: Frame | None = None) -> Frame:
        if scope not in self._frames:
            names, listed = Names(scope), [each.arg for each in parameters(scope)]
            outer = set() if isinstance(scope, ast.Module) else names.globals | names.nonlocals
            frame = Frame(self.heap, resolve, (names.assigned | names.imported | {*listed}) - outer, parent)
            frame.globals = names.globals & outer
            frame.resolvable = (names.imported - {*listed} | {*listed[:bound]}) - names.assigned
            frame.resolvable -= self.mentions(scope)[1]
            self._frames[scope] = frame, names
        return self._frames[scope][0]

    def mentions(self, node: ast.AST) -> tuple[set[str], set[str]]:
        """The names used anywhere inside a node, and those of them that it may rebind outside itself."""
        if node not in self._mentions:
            inside = list(ast.walk(node))
            rebound = {name for each in inside if isinstance(each, ast.Nonlocal | ast.Global) for name in each.names}
            self._mentions[node] = {each.id for each in inside if isinstance(each, ast.Name)}, rebound
        return self._mentions[node]

    def run(self, statements: Iterable[ast.stmt], frame: Frame) -> None:
        for statement in statements:
            self._step(statement, frame)

    def define(self, node: Function, frame: Frame) -> Value:
        """A closure is a box of what it captures, so it leaks that if it gets away."""
        hints = [getattr(each, "annotation", None) for each in ast.walk(node.args)] + [getattr(node, "returns", None)]
        if any(isinstance(part, ast.Call) for hint in hints if hint for part in ast.walk(hint)):
            raise Unproven(node, "calls a function in an annotation")
        defaults = union([self.value(each, frame) for each in (*node.args.defaults, *node.args.kw_defaults)])
        closure = self.heap.box(node, defaults | self._captured(node, frame), role="closure")
        (box,) = closure
        self._closures[box] = node, frame
        self.heap.box(node, defaults, role="defaults")
        if isinstance(box, Box) and box.escaped:
            self._surrender(node, frame)
        return closure

    def invoke(self, function: Callee | str | Value, call: Call) -> Value:
        if isinstance(function, str):
            return call.function(function)
        if isinstance(function, Callee):
            decorators = {ast.unparse(each) for each in getattr(function.node, "decorator_list", ())}
            follow = tainted(call.given) and decorators <= _HARMLESS_DECORATORS
            return self._enter(function, call) if follow else call.unknown()
        return union([self._call_atom(atom, call) for atom in function])

    def _call_atom(self, atom: Atom, call: Call) -> Value:
        if atom not in self._closures:
            return call.unknown(frozenset([atom]))
        node, parent = self._closures[atom]
        defaults = contents(self.heap.box(node, NOTHING, role="defaults"))
        return self._enter(Callee(node, parent.resolve), call, parent, defaults)

    def _enter(
        self,
        callee: Callee,
        call: Call,
        parent: Frame | None = None,
        defaults: Value = FOREIGN,
        outermost: bool = False,
    ) -> Value:
        node = callee.node
        frame = self.frame_of(node, callee.resolve, callee.bound, parent)
        first = node not in self._walked
        self._walked.add(node)
        arguments = self._arguments(callee, call, defaults)
        # The parameters of every call share a box, since a recursive call must not disturb the walk in progress.
        given = {each: contents(self.heap.box(each, value, role="parameter")) for each, value in arguments.items()}
        if first:
            frame.restart()
            frame.outermost |= outermost
            for each, value in given.items():
                frame.assign(each, each.arg, value)
            self.run(node.body if isinstance(node.body, list) else [ast.Return(node.body, lineno=node.lineno)], frame)
        if self._frames[node][1].yields:
            generator = self.heap.box(node, frame.yielded.value | frame.result.value, role="generator")
            return self.heap.hold(generator, call.given | (self._captured(node, parent) if parent else NOTHING))
        return frame.result.value | INERT

    def _arguments(self, callee: Callee, call: Call, defaults: Value) -> dict[ast.arg, Value]:
        spec, args, keywords = callee.node.args, [FOREIGN] * callee.bound + call.args, dict(call.keywords)
        positional = [*spec.posonlyargs, *spec.args]
        given = dict(zip(positional, args, strict=False))
        given |= {each: keywords.pop(each.arg) for each in (*spec.args, *spec.kwonlyargs) if each.arg in keywords}
        for each in (*positional, *spec.kwonlyargs):
            given.setdefault(each, defaults)
        anything = call.given | defaults if call.spread else NOTHING
        given = {each: value | anything for each, value in given.items()}
        for rest, extra in ((spec.vararg, args[len(positional) :]), (spec.kwarg, [INERT, *keywords.values()])):
            if rest:
                given[rest] = self.heap.box(rest, union([anything, *extra]))
        return given

    def _captured(self, node: ast.AST, frame: Frame) -> Value:
        names = self.mentions(node)[0] - {each.arg for each in parameters(node)}
        return union(owner.ever[name].value for name in names if (owner := frame.owner(name)))

    def _surrender(self, node: ast.AST, frame: Frame) -> None:
        for name in self.mentions(node)[1]:
            frame.assign(node, name, FOREIGN, surely=False)

    def _branch(self, frame: Frame, *blocks: list[ast.stmt]) -> None:
        for block in blocks:
            with frame.block():
                self.run(block, frame)

    def _step(self, node: ast.stmt, frame: Frame) -> None:
        heap = self.heap
        match node:
            case ast.Expr(value):
                self.value(value, frame)
            case ast.Assign(targets, value):
                result = self.value(value, frame)
                for target in targets:
                    self.bind(target, result, frame)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self.bind(target, self.value(value, frame), frame)
            case ast.AugAssign():
                self._augment(node, frame)
            case ast.Delete(targets):
                for target in targets:
                    self.bind(target, NOTHING, frame)
            case ast.Return(value):
                heap.grow(node, frame.result, result := self.value(value, frame))
                if frame.outermost:
                    heap.escape(node, result, "returns it")
            case ast.Raise(first, second):
                heap.escape(node, self.value(first, frame) | self.value(second, frame), "raises it")
            case ast.Assert(test, message):
                self.value(test, frame)
                heap.escape(node, self.value(message, frame), "raises it")
            case ast.Import(aliases) | ast.ImportFrom(names=aliases):
                for alias in aliases:
                    frame.assign(alias, alias.asname or alias.name.partition(".")[0], FOREIGN)
            case ast.FunctionDef(decorator_list=[]) | ast.AsyncFunctionDef(decorator_list=[]):
                frame.assign(node, node.name, self.define(node, frame))
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                outer = [self.value(each, frame) for each in (*node.decorator_list, *_defaults(node))]
                heap.escape(node, union([self._captured(node, frame), *outer]), f"lets {node.name} capture it")
                self._surrender(node, frame)
                frame.assign(node, node.name, FOREIGN)
            case ast.Pass() | ast.Break() | ast.Continue() | ast.Global() | ast.Nonlocal() | ast.AnnAssign():
                pass
            case _:
                self._compound(node, frame)

    def _compound(self, node: ast.stmt, frame: Frame) -> None:
        match node:
            case ast.If(test, body, otherwise) | ast.While(test, body, otherwise):
                self.value(test, frame)
                self._branch(frame, body, otherwise)
            case ast.For(target, items, body, otherwise) | ast.AsyncFor(target, items, body, otherwise):
                item = members(self.value(items, frame))
                with frame.block():
                    self.bind(target, item, frame)
                    self.run(body, frame)
                self._branch(frame, otherwise)
            case ast.With(contexts, body) | ast.AsyncWith(contexts, body):
                with frame.block():  # a context manager may swallow an exception
                    for context in contexts:
                        entered = self.value(context.context_expr, frame)
                        if context.optional_vars:
                            self.bind(context.optional_vars, entered, frame)
                    self.run(body, frame)
            case ast.Try(body, handlers, otherwise, final) | ast.TryStar(body, handlers, otherwise, final):
                self._branch(frame, body)
                for handler in handlers:
                    self.value(handler.type, frame)
                    if handler.name:
                        frame.assign(handler, handler.name, FOREIGN, surely=False)
                    self._branch(frame, handler.body)
                self._branch(frame, otherwise, final)
            case ast.Match(subject, cases):
                value = self.value(subject, frame)
                for case in cases:
                    self._match(case.pattern, value, frame)
                    self.value(case.guard, frame)
                    self._branch(frame, case.body)
            case _:
                raise Unproven(node, "has a statement that is not understood")

    def _augment(self, node: ast.AugAssign, frame: Frame) -> None:
        target, operand = self.value(node.target, frame), self.value(node.value, frame)
        if any(isinstance(atom, Shape) and atom.kind != "tuple" for atom in target):
            raise Unproven(node, "changes it in place")
        result = operations.operate(self.heap, node, node.op, target, operand)
        boxes = frozenset(atom for atom in target if isinstance(atom, Box))
        inside = contents(operand)
        self.heap.store(node, boxes, inside | contents(inside) if isinstance(node.op, ast.BitOr) else inside, "")
        self.bind(node.target, result | boxes, frame)

    def _match(self, pattern: ast.pattern, value: Value, frame: Frame) -> None:
        match pattern:
            case ast.MatchValue(expected):
                self.heap.compare(pattern, value, self.value(expected, frame))
            case ast.MatchClass(_, positional, names, keyed):
                for name, each in zip(names, keyed, strict=True):
                    self._match(each, union([operations.attribute(self.heap, each, a, name) for a in value]), frame)
                if positional and any(isinstance(atom, Shape) and atom.coded for atom in value):
                    raise Unproven(pattern, "takes apart a record that has code of its own")
                for each in positional:
                    self._match(each, value | contents(value), frame)
            case _:
                inner = value if isinstance(pattern, ast.MatchAs | ast.MatchOr) else contents(value)
                for child in ast.iter_child_nodes(pattern):
                    if isinstance(child, ast.pattern):
                        self._match(child, value if isinstance(child, ast.MatchStar) else inner, frame)
                if name := getattr(pattern, "name", None) or getattr(pattern, "rest", ""):
                    bound = value if isinstance(pattern, ast.MatchAs) else self.heap.box(pattern, inner)
                    frame.assign(pattern, name, bound, surely=False)


def parameters(scope: ast.AST) -> list[ast.arg]:
    if not isinstance(scope, Function):
        return []
    spec = scope.args
    return [each for each in (*spec.posonlyargs, *spec.args, spec.vararg, *spec.kwonlyargs, spec.kwarg) if each]


def _defaults(node: ast.AST) -> list[ast.expr | None]:
    return [*node.args.defaults, *node.args.kw_defaults] if isinstance(node, Function) else []


_IMMUTABLE = Verdict("immutable", "no field can be mutable")
_CLAIMS = {"claim", "claims", "hold"}
_REACH = 2000  # syntax nodes read for one result; without a bound, a scope of many reads would take quadratic time


def of_function(callee: Callee, fields: Sequence[Field], *, by_name: bool = False) -> Verdict:
    """For a callback, which takes the whole event; or, `by_name`, for a handler that takes the named fields."""
    event = event_shape(fields)
    for decorator in getattr(callee.node, "decorator_list", ()) if event.mutable else ():
        called = getattr(decorator, "func", decorator)
        resolved = callee.resolve(called)
        name = resolved if isinstance(resolved, str) else ast.unparse(called)
        if name.rpartition(".")[2] not in ("on", "staticmethod", "classmethod"):
            return Verdict("copied", str(Unproven(decorator, f"wraps it in {ast.unparse(called)}")))
    return of_handler(callee, event, named_arguments(callee.node, event) if by_name else Arguments([event], {}))


class Arguments(NamedTuple):
    """How a handler is given an event."""

    positional: Sequence[Shape]
    keywords: Mapping[str, Shape]


def named_arguments(node: Function, event: Shape) -> Arguments:
    """A parameter that no field is named for might get any of them."""
    unnamed = [each.arg for each in parameters(node) if each.arg not in (*event.members, "self", "cls")]
    keywords = dict.fromkeys(unnamed, UNKNOWN) | dict(event.members)
    if node.args.vararg or node.args.posonlyargs:
        listed = [each.arg for each in (*node.args.posonlyargs, *node.args.args) if each.arg in keywords]
        return Arguments([*(keywords[name] for name in listed), UNKNOWN], keywords)
    return Arguments([], keywords)


def of_handler(callee: Callee, event: Shape, arguments: Arguments, skipped: int = 0) -> Verdict:
    """`skipped` arguments come before the event's, as they do from a `partial`."""
    if not event.mutable:
        return _IMMUTABLE
    flow = Flow()
    args = [FOREIGN] * skipped + list(map(part, arguments.positional))
    keywords = {name: part(shape) for name, shape in arguments.keywords.items()}
    return flow.settle(callee.node, lambda: flow.handle(callee, args, keywords))


def of_result(
    scope: ast.AST, call: ast.expr, fields: Sequence[Field], resolve: Resolver, *, many: bool = False
) -> Verdict:
    """For what a function or module does with the result of `call`.

    That is a match, or a claim on one; or, if `many`, a list, a loop or a subscription that gives them.
    """
    result, call = event_shape(fields), call.value if isinstance(call, ast.Await) else call
    if not result.mutable:
        return _IMMUTABLE
    if getattr(getattr(call, "func", None), "attr", None) in _CLAIMS:
        result = Shape("handle", members={"match": result})
    outline = _outlines.get(scope) or _outlines.setdefault(scope, _Outline(scope))
    statements = outline.around(call)
    if not statements:
        return Verdict("copied", str(Unproven(call, "is in code that is too long to follow")))
    flow = Flow()
    flow.sources[call] = part(Shape("handle", (result,)) if many else result)
    frame = Frame(flow.heap, resolve, outline.own)
    frame.resolvable, frame.outermost = outline.resolvable, True
    frame.globals = set() if isinstance(scope, ast.Module) else outline.outer
    near = Counter(node.id for each in statements for node in ast.walk(each) if isinstance(node, ast.Name))
    # Of a long scope only a stretch is read, and the rest may do anything with the names that it has too.
    elsewhere = {name for name, count in near.items() if count < outline.uses[name]} & outline.own

    def walk() -> None:
        frame.restart()
        for name in (outline.parameters | elsewhere) & near.keys():
            frame.assign(scope, name, FOREIGN)
        flow.run(statements, frame)
        flow.heap.escape(call, frame.yielded.value, "yields it")
        for name in elsewhere:
            flow.heap.escape(call, frame.ever[name].value, f"binds {name}, which is used too far away to follow")

    verdict = flow.settle(call, walk)
    if verdict.sharing == "shared" and call not in flow.reached:
        return Verdict("copied", str(Unproven(call, "is in code that runs out of sight")))
    return verdict


class _Outline:
    """What is worked out once for a scope, however many calls it has."""

    def __init__(self, scope: ast.AST) -> None:
        names, listed = Names(scope), [each.arg for each in parameters(scope)]
        self.parameters, self.outer = set(listed), names.globals | names.nonlocals
        self.own = (names.assigned | names.imported | self.parameters) - self.outer
        self.resolvable = (names.imported | ({"self", "cls"} & {*listed[:1]})) - names.assigned
        body = getattr(scope, "body", [])
        self._body: list[ast.stmt] = body if isinstance(body, list) else [ast.Return(body, lineno=body.lineno)]
        nodes = [list(ast.walk(statement)) for statement in self._body]
        self.uses = Counter(node.id for each in nodes for node in each if isinstance(node, ast.Name))
        self._sizes = list(map(len, nodes))
        self._short = sum(self._sizes) <= _REACH
        self._places = {node: place for place, each in enumerate(nodes) for node in each if isinstance(node, ast.expr)}

    def around(self, call: ast.expr) -> list[ast.stmt]:
        if self._short:
            return self._body
        start = end = self._places.get(call, len(self._body))
        room = _REACH // 4
        while end < len(self._body) and (room := room - self._sizes[end]) >= 0:
            end += 1
        return self._body[start:end]


_outlines: WeakKeyDictionary[ast.AST, _Outline] = WeakKeyDictionary()
