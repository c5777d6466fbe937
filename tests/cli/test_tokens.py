"""Tokens as an operator meets them: in the commands, and in the environment."""

import json
import os
import socket
import subprocess

import pytest
import trustme

from linda_client import Unauthorized, call, connect
from tests.rig.http import Routes, request
from tests.rig.programs import Process, require, unix_only
from tests.rig.tokens import bearer, linda_token
from tests.rig.waiting import PATIENCE, until

RELAY = """
from linda_client import connect
client = connect()
jobs, results = client.space("jobs"), client.space("results")
jobs.out("job", 1)
results.out("result", jobs.in_("job", int)[1])
results.in_("result", int)
"""


def linda(*words, status=0, **env):
    with Process(require("linda"), *words, env=env) as process:
        return process.output(status), process.stderr


@pytest.fixture
def relay(tmp_path):
    (tmp_path / "relay.py").write_text(RELAY)
    return tmp_path / "relay.py"


def test_analyze_and_groups_send_the_token_past_any_proxy(serve, relay):
    url = serve("--token", "every-right").url
    with socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))  # and does not listen, so a request by way of it fails
        env = {"http_proxy": f"http://127.0.0.1:{proxy.getsockname()[1]}", "no_proxy": "", "NO_PROXY": ""}
        linda("analyze", relay, "--apply", url, LINDA_TOKEN="every-right", **env)
        assert linda("groups", "--url", url, "--token", "every-right", **env) == (["jobs results"], "")


def test_a_refused_command_names_the_remedy(serve, path, relay):
    reader = linda_token(path, "create", "reader", "--read", "*")
    url = serve(store=path).url
    for words, token, complaint in [
        (["analyze", relay, "--apply", url], "", "this server needs a token; set LINDA_TOKEN"),
        (["groups", "--url", url], "wrong", "the token is wrong, or was revoked; set LINDA_TOKEN"),
        (["groups", "split", "jobs", "--url", url], reader, "`linda token create NAME --admin GLOB`"),
    ]:
        (line,) = linda(*words, status=2, LINDA_TOKEN=token)[1].splitlines()
        assert complaint in line


def test_a_stored_token_in_the_servers_environment_gains_nothing_and_can_be_revoked(serve, path):
    token = linda_token(path, "create", "reader", "--read", "*")
    server = serve(store=path, env={"LINDA_TOKEN": token})
    assert Routes(server, "jobs").post("out", bearer(token), tuple=["x"]).status == 403
    linda_token(path, "revoke", "reader")
    until(lambda: request(server, "GET", "/v1/groups", None, bearer(token)).status == 401)


@unix_only
def test_at_a_terminal_create_says_which_store_has_the_token(tmp_path):
    screen, terminal = os.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as stderr:
        command = [require("linda"), "token", "create", "reader", "--read", "*"]
        token = subprocess.check_output(command, stderr=stderr, cwd=tmp_path, timeout=PATIENCE)
        os.write(terminal, b"\n")
        assert str(tmp_path.resolve() / "linda.db") in shown.readline().decode()
    assert len(token.split()) == 1


def test_a_refused_index_leaves_the_groups_unmerged(serve, path):
    writer = linda_token(path, "create", "writer", "--write", "*")
    server = serve("--token", "root", store=path)
    for token, template, status in [(writer, '("job", ?int)', 403), ("root", '("job", ', 400)]:
        body = json.dumps({"merge": [["a", "b"]], "indexes": [{"space": "a", "template": template}]})
        assert request(server, "POST", "/v1/groups", body, bearer(token)).status == status
        assert request(server, "GET", "/v1/groups", None, bearer(token)).body == {"groups": []}


def test_an_untrusted_certificate_names_the_remedy(serve, tmp_path):
    authority, ca, pem = trustme.CA(), tmp_path / "ca.pem", tmp_path / "server.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    url = f"https://127.0.0.1:{serve('--tls-cert', pem, '--tls-key', pem).port}"
    (line,) = linda("groups", "--url", url, status=2)[1].splitlines()
    assert "set SSL_CERT_FILE" in line
    linda("groups", "--url", url, SSL_CERT_FILE=str(ca))


@pytest.mark.parametrize("transport", ["websocket", "http"])
def test_a_wrong_token_is_told_from_a_missing_one(serve, transport):
    url = serve("--token", "root").url
    for token, cause in [(None, "needs a token, and got none"), ("other", "the token is wrong")]:
        with pytest.raises(Unauthorized, match=f"{cause}.*LINDA_TOKEN"):
            connect(url, token=token, transport=transport)


def worker(server, token, *options):
    words = "--url", server.url, "--allow", "math", "--processes", 2, *options
    return Process(require("linda-worker"), *words, env={"LINDA_TOKEN": token})


def test_a_worker_without_the_right_does_not_start(serve, path):
    token = linda_token(path, "create", "reader", "--read", "*")
    with worker(serve(store=path), token) as process:
        process.output(2)
        (line,) = process.stderr.splitlines()
    assert "has no write right on 'default'" in line


@pytest.mark.parametrize("transport", ["websocket", "http"])
def test_a_worker_ends_when_its_token_is_revoked(serve, path, transport):
    token = linda_token(path, "create", "worker", "--write", "*")
    server = serve(store=path)
    with worker(server, token, "--transport", transport) as process:
        question = "POST", "/dashboard/evaluators", '{"space": "default"}', bearer(token)
        until(lambda: len(request(server, *question).body["evaluators"]) == 2)
        linda_token(path, "revoke", "worker")
        process.output(2)
        _serving, line = process.stderr.splitlines()
    assert line.startswith("Error: ")
    assert "revoked" in line


@pytest.mark.filterwarnings("ignore::linda_client.LindaWarning")
@pytest.mark.parametrize("transport", ["websocket", "http"])
def test_local_evaluators_end_when_their_token_is_revoked(serve, path, transport, caplog):
    token = linda_token(path, "create", "program", "--write", "*")
    with connect(serve(store=path).url, token=token, transport=transport) as client:
        ts = client.space()
        with ts.evaluators(2) as pool:
            assert ts.eval(call(abs, -1)).result(PATIENCE) == (1,)
            linda_token(path, "revoke", "program")
            until(lambda: not pool._supervisor.thread.is_alive() and caplog.records)
    (message,) = [message for message in caplog.messages if "evaluator" in message]
    assert message.startswith("the evaluators have stopped: ")
    assert "revoked" in message
