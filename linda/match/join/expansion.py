"""Rewrites a pattern's guard, so that it shows which events each of its pieces needs, and compiles the pieces.

A slot is a position in a match. In the result no event is a value: there are only `Reading`s, each of one slot, and
the events that are compared have become their numbers. Loops over a window or a constant range are unrolled, so that
each turn is a conjunct of its own.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeAlias

from linda.errors import InvalidGuard
from linda.limits import Limits
from linda.match.guard import tree
from linda.match.guard.budget import UNITS, Malformed, OverBudget, Unknown
from linda.match.guard.evaluation import Compiler, Failure, Frame, Step
from linda.match.guard.parsing import NOW, parse, refusal
from linda.match.guard.ranges import MISSING, reach
from linda.match.row import NO_METADATA, Event
from linda.match.template.form import Path

NUMBER = "#number"
META: dict[str, Callable[[Event], Any]] = {
    "meta:seq": lambda event: event.row[0],
    "meta:time": lambda event: datetime.fromtimestamp(event.row[2], UTC),
    "meta:source": lambda event: event.row[3],
    "meta:error": lambda event: (event.row[4] or NO_METADATA).error,
    "meta:kind": lambda event: event.kind,
    NUMBER: lambda event: event.number,
}
_NODES = 20_000  # compiling more would hold up the server


class Reading(tree.Name):
    """A formal of the event in a slot, or else, with no path, one of `META`."""

    def __init__(self, slot: int, member: str, path: Path = ()) -> None:
        super().__init__(f"{slot} {member}", 0)
        self.slot, self.member, self.path = slot, member, path


class Slots(NamedTuple):
    """What a part's name stands for."""

    name: str
    numbers: range
    paths: Mapping[str, Path]
    window: bool


class _One(NamedTuple):
    """Stands for one event of a part. `read` makes the expression for a member of it."""

    part: Slots
    read: Callable[[str], tree.Node]


class _Meta(NamedTuple):
    of: _One


Meaning: TypeAlias = tree.Node | Slots | _One | _Meta
Scope: TypeAlias = Mapping[str, Meaning]


class Names(NamedTuple):
    """All that an expression over a pattern may mention."""

    scope: Mapping[str, Slots | Reading]
    ambiguous: frozenset[str]
    params: Mapping[str, Any]
    events: bool


def expand(text: str, names: Names, limits: Limits) -> tree.Node:
    root = parse(text, limits, names.events)
    for name in sorted(root.names):
        if complaint := _misuse(name, names):
            raise refusal(text, tree.first_use(root, name).at, complaint)
    scope = {name: _event(it, 0) if isinstance(it, Slots) and not it.window else it for name, it in names.scope.items()}
    return _Expansion(text, names, limits).value(root, scope)


def _misuse(name: str, names: Names) -> str | None:
    if name in names.ambiguous:
        return f"several parts are called `{name}`: name them with `as`"
    if name in names.scope:
        role = "part" if isinstance(names.scope[name], Slots) else "formal"
        return f"`{name}` is both a {role} and a parameter" if name in names.params else None
    if name == NOW or (name in names.params and name not in tree.CONTEXT):
        return None
    for part in names.scope.values():
        if isinstance(part, Slots) and (name in part.paths or name == "meta"):
            return f"`{name}` needs its event here, as in {part.name}{'[0]' * part.window}.{name}"
    return f"unknown name `{name}`: expected a parameter, a part or a formal ({', '.join(list(names.scope)[:20])})"


def _event(part: Slots, index: int) -> _One:
    return _One(part, lambda member: Reading(part.numbers[index], member, part.paths.get(member, ())))


