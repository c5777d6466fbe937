"""Times as a `timedelta`, and infinite ones."""

from contextlib import suppress
from datetime import timedelta
from math import inf

import pytest

import linda_client
from linda_client import InvalidRequest, Timeout, formal, pattern
from tests.rig.events import opened
from tests.rig.waiting import PATIENCE

N = "n", formal("n")
SOON, LONG = timedelta(milliseconds=20), timedelta(hours=1)


@pytest.mark.parametrize("pause", [LONG, inf])
def test_a_long_pause_is_not_taken_for_none(sync_ts, pause):
    sync_ts.out("n", 0, delay=pause)
    sync_ts.out_many([("n", 1), ("n", 2)])
    with suppress(KeyError), sync_ts.claim(*N, by="n", backoff=pause):
        raise KeyError
    sync_ts.claim(*N).release(delay=pause)
    assert (sync_ts.count(*N), sync_ts.count(*N, state="delayed")) == (0, 3)

    sub = sync_ts.subscribe(*N, durable="d", backoff=pause)
    sync_ts.publish("n", 3)
    with pytest.raises(Timeout):
        for claim in sub.claims(timeout=0):
            assert claim.attempt == 1
            with claim:
                raise KeyError

    sync_ts.schedule("rare", "tick", every=pause)
    assert sync_ts.unschedule("rare")


def test_an_infinite_time_is_refused_where_it_cannot_be_had(sync_ts, server):
    with pytest.raises(InvalidRequest, match="within=, a finite time"):
        sync_ts.subscribe(*N, aggregate={"all": "count()"}, within=inf)
    with pytest.raises(InvalidRequest, match="within=, a finite time"):
        sync_ts.subscribe(pattern("a(?n), not b(?n)"), within=inf)
    with pytest.raises(InvalidRequest, match="grace must be finite"):
        linda_client.connect(server.url, grace=inf)
    sync_ts.subscribe(pattern("a(?n), b(?n)"), within=inf)


def test_an_absence_is_claimed_and_tried_again_with_every_time_a_timedelta(ts):
    sub = opened(ts.subscribe(pattern("a(?n), not b(?n)"), group="g", within=SOON, backoff=SOON))
    assert ts.subscriptions()[0]["within"] == 0.02
    ts.publish("a", 1)
    claims = sub.claims(lease=LONG, timeout=timedelta(seconds=PATIENCE))
    for attempt in (1, 2):
        with next(claims) as claim:
            claim.space(ts.name).out("reminded", claim.match.n, claim.attempt)
            if attempt == 1:
                raise KeyError
    assert (ts.rd_many(...), ts.subscriptions()[0]["lag"]) == ([("reminded", 1, 2)], 0)
