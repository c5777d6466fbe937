"""What one client can cost the others: time, memory and traffic."""

import pytest

from linda.engine.engine import Engine
from linda.wire import cbor
from tests.engine.bench import SPACE, query


def test_a_big_scan_lets_others_be_served_meanwhile(bench, caller):
    caller.out(*[("n", n) for n in range(30_000)])
    scan = caller.send("count", space=SPACE, query=query("('n', ?n)", "n % 2 == 0"))
    assert bench.caller().ask("count", space="other", query=query("(...)")) == 0
    assert scan not in caller.replies
    assert caller.result(scan) == 15_000


KEPT = {
    "waiters": lambda caller, n: caller.wait("take", query("('a', n)", n=n)),
    "subscriptions": lambda caller, n: caller.ask("subscribe", space=SPACE, id=n + 2, query=query("('a',)")),
    "buffers": lambda caller, n: caller.ask("publish", space=SPACE, tuples=[["heard", n]]),
    "keys": lambda caller, n: (caller.out(("a",), once=n), caller.take(query("('a',)"))),
    "transactions": lambda caller, n: caller.begin(),
}


@pytest.mark.parametrize("kind", KEPT)
def test_whatever_a_client_makes_the_server_keep_counts_as_memory(bench, kind):
    bench.engine = Engine(bench.now, "bench", [], max_memory=2**40)
    caller, memory = bench.caller(), bench.engine.state.memory
    caller.ask("subscribe", space=SPACE, id=1, query=query("('heard', ?)"))
    KEPT[kind](caller, 0)
    before = memory.used
    for n in range(1, 101):
        KEPT[kind](caller, n)
    assert memory.used - before >= 100 * 50


def test_an_event_crosses_a_connection_once_however_many_subscriptions_want_it(bench, caller):
    for id, where in enumerate([None, None, "len(text) > 1"], 1):
        caller.ask("subscribe", space=SPACE, id=id, query=query("(?text)", where))
    writer = bench.caller()
    frame = [2, [], [2, "publish", {"space": SPACE, "tuples": [["the news"]]}]]
    bench.engine.receive(writer.connection, cbor.dumps(frame), bench.now)
    assert cbor.dumps(bench.engine.drain().replies[caller.connection]).count(b"the news") == 1
    assert [each["lag"] for each in caller.ask("subscriptions", space=SPACE)] == [1, 1, 1]
