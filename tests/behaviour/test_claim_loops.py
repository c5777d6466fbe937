import pytest

from linda_client import InvalidRequest, Timeout, formal, template
from tests.rig.waiting import PATIENCE, background, blocked, stays_waiting, until


def drain(ts, **options):
    """Do jobs until the loop ends, and give their numbers. Job 0 always fails."""
    done = []
    for claim in ts.claims("job", formal("n", int), **options):
        with claim:
            if claim.match.n == 0:
                raise ValueError("job 0")
            done.append(claim.match.n)
    return done


def add_jobs(ts, numbers):
    ts.out_many([("job", n) for n in numbers])


def test_a_loop_logs_an_exception_and_goes_on(client, ts, name, caplog):
    add_jobs(ts, [1, 0, 2])
    assert drain(ts, until_empty=True, attempts=2) == [1, 2]
    assert [record.exc_info[0] for record in caplog.records] == [ValueError] * 2
    assert client.space(f"{name}.dead").rd_many(...) == [("job", 0)]


def test_a_loop_can_raise_instead(ts):
    add_jobs(ts, [0, 1])
    with pytest.raises(ValueError, match="job 0"):
        drain(ts, until_empty=True, on_error="raise")
    assert ts.count("job", int) == 2
    with pytest.raises(InvalidRequest, match="on_error"):
        drain(ts, on_error="ignore")


def test_a_loop_does_not_swallow_an_exit(ts):
    add_jobs(ts, [1])
    with pytest.raises(SystemExit):
        for claim in ts.claims("job", int, attempts=1, until_empty=True):
            with claim:
                raise SystemExit
    assert ts.count("job", int) == 1


def test_a_loop_takes_nothing_ahead_of_need(ts, other):
    add_jobs(ts, [1, 2, 3])
    loop = ts.claims("job", int)
    assert other.count("job", int) == 3
    with next(loop):
        assert other.count("job", int) == 2
    assert other.count("job", int) == 2


def test_a_claim_that_is_never_entered_is_released(ts):
    add_jobs(ts, [1])
    loop = ts.claims("job", int, attempts=1, timeout=PATIENCE)
    assert [next(loop).attempt for _ in range(3)] == [1, 1, 1]
    del loop
    until(lambda: ts.inp("job", 1))


def test_a_loop_with_a_timeout_raises_when_no_job_comes(ts):
    with pytest.raises(Timeout):
        drain(ts, timeout=0.01)


def test_until_empty_waits_for_delayed_jobs(ts):
    assert drain(ts, until_empty=True) == []
    ts.out("job", 1, delay=0.05)
    assert drain(ts, until_empty=True) == [1]


@pytest.mark.parametrize(("ending", "done"), [("commit", []), ("release", [1])])
def test_until_empty_waits_for_a_job_that_another_holds(ts, other, ending, done):
    add_jobs(ts, [1])
    with other.claim("job", int) as claim:
        loop = blocked(other, drain, ts, until_empty=True)
        getattr(claim, ending)()
    assert loop.result(PATIENCE) == done


def test_until_empty_sets_aside_what_its_caller_holds(ts):
    add_jobs(ts, [1, 2])
    with ts.hold("job", 1):
        assert drain(ts, until_empty=True, timeout=PATIENCE) == [2]


def test_until_needs_its_tuple_and_an_empty_space(ts, other):
    loop = blocked(other, drain, ts, until=("closed",))
    add_jobs(other, [1])
    other.wait_empty("job", int)
    assert stays_waiting(loop)
    other.out("closed")
    assert loop.result(PATIENCE) == [1]
    add_jobs(other, [2, 3])
    assert (drain(ts, until=("closed",)), ts.rd_many(...)) == ([2, 3], [("closed",)])


def test_loops_share_the_jobs_and_do_each_once(connect, ts, name):
    loops = [background(drain, connect().space(name), until=("closed",)) for _ in range(3)]
    add_jobs(ts, range(1, 31))
    ts.out("closed")
    assert sorted(n for loop in loops for n in loop.result(PATIENCE)) == list(range(1, 31))


def test_a_loops_guard_may_use_the_fields_of_an_advertised_class(ts):
    ts.advertise("Seen(badge:int, sensor:int)")
    ts.out_many([("Seen", 1, 0), ("Seen", 2, 0)])
    for claim in ts.claims(template("Seen(...)"), where="badge > 1", until_empty=True):
        with claim:
            assert claim.match.badge == 2
    assert ts.rd_many(...) == [("Seen", 1, 0)]
