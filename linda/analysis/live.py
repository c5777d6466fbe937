"""The causal groups of a sink's class in a running program, from its source and the values of its variables.

The source is read once for all the sinks that are written in the same files.
"""

import ast
import inspect
import os
import sys
import sysconfig
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import CodeType
from typing import Any

from linda.analysis.causality import hints_in, infer
from linda.analysis.declaration import Declaration, handlers_of
from linda.analysis.uses import REST, Kind, Shape, Use, Uses
from linda.analysis.valueflow.flow import Flow
from linda.analysis.valueflow.program import Program
from linda.analysis.valueflow.scopes import FUNCTIONS, Scope
from linda.analysis.valueflow.values import Defined, Instance, Space, Values, constant, one

_KEPT = 4  # programs, and flows of each: a syntax tree takes many times its text's memory


class Reading:
    """It holds while its files are unedited, and its imports lead where they did."""

    def __init__(self, files: tuple[Path, ...], imported: Callable[[str], Path | None]) -> None:
        self._imported = imported
        self._imports: dict[str, Path | None] = {}
        self._flows: dict[frozenset[tuple[Any, Values]], Flow] = {}
        self.program = Program(files, lambda name: self._imports.setdefault(name, imported(name)))
        self._files = [*files, *filter(None, self._imports.values()), *self.program.modules]
        self._stamps = _stamps(self._files)

    def holds(self) -> bool:
        unmoved = all(self._imported(name) == file for name, file in self._imports.items())
        return unmoved and _stamps(self._files) == self._stamps

    def flow(self, assumed: Mapping[Any, Values]) -> Flow:
        """Settled, with these variables taken to hold these values."""
        key = frozenset(assumed.items())
        if (flow := self._flows.pop(key, None)) is None:
            flow = Flow(self.program)
            flow.assumed.update(assumed)
            flow = flow.settle()
        _keep(self._flows, key, flow)
        return flow


class Readings:
    """Not for several threads at once."""

    def __init__(self, imported: Callable[[str], Path | None]) -> None:
        self._imported = imported
        self._kept: dict[tuple[Path, ...], Reading] = {}

    def of(self, files: Iterable[Path]) -> Reading:
        key = tuple(sorted(files))
        reading = self._kept.pop(key, None)
        if reading is None or not reading.holds():
            reading = Reading(key, self._imported)
        _keep(self._kept, key, reading)
        return reading


def _keep(kept: dict[Any, Any], key: object, value: object) -> None:
    kept[key] = value
    if len(kept) > _KEPT:
        del kept[next(iter(kept))]


def _stamps(files: Iterable[Path]) -> list[tuple[int, int]] | None:
    try:
        return [(found.st_mtime_ns, found.st_size) for found in map(Path.stat, files)]
    except OSError:
        return None


_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})


def groups_of_sink(cls: type) -> list[list[str]]:
    """The spaces that the handlers tie together. Without their source, that is all the spaces that they listen to."""
    with _lock:
        return _groups(cls)


def spaces_of_sink(cls: type) -> list[str]:
    """All the spaces that the handlers listen to."""
    return sorted({kind.space for name, (_, on) in handlers_of(cls).items() for kind in _kinds(name, on)})


def _groups(cls: type) -> list[list[str]]:
    handlers = {name: (inspect.unwrap(function), on) for name, (function, on) in handlers_of(cls).items()}
    functions = [function for function, _ in handlers.values()]
    files = {*map(_file_of, functions), *(_module_file(each.__module__) for each in cls.__mro__[:-1])}
    files.add(_module_file("__main__"))  # where hints are given, and sinks are made
    reading = _readings.of(filter(None, files))
    program = reading.program
    bodies = {name: _scope_of(function, program) for name, (function, _) in handlers.items()}
    assumed: dict[tuple[Scope, str], Values] = {}
    for name, body in bodies.items():
        if body is None:
            return [spaces_of_sink(cls)]
        assumed.update(_variables(handlers[name][0], body))
    flow = _flow_for(cls, reading, assumed)
    line = _classes(cls, program)
    methods = [*filter(None, bodies.values()), *(method for scope in line for method in scope.children)]
    reached = _reached(flow, methods, _own(cls, line))
    found = Uses(flow).all()
    uses = _partners(flow, found, reached, line)
    uses += [use for use in found if use.op != "on" and use.step.scope.owner in reached]
    for name, body in bodies.items():
        assert body
        shape, step = Shape((REST,), part=name if handlers[name][1].pattern else None), program.steps[0]
        kinds = _kinds(name, handlers[name][1])
        uses += [Use("on", kind, shape, False, body.node, step, handlers=[Defined(body, True)]) for kind in kinds]
    return infer(flow, uses, hints_in(flow), reached).groups


def _kinds(name: str, on: Declaration) -> list[Kind]:
    if on.pattern is None:
        return [Kind(on.space, name)]
    return [Kind(part.space or on.space, part.text.partition("(")[0].strip() or "*") for part in on.pattern.parts]


