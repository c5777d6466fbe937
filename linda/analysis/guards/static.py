"""What attaching would make of a guard, from a script's text."""

import ast
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

from linda.analysis.guards.split import Member, check_placement, split
from linda.analysis.sharing import Callee, Resolver
from linda.errors import InvalidGuard
from linda.match.guard.functions import FUNCTIONS, METHODS
from linda.match.guard.introspection import BY_DOTTED_NAME, METHOD, Reference, body_of
from linda.match.guard.lambdas import Shape
from linda.match.guard.tree import CONTEXT


class GuardReport(NamedTuple):
    parameters: list[str]
    switches: list[str]
    local: list[str]


def describe(
    when: ast.Lambda,
    owner: ast.ClassDef | None,
    resolve: Resolver,
    bases: Sequence[tuple[ast.ClassDef, Resolver]] = (),
    aggregates: Collection[str] | None = (),
) -> GuardReport:
    """Raises `InvalidGuard` for a guard that attaching would refuse.

    `bases` are the owner's, nearest first. `aggregates` are the handler's, or None if their names cannot be told.
    """
    formals, options = _setting(when, owner, aggregates)
    guard = split(_Script([(owner, resolve), *bases] if owner else []), Callee(when, resolve), formals)
    check_placement(guard, options)
    sent = guard.server.parameters
    values = dict.fromkeys(each.shown for each in sent if each.role != "switch")
    return GuardReport(list(values), [each.shown for each in sent if each.role == "switch"], guard.local)


def _setting(
    when: ast.Lambda, owner: ast.ClassDef | None, aggregates: Collection[str] | None
) -> tuple[list[str], set[str | None]]:
    """The names that the event binds, and the options of `@on`. Without a template, the guard's word is taken."""
    claimed = [name for name in _arguments(when.args) if name != "self" and name not in CONTEXT]
    for method in owner.body if owner else ():
        if not isinstance(method, ast.FunctionDef | ast.AsyncFunctionDef):
            continue
        for call in method.decorator_list:
            if isinstance(call, ast.Call) and any(node is when for node in ast.walk(call)):
                options = {each.arg for each in call.keywords if ast.unparse(each.value) != "None"}
                if "pattern" in options or aggregates is None:
                    return claimed, options
                return list(dict.fromkeys([*_arguments(method.args)[1:], *sorted(aggregates)])), options
    return claimed, set()


def _arguments(arguments: ast.arguments) -> list[str]:
    return [each.arg for each in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs)]


class _Script:
    def __init__(self, classes: Sequence[tuple[ast.ClassDef, Resolver]]) -> None:
        self._members: dict[str, Member] = {}
        for owner, resolve in reversed(classes):
            for statement in owner.body:
                self._declare(statement, resolve)

    def member(self, name: str) -> Member:
        return self._members.get(name, Member("field"))

    def shape(self, function: Callee) -> Shape:
        node, given = function.node, function.node.args
        positional = tuple(each.arg for each in (*given.posonlyargs, *given.args))
        keywords = tuple(each.arg for each in given.kwonlyargs)
        defaulted = [*positional[len(positional) - len(given.defaults) :]]
        defaulted += [name for name, default in zip(keywords, given.kw_defaults, strict=True) if default]
        name, starred = getattr(node, "name", "<lambda>"), bool(given.vararg or given.kwarg)
        return Shape(name, node, positional[function.bound :], keywords, defaulted, starred)

    def body(self, function: Callee) -> ast.expr:
        if isinstance(function.node, ast.AsyncFunctionDef):
            raise InvalidGuard(f"`{function.node.name}` cannot be part of a guard: it is async")
        return body_of(function.node)

    def callee(self, reference: Reference, written: ast.expr, owners: list[Callee]) -> tuple[Hashable, Callee]:
        owner, name = owners[reference.owner], str(reference)
        found = owner.resolve(written if ast.unparse(written) == name else ast.parse(name, mode="eval").body)
        if isinstance(found, Callee):
            return (found.node,), found
        if found in BY_DOTTED_NAME:
            return BY_DOTTED_NAME[found], owner
        if reference.attributes:
            return METHOD if reference.attributes[-1] in METHODS else None, owner
        undefined = found in (None, f"builtins.{name}")
        return name if undefined and name in (*FUNCTIONS, "all", "any", "now") else None, owner

    def _declare(self, statement: ast.stmt, resolve: Resolver) -> None:
        match statement:
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                decorators = [ast.unparse(each) for each in statement.decorator_list]
                if decorators not in ([f"{name}.setter"], [f"{name}.deleter"]):
                    self._members[name] = _method(decorators, Callee(statement, resolve))
            case ast.Assign(targets=[ast.Name(id=name)], value=value) | ast.AnnAssign(ast.Name(id=name), _, value):
                if self.member(name).kind != "local":
                    self._members[name] = Member("local" if _is_local(value, resolve) else "field")


def _method(decorators: list[str], function: Callee) -> Member:
    match decorators:
        case []:
            return Member("method", function)
        case ["staticmethod"]:
            return Member("function", function)
        case ["property"]:
            return Member("property", function)
    return Member("opaque")


def _is_local(value: ast.expr | None, resolve: Resolver) -> bool:
    if not isinstance(value, ast.Call):
        return False
    found = resolve(value.func) or ast.unparse(value.func)
    return isinstance(found, str) and found.rpartition(".")[2] == "local" and not found.startswith("threading.")
