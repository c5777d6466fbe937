"""Every use of a space in a program: one for each template, in each space and with each label that it may have.

A use holds what is known of each field of its template or tuple, whether that is written in Python or in the notation.
"""

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeGuard

from linda.analysis.valueflow import library
from linda.analysis.valueflow.calls import Site
from linda.analysis.valueflow.expressions import decorations, fixed_items, is_type, last_name
from linda.analysis.valueflow.flow import Flow
from linda.analysis.valueflow.scopes import FUNCTIONS, Scope, Step
from linda.analysis.valueflow.values import (
    ANYWHERE,
    Constant,
    Container,
    Defined,
    Foreign,
    Instance,
    Matched,
    Space,
    Stream,
    Typed,
    Value,
    Values,
    Written,
    constant,
    names,
    texts,
)
from linda.errors import LindaError
from linda.match.join.parts import parse_parts
from linda.match.template.form import Form
from linda.match.template.kinds import TYPE_NAMES
from linda.match.template.notation import parse_template
from linda.match.values.printing import show

_DEEPEST = 8  # of types within types, and of containers that hold formals
_SHORT = frozenset({"int", "float", "str", "bytes", "bool", "list", "tuple", "dict", "set"})


class Field(NamedTuple):
    role: Literal["constant", "parametric", "formal"]
    text: str
    types: frozenset[str] | None = None  # its outermost type is one of these; None if that is not known
    values: frozenset[tuple[str, object]] | None = None  # it is one of these, each with its type
    hint: str = "any"  # its whole type, in the notation
    name: str | None = None  # that it binds; "" if that cannot be told
    nested: bool = False  # it is a container with formals inside


REST = Field("formal", "...")


def formal(name: str | None, hint: str) -> Field:
    choices = frozenset(_outermost(hint))
    typed = "" if hint == "any" else hint if hint in _SHORT and not name else f":{hint}"
    vague = not choices.isdisjoint(("any", "Record"))
    return Field("formal", f"?{name or ''}{typed}", None if vague else choices, None, hint, name)


def actual(values: Values, source: str) -> Field:
    types = {_type_of(each) for each in values}
    known = frozenset(filter(None, types)) if types and None not in types else None
    hint = "|".join(sorted(known)) if known else "any"
    constants = [each for each in values if isinstance(each, Constant) and each.type in library.SCALARS]
    if not constants or len(constants) < len(values):
        return Field("parametric", source, known, None, hint)
    pairs = frozenset((each.type, each.value) for each in constants)
    if len(pairs) == 1 and all(each.fixed for each in constants):
        return Field("constant", _shown(constants[0]), known, pairs, hint)
    return Field("parametric", source, known, pairs, hint)


def of_form(form: Form, params: Mapping[str, Values]) -> list[Field]:
    """A text template's fields. Its parameters are parametric, whatever they are given."""
    names = {path[0]: name for name, path in form.paths.items() if len(path) == 1}
    kinds = {path[0]: kind for path, kind in form.checks if len(path) == 1}
    actuals = {each.path[0]: each for each in form.actuals if len(each.path) == 1}
    fields = []
    for position in range(form.arity):
        if (given := actuals.get(position)) is None:
            hint = kinds[position].text if position in kinds else "any"
            outline = hint.split()[1] if hint.startswith("a ") else None  # "a list of length 2"
            fields.append(formal(names.get(position), outline or hint)._replace(nested=bool(outline)))
        elif given.origin == "literal":
            scalar = type(given.source).__name__ in library.SCALARS or given.source is None
            value = constant(given.source) if scalar else Typed(type(given.source).__name__)
            fields.append(actual(frozenset({value}), "")._replace(role="constant", text=show(given.source)))
        else:
            known = actual(params.get(given.source, frozenset()), "")
            fields.append(known._replace(role="parametric", text=given.source))
    return fields + [REST] * form.open


def source_of(node: ast.AST) -> str:
    try:
        text = ast.unparse(node)
    except (RecursionError, ValueError):
        return "…"
    return text if len(text) <= 60 else text[:59] + "…"


