"""Sorts the conjuncts of a guard by what a search can do with them.

- One that reads no event is a switch. One that reads a single event is settled once, when that event's entry is made.
- Any other is a check, made as soon as its events are chosen.
- A term is an expression over one event. A check that says two terms are equal also puts them in a tie, and one that
  orders them makes a link. Ties and links rule out entries in bulk, from their cells, before any is chosen.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

from linda import effort
from linda.limits import Limits
from linda.match.guard import tree
from linda.match.guard.evaluation import Frame
from linda.match.guard.parsing import NOW
from linda.match.join import entries
from linda.match.join.entries import Entry
from linda.match.join.expansion import Formula, Formulas, Reading, readings, slots_of
from linda.match.row import Event
from linda.match.template.form import Path
from linda.match.values.canonical import SCALARS, same

_MIRRORED = {"==": "==", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_OWN_END = {True: entries.UNDER, False: entries.HIGH}  # the cell of a span to compare, by whether it is the lesser
_Vertex = TypeVar("_Vertex")


class Field(NamedTuple):
    """A term that only looks into a formal."""

    formal: str
    steps: Path


class Member(NamedTuple):
    """A term in a tie: its slot, and the cell of its key. Its value is in the cell after."""

    slot: int
    cell: int
    field: Field | None = None
    joined: bool = False  # it is a name that several parts bind


class Link(NamedTuple):
    """A cell of a target's entry must be less, or else greater, than a cell of a source's."""

    target: int
    source: int
    less: bool


class Bound(NamedTuple):
    """A conjunct that compares a field with a constant, which an index of stored tuples can serve."""

    field: Field
    symbol: str
    constant: Formula


class _Span(NamedTuple):
    slot: int
    cell: int


class _Term(NamedTuple):
    formula: Formula
    slot: int
    cells: Callable[[Any], tuple[Any, ...]]


class Plan:
    """`parts` has each part's slots. Each pair of `joins` is one name, bound in two parts."""

    def __init__(
        self,
        parts: Sequence[range],
        guard: tree.Node,
        joins: Sequence[tuple[Reading, Reading]],
        params: Mapping[str, Any],
        limits: Limits,
        strict: bool,
    ) -> None:
        self.parts = parts
        self.part_of = [index for index, slots in enumerate(parts) for _ in slots]
        self.size = len(self.part_of)
        self.formulas = Formulas([guard, *(reading for pair in joins for reading in pair)], params, limits)
        self.checks: list[Formula] = []
        self.links: list[dict[int, list[Link]]] = [defaultdict(list) for _ in self.part_of]  # by source, then target
        self.bounds: list[list[Bound]] = [[] for _ in self.part_of]
        self.choosy: set[int] = set()  # the slots from which an entry may be barred
        self.basis: list[Hashable] = []  # plans that agree on this can use each other's entries

        self._params = params
        self._joined = {reading.name for pair in joins for reading in pair}
        self._switches: list[Formula] = []
        self._conditions: list[list[tuple[int, Formula]]] = [[] for _ in parts]
        self._terms: list[list[_Term]] = [[] for _ in parts]
        self._widths = [entries.FIRST_TERM for _ in parts]
        self._cells: dict[Hashable, int] = {}
        self._equal: dict[Member, list[Member]] = defaultdict(list)
        self._beyond: dict[bool, dict[_Span, list[_Span]]] = {True: {}, False: {}}  # those less than each, or not
        self._implied: dict[int, list[tuple[int, Link]]] = {}

        self._order_windows(strict)
        for first, second in joins:
            self._join(first, second)
        for conjunct in tree.conjuncts(guard):
            self._sort(conjunct)
        self.formulas.finish()
        self.off = any(self.formulas.run(switch, ()) is not True for switch in self._switches)
        self.ties = list(_components(self._equal))
        self.ties_of: list[list[tuple[int, Member]]] = [[] for _ in self.part_of]
        for index, tie in enumerate(self.ties):
            for member in tie:
                self.ties_of[member.slot].append((index, member))

    def holds(self, events: Sequence[Event]) -> bool:
        conditions = [formula for part in self._conditions for _, formula in part]
        return not self.off and all(self._is_true(each, events) for each in (*conditions, *self.checks))

    def entry(self, part: int, event: Event, turn: int) -> tuple[Entry, int]:
        """The entry of an event that fits a part, and the work that it took."""
        formulas, barred, work = self.formulas, 0, 2
        for slot, condition in self._conditions[part]:
            if formulas.run(condition, {slot: event}) is not True:
                barred |= 1 << slot
            work += formulas.work
        cells: list[Any] = []
        for formula, slot, make_cells in self._terms[part]:
            cells += make_cells(formulas.run(formula, {slot: event}))
            work += formulas.work
        return (event, event.number, turn, turn + 1, barred, *cells), work

    def implied(self, source: int) -> list[tuple[int, Link]]:
        """The links from a slot that only follow from a chain such as `a < b < c`, each with its target."""
        if source not in self._implied:
            self._implied[source] = [
                (end.slot, Link(end.cell + _OWN_END[less], start.cell + _OWN_END[not less], less))
                for less in (True, False)
                for start in self._beyond[less]
                if start.slot == source
                for end in _reached(start, self._beyond[less])
                if end.slot != source and end.slot not in self.links[source]
            ]
        return self._implied[source]

    def _is_true(self, formula: Formula, events: Sequence[Event]) -> bool:
        value = self.formulas.run(formula, events)
        effort.spend(1 + self.formulas.work)
        return value is True

    def _order_windows(self, strict: bool) -> None:
        for slots in self.parts:
            for earlier, later in pairwise(slots):
                self._link(earlier, entries.NUMBER, later, entries.NUMBER)
                if strict:
                    self._tie(Member(earlier, entries.NEXT_TURN), Member(later, entries.TURN))

    def _join(self, first: Reading, second: Reading) -> None:
        one, other = _weighed(self.formulas.compile(first)), self.formulas.compile(second)
        self.checks.append(Formula(lambda frame: same(one.step(frame), other.step(frame)), 3, one.slots | other.slots))
        self._tie(self._member(first), self._member(second))

    def _sort(self, conjunct: tree.Node) -> None:
        formula = self.formulas.compile(conjunct)
        if NOW in conjunct.names:
            self.checks.append(formula)
        elif not formula.slots:
            self._switches.append(formula)
        elif len(formula.slots) == 1:
            self._add_condition(conjunct, formula)
        else:
            self.checks.append(formula)
            if isinstance(conjunct, tree.Comparison) and conjunct.symbol in _MIRRORED:
                self._relate(conjunct.left, conjunct.symbol, conjunct.right)

    def _add_condition(self, node: tree.Node, formula: Formula) -> None:
        (slot,) = formula.slots
        self.choosy.add(slot)
        self._conditions[self.part_of[slot]].append((slot, formula))
        self.basis.append((slot, self._signature(node)))
        if isinstance(node, tree.Comparison) and node.symbol in _MIRRORED:
            sides = (node.left, node.symbol, node.right), (node.right, _MIRRORED[node.symbol], node.left)
            for term, symbol, other in sides:
                if (field := _field(term)) and not slots_of(other):
                    self.bounds[slot].append(Bound(field, symbol, self.formulas.compile(other)))

    def _relate(self, left: tree.Node, symbol: str, right: tree.Node) -> None:
        if len(slots_of(left)) != 1 or len(slots_of(right)) != 1:
            return
        if symbol == "==":
            self._tie(self._member(left), self._member(right))
            return
        terms = (left, right) if "<" in symbol else (right, left)
        lesser, greater = (_Span(_slot(term), self._cell(term, entries.span_cells)) for term in terms)
        low = entries.UNDER if "=" in symbol else entries.LOW
        self._link(lesser.slot, lesser.cell + low, greater.slot, greater.cell + entries.HIGH)
        self._beyond[True].setdefault(greater, []).append(lesser)
        self._beyond[False].setdefault(lesser, []).append(greater)

    def _link(self, lesser: int, low: int, greater: int, high: int) -> None:
        self.links[greater][lesser].append(Link(low, high, less=True))
        self.links[lesser][greater].append(Link(high, low, less=False))

    def _tie(self, one: Member, other: Member) -> None:
        self._equal[one].append(other)
        self._equal[other].append(one)

    def _member(self, term: tree.Node) -> Member:
        joined = isinstance(term, Reading) and term.name in self._joined
        return Member(_slot(term), self._cell(term, entries.key_cells), _field(term), joined)

    def _cell(self, term: tree.Node, make_cells: Callable[[Any], tuple[Any, ...]]) -> int:
        """Where a term's cells begin. The slots of a window share them."""
        slot = _slot(term)
        part = self.part_of[slot]
        name = part, make_cells, self._signature(term)
        if name not in self._cells:
            formula = self.formulas.compile(term)
            self._terms[part].append(_Term(_weighed(formula), slot, make_cells))
            self._cells[name] = self._widths[part]
            self._widths[part] += len(make_cells(None))
            self.basis.append(name)
        return self._cells[name]

    def _signature(self, node: tree.Node) -> Hashable:
        """Equal for expressions that compute the same from one event, whichever its slot."""
        match node:
            case Reading():
                return node.member, node.path
            case tree.Name(name=name):
                return name, repr(self._params.get(name))
        own = [value for name, value in vars(node).items() if name != "names" and not isinstance(value, tree.Node)]
        details = [value for value in own if value is not node.parts]
        return type(node).__name__, repr(details), *map(self._signature, node.parts)


def _slot(term: tree.Node) -> int:
    return next(readings(term)).slot


def _field(term: tree.Node) -> Field | None:
    match term:
        case Reading(path=path) if path:
            return Field(term.member, ())
        case tree.Lookup(key=tree.Literal(value=str() | int() as step)) if outer := _field(term.container):
            return Field(outer.formal, (*outer.steps, step))
    return None


def _weighed(formula: Formula) -> Formula:
    """The same formula, paying for one visit to all of its value."""

    def step(frame: Frame) -> Any:
        value = formula.step(frame)
        if type(value) not in SCALARS:
            frame.charge_whole(value)
        return value

    return formula._replace(step=step)


def _components(equal: Mapping[Member, list[Member]]) -> Iterator[list[Member]]:
    seen: set[Member] = set()
    for start in equal:
        if start not in seen:
            tie = _reached(start, equal)
            seen.update(tie)
            yield sorted(tie, key=lambda member: member.slot)


def _reached(start: _Vertex, edges: Mapping[_Vertex, list[_Vertex]]) -> list[_Vertex]:
    found, seen = [start], {start}
    for vertex in found:
        for other in edges.get(vertex, ()):
            if other not in seen:
                seen.add(other)
                found.append(other)
    return found
