"""Compiles expanded expressions, and runs them on the events of a match."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from linda.errors import InvalidGuard
from linda.limits import Limits
from linda.match.guard import tree
from linda.match.guard.budget import UNITS, Malformed, OverBudget, Unknown
from linda.match.guard.evaluation import Compiler, Failure, Frame, Step
from linda.match.guard.parsing import NOW
from linda.match.guard.ranges import MISSING, reach
from linda.match.join.expansion import META, Reading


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
