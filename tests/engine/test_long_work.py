"""Long work pauses for others, and nobody can tell: it is still atomic, in memory, in the store and in events."""

import gc
import weakref

import pytest
from cbor2 import CBORTag

from linda import effort
from linda.engine.ops.table import HANDLERS
from linda.errors import InvalidRequest
from linda.limits import UNLIMITED
from linda.space import steps
from linda.wire import cbor, protocol
from linda.wire.message import read_message
from tests.engine.bench import SPACE, Bench, query, tuples_of
from tests.engine.test_evals import end, run, submit, work

MANY = 600
ALL = query("('n', ?)")


@pytest.fixture(autouse=True)
def short_slices(monkeypatch):
    monkeypatch.setattr(steps, "SLICE", 50)
    monkeypatch.setattr(effort, "CHUNK", 10)


def numbers(count=MANY):
    return [["n", n] for n in range(count)]


def count(caller, space=SPACE):
    return caller.ask("count", space=space, query=ALL)


def is_paused(bench):
    return bool(bench.engine.state.steps.paused)


def begin_out(caller):
    return caller.send("out", space=SPACE, tuples=numbers())


def begin_drop(caller):
    caller.out(*numbers())
    return caller.send("drop", space=SPACE)


def begin_replace(caller):
    caller.out(*numbers())
    return caller.send("out", space=SPACE, tuples=[["n", 0]], replace=ALL)


def begin_collect(caller):
    caller.out(*numbers())
    return caller.send("collect", space=SPACE, query=ALL, dest="elsewhere")


def begin_commit(caller):
    caller.out(*numbers(), tx=(tx := caller.begin()))
    return caller.send("commit", tx=tx)


def begin_abort(caller):
    caller.out(*numbers())
    caller.take(ALL, limit=MANY, tx=(tx := caller.begin()))
    return caller.send("abort", tx=tx)


CHANGES = {  # with the tuples that are visible before and after
    begin_out: (0, MANY),
    begin_drop: (MANY, 0),
    begin_replace: (MANY, 1),
    begin_collect: (MANY, 0),
    begin_commit: (0, MANY),
    begin_abort: (0, MANY),
}


def run_until_changing(bench):
    while not any(step.held for step in bench.engine.state.steps.paused):
        assert is_paused(bench), "it ended without a pause in the middle"
        bench.step()


@pytest.mark.parametrize("begin", CHANGES)
def test_other_spaces_are_served_during_a_vast_change_and_its_own_sees_it_whole(bench, caller, begin):
    other, id = bench.caller(), begin(caller)
    run_until_changing(bench)
    behind = other.send("count", space=SPACE, query=ALL)
    aside = other.send("out", space="aside", tuples=[["n", 1]])
    assert (aside in other.replies, behind in other.replies, id in caller.replies) == (True, False, False)
    caller.result(id)
    assert other.result(behind) == CHANGES[begin][1]


@pytest.mark.parametrize("begin", CHANGES)
def test_a_crash_in_the_middle_of_a_vast_change_keeps_none_of_it(bench, caller, begin):
    other = bench.caller()
    begin(caller)
    run_until_changing(bench)
    other.send("out", space="aside", tuples=[["n", 1]])
    bench.restart()
    assert (count(other), count(other, "aside")) == (CHANGES[begin][0], 1)


def test_no_event_leaves_before_its_cause_is_committed(bench, caller):
    subscriber = bench.caller()
    subscriber.ask("subscribe", space=SPACE, id=1, query=ALL)
    id = begin_out(caller)
    while id not in caller.replies:
        assert not subscriber.entries
        bench.step()
    bench.finish()
    assert len(subscriber.entries) == MANY


def test_a_durable_subscriptions_events_are_in_the_commit_of_their_cause(bench, caller):
    caller.ask("subscribe", space=SPACE, id=1, query=ALL, durable="d")
    id = begin_out(caller)
    while id not in caller.replies:
        assert not [address for address in bench.store if address[1] == "row"]
        bench.step()
    assert len([address for address in bench.store if address[1] == "row"]) == 2 * MANY


