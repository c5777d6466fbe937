"""One claim at a time: how it ends, and what that costs its tuple."""

import asyncio
import time
from contextlib import suppress

import pytest

from linda_client import InvalidRequest, Timeout, aio, formal
from tests.rig.waiting import PATIENCE, blocked


@pytest.fixture
def dead(client, name):
    return client.space(f"{name}.dead")


def fail_once(ts, **options):
    """Fail an attempt at the oldest job, and give its number."""
    with suppress(ZeroDivisionError), ts.claim("job", ..., timeout=PATIENCE, **options) as claim:
        raise ZeroDivisionError(f"in attempt {claim.attempt}")
    return claim.attempt


def test_the_take_and_the_result_commit_together(ts, other, dest, name):
    ts.out("job", 7)
    with ts.claim("job", formal("n", int)) as claim:
        assert (claim.match, claim.match.n, claim.attempt) == (("job", 7), 7, 1)
        claim.space(f"{name}-dest").out("done", 7)
        assert (other.rdp(...), other.count(..., state="held"), dest.rdp(...)) == (None, 1, None)
    assert (other.count(..., state="any"), dest.rd_many(...)) == (0, [("done", 7)])


def test_a_claim_waits_chooses_and_times_out_like_a_take(ts, other):
    def claim_best(timeout):
        with ts.claim("job", formal("n", int), where="n < 9", order_by="-n", timeout=timeout) as claim:
            return claim.match.n

    with pytest.raises(Timeout):
        claim_best(0.01)
    waiting = blocked(other, claim_best, None)
    other.out_many([("job", 1), ("job", 9), ("job", 5)])
    assert waiting.result(PATIENCE) in (1, 5)
    other.out("job", 7)
    assert claim_best(0) == 7


def test_an_exception_gets_through_discards_the_writes_and_costs_an_attempt(ts, name):
    ts.out_many([("job", 1), ("job", 2)])
    with pytest.raises(KeyError), ts.claim("job", int) as claim:
        claim.space(name).out("done")
        raise KeyError
    assert ts.rd_many(...) == [("job", 1), ("job", 2)]
    assert fail_once(ts) == 2


def test_after_five_attempts_the_tuple_is_dead_until_it_is_collected(ts, dead):
    ts.out("job", {"deep": [1.0]})
    assert [fail_once(ts) for _ in range(5)] == [1, 2, 3, 4, 5]
    (buried,) = dead.rd_many(...)
    assert (buried, ts.count(..., state="any")) == (("job", {"deep": [1.0]}), 0)
    assert buried.meta.error.endswith("ZeroDivisionError: in attempt 5")
    assert dead.collect(ts, ...) == 1
    assert (ts.rdp(...).meta.error, fail_once(ts)) == (None, 1)


def test_attempts_may_be_few_or_endless(ts, dead):
    ts.out("job")
    assert [fail_once(ts, attempts=None) for _ in range(7)] == [1, 2, 3, 4, 5, 6, 7]
    assert dead.count(...) == 0
    fail_once(ts, attempts=2)
    assert dead.count(...) == 1


def test_backoff_doubles(ts):
    ts.out("job")
    began = time.monotonic()
    assert [fail_once(ts, backoff=0.02) for _ in range(4)] == [1, 2, 3, 4]
    assert time.monotonic() - began >= 0.02 + 0.04 + 0.08 - 0.005


def test_a_tuple_that_backs_off_is_delayed_and_holds_up_no_other(ts):
    ts.out_many([("job", 1), ("job", 2)])
    fail_once(ts, backoff=60)
    assert (ts.rd_many(..., state="delayed"), ts.rd_many(...)) == ([("job", 1)], [("job", 2)])


@pytest.mark.parametrize(("error", "text"), [("no such user", "no such user"), (KeyError("k"), "KeyError: 'k'")])
def test_fail_buries_the_tuple_now(ts, dead, name, error, text):
    ts.out("job")
    with ts.claim("job") as claim:
        claim.space(name).out("done")
        claim.fail(error)
    assert (dead.rdp("job").meta.error, ts.count(..., state="any")) == (text, 0)


def test_a_huge_or_unencodable_cause_keeps_its_end(ts, dead):
    ts.out("job")
    with ts.claim("job") as claim:
        claim.fail("x" * 1_000_000 + "\udc80 the end")
    error = dead.rdp("job").meta.error
    assert error.endswith(r"x\udc80 the end")
    assert len(error) < 20_000


def test_release_abort_and_close_cost_no_attempt(connect, ts, name):
    ts.out_many([("job", 1), ("job", 2)])
    for ending in ("release", "abort"):
        with ts.claim("job", int, attempts=1) as claim:
            getattr(claim, ending)()
    leaver = connect()
    with pytest.raises(KeyError), leaver.space(name).claim("job", int, attempts=1):
        leaver.close()
        raise KeyError
    with ts.claim("job", int, timeout=0) as claim:
        assert (claim.match, claim.attempt) == (("job", 1), 1)


def test_release_with_a_delay_hides_the_tuple_for_that_long(ts):
    ts.out("job")
    with ts.claim("job") as claim:
        began = time.monotonic()
        claim.release(delay=0.05)
    assert fail_once(ts) == 1
    assert time.monotonic() - began >= 0.045


def test_only_the_claimed_tuple_pays_for_a_failure(ts, dead, name):
    ts.out_many([("job",), ("tool",)])
    with suppress(KeyError), ts.claim("job", attempts=1) as claim:
        claim.space(name).in_("tool")
        raise KeyError
    assert (ts.rd_many(...), dead.rd_many(...)) == ([("tool",)], [("job",)])


def test_an_exception_after_an_early_commit_brings_nothing_back(ts, dead):
    ts.out("job")
    with pytest.raises(KeyError), ts.claim("job", attempts=1) as claim:
        claim.commit()
        raise KeyError
    assert (ts.count(..., state="any"), dead.count(...)) == (0, 0)


def test_a_tuple_that_is_replaced_while_claimed_is_neither_retried_nor_buried(ts, other, dead):
    ts.out("job", 1)
    with suppress(KeyError), ts.claim("job", int, attempts=1):
        other.out("job", 2, replace=("job", int))
        raise KeyError
    assert (ts.rd_many(..., state="any"), dead.count(...)) == ([("job", 2)], 0)


def test_bad_options_are_refused_and_take_nothing(client, ts, name):
    ts.out("job")
    for option, value in [("attempts", 0), ("attempts", -1), ("attempts", 1.5), ("backoff", -1), ("lease", 0)]:
        with pytest.raises(InvalidRequest, match=option), ts.claim("job", **{option: value}):
            pass
    with client.transaction() as tx, pytest.raises(InvalidRequest, match="of its own"), tx.space(name).claim("job"):
        pass
    assert ts.count("job") == 1


async def test_cancellation_costs_no_attempt(server, name, transport):
    async def work():
        async with ts.claim("job", attempts=1):
            working.set()
            await asyncio.Future()

    async with aio.connect(server.url, transport=transport) as client:
        ts, working = client.space(name), asyncio.Event()
        await ts.out("job")
        task = asyncio.create_task(work())
        await working.wait()
        task.cancel()
        async with ts.claim("job", timeout=PATIENCE) as claim:
            assert claim.attempt == 1
