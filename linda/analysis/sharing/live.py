"""Proofs about live functions.

A name means what it is bound to now, in this function's globals and this object's class. Each such look-up is a
premise of the proof, and is made again before every event. A proof is for one shape of event.

A function's syntax is used only if the file on disk still compiles to the very code that runs.
"""

import ast
import copy
import dis
import linecache
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from linda.analysis.sharing import library
from linda.analysis.sharing.flow import Arguments, named_arguments, of_handler
from linda.analysis.sharing.heap import Names
from linda.analysis.sharing.outlets import outlet, outlet_of_space
from linda.analysis.sharing.terms import UNKNOWN, Callee, Function, Shape, Verdict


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


_PROOFS = 32  # for one receiver; past that its events or its globals vary too much to be worth following
_ABSENT = object()
_KNOWN = library.READERS | library.ARITHMETIC | library.COPIERS | library.DEEP_COPIERS | library.CHOOSERS
_KNOWN |= library.NUMPY.keys() | library.MODELLED | {library.EVAL}


class Receiver:
    """Says, event by event, whether a callback or a sink's handler may share.

    `find` gives the function that is about to be called. A callback takes the whole event. A handler, for which
    `keywords` is given, takes the last fields by those names, and the others after the label by position. That of a
    pattern takes only what those names bind.
    """

    def __init__(
        self, find: Callable[[], Callable[..., Any]], keywords: Sequence[str] | None, of_pattern: bool = False
    ) -> None:
        self._find, self._keywords, self._of_pattern = find, keywords, of_pattern
        self._proofs: dict[Shape, Proof] = {}
        self._allowance = _PROOFS

    def may_share(self, event: Shape) -> bool:
        proof, function = self._proofs.get(event), self._find()
        if proof is None or (proof.safe and not proof.holds_for(function)):
            if not self._allowance:
                return False
            self._allowance -= 1
            proof = self._proofs[event] = Proof(function, event, self._arguments(event))
        return proof.safe

    def _arguments(self, event: Shape) -> Arguments:
        if self._keywords is None:
            return Arguments([event], {})
        if self._of_pattern:
            return Arguments([], {name: event.members.get(name, UNKNOWN) for name in self._keywords})
        first = max(len(event.items) - len(self._keywords), 0)
        return Arguments(event.items[1:first], dict(zip(self._keywords, event.items[first:], strict=False)))


