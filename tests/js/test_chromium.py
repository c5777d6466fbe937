"""The same cases in a page, which loads the client's source as it is."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from linda_client import connect
from tests.js.crossing import crossing
from tests.rig.browser import browser, page  # noqa: F401
from tests.rig.programs import ROOT
from tests.rig.servers import Server

TOKEN = "a/secret+with=signs???>>>"  # a subprotocol cannot hold these, nor their plain base64
RUN = """async ([server, name, which]) => {
    const { cases, fourOnes, withSpace } = await import("/tests/js/cases.mjs");
    const late = (name) => new Promise((_, reject) => setTimeout(reject, 30_000, new Error(`${name} hangs`)));
    const passed = [];
    for (const [title, body] of Object.entries(which === "all" ? cases : { fourOnes })) {
        const running = withSpace(server, which === "all" ? `${name}-${passed.length}` : name, body);
        await Promise.race([running, late(title)]).catch((cause) => { throw new Error(`${title}: ${cause}`); });
        passed.push(title);
    }
    return passed;
}"""


class Files(SimpleHTTPRequestHandler):
    def guess_type(self, path):
        return "text/html" if path.endswith(".html") else "text/javascript"


@pytest.fixture(scope="module")
def origin(node):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=ROOT)) as files:
        threading.Thread(target=files.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{files.server_port}"
        files.shutdown()


@pytest.fixture(scope="module")
def url(origin):
    with Server("--allow-origin", origin, "--token", TOKEN) as server:
        yield server.url


@pytest.fixture
def run(page, origin, url, name):  # noqa: F811
    page.goto(f"{origin}/tests/js/page.html")
    return lambda which: page.evaluate(RUN, [{"url": url, "token": TOKEN}, name, which])


def test_the_cases_pass(run):
    assert "a wrong token is refused" in run("all")


def test_values_cross_languages_exactly(run, url, name):
    with connect(url, token=TOKEN) as client, crossing(client.space(name), crowd=0):
        run("fourOnes")
