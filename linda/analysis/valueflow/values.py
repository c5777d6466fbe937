"""What an expression may be. Each expression has a small set of these.

A cell is such a set that only grows, with the steps to repeat when it does. It takes `MOST` values and then only
"unknown", so it changes a bounded number of times.
"""

import ast
from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from linda.analysis.valueflow.scopes import Scope, Step

ANYWHERE = "*"


@dataclass(frozen=True, slots=True)
class Value:
    pass


@dataclass(frozen=True, slots=True)
class Constant(Value):
    value: Any
    type: str
    fixed: bool = True  # False once it has come through an argument, a field or a loop


@dataclass(frozen=True, slots=True)
class Typed(Value):
    """Some value of a type that is built in."""

    type: str


@dataclass(frozen=True, slots=True)
class Foreign(Value):
    """Something whose source is not at hand, by its dotted name."""

    name: str


@dataclass(frozen=True, slots=True)
class Module(Value):
    path: Path


@dataclass(frozen=True, slots=True)
class Defined(Value):
    """A function or a class. A method is `bound` if its first argument is already given."""

    scope: Scope
    bound: bool = False


@dataclass(frozen=True, slots=True)
class Instance(Value):
    cls: Scope
    inherited: int = 0  # how many classes of its ancestry `super()` skips
    number: int = 0  # which of the class's instances, where these are kept apart

    def field(self, name: str) -> Hashable:
        """The cell of one of its attributes."""
        return self.cls, ".", name, self.number


@dataclass(frozen=True, slots=True)
class Container(Value):
    """A display, a comprehension, or a call that makes a collection, such as `sorted`."""

    type: str
    node: ast.AST
    step: Step = field(compare=False)

    @property
    def is_mapping(self) -> bool:
        return self.type in ("dict", "Counter")


@dataclass(frozen=True, slots=True)
class Row(Value):
    """One of the tuples that a call of `enumerate`, `zip` or `items` gives."""

    node: ast.AST
    length: int


@dataclass(frozen=True, slots=True)
class Written(Value):
    """A call of `formal`, `template`, `pattern` and the like, or a union or generic type: read where it is used."""

    what: str
    node: Any
    step: Step = field(compare=False)


@dataclass(frozen=True, slots=True)
class Client(Value):
    """A client, or a transaction, which is known by the call that began it."""

    transaction: ast.AST | None = None


@dataclass(frozen=True, slots=True)
class Space(Value):
    name: str
    transaction: ast.AST | None = None


@dataclass(frozen=True, slots=True)
class Method(Value):
    """A method of anything that the scripts do not define."""

    receiver: Value
    name: str


@dataclass(frozen=True, slots=True)
class Stream(Value):
    """A subscription, a loop of claims or a list of matches, known by the call that made it."""

    op: str
    node: ast.AST


@dataclass(frozen=True, slots=True)
class Matched(Value):
    """What a call of `in_` or the like gives. Its fields have the types that the template asks for."""

    node: ast.Call
    spelled_out: bool = True  # the call's arguments are the fields, so that these are known


@dataclass(frozen=True, slots=True)
class Partial(Value):
    """What a call of `functools.partial` gives."""

    node: ast.Call


Values: TypeAlias = frozenset[Value]
UNKNOWN = Value()
NOTHING: Values = frozenset()
ANYTHING: Values = frozenset({UNKNOWN})
MOST = 32  # values in a set; the bound is what keeps the time linear


def one(value: Value) -> Values:
    return frozenset((value,))


def constant(value: Any) -> Constant:
    return Constant(value, "None" if value is None else type(value).__name__)


def union(sets: Iterable[Iterable[Value]]) -> Values:
    return NOTHING.union(*sets)


def varying(values: Iterable[Value]) -> Values:
    return frozenset(Constant(each.value, each.type, False) if type(each) is Constant else each for each in values)


def texts(values: Values) -> list[str] | None:
    """The strings that something may be, or None if it may be anything else."""
    found = [each.value for each in values if isinstance(each, Constant) and each.type == "str"]
    return sorted(set(found)) if found and len(found) == len(values) else None


def names(values: Values) -> list[str]:
    """The spaces that a name or a space may stand for."""
    found = (
        each.name if isinstance(each, Space) else (texts(one(each)) or [ANYWHERE])[0]
        for each in values
        if not (isinstance(each, Constant) and each.value is None)
    )
    return sorted(set(found)) or [ANYWHERE]


class Cells:
    def __init__(self) -> None:
        self._values: dict[Hashable, Values] = {}
        self._readers: dict[Hashable, dict[Step, None]] = {}
        self._queue: deque[Step] = deque()
        self._queued: set[Step] = set()
        self._running: Step | None = None
        self.overflowed = False
        self.writers: dict[Hashable, list[Step]] | None = None  # who adds to each cell; kept only while this is set

    def read(self, key: Hashable) -> Values:
        if self._running:
            self._readers.setdefault(key, {})[self._running] = None
        return self._values.get(key, NOTHING)

    def add(self, key: Hashable, values: Values) -> None:
        if self.writers is not None and self._running:
            self.writers.setdefault(key, []).append(self._running)
        old = self._values.get(key, NOTHING)
        if values <= old:
            return
        new = old | values if old else values
        if len(new) > MOST:
            self.overflowed = True
            new = old | frozenset(map(_widened, values))
        if new != old:
            self._values[key] = new
            self.schedule(self._readers.pop(key, ()))

    def reads(self) -> dict[Step, list[Hashable]]:
        """The cells that each step has read."""
        found: dict[Step, list[Hashable]] = {}
        for key, steps in self._readers.items():
            for step in steps:
                found.setdefault(step, []).append(key)
        return found

    def unassigned(self) -> list[Hashable]:
        """The cells that were read, and hold nothing."""
        return [key for key in self._readers if key not in self._values]

    def give_up(self, keys: Iterable[Hashable]) -> None:
        for key in keys:
            self.add(key, ANYTHING)

    def schedule(self, steps: Iterable[Step]) -> None:
        for step in steps:
            if step not in self._queued:
                self._queued.add(step)
                self._queue.append(step)

    def pending(self) -> Iterator[Step]:
        while self._queue:
            self._running = self._queue.popleft()
            self._queued.remove(self._running)
            yield self._running
        self._running = None


def _widened(value: Value) -> Value:
    if isinstance(value, Constant):
        return Typed(value.type)
    return value if isinstance(value, Typed) else UNKNOWN
