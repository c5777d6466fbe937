"""Every use of a space in a program: one for each template, in each space and with each label that it may have."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeGuard

from linda.analysis.fields import REST, Field, Fields, argument, formal, of_form
from linda.analysis.valueflow import library
from linda.analysis.valueflow.calls import Site
from linda.analysis.valueflow.expressions import fixed_items
from linda.analysis.valueflow.flow import Flow
from linda.analysis.valueflow.scopes import FUNCTIONS, Scope, Step
from linda.analysis.valueflow.values import (
    ANYWHERE,
    Container,
    Defined,
    Instance,
    Space,
    Value,
    Values,
    Written,
    constant,
    names,
    texts,
)
from linda.errors import LindaError
from linda.match.join.parts import parse_parts
from linda.match.template.notation import parse_template
from linda.match.values.printing import show

Certainty = Literal["sure", "likely", "unlikely"]
"""That a call is Linda's. A likely one is listed but never blamed, and an unlikely one only silences findings."""


class Kind(NamedTuple):
    space: str
    label: str

    def __str__(self) -> str:
        return f"{self.space}/{self.label}"


class Shape(NamedTuple):
    """One template or tuple, as far as it is known."""

    fields: tuple[Field, ...]
    space: str | None = None  # of a pattern's part that names its own
    written: Written | None = None  # the call of `template` or `pattern` that gave it
    part: str | None = None  # its name in a pattern


@dataclass(eq=False)
class Use:
    op: str
    kind: Kind
    shape: Shape
    produces: bool
    node: ast.Call
    step: Step
    certainty: Certainty = "sure"
    transactions: frozenset[ast.AST] = frozenset()
    handlers: Sequence[Defined] = ()  # what runs for each event
    choice: int = 0  # uses of one call that share this are alternatives, of which some may never happen

    @property
    def fields(self) -> tuple[Field, ...]:
        return self.shape.fields[:-1] if self.open else self.shape.fields

    @property
    def open(self) -> bool:
        return self.shape.fields[-1:] == (REST,)

    @property
    def file(self) -> str:
        return self.step.scope.script.name

    @property
    def line(self) -> int:
        return self.node.lineno

    @property
    def text(self) -> str:
        return f"({', '.join(field.text for field in self.shape.fields)})"


_UNTOLD = Shape((REST,))


