"""Which functions and classes are worth copying, judged from a flow in which nothing was copied.

The search starts at each operation that may be on several spaces, and goes back through the cells that may have
brought those spaces. Each parameter and each instance on the way is a place where different callers' spaces met.
"""

import ast
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping

from linda.analysis.valueflow.copies import Plan
from linda.analysis.valueflow.expressions import Lookup
from linda.analysis.valueflow.scopes import FUNCTIONS, Scope, Step, parameters
from linda.analysis.valueflow.values import (
    UNKNOWN,
    Constant,
    Container,
    Defined,
    Instance,
    Method,
    Partial,
    Space,
    Typed,
    Value,
)

_OVERFLOW = frozenset({UNKNOWN, Typed("str")})  # what is left of too many spaces, or names


def plan_copies(flow: Lookup, mixed: Iterable[Step], writers: Mapping[Hashable, Iterable[Step]]) -> Plan:
    """`mixed` are the steps with an operation on several spaces."""
    plan, classes = Plan(), _sinks_with_kin(flow)
    for key in _sources(flow, mixed, writers):
        match key:
            case (Scope() as function, "<given>", _):
                plan.by_call.add(function)
            case (Scope() as cls, "<instances>") | (Scope() as cls, ".", _, _):
                classes.add(cls)
    for family in _families(flow, classes):
        plan.by_instance |= family
        if not any(map(flow.is_sink, family)):  # a sink's instances all listen to the same spaces
            plan.by_construction |= family
    plan.by_call |= {each for each in flow.program.scopes.values() if _runs_copies(flow, each, plan)}
    return plan


def _sinks_with_kin(flow: Lookup) -> set[Scope]:
    """Sinks that inherit from the program's classes. Each is attached alone, so it must not get its siblings' state."""
    lines = (flow.ancestry(cls) for cls in flow.program.scopes.values() if isinstance(cls.node, ast.ClassDef))
    return {line[0] for line in lines if line[1:] and any(map(flow.is_sink, line))}


def _sources(flow: Lookup, mixed: Iterable[Step], writers: Mapping[Hashable, Iterable[Step]]) -> Iterator[Hashable]:
    reads, pending = flow.cells.reads(), list(mixed)
    seen: set[Hashable] = set()
    while pending:
        for key in reads.pop(pending.pop(), ()):
            if key not in seen:
                seen.add(key)
                values = flow.cells.read(key)
                if any(map(_may_bring_space, values)) or (flow.cells.overflowed and values & _OVERFLOW):
                    pending += writers.get(key, ())
                    yield key


def _may_bring_space(value: Value) -> bool:
    if isinstance(value, Method):
        return isinstance(value.receiver, Space)
    return (
        value.type == "str"
        if isinstance(value, Constant)
        else isinstance(value, Space | Container | Instance | Partial)
    )


def _families(flow: Lookup, classes: set[Scope]) -> Iterator[set[Scope]]:
    """These classes, each with all that inheritance joins it to."""
    kin: dict[Scope, list[Scope]] = defaultdict(list)
    for cls in flow.program.scopes.values():
        for base in flow.ancestry(cls)[1:] if isinstance(cls.node, ast.ClassDef) else ():
            kin[cls].append(base)
            kin[base].append(cls)
    while classes:
        family, pending = set(), [classes.pop()]
        while pending:
            family.add(cls := pending.pop())
            pending += kin.pop(cls, ())
        classes -= family
        yield family


def _runs_copies(flow: Lookup, function: Scope, plan: Plan) -> bool:
    """Whether it is given a function that has copies, as `retry(lambda: source.in_(...))` is."""
    for each in parameters(function.node) if isinstance(function.node, FUNCTIONS) else ():
        for value in flow.cells.read((function, "<given>", each.arg)):
            scope = value.scope if isinstance(value, Defined) else None
            while scope := scope and scope.parent:
                if scope in plan.by_call or scope in plan.by_instance:
                    return True
    return False