def argument(call: ast.Call, position: int, name: str) -> ast.expr | None:
    named = (each.value for each in call.keywords if each.arg == name)
    return call.args[position] if 0 <= position < len(call.args) else next(named, None)


class Fields:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow

    def of(self, nodes: Sequence[ast.expr], step: Step, depth: int = 0) -> list[Field]:
        """These end in `REST` where the others cannot be told."""
        fields: list[Field] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                pack, *others = self._flow.values(node.value, step) or [Value()]
                items = fixed_items(pack)
                if others or items is None or not isinstance(pack, Container) or depth > _DEEPEST:
                    return [*fields, REST]
                fields += self.of(items, pack.step, depth + 1)
            else:
                fields.append(self._one(node, step))
        return fields

    def hint(self, node: ast.expr | None, step: Step, depth: int = 0) -> str:
        """A type in the notation; `any` if it cannot be told."""
        if node is None or depth > _DEEPEST:
            return "any"
        hints = sorted({self._hint(each, step, depth + 1) for each in self._flow.values(node, step)})
        return "any" if "any" in hints or not hints else "|".join(hints)

    def _one(self, node: ast.expr, step: Step) -> Field:
        values = self._flow.values(node, step)
        if values == {constant(...)}:
            return REST
        if values and all(map(_is_formal, values)):
            names = {self._name(each) for each in values}
            return formal(names.pop() if len(names) == 1 else "", self.hint(node, step))
        field = actual(values, source_of(node))
        if any(self._holds_formal(each, set()) for each in values):
            return field._replace(role="formal", nested=True)
        literal = isinstance(node, ast.Tuple | ast.List | ast.Dict | ast.Set) and not any(
            isinstance(part, ast.Name) for part in ast.walk(node)
        )
        return field._replace(role="constant") if literal else field

    def _holds_formal(self, value: Value, seen: set[Value]) -> bool:
        if not isinstance(value, Container) or value in seen:
            return _is_formal(value)
        seen.add(value)
        return len(seen) < 64 and any(self._holds_formal(item, seen) for item in self._flow.cells.read(value))

    def _name(self, value: Value) -> str | None:
        if isinstance(value, Written) and value.what == "formal" and (node := argument(value.node, 0, "name")):
            found = texts(self._flow.values(node, value.step))
            return found[0] if found and len(found) == 1 else ""
        return None

    def _hint(self, value: Value, step: Step, depth: int) -> str:
        match value:
            case Foreign(name):
                return library.TYPES.get(name, "any")
            case Constant(type="None" | "ellipsis"):
                return "None" if value.value is None else "..."
            case Constant(type="str") if value.value in TYPE_NAMES:
                return str(value.value)
            case Defined(scope):
                return _record_name(scope) or "any"
            case Written("formal", node):
                return self.hint(argument(node, 1, "type"), value.step, depth)
            case Written("union", node):
                return _either([self.hint(side, value.step, depth) for side in (node.left, node.right)])
            case Written("generic", node):
                return self._generic(node, value.step, depth)
        return "any"

    def _generic(self, node: ast.Subscript, step: Step, depth: int) -> str:
        items = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        inner, outer = [self.hint(item, step, depth) for item in items], self.hint(node.value, step, depth)
        if last_name(node.value) in ("Optional", "Union"):
            return _either(inner + ["None"] * (last_name(node.value) == "Optional"))
        if last_name(node.value) == "Annotated":
            return inner[0] if inner else "any"
        return f"{outer}[{','.join(inner) or '()'}]" if outer in _SHORT or outer == "frozenset" else outer


def _either(hints: list[str]) -> str:
    return "any" if "any" in hints or not hints else "|".join(hints)


def _outermost(hint: str) -> Iterator[str]:
    depth, word = 0, ""
    for char in hint + "|":
        depth += (char == "[") - (char == "]")
        if char == "|" and not depth:
            yield word.strip('"')
            word = ""
        elif not depth and char != "]":
            word += char


