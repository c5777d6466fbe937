"""Every operation and route, against every right and against none."""

import json
import secrets
from contextlib import contextmanager
from itertools import count

import cbor2
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect as open_socket

import linda_client
from linda.server.http.rest import ACTIONS
from linda.wire import messages  # noqa: F401  (declares the operations)
from linda.wire.message import MESSAGES
from linda.wire.operations import OPERATIONS
from linda_client import LeaseLost, Unauthorized, call
from tests.rig.http import Routes, request
from tests.rig.servers import Server
from tests.rig.tokens import bearer, linda_token
from tests.rig.waiting import PATIENCE

LEVELS = ["none", "read", "write", "admin"]
ROOT = "every-right"


def query(text="(...)"):
    return [text, {}, None]


ON, OWN = {"space": "ours"}, {"space": "own"}  # each token has its level on `ours`, and every right on `own`
SEARCH = ON | {"queries": [query()], "timeout": 0}
ACROSS = OWN | {"pattern": query('a(), b() @ "ours"')}
CASES = [
    ("none", "hello", {"client": "x", "protocol": 1}),
    ("none", "ping", {}),
    ("none", "cancel", {"call": 99}),
    ("none", "bye", {}),
    ("none", "spaces", {}),
    ("none", "list_groups", {}),
    *(("none", op, {}) for op in ("deadlocks", "overview", "attention")),
    ("none", "begin", {}),
    *(("none", op, {"tx": 99}) for op in ("check", "commit", "abort", "finish", "progress")),
    ("none", "update", {"id": 1, "params": {}}),
    ("none", "listen", {"id": 1, "epoch": 0, "received": 0}),
    ("none", "consumed", {"epoch": 0, "received": 0}),
    ("none", "redeliver", {"id": 1, "token": 1}),
    ("none", "unsubscribe", {"id": 1}),
    ("none", "work", {"owner": "me", "timeout": 0}),
    ("read", "read", SEARCH),
    ("read", "read", SEARCH | {"space": "ours.dead"}),
    ("read", "read", ACROSS | {"timeout": 0}),
    *(("read", op, ON | {"query": query()}) for op in ("count", "explain")),
    ("read", "wait_empty", ON | {"query": query(), "timeout": 0}),
    *(("read", op, ON) for op in ("stats", "advertised", "subscriptions")),
    *(("read", op, ON | {"id": "x"}) for op in ("eval_state", "eval_result")),
    ("read", "collect", ON | {"query": query(), "dest": "own", "copy": True}),
    ("read", "subscribe", ON | {"id": 1, "query": query()}),
    ("read", "subscribe", ACROSS | {"id": 1}),
    ("read", "merge", {"groups": [["own", "ours"]]}),
    ("write", "out", ON | {"tuples": [["x"]]}),
    ("write", "out", {"space": "ours.dead", "tuples": [["x"]]}),
    *(("write", op, SEARCH) for op in ("take", "claim")),
    ("write", "take", cbor2.dumps(SEARCH)),
    *(("write", op, ACROSS | {"timeout": 0}) for op in ("take", "claim")),
    ("write", "collect", ON | {"query": query(), "dest": "own"}),
    ("write", "collect", OWN | {"query": query(), "dest": "ours", "copy": True}),
    ("write", "forget", ON | {"key": 1}),
    ("write", "eval", ON | {"id": "e", "tuple": ["x"]}),
    *(("write", op, ON | {"id": "x"}) for op in ("eval_cancel", "eval_retry")),
    ("read", "eval", OWN | {"id": "e", "tuple": ["x"], "after": [["ours", "x"]]}),
    ("read", "eval_ends", ON | {"ids": ["x"], "timeout": 0}),
    ("read", "eval_watch", ON | {"id": "x", "timeout": 0}),
    *(("read", op, ON) for op in ("evals", "schedules")),
    ("write", "schedule", ON | {"name": "s", "request": "out", "args": {"tuples": [["x"]]}, "every": 3600}),
    ("write", "unschedule", ON | {"name": "s"}),
    ("write", "work", {"spaces": ["own", "ours"], "modules": ["m"], "timeout": 0}),
    ("write", "publish", ON | {"tuples": [["x"]]}),
    ("write", "reply", ON | {"to": "x"}),
    ("write", "answer", ON | {"to": "x", "timeout": 0}),
    ("write", "advertise", ON | {"text": "Seen(n:int)"}),
    ("write", "subscribe", ON | {"id": 1, "query": query(), "queue": "q"}),
    ("write", "subscribe", ON | {"id": 1, "query": query(), "durable": "d"}),
    ("write", "subscribe", ACROSS | {"id": 1, "queue": "q"}),
    ("write", "unsubscribe", ON | {"durable": "d"}),
    *(("admin", op, ON) for op in ("configure", "drop")),
    *(("read", op, ON) for op in ("waiters", "holders")),
    ("read", "browse", ON | {"query": query()}),
    ("write", "revive", ON | {"seq": 1}),
    ("admin", "release", ON | {"holder": "x"}),
    ("admin", "prepare", ON | {"template": "(x, ?)"}),
    ("admin", "split", {"spaces": ["ours"]}),
]
# An operation on one space needs no line above: it is tried with the right that it declares.
LISTED = {op for _, op, _ in CASES}
SAMPLES = {"query": query(), "seq": 1, "tuples": [["x"]], "tuple": ["x"]}
CASES += [
    (str(kind.facts.right), op, {name: SAMPLES.get(name, "x") for name in kind.required} | ON)
    for op, kind in MESSAGES.items()
    if op not in LISTED and "space" in kind.required
]
ROUTES = {
    "retry": ("write", {"template": "nothing()"}),
    "clear": ("write", {"template": "nothing()"}),
    "waiters": ("read", {}),
    "holders": ("read", {}),
    "release": ("admin", {"holder": "0123"}),
    **dict.fromkeys(["rd", "rdp"], ("read", {"template": "(...)", "timeout": 0})),
    **dict.fromkeys(["in", "inp"], ("write", {"template": "(...)", "timeout": 0})),
    **dict.fromkeys(["out", "publish", "eval"], ("write", {"tuple": ["x"]})),
    "count": ("read", {"template": "(...)"}),
    "claim": ("write", {"template": "nothing()", "timeout": 0}),
    "submit": ("write", {"call": "m:f"}),
}
# These name something that is not there, and get that status once the right has been checked.
MISSES = {
    **dict.fromkeys(["commit", "abort", "renew"], ("write", {"claim": f"http:{'0' * 32}:3"}, 409)),
    **dict.fromkeys(["eval_state", "eval_result"], ("read", {"id": "x"}, 422)),
    **dict.fromkeys(["eval_cancel", "eval_retry"], ("write", {"id": "x"}, 422)),
}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    store = tmp_path_factory.mktemp("access") / "linda.db"
    rights = {level: [f"--{level}", "our?"] for level in LEVELS[1:]} | {"none": [], "peer": ["--write", "ours"]}
    tokens = {name: linda_token(store, "create", name, "--admin", "own", *given) for name, given in rights.items()}
    with Server("--token", ROOT, store=store) as server:
        server.tokens = tokens
        yield server
        assert "Traceback" not in server.stderr
        assert not [token for token in (ROOT, *tokens.values()) if token in server.stderr]


