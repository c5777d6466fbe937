"""Functions that run in other processes. Starting those is slow, so most tests of one way share a pair."""

import os
import sys
import uuid

import cloudpickle
import pytest

from linda_client import EvalError, Timeout, call, connect, embedded, expr
from tests.rig.programs import unix_only
from tests.rig.waiting import PATIENCE, until
from tests.rig.ways import WAYS

pytestmark = pytest.mark.filterwarnings("ignore::linda_client.LindaWarning")

# An evaluator could not import this module under the name that pytest gives it.
cloudpickle.register_pickle_by_value(sys.modules[__name__])


@pytest.fixture(scope="module", params=WAYS, ids=str)
def staffed(request, server):
    """A client, and the name of a space for which it runs two evaluators."""
    name = f"staffed-{uuid.uuid4().hex[:12]}"
    with request.param.connect(server.url) as client, client.space(name).evaluators(2):
        yield client, name


@pytest.fixture
def ts(staffed):
    client, name = staffed
    yield client.space(name)
    client.space(name).in_many(...)


@pytest.fixture
def dead(staffed):
    client, name = staffed
    return client.space(f"{name}.dead")


@pytest.fixture
def board(server, name):
    """A space that tests pass to their functions, to watch and to steer them."""
    with connect(server.url) as client:
        yield client.space(name)


def square(n):
    return n * n


def meet(board, me, you):
    board.out(me)
    return board.rd(you, timeout=PATIENCE)[0]


def fail_at_first(board, failures):
    board.out("ran")
    if board.count("ran") <= failures:
        raise RuntimeError("not this time")
    return "at last"


def die_at_first(board):
    if board.out("died", once=True):
        os._exit(1)
    return "survived"


def test_every_kind_of_active_field(ts):
    offset = 10
    handle = ts.eval(
        "all",
        call(square, 7),
        call("math:sqrt", 16),
        call(int, "ff", base=16),
        lambda: (offset + 1, {b"k"}),
        expr("1 + 1"),
    )
    finished = ("all", 49, 4.0, 255, (11, {b"k"}), 2)
    assert handle.result(timeout=PATIENCE) == ts.inp(...) == finished


def test_functions_run_in_other_processes(ts):
    assert ts.eval(os.getpid).result(timeout=PATIENCE) != (os.getpid(),)


def test_many_evals_each_give_one_tuple(ts):
    for n in range(20):
        ts.eval("square", n, call(square, n))
    assert sorted(ts.in_("square", int, int, timeout=PATIENCE) for _ in range(20)) == [
        ("square", n, n * n) for n in range(20)
    ]
    assert ts.count(..., state="any") == 0


def test_active_fields_run_side_by_side(ts, board):
    handle = ts.eval(call(meet, board, "a", "b"), call(meet, board, "b", "a"))
    assert handle.result(timeout=PATIENCE) == ("b", "a")


def test_the_tuple_matches_nothing_until_every_field_is_done(ts, board):
    handle = ts.eval("slow", call(square, 2), call(meet, board, "started", "go"))
    board.rd("started", timeout=PATIENCE)
    assert (handle.state, ts.rdp(...)) == ("running", None)
    board.out("go")
    assert ts.in_(..., timeout=PATIENCE) == ("slow", 4, "go")
    assert handle.state == "done"


def test_a_function_that_raises_runs_once_and_its_traceback_comes_back(ts, dead, board):
    handle = ts.eval("doomed", call(fail_at_first, board, 1))
    with pytest.raises(EvalError, match=r"(?s)Traceback.*in fail_at_first.*RuntimeError: not this time"):
        handle.result(timeout=PATIENCE)
    assert (handle.state, board.count("ran"), ts.count(..., state="any")) == ("failed", 1, 0)
    assert "not this time" in dead.in_("doomed", ..., timeout=0).meta.error


def test_attempts_allow_a_function_to_raise(ts, board):
    handle = ts.eval(call(fail_at_first, board, 2), attempts=3)
    assert handle.result(timeout=PATIENCE) == ("at last",)
    board.in_many("ran")
    with pytest.raises(EvalError):
        ts.eval(call(fail_at_first, board, 2), attempts=2).result(timeout=PATIENCE)
    assert board.count("ran") == 2


def test_an_odd_ending_fails_the_eval_and_spares_the_evaluator(ts):
    endings = {"object": lambda: object(), "SystemExit": call(sys.exit, 3), "no_such_module": call("no_such_module:f")}
    for cause, active in endings.items():
        with pytest.raises(EvalError, match=cause):
            ts.eval(active).result(timeout=PATIENCE)
    assert ts.eval(call(square, 3)).result(timeout=PATIENCE) == (9,)


def test_the_result_of_a_cancelled_eval_is_discarded(ts, board):
    handle = ts.eval("cancelled", call(meet, board, "started", "go"))
    board.rd("started", timeout=PATIENCE)
    handle.cancel()
    board.out("go")
    # This needs both evaluators, so the cancelled function has returned when it is done.
    ts.eval("after", call(meet, board, "a", "b"), call(meet, board, "b", "a")).result(timeout=PATIENCE)
    assert (handle.state, ts.rd_many(...)) == ("cancelled", [("after", "b", "a")])


def test_evaluators_run_nobody_elses_pickles(server, staffed, ts):
    with connect(server.url) as stranger:
        foreign = stranger.space(staffed[1]).eval("foreign", lambda: 1)
        ts.eval("own", lambda: 2).result(timeout=PATIENCE)
        with pytest.raises(Timeout):
            foreign.result(timeout=0.05)
        assert foreign.state == "pending"
        foreign.cancel()


def test_a_field_whose_evaluator_dies_runs_again(board):
    with board.evaluators(1):
        assert board.eval(call(die_at_first, board)).result(timeout=PATIENCE) == ("survived",)


@unix_only
def test_an_eval_waits_for_evaluators_and_they_end_with_their_block(board):
    handle = board.eval(os.getpid)
    with board.evaluators(1):
        (pid,) = handle.result(timeout=PATIENCE)
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_evaluators_end_when_their_parent_is_killed(server, name, board, script):
    source = """
        import sys
        from linda_client import call, connect

        url, name = sys.argv[1:]
        with connect(url, grace=0.1) as client, client.space(name).evaluators(1):
            ts = client.space(name)
            ts.eval(lambda: ts.rd("never"))
            input()
    """
    parent = script(source, server.url, name)
    until(lambda: board.stats()["waiters"])
    parent.kill()
    until(lambda: not board.stats()["waiters"])


def test_embedded_starts_evaluators_on_demand_in_a_script_with_no_main_guard(script):
    source = """
        from linda_client import call, embedded

        def square(n):
            return n * n

        print("top level")
        with embedded() as client:
            print(*client.space("a").eval(call(square, 7)).result(timeout=20))
            print(*client.space("b").eval(lambda: square(8)).result(timeout=20))
    """
    unguarded = script(source)
    assert unguarded.output() == ["top level", "49", "64"]
    assert unguarded.stderr == ""


def test_embedded_is_a_real_server_that_others_can_join():
    with embedded() as first, embedded(store="memory") as second:
        for way in WAYS:
            with way.connect(first.url) as guest:
                guest.space().out(str(way))
        assert first.space().rd_many(str) == [(str(way),) for way in WAYS]
        assert second.space().count(...) == 0