class Proof:
    def __init__(self, function: Any, event: Shape, arguments: Arguments | None) -> None:
        self._function = function
        self._premises: list[tuple[Callable[[], object], object]] = []
        self._methods: list[tuple[object, str, object]] = []  # premises too; but each look-up binds a method anew
        self._callees: dict[tuple[FunctionType, int], Callee | None] = {}
        skipped = 0
        while function.__class__ is partial:
            function, skipped = function.func, skipped + len(function.args)
        if callee := self._callee(function):
            self.verdict = of_handler(callee, event, arguments or named_arguments(callee.node, event), skipped)
        elif event.mutable:
            self.verdict = Verdict("copied", "its source is not at hand, or has been edited")
        else:
            self.verdict = Verdict("immutable", "no field can be mutable")
        self.safe = self.verdict.sharing != "copied"
        self._callees.clear()  # the premises are all that is needed from here on

    def holds_for(self, function: object) -> bool:
        if function is not self._function and not (type(function) is MethodType and function == self._function):
            return False
        for look, found in self._premises:
            if look() is not found:
                return False
        for owner, name, method in self._methods:  # a generator would double the cost of each delivery
            if type(found := getattr(owner, name, None)) is not MethodType or found != method:
                return False
        return True

    def _assume(self, look: Callable[..., object], *args: object) -> Any:
        found = look(*args)
        self._premises.append((partial(look, *args), found))
        return found

    def _callee(self, function: object, owner: object = _ABSENT) -> Callee | None:
        if type(function) is MethodType:
            return self._callee(function.__func__, function.__self__) if owner is _ABSENT else None
        if type(function) is not FunctionType:
            return None
        key = function, id(owner)
        if key not in self._callees:
            self._callees[key] = self._read(function, owner)
        return self._callees[key]

    def _read(self, function: FunctionType, owner: object) -> Callee | None:
        source = source_of(function)
        node = source and source.find(self._assume(getattr, function, "__code__"))
        if not source or not node:
            return None
        # One definition may stand for several closures, whose names mean different things.
        twin = any(each.__code__ is function.__code__ for each, _ in self._callees)
        node = copy.deepcopy(node) if twin else copy.copy(node)
        if not isinstance(node, ast.Lambda):
            node.decorator_list = []  # this function is what they wrapped, or what they returned
        return Callee(node, cache(partial(self._resolve, function, owner, source)), owner is not _ABSENT)

    def _resolve(self, function: FunctionType, owner: object, source: Source, called: ast.expr) -> Callee | str | None:
        code = function.__code__
        match called:
            case ast.Attribute(ast.Name(root), name) if owner is not _ABSENT and (root,) == code.co_varnames[:1]:
                return None if name in source.attributes or not code.co_argcount else self._method(owner, name)
        found = self._lookup(function, source, called)
        return _library_name(found) or self._outlet(function, owner, source, called) or self._callee(found)

    def _outlet(self, function: FunctionType, owner: object, source: Source, called: ast.expr) -> str | None:
        judge: Callable[[Any, str], str | None]
        match called:
            case ast.Attribute(ast.Call(ast.Attribute(target, "space")), name) if "space" not in source.reassigned:
                judge = outlet_of_space
            case ast.Attribute(target, name):
                judge = outlet
            case _:
                return None
        if name in source.attributes or (name not in library.LOGGING and name not in library.WRITING):
            return None
        code = function.__code__
        match target:
            case ast.Attribute(ast.Name(root), field) if owner is not _ABSENT and (root,) == code.co_varnames[:1]:
                steady = code.co_argcount and field not in source.reassigned and not field.startswith("__")
                found = self._assume(_field, owner, field) if steady else _ABSENT
            case _:
                found = self._lookup(function, source, target)
        verdict: str | None = self._assume(judge, found, name)
        return verdict

    def _lookup(self, function: FunctionType, source: Source, node: ast.expr) -> object:
        code = function.__code__
        match node:
            case ast.Attribute(inner, name) if name not in source.attributes and not name.startswith("__"):
                module = self._lookup(function, source, inner)
                if type(module) is ModuleType:
                    return self._assume(vars(module).get, name, _ABSENT)
            case ast.Name(name) if name not in source.variables and not name.startswith("__"):
                if name in code.co_freevars and function.__closure__:
                    return self._assume(_held, function.__closure__[code.co_freevars.index(name)])
                if name not in code.co_varnames and name not in code.co_cellvars:
                    found = self._assume(function.__globals__.get, name, _ABSENT)
                    builtins = function.__builtins__  # type: ignore[attr-defined, unused-ignore]
                    return self._assume(builtins.get, name, _ABSENT) if found is _ABSENT else found
        return _ABSENT

    def _method(self, owner: object, name: str) -> Callee | None:
        cls: Any = type(owner)
        if name.startswith("__") or cls.__getattribute__ is not object.__getattribute__:
            return None
        found = _class_attribute(cls, name)
        if name in getattr(owner, "__dict__", ()) or type(found) not in (FunctionType, staticmethod, classmethod):
            return None
        if type(found) is staticmethod:
            return self._callee(self._assume(getattr, owner, name, _ABSENT))
        self._methods.append((owner, name, method := getattr(owner, name)))
        return self._callee(method)


def _held(cell: Any) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT


def _field(owner: object, name: str) -> object:
    """What the attribute holds, if reading it runs no code."""
    cls: Any = type(owner)
    inherited = _class_attribute(cls, name)
    if cls.__getattribute__ is not object.__getattribute__ or hasattr(type(inherited), "__get__"):
        return _ABSENT
    return getattr(owner, "__dict__", {}).get(name, inherited)


def _class_attribute(cls: type, name: str) -> object:
    for base in cls.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return _ABSENT


def _library_name(found: Any) -> str | None:
    """A function counts as the library's only if it was made there, so a patched `builtins.len` does not."""
    if not callable(found):
        return None
    made = getattr(found, "__globals__", {}).get("__name__") if type(found) is FunctionType else None
    made = made or getattr(found, "__module__", None) or type(found).__module__
    for name in _KNOWN:
        module, _, attribute = name.rpartition(".")
        if getattr(sys.modules.get(module), attribute, None) is found:
            at_home = str(made).partition(".")[0] == name.partition(".")[0]
            if at_home and (module != "builtins" or getattr(found, "__name__", None) == attribute):
                return name
    return None
