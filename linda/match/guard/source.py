"""Finds the syntax of a live function.

A line may hold several lambdas, and a file may have been edited since it was loaded. One test settles both: a candidate
is the function's source if it compiles to the same instructions. Nothing is ever run.
"""

import ast
import copy
import dis
import linecache
import re
import warnings
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

from linda.errors import InvalidGuard

Definition: TypeAlias = ast.Lambda | ast.FunctionDef

_REMEDY = 'give the guard as text, as in where="price < limit", params={"limit": 10}'
_INCIDENTAL = ("PUSH_NULL", "EXTENDED_ARG", "NOP", "RESUME")
_CLASS_PREFIX = re.compile(r"^_[^_]\w*?(?=__)")

_bodies: WeakKeyDictionary[CodeType, ast.expr] = WeakKeyDictionary()


def returned_expression(function: FunctionType) -> ast.expr:
    """The body of a lambda, or what a function of one `return` returns."""
    code = function.__code__
    if code not in _bodies:
        _bodies[code] = _find(code, function.__globals__)
    return _bodies[code]


def unmangled(name: str) -> str:
    """`__x` for `_Class__x`, which is what Python makes of it inside a class."""
    return _CLASS_PREFIX.sub("", name)


def _find(code: CodeType, module: dict[str, Any]) -> ast.expr:
    linecache.checkcache(code.co_filename)
    source = "".join(linecache.getlines(code.co_filename, module))
    if not source:
        raise InvalidGuard(f"Python has no source for {code.co_name} in {code.co_filename}: {_REMEDY}")
    wanted = _instructions(code)
    with warnings.catch_warnings(action="ignore"):  # the user has seen them once already
        for definition in _definitions(source).get((code.co_name, code.co_firstlineno), ()):
            body = body_of(definition)
            if any(_instructions(rebuilt) == wanted for rebuilt in _compiled(definition, code.co_freevars)):
                return body
    place = f"{code.co_filename}, line {code.co_firstlineno}"
    raise InvalidGuard(
        f"the source at {place} is not that of {code.co_name}; if it was edited, reload it, or {_REMEDY}"
    )


@lru_cache(maxsize=8)
def _definitions(source: str) -> dict[tuple[str, int], list[Definition]]:
    """The functions of a file, by the name and first line that their code has."""
    found: dict[tuple[str, int], list[Definition]] = {}
    try:
        module = ast.parse(source)
    except (SyntaxError, ValueError):
        return found
    for node in ast.walk(module):
        if isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append(node)
        elif isinstance(node, ast.FunctionDef):
            first = node.decorator_list[0] if node.decorator_list else node
            found.setdefault((node.name, first.lineno), []).append(node)
    return found


def body_of(definition: Definition) -> ast.expr:
    if isinstance(definition, ast.Lambda):
        return definition.body
    match definition.body:
        case [ast.Return(value=ast.expr() as value)] | [
            ast.Expr(ast.Constant()),
            ast.Return(value=ast.expr() as value),
        ]:
            return value
    raise InvalidGuard(f"`{definition.name}` cannot be part of a guard: its body is more than one `return`")


def _compiled(definition: Definition, free: tuple[str, ...]) -> list[CodeType]:
    """The code of a definition and of any lambdas among its defaults, in a scope that has these free variables."""
    module = ast.parse(f"def scope({', '.join(map(unmangled, free))}): pass")
    scope = module.body[0]
    assert isinstance(scope, ast.FunctionDef)
    if isinstance(definition, ast.Lambda):
        scope.body = [ast.copy_location(ast.Expr(definition), definition)]
    else:
        scope.body = [renamed := copy.copy(definition)]
        renamed.name = "<function>"  # or its own name would become a variable of the scope
    outer = _nested(compile(module, "<guard>", "exec", dont_inherit=True))
    return [code for inner in outer for code in _nested(inner)]


def _nested(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]


def _instructions(code: CodeType) -> list[Any]:
    """What code does, less what depends on its surroundings: calls of an imported module's functions compile apart."""
    steps: list[Any] = [[unmangled(name) for name in code.co_varnames], code.co_argcount, code.co_kwonlyargcount]
    for step in dis.get_instructions(code):
        if step.opname not in _INCIDENTAL:
            steps.append((step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), _operand(step)))
    return steps


def _operand(step: dis.Instruction) -> Any:
    value = step.argval
    if step.opcode in dis.hasjrel:
        return None
    if isinstance(value, CodeType):
        return _instructions(value)
    if step.opcode in dis.hasconst:
        return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)
    return unmangled(value) if isinstance(value, str) else value
