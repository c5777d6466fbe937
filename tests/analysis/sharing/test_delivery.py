"""Who shares an event at run time, and when a proof stops holding."""

import builtins
from functools import partial
from queue import SimpleQueue

import pytest

from linda.analysis.sharing.live import Receiver
from linda.analysis.sharing.observed import observe
from linda_client import connect, formal, pattern
from tests.analysis.sharing.bench import Case, load

CALLBACKS = """
def read(heard, m):
    heard.put((id(m.rows), str(m.rows), size(m.rows)))
def change(heard, m):
    m.rows.append(0)
    heard.put((id(m.rows), str(m.rows), m))
def size(rows):
    return len(rows)
"""


def test_readers_share_one_event_until_a_helper_is_rebound(server, name):
    module, heard = load(CALLBACKS), SimpleQueue()
    with connect(server.url) as client:
        space = client.space(name)
        for callback in ("change", "read", "change", "read", "read"):
            space.subscribe("e", formal("rows", list), callback=partial(module[callback], heard))

        def round_():
            space.publish("e", [1])
            return [heard.get(timeout=10) for _ in range(5)]

        found = round_()
        assert sorted(text for _, text, _ in found) == ["[1, 0]"] * 2 + ["[1]"] * 3
        assert len({place for place, _, _ in found}) == 3
        module["size"] = lambda rows: rows
        assert len({place for place, _, _ in round_()}) == 5


def overriding(case):
    case.sink.__class__ = type("Sub", (type(case.sink),), {"weigh": type(case.sink).keep})


@pytest.mark.parametrize(
    "rebind",
    [
        lambda case: case.module.update(len=case.module["grow"]),
        lambda case: case.module.update(size=case.module["grow"]),
        lambda case: setattr(case.module["size"], "__code__", case.module["grow"].__code__),
        lambda case: setattr(case.sink, "weigh", case.module["grow"]),
        lambda case: setattr(case.sink, "handle", lambda *fields: fields),
        lambda case: setattr(type(case.sink), "weigh", type(case.sink).keep),
        overriding,
    ],
)
def test_a_proof_falls_with_its_premises(rebind):
    case = Case("size(rows); self.weigh(rows)")
    receiver, shape = Receiver(lambda: case.sink.handle, ()), observe(case.event)
    assert receiver.may_share(shape)
    rebind(case)
    assert not receiver.may_share(shape)
    assert case.misbehaves()


def test_a_patched_builtin_is_unknown_code(monkeypatch):
    case = Case("ascii(rows)")
    assert case.shares()
    monkeypatch.setattr(builtins, "ascii", case.module["grow"])
    assert not case.shares()


def test_a_record_is_judged_by_what_it_holds_and_not_by_its_annotations():
    case = Case("self.last = q.price")
    assert case.shares()
    case.event[3].price = [1.5]
    assert not case.shares()


def test_a_function_without_its_source_gets_a_copy():
    case, other = Case("len(rows)"), Case("rows.pop()")
    handle = type(case.sink).handle
    handle.__code__ = type(other.sink).handle.__code__.replace(co_filename=handle.__code__.co_filename)
    assert case.declared() == ("copied", "its source is not at hand, or has been edited")


def test_the_lambdas_of_one_line_are_told_apart():
    pair = load("pair = lambda m: len(m.rows), lambda m: m.rows.pop()")["pair"]
    shape = observe(Case("pass").event)
    assert [Receiver(lambda each=each: each, None).may_share(shape) for each in pair] == [True, False]


SINKS = """
from linda_client import Sink, on
class Reader(Sink):
    def __init__(self, heard):
        self.heard = heard
    @on(SPACE)
    def e(self, rows: list):
        self.heard.put((id(rows), str(rows), self.look(rows)))
    def look(self, rows):
        return len(rows)
class Changer(Reader):
    def look(self, rows):
        rows.append(0)
        return rows
"""


def test_sinks_share_unless_an_override_changes_the_event(server, name):
    module, heard = load(f"SPACE = {name!r}{SINKS}"), SimpleQueue()
    sinks = [module[cls](heard) for cls in ("Changer", "Reader", "Changer", "Reader", "Reader")]
    with connect(server.url) as client:
        for sink in sinks:
            client.attach(sink)
        client.space(name).publish("e", [1])
        found = [heard.get(timeout=10) for _ in sinks]
    assert {text for _, text, _ in found} == {"[1]"}
    assert len({place for place, _, _ in found}) == 3


PAIRS = """
from linda_client import Sink, on
def read(heard, m):
    heard.put((id(m.first.rows), str(m.rows), len(m.second), None))
def change(heard, m):
    m.first.rows.append(0)
    heard.put((id(m.first.rows), str(m.rows), len(m.second), m))
def shorten(heard, m):
    m.second.pop()
    heard.put((id(m.first.rows), str(m.rows), len(m.second), m))
class Reader(Sink):
    def __init__(self, heard):
        self.heard = heard
    @on(SPACE, pattern="a(?rows), b[2](?more)")
    def react(self, b, rows):
        self.heard.put((id(rows), str(rows), len(b), self.look(b[1].more)))
    def look(self, more):
        return str(more)
class Changer(Reader):
    def look(self, more):
        more.append(0)
        return more
"""


def test_the_readers_of_patterns_share_one_decoding_of_each_event(server, name):
    module, heard = load(f"SPACE = {name!r}{PAIRS}"), SimpleQueue()
    with connect(server.url) as client:
        space, pair = client.space(name), pattern("a(?rows) as first, b[2](?more) as second")
        for callback in ("change", "read", "shorten", "read", "change"):
            space.subscribe(pair, callback=partial(module[callback], heard))
        for cls in ("Changer", "Reader", "Reader"):
            client.attach(module[cls](heard))
        space.publish_many([("a", [1]), ("b", [2]), ("b", [3])])
        found = [heard.get(timeout=10) for _ in range(8)]
    changed, read, shortened = ("[1, 0]", 2), ("[1]", 2), ("[1]", 1)
    assert [each[1:3] for each in found] == [changed, read, shortened, read, changed, read, read, read]
    assert [each[3] for each in found[5:]] == [[3, 0], "[3]", "[3]"]
    assert len({found[at][0] for at in (1, 3, 6, 7)}) == 1
    assert len({each[0] for each in found}) == 5


def test_different_matches_share_the_events_that_they_have_in_common(server, name):
    module, heard = load(f"SPACE = {name!r}{PAIRS}"), SimpleQueue()
    with connect(server.url) as client:
        space = client.space(name)
        for size in (1, 2):
            text = f"b[{size}](?more) as second, a(?rows) as first"
            space.subscribe(pattern(text), callback=partial(module["read"], heard))
        space.publish_many([("b", [2]), ("b", [3]), ("a", [1])])
        found = [heard.get(timeout=10) for _ in range(2)]
    assert [each[1:3] for each in found] == [("[1]", 1), ("[1]", 2)]
    assert found[0][0] == found[1][0]
