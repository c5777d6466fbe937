"""The engine, with all its indexes, answers as a list and a loop do."""

from collections import Counter
from typing import Any, NamedTuple

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from linda.engine.ops import lookup
from linda.space import deadlines, indexes, rows, search
from tests.engine.bench import SPACE, Bench, query, tuples_of
from tests.engine.naive import NaiveSpace


def number(value):
    return type(value) in (int, float)


def same(a, b):
    return type(a) is type(b) and a == b


def triple(test):
    return lambda t, label, k, n: len(t) == 3 and t[0] == label and test(t[1], t[2], k, n)


SHAPES = [  # each binds v to the third field
    ("(label, ?, ?v)", None, triple(lambda key, v, k, n: True)),
    ("(label, k, ?v)", None, triple(lambda key, v, k, n: same(key, k))),
    ("(label, ?int, ?v:int)", None, triple(lambda key, v, k, n: type(key) is type(v) is int)),
    ("(label, ?v:int, ?v)", None, triple(lambda key, v, k, n: type(key) is int and same(key, v))),
    ("(label, ?, ?v)", "v > n", triple(lambda key, v, k, n: number(v) and v > n)),
    ("(label, ?, ?v)", "v == n", triple(lambda key, v, k, n: number(v) and v == n)),
    ("(label, k, ?v)", "n <= v < n + 2", triple(lambda key, v, k, n: same(key, k) and number(v) and n <= v < n + 2)),
    ("(label, ?, ?v:int)", "v % 4 == n", triple(lambda key, v, k, n: type(v) is int and v % 4 == n)),
    ("(label, ?, ?v, ...)", None, lambda t, label, k, n: len(t) >= 3 and t[0] == label),
    ("(?, k, ?v, ...)", None, lambda t, label, k, n: len(t) >= 3 and same(t[1], k)),
    ("(?, ?, ?v, ...)", "v <= n", lambda t, label, k, n: len(t) >= 3 and number(t[2]) and t[2] <= n),
]


class Question(NamedTuple):
    plain: list[Any]
    accepts: Any


def question(shape, label, k, n):
    text, where, test = shape
    return Question(query(text, where, label=label, k=k, n=n), lambda fields: test(fields, label, k, n))


def by_value(entries, descending):
    """Numbers, then strings, then what has no order."""
    numbers = [e for e in entries if number(e.fields[2]) and e.fields[2] == e.fields[2]]
    strings = [e for e in entries if type(e.fields[2]) is str]
    ranked = [e for kin in (numbers, strings) for e in sorted(kin, key=lambda e: e.fields[2], reverse=descending)]
    return ranked + [e for e in entries if e not in ranked]


def rarely(strategy):
    return st.integers(0, 3).flatmap(lambda roll: strategy if roll == 3 else st.none())


LABELS, KEYS = ["a", "b", 7], [0, 1, 2, 1.0, True]
VALUES = [*range(8), 1.0, 2.5, -0.0, float("nan"), "x", "y", None]
TUPLES = [(label, k, v, *more) for more in ((), (), ("z",)) for label in LABELS for k in KEYS for v in VALUES]

tuples = st.sampled_from([*TUPLES, ("a",), ("b", 1)])
questions = st.builds(question, *map(st.sampled_from, (SHAPES, LABELS, KEYS, range(8))))
seconds = st.sampled_from([1, 2, 5, 15])
states = st.sampled_from(["visible", "held", "delayed", "any"])
slots = st.integers(0, 2)


