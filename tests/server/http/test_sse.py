"""Server-sent events, `publish`, and what event classes and filters add to the other routes."""

import asyncio
import json
import math
import socket
from contextlib import ExitStack, closing
from datetime import datetime
from decimal import Decimal
from http.client import HTTPConnection
from itertools import takewhile
from urllib.parse import urlencode

import pytest

from linda.server.http import sse
from linda.server.server import Options, serving
from linda_client import connect
from tests.rig.http import request
from tests.rig.programs import Process, require
from tests.rig.waiting import PATIENCE, until

FIVE = {"$decimal": "5"}


class Reader:
    def __init__(self, response):
        self.response = response

    def block(self):
        lines = takewhile(bool, (line.decode().removesuffix("\n") for line in self.response))
        return dict(line.split(": ", 1) for line in lines)

    def next(self):
        block = self.block()
        return block.get("event", "message"), json.loads(block["data"])

    def tuples(self, count):
        return [self.next()[1]["tuple"] for _ in range(count)]


@pytest.fixture
def listen(server, name):
    with ExitStack() as stack:

        def start(headers=None, to=server, **query):
            connection = stack.enter_context(closing(HTTPConnection("127.0.0.1", to.port, timeout=PATIENCE)))
            connection.request("GET", f"/v1/spaces/{name}/events?{urlencode(query)}", headers=headers or {})
            reader = Reader(stack.enter_context(connection.getresponse()))
            assert (reader.response.status, reader.response.headers["Content-Type"]) == (200, "text/event-stream")
            assert reader.block() == {"": "subscribed", "id": "0"}
            reader.hang_up = lambda: connection.sock.shutdown(socket.SHUT_RDWR)
            return reader

        yield start


def test_only_events_that_pass_the_guard_arrive_with_their_bindings(listen, either):
    reader = listen(template="quote(org, ?price)", where="price < most", params='{"org": "IBM", "most": 10}')
    for fields in (["quote", "HP", 1.0], ["quote", "IBM", 11.0], ["quote", "IBM", 9.5]):
        assert either.post("publish", tuple=fields).body == {"published": True}
    kind, event = reader.next()
    assert (kind, event["tuple"], event["bindings"]) == ("message", ["quote", "IBM", 9.5], {"price": 9.5})
    assert (event["meta"]["kind"], event["meta"]["source"]) == ("out", "http:127.0.0.1")
    assert datetime.fromisoformat(event["meta"]["time"]).tzinfo
    assert either.count() == 0


def test_values_keep_their_types_and_cannot_forge_a_message(listen, ts):
    reader, text = listen(), "a\n\nevent: gap\r\ndata: 1\u2028"
    ts.publish(text, Decimal("1.10"), (1, 2))
    assert reader.tuples(1) == [[text, {"$decimal": "1.10"}, {"$tuple": [1, 2]}]]


def test_existing_tuples_come_first_however_small_the_buffer(listen, ts):
    ts.out_many(("n", n) for n in range(500))
    reader = listen(existing="true", buffer=5)
    ts.out("n", 500)
    assert reader.tuples(501) == [["n", n] for n in range(501)]


def test_takes_and_expiries_say_their_kind(listen, ts):
    reader = listen(on="in,expire")
    ts.out("a")
    ts.in_("a")
    ts.out("b", ttl=0.01)
    heard = [reader.next()[1] for _ in range(2)]
    assert [(event["tuple"], event["meta"]["kind"]) for event in heard] == [(["a"], "in"), (["b"], "expire")]


def test_an_address_picks_the_readers(listen, routes):
    a, b = listen(name="a"), listen(name="b")
    for n, to in enumerate(["a", ["b", "c"], None]):
        routes.post("publish", tuple=[n], to=to)
    assert (a.tuples(2), b.tuples(2)) == ([[0], [2]], [[1], [2]])


def test_a_queue_shares_its_events(listen, ts):
    a, b = listen(queue="q"), listen(queue="q")
    ts.publish_many((n,) for n in range(4))
    assert sorted(a.tuples(2) + b.tuples(2)) == [[0], [1], [2], [3]]


def test_history_is_kept_by_a_formal(listen, ts):
    reader = listen(template="(?org, ?price)", where="price < prev.price", by="org")
    ts.publish_many([("a", 5), ("b", 1), ("a", 4)])
    assert reader.tuples(1) == [["a", 4]]


def test_aggregates_are_bindings_that_the_guard_reads(listen, ts):
    aggregate = json.dumps({"n": "count()", "avg": "mean(ms)"})
    reader = listen(template="latency(?host, ?ms)", aggregate=aggregate, within=600, by="host", where="avg > 200")
    ts.publish_many(("latency", *each) for each in [("a", 100), ("b", 50), ("a", 400)])
    event = reader.next()[1]
    assert (event["tuple"], event["bindings"]) == (["latency", "a", 400], {"host": "a", "ms": 400, "n": 2, "avg": 250})


