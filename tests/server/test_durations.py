"""What a real server arranges for times that are too long to wait for. It runs in this process, to be watched."""

import socket

import pytest

from linda.engine.ops.table import HANDLERS
from linda.engine.sessions import lifecycle
from linda.server.server import ServerThread
from linda.server.transports import websocket
from linda.server.transports.keepalive import watch_host
from linda_client import connect
from tests.rig.http import Routes


@pytest.fixture
def server():
    running = ServerThread("memory")
    running.port = int(running.url.rpartition(":")[2])
    yield running
    running.stop()


def watched(function, calls):
    def watching(*arguments):
        calls.append(arguments)
        return function(*arguments)

    return watching


def test_an_idempotency_key_is_kept_for_an_hour(server, monkeypatch):
    calls = []
    monkeypatch.setattr(lifecycle, "connect", watched(lifecycle.connect, calls))
    Routes(server, "s").post("out", {"Idempotency-Key": "k"}, tuple=[1])
    assert [hello.keep for *_, hello in calls] == [3600]


@pytest.mark.parametrize(("transport", "lease"), [("http", 60), ("websocket", None)])
def test_only_plain_http_always_has_a_lease(server, monkeypatch, transport, lease):
    calls = []
    for kind in ("begin", "claim"):
        monkeypatch.setitem(HANDLERS, kind, watched(HANDLERS[kind], calls))
    with connect(server.url, transport=transport) as client:
        with client.transaction() as tx:
            tx.space("s").out("job")
        with client.space("s").claim("job"):
            pass
    assert {(message.op, message.lease) for *_, message in calls} == {("begin", lease), ("claim", lease)}


@pytest.mark.skipif(not hasattr(socket, "TCP_KEEPIDLE"), reason="this system lacks these socket options")
def test_the_kernel_gives_up_on_an_idle_host_that_is_silent_for_a_minute(server, monkeypatch):
    found = []

    def watch(request):
        watch_host(request)
        read = request.get_extra_info("socket").getsockopt
        options = socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL, socket.TCP_KEEPCNT
        idle, interval, probes = (read(socket.IPPROTO_TCP, option) for option in options)
        found.append((read(socket.SOL_SOCKET, socket.SO_KEEPALIVE), idle + interval * probes))

    monkeypatch.setattr(websocket, "watch_host", watch)
    with connect(server.url):
        assert found == [(1, 60)]
