"""Two replicas of the web service, a worker, and a library whose pages come when the test lets them."""

import json
import re
import sys
import threading
from collections import defaultdict
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from tests.rig.programs import ROOT, Process, require
from tests.rig.waiting import PATIENCE, until

EXAMPLES = ROOT / "examples"


class Library(ThreadingHTTPServer):
    """A page has two words, and then three. Between them one named slow… waits at its gate."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Page)
        self.asked = []
        self.gates = defaultdict(threading.Event)


class Page(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        library, page = self.server, self.path[1:]
        library.asked.append(page)
        if page == "flaky" and library.asked.count(page) < 3:
            self.close_connection = True
            return
        self.send_response(404 if page == "missing" else 200)
        self.send_header("Content-Length", 10)
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(b"a b\n")
            if page.startswith("slow"):
                library.gates[page].wait(3 * PATIENCE)
            self.wfile.write(b"c d e\n")

    def handle(self):
        with suppress(OSError):
            super().handle()

    def log_message(self, *_):
        pass


class Service:
    def __init__(self, library, http):
        self.library, self.http = library, http

    def submit(self, customer, *pages, **options):
        return self.http.post("/jobs", params={"customer": customer, **options}, json=pages).raise_for_status().json()

    def events(self, id):
        with self.http.stream("GET", f"/jobs/{id}/events") as stream:
            yield from (json.loads(line.removeprefix("data: ")) for line in stream.iter_lines() if line)

    def status(self, id):
        return self.http.get(f"/jobs/{id}").json()

    def end_of(self, id):
        list(self.events(id))
        return self.status(id)


@pytest.fixture
def service(linda, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    with ExitStack() as stack:
        library = stack.enter_context(Library())
        threading.Thread(target=library.serve_forever, daemon=True).start()
        stack.callback(library.shutdown)
        stack.callback(lambda: [gate.set() for gate in [*library.gates.values()]])
        env = {"LIBRARY": f"http://127.0.0.1:{library.server_port}", "no_proxy": "*", "NO_PROXY": "*"}
        options = "--allow", "service", "--space", "words", "--setup", "service:set_up", "--processes", 3
        stack.enter_context(Process(require("linda-worker"), *options, env=env))
        command = sys.executable, "-m", "uvicorn", "service:app", "--port", 0, "--no-access-log"
        replicas = [stack.enter_context(Process(*command, env=env)) for _ in range(2)]
        urls = [until(lambda each=each: re.search(r"http://127\S+", each.stderr), 60)[0] for each in replicas]
        yield Service(library, stack.enter_context(httpx.Client(base_url=urls[0], timeout=60, trust_env=False)))
        assert not any("Traceback" in each.stderr for each in replicas)


def test_the_service_is_short():
    assert len((EXAMPLES / "service.py").read_text(encoding="utf-8").splitlines()) < 80


def test_the_service_does_all_that_it_offers(service, linda):
    check_fan_out_and_progress(service)
    check_retries(service)
    check_limits_and_priorities(service)
    check_stopping(service)
    check_refusals(service)
    check_the_nightly_job(service, linda)


def check_fan_out_and_progress(service):
    job = service.submit("ann", "one", "slow", "two")
    events = service.events(job["parts"][1])
    assert ["running", 2] in events
    assert service.status(job["parts"][1]) == {"state": "running", "words": 2}
    assert service.status(job["id"]) == {"state": "pending", "words": None}
    service.library.gates["slow"].set()
    assert list(events)[-1][0] == "done"
    assert service.end_of(job["id"]) == {"state": "done", "words": 15}


def check_retries(service):
    flaky, missing = service.submit("ann", "flaky", "missing")["parts"]
    assert service.end_of(flaky) == {"state": "done", "words": 5}
    assert service.end_of(missing) == {"state": "failed", "error": "httpx.HTTPStatusError"}
    assert [service.library.asked.count(page) for page in ("flaky", "missing")] == [3, 1]


def check_limits_and_priorities(service):
    """Ann's third page lets Bob's pass. Then all three processes are busy, and the one that comes free has a choice."""
    asked, gates = service.library.asked, service.library.gates
    asked.clear()
    jobs = [service.submit("ann", "slow-1", "slow-2", "third"), service.submit("bob", "slow-3")]
    until(lambda: len(asked) == 3)
    assert sorted(asked) == ["slow-1", "slow-2", "slow-3"]
    jobs += [service.submit("cy", "low"), service.submit("di", "high", priority=5)]
    gates["slow-3"].set()
    until(lambda: len(asked) == 5)
    assert asked[3:] == ["high", "low"]
    gates["slow-1"].set(), gates["slow-2"].set()
    assert [service.end_of(job["id"])["words"] for job in jobs] == [15, 5, 5, 5]


def check_stopping(service):
    """A cancelled job keeps its customer's place until it has stopped, so the third page shows that it has."""
    job = service.submit("ann", "slow-4", "slow-5", "after")
    for part in job["parts"][:2]:
        assert ["running", 2] in service.events(part)
    assert service.http.delete(f"/jobs/{job['parts'][0]}").json() is True
    assert service.end_of(job["parts"][2])["state"] == "done"
    service.library.gates["slow-5"].set()
    assert [service.status(id)["state"] for id in (job["parts"][0], job["id"])] == ["cancelled", "failed"]
    (late,) = service.submit("bob", "slow-6", seconds=0.2)["parts"]
    assert service.end_of(late) == {"state": "failed", "error": "TimeoutError"}


def check_refusals(service):
    assert [service.http.get(path).status_code for path in ("/jobs/none", "/jobs/none/events")] == [404, 404]
    refusal = service.http.post("/jobs", params={"customer": "ann", "seconds": -1}, json=["one"])
    assert (refusal.status_code, "time_limit" in refusal.text) == (400, True)


def check_the_nightly_job(service, linda):
    ts = linda.space("words")
    (nightly,) = ts.schedules()
    service.library.asked.clear()
    linda.advance(max((nightly["next"] - datetime.now(UTC)).total_seconds(), 0) + 60)
    assert ts.in_(int, timeout=PATIENCE) == (5,)
    assert service.library.asked == ["news"]
    assert sum(each["id"].startswith("nightly") for each in ts.evals()) == 1
