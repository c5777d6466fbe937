"""Splitting a sink's guard. Each conjunct, and each link of a chained comparison, goes to one of three places.

- The *server*, if it is in the guard language and reads no `local` field.
- The *private* guard, if it is in the language and reads one. The client judges that by the server's own rules.
- The *rest*, which is Python, and which the client calls.

In the first two, each largest expression that reads nothing of the event becomes a *parameter*, which the client
computes. One that is a whole conjunct is a *switch*: only its truth is sent. The two guards together accept exactly
what the conjuncts would with the fields' values written in.

A guard is inlined first: the sink's methods and properties are written out, and its fields stay references.
"""

import ast
import copy
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from itertools import pairwise
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias, TypeVar

from linda.errors import InvalidGuard
from linda.match.guard import tree
from linda.match.guard.functions import METHODS
from linda.match.guard.introspection import METHOD, Reference, Undefined
from linda.match.guard.lambdas import F, Inliner, Scope, Term, World, untranslatable

SINK = Reference(-1, "self")


class Member(NamedTuple):
    """What a class says about a name. An `opaque` one computes its value in a way that cannot be followed."""

    kind: Literal["field", "local", "method", "function", "property", "opaque"]
    function: Any = None


class SinkWorld(World[F], Protocol[F]):
    def member(self, name: str) -> Member: ...


def field_of(reference: Reference) -> str | None:
    """None for a free variable."""
    return reference.attributes[0] if reference.owner == SINK.owner else None


class SinkInliner(Inliner[F]):
    def __init__(self, world: SinkWorld[F], when: F, formals: Collection[str]) -> None:
        super().__init__(world, when, formals)
        self._member = world.member
        known = {*formals, *tree.CONTEXT}
        self.sink = self.arguments.pop(0) if self.arguments and self.arguments[0] not in known else None
        """What the guard calls the sink, if it takes one."""
        for name in self.arguments:
            if name not in known:
                raise InvalidGuard(f"unknown name `{name}`: the event has {', '.join(formals) or 'no fields'}")

    def _term(self, node: ast.expr, scope: Scope) -> Term:
        match node:
            case ast.Name(id=name) if scope.owner == 0 and name == self.sink and name not in scope.names:
                return SINK
            case ast.Attribute(value=ast.Name() as base, attr=name) if self._is_sink(base, scope):
                member = self._member(name)
                if member.kind == "property":
                    return self._inlined(member.function, ast.Call(node, [base], []), scope)
                if member.kind not in ("field", "local"):
                    raise untranslatable(node, "it is not a field")
            case ast.Call(func=ast.Attribute(value=ast.Name() as base, attr=name)) if self._is_sink(base, scope):
                member = self._member(name)
                if member.kind not in ("method", "function"):
                    raise untranslatable(node, "it is not a method")
                arguments = [base, *node.args] if member.kind == "method" else node.args
                return self._inlined(member.function, ast.Call(node.func, arguments, node.keywords), scope)
        return super()._term(node, scope)

    def _is_sink(self, name: ast.Name, scope: Scope) -> bool:
        return self._term(name, scope) == SINK

    def _value(self, term: Term) -> ast.expr:
        if term == SINK:
            raise InvalidGuard("a sink is not a value")
        return super()._value(term)

    def _callee(self, reference: Reference, written: ast.expr) -> tuple[Hashable, F]:
        if reference.owner != SINK.owner:
            return super()._callee(reference, written)
        of_text = len(reference.attributes) > 1 and reference.attributes[-1] in METHODS
        return METHOD if of_text else None, self.owners[0]


Role: TypeAlias = Literal["value", "boxed", "switch"]
"""A parameter that cannot be computed is sent as None, which is unknown to `<` and `+` but not to `!=`. There it is
*boxed*: sent as `(value,)`, or as `()`, and read as `parameter[0]`."""

Node = TypeVar("Node", bound=ast.AST)

_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


class Parameter(NamedTuple):
    name: str
    role: Role
    formula: str  # in the guard language, over `inputs`
    inputs: Mapping[str, Reference]
    shown: str  # as the user would write it


class Guard(NamedTuple):
    text: str | None
    parameters: list[Parameter]


class Split(NamedTuple):
    server: Guard
    private: Guard
    rest: list[ast.expr]
    local: list[str]
    """The private guard's conjuncts and the rest, as the user would write them."""
    fields: frozenset[str]
    sink: str | None
    """What the rest calls the sink."""
    owners: list[Any]
    """The functions in which free variables are to be read."""


def split(world: SinkWorld[F], when: F, formals: Collection[str], translate: bool = True) -> Split:
    """Without `translate`, the whole guard is the rest."""
    inliner, body = SinkInliner(world, when, formals), world.body(when)
    translated, rest = _translate(inliner, body) if translate else ([], [body])
    references = {name: reference for reference, name in inliner.parameters.items()}

    def fields_in(part: ast.expr) -> set[str]:
        return {field for name in _names(part) & references.keys() if (field := field_of(references[name]))}

    public: list[ast.expr] = []
    private: list[ast.expr] = []
    for part in translated:
        (private if any(world.member(field).kind == "local" for field in fields_in(part)) else public).append(part)
    local = [_shown(part, references) for part in private] + [ast.unparse(part) for part in rest]
    for part, shown in zip(private + rest, local, strict=True):
        if history := _names(part) & {"prev", "last"} & {*inliner.arguments}:
            raise InvalidGuard(f"`{shown}` must run in the client, and only the server knows `{min(history)}`")
    named = {name for part in rest for name in _members_read(part, inliner.sink)}
    fields = {name for name in named if world.member(name).kind in ("field", "local")}.union(
        *map(fields_in, translated)
    )
    server, own = (_Hoisting(references, inliner.fresh).guard(parts) for parts in (public, private))
    return Split(server, own, rest, local, frozenset(fields), inliner.sink, inliner.owners)