@pytest.mark.parametrize("op", ["take", "subscribe"])
def test_guards_that_no_index_can_help_are_evaluated_in_slices(bench, caller, op):
    other = bench.caller()
    for n in range(1, 31):
        wanted = query("('job', ?tags)", "me in tags", me=n)
        other.send(op, space=SPACE, **({"queries": [wanted]} if op == "take" else {"query": wanted, "id": n}))
    caller.send("out", space=SPACE, tuples=[["job", [0]]] * 5)
    assert bench.finish() > 5


def test_requests_that_wait_for_a_long_one_keep_their_order_and_can_be_cancelled(bench, caller):
    other = bench.caller()
    begin_out(caller)
    run_until_changing(bench)
    first, cancelled, third = (other.wait("take", ALL) for _ in range(3))
    other.send("cancel", call=cancelled)
    bench.finish()
    assert [tuples_of(other.result(id)) for id in (first, third)] == [[("n", 0)], [("n", 2)]]
    assert count(other) == MANY - 2


def test_a_request_that_is_sent_again_while_it_runs_happens_once(bench, caller):
    args = {"space": SPACE, "tuples": numbers()}
    id = caller.send("out", **args)
    run_until_changing(bench)
    caller.disconnect()
    assert id in caller.connect()["outcomes"]
    assert caller.result(caller.repeat(id, "out", args)) == [MANY, MANY]
    assert count(caller) == MANY


def test_a_wait_does_not_time_out_beside_a_tuple_that_a_long_write_has_for_it(bench, caller):
    other = bench.caller()
    id = other.wait("take", query("('n', n)", n=MANY - 1), timeout=1)
    begin_out(caller)
    bench.now += 0.1
    run_until_changing(bench)
    bench.sleep(2)
    bench.finish()
    assert other.replies[id][0] == protocol.AGAIN


def test_a_frames_other_requests_do_not_wait_for_its_long_one(bench, caller):
    requests = [[50, "out", {"space": SPACE, "tuples": numbers()}], [51, "ping", {}]]
    bench.engine.receive(caller.connection, cbor.dumps([caller.connection.frames + 1, [], *requests]), bench.now)
    assert caller.result(51)
    assert 50 not in caller.replies


def test_many_timers_fire_a_slice_at_a_time(bench, caller):
    waits = [caller.send("eval_result", **start(caller, n), timeout=1) for n in range(50)]
    bench.now += 1.5
    assert bench.caller().ask("ping")
    assert not all(id in caller.replies for id in waits)
    bench.finish()
    assert all(id in caller.replies for id in waits)


def start(caller, n):
    caller.ask("eval", space=SPACE, id=str(n), tuple=["f", "?"], active=[[1, "math", "job"]])
    return {"space": SPACE, "id": str(n)}


@pytest.mark.parametrize("end", [{"until": query("('stop',)")}, {"until_empty": True}])
def test_a_tuple_that_leaves_wakes_one_idle_loop_of_claims_and_not_all(bench, caller, monkeypatch, end):
    caller.out(["job"], ["other"])
    caller.result(held := caller.wait("claim", query("('job',)")))
    workers = bench.caller()
    loops = [workers.wait("claim", query("('job',)"), **end) for _ in range(100)]
    runs, claim = [], HANDLERS["claim"]
    monkeypatch.setitem(HANDLERS, "claim", lambda *arguments: runs.append(1) or claim(*arguments))
    caller.take(query("('other',)"))
    bench.finish()
    assert len(runs) == 1
    caller.out(["stop"])
    caller.ask("commit", tx=held)
    assert [workers.result(id) for id in loops] == [False] * 100


def test_an_engine_that_is_closed_in_a_pause_is_freed():
    bench = Bench()
    begin_out(bench.caller())
    run_until_changing(bench)
    state = weakref.ref(bench.engine.state)
    bench.restart()
    gc.collect()
    assert state() is None


def test_an_engine_can_be_closed_at_any_point_of_a_long_frame():
    for slices in range(8):
        bench = Bench()
        bench.caller().send("out", space=SPACE, tuples=numbers(5000))
        for _ in range(slices):
            bench.step()
        bench.engine.close()
        assert not is_paused(bench)


