"""Searches that are remembered and sealed, against a real server."""

import pytest

from linda_client import InvalidRequest, Timeout, embedded
from linda_client._protocol.arguments import Sealed


@pytest.fixture
def ts(request):
    with embedded() as client:
        yield client.space(request.function.__name__)


@pytest.fixture
def sealed(ts):
    """For each take that is submitted, whether its arguments were sealed."""
    router, noted = ts._connection.router, []
    submit = router.submit

    def noting(call, now):
        if call.op == "take":
            noted.append(type(call.args) is Sealed)
        return submit(call, now)

    router.submit = noting
    return noted


@pytest.mark.parametrize(
    "take",
    [
        lambda ts: ts.in_("job", int),
        lambda ts: ts.inp("job", int),
        lambda ts: ts.in_("job", int, timeout=5),
        lambda ts: ts.in_("job", 7),
    ],
)
def test_a_search_is_sealed_from_its_second_use(ts, sealed, take):
    ts.out_many([("job", 7)] * 3)
    assert [take(ts) for _ in range(3)] == [("job", 7)] * 3
    assert sealed[1:] == [True, True]


def test_a_key_that_never_repeats_is_never_sealed(ts, sealed):
    jobs = [("job", key) for key in range(5)]
    ts.out_many(jobs)
    assert [ts.in_(*job) for job in reversed(jobs)] == jobs[::-1]
    assert sealed == [False] * 5


def test_keys_that_only_python_finds_equal_stay_apart(ts):
    ts.out_many([("flag", True), ("flag", 1)])
    assert [type(ts.rd("flag", key)[1]) for key in (1, True, 1, True)] == [int, bool, int, bool]


def test_a_remembered_timeout_does_not_excuse_a_bad_one(ts):
    ts.out("job")
    ts.rd("job", timeout=1)
    with pytest.raises(InvalidRequest, match="timeout must be"):
        ts.rd("job", timeout=True)


def test_a_timeout_names_its_own_key(ts):
    for key in ("first", "second"):
        with pytest.raises(Timeout, match=key):
            ts.in_("job", key, timeout=0)


def test_a_remembered_search_stays_out_of_an_earlier_transaction(ts):
    ts.out_many([("job", 1), ("job", 2)])
    tx = ts._client.transaction()
    assert tx.space(ts.name).in_("job", int) == ("job", 1)
    assert ts.in_("job", int) == ("job", 2)
    tx.abort()
    assert ts.rd_many("job", int) == [("job", 1)]
