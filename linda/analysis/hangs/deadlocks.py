"""`deadlock`: processes that each keep a tuple while they wait for the one that the next keeps."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import zip_longest
from typing import NamedTuple

from linda.analysis.findings import MOST_COMPARED, Finding
from linda.analysis.hangs.keeping import Kept
from linda.analysis.hangs.model import ByKind, Key, Place, Point, Process
from linda.analysis.hangs.terms import Derived, Known, Symbol, Term, ring_step, symbols_in

_ORDERINGS = frozenset({"Lt", "LtE", "Gt", "GtE"})
_REMEDY = "take them in one order everywhere, or together with a pattern"


class _Order(NamedTuple):
    """A wait without a timeout, while a tuple is kept."""

    kept: Kept
    wait: Point
    wanted: Key
    gates: frozenset[Hashable]  # what else is kept or locked meanwhile

    @property
    def place(self) -> Place:
        return self.wait.place_beside(self.kept.take)

    @property
    def process(self) -> Process:
        return self.wait.setting.process

    def __str__(self) -> str:
        taken = self.kept.take.place_beside(self.wait)
        return f"keeps {self.kept.key} from line {taken.line} while it waits for {self.wanted}"


def deadlocks(kept: list[Kept]) -> Iterator[Finding]:
    orders = list(_orders(kept))
    yield from _cycles([each for each in orders if each.kept.key.excludes(each.wanted)])
    alike: dict[object, list[_Order]] = defaultdict(list)
    for each in orders:
        if each.kept.key.use.kind == each.wanted.use.kind:
            alike[each.wanted.use.kind].append(each)
    for together in alike.values():
        yield from _rings(together)


def _orders(kept: list[Kept]) -> Iterator[_Order]:
    waits: dict[Point, list[Kept]] = defaultdict(list)
    for each in kept:
        for point in () if each.passed_on else each.meanwhile:
            if point.patient and point.sure and not point.op.endswith("_any"):
                waits[point].append(each)
    for wait, held in waits.items():
        for each in held:
            others = {
                _name(other.key) for other in held if other.take is not each.take and other.key.use.op != "claims"
            }
            gates = frozenset(others | wait.setting.gates | each.take.setting.gates)
            yield from (_Order(each, wait, wanted, gates) for wanted in wait.keys if wanted.fields)


def _name(key: Key) -> Hashable:
    return key.use.kind, tuple(each if isinstance(each, Known) else None for each in key.fields)


def _cycles(orders: list[_Order]) -> Iterator[Finding]:
    """Tuples that surely differ, in orders that close a cycle."""
    by_kept = ByKind((each.kept.key.use.kind, each) for each in orders)
    told: set[frozenset[Place]] = set()
    for first in orders:
        cycle = _cycle_from(first, by_kept)
        if cycle and (places := frozenset(each.place for each in cycle)) not in told:
            told.add(places)
            others = ", and ".join(f"{each.place} {each}" for each in cycle[1:])
            yield from first.place.finding("deadlock", f"this {first}, and {others}: {_REMEDY}")


def _cycle_from(first: _Order, by_kept: ByKind[_Order]) -> list[_Order] | None:
    paths, seen = [[first]], {id(first)}
    for path in paths:
        if len(path) > 1 and _blocks(first, path[-1]):
            return path
        for each in by_kept.overlapping(path[-1].wanted.use.kind) or () if len(paths) < MOST_COMPARED else ():
            if id(each) not in seen and _blocks(each, path[-1]) and all(_may_overlap(each, other) for other in path):
                seen.add(id(each))
                paths.append([*path, each])
    return None


def _blocks(holder: _Order, waiter: _Order) -> bool:
    kept, wanted = holder.kept.key, waiter.wanted
    return kept.use.kind == wanted.use.kind and not kept.excludes(wanted)


def _may_overlap(first: _Order, second: _Order) -> bool:
    """Whether both can be under way at once."""
    if first.gates & second.gates or _comparisons(first) & _comparisons(second):
        return False
    if first.process is second.process:
        return first.process.many
    return not (_runs_apart(first, second.process) or _runs_apart(second, first.process))


def _comparisons(order: _Order) -> set[Place]:
    """The tests such as `rank(a) < rank(b)` that may have chosen this order."""
    return {
        place
        for place, term, _ in order.kept.take.setting.tests
        if isinstance(term, Derived) and term.how in _ORDERINGS
        if not any(isinstance(side, Known) for side in term.parts)
    }


def _runs_apart(order: _Order, other: Process) -> bool:
    """Whether this comes before the other process is started, or after it has been awaited."""
    if order.process in other.line():
        return order.wait.alone and not order.process.many
    mine, theirs = next((a, b) for a, b in zip_longest(order.process.line(), other.line()) if a is not b)
    return bool(theirs and mine.parent and not mine.parent.many and mine.started != theirs.started)


def _rings(orders: list[_Order]) -> Iterator[Finding]:
    """Two tuples of one kind, which many processes choose as neighbours on a ring, or at random.

    A process that goes round the other way breaks a ring. So may one that a test lets off, and anything else that is
    kept meanwhile.
    """
    pairs = [_difference(each.kept.key, each.wanted) for each in orders]
    steps = {ring_step(*pair) if pair else None for pair in pairs}
    for each, pair in zip(orders, pairs, strict=True):
        if pair is None or each.gates or not each.process.many:
            continue
        tested = {symbol for test in each.wait.setting.tests for symbol in symbols_in(test.term)}
        let_off = len(orders) == 1 and not tested.isdisjoint(symbols_in(pair[0]) & symbols_in(pair[1]))
        if len(steps) == 1 and None not in steps and not let_off:
            yield from each.place.finding(
                "deadlock", f"this {each}, and so does each neighbour round the ring: {_REMEDY}"
            )
        elif all(isinstance(term, Symbol) and term.random for term in pair):
            yield from each.place.finding("deadlock", f"this {each}, and another may draw them in reverse: {_REMEDY}")


def _difference(kept: Key, wanted: Key) -> tuple[Term, Term] | None:
    """The one field in which two templates are not alike."""
    fields = zip((kept.space, *kept.fields), (wanted.space, *wanted.fields), strict=False)
    pairs = [(first, second) for first, second in fields if first and second and first != second]
    return pairs[0] if len(pairs) == 1 else None
