"""Calls: arguments flow to parameters and results flow back, and the operations on spaces are recorded."""

import ast
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from linda.analysis.valueflow import library
from linda.analysis.valueflow.copies import Plan
from linda.analysis.valueflow.expressions import (
    KEYS,
    Verb,
    decorations,
    fixed_items,
    last_name,
)
from linda.analysis.valueflow.program import Program
from linda.analysis.valueflow.results import Results
from linda.analysis.valueflow.scopes import FUNCTIONS, Scope, Step, end_of, parameters, suspensions
from linda.analysis.valueflow.values import (
    ANYTHING,
    NOTHING,
    UNKNOWN,
    Client,
    Constant,
    Container,
    Defined,
    Foreign,
    Instance,
    Matched,
    Method,
    Partial,
    Space,
    Stream,
    Typed,
    Value,
    Values,
    Written,
    constant,
    names,
    one,
    texts,
    union,
    varying,
)

_NAMED_FORMAL = re.compile(r"\?(\w+)(?::(\w+)\s*(?=[,)]))?")  # with its type, if that is one word


class Arguments(NamedTuple):
    positional: list[Values]
    named: dict[str, Values]
    more: bool = False  # others may follow, which cannot be told


@dataclass
class Site:
    """A call that is, or may be, an operation on a space."""

    step: Step
    receivers: set[Value] = field(default_factory=set)
    skip: int | None = 0  # arguments that come before the operation's own; None if those are not in sight


