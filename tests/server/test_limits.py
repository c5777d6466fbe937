"""Each limit admits what is at it, refuses what is past it by name and value, and leaves the client working."""

import json
from contextlib import ExitStack, contextmanager
from decimal import Decimal

import cbor2
import pytest

from linda.limits import DEFAULT_LIMITS, Limits, option
from linda_client import ANY, LimitExceeded, Overflow, SpaceFull, connect, pattern, template
from tests.rig.events import drain, take
from tests.rig.http import CBOR, JSON, Routes, request
from tests.rig.servers import Server
from tests.rig.waiting import PATIENCE, blocked, until
from tests.rig.ways import WAYS

TIGHT = Limits(
    tuple_bytes=2000,
    request_bytes=20_000,
    fields=8,
    nesting=4,
    digits=30,
    text_bytes=200,
    calls=10,
    transactions=3,
    transaction_tuples=5,
    once_keys=4,
    remembered=4,
    indexes=2,
)


@pytest.fixture(scope="module")
def tight():
    with Server(*(f"{option(limit)}={value}" for limit, value in TIGHT._asdict().items())) as server:
        yield server
        assert "Traceback" not in server.stderr, server.stderr


@pytest.fixture(params=WAYS, ids=str)
def client(request, tight):
    with request.param.connect(tight.url) as client:
        yield client


@pytest.fixture
def ts(client, name):
    return client.space(name)


@contextmanager
def refused(limit, limits=TIGHT):
    with pytest.raises(LimitExceeded) as refusal:
        yield
    assert f"{option(limit)} is {getattr(limits, limit):,}" in str(refusal.value)


def nested(depth):
    value = 0
    for _ in range(depth):
        value = [value]
    return value


def edges(limits):
    """For each limit on a tuple: its name, fields that are within it, and fields that are past it."""
    return [
        ("fields", [0] * limits.fields, [0] * (limits.fields + 1)),
        ("nesting", [nested(limits.nesting)], [nested(limits.nesting + 1)]),
        ("digits", [10**limits.digits - 1], [10**limits.digits]),
        ("tuple_bytes", ["x" * (limits.tuple_bytes - 10)], ["x" * limits.tuple_bytes]),
    ]


def check_edges(ts, limits):
    for limit, within, past in edges(limits):
        with refused(limit, limits):
            ts.out(*past)
        with refused(limit, limits):
            ts.out_many([("innocent",), tuple(past)])
        ts.out(*within)
        assert ts.in_many(...) == [tuple(within)]


def test_limits_on_a_tuple(ts):
    check_edges(ts, TIGHT)


def test_the_default_limits_on_a_tuple(server, name):
    assert DEFAULT_LIMITS[:6] == (16 * 2**20, 64 * 2**20, 1024, 64, 4000, 16 * 2**10)
    with connect(server.url) as client:
        check_edges(client.space(name), DEFAULT_LIMITS)


def test_a_client_follows_limits_that_were_raised(serve):
    roomy = serve("--max-fields", 2000, "--max-nesting", 80, "--max-text-bytes", 50_000)
    fields = (nested(80), *range(1999))
    for way in WAYS:
        with way.connect(roomy.url) as client:
            client.space().out(fields)
            assert client.space().inp(fields) == fields


@pytest.mark.parametrize("media", [JSON, CBOR])
def test_limits_over_plain_http(tight, name, media):
    def check(response, limit):
        assert response.problem == (413, "limit_exceeded")
        assert f"{option(limit)} is {getattr(TIGHT, limit):,}" in response.body["detail"]

    routes = Routes(tight, name, media)
    for limit, within, past in edges(TIGHT):
        check(routes.post("out", tuple=past), limit)
        routes.out(*within)
    check(routes.post("out", tuple=["x" * TIGHT.request_bytes]), "request_bytes")
    check(routes.send("out", iter([b" " * TIGHT.request_bytes, b" "])), "request_bytes")
    check(routes.post("inp", template="(" + "?, " * TIGHT.fields + "?)"), "fields")
    check(routes.post("inp", template="(?)" + " " * TIGHT.text_bytes), "text_bytes")
    check(routes.post("inp", template="(x)", params={"x": nested(TIGHT.nesting + 1)}), "nesting")
    assert routes.count() == len(edges(TIGHT))


def test_the_digits_and_exponent_of_a_decimal(ts):
    for text in ("1" * 31, "1e31", "1e-31"):
        with refused("digits"):
            ts.out(Decimal(text))
    assert ts.out(Decimal("1" * 30), Decimal("1e29"))


def test_a_value_too_deep_for_the_interpreter(ts):
    with refused("nesting"):
        ts.out(nested(30_000))


