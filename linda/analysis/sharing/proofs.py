"""The two questions: what a handler does with its event, and what code does with the result of a call."""

import ast
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from linda.analysis.sharing.flow import Flow, parameters
from linda.analysis.sharing.heap import FOREIGN, part
from linda.analysis.sharing.shapes import UNKNOWN, Field, Shape, event_shape
from linda.analysis.sharing.terms import Callee, Function, Resolver, Unproven, Verdict
from linda.analysis.sharing.variables import Frame, Names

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
