"""How `linda-worker` ends. A long `--grace` shows that a job was given back, and did not merely return."""

import os
import signal

import pytest

from linda_client import call
from tests.rig.programs import unix_only
from tests.rig.waiting import PATIENCE, until

pytestmark = [unix_only, pytest.mark.filterwarnings("ignore::linda_client.LindaWarning")]


def started(board):
    """The id of the process that runs the first job."""
    return board.rd("started", ..., timeout=PATIENCE)[2]


def is_stopping(worker):
    return "stopping once the running jobs are done" in worker.stderr


def signal_wrapped(pid, number):
    """As under a wrapper that passes on what its group was sent."""
    os.killpg(pid, number)
    os.kill(pid, number)


@pytest.mark.parametrize(
    ("send", "number"),
    [("kill", signal.SIGTERM), ("killpg", signal.SIGTERM), ("killpg", signal.SIGINT), ("wrapped", signal.SIGTERM)],
)
def test_a_signal_lets_the_running_job_finish_and_nothing_new_is_taken(worker, ts, board, send, number):
    long = ts.eval(call("jobs:wait_for_go", board.name, 1))
    running = worker(own_group=True)
    started(board)
    before = ts.eval(call("jobs:square", 2))
    getattr(os, send, signal_wrapped)(running.pid, number)
    until(lambda: is_stopping(running))
    after = ts.eval(call("jobs:square", 3))
    board.out("go")
    assert running.wait() == 0
    assert [handle.state for handle in (long, before, after)] == ["done", "pending", "pending"]
    assert board.count("started", ...) == 1
    assert "Traceback" not in running.stderr


def test_a_worker_that_is_idle_or_just_started_stops_at_once(worker, ts):
    idle = worker(processes=2)
    ts.eval(call("jobs:square", 2)).result(timeout=PATIENCE)
    fresh = worker(processes=2)
    until(lambda: "serving" in fresh.stderr)
    for running in (fresh, idle):
        running.signal(signal.SIGTERM)
    assert (fresh.wait(), idle.wait()) == (0, 0)


def test_a_second_signal_gives_the_job_back(worker, ts, board):
    long = ts.eval(call("jobs:wait_for_go", board.name, 1))
    running = worker("--grace", 60)
    child = started(board)
    running.signal(signal.SIGTERM)
    until(lambda: is_stopping(running))
    running.signal(signal.SIGINT)
    assert (running.wait(), long.state) == (1, "pending")
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)


def test_a_second_signal_ends_even_a_job_that_holds_the_gil(worker, ts, board):
    stuck = ts.eval(call("jobs:hold_the_gil", board.name, 30))
    running = worker("--grace", 0)
    started(board)
    running.signal(signal.SIGTERM)
    until(lambda: is_stopping(running))
    running.signal(signal.SIGTERM)
    assert running.wait() == 1
    until(lambda: stuck.state == "pending")


def test_the_processes_of_a_killed_worker_give_their_jobs_back(worker, ts, board):
    long = ts.eval(call("jobs:wait_for_go", board.name, 1))
    running = worker("--grace", 60)
    started(board)
    running.kill()
    until(lambda: long.state == "pending" and not board.stats()["waiters"])
