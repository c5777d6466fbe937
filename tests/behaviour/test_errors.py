import pickle
import socket
import sys

import pytest

import linda_client
from linda_client import ANY, InvalidRequest, LindaError, Timeout, Unavailable, aio, formal
from tests.rig.waiting import PATIENCE, blocked

CODES = {
    "Timeout": "timeout",
    "InvalidRequest": "invalid_request",
    "InvalidValue": "invalid_value",
    "InvalidTemplate": "invalid_template",
    "InvalidGuard": "invalid_guard",
    "SchemaError": "schema_error",
    "LimitExceeded": "limit_exceeded",
    "SpaceFull": "space_full",
    "LeaseLost": "lease_lost",
    "Overflow": "overflow",
    "EvalError": "eval_error",
    "Unauthorized": "unauthorized",
    "StoreError": "store_error",
    "Unavailable": "unavailable",
    "OutcomeUnknown": "outcome_unknown",
}
NAN = float("nan")


@pytest.fixture
def vacant_url():
    """The address of a port that is ours, and on which nothing listens."""
    with socket.socket() as reservation:
        reservation.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reservation.getsockname()[1]}"
        if sys.platform == "darwin":  # which ignores a connection to a bound port, where others refuse it
            reservation.close()
        yield url


@pytest.mark.parametrize("package", [linda_client, aio], ids=["sync", "asyncio"])
def test_every_error_is_public_and_has_its_code(package):
    for error, code in CODES.items():
        assert error in package.__all__
        assert issubclass(getattr(package, error), LindaError)
        assert getattr(package, error).code == code


def test_a_timeout_is_also_the_builtin_and_can_cross_processes(ts):
    with pytest.raises(TimeoutError) as caught:
        ts.in_("missing", timeout=0)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy)) == (Timeout, str(caught.value))


def test_with_no_server_the_error_says_how_to_start_one(connect, vacant_url):
    with pytest.raises(Unavailable, match="linda serve") as caught:
        connect(vacant_url, reconnect=None)
    assert vacant_url in str(caught.value)


def test_a_senseless_option_is_refused_by_name_and_changes_nothing(ts):
    ts.out("a", 1)
    senseless = [
        *((ts.out, "ttl", value) for value in (-1, NAN, "soon")),
        *((ts.out, "delay", value) for value in (-1, NAN, "soon")),
        (ts.out, "once_for", 5),
        *((ts.in_, "timeout", value) for value in (-1, NAN, "soon")),
        *((ts.in_many, "limit", value) for value in (-1, 1.5, "all")),
        (ts.rd_many, "limit", -1),
        (ts.rd_many, "state", "asleep"),
        (ts.count, "state", 3),
        *((ts.eval, "attempts", value) for value in (0, -1, 1.5)),
    ]
    for operation, option, value in senseless:
        with pytest.raises(InvalidRequest, match=option):
            operation("a", 1, **{option: value})
    for capacity in (-1, 1.5, "big"):
        with pytest.raises(InvalidRequest, match="capacity"):
            ts.configure(capacity=capacity)
    assert ts.rd_many(..., state="any") == [("a", 1)]


def test_order_by_must_name_a_formal(ts):
    ts.out("a", 1)
    with pytest.raises(InvalidRequest, match="priority"):
        ts.in_("a", formal("n"), order_by="-priority")
    assert ts.count(...) == 1


def test_a_wait_on_no_templates_is_refused(ts):
    with pytest.raises(InvalidRequest):
        ts.in_any(timeout=1)


def test_a_timeout_may_be_huge(ts):
    for timeout in (1e18, float("inf")):
        taking = blocked(ts, ts.in_, "a", timeout=timeout)
        ts.out("a")
        assert taking.result(PATIENCE) == ("a",)


def test_a_bad_space_name_is_refused(client):
    for bad in ("", ".hidden", "-flag", "a b", "a/b", "a\n", "é", "x" * 201, 7):
        with pytest.raises(InvalidRequest):
            client.space(bad).rdp(ANY)


def test_a_space_name_may_have_200_characters(client, name):
    longest = f"_Az09.-{name}".ljust(200, "x")
    client.space(longest).out("a")
    assert longest in client.spaces()


def test_connect_refuses_what_it_cannot_use(server):
    with pytest.raises(InvalidRequest, match="transport"):
        linda_client.connect(server.url, transport="pigeon")
    with pytest.raises(InvalidRequest, match="ftp"):
        linda_client.connect(server.url.replace("http", "ftp"))
