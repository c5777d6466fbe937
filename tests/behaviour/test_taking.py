import pytest

from linda_client import ANY, Timeout, formal, template
from tests.rig.waiting import PATIENCE, background, blocked, stays_waiting

JOB = ("job", formal("priority"), formal("id"))


def test_a_read_leaves_the_tuple_and_a_take_removes_it(ts, other):
    assert ts.out("a", 1) is True
    assert other.rd("a", int) == other.rdp("a", int) == other.in_("a", int) == ("a", 1)
    assert ts.rdp("a", int) is None and ts.inp("a", int) is None


def test_equal_tuples_are_separate(ts):
    ts.out_many([("a",)] * 2)
    assert [ts.inp("a") for _ in range(3)] == [("a",), ("a",), None]


def test_the_oldest_match_is_chosen(ts):
    tuples = [("b", 3), ("a", 2.0), ("c", "1"), ("a", 0)]
    ts.out_many(tuples)
    assert ts.rd("a", ANY) == ("a", 2.0)
    assert [ts.in_(str, ANY) for _ in tuples] == tuples


def test_a_wait_that_times_out_is_gone_and_removes_nothing(ts):
    for wait in (ts.in_, ts.rd, ts.in_any, ts.rd_any):
        for timeout in (0, 0.01):
            with pytest.raises(Timeout):
                wait(("a", int), timeout=timeout)
    assert ts.stats()["waiters"] == 0
    ts.out("a", 1)
    assert ts.in_("a", int, timeout=0) == ("a", 1)


def test_a_wait_ends_only_for_a_match(ts, other):
    taking = blocked(ts, ts.in_, "a", int, timeout=PATIENCE)
    other.out_many([("a", 1.0), ("a", 1, 1), ("b", 1), ("a", 2)])
    assert taking.result(PATIENCE) == ("a", 2)
    assert ts.count(...) == 3


def test_a_new_tuple_goes_to_every_reader_and_the_longest_waiting_taker(ts, other):
    early_reader = blocked(ts, ts.rd, "a", int)
    early_taker = blocked(ts, other.in_, ANY, ANY)
    late_taker = blocked(ts, ts.in_, "a", int)
    late_reader = blocked(ts, other.rd, "a", 1)
    ts.out("a", 1)
    assert [wait.result(PATIENCE) for wait in (early_reader, late_reader, early_taker)] == [("a", 1)] * 3
    assert (ts.stats()["waiters"], ts.count(...)) == (1, 0)
    ts.out("a", 2)
    assert late_taker.result(PATIENCE) == ("a", 2)


def test_a_tuple_goes_to_at_most_one_taker(ts, other):
    def drain(space):
        return list(iter(lambda: space.in_("n", ANY)[1], None))

    takers = [background(drain, space) for space in (ts, other) * 3]
    for n in range(100):
        ts.out("n", n)
    ts.out_many([("n", None)] * len(takers))
    assert sorted(n for taker in takers for n in taker.result(PATIENCE)) == list(range(100))


def test_timeouts_that_race_with_writes_lose_nothing(ts, other):
    writing = background(lambda: [other.out("n", n) for n in range(50)])
    taken = []
    while not writing.done():
        taken += ts.in_many("n", int, limit=1, timeout=0.001)
    assert taken + ts.in_many("n", int) == [("n", n) for n in range(50)]


def test_order_by_picks_by_a_formal_and_then_by_age(ts):
    jobs = [("job", 1, "a"), ("job", None, "b"), ("job", 5, "c"), ("job", 2.5, "d"), ("job", 5.0, "e")]
    for order_by, expected in [("-priority", "cedab"), ("priority", "adceb")]:
        ts.out_many(jobs)
        assert ts.rd(*JOB, order_by=order_by).id == ts.rdp(*JOB, order_by=order_by).id == expected[0]
        assert "".join(take(*JOB, order_by=order_by).id for take in [ts.in_] * 3 + [ts.inp] * 2) == expected


def test_order_by_follows_later_writes_and_respects_a_guard(ts):
    ts.out_many(("job", n % 100, n) for n in range(500))
    assert ts.in_(*JOB, order_by="-priority") == ("job", 99, 99)
    ts.out("job", 100, "new")
    assert ts.in_(*JOB, order_by="-priority", where="priority < 50 and id > 100") == ("job", 49, 149)
    assert [ts.in_(*JOB, order_by="-priority").id for _ in range(2)] == ["new", 199]


