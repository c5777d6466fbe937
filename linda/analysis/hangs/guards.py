"""`never-true`: a guard that the types of its formals make false for ever. The client's own check judges it."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from typing import TypeAlias

from linda.analysis.findings import Finding
from linda.analysis.hangs.model import Place
from linda.analysis.uses import Use, Uses, actual, argument
from linda.analysis.valueflow.flow import Flow
from linda.analysis.valueflow.scopes import Block, Step, parameters
from linda.analysis.valueflow.values import Defined, Value, Values, one, texts
from linda.match.guard.typecheck import Types, why_never_true
from linda.match.template.kinds import named_kind
from linda.match.values.canonical import Record

_Formals: TypeAlias = dict[str, frozenset[str] | None]


def never_true(uses: list[Use], flow: Flow, reader: Uses) -> Iterator[Finding]:
    """A call is blamed only if each guard that it may have fails with each template."""
    calls: dict[Place, list[Use]] = defaultdict(list)
    for use in uses:
        if not use.produces and use.certainty == "sure":
            calls[Place.of(use.step.scope.script, use.node)].append(use)
    for place, together in calls.items():
        causes = [
            _cause(use, _formals(use, together), guard, flow, reader)
            for use in together
            for guard in reader.option(use.node, use.step, *(("when", 1) if use.op == "on" else ("where", -1)))
        ]
        if causes and None not in causes:
            message = f"the guard is never true, given the types of its formals: {min(filter(None, causes))}"
            yield from place.finding("never-true", message)


def _formals(use: Use, together: list[Use]) -> _Formals:
    """A pattern's guard has the names of all its parts, where each has one type."""
    parts = [each for each in together if each.shape.written == use.shape.written] if use.shape.part else [use]
    formals: _Formals = {}
    for each in (field for part in parts for field in part.fields):
        if each.name:
            formals[each.name] = each.types if formals.get(each.name, each.types) == each.types else None
    return formals | {part.shape.part: None for part in parts if part.shape.part}


def _cause(use: Use, formals: _Formals, guard: Value, flow: Flow, reader: Uses) -> str | None:
    if text := texts(one(guard)):
        source, given = text[0], _params(use, flow)
    elif isinstance(guard, Defined) and (body := _returned(guard.scope.node)):
        own = {each.arg for each in parameters(guard.scope.node)}
        step = Step(None, guard.scope, Block(None, None), -1)
        names = [each for each in ast.walk(body) if isinstance(each, ast.Name) and each.id not in own]
        source, given = ast.unparse(body), {each.id: flow.values(each, step) for each in names}
        formals = {name: types for name, types in formals.items() if name in own}
    else:
        return None
    types = {name: actual(values, "").types for name, values in given.items()}
    known = {name: each for name, each in types.items() if each and "None" not in each} | formals
    return why_never_true(source, {name: _classes(each) for name, each in known.items() if each}, tuple(formals))


def _params(use: Use, flow: Flow) -> dict[str, Values]:
    given = argument(use.node, -1, "params")
    pairs = zip(given.keys, given.values, strict=True) if isinstance(given, ast.Dict) else ()
    return {str(key.value): flow.values(value, use.step) for key, value in pairs if isinstance(key, ast.Constant)}


def _returned(node: ast.AST) -> ast.expr | None:
    if isinstance(node, ast.Lambda):
        return node.body
    body = node.body[bool(ast.get_docstring(node)) :] if isinstance(node, ast.FunctionDef) else []
    return body[0].value if len(body) == 1 and isinstance(body[0], ast.Return) else None


def _classes(names: frozenset[str]) -> Types:
    """A name that the notation does not have is a record's."""
    tags = (tag for kind in map(named_kind, names) for tag in (kind.tags if kind else [Record]))
    return frozenset(Record if isinstance(tag, str) else tag for tag in tags)
