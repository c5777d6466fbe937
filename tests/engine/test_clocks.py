"""What is stored follows the system's clock. Leases and timeouts do not."""

import pytest

from linda.errors import LeaseLost
from linda.wire import protocol
from tests.engine.bench import SPACE, query

HOURS = 8 * 3600


def step_clock(bench, seconds):
    bench.engine.set_clock(bench.now, bench.engine.state.clock.wall + seconds)
    bench.deliver()


def test_deadlines_pass_while_the_machine_sleeps(bench, caller):
    caller.out(("reminder",), delay=3600)
    caller.out(("session",), ttl=3600, once="key", once_for=3600)
    step_clock(bench, HOURS)
    assert caller.contents() == [("reminder",)]
    assert caller.out(("again",), once="key") == [1, 1]


@pytest.mark.parametrize("step", [HOURS, -500])
def test_new_stamps_and_deadlines_go_by_the_clock_as_it_is_set(bench, caller, step):
    step_clock(bench, step)
    caller.out(("brief",), ttl=10)
    assert caller.ask("read", space=SPACE, queries=[query("(?)")])[1][0][2] == bench.now + step
    bench.sleep(9)
    assert caller.contents() == [("brief",)]
    bench.sleep(2)
    assert caller.contents() == []


@pytest.mark.parametrize("step", [HOURS, -500])
def test_leases_and_timeouts_keep_their_length(bench, caller, step):
    holder = bench.caller()
    holder.result(tx := holder.send("begin", lease=10))
    wait = caller.wait("take", query("(?)"), timeout=10)
    step_clock(bench, step)
    bench.sleep(9)
    assert wait not in caller.replies
    assert bench.engine.state.sessions[holder.name].transactions
    bench.sleep(2)
    assert caller.result(wait) is None
    with pytest.raises(LeaseLost):
        holder.ask("check", tx=tx)


def test_a_patterns_within_is_no_longer_after_the_clock_is_set_back(bench, caller):
    caller.ask("subscribe", space=SPACE, id=1, pattern=query("a(?n), b(?n)"), within=10)
    caller.out(("a", 0))
    step_clock(bench, -500)
    for n, pause in ((1, 11), (2, 9)):
        caller.out(("a", n))
        bench.sleep(pause)
        caller.out(("b", n))
    assert [entry[1][0][1] for entry in caller.entries if entry[0] == protocol.EVENT] == [["a", 2]]
