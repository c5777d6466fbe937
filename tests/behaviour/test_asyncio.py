"""What only the asyncio client can do, and the sync client under a running loop."""

import asyncio
import pickle
import warnings
from contextlib import closing, suppress

import pytest

from linda_client import InvalidValue, LindaWarning, aio, call, connect, embedded, expr
from tests.rig.waiting import PATIENCE


@pytest.fixture
async def client(server, transport):
    async with aio.connect(server.url, transport=transport) as client:
        yield client


@pytest.fixture
def writer(server, name):
    """The same space, through a client whose calls keep the loop from running."""
    with connect(server.url) as client:
        yield client.space(name)


async def waiters(ts, count):
    async with asyncio.timeout(PATIENCE):
        while (await ts.stats())["waiters"] != count:
            await asyncio.sleep(0.001)


async def turns(count):
    for _ in range(count):
        await asyncio.sleep(0)


async def cancel(task):
    """Cancel a take, and give a list of what it had taken if it was too late."""
    task.cancel()
    with suppress(asyncio.CancelledError):
        return [await task]
    return []


async def settled(ts, expected):
    async with asyncio.timeout(PATIENCE):
        while await ts.count(...) < len(expected):
            await asyncio.sleep(0.001)
    return await ts.rd_many(..., state="any") == expected


async def test_a_take_cancelled_while_it_waits_removes_nothing(ts):
    taking = asyncio.create_task(ts.in_("n", int))
    await waiters(ts, 1)
    assert await cancel(taking) == []
    await waiters(ts, 0)
    await ts.out("n", 1)
    assert await ts.inp("n", int) == ("n", 1)


@pytest.mark.parametrize("operation", ["in_", "inp"])
async def test_a_take_cancelled_at_any_turn_after_the_call_loses_nothing(ts, operation):
    tuples = [("n", n) for n in range(3)]
    for delay in range(12):
        await ts.out_many(tuples)
        taking = asyncio.create_task(getattr(ts, operation)("n", int))
        await turns(delay)
        taken = await cancel(taking)
        assert await ts.rdp("missing") is None
        assert await settled(ts, tuples[len(taken) :])
        # A cancelled take may still be on its way, so the rest are taken by calls that wait.
        assert taken + [await ts.in_(fields, timeout=PATIENCE) for fields in tuples[len(taken) :]] == tuples


async def test_a_take_cancelled_as_its_reply_arrives_leaves_the_tuple_in_its_place(ts, writer):
    tuples = [("n", 1), ("n", 2)]
    for delay in range(8):
        taking = asyncio.create_task(ts.in_("n", int))
        await waiters(ts, 1)
        writer.out_many(tuples)
        await turns(delay)
        taken = await cancel(taking)
        assert await settled(ts, tuples[len(taken) :])
        assert taken + await ts.in_many("n", int) == tuples


async def test_a_cancelled_in_many_gives_every_tuple_back(ts, writer):
    tuples = [("n", n) for n in range(5)]
    taking = asyncio.create_task(ts.in_many("n", int, timeout=None))
    await waiters(ts, 1)
    writer.out_many(tuples)
    assert await cancel(taking) == []
    assert await settled(ts, tuples)


async def test_a_cancelled_task_aborts_its_transaction(client, ts, name):
    async def work():
        async with client.transaction() as tx:
            await tx.space(name).in_("job")
            await tx.space(name).out("result")
            await tx.space(name).in_("never")

    await ts.out("job")
    working = asyncio.create_task(work())
    await waiters(ts, 1)
    await cancel(working)
    assert await settled(ts, [("job",)])
    await waiters(ts, 0)


async def test_tasks_that_share_a_client_get_their_own_replies(ts):
    takes = asyncio.gather(*(ts.in_("n", n) for n in range(200)))
    await waiters(ts, 200)
    await asyncio.gather(*(ts.out("n", n) for n in reversed(range(200))))
    assert await takes == [("n", n) for n in range(200)]


async def test_another_task_may_write_beside_an_open_transaction(client, ts, name):
    opened = asyncio.Event()

    async def write():
        await opened.wait()
        await ts.out("beside")

    writing = asyncio.create_task(write())
    with warnings.catch_warnings():
        warnings.simplefilter("error", LindaWarning)
        async with client.transaction() as tx:
            await tx.space(name).out("inside")
            opened.set()
            await writing


async def test_a_pickled_client_is_a_new_client(client, ts, name):
    async with pickle.loads(pickle.dumps(client)) as copy:
        await copy.space(name).out("lasting")
        await copy.space(name).out("service", ephemeral=True)
    assert await ts.rd_many(...) == [("lasting",)]


async def test_a_handle_is_awaited(ts):
    handle = await ts.eval("sum", expr("1 + 1"))
    assert await handle.result(timeout=PATIENCE) == ("sum", 2)
    assert await handle.state == "done"


async def test_the_sync_client_works_under_a_running_loop(server, name, transport):
    for _ in range(2):
        with connect(server.url, transport=transport) as client:
            ts = client.space(name)
            ts.out("a", 1)
            assert ts.in_("a", int) == ("a", 1)
            assert ts.in_many("a", int, timeout=0.01) == []
            assert ts.stats()["waiters"] == 0


async def test_embedded_works_under_a_running_loop_and_again():
    for run in range(2):
        with embedded() as client:
            ts = client.space()
            assert (ts.count(...), ts.stats()["waiters"]) == (0, 0)
            assert ts.eval("run", call(abs, -run)).result(timeout=PATIENCE) == ("run", run)
            assert ts.in_many("missing", timeout=0.01) == []


async def test_the_asyncio_client_has_embedded_too():
    async with aio.embedded() as client:
        handle = await client.space().eval("answer", lambda: 42)
        assert await handle.result(timeout=PATIENCE) == ("answer", 42)


async def test_a_forgotten_await_is_named(server, client, name):
    with closing(aio.connect(server.url)) as opening, pytest.raises(AttributeError, match=r"'space'.*`await`"):
        opening.space(name)
    ts = client.space(name)
    with closing(ts.count(...)) as count, pytest.raises(InvalidValue, match=r"field 1.*`await`"):
        await ts.out("count", count)
