"""What the page is told, and the operations behind it."""

import json
from contextlib import closing
from http.client import HTTPConnection

import cbor2
import numpy as np
import pytest
from websockets.sync.client import connect as open_socket

import linda_client
from linda.match.values.canonical import Array, Record
from linda.match.values.printing import show_tuple
from linda.space import search
from linda.wire.clipping import clip, clip_tuple
from linda_client import expr, formal
from tests.dashboard.scenes import EVERYTHING, ask
from tests.rig.http import request
from tests.rig.tokens import linda_token
from tests.rig.waiting import PATIENCE, blocked


def revive(server, space, seq):
    """The released protocol's way to retry one tuple. Gives the result, or the error's code."""
    hello = [1, "hello", {"client": f"revives-{space}-{seq}", "protocol": 1}]
    with open_socket(f"ws://127.0.0.1:{server.port}/v1/connect", proxy=None) as socket:
        socket.send(cbor2.dumps([1, [], hello, [2, "revive", {"space": space, "seq": seq}]]))
        replies = (reply for frame in socket for reply in cbor2.loads(frame))
        return next(body[0] if status == 1 else body for id, status, body in replies if id == 2)


def test_the_files_come_with_a_strict_policy(server):
    response = request(server, "GET", "/")
    assert {"default-src 'none'", "frame-ancestors 'none'"} < {*response.headers["Content-Security-Policy"].split("; ")}
    assert request(server, "GET", "/", None, {"If-None-Match": response.headers["ETag"]}).status == 304
    assert request(server, "GET", "/assets/common/api.js").media == "text/javascript"
    assert request(server, "GET", "/assets/..%2Fdashboard.py").status == 404


def test_looking_creates_no_space(server, client, name):
    for question in ("survey", "kinds", "waiters", "holders", "subscriptions", "evaluators", "jobs", "schedules"):
        assert ask(server, question, space=name).status == 200
    assert ask(server, "browse", space=name, query=EVERYTHING).body == {"rows": [], "more": False}
    assert ask(server, "causes", space=name, query=EVERYTHING).body["causes"] == []
    assert ask(server, "retry", space=name, query=EVERYTHING, seq=1).body == [0, 0, None]
    assert revive(server, name, 1) is None
    assert ask(server, "release", space=name, holder="x").body is None
    assert not [space for space in client.spaces() if space.startswith(name)]


@pytest.mark.parametrize("body", ["[]", "{", '{"after": [], "space": 1}', r'{"after": 1.5, "space": "\ud800"}'])
def test_a_bad_body_is_refused(server, body):
    for question in ("spaces", "attention", "survey", "jobs", "tail"):
        assert request(server, "POST", f"/dashboard/{question}", body).problem[0] == 400


def test_waiters_say_what_they_want_and_what_is_nearest(client, name):
    ts = client.space(name)
    ts.out("job", 1)
    waiting = blocked(ts, ts.rd, "job", formal("n", int), where="n > least", params={"least": 5})
    (waiter,) = ts.waiters()
    assert (waiter["client"], waiter["op"], waiter["where"]) == ("tester", "read", "n > least with least = 5")
    assert (waiter["miss"]["tuple"], waiter["miss"]["cause"]) == ('("job", 1)', "guard")
    ts.out("job", 6)
    waiting.result(PATIENCE)
    assert ts.waiters() == []


def test_a_release_needs_the_right_wherever_the_transaction_has_been(serve, path):
    token = linda_token(path, "create", "operator", "--admin", "ours")
    server = serve("--token", "root", store=path)
    with linda_client.connect(server.url, token="root") as client:
        ts = client.space("ours")
        ts.out("job", 1)
        claim = ts.claim("job", int, lease=60).__enter__()
        claim.space("theirs").out("draft")
        (holder,) = ts.holders()
        assert (holder["tuples"], holder["attempt"], holder["lease"]) == (['("job", 1)'], 1, 60)
        assert ask(server, "holders", space="ours").status == 401
        assert ask(server, "release", token, space="ours", holder=holder["id"]).status == 403
        assert ask(server, "release", "root", space="ours", holder=holder["id"]).body is True
        with ts.claim("job", int) as again:
            assert ask(server, "release", "root", space="ours", holder=holder["id"]).body is None
            assert again.attempt == 1


def test_a_retry_into_a_full_space_loses_nothing(server, client, name):
    ts, dead = client.space(name), client.space(f"{name}.dead")
    ts.configure(capacity=1)
    ts.out("job", 1)
    dead.out("job", 2)
    assert ask(server, "retry", space=name, query=EVERYTHING, seq=dead.rd("job", 2).meta.seq).problem[1] == "space_full"
    assert revive(server, name, dead.rd("job", 2).meta.seq) == "space_full"
    assert dead.count("job", 2) == 1
    ts.in_("job", 1)
    assert revive(server, name, dead.rd("job", 2).meta.seq) is True


