"""Addressing sinks, answering from patterns, and records in patterns, on each client and transport."""

import asyncio
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from linda_client import InvalidRequest, InvalidTemplate, Sink, Timeout, aio, connect, formal, on, pattern
from tests.rig.events import opened
from tests.rig.waiting import PATIENCE, until


@dataclass
class Quote:
    org: str
    price: float


class Audited:
    """It is no sink."""


@pytest.fixture
def asking(server):
    """Make a request from another client, and give its future."""
    with ThreadPoolExecutor() as pool, connect(server.url) as other:
        yield lambda space, *fields: pool.submit(other.space(space).request, *fields, timeout=PATIENCE)


@pytest.mark.parametrize("options", [{}, {"queue": "q"}])
def test_one_sink_is_reached_by_its_name_or_as_an_object(client, ts, name, options):
    class Stock(Sink):
        def __iter__(self):
            return iter(())

        @on(name, **options)
        def who(self):
            return id(self)

    sinks = [Stock() for _ in range(40)]
    for n, sink in enumerate(sinks):
        client.attach(sink, name=f"s{n}" if n else None)
    assert [ts.request("who", to=sink, timeout=PATIENCE) for sink in sinks[:3]] == [*map(id, sinks[:3])]
    assert ts.request("who", to="s7", timeout=PATIENCE) == id(sinks[7])
    assert {ts.request("who", to=sinks[5:], timeout=PATIENCE) for _ in range(8)} <= {*map(id, sinks[5:])}
    assert "s7" in [each["name"] for each in ts.subscriptions()]
    client.detach(sinks[0])
    with pytest.raises(InvalidRequest, match="a Stock that is not attached"):
        ts.publish("who", to=sinks[0])
    with pytest.raises(InvalidRequest, match="name= takes a text"):
        client.attach(sinks[0], name="")
    with pytest.raises(InvalidRequest, match="to= takes a name"):
        ts.publish("who", to=7)


def test_a_class_reaches_the_sinks_that_inherit_it(client, ts, name):
    heard = []

    class Plain(Sink):
        @on(name)
        def e(self, n: int):
            heard.append((type(self).__name__, n))

    class Mixed(Audited, Plain): ...

    client.attach(Plain())
    client.attach(Mixed())
    ts.publish("e", 1, to=Audited)
    ts.publish("e", 2, to=object)
    until(lambda: len(heard) >= 3)
    assert heard == [("Mixed", 1), ("Plain", 2), ("Mixed", 2)]


def test_a_member_as_an_address_stands_for_its_group(client, ts, name):
    class Biller(Sink):
        @on(name, group="billing")
        def order(self, n: int):
            return -n

    first, second = Biller(), Biller()
    client.attach(first)
    client.attach(second)
    assert [ts.request("order", 1, to=each, timeout=PATIENCE) for each in (first, second)] == [-1, -1]


@pytest.mark.parametrize("text", ["get(), put(?v)", "put(?v), get()"])
def test_a_chord_answers_its_caller_and_spends_nothing_on_one_that_left(client, ts, name, text):
    class Buffer(Sink):
        @on(name, pattern=text)
        def both(self, v):
            return v

    client.attach(Buffer())
    with pytest.raises(Timeout):
        ts.request("get", timeout=0.01)
    ts.publish("put", 1)
    assert ts.request("get", timeout=PATIENCE) == 1


def test_a_callback_answers_every_request_among_its_events(ts, name, asking):
    meeting = pattern(f'meet[2](?n), host(?m) @ "{name}-b", go()')
    with opened(ts.subscribe(meeting, callback=lambda m: m.meet.pop().n + m.meet.pop().n + m.m)):
        answers = [asking(name, "meet", 1), asking(name, "meet", 2), asking(f"{name}-b", "host", 4)]
        ts.publish("go")
        assert [each.result() for each in answers] == [7, 7, 7]


def test_reply_takes_a_whole_match_or_one_of_its_events(ts, name, asking):
    with opened(ts.subscribe(pattern(f'ask() @ "{name}-b", bid(), go()'))) as sub:
        ask, bid = asking(f"{name}-b", "ask"), asking(name, "bid")
        ts.publish("go")
        m = sub.next(PATIENCE)
        with pytest.raises(InvalidRequest, match="came from request"):
            sub.reply(m.go, 0)
        sub.reply(m.ask, 1)
        assert ask.result() == 1
        sub.reply(m, 2)
        assert bid.result() == 2


@pytest.mark.parametrize("turns", [1, 2, 5, 200])
def test_a_request_that_is_cancelled_at_any_point_fills_no_part(server, name, turns):
    async def main():
        async with aio.connect(server.url) as client:
            ts = client.space(name)
            await ts.subscribe(pattern("get(), put(?v)"), callback=lambda m: m.v)
            asking = asyncio.ensure_future(ts.request("get"))
            for _ in range(turns):
                await asyncio.sleep(0)
            asking.cancel()
            await asyncio.wait([asking])
            await ts.publish("put", 1)
            return await ts.request("get", timeout=PATIENCE)

    assert asyncio.run(main()) == 1


def test_a_pattern_rebuilds_its_record_classes(client, ts, name):
    heard, ticker = [], pattern("ticker[2](?q:Quote), last(?count:Quote)", Quote=Quote)

    class Broker(Sink):
        floor = 1.0

        @on(name, pattern=ticker, when=lambda self, count: count.price > self.floor)
        def react(self, ticker, count):
            heard.append([ticker[0].q, ticker[1].q, count])

    client.attach(Broker())
    quotes = [Quote("IBM", float(n)) for n in range(3)]
    ts.out_many(zip(("ticker", "ticker", "last"), quotes, strict=True))
    until(lambda: heard)
    m = pickle.loads(pickle.dumps(ts.inp(ticker)))
    assert heard == [quotes] == [[m.ticker[0].q, m["ticker"][1].q, m.count]]
    assert {type(each) for each in (*heard[0], m.count)} == {Quote}
    assert repr(ticker).endswith(", Quote=Quote)")


@pytest.mark.parametrize(("given", "why"), [({"Q": Quote}, "are called Quote"), ({"Q": int}, "nor a record class")])
def test_a_class_that_the_pattern_could_never_rebuild_is_refused(given, why):
    with pytest.raises(InvalidTemplate, match=why):
        pattern("ticker(?q:Q)", **given)


def test_a_member_is_told_what_an_earlier_event_lacks(ts):
    opened(ts.subscribe("e", formal("n"), formal("rows"), group="g")).close()
    ts.publish("e", 1, [])
    newer = "e", formal("n"), [formal("first")], formal("more")
    with opened(ts.subscribe(*newer, group="g", within=9, aggregate={"seen": "count()"})) as sub:
        m = sub.next(PATIENCE)
    assert (m.n, m["n"], m.seen, m["seen"]) == (1, 1, None, None)
    for name, where in (("more", "field 3"), ("first", r"field 2\[0\]")):
        with pytest.raises(AttributeError, match=f"lacks {where}, as one that a group stored"):
            getattr(m, name)
        with pytest.raises(KeyError, match=f"lacks {where}"):
            m[name]


def test_a_member_is_told_what_an_earlier_match_lacks(ts):
    opened(ts.subscribe(pattern("a(?n), b()"), group="g")).close()
    ts.publish_many([("a", 1), ("b",)])
    with opened(ts.subscribe(pattern("a(?n), b(?more)"), group="g")) as sub:
        m = sub.next(PATIENCE)
    assert (m.n, m["n"], m["b"], hasattr(m, "more")) == (1, 1, ("b",), False)
    with pytest.raises(KeyError, match="lacks field 1"):
        m["more"]
