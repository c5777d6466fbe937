"""Sinks' handlers, on each client and transport."""

import copy
from dataclasses import dataclass

import pytest

import linda_client
from linda_client import InvalidGuard, InvalidRequest, InvalidTemplate, Sink, Timeout, independent, local, on, pattern
from tests.rig.events import unwrapped
from tests.rig.programs import unix_only
from tests.rig.waiting import PATIENCE, background, stays_waiting, until
from tests.rig.ways import Blocking


class Recorder(Sink):
    def __init__(self, **fields):
        self.heard = []
        for name, value in fields.items():
            setattr(self, name, value)


@pytest.fixture
def pull(way):
    return lambda sink, *args: (Blocking(sink) if way.client == "asyncio" else sink).next(*args)


def test_a_sink_follows_its_fields_until_it_is_detached(client, ts, other, name):
    class Buyer(Recorder):
        @on(name, when=lambda self, price: price < self.limit)
        def quote(self, org: str, *, price: "float"):
            self.heard.append((org, price))
            return org.lower()

    client.attach(buyer := Buyer(limit=10.0))
    assert buyer.client is unwrapped(client)
    other.publish_many([("quote", "A", 11.0), ("quote", 1, 1.0), ("quote", "B", 1), ("bid", "B", 1.0)])
    assert other.request("quote", "C", 9.0, timeout=PATIENCE) == "c"
    buyer.limit = 20.0
    client.flush()
    assert other.request("quote", "D", 19.0, timeout=PATIENCE) == "d"
    assert buyer.heard == [("C", 9.0), ("D", 19.0)]
    with pytest.raises(InvalidRequest, match="attached already"):
        client.attach(buyer)
    client.detach(buyer)
    assert other.subscriptions() == []
    buyer.limit = 30.0
    client.attach(buyer)
    assert other.request("quote", "E", 29.0, timeout=PATIENCE) == "e"


def test_subclasses_inherit_override_and_are_addressed(client, ts, name):
    heard = []

    class Base(Sink):
        @on(name, when=lambda n: n > 0, name="all")
        def tick(self, n: int):
            heard.append((type(self).__name__, n))

    class Heir(Base):
        def tick(self, n: int):
            heard.append(("override", n))

    class Contrary(Heir):
        @on(name, when=lambda n: n < 0)
        def tick(self, n: int):
            heard.append(("contrary", n))

    for cls in (Base, Heir, Contrary):
        client.attach(cls())
    for n, to in [(1, Base), (2, Heir), (3, Contrary), (-4, "all"), (5, "all"), (-6, Base)]:
        ts.publish("tick", n, to=to)
    until(lambda: ("contrary", -6) in heard)
    assert sorted(heard) == [("Base", 1), ("Base", 5), ("contrary", -6), *(("override", n) for n in (1, 2, 5))]


def test_a_pulled_handler_runs_only_at_next_and_by_the_guard_of_that_moment(client, ts, name, pull):
    class Puller(Recorder):
        @on(name, when=lambda self, n: n >= self.least, pull=True, existing=True)
        def tick(self, n: int, *rest):
            return 60 // n, rest

    ts.out_many([("tick", 0), ("tick", 1), ("tick", 2), ("tick", 3, "more")])
    client.attach(sink := Puller(least=0))
    with pytest.raises(ZeroDivisionError):
        pull(sink, "tick", PATIENCE)
    assert pull(sink, "tick", PATIENCE) == (60, ())
    sink.least = 3
    assert pull(sink, "tick", PATIENCE) == (20, ("more",))
    with pytest.raises(Timeout):
        pull(sink, "tick", 0)
    with pytest.raises(InvalidRequest, match="no handler 'tock' with pull=True; it has tick"):
        pull(sink, "tock")


def test_a_durable_pulled_event_comes_again_after_an_exception(client, ts, name, pull):
    class Flaky(Recorder):
        @on(name, pull=True, durable="d")
        def tick(self, n):
            self.heard.append(n)
            return 1 / (len(self.heard) - 1)

    client.attach(sink := Flaky())
    ts.publish("tick", 7)
    with pytest.raises(ZeroDivisionError):
        pull(sink, "tick", PATIENCE)
    assert pull(sink, "tick", PATIENCE) == 1
    assert sink.heard == [7, 7]
    until(lambda: ts.subscriptions()[0]["lag"] == 0)


def test_a_pattern_handler_takes_its_parts_by_name(client, ts, name):
    class Watcher(Recorder):
        @on(
            name,
            pattern=pattern("quote[2](?price), forecast(?price)"),
            when=lambda self, quote: quote[0].price - quote[1].price > 2 * self.drop,
        )
        def falling(self, forecast, quote):
            self.heard.append(([each.price for each in quote], forecast.price))

    client.attach(sink := Watcher(drop=100))
    sink.drop = 1
    ts.publish_many([("quote", 9), ("quote", 8), ("quote", 6), ("forecast", 5)])
    assert until(lambda: sink.heard) == [([9, 6], 5)]


def test_sinks_in_a_queue_share_the_events(client, ts, name):
    class Worker(Recorder):
        @on(name, queue="q")
        def job(self, n: int):
            self.heard.append(n)

    first, second = Worker(), Worker()
    client.attach(first)
    client.attach(second)
    ts.publish_many(("job", n) for n in range(6))
    until(lambda: len(first.heard + second.heard) == 6)
    assert sorted(first.heard + second.heard) == list(range(6))


