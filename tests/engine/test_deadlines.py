"""Requests while the sweep, or the timers, are behind."""

import pytest

from linda.wire import protocol
from tests.engine.bench import SPACE, query, tuples_of

MANY = 12_000
SEEN = query("seen(?n)")


def unswept(bench):
    space = bench.engine.state.spaces[SPACE]
    return sum(shelf.rows.size for shelf in space.shelves)


def heard(caller):
    rows = [entry[1][0] for entry in caller.entries if entry[0] == protocol.EVENT]
    return [(row[4] or {}).get("kind", "out") for row in rows]


@pytest.mark.parametrize("delay", [0, 1])
@pytest.mark.parametrize("where", [None, "n >= 0", "n % 2 == 0"])
def test_what_has_expired_is_not_seen_before_it_is_swept(bench, caller, delay, where):
    wanted = query("seen(?n)", where)
    caller.out(*[("seen", n) for n in range(MANY)], ttl=5, delay=delay)
    caller.out(("seen", 2 * MANY))
    caller.ask("count", space=SPACE, query=wanted)
    bench.engine.state.clock.calendar.cancel(bench.engine.state.spaces[SPACE].deadlines._alarm)
    bench.now += 6
    assert caller.ask("count", space=SPACE, query=wanted, state="any") == 1
    assert caller.take(query("seen(7)")) == []
    for order in ({}, {"order_by": "n"}):
        assert tuples_of(caller.result(caller.wait("read", wanted, limit=9, **order))) == [("seen", 2 * MANY)]
    assert caller.take(wanted) == [("seen", 2 * MANY)]
    assert caller.ask("wait_empty", space=SPACE, query=wanted, timeout=0)
    assert unswept(bench) == MANY


def test_expired_tuples_leave_room_before_they_are_swept(bench, caller):
    caller.ask("configure", space=SPACE, capacity=MANY)
    caller.out(*[("seen", n) for n in range(MANY)], ttl=5)
    bench.now += 6
    assert caller.out(*[("new", n) for n in range(MANY - 1)], timeout=0) == [MANY - 1] * 2
    assert caller.out(("new", -1), timeout=0) == [1, 1]
    assert caller.send("out", space=SPACE, tuples=[("one too many",)]) not in caller.replies


def test_many_delays_end_oldest_first_and_no_request_waits_for_them(bench, caller):
    caller.out(*[("seen", n) for n in range(MANY)], delay=5)
    bench.now += 6
    assert caller.take(SEEN) == [("seen", 0)]
    assert bench.engine.state.spaces[SPACE].delayed.rows.size
    bench.sleep(1)
    assert caller.ask("count", space=SPACE, query=SEEN) == MANY - 1


@pytest.mark.parametrize("options", [{}, {"replace": query("seen(-1)")}, {"unless": query("seen(-1)")}])
@pytest.mark.parametrize("in_transaction", [False, True])
def test_a_tuple_is_heard_to_expire_before_its_successor_is_written(bench, caller, options, in_transaction):
    caller.out(*[("seen", n) for n in range(MANY)], ("seen", -1), ttl=5)
    caller.ask("subscribe", id=1, space=SPACE, query=query("seen(-1)"), on=["out", "expire"])
    tx = {"tx": caller.begin()} if in_transaction else {}
    bench.now += 6
    caller.out(("seen", -1), **options, **tx)
    if tx:
        caller.ask("commit", **tx)
    bench.sleep(1)
    assert heard(caller) == ["expire", "out"]


def test_a_newcomer_does_not_hear_of_an_expiry_after_the_tuple_that_followed_it(bench, caller):
    caller.out(*[("seen", n) for n in range(MANY)], ("seen", -1), ttl=5)
    bench.now += 6
    caller.out(("seen", -1))
    caller.ask("subscribe", id=1, space=SPACE, query=query("seen(-1)"), on=["out", "expire"], existing=True)
    bench.sleep(1)
    assert heard(caller) == ["out"]


def test_a_subscriber_that_does_not_hear_of_expiry_makes_no_writer_wait(bench, caller):
    caller.out(*[("seen", n) for n in range(MANY)], ttl=5)
    caller.ask("subscribe", id=1, space=SPACE, query=SEEN)
    bench.now += 6
    caller.out(("seen", -1))
    assert unswept(bench) > MANY // 2


def test_a_key_is_free_on_time_though_its_timer_is_late(bench, caller):
    caller.out(*[("seen", n) for n in range(3000)], keys=True, once_for=5)
    caller.out(("a",), once="a", once_for=5.5)
    caller.out(("b",), once="b", once_for=5.5)
    bench.now += 6
    assert caller.out(("a",), once="a") == [1, 1]
    assert caller.ask("forget", space=SPACE, key="b") is False
    assert len(bench.engine.state.spaces[SPACE].keys) > 1
    bench.sleep(1)
    assert caller.out(("a",), once="a") is None
