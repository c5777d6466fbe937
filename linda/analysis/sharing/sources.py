"""The syntax of a live function, if the file on disk still compiles to the very code that runs."""

import ast
import dis
import linecache
import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType

from linda.analysis.sharing.terms import Function
from linda.analysis.sharing.variables import Names


class Source:
    def __init__(self, text: str) -> None:
        with warnings.catch_warnings(action="ignore"):  # the user has seen them once already
            module = ast.parse(text)
            self._codes = set(_nested(compile(module, "<source>", "exec", dont_inherit=True)))
        self._functions: defaultdict[tuple[str, int], list[Function]] = defaultdict(list)
        self.variables: set[str] = set()
        """Names that some function of the file imports or rebinds, so the globals do not tell what they will mean."""
        self.attributes: set[str] = set()
        """The same for attributes."""
        self.reassigned: set[str] = set()
        """Those attributes that are assigned other than by a statement of some `__init__`."""
        initial: set[ast.AST] = set()  # the walk comes to a function before its statements
        for node in ast.walk(module):
            match node:
                case ast.Lambda():
                    self._functions["<lambda>", node.lineno].append(node)
                case ast.FunctionDef() | ast.AsyncFunctionDef():
                    self._functions[node.name, min(each.lineno for each in (node, *node.decorator_list))].append(node)
                    self.variables |= Names(node).imported
                    initial.update(_assigned_by(node.body) if node.name == "__init__" else ())
                case ast.Global(names) | ast.Nonlocal(names):
                    self.variables.update(names)
                case ast.Attribute(_, name, ast.Store() | ast.Del()):
                    self.attributes.add(name)
                    if node not in initial:
                        self.reassigned.add(name)
                case ast.Call(ast.Name("setattr"), [_, ast.Constant(str(name)), _]):
                    self.attributes.add(name)
                    self.reassigned.add(name)

    def find(self, code: CodeType) -> Function | None:
        found = self._functions.get((code.co_name, code.co_firstlineno), []) if code in self._codes else []
        if len(found) > 1:
            found = [each for each in found if isinstance(each.body, ast.expr) and _spans(each.body, code)]
        return found[-1] if found else None  # the innermost


def source_of(function: FunctionType) -> Source | None:
    return _parsed("".join(linecache.getlines(function.__code__.co_filename, function.__globals__)))


@lru_cache(32)
def _parsed(text: str) -> Source | None:
    try:
        return Source(text)
    except (SyntaxError, ValueError, RecursionError):
        return None


def _assigned_by(body: list[ast.stmt]) -> Iterator[ast.AST]:
    for statement in body:
        if isinstance(statement, ast.Assign | ast.AnnAssign):
            yield from ast.walk(statement)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _spans(body: ast.expr, code: CodeType) -> bool:
    """Tells apart the lambdas of one line."""
    places = [step.positions for step in dis.get_instructions(code) if step.opname != "RETURN_VALUE"]
    starts = [(at.lineno, at.col_offset or 0) for at in places if at and at.lineno and at.end_col_offset]
    first, last = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    return bool(starts) and all(first <= start < last for start in starts)
