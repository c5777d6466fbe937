"""Deadlocks at run time: who is warned, what is listed, and what is no deadlock."""

import pytest

from linda.engine.state.access import Grant
from linda.wire import protocol
from linda.wire.rights import Right
from tests.engine.bench import SPACE, query


def fork(n):
    return query(f"fork({n})")


def hold(caller, wanted, space=SPACE, **options):
    return caller.send("claim", space=space, queries=[wanted], hold=True, **options)


@pytest.fixture
def warnings(bench, monkeypatch):
    given, send = [], bench.engine.state.outbox.send

    def note(connection, id, status, body):
        if status == protocol.NOTE:
            given.append((connection.session.id, body))
        send(connection, id, status, body)

    monkeypatch.setattr(bench.engine.state.outbox, "send", note)
    return given


def ring(bench, size):
    callers = [bench.caller() for _ in range(size)]
    callers[0].out(*(("fork", n) for n in range(size)))
    firsts = [hold(caller, fork(n)) for n, caller in enumerate(callers)]
    for n, caller in enumerate(callers):
        caller.result(firsts[n])
    return callers, [hold(caller, fork((n + 1) % size), aside=[firsts[n]]) for n, caller in enumerate(callers)]


def test_a_cycle_is_listed_in_order_and_its_waiters_are_warned_once_after_a_second(bench, warnings):
    callers, waits = ring(bench, 3)
    (cycle,) = callers[0].ask("deadlocks")
    assert [(each["space"], each["template"], each["holds"]) for each in cycle] == [
        (SPACE, f'("fork", {(n + 1) % 3})', [f'("fork", {n})']) for n in range(3)
    ]
    bench.sleep(0.9)
    assert not warnings
    bench.sleep(5)
    assert [who for who, _ in warnings] == [caller.name for caller in callers]
    assert 'waits for ("fork", 1) in \'s\' while it holds ("fork", 0), in a cycle of 3' in warnings[0][1]
    callers[0].out(("fork", 1))
    assert callers[0].replies[waits[0]][0] == protocol.AGAIN
    assert callers[0].ask("deadlocks") == []


def test_a_long_ring_is_one_cycle(bench):
    callers, _ = ring(bench, 300)
    assert [len(cycle) for cycle in callers[0].ask("deadlocks")] == [300]


def test_takes_in_transactions_deadlock_too_but_one_who_only_queues_behind_is_not_listed(bench):
    one, two, three = callers = [bench.caller() for _ in range(3)]
    one.out(("fork", 0), ("fork", 1), ("fork", 2))
    txs = [caller.begin() for caller in callers]
    for n, caller in enumerate(callers):
        caller.take(fork(n), tx=txs[n])
    three.wait("take", fork(0), tx=txs[2])
    one.wait("take", fork(1), tx=txs[0])
    assert one.ask("deadlocks") == []
    two.send("read", space=SPACE, pattern=query("fork(0) as a, other() as b"), tx=txs[1])
    assert [len(cycle) for cycle in one.ask("deadlocks")] == [2]


def test_a_match_that_a_running_holder_or_a_delay_will_bring_is_no_deadlock(bench, warnings):
    (one, two), _ = ring(bench, 2)
    one.out(("fork", 1), delay=60)
    assert two.ask("deadlocks") == []
    bench.sleep(5)
    assert not warnings


def test_waiting_for_ones_own_lock_is_a_deadlock_but_making_a_batch_is_not(bench, caller, warnings):
    caller.out(("item", 1), ("fork", 0))
    caller.take(query("item(?n)"), tx=(tx := caller.begin()))
    caller.wait("take", query("item(?n)"), tx=tx)
    bench.sleep(2)
    assert not warnings
    caller.result(first := hold(caller, fork(0)))
    hold(caller, fork(0), aside=[first])
    bench.sleep(2)
    assert [text for _, text in warnings] == ["deadlock: this waits for (\"fork\", 0) in 's', which it holds itself"]


def test_a_token_sees_only_the_spaces_that_it_may_read(bench):
    one, two = bench.caller(), bench.caller()
    one.out(("fork", 0))
    one.ask("out", space="secret", tuples=[("fork", 1)])
    firsts = hold(one, fork(0)), hold(two, fork(1), "secret")
    hold(one, fork(1), "secret", aside=[firsts[0]])
    hold(two, fork(0), aside=[firsts[1]])
    assert [len(cycle) for cycle in one.ask("deadlocks")] == [2]
    ((seen,),) = bench.caller(Grant("clerk", "c:", [(SPACE, Right.READ)])).ask("deadlocks")
    assert (seen["space"], seen["holds"]) == (SPACE, [])
    assert bench.caller(Grant("other", "o:", [("x", Right.READ)])).ask("deadlocks") == []


def test_a_cycle_that_closes_when_another_holder_commits_is_warned_of(bench, warnings):
    third = bench.caller()
    third.out(("spoon", 0), ("cup", 0), ("cup", 0))
    left, right = bench.caller(), bench.caller()
    spare = third.begin()
    third.take(query("cup(0)"), tx=spare)
    txs = left.begin(), right.begin()
    left.take(query("spoon(0)"), tx=txs[0])
    right.take(query("cup(0)"), tx=txs[1])
    left.wait("take", query("cup(0)"), tx=txs[0])
    right.wait("take", query("spoon(0)"), tx=txs[1])
    bench.sleep(1.5)
    assert not warnings
    third.ask("commit", tx=spare)
    bench.sleep(2)
    assert sorted(who for who, _ in warnings) == sorted([left.name, right.name])
