"""The programs that jobs start, and what is left when a process or its worker ends."""

import os
import signal
import sys

import psutil
import pytest

from linda_client import call
from tests.rig.programs import unix_only
from tests.rig.waiting import PATIENCE, until
from tests.workers.watching import reported, until_gone

pytestmark = [unix_only, pytest.mark.filterwarnings("ignore::linda_client.LindaWarning")]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

AS_REAPER = "import ctypes, os, sys; ctypes.CDLL(None).prctl(36, 1, 0, 0, 0); os.execv(sys.argv[1], sys.argv[1:])"


def test_programs_end_when_their_job_dies_or_is_given_back(worker, ts):
    running = worker("--grace", 0)
    handle = ts.submit(call("jobs:sleep_with_programs"))
    first = reported(handle)
    os.kill(first[0], signal.SIGKILL)
    until_gone(first)
    second = until(lambda: handle.progress not in (None, first) and handle.progress)
    running.signal(signal.SIGTERM)
    until(lambda: "stopping once" in running.stderr)
    running.signal(signal.SIGTERM)
    assert (running.wait(), handle.state) == (1, "pending")
    until_gone(second)


@pytest.mark.parametrize("kill", [os.kill, pytest.param(getattr(os, "killpg", None), marks=linux_only)])
def test_a_job_that_holds_the_gil_does_not_outlive_its_killed_worker(worker, ts, kill):
    running = worker("--grace", 0, own_group=True)
    handle = ts.submit(call("jobs:stubborn"))
    process, in_session, *detached = reported(handle)
    kill(running.pid, signal.SIGKILL)
    until_gone([process, in_session])
    if kill is not os.kill:  # as from a shell, a group's signal does not reach a program that has left the session
        for pid in detached:
            os.kill(pid, signal.SIGKILL)
    until_gone(detached)
    until(lambda: handle.state == "pending")


def test_programs_and_forks_have_a_scripts_signals_and_get_the_groups_sigterm(worker, ts):
    running = worker(own_group=True)
    assert ts.submit(call("jobs:interrupt_child")).result(timeout=PATIENCE) == -signal.SIGINT
    assert ts.submit(call("jobs:fork_and_exit")).result(timeout=PATIENCE) == [3, 0]
    handle = ts.submit(call("jobs:run_program"))
    reported(handle)
    os.killpg(running.pid, signal.SIGTERM)
    assert (handle.result(timeout=PATIENCE), running.wait()) == (-signal.SIGTERM, 0)


@linux_only
def test_a_worker_that_inherits_orphans_reaps_them(worker, ts):
    running = worker("--max-jobs", 1, launcher=(sys.executable, "-c", AS_REAPER))
    orphans = [ts.submit(call("jobs:orphan")).result(timeout=PATIENCE) for _ in range(2)]
    until(lambda: not any(map(psutil.pid_exists, orphans)))
    until(lambda: len(psutil.Process(running.pid).children()) == 2)  # a process and its guardian