@contextmanager
def talking(server, token, client=None):
    """Gives a function that makes a request, and returns its result or its error's code."""
    frames = count(1)

    def ask(op, args, id=None):
        frame = next(frames)
        socket.send(cbor2.dumps([frame, [], [id or frame, op, args]]))
        while True:
            for answered, status, body in cbor2.loads(socket.recv(PATIENCE)):
                if answered == (id or frame):
                    return body[0] if status == 1 else body

    url = f"ws://127.0.0.1:{server.port}/v1/connect"
    with open_socket(url, additional_headers=bearer(token), proxy=None) as socket:
        ask("hello", {"client": client or secrets.token_hex(8), "protocol": 1})
        yield ask


def test_the_tables_have_every_operation_and_action():
    assert {op for _, op, _ in CASES} == set(OPERATIONS)
    assert ROUTES.keys() | MISSES.keys() == set(ACTIONS)


@pytest.mark.parametrize("level", LEVELS)
def test_an_operation_is_refused_exactly_when_its_right_is_lacking(guarded, level):
    for needed, op, args in CASES:
        with talking(guarded, guarded.tokens[level]) as ask:
            refused = ask(op, args) == "unauthorized"
        assert refused == (LEVELS.index(level) < LEVELS.index(needed)), (op, args)


@pytest.mark.parametrize("level", LEVELS)
def test_a_route_answers_403_exactly_when_its_right_is_lacking(guarded, level):
    headers = bearer(guarded.tokens[level])
    for action, (needed, body) in ROUTES.items():
        status = Routes(guarded, "ours").post(action, headers, **body).status
        assert status in ([403] if LEVELS.index(level) < LEVELS.index(needed) else [200, 204]), action
    for action, (needed, body, missed) in MISSES.items():
        status = Routes(guarded, "ours").post(action, headers, **body).status
        assert status == (403 if LEVELS.index(level) < LEVELS.index(needed) else missed), action
    following = request(guarded, "GET", "/v1/spaces/ours/evals/x/events", None, headers)
    assert following.status == (403 if level == "none" else 422)
    splitting = request(guarded, "POST", "/v1/groups/split", json.dumps({"spaces": ["ours"]}), headers)
    assert splitting.status == (200 if level == "admin" else 403)
    if level == "none":
        assert request(guarded, "GET", "/v1/spaces/ours/events", None, headers).problem == (403, "unauthorized")


