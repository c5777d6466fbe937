"""A running server notices that the system's clock has jumped, as it does after the machine has slept."""

import time

import linda_client
from linda.server import hub
from tests.rig.waiting import PATIENCE, blocked

HOURS = 8 * 3600


def test_a_delay_ends_with_no_request_to_wake_the_server_and_stamps_follow(monkeypatch):
    with linda_client.embedded() as client:
        ts = client.space()
        ts.out("reminder", delay=3600)
        reader = blocked(ts, ts.rd, "reminder")
        monkeypatch.setattr(hub, "time", lambda: time.time() + HOURS)
        assert reader.result(PATIENCE) == ("reminder",)
        ts.out("fresh")
        assert abs(ts.rd("fresh").meta.time.timestamp() - time.time() - HOURS) < PATIENCE
