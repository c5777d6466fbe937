"""What a client attaches gives the groups that `linda analyze` gives for the same code."""

import sys
from types import ModuleType

import pytest

from linda.analysis.report import analyze
from linda_client import embedded

PRELUDE = "from linda_client import Sink, independent, local, on\n"
OUT = 'self.client.space("c").publish("z")'
SETTER = 'class S(Sink):\n limit = 0\n @on("a")\n def x(self, n: int): self.limit = n\n'
CHEAP = "lambda self, n: n < self.limit"


def guarded(when, body=OUT, space="b"):
    return f' @on("{space}", when={when})\n def y(self, n: int): {body}\n'


def sink(name, space, body):
    return f'class {name}:\n @on("{space}")\n def x(self):\n  {body}\n'


# Each has the source, the sinks to attach, and the groups.
SINKS = {
    "a guard reads the field": (SETTER + guarded(CHEAP), "S()", "abc"),
    "the guarded handler writes nothing": (SETTER + guarded(CHEAP, "pass"), "S()", "ab"),
    "a guard reads another field": (SETTER + " top = 1\n" + guarded("lambda self, n: n < self.top"), "S()", "a bc"),
    "a guard reads no field": (SETTER + guarded("lambda n: n < 5"), "S()", "a bc"),
    "a guard in text": (SETTER + guarded('"n < 5"'), "S()", "a bc"),
    "a guard by position": (SETTER + guarded(CHEAP).replace("when=", ""), "S()", "abc"),
    "a local field": (SETTER.replace("= 0", "= local(0)") + guarded(CHEAP), "S()", "abc"),
    "through a method": (
        SETTER + " def cheap(self, n): return n < self.limit\n" + guarded("lambda self, n: self.cheap(n)"),
        "S()",
        "abc",
    ),
    "through a property": (
        SETTER + " @property\n def top(self): return self.limit * 2\n" + guarded("lambda self, n: n < self.top"),
        "S()",
        "abc",
    ),
    "a method is the guard": (SETTER + " def cheap(self, n): return n < self.limit\n" + guarded("cheap"), "S()", "abc"),
    "two classes share a guard": (
        f"def cheap(self, n): return n < self.limit\n{SETTER}{guarded('cheap')}"
        f"class T(Sink):\n limit = 0\n{guarded('cheap', 'pass', 'd')}",
        "S(), T()",
        "abc d",
    ),
    "an inherited field": (SETTER + "class T(S):\n" + guarded(CHEAP), "T()", "abc"),
    "an inherited guard": (
        f"class B(Sink):\n{guarded(CHEAP, 'pass')}{SETTER.replace('(Sink)', '(B)')} def y(self, n: int): {OUT}\n",
        "S()",
        "abc",
    ),
    "a hint": (SETTER + guarded(CHEAP, "pass") + 'independent("a/x", "b/y")\n', "S()", "a b"),
    "the body reads the field": (SETTER + guarded("None", f"self.limit and {OUT}"), "S()", "abc"),
    "a pattern": ("class S(Sink):\n @on('a', pattern='x(), y() @ \"b\"')\n def both(self, x, y): pass\n", "S()", "ab"),
    "an absence": (
        f"class S(Sink):\n @on('a', pattern='x(), not y() @ \"b\"', within=1)\n def late(self, x): {OUT}\n",
        "S()",
        "abc",
    ),
    "two classes share a helper": (
        'def tell(client, to): client.space(to).publish("z")\n'
        + sink("S(Sink)", "a", 'tell(self.client, "b")')
        + sink("T(Sink)", "c", 'tell(self.client, "d")'),
        "S(), T()",
        "ab cd",
    ),
    "two classes share a base": (
        'class B(Sink):\n def tell(self): self.client.space(self.to).publish("z")\n'
        + (sink("S(B)", "a", "self.tell()") + ' to = "b"\n')
        + (sink("T(B)", "c", "self.tell()") + ' to = "d"\n'),
        "S(), T()",
        "ab cd",
    ),
    "each has its own state from a base": (
        "class B(Sink):\n def __init__(self): self.rows = []\n def note(self): self.rows.append(1); self.n = 1\n"
        + sink("S(B)", "a", "self.note()")
        + sink("T(B)", "b", f"self.note(); {OUT}"),
        "S(), T()",
        "a bc",
    ),
    "two classes share a global": (
        "seen = []\n" + sink("S(Sink)", "a", "seen.append(1)") + sink("T(Sink)", "b", f"seen and {OUT}"),
        "S(), T()",
        "abc",
    ),
    "two subclasses share a global": (
        "seen = []\nclass B(Sink): pass\n" + sink("S(B)", "a", "seen.append(1)") + sink("T(B)", "b", f"seen and {OUT}"),
        "S(), T()",
        "abc",
    ),
    "a space given to the sink": (
        sink("S(Sink)", "a", 'self.client.space(self.to).publish("z")') + " def __init__(self, to): self.to = to\n",
        'S("b"), S("c")',
        "abc",
    ),
    "a factory": (
        'def make(src, dst):\n class S(Sink):\n  @on(src)\n  def x(self): self.client.space(dst).publish("z")\n'
        " return S()\n",
        'make("a", "b"), make("c", "d")',
        "ab cd",
    ),
}


@pytest.mark.parametrize(("source", "made", "expected"), SINKS.values(), ids=SINKS)
def test_attaching_gives_the_groups_of_the_analysis(tmp_path, monkeypatch, source, made, expected):
    (file := tmp_path / "sinks.py").write_text(f"{PRELUDE}{source}sinks = [{made}]\n")
    groups = analyze([file]).groups
    assert " ".join(map("".join, groups)) == expected
    module = ModuleType("sinks")
    module.__file__ = str(file)
    monkeypatch.setitem(sys.modules, "sinks", module)
    exec(compile(file.read_text(), file, "exec"), vars(module))
    with embedded() as client:
        for each in module.sinks:
            client.attach(each)
        assert [group for group in client.groups() if group[1:]] == [group for group in groups if group[1:]]