class Calls(Results):
    def __init__(self, program: Program, plan: Plan) -> None:
        super().__init__(program, plan)
        self._spawned: set[ast.AST] = set()  # calls whose coroutines become tasks
        self._suspensions: dict[Scope, list[ast.AST]] = {}
        self._partials: dict[Partial, Arguments] = {}
        self._applied: set[Partial] = set()
        self._constructed: set[Scope] = set()
        self._instances: dict[Scope, dict[Instance, None]] = defaultdict(dict)  # of each class and its subclasses
        self.sites: dict[tuple[ast.Call, str], Site] = {}
        self.written: dict[ast.Call, Written] = {}
        self.hints: dict[ast.Call, list[Values]] = {}

    def call(self, node: ast.Call, step: Step) -> Values:
        callees, given = self.values(node.func, step), self._arguments(node, step)
        return union([self._apply(callee, given, node, step) for callee in callees])

    def enter(self, callee: Defined, given: Arguments, node: ast.AST, step: Step, verb: Verb) -> Values:
        scope = callee.scope
        if isinstance(scope.node, ast.ClassDef):
            return one(self._construct(scope, given, node, step))
        if not callee.bound and given.positional and self.is_by_instance(scope):
            rest = given._replace(positional=given.positional[1:])
            selves = given.positional[0]
            methods = [self.method_for(scope, each) if isinstance(each, Instance) else scope for each in selves]
            return union([self.enter(Defined(each, True), rest, node, step, verb) for each in methods])
        if (own := self.copies.for_call(scope, node, step.scope.owner)) is None:
            return NOTHING
        scope = own
        spawned = node in self._spawned and isinstance(scope.node, ast.AsyncFunctionDef)
        self.note(step, self._next_suspension(node, step.scope.owner) if spawned else node, verb, scope)
        signature = scope.node.args
        ordered = [*signature.posonlyargs, *signature.args][callee.bound :]
        passed = dict(zip((each.arg for each in ordered), given.positional, strict=False)) | given.named
        for holder in (scope, all_calls(scope)) if self.is_by_instance(scope) else (scope,):
            for each in (*ordered, *signature.kwonlyargs):
                if each.arg in passed or given.more:
                    self.cells.add((holder, "<given>", each.arg), varying(passed.get(each.arg, ANYTHING)))
                else:
                    self.cells.add((holder, "<omitted>", each.arg), ANYTHING)
        if not decorations(scope).isdisjoint(("contextmanager", "asynccontextmanager")):
            return self.cells.read((scope, "<yields>"))
        return self.cells.read((scope, "<result>"))

    def _next_suspension(self, node: ast.AST, function: Scope) -> ast.AST:
        """Where a task starts. Tasks that start together do not follow each other."""
        if not isinstance(function.node, FUNCTIONS):
            return node
        if function not in self._suspensions:
            self._suspensions[function] = suspensions(function.node)
        points = self._suspensions[function]
        return points[bisect_left(points, end_of(node), key=end_of)]

    def _construct(self, cls: Scope, given: Arguments, node: ast.AST, step: Step) -> Instance:
        line, made = self.ancestry(cls), self.copies.instance(cls, node)
        self._constructed.add(cls)
        self._add_instance(made)
        if (makers := self.member(line, "__init__")) is not None:
            for maker in makers:
                if isinstance(maker, Defined) and not isinstance(maker.scope.node, ast.ClassDef):
                    self.enter(Defined(self.method_for(maker.scope, made), True), given, node, step, "calls")
            return made
        declared = [name for each in reversed(line) for name in _annotated_fields(each)]
        passed = dict(zip(declared, given.positional, strict=False)) | given.named
        for name in declared:
            self.cells.add(made.field(name), varying(passed.get(name, ANYTHING if given.more else NOTHING)))
        if any(last_name(base) in library.MODELS for each in line for base in each.node.bases):
            self.admit_annotations(made)
        return made

    def _add_instance(self, instance: Instance) -> None:
        for cls in self.ancestry(instance.cls):
            self.cells.add((cls, "<instances>"), one(instance))
            self._instances[cls][instance] = None

    def _selves(self, method: Scope) -> Values:
        own = self.is_by_instance(method)
        return self.cells.read((self.copies.source(method), "<self>") if own else (method.parent, "<instances>"))

    def _super(self, method: Scope, cls: Scope) -> Values:
        if not self.is_by_instance(method):
            return one(Instance(cls, 1)) if isinstance(cls.node, ast.ClassDef) else ANYTHING
        lines = {each: self.ancestry(each.cls) for each in self._selves(method) if isinstance(each, Instance)}
        return frozenset(replace(each, inherited=line.index(cls) + 1) for each, line in lines.items() if cls in line)

    def _arguments(self, node: ast.Call, step: Step) -> Arguments:
        positional, named, more = [], {}, False
        if last_name(node) in library.SPAWNERS:
            self._spawned.update(node.args)
        for argument in node.args:
            values = self.values(argument, step)
            more |= isinstance(argument, ast.Starred)
            positional += [] if more else [values]
        for keyword in node.keywords:
            named[keyword.arg or "**"] = self.values(keyword.value, step)
        return Arguments(positional, named, more or "**" in named)

    def _apply(self, callee: Value, given: Arguments, node: ast.Call, step: Step) -> Values:
        match callee:
            case Defined():
                return self.enter(callee, given, node, step, "calls")
            case Partial():
                return self._complete(callee, given, node, step, "calls")
            case Foreign("functools.partial") if len(node.args) + len(node.keywords) > 1 and _are_defined(given):
                return self._partial(given, node, step)
            case Foreign(name) if name.startswith("linda_client."):
                return self._of_client(name.partition(".")[2], given, node, step)
            case Foreign("builtins.super") if cls := step.scope.owner.parent:
                return self._super(step.scope.owner, cls)
            case Foreign(name) if (result := self.of_function(name, given.positional, node, step)) is not None:
                self._hand_over(given, node, step)
                return result
            case Foreign(name) if name in library.RESULTS:
                self._hand_over(given, node, step)
                return one(Typed(library.RESULTS[name]))
            case Method() if (result := self._of_method(callee, given, node, step)) is not None:
                return result
        if last_name(node) in library.TRANSPARENT and given.positional:
            return given.positional[0]
        self._hand_over(given, node, step)
        return given.positional[0] if callee == Foreign("functools.partial") and len(node.args) == 1 else ANYTHING

    def _partial(self, given: Arguments, node: ast.Call, step: Step) -> Values:
        """One that nothing in sight calls is taken to run where it is made."""
        made = Partial(node)
        self._partials[made] = given
        for key, values in (*enumerate(given.positional), *given.named.items()):
            self.cells.add((made, key), values)
        if self.cells.read((made, "<unused>")):
            self._hand_over(given, node, step)
        return one(made) if given.positional[0] else NOTHING

    def _complete(self, partial: Partial, given: Arguments, node: ast.Call, step: Step, verb: Verb) -> Values:
        """Call a partial's function with its own arguments and these."""
        self._applied.add(partial)
        own = self._partials[partial]
        callees, *positional = [self.cells.read((partial, at)) for at in range(len(own.positional))]
        named = {name: self.cells.read((partial, name)) for name in own.named} | given.named
        full = Arguments(positional + ([] if own.more else given.positional), named, own.more or given.more)
        return union([self.enter(each, full, node, step, verb) for each in callees if isinstance(each, Defined)])

    def _of_client(self, name: str, given: Arguments, node: ast.Call, step: Step) -> Values:
        if name in ("connect", "embedded"):
            return one(Client())
        if name == "independent":
            self.hints[node] = given.positional
        if name == "call":
            self._hand_over(given, node, step)
        if name in library.WRITTEN or name == "on":
            return one(self.written.setdefault(node, Written(name, node, step)))
        return ANYTHING

    def _of_method(self, method: Method, given: Arguments, node: ast.Call, step: Step) -> Values | None:
        receiver, name = method.receiver, method.name
        vague = receiver == UNKNOWN or isinstance(receiver, Method)
        if name == "space" and (vague or isinstance(receiver, Client)):
            within = receiver.transaction if isinstance(receiver, Client) else None
            asked = (
                given.positional[0] if given.positional else given.named.get("name", ANYTHING if given.more else None)
            )
            if asked == varying([constant(None)]):
                return asked  # an optional space, which this caller has left out
            return frozenset(
                Space(each, within) for each in (["default"] if asked is None else names(asked) if asked else [])
            )
        if name == "transaction" and (vague or isinstance(receiver, Client)):
            return one(Client(node))
        if name in library.OPERATIONS and (vague or isinstance(receiver, Space)):
            return self._operate(method, given, node, step)
        if name == "next" and isinstance(receiver, Stream):
            return self.elements(one(receiver), node, step)
        if name == "claims" and isinstance(receiver, Stream):
            self.note(step, node, "hears", receiver.node)
            return one(Stream("claims", receiver.node))
        if name in library.MUTATORS and isinstance(node.func, ast.Attribute):
            self.mutate(node.func.value, one(receiver), node, step)
        if isinstance(receiver, Container):
            if name in library.ADDERS and given.positional:
                self.cells.add(receiver, given.positional[-1])
            elif name in ("extend", "update"):
                self.cells.add(receiver, ANYTHING)
            if receiver.is_mapping and name in ("setdefault", "update", "subtract"):
                self.cells.add((receiver, KEYS), union(given.positional[:1]) if name == "setdefault" else ANYTHING)
            if name in ("get", "pop", "setdefault"):
                return self.cells.read(receiver).union(*given.positional[1:])
        return self.of_builtin_method(method, node, step)

    def mutate(self, target: ast.expr, values: Values, node: ast.AST, step: Step) -> None:
        containers: list[Hashable] = [each for each in values if isinstance(each, Container)]
        for place in self.places(target, step) + containers:
            self.note(step, node, "writes", place)

    def _operate(self, method: Method, given: Arguments, node: ast.Call, step: Step) -> Values:
        self._record(method, node, step, 0)
        if method.name not in library.READS | library.HOLDS | library.LISTENS:
            return ANYTHING
        spelled_out = len(node.args) > 1 and not given.more and getattr(node.args[-1], "value", None) is not ...
        spelled_out &= not method.name.endswith("_any")
        match = self._match(node, given) if spelled_out else self._match_by_names(node, step)
        self.cells.add((node, "<match>"), match)
        for callback in given.named.get("callback", ()):
            if isinstance(callback, Defined):
                for each in _parameters(callback)[:1]:
                    self.cells.add((callback.scope, "<given>", each.arg), match)
            elif isinstance(callback, Partial):
                self._complete(callback, Arguments([match], {}), node, step, "starts")
        if method.name in ("claims", "subscribe", "in_many", "rd_many"):
            return one(Stream(method.name, node))
        return one(Client(node)) if method.name in library.HOLDS else match

    def _match(self, node: ast.Call, given: Arguments) -> Values:
        for position, values in enumerate(given.positional):
            for value in values:
                if isinstance(value, Written) and value.what == "formal" and len(value.node.args) == 2:
                    got = self._bind_formal(Matched(node), value)
                else:
                    got = varying([value]) if isinstance(value, Constant) else self.of_type(value)
                self.cells.add((Matched(node), position), got)
        return one(Matched(node))

    def _match_by_names(self, node: ast.Call, step: Step) -> Values:
        """The match of `*fields` or of a `template`, of which only the named formals are known."""
        match = Matched(node, spelled_out=False)
        for argument in node.args:
            for value in self.values(argument.value if isinstance(argument, ast.Starred) else argument, step):
                for each in self.cells.read(value) if isinstance(value, Container) else [value]:
                    if isinstance(each, Written) and each.what == "formal":
                        self._bind_formal(match, each)
                    elif isinstance(each, Written) and each.what == "template" and each.node.args:
                        self._bind_notation(match, self.values(each.node.args[0], each.step))
                    elif not isinstance(each, Constant | Typed | Foreign):
                        self.cells.add((match, "<any name>"), ANYTHING)
        return one(match)

    def _bind_formal(self, match: Matched, formal: Written) -> Values:
        name, hint = [*formal.node.args, None, None][:2]
        got = self.annotated(hint, formal.step)
        self.cells.add((match, getattr(name, "value", None)), got)
        return got

    def _bind_notation(self, match: Matched, text: Values) -> None:
        if text and texts(text) is None:
            self.cells.add((match, "<any name>"), ANYTHING)
        for name, hint in (pair for each in texts(text) or () for pair in _NAMED_FORMAL.findall(each)):
            self.cells.add((match, name), one(Typed(hint)) if hint in library.SCALARS - {"None"} else ANYTHING)

    def _record(self, method: Method, node: ast.Call, step: Step, skip: int | None) -> None:
        self.sites.setdefault((node, method.name), Site(step, skip=skip)).receivers.add(method.receiver)
        self.note(step, node, "does", node)

    def _hand_over(self, given: Arguments, node: ast.Call, step: Step) -> None:
        """Code that is not at hand may call any function that it is given."""
        forwards = last_name(node) in library.FORWARDERS
        for position, values in enumerate((*given.positional, *given.named.values()), 1):
            for value in values:
                if isinstance(value, Partial) or (
                    isinstance(value, Defined) and isinstance(value.scope.node, FUNCTIONS)
                ):
                    passed = given._replace(positional=given.positional[position:]) if forwards else self._packed(given)
                    if isinstance(value, Partial):
                        self._complete(value, passed, node, step, "starts")
                    else:
                        self.enter(value, passed, node, step, "starts")
                elif (
                    isinstance(value, Method) and isinstance(value.receiver, Space) and value.name in library.OPERATIONS
                ):
                    self._record(value, node, step, position if forwards and last_name(node) != "partial" else None)

    def _packed(self, given: Arguments) -> Arguments:
        """The arguments in the `args=` and `kwargs=` of a thread or a process."""
        named = self._keywords(given.named["kwargs"]) if "kwargs" in given.named else {}
        packs = given.named.get("args", NOTHING if named else ANYTHING)
        lengths = {len(fixed_items(pack) or ()) for pack in packs}
        columns = [union(self.cells.read((pack, at)) for pack in packs) for at in range(min(lengths, default=0))]
        return Arguments(columns, named or {}, 0 in lengths or len(lengths) > 1 or named is None)

    def _keywords(self, packs: Values) -> dict[str, Values] | None:
        """The items of dict displays whose keys are all written out; None for anything else."""
        found: dict[str, Values] = {}
        for pack in packs:
            if not (isinstance(pack, Container) and isinstance(pack.node, ast.Dict)):
                return None
            for key in pack.node.keys:
                if not (isinstance(key, ast.Constant) and isinstance(key.value, str)):
                    return None
                found[key.value] = found.get(key.value, NOTHING) | self.cells.read((pack, key.value))
        return found


def _are_defined(given: Arguments) -> bool:
    """Whether the first argument is known only as functions and classes of the program."""
    return bool(given.positional) and all(isinstance(each, Defined) for each in given.positional[0])


def all_calls(method: Scope) -> Hashable:
    """What holds the arguments of the calls of a method on any instance."""
    return method.origin, "<all calls>"


def _parameters(callee: Defined) -> list[ast.arg]:
    return [] if isinstance(callee.scope.node, ast.ClassDef) else parameters(callee.scope.node)[callee.bound :]


def _annotated_fields(cls: Scope) -> list[str]:
    return [name for name, steps in cls.bindings.items() if steps and isinstance(steps[0].node, ast.AnnAssign)]