def test_aggregates_that_json_lacks_are_spelled_as_other_values(listen, ts):
    reader = listen(template="(?key, ?x)", aggregate='{"total": "sum(x)"}', within="6e2", by="key")
    ts.publish_many([(1, "text"), (2, 2**70), (3, math.inf), (3, -math.inf)])
    totals = [reader.next()[1]["bindings"]["total"] for _ in range(4)]
    assert totals == [0, {"$int": str(2**70)}, {"$float": "inf"}, {"$float": "nan"}]


def test_an_absence_is_a_match_of_the_other_parts(listen, ts):
    reader = listen(pattern="order(?id, shop), not payment(?id)", params='{"shop": "x"}', within=0.3)
    ts.publish_many([("order", 1, "x"), ("order", 2, "y"), ("order", 3, "x"), ("payment", 1)])
    event = reader.next()[1]
    assert event.pop("meta")["kind"] == "out"
    assert event == {"parts": {"order": {"tuple": ["order", 3, "x"], "bindings": {"id": 3}}}, "bindings": {"id": 3}}


def test_a_pattern_has_windows_and_other_spaces_and_the_meta_of_its_newest_event(listen, ts, name):
    ts.out("limit", Decimal(5))
    ts.collect(f"{name}-other", "limit", Decimal)
    ts.out_many([("q", 1), ("q", 2)])
    reader = listen(pattern=f'q[2](?p), limit(?top) as l @ "{name}-other"', existing="true", keep=5, strict="false")
    event = reader.next()[1]
    assert [each["bindings"] for each in event["parts"]["q"]] == [{"p": 1}, {"p": 2}]
    assert (event["parts"]["l"]["tuple"], event["bindings"]) == (["limit", FIVE], {"top": FIVE})
    assert event["meta"]["seq"] == ts.rd("q", 2).meta.seq


@pytest.mark.parametrize(
    ("query", "code", "remedy"),
    [
        ({"aggregate": '{"n": "count()"}'}, "invalid_request", "needs within"),
        ({"within": 1}, "invalid_request", "without aggregate"),
        ({"within": 1, "aggregate": "n=count()"}, "invalid_request", "a JSON map from names to texts"),
        ({"within": 1, "aggregate": "null"}, "invalid_request", "a JSON map from names to texts"),
        ({"within": 1, "aggregate": '{"n": 1}'}, "invalid_request", "a JSON map from names to texts"),
        ({"within": 1, "aggregate": "{}"}, "invalid_request", "name at least one"),
        ({"within": 1, "aggregate": '{"n": "median(x)"}'}, "invalid_request", "write count(), sum(x)"),
        ({"within": 1, "aggregate": '{"n": "sum(x)"}'}, "invalid_guard", "unknown name `x`"),
        ({"within": 1, "aggregate": '{"n": "count()"}', "selector": "n > 1"}, "invalid_request", "as text"),
        ({"within": 1, "aggregate": '{"n": "count()"}', "pattern": "a(), b()"}, "invalid_request", "single template"),
        ({"pattern": "a(?n), not b(?n)"}, "invalid_request", "needs within"),
        ({"pattern": "not b(?n)", "within": 1}, "invalid_template", "the last part, after"),
        ({"pattern": "a(?n), not b(?n)", "within": 1, "queue": "q"}, "invalid_request", "same absence"),
        ({"pattern": "a(?n), b(?n)", "selector": "n > 1"}, "invalid_request", "text"),
        ({"pattern": "a(?n), b(?n)", "template": "a(?n)"}, "invalid_request", "either template or pattern"),
        ({"pattern": ""}, "invalid_template", "expected a part"),
        ({"template": "a(?n), not b(?n)", "within": 1}, "invalid_template", "give it as pattern"),
        ({"pattern": "a(?n), b(?n)", "keep": 1.5}, "invalid_request", "keep"),
        *(({"pattern": "a(), not b()", "within": bad}, "invalid_request", "within") for bad in ("1m", "-1", "nan", "")),
    ],
    ids=str,
)
def test_bad_aggregates_and_patterns_are_refused_with_the_remedy(server, name, query, code, remedy):
    response = request(server, "GET", f"/v1/spaces/{name}/events?{urlencode(query)}")
    assert response.problem == (400, code)
    assert remedy in response.body["detail"]


def test_an_advertised_class_names_the_bindings_and_refuses_misfits(listen, ts, routes):
    ts.advertise("Seen(badge:int, sensor:int)")
    reader = listen(template="Seen(...)")
    routes.out("Seen", 17, 29)
    assert reader.next()[1]["bindings"] == {"badge": 17, "sensor": 29}
    assert routes.post("inp", template="Seen(...)").body["bindings"] == {"badge": 17, "sensor": 29}
    assert routes.post("publish", tuple=["Seen", "x", 1]).problem == (422, "schema_error")


