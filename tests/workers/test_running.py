"""What `linda-worker` runs, in what order, and what it refuses."""

import re
import signal

import pytest

from linda_client import EvalError, call, connect
from tests.rig.programs import unix_only
from tests.rig.waiting import PATIENCE, until
from tests.workers.jobs import Box

pytestmark = pytest.mark.filterwarnings("ignore::linda_client.LindaWarning")


def result(ts, *active):
    return ts.eval(*active).result(timeout=PATIENCE)


@pytest.mark.parametrize("transport", ["websocket", "http"])
def test_it_runs_plain_and_async_functions_of_each_allowed_module(worker, ts, transport):
    worker("--transport", transport, allow=["jobs", "math"])
    active = call("jobs:square", 7), call("jobs:square_later", n=8), call("jobs:area", Box(2, 3)), call("math:sqrt", 9)
    assert result(ts, *active) == (49, 64, 6, 3)


def test_each_job_gets_one_line_of_the_log(worker, ts, name):
    good, bad = ts.eval(call("jobs:square", 2)), ts.eval(call("jobs:complain", "\x1b[2Jfirst\nsecond"))
    running = worker()
    until(lambda: bad.id in running.stderr)
    _, first, second = running.stderr.splitlines()
    assert re.search(rf" {name} '{good.id}' 'jobs:square' [\d.]+ s done$", first)
    assert second.endswith(r"failed: 'ValueError: \x1b[2Jfirst'")


def test_a_job_that_raises_and_one_that_kills_its_process_harm_no_other(worker, ts, dead):
    raiser, killer = ts.eval("raiser", call("jobs:complain", "bad luck")), ts.eval("killer", call("jobs:crash"))
    good = [ts.eval("square", call("jobs:square", n)) for n in range(20)]
    running = worker("--grace", 0, processes=2)
    for handle, label, cause in [(raiser, "raiser", "ValueError: bad luck"), (killer, "killer", "died.*attempt 5")]:
        with pytest.raises(EvalError, match=cause):
            handle.result(timeout=PATIENCE)
        assert re.search(cause, dead.inp(label, ...).meta.error)
    assert [handle.result(timeout=PATIENCE)[1] for handle in good] == [n * n for n in range(20)]
    assert (ts.count(...), dead.count(...)) == (20, 0)
    assert result(ts, call("jobs:square", 3)) == (9,)
    assert "ended with status 9" in running.stderr


def test_a_long_queue_starves_no_other_space(worker, client, ts, name):
    with client.transaction() as tx:
        for n in range(1000):
            tx.space(name).eval(call("jobs:square", n))
    single = client.space(f"{name}-short").eval(call("jobs:square", 1))
    running = worker("--space", f"{name}-short")
    until(lambda: single.id in running.stderr)
    assert single.id in "".join(running.stderr.splitlines()[1:3])
    ts.drop()


def test_four_workers_take_one_long_job_each(worker, ts, board):
    handles = [ts.eval(call("jobs:wait_for_go", board.name, n)) for n in range(4)]
    workers = [worker() for _ in range(4)]
    until(lambda: board.count("started", ...) == 4)
    assert len({parent for *_, parent in board.rd_many("started", ...)}) == len(workers)
    board.out("go")
    assert [handle.result(timeout=PATIENCE) for handle in handles] == [(0,), (1,), (2,), (3,)]


def test_it_runs_as_many_jobs_at_a_time_as_it_has_processes(worker, ts, board):
    handles = [ts.eval(call("jobs:wait_for_go", board.name, n)) for n in range(4)]
    worker(processes=3)
    until(lambda: board.count("started", ...) == 3)
    assert sorted(handle.state for handle in handles) == ["pending", "running", "running", "running"]
    board.out("go")
    assert [handle.result(timeout=PATIENCE) for handle in handles] == [(0,), (1,), (2,), (3,)]
    assert len({pid for _, _, pid, _ in board.rd_many("started", ...)}) == 3


def test_what_an_allowed_module_merely_imports_does_not_run(worker, ts, tmp_path):
    worker()
    trace = tmp_path / "trace"
    for target in ("os.mkdir", "mkdir", "Path", "Box.__init__", "square.__globals__.clear"):
        with pytest.raises(EvalError, match=f"jobs:{target} is not allowed"):
            result(ts, call(f"jobs:{target}", str(trace)))
    with pytest.raises(EvalError, match="has no attribute 'missing'"):
        result(ts, call("jobs:missing"))
    assert not trace.exists()


def test_other_modules_other_spaces_and_pickles_wait_for_a_worker_that_allows_them(worker, client, ts, name):
    foreign, pickled = ts.eval(call("math:isqrt", 9)), ts.eval(lambda: 4)
    elsewhere = client.space(f"{name}-other").eval(call("jobs:square", 1))
    worker()
    result(ts, call("jobs:square", 2))
    assert [handle.state for handle in (foreign, pickled, elsewhere)] == ["pending"] * 3
    worker("--allow-pickle", allow=[])
    assert pickled.result(timeout=PATIENCE) == (4,)
    assert foreign.state == "pending"


@unix_only
def test_a_job_has_no_input_and_can_terminate_its_own_children(worker, ts):
    worker()
    assert result(ts, call("jobs:read_input")) == (("", "''"),)
    assert result(ts, call("jobs:terminate_children")) == ((-signal.SIGTERM, -signal.SIGTERM),)


def test_it_goes_on_after_a_restart_of_the_server(worker, serve, name, tmp_path):
    server = serve(store=tmp_path / "linda.db")
    worker("--url", server.url)
    with connect(server.url) as client:
        assert result(client.space(name), call("jobs:square", 2)) == (4,)
        server.kill()
        server.start()
        assert result(client.space(name), call("jobs:square", 3)) == (9,)
