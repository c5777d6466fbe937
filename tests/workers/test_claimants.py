"""Processes that claim jobs, and are killed, frozen, interrupted or just slow."""

import signal

import pytest

from tests.rig.programs import unix_only
from tests.rig.waiting import PATIENCE, background, blocked, stays_waiting, until

CLAIMANT = """
    import ctypes, sys, time
    from linda_client import LeaseLost, connect

    url, name, transport, lease, grace = sys.argv[1:]
    with connect(url, name="claimant", grace=float(grace), transport=transport) as client:
        try:
            with client.space(name).claim("job", lease=float(lease) or None) as claim:
                print("attempt", claim.attempt, flush=True)
                exec(compile(input(), "work", "exec"))  # with plain text, Python would die of a Ctrl-C that is caught
                claim.space(name).out("done", claim.attempt)
            print("committed")
        except (LeaseLost, KeyboardInterrupt) as error:
            print(type(error).__name__)
"""

each_transport = pytest.mark.parametrize("transport", ["websocket", "http"])


@pytest.fixture
def claimant(script, server, ts, name):
    """Start a process that claims the one job, and then does the work that it is told."""
    ts.out("job")
    return lambda transport="websocket", lease=0, grace=0.1: script(CLAIMANT, server.url, name, transport, lease, grace)


def finish(process, work="pass"):
    process.tell(work)
    return process.output()


@pytest.mark.parametrize(("transport", "lease"), [("websocket", 0), ("http", 0.4)])
def test_a_killed_holders_job_returns_though_a_namesake_starts_at_once(claimant, ts, transport, lease):
    first = claimant(transport, lease)
    assert first.line() == "attempt 1"
    first.kill()
    assert finish(claimant(transport)) == ["attempt 2", "committed"]
    assert ts.rd_many(..., state="any") == [("done", 2)]


def test_a_job_that_kills_its_last_holder_is_buried_with_the_cause(script, server, ts, dead, name):
    ts.out("job")
    source = """
        import os, sys
        from linda_client import connect

        with connect(sys.argv[1], name="unlucky", grace=0).space(sys.argv[2]).claim("job", attempts=1):
            os._exit(1)
    """
    script(source, server.url, name)
    assert "'unlucky' died" in dead.rd("job", timeout=PATIENCE).meta.error


def test_a_job_that_sleeps_for_ten_leases_runs_once(claimant, ts):
    ts.out("job")
    sleepers = [claimant(transport, lease=0.3) for transport in ("websocket", "http")]
    for sleeper in sleepers:
        sleeper.tell("time.sleep(3)")
    assert [sleeper.output() for sleeper in sleepers] == [["attempt 1", "committed"]] * 2
    assert ts.rd_many(..., state="any") == [("done", 1)] * 2


@unix_only
def test_a_job_that_holds_the_gil_for_ten_graces_runs_once(claimant, ts):
    assert finish(claimant(grace=0.1), "ctypes.PyDLL(None).sleep(1)") == ["attempt 1", "committed"]
    assert ts.rd_many(..., state="any") == [("done", 1)]


@unix_only
@pytest.mark.parametrize(("transport", "work"), [("websocket", "pass"), ("http", "claim.check(); print('unnoticed')")])
def test_a_holder_frozen_past_its_lease_changes_nothing(claimant, ts, name, transport, work):
    frozen = claimant(transport, lease=0.3)
    assert frozen.line() == "attempt 1"
    frozen.signal(signal.SIGSTOP)
    with ts.claim("job", timeout=PATIENCE) as claim:
        claim.space(name).out("done", claim.attempt)
    frozen.signal(signal.SIGCONT)
    assert finish(frozen, work) == ["LeaseLost"]
    assert ts.rd_many(..., state="any") == [("done", 2)]


@unix_only
def test_a_loop_logs_a_lost_lease_and_goes_on(script, server, ts, name):
    source = """
        import sys
        from linda_client import connect

        for claim in connect(sys.argv[1]).space(sys.argv[2]).claims("job", lease=0.3, until_empty=True):
            with claim:
                print(claim.attempt, flush=True)
                input()
    """
    ts.out("job")
    frozen = script(source, server.url, name)
    assert frozen.line() == "1"
    frozen.signal(signal.SIGSTOP)
    ts.rd("job", timeout=PATIENCE)
    frozen.signal(signal.SIGCONT)
    frozen.tell("\n")
    assert frozen.output() == ["2"]
    assert "came too late" in frozen.stderr


@unix_only
@each_transport
def test_ctrl_c_costs_no_attempt(claimant, ts, transport):
    interrupted = claimant(transport, grace=60)
    interrupted.line()
    interrupted.tell("print('working', flush=True); time.sleep(60)")
    interrupted.line()
    interrupted.signal(signal.SIGINT)
    assert interrupted.output() == ["KeyboardInterrupt"]
    with ts.claim("job", timeout=0) as claim:
        assert claim.attempt == 1


def test_a_job_stays_held_through_the_grace_of_its_dead_holder(claimant, ts):
    holder = claimant(grace=60)
    holder.line()
    holder.kill()
    assert ts.in_many("job", timeout=0.2) == []
    assert ts.count("job", state="held") == 1


def test_emptiness_waits_for_the_jobs_that_the_last_job_writes(claimant, ts):
    last = claimant()
    last.line()
    emptied = blocked(ts, ts.wait_empty, "job", ...)
    last.tell("input(); claim.space(name).out_many(('job', n) for n in range(5))")

    def drain():
        for claim in ts.claims("job", ..., until_empty=True):
            with claim:
                assert not emptied.done()
                done.append(claim.match[1])

    done = []
    drained = background(drain)
    until(lambda: ts.stats()["waiters"] == 2)
    assert stays_waiting(drained)
    assert finish(last) == ["committed"]
    drained.result(PATIENCE)
    emptied.result(PATIENCE)
    assert done == [0, 1, 2, 3, 4]
