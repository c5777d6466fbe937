"""Waiting for many evals at once."""

import asyncio

import pytest

from linda_client import EvalError, InvalidRequest, Timeout, Unavailable, aio, call, expr
from tests.rig.waiting import PATIENCE, background, blocked, until
from tests.rig.ways import unwrapped

pytestmark = pytest.mark.filterwarnings("ignore::linda_client.LindaWarning")

NEVER = call("math:sqrt", 4)  # nobody here runs it


def test_handles_come_as_their_evals_end_in_whatever_space_and_way(client, ts, dest, other):
    handles = [space.submit(NEVER) for space in (ts, dest) for _ in range(40)]
    failed, done = ts.submit(expr("1 / 0")), dest.eval("sum", expr("1 + 1"))
    ending = client.as_completed(map(unwrapped, [*handles, failed, done, done]))
    assert {next(ending).id, next(ending).id} == {failed.id, done.id}
    for handle in (handles[79], handles[0], handles[35], handles[1]):
        coming = background(next, ending)
        handle.cancel()
        assert unwrapped(coming.result(PATIENCE)) is unwrapped(handle)
    ts.drop(), dest.drop()
    assert len(list(ending)) == 76


def test_results_come_with_the_ends(client, ts):
    handles = [ts.submit(expr("[n]", n=n)) for n in range(3)]
    assert len(list(client.as_completed(map(unwrapped, handles)))) == 3
    ts.drop()
    handles[0].result().append("changed")
    assert [(handle.state, handle.result()) for handle in handles] == [("done", [n]) for n in range(3)]


def test_the_timeout_spares_what_has_ended(client, ts):
    done, waiting = ts.submit(expr("1")), ts.submit(NEVER)
    for timeout in (0, 0.05):
        ending = client.as_completed([unwrapped(waiting), unwrapped(done)], timeout=timeout)
        assert next(ending).id == done.id
        with pytest.raises(Timeout, match="1 of the evals"):
            next(ending)


def test_closing_the_client_ends_the_wait(client, ts, other):
    waiting = blocked(other, list, client.as_completed([unwrapped(ts.submit(NEVER))]))
    client.close()
    assert isinstance(waiting.exception(PATIENCE), Unavailable)


def test_each_handle_of_one_eval_comes_and_so_does_an_unknown_one(sync, sync_ts):
    handles = [sync_ts.submit(expr("1"), once="key"), sync_ts.submit(expr("1"), once="key"), sync_ts.handle("none")]
    assert list(sync.as_completed(handles)) == handles
    with pytest.raises(EvalError, match="has no eval"):
        handles[2].result()
    assert list(sync.as_completed([])) == []


def test_what_is_no_handle_is_refused_at_once(sync, sync_ts):
    handle = sync_ts.submit(NEVER)
    for wrong in (handle, [handle.id]):
        with pytest.raises(InvalidRequest, match="handle"):
            sync.as_completed(wrong)


def test_a_loop_that_is_left_waits_no_longer(sync, sync_ts):
    for _ in sync.as_completed([*(sync_ts.submit(NEVER) for _ in range(70)), sync_ts.submit(expr("1"))]):
        assert sync_ts.stats()["waiters"] == 2
        break
    until(lambda: sync_ts.stats()["waiters"] == 0)


async def test_a_task_that_is_cancelled_waits_no_longer(server, name, sync_ts):
    async with aio.connect(server.url) as client:
        handles = await asyncio.gather(*(client.space(name).submit(NEVER) for _ in range(70)))
        task = asyncio.ensure_future(anext(client.as_completed(handles)))
        await asyncio.to_thread(until, lambda: sync_ts.stats()["waiters"] == 3)
        task.cancel()
        await asyncio.to_thread(until, lambda: sync_ts.stats()["waiters"] == 0)


def test_evals_of_one_age_are_asked_for_together_in_whatever_order_they_are_given(sync, sync_ts):
    handles = [sync_ts.submit(expr("1")) for _ in range(64)]
    seen = list(sync.as_completed(handles[::2] + handles[1::2]))
    assert seen == handles
