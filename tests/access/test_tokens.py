"""Making, listing and revoking tokens, and what a server does about it."""

import base64
import json

import pytest
from websockets.sync.client import connect as open_socket

import linda_client
from linda_client import Unauthorized
from tests.rig.http import Routes, request
from tests.rig.programs import Process, require
from tests.rig.tokens import bearer, linda_token
from tests.rig.waiting import PATIENCE, blocked, until
from tests.rig.ways import WAYS


def test_tokens_are_listed_and_stored_without_their_secret(path):
    secret = linda_token(path, "create", "crawler", "--write", "pages*", "--read", "*")
    assert linda_token(path, "list").endswith("write pages*, read *")
    assert "already" in linda_token(path, "create", "crawler", "--read", "*", status=2)
    assert not any(secret[6:].encode() in file.read_bytes() for file in path.parent.iterdir())
    linda_token(path, "revoke", "crawler")
    assert "revoked" in linda_token(path, "list")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["create", "x"], "give the token some rights"),
        (["create", "x", "--read", "a,b"], "can match no space"),
        (["create", "a b", "--read", "*"], "no name for a token"),
        (["list"], "there is no store"),
    ],
)
def test_a_mistake_is_named_and_makes_no_store(path, words, cause):
    assert cause in linda_token(path, *words, status=2)
    assert not path.exists()


def test_revoking_ends_open_connections_and_the_server_stays_closed(serve, path):
    doomed, kept = (linda_token(path, "create", name, "--write", "*") for name in ("doomed", "kept"))
    server = serve(store=path)
    with linda_client.connect(server.url, token=kept) as bystander:
        ts, clients = bystander.space(), [way.connect(server.url, token=doomed).__enter__() for way in WAYS]
        waits = [blocked(ts, client.space().in_, "x") for client in clients]
        plain = blocked(ts, Routes(server, "default").post, "in", bearer(doomed), template='("x")')
        linda_token(path, "revoke", "doomed")
        for wait, client in zip(waits, clients, strict=True):
            assert isinstance(wait.exception(PATIENCE), Unauthorized)
            with pytest.raises(Unauthorized):
                client.space().out("x")
            client.close()
        assert plain.result(PATIENCE).problem[1] == "unauthorized"
        assert ts.out("x") and ts.count("x") == 1
    linda_token(path, "revoke", "kept")
    until(lambda: request(server, "GET", "/v1/groups", None, bearer(kept)).status == 401)
    assert request(server, "GET", "/v1/groups").status == 401
    linda_token(path, "clear", "--yes")
    until(lambda: request(server, "GET", "/v1/groups").status == 200)


def test_the_first_token_closes_an_open_server_and_the_next_works_at_once(serve, path):
    server = serve(store=path)
    with linda_client.connect(server.url) as client:
        wait = blocked(client.space(), client.space().in_, "x")
        linda_token(path, "create", "first", "--read", "*")
        assert "now needs a token" in str(wait.exception(PATIENCE))
    second = linda_token(path, "create", "second", "--read", "*")
    assert request(server, "GET", "/v1/groups", None, bearer(second)).status == 200


def test_a_browser_gives_its_token_as_a_subprotocol(serve):
    server = serve(env={"LINDA_TOKEN": "a b/c"})
    offer = "linda.token." + base64.urlsafe_b64encode(b"a b/c").decode().rstrip("=")
    with open_socket(f"ws://127.0.0.1:{server.port}/v1/connect", subprotocols=["linda", offer], proxy=None) as socket:
        assert socket.subprotocol == "linda"


def test_another_address_is_refused_without_a_token():
    with Process(require("linda"), "serve", "--host", "0.0.0.0", "--port", 0, "--store", "memory") as process:
        assert process.output(status=2) == []
        assert "--insecure" in process.stderr and len(process.stderr.splitlines()) == 1


@pytest.mark.parametrize("form", ["text", "json"])
def test_the_log_says_who_did_what_wrong_and_holds_no_token(serve, path, form):
    secret = linda_token(path, "create", "reader", "--read", "*")
    server = serve("--log-format", form, "--token", "sesame", store=path)
    client = linda_client.connect(server.url, token=secret, name="odd\x1b[2J\nname")
    with client, pytest.raises(Unauthorized):
        client.space("jobs").out("x")
    for path in (f"/v1/{secret}", "/v1/sesame"):
        request(server, "GET", path, None, bearer("wrong-one"))
    request(server, "GET", "/", None, {"Authorization": "Bearer wrong-one\x01"})
    first, *others = until(lambda: len(lines := server.stderr.splitlines()) >= 3 and lines)
    assert not [word for word in (secret, "sesame", "wrong-one", "\x1b") if word in server.stderr]
    if form == "json":
        expected = {"client": "odd\x1b[2J\nname", "token": "reader", "op": "out", "address": "127.0.0.1"}
        assert json.loads(first).items() >= expected.items()
        assert json.loads(others[0])["code"] == "unauthorized"
    else:
        assert "no write right on 'jobs'" in first and "op='out'" in first and "token='reader'" in first
