"""A script cut into scopes and steps. A step is a simple statement, or the head of a compound one.

A name may have any value that is ever assigned to it, unless one assignment is surely the latest: that one is in a
block that encloses the use, with no other after it or in a loop between them.
"""

import ast
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from linda.analysis.valueflow.files import Script

Function: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_LOOPS = (ast.For, ast.AsyncFor, ast.While)


@dataclass(eq=False, slots=True)
class Scope:
    node: Any
    parent: "Scope | None"
    script: Script
    bindings: dict[str, list["Step"]] = field(default_factory=dict)
    declared: dict[str, type] = field(default_factory=dict)  # ast.Global or ast.Nonlocal
    unsteady: set[str] = field(default_factory=set)  # names that are also assigned where order cannot be told
    children: list["Scope"] = field(default_factory=list)
    original: "Scope | None" = None  # of which this is a copy

    @property
    def origin(self) -> "Scope":
        """The scope as it is written, which is the same for all its copies."""
        return self.original or self

    @property
    def module(self) -> "Scope":
        return self.parent.module if self.parent else self

    @property
    def owner(self) -> "Scope":
        """The function or module as part of which this runs."""
        return self if self.parent is None or isinstance(self.node, FUNCTIONS) else self.parent.owner

    def home_of(self, name: str) -> "Scope":
        scope = self
        while scope.parent and scope.declared.get(name) is not ast.Global:
            visible = scope is self or not isinstance(scope.node, ast.ClassDef)
            if visible and name in scope.bindings and name not in scope.declared:
                return scope
            scope = scope.parent
        return scope.module


@dataclass(eq=False, slots=True)
class Block:
    parent: "Block | None"
    loop: ast.AST | None  # the outermost loop around it, in its function
    repeats: bool = False
    end: int = 1 << 62  # the number of the first step after it


@dataclass(eq=False, slots=True)
class Step:
    node: Any
    scope: Scope
    block: Block
    number: int

    def latest(self, name: str) -> "Step | None":
        """The step that gave a name of this scope the value that it has here, if there is just one."""
        steps = self.scope.bindings.get(name, ())
        after = bisect_left(steps, self.number, key=lambda step: step.number)
        if not after or name in self.scope.unsteady or steps[after - 1].block.end <= self.number:
            return None
        block: Block | None = self.block
        while block and block is not steps[after - 1].block:
            if block.repeats and after < len(steps) and steps[after].number < block.end:
                return None
            block = block.parent
        return steps[after - 1]


def parameters(node: Function) -> list[ast.arg]:
    given = node.args
    return [*given.posonlyargs, *given.args, *given.kwonlyargs, *filter(None, (given.vararg, given.kwarg))]


