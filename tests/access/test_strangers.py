"""Web pages, connections that never get to the point, proxies and TLS."""

import socket
from contextlib import ExitStack, suppress

import pytest
import trustme
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect as open_socket

import linda_client
from linda_client import Unavailable
from tests.rig.http import Routes, request
from tests.rig.waiting import PATIENCE, blocked
from tests.rig.ways import WAYS

PAGE = "http://localhost:5173"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": PAGE}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Host": "rebound.example", "Origin": "http://rebound.example"}, 421),
        ({"Host": "127.0.0.1.rebound.example"}, 421),
    ],
)
def test_a_foreign_page_can_neither_read_nor_change_an_open_server(server, routes, name, headers, status):
    assert routes.post("out", headers, tuple=["x"]).problem == (status, "unauthorized")
    reading = request(server, "GET", f"/v1/spaces/{name}/events", None, headers)
    assert reading.status == status and "Access-Control-Allow-Origin" not in reading.headers
    assert routes.count() == 0


def test_a_foreign_page_gets_no_websocket_and_the_servers_own_does(server):
    url = f"ws://127.0.0.1:{server.port}/v1/connect"
    with pytest.raises(InvalidStatus, match="403"):
        open_socket(url, origin=PAGE, proxy=None).__enter__()
    with open_socket(url, origin=server.url, proxy=None) as own:
        assert own.response.status_code == 101


def test_an_allowed_origin_may_read_answers_and_errors(serve):
    routes, origin = Routes(serve("--allow-origin", PAGE + "/"), "s"), {"Origin": PAGE}
    preflight = request(routes.server, "OPTIONS", "/v1/spaces/s/out", None, origin)
    assert "Authorization" in preflight.headers["Access-Control-Allow-Headers"]
    answers = [preflight, routes.post("out", origin, tuple=["x"]), routes.post("out", origin)]
    assert [(each.status, each.headers["Access-Control-Allow-Origin"]) for each in answers] == [
        (status, PAGE) for status in (204, 200, 400)
    ]
    assert routes.post("out", {"Origin": "http://localhost:5174"}, tuple=["x"]).status == 403


def ends(connection):
    connection.settimeout(PATIENCE)
    with suppress(ConnectionError):
        while connection.recv(4096):
            pass
    return True


def test_connections_that_never_finish_a_request_are_dropped_and_waits_are_not(serve):
    server = serve("--max-idle-seconds", 1)
    with ExitStack() as stack:
        ts = stack.enter_context(linda_client.connect(server.url, transport="http")).space()
        wait = blocked(ts, Routes(server, "default").post, "in", template='("x")')
        silent = stack.enter_context(open_socket(f"ws://127.0.0.1:{server.port}/v1/connect", proxy=None))
        head = b"POST /v1/spaces/s/out HTTP/1.1\r\nHost: localhost\r\n"
        idlers = [stack.enter_context(socket.create_connection(("127.0.0.1", server.port))) for _ in range(3)]
        for idler, begun in zip(idlers, [b"", head, head + b"Content-Length: 9\r\n\r\n{"], strict=True):
            idler.sendall(begun)
        assert all(map(ends, idlers))
        assert b"no hello" in silent.recv(PATIENCE)
        with pytest.raises(ConnectionClosed):
            silent.recv(PATIENCE)
        ts.out("x")
        assert wait.result(PATIENCE).status == 200


def test_past_the_limit_the_oldest_guests_make_way(serve):
    server = serve("--max-guests", 2, "--max-idle-seconds", 1000)
    with ExitStack() as stack:
        guests = [stack.enter_context(socket.create_connection(("127.0.0.1", server.port))) for _ in range(5)]
        assert all(map(ends, guests[:3]))
        for guest in guests[3:]:
            guest.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert guest.recv(4096).startswith(b"HTTP/1.1 200")


@pytest.mark.parametrize("way", WAYS, ids=str)
def test_loopback_bypasses_the_proxy(server, name, way, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        for variable in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(variable, raising=False)
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        with way.connect(server.url) as client:
            assert client.space(name).out("x")


def test_tls_is_verified_by_every_client(serve, tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    issued.private_key_pem.write_to_path(tmp_path / "key.pem")
    port = serve("--tls-cert", tmp_path / "cert.pem", "--tls-key", tmp_path / "key.pem").port
    for way in WAYS:
        monkeypatch.delenv("SSL_CERT_FILE", raising=False)
        with pytest.raises(Unavailable, match=r"not trusted.*SSL_CERT_FILE"), way.connect(f"https://127.0.0.1:{port}"):
            pass
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        with pytest.raises(Unavailable, match="mismatch"), way.connect(f"https://localhost:{port}"):
            pass
        with way.connect(f"https://127.0.0.1:{port}") as client:
            client.space().out("large", bytes(300_000))
            assert client.space().in_("large", bytes)[1] == bytes(300_000)
