"""A guard compiled against a template's formals. It holds no parameters, so every query with that text shares it."""

from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from linda.errors import InvalidGuard
from linda.limits import Limits
from linda.match.guard import tree
from linda.match.guard.budget import NODES_PER_UNIT, Malformed, Unknown
from linda.match.guard.evaluation import Compiler, Failure, Frame, Step
from linda.match.guard.parsing import WORDS, parse, refusal
from linda.match.guard.ranges import MISSING, Range, bounds, range_of, reach
from linda.match.row import NO_NOTES

_RESERVED = frozenset((*tree.CONTEXT, *WORDS))
_META: dict[str, Step] = {
    "meta.seq": lambda frame: frame.subject[0],
    "meta.time": lambda frame: datetime.fromtimestamp(frame.subject[2], UTC),
    "meta.source": lambda frame: frame.subject[3],
    "meta.error": lambda frame: (frame.subject[4] or NO_NOTES).error,
}


class Program:
    """`test` gives the guard's value for the row that is a frame's subject."""

    def __init__(self, text: str, paths: Mapping[str, tuple[Any, ...]], limits: Limits) -> None:
        self._text, self._formals, self._limits = text, frozenset(paths), limits
        self._root = root = parse(text, limits)
        _refuse_reserved(self._formals, "formal")
        self._check_context(root)
        self._compiler = Compiler({**_META, **{name: _formal(path) for name, path in paths.items()}})
        self.parameters = tuple(sorted(root.names - self._formals - {"meta"}))
        self.units = root.size // (2 * NODES_PER_UNIT)  # nothing for a comparison or two
        self.test = self._compiler.step(root)
        self._bounds = [
            (path, symbol, self._compiler.slot(other))
            for path, symbol, other in bounds(root, paths)
            if self._compiler.is_constant(other)
        ]

    def frame(self, params: Mapping[str, Any]) -> Frame:
        """Check the parameters, and compute all that depends on them alone."""
        self._check_names(params)
        frame = self._compiler.frame(params, self._limits)
        for constant in frame.constants:
            if type(constant) is Failure and constant.kind is Malformed:
                raise InvalidGuard(constant.cause)
        return frame

    def ranges(self, frame: Frame) -> Iterator[Range | None]:
        return (range_of(path, symbol, frame.constants[slot]) for path, symbol, slot in self._bounds)

    def _check_names(self, params: Mapping[str, Any]) -> None:
        _refuse_reserved(params, "parameter")
        if not self._formals.isdisjoint(params):
            raise InvalidGuard(f"`{min(self._formals.intersection(params))}` is both a formal and a parameter")
        for name in self.parameters:
            if name not in params:
                formals = ", ".join(sorted(self._formals)[:20]) or "there are none"
                message = f"unknown name `{name}`: expected a parameter or a formal ({formals})"
                raise refusal(self._text, tree.first_use(self._root, name).at, message)

    def _check_context(self, node: tree.Node, bound: frozenset[str] = frozenset()) -> None:
        """Of the context, a stored tuple has only some members of `meta`. A loop variable may hide any of it."""
        match node:
            case tree.Lookup(container=tree.Name(name="meta"), key=tree.Literal(value=str(key))) if (
                f"meta.{key}" in _META
            ):
                return
            case tree.Name(name=name) if name in tree.CONTEXT and name not in bound:
                raise refusal(self._text, node.at, f"this has no value here: expected one of {', '.join(_META)}")
            case tree.Quantifier():
                self._check_context(node.domain, bound)
                self._check_context(node.body, bound | {node.variable})
            case _:
                for part in node.parts:
                    self._check_context(part, bound)


def _refuse_reserved(names: Collection[str], role: str) -> None:
    if not _RESERVED.isdisjoint(names):
        raise InvalidGuard(f"`{min(_RESERVED.intersection(names))}` has its own meaning in a guard: rename the {role}")


def _formal(path: tuple[Any, ...]) -> Step:
    position = path[0]

    def nested(frame: Frame) -> Any:
        value = reach(frame.subject[1], path)
        if value is MISSING:
            raise Unknown("a formal is out of reach")
        return value

    return nested if len(path) > 1 else lambda frame: frame.subject[1][position]
