"""The report on a guard, which must say what attaching does."""

import ast
import runpy

import pytest

from linda.analysis.guards.live import split_live
from linda.analysis.guards.static import describe
from linda.analysis.sharing import Callee
from linda.errors import InvalidGuard

SCRIPT = """
import math
from math import sqrt
from linda_client import Sink, local, on
LIMIT = 3
def distance(a, b): return sqrt(a * a + b * b)
def forever(n): return forever(n)
def odd(n):
    n %= 2
    return n == 1
class Probe(Sink):
    secret = local(0.0)
    def within(self, v): return v > self.low and v < self.secret
    @property
    def top(self): return self.low + self.span
    @staticmethod
    def twice(v): return 2 * v
    @on("s", when=lambda self, x, y: {}{})
    def at(self, x, y): ...
"""
NAMES = {"sqrt": "math.sqrt", "math.sin": "math.sin", "abs": "builtins.abs", "local": "linda_client.local"}


def described(source):
    module = ast.parse(source)
    functions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}

    def resolve(node):
        name = ast.unparse(node)
        return Callee(functions[name], resolve) if name in functions else NAMES.get(name)

    return describe(next(node for node in ast.walk(module) if isinstance(node, ast.Lambda)), module.body[-1], resolve)


@pytest.mark.parametrize(
    ("guard", "parameters", "switches", "local"),
    [
        ("x < self.factor * self.target", ["self.factor * self.target"], [], []),
        ("self.x - self.r <= x <= self.x + self.r", ["self.x - self.r", "self.x + self.r"], [], []),
        ("distance(self.x - x, self.y - y) <= self.reach", ["self.x", "self.y", "self.reach"], [], []),
        (
            "self.balance > self.level + 5000 and x > self.floor",
            ["self.floor"],
            ["self.balance > self.level + 5000"],
            [],
        ),
        ("self.a < self.b < x", ["self.b"], ["self.a < self.b"], []),
        ("abs(x) < math.sin(self.angle) * LIMIT", ["sin(self.angle) * LIMIT"], [], []),
        ("self.within(x)", ["self.low"], [], ["x < self.secret"]),
        ("x < self.twice(self.top)", ["2 * (self.low + self.span)"], [], []),
        ("x.startswith(self.prefix.lower()) and like(y, self.glob)", ["self.prefix.lower()", "self.glob"], [], []),
        ("x > now() - self.age", ["self.age"], [], []),
        ("self.secret > 0 and x > 1", [], [], ["self.secret > 0"]),
        ("odd(x) and y > self.low and forever(y)", ["self.low"], [], ["odd(x)", "forever(y)"]),
        ("x[:2] == self.code or self.judge(y)", [], [], ["x[:2] == self.code or self.judge(y)"]),
    ],
)
def test_the_report_and_the_client_split_a_guard_alike(tmp_path, guard, parameters, switches, local):
    (path := tmp_path / "script.py").write_text(SCRIPT.format(guard, ""))
    assert described(path.read_text()) == (parameters, switches, local)
    script = runpy.run_path(str(path))
    live = split_live(script["Probe"], script["Probe"].at.__linda_on__.when, ["x", "y"], ["secret"])
    assert (sorted(each.shown for each in live.server.parameters), live.local) == (sorted(parameters + switches), local)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (SCRIPT.format("odd(x)", ", queue='q'"), "cannot go with queue="),
        (SCRIPT.format("x < self.secret", ", pattern='at(?x, ?y)'"), "cannot go with a pattern"),
        (SCRIPT.format("x > 0", "").replace("def at(self, x, y)", "def at(self, x)"), "unknown name `y`"),
    ],
    ids=["queue", "pattern", "name"],
)
def test_the_report_refuses_what_attaching_would(source, message):
    with pytest.raises(InvalidGuard, match=message):
        described(source)
