import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from linda_client import LindaError, OutcomeUnknown, Timeout, Unavailable, connect
from linda_client._io.settings import make_settings
from tests.rig.proxy import Proxy
from tests.rig.waiting import PATIENCE, background, blocked, until
from tests.rig.ways import WAYS


@pytest.fixture
def plain_proxy_url():
    """A stand-in for a proxy that lets no upgrade through."""

    class Refuser(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            self.send_error(400)

    with HTTPServer(("127.0.0.1", 0), Refuser) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}"
        proxy.shutdown()


def test_the_url_comes_from_the_environment(way, server, routes, name, monkeypatch):
    monkeypatch.setenv("LINDA_URL", server.url)
    with way.connect() as client:
        client.space(name).out("a")
    assert routes.count() == 1


def test_with_no_url_anywhere_it_is_port_7411_of_this_machine():
    # Connecting could reach a server that holds real data.
    assert make_settings(None, None, None, 30, 2, "websocket").url == "http://127.0.0.1:7411"


def test_only_a_websocket_is_upgraded_and_plain_requests_carry_cbor(way, server, name):
    with Proxy(server) as proxy, way.connect(proxy.url) as client:
        proxy.drop_replies()
        counting = background(client.space(name).count, ...)
        until(lambda: proxy.swallowed)
        assert (b"Content-Type: application/cbor" in proxy.swallowed) == (way.transport == "http")
        proxy.cut()
        proxy.mend()
        assert counting.result(PATIENCE) == 0


def test_loopback_does_not_go_through_a_proxy(way, server, name, plain_proxy_url, monkeypatch):
    monkeypatch.setenv("http_proxy", plain_proxy_url)
    for variable in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(variable, raising=False)
    with way.connect(server.url) as client:
        assert client.space(name).out("a")


@pytest.mark.parametrize("way", [way for way in WAYS if way.transport == "websocket"], ids=str)
def test_a_refused_upgrade_points_to_the_other_transport(way, plain_proxy_url):
    with pytest.raises(Unavailable, match='transport="http"'), way.connect(plain_proxy_url):
        pass


def test_threads_that_share_a_client_get_their_own_replies(ts):
    def echo(thread):
        for n in range(15):
            ts.out(thread, n)
            assert ts.in_(thread, int) == (thread, n)

    for echoing in [background(echo, thread) for thread in range(8)]:
        echoing.result(PATIENCE)


def test_many_waiting_threads_do_not_hold_up_the_client(ts):
    waits = [background(ts.in_, "n", n) for n in range(120)]
    until(lambda: ts.stats()["waiters"] == 120)
    ts.out_many(("n", n) for n in range(120))
    assert [wait.result(PATIENCE)[1] for wait in waits] == list(range(120))


def test_close_wakes_every_waiting_caller_with_an_error(client, ts, other):
    waits = [blocked(other, wait, "a") for wait in (ts.in_, ts.rd, ts.in_)]
    client.close()
    assert all(isinstance(wait.exception(PATIENCE), LindaError) for wait in waits)
    other.out("a")
    assert other.in_("a", timeout=PATIENCE) == ("a",)


def test_a_closed_client_says_so_and_may_be_closed_again(client, ts):
    client.close()
    client.close()
    with pytest.raises(LindaError, match="closed"):
        ts.out("a")


def test_when_the_server_dies_every_call_ends_with_an_error(serve):
    def outlive(way):
        with way.connect(doomed.url, reconnect=0.2) as client:
            with pytest.raises((Unavailable, OutcomeUnknown)):
                client.space().in_("a")
            with pytest.raises((Unavailable, OutcomeUnknown, Timeout)):
                client.space().rd("a", timeout=0.1)

    doomed = serve()
    callers = [background(outlive, way) for way in WAYS]
    with connect(doomed.url) as watcher:
        until(lambda: watcher.space().stats()["waiters"] == len(WAYS))
    doomed.kill()
    for caller in callers:
        caller.result(PATIENCE)