class EngineAndList(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.naive = NaiveSpace()
        self.open = []

    def tx(self, slot):
        return self.open[slot] if slot < len(self.open) else None

    @initialize(random=st.randoms(use_true_random=True), indexes=st.sampled_from([64, 3]))
    def fill(self, random, indexes):
        self.bench = Bench(indexes=indexes)
        self.caller, self.bystander = self.bench.caller(), self.bench.caller()
        self.out(random.choices(TUPLES, k=60), 0, None, None, None, None, None, None)

    @rule(
        batch=st.lists(tuples, min_size=1, max_size=8),
        slot=slots,
        ttl=rarely(seconds),
        delay=rarely(seconds),
        replace=rarely(questions),
        unless=rarely(questions),
        once=rarely(st.sampled_from("pq")),
        once_for=rarely(seconds),
    )
    def out(self, batch, slot, ttl, delay, replace, unless, once, once_for):
        terms = {"tx": self.tx(slot), "ttl": ttl, "delay": delay, "once": once, "once_for": once_for}
        answer = self.caller.out(*batch, replace=replace and replace.plain, unless=unless and unless.plain, **terms)
        added = self.naive.out(batch, replace=replace and replace.accepts, unless=unless and unless.accepts, **terms)
        assert answer == ([len(batch)] * 2 if added else None)

    @rule(
        op=st.sampled_from(["read", "take"]),
        asked=questions,
        slot=slots,
        limit=st.integers(1, 6),
        order_by=st.sampled_from([None, "v", "-v"]),
    )
    def find(self, op, asked, slot, limit, order_by):
        tx = self.tx(slot)
        entries = self.naive.find(asked.accepts, tx)
        entries = (by_value(entries, order_by == "-v") if order_by else entries)[: min(limit, lookup.PAGE)]
        found = self.caller.result(self.caller.wait(op, asked.plain, tx=tx, limit=limit, order_by=order_by, timeout=0))
        self.compare(tuples_of(found), entries)
        if op == "take":
            self.naive.take(entries, tx)

    @rule(first=questions, second=questions, slot=slots)
    def take_either(self, first, second, slot):
        entries = self.naive.find(lambda fields: first.accepts(fields) or second.accepts(fields), self.tx(slot))[:1]
        self.compare(self.caller.take(first.plain, second.plain, tx=self.tx(slot)), entries)
        self.naive.take(entries, self.tx(slot))

    @rule(asked=questions, slot=slots, state=states)
    def count_and_page(self, asked, slot, state):
        terms = {"space": SPACE, "tx": self.tx(slot), "state": state}
        entries = self.naive.find(asked.accepts, self.tx(slot), state)
        assert self.caller.ask("count", query=asked.plain, **terms) == len(entries)
        paged, after, more = [], 0, True
        while more and (
            page := self.caller.ask("read", queries=[asked.plain], limit=999, after=after, timeout=0, **terms)
        ):
            paged, after, more = paged + tuples_of(page), page[1][-1][0], page[2]
        self.compare(paged, entries)

    @rule(asked=questions, order_by=st.sampled_from([None, "v"]), steps=st.integers(0, 12))
    def leave_an_index_half_built(self, asked, order_by, steps):
        self.bystander.wait("read", asked.plain, limit=9, order_by=order_by, timeout=0)
        for _ in range(steps):
            self.bench.step()
        self.find("take", Question(query("(?, ...)"), lambda fields: True), 2, 1, None)  # a row that it has passed

    @precondition(lambda self: len(self.open) < 2)
    @rule()
    def begin(self):
        self.open.append(self.caller.begin())

    @precondition(lambda self: self.open)
    @rule(ending=st.sampled_from(["commit", "abort"]), which=st.sampled_from([0, -1]))
    def end(self, ending, which):
        tx = self.open.pop(which)
        self.caller.ask(ending, tx=tx)
        getattr(self.naive, ending)(tx)

    @rule(time=seconds, restart=rarely(st.just(True)))
    def sleep(self, time, restart):
        self.bench.sleep(time)
        self.naive.sleep(time)
        if restart:
            self.bench.restart()

    def compare(self, found, entries):
        assert repr(found) == repr([entry.fields for entry in entries])

    def teardown(self):
        if hasattr(self, "bench"):
            self.count_and_page(Question(query("(?, ...)"), lambda fields: True), 0, "any")
            self.leaves_nothing_behind()

    def leaves_nothing_behind(self):
        for caller in self.bench.callers:
            caller.ask("bye")
        self.caller.ask("drop", space=SPACE)
        for caller in self.bench.callers:
            caller.disconnect()
        self.bench.sleep(1000)
        assert self.bench.engine.state.memory.used == 0


@pytest.mark.parametrize(("glance", "patience"), [(1, 3), (4, 7)])
def test_the_engine_equals_a_list_and_a_loop(monkeypatch, glance, patience):
    monkeypatch.setattr(search, "_GLANCE", glance)
    monkeypatch.setattr(search, "_PATIENCE", patience)
    monkeypatch.setattr(indexes, "STEP", 7)
    monkeypatch.setattr(indexes, "_VAST", 1)
    monkeypatch.setattr(indexes, "_BLOCK", 2)
    monkeypatch.setattr(indexes.Indexes, "pays", lambda self, name: name in self or self._rows.size % 3 > 0)
    monkeypatch.setattr(deadlines, "_STEP", 2)
    monkeypatch.setattr(rows, "_CHUNK", 3)
    monkeypatch.setattr(lookup, "PAGE", 4)
    changed, follow = Counter(), indexes.Indexes.follow

    def noting_changes(self, changing, added):
        for index in self.values():
            if any(row[0] <= index.filled_to and index.admits(row) for row in changing):
                changed[type(index).__name__, "view" if index.coverage.query else "index", index.ready] += 1
        follow(self, changing, added)

    monkeypatch.setattr(indexes.Indexes, "follow", noting_changes)
    quick = settings(
        max_examples=60,
        stateful_step_count=60,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    kinds = {(shape, use) for shape in ("HashIndex", "SortedIndex") for use in ("view", "index")}
    for batch in range(8):  # Hypothesis draws on the source's constants, so what one seed reaches shifts with any edit
        run_state_machine_as_test(seed(batch)(EngineAndList), settings=quick)
        if {kind[:2] for kind in changed} == kinds and not all(ready for _, _, ready in changed):
            break
    assert {kind[:2] for kind in changed} == kinds, "every kind of index should have met a change"
    assert not all(ready for _, _, ready in changed), "some change should have met an index that was half built"
