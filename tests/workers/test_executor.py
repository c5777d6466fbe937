"""`ts.executor()`: the behaviour of `concurrent.futures`, large data, strangers, and what is left afterwards."""

import asyncio
import math
import os
import pickle
import signal
import statistics
import sys
import threading
import time
from concurrent.futures import BrokenExecutor, CancelledError, as_completed, wait
from contextlib import closing
from datetime import timedelta
from fractions import Fraction
from functools import partial
from itertools import count, islice, repeat
from pathlib import Path

import numpy as np
import pytest

from linda_client import EvalError, InvalidRequest, InvalidValue, connect, current_job
from linda_client._workers import parcels
from tests.rig.programs import Process, unix_only
from tests.rig.servers import Server
from tests.rig.waiting import until


@pytest.fixture(scope="module")
def user(server):
    with connect(server.url, grace=0.1) as client:
        yield client


@pytest.fixture(scope="module")
def pool(user):
    with user.space("executor").executor(2) as pool:
        yield pool


@pytest.fixture
def ts(user, name):
    return user.space(name)


def gate():
    """A function that says it has begun, and then waits to be let through."""
    return lambda: (current_job().space.out("begun"), current_job().space.rd("go"))[1][0]


def worker(server, ts, *options):
    command = "from linda_client._workers.command import main; main()"
    return Process(sys.executable, "-c", command, "--url", server.url, "--space", ts.name, "--processes", "1", *options)


