import re
import signal
import socket

import pytest

from linda.cli.main import main
from linda.limits import Limits, option
from linda_client import LindaError, connect
from tests.rig.http import Routes, request
from tests.rig.programs import Process, require, unix_only
from tests.rig.waiting import PATIENCE, background, until
from tests.rig.ways import WAYS


def linda(*arguments, env=None):
    return Process(require("linda"), *arguments, env=env)


def complaint(*arguments):
    """What a command that must fail says."""
    with linda(*arguments) as process:
        assert process.wait() != 0
        assert "Traceback" not in process.stderr
        assert process.output(process.wait()) == []
        return process.stderr


def test_options_come_from_the_environment_and_the_first_line_has_the_real_port():
    with linda("serve", env={"LINDA_PORT": "0", "LINDA_STORE": "memory", "LINDA_MAX_FIELDS": "1"}) as process:
        greeting, _, url = process.line().rpartition(" ")
        assert greeting == "listening on" and url.startswith("http://127.0.0.1:")
        assert not url.endswith((":0", ":7411"))
        with connect(url) as client, pytest.raises(LindaError, match="--max-fields is 1"):
            client.space().out("a", "b")


def test_help_lists_every_limit():
    with linda("serve", "--help") as process:
        words = " ".join(process.output()).split()
    assert {option(limit) for limit in Limits._fields} <= set(words)


def test_a_busy_port_gets_one_clear_line(server):
    (line,) = complaint("serve", "--store", "memory", "--port", server.port).splitlines()
    assert str(server.port) in line and "in use" in line


@pytest.mark.parametrize(("flag", "value"), [("--port", 70_000), ("--max-fields", 0)])
def test_a_senseless_option_is_refused_by_name(flag, value):
    assert flag in complaint("serve", "--store", "memory", "--port", 0, flag, value)


def test_a_killed_server_can_start_again_on_its_port_at_once(serve):
    server = serve()
    port = server.port
    with connect(server.url) as client:
        client.space().out("a")
        server.kill()
        server.start()
    assert (server.port, request(server, "GET", "/healthz").status) == (port, 200)


@unix_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_a_signal_stops_the_server_cleanly_whoever_is_connected(serve, number):
    def wait(way):
        with way.connect(server.url, reconnect=0) as client:
            client.space().in_("never")

    server = serve()
    waits = [background(wait, way) for way in WAYS]
    plain = background(Routes(server, "default").post, "in", template='("never")')
    with socket.create_connection(("127.0.0.1", server.port)) as stalled, connect(server.url, reconnect=0) as idle:
        stalled.sendall(b"POST /v1/spaces/default/out HTTP/1.1\r\n")
        until(lambda: idle.space().stats()["waiters"] == len(WAYS) + 1)
        assert server.stop(number) == 0
    assert "Traceback" not in server.stderr
    assert all(isinstance(wait.exception(PATIENCE), LindaError) for wait in waits)
    assert plain.result(PATIENCE).problem == (503, "unavailable")


def test_the_default_address_and_store():
    with linda("serve", "--help") as process:
        text = " ".join(" ".join(process.output()).split())
    assert re.findall(r"\[default: ([^];]+)", text)[:3] == ["127.0.0.1", "7411", "linda.db"]


def test_by_default_tuples_are_kept_in_a_file_of_the_current_folder(tmp_path, monkeypatch, serve):
    monkeypatch.chdir(tmp_path)
    with linda("serve", "--port", 0) as process, connect(process.line().split()[-1]) as client:
        client.space().out("kept")
    assert Routes(serve(store=tmp_path / "linda.db"), "default").count('("kept")') == 1


def test_every_option_has_its_variable():
    variables = {each.opts[0]: each.envvar for each in main.commands["serve"].params}
    assert variables == {flag: "LINDA_" + flag[2:].upper().replace("-", "_") for flag in variables}


def test_the_variables_that_kubernetes_sets_for_a_service_called_linda_are_ignored(monkeypatch):
    monkeypatch.setenv("LINDA_PORT", "tcp://10.0.0.11:80")
    assert main.commands["serve"].make_context("serve", []).params["port"] == 7411
    assert "--port" in complaint("serve", "--store", "memory", "--port", "tcp://10.0.0.11:80")
    monkeypatch.setenv("LINDA_PORT", "eighty")
    assert "--port" in complaint("serve", "--store", "memory")
