"""Whatever is sent, the answer is a problem with a code, and the space stays as it was."""

import socket

import cbor2
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from linda.server.http.rest import ACTIONS
from tests.rig.http import CBOR, JSON, Routes, request

OPERATIONS = list(ACTIONS)
INVALID_REQUEST, INVALID_VALUE = (400, "invalid_request"), (400, "invalid_value")
INVALID_TEMPLATE, INVALID_GUARD = (400, "invalid_template"), (400, "invalid_guard")
LIMIT_EXCEEDED = (413, "limit_exceeded")


def cbor_out(field):
    """The body of an `out`, around the raw bytes of its one field."""
    return b"\xa1\x65tuple\x81" + field


BROKEN_JSON = {
    "empty": (b"", INVALID_REQUEST),
    "cut short": (b'{"tuple": ["a"', INVALID_REQUEST),
    "trailing text": (b'{"tuple": ["a"]} x', INVALID_REQUEST),
    "not UTF-8": (b'{"tuple": ["\xff"]}', INVALID_REQUEST),
    "a repeated key": (b'{"tuple": ["a"], "tuple": ["b"]}', INVALID_REQUEST),
    "NaN": (b'{"tuple": [NaN]}', INVALID_REQUEST),
    "not an object": (b'["a"]', INVALID_REQUEST),
    "a lone surrogate": (b'{"tuple": ["\\ud800"]}', INVALID_REQUEST),
    "a misspelled value": (b'{"tuple": [{"$tuple": 5}]}', INVALID_VALUE),
    "deep nesting": (b'{"tuple": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", LIMIT_EXCEEDED),
    "a long number": (b'{"tuple": [' + b"9" * 1_000_000 + b"]}", LIMIT_EXCEEDED),
}
BROKEN_CBOR = {
    "empty": (b"", INVALID_REQUEST),
    "cut short": (cbor_out(b"\x65ab"), INVALID_REQUEST),
    "trailing bytes": (cbor_out(b"\x01\x01"), INVALID_REQUEST),
    "not UTF-8": (cbor_out(b"\x61\xff"), INVALID_REQUEST),
    "a repeated key": (b"\xa2" + b"\x65tuple\x81\x01" * 2, INVALID_REQUEST),
    "a length that lies": (cbor_out(b"\x9b" + b"\x7f" * 8), INVALID_REQUEST),
    "not a map": (b"\x81\x01", INVALID_REQUEST),
    "an unknown tag": (cbor_out(cbor2.dumps(cbor2.CBORTag(999_999, 1))), INVALID_VALUE),
    "a regex": (cbor_out(cbor2.dumps(cbor2.CBORTag(35, "a+"))), INVALID_VALUE),
    "a cycle": (cbor_out(b"\xd8\x1c\x81\xd8\x1d\x00"), INVALID_VALUE),
    "undefined": (cbor_out(b"\xf7"), INVALID_VALUE),
    "an impossible date": (cbor_out(cbor2.dumps(cbor2.CBORTag(0, "2000-13-45T00:00:00Z"))), INVALID_VALUE),
    "deep nesting": (cbor_out(b"\x81" * 100_000 + b"\x01"), LIMIT_EXCEEDED),
    "a long number": (cbor_out(cbor2.dumps(cbor2.CBORTag(2, b"\xff" * 1_000_000))), LIMIT_EXCEEDED),
    "a huge exponent": (cbor_out(cbor2.dumps(cbor2.CBORTag(4, [300_000, 1]))), LIMIT_EXCEEDED),
}
BAD_BODIES = [
    ("out", {}, INVALID_REQUEST),
    ("out", {"tuple": ["a"], "tll": 5}, INVALID_REQUEST),
    ("out", {"tuple": ["a"], "ttl": "soon"}, INVALID_REQUEST),
    ("out", {"tuple": []}, INVALID_VALUE),
    ("inp", {}, INVALID_REQUEST),
    ("inp", {"template": 5}, INVALID_REQUEST),
    ("inp", {"template": "(?x)", "where": 5}, INVALID_REQUEST),
    ("inp", {"template": "(?x)", "params": [1]}, INVALID_REQUEST),
    ("in", {"template": "(?x)", "timeout": -1}, INVALID_REQUEST),
    ("in", {"template": "(?x)", "timeout": "soon"}, INVALID_REQUEST),
    ("in", {"template": "(?x)", "timeout": True}, INVALID_REQUEST),
    ("in", {"template": ""}, INVALID_TEMPLATE),
    ("in", {"template": '("a", ?x'}, INVALID_TEMPLATE),
    ("in", {"template": '("a", missing)'}, INVALID_TEMPLATE),
    ("in", {"template": '("a", 1 / 0)'}, INVALID_TEMPLATE),
    ("in", {"template": "(?x)", "where": "x >"}, INVALID_GUARD),
    ("in", {"template": "(?x)", "where": "y > 1"}, INVALID_GUARD),
    ("in", {"template": "(?x)", "where": "x\x00"}, INVALID_GUARD),
    ("in", {"template": "(?x)", "where": "eval(x)"}, INVALID_GUARD),
    ("in", {"template": "(" + "[" * 5000 + "]" * 5000 + ")"}, LIMIT_EXCEEDED),
    ("in", {"template": "(?x)", "where": "x" + " " * 20_000}, LIMIT_EXCEEDED),
]

anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | st.sampled_from(["(?x)", "x > 1"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)
OPTIONS = ["tuple", "template", "where", "params", "ttl", "delay", "once", "unless", "replace", "order_by", "state"]


@pytest.fixture
def untouched(routes):
    routes.out("witness")
    yield
    assert (routes.count(), routes.count('("witness")')) == (1, 1)


@pytest.mark.usefixtures("untouched")
@pytest.mark.parametrize(
    ("media", "data", "problem"),
    [
        pytest.param(media, *case, id=f"{media} {fault}")
        for media, cases in [(JSON, BROKEN_JSON), (CBOR, BROKEN_CBOR)]
        for fault, case in cases.items()
    ],
)
def test_a_broken_encoding(server, name, media, data, problem):
    assert Routes(server, name, media).send("out", data).problem == problem


@pytest.mark.usefixtures("untouched")
@pytest.mark.parametrize(("operation", "body", "problem"), BAD_BODIES, ids=lambda part: str(part)[:50])
def test_a_bad_body(either, operation, body, problem):
    assert either.post(operation, **body).problem == problem


@pytest.mark.usefixtures("untouched")
def test_text_that_would_overflow_a_parser(routes):
    for where in ("-" * 10_000 + "x", "not " * 4000 + "x", "(" * 5000 + "x" + ")" * 5000):
        assert routes.post("inp", template="(?x)", where=where).problem in (INVALID_GUARD, LIMIT_EXCEEDED)


def test_a_template_error_shows_where(routes):
    detail = routes.post("rdp", template='("a", ?x:int 5)').body["detail"]
    assert '("a", ?x:int 5)' in detail and "^" in detail


@pytest.mark.parametrize("space", [".hidden", "-flag", "a%20b", "a%2Fb", "%00", "%ff", "x" * 201], ids=lambda s: s[:9])
def test_a_bad_space_name(server, space):
    assert Routes(server, space).post("out", tuple=["a"]).problem == INVALID_REQUEST


@pytest.mark.usefixtures("untouched")
def test_a_wrong_route_or_method(server, routes, name):
    assert routes.post("devour", template="(?)").problem[0] == 404
    assert request(server, "GET", "/nowhere").problem[0] == 404
    assert request(server, "GET", f"/v1/spaces/{name}/inp").problem[0] == 405


@pytest.mark.usefixtures("untouched")
def test_a_body_that_is_not_compressed_as_it_claims(routes):
    assert routes.post("out", {"Content-Encoding": "gzip"}, tuple=["a"]).status in (400, 415)


@pytest.mark.usefixtures("untouched")
def test_a_request_that_stops_halfway_holds_up_nobody(server, routes, name):
    head = f"POST /v1/spaces/{name}/out HTTP/1.1\r\nHost: 127.0.0.1:{server.port}\r\nContent-Type: {JSON}\r\n"
    with socket.create_connection(("127.0.0.1", server.port)) as caller:
        caller.sendall(f'{head}Content-Length: 100\r\n\r\n{{"tuple": ["a"]}}'.encode())
        assert routes.count() == 1


@settings(max_examples=100, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(OPERATIONS), st.dictionaries(st.sampled_from(OPTIONS), anything, max_size=2))
def test_any_options_get_an_answer_or_a_problem(either, operation, options):
    body = {"tuple": ["a"]} if operation in ("out", "publish", "eval") else {"template": "(?x)"}
    patience = {"timeout": 0} if operation in ("in", "rd", "claim") else {}
    response = either.post(operation, **body | options | patience)
    assert response.status < 300 or response.problem[0] < 500
