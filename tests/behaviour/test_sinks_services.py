"""Sinks' handlers with consumer groups, aggregates and `not`, on each client and transport."""

import pytest

from linda_client import InvalidRequest, Sink, Timeout, local, on
from tests.rig.events import opened
from tests.rig.waiting import PATIENCE, until
from tests.rig.ways import Blocking

LEAST = 0
MEAN = {"by": "host", "within": 600, "aggregate": {"avg": "mean(ms)", "n": "count()"}}


class Recorder(Sink):
    def __init__(self, heard=None):
        self.heard = [] if heard is None else heard


@pytest.fixture
def pull(way):
    return lambda sink, *args: (Blocking(sink) if way.client == "asyncio" else sink).next(*args)


def test_a_group_handles_each_key_in_order_through_failures(client, ts, name):
    failed, heard = set(), []

    class Biller(Recorder):
        @on(name, when=lambda n: n >= LEAST, group="billing", by="key", attempts=2, backoff=0.01)
        def order(self, key: int, n: int):
            if n % 3 == 0 and (key, n) not in failed:
                failed.add((key, n))
                raise ValueError("not yet")
            self.heard.append((key, n))

    client.attach(Biller(heard))
    client.attach(Biller(heard))
    assert [(each["group"], each["members"]) for each in ts.subscriptions()] == [("billing", 2)]
    ts.publish_many(("order", key, n) for n in range(-1, 5) for key in range(3))
    until(lambda: len(heard) >= 15)
    assert sorted(heard, key=lambda pair: pair[0]) == [(key, n) for key in range(3) for n in range(5)]


def test_a_member_that_pulls_is_sent_nothing_until_it_asks(client, ts, name, pull):
    class Biller(Sink):
        @on(name, group="billing", pull=True, attempts=1)
        def order(self, n: int):
            return 6 // n

    idle, busy = Biller(), Biller()
    client.attach(idle)
    client.attach(busy)
    ts.publish_many(("order", n) for n in (1, 0, 2))
    assert pull(busy, "order", PATIENCE) == 6
    with pytest.raises(ZeroDivisionError):
        pull(busy, "order", PATIENCE)
    client.detach(busy)
    assert pull(idle, "order", PATIENCE) == 3
    assert "ZeroDivisionError" in client.space(f"{name}.dead").rd("order", 0, timeout=PATIENCE).meta.error


def test_two_handlers_cannot_share_a_group(client, ts, name):
    class Biller(Sink):
        @on(name, group="billing")
        def order(self, n): ...

        @on(name, group="billing")
        def refund(self, n): ...

    with pytest.raises(InvalidRequest, match="give each its own, such as group='billing-refund'"):
        client.attach(Biller())
    assert ts.subscriptions() == []


def test_a_handler_is_not_run_on_another_kind_from_the_backlog(client, ts, name):
    class Refunder(Recorder):
        @on(name, group="billing", attempts=1)
        def refund(self, n):
            self.heard.append(n)

    opened(ts.subscribe("order", int, group="billing")).close()
    ts.publish("order", 1)
    client.attach(sink := Refunder())
    assert "its own group" in client.space(f"{name}.dead").rd("order", 1, timeout=PATIENCE).meta.error
    assert sink.heard == []


@pytest.mark.parametrize("when", ["avg > 200", lambda avg: avg > 200], ids=["text", "lambda"])
@pytest.mark.parametrize("stored", [{}, {"group": "alerts"}], ids=["alone", "group"])
def test_a_guard_and_arguments_name_aggregates(client, ts, name, when, stored):
    class Alarm(Recorder):
        @on(name, when=when, **MEAN, **stored)
        def latency(self, host: str, avg: float, ms: int, *rest, n: int):
            self.heard.append((host, avg, ms, rest, n))

    client.attach(sink := Alarm())
    ts.publish_many([("latency", "a", 100), ("latency", "b", 50), ("latency", "a", 400, "x")])
    assert until(lambda: sink.heard) == [("a", 250.0, 400, ("x",), 2)]


def test_aggregates_reach_every_part_of_a_split_guard(client, ts, name, pull):
    class Alarm(Sink):
        least, most = 1000, local(25)

        @on(name, when=lambda self, avg, n: self.least < avg < self.most and bin(n) != "0b11", pull=True, **MEAN)
        def latency(self, host, *, ms, avg):
            return ms, avg

    client.attach(sink := Alarm())
    ts.publish("latency", "a", 10)  # it counts, though the guard turns it down
    sink.least = 0
    ts.publish_many(("latency", "a", ms) for ms in (20, 30, 100, -60))
    assert [pull(sink, "latency", PATIENCE) for _ in range(2)] == [(20, 15.0), (-60, 20.0)]


@pytest.mark.parametrize("stored", [{}, {"group": "unpaid", "by": "id"}], ids=["alone", "group"])
def test_a_handler_hears_of_what_did_not_happen(client, ts, name, pull, stored):
    class Reminder(Sink):
        @on(
            name,
            pattern="order(?id, ?total), not payment(?id, ?paid)",
            when=lambda total, payment: total > 0 and payment.paid >= total,
            within=0.2,
            pull=True,
            **stored,
        )
        def unpaid(self, id, order):
            return id, order.total

    client.attach(sink := Reminder())
    ts.publish_many([("order", 1, 5), ("order", 2, 0), ("order", 3, 7), ("payment", 1, 5), ("payment", 3, 6)])
    assert pull(sink, "unpaid", PATIENCE) == (3, 7)
    with pytest.raises(Timeout):
        pull(sink, "unpaid", 0)
