"""Today's clients against the released server."""

import pickle

import pytest

from linda_client import EvalError, InvalidRequest, Timeout, call, connect, current_job, expr, formal, result_of
from tests.rig.waiting import PATIENCE
from tests.rig.ways import WAYS, unwrapped

pytestmark = pytest.mark.filterwarnings("ignore::linda_client.LindaWarning")


def test_what_worked_still_does_and_what_is_new_asks_for_an_upgrade(serve_released):
    server = serve_released()
    for way in WAYS:
        with way.connect(server.url) as client:
            check_the_old(client.space(str(way)))
            check_the_new(client, client.space(str(way)))
    with WAYS[0].connect(server.url) as client:
        unconnected = pickle.loads(pickle.dumps(client.space().eval(expr("1"))))
        with unconnected._space._client:
            assert unconnected.result(PATIENCE) == (1,)


def check_the_old(ts):
    assert ts.eval("sum", expr("1 + 1"), backoff=0, priority=0, at_once=1).result(PATIENCE) == ("sum", 2)
    with ts.claim("sum", int, at_once=1):
        pass
    with pytest.raises(EvalError, match="zero") as failure:
        ts.eval(expr("1 / 0")).result(PATIENCE)
    assert "zero" in failure.value.traceback
    pickled = ts.eval(lambda: 1, attempts=2)
    with pytest.raises(Timeout):
        pickled.result(0)
    assert (pickled.cancel(), pickled.state) == (True, "cancelled")
    with pytest.raises(InvalidRequest, match="attempts"):
        ts.eval(expr("1"), attempts="many")


def check_the_new(client, ts):
    handle = ts.eval(call(abs, 1))
    for ask in (
        lambda: ts.submit(expr("1")),
        lambda: ts.eval(expr("1"), priority=1),
        lambda: ts.eval(call(abs, result_of(unwrapped(handle)))),
        lambda: ts.claim(formal("key"), by="key").__enter__(),
        lambda: next(ts.claims(formal("key"), by="key")),
        lambda: handle.cancel(stop=True),
        lambda: handle.progress,
        lambda: next(handle.updates()),
        lambda: next(client.as_completed([unwrapped(handle)])),
        lambda: ts.schedule("pulse", "beat", every=1),
        lambda: ts.unschedule("pulse"),
        handle.retry,
        ts.evals,
        ts.schedules,
    ):
        with pytest.raises(InvalidRequest, match=r"too old for .*: upgrade it"):
            ask()
    assert handle.state == "pending"


def test_todays_evaluators_work_for_it_and_grow(serve_released):
    with connect(serve_released().url) as client, client.space().evaluators(1, max_processes=2):
        ts = client.space()
        waiting = ts.eval(lambda: current_job().space.rd("made", int)[1])
        with pytest.raises(EvalError, match="ZeroDivisionError"):
            ts.eval(lambda: 1 / 0).result(PATIENCE)
        ts.eval("made", lambda: current_job().report("unheard") or current_job().attempt)
        assert waiting.result(PATIENCE) == (1,)