class Outline:
    """One script's scopes, by their nodes, and its steps. A function's first step is its `ast.arguments`."""

    def __init__(self, script: Script, function: Function | None = None, parent: Scope | None = None) -> None:
        """With `function`, it outlines only that, and leaves `parent` as it is."""
        self.top = Scope(function or script.tree, parent, script)
        self.scopes: dict[ast.AST, Scope] = {self.top.node: self.top}
        self.steps: list[Step] = []
        self._fill(self.top)
        for scope in self.scopes.values():
            for name in scope.declared:
                scope.home_of(name).unsteady.add(name)

    def _block(self, body: Sequence[ast.AST], scope: Scope, block: Block) -> None:
        for node in body:
            self._statement(node, scope, block)
        block.end = len(self.steps)

    def _statement(self, node: Any, scope: Scope, block: Block) -> None:
        if isinstance(node, ast.Global | ast.Nonlocal):
            scope.declared.update(dict.fromkeys(node.names, type(node)))
        elif isinstance(node, ast.With | ast.AsyncWith):
            for part in (*node.items, *node.body):
                self._statement(part, scope, block)
        elif isinstance(node, _LOOPS):
            inner = Block(block, block.loop or node, repeats=True)
            self._step(node, scope, inner)
            self._block(node.body, scope, inner)
            self._block(node.orelse, scope, Block(block, block.loop))
        elif isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            self._step(node, scope, block)
            self._fill(self._enter(node, scope))
        else:
            self._step(node, scope, block)
            for branch in ("body", "cases", "handlers", "orelse", "finalbody"):
                if body := getattr(node, branch, None):
                    for each in [[one] for one in body] if branch in ("cases", "handlers") else [body]:
                        self._block(each, scope, Block(block, block.loop))

    def _step(self, node: ast.AST, scope: Scope, block: Block) -> Step:
        step = Step(node, scope, block, len(self.steps))
        self.steps.append(step)
        pending = [node]
        while pending:
            part = pending.pop()
            if isinstance(part, ast.Lambda):
                self._fill(self._enter(part, scope))
                pending.append(part.args)  # the defaults are computed here
            elif isinstance(part, COMPREHENSIONS):
                self._comprehend(part, scope, block)
            else:
                for name in _bound_by(part):
                    scope.bindings.setdefault(name, []).append(step)
                if isinstance(part, ast.NamedExpr):
                    scope.owner.unsteady.add(part.target.id)
                    if isinstance(scope.node, COMPREHENSIONS):
                        scope.declared[part.target.id] = ast.Nonlocal
                        scope.owner.bindings.setdefault(part.target.id, [])
                if not isinstance(part, ast.Name | ast.Constant):
                    pending.extend(head_of(part))
        return step

    def _enter(self, node: ast.AST, parent: Scope) -> Scope:
        scope = self.scopes[node] = Scope(node, parent, parent.script)
        parent.children.append(scope)
        return scope

    def _fill(self, scope: Scope) -> None:
        node, block = scope.node, Block(None, None)
        if isinstance(node, FUNCTIONS):
            self.steps.append(step := Step(node.args, scope, block, len(self.steps)))
            scope.bindings.update({each.arg: [step] for each in parameters(node)})
        self._block([_returning(node.body, node)] if isinstance(node, ast.Lambda) else node.body, scope, block)

    def _comprehend(self, node: Any, parent: Scope, block: Block) -> None:
        made = _entry(node) if isinstance(node, ast.DictComp) else node.elt
        scope = self._enter(node, parent)
        self._block([*node.generators, _returning(made, node)], scope, Block(None, block.loop or node))


def _entry(node: ast.DictComp) -> ast.expr:
    """Its key and value. `{**x for x in xs}`, from Python 3.15 on, is read as `{None: x[None] for x in xs}`."""
    if node.value is not None:
        return ast.Tuple([node.key, node.value], ast.Load())
    key = ast.copy_location(ast.Constant(None), node)
    return ast.Tuple([key, ast.copy_location(ast.Subscript(node.key, key, ast.Load()), node)], ast.Load())


def _returning(value: ast.expr, place: ast.expr) -> ast.Return:
    """The statement that a lambda or a comprehension implies. It needs a position, by which its effects are ordered."""
    return ast.copy_location(ast.Return(value), place)


def end_of(node: Any) -> tuple[int, int]:
    return getattr(node, "end_lineno", 0), getattr(node, "end_col_offset", 0)


def suspensions(function: Function) -> list[ast.AST]:
    """What lets other tasks run before it ends, in the order of the ends. The function itself is the last."""
    found: list[ast.AST] = [function]
    pending = list(ast.iter_child_nodes(function))
    while pending:
        node = pending.pop()
        found += [node] * isinstance(node, ast.Await | ast.AsyncWith)
        pending += () if isinstance(node, FUNCTIONS) else ast.iter_child_nodes(node)
    return sorted(found, key=end_of)


def head_of(node: ast.AST) -> Iterator[ast.AST]:
    """A node's children, less the statements under it."""
    inner = (ast.stmt, ast.ExceptHandler, ast.match_case, ast.expr_context)
    return (child for child in ast.iter_child_nodes(node) if not isinstance(child, inner))


def _bound_by(node: Any) -> Sequence[str]:
    if isinstance(node, ast.Name):
        return (node.id,) if isinstance(node.ctx, ast.Store) else ()
    if isinstance(node, ast.alias):
        return (node.asname or node.name.partition(".")[0],)
    name = getattr(node, "name", None) or getattr(node, "rest", None)
    return (name,) if isinstance(name, str) else ()