def test_limits_on_a_template_and_a_guard(ts):
    ts.out("a")
    with refused("fields"):
        ts.inp(*[ANY] * (TIGHT.fields + 1))
    with refused("text_bytes"):
        ts.inp(template(f'("{"é" * 100}")'))
    with refused("text_bytes"):
        ts.inp(ANY, where="True" + " or True" * 30)
    with refused("request_bytes"):
        ts.inp(ANY, where="True", params={f"p{n}": "x" * 1000 for n in range(30)})
    assert ts.inp("x" * 1000) is None  # an actual is a value, and no part of the template's text
    assert ts.rd_many(...) == [("a",)]


def test_batches_past_the_request_limit_go_in_pieces(ts):
    tuples = [(n, "x" * 1000) for n in range(100)]
    assert ts.out_many(tuples) == 100
    assert ts.rd_many(...) == ts.in_many(...) == tuples


def test_calls(tight, ts, name):
    with connect(tight.url) as watcher:
        other = watcher.space(name)
        waits = [blocked(other, ts.rd, "go") for _ in range(TIGHT.calls)]
        with refused("calls"):
            ts.rd("go", timeout=PATIENCE)
        other.out("go")
    assert all(wait.result(PATIENCE) for wait in waits)
    assert all(ts.out("a") for _ in range(3 * TIGHT.calls))


def test_transactions(client, ts, name):
    with ExitStack() as transactions:
        for _ in range(TIGHT.transactions):
            transactions.enter_context(client.transaction()).space(name).out("within")
        with refused("transactions"), client.transaction() as tx:
            tx.space(name).out("past")
    with client.transaction() as tx:
        assert tx.space(name).in_many(...) == [("within",)] * TIGHT.transactions


def test_transaction_tuples(client, ts, name):
    ts.out_many([("old",)] * 3)
    with client.transaction() as tx:
        mine = tx.space(name)
        mine.in_many("old", limit=2)
        mine.out_many([("new",)] * 3)
        with refused("transaction_tuples"):
            mine.out("past")
        with refused("transaction_tuples"):
            mine.inp("old")
    assert ts.rd_many(...) == [("old",), *[("new",)] * 3]


def test_once_keys(ts):
    assert ts.out_many([(n,) for n in range(TIGHT.once_keys - 1)], once=True) == TIGHT.once_keys - 1
    with refused("once_keys"):
        ts.out_many([("a",), ("b",)], once=True)
    assert ts.out("a", once=True)
    with refused("once_keys"):
        ts.out("b", once=True)
    assert ts.out("a", once=True) is False
    ts.forget(("a",))
    assert ts.out("b", once=True)
    assert ts.count(...) == TIGHT.once_keys + 1


def test_past_the_limit_on_indexes_every_template_still_finds_its_match(ts):
    ts.out_many(("row", n, n, n, n) for n in range(300))
    for n in range(20):
        fields = ["row", ANY, ANY, ANY, ANY]
        fields[1 + n % 4] = n
        assert ts.inp(*fields) == ("row", n, n, n, n)


def test_spaces_and_clients(serve):
    few = Limits(spaces=2, clients=2)
    server = serve("--max-spaces", few.spaces, "--max-clients", few.clients)

    def admitted():
        try:
            with connect(server.url) as newcomer:
                return newcomer.spaces()
        except LimitExceeded:
            return None

    with connect(server.url) as client:
        client.space("a").out(1)
        client.space("b").out(1)
        with refused("spaces", few):
            client.space("c").out(1)
        with refused("spaces", few):
            client.space("a").collect(client.space("c"), ANY)
        assert client.space("a").count(...) == 1
        client.space("a").drop()
        client.space("c").out(1)
        with connect(server.url):
            for way in WAYS:
                with refused("clients", few), way.connect(server.url):
                    pass
        assert until(admitted) == ["b", "c"]


def test_subscriptions_their_buffers_and_event_classes(serve):
    few = Limits(subscriptions=2, buffer=5, classes=2)
    server = serve("--max-subscriptions", few.subscriptions, "--max-buffer", few.buffer, "--max-classes", few.classes)
    with connect(server.url) as client:
        ts = client.space()
        with refused("buffer", few):
            ts.subscribe(..., buffer=6)
        with ts.subscribe(..., buffer=5) as first, ts.subscribe(..., buffer=5):
            with refused("subscriptions", few):
                ts.subscribe(..., buffer=5)
            for declaration in ("A(n:int)", "B(n:int)", "A(n:int)"):
                ts.advertise(declaration)
            with refused("classes", few):
                ts.advertise("C(n:int)")
            ts.publish("C", "text")
            assert first.next(PATIENCE) == ("C", "text")


def test_a_tuple_may_fill_its_limit_to_the_byte(tight, ts, name):
    text = "x" * (TIGHT.tuple_bytes - 4)
    assert len(cbor2.dumps([text])) == TIGHT.tuple_bytes
    for write in (ts.out, ts.publish, lambda field: ts.out_many([(field,)])):
        write(text)
        with refused("tuple_bytes"):
            write(text + "x")
    assert [Routes(tight, name).post("out", tuple=[each]).status for each in (text, text + "x")] == [200, 413]


