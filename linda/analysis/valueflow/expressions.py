"""The values of names, attributes and expressions; and the trace, which is what each function does in which order.

A set of values is empty only while what it depends on is still to be worked out.
"""

import ast
import builtins
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import islice, product
from pathlib import Path
from typing import Any, Literal, NamedTuple

from linda.analysis.valueflow import library
from linda.analysis.valueflow.copies import Copies, Plan
from linda.analysis.valueflow.files import locate
from linda.analysis.valueflow.program import Program
from linda.analysis.valueflow.scopes import COMPREHENSIONS, FUNCTIONS, Scope, Step, end_of, head_of
from linda.analysis.valueflow.values import (
    ANYTHING,
    MOST,
    NOTHING,
    UNKNOWN,
    Cells,
    Client,
    Constant,
    Container,
    Defined,
    Foreign,
    Instance,
    Matched,
    Method,
    Module,
    Row,
    Space,
    Stream,
    Typed,
    Value,
    Values,
    Written,
    constant,
    one,
    union,
    varying,
)

Verb = Literal["reads", "writes", "calls", "starts", "does", "hears"]
_PROPERTIES = frozenset({"property", "cached_property"})
KEYS = object()
"""With a dict, this names the cell of its keys. Its own cell holds its values."""
_LONGEST_NAME = 5  # in dots: `node = node.next` would otherwise make names for ever


class Act(NamedTuple):
    """All the acts in one loop have one moment, since each comes before the others."""

    moment: tuple[int, int]
    looping: bool
    verb: Verb
    target: Any  # the place that it reads or writes, the scope that it calls or starts, or an operation's call


class Lookup:
    def __init__(self, program: Program, plan: Plan) -> None:
        self.program, self.cells = program, Cells()
        self.copies = Copies(program, self.cells, plan)
        self.trace: dict[Scope, set[Act]] = defaultdict(set)
        self.assumed: dict[tuple[Scope, str], Values] = {}  # what a running program says that its variables are

    def note(self, step: Step, node: Any, verb: Verb, target: Hashable) -> None:
        """A write comes just after the expression that gives its value."""
        end = step.block.loop or node
        late = verb == "writes" and end is node
        line, column = end_of(end)
        self.trace[step.scope.owner].add(Act((line, column + late), end is not node, verb, target))

    def variable(self, name: str, step: Step) -> Values:
        home = step.scope.home_of(name)
        if self.assumed and (home.origin, name) in self.assumed:
            return self.assumed[home.origin, name]
        if home is step.scope and (latest := step.latest(name)):
            return self.cells.read((latest, name))
        if name in home.bindings or name in home.unsteady:
            return self.cells.read((home, name))
        if (starred := self._starred(home, name, set())) is not None:
            return starred
        return one(Foreign(f"builtins.{name}")) if hasattr(builtins, name) else ANYTHING

    def imported(self, step: Step, name: str, level: int = 0) -> Value:
        path = self.program.find(step.scope.script, name, level)
        return Module(path) if path else UNKNOWN if level else _foreign(name)

    def attribute(self, value: Value, name: str) -> Values:
        match value:
            case Foreign():
                return one(_foreign(f"{value.name}.{name}"))
            case Module():
                found = self._export(value.path, name, set())
                return ANYTHING if found is None else found
            case Instance():
                return self._of_instance(value, name)
            case Defined() if isinstance(value.scope.node, ast.ClassDef):
                found = self.member(self.ancestry(value.scope), name)
                return union(self._bind(each, None) for each in found) if found is not None else ANYTHING
            case Space() if name == "name":
                return one(constant(value.name))
            case Matched(spelled_out=True):
                return self.cells.read((value, name))
            case Matched():
                return self.cells.read((value, name)) | self.cells.read((value, "<any name>"))
            case Client(ast.Call() as claim) if name == "match":
                return self.cells.read((claim, "<match>"))
            case Typed(kind) if (kind, name) in library.ATTRIBUTES:
                return one(Typed(library.ATTRIBUTES[kind, name]))
            case Method():
                return one(Method(UNKNOWN, name))
        return one(Method(value, name))

    def ancestry(self, cls: Scope) -> list[Scope]:
        """A class and those of its bases whose source is at hand, nearest first."""
        line = [cls]
        for each in line:
            bases = (base.scope for base in self.cells.read((each, "<bases>")) if isinstance(base, Defined))
            fresh = [base for base in bases if base not in line and isinstance(base.node, ast.ClassDef)]
            line += sorted(fresh, key=lambda base: base.node.lineno)[: MOST - len(line)]
        return line

    def member(self, line: list[Scope], name: str) -> Values | None:
        return next((self.cells.read((cls, name)) for cls in line if _defines(cls, name)), None)

    def is_sink(self, cls: Scope) -> bool:
        """Whether `Sink` is among a class's own bases."""
        return Foreign("linda_client.Sink") in self.cells.read((cls, "<bases>"))

    def is_by_instance(self, function: Scope) -> bool:
        """Whether this is a method that is read once for each instance."""
        planned = function.parent is not None and function.parent.origin in self.copies.plan.by_instance
        return planned and takes_self(function) and "classmethod" not in decorations(function)

    def method_for(self, method: Scope, instance: Instance) -> Scope:
        if not self.is_by_instance(method):
            return method
        return self.copies.for_instance(method, Instance(instance.cls, number=instance.number))

    def _of_instance(self, value: Instance, name: str) -> Values:
        line = self.ancestry(value.cls)[value.inherited :]
        found = self.member(line, name)
        own = self.cells.read(value.field(name))
        if found is not None:
            return own.union(*(self._bind(each, value) for each in found))
        if name == "client" and any(map(self.is_sink, line)):
            return one(Client())
        return own

    def _getters(self, owners: Values, name: str) -> list[Scope]:
        """The properties that run when this attribute is read."""
        return [
            self.method_for(each.scope, owner)
            for owner in owners
            if isinstance(owner, Instance)
            for each in self.member(self.ancestry(owner.cls)[owner.inherited :], name) or ()
            if isinstance(each, Defined) and decorations(each.scope) & _PROPERTIES
        ]

    def _bind(self, value: Value, instance: Instance | None) -> Values:
        if not (isinstance(value, Defined) and isinstance(value.scope.node, FUNCTIONS)):
            return one(value)
        marks = decorations(value.scope)
        scope = self.method_for(value.scope, instance) if instance else value.scope
        if instance and marks & _PROPERTIES:
            return self.cells.read((scope, "<result>"))
        return one(Defined(scope, "classmethod" in marks or (instance is not None and "staticmethod" not in marks)))

    def _export(self, path: Path, name: str, seen: set[Scope]) -> Values | None:
        module = self.program.modules.get(path)
        if module and (module, name) in self.assumed:
            return self.assumed[module, name]
        folder = path.parent if path.name == "__init__.py" else None if path.suffix == ".py" else path
        if folder and (inner := locate(name, [folder])):
            return one(Module(inner)) | (
                self.cells.read((module, name)) if module and _defines(module, name) else NOTHING
            )
        if module and name in module.bindings:
            return self.cells.read((module, name))
        return self._starred(module, name, seen) if module else None

    def _starred(self, module: Scope, name: str, seen: set[Scope]) -> Values | None:
        if module not in seen:
            seen.add(module)
            for step in reversed(module.bindings.get("*", ())):
                source = self.imported(step, step.node.module or "", step.node.level)
                if isinstance(source, Module) and (found := self._export(source.path, name, seen)) is not None:
                    return found
                if source == Foreign("linda_client") and name in library.EXPORTS:
                    return self.attribute(source, name)
        return None


