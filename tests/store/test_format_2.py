"""A store that release 0.2.0 wrote, with every kind of record. Later releases must pass this test unchanged.

It is the store of format 1, upgraded and added to, so that one's tests must pass on it too. The writer's clock stood at
the year 2100, which keeps its deadlines ahead.
"""

import shutil
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath

import pytest

from linda_client import Timeout, formal, pattern
from tests.rig.programs import Process, require
from tests.rig.servers import Server
from tests.rig.waiting import PATIENCE
from tests.store import test_format_1
from tests.store.test_format_1 import TOKEN

client = test_format_1.client
globals().update({name: test for name, test in vars(test_format_1).items() if name.startswith("test_")})


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    copy = shutil.copy(Path(__file__).with_name("format-2.linda-store"), tmp_path_factory.mktemp("format-2"))
    with Server("--token", TOKEN, store=copy) as serving:
        yield serving


def test_records_of_enums_and_paths(client):
    _, colour, path = client.space("types").rd("types", ...)
    assert (colour.name, colour.value, PurePosixPath(path)) == ("RED", 1, PurePosixPath("a/b"))
    assert client.space("types").rdp("logged"), "the last commit is only in the store's log"


def test_evals_with_their_options_and_the_graph_among_them(server, client):
    graph = client.space("graph")
    root, after, later, done, failed, cancelled = handles = [*map(graph.handle, graph.rd("ids", ...)[1:])]
    assert [each.state for each in handles] == ["pending", "pending", "pending", "done", "failed", "cancelled"]
    assert done.result(0) == 42
    assert graph.retry("ratio", ...) == 1
    options = ["--allow", "math", "--space", "graph", "--processes", 1, "--url", server.url]
    with Process(require("linda-worker"), *options, env={"LINDA_TOKEN": TOKEN}):
        assert (after.result(PATIENCE), root.result(0)) == (2.0, 4.0)
        assert (later.state, failed.state, cancelled.state) == ("pending", "failed", "cancelled")


def test_schedules(client):
    beat, nightly = client.space("graph").schedules()
    assert (beat["name"], beat["every"]) == ("beat", 86_400)
    assert (nightly["cron"], nightly["tz"]) == ("0 3 * * *", "Asia/Tokyo")
    assert nightly["next"] == datetime(2100, 1, 1, 18, tzinfo=UTC)


def test_a_groups_keys_stay_blocked_and_its_dead_event_knows_the_way_back(client):
    """One key's event is with a member, one waits out a backoff, one is dead, and one key is free."""
    events = client.space("events")
    options = {"by": "key", "within": 60, "aggregate": {"total": "sum(n)"}}
    with events.subscribe("order", formal("key"), formal("n"), group="billing", **options) as billing:
        assert events.retry(..., subscription="billing") == 1
        taken = [billing.next(PATIENCE) for _ in range(3)]
        assert sorted((each.key, each.n, each.total) for each in taken) == [
            ("dead", 1, 1),
            ("free", 6, 6),
            ("free", 7, 13),
        ]
        with pytest.raises(Timeout):
            billing.next(0)
    assert [each["lag"] for each in events.subscriptions() if each["group"]] == [4]


def test_pending_absences_can_still_be_vetoed(client):
    events = client.space("events")
    with events.subscribe(pattern("order(?key, ?n), not payment(?n)"), durable="unpaid", within=86_400):
        events.publish("payment", 3)
    assert [each["pending"] for each in events.subscriptions() if each["durable"] == "unpaid"] == [6]