def check_placement(guard: Split, options: Collection[str | None]) -> None:
    """Refuse a guard that cannot go with the options of `@on`, given by their names.

    The server would spend events on a handler that then turns them down. And a group has one guard, so one member's
    field would choose the events of all.
    """
    for option, shown in ("group", "group="), ("queue", "queue="), ("pattern", "a pattern"):
        if guard.local and option in options:
            raise InvalidGuard(
                f"`{guard.local[0]}` must run in the client, so it cannot go with {shown}: test it in the handler"
            )
    if guard.fields and "group" in options:
        raise InvalidGuard(
            f"the members of a group share one guard, so it cannot read this sink's field {min(guard.fields)}: "
            "use a constant of the module, test the field in the handler, or give each sink its own durable="
        )


def _translate(inliner: SinkInliner[F], body: ast.expr) -> tuple[list[ast.expr], list[ast.expr]]:
    translated: list[ast.expr] = []
    rest: list[ast.expr] = []
    for part in _conjuncts(body):
        try:
            translated += _conjuncts(inliner.inlined(part))
        except Undefined:
            raise
        except InvalidGuard:
            rest.append(part)
    return translated, rest


def _conjuncts(node: ast.expr) -> Iterator[ast.expr]:
    match node:
        case ast.BoolOp(op=ast.And()):
            for value in node.values:
                yield from _conjuncts(value)
        case ast.Compare(ops=[_, _, *_]):
            for op, (left, right) in zip(node.ops, pairwise((node.left, *node.comparators)), strict=True):
                yield ast.copy_location(ast.Compare(left, [op], [right]), node)
        case _:
            yield node


class _Hoisting:
    def __init__(self, references: Mapping[str, Reference], fresh: Callable[[str], str]) -> None:
        self._references, self._fresh = references, fresh
        self._parameters: dict[tuple[str, Role], Parameter] = {}

    def guard(self, conjuncts: list[ast.expr]) -> Guard:
        parts = [self._hoisted(part, "switch") for part in conjuncts]
        whole = ast.BoolOp(ast.And(), parts) if len(parts) != 1 else parts[0]
        return Guard(ast.unparse(whole) if parts else None, list(self._parameters.values()))

    def _hoisted(self, node: ast.expr, role: Role) -> ast.expr:
        free = _free(node)
        if free and free <= self._references.keys() and _is_value(node):
            return self._parameter(node, "value" if role == "boxed" and isinstance(node, ast.Name) else role)
        inner: Role = "value" if _none_is_unknown_in(node) else "boxed"
        return _mapped(node, lambda part: self._hoisted(part, inner))

    def _parameter(self, node: ast.expr, role: Role) -> ast.expr:
        formula = ast.unparse(node)
        if (formula, role) not in self._parameters:
            inputs = {name: self._references[name] for name in sorted(_free(node))}
            bare = isinstance(node, ast.Name) and role == "value"
            name = formula if bare else self._fresh("_switch" if role == "switch" else "_value")
            self._parameters[formula, role] = Parameter(name, role, formula, inputs, _shown(node, self._references))
        read = ast.Name(self._parameters[formula, role].name)
        return ast.Subscript(read, ast.Constant(0)) if role == "boxed" else read


def _is_value(node: ast.expr) -> bool:
    match node:
        case ast.GeneratorExp() | ast.ListComp() | ast.Call(func=ast.Name(id="range")):
            return False
    return True


def _none_is_unknown_in(node: ast.expr) -> bool:
    if isinstance(node, ast.Compare):
        return all(isinstance(op, _ORDERINGS) for op in node.ops)
    return isinstance(node, ast.BinOp | ast.UnaryOp | ast.BoolOp)


def _free(node: ast.expr) -> set[str]:
    """The variables that it reads from outside, `now` among them. Inlining gave each loop variable its own name."""
    inside = list(ast.walk(node))
    called = {id(each.func) for each in inside if isinstance(each, ast.Call)}
    bound = {ast.unparse(each.target) for each in inside if isinstance(each, ast.comprehension)}
    names = (each for each in inside if isinstance(each, ast.Name))
    return {name.id for name in names if id(name) not in called or name.id == "now"} - bound


def _names(node: ast.expr) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _members_read(node: ast.expr, sink: str | None) -> Iterator[str]:
    called = {id(each.func) for each in ast.walk(node) if isinstance(each, ast.Call)}
    for each in ast.walk(node):
        match each:
            case ast.Attribute(value=ast.Name(id=name)) if name == sink and id(each) not in called:
                yield each.attr


def _shown(node: ast.expr, references: Mapping[str, Reference]) -> str:
    def spelled(part: ast.expr) -> ast.expr:
        if isinstance(part, ast.Name):
            return ast.Name(str(references.get(part.id, part.id)))
        return _mapped(part, spelled)

    return ast.unparse(spelled(node))


def _mapped(node: Node, change: Callable[[ast.expr], ast.expr]) -> Node:
    """A copy in which each operand has been changed. What a call calls is no operand, but a method's receiver is."""

    def convert(part: Any) -> Any:
        if isinstance(part, ast.keyword | ast.comprehension) or part is getattr(node, "func", node):
            return _mapped(part, change)
        return change(part) if isinstance(part, ast.expr) else part

    rebuilt = copy.copy(node)
    for field, part in ast.iter_fields(node):
        setattr(rebuilt, field, [convert(item) for item in part] if isinstance(part, list) else convert(part))
    return rebuilt
