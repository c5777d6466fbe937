import sys
from types import ModuleType

import pytest

from linda.analysis.live import groups_of_sink
from linda.analysis.valueflow.flow import Flow
from linda_client import Sink, independent, on
from tests.rig.analysis import report_of

PRELUDE = "from linda_client import *; client = connect(); "
PRELUDE += 'a, b, c = client.space("a"), client.space("b"), client.space("c")\n'
TWO = 'class S(Sink):\n @on("a")\n def x(self): {}\n @on("b")\n def y(self): {}\n'

CASES = {
    'a.in_("x"); b.out("y")': "ab",
    'b.out("y"); a.in_("x")': "a b",
    'a.in_("x"); b.in_("y")': "a b",
    'while True: b.out("y"); a.in_("x")': "ab",
    'b.out("y", a.in_("x"))': "ab",
    'def f(): a.in_("x")\ndef g(): b.out("y")': "a b",
    'def f(): return a.in_("x")\ndef g(): b.out("y")\ndef h(): f(); g()': "ab",
    'def f(): g()\ndef g(): f(); b.out("y")\ndef h(): a.in_("x"); f()': "ab",
    'def log(): pass\ndef f(): a.in_("x"); log()\ndef g(): log(); b.out("y")': "a b",
    'def f():\n global v\n v = a.in_("x")\ndef g(): b.out("y", v)': "ab",
    'seen = []\ndef f(): seen.append(a.in_("x"))\ndef g(): b.out("y", len(seen))': "ab",
    'a.subscribe("x", callback=lambda m: b.out("y")); c.out("z")': "ab c",
    'sub = a.subscribe("x")\ndef f():\n for m in sub: b.out("y")': "ab",
    'with client.transaction() as t: t.space("a").out("x"); t.space("b").out("y")': "ab",
    'for claim in a.claims("x"): claim.space("b").out("y")': "ab",
    "a.subscribe(pattern('x(), y() @ \"b\"'))": "ab",
    "a.subscribe(pattern('x(), not y() @ \"b\"'), within=1)": "ab",
    'sub = a.subscribe("x", group="g")\ndef f():\n for claim in sub.claims(): b.out("y")': "ab",
    'for claim in a.subscribe("x", group="g").claims(): claim.space("b").in_("y")': "ab",
    'a.collect(b, "x")': "ab",
    'client.space("a.dead").in_("x"); b.out("y")': "ab",
    'a.in_("x"); b.out("y"); independent("b/y", "a/x")': "a b",
    'a.in_("x"); b.out("y"); c.out("z"); independent("a/x", "b/y")': "ac b",
    'def f(s): a.in_("x"); s.out("y")\ndef g(): b.in_("y")\ndef h(): c.in_("z")': "ab c",
    TWO.format("self.n = 1", "self.n = 2"): "ab",
    TWO.format("self.n = 1", "self.m = 2"): "a b",
    TWO.format("self.rows.append(1)", "self.add()") + " def add(self): self.rows[0] = 1": "ab",
    TWO.format("self.n = 1", "pass") + ' def tell(self): self.client.space("c").out("z", self.n)': "ac b",
    TWO.format("self.hook()", "pass") + ' def hook(self): ...\nclass T(S):\n def hook(self): c.out("z")': "ac b",
    TWO.format("pass", "pass") + 'class T(S):\n def y(self): c.out("z")': "a bc",
    "def loud(f):\n def wrapper(): f(); b.out('y')\n return wrapper\n@loud\ndef f(): a.in_('x')": "ab",
}


@pytest.mark.parametrize(("source", "expected"), CASES.items())
def test_groups(tmp_path, source, expected):
    assert " ".join(map("".join, report_of(tmp_path, source, PRELUDE).groups)) == expected


def test_every_kind_is_in_one_set_and_sets_that_share_a_space_share_a_group(tmp_path):
    source = 'def f(): a.in_("x"); b.out("y")\ndef g(): b.in_("z"); c.out("w")\nc.out(1)'
    report = report_of(tmp_path, source, PRELUDE)
    assert report.sets == [["a/x", "b/y"], ["b/z", "c/w"], ["c/*"]]
    assert report.groups == [["a", "b", "c"]]


class Trader(Sink):
    @on("market")
    def quote(self, price: float):
        self.act()
        self.client.space("logs").out("line", price)

    @on("news")
    def story(self): ...

    def act(self): ...


class Buyer(Trader):
    def act(self):
        self.client.space("orders").out("buy")


independent("market/quote", "logs/line")


def test_a_live_class_has_its_own_overrides_and_its_modules_hints():
    assert groups_of_sink(Trader) == [["logs"], ["market"], ["news"]]
    assert groups_of_sink(Buyer) == [["logs"], ["market", "orders"], ["news"]]


def test_a_live_class_knows_names_that_were_computed(name):
    class Relay(Sink):
        @on(name + "-in")
        def item(self):
            self.client.space(name + "-out").out("item")

    assert groups_of_sink(Relay) == [[name + "-in", name + "-out"]]


def test_a_class_without_source_ties_all_that_it_listens_to():
    names = {"Sink": Sink, "on": on}
    exec(TWO.format("pass", "pass"), names)
    assert groups_of_sink(names["S"]) == [["a", "b"]]


RELAYS = "from linda_client import Sink, on\n" + "".join(
    f"class R{n}(Sink):\n    @on('in{n}')\n    def item(self): self.client.space('out{n}').out('item')\n"
    for n in range(3)
)


def test_a_file_is_read_once_for_all_its_classes_and_again_when_it_is_edited(tmp_path, monkeypatch):
    settled, settle = [], Flow.settle
    monkeypatch.setattr(Flow, "settle", lambda flow: settled.append(flow) or settle(flow))
    for edition, out in enumerate(["out", "later"], 1):
        (file := tmp_path / "relays.py").write_text(RELAYS.replace("'out", f"'{out}"))
        module = ModuleType("relays")
        module.__file__ = str(file)
        monkeypatch.setitem(sys.modules, "relays", module)
        exec(compile(file.read_text(), file, "exec"), vars(module))
        for n in range(3):
            assert groups_of_sink(getattr(module, f"R{n}")) == [[f"in{n}", f"{out}{n}"]]
        assert len(settled) == edition


def test_what_cannot_be_resolved_is_a_star_that_overlaps_any_label(tmp_path):
    source = 'def f(): a.in_("x"); b.out(input())\ndef g(): b.in_("y"); c.out("z")'
    assert report_of(tmp_path, source, PRELUDE).sets == [["a/x", "b/*", "b/y", "c/z"]]


def test_independent_removes_one_edge_and_no_longer_path(tmp_path):
    source = 'def f(): a.in_("x"); b.out("y"); c.out("z")\ndef g(): c.in_("z"); b.out("y")\nindependent("a/x", "b/y")'
    assert report_of(tmp_path, source, PRELUDE).sets == [["a/x", "b/y", "c/z"]]
