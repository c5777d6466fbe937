"""Operations on abstract values: attributes, subscripts, unpacking, operators, and the calls that `library` lists."""

import ast
from collections.abc import Callable
from dataclasses import dataclass

from linda.analysis.sharing import library
from linda.analysis.sharing.heap import (
    FOREIGN,
    INERT,
    NOTHING,
    Atom,
    Box,
    Heap,
    Plain,
    Value,
    contents,
    members,
    part,
    positions,
    strange,
    tainted,
    union,
    views,
    without_arrays,
)
from linda.analysis.sharing.terms import Shape, Unproven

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


@dataclass
class Call:
    heap: Heap
    site: ast.AST
    name: str
    args: list[Value]
    keywords: dict[str, Value]
    spread: bool = False  # it has `*` or `**`, so any argument may land anywhere
    apply: Callable[[int | str, list[Value]], Value] = lambda place, args: FOREIGN
    """Calls the function that is given at this position, or under this keyword."""

    @property
    def given(self) -> Value:
        return union([*self.args, *self.keywords.values()])

    def unknown(self, receiver: Value = NOTHING) -> Value:
        self.heap.escape(self.site, self.given | receiver, f"passes it to {self.name}")
        return FOREIGN

    def function(self, name: str) -> Value:
        result = self._function(name)
        return self.heap.hold(result, self.given) if name in library.LAZY else result

    def _function(self, name: str) -> Value:
        if name in library.READERS and not self.keywords.keys() & {"default", "cls", "**"}:
            return INERT
        if name in library.OUTLETS:
            self.heap.escape(self.site, union(self.keywords.values()), f"passes it to {self.name} by keyword")
            return FOREIGN
        if self.spread:
            return self.unknown()
        if name in library.NUMPY:
            reduces, aliases = name in library.REDUCTIONS, name in library.VIEWS
            return self._numpy(self.args, library.NUMPY[name], reduces, aliases)
        if name in library.ARITHMETIC:
            return INERT | self.heap.meet(self.site, *self.args, *self.keywords.values())
        if name in library.DEEP_COPIERS and len(self.args) == 1 and not self.keywords:
            self._require_builtin(self.given)
            return FOREIGN
        if name in library.COPIERS and not (name == "builtins.iter" and len(self.args) > 1):
            return self._box(members(self.given))
        if name in library.CHOOSERS and self.args:
            choices = members(self.args[0]) if len(self.args) == 1 else union(self.args)
            return self._ordered(choices) | self.keywords.get("default", NOTHING)
        return self._builtin(name)

    def method(self, atom: Atom, name: str) -> Value:
        itself = frozenset([atom])
        if atom is Plain.INERT and name in library.SCALAR_METHODS:
            return INERT
        if isinstance(atom, Shape) and atom.kind == "handle":
            if not atom.items or name in ("close", "update"):
                return self.unknown()
            return contents(itself) if name in ("next", "pop") else self.unknown(itself)
        if isinstance(atom, Shape) and (atom.kind == "record" or name in atom.members):
            raise Unproven(self.site, f"calls {name}")
        if atom is Plain.FOREIGN or self.spread:
            return self.unknown(itself)
        if name in library.ARRAY_METHODS:
            reduces, aliases = name in library.ARRAY_REDUCTIONS, name in library.ARRAY_VIEWS
            return self._numpy([itself, *self.args], library.ARRAY_METHODS[name] + 1, reduces, aliases, method=True)
        if (result := self._reading(itself, name)) is not None:
            return self.heap.hold(result, itself) if name in library.DICT_VIEWS else result
        if isinstance(atom, Shape):
            if atom.kind == "unknown" and name in library.SCALAR_METHODS:
                return INERT
            raise Unproven(self.site, f"calls {name}")
        return self._changing(itself, name) if isinstance(atom, Box) else self.unknown()

    def _builtin(self, name: str) -> Value:
        match name.removeprefix("builtins."), self.args:
            case "sum", [items, *rest]:
                start = union([*rest, *self.keywords.values()])
                foreign = self.heap.meet(self.site, start, members(items), members(items))
                return (
                    INERT
                    | foreign
                    | start
                    | (self._box(contents(start | members(items))) if start - INERT else NOTHING)
                )
            case "sorted", [items]:
                return self._box(self._ordered(members(items)))
            case "next", [items, *default]:
                return union([members(items), *default])
            case "enumerate", [items, *_]:
                return self._box(self.heap.box(self.site, INERT, members(items), role="row"))
            case "zip", [_, *_]:
                return self._box(self.heap.box(self.site, *map(members, self.args), role="row"))
            case "map", [_, *columns]:
                return self._box(self.apply(0, list(map(members, columns))))
            case "filter", [test, items]:
                if test != INERT:
                    self.apply(0, [members(items)])
                return self._box(members(items))
            case "dict", _:
                return self._box(self._entries())
            case "copy.copy", [original]:
                self._require_builtin(original)
                return self._box(contents(without_arrays(original))) | (original & FOREIGN)
        return self.unknown()

    def _reading(self, receiver: Value, name: str) -> Value | None:
        (atom,) = receiver
        inside = contents(receiver)
        values = part(atom.items[1]) if isinstance(atom, Shape) and atom.kind == "dict" else inside
        if name in library.SEARCHES:
            self.heap.compare(self.site, inside, self.given)
            return INERT
        if name in library.SET_ALGEBRA:
            self.heap.compare(self.site, inside, members(self.given))
            return self._box(inside | members(self.given))
        match name:
            case "get":
                return union([values, INERT, *self.args[1:]])
            case "keys":
                return self._box(members(receiver), name)
            case "values":
                return self._box(values, name)
            case "items":
                return self._box(self.heap.box(self.site, members(receiver), values, role="row"), name)
            case "copy":
                return INERT if without_arrays(receiver) == INERT else self._box(inside)
        return None

    def _changing(self, box: Value, name: str) -> Value:
        if name in library.ADDERS or name == "fill":
            self.heap.store(self.site, box, self.given, "")
        elif name in library.EXTENDERS:
            self.heap.store(self.site, box, self._entries() if name == "update" else members(self.given), "")
        elif name == "sort":
            self._ordered(contents(box))
        elif name in ("remove", "discard"):
            self.heap.compare(self.site, contents(box), self.given)
        elif name not in library.REMOVERS:
            return self.unknown(box)
        return union([INERT, contents(box), *self.args[1:]])

    def _numpy(self, args: list[Value], most: int, reduces: bool, aliases: bool, method: bool = False) -> Value:
        out = self.keywords.get("out", NOTHING)
        targets = out | contents(out)  # it may be a tuple of arrays
        self.heap.store(self.site, targets, NOTHING, f"writes to it with {self.name}(out=)")
        if len(args) > most or not self.keywords.keys() <= library.NUMPY_OPTIONS:
            return self.unknown(union(args))
        operands = args[:1] if method and self.name.endswith("astype") else args
        foreign = self.heap.meet(self.site, *operands, out)
        objects = _objects(union(operands))
        if strange(union(operands)):
            self.heap.escape(self.site, objects, f"passes it to {self.name}")
        self.heap.store(self.site, out, objects, "")
        result = foreign | out | (views(union(args)) if aliases or "copy" in self.keywords else NOTHING)
        if reduces and not objects:
            return result | INERT
        array = self._box(INERT | objects | foreign)
        self.heap.store(self.site, array, array, "")  # its rows are views of it
        return result | array | objects

    def _ordered(self, items: Value) -> Value:
        keys = self.apply("key", [items]) if "key" in self.keywords else items
        self.heap.compare(self.site, keys, keys)
        return items

    def _entries(self) -> Value:
        """What `dict` and `update` take from mappings, lists of pairs and keywords."""
        given = union(self.args)
        pairs = frozenset(atom for atom in given if not (isinstance(atom, Shape) and atom.kind == "dict"))
        return union([INERT, contents(given), contents(contents(pairs)), *self.keywords.values()])

    def _require_builtin(self, value: Value) -> None:
        if any(isinstance(atom, Shape) and atom.coded for atom in value):
            raise Unproven(self.site, f"passes a record that has code of its own to {self.name}")

    def _box(self, items: Value, role: str = "") -> Value:
        return self.heap.box(self.site, items, role=role)


def _objects(value: Value) -> Value:
    """What an array of dtype `object` that is made from `value` might hold of the event, at any depth."""
    found, fresh = NOTHING, contents(without_arrays(value))
    while fresh:
        found |= fresh
        fresh = contents(without_arrays(fresh)) - found
    return frozenset(atom for atom in found if tainted(frozenset([atom])))
