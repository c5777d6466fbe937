"""What names and attributes stand for; and the trace, which is what each function does in which order."""

import ast
import builtins
from collections import defaultdict
from collections.abc import Hashable
from pathlib import Path
from typing import Any, Literal, NamedTuple

from linda.analysis.valueflow import library
from linda.analysis.valueflow.files import locate
from linda.analysis.valueflow.program import Program
from linda.analysis.valueflow.scopes import FUNCTIONS, Scope, Step
from linda.analysis.valueflow.values import (
    ANYTHING,
    MOST,
    NOTHING,
    UNKNOWN,
    Cells,
    Client,
    Defined,
    Foreign,
    Instance,
    Matched,
    Method,
    Module,
    Space,
    Value,
    Values,
    constant,
    one,
    union,
)

Verb = Literal["reads", "writes", "calls", "starts", "does", "hears"]
_LONGEST_NAME = 5  # in dots: `node = node.next` would otherwise make names for ever


class Act(NamedTuple):
    """All the acts in one loop have one moment, since each comes before the others."""

    moment: tuple[int, int]
    looping: bool
    verb: Verb
    target: Any  # the place that it reads or writes, the scope that it calls or starts, or an operation's call


class Lookup:
    def __init__(self, program: Program) -> None:
        self.program, self.cells = program, Cells()
        self.trace: dict[Scope, set[Act]] = defaultdict(set)
        self.assumed: dict[tuple[Scope, str], Values] = {}  # what a running program says that its variables are

    def note(self, step: Step, node: Any, verb: Verb, target: Hashable) -> None:
        """A write comes just after the expression that gives its value."""
        end = step.block.loop or node
        late = verb == "writes" and end is node
        moment = getattr(end, "end_lineno", 0), getattr(end, "end_col_offset", 0) + late
        self.trace[step.scope.owner].add(Act(moment, end is not node, verb, target))

    def variable(self, name: str, step: Step) -> Values:
        home = step.scope.home_of(name)
        if self.assumed and (home, name) in self.assumed:
            return self.assumed[home, name]
        if home is step.scope and (latest := step.latest(name)):
            return self.cells.read((latest, name))
        if name in home.bindings or name in home.unsteady:
            return self.cells.read((home, name))
        if (starred := self._starred(home, name, set())) is not None:
            return starred
        return one(Foreign(f"builtins.{name}")) if hasattr(builtins, name) else ANYTHING

    def imported(self, step: Step, name: str, level: int = 0) -> Value:
        path = self.program.find(step.scope.script, name, level)
        return Module(path) if path else UNKNOWN if level else _foreign(name)

    def attribute(self, value: Value, name: str) -> Values:
        match value:
            case Foreign():
                return one(_foreign(f"{value.name}.{name}"))
            case Module():
                found = self._export(value.path, name, set())
                return ANYTHING if found is None else found
            case Instance():
                return self._of_instance(value, name)
            case Defined() if isinstance(value.scope.node, ast.ClassDef):
                found = self.member(self.ancestry(value.scope), name)
                return union(self._bind(each, instance=False) for each in found) if found is not None else ANYTHING
            case Space() if name == "name":
                return one(constant(value.name))
            case Matched():
                return self.cells.read((value, name))
            case Method():
                return one(Method(UNKNOWN, name))
        return one(Method(value, name))

    def ancestry(self, cls: Scope) -> list[Scope]:
        """A class and those of its bases whose source is at hand, nearest first."""
        line = [cls]
        for each in line:
            bases = (base.scope for base in self.cells.read((each, "<bases>")) if isinstance(base, Defined))
            fresh = [base for base in bases if base not in line and isinstance(base.node, ast.ClassDef)]
            line += sorted(fresh, key=lambda base: base.node.lineno)[: MOST - len(line)]
        return line

    def member(self, line: list[Scope], name: str) -> Values | None:
        return next((self.cells.read((cls, name)) for cls in line if _defines(cls, name)), None)

    def _of_instance(self, value: Instance, name: str) -> Values:
        line = self.ancestry(value.cls)[value.inherited :]
        found = self.member(line, name)
        own = self.cells.read((value.cls, ".", name))
        if found is not None:
            return own.union(*(self._bind(each, instance=True) for each in found))
        if name == "client" and any(Foreign("linda_client.Sink") in self.cells.read((c, "<bases>")) for c in line):
            return one(Client())
        return own

    def _bind(self, value: Value, instance: bool) -> Values:
        if not (isinstance(value, Defined) and isinstance(value.scope.node, FUNCTIONS)):
            return one(value)
        marks = decorations(value.scope)
        if instance and not marks.isdisjoint(("property", "cached_property")):
            return self.cells.read((value.scope, "<result>"))
        return one(Defined(value.scope, "classmethod" in marks or (instance and "staticmethod" not in marks)))

    def _export(self, path: Path, name: str, seen: set[Scope]) -> Values | None:
        module = self.program.modules.get(path)
        if module and (module, name) in self.assumed:
            return self.assumed[module, name]
        folder = path.parent if path.name == "__init__.py" else None if path.suffix == ".py" else path
        if folder and (inner := locate(name, [folder])):
            return one(Module(inner)) | (
                self.cells.read((module, name)) if module and _defines(module, name) else NOTHING
            )
        if module and name in module.bindings:
            return self.cells.read((module, name))
        return self._starred(module, name, seen) if module else None

    def _starred(self, module: Scope, name: str, seen: set[Scope]) -> Values | None:
        if module not in seen:
            seen.add(module)
            for step in reversed(module.bindings.get("*", ())):
                source = self.imported(step, step.node.module or "", step.node.level)
                if isinstance(source, Module) and (found := self._export(source.path, name, seen)) is not None:
                    return found
                if source == Foreign("linda_client") and name in library.EXPORTS:
                    return self.attribute(source, name)
        return None


def decorations(scope: Scope) -> set[str]:
    return {last_name(each) for each in getattr(scope.node, "decorator_list", ())}


def last_name(node: ast.AST) -> str:
    """`c` for `a.b.c` and for `a.b.c(x)`."""
    node = node.func if isinstance(node, ast.Call) else node
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _defines(cls: Scope, name: str) -> bool:
    """An annotation alone gives a class no attribute."""
    return any(getattr(step.node, "value", True) is not None for step in cls.bindings.get(name, ()))


def _foreign(name: str) -> Value:
    return Foreign(name.replace("linda_client.aio", "linda_client")) if name.count(".") < _LONGEST_NAME else UNKNOWN
