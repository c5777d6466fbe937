"""`submit`, the options of evals, and handles, as far as they can be seen with no evaluator."""

import pickle
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pytest

from linda_client import (
    EvalError,
    InvalidRequest,
    InvalidValue,
    LimitExceeded,
    Match,
    Timeout,
    call,
    connect,
    expr,
    result_of,
)
from tests.rig.servers import Server
from tests.rig.waiting import PATIENCE, blocked, until
from tests.rig.ways import unwrapped

pytestmark = pytest.mark.filterwarnings("ignore::linda_client.LindaWarning")

NEVER = call("math:sqrt", 4)  # nobody here runs it


@dataclass
class Point:
    x: int


@pytest.fixture(scope="module")
def small_server():
    with Server("--max-transaction-tuples", 5) as server:
        yield server


def states(ts):
    return [each["state"] for each in ts.evals()]


def test_submit_gives_the_value_and_leaves_no_tuple(ts, other):
    value, whole = ts.submit(expr("x", x=[1, (2, 3)])), ts.eval(expr("x", x=[1, (2, 3)]))
    for space in (ts, other):
        assert space.handle(value.id).result(PATIENCE) == value.result() == [1, (2, 3)]
        assert isinstance(found := space.handle(whole.id).result(PATIENCE), Match)
        assert found == ([1, (2, 3)],)
    assert ts.count(...) == 1
    assert ts.submit(expr("None")).result(0) is None


@pytest.mark.parametrize("fields", [(abs, -1), (7,), (Point,), (("a", NEVER),), (NEVER, NEVER)])
def test_submit_takes_one_active_field(sync_ts, fields):
    with pytest.raises(InvalidRequest, match=r"call\(function"):
        sync_ts.submit(*fields)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"attempts": 0}, "attempts must be 1 or more"),
        ({"attempts": "many"}, "attempts"),
        ({"backoff": -1}, "backoff must be a number of seconds"),
        ({"retry_on": OSError}, "needs attempts"),
        ({"retry_on": "OSError", "attempts": 2}, "retry_on takes an exception class"),
        ({"retry_on": (OSError, int), "attempts": 2}, "retry_on takes an exception class"),
        ({"time_limit": 0}, "time_limit must be more than 0"),
        ({"delay": datetime.now(UTC)}, "delay must be a number of seconds"),
        ({"priority": "high"}, "priority must be a finite number"),
        ({"priority": float("nan")}, "priority must be a finite number"),
        ({"limit_key": object()}, "limit_key="),
        ({"at_once": 2}, "limit_key"),
        ({"at_once": 0, "limit_key": 1}, "at_once must be an integer, 1 or more"),
        ({"once": True}, "cannot be its own key"),
        ({"keep_for": "a day"}, "keep_for must be a number of seconds"),
        ({"ttl": 1}, "keep_for"),
        ({"timeout": 1}, "submit has no option timeout=; it takes .*time_limit"),
        ({"width": 1}, r"keep_for\. Arguments go in call\("),
    ],
)
def test_a_bad_option_is_refused_when_it_is_given(sync, sync_ts, options, cause):
    with sync.transaction() as tx:
        for space in (sync_ts, tx.space(sync_ts.name)):
            space.submit(NEVER)
            with pytest.raises((InvalidRequest, InvalidValue), match=cause):
                space.submit(NEVER, **options)
    assert states(sync_ts) == ["pending"] * 2


def test_times_take_a_timedelta(ts):
    soon, long = timedelta(milliseconds=30), timedelta(hours=1)
    assert ts.submit(expr("1"), delay=long, backoff=long, time_limit=long).state == "pending"
    handle = ts.eval("brief", expr("1"), delay=soon, ttl=soon, keep_for=float("inf"))
    assert handle.result(timeout=long) == ("brief", 1)
    ts.wait_empty("brief", 1, timeout=PATIENCE)
    forgotten = ts.submit(expr("1"), keep_for=soon)
    until(lambda: len(ts.evals()) == 2)
    with pytest.raises(EvalError, match="no longer kept"):
        forgotten.result()


def test_once_gives_the_first_handle_until_that_is_cancelled(ts, other):
    first = ts.submit(NEVER, once=("resize", 17))
    assert other.submit(expr("2"), once=("resize", 17)).id == first.id
    first.cancel(stop=True)
    assert other.submit(expr("2"), once=("resize", 17)).result(PATIENCE) == 2


def test_an_error_says_what_ended_the_eval(ts):
    failed, cancelled = ts.submit(expr("1 / 0")), ts.submit(NEVER)
    cancelled.cancel()
    with pytest.raises(EvalError) as failure:
        failed.result(PATIENCE)
    error = pickle.loads(pickle.dumps(failure.value))
    assert "zero" in error.message
    assert error.type.startswith("linda.errors.")
    assert error.traceback
    assert str(error).endswith(error.traceback)
    with pytest.raises(EvalError, match="cancelled") as failure:
        cancelled.result()
    assert (failure.value.type, failure.value.traceback) == ("linda.errors.EvalError", "")
    assert failure.value.message == str(failure.value)