def test_kinds_are_sampled_from_the_whole_space(server, client, name):
    client.space(name).out_many([("old", n) for n in range(3000)] + [("new", 0.5, np.zeros(1))] * 1000)
    kinds = ask(server, "kinds", space=name).body["kinds"]
    assert [kind["template"] for kind in kinds] == ['("old", ?int)', '("new", ?float, ?)']
    assert kinds[0]["tuples"] == pytest.approx(3000, rel=0.1)


def test_a_tail_counts_the_events_that_it_cannot_show(server, client, name):
    client.space(name).out("first")
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE)) as connection:
        connection.request("POST", "/dashboard/tail", json.dumps({"space": name, "query": EVERYTHING}))
        lines, events = connection.getresponse(), []
        client.space(name).out_many([("n", n) for n in range(1000)])
        while sum(event.get("missed", 1) for event in events) < 1000:
            events += json.loads(lines.readline().removeprefix(b"data:").strip() or "[]")
    assert (len(events), events[-1]) == (51, {"missed": 950})


@pytest.mark.parametrize(
    "value",
    ["x" * 999, [[1, 2]] * 999, Record("R", {"a": list(range(999))}), Array("|u1", (999,), bytes(999)), {1: (2,)}],
    ids=lambda value: type(value).__name__,
)
def test_a_clipped_tuple_is_the_start_of_the_whole(value):
    assert clip_tuple(("x", value)) == clip(show_tuple(("x", value)))


def test_a_failed_eval_is_not_retried_as_a_result_even_after_a_restart(serve, path):
    with linda_client.embedded(store=str(path)) as client:
        client.space("sums").eval("ratio", expr("1 / 0"))
    server = serve(store=path)
    (row,) = ask(server, "browse", space="sums.dead", query=EVERYTHING).body["rows"]
    assert row["unfinished"]
    assert revive(server, "sums", row["seq"]) == "invalid_request"
    assert ask(server, "retry", space="sums", query=EVERYTHING, seq=row["seq"]).body == [1, 0, None]
    survey = ask(server, "survey", space="sums").body
    assert (survey["tuples"], survey["dead"]) == (0, 1)


def test_many_waiters_share_one_sample_for_their_misses(monkeypatch):
    neighbours, compared = search.neighbours, []
    with linda_client.embedded() as client:
        ts = client.space()
        ts.out_many([("job", n) for n in range(3000)])
        waits = [blocked(ts, ts.rd, "job", -n) for n in range(1, 11)]
        monkeypatch.setattr(search, "neighbours", lambda *args: compared.extend(rows := neighbours(*args)) or rows)
        assert [waiter["miss"]["cause"] for waiter in ts.waiters()] == ["value"] * 10
        assert 0 < len(compared) <= 1200
        ts.out_many([("job", -n) for n in range(1, 11)])
        assert all(wait.result(PATIENCE) for wait in waits)


def test_a_row_says_when_it_expires_and_is_due(server, client, name):
    client.space(name).out("later", delay=100, ttl=1000)
    (row,) = ask(server, "browse", space=name, query=EVERYTHING, state="any").body["rows"]
    assert row["due"] - row["time"] == pytest.approx(100, abs=1)
    assert 999 < row["expires"] - row["time"] < 1101


def test_a_dead_event_names_its_subscription_only_to_those_who_may_read_all_its_spaces(serve, path):
    token = linda_token(path, "create", "viewer", "--read", "orders")
    server = serve("--token", "root", store=path)
    with linda_client.connect(server.url, token="root") as client:
        orders = client.space("orders")
        with orders.subscribe(linda_client.pattern('a(), b() @ "payroll"'), group="audit", attempts=1) as group:
            orders.publish("a")
            client.space("payroll").publish("b")
            for claim in group.claims(until_empty=True):
                with claim:
                    claim.fail("ValueError: no\nsecond line")
    for asker, subscription in ("root", "audit"), (token, None):
        (row,) = ask(server, "browse", asker, space="orders.dead", query=EVERYTHING).body["rows"]
        assert (row["headline"], row["subscription"]) == ("ValueError: no", subscription)


def test_subscriptions_say_their_terms_and_their_subscribers(client, name):
    ts = client.space(name)
    terms = {"by": "k", "within": 60, "aggregate": {"total": "sum(n)"}}
    with ts.subscribe("t", formal("k"), formal("n"), group="sums", **terms) as group, ts.subscribe("t", ...):
        ts.publish_many([("t", "a", 1), ("t", "a", 2)])
        claims = group.claims()
        with next(claims):
            grouped, plain = ts.subscriptions()
    assert {key: grouped[key] for key in terms} == terms
    assert grouped["subscribers"] == [{"client": "tester", "connected": True, "unfinished": 1}]
    assert plain["subscribers"] == [{"client": "tester", "connected": True, "unfinished": 2}]
