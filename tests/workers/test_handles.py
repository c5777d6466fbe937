"""Handles and schedules where processes matter: with evaluators, through restarts, and under tokens."""

import pytest

from linda_client import Unauthorized, call, connect, expr, formal, result_of
from tests.rig.tokens import linda_token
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


def test_a_token_follows_and_awaits_only_what_it_may_read(serve, path):
    whole = linda_token(path, "create", "whole", "--write", "*")
    limited = linda_token(path, "create", "limited", "--write", "mine", "--read", "shown")
    url = serve(store=path).url
    with connect(url, token=whole) as owner, connect(url, token=limited) as client:
        ids = {name: owner.space(name).submit(expr("7")).id for name in ("shown", "hidden")}
        shown, hidden = (client.space(name).handle(id) for name, id in ids.items())
        assert [handle.result() for handle in client.as_completed([shown])] == [7]
        assert (list(shown.updates()), len(client.space("shown").evals())) == ([("done", None)], 1)
        assert client.space("mine").submit(call(abs, result_of(shown))).state == "pending"
        client.space("mine").schedule("pulse", "beat", every=60)
        for refused in (
            lambda: client.space("mine").submit(call(abs, result_of(hidden))),
            lambda: list(client.as_completed([hidden])),
            lambda: hidden.progress,
            lambda: shown.cancel(stop=True),
            lambda: client.space("shown").submit(expr("1")),
            lambda: client.space("shown").schedule("pulse", "beat", every=60),
            lambda: client.space("shown").claim(formal("key"), by="key"),
            shown.retry,
            client.space("hidden").evals,
            client.space("hidden").schedules,
        ):
            with pytest.raises(Unauthorized):
                refused()
