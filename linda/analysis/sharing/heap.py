"""Abstract values, which are everything that an expression might be, and the variables that hold them."""

import ast
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from enum import Enum
from typing import TypeAlias

from linda.analysis.sharing.terms import ARRAY, UNKNOWN, Resolver, Shape, Unproven

_WIDEST = 64  # atoms in a cell; the bound keeps each step's cost constant
TANGLED = "is too tangled to follow"


class Plain(Enum):
    INERT = 0
    FOREIGN = 1


class Cell:
    def __init__(self) -> None:
        self.value: Value = frozenset()


class Box:
    def __init__(self, size: int) -> None:
        self.slots = [Cell() for _ in range(size)]  # several only for a tuple
        self.tainted = False  # it reaches a mutable part of the event
        self.strange = False  # it reaches something foreign
        self.escaped = False  # unknown code can reach it


Atom: TypeAlias = Plain | Shape | Box
Value: TypeAlias = frozenset[Atom]

NOTHING: Value = frozenset()
INERT: Value = frozenset([Plain.INERT])
FOREIGN: Value = frozenset([Plain.FOREIGN])


def union(values: Iterable[Value]) -> Value:
    return NOTHING.union(*values)


def part(*shapes: Shape) -> Value:
    return frozenset(Plain.INERT if shape.kind == "scalar" else shape for shape in shapes)


def tainted(value: Value) -> bool:
    return any(atom.mutable if isinstance(atom, Shape) else isinstance(atom, Box) and atom.tainted for atom in value)


def strange(value: Value) -> bool:
    return any(atom.strange if isinstance(atom, Box) else atom is Plain.FOREIGN for atom in value)


def contents(value: Value) -> Value:
    """What a shallow copy would hold."""
    return union(map(_contents, value))


def members(value: Value) -> Value:
    """What a loop would get."""
    return union(part(atom.items[0]) if _is(atom, "dict") else _contents(atom) for atom in value)  # type: ignore[union-attr]


def views(value: Value) -> Value:
    """What may be an array, and so may share its memory with what is made of it, in any number of dimensions."""
    sharing = (atom for atom in value if isinstance(atom, Box) or _is(atom, "array", "unknown"))
    return frozenset(ARRAY if _is(atom, "array") else atom for atom in sharing)


def without_arrays(value: Value) -> Value:
    """Copying an array copies all of it."""
    return frozenset(Plain.INERT if _is(atom, "array") else atom for atom in value)


def positions(atom: Atom) -> list[Value]:
    """The items of a tuple of known length."""
    if isinstance(atom, Box) and len(atom.slots) > 1:
        return [slot.value for slot in atom.slots]
    return list(map(part, atom.items)) if isinstance(atom, Shape) and atom.ordered else []


def _is(atom: Atom, *kinds: str) -> bool:
    return isinstance(atom, Shape) and atom.kind in kinds


def _contents(atom: Atom) -> Value:
    if isinstance(atom, Box):
        return union(slot.value for slot in atom.slots)
    if isinstance(atom, Shape) and (atom.items or atom.ordered):
        return part(*atom.items)
    return frozenset([atom])


class Heap:
    def __init__(self) -> None:
        self.changed = False
        self._boxes: dict[Hashable, Box] = {}

    def grow(self, site: ast.AST, cell: Cell, value: Value) -> None:
        if not value <= cell.value:
            cell.value |= value
            self.changed = True
            if len(cell.value) > _WIDEST:
                raise Unproven(site, TANGLED)

    def box(self, site: ast.AST, *slots: Value, role: str = "") -> Value:
        key = site, role, len(slots)
        box = self._boxes.get(key) or self._boxes.setdefault(key, Box(len(slots)))
        for slot, value in zip(box.slots, slots, strict=True):
            self._fill(site, box, slot, value)
        return frozenset([box])

    def hold(self, lazy: Value, source: Value) -> Value:
        """An iterator or a view keeps what it runs over, even if all that it gives is scalars."""
        for box in lazy if tainted(source) else ():
            if isinstance(box, Box) and not box.tainted:
                box.tainted = self.changed = True
        return lazy

    def store(self, site: ast.AST, target: Value, value: Value, deed: str) -> None:
        """Change `target`, which may keep `value`."""
        for atom in target:
            if isinstance(atom, Shape):
                raise Unproven(site, deed)
            if isinstance(atom, Box):
                for slot in atom.slots:
                    self._fill(site, atom, slot, value)
            else:
                self.escape(site, value, "stores it")

    def escape(self, site: ast.AST, value: Value, deed: str) -> None:
        """Unknown code gets `value`, and may put anything into it, or take anything out, at any later time."""
        if tainted(value):
            raise Unproven(site, deed)
        for box in value:
            if isinstance(box, Box) and not box.escaped:
                box.escaped = self.changed = True
                self.escape(site, contents(frozenset([box])), deed)
                for slot in box.slots:
                    self._fill(site, box, slot, FOREIGN)

    def meet(self, site: ast.AST, *operands: Value) -> Value:
        """An operator hands each operand to the others' methods. Gives what a foreign one may return."""
        foreign = [place for place, operand in enumerate(operands) if strange(operand)]
        for place, operand in enumerate(operands):
            if foreign and foreign != [place]:
                self.escape(site, operand, "hands it to an operator of an unknown object")
        return FOREIGN if foreign else NOTHING

    def compare(self, site: ast.AST, *operands: Value) -> Value:
        """What is compared and has no declared type is taken for a scalar. At run time every type is known."""
        return INERT | self.meet(site, *(operand - {UNKNOWN} for operand in operands))

    def _fill(self, site: ast.AST, box: Box, slot: Cell, value: Value) -> None:
        if box.escaped:
            self.escape(site, value, "stores it where other code can reach it")
        self.grow(site, slot, value)
        flags = box.tainted or tainted(value), box.strange or strange(value)
        self.changed |= flags != (box.tainted, box.strange)
        box.tainted, box.strange = flags


