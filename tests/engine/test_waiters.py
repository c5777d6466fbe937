"""Who is woken, and who is left alone."""

import pytest

from linda.match.template.form import Form, Template
from tests.engine.bench import SPACE, Bench, query, tuples_of

WAITERS = {
    "label": (lambda n: query("(label, ?int)", label=f"l{n}"), ("l250", 1)),
    "key": (lambda n: query("('job', n)", n=n), ("job", 250)),
    "equality": (lambda n: query("('job', ?v)", "v == n", n=n), ("job", 250)),
    "range": (lambda n: query("('job', ?v)", "n <= v < n + 1", n=n), ("job", 250.5)),
}


@pytest.mark.parametrize("op", ["read", "take"])
@pytest.mark.parametrize("kind", WAITERS)
def test_an_out_evaluates_only_the_waiters_that_it_could_satisfy(caller, monkeypatch, op, kind):
    waiter, fields = WAITERS[kind]
    ids = [caller.wait(op, waiter(n)) for n in range(500)]
    evaluated, matches = [], Template.matches
    monkeypatch.setattr(Template, "matches", lambda self, fields: evaluated.append(self) or matches(self, fields))
    caller.out(("other", 1), ("job", "text"), ("job", 1, 2))
    assert evaluated == []
    caller.out(fields)
    assert 1 <= len(evaluated) <= 2
    assert list(caller.replies) == [ids[250]]


def test_a_tuple_goes_to_every_reader_then_to_the_longest_waiting_taker(caller):
    first, second = caller.wait("take", query("('a', ?)")), caller.wait("take", query("('a', 1)"))
    readers = [caller.wait("read", query("(?, 1)")) for _ in range(2)]
    caller.out(("a", 1))
    assert [tuples_of(caller.result(id)) for id in (*readers, first)] == [[("a", 1)]] * 3
    assert second not in caller.replies


def test_a_reader_of_several_templates_sees_a_tuple_although_its_index_has_gone(bench, caller):
    caller.out(*[("a", n) for n in range(5000)])
    reader = caller.wait("read", query("('b', ?)"), query("('a', ?v)", "v % 9000 == 8999"))
    while bench.engine.state.waiters.stalled:
        bench.step()
    bench.sleep(400)
    taker = caller.wait("take", query("('a', 8999)"))
    while bench.engine.state.waiters.stalled:
        bench.step()
    caller.out(("a", 8999))
    assert tuples_of(caller.result(taker)) == [("a", 8999)]
    found = caller.result(reader)
    assert (found[0], tuples_of(found)) == (1, [("a", 8999)])


def test_a_wait_for_held_tuples_is_not_answered_with_a_visible_one(caller):
    reader = caller.wait("read", query("('a',)"), state="held")
    caller.out(("a",))
    assert reader not in caller.replies


def test_a_writer_gets_its_room_when_the_one_before_it_gives_up(bench, caller):
    caller.ask("configure", space=SPACE, capacity=2)
    caller.out(("a",), ("b",))
    caller.send("out", space=SPACE, tuples=[("c",), ("d",)], timeout=1)
    behind = caller.send("out", space=SPACE, tuples=[("e",)])
    caller.take(query("('a',)"))
    bench.sleep(2)
    assert caller.result(behind) == [1, 1]


def test_a_request_that_needs_several_slow_views_keeps_each_until_it_has_them_all(bench, caller, monkeypatch):
    monkeypatch.setattr("linda.space.indexes.STEP", 50)
    caller.out(*[("a", n) for n in range(2000)])
    reader = caller.wait("read", *[query("('a', ?v)", "v % 2 == n", n=n) for n in (2, 3)], timeout=0)
    for _ in range(2000):
        bench.sleep(1)
    assert caller.replies.pop(reader) == (0, None)


def test_a_draft_that_a_cancelled_take_gives_back_wakes_the_next_taker(caller):
    tx = caller.begin()
    caller.out(("a",), tx=tx)
    cancelled, waiting = (caller.wait("take", query("('a',)"), tx=tx) for _ in range(2))
    caller.ask("cancel", call=cancelled)
    assert tuples_of(caller.result(waiting)) == [("a",)]


def test_a_request_that_needs_more_indexes_than_the_limit_ends_and_the_surplus_goes(monkeypatch):
    monkeypatch.setattr("linda.space.indexes.STEP", 100)
    bench = Bench(indexes=2)
    caller = bench.caller()
    caller.out(*[("a", n) for n in range(400)])
    many = [query("('a', ?v)", "v % 2 == n", n=n) for n in range(2, 6)]
    assert caller.take(*many) == []
    bench.sleep(1)
    assert caller.take(query("(?, -1)")) == []
    assert len(caller.ask("stats", space=SPACE)["indexes"]) == 2


def test_the_shapes_of_waiters_that_have_left_do_not_slow_later_ones(caller, monkeypatch):
    for id in [caller.wait("take", query(f"(?:R{n})")) for n in range(200)]:
        caller.ask("cancel", call=id)
    taker = caller.wait("take", query("('a', ?int)"))
    tried, fits = [], Form.fits
    monkeypatch.setattr(Form, "fits", lambda self, fields: tried.append(self) or fits(self, fields))
    caller.out(("a", 1))
    assert tuples_of(caller.result(taker)) == [("a", 1)]
    assert len(tried) <= 2
