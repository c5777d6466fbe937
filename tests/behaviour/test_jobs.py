"""What a job sees and how it fails, with evaluators in threads, which start at once."""

import asyncio
import contextlib
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from linda_client import EvalError, InvalidRequest, LindaWarning, Timeout, aio, call, connect, current_job
from tests.rig.waiting import PATIENCE, blocked, until

MODE = "real"


@pytest.fixture
def ts(server, name):
    with connect(server.url) as client:
        yield client.space(name)


def run(ts, function, *args, **options):
    return ts.submit(call(function, *args), **options).result(timeout=PATIENCE)


def where():
    return os.getpid(), MODE


def fail(names):
    kinds = {"refused": ConnectionRefusedError, "key": KeyError}
    if (attempt := current_job().attempt) <= len(names):
        raise kinds[names[attempt - 1]](attempt)
    return attempt


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


def fail_unprintably():
    raise Unprintable


def fail_at_length():
    try:
        raise KeyError("cause " + "c" * 30_000)
    except KeyError as error:
        raise LookupError("start \ud800" + "x" * 30_000 + " end") from error


def count_up():
    job = current_job()
    for n in range(1000):
        job.report(n)
    job.space.rd("go")
    for n in range(1000, 2000):
        job.report(n)
    return job.id


def report(value):
    current_job().report(value)


async def meet(me, n):
    ts = current_job().space
    assert isinstance(ts, aio.Space)
    await ts.out("here", me)
    await asyncio.gather(*(ts.rd("here", other) for other in range(n)))
    return id(asyncio.get_running_loop())


def arrive(me):
    current_job().space.out("here", me)


def depth(n):
    return n and 1 + current_job().space.submit(call(depth, n - 1)).result()


def test_threads_see_patches_and_warn_of_a_time_limit(ts, monkeypatch):
    monkeypatch.setitem(globals(), "MODE", "patched")
    with ts.evaluators(1, threads=True), pytest.warns(LindaWarning, match="time_limit"):
        assert run(ts, where, time_limit=5) == (os.getpid(), "patched")


def test_retry_on_covers_subclasses_and_nothing_else(ts):
    with ts.evaluators(1, threads=True):
        assert run(ts, fail, ["refused", "refused"], attempts=3, retry_on=(ValueError, ConnectionError)) == 3
        with pytest.raises(EvalError) as raised:
            run(ts, fail, ["refused", "key"], attempts=5, retry_on=OSError)
    assert (raised.value.type, raised.value.message) == ("KeyError", "2")


def test_a_long_or_unprintable_error_keeps_its_type_and_its_place(ts):
    with ts.evaluators(1, threads=True):
        with pytest.raises(EvalError) as odd:
            run(ts, fail_unprintably)
        with pytest.raises(EvalError) as raised:
            run(ts, fail_at_length)
    error = raised.value
    assert (odd.value.type, error.type) == (f"{__name__}.Unprintable", "LookupError")
    assert (error.message[:12], error.message[-4:]) == (r"start \ud800", " end")
    assert all(part in error.traceback for part in ("KeyError: 'cause", "LookupError: start", "in fail_at_length"))
    assert max(len(error.message), len(error.traceback)) <= 16_000


def test_the_latest_report_is_seen_and_the_last_is_kept(ts):
    with ts.evaluators(1, threads=True):
        handle = ts.submit(call(count_up))
        until(lambda: handle.progress == 999)
        ts.out("go")
        assert (handle.result(timeout=PATIENCE), handle.progress) == (handle.id, 1999)
        with pytest.raises(EvalError, match=r"report of progress has 70,\d+ bytes"):
            run(ts, report, bytes(70_000))


def test_async_jobs_run_side_by_side_on_one_loop_and_a_sync_one_among_them(ts):
    with ts.evaluators(1, threads=True, concurrency=50):
        handles = [ts.submit(call(meet, me, 11)) for me in range(10)]
        run(ts, arrive, 10)
        assert len({handle.result(timeout=PATIENCE) for handle in handles}) == 1


def test_jobs_can_wait_for_evals_of_their_own(ts):
    with ts.evaluators(1, threads=True, max_processes=3):
        assert run(ts, depth, 2) == 2


def test_an_async_manager_goes_around_a_sync_job_and_sees_its_error(ts):
    seen = []

    @contextlib.asynccontextmanager
    async def around():
        try:
            yield
        except KeyError:
            seen.append(current_job().id)
            raise

    with ts.evaluators(1, threads=True, around=around):
        handle = ts.submit(call(fail, ["key"]), attempts=2)
        assert (handle.result(timeout=PATIENCE), seen) == (2, [handle.id])


def test_there_is_no_job_outside_one():
    with ThreadPoolExecutor() as pool, pytest.raises(InvalidRequest, match="current_job"):
        pool.submit(current_job).result()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_processes": 1}, "max_processes is 1"),
        ({"max_jobs": 0}, "max_jobs must be"),
        ({"concurrency": True}, "concurrency must be"),
        ({"setup": "no.colon"}, "module:function"),
        ({"setup": 7}, "takes a function"),
        ({"setup": depth}, "no arguments"),
        ({"setup": threading.Lock().acquire}, "cannot be sent"),
        ({"setup": fail_unprintably, "threads": True}, "setup has failed.*Unprintable"),
        ({"setup": "math:absent", "threads": True}, "setup math:absent.*no attribute"),
        ({"around": lambda: (yield)}, "contextmanager"),
        ({"around": where, "threads": True}, "must give a context manager"),
    ],
)
def test_bad_options_are_refused_at_the_start(ts, options, cause):
    with pytest.raises(InvalidRequest, match=cause), ts.evaluators(2, **options):
        pass


def test_a_pool_that_gives_back_its_waiting_job_warns_nobody(ts, recwarn, caplog):
    with ts.evaluators(1, threads=True):
        handle = ts.submit(call(count_up))
        until(lambda: ts.stats()["waiters"])
        with pytest.raises(Timeout):
            handle.result(timeout=1.3)  # long enough for a pool to call itself stuck
        waiting = blocked(ts, ts.rd, "go")
    until(lambda: handle.state == "pending")
    ts.out("go")
    waiting.result(PATIENCE)
    assert not [text for text in (*caplog.messages, *(str(each.message) for each in recwarn)) if "max_proc" in text]


def test_a_pool_at_its_bound_names_the_option(ts, recwarn, caplog):
    with ts.evaluators(1, threads=True):
        ts.submit(call(depth, 1))
        until(lambda: "raise max_processes" in caplog.text)
        until(lambda: any("max_processes" in str(each.message) for each in recwarn))
