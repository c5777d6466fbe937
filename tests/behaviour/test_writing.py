import time

import pytest

from linda_client import ANY, InvalidValue, Timeout, formal, template
from tests.rig.waiting import PATIENCE, background, blocked, until

HOUR = 3600


def test_no_operation_sees_a_tuple_past_its_ttl(ts, dest):
    blind = {
        "rdp": lambda: ts.rdp("a") is None,
        "inp": lambda: ts.inp("a") is None,
        "rd_many": lambda: ts.rd_many("a", state="any") == [],
        "in_many": lambda: ts.in_many("a") == [],
        "count": lambda: ts.count("a", state="any") == 0,
        "collect": lambda: ts.collect(dest, "a") == 0,
        "copy_collect": lambda: ts.copy_collect(dest, "a") == 0,
        "explain": lambda: not ts.explain("a")["matches"],
        "stats": lambda: ts.stats()["tuples"] == 0,
        "unless": lambda: ts.out("b", unless=("a",)),
    }
    for operation, sees_nothing in blind.items():
        ts.out("a", ttl=0.002)
        time.sleep(0.004)  # waiting on a condition would be an operation, and might sweep the tuple first
        assert sees_nothing(), operation


def test_a_tuple_is_there_until_its_ttl(ts):
    ts.out("long", ttl=HOUR)
    ts.out_many([("brief",)] * 2, ttl=0.02)
    until(lambda: ts.rd_many(...) == [("long",)])


def test_a_delayed_tuple_is_hidden_and_then_wakes_a_waiter(ts):
    ts.out("a", "late", delay=HOUR)
    taking = blocked(ts, ts.in_, "a", str)
    written = time.monotonic()
    ts.out("a", "soon", delay=0.1)
    assert taking.result(PATIENCE) == ("a", "soon")
    assert time.monotonic() - written > 0.08
    assert ts.rdp("a", str) is None


def test_replace_removes_all_matches_first(ts):
    ts.out_many([("config", 1), ("other", 2), ("config", 3)])
    assert ts.out("config", 4, replace=("config", int)) is True
    assert ts.rd_many(...) == [("other", 2), ("config", 4)]
    ts.out("new", 5, replace=template('("new", ?)'))
    assert ts.count(...) == 3


def test_replace_removes_delayed_matches_too(ts):
    ts.out("reminder", 1, delay=HOUR)
    ts.out("reminder", 2, delay=HOUR, replace=("reminder", int))
    assert ts.rd_many(..., state="any") == [("reminder", 2)]


def test_a_reader_never_sees_the_middle_of_a_replace(ts, other):
    ts.out("config", 0)
    replacing = background(lambda: [ts.out("config", n, replace=("config", int)) for n in range(40)])
    while not replacing.done():
        assert other.count("config", int) == 1
    assert all(replacing.result())


def test_unless_adds_nothing_beside_a_match(ts):
    assert ts.out("leader", "a", unless=("leader", str)) is True
    assert ts.out("leader", "b", unless=template('("leader", ?)')) is False
    assert ts.in_many(...) == [("leader", "a")]
    assert ts.out("leader", "c", unless=("leader", str)) is True


def test_unless_sees_held_and_delayed_tuples(client, ts, other, name):
    ts.out("delayed", delay=HOUR)
    ts.out("held")
    with client.transaction() as tx:
        tx.space(name).in_("held")
        assert not other.out("new", unless=("held",))
        assert not other.out("new", unless=("delayed",))


def test_of_racing_writers_one_wins(ts, other):
    for option in ({"unless": ("leader", ANY)}, {"once": "election"}):
        racers = [background(space.out, "leader", n, **option) for n, space in enumerate((ts, other) * 3)]
        assert sum(racer.result(PATIENCE) for racer in racers) == len(ts.in_many(...)) == 1


def test_a_once_key_outlives_its_tuple_and_belongs_to_its_space(ts, other, dest):
    assert ts.out("page", 1, once="key") is True
    ts.in_("page", 1)
    assert other.out("page", 2, once="key") is False
    assert ts.count(...) == 0
    assert dest.out("page", 3, once="key") is True


def test_once_true_makes_the_tuple_the_key(ts):
    assert [ts.out("page", url, once=True) for url in "aba"] == [True, True, False]
    ts.forget(("page", "a"))
    assert [ts.out("page", url, once=True) for url in "ab"] == [True, False]


def test_a_falsy_value_is_still_a_once_key(ts):
    assert [ts.out("a", once=key) for key in (0, "", 0, "")] == [True, True, False, False]


def test_forget_and_once_for_release_a_key(ts):
    assert ts.out("a", once="kept", once_for=HOUR) and ts.out("a", once="brief", once_for=0.02)
    until(lambda: ts.out("a", once="brief"))
    assert not ts.out("a", once="kept")
    ts.forget("kept")
    ts.forget("never used")
    assert ts.out("a", once="kept")


def test_a_write_that_is_turned_down_has_no_effect(ts):
    ts.out("a", 1, once="used")
    assert not ts.out("a", 2, once="used", replace=("a", int))
    assert not ts.out("a", 3, once="fresh", unless=("a", int))
    assert ts.rd_many(...) == [("a", 1)]
    assert ts.out("a", 4, once="fresh")


def test_out_many_takes_any_iterable_and_counts_what_it_added(ts):
    assert ts.out_many(("n", n) for n in range(3)) == 3
    assert ts.out_many([]) == 0
    assert ts.out_many(ts.in_many("n", formal("n"))) == 3
    assert ts.rd_many(...) == [("n", 0), ("n", 1), ("n", 2)]


def test_out_many_with_once_skips_repeats_within_and_across_batches(ts):
    assert ts.out_many([("a", 1), ("a", 1), ("a", 2)], once=True) == 2
    assert ts.out_many([("a", 2), ("a", 3)], once=True) == 1
    assert ts.out_many([("b", "x", 1), ("b", "y", 2), ("b", "x", 3)], once=lambda row: row[1], once_for=HOUR) == 2
    assert not ts.out("b", once="y")
    assert ts.rd_many("b", ...) == [("b", "x", 1), ("b", "y", 2)]


def test_out_many_has_the_other_options_of_out(ts):
    ts.out("n", 0)
    assert ts.out_many([("n", 1), ("n", 2)], replace=("n", int)) == 2
    assert ts.out_many([("n", 3), ("n", 4)], unless=("n", int)) == 0
    assert ts.out_many([("n", 5), ("n", 6)], delay=HOUR) == 2
    assert ts.rd_many(...) == [("n", 1), ("n", 2)]
    assert ts.count(..., state="delayed") == 2


def test_one_invalid_tuple_stops_its_batch_and_is_named(ts):
    batch = [("n", n) for n in range(100)]
    batch[57] = ("n", object())
    with pytest.raises(InvalidValue, match=r"tuple 57\b"):
        ts.out_many(batch, once=True)
    with pytest.raises(Timeout):
        ts.rd(..., timeout=0)
    assert ts.out("n", 0, once=True)


def test_an_iterable_that_raises_stores_nothing(ts):
    with pytest.raises(ZeroDivisionError):
        ts.out_many(("n", 1 / n) for n in (2, 1, 0))
    assert ts.count(...) == 0


def test_a_batch_in_pieces_replaces_with_the_first_piece_that_adds_something(ts):
    ts.out_many([("k", 1), ("k", 2)], once=True)
    ts.out("old", replace=(...,))
    ts.configure(capacity=2)
    assert ts.out_many([("k", 1), ("k", 2), ("k", 3)], once=True, replace=("old",)) == 1
    assert ts.rd_many(...) == [("k", 3)]
