"""Which of the errors outside `Exception` are a job's failure, and cost an attempt."""

import asyncio
import sys
from contextlib import suppress

import pytest

from linda_client import aio, connect
from tests.rig.waiting import PATIENCE


class Panic(BaseException):
    """Like the timeouts of gevent and eventlet, or a panic in an extension."""


FAILURES = [SystemExit(2), SystemExit("usage"), Panic(), asyncio.CancelledError(), BaseExceptionGroup("", [Panic()])]
INTERRUPTIONS = [SystemExit(0), KeyboardInterrupt(), GeneratorExit(), BaseExceptionGroup("", [KeyboardInterrupt()])]


@pytest.fixture
def client(server):
    with connect(server.url) as client:
        yield client


@pytest.mark.parametrize("error", FAILURES + INTERRUPTIONS, ids=repr)
def test_it_leaves_a_loop_and_only_a_failure_costs_an_attempt(client, ts, error):
    ts.out("job")
    with pytest.raises(type(error)):
        for claim in ts.claims("job", attempts=1):
            with claim:
                raise error
    dead = client.space(f"{ts.name}.dead").rd_many("job")
    assert [type(error).__name__ in job.meta.error for job in dead] == [True] * (error in FAILURES)
    assert ts.count("job") == (error in INTERRUPTIONS)


@pytest.mark.parametrize(("cancelled", "next_attempt"), [("the task", 1), ("what it awaits", 2)])
async def test_a_cancellation_costs_an_attempt_unless_it_is_the_tasks_own(server, name, cancelled, next_attempt):
    async def work():
        async with ts.claim("job"):
            awaited = asyncio.Future()
            (asyncio.current_task() if cancelled == "the task" else awaited).cancel()
            await awaited

    async with aio.connect(server.url) as client:
        ts = client.space(name)
        await ts.out("job")
        with pytest.raises(asyncio.CancelledError):
            await asyncio.create_task(work())
        async with ts.claim("job", timeout=PATIENCE) as claim:
            assert claim.attempt == next_attempt


def test_a_durable_event_whose_callback_exits_ends_in_the_dead_space(client, ts):
    with ts.subscribe("n", durable="d", callback=lambda event: sys.exit()):
        ts.publish("n")
        assert "SystemExit" in client.space(f"{ts.name}.dead").rd("n", timeout=PATIENCE).meta.error


async def test_a_durable_event_whose_callback_lets_a_cancellation_out_ends_in_the_dead_space(server, name):
    async def handle(event):
        raise asyncio.CancelledError

    async with aio.connect(server.url) as client, client.space(name).subscribe("n", durable="d", callback=handle):
        await client.space(name).publish("n")
        assert "CancelledError" in (await client.space(f"{name}.dead").rd("n", timeout=PATIENCE)).meta.error


def test_a_durable_event_that_makes_its_reader_exit_ends_in_the_dead_space(client, ts):
    ts.subscribe("n", durable="d").close()
    ts.publish("n")
    for _ in range(5):
        with suppress(SystemExit), ts.subscribe("n", durable="d") as sub:
            sub.next(PATIENCE)
            sys.exit(2)
    assert "SystemExit: 2" in client.space(f"{ts.name}.dead").rd("n", timeout=PATIENCE).meta.error
