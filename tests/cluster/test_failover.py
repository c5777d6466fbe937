"""A primary with a synchronous standby: the standby cut off, a promotion, a demotion, and silent connections."""

import asyncio
from contextlib import AsyncExitStack

import asyncpg
import pytest

import linda_client
from linda.cluster.registry import Registry
from linda.errors import StoreError
from linda.space.journal import Changes
from linda.store import back_up, open_store, restore
from linda.store.postgres.errors import Away
from linda.store.store import Fenced
from linda.store.tokens import Token
from tests.rig.http import request
from tests.rig.postgres import Standby, locking, start_postgres, through
from tests.rig.programs import unix_only
from tests.rig.proxy import Proxy
from tests.rig.waiting import PATIENCE, background, until

pytestmark = unix_only

WAITING = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


@pytest.fixture
def primary():
    with start_postgres(synchronous_commit="local") as running:
        yield running


@pytest.fixture
def standby(primary):
    with Standby(primary) as running:
        yield running


@pytest.fixture
async def stack():
    async with AsyncExitStack() as entered:
        yield entered


async def opened(stack, url):
    store = await open_store(url)
    store.persistent = False
    stack.push_async_callback(store.close)
    return store


def everything_after_a_restart(node):
    node.kill()
    node.start()
    with linda_client.connect(node.url) as client:
        return client.space().rd_many(...)


def test_a_write_waits_for_a_standby_that_is_cut_off_and_happens_once_after_its_promotion(primary, standby, serve):
    url = primary.new_database()
    node = serve(store=through(url, primary, standby))
    with linda_client.connect(node.url, reconnect=None) as client:
        client.space().out("before")
        standby.crash()
        writing = background(client.space().out, "during")
        appending = f"{WAITING} AND query LIKE '%INSERT INTO linda.log%'"
        until(lambda: primary.sql(url, f"SELECT pg_terminate_backend(pid) {appending}"))
        until(lambda: request(node, "GET", "/healthz").status == 503)
        until(lambda: "synchronous standby" in node.stderr)
        assert not writing.done()
        primary.crash()
        standby.start()
        standby.promote()
        assert writing.result(PATIENCE) is True
    assert everything_after_a_restart(node) == [("before",), ("during",)]


@pytest.mark.parametrize("interrupt", ["pg_cancel_backend", "pg_terminate_backend"])
async def test_nothing_that_the_standby_lacks_is_reported_however_often_it_is_asked(
    primary, standby, stack, tmp_path, interrupt
):
    """An interrupted wait leaves its commit visible, so each second try finds its work done, and so does each read."""
    url, empty = primary.new_database(), primary.new_database()
    store, heir, writer, lister, _ = [await opened(stack, each) for each in (url, url, url, url, empty)]
    giver, taker = Registry(store), Registry(heir)
    await giver.join("giver")
    await giver.assign(["a"])
    await giver.mark_loaded(["a"])
    await taker.join("taker")
    for each in (writer, lister):
        await each.commit(Changes())
    await store.tokens()
    operator = await asyncpg.connect(url)
    stack.push_async_callback(operator.close)
    standby.crash()
    stack.callback(standby.start)
    await back_up(url, tmp_path / "copy.db")

    steps = {
        "commit": lambda: writer.commit(Changes.of({("a", "row", 1): "x"})),
        "commit of a space": lambda: lister.commit(Changes.of({("b", "space", 0): {}})),
        "directory": taker.directory,
        "put": lambda: store.put(Token("digest", "name", [], 0.0)),
        "tokens": store.tokens,
        "clear": store.clear,
        "renew": lambda: giver.renew({}),
        "give": lambda: giver.give(["a"], heir.fence),
        "survey": taker.survey,
        "number": taker.number,
        "take over": lambda: taker.take_over(may_bury=False),
        "open": lambda: opened(stack, url),
        "restore": lambda: restore(tmp_path / "copy.db", empty),
    }
    reported = []
    for name, step in steps.items():
        for _ in range(2):
            trying = asyncio.ensure_future(step())
            while not (await asyncio.wait([trying], timeout=0.005))[0]:
                await operator.execute(f"SELECT {interrupt}(pid) {WAITING}")
            if not isinstance(trying.exception(), Away | Fenced):
                reported.append((name, trying.exception()))
    assert reported == []