def test_async_handlers_are_awaited_by_the_asyncio_client(way, client, ts, name, pull):
    class Doubler(Sink):
        @on(name, pull=True)
        async def tick(self, n: int):
            await self.client.space(name).out("twice", 2 * n)
            return n

    client.attach(sink := Doubler())
    ts.publish("tick", 4)
    if way.client == "asyncio":
        assert (pull(sink, "tick", PATIENCE), ts.inp("twice", int)) == (4, ("twice", 8))
    else:
        with pytest.raises(TypeError, match="needs the asyncio client"):
            pull(sink, "tick", PATIENCE)


def test_a_refused_attach_leaves_nothing_behind(client, ts, name):
    class Half(Sink):
        @on(name)
        def first(self): ...

        @on(name, by="nothing")
        def second(self): ...

    with pytest.raises(InvalidRequest, match="by="):
        client.attach(sink := Half())
    assert ts.subscriptions() == []
    with pytest.raises(InvalidRequest, match="not attached"):
        sink.next("first")


def test_a_copy_of_an_attached_sink_is_not_attached(client, ts, name):
    @dataclass
    class Buyer(Sink):
        limit: float

        @on(name, when=lambda self, price: price < self.limit)
        def quote(self, price: float): ...

    client.attach(buyer := Buyer(1.0))
    copy.copy(buyer).limit = 2.0
    client.flush()
    assert [list(each["params"].values()) for each in ts.subscriptions()] == [[1.0]]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"when": lambda self, prize: prize > 0}, InvalidGuard, "Bad.quote: unknown name `prize`"),
        ({"when": lambda self, price: price > self.absent}, InvalidGuard, "the field absent"),
        ({"when": lambda self, price: price in self.heard}, InvalidGuard, "the field heard, so it must be immutable"),
        ({"when": lambda self, price: price < self.secret, "queue": "q"}, InvalidGuard, "cannot go with queue="),
        ({"when": lambda self, price: price < self.secret, "pattern": "quote(?price)"}, InvalidGuard, "a pattern"),
        ({"when": lambda self, prev: prev.price < self.secret}, InvalidGuard, "only the server knows `prev`"),
        ({"when": True}, InvalidGuard, "takes text, a lambda"),
        ({"when": "price > self.secret"}, InvalidGuard, "write it as a lambda that takes self"),
        ({"when": lambda self, price: price < self.secret, "group": "g"}, InvalidGuard, "group=: test it in the hand"),
        ({"when": lambda price: bin(price) == "0b1", "group": "g"}, InvalidGuard, "cannot go with group="),
        ({"when": lambda self, price: price < self.heard, "group": "g"}, InvalidGuard, "share one guard.*field heard"),
        ({"pattern": "bid(?n), not quote(?price)", "within": 1}, InvalidTemplate, "price, which belongs to the event"),
        ({"pattern": "quote(?price), not bid(?price)"}, InvalidRequest, "needs within="),
        ({"aggregate": {"n": "count()"}}, InvalidRequest, "needs within="),
        ({"attempts": 2}, InvalidRequest, "with durable= or group="),
        ({"pattern": "quote(?cost)"}, InvalidTemplate, "it takes price"),
    ],
)
def test_a_bad_handler_is_refused_by_name(server, name, options, error, message):
    class Bad(Recorder):
        secret = local(0.0)

        @on(name, **options)
        def quote(self, price: float): ...

    with linda_client.connect(server.url) as client, pytest.raises(error, match=message):
        client.attach(Bad())


def test_mistakes_in_declaring_are_refused_at_once():
    with pytest.raises(InvalidRequest, match="name of a space"):
        on(lambda self: None)
    with pytest.raises(TypeError, match="where"):
        on("s", where="n > 0")
    with pytest.raises(InvalidRequest, match="two @on"):
        on("a")(on("b")(lambda self: None))
    with pytest.raises(InvalidRequest, match="two kinds"):
        independent("market/quote", "logs")


def test_a_pulled_handlers_value_answers_a_request(client, other, name, pull):
    class Doubler(Sink):
        @on(name, pull=True)
        def double(self, n: int):
            return 2 * n

    client.attach(sink := Doubler())
    asking = background(other.request, "double", 4, timeout=PATIENCE)
    assert pull(sink, "double", PATIENCE) == asking.result(PATIENCE) == 8


def test_a_handler_takes_the_options_of_subscribe(client, ts, name, pull):
    class Auditor(Sink):
        @on(name, pull=True, on="in", priority="n")
        def job(self, n: int):
            return n

    client.attach(sink := Auditor())
    ts.out_many(("job", n) for n in (1, 3, 2))
    ts.in_many("job", int, limit=2)
    assert [pull(sink, "job", PATIENCE) for _ in range(2)] == [3, 1]


@unix_only
def test_flush_waits_for_the_server_and_an_assignment_does_not(way, serve, name):
    class Buyer(Recorder):
        @on(name, when=lambda self, price: price < self.limit)
        def quote(self, price: float): ...

    server = serve()
    with way.connect(server.url) as client:
        client.attach(buyer := Buyer(limit=1.0))
        server.process.freeze()
        background(setattr, buyer, "limit", 2.0).result(PATIENCE)
        flushing = background(client.flush)
        assert stays_waiting(flushing)
        server.process.thaw()
        flushing.result(PATIENCE)
        assert [list(each["params"].values()) for each in client.space(name).subscriptions()] == [[2.0]]
