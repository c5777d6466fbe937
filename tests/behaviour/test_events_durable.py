"""Durable subscriptions: each event at least once, whoever comes and goes."""

import pytest

import linda_client
from linda_client import LimitExceeded, Unavailable, formal
from tests.rig.events import drain, numbers, opened, take, unwrapped
from tests.rig.waiting import PATIENCE, until

N = ("n", formal("n"))


def test_the_backlog_outlasts_the_buffer_and_the_client(connect, ts):
    first = connect()
    opened(first.space(ts.name).subscribe(*N, durable="d", buffer=2))
    first.close()
    ts.publish_many(("n", n) for n in range(20))
    assert [(each["durable"], each["lag"]) for each in ts.subscriptions()] == [("d", 20)]
    with ts.subscribe(*N, durable="d", buffer=2) as sub:
        assert numbers(take(sub, 15)) == list(range(15))
    with ts.subscribe(*N, durable="d") as sub:
        assert numbers(drain(sub)) == list(range(15, 20))
    assert (ts.unsubscribe("d"), ts.unsubscribe("d"), ts.subscriptions()) == (True, False, [])


def test_an_event_comes_again_after_an_exception_inside_with(ts):
    def handle():
        with ts.subscribe(*N, durable="d") as sub:
            ts.publish_many([("n", 1), ("n", 0), ("n", 2)])
            for m in sub:
                assert 1 / m.n

    with pytest.raises(ZeroDivisionError):
        handle()
    assert numbers(drain(opened(ts.subscribe(*N, durable="d")))) == [0, 2]


def test_an_event_whose_callback_always_raises_ends_in_the_dead_space(client, ts):
    tried = []
    opened(ts.subscribe(*N, durable="d", callback=lambda m: tried.append(m.n) or 1 / m.n))
    ts.publish_many([("n", 0), ("n", 1)])
    assert "ZeroDivisionError" in client.space(f"{ts.name}.dead").rd("n", 0, timeout=PATIENCE).meta.error
    until(lambda: ts.subscriptions()[0]["lag"] == 0)
    assert sorted(tried) == [0, 0, 0, 0, 0, 1]


def test_a_new_subscriber_takes_over_and_its_own_guard_judges_the_backlog(ts, other):
    ts.out("n", 1)
    former = opened(ts.subscribe(*N, durable="d", existing=True))
    ts.publish_many([("n", 2), ("n", 3)])
    assert former.next(PATIENCE) == ("n", 1)
    heir = opened(other.subscribe(*N, durable="d", existing=True, where="n != 2"))
    assert numbers(drain(heir)) == [1, 3]
    with pytest.raises(Unavailable, match="taken over"):
        take(former, 3)


def test_a_backlog_can_be_taken_over_at_the_limit_on_subscriptions(serve):
    with linda_client.connect(serve("--max-subscriptions", 1).url) as client:
        ts = client.space()
        ts.subscribe(*N, durable="d").close()
        ts.publish("n", 1)
        with pytest.raises(LimitExceeded, match="durable"):
            ts.subscribe(*N, durable="another")
        assert ts.subscribe(*N, durable="d").next(PATIENCE) == ("n", 1)


def test_an_event_is_not_handled_until_its_callback_returns(ts, other):
    opened(ts.subscribe(*N, durable="d", callback=lambda m: unwrapped(ts).in_("go")))
    other.publish("n", 1)
    until(lambda: other.stats()["waiters"])
    assert other.subscriptions()[0]["lag"] == 1
    other.out("go")
    until(lambda: other.subscriptions()[0]["lag"] == 0)
