"""Callbacks, requests, and the order of events."""

import threading
from queue import SimpleQueue

import pytest

import linda_client
from linda_client import LindaError, Timeout, formal
from tests.rig.events import drain, opened, unwrapped
from tests.rig.waiting import PATIENCE, background, blocked, stays_waiting, until

N = ("n", formal("n"))


def test_a_callback_that_raises_is_logged_and_the_subscription_lives(ts, caplog):
    results = SimpleQueue()
    opened(ts.subscribe(*N, callback=lambda m: results.put(6 // m.n)))
    ts.publish_many([("n", 0), ("n", 2)])
    assert results.get(timeout=PATIENCE) == 3
    assert "ZeroDivisionError" in caplog.text


def test_a_callbacks_gap_goes_to_on_overflow_or_the_log(ts, caplog):
    heard = []
    opened(
        ts.subscribe(
            *N, buffer=2, callback=lambda m: heard.append(m.n), on_overflow=lambda gap: heard.append(-gap.missed)
        )
    )
    opened(ts.subscribe(*N, buffer=4, callback=lambda m: None))
    ts.publish_many(("n", n) for n in range(10))
    until(lambda: len(heard) == 3 and "missed 6 events" in caplog.text)
    assert heard == [0, 1, -8]


def test_a_request_gets_a_callbacks_value_or_the_first_reply(ts, other):
    opened(ts.subscribe(*N, callback=lambda m: None))
    opened(ts.subscribe(*N, where="n > 0", callback=lambda m: m.n - 7))
    assert other.request("n", 7, timeout=PATIENCE) == 0
    with pytest.raises(Timeout):
        other.request("n", -1, timeout=0.01)

    sub = opened(ts.subscribe("ask"))
    asking = background(other.request, "ask")
    question = sub.next(PATIENCE)
    sub.reply(question, ["first"])
    sub.reply(question, ["second"])
    assert asking.result(PATIENCE) == ["first"]


def test_a_callback_may_ask_another_subscription_of_its_own_client(ts):
    opened(ts.subscribe("inner", int, callback=lambda m: m[1] + 1))
    opened(ts.subscribe("outer", int, callback=lambda m: unwrapped(ts).request("inner", m[1] * 2)))
    assert ts.request("outer", 10, timeout=PATIENCE) == 21


def test_one_groups_callbacks_run_in_the_order_of_the_events(ts):
    heard = []
    for remainder in range(3):
        opened(ts.subscribe(*N, where=f"n % 3 == {remainder}", callback=lambda m: heard.append(m.n)))
    ts.publish_many(("n", n) for n in range(300))
    until(lambda: len(heard) == 300)
    assert heard == list(range(300))


def test_nobody_sees_an_effect_before_its_cause(connect, client, ts, dest, other):
    with client.transaction() as tx:  # makes one group of the two spaces
        tx.space(ts.name).out("tie")
        tx.space(dest.name).out("tie")
    observer, heard = connect(), []
    for space in (dest, ts):
        opened(observer.space(space.name).subscribe(str, int, callback=heard.append))
    opened(ts.subscribe("cause", int, callback=lambda m: unwrapped(dest).publish("effect", m[1])))
    for n in range(30):
        other.publish("cause", n)
    until(lambda: len(heard) == 60)
    assert all(heard.index(("cause", n)) < heard.index(("effect", n)) for n in range(30))


def test_closing_a_client_wakes_a_blocked_callback_and_every_other_waiter(client, ts, other):
    heard = SimpleQueue()
    opened(ts.subscribe("go", callback=lambda m: unwrapped(ts).in_("never")))
    opened(ts.subscribe("ping", callback=heard.put))
    pulling = background(opened(ts.subscribe("nothing")).next)
    other.publish("go")
    until(lambda: other.stats()["waiters"] == 1)
    other.publish("ping")
    assert heard.get(timeout=PATIENCE) == ("ping",)
    taking = blocked(other, ts.in_, "never")
    assert stays_waiting(pulling)
    client.close()
    assert all(isinstance(call.exception(PATIENCE), LindaError) for call in (pulling, taking))
    until(lambda: other.stats()["waiters"] == other.stats()["subscriptions"] == 0)


def test_a_subscription_with_a_callback_cannot_be_pulled(ts):
    with pytest.raises(LindaError, match="has a callback"):
        drain(opened(ts.subscribe(*N, callback=print)))


def test_one_groups_callbacks_run_one_at_a_time(server, name, transport):
    heard, go = [], threading.Event()
    with linda_client.connect(server.url, transport=transport) as client:
        ts = client.space(name)
        ts.subscribe("slow", callback=lambda m: heard.append(go.wait(PATIENCE)))
        ts.subscribe("quick", callback=heard.append)
        ts.publish_many([("slow",), ("quick",)])
        assert stays_waiting(background(until, lambda: heard))
        go.set()
        until(lambda: len(heard) == 2)
    assert heard == [True, ("quick",)]
