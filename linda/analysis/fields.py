"""What is known of each field of a template or a tuple, whether it is written in Python or in the notation."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from linda.analysis.valueflow import library
from linda.analysis.valueflow.expressions import fixed_items, is_type
from linda.analysis.valueflow.flow import Flow
from linda.analysis.valueflow.lookup import decorations, last_name
from linda.analysis.valueflow.scopes import Scope, Step
from linda.analysis.valueflow.values import (
    Constant,
    Container,
    Defined,
    Foreign,
    Instance,
    Typed,
    Value,
    Values,
    Written,
    constant,
    texts,
)
from linda.match.template.form import Form
from linda.match.template.kinds import TYPE_NAMES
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
    return scope.node.name if "dataclass" in decorations(scope) or "NamedTuple" in bases else None


def _shown(value: Constant) -> str:
    return "…" if value.type == "int" and value.value.bit_length() > 10_000 else show(value.value)