def test_only_a_failed_eval_is_retried(ts, client):
    failed, waiting = ts.submit(expr("1 / 0")), ts.submit(NEVER)
    (before,) = client.space(f"{ts.name}.dead").rd_many(...)
    assert (failed.retry(), waiting.retry()) == (True, False)
    (after,) = client.space(f"{ts.name}.dead").rd_many(...)
    assert after.meta.seq > before.meta.seq


def test_updates_begin_with_the_present_and_stop_at_the_end(ts, other):
    handle = ts.submit(NEVER)
    updates = handle.updates()
    assert (next(updates), handle.progress) == (("pending", None), None)
    rest = blocked(other, list, updates)
    other.handle(handle.id).cancel()
    assert rest.result(PATIENCE) == list(handle.updates()) == [("cancelled", None)]


def test_evals_are_listed_newest_first(ts):
    waiting, pickled, done = ts.submit(NEVER), ts.submit(lambda: 1), ts.submit(expr("1"))
    listed = ts.evals()
    assert [(each["id"], each["state"]) for each in listed] == [
        (done.id, "done"),
        (pickled.id, "pending"),
        (waiting.id, "pending"),
    ]
    assert listed[1]["function"].endswith("<lambda>")
    assert abs(listed[0]["ended"] - datetime.now(UTC)) < timedelta(minutes=5)
    assert listed[2].items() >= {"function": "math:sqrt", "progress": None, "error": None, "ended": None}.items()
    assert ts.evals("pending", limit=1) == [listed[1]]
    with pytest.raises(InvalidRequest, match="state"):
        ts.evals("queued")


def test_an_eval_fails_with_the_one_that_it_awaits(ts, dest):
    first = dest.submit(NEVER)
    awaited = result_of(unwrapped(first))
    later = [ts.submit(call("math:fsum", [awaited])), ts.submit(call(lambda x: x, {"in": awaited}))]
    with pytest.raises(Timeout):
        later[0].result(0)
    first.cancel()
    for handle in later:
        with pytest.raises(EvalError, match=first.id):
            handle.result(PATIENCE)


def test_result_of_takes_a_handle_and_goes_only_into_a_call(sync_ts):
    handle = sync_ts.submit(expr("1"))
    with pytest.raises(InvalidValue, match="needs the handle of an eval"):
        result_of(handle.id)
    for write in (sync_ts.out, sync_ts.eval, lambda value: sync_ts.submit(expr("x", x=value))):
        with pytest.raises(InvalidValue, match="only in the arguments of a `call`"):
            write(result_of(handle))


def test_handles_and_calls_survive_pickling(sync_ts):
    handle = sync_ts.submit(lambda: 1)
    copy, job = pickle.loads(pickle.dumps((handle, call(abs, result_of(handle)))))
    with copy._space._client:
        later = sync_ts.submit(job)
        assert copy.cancel()
    assert later.state == "failed"


def test_a_handle_is_of_a_server_and_not_of_an_address(sync, sync_ts, server, small_server):
    with connect(small_server.url) as stranger, connect(server.url.replace("127.0.0.1", "localhost")) as neighbour:
        foreign = stranger.space(sync_ts.name).submit(expr("1"))
        with pytest.raises(InvalidRequest, match="another server"):
            sync_ts.submit(call(abs, result_of(foreign)))
        with pytest.raises(InvalidRequest, match="another server"):
            sync.as_completed([foreign])
        with pytest.raises(EvalError, match="another server"):
            sync_ts.submit(call(abs, result_of(pickle.loads(pickle.dumps(foreign)))))
        assert sync_ts.evals() == []
        sync_ts.submit(call(abs, result_of(neighbour.space(sync_ts.name).submit(expr("1")))))


def test_a_transaction_starts_all_its_jobs_at_the_commit_or_none(client, ts):
    for end in ("abort", "commit"):
        with client.transaction() as tx:
            handles = [tx.space(ts.name).submit(call(abs, n), priority=n, limit_key=n) for n in range(100)]
            handles.append(tx.space(ts.name).submit(call(abs, result_of(unwrapped(handles[-1])))))
            assert ts.evals() == []
            getattr(tx, end)()
    assert [each["id"] for each in ts.evals(limit=1000)] == [handle.id for handle in reversed(handles)]


def test_a_transaction_does_not_commit_without_a_job_that_was_refused(way, name, small_server):
    with way.connect(small_server.url) as client:
        ts = client.space(name)
        ts.out("taken")
        with pytest.raises(LimitExceeded, match="transaction"), client.transaction() as tx:
            tx.space(ts.name).in_("taken")
            for n in range(10):
                tx.space(ts.name).submit(call(abs, n))
        assert (ts.evals(), ts.rd("taken", timeout=PATIENCE)) == ([], ("taken",))