@pytest.mark.parametrize("guard", [{"selector": "n BETWEEN 2 AND 3"}, {"siena": "int n > 1"}], ids=str)
def test_a_guard_may_be_a_selector_or_a_filter(listen, either, guard):
    reader = listen(template="(?n)", **guard)
    either.out(1)
    either.out(2)
    assert reader.tuples(1) == [[2]]
    assert either.post("rdp", template="(?n)", where=guard).body["tuple"] == [2]


@pytest.mark.parametrize("where", [5, {"sql": "n > 1"}, {"selector": 1}, {"selector": "n > 1", "siena": ""}], ids=str)
def test_any_other_guard_is_refused(routes, where):
    assert routes.post("rdp", template="(?n)", where=where).problem == (400, "invalid_request")


def test_a_stalled_reader_slows_nobody_and_learns_what_it_missed(listen, ts):
    stalled, quick, total = listen(buffer=4), listen(), 120
    for n in range(total):  # 30 MB, which is more than sockets hold
        ts.publish(n, "x" * 250_000)
        assert quick.tuples(1)[0][0] == n
    assert max(each["lag"] for each in ts.subscriptions()) <= 4
    position = gaps = 0
    while position < total:
        kind, data = stalled.next()
        assert kind == "gap" or data["tuple"][0] == position
        position, gaps = position + data.get("missed", 1), gaps + (kind == "gap")
    ts.publish("after")
    assert (position, gaps > 0, stalled.tuples(1)) == (total, True, [["after"]])


def test_the_stream_goes_on_when_its_space_joins_a_causal_group(listen, ts, name):
    reader = listen()
    ts.out("moved")
    ts.collect(f"a-{name}", "moved")
    ts.publish("after")
    assert reader.tuples(2) == [["moved"], ["after"]]


def test_a_browser_that_reconnects_is_told_of_a_gap(listen):
    assert listen({"Last-Event-ID": "0"}).next() == ("gap", {"missed": None})


def test_the_subscription_ends_with_the_connection(listen, ts):
    reader = listen()
    assert ts.stats()["subscriptions"] == 1
    reader.hang_up()
    until(lambda: ts.stats()["subscriptions"] == 0)


def test_a_stopping_server_ends_the_stream_and_keeps_no_subscription(listen, serve, path, name):
    server = serve(store=path)
    reader = listen(to=server)
    assert (server.stop(), reader.response.read(), "Traceback" in server.stderr) == (0, b"", False)
    server.start()
    with connect(server.url) as client:
        until(lambda: client.space(name).subscriptions() == [])


@pytest.mark.parametrize(
    ("query", "status", "code"),
    [
        ("template=(?n", 400, "invalid_template"),
        ("template=(?n)&where=m>1", 400, "invalid_guard"),
        ("selector=n+BETWEEN", 400, "invalid_guard"),
        ("where=true&siena=", 400, "invalid_request"),
        ("params={", 400, "invalid_request"),
        ("params=[1]", 400, "invalid_request"),
        ("on=out,never", 400, "invalid_request"),
        ("on=out&on=in", 400, "invalid_request"),
        ("existing=perhaps", 400, "invalid_request"),
        ("buffer=0", 400, "invalid_request"),
        ("buffer=many", 400, "invalid_request"),
        ("buffer=999999999", 413, "limit_exceeded"),
        ("tempalte=(1)", 400, "invalid_request"),
    ],
)
def test_a_bad_request_gets_a_problem_and_no_stream(server, name, query, status, code):
    assert request(server, "GET", f"/v1/spaces/{name}/events?{query}").problem == (status, code)


def test_curl_prints_events_as_they_come(server, name, ts):
    url = f"{server.url}/v1/spaces/{name}/events"
    with Process(require("curl"), "-sNG", "--noproxy", "*", url, "--data-urlencode", "template=tick(?n)") as curl:
        assert [curl.line() for _ in range(3)] == [": subscribed", "id: 0", ""]
        ts.publish("tick", 1)
        assert curl.line().startswith('data: {"tuple": ["tick", 1], "bindings": {"n": 1}, ')


def test_an_idle_stream_carries_comments(monkeypatch):
    async def listen_idly():
        async with serving(Options(port=0)) as running, asyncio.timeout(PATIENCE):
            reader, writer = await asyncio.open_connection("127.0.0.1", int(running.url.rpartition(":")[2]))
            with closing(writer):
                writer.write(b"GET /v1/spaces/idle/events HTTP/1.1\r\nHost: localhost\r\n\r\n")
                return [await reader.readuntil(b": still here\n\n") for _ in range(2)]

    monkeypatch.setattr(sse, "_QUIET", 0.01)
    assert b"data:" not in b"".join(asyncio.run(listen_idly()))
