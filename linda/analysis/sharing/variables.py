"""The variables of one function or comprehension.

An assignment hides a name's earlier values for the rest of its block, so `rows = sorted(rows)` makes `rows` a copy.
It also adds to the values that the enclosing blocks see, since a block may be skipped, repeated or left anywhere.
A closure may run at any time, so it sees all that a name ever holds.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from linda.analysis.sharing.heap import Cell, Heap, Value
from linda.analysis.sharing.terms import Resolver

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
