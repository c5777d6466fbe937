"""Samples that people copy into real programs, beyond the easy case that their pages show."""

from http.server import BaseHTTPRequestHandler, HTTPServer

from linda_client import connect
from tests.docs.pages import blocks, program, read
from tests.docs.test_samples import run_python
from tests.rig.browser import browser, page  # noqa: F401
from tests.rig.waiting import PATIENCE, until


def test_the_protocols_client_takes_a_large_tuple(serve, tmp_path):
    server = serve()
    with connect(server.url) as client:
        client.space("large").out("blob", bytes(2_000_000))
    take = """
    rows = ask(socket, "take", space="large", queries=[["blob(?)", {}, None]])[1]
    assert rows[0][1] == ["blob", bytes(2_000_000)]
    """
    before, bye, _ = program(read("docs/protocol.md")).partition('ask(socket, "bye")')
    assert bye
    run_python(before + take + bye, tmp_path / "protocol_md.py", server)


class BadGateway(BaseHTTPRequestHandler):
    """What a proxy answers while its server is down."""

    def do_GET(self):
        self.server.refused = "/events" in self.path
        self.send_error(502)


def test_the_event_source_goes_on_after_a_bad_gateway_and_tells_of_the_gap(serve, page):  # noqa: F811
    (sample,) = [block for block in blocks(read("docs/http.md")) if block.language == "js"]
    server = serve()
    page.goto(f"{server.url}/healthz")
    page.evaluate("() => { window.said = []; console.log = console.warn = (...words) => said.push(words); }")
    page.add_script_tag(content="\n".join(sample.lines))

    def quote(price):
        with connect(server.url) as client:
            until(client.space("demo").subscriptions)
            client.space("demo").publish("quote", "ACME", price)
        page.wait_for_function(f"said.at(-1)?.[0].price === {price}")

    quote(1)
    server.kill()
    with HTTPServer(("127.0.0.1", server.port), BadGateway) as proxy:
        proxy.timeout, proxy.refused = PATIENCE, False
        until(lambda: proxy.handle_request() or proxy.refused)
    server.start()
    quote(2)
    first, *gaps, second = page.evaluate("said")
    assert (first, second) == ([{"org": "ACME", "price": 1}], [{"org": "ACME", "price": 2}])
    assert gaps and all(gap == ["missed", None] for gap in gaps)