@pytest.mark.parametrize("framed", [bytes, lambda body: iter([body])], ids=["whole", "chunked"])
def test_a_request_may_fill_its_limit_to_the_byte(tight, name, framed):
    routes, body = Routes(tight, name), b'{"tuple": ["a"]}'.ljust(TIGHT.request_bytes)
    assert routes.send("out", framed(body)).status == 200
    assert f"--max-request-bytes is {TIGHT.request_bytes:,}" in routes.send("out", framed(body + b" ")).body["detail"]


def test_each_kind_of_text_may_fill_its_limit_to_the_byte(ts):
    for text, use in [
        ("(?", lambda text: ts.rdp(template(text))),
        ("(True", lambda text: ts.rdp(ANY, where=text)),
        ("a(?), b(?", lambda text: ts.rdp(pattern(text))),
        ("A(n:int", ts.advertise),
    ]:
        use(text.ljust(TIGHT.text_bytes - 1) + ")")
        with refused("text_bytes"):
            use(text.ljust(TIGHT.text_bytes) + ")")


def test_a_template_and_a_window_may_have_as_many_fields_as_a_tuple(ts):
    ts.out(*range(TIGHT.fields))
    assert ts.inp(*[ANY] * TIGHT.fields)
    ts.out_many([("a",)] * TIGHT.fields)
    with refused("fields"):
        ts.inp(pattern(f"a[{TIGHT.fields + 1}]()"))
    assert len(ts.inp(pattern(f"a[{TIGHT.fields}]()")).a) == TIGHT.fields


def test_an_exponent_may_be_as_large_as_the_limit_on_digits(ts):
    fields = Decimal(f"1e{TIGHT.digits}"), Decimal(f"1e-{TIGHT.digits}"), 1 - 10**TIGHT.digits
    ts.out(fields)
    assert ts.inp(...) == fields


def test_durable_subscriptions_are_counted_over_the_server(serve):
    few = Limits(subscriptions=2)
    with connect(serve("--max-subscriptions", few.subscriptions).url) as client:
        for space in "ab":
            client.space(space).subscribe(..., durable="d").close()
        with refused("subscriptions", few):
            client.space("c").subscribe(..., durable="d")
        client.space("a").unsubscribe("d")
        client.space("c").subscribe(..., durable="d")


def test_past_the_limit_on_unreceived_bytes_events_are_missed_unless_they_are_durable(serve):
    server, events = serve("--max-buffer-bytes", 100_000), [(n, "x" * 30_000) for n in range(10)]
    with connect(server.url) as client:
        ts = client.space()
        with ts.subscribe(...) as sub:
            ts.publish_many(events)
            assert take(sub, 4) == events[:4]  # the last of them is the one that crosses the limit
            with pytest.raises(Overflow) as gap:
                sub.next(PATIENCE)
            assert gap.value.missed == 6
        with ts.subscribe(..., durable="d") as sub:
            ts.publish_many(events)
            assert take(sub, 10) == events


@pytest.mark.parametrize(("others", "found"), [(2, 1), (3, 0)])
def test_past_the_limit_on_remembered_events_the_oldest_make_way(tight, name, others, found):
    with connect(tight.url) as client:
        ts = client.space(name)
        paired = ts.subscribe(pattern("a(?x), b(?x)"))
        repeated = ts.subscribe(template("c(?x)"), where="prev is not None", by="x")
        ts.publish_many([*(("a", n) for n in range(1 + others)), ("b", 0)])
        ts.publish_many([*(("c", n) for n in range(2 + others)), ("c", 0)])
        assert [len(drain(sub)) for sub in (paired, repeated)] == [found, found]


def test_a_body_that_stops_coming_is_refused(serve):
    server = serve("--max-idle-seconds", 1)
    response = Routes(server, "s").send("out", b"{", {"Content-Length": "9"})
    assert "--max-idle-seconds is 1" in response.body["detail"]


def test_prepared_indexes(tight, name):
    def prepare(label):
        body = json.dumps({"indexes": [{"space": name, "template": f'("{label}", p1)'}]})
        return request(tight, "POST", "/v1/groups", body)

    assert [prepare(label).status for label in "aba"] == [200] * 3
    assert f"--max-indexes is {TIGHT.indexes}" in prepare("c").body["detail"]


def test_a_transactions_writes_count_towards_the_limit_on_memory(serve):
    with connect(serve("--max-memory", "1M").url) as client, connect(client.url) as other:
        with client.transaction() as tx:
            tx.space("a").out(bytes(600_000))
            with pytest.raises(SpaceFull, match="--max-memory is 1,048,576"):
                other.space("b").out(bytes(600_000))
            tx.abort()
        assert other.space("b").out(bytes(600_000))
