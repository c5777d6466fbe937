"""A deadlock of two threads on one client, as its user sees it."""

import asyncio
import threading

import pytest

from linda_client import LindaWarning, aio
from tests.rig.waiting import PATIENCE, background, until


@pytest.mark.parametrize("second", ["hold", "rd"])
def test_nested_holds_in_opposite_orders_are_warned_of_and_listed(sync, sync_ts, second, recwarn):
    sync_ts.out_many([("lock", "a"), ("lock", "b")])
    both = threading.Barrier(2)

    def work(mine, other):
        with sync_ts.hold("lock", mine):
            both.wait(PATIENCE)
            getattr(sync_ts, second)("lock", other)

    def own_cycles():
        return [cycle for cycle in sync.deadlocks() if cycle[0]["space"] == sync_ts.name]

    threads = [background(work, *names) for names in ("ab", "ba")]
    until(lambda: sum(each.category is LindaWarning and "deadlock" in str(each.message) for each in recwarn) == 2)
    (cycle,) = own_cycles()
    assert sorted((each["template"], each["holds"]) for each in cycle) == [
        ('("lock", "a")', ['("lock", "b")']),
        ('("lock", "b")', ['("lock", "a")']),
    ]
    sync_ts.out("lock", "b")
    for thread in threads:
        thread.result(PATIENCE)
    assert own_cycles() == []


async def test_a_task_that_waits_for_its_parents_lock_is_in_no_deadlock(server, name):
    async with aio.connect(server.url) as client:
        ts = client.space(name)
        await ts.out("lock")
        async with ts.hold("lock"):
            child = asyncio.create_task(ts.rd("lock"))
            while not await ts.waiters():
                pass
            assert not [cycle for cycle in await client.deadlocks() if cycle[0]["space"] == name]
        await child
