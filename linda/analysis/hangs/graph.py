"""Drawing a process's graph from front to back, as its code is read."""

import ast
from collections import ChainMap, Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Literal, TypeAlias

from linda.analysis.hangs.model import Action, Model, Place, Point, Process, Setting
from linda.analysis.hangs.terms import Symbol, Term
from linda.analysis.valueflow.scopes import Scope

Jump = Literal["raise", "return", "break", "continue"]
Jumps: TypeAlias = dict[Jump, list[Point]]
_MOST_READINGS = 48  # of one function, loop or `finally`. The bound keeps the time linear.


@dataclass(eq=False)
class Frame:
    """One call of a function."""

    scope: Scope  # the function, or the comprehension in it that is being read
    variables: ChainMap[tuple[Scope, str], Term] = field(default_factory=ChainMap)  # a layer for each open branch
    results: list[Term] = field(default_factory=list)
    at_yield: Callable[[Term], None] | None = None  # reads the block of the `with` that has entered this generator


class Graph:
    frame: Frame
    setting: Setting

    def __init__(self, model: Model) -> None:
        self.model = model
        self.ends: list[Point] = []  # the points that the next one follows; none, in code that cannot be reached
        self.jumps: Jumps = defaultdict(list)  # the points that have jumped, and are yet to land
        self.clock = count(1)
        self.readings: Counter[object] = Counter()

    def fresh(self, **facts: Any) -> Symbol:
        return Symbol(None, next(self.clock), **facts)

    def may_read(self, code: object) -> bool:
        self.readings[code] += 1
        return self.readings[code] <= _MOST_READINGS

    def place(self, node: ast.AST) -> Place:
        return Place.of(self.frame.scope.script, node)

    def add(self, action: Action, node: ast.AST, **facts: Any) -> Point:
        point = Point(action, self.place(node), self.setting, alone=not self.setting.process.children, **facts)
        if self.ends:
            self.lead_to(point)
            self.ends = [point]
            self.model.points.append(point)
        return point

    def lead_to(self, point: Point) -> None:
        for end in self.ends:
            end.next.append(point)
        self.ends = []

    def join(self, node: ast.AST, *ends: list[Point]) -> None:
        self.ends = list(dict.fromkeys(end for each in ends for end in each))
        if len(self.ends) > 1:
            self.add("passes", node)

    def jump(self, jump: Jump) -> None:
        self.jumps[jump] += self.ends
        self.ends = []

    def may_raise(self, node: ast.AST) -> None:
        before = self.ends
        self.add("raises", node)
        self.jump("raise")
        self.ends = before

    @contextmanager
    def catching(self, *caught: Jump) -> Iterator[Jumps]:
        """Collect these jumps from the block, and let the others go on outwards."""
        outer = {jump: self.jumps.pop(jump, []) for jump in caught}
        landed: Jumps = {}
        yield landed
        landed |= {jump: self.jumps.pop(jump, []) for jump in caught}
        self.jumps |= outer

    @contextmanager
    def within(self, frame: Frame | None = None, **changes: Any) -> Iterator[None]:
        before = self.frame, self.setting
        self.frame, self.setting = frame or self.frame, self.setting._replace(**changes)
        yield
        self.frame, self.setting = before

    def protect(self, node: ast.AST, body: Callable[[], object], cleanup: Callable[[], object]) -> None:
        """Read `cleanup` on each way out of `body`, as `finally` runs."""
        with self.catching("raise", "return", "break", "continue") as left:
            body()
        usual = self.ends
        for jump, ends in left.items():
            if ends:
                self.ends = ends
                if self.may_read(node):
                    with self.within(cleanup=True):
                        cleanup()
                else:
                    self.add("unknown", node)
                self.jump(jump)
        self.ends = usual
        with self.within(cleanup=True):
            cleanup()

    @contextmanager
    def process(self, process: Process, frame: Frame) -> Iterator[None]:
        """Draw a graph apart, and then go on with the present one."""
        before = dict(vars(self))
        self.frame, self.setting, self.jumps = frame, Setting(process), defaultdict(list)
        self.ends = [Point("passes", self.place(frame.scope.node), self.setting)]
        self.model.entries += self.ends
        yield
        self.join(frame.scope.node, self.ends, *self.jumps.values())
        self.add("ends", frame.scope.node)
        vars(self).update(before)
