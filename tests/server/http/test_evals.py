"""Jobs over plain HTTP: submitting, following, cancelling and retrying."""

import json
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import pytest

from linda.server.http import sse
from linda.server.server import ServerThread
from tests.rig import jobs
from tests.rig.http import CBOR, Routes, request
from tests.rig.waiting import PATIENCE

SPACE = "served-over-http"


@pytest.fixture(scope="module")
def served(server):
    with jobs.worker(server, SPACE):
        yield Routes(server, SPACE)


def submit(routes, function, **options):
    return routes.post("submit", call=f"{jobs.__name__}:{function}", **options).body


@contextmanager
def following(port, space, id):
    """Gives the stream's lines, without the blank ones."""
    with closing(HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as connection:
        connection.request("GET", f"/v1/spaces/{space}/evals/{id}/events")
        with connection.getresponse() as response:
            assert response.headers["Content-Type"] == "text/event-stream"
            yield filter(None, (line.decode().strip() for line in response))


def data(line):
    return json.loads(line.removeprefix("data: "))


def test_a_job_gives_its_result(served, server):
    job = submit(served, "scale", args=[{"$decimal": "1.10"}], kwargs={"by": 2}, time_limit=PATIENCE, priority=1)
    assert served.post("eval_result", **job).body == {"result": {"$decimal": "2.20"}}
    assert served.post("eval_state", **job).body == job | {
        "function": "tests.rig.jobs:scale",
        "state": "done",
        "attempt": 1,
        "error": None,
        "progress": None,
    }
    binary = Routes(server, SPACE, CBOR)
    large = submit(binary, "scale", args=[[b"x" * 100], 5000])
    assert binary.post("eval_result", **large).body == {"result": [b"x" * 100] * 5000}


def test_an_evals_result_is_its_tuple(routes):
    job = routes.post("eval", tuple=["sum", {"expr": "1 + 2"}], ttl=60).body
    assert routes.post("eval_result", **job).body == {"result": ["sum", 3]}


def test_progress_and_the_result_come_as_events(served, server):
    job = submit(served, "halfway")
    with following(server.port, SPACE, job["id"]) as lines:
        assert next(data(line) for line in lines if data(line)["progress"])["progress"] == {"done": 0.5}
        served.out("go", {"$tuple": [1, 2]})
        *_, id, last = lines
    assert (id, data(last)["state"], data(last)["result"]) == ("id: end", "done", {"$tuple": [1, 2]})
    path = f"/v1/spaces/{SPACE}/evals/{job['id']}/events"
    assert request(server, "GET", path, None, {"Last-Event-ID": "end"}).status == 204


def test_a_running_job_is_stopped_and_the_next_one_runs(served, server):
    job = submit(served, "halfway")
    with following(server.port, SPACE, job["id"]) as lines:
        next(line for line in lines if data(line)["state"] == "running")
        assert served.post("eval_cancel", **job, stop=True).body == {"cancelled": True}
        assert data([*lines][-1])["state"] == "cancelled"
    assert served.post("eval_cancel", **job).body == {"cancelled": False}
    assert served.post("eval_result", **submit(served, "scale", args=[1])).body == {"result": 1}


@pytest.mark.parametrize(("retry_on", "attempts"), [("ConnectionError", 2), (["KeyError"], 1)])
def test_a_failed_job_says_why_and_can_be_retried(served, retry_on, attempts):
    job = submit(served, "needs_a_tuple", attempts=2, retry_on=retry_on)
    failure = served.post("eval_result", **job)
    assert failure.problem == (422, "eval_error") and "Traceback" in failure.body["detail"]
    state = served.post("eval_state", **job).body
    assert (state["state"], state["attempt"]) == ("failed", attempts)
    assert state["error"].endswith("ConnectionResetError: not mended yet")
    served.out("mended")
    assert served.post("eval_retry", **job).body == {"retried": True}
    assert served.post("eval_result", **job).body == {"result": "well"}
    assert served.post("eval_retry", **job).body == {"retried": False}


def test_false_is_no_once_key(routes):
    assert len({routes.post("submit", call="m:f", once=False).body["id"] for _ in range(2)}) == 2


def test_a_repeat_gives_the_same_job(routes, name):
    assert submit(routes, "scale", once=[1]) == submit(routes, "scale", once=[1]) != submit(routes, "scale", once=[2])
    first, again = (routes.post("submit", {"Idempotency-Key": name}, call="m:f").body for _ in range(2))
    assert first == again


@pytest.mark.parametrize(
    ("action", "body", "cause"),
    [
        *(("submit", {"call": target}, "module:name") for target in (5, "f", "m.f", "m:", ":f", "m:f:g", "m :f")),
        ("submit", {"call": "m:f", "args": {}}, "args is an array"),
        ("submit", {"call": "m:f", "kwargs": [1]}, "kwargs is a map"),
        ("submit", {"call": "m:f", "once": True}, "its own key"),
        ("submit", {"call": "m:f", "ttl": 1}, "no member 'ttl'"),
        ("submit", {"call": "m:f", "time_limit": "1"}, "time_limit"),
        ("submit", {"call": "m:f", "retry_on": "OSError"}, "needs attempts"),
        *((action, {"id": 5}, "id") for action in ("eval_state", "eval_result", "eval_cancel", "eval_retry")),
    ],
)
def test_bad_input_is_refused_with_its_cause(routes, action, body, cause):
    response = routes.post(action, **body)
    assert response.problem == (400, "invalid_request") and cause in response.body["detail"]


def test_a_quiet_stream_is_kept_open_and_ends_with_its_server(monkeypatch):
    monkeypatch.setattr(sse, "_QUIET", 0.01)
    server = ServerThread("memory")
    try:
        server.port = int(server.url.rpartition(":")[2])
        with following(server.port, "jobs", submit(Routes(server, "jobs"), "scale")["id"]) as lines:
            assert (data(next(lines))["state"], next(lines)) == ("pending", ": still here")
            server.stop()
            assert set(lines) <= {": still here"}
    finally:
        server.stop()
