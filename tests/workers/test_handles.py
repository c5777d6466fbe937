"""Handles and schedules where processes matter: with evaluators, through restarts, and under tokens."""

import pytest

from linda_client import call, connect
from tests.rig.waiting import PATIENCE, background, until

pytestmark = pytest.mark.filterwarnings("ignore::linda_client.LindaWarning")


def test_handles_are_followed_through_a_restart(serve, path):
    server = serve(store=path)
    with connect(server.url) as client:
        ts = client.space("jobs")
        with client.transaction() as tx:
            handles = [tx.space("jobs").submit(call(abs, n)) for n in range(2000)]
        ending = background(list, client.as_completed(handles))
        updates = background(list, handles[0].updates())
        until(lambda: ts.stats()["waiters"] > 63)
        server.kill()
        server.start()
        ts.drop()
        assert set(ending.result(PATIENCE)) == set(handles)
        assert updates.result(PATIENCE) == [("pending", None), ("cancelled", None)]


def test_a_schedule_outlasts_its_client_and_a_restart(serve, path):
    server = serve(store=path)
    with connect(server.url) as client:
        client.space().schedule("pulse", "beat", every=0.05)
    server.kill()
    server.start()
    with connect(server.url) as client:
        client.space().in_many("beat")
        assert client.space().in_("beat", timeout=PATIENCE) == ("beat",)
