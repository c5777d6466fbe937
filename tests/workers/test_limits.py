"""Time limits, and cancelling a job that is running."""

import os
import signal

import pytest

from linda_client import EvalError, call, connect, current_job
from tests.rig.programs import unix_only
from tests.rig.tokens import linda_token
from tests.rig.waiting import PATIENCE, until
from tests.workers.watching import is_alive, reported, until_gone

pytestmark = [unix_only, pytest.mark.filterwarnings("ignore::linda_client.LindaWarning")]


def test_a_stubborn_job_is_gone_with_its_programs_at_its_limit_or_its_cancel(worker, ts):
    running = worker("--grace", 0)
    in_session, detached = ts.submit(call("jobs:leave_programs")).result(timeout=PATIENCE)
    cancelled = ts.submit(call("jobs:stubborn"))
    pids = reported(cancelled)
    assert is_alive(in_session)
    cancelled.cancel(stop=True)
    until_gone([*pids, in_session])
    assert is_alive(detached)
    os.kill(detached, signal.SIGKILL)

    limited = ts.submit(call("jobs:stubborn"), time_limit=2)
    pids = reported(limited)
    with pytest.raises(EvalError, match="time limit of 2 s") as raised:
        limited.result(timeout=PATIENCE)
    assert raised.value.type == "TimeoutError"
    until_gone(pids)

    again = ts.submit(call("jobs:hang_at_first"), time_limit=0.5, attempts=2, retry_on=KeyError)
    assert again.result(timeout=PATIENCE) == 2
    assert "Traceback" not in running.stderr


def test_an_async_job_is_cancelled_and_its_process_is_killed_only_if_need_be(worker, ts):
    worker("--concurrency", 3, "--grace", 60)
    neighbour = ts.submit(call("jobs:wait_for", "go"))
    (pid,) = reported(neighbour)
    with pytest.raises(EvalError, match="time limit"):
        ts.submit(call("jobs:wait_for", "never"), time_limit=0.1).result(timeout=PATIENCE)
    assert ts.submit(call("jobs:pid")).result(timeout=PATIENCE) == pid

    for trouble in ("block", "program"):
        culprit = ts.submit(call("jobs:wait_for", "never", **{trouble: True}))
        pids = reported(culprit)
        culprit.cancel(stop=True)
        until_gone(pids)
        until(lambda: is_alive(neighbour.progress[0] if neighbour.progress else pid))
    ts.out("go")
    assert neighbour.result(timeout=PATIENCE)[1] == 1


def test_jobs_are_stopped_under_a_limited_token_and_after_a_restart(serve, path, monkeypatch):
    monkeypatch.syspath_prepend(os.path.dirname(__file__))
    token = linda_token(path, "create", "worker", "--write", "mine")
    server = serve(store=path)
    with connect(server.url, token=token) as client, client.space("mine").evaluators(1):
        ts = client.space("mine")
        cancelled = ts.submit(call("jobs:sleep_with_programs"))
        pids = reported(cancelled)
        server.kill()
        server.start()
        cancelled.cancel(stop=True)
        until_gone(pids)
        assert ts.submit(call("jobs:hang_at_first"), time_limit=0.5, attempts=2).result(timeout=PATIENCE) == 2


def test_a_job_that_runs_on_after_a_plain_cancel_can_still_be_stopped(worker, ts):
    worker("--concurrency", 2)
    handle = ts.submit(call("jobs:wait_for", "never", program=True), keep_for=0)
    _, program = reported(handle)
    assert handle.cancel()
    ts.submit(call("jobs:square", 2), delay=0.5).result(timeout=PATIENCE)  # by then the pool has heard of the cancel
    assert is_alive(program)
    assert not handle.cancel(stop=True)
    until_gone([program])


def test_a_time_limit_stops_a_job_that_waits_in_a_linda_call(ts):
    with ts.evaluators(1), pytest.raises(EvalError, match="time limit"):
        ts.submit(lambda: current_job().space.in_("never"), time_limit=0.3).result(timeout=PATIENCE)
    ts.out("never")
    until(lambda: ts.rdp("never"))
