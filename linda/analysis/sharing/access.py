"""Reading from values: attributes, subscripts, unpacking and operators."""

import ast

from linda.analysis.sharing import library
from linda.analysis.sharing.heap import (
    FOREIGN,
    INERT,
    Atom,
    Box,
    Heap,
    Plain,
    Value,
    contents,
    members,
    part,
    positions,
    union,
    views,
    without_arrays,
)
from linda.analysis.sharing.shapes import Shape
from linda.analysis.sharing.terms import Unproven

_MERGING = ast.Add, ast.BitOr, ast.BitAnd, ast.BitXor, ast.Sub


def attribute(heap: Heap, site: ast.AST, atom: Atom, name: str) -> Value:
    itself = frozenset([atom])
    if atom is Plain.FOREIGN:
        return FOREIGN
    if isinstance(atom, Box):
        return itself | contents(itself)
    if atom is Plain.INERT or atom.kind == "array":
        if name in library.VIEW_ATTRIBUTES:
            return itself
        if name in library.SCALAR_ATTRIBUTES:
            return INERT
        if name == "shape":
            return heap.box(site, INERT)
        if atom is Plain.INERT or name == "dtype":
            return FOREIGN
    elif name in atom.members:
        return part(atom.members[name])
    elif atom.kind == "unknown":
        return itself
    elif (atom.kind == "handle" and not atom.items) or (atom.kind == "tuple" and name == "meta"):
        return FOREIGN
    raise Unproven(site, f"uses .{name}, which is no field")


def subscript(heap: Heap, site: ast.Subscript, atom: Atom, index: Value) -> Value:
    itself = frozenset([atom])
    if atom is Plain.FOREIGN:
        heap.escape(site, index, "uses it as a key of an unknown object")
        return FOREIGN
    if isinstance(atom, Shape) and atom.kind == "dict":
        return part(atom.items[1])
    key = _constant(site.slice)
    if isinstance(atom, Shape) and isinstance(key, str) and key in atom.members:
        return part(atom.members[key])
    if isinstance(key, int) and -len(items := positions(atom)) <= key < len(items):
        return items[key] if key >= 0 else union(items)  # a template may be open at its end
    inside = contents(itself) | (part(*atom.members.values()) if isinstance(atom, Shape) else frozenset())
    if key is not None or atom is Plain.INERT:
        return inside
    if isinstance(atom, Shape) and atom.kind == "array":
        return views(itself)
    piece = views(itself) | heap.box(site, inside)
    if isinstance(site.slice, ast.Slice):
        return piece
    return inside if index <= INERT else inside | piece  # the index may be a slice


def unpacked(value: Value, targets: list[ast.expr]) -> list[Value]:
    exact = not any(isinstance(target, ast.Starred) for target in targets)
    rows = [
        items
        if exact and len(items := positions(atom)) == len(targets)
        else [members(frozenset([atom]))] * len(targets)
        for atom in value
    ]
    return [union(row[place] for row in rows) for place in range(len(targets))]


def operate(heap: Heap, site: ast.AST, operator: ast.operator, left: Value, right: Value) -> Value:
    """Containers merge with containers and repeat by numbers. All else gives a new number, text or array."""
    result = INERT | heap.meet(site, left, right)
    first, second = (without_arrays(operand) - INERT - FOREIGN for operand in (left, right))
    merges = isinstance(operator, _MERGING) and first and second
    if merges or (isinstance(operator, ast.Mult) and (first or second)):
        return result | heap.box(site, contents(first | second))
    return result


def _constant(index: ast.expr) -> int | str | None:
    match index:
        case ast.Constant(key) if type(key) is int or type(key) is str:
            return key
        case ast.UnaryOp(ast.USub(), ast.Constant(key)) if type(key) is int:
            return -key
    return None