_SCOPES = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef


class Names:
    """The names that a scope binds."""

    def __init__(self, scope: ast.AST) -> None:
        self.assigned: set[str] = set()
        self.imported: set[str] = set()
        self.globals: set[str] = set()
        self.nonlocals: set[str] = set()
        self.yields = False
        body = getattr(scope, "body", [])
        pending: list[ast.AST] = list(body) if isinstance(body, list) else [body]
        while pending:
            node = pending.pop()
            self._note(node)
            hidden = _hidden(node)
            pending += (child for child in ast.iter_child_nodes(node) if child not in hidden)

    def _note(self, node: ast.AST) -> None:
        match node:
            case ast.Name(name, ast.Store() | ast.Del()) | ast.MatchMapping(rest=str(name)):
                self.assigned.add(name)
            case ast.alias(name, alias):
                self.imported.add(alias or name.partition(".")[0])
            case ast.Global(names):
                self.globals.update(names)
            case ast.Nonlocal(names):
                self.nonlocals.update(names)
            case ast.Yield() | ast.YieldFrom():
                self.yields = True
            case _ if isinstance(bound := getattr(node, "name", None), str):
                self.assigned.add(bound)


def _hidden(node: ast.AST) -> set[ast.AST]:
    if isinstance(node, _SCOPES):
        return set(node.body) if isinstance(node.body, list) else {node.body}
    return {node.target} if isinstance(node, ast.comprehension) else set()


class Frame:
    def __init__(self, heap: Heap, resolve: Resolver, own: set[str], parent: "Frame | None" = None) -> None:
        self.resolve, self.own, self.parent = resolve, own, parent
        self.resolvable: set[str] = set()  # own names that the resolver knows: `self`, and imports
        self.globals: set[str] = set()
        self.eager = False  # it runs at once and in place, as a list comprehension does
        self.outermost = False  # what it returns goes to unknown code
        self.result, self.yielded = Cell(), Cell()
        self.ever: defaultdict[str, Cell] = defaultdict(Cell)
        self._heap = heap
        self._anytime: defaultdict[str, Cell] = defaultdict(Cell)  # what closures assign
        self._versions: defaultdict[tuple[ast.AST, str], Cell] = defaultdict(Cell)
        self._blocks: list[dict[str, Cell]] = [{}]

    @contextmanager
    def block(self) -> Iterator[None]:
        self._blocks.append({})
        yield
        self._blocks.pop()

    def restart(self) -> None:
        self._blocks = [{}]

    def owner(self, name: str) -> "Frame | None":
        if name in self.globals:
            return None
        return self if name in self.own else self.parent and self.parent.owner(name)

    def read(self, name: str) -> Value:
        """Of a name that has an owner."""
        if name in self.own:
            cell = next((block[name] for block in reversed(self._blocks) if name in block), self.ever[name])
            return cell.value | self._anytime[name].value
        owner = self.owner(name)
        assert owner is not None and self.parent is not None
        return self.parent.read(name) if self.eager else owner.ever[name].value

    def assign(self, site: ast.AST, name: str, value: Value, surely: bool = True) -> None:
        owner = self.owner(name)
        if owner is None:
            self._heap.escape(site, value, f"stores it in the global {name}")
            return
        cells = [owner.ever[name]]
        if owner is self and surely:
            self._blocks[-1][name] = self._versions[site, name]
            cells += (block[name] for block in self._blocks if name in block)
        else:
            cells.append(owner._anytime[name])
        for cell in cells:
            self._heap.grow(site, cell, value)
