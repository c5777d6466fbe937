"""What the analysis is asked with, and what it answers. A shape is what a field's declared type says of its values."""

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

Kind: TypeAlias = Literal["scalar", "array", "list", "tuple", "dict", "record", "handle", "unknown"]
Classes: TypeAlias = Callable[[str], ast.ClassDef | None]

_SCALARS = {"None", "bool", "int", "float", "str", "bytes", "Decimal", "UUID", "date", "datetime", "timedelta"}
_CONTAINERS: dict[str, Kind] = {"list": "list", "set": "list", "tuple": "tuple", "frozenset": "tuple", "dict": "dict"}


@dataclass(frozen=True, eq=False)
class Shape:
    """Sets count as lists, and frozen sets as tuples. A dict's `items` are its keys and its values.

    A handle is a claim or a subscription: not part of an event, but a way to one.
    """

    kind: Kind
    items: tuple["Shape", ...] = ()
    members: Mapping[str, "Shape"] = field(default_factory=dict)
    ordered: bool = False  # there is one of `items` for each position
    coded: bool = False  # a record in it has methods or properties

    @property
    def mutable(self) -> bool:
        return any(item.mutable for item in self.items) if self.kind == "tuple" else self.kind != "scalar"


IMMUTABLE, ARRAY, UNKNOWN = Shape("scalar"), Shape("array"), Shape("unknown")


class Field(NamedTuple):
    """A field of an event, in order. A `nested` one is a name that is bound inside another field."""

    name: str | None
    shape: Shape = UNKNOWN
    nested: bool = False


def event_shape(fields: Sequence[Field]) -> Shape:
    items = tuple(each.shape for each in fields if not each.nested)
    return Shape("tuple", items, {each.name: each.shape for each in fields if each.name}, True)


def pattern_fields(parts: Mapping[str, Shape]) -> list[Field]:
    """The fields of a pattern's match, given each part's event, or list of them. It also has its events' bindings."""
    bound = [Field(name, shape, nested=True) for part in parts.values() for name, shape in part.members.items()]
    return [*bound, *(Field(name, part) for name, part in parts.items())]


def record_shape(members: Mapping[str, Shape], is_tuple: bool) -> Shape:
    return Shape("record", tuple(members.values()), members, is_tuple)


def container_shape(name: str, items: Sequence[Shape]) -> Shape:
    kind = _CONTAINERS.get(name.lower())
    if kind is None or (kind == "dict" and len(items) not in (0, 2)):
        return UNKNOWN
    return Shape(kind, tuple(items) or (UNKNOWN,) * (2 if kind == "dict" else 1))


def either(shapes: Sequence[Shape]) -> Shape:
    return IMMUTABLE if all(shape is IMMUTABLE for shape in shapes) else UNKNOWN


def shape_of(annotation: ast.expr | str | None, classes: Classes = lambda name: None) -> Shape:
    """The shape of a type as it is written, such as `list[float]`. `classes` finds record classes by name."""
    match annotation:
        case str(text) | ast.Constant(value=str(text)):
            try:
                return shape_of(ast.parse(text, mode="eval").body, classes)
            except (SyntaxError, ValueError, RecursionError):
                return UNKNOWN
        case ast.Constant(value=None):
            return IMMUTABLE
        case ast.BinOp(left, ast.BitOr(), right):
            return either([shape_of(left, classes), shape_of(right, classes)])
        case ast.Subscript(ast.Name(name) | ast.Attribute(attr=name), inside):
            listed = inside.elts if isinstance(inside, ast.Tuple) else [inside]
            items = [shape_of(each, classes) for each in listed if getattr(each, "value", None) is not ...]
            if name in ("Optional", "Union"):
                return either(items)
            return ARRAY if name in ("ndarray", "NDArray") else container_shape(name, items)
        case ast.Name(name) | ast.Attribute(attr=name):
            return _named(name, classes)
    return UNKNOWN


def _named(name: str, classes: Classes) -> Shape:
    if record := classes(name):
        declared = [each for each in record.body if isinstance(each, ast.AnnAssign)]
        # Records inside records stay unknown, so a class that names itself is no trouble.
        members = {ast.unparse(each.target): shape_of(each.annotation) for each in declared}
        return record_shape(members, any(ast.unparse(base).endswith("NamedTuple") for base in record.bases))
    if name in _SCALARS:
        return IMMUTABLE
    return ARRAY if name in ("ndarray", "NDArray") else container_shape(name, ())


Function: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Verdict(NamedTuple):
    sharing: Literal["immutable", "shared", "copied"]
    reason: str


class Callee(NamedTuple):
    """A function whose source is at hand. If it is `bound`, its first parameter is given already."""

    node: Function
    resolve: "Resolver"
    bound: bool = False


Resolver: TypeAlias = Callable[[ast.expr], Callee | str | None]
"""For a called expression: its source, or a dotted name such as "builtins.len", or None if it is unknown."""


class Unproven(Exception):
    """The code may change or leak the event. The message is the reason."""

    def __init__(self, node: ast.AST, deed: str) -> None:
        super().__init__(f"line {getattr(node, 'lineno', 1)} {deed}")
