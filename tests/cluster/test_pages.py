"""Web pages that ask a node for a space which another node owns."""

import socket
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import linda_client
from tests.rig.browser import browser, page  # noqa: F401
from tests.rig.http import Routes
from tests.rig.postgres import Cluster
from tests.rig.tokens import bearer
from tests.rig.waiting import PATIENCE, blocked, until

POST = """async ([url, headers, body]) => {
    window.leaving = new AbortController();
    const response = await fetch(url, { method: "POST", headers, body: JSON.stringify(body), signal: leaving.signal });
    return [response.status, await response.text()];
}"""
LISTEN = """async ([url, headers]) => {
    const reader = (await fetch(url, { headers })).body.pipeThrough(new TextDecoderStream()).getReader();
    window.heard = "";
    (async () => { for (let next; !(next = await reader.read()).done; ) window.heard += next.value; })();
}"""


class Blank(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()


@pytest.fixture(scope="module")
def origin():
    with ThreadingHTTPServer(("127.0.0.1", 0), Blank) as site:
        threading.Thread(target=site.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{site.server_port}"
        site.shutdown()


@pytest.fixture(scope="module", params=[None, "a-secret"], ids=["open", "token"])
def token(request):
    return request.param


@pytest.fixture(scope="module")
def nodes(postgres, origin, token):
    with Cluster(postgres) as cluster:
        yield [cluster.add("--allow-origin", origin, *(("--token", token) if token else ())) for _ in range(2)]
        assert not [node.stderr for node in cluster.nodes if "Traceback" in node.stderr]


@pytest.fixture
def ts(nodes, token, name):
    with linda_client.connect(nodes[0].url, token=token) as client:
        client.space(name).configure(capacity=None)
        yield client.space(name)


@pytest.fixture
def elsewhere(nodes, ts, token):
    """The node that does not own `ts`, and so redirects a caller that is no browser."""
    answers = {Routes(node, ts.name).post("count", bearer(token), template="(...)").status: node for node in nodes}
    return answers[307]


@pytest.fixture
def space_url(page, origin, elsewhere, name):  # noqa: F811
    page.goto(origin)
    return f"{elsewhere.url}/v1/spaces/{name}"


def test_a_page_gets_the_owners_answers_and_errors(page, space_url, ts, token):  # noqa: F811
    def post(action, headers=None, **body):
        return page.evaluate(POST, [f"{space_url}/{action}", bearer(token) | (headers or {}), body])

    for _ in range(2):
        assert post("out", {"Idempotency-Key": ts.name}, tuple=["n", 1]) == [200, '{"added": true}\n']
    assert post("inp", template="n(?)") == [200, '{"tuple": ["n", 1], "bindings": {}}\n']
    assert post("inp", template="n(?)") == [204, ""]
    status, problem = post("in", template="n(?n)", order_by="absent")
    assert status == 400 and "absent" in problem


def test_a_page_hears_the_owners_events(page, space_url, ts, token):  # noqa: F811
    page.evaluate(LISTEN, [f"{space_url}/events?template=news(%3Ftext)", bearer(token)])
    ts.publish("news", "today")
    page.wait_for_function('heard.includes(`"text": "today"`)')
    page.reload()
    until(lambda: not ts.subscriptions())


def test_a_page_that_stops_waiting_takes_nothing(page, space_url, ts, token):  # noqa: F811
    page.evaluate(
        f"(given) => void ({POST})(given).catch(() => 0)", [f"{space_url}/in", bearer(token), {"template": "(?)"}]
    )
    until(ts.waiters)
    page.evaluate("leaving.abort()")
    until(lambda: not ts.waiters())


def test_the_null_origin_stays_refused(nodes, ts):
    for node in nodes:
        response = Routes(node, ts.name).post("out", {"Origin": "null"}, tuple=["x"])
        assert response.problem[1] == "unauthorized" and "Access-Control-Allow-Origin" not in response.headers
    assert ts.count(...) == 0


def test_a_page_is_told_that_a_lost_owner_may_have_served_its_request(postgres, origin):
    with Cluster(postgres) as cluster:
        owner = cluster.add()
        Routes(owner, "s").out("n", 1)
        page_asks = partial(Routes(cluster.add("--allow-origin", origin), "s").post, headers={"Origin": origin})
        with linda_client.connect(owner.url, reconnect=0) as client:
            assert page_asks("count", template="n(?)").body == {"count": 1}
            wait = blocked(client.space("s"), page_asks, "in", template="absent(?)")
        owner.kill()
        assert wait.result(PATIENCE).problem == (502, "outcome_unknown")


def test_a_node_that_cannot_reach_the_owner_names_it(postgres, origin):
    with Cluster(postgres) as cluster, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        Routes(cluster.add("--advertise", address), "s").out("n", 1)
        response = Routes(cluster.add("--allow-origin", origin), "s").post("inp", {"Origin": origin}, template="n(?)")
        assert response.problem == (503, "unavailable") and address in response.body["detail"]
