"""The manual's configuration, in a real nginx. Only its addresses and files are changed."""

import json
import socket
import ssl
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPSConnection

import pytest
import trustme

from linda_client import connect
from tests.docs.pages import blocks, read
from tests.rig.programs import Process, require, unix_only
from tests.rig.tokens import bearer
from tests.rig.waiting import PATIENCE, until

pytestmark = unix_only

TOKEN = "every-right"


@pytest.fixture
def nginx(tmp_path, monkeypatch):
    """Puts nginx before a server, and gives its port."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "chain.pem")
    issued.private_key_pem.write_to_path(tmp_path / "key.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))

    def start(server):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        (tmp_path / "nginx.conf").write_text(configuration(tmp_path, port, server))
        command = require("nginx"), "-e", "stderr", "-p", tmp_path, "-c", "nginx.conf"
        process = processes.enter_context(Process(*command))
        until(lambda: is_listening(port) or "[emerg]" in process.stderr)
        assert "[emerg]" not in process.stderr
        return port

    with ExitStack() as processes:
        yield start


def configuration(folder, port, server):
    (block,) = [block for block in blocks(read("docs/operating.md")) if block.language == "nginx"]
    site = "\n".join(block.lines)
    ours = {"listen 443": f"listen 127.0.0.1:{port}", "http://127.0.0.1:7411": server.url, "/etc/ssl/linda": folder}
    for shown, used in ours.items():
        assert shown in site
        site = site.replace(shown, str(used))
    spools = " ".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    alone = "daemon off; master_process off; pid pid; user root root;"  # `user` is ignored unless root runs this
    return f"{alone} events {{}} http {{ access_log off; {spools} {site} }}"


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def getting(port, path, headers):
    with closing(HTTPSConnection("127.0.0.1", port, timeout=PATIENCE, context=ssl.create_default_context())) as https:
        https.request("GET", path, headers=headers)
        yield https.getresponse()


@pytest.mark.parametrize("transport", ["websocket", "http"])
def test_large_tuples_and_events_pass(serve, nginx, transport):
    port = nginx(serve("--token", TOKEN))
    with connect(f"https://127.0.0.1:{port}", token=TOKEN, transport=transport) as client:
        client.space().out("large", bytes(5_000_000))
        assert client.space().in_("large", bytes)[1] == bytes(5_000_000)
        with getting(port, "/v1/spaces/default/events", bearer(TOKEN)) as stream:
            client.space().publish("news")
            data = next(line for line in stream if line.startswith(b"data:"))
        assert json.loads(data.removeprefix(b"data:"))["tuple"] == ["news"]


@pytest.mark.parametrize("host", ["linda.example.com", "localhost"])
def test_a_server_without_tokens_is_not_exposed(serve, nginx, host):
    with getting(nginx(serve()), "/v1/groups", {"Host": host}) as response:
        assert response.status == 421