def decorations(scope: Scope) -> set[str]:
    return {last_name(each) for each in getattr(scope.node, "decorator_list", ())}


def takes_self(scope: Scope) -> bool:
    in_class = scope.parent is not None and isinstance(scope.parent.node, ast.ClassDef)
    is_def = isinstance(scope.node, ast.FunctionDef | ast.AsyncFunctionDef)
    return in_class and is_def and "staticmethod" not in decorations(scope)


def last_name(node: ast.AST) -> str:
    """`c` for `a.b.c` and for `a.b.c(x)`."""
    node = node.func if isinstance(node, ast.Call) else node
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _defines(cls: Scope, name: str) -> bool:
    """An annotation alone gives a class no attribute."""
    return any(getattr(step.node, "value", True) is not None for step in cls.bindings.get(name, ()))


def _foreign(name: str) -> Value:
    return Foreign(name.replace("linda_client.aio", "linda_client")) if name.count(".") < _LONGEST_NAME else UNKNOWN


_LONGEST_TEXT = 1000  # that is put together from constants
_CONTAINERS: dict[type, str] = {
    ast.Tuple: "tuple", ast.List: "list", ast.Set: "set", ast.Dict: "dict",
    ast.ListComp: "list", ast.SetComp: "set", ast.DictComp: "dict", ast.GeneratorExp: "generator",
}  # fmt: skip


