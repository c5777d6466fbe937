"""Each limit admits what is at it, refuses what is past it by name and value, and leaves the client working."""

from contextlib import ExitStack, contextmanager
from decimal import Decimal

import pytest

from linda.limits import DEFAULT_LIMITS, Limits, option
from linda_client import ANY, LimitExceeded, connect, template
from tests.rig.http import CBOR, JSON, Routes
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
