"""What the model knows of Python and of code that it does not read."""

import ast
from collections.abc import Iterator, Sequence
from typing import Any

from linda.analysis.hangs.terms import PURE, Known, Term
from linda.analysis.uses import Use
from linda.analysis.valueflow.expressions import last_name
from linda.analysis.valueflow.scopes import FUNCTIONS, Function

MANAGERS = frozenset({"contextmanager", "asynccontextmanager"})
PLAIN_DECORATORS = MANAGERS | {"staticmethod", "classmethod", "override", "final"}
EXITS = frozenset({"sys.exit", "os._exit", "builtins.exit", "builtins.quit"})
JOINS = frozenset({"join", "gather", "wait", "result", "shutdown", "as_completed"})
MAPS = frozenset({"map", "starmap", "imap", "imap_unordered"})
CATCHERS = frozenset({"suppress", "raises"})
TIMEOUTS = frozenset({"timeout", "timeout_at", "move_on_after", "fail_after"})

_HARMLESS = PURE | {"print", "sleep", "random", "uniform", "randint", "append", "debug", "info", "time", "monotonic"}
_FAILING_MODULES = frozenset({"requests", "httpx", "urllib", "subprocess", "socket", "shutil", "smtplib", "sqlite3"})
_PARSERS = frozenset({"json.loads", "json.load", "pickle.loads", "pickle.load", "tomllib.loads", "ast.literal_eval"})
_FAILING_METHODS = frozenset({"open", "read_text", "read_bytes", "write_text", "write_bytes", "raise_for_status"})


def often_fails(dotted: str, name: str, given: Sequence[Term]) -> bool:
    """Whether a call fails in the ordinary course of things: it uses a file or the network, or parses input.

    Nearly any call can raise. To count them all would blame every `in_` that has no `finally`.
    """
    parses = dotted in _PARSERS and not all(isinstance(each, Known) for each in given)
    outside = dotted.partition(".")[0] in _FAILING_MODULES and not dotted.startswith(("urllib.parse", "socket.get"))
    return parses or outside or name in _FAILING_METHODS


def does_work(function: Function, uses: Sequence[Use]) -> bool:
    """Whether a function is taken to be able to raise: it makes calls, and is no mere helper for taking or giving."""
    if uses:
        return {use.op for use in uses} not in ({"in_"}, {"hold"}, {"out"}) or any(
            use.node.keywords for use in uses if use.produces
        )
    calls = (last_name(each) for each in ast.walk(function) if isinstance(each, ast.Call))
    return not _HARMLESS.issuperset(calls)


def own_nodes(body: Sequence[ast.AST]) -> Iterator[ast.AST]:
    """The nodes of some code, less those of the functions and classes that it defines."""
    pending = list(body)
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            pending += ast.iter_child_nodes(node)


def is_generator(node: Function) -> bool:
    body = [node.body] if isinstance(node, ast.Lambda) else node.body
    return any(isinstance(each, ast.Yield | ast.YieldFrom) for each in own_nodes(body))


def constant_defaults(node: Function) -> Iterator[tuple[str, Any]]:
    given = node.args
    positional = zip(reversed([*given.posonlyargs, *given.args]), reversed(given.defaults), strict=False)
    for each, default in (*positional, *zip(given.kwonlyargs, given.kw_defaults, strict=True)):
        if isinstance(default, ast.Constant):
            yield each.arg, default.value
