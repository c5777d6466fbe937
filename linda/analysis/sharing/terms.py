"""What the analysis is asked with, and what it answers."""

import ast
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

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
