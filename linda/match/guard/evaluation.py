"""Compiles a tree into closures, once, to run on many tuples and with many sets of parameters.

- A name is a loop variable, or has a reader, or else is a parameter.
- A part that depends only on parameters is a constant. `Compiler.frame` computes each one once; if that fails, the
  failure is kept, and counts only when an evaluation reaches the part.
- A step returns a value, or raises `Unknown` or `OverBudget`. No other exception leaves it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from linda.limits import Limits
from linda.match.guard import tree
from linda.match.guard.budget import BYTES_PER_UNIT, NODES_PER_UNIT, Budget, OverBudget, Unknown
from linda.match.guard.functions import FUNCTIONS, display
from linda.match.guard.operators import (
    COLLECTIONS,
    RELATIONS,
    SEQUENCES,
    binary,
    compare,
    contains,
    look_up,
    searchable,
    unary,
)
from linda.match.values.canonical import type_name


class Frame(Budget):
    """The state of evaluations with one set of parameters. `subject` is what readers read."""

    __slots__ = ("constants", "params", "subject", "variables")

    def __init__(self, params: Mapping[str, Any], limits: Limits) -> None:
        super().__init__(limits)
        self.params = params
        self.constants: list[Any] = []
        self.variables: dict[int, Any] = {}
        self.subject: Any = None


class Failure(NamedTuple):
    """Stands for a constant that has no value."""

    kind: type[Exception]
    cause: str


Step: TypeAlias = Callable[[Frame], Any]
Loops: TypeAlias = tuple[str, ...]
"""The loop variables in scope, outermost first."""

_PYTHON_ERRORS = (ArithmeticError, ValueError, TypeError)
_DOMAINS = COLLECTIONS | SEQUENCES | {range}


class Compiler:
    """`readers` has a step for each name that changes from one evaluation to the next. A key may be dotted, as in
    `meta.seq`, so that a member is read without its siblings being made."""

    def __init__(self, readers: Mapping[str, Step]) -> None:
        self._readers = readers
        self._varying = frozenset(name.partition(".")[0] for name in readers)
        self._constants: list[Step] = []
        self._slots: dict[tree.Node, int] = {}

    def step(self, node: tree.Node, loops: Loops = ()) -> Step:
        if isinstance(node, tree.Literal):
            value = node.value
            return lambda frame: value
        if self._readers and self.is_constant(node, loops):
            return _recall(self.slot(node))
        return self._build(node, loops)

    def is_constant(self, node: tree.Node, loops: Loops = ()) -> bool:
        return node.names.isdisjoint(self._varying) and node.names.isdisjoint(loops)

    def slot(self, node: tree.Node) -> int:
        """Where the value of a constant part is, among a frame's `constants`."""
        if node not in self._slots:
            self._slots[node] = self._keep(Compiler({}).step(node))
        return self._slots[node]

    def frame(self, params: Mapping[str, Any], limits: Limits) -> Frame:
        """A frame with the constants computed. They share one budget."""
        frame = Frame(params, limits)
        for step in self._constants:
            try:
                frame.constants.append(step(frame))
            except (Unknown, OverBudget) as error:
                frame.constants.append(Failure(type(error), str(error)))
        return frame

    def _keep(self, step: Step) -> int:
        self._constants.append(step)
        return len(self._constants) - 1

    def _build(self, node: tree.Node, loops: Loops) -> Step:
        match node:
            case tree.Name(name=name):
                return self._name(name, loops)
            case tree.Lookup(container=tree.Name(name=name), key=tree.Literal(value=str(key))) if (
                name not in loops and f"{name}.{key}" in self._readers
            ):
                return self._readers[f"{name}.{key}"]
            case tree.Quantifier():
                domain, body = self.step(node.domain, loops), self.step(node.body, (*loops, node.variable))
                return _quantifier(not node.universal, len(loops), domain, body, 1 + node.body.size // NODES_PER_UNIT)
            case tree.Comparison(symbol="in") if self._readers and self.is_constant(node.right, loops):
                return _apply(contains, self._prepared(searchable, node.right, loops), self.step(node.left, loops))
            case tree.Call(function=name) if prepare := FUNCTIONS[name].prepare:
                leading = [self.step(part, loops) for part in node.parts[:-1]]
                return _apply(FUNCTIONS[name].run, *leading, self._prepared(prepare, node.parts[-1], loops))
        return _combine(node, [self.step(part, loops) for part in node.parts])

    def _name(self, name: str, loops: Loops) -> Step:
        if name in loops:
            depth = len(loops) - 1 - loops[::-1].index(name)
            return lambda frame: frame.variables[depth]
        return self._readers.get(name) or (lambda frame: frame.params[name])

    def _prepared(self, prepare: Callable[[Budget, Any], Any], node: tree.Node, loops: Loops) -> Step:
        step = _apply(prepare, self.step(node, loops))
        return _recall(self._keep(step)) if self._readers and self.is_constant(node, loops) else step


def _combine(node: tree.Node, parts: Sequence[Step]) -> Step:
    """The step for a node, given the steps for its parts."""
    match node:
        case tree.And() | tree.Or():
            decisive = isinstance(node, tree.Or)
            return lambda frame: _decide(decisive, parts, frame)
        case tree.Not():
            return lambda frame: not _truth(parts[0](frame))
        case tree.Conditional():
            condition, then, otherwise = parts
            return lambda frame: then(frame) if _truth(condition(frame)) else otherwise(frame)
        case tree.Comparison(symbol="in"):
            return _apply(contains, *reversed(parts))
        case tree.Comparison(symbol=symbol):
            return _comparison(symbol, *parts)
        case tree.Lookup():
            container, key = parts
            return lambda frame: look_up(frame, container(frame), key(frame))
        case tree.Arithmetic(symbol=symbol):
            return _apply(binary if len(parts) == 2 else unary, lambda frame: symbol, *parts)
        case tree.Display(kind=kind):
            return _apply(lambda budget, *items: display(budget, kind, items), *parts)
    assert isinstance(node, tree.Call)
    return _apply(_with_keywords(FUNCTIONS[node.function].run, node.keywords), *parts)


def _recall(slot: int) -> Step:
    def step(frame: Frame) -> Any:
        value = frame.constants[slot]
        if type(value) is Failure:
            raise value.kind(value.cause)
        return value

    return step


def _apply(function: Callable[..., Any], *operands: Step) -> Step:
    def step(frame: Frame) -> Any:
        frame.charge(1)
        values = [operand(frame) for operand in operands]
        try:
            return function(frame, *values)
        except _PYTHON_ERRORS as error:
            raise Unknown(_cause(error)) from None

    return step


def _cause(error: Exception) -> str:
    if isinstance(error, ZeroDivisionError):
        return "division by zero"
    return "the result is undefined or out of range" if isinstance(error, ArithmeticError) else str(error)


def _with_keywords(function: Callable[..., Any], keywords: tuple[str, ...]) -> Callable[..., Any]:
    if not keywords:
        return function
    split = -len(keywords)
    return lambda *values: function(*values[:split], **dict(zip(keywords, values[split:], strict=True)))


def _comparison(symbol: str, left: Step, right: Step) -> Step:
    relation, plain = RELATIONS[symbol], (int, float)

    def step(frame: Frame) -> bool:
        a, b = left(frame), right(frame)
        if type(a) in plain and type(b) in plain:
            return relation(a, b)
        return compare(frame, symbol, a, b)

    return step


def _truth(value: Any) -> bool:
    if value is True or value is False:
        return value
    raise Unknown(f"{type_name(value)} is neither true nor false")


def _decide(decisive: bool, parts: Iterable[Step], frame: Frame) -> bool:
    """Three-valued `or` if `decisive` is True, and `and` if it is False."""
    doubt = None
    for part in parts:
        try:
            if _truth(part(frame)) is decisive:
                return decisive
        except Unknown as unknown:
            doubt = str(unknown)
            frame.charge(2 + len(doubt) // BYTES_PER_UNIT)  # it may quote a record's name, of any length
    if doubt is not None:
        raise Unknown(doubt)
    return not decisive


def _quantifier(decisive: bool, depth: int, domain: Step, body: Step, units: int) -> Step:
    def turns(frame: Frame, members: Iterable[Any]) -> Iterable[Step]:
        for member in members:
            frame.charge(units)
            frame.variables[depth] = member
            yield body

    def step(frame: Frame) -> bool:
        members = domain(frame)
        if type(members) not in _DOMAINS:
            raise Unknown(f"all and any cannot go through {type_name(members)}")
        return _decide(decisive, turns(frame, members), frame)

    return step