def _classes(cls: type, program: Program) -> list[Scope]:
    wanted = {(_module_file(each.__module__), each.__qualname__) for each in cls.__mro__[:-1]}
    return [scope for scope in program.scopes.values() if (scope.script.path, _qualified(scope)) in wanted]


def _flow_for(cls: type, reading: Reading, assumed: dict[tuple[Scope, str], Values]) -> Flow:
    """Classes can all use one flow, if it tells each from its kin. It cannot for a base that it takes as abstract."""
    line, flow = _classes(cls, reading.program), reading.flow(assumed)
    plan, own = flow.copies.plan, _own(cls, line)
    classes = (scope for scope in reading.program.scopes.values() if isinstance(scope.node, ast.ClassDef))
    alone = len(line) == 1 and not any(own in flow.ancestry(each)[1:] for each in classes)
    if alone or (own in plan.by_instance and own not in plan.abstract):
        return flow
    return reading.flow(assumed | dict(_selves(cls, line)))


def _own(cls: type, line: list[Scope]) -> Scope | None:
    name = _module_file(cls.__module__), cls.__qualname__
    return next((scope for scope in line if (scope.script.path, _qualified(scope)) == name), None)


def _selves(cls: type, line: list[Scope]) -> Iterator[tuple[tuple[Scope, str], Values]]:
    """In the methods that it inherits, `self` is of this class and not of its siblings."""
    if own := _own(cls, line):
        for scope in line:
            for method in scope.children:
                if isinstance(method.node, FUNCTIONS) and [each.arg for each in method.node.args.args[:1]] == ["self"]:
                    yield (method, "self"), one(Instance(own))


def _reached(flow: Flow, methods: list[Scope], cls: Scope | None = None) -> set[Scope]:
    """These methods, as `cls` has them, with their guards and all that they call."""
    pending = [each for method in methods for each in (*flow.copies.of_method(method, cls), *flow.guards_of(method))]
    reached: set[Scope] = set()
    while pending:
        if (scope := pending.pop()) not in reached:
            reached.add(scope)
            pending += [act.target for act in flow.trace.get(scope, ()) if act.verb in ("calls", "starts")]
    return reached


def _partners(flow: Flow, uses: list[Use], reached: set[Scope], line: list[Scope]) -> list[Use]:
    """Other classes' handlers that share a variable with this class's code. It adds their code to `reached`."""
    others = {
        use: _reached(flow, [each.scope for each in use.handlers])
        for use in uses
        if use.op == "on" and use.step.scope not in line
    }
    partners: list[Use] = []
    while True:
        reads, writes = _places(flow, reached, "reads"), _places(flow, reached, "writes")
        joined = [
            use
            for use, code in others.items()
            if _places(flow, code, "writes") & (reads | writes) or _places(flow, code, "reads") & writes
        ]
        if not joined:
            return partners
        partners += joined
        reached.update(*map(others.pop, joined))


def _places(flow: Flow, code: Iterable[Scope], verb: str) -> set[Hashable]:
    return {act.target for scope in code for act in flow.trace.get(scope, ()) if act.verb == verb}


def _variables(function: Callable[..., Any], body: Scope) -> Iterator[tuple[tuple[Scope, str], Values]]:
    """The globals and the closure's variables that now hold a name or a space."""
    held = [(body.module, name, value) for name, value in list(function.__globals__.items())]
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the cell is empty
            held.append((body.home_of(name), name, cell.cell_contents))
    for home, name, value in held:
        if name in home.unsteady:
            continue
        if type(value) is str:
            yield (home, name), one(constant(value))
        elif type(value).__name__ == "Space" and type(value).__module__.startswith("linda_client"):
            yield (home, name), one(Space(value.name))


def _scope_of(function: Callable[..., Any], program: Program) -> Scope | None:
    code, file = getattr(function, "__code__", None), _file_of(function)
    if not isinstance(code, CodeType):
        return None
    for scope in program.scopes.values():
        if scope.script.path == file and isinstance(scope.node, FUNCTIONS):
            first = min(each.lineno for each in (scope.node, *getattr(scope.node, "decorator_list", ())))
            if (first, getattr(scope.node, "name", "<lambda>")) == (code.co_firstlineno, code.co_name):
                return scope
    return None


def _qualified(scope: Scope) -> str:
    name, parent = getattr(scope.node, "name", ""), scope.parent
    if parent is None or parent.parent is None:
        return name
    return f"{_qualified(parent)}.{'<locals>.' * isinstance(parent.node, FUNCTIONS)}{name}"


def _file_of(function: Callable[..., Any]) -> Path | None:
    return _source(getattr(getattr(function, "__code__", None), "co_filename", ""))


def _module_file(name: str) -> Path | None:
    """Installed libraries are not read, unless a handler is written in one."""
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    return None if file.startswith(_LIBRARIES) or name.startswith("linda_client") else _source(file)


def _source(file: str) -> Path | None:
    return Path(os.path.realpath(file)) if file.endswith(".py") and os.path.isfile(file) else None


_readings, _lock = Readings(_module_file), threading.Lock()
