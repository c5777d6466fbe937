"""The asyncio client when its connecting is cancelled, and when its loop ends first."""

import asyncio
import gc
import pickle
import threading
from contextlib import suppress

import pytest

from linda_client import Unavailable, aio, connect
from tests.rig.proxy import Proxy
from tests.rig.waiting import PATIENCE, until


async def cancel_at_every_turn(begin):
    """Cancel `begin()` after one turn of the loop, then after two, and so on until it ends first."""
    for turns in range(1, 1000):
        task = asyncio.ensure_future(begin())
        for _ in range(turns):
            threading.Event().wait(0.003)  # a busy loop, so that each turn has some progress to show
            await asyncio.sleep(0)
        task.cancel()
        with suppress(asyncio.CancelledError):
            return await task
    raise AssertionError("it never ended")


async def test_a_cancelled_connect_leaves_nothing_and_logs_nothing(server, transport, caplog):
    def own_threads():
        return {thread for thread in threading.enumerate() if thread.name.startswith("linda")}

    tasks, threads = asyncio.all_tasks(), own_threads()
    with Proxy(server) as proxy:
        client = await cancel_at_every_turn(lambda: aio.connect(proxy.url, transport=transport))
        await client.close()
        await asyncio.to_thread(until, lambda: own_threads() <= threads and not proxy.open_connections)
    gc.collect()
    assert asyncio.all_tasks() == tasks
    assert caplog.records == []


async def test_a_cancelled_embedded_stops_its_server():
    def servers():
        return {thread for thread in threading.enumerate() if thread.name in ("linda-server", "linda-opener")}

    before = servers()
    starting = asyncio.ensure_future(aio.embedded())
    await asyncio.sleep(0)
    starting.cancel()
    await asyncio.wait([starting])
    await asyncio.get_running_loop().shutdown_default_executor()
    until(lambda: servers() <= before)


async def test_a_first_call_that_is_cancelled_leaves_a_copied_client_working(server, name, transport):
    async with aio.connect(server.url, transport=transport) as client:
        copy = pickle.loads(pickle.dumps(client))
    async with copy:
        first, second = (asyncio.create_task(copy.space(name).count(...)) for _ in range(2))
        await asyncio.sleep(0)
        first.cancel()
        assert await asyncio.wait_for(second, PATIENCE) == 0


async def test_calls_that_are_cancelled_behind_a_slow_request_cost_no_round_trips(server, name):
    async with aio.connect(server.url, transport="http") as client:
        ts, channel = client.space(name), client._connection._transport._tunnel
        post, passable, posts = channel._post, threading.Event(), []

        def slow_post(line, number, frame):
            posts.append(frame)
            passable.wait(PATIENCE)
            return post(line, number, frame)

        channel._post = slow_post
        for n in range(200):
            reading = asyncio.create_task(ts.rd("never", n))
            for _ in range(3):
                await asyncio.sleep(0)
            reading.cancel()
        passable.set()
        assert (await ts.stats())["waiters"] == 0
        assert len(list(filter(None, posts))) < 10


@pytest.mark.parametrize("ending", ["run", "stop", "close"])
def test_a_client_can_be_closed_after_its_loop_has_ended(server, name, transport, script, ending):
    source = """
        import asyncio, gc, sys
        from linda_client import aio

        url, name, transport, ending = sys.argv[1:]

        async def begin():
            client = await aio.connect(url, transport=transport, grace=0)
            await client.space(name).out("service", ephemeral=True)
            return client

        loop = asyncio.new_event_loop()
        client = asyncio.run(begin()) if ending == "run" else loop.run_until_complete(begin())
        if ending == "close":
            loop.close()
        asyncio.run(client.close())
        del client
        gc.collect()
        print("closed", flush=True)
        input()
    """
    program = script(source, server.url, name, transport, ending)
    assert program.line() == "closed"
    if transport == "websocket":  # over plain HTTP, a departure shows only while a request is open
        with connect(server.url) as watcher:
            until(lambda: not watcher.space(name).count("service"))
    program.tell()
    assert (program.output(), program.stderr) == ([], "")


async def test_a_client_can_be_closed_from_another_threads_loop(server, name, transport):
    client = await aio.connect(server.url, transport=transport)
    waiting = asyncio.create_task(client.space(name).in_("never"))
    await asyncio.to_thread(asyncio.run, client.close())
    with pytest.raises(Unavailable, match="closed"):
        await waiting