def _is_formal(value: Value) -> bool:
    named = isinstance(value, Written) and value.what == "formal"
    return named or is_type(value) or (isinstance(value, Foreign) and value.name in library.ANY)


def _type_of(value: Value) -> str | None:
    if isinstance(value, Instance):
        return _record_name(value.cls)
    name = getattr(value, "type", None)
    return name if name in TYPE_NAMES and name != "Record" else None


def _record_name(scope: Scope) -> str | None:
    bases = {last_name(base) for base in getattr(scope.node, "bases", ())}
    decorated = decorations(scope) & {"dataclass", "define", "frozen", "mutable", "s", "attrs"}
    return scope.node.name if decorated or bases & {"NamedTuple", "BaseModel"} else None


def _shown(value: Constant) -> str:
    return "…" if value.type == "int" and value.value.bit_length() > 10_000 else show(value.value)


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
    negated: bool = False  # it is a part with `not`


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
    def place(self) -> tuple[str, int, int, int, int]:
        """Where the call is written. The copies of a function share it, though each has its own `node`."""
        return self.file, self.line, self.node.col_offset, self.node.end_lineno or 0, self.node.end_col_offset or 0

    @property
    def text(self) -> str:
        return f"({', '.join(field.text for field in self.shape.fields)})"


_UNTOLD = Shape((REST,))