class _Expansion:
    def __init__(self, text: str, names: Names, limits: Limits) -> None:
        self._text, self._events = text, names.events
        self._frame = Frame(names.params, limits)
        self._left = _NODES

    def value(self, node: tree.Node, scope: Scope) -> tree.Node:
        return self._plain(node, self._meaning(node, scope))

    def _plain(self, node: tree.Node, meaning: Meaning) -> tree.Node:
        if isinstance(meaning, tree.Node):
            return meaning
        raise self._refuse(node, "expected a value: read a formal of this event, or compare it with another event")

    def _meaning(self, node: tree.Node, scope: Scope) -> Meaning:
        self._grow(1)
        if node.names.isdisjoint(scope):
            self._grow(node.size - 1)
            return node
        match node:
            case tree.Name(name=name):
                return scope[name]
            case tree.Lookup():
                return self._lookup(node, scope)
            case tree.Quantifier():
                return self._quantifier(node, scope)
            case tree.Comparison():
                return self._comparison(node, scope)
            case tree.And() | tree.Or():
                return self._junction(isinstance(node, tree.And), [self.value(part, scope) for part in node.parts])
            case tree.Call(function="len", parts=[tree.Name(name=name)]) if isinstance(part := scope[name], Slots):
                return tree.Literal(len(part.numbers))
        rebuilt = copy(node)
        tree.Node.__init__(rebuilt, *(self.value(part, scope) for part in node.parts))
        return rebuilt

    def _lookup(self, node: tree.Lookup, scope: Scope) -> Meaning:
        container, key = self._meaning(node.container, scope), self.value(node.key, scope)
        if isinstance(container, tree.Node):
            return tree.Lookup(container, key)
        if isinstance(container, Slots):
            return self._indexed(node, container, key)
        member = self._constant(key)
        if isinstance(container, _Meta):
            known = [name[5:] for name in META if name != NUMBER and (self._events or name != "meta:kind")]
            if member not in known:
                raise self._refuse(node, f"expected a member of meta: {', '.join(known)}")
            return container.of.read(f"meta:{member}")
        if member == "meta":
            return _Meta(container)
        if type(member) is not str or member not in container.part.paths:
            formals = ", ".join(list(container.part.paths)[:20]) or "there are none"
            raise self._refuse(node, f"expected meta or a formal of {container.part.name} ({formals})")
        return container.read(member)

    def _indexed(self, node: tree.Lookup, window: Slots, key: tree.Node) -> _One:
        size, index = len(window.numbers), self._constant(key)
        if type(index) is int and -size <= index < size:
            return _event(window, index)
        if not node.key.names:
            raise self._refuse(node, f"{window.name} is a window: expected an index from 0 to {size - 1}")

        def read(member: str) -> tree.Node:
            self._grow(size)
            return tree.Lookup(tree.Display(list, *(_event(window, i).read(member) for i in range(size))), key)

        return _One(window, read)

    def _comparison(self, node: tree.Comparison, scope: Scope) -> tree.Node:
        left, right = self._meaning(node.left, scope), self._meaning(node.right, scope)
        if isinstance(left, _One) and isinstance(right, _One) and node.symbol != "in":
            return tree.Comparison(node.symbol, left.read(NUMBER), right.read(NUMBER))
        return tree.Comparison(node.symbol, self._plain(node.left, left), self._plain(node.right, right))

    def _quantifier(self, node: tree.Quantifier, scope: Scope) -> tree.Node:
        domain = self._meaning(node.domain, scope)
        members: list[Meaning]
        if isinstance(domain, Slots):
            members = [_event(domain, index) for index in range(len(domain.numbers))]
        else:
            domain = self._plain(node.domain, domain)
            numbers = self._constant(domain)
            room = (self._left - _NODES // 4) // node.body.size  # some is left for the rest of the guard
            if type(numbers) is not range or not numbers or numbers[max(room, 0) :]:
                variable = tree.Name(f"{node.variable}'", 0)  # so that it is never taken for a parameter
                body = self.value(node.body, {**scope, node.variable: variable})
                return tree.Quantifier(node.universal, variable.name, domain, body)
            members = [tree.Literal(number) for number in numbers]
        turns = [self.value(node.body, {**scope, node.variable: member}) for member in members]
        return self._junction(node.universal, turns)

    def _junction(self, every: bool, parts: list[tree.Node]) -> tree.Node:
        """`and` or `or`, less its literal parts, which is what the `if` of an unrolled loop has become."""
        verdicts = [None if part.names else self._constant(part) for part in parts]
        if any(verdict is (not every) for verdict in verdicts):
            return tree.Literal(not every)
        kept = [part for part, verdict in zip(parts, verdicts, strict=True) if verdict is not every]
        return tree.And(*kept) if every or len(kept) == 1 else tree.Or(*kept)

    def _constant(self, node: tree.Node) -> Any:
        """The value of an expression over parameters. None if it is not that, or has no value."""
        if isinstance(node, tree.Literal):
            return node.value
        if not all(name in self._frame.params for name in node.names):
            return None
        try:
            return Compiler({}).step(node)(self._frame)
        except (Unknown, OverBudget):
            return None

    def _grow(self, nodes: int) -> None:
        self._left -= nodes
        if self._left < 0:
            raise refusal(self._text, 0, f"with its loops over windows written out, this has over {_NODES:,} pieces")

    def _refuse(self, node: tree.Node, message: str) -> InvalidGuard:
        while not isinstance(node, tree.Name):
            node = next(part for part in node.parts if part.names)
        return refusal(self._text, node.at, message)


class Formula(NamedTuple):
    step: Step
    units: int  # what a run costs beside all that the step charges for
    slots: frozenset[int]


class Formulas:
    """Expressions with one set of parameters. Compile them all, then `finish`, then run them."""

    def __init__(self, roots: Iterable[tree.Node], params: Mapping[str, Any], limits: Limits) -> None:
        readers = {reading.name: _reader(reading) for root in roots for reading in readings(root)}
        self._compiler = Compiler({**readers, NOW: lambda frame: datetime.fromtimestamp(self.now, UTC)})
        self._frame = Frame(params, limits)
        self.now = 0.0
        self.work = 0  # of the latest run
        self.overruns = 0  # runs that went over their budget

    def compile(self, node: tree.Node) -> Formula:
        return Formula(self._compiler.step(node), 2 + node.size // 2, slots_of(node))

    def finish(self) -> None:
        """Compute all that depends on the parameters alone."""
        self._frame = self._compiler.frame(self._frame.params, self._frame.limits)
        for constant in self._frame.constants:
            if type(constant) is Failure and constant.kind is Malformed:
                raise InvalidGuard(constant.cause)

    def run(self, formula: Formula, events: Sequence[Any] | Mapping[int, Any]) -> Any:
        """The value, or MISSING where it is unknown. Only the formula's own slots need hold events."""
        frame = self._frame
        frame.subject, frame.left = events, UNITS
        try:
            return formula.step(frame)
        except Unknown:
            return MISSING
        except OverBudget:
            self.overruns += 1
            return MISSING
        finally:
            self.work = formula.units + UNITS - frame.left
            frame.subject = None
            frame.variables.clear()


def readings(node: tree.Node) -> Iterator[Reading]:
    pending = [node]
    while pending:
        node = pending.pop()
        if isinstance(node, Reading):
            yield node
        pending.extend(node.parts)


def slots_of(node: tree.Node) -> frozenset[int]:
    return frozenset(reading.slot for reading in readings(node))


def _reader(reading: Reading) -> Step:
    slot, path = reading.slot, reading.path
    if not path:
        read = META[reading.member]
        return lambda frame: read(frame.subject[slot])
    if len(path) > 1:
        return lambda frame: reach(frame.subject[slot].row[1], path)
    position = path[0]
    return lambda frame: frame.subject[slot].row[1][position]
