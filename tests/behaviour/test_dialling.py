"""The way to a server: a name with several addresses, and a proxy with a password."""

import base64
import socket
import threading
import traceback
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from linda_client import InvalidRequest, LindaError, Unavailable, connect
from tests.rig.waiting import PATIENCE
from tests.rig.ways import WAYS

CBOR = "application/cbor"
RIGHT = "Basic " + base64.b64encode(b"ann:s3cret@/").decode()


@pytest.fixture
def resolve_to(monkeypatch):
    """Every name leads to these ports on loopback, and so nowhere else."""

    def resolve(*ports):
        addresses = [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", port)) for port in ports]
        monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: addresses)

    return resolve


@pytest.fixture
def silent_port():
    """A listener whose backlog is full answers no more attempts."""
    with ExitStack() as sockets:
        listener = sockets.enter_context(socket.create_server(("127.0.0.1", 0), backlog=0))
        for _ in range(4):
            filler = sockets.enter_context(socket.socket())
            filler.setblocking(False)
            filler.connect_ex(listener.getsockname())
        yield listener.getsockname()[1]


@pytest.fixture
def refusing_port():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield unheard.getsockname()[1]


@pytest.fixture
def proxy(server, monkeypatch, resolve_to):
    """A forward proxy that wants a password, and leads only to the test's server."""

    class Guard(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_CONNECT(self):
            self.send_error(502 if self.headers["Proxy-Authorization"] == RIGHT else 407)

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if self.headers["Proxy-Authorization"] != RIGHT:
                self.send_error(407)
                return
            with closing(HTTPConnection("127.0.0.1", server.port)) as onward:
                onward.sock = socket.socket()
                onward.sock.connect(("127.0.0.1", server.port))
                onward.request("POST", self.path.removeprefix("http://linda.test"), body, {"Content-Type": CBOR})
                response = onward.getresponse()
                self.send_response(response.status)
                self.send_header("Content-Type", CBOR)
                self.send_header("Content-Length", response.length)
                self.end_headers()
                self.wfile.write(response.read())

    with ThreadingHTTPServer(("127.0.0.1", 0), Guard) as guard:
        guard.handle_error = lambda *_: None  # clients hang up on requests that are held open
        threading.Thread(target=guard.serve_forever, args=(0.01,), daemon=True).start()
        resolve_to(guard.server_port)
        for variable in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(variable, raising=False)
        yield f"127.0.0.1:{guard.server_port}"
        guard.shutdown()


def failure(url):
    with pytest.raises(LindaError) as caught:
        connect(url, transport="http")
    assert "s3cret" not in "".join(traceback.format_exception(caught.value, limit=0))
    return caught.value


@pytest.mark.timeout(PATIENCE)
@pytest.mark.parametrize("way", WAYS, ids=str)
def test_dead_addresses_are_passed_over(way, server, name, resolve_to, silent_port, refusing_port, monkeypatch):
    for module in ("sync_connection", "async_connection", "sync_transport", "async_transports", "tunnel"):
        monkeypatch.setattr(f"linda_client._io.{module}.CONNECT_TIMEOUT", 2 * PATIENCE)
    resolve_to(silent_port, refusing_port, server.port)
    with way.connect(f"http://localhost:{server.port}") as client:
        assert client.space(name).out("a")


@pytest.mark.parametrize("way", [way for way in WAYS if way.transport == "http"], ids=str)
def test_a_proxy_gets_its_password(way, proxy, name, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://ann:s3cret%40%2F@{proxy}")
    with way.connect("http://linda.test") as client:
        assert client.space(name).out("a")


def test_a_proxy_gets_its_password_before_tls(proxy, monkeypatch):
    monkeypatch.setenv("https_proxy", f"ann:s3cret@/@{proxy}")
    assert "502" in str(failure("https://linda.test"))


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize(
    ("start", "kind", "cause"),
    [
        ("http://ann:s3cret@", Unavailable, "refuses the user and password"),
        ("http://", Unavailable, "needs a user and a password"),
        ("socks5://ann:s3cret@", InvalidRequest, "not an HTTP proxy"),
    ],
)
def test_a_failure_names_the_variable_and_not_the_password(proxy, monkeypatch, scheme, start, kind, cause):
    monkeypatch.setenv(f"{scheme}_proxy", start + proxy)
    error = failure(f"{scheme}://linda.test")
    assert type(error) is kind
    assert f"{scheme}_proxy" in str(error) and cause in str(error)


def test_a_password_in_the_servers_address_is_not_printed(refusing_port):
    assert f"http://127.0.0.1:{refusing_port}" in str(failure(f"http://ann:s3cret@127.0.0.1:{refusing_port}"))
