"""`eval` with `expr`, handles, and evals that nobody can run."""

import os

import pytest

from linda_client import EvalError, InvalidGuard, InvalidValue, Timeout, call, expr
from tests.rig.waiting import PATIENCE, blocked

pytestmark = pytest.mark.filterwarnings("ignore::linda_client.LindaWarning")


def test_the_server_computes_expr(ts):
    taking = blocked(ts, ts.in_, "root", float, int, str)
    handle = ts.eval("root", expr("sqrt(16)"), expr("7 * 7"), "7 * 7")
    assert taking.result(PATIENCE) == handle.result(timeout=PATIENCE) == ("root", 4.0, 49, "7 * 7")
    assert handle.state == "done"


def test_an_eval_with_no_active_field_is_an_out(ts):
    assert ts.eval("plain", [1]).result(timeout=PATIENCE) == ts.inp(...) == ("plain", [1])


def test_any_client_finds_a_handle_even_after_the_tuple_is_taken(ts, other):
    handle = ts.eval("sum", expr("1 + 1"))
    ts.in_("sum", 2, timeout=PATIENCE)
    found = other.handle(handle.id)
    assert (found.id, found.state, found.result(timeout=0)) == (handle.id, "done", ("sum", 2))


def test_an_unknown_handle_raises(ts):
    with pytest.raises(EvalError):
        ts.handle("no-such-eval").result(timeout=1)


def test_an_expr_that_fails_lands_in_the_dead_space(client, ts, name):
    handle = ts.eval("ratio", expr("1 / 0"))
    with pytest.raises(EvalError, match="zero"):
        handle.result(timeout=PATIENCE)
    assert (handle.state, ts.count(..., state="any")) == ("failed", 0)
    assert "zero" in client.space(f"{name}.dead").rd("ratio", ..., timeout=0).meta.error


def test_an_expr_is_held_to_a_budget(ts):
    with pytest.raises(EvalError, match="budget"):
        ts.eval("huge", expr("9 ** 9 ** 9")).result(timeout=PATIENCE)


def test_an_eval_that_could_never_finish_is_refused(ts):
    for text in ("1 +", "unknown + 1", "__import__('os')"):
        with pytest.raises(InvalidGuard):
            ts.eval("bad", expr(text))
    with pytest.raises(InvalidValue):
        ts.eval(object(), expr("1"))
    assert ts.count(..., state="any") == 0


def test_an_unfinished_eval_matches_nothing(ts):
    handle = ts.eval("sum", expr("1 + 1"), call("math:sqrt", 4))
    with pytest.raises(Timeout):
        handle.result(timeout=0.01)
    assert (handle.state, ts.rdp(...)) == ("pending", None)


def test_the_server_neither_unpickles_nor_runs_a_function(ts, tmp_path):
    class Telltale:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "unpickled"),)

    handles = [ts.eval(call(id, Telltale())), ts.eval(call("os:mkdir", str(tmp_path / "run")))]
    ts.eval(expr("1")).result(timeout=PATIENCE)
    assert [handle.state for handle in handles] == ["pending"] * 2
    assert list(tmp_path.iterdir()) == []


def test_cancel_ends_the_wait_for_a_result(ts, other):
    handle = ts.eval("root", call("math:sqrt", 4))
    other.handle(handle.id).cancel()
    with pytest.raises(EvalError, match="cancel"):
        handle.result(timeout=PATIENCE)
    assert (handle.state, ts.count(..., state="any")) == ("cancelled", 0)


def test_cancel_leaves_a_finished_eval_alone(ts):
    handle = ts.eval("sum", expr("1 + 1"))
    handle.result(timeout=PATIENCE)
    handle.cancel()
    assert (handle.state, ts.rd_many(...)) == ("done", [("sum", 2)])


def test_an_eval_in_a_transaction_shares_its_fate(client, ts, name):
    with client.transaction() as tx:
        tx.space(name).eval("aborted", expr("1"))
        tx.abort()
    with client.transaction() as tx:
        tx.space(name).eval("committed", expr("2"))
        assert ts.rdp(...) is None
    assert ts.in_(..., timeout=PATIENCE) == ("committed", 2)
    assert ts.count(..., state="any") == 0


@pytest.mark.parametrize("active", [expr("1 + 1"), call("math:sqrt", 4)], ids=["expr", "call"])
def test_an_active_field_that_nothing_would_compute_is_refused(ts, active):
    for write, field in [(ts.out, active), (ts.publish, active), (ts.eval, [active])]:
        with pytest.raises(InvalidValue, match=r"field 1.*whole fields of an `eval`"):
            write("a", field)
    with pytest.raises(InvalidValue, match=r"\) cannot be an argument"):
        call(str, active)
    assert ts.count(...) == 0