class Uses:
    def __init__(self, flow: Flow) -> None:
        self._flow, self._fields = flow, Fields(flow)
        self._linda = any(module.script.uses_linda for module in flow.program.modules.values())

    def all(self) -> list[Use]:
        uses = [use for (node, op), site in list(self._flow.sites.items()) for use in self._of_site(node, op, site)]
        uses += [use for node, scope in self._flow.handlers.items() for use in self._of_handler(node, scope)]
        return sorted(uses, key=lambda use: (use.file, use.line, use.node.col_offset, use.choice, use.kind))

    def params(self, written: Written) -> dict[str, Values] | None:
        """What `template` or `pattern` is given; None if there may be more."""
        given = {each.arg: self._flow.values(each.value, written.step) for each in written.node.keywords}
        return None if None in given else given

    def option(self, node: ast.Call, step: Step, name: str, position: int = -1) -> Values:
        given = argument(node, position, name)
        return self._flow.values(given, step) - {constant(None)} if given else frozenset()

    def _of_site(self, node: ast.Call, op: str, site: Site) -> Iterator[Use]:
        step, found = site.step, [each for each in site.receivers if isinstance(each, Space)]
        spaces = sorted({each.name for each in found} | ({ANYWHERE} if len(found) < len(site.receivers) else set()))
        within = frozenset(each.transaction for each in found if each.transaction)
        within |= {node} if op in library.HOLDS else set()
        callbacks = [each for each in self.option(node, step, "callback") if _is_function(each)]
        certainty = "sure" if found else self._certainty(node, op, step)
        produces = op in library.STORES | library.PUBLISHES
        given = node.args[site.skip :] if site.skip is not None else None
        for choice, shapes in enumerate(self._groups(op, given, step)):
            for shape in shapes:
                for kind in _kinds(shape, spaces):
                    yield Use(op, kind, shape, produces, node, step, certainty, within, callbacks, choice)
                if op in library.MOVES and given:
                    for kind in _kinds(shape, names(self._flow.values(given[0], step))):
                        yield Use(op, kind, shape, True, node, step, certainty, within, (), -1)
        for option in ("replace", "unless"):
            for value in self.option(node, step, option):
                for shape in self._whole(value):
                    yield from (
                        Use(option, each, shape, False, node, step, "unlikely") for each in _kinds(shape, spaces)
                    )

    def _certainty(self, node: ast.Call, op: str, step: Step) -> Certainty:
        if op in library.EVERYDAY or not self._linda:
            return "unlikely"
        labelled = bool(node.args and texts(self._flow.values(node.args[0], step)))
        return "sure" if op not in library.AMBIGUOUS and step.scope.script.uses_linda and labelled else "likely"

    def _groups(self, op: str, given: Sequence[ast.expr] | None, step: Step) -> list[list[Shape]]:
        """The call's templates, each as its alternatives."""
        if not given:
            return [[_UNTOLD]]
        given = given[1:] if op in library.MOVES else given
        if op in ("out_many", "publish_many"):
            values = self._flow.values(given[0], step)
            items = {item for each in values for item in (self._flow.cells.read(each) or [Value()])}
            return [_ordered([shape for item in items for shape in self._whole(item)])]
        if op in ("in_any", "rd_any"):
            return [_ordered([s for each in self._flow.values(one, step) for s in self._whole(each)]) for one in given]
        values = self._flow.values(given[0], step) if len(given) == 1 else frozenset()
        starred = any(isinstance(each, ast.Starred) for each in given)
        if starred or not any(map(_may_be_whole, values)):
            return [[Shape(tuple(self._fields.of(given, step)) or (REST,))]]
        shapes = _ordered([shape for each in values for shape in self._whole(each)])
        return [[shape for shape in shapes if shape.part == part] for part in dict.fromkeys(s.part for s in shapes)]

    def _whole(self, value: Value) -> list[Shape]:
        """What stands for a whole template or tuple."""
        if isinstance(value, Container) and (items := fixed_items(value)):
            return [Shape(tuple(self._fields.of(items, value.step)))]
        if isinstance(value, Written) and value.what in ("template", "pattern") and value.node.args:
            found, params = texts(self._flow.values(value.node.args[0], value.step)), self.params(value)
            if found and params is not None:
                return [shape for text in found for shape in _read(text, params, value)]
        return [_UNTOLD]

    def _of_handler(self, node: ast.Call, scope: Scope) -> Iterator[Use]:
        step = self._flow.written[node].step
        spaces = names(self.option(node, step, "space", 0))
        shapes = [] if (patterns := self.option(node, step, "pattern", 2)) else [self._signature(scope, step)]
        for value in patterns:
            text = texts(frozenset({value}))
            shapes += _read(text[0], {}, Written("pattern", node, step)) if text else self._whole(value)
        for choice, shape in enumerate(shapes):
            for kind in _kinds(shape, spaces):
                yield Use("on", kind, shape, False, node, step, handlers=self._overrides(scope), choice=choice)

    def _signature(self, method: Scope, step: Step) -> Shape:
        given, name = method.node.args, method.node.name
        label = Field("constant", show(name), frozenset({"str"}), frozenset({("str", name)}), "str")
        taken = [*given.posonlyargs, *given.args, *given.kwonlyargs][1:]
        formals = [formal(each.arg, self._fields.hint(each.annotation, step)) for each in taken]
        return Shape((label, *formals, *[REST] * bool(given.vararg)))

    def _overrides(self, method: Scope) -> list[Defined]:
        found = {method: None}
        for each in self._flow.cells.read((method.parent, "<instances>")):
            if isinstance(each, Instance):
                members = self._flow.member(self._flow.ancestry(each.cls), method.node.name) or ()
                found |= {member.scope: None for member in members if _is_function(member)}
        return [Defined(scope, True) for scope in sorted(found, key=lambda scope: scope.node.lineno)]


def _read(text: str, params: dict[str, Values], written: Written) -> list[Shape]:
    try:
        if written.what == "template":
            return [Shape(tuple(of_form(parse_template(text, params), params)), None, written)]
        forms = [(part, parse_template(part.text, params)) for part in parse_parts(text, params)]
    except LindaError:
        return [_UNTOLD]
    return [Shape(tuple(of_form(form, params)), part.space, written, part.name) for part, form in forms]


def _kinds(shape: Shape, spaces: list[str]) -> Iterator[Kind]:
    values = shape.fields[0].values or {("", None)}
    labels = sorted({str(value) if type_ == "str" else ANYWHERE for type_, value in values})
    return (Kind(space, label) for space in ([shape.space] if shape.space else spaces) for label in labels)


def _ordered(shapes: list[Shape]) -> list[Shape]:
    return sorted(dict.fromkeys(shapes), key=lambda shape: [field.text for field in shape.fields]) or [_UNTOLD]


def _is_function(value: Value) -> TypeGuard[Defined]:
    return isinstance(value, Defined) and isinstance(value.scope.node, FUNCTIONS)


def _may_be_whole(value: Value) -> bool:
    if isinstance(value, Written):
        return value.what in ("template", "pattern")
    return getattr(value, "type", "tuple") == "tuple" and not isinstance(value, Instance | Defined)
