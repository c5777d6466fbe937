"""Steps of the registry that come late or twice, renewals, and a node that is slow to join."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack

import pytest

import linda_client
from linda.cluster.registry import Registry
from linda.space.journal import Changes
from linda.store import open_store
from linda.store.encoding import encode_commit
from tests.rig.postgres import Cluster, locking
from tests.rig.waiting import PATIENCE, until


@pytest.fixture
async def two(postgres):
    """The first has the space `a`, and the second `b`."""
    url = postgres.new_database()
    stores = [await open_store(url) for _ in "ab"]
    registries = list(map(Registry, stores))
    for registry, space in zip(registries, "ab", strict=True):
        await registry.join(f"node-{space}")
        await registry.assign([space])
        await registry.mark_loaded([space])
    yield *registries, *(store.fence for store in stores)
    for store in stores:
        await store.close()


async def test_a_node_that_has_given_a_group_away_gathers_nothing_for_it(two):
    first, second, fence, _ = two
    await second.give(["b"], fence)
    await second.co_locate({"b"}, ["a"])
    assert [duty.heir for duty in (await first.survey())[2]] == [None]


async def test_a_gift_that_is_repeated_after_the_group_came_back_changes_nothing(two):
    first, second, fence, other = two
    await first.give(["a"], other)
    await second.mark_loaded(["a"])
    await second.give(["a", "b"], fence)
    await first.give(["a"], other)
    assert await first.owners() == {"a": fence, "b": fence}


def test_a_client_that_connects_while_its_node_is_joining_learns_the_nodes_name(postgres):
    def connected():
        try:
            return linda_client.connect(node.url)
        except linda_client.Unavailable:
            return None

    with Cluster(postgres) as cluster, ThreadPoolExecutor() as threads:
        node = cluster.add()
        node.kill()
        with locking(cluster.store, "linda.owners"):
            started = threads.submit(node.start)
            client = until(connected)
        with client:
            started.result(PATIENCE)
            assert client.space().out("x")
            assert [peer.node for peer in client._connection.router.sessions] == [node.url]


async def test_a_lease_is_renewed_beside_an_open_fold_and_commit_though_no_connection_is_free(postgres):
    store = await open_store(postgres.new_database())
    registry, database = Registry(store), store.database
    await registry.join("node")
    async with AsyncExitStack() as stack:
        stack.push_async_callback(store.close)
        folding = await stack.enter_async_context(database.transaction())
        await folding.execute("SELECT FROM linda.nodes FOR KEY SHARE")
        committing = await stack.enter_async_context(database.transaction())
        await committing.execute("INSERT INTO linda.log VALUES ($1, 1, $2, $3)", store.fence, *encode_commit(Changes()))
        while not database._slots.locked():
            await stack.enter_async_context(database.connection())
        assert await asyncio.wait_for(registry.renew({}), PATIENCE)