class Trap:
    """Unpickling it makes a folder."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_futures_work_with_wait_as_completed_callbacks_and_asyncio(pool):
    futures, called = [pool.submit(Fraction, n, denominator=3) for n in range(5)], threading.Event()
    futures[0].add_done_callback(lambda _: called.set())
    assert sorted(each.result() for each in as_completed(futures)) == [Fraction(n, 3) for n in range(5)]
    assert not wait(futures).not_done and called.wait(30)

    async def double(n):
        return 2 * n

    async def main():
        return await asyncio.get_running_loop().run_in_executor(pool, double, 4)

    assert asyncio.run(main()) == 8
    assert list(pool.map(double, range(50))) == list(range(0, 100, 2))


def test_an_exception_is_raised_as_itself_at_its_place(pool):
    results = pool.map(lambda n: 1 // (n - 700), range(1000))
    assert len(list(islice(results, 700))) == 700
    with pytest.raises(ZeroDivisionError) as raised:
        next(results)
    assert "in <lambda>" in str(raised.value.__cause__)
    assert isinstance(pool.submit(sys.exit, 3).exception(), SystemExit)


def test_what_cannot_be_pickled_fails_only_its_own_call(pool):
    assert isinstance(pool.submit(id, threading.Lock()).exception(), InvalidValue)
    for results, error in [
        (pool.map(lambda n: threading.Lock() if n == 300 else n, range(400)), TypeError),
        (pool.map(abs, [*range(300), threading.Lock(), 1]), InvalidValue),
    ]:
        assert list(islice(results, 300)) == list(range(300))
        with pytest.raises(error, match="lock"):
            next(results)


def test_map_keeps_order_and_batches_short_calls(pool):
    results = list(pool.map(lambda a, b: (a + b, current_job().id), range(5000), count()))
    assert [total for total, _ in results] == list(range(0, 10_000, 2))
    assert len({id for _, id in results}) < 2500


def test_a_call_does_not_wait_behind_a_long_one_of_its_batch(pool):
    def meet(n):
        if n in (900, 901):
            current_job().space.out("here", n)
            current_job().space.in_("here", 1801 - n, timeout=20)
        return n

    assert list(pool.map(meet, range(1000), timeout=30)) == list(range(1000))


def test_buffersize_bounds_how_far_endless_input_is_read(pool):
    numbers = count()
    with closing(pool.map(abs, numbers, buffersize=8)) as results:
        assert list(islice(results, 100)) == list(range(100))
    assert next(numbers) <= 108


def test_large_data_goes_in_pieces_which_go_once_they_are_not_needed(pool, user):
    assert pool.submit(bytes.upper, b"a" * 17_000_000).result() == b"A" * 17_000_000
    data = pool.share(np.arange(500_000))
    seen = set(pool.map(lambda array, _: (os.getpid(), id(array), int(array[-1])), repeat(data), range(20)))
    assert len(seen) <= 2 and {last for _, _, last in seen} == {499_999}
    assert pool.submit(lambda box: len(box["in"]), {"in": data}).result() == 500_000
    del data
    until(lambda: not any("piece" in each["function"] for each in user.space("executor").evals()))


@unix_only
def test_a_death_costs_a_retry(pool):
    assert pool.submit(lambda: current_job().attempt > 1 or os.kill(os.getpid(), signal.SIGKILL)).result() is True


def test_cancel_timeouts_and_shutdown(ts):
    pool = ts.executor(1, threads=True)
    first, second, third = pool.submit(gate()), pool.submit(abs, 1), pool.submit(abs, 2)
    ts.in_("begun")
    assert first.running() and not first.cancel()
    assert not second.running() and second.cancel() and wait([second], 30).done
    with pytest.raises(TimeoutError):
        next(pool.map(abs, [1], timeout=0.01))
    results = pool.map(abs, range(100))
    pool.shutdown(wait=False, cancel_futures=True)
    assert third.cancelled() and not first.done()
    with pytest.raises(CancelledError):
        next(results)
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.submit(abs, 1)
    ts.out("go")
    pool.shutdown()
    assert first.result(0) == "go" and ts.evals() == []


def test_shutdown_waits_for_a_map_that_nobody_has_read(ts):
    with ts.executor(1, threads=True) as pool:
        results = pool.map(abs, range(500))
    assert list(results) == list(range(500))


def test_attempts_retry_on_and_time_limit(ts, user):
    def fail(kind):
        raise kind(current_job().attempt)

    with ts.executor(1, attempts=3, retry_on=KeyError, time_limit=1) as pool:
        errors = [pool.submit(fail, kind).exception() for kind in (KeyError, OSError)]
        assert [repr(error) for error in errors] == ["KeyError(3)", "OSError(1)"]
    with ts.executor(1, time_limit=0.1) as pool:
        assert isinstance(pool.submit(time.sleep, 60).exception(), TimeoutError)
    assert ts.evals() == [] and user.space(f"{ts.name}.dead").count(...) == 0


def test_ctrl_c_stops_the_calls(ts):
    with pytest.raises(KeyboardInterrupt), ts.executor(1) as pool:
        future = pool.submit(gate())
        ts.in_("begun")
        raise KeyboardInterrupt
    assert isinstance(future.exception(0), BrokenExecutor)
    until(lambda: ts.evals() == [])


@pytest.mark.parametrize("options", [{"n": -1}, {"n": 0, "max_jobs": 2}, {"retry_on": OSError}, {"time_limit": 0}])
def test_options_that_make_no_sense_are_refused(ts, options):
    with pytest.raises(InvalidRequest):
        ts.executor(**options)


def test_no_stranger_gets_a_call_and_a_forged_result_is_not_unpickled(ts, tmp_path):
    with ts.executor(1, threads=True) as pool:
        first, second = pool.submit(gate()), pool.submit(abs, -1)
        ts.in_("begun")
        assert parcels.ask(ts._connection, "work", spaces=[ts.name], modules=[""], revision=3, timeout=0) is None
        child = pool._processes._supervisor._children[0]  # as if its id had leaked
        (claim,) = child._evaluator.runner.running
        forged = pickle.dumps(Trap(tmp_path / "sprung"))
        value = [forged, parcels.seal("", first._id, forged)]
        parcels.ask(ts._connection, "finish", tx=claim, client=child.orders.client, value=value)
        assert isinstance(first.exception(), InvalidValue)
        ts.out("go")
        assert second.result() == 1
    assert not (tmp_path / "sprung").exists()


def test_pieces_that_are_not_those_stored_are_refused(ts):
    stored, other = (parcels.store(ts._connection, ts.name, data, inline=False) for data in (b"ours", b"theirs"))
    with pytest.raises(InvalidValue, match="not what was stored"):
        parcels.fetch(ts._connection, ts.name, [other[0], *stored[1:]])


def test_workers_run_calls_by_name_and_give_values(server, ts):
    with worker(server, ts, "--allow", "statistics", "--allow", "math"), ts.executor(0) as pool:
        data = pool.share([1.0, 2.0, 6.0] * 100_000)
        assert pool.submit(statistics.fmean, data).result(30) == 3
        assert pool.submit("statistics:median", data=data).result(30) == 2
        assert len(pool.submit(statistics.multimode, [str(n) * 10**6 for n in range(3)]).result(30)) == 3
        assert pool.submit(partial(statistics.quantiles, n=2), data).result(30) == [2]
        results = pool.map(math.isqrt, range(999, -5, -1))
        assert list(islice(results, 1000)) == [math.isqrt(n) for n in range(999, -1, -1)]
        with pytest.raises(EvalError) as raised:
            next(results)
        assert raised.value.type == "ValueError"
    until(lambda: ts.evals() == [])


def test_pickles_come_from_workers_only_if_allowed(server, ts):
    with worker(server, ts, "--allow-pickle"), ts.executor(0) as wary, ts.executor(0, allow_pickle=True) as trusting:
        assert isinstance(wary.submit(lambda: range(3)).exception(30), EvalError)
        assert trusting.submit(lambda it: it, trusting.share(range(3))).result(30) == range(3)
        assert isinstance(trusting.submit(lambda: Path("nowhere").read_text()).exception(30), FileNotFoundError)


def test_calls_and_shares_live_through_a_restart(tmp_path):
    with Server(store=tmp_path / "linda.db") as server, connect(server.url) as client:
        with client.space().executor(1, threads=True) as pool:
            first, second = pool.submit(gate()), pool.submit(len, pool.share(bytes(2_000_000)))
            client.space().in_("begun")
            server.kill()
            server.start()
            client.space().out("go")
            assert (first.result(30), second.result(30)) == ("go", 2_000_000)
            kept = pool.share(b"until the end")
        assert kept and client.space().evals() == []


def test_a_worker_that_may_run_no_pickle_unpickles_no_share(server, ts, tmp_path):
    with worker(server, ts, "--allow", "math"), ts.executor(0) as pool:
        assert pool.submit(math.fsum, pool.share([1, 2])).result(30) == 3
        trap = pool.submit(math.fsum, pool.share(Trap(tmp_path / "sprung")))
        assert pool.submit(math.isqrt, 4).result(30) == 2
        assert trap.cancel()
    assert not (tmp_path / "sprung").exists()


def test_it_works_over_plain_http_with_times_as_timedeltas(server, name):
    options = {"attempts": 2, "backoff": timedelta(milliseconds=10), "time_limit": timedelta(hours=1)}
    with connect(server.url, transport="http") as client, client.space(name).executor(1, **options) as pool:
        data = pool.share(bytes(2_000_000))
        assert pool.submit(lambda data: len(data) // (current_job().attempt - 1), data).result(30) == 2_000_000