def test_a_result_that_is_not_kept_reaches_all_who_wait_for_it_through_pauses(bench, caller):
    submit(caller, "e", keep_for=0)
    tx, _ = work(caller)
    waiting = [caller.send("eval_result", space=SPACE, id="e") for _ in range(20)]
    caller.ask("finish", tx=tx, value=7)
    assert [tuples_of(caller.result(id)) for id in waiting] == [[(7,)]] * 20


def test_a_step_that_pauses_takes_no_lock_that_another_has(bench):
    steps, changes = bench.engine.state.steps, []

    def change():
        steps.claim(SPACE)
        changes.append("first half")
        effort.spend(1000)
        steps.claim(SPACE)
        changes.append("second half")

    bench.engine.perform(change)
    bench.engine.perform(lambda: steps.between(1000, SPACE))
    bench.finish()
    assert changes == ["first half", "second half"]


def test_results_are_freed_in_slices():
    bench = Bench(max_memory=1_000_000)
    caller, other = bench.caller(), bench.caller()
    for n in range(60):
        submit(caller, str(n))
        run(caller, value=bytes(10_000))
        end(caller, str(n))
    bench.finish()
    bench.engine.perform(lambda: bench.engine.state.memory.require(900_000))
    assert is_paused(bench)
    assert other.send("count", space="aside", query=ALL) in other.replies
    bench.finish()
    assert bench.engine.state.memory.used <= 100_000


LONG = " or ".join(f"x == {n}" for n in range(900))
FIELDS = {"space": SPACE, "tuple": ["f()"] * 500}
COSTLY = {  # requests that each take milliseconds, and how many of them are too much for one step
    "guard": (3, "count", lambda n: {"space": SPACE, "query": query("(?x)", LONG)}),
    "short guard": (200, "count", lambda n: {"space": SPACE, "query": query("(?x)", f"x > {n}")}),
    "subscription": (200, "subscribe", lambda n: {"space": SPACE, "id": n, "query": query(f"({n},)")}),
    "spaces": (2, "spaces", lambda n: {}),
    "groups": (2, "list_groups", lambda n: {}),
    "explain": (2, "explain", lambda n: {"space": SPACE, "query": ALL}),
    "modules": (3, "work", lambda n: {"spaces": [*"abcdefgh"], "modules": [*map(str, range(900))]}),
    "jobs": (3, "eval", lambda n: FIELDS | {"id": str(n), "active": [[at, "m", None] for at in range(500)]}),
    "expression": (
        3,
        "eval",
        lambda n: FIELDS | {"id": str(n), "active": [[0, None, ["len([0] * 900_000)", {}]]]},
    ),
    "cron": (
        3,
        "schedule",
        lambda n: {"space": SPACE, "name": "n", "request": "out", "args": {}, "cron": "0 0 */31 * 1#2"},
    ),
}


@pytest.mark.parametrize("kind", COSTLY)
def test_costly_requests_in_one_frame_take_several_steps(bench, caller, monkeypatch, kind):
    monkeypatch.setattr(steps, "SLICE", 10_000)
    monkeypatch.setattr(effort, "CHUNK", 1000)
    many, op, args = COSTLY[kind]
    frame = [caller.connection.frames + 1, [], *([n, op, args(n)] for n in range(10, 10 + many))]
    bench.engine.receive(caller.connection, cbor.dumps(frame), bench.now)
    assert caller.connection.backlog


@pytest.mark.parametrize("wrap", [lambda items: items, lambda items: {"k": CBORTag(99, items)}])
@pytest.mark.parametrize("name", ["space", "ttl"])
def test_only_the_start_of_a_bad_argument_is_printed(name, wrap):
    class Unprintable:
        def __repr__(self):
            raise AssertionError("it was printed")

    with pytest.raises(InvalidRequest, match="0, 1, 2"):
        read_message("out", {name: wrap([*range(1000), Unprintable()])}, UNLIMITED)
