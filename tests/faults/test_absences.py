"""Pending absences are in the store, so they outlast the server's process."""

import sys
from contextlib import contextmanager

import pytest

import linda_client
from linda_client import Timeout, pattern
from tests.rig.waiting import PATIENCE, until

ORDERS, BATCH, HOUR = range(100_000), 5000, 3600
UNPAID = pattern("order(?id), not payment(?id)")
LATER = "import time; now = time.time; time.time = lambda: now() + {}; from linda.cli.main import main; main()"


def publish(ts, label, ids):
    for start in range(0, len(ids), BATCH):
        ts.publish_many((label, id) for id in ids[start : start + BATCH])


def pending_and_fired(ts):
    (status,) = ts.subscriptions()
    return status["pending"], status["lag"]


@pytest.mark.timeout(300)
def test_each_of_100_000_absences_fires_once_through_kills_or_never_if_its_event_came(serve, path):
    @contextmanager
    def until_killed(hours):
        server = serve(store=path, command=[sys.executable, "-c", LATER.format(hours * HOUR)])
        with linda_client.connect(server.url) as client:
            yield client.space()
        server.kill()
        assert "Traceback" not in server.stderr

    unpaid = [id for id in ORDERS if id % 4 > 1]
    with until_killed(0) as ts:
        ts.subscribe(UNPAID, within=HOUR, durable="unpaid").close()
        publish(ts, "order", ORDERS)
    with until_killed(0.5) as ts:
        assert pending_and_fired(ts) == (len(ORDERS), 0)
        publish(ts, "payment", ORDERS[::4])
    with until_killed(0.75) as ts:
        publish(ts, "payment", ORDERS[1::4])
        assert pending_and_fired(ts) == (len(unpaid), 0)
    with until_killed(2) as ts:  # while they fire
        publish(ts, "payment", unpaid[-100:])  # too late
        until(lambda: pending_and_fired(ts)[1])
    with until_killed(2) as ts:
        with ts.subscribe(UNPAID, within=HOUR, durable="unpaid") as sub:
            assert [sub.next(PATIENCE).id for _ in unpaid] == unpaid
        assert pending_and_fired(ts) == (0, 0)
    with until_killed(3) as ts, ts.subscribe(UNPAID, within=HOUR, durable="unpaid") as sub:
        assert pending_and_fired(ts) == (0, 0)
        with pytest.raises(Timeout):
            sub.next(0)
