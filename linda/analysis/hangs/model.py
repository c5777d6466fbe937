"""The model that the findings read: for each process, a graph of what it may do next.

A *process* is a script, or a function that runs as a thread, a task, a job or a handler. The functions that it calls
are written out in its graph, once for each call. A *point* is an operation on a space, or a way of leaving.
"""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from typing import Generic, Literal, NamedTuple, TypeVar

from linda.analysis.findings import MOST_COMPARED, Finding, finding
from linda.analysis.hangs.terms import Known, Term, differ, ring_step
from linda.analysis.uses import Kind, Use
from linda.analysis.valueflow.files import Script
from linda.analysis.valueflow.values import ANYWHERE
from linda.match.values.printing import show

T = TypeVar("T")
_FARTHEST = 400  # points that are searched from one take. The bound keeps the time linear.

Action = Literal["writes", "takes", "reads", "releases", "raises", "returns", "skips", "unknown", "ends", "passes"]
"""`releases` ends a transaction, `skips` is `break` or `continue`, and `passes` only joins paths.

What follows `unknown` cannot be told: a function was not read, or the way on depends on which way one went.
"""


class Place(NamedTuple):
    """Where some code is written, which is the same for all the copies of its function."""

    script: Script
    line: int
    column: int
    last_line: int
    last_column: int

    @classmethod
    def of(cls, script: Script, node: ast.AST) -> "Place":
        return cls(
            script, *(getattr(node, name, 0) for name in ("lineno", "col_offset", "end_lineno", "end_col_offset"))
        )

    def __str__(self) -> str:
        return f"{self.script.name}:{self.line}"

    def finding(self, code: str, message: str) -> Iterator[Finding]:
        return finding(self.script, range(self.line, self.last_line + 1), code, message)


class Key(NamedTuple):
    """A tuple or a template, as one call has it. A formal is None."""

    use: Use
    space: Term
    fields: tuple[Term | None, ...]
    open: bool

    def __str__(self) -> str:
        written = [each.text for each in self.use.fields] + ["?"] * len(self.fields)
        shown = [show(each.value) if isinstance(each, Known) else written[at] for at, each in enumerate(self.fields)]
        return f"({', '.join(shown + ['...'] * self.open)})"

    def excludes(self, other: "Key") -> bool:
        """Whether no tuple can be both."""
        shorter, longer = sorted((self, other), key=lambda key: len(key.fields))
        lengths = len(shorter.fields) < len(longer.fields) and not shorter.open
        return lengths or differ(self.space, other.space) or any(map(differ, self.fields, other.fields))

    def is_passed_on_by(self, written: "Key") -> bool:
        """Whether that tuple is this one, addressed to a neighbour on a ring."""
        pairs = zip((self.space, *self.fields), (written.space, *written.fields), strict=False)
        alike = (wanted in (None, given) or (wanted and given and ring_step(wanted, given)) for wanted, given in pairs)
        return len(self.fields) == len(written.fields) and all(alike)

    def is_restored_by(self, written: "Key") -> bool:
        """Whether that tuple surely has all the actuals of this template."""
        same = (wanted in (None, given) for wanted, given in zip(self.fields, written.fields, strict=False))
        return self.space == written.space and not self.excludes(written) and bool(written.fields) and all(same)


@dataclass(eq=False)
class Loop:
    began: int | None  # symbols that are newer may vary with each turn; None if each turn is written out
    fills: bool  # it works through a collection or towards an end, and takes no tuple or event that it must wait for


@dataclass(eq=False)
class Process:
    many: bool  # several may run at once
    parent: "Process | None" = None
    started: int = 0  # its parent's `joins` at the time
    within: tuple[Loop, ...] = ()  # the loops of its ancestors in which it is started
    joins: int = 0  # how often it has awaited its children, up to the point that is being read
    children: int = 0  # that it has started since

    def join(self) -> None:
        self.joins, self.children = self.joins + 1, 0

    def line(self) -> "list[Process]":
        """Its ancestors, the eldest first, and itself."""
        return [*(self.parent.line() if self.parent else ()), self]


class Test(NamedTuple):
    place: Place
    term: Term
    about: frozenset[Term]  # what its variables hold


class Setting(NamedTuple):
    """What surrounds a point."""

    process: Process
    calls: tuple[Place, ...] = ()  # that lead to it, outermost first
    loops: tuple[Loop, ...] = ()
    gates: frozenset[str] = frozenset()  # the names of the locks of Python's own that are held
    tests: tuple[Test, ...] = ()  # the latest few that decide whether it is reached
    timed: bool = False  # it is under `asyncio.timeout`
    cleanup: bool = False  # it is in a `finally`, or the like


@dataclass(eq=False)
class Point:
    action: Action
    place: Place
    setting: Setting
    keys: tuple[Key, ...] = ()
    waits: bool = False  # the process goes on only with a match
    patient: bool = False  # and has no timeout
    transaction: Term | None = None
    alone: bool = False  # nothing that the process has started is running
    next: list["Point"] = field(default_factory=list)

    @property
    def op(self) -> str:
        return self.keys[0].use.op

    @property
    def sure(self) -> bool:
        return bool(self.keys) and all(key.use.certainty == "sure" for key in self.keys)

    def place_beside(self, other: "Point") -> Place:
        """Where this is, in the innermost function that leads to both: the call of a helper, and not the helper."""
        mine, theirs = ((*each.setting.calls, each.place) for each in (self, other))
        return next((here for here, there in zip(mine, theirs, strict=False) if here != there), self.place)

    def onward(self, stops: Callable[["Point"], bool]) -> list["Point"] | None:
        """The points that may follow, up to and including those where it `stops`. None if they are too many."""
        found = list(dict.fromkeys(self.next))
        seen = set(found)
        for point in found:
            if len(found) > _FARTHEST:
                return None
            for each in () if stops(point) else point.next:
                if each not in seen:
                    seen.add(each)
                    found.append(each)
        return found


class Lookup(NamedTuple):
    """`match.name` or `match["name"]`."""

    place: Place
    name: str
    uses: tuple[Use, ...]
    by_key: bool


@dataclass
class Model:
    uses: list[Use]
    entries: list[Point] = field(default_factory=list)
    points: list[Point] = field(default_factory=list)
    lookups: list[Lookup] = field(default_factory=list)
    dropped: set[str] = field(default_factory=set)  # spaces on which `drop` or `clear` is called

    @cached_property
    def consumers(self) -> "ByKind[Use]":
        return ByKind((use.kind, use) for use in self.uses if not use.produces)

    @cached_property
    def producers(self) -> "ByKind[Use]":
        return ByKind((use.kind, use) for use in self.uses if use.produces)


class ByKind(Generic[T]):
    """Things filed by kind, where `*` overlaps anything."""

    def __init__(self, filed: Iterable[tuple[Kind, T]]) -> None:
        self._filed: dict[tuple[str | None, str | None], list[T]] = defaultdict(list)
        for (space, label), thing in filed:
            for key in ((space, label), (space, None), (None, label), (None, None)):
                self._filed[key].append(thing)

    def overlapping(self, kind: Kind) -> list[T] | None:
        """None if there are too many to compare."""
        spaces, labels = ([None] if part == ANYWHERE else [part, ANYWHERE] for part in kind)
        filed = chain.from_iterable(self._filed.get((space, label), ()) for space in spaces for label in labels)
        found = list(islice(filed, MOST_COMPARED))
        return found if len(found) < MOST_COMPARED else None
