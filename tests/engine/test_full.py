"""Work goes on at the limit on memory, and a refusal there is no job's fault."""

import pytest

from linda.errors import SpaceFull
from tests.engine.bench import SPACE, Bench, query, tuples_of

LIMIT = 200_000
JOB = query("('job', ?, ?)")


@pytest.fixture
def bench():
    return Bench(max_memory=LIMIT)


def fill(caller, payload="x" * 2000):
    for n in range(LIMIT):
        try:
            caller.out(("job", n, payload))
        except SpaceFull:
            return n
    raise AssertionError("the server never filled")


def refusal(caller, size, **options):
    with pytest.raises(SpaceFull) as refused:
        caller.out(("x" * size,), **options)
    return f"Traceback (most recent call last): ...\nSpaceFull: {refused.value}"


@pytest.mark.parametrize("payload", ["x" * 2000, ""])
def test_workers_drain_it_though_a_producer_takes_all_the_room_that_it_can(bench, caller, payload):
    worker = bench.caller()
    for _ in range(min(fill(caller, payload), 100)):
        ((_, n, _),) = tuples_of(worker.result(tx := worker.wait("claim", JOB)))
        worker.ask("out", space="results", tuples=[("done", n, "a little")], tx=tx)
        worker.ask("commit", tx=tx)
        fill(caller, payload)


def test_a_write_may_replace_as_much_as_it_adds(caller):
    fill(caller)
    assert caller.out(("job", 0, "y" * 2000), replace=query("('job', 0, ?)")) == [1, 1]


def test_a_transaction_gets_no_more_than_the_reserve(caller):
    fill(caller)
    caller.result(tx := caller.wait("claim", JOB))
    refusal(caller, LIMIT // 10, tx=tx)


@pytest.mark.parametrize(("size", "dead"), [(LIMIT // 2, 0), (2 * LIMIT, 1)])
def test_a_refusal_costs_a_claim_no_attempt_unless_no_room_could_ever_be_enough(bench, caller, size, dead):
    jobs = fill(caller)
    caller.result(tx := caller.wait("claim", JOB, attempts=1))
    caller.ask("abort", tx=tx, error=refusal(caller, size, tx=tx))
    assert caller.ask("count", space=SPACE, query=JOB) == jobs - 1
    bench.sleep(2)
    assert caller.ask("count", space=SPACE, query=JOB) == jobs - dead
    assert caller.ask("count", space=f"{SPACE}.dead", query=JOB) == dead


def test_a_refusal_costs_an_eval_no_attempt(bench, caller):
    caller.ask("eval", space=SPACE, id="e", tuple=["?"], active=[[0, "math", "job"]])
    fill(caller)
    for _ in range(7):
        caller.result(tx := caller.send("work", spaces=[SPACE], modules=["math"]))
        caller.ask("finish", tx=tx, error=refusal(caller, 5000))
        bench.sleep(2)
    assert caller.ask("eval_state", space=SPACE, id="e") == "pending"


def test_a_refusal_costs_a_durable_event_no_attempt(bench, caller):
    caller.ask("subscribe", space=SPACE, id=1, query=query("('event',)"), durable="d")
    caller.ask("publish", space=SPACE, tuples=[("event",)])
    fill(caller)
    for delivered in range(1, 8):
        ((_, _, [[_, extra]]),) = caller.entries[delivered - 1 :]
        epoch = bench.engine.state.subscribers.streams[caller.connection.session].epoch
        caller.ask("consumed", epoch=epoch, received=delivered, counts=[[1, delivered]])
        caller.ask("redeliver", id=1, token=extra["token"], error=refusal(caller, 5000))
        bench.sleep(2)
    assert caller.ask("count", space=f"{SPACE}.dead", query=query("(...)")) == 0


def test_a_job_whose_writes_together_can_never_fit_loses_its_attempt(caller):
    caller.out(("job", 0, ""))
    caller.result(tx := caller.wait("claim", JOB, attempts=1))
    for _ in range(9):
        caller.out(("x" * (LIMIT // 10),), tx=tx)
    caller.ask("abort", tx=tx, error=refusal(caller, LIMIT // 5, tx=tx))
    assert caller.ask("count", space=f"{SPACE}.dead", query=JOB) == 1
