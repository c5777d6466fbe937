"""A guard compiled against a template's formals. It holds no parameters, so every query with that text shares it."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from linda.errors import InvalidGuard
from linda.limits import Limits
from linda.match.guard import tree
from linda.match.guard.budget import NODES_PER_UNIT, UNITS, Malformed, OverBudget, Unknown
from linda.match.guard.context import AROUND, Scope
from linda.match.guard.evaluation import Compiler, Failure, Frame
from linda.match.guard.parsing import NOW, WORDS, parse, refusal
from linda.match.guard.ranges import Range, bounds, range_of
from linda.match.row import Circumstances, Row
from linda.match.template.form import Path

RESERVED = frozenset((*tree.CONTEXT, *WORDS))


class Program:
    """A tree in any language, compiled. `paths` says where the names that are read from a tuple's fields lie."""

    parameters: tuple[str, ...] = ()
    context: frozenset[str] = frozenset()

    def __init__(self, root: tree.Node, compiler: Compiler, paths: Mapping[str, Path], limits: Limits) -> None:
        self._compiler, self._limits = compiler, limits
        self._allowance = UNITS - root.size // (2 * NODES_PER_UNIT)  # a comparison or two are free
        self._step = compiler.step(root)
        self._bounds = [
            (path, symbol, compiler.slot(other))
            for path, symbol, other in bounds(root, paths)
            if compiler.is_constant(other)
        ]
        fixed = frozenset(self.parameters)
        self._switches = [compiler.step(part) for part in tree.conjuncts(root) if part.names <= fixed]
        self._has_only_bounds = len(self._bounds) + len(self._switches) == len([*tree.conjuncts(root)])

    def frame(self, params: Mapping[str, Any]) -> Frame:
        """Compute all that depends on the parameters alone."""
        frame = self._compiler.frame(params, self._limits)
        for constant in frame.constants:
            if type(constant) is Failure and constant.kind is Malformed:
                raise InvalidGuard(constant.cause)
        return frame

    def run(self, frame: Frame, row: Row, around: Circumstances | None) -> Any:
        """The value for a row, or None if it is unknown. Raises OverBudget."""
        frame.subject, frame.left = row, self._allowance
        if around is not None:
            frame.variables[AROUND] = around
        try:
            return self._step(frame)
        except Unknown:
            return None
        finally:
            frame.subject = None  # a query may wait for hours, and must not keep a tuple that has been taken
            frame.variables.clear()

    def is_off(self, frame: Frame) -> bool:
        """Whether a conjunct that is the same for every row is not true."""
        try:
            return any(switch(frame) is not True for switch in self._switches)
        except (Unknown, OverBudget):
            return True

    def bounds(self, frame: Frame) -> tuple[list[tuple[Path, str, Any]], bool]:
        """The conjuncts that compare part of a formal with a constant, and whether all others read only parameters."""
        return [(path, symbol, frame.constants[slot]) for path, symbol, slot in self._bounds], self._has_only_bounds

    def ranges(self, frame: Frame) -> Iterator[Range | None]:
        return (range_of(*bound) for bound in self.bounds(frame)[0])


class GuardProgram(Program):
    """Text in the guard language. With `events` it may read what only a subscription knows."""

    def __init__(self, text: str, paths: Mapping[str, Path], limits: Limits, events: bool) -> None:
        self._text, self._formals = text, frozenset(paths)
        self._root = root = parse(text, limits, events)
        _refuse_reserved(self._formals, "formal")
        scope = Scope(paths, events)
        self.context = frozenset(scope.context(text, root))
        self.parameters = tuple(sorted(root.names - self._formals - {*tree.CONTEXT, NOW}))
        super().__init__(root, Compiler(scope.readers), paths, limits)

    def frame(self, params: Mapping[str, Any]) -> Frame:
        _refuse_reserved(params, "parameter")
        if not self._formals.isdisjoint(params):
            raise InvalidGuard(f"`{min(self._formals.intersection(params))}` is both a formal and a parameter")
        for name in self.parameters:
            if name not in params:
                formals = ", ".join(sorted(self._formals)[:20]) or "there are none"
                message = f"unknown name `{name}`: expected a parameter or a formal ({formals})"
                raise refusal(self._text, tree.first_use(self._root, name).at, message)
        return super().frame(params)


def _refuse_reserved(names: Collection[str], role: str) -> None:
    if not RESERVED.isdisjoint(names):
        raise InvalidGuard(f"the name `{min(RESERVED.intersection(names))}` is reserved in a guard: rename the {role}")
