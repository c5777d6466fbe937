"""What selectors and Siena filters share: how a name finds its value, and nodes for rules that guards do not have.

A name is a formal, else an advertised field, else a key of the last field if that is a dict or a record. Where it finds
nothing, it reads as None. A filter has no parameters and no reserved names.
"""

from collections.abc import Callable
from typing import Any

from linda.limits import Limits
from linda.match.guard import tree
from linda.match.guard.budget import Unknown
from linda.match.guard.evaluation import Compiler, Frame, Loops, Step
from linda.match.guard.program import Program
from linda.match.guard.ranges import MISSING, reach
from linda.match.template.form import Form, Path
from linda.match.values.canonical import Record


class Rule(tree.Node):
    """An operation that the filter's language defines. `run` takes the budget, then the values of the parts."""

    def __init__(self, run: Callable[..., Any], *operands: tree.Node) -> None:
        super().__init__(*operands)
        self.run = run


class Relation(tree.Comparison):
    """A rule that is true only where the guard's comparison would be, and so gives the same range."""

    def __init__(self, run: Callable[..., Any], symbol: str, left: tree.Node, right: tree.Node) -> None:
        super().__init__(symbol, left, right)
        self.run = run


def filter_program(root: tree.Node, form: Form, advertised: Form | None, limits: Limits) -> Program:
    declared = {**(advertised.paths if advertised else {}), **form.paths}
    readers = {name: _field(declared[name]) if name in declared else _key(name) for name in root.names}
    last = -1 if form.open else form.arity - 1
    paths = {name: declared.get(name, (last, name)) for name in root.names}
    return Program(root, _FilterCompiler(readers), paths, limits)


class _FilterCompiler(Compiler):
    def step(self, node: tree.Node, loops: Loops = ()) -> Step:
        if not isinstance(node, Rule | Relation):
            return super().step(node, loops)
        run, operands = node.run, [self.step(part, loops) for part in node.parts]

        def apply(frame: Frame) -> Any:
            frame.charge(1)
            try:
                return run(frame, *[operand(frame) for operand in operands])
            except ArithmeticError:
                raise Unknown("the result is undefined or out of range") from None

        return apply

    def is_constant(self, node: tree.Node, loops: Loops = ()) -> bool:
        """Only a literal is: a constant goes to the guards' own compiler, which knows no rules."""
        return isinstance(node, tree.Literal)


def _field(path: Path) -> Step:
    def step(frame: Frame) -> Any:
        value = reach(frame.subject[1], path)
        return None if value is MISSING else value

    return step


def _key(name: str) -> Step:
    def step(frame: Frame) -> Any:
        last = frame.subject[1][-1]
        last = last._fields if type(last) is Record else last
        return last.get(name) if type(last) is dict else None

    return step