@pytest.mark.parametrize("token", [None, "wrong"])
def test_without_a_valid_token_only_the_public_routes_answer(guarded, token):
    routes = [("POST", f"/v1/spaces/ours/{action}") for action in ACTIONS]
    routes += [("POST", f"/v1/tunnel/{'a' * 16}/1"), ("POST", "/v1/groups"), ("POST", "/v1/groups/split")]
    routes += [
        ("GET", path) for path in ("/v1/spaces/ours/events", "/v1/groups", "/v1/deadlocks", "/metrics", "/v1/anything")
    ]
    for method, path in routes:
        response = request(guarded, method, path, b"{}", bearer(token))
        assert (response.problem, response.headers["WWW-Authenticate"]) == ((401, "unauthorized"), "Bearer"), path
    assert request(guarded, "GET", "/healthz").status == 200
    with pytest.raises(InvalidStatus, match="401"), talking(guarded, token):
        pass
    for transport in ("websocket", "http"):
        with pytest.raises(Unauthorized, match="LINDA_TOKEN"):
            linda_client.connect(guarded.url, token=token, transport=transport)


def test_a_transaction_has_no_more_rights_than_its_client(guarded):
    with linda_client.connect(guarded.url, token=guarded.tokens["read"]) as client, client.transaction() as tx:
        tx.space("own").out("x")
        with pytest.raises(Unauthorized, match="the token 'read' has no write right on 'ours'"):
            tx.space("ours").out("x")


def test_lists_show_only_what_may_be_read(guarded):
    with linda_client.connect(guarded.url, token=ROOT) as root:
        root.space("own").copy_collect("secret", "nothing")
    with linda_client.connect(guarded.url, token=guarded.tokens["none"]) as client:
        assert (client.spaces(), client.groups()) == (["own"], [["own"]])


def test_another_token_cannot_reach_a_clients_retries_or_holds(guarded, name):
    mine = ON | {"queries": [query(f'("{name}")')], "timeout": 0}
    with talking(guarded, guarded.tokens["write"], name) as holder:
        holder("out", ON | {"tuples": [[name]]})
        assert holder("claim", mine, id=50)
        with talking(guarded, guarded.tokens["peer"], name) as stranger:
            assert stranger("claim", mine, id=50) is None
            assert stranger("commit", {"tx": 50}) == LeaseLost.code
            stranger("cancel", {"call": 50})
        assert holder("commit", {"tx": 50}) is True


def test_an_idempotency_key_is_its_tokens_own(guarded, name):
    routes, key = Routes(guarded, "ours"), {"Idempotency-Key": name}
    routes.post("out", bearer(ROOT), tuple=[name])
    assert routes.post("inp", key | bearer(guarded.tokens["write"]), template=f'("{name}")').status == 200
    assert routes.post("inp", key | bearer(guarded.tokens["peer"]), template=f'("{name}")').status == 204


def test_a_claims_receipt_is_its_tokens_own(guarded, name):
    routes, holder = Routes(guarded, "ours"), bearer(guarded.tokens["write"])
    routes.post("out", holder, tuple=[name])
    receipt = routes.post("claim", holder, template=f'("{name}")').body["claim"]
    assert routes.post("commit", bearer(guarded.tokens["peer"]), claim=receipt).problem == (409, "lease_lost")
    assert routes.post("commit", holder, claim=receipt).status == 200


def test_knowing_an_owner_gives_no_other_token_its_jobs(guarded):
    with linda_client.connect(guarded.url, token=guarded.tokens["write"]) as client:
        client.space("ours").eval("root", call("math:sqrt", 4))
        with talking(guarded, guarded.tokens["none"]) as stranger:
            assert stranger("work", {"owner": client._owner, "timeout": 0}) is None
        with talking(guarded, guarded.tokens["write"]) as evaluator:
            assert evaluator("work", {"owner": client._owner, "timeout": 0})
