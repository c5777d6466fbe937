"""A pattern may use a request for just as long as its caller waits for the answer."""

import pytest

from linda.wire import protocol
from tests.engine.bench import SPACE, query
from tests.engine.listening import KEEPING, Listener, publish

CHORD = query("get(?n), put(?v)")


def ask(caller, n, **options):
    caller.ask("publish", space=SPACE, tuples=[["get", n]], reply=f"r{n}")
    return wait(caller, n, **options)


def wait(caller, n, **options):
    return caller.send("answer", space=SPACE, to=f"r{n}", **options)


def served(listener):
    return [(get[1], put[1]) for (get, put), _ in listener.heard()]


def times_out(bench, caller):
    ask(caller, 1, timeout=0.5)
    bench.sleep(0.6)


def never_waits(bench, caller):
    caller.ask("publish", space=SPACE, tuples=[["get", 1]], reply="r1")
    bench.sleep(1.1)


def disconnects(bench, caller):
    ask(caller, 1)
    caller.disconnect()


def leaves(bench, caller):
    ask(caller, 1)
    caller.send("bye")


def is_answered(bench, caller):
    caller.ask("publish", space=SPACE, tuples=[["get", 1]], reply="r1")
    bench.caller().ask("reply", space=SPACE, to="r1", value=0)


@pytest.mark.parametrize("keeping", KEEPING)
@pytest.mark.parametrize(
    "give_up",
    [
        *(times_out, never_waits, disconnects, leaves, is_answered),
        lambda bench, caller: ask(caller, 1, timeout=0),
        lambda bench, caller: caller.ask("cancel", call=ask(caller, 1)),
    ],
)
def test_a_request_that_was_given_up_fills_no_part(bench, caller, give_up, keeping):
    listener = Listener(bench, pattern=CHORD, **keeping)
    give_up(bench, bench.caller())
    publish(caller, ("put", "a"))
    assert served(listener) == []
    ask(caller, 2)
    assert served(listener) == [(2, "a")]


def test_a_request_lasts_for_as_long_as_its_caller_waits(bench, caller):
    listener = Listener(bench, pattern=CHORD)
    wait(caller, 1)
    caller.ask("publish", space=SPACE, tuples=[["get", 1]], reply="r1")
    ask(caller, 2)
    for _ in range(100):
        bench.sleep(1)
        caller.ask("ping")
        listener.caller.ask("ping")
    publish(caller, ("put", "a"), ("put", "b"))
    assert served(listener) == [(1, "a"), (2, "b")]


@pytest.mark.parametrize("when", ["before", "meanwhile", "after"])
def test_a_caller_that_comes_back_is_served_once(bench, caller, when):
    listeners, asker = [Listener(bench, pattern=CHORD) for _ in range(2)], bench.caller()
    ask(asker, 1)
    for now, step in (("before", asker.disconnect), ("meanwhile", asker.connect)):
        if when == now:
            publish(caller, ("put", "a"), ("put", "b"))
        step()
    wait(asker, 1)
    if when == "after":
        publish(caller, ("put", "a"), ("put", "b"))
    asker.disconnect()
    asker.connect()
    wait(asker, 1)
    assert [served(each) for each in listeners] == [[(1, "a")]] * 2


def test_a_request_does_not_come_back_after_its_time(bench, caller):
    listener, asker = Listener(bench, pattern=CHORD, within=2), bench.caller()
    ask(asker, 1)
    asker.disconnect()
    bench.sleep(1.5)
    publish(caller, ("put", "a"))
    bench.sleep(1)
    asker.connect()
    wait(asker, 1)
    assert served(listener) == []


def test_a_request_that_has_lapsed_leaves_nothing_behind(bench, caller):
    listener = Listener(bench, pattern=CHORD)
    times_out(bench, caller)
    requests = bench.engine.state.router.requests
    assert requests._requests
    bench.sleep(61)
    assert not (requests._requests or requests._awaited)
    assert not [entry for entry in listener.caller.entries if entry[0] == protocol.EVENT]
