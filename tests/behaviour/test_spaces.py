import pytest

from linda_client import ANY, SpaceFull, formal
from tests.rig.waiting import PATIENCE, background, blocked, stays_waiting, until


def test_spaces_are_made_on_first_use_and_keep_apart(client, ts, dest, name):
    assert name not in client.spaces()
    ts.out("a")
    assert name in client.spaces()
    assert dest.rdp("a") is None


def test_the_space_with_no_name_is_default(client, name):
    client.space().out(name)
    assert client.space("default").inp(name) == (name,)


def test_drop_forgets_the_tuples_the_keys_and_the_capacity(client, ts, other, name):
    ts.configure(capacity=2)
    ts.out("a", once="key")
    ts.out("b", delay=3600)
    other.drop()
    assert name not in client.spaces()
    assert ts.count(..., state="any") == 0
    assert ts.out("a", once="key")
    assert ts.out_many([("c",)] * 5, timeout=0) == 5


def test_stats_count_tuples_waiters_and_holds(client, ts, other, name):
    def counts():
        stats = other.stats()
        return [stats[key] for key in ("tuples", "waiters", "held", "subscriptions")]

    assert counts() == [0, 0, 0, 0]
    ts.out_many([("a",)] * 3)
    reading = blocked(ts, other.rd, "b")
    assert counts() == [3, 1, 0, 0]
    with client.transaction() as tx:
        tx.space(name).in_("a")
        assert counts()[1:] == [1, 1, 0]
    ts.out("b")
    reading.result(PATIENCE)
    assert counts() == [3, 0, 0, 0]


def test_collect_moves_all_matches_in_order(ts, dest):
    dest.out("n", 0)
    ts.out_many([("n", 1), ("other", 2), ("n", 3)])
    assert ts.collect(dest, "n", int) == 2
    assert ts.collect(dest, "n", int) == 0
    assert ts.rd_many(...) == [("other", 2)]
    assert dest.rd_many(...) == [("n", 0), ("n", 1), ("n", 3)]


def test_copy_collect_leaves_the_originals_and_wakes_waiters(ts, dest):
    ts.out_many([("n", 1), ("n", 2)])
    taking = blocked(dest, dest.in_, "n", int)
    assert ts.copy_collect(dest, "n", int) == 2
    assert taking.result(PATIENCE) == ("n", 1)
    assert (ts.rd_many(...), dest.rd_many(...)) == ([("n", 1), ("n", 2)], [("n", 2)])


def test_collect_leaves_what_another_holds(connect, ts, dest, name):
    ts.out_many([("n", 1), ("n", 2)])
    with connect().transaction() as tx:
        tx.space(name).in_("n", 1)
        assert ts.collect(dest, "n", int) == 1
        tx.abort()
    assert (ts.rd_many(...), dest.rd_many(...)) == ([("n", 1)], [("n", 2)])


def test_nobody_sees_half_a_collect(ts, other, dest):
    ts.out_many(("n", n) for n in range(5000))
    moving = background(ts.collect, dest, "n", formal("n"), where="n % 2 == 0")
    while not moving.done():
        assert other.stats()["tuples"] in (5000, 2500)
    assert moving.result() == dest.count(...) == 2500


def test_at_capacity_out_raises_after_its_timeout(ts):
    ts.configure(capacity=1)
    ts.out("a", 1)
    for timeout in (0, 0.01):
        with pytest.raises(SpaceFull):
            ts.out("a", 2, once="key", timeout=timeout)
    assert ts.in_many(...) == [("a", 1)]
    assert ts.out("a", 3, once="key", timeout=0)


def test_at_capacity_out_waits_for_a_take(ts, other):
    ts.configure(capacity=1)
    ts.out("a", 1)
    writing = background(other.out, "a", 2)
    assert stays_waiting(writing)
    assert ts.in_("a", int) == ("a", 1)
    assert writing.result(PATIENCE) is True
    assert ts.rd_many(...) == [("a", 2)]


def test_expiry_and_a_higher_capacity_make_room(ts):
    ts.configure(capacity=1)
    ts.out("brief", ttl=0.02)
    assert ts.out("a", 1, timeout=PATIENCE)
    writing = background(ts.out, "a", 2)
    assert stays_waiting(writing)
    ts.configure(capacity=None)
    assert writing.result(PATIENCE)


def test_replace_makes_its_own_room(ts):
    ts.configure(capacity=1)
    ts.out("a", 1)
    assert ts.out("a", 2, replace=("a", int), timeout=0)


def test_a_batch_within_the_capacity_is_all_or_nothing(ts):
    ts.configure(capacity=3)
    ts.out("first")
    with pytest.raises(SpaceFull):
        ts.out_many([("a",)] * 3, timeout=0.01)
    assert ts.rd_many(...) == [("first",)]


def test_a_batch_beyond_the_capacity_goes_in_pieces(ts, other):
    tuples = [("n", n) for n in range(10)]
    ts.configure(capacity=3)
    writing = background(ts.out_many, tuples)
    assert until(lambda: other.count(...)) == 3
    assert [other.in_("n", ANY, timeout=PATIENCE) for _ in tuples] == tuples
    assert writing.result(PATIENCE) == 10


def test_a_collect_that_does_not_fit_moves_nothing(ts, dest):
    dest.configure(capacity=1)
    ts.out_many([("n", 1), ("n", 2)])
    with pytest.raises(SpaceFull):
        ts.collect(dest, "n", int)
    assert (ts.count(...), dest.count(...)) == (2, 0)