def test_order_by_goes_with_in_many_and_spans_several_templates(ts):
    ts.out_many([("job", 1, "a"), ("job", 3, "b"), ("chore", 4), ("job", 2, "c"), ("job", 3, "d")])
    either = JOB, ("chore", formal("priority"))
    assert ts.rd_any(*either, order_by="-priority") == ts.in_any(*either, order_by="-priority") == ("chore", 4)
    assert [match.id for match in ts.in_many(*JOB, order_by="-priority", limit=3)] == ["b", "d", "c"]


def test_any_gives_one_match_with_the_bindings_of_its_template(ts):
    either = [("a", formal("x")), template('("b", ?y)')]
    ts.out_many([("b", 1), ("a", 2)])
    assert ts.rd_any(*either).y == 1
    assert ts.in_any(*either).y == 1
    assert ts.in_any(*either).x == 2
    assert ts.count(...) == 0


def test_a_wait_on_several_templates_takes_once(ts):
    reading = blocked(ts, ts.rd_any, ("a", int), ("b", int))
    taking = blocked(ts, ts.in_any, ("a", int), ("b", int), (str, 1))
    ts.out_many([("b", 1), ("a", 2)])
    assert reading.result(PATIENCE) == taking.result(PATIENCE) == ("b", 1)
    assert ts.rd_many(...) == [("a", 2)]
    assert ts.stats()["waiters"] == 0


def test_in_many_takes_up_to_its_limit(ts):
    ts.out_many(("n", n) for n in range(5))
    assert [match.n for match in ts.in_many("n", formal("n"), limit=2)] == [0, 1]
    assert ts.in_many("n", int, limit=10, timeout=None) == [("n", 2), ("n", 3), ("n", 4)]
    assert ts.in_many("n", int) == ts.in_many("n", int, timeout=0.01) == []


def test_in_many_waits_only_while_there_are_none(ts):
    taking = blocked(ts, ts.in_many, "n", int, limit=10, timeout=None)
    ts.out("n", 1)
    assert taking.result(PATIENCE) == [("n", 1)]


def test_rd_many_and_count_see_every_match_however_many(ts):
    tuples = [("n", n) for n in range(12_000)]
    assert ts.out_many([("other", 0), *tuples]) == 12_001
    assert ts.rd_many("n", int) == tuples
    assert ts.rd_many("n", int, limit=3) == tuples[:3]
    assert ts.rd_many("n", int, limit=11_111) == tuples[:11_111]
    assert ts.count("n", int) == 12_000
    assert ts.in_many("n", int) == tuples


def test_state_chooses_among_visible_held_and_delayed_tuples(client, ts, other, name):
    ts.out("a", "held")
    ts.out("a", "delayed", delay=3600)
    ts.out("a", "visible")
    with client.transaction() as tx:
        tx.space(name).in_("a", "held")
        for state in ("visible", "held", "delayed"):
            assert other.rd_many("a", str, state=state) == [("a", state)]
            assert other.count("a", str, state=state) == 1
        assert other.rd_many("a", str) == [("a", "visible")]
        assert [state for _, state in other.rd_many("a", str, state="any")] == ["held", "delayed", "visible"]
        assert (other.count("a", str), other.count("a", str, state="any")) == (1, 3)


def test_wait_empty_returns_when_the_last_match_has_gone(ts, other):
    ts.out_many([("job", 1), ("job", 2), ("other", 3)])
    with pytest.raises(Timeout):
        ts.wait_empty("job", int, timeout=0.01)
    emptied = background(other.wait_empty, "job", int)
    ts.in_("job", 1)
    assert stays_waiting(emptied)
    ts.in_("job", 2)
    emptied.result(PATIENCE)


def test_wait_empty_counts_delayed_tuples_and_notices_expiry(ts):
    ts.out("job", 1, delay=3600)
    with pytest.raises(Timeout):
        ts.wait_empty("job", int, timeout=0)
    ts.out("brief", ttl=0.05)
    ts.wait_empty("brief", timeout=PATIENCE)
    assert ts.count("brief", state="any") == 0


def test_rd_many_goes_on_after_a_match_even_if_that_is_gone(ts):
    ts.out_many([("n", n) for n in range(5)])
    last = ts.rd_many("n", int, limit=2)[-1]
    ts.in_(*last)
    assert ts.rd_many("n", int, limit=2, after=last.meta.seq) == [("n", 2), ("n", 3)]