class Expressions(Lookup, ABC):
    @abstractmethod
    def call(self, node: ast.Call, step: Step) -> Values: ...

    @abstractmethod
    def assign(self, target: ast.expr, values: Values, step: Step) -> None: ...

    def values(self, node: ast.AST, step: Step) -> Values:
        match node:
            case ast.Constant():
                return one(constant(node.value))
            case ast.Name():
                return self._noted(node, step, self.variable(node.id, step), self._variables(node, step))
            case ast.Attribute():
                owners = self.values(node.value, step)
                found = union(self.attribute(each, node.attr) for each in owners)
                for getter in self._getters(owners, node.attr):
                    self.note(step, node, "calls", getter)
                return self._noted(node, step, found, _fields(owners, node.attr))
            case ast.Call():
                return self.call(node, step)
            case ast.Await() | ast.FormattedValue(conversion=-1, format_spec=None):
                return self.values(node.value, step)
            case ast.Lambda():
                return one(Defined(self.program.scopes[node]))
            case ast.Subscript():
                keys = self.values(node.slice, step)
                return union(self._item(each, keys, node, step) for each in self.values(node.value, step))
            case _ if type(node) in _CONTAINERS:
                return one(self._container(node, step))
        return self._computed(node, step)

    def elements(self, values: Values, node: ast.AST, step: Step) -> Values:
        """What a loop over these gives."""
        return varying(union(self._elements(each, node, step) for each in values))

    def places(self, node: ast.expr, step: Step) -> list[Hashable]:
        """The variables and fields, shared between functions, that change when this is assigned or mutated."""
        if isinstance(node, ast.Name):
            return self._variables(node, step)
        if isinstance(node, ast.Attribute):
            owners = self.values(node.value, step)
            return _fields(owners, node.attr) or self.places(node.value, step)
        return self.places(node.value, step) if isinstance(node, ast.Subscript) else []

    def annotated(self, node: ast.expr | None, step: Step) -> Values:
        """What an annotation says of a value."""
        return union(map(self.of_type, self.values(node, step))) if node else ANYTHING

    def of_type(self, hint: Value) -> Values:
        match hint:
            case Foreign("linda_client.Space"):
                return one(Space("*"))
            case Foreign("linda_client.Client"):
                return one(Client())
            case Foreign(name) if name in library.TYPES:
                return one(Typed(library.TYPES[name]))
            case Defined(scope) if isinstance(scope.node, ast.ClassDef):
                instances = self.cells.read((scope, "<instances>"))
                for each in instances:
                    if isinstance(each, Instance):
                        self.admit_annotations(each)
                return instances
        return ANYTHING

    def admit_annotations(self, record: Instance) -> None:
        """A record that is filled out of sight may hold whatever its annotations allow, and not just its defaults."""
        fields = (steps[0] for cls in self.ancestry(record.cls) for steps in cls.bindings.values() if steps)
        for step in fields:
            if isinstance(step.node, ast.AnnAssign) and isinstance(step.node.target, ast.Name):
                hints = self.values(step.node.annotation, step)
                plain = (each for each in hints if isinstance(each, Foreign) and each.name in library.TYPES)
                vague = any(isinstance(each, Written) for each in hints) and isinstance(step.node.value, ast.Constant)
                allowed = ANYTHING if vague else union(map(self.of_type, plain))
                self.cells.add(record.field(step.node.target.id), allowed)

    def _variables(self, node: ast.Name, step: Step) -> list[Hashable]:
        home = step.scope.home_of(node.id)
        shared = home.parent is None or home.children or home is not step.scope
        return [(home, node.id)] if shared and (node.id in home.bindings or node.id in home.unsteady) else []

    def _noted(self, node: ast.expr, step: Step, values: Values, places: list[Hashable]) -> Values:
        """Reading a variable that holds code, a client or a space carries no news."""
        if not all(isinstance(each, Defined | Foreign | Client | Space) for each in values):
            for place in (*places, *(each for each in values if isinstance(each, Container))):
                self.note(step, node, "reads", place)
        return values

    def _computed(self, node: ast.AST, step: Step) -> Values:
        parts = [self.values(child, step) for child in head_of(node) if isinstance(child, ast.expr)]
        match node:
            case ast.IfExp():
                return parts[1] | parts[2]
            case ast.BoolOp():
                return union(parts)
            case ast.NamedExpr():
                self.assign(node.target, parts[1], step)
                return parts[1]
            case ast.Yield(value=ast.expr()):
                self.cells.add((step.scope.owner, "<yields>"), parts[0])
            case ast.JoinedStr():
                return _joined(parts)
            case ast.UnaryOp(op=ast.Not()):
                return one(Typed("bool"))
            case ast.UnaryOp(op=ast.USub()):
                return frozenset(map(_negated, parts[0]))
            case ast.BinOp(op=ast.BitOr()) if any(map(is_type, union(parts))):
                return one(Written("union", node, step))
            case ast.BinOp():
                return combined(node.op, parts[0], parts[1])
        return ANYTHING

    def _container(self, node: Any, step: Step) -> Container:
        """A dict's items are its values."""
        made = Container(_CONTAINERS[type(node)], node, step)
        if isinstance(node, COMPREHENSIONS):
            items = self.cells.read((self.program.scopes[node], "<result>"))
            if made.type == "dict":
                self.cells.add((made, KEYS), union(self.cells.read((pair, 0)) for pair in items))
                items = union(self.cells.read((pair, 1)) for pair in items)
        elif isinstance(node, ast.Dict):
            items = NOTHING
            for key, value in zip(node.keys, node.values, strict=True):
                items |= (values := self.values(value, step) if key else ANYTHING)
                self.cells.add((made, KEYS), self.values(key, step) if key else ANYTHING)
                if isinstance(key, ast.Constant):
                    self.cells.add((made, key.value), values)
        else:
            each = [self.values(item, step) for item in node.elts]
            for position, values in enumerate(each if made.type == "tuple" else ()):
                self.cells.add((made, position), values)
            items = union(each)
        self.cells.add(made, items)
        return made

    def _item(self, value: Value, keys: Values, node: ast.Subscript, step: Step) -> Values:
        if is_type(value):
            return one(Written("generic", node, step))
        if _holds_texts(value) and not isinstance(node.slice, ast.Slice):
            return one(Typed("str"))
        length = length_of(value)
        if isinstance(node.slice, ast.Slice) or not (isinstance(value, Container) or length):
            return ANYTHING
        if not keys:
            return keys
        if length and len(keys) == 1:
            (key,) = keys
            if isinstance(key, Constant) and key.type == "int" and -length <= key.value < length:
                return self.cells.read((value, key.value % length))
        return self.cells.read(value)

    def _elements(self, value: Value, node: ast.AST, step: Step) -> Values:
        match value:
            case Container():
                return self.cells.read((value, KEYS) if value.is_mapping else value)
            case _ if _holds_texts(value):
                return one(Typed("str"))
            case Typed("range"):
                return one(Typed("int"))
            case Stream("claims"):
                return one(Client(value.node))
            case Stream():
                if value.op == "subscribe":
                    self.note(step, node, "hears", value.node)
                return self.cells.read((value.node, "<match>"))
        return ANYTHING