def test_a_node_that_restarts_serves_nothing_that_the_standby_lacks(primary, standby, serve):
    url = primary.new_database()
    node = serve(store=through(url, primary, standby))
    with linda_client.connect(node.url, reconnect=0) as client:
        client.space().out("before")
        standby.crash()
        writing = background(client.space().out, "unconfirmed")
        until(lambda: primary.sql(url, f"SELECT pid {WAITING} AND query LIKE '%INSERT INTO linda.log%'"))
        node.kill()
        assert isinstance(writing.exception(PATIENCE), linda_client.OutcomeUnknown)
    primary.crash()
    primary.start()
    starting = background(node.start)
    until(primary.waiting_for_standby)
    assert not starting.done()
    primary.crash()
    standby.start()
    standby.promote()
    starting.result(PATIENCE)
    with linda_client.connect(node.url) as client:
        assert client.space().rd_many(...) == [("before",)]


def test_writes_go_on_after_a_switchover_whose_name_moves_late(primary, standby, serve):
    with Proxy(primary) as name:
        node = serve(store=through(primary.new_database(), name))
        with linda_client.connect(node.url) as client:
            client.space().out("before")
            primary.stop()
            standby.promote()
            primary.start_as_standby(standby)
            writing, tries = background(client.space().out, "after"), name.connections
            until(lambda: name.connections > tries + 10)
            assert not writing.done()
            name.lead_to(standby)
            assert writing.result(PATIENCE) is True
        assert everything_after_a_restart(node) == [("before",), ("after",)]


def test_a_node_leaves_a_former_primary_that_still_takes_itself_for_one(primary, standby, serve):
    node = serve(store=through(primary.new_database(), primary, standby))
    with linda_client.connect(node.url) as client:
        client.space().out("before")
        standby.promote()
        assert background(client.space().out, "after").result(PATIENCE) is True
    primary.crash()
    assert everything_after_a_restart(node) == [("before",), ("after",)]


def test_writes_go_on_when_open_connections_go_silent_and_so_does_the_first_host(postgres, serve):
    with Proxy(postgres) as first, Proxy(postgres) as second:
        node = serve(store=through(postgres.new_database(), first, second) + "?connect_timeout=1")
        with linda_client.connect(node.url) as client:
            client.space().out("before")
            first.go_silent()
            assert background(client.space().out, "after").result(PATIENCE) is True
            assert background(client.space("new").out, "after").result(PATIENCE) is True
        assert everything_after_a_restart(node) == [("before",), ("after",)]
        assert "Traceback" not in node.stderr


async def test_a_commit_that_may_have_happened_is_never_called_a_failure(postgres, stack):
    url = postgres.new_database()
    store = await opened(stack, url)
    store.persistent = True
    await store.commit(Changes())
    with locking(url, "linda.log"):
        committing = asyncio.create_task(store.commit(Changes.of({("a", "row", 1): "x"})))
        blocked = "FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
        await asyncio.to_thread(until, lambda: postgres.sql(url, f"SELECT pid {blocked}"))
        postgres.sql(url, f"SELECT pg_terminate_backend(pid, 10000) {blocked}")
    postgres.sql(url, "ALTER TABLE linda.log ADD CHECK (false) NOT VALID")
    with pytest.raises(Fenced):
        await committing
    with pytest.raises(StoreError) as certain:
        await store.commit(Changes.of({("a", "row", 1): "x"}))
    assert not isinstance(certain.value, Fenced)