class Uses:
    def __init__(self, flow: Flow) -> None:
        self._flow, self._fields = flow, Fields(flow)
        self._matches: dict[ast.Call, list[Shape]] = {}
        self._linda = any(module.script.uses_linda for module in flow.program.modules.values())

    def all(self) -> list[Use]:
        uses = [use for (node, op), site in list(self._flow.sites.items()) for use in self._of_site(node, op, site)]
        uses += [use for node, scope in self._flow.handlers.items() for use in self._of_handler(node, scope)]
        return sorted(uses, key=lambda use: (use.place, use.choice, use.kind))

    def params(self, written: Written) -> dict[str, Values] | None:
        """What `template` or `pattern` is given; None if there may be more."""
        given = {each.arg: self._flow.values(each.value, written.step) for each in written.node.keywords}
        return None if None in given else given

    def option(self, node: ast.Call, step: Step, name: str, position: int = -1) -> Values:
        given = argument(node, position, name)
        return self._flow.values(given, step) - {constant(None)} if given else frozenset()

    def keys(self, node: ast.Call, step: Step, name: str) -> set[str] | None:
        """The keys of an option that is a dict; None if there may be others. Only a display in place is trusted."""
        given = argument(node, -1, name)
        if given is None:
            return None if any(each.arg is None for each in node.keywords) else set()
        if self._flow.values(given, step) == {constant(None)}:
            return set()
        if not isinstance(given, ast.Dict):
            return None
        keys = [texts(self._flow.values(key, step)) if key else None for key in given.keys]
        return None if None in keys else {name for key in keys for name in key or ()}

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
        for option in library.TEMPLATE_OPTIONS:
            for value in self.option(node, step, option):
                for shape in self._whole(value):
                    yield from (
                        Use(option, each, shape, False, node, step, "unlikely") for each in _kinds(shape, spaces)
                    )

    def _certainty(self, node: ast.Call, op: str, step: Step) -> Certainty:
        timed = op == "schedule" and any(each.arg in ("cron", "every") for each in node.keywords)
        if (op in library.EVERYDAY and not timed) or not self._linda:
            return "unlikely"
        labelled = bool(node.args and texts(self._flow.values(node.args[0], step)))
        return "sure" if op not in library.AMBIGUOUS and step.scope.script.uses_linda and labelled else "likely"

    def _groups(self, op: str, given: Sequence[ast.expr] | None, step: Step) -> list[list[Shape]]:
        """The call's templates, each as its alternatives."""
        if not given or (op == "schedule" and isinstance(given[0], ast.Starred)):
            return [[_UNTOLD]]
        given = given[1:] if op in library.MOVES or op == "schedule" else given
        if op in ("out_many", "publish_many"):
            values = self._flow.values(given[0], step)
            cells = ((each.node, "<match>") if isinstance(each, Stream) else each for each in values)
            items = {item for each in cells for item in (self._flow.cells.read(each) or [Value()])}
            return [_ordered([shape for item in items for shape in self._whole(item)])]
        if op in ("in_any", "rd_any"):
            return [_ordered([s for each in self._flow.values(one, step) for s in self._whole(each)]) for one in given]
        values = self._flow.values(given[0], step) if len(given) == 1 else frozenset()
        only = given[0] if len(given) == 1 else None
        unpacked = self._flow.values(only.value, step) if isinstance(only, ast.Starred) else ()
        if unpacked and all(isinstance(each, Matched) for each in unpacked):
            return [_ordered([shape for each in unpacked for shape in self._whole(each)])]
        starred = any(isinstance(each, ast.Starred) for each in given)
        if starred or not any(map(_may_be_whole, values)):
            return [[Shape(tuple(self._fields.of(given, step)) or (REST,))]]
        shapes = _ordered([shape for each in values for shape in self._whole(each)])
        return [[shape for shape in shapes if shape.part == part] for part in dict.fromkeys(s.part for s in shapes)]

    def _whole(self, value: Value) -> list[Shape]:
        """What stands for a whole template or tuple."""
        if isinstance(value, Matched):
            return self._matched(value.node)
        if isinstance(value, Container) and (items := fixed_items(value)):
            return [Shape(tuple(self._fields.of(items, value.step)))]
        if isinstance(value, Written) and value.what in ("template", "pattern") and value.node.args:
            found, params = texts(self._flow.values(value.node.args[0], value.step)), self.params(value)
            if found and params is not None:
                return [shape for text in found for shape in _read(text, params, value)]
        return [_UNTOLD]

    def _matched(self, node: ast.Call) -> list[Shape]:
        """A match, used as a tuple, is its template with a value for each formal."""
        if node not in self._matches:
            self._matches[node] = [_UNTOLD]  # for a template that is its own match
            op = last_name(node)
            site = self._flow.sites.get((node, op))
            shapes = [shape for group in self._groups(op, node.args, site.step) for shape in group] if site else []
            self._matches[node] = _ordered(list(map(_filled, shapes)))
        return self._matches[node]

    def _of_handler(self, node: ast.Call, scope: Scope) -> Iterator[Use]:
        step = self._flow.written[node].step
        spaces = names(self.option(node, step, "space", 0))
        shapes = [] if (patterns := self.option(node, step, "pattern", 2)) else [self._signature(scope, node, step)]
        for value in patterns:
            text = texts(frozenset({value}))
            shapes += _read(text[0], {}, Written("pattern", node, step)) if text else self._whole(value)
        for choice, shape in enumerate(shapes):
            for kind in _kinds(shape, spaces):
                yield Use("on", kind, shape, False, node, step, handlers=self._overrides(scope), choice=choice)

    def _signature(self, method: Scope, node: ast.Call, step: Step) -> Shape:
        """A handler's template. An argument that is named after an aggregate is no field of it."""
        given, name = method.node.args, method.node.name
        label = Field("constant", show(name), frozenset({"str"}), frozenset({("str", name)}), "str")
        if (aggregates := self.keys(node, step, "aggregate")) is None:
            return Shape((label, REST))
        taken = [
            each for each in [*given.posonlyargs, *given.args, *given.kwonlyargs][1:] if each.arg not in aggregates
        ]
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
    return [Shape(tuple(of_form(form, params)), part.space, written, part.name, part.negated) for part, form in forms]


def _filled(template: Shape) -> Shape:
    def value(each: Field) -> Field:
        plain = each == REST or each.role != "formal"
        return each if plain else Field("parametric", each.name or each.hint, each.types, None, each.hint)

    return _UNTOLD if template.part else Shape(tuple(map(value, template.fields)))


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
