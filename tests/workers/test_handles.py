"""Handles and schedules where processes matter: with evaluators, through restarts, and under tokens."""

import os
import sys
from dataclasses import dataclass
from functools import partial

import cloudpickle
import pytest

from linda_client import (
    EvalError,
    InvalidRequest,
    Record,
    Unauthorized,
    call,
    connect,
    current_job,
    expr,
    formal,
    result_of,
)
from tests.rig.tokens import linda_token
from tests.rig.waiting import PATIENCE, background, until
from tests.rig.ways import WAYS, unwrapped
from tests.workers.jobs import Box

pytestmark = pytest.mark.filterwarnings("ignore::linda_client.LindaWarning")

cloudpickle.register_pickle_by_value(sys.modules[__name__])


@dataclass
class Shelf:
    boxes: list[Box]


@pytest.fixture(scope="module", params=WAYS, ids=str)
def staffed(request, server):
    """A client that has an evaluator."""
    with request.param.connect(server.url) as client, client.space().evaluators(1):
        yield client


@pytest.fixture
def ts(staffed, name):
    return staffed.space(name)


def stack(*boxes) -> "dict[str, Shelf]":
    return {"top": Shelf([*boxes])}


def fail_until_mended():
    if not current_job().space.rdp("mended"):
        raise ConnectionResetError(f"attempt {current_job().attempt}")
    return 2


def report_when_told():
    job = current_job()
    while step := job.space.in_("step", object)[1]:
        job.report(step)


def test_a_result_is_rebuilt_by_the_return_annotation_of_a_function_that_is_at_hand(ts):
    expected = {"top": Shelf([Box(1, 2)])}
    handle = ts.submit(call(partial(stack, Box(1, 2))))
    assert handle.result(PATIENCE) == ts.handle(handle.id).result() == expected
    named = ts.submit(call("tests.workers.jobs:Box", 1, 2))
    assert ts.handle(named.id).result(PATIENCE) == Box(1, 2)
    assert ts.submit(lambda: Box(1, 2)).result(PATIENCE) == Record("Box", {"width": 1, "height": 2})


def test_results_reach_any_place_in_the_arguments_by_name_or_pickled(ts, staffed, name):
    box = result_of(unwrapped(staffed.space(f"{name}-other").submit(call(Box, 2, 3))))
    side, pair = (result_of(unwrapped(each)) for each in (ts.submit(expr("4")), ts.eval("pair", expr("(1, 2)"))))
    assert ts.submit(call("tests.workers.jobs:area", box=Box(side, side))).result(PATIENCE) == 16
    assert ts.submit(call("tests.workers.jobs:area", box)).result(PATIENCE) == 6
    places, expected = [{side: (pair, {side})}, box], "[{4: (('pair', (1, 2)), {4})}, Box(width=2, height=3)]"
    both = ts.eval(call(repr, places), call(lambda value: repr(value), places))
    assert both.result(PATIENCE) == (expected, expected)


def test_a_retry_mends_a_whole_graph(ts, staffed):
    first = ts.submit(fail_until_mended, attempts=3, retry_on=ConnectionError)
    second = ts.submit(call(pow, result_of(unwrapped(first)), 3))
    assert len(list(staffed.as_completed([unwrapped(first), unwrapped(second)], PATIENCE))) == 2
    with pytest.raises(EvalError) as failure:
        first.result()
    assert (failure.value.type, failure.value.message) == ("ConnectionResetError", "attempt 3")
    assert "in fail_until_mended" in failure.value.traceback
    ts.out("mended")
    assert first.retry()
    assert (second.result(PATIENCE), staffed.space(f"{ts.name}.dead").count(...)) == (8, 0)


def test_an_exception_that_is_not_to_be_retried_ends_the_eval(ts):
    with pytest.raises(EvalError, match="attempt 1"):
        ts.submit(fail_until_mended, attempts=3, retry_on=(KeyError, EvalError)).result(PATIENCE)


def test_updates_follow_a_jobs_reports(ts):
    handle = ts.submit(report_when_told)
    until(lambda: handle.state == "running")
    updates = handle.updates()
    assert next(updates) == ("running", None)
    for step in (1, {"at": (2, 3)}):
        ts.out("step", step)
        assert next(updates) == ("running", step)
        assert handle.progress == ts.evals()[0]["progress"] == step
    ts.out("step", None)
    assert [state for state, _ in updates] == ["done"]


def test_a_schedule_runs_on_the_evaluators_of_the_client_that_gave_it(ts):
    ts.schedule("roots", "root", call("math:sqrt", 4), every=0.05)
    assert ts.in_("root", float, timeout=PATIENCE) == ("root", 2.0)
    ts.unschedule("roots")


def test_the_options_of_evaluators_reach_the_pool(client, name):
    ready = []
    with client.space(name).evaluators(1, threads=True, setup=lambda: ready.append(True)):
        assert client.space(name).submit(call("os:getpid")).result(PATIENCE) == os.getpid()
    assert ready == [True]
    for option in ("max_processes", "max_jobs", "concurrency", "setup", "around"):
        with pytest.raises(InvalidRequest, match=option):
            client.space(name).evaluators(**{option: -1})


def test_handles_are_followed_through_a_restart(serve, path):
    server = serve(store=path)
    with connect(server.url) as client:
        ts = client.space("jobs")
        with client.transaction() as tx:
            handles = [tx.space("jobs").submit(call(abs, n)) for n in range(2000)]
        ending = background(list, client.as_completed(handles))
        updates = background(list, handles[0].updates())
        until(lambda: ts.stats()["waiters"] > 63)
        server.kill()
        server.start()
        ts.drop()
        assert set(ending.result(PATIENCE)) == set(handles)
        assert updates.result(PATIENCE) == [("pending", None), ("cancelled", None)]


def test_a_schedule_outlasts_its_client_and_a_restart(serve, path):
    server = serve(store=path)
    with connect(server.url) as client:
        client.space().schedule("pulse", "beat", every=0.05)
    server.kill()
    server.start()
    with connect(server.url) as client:
        client.space().in_many("beat")
        assert client.space().in_("beat", timeout=PATIENCE) == ("beat",)


def test_a_token_follows_and_awaits_only_what_it_may_read(serve, path):
    whole = linda_token(path, "create", "whole", "--write", "*")
    limited = linda_token(path, "create", "limited", "--write", "mine", "--read", "shown")
    url = serve(store=path).url
    with connect(url, token=whole) as owner, connect(url, token=limited) as client:
        ids = {name: owner.space(name).submit(expr("7")).id for name in ("shown", "hidden")}
        shown, hidden = (client.space(name).handle(id) for name, id in ids.items())
        assert [handle.result() for handle in client.as_completed([shown])] == [7]
        assert (list(shown.updates()), len(client.space("shown").evals())) == ([("done", None)], 1)
        assert client.space("mine").submit(call(abs, result_of(shown))).state == "pending"
        client.space("mine").schedule("pulse", "beat", every=60)
        for refused in (
            lambda: client.space("mine").submit(call(abs, result_of(hidden))),
            lambda: list(client.as_completed([hidden])),
            lambda: hidden.progress,
            lambda: shown.cancel(stop=True),
            lambda: client.space("shown").submit(expr("1")),
            lambda: client.space("shown").schedule("pulse", "beat", every=60),
            lambda: client.space("shown").claim(formal("key"), by="key"),
            shown.retry,
            client.space("hidden").evals,
            client.space("hidden").schedules,
        ):
            with pytest.raises(Unauthorized):
                refused()
