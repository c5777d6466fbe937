"""`retry`, `clear`, `release` and the lists that go with them, over plain HTTP."""

import pytest
from jsonschema import Draft202012Validator

from linda_client import LeaseLost, connect
from tests.rig.http import Routes, request
from tests.rig.waiting import PATIENCE, background, until


def kill(routes, *fields):
    routes.post("out", tuple=list(fields))
    routes.post("abort", claim=routes.post("claim", template="(...)").body["claim"], error="no good", fatal=True)


def test_dead_tuples_go_back_once_for_each_key(routes):
    for n in range(3):
        kill(routes, "job", n)
    for _ in range(2):
        answer = routes.post("retry", {"Idempotency-Key": routes.space}, template="job(?n)", where="n > 0")
        assert answer.body == {"retried": 2, "left": 0, "reason": None}
    assert routes.post("count", template="(...)").body == {"count": 2}


def test_a_retry_says_what_it_left(server, routes):
    with connect(server.url) as client:
        ts = client.space(routes.space)
        with ts.subscribe("n", group="g") as group:
            ts.publish("n")
            for claim in group.claims(until_empty=True):
                claim.fail("no good")
        ts.unsubscribe("g")
    answer = routes.post("retry", template="(...)", subscription="g").body
    assert answer == {"retried": 0, "left": 1, "reason": "it died in the subscription 'g', which has ended"}


def test_clear_removes_the_delayed_too_and_needs_a_template(routes):
    for delay in (None, 3600, 3600):
        routes.post("out", tuple=["job"], delay=delay)
    assert [routes.post("clear", **body).status for body in ({}, {"template": "(...)", "state": "held"})] == [400, 400]
    assert routes.post("clear", template="job()", state="visible").body == {"cleared": 1}
    assert routes.post("clear", template="job()").body == {"cleared": 2}


@pytest.mark.filterwarnings("ignore::linda_client.LindaWarning")
def test_a_deadlock_is_seen_as_described_and_released(serve):
    routes = Routes(server := serve(), "locks")
    components = request(server, "GET", "/v1/openapi.json").body["components"]
    with connect(server.url) as client:
        client.space("locks").out_many([("lock", 1), ("lock", 2)])
        tx = client.transaction(lease=60)
        tx.space("locks").in_("lock", 1)
        waiting = background(tx.space("locks").in_, "lock", 1)
        seen = {
            "Deadlock": until(lambda: request(server, "GET", "/v1/deadlocks").body["deadlocks"]),
            "Waiter": routes.post("waiters").body["waiters"],
            "Holder": request(server, "POST", "/v1/spaces/locks/holders").body["holders"],  # with no body
        }
        for name, (entry,) in seen.items():
            Draft202012Validator({"$ref": f"#/components/schemas/{name}", "components": components}).validate(entry)
        assert [routes.post("release", holder=entry["id"]).body["released"] for _ in range(2)] == [True, False]
        with pytest.raises(LeaseLost):
            waiting.result(PATIENCE)