def fixed_items(value: Value) -> Sequence[ast.expr] | None:
    """The items of a tuple whose length is known. For a match, they are its template's."""
    if isinstance(value, Matched):
        return value.node.args if value.spelled_out else None
    if isinstance(value, Container) and isinstance(value.node, ast.Tuple):
        return None if any(isinstance(item, ast.Starred) for item in value.node.elts) else value.node.elts
    return None


def length_of(value: Value) -> int:
    """A tuple's length; 0 if that is not known."""
    return value.length if isinstance(value, Row) else len(fixed_items(value) or ())


def _holds_texts(value: Value) -> bool:
    if isinstance(value, Foreign):
        return value.name in library.TEXT_COLLECTIONS
    return isinstance(value, Constant | Typed) and value.type == "str"


def is_type(value: Value) -> bool:
    if isinstance(value, Foreign):
        return value.name in library.TYPES or value.name.startswith("typing.")
    if isinstance(value, Written):
        return value.what in ("union", "generic")
    return isinstance(value, Defined) and isinstance(value.scope.node, ast.ClassDef)


def combined(op: ast.operator, left: Values, right: Values) -> Values:
    kinds = [{getattr(each, "type", None) for each in side} for side in (left, right)]
    if isinstance(op, ast.Add) and kinds[0] == kinds[1] == {"str"}:
        return _joined([left, right])
    return frozenset(_arithmetic(op, *pair) for pair in product(*kinds))


def _arithmetic(op: ast.operator, left: str | None, right: str | None) -> Value:
    if left == "str" and isinstance(op, ast.Add | ast.Mod):
        return Typed("str")
    if not {left, right} <= {"int", "float"} or isinstance(op, ast.Pow):
        return UNKNOWN
    return Typed("float" if "float" in (left, right) or isinstance(op, ast.Div) else "int")


def _negated(value: Value) -> Value:
    if isinstance(value, Constant) and value.type in ("int", "float"):
        return Constant(-value.value, value.type, value.fixed)
    return value if value in (Typed("int"), Typed("float")) else UNKNOWN


def _joined(parts: list[Values]) -> Values:
    choices = list(islice(product(*parts), MOST + 1))
    return frozenset(map(_text, choices)) if len(choices) <= MOST else one(Typed("str"))


def _text(parts: tuple[Value, ...]) -> Value:
    known = [each for each in parts if isinstance(each, Constant) and each.type in ("str", "int", "float")]
    if len(known) < len(parts) or any(each.type == "int" and each.value.bit_length() > 64 for each in known):
        return Typed("str")
    text = "".join(str(each.value) for each in known)
    return Constant(text, "str", all(each.fixed for each in known)) if len(text) < _LONGEST_TEXT else Typed("str")


def _fields(owners: Values, name: str) -> list[Hashable]:
    return [each.field(name) for each in owners if isinstance(each, Instance)]
