"""Claims over plain HTTP, which span several requests."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.rig.http import Routes, request
from tests.rig.waiting import PATIENCE, blocked

LOST, INVALID = (409, "lease_lost"), (400, "invalid_request")


def claim(routes, headers=None, **options):
    response = routes.post("claim", headers, **{"template": "(?key, ?n)", "timeout": 0} | options)
    return None if response.status == 204 else response.body


def clients(server):
    return next(line for line in request(server, "GET", "/metrics").data.splitlines() if line.startswith(b"linda_cli"))


def test_a_keys_tuples_are_claimed_one_at_a_time_and_in_order(either, ts):
    ts.out_many([("a", 1), ("a", 2), ("b", 3)])
    first, second = claim(either, by="key"), claim(either, by="key")
    assert (first["bindings"], first["attempt"], second["tuple"]) == ({"key": "a", "n": 1}, 1, ["b", 3])
    waiting = blocked(ts, claim, either, by="key", timeout=PATIENCE)
    assert either.post("commit", claim=first["claim"]).body == {"committed": True}
    assert waiting.result(PATIENCE)["tuple"] == ["a", 2]
    assert ts.rd_many(..., state="any") == [("a", 2), ("b", 3)]
    for action in ("commit", "abort", "renew"):
        assert either.post(action, claim=first["claim"]).problem == LOST


def test_only_an_abort_with_an_error_costs_an_attempt(routes, server):
    routes.out("a", 1)
    for attempt, error in ((1, {}), (1, {"error": "first"}), (2, {"error": "last"})):
        held = claim(routes, attempts=2)
        assert held["attempt"] == attempt
        assert routes.post("abort", claim=held["claim"], **error).body == {"aborted": True}
    routes.out("b", 2)
    routes.post("abort", claim=claim(routes)["claim"], error="hopeless", fatal=True)
    assert (claim(routes), Routes(server, f"{routes.space}.dead").count()) == (None, 2)


def test_a_claim_ends_with_its_lease(routes):
    routes.out("a", 1)
    lapsed = claim(routes, lease=0.05)
    assert claim(routes, timeout=PATIENCE)["attempt"] == 2
    assert routes.post("commit", claim=lapsed["claim"]).problem == LOST


def test_renewals_may_cross_the_commit(routes):
    routes.out("a", 1)
    receipt = claim(routes)["claim"]
    assert routes.post("renew", claim=receipt).body == {"renewed": True}
    with ThreadPoolExecutor(7) as pool:
        answers = [pool.submit(routes.post, action, claim=receipt) for action in ["renew"] * 3 + ["commit", "renew"]]
    assert answers[3].result().status == 200
    assert {answer.result().status for answer in answers} <= {200, 409}


def test_with_a_key_a_repeat_gets_the_first_answer(routes, name):
    routes.out("a", 1)
    routes.out("a", 2)
    keys = [{"Idempotency-Key": f"{name}-{n}"} for n in range(2)]
    held = claim(routes, keys[0])
    assert routes.post("commit", claim=held["claim"]).status == 200
    assert claim(routes, keys[0]) == held
    receipt = claim(routes)["claim"]
    assert [routes.post("commit", keys[1], claim=receipt).status for _ in range(2)] == [200, 200]
    assert routes.post("abort", claim=receipt).problem == LOST


def test_bad_input_is_refused_and_ends_no_claim(routes):
    routes.out("a", 1)
    for options in ({"lease": 0}, {"lease": None}, {"lease": "1"}, {"by": "nobody"}, {"by": "key", "at_once": 0}):
        assert routes.post("claim", template="(?key, ?n)", **options).problem == INVALID, options
    receipt = claim(routes)["claim"]
    for body in ({"claim": 1}, {"claim": "somebody:3"}, {"claim": f"{receipt}\n"}, {"claim": receipt, "delay": -1}):
        assert routes.post("abort", **body).problem == INVALID, body
    assert routes.post("commit", claim=receipt).status == 200


@pytest.mark.slow
def test_a_claim_lives_through_a_restart_and_leaves_no_client_behind(serve, path):
    server = serve(store=path)
    routes, none = Routes(server, "jobs"), clients(server)
    routes.out("a", "x" * 500_000)
    receipt = claim(routes)["claim"]
    server.kill()
    server.start()
    assert claim(routes) is None
    assert routes.post("commit", claim=receipt).status == 200
    assert (routes.post("count", template="(...)", state="any").body, clients(server)) == ({"count": 0}, none)
