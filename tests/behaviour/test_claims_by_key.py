"""Claims that pass over the keys that are in progress."""

import pytest

from linda_client import InvalidRequest, LindaError, Timeout, formal
from tests.rig.waiting import PATIENCE, blocked

ORDER = "order", formal("customer", str), formal("n", int)


def claimed(ts, **options):
    """A claim that stays open."""
    return ts.claim(*ORDER, by="customer", **options).__enter__()


def test_a_key_waits_for_its_claim_and_holds_up_no_other(ts, other):
    ts.out_many([("order", "ann", 1), ("order", "ann", 2), ("order", "bob", 3)])
    first, second = claimed(ts), claimed(other)
    assert (first.match.n, second.match.n) == (1, 3)
    waiting = blocked(ts, claimed, other)
    first.commit()
    assert waiting.result(PATIENCE).match.n == 2


def test_at_once_bounds_each_key(ts):
    ts.out_many(("order", "ann", n) for n in range(3))
    assert [claimed(ts, at_once=2).match.n for _ in range(2)] == [0, 1]
    with pytest.raises(Timeout):
        claimed(ts, at_once=2, timeout=0)


def test_a_loop_keeps_a_keys_order_through_a_failure(ts):
    ts.out_many(("job", {"customer": customer, "n": n}) for n, customer in enumerate(["ann", "ann", "bob"]))
    done = []
    for claim in ts.claims("job", formal("job", dict), by="job.customer", backoff=0.05, until_empty=True):
        with claim:
            if (claim.match.job["n"], claim.attempt) == (0, 1):
                raise ConnectionError
            done.append(claim.match.job["n"])
    assert sorted(done) == [0, 1, 2]
    assert done.index(0) < done.index(1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"at_once": 2}, "by="), ({"by": 1}, "names a formal"), ({"by": "n", "at_once": 0}, "at_once must be")],
)
def test_bad_options_are_refused_when_they_are_given(sync_ts, options, cause):
    for take in (sync_ts.claim, sync_ts.claims):
        with pytest.raises(InvalidRequest, match=cause):
            take(*ORDER, **options)


def test_a_key_that_names_no_formal_is_refused(sync_ts):
    with pytest.raises(LindaError, match="custmer"):
        sync_ts.claim(*ORDER, by="custmer", timeout=0)
