"""Copies of functions, so that each call with other spaces is followed apart from the others.

A copy has a syntax tree, scopes and steps of its own, at the same lines. So all that is keyed by these is kept apart,
and the other analyses read a copy as they read any function. The first user of a function gets the function itself.
"""

import ast
import copy
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from linda.analysis.valueflow.program import Program
from linda.analysis.valueflow.scopes import Outline, Scope
from linda.analysis.valueflow.values import ANYTHING, Cells, Instance

MOST_COPIES = 64  # of one function for its calls, of one method for its instances, and of one class's instance
_LONGEST_CYCLE = 8  # of calls that is known for recursion; a longer one is copied until the bound stops it


@dataclass
class Plan:
    """What to keep apart. Each scope here is an original."""

    by_call: set[Scope] = field(default_factory=set)  # functions that are read once for each call
    by_instance: set[Scope] = field(default_factory=set)  # classes whose methods are read once for each instance
    by_construction: set[Scope] = field(default_factory=set)  # classes with an instance for each call that makes one
    abstract: set[Scope] = field(default_factory=set)  # classes of which only subclasses are made
    uncalled: set[Scope] = field(default_factory=set)  # functions that nothing in sight calls

    def __bool__(self) -> bool:
        return bool(self.by_call or self.by_instance)


class Copies:
    """Past `MOST_COPIES`, further users share what the first one got."""

    def __init__(self, program: Program, cells: Cells, plan: Plan) -> None:
        self.plan, self._program, self._cells = plan, program, cells
        self._given: dict[Scope, dict[Hashable, Scope]] = defaultdict(dict)
        self._bound: dict[Scope, dict[Instance, Scope]] = defaultdict(dict)
        self._instances: dict[Scope, dict[ast.AST, Instance]] = defaultdict(dict)
        self._spent: Counter[Hashable] = Counter()
        self._callers: dict[Scope, Scope] = {}
        self._sources: dict[Scope, Scope] = {}

    def for_call(self, function: Scope, call: ast.AST, caller: Scope) -> Scope | None:
        """None while the caller itself waits for a call: a cycle must not use up its own functions."""
        if function.origin not in self.plan.by_call:
            return function
        waits = caller.origin in self.plan.by_call and caller.origin not in self.plan.uncalled
        if waits and not (self._cells.read((caller, "<in use>")) or self._cells.read(self)):
            return None
        given = self._given[function]
        if call not in given:
            if running := self._running(function, caller):
                given[call] = running
            else:
                given[call] = made = self._copy(function, "call") if function in self._sources else function
                self._cells.add((made, "<in use>"), ANYTHING)
                self._callers.setdefault(made, caller)
                self._sources[made] = function
        return given[call]

    def called(self, function: Scope, call: ast.AST) -> Scope:
        """The copy that a call has been given."""
        return self._given.get(function, {}).get(call, function)

    def stop_waiting(self) -> None:
        """Let the functions that no call has reached make their own calls."""
        self._cells.add(self, ANYTHING)

    def for_instance(self, method: Scope, instance: Instance) -> Scope:
        bound = self._bound[method]
        if instance not in bound:
            bound[instance] = self._copy(method, "instance") if bound else method
            self._cells.add((bound[instance], "<self>"), frozenset({instance}))
        return bound[instance]

    def instance(self, cls: Scope, call: ast.AST) -> Instance:
        if cls.origin not in self.plan.by_construction:
            return Instance(cls)
        made = self._instances[cls]
        return made.setdefault(call, Instance(cls, number=len(made) if len(made) < MOST_COPIES else 0))

    def is_bound(self, method: Scope, instance: Instance | None = None) -> bool:
        """Whether a method is read for this instance, or for any."""
        return instance in self._bound[method] if instance else bool(self._bound[method])

    def of_method(self, method: Scope, cls: Scope | None = None) -> list[Scope]:
        """A method as it is read for all instances, or for those of one class. Without any, the method itself."""
        bound = self._bound.get(method, {})
        return list(dict.fromkeys(each for instance, each in bound.items() if cls in (None, instance.cls))) or [method]

    def source(self, function: Scope) -> Scope:
        """The function that was called, if this is the copy for one call."""
        return self._sources.get(function, function)

    def _running(self, function: Scope, caller: Scope | None) -> Scope | None:
        """The copy that a recursive call comes from."""
        for _ in range(_LONGEST_CYCLE):
            if caller is None or self.source(caller) is function:
                return caller
            caller = self._callers.get(caller)
        return None

    def _copy(self, function: Scope, purpose: str) -> Scope:
        """Decorators and defaults belong to the code around the function, and are not copied."""
        self._spent[function.origin, purpose] += 1
        if self._spent[function.origin, purpose] >= MOST_COPIES:
            return function
        node = copy.copy(function.node)
        originals: dict[ast.AST, ast.AST] = {node: function.node}
        try:
            node.body = _duplicate(node.body, originals)
            outline = Outline(function.script, node, function.parent)
        except RecursionError:
            return function
        for each, scope in outline.scopes.items():
            scope.original = self._program.scopes[originals[each]].origin
        self._program.scopes.update(outline.scopes)
        self._program.steps += outline.steps
        self._cells.schedule(outline.steps)
        return outline.top


def _duplicate(part: Any, originals: dict[ast.AST, ast.AST]) -> Any:
    if isinstance(part, list):
        return [_duplicate(each, originals) for each in part]
    if not isinstance(part, ast.AST):
        return part
    made = type(part).__new__(type(part))
    vars(made).update({name: _duplicate(value, originals) for name, value in vars(part).items()})
    originals[made] = part
    return made
