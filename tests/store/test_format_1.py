"""A store that the first release wrote, with every kind of record. Later releases must pass this test unchanged.

So it uses only what is public. The writer's clock stood at the year 2100, which keeps its deadlines ahead.
"""

import shutil
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from itertools import count
from pathlib import Path
from uuid import UUID

import cbor2
import pytest
from websockets.sync.client import connect as open_socket

import linda_client
from linda_client import ANY, SchemaError, Unauthorized
from tests.rig.programs import Process, require
from tests.rig.servers import Server
from tests.rig.waiting import PATIENCE, until

TOKEN = "every-right"
VALUES = [
    *(None, True, 2**70, 1.0, "é😀", b"\0", Decimal("1.10"), UUID(int=7), date(2000, 1, 2)),
    *(datetime(2000, 1, 2, 3, 4, 5, 6), datetime(2000, 1, 2, tzinfo=timezone(timedelta(hours=9))), timedelta(1, 2, 3)),
    *([1, (2,)], {(1, 2): "a"}, {1}, frozenset({2})),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    copy = shutil.copy(Path(__file__).with_name("format-1.linda-store"), tmp_path_factory.mktemp("format-1"))
    with Server("--token", TOKEN, store=copy) as serving:
        yield serving


@pytest.fixture
def client(server):
    with linda_client.connect(server.url, token=TOKEN) as connected:
        yield connected


@contextmanager
def returning(server, client):
    """A client of the writer's day comes back. Gives the answer to its hello, and a way to make requests."""
    frames, headers = count(1), {"Authorization": f"Bearer {TOKEN}"}

    def ask(id, op, **args):
        socket.send(cbor2.dumps([next(frames), [], [id, op, args]]))
        while True:
            for answered, status, body in cbor2.loads(socket.recv(PATIENCE)):
                if answered == id:
                    assert status == 0, body
                    return body

    with open_socket(f"ws://127.0.0.1:{server.port}/v1/connect", additional_headers=headers, proxy=None) as socket:
        yield ask(2000, "hello", client=client, protocol=1), ask


def test_values_and_their_order(client):
    ts = client.space("values")
    found = ts.rd_many("value", ANY)
    assert [repr(match[1]) for match in found] == list(map(repr, VALUES))
    assert (found[0].meta.source, found[0].meta.time.date()) == ("writer", datetime(2100, 1, 1, tzinfo=UTC).date())
    record, array = ts.rd("record", ANY)[1], ts.rd("array", ANY)[1]
    assert (record.x, record.y) == (1, 2.0)
    assert (array.dtype.str, array.tolist()) == ("<i2", [[0, 1, 2], [3, 4, 5]])
    ts.out("new")
    assert ts.rd("new").meta.seq > found[-1].meta.seq
    assert client.space("logged").rd_many(...) == [("n", n) for n in range(1, 7)]


def test_settings_keys_deadlines_and_attempts(client):
    jobs = client.space("jobs")
    assert (jobs.stats()["capacity"], jobs.advertised()) == (100, ["Seen(badge:int)"])
    with pytest.raises(SchemaError):
        jobs.out("Seen", "someone")
    assert "hash on fields 0, 1" in jobs.stats()["indexes"]
    assert ["jobs", "results"] in client.groups()
    assert jobs.rdp("lasting") and jobs.rdp("keyed") and not jobs.out("again", once="key")
    assert jobs.rd_many(..., state="delayed") == [("delayed",)]
    with jobs.claim("retried", timeout=0) as claim:
        assert claim.attempt == 2
    assert client.space("jobs.dead").rd("doomed").meta.error == "no luck"


def test_evals(server, client):
    evals = client.space("evals")
    assert [evals.handle(id).state for id in ("pending", "done", "failed")] == ["pending", "done", "failed"]
    assert evals.handle("done").result(0) == ("sum", 3)
    assert client.space("evals.dead").count("bad", ...) == 1
    options = ["--allow", "math", "--space", "evals", "--processes", 1, "--url", server.url]
    with Process(require("linda-worker"), *options, env={"LINDA_TOKEN": TOKEN}):
        assert evals.handle("pending").result(PATIENCE) == ("root", 3.0)


def test_an_open_transaction_its_clients_outcomes_and_subscriptions(server, client):
    jobs, results = client.space("jobs"), client.space("results")
    assert jobs.rd_many(..., state="held") == [("held",), ("old", 1)]
    assert results.count(...) == 0 and not results.out("other", once="reserved")
    with returning(server, "holder") as (welcome, ask):
        assert welcome["known"] and welcome["stream"]["alive"] == [1]
        assert ask(5, "take", space="jobs", queries=[['("taken")', {}, None]], timeout=0)[1][0][1] == ["taken"]
        assert ask(20, "answer", space="services", to="address", timeout=0)[1][0][1][-1] == 42
        assert ask(21, "commit", tx=6)
        assert client.space("services").rdp("present")
    assert (results.rd_many(...), jobs.rd_many("old", int), jobs.count(..., state="held")) == (
        [("draft",)],
        [("old", 2)],
        0,
    )
    assert [(each["durable"], each["params"]) for each in jobs.subscriptions()] == [("audit", {"least": 1})]
    with jobs.subscribe("news", int, durable="audit") as audit:
        assert [audit.next(PATIENCE) for _ in range(2)] == [("news", 2), ("news", 3)]


def test_a_gone_clients_ephemeral_tuple_returns_with_it(server, client):
    services = client.space("services")
    assert services.rdp("dormant") is None
    with returning(server, "sleeper"):
        until(lambda: services.rdp("dormant"))


def test_tokens(server):
    with pytest.raises(Unauthorized):
        linda_client.connect(server.url, token="format-1-revoked")
    with linda_client.connect(server.url, token="format-1-reader") as reader:
        assert reader.spaces() == ["values"]
