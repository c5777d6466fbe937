"""The values of expressions. A kind of expression that is not named here proves nothing."""

import ast
from abc import ABC, abstractmethod

from linda.analysis.sharing import library, operations
from linda.analysis.sharing.heap import FOREIGN, INERT, NOTHING, Frame, Heap, Value, contents, members, tainted, union
from linda.analysis.sharing.operations import Call
from linda.analysis.sharing.terms import Callee, Function, Unproven

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


class Expressions(ABC):
    def __init__(self) -> None:
        self.heap = Heap()
        self.sources: dict[ast.AST, Value] = {}  # the calls that give the event
        self.reached: set[ast.AST] = set()
        self._comprehensions: dict[ast.AST, Frame] = {}

    @abstractmethod
    def define(self, node: Function, frame: Frame) -> Value: ...

    @abstractmethod
    def invoke(self, function: Callee | str | Value, call: Call) -> Value: ...

    def value(self, node: ast.expr | None, frame: Frame) -> Value:
        heap = self.heap
        match node:
            case None | ast.Constant():
                return INERT
            case ast.Name(name) if frame.owner(name):
                return frame.read(name)
            case ast.Name(name) | ast.Attribute(attr=name) if _reflects(node, name, frame):
                raise Unproven(node, f"uses {name}")
            case ast.Name():
                return FOREIGN
            case ast.Attribute(owner, name):
                return union([operations.attribute(heap, node, atom, name) for atom in self.value(owner, frame)])
            case ast.Subscript(owner, index):
                atoms, key = self.value(owner, frame), self.value(index, frame)
                return union([operations.subscript(heap, node, atom, key) for atom in atoms])
            case ast.Call():
                result = self._call(node, frame)
                self.reached.add(node)
                return self.sources.get(node, result)
            case ast.BinOp(ast.Constant(str()), ast.Mod(), right):
                self.value(right, frame)
                return INERT
            case ast.BinOp(left, operator, right):
                return operations.operate(heap, node, operator, self.value(left, frame), self.value(right, frame))
            case ast.UnaryOp(operator, operand):
                foreign = heap.meet(node, self.value(operand, frame))
                return INERT if isinstance(operator, ast.Not) else INERT | foreign
            case ast.Compare(left, operators, others):
                operands = [self.value(each, frame) for each in (left, *others)]
                pairs = zip(operators, operands, operands[1:], strict=False)
                return INERT.union(
                    *[heap.compare(node, a, b) for op, a, b in pairs if not isinstance(op, ast.Is | ast.IsNot)]
                )
            case ast.BoolOp(_, operands):
                return self._any_of(operands, frame)
            case ast.IfExp(test, body, otherwise):
                self.value(test, frame)
                return self._any_of([body, otherwise], frame)
            case ast.JoinedStr() | ast.FormattedValue():
                self._any_of([each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)], frame)
                return INERT
            case ast.Slice(lower, upper, step):
                return union([self.value(each, frame) for each in (lower, upper, step)])
            case ast.Await(inner):
                return self.value(inner, frame)
            case ast.NamedExpr(ast.Name(name), inner):
                frame.assign(node, name, result := self.value(inner, frame), surely=False)
                return result
            case ast.Yield(inner) | ast.YieldFrom(inner):
                result = self.value(inner, frame)
                heap.grow(node, frame.yielded, result if isinstance(node, ast.Yield) else members(result))
                if isinstance(node, ast.YieldFrom):
                    return FOREIGN | contents(result)
                return FOREIGN
            case ast.Lambda():
                return self.define(node, frame)
        return self._display(node, frame)

    def bind(self, target: ast.expr, value: Value, frame: Frame) -> None:
        match target:
            case ast.Name(name):
                frame.assign(target, name, value)
            case ast.Tuple(targets) | ast.List(targets):
                for each, item in zip(targets, operations.unpacked(value, targets), strict=True):
                    self.bind(each, item, frame)
            case ast.Starred(inner):
                self.bind(inner, self.heap.box(target, value), frame)
            case ast.Attribute(owner, name):
                self.heap.store(target, self.value(owner, frame), value, f"assigns .{name}")
            case ast.Subscript(owner, index):
                key = self.value(index, frame)
                sliced = isinstance(index, ast.Slice) or not key <= INERT
                kept = value | key | (members(value) if sliced else NOTHING)
                self.heap.store(target, self.value(owner, frame), kept, "changes an item")
            case _:
                raise Unproven(target, "assigns in a way that is not understood")

    def _any_of(self, nodes: list[ast.expr], frame: Frame) -> Value:
        return union([self.value(each, frame) for each in nodes])

    def _display(self, node: ast.expr, frame: Frame) -> Value:
        match node:
            case ast.Starred(inner):
                return members(self.value(inner, frame))
            case ast.Tuple(items) if items and not any(isinstance(each, ast.Starred) for each in items):
                return self.heap.box(node, *[self.value(each, frame) for each in items])
            case ast.Tuple(items) | ast.List(items) | ast.Set(items):
                return self.heap.box(node, self._any_of(items, frame))
            case ast.Dict(keys, values):
                entries = [
                    self._any_of([key, value], frame) if key else contents(self.value(value, frame))
                    for key, value in zip(keys, values, strict=True)
                ]
                return self.heap.box(node, union(entries))
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                return self._comprehend(node, frame)
        raise Unproven(node, "has an expression that is not understood")

    def _comprehend(self, node: Comprehension, outer: Frame) -> Value:
        if node not in self._comprehensions:
            targets = [each for loop in node.generators for each in ast.walk(loop.target)]
            own = {each.id for each in targets if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
            self._comprehensions[node] = Frame(self.heap, outer.resolve, own, outer)
        frame = self._comprehensions[node]
        frame.eager = not isinstance(node, ast.GeneratorExp)
        frame.restart()
        held = NOTHING
        for place, loop in enumerate(node.generators):
            with frame.block():  # a later loop may bind the same name again, so none hides another
                held |= (source := self.value(loop.iter, frame if place else outer))
                self.bind(loop.target, members(source), frame)
            self._any_of(loop.ifs, frame)
        made = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        if None in made:  # `{**x for x in xs}`, from Python 3.15 on
            raise Unproven(node, "unpacks in a dict comprehension")
        result = self.heap.box(node, self._any_of(made, frame))
        if frame.eager:
            return result
        names = (each.id for each in ast.walk(node) if isinstance(each, ast.Name))
        return self.heap.hold(result, held | union([frame.read(name) for name in names if frame.owner(name)]))

    def _call(self, node: ast.Call, frame: Frame) -> Value:
        def apply(place: int | str, args: list[Value]) -> Value:
            named = {each.arg: each.value for each in node.keywords}
            function = node.args[place] if isinstance(place, int) else named[place]
            return self._dispatch(function, Call(self.heap, function, _label(function), args, {}), frame)

        args = [self.value(each, frame) for each in node.args]
        keywords: dict[str, Value] = {}
        for each in node.keywords:
            value, name = self.value(each.value, frame), each.arg or "**"
            keywords[name] = keywords.get(name, NOTHING) | (value if each.arg else contents(value))
        spread = "**" in keywords or any(isinstance(each, ast.Starred) for each in node.args)
        return self._dispatch(node.func, Call(self.heap, node, _label(node.func), args, keywords, spread, apply), frame)

    def _dispatch(self, function: ast.expr, call: Call, frame: Frame) -> Value:
        if isinstance(function, ast.Attribute) and _reflects(function, function.attr, frame):
            raise Unproven(function, f"uses {function.attr}")
        if _is_resolvable(function, frame):
            self.value(function, frame)
            if _is_own_method(function) and not tainted(call.given):
                return call.unknown()  # it would not be followed, so a proof need not depend on which method it is
            return self.invoke(frame.resolve(function) or FOREIGN, call)
        match function:
            case ast.Attribute(ast.Call(ast.Attribute(client, "space"))) if _is_resolvable(client, frame):
                if isinstance(found := frame.resolve(function), str):
                    self.value(function, frame)
                    return self.invoke(found, call)
        if isinstance(function, ast.Attribute):
            return union([call.method(atom, function.attr) for atom in self.value(function.value, frame)])
        return self.invoke(self.value(function, frame), call)


def _reflects(node: ast.expr, name: str, frame: Frame) -> bool:
    if name == "eval" and isinstance(node, ast.Attribute):
        named = _label(node.value).strip("_") == "builtins"
        return named or frame.resolve(node) == library.EVAL
    return name in library.REFLECTION


def _is_resolvable(node: ast.expr, frame: Frame) -> bool:
    """Whether it is a name, perhaps with attributes, that means what it does outside the function."""
    while isinstance(node, ast.Attribute):
        node = node.value
    return isinstance(node, ast.Name) and ((owner := frame.owner(node.id)) is None or node.id in owner.resolvable)


def _is_own_method(function: ast.expr) -> bool:
    return isinstance(function, ast.Attribute) and isinstance(function.value, ast.Name) and function.value.id == "self"


def _label(function: ast.expr) -> str:
    match function:
        case ast.Name(name) | ast.Attribute(attr=name):
            return name
    return "unknown code"
