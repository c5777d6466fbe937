"""Handlers written as text, judged by the analysis, and then run on a real event to see what they do."""

import copy
import gc
import linecache
import textwrap
import warnings
from contextlib import redirect_stdout, suppress
from io import StringIO
from itertools import count
from types import FunctionType, ModuleType

import numpy

from linda.analysis.sharing import Field, shape_of
from linda.analysis.sharing.live import Proof, Receiver
from linda.analysis.sharing.observed import observe
from linda.analysis.sharing.terms import event_shape

PRELUDE = """\
import builtins, builtins as python, copy, dataclasses, json, math
import numpy as np
@dataclasses.dataclass
class Quote:
    price: float
    tags: list
class Greedy:
    def take(self, other=None, *rest):
        kept.append(other)
        return 0
    __eq__ = __lt__ = __add__ = __radd__ = __iadd__ = __contains__ = __getitem__ = __call__ = take
    __hash__ = None
kept, greedy = [], Greedy()
def size(x): return len(x)
def same(x): return x
def grow(x): x.append(0)
def depth(x): return 1 + max(map(depth, x), default=0) if isinstance(x, list) else 0
def prune(x):
    for each in x:
        prune(each) if isinstance(each[0], list) else each.pop()
def walk(x):
    for each in x:
        yield each
class Handler:
    total, limit, last = 0, 1, None
    def weigh(self, x): return len(x)
    def keep(self, x): self.last = x
    def handle(self, rows, book, q, a):
"""
FIRST_LINE = PRELUDE.count("\n") + 1
TYPES = {"rows": "list[list[int]]", "book": "dict", "q": "Quote", "a": "ndarray"}
_files = count()


def load(source):
    """A module's globals, with its source where Python looks for it."""
    name = f"<handler {next(_files)}>"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    module = {"__name__": __name__}
    with warnings.catch_warnings(action="ignore"):
        exec(compile(source, name, "exec"), module)
    return module


class Event(tuple):
    def _bindings(self):
        return dict(zip(TYPES, self[1:], strict=True))


class Case:
    def __init__(self, body):
        self.module = load(PRELUDE + textwrap.indent(body, " " * 8) + "\n")
        self.sink = self.module["Handler"]()
        quote = self.module["Quote"](1.5, ["x"])
        self.event = Event(("e", [[3, 1], [2]], {"bid": [1.0], "ask": [2.0]}, quote, numpy.arange(4.0).reshape(2, 2)))

    def declared(self):
        """The verdict from the types alone."""
        event = event_shape([Field(n, shape_of(text)) for n, text in TYPES.items()])
        return Proof(self.sink.handle, event, None).verdict

    def shares(self):
        """The decision for the event at hand."""
        return Receiver(lambda: self.sink.handle, ()).may_share(observe(self.event))

    def misbehaves(self):
        fields = self.event[1:]
        before, parts = copy.deepcopy(fields), _reachable(fields)
        result = None
        with suppress(Exception), redirect_stdout(StringIO()), warnings.catch_warnings(action="ignore"):
            result = self.sink.handle(*fields)
        outside = _reachable([result, self.sink, self.module["kept"], self.module.get("stash")])
        mutable = {key for key, each in parts.items() if isinstance(each, list | dict | numpy.ndarray)} | {
            id(fields[2])
        }
        return repr(before) != repr(fields) or bool(mutable & outside.keys())


def _reachable(roots):
    found, pending = {}, list(roots)
    while pending:
        each = pending.pop()
        if id(each) not in found and not isinstance(each, type | ModuleType):
            found[id(each)] = each
            if isinstance(each, numpy.ndarray):
                pending += [each.base, *(each.flat if each.dtype == object else ())]
            elif isinstance(each, FunctionType):
                pending += [each.__closure__, each.__defaults__]
            elif not (isinstance(each, dict) and "__builtins__" in each):
                pending += gc.get_referents(each)
    return found
