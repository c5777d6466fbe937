"""Users' own types, through a server and as the arguments of jobs."""

import importlib
import threading
from dataclasses import make_dataclass
from datetime import UTC
from functools import partial
from pathlib import Path, PureWindowsPath

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from linda_client import ANY, LindaWarning, Timeout, call, connect
from tests.rig.waiting import PATIENCE

GENERATED = settings(derandomize=True, deadline=None, max_examples=20, suppress_health_check=list(HealthCheck))


@pytest.fixture
def typed(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    return importlib.import_module("typed")


def frames():
    try:
        pandas, polars, _ = map(importlib.import_module, ("pandas", "polars", "pyarrow"))
    except ImportError:
        return st.nothing()
    rows = st.lists(st.tuples(st.integers(-9, 9), st.floats(), st.text(max_size=3)), min_size=1, max_size=3)
    columns = rows.map(lambda rows: dict(zip("abc", map(list, zip(*rows, strict=True)), strict=True)))
    whole = columns.map(pandas.DataFrame) | columns.map(polars.DataFrame)
    return whole | whole.map(lambda frame: frame["b"])


def orders(typed):
    levels, colours = st.sampled_from(typed.Level), st.sampled_from(typed.Colour)
    paths = st.builds(Path, st.text("a./é")) | st.builds(PureWindowsPath, st.text("a\\"))
    leaves = st.integers() | colours | paths | st.times(timezones=st.sampled_from([None, UTC])).map(without_fold)

    def order(inner):
        return st.builds(
            typed.Order,
            Content=inner,
            crate=st.none() | st.builds(typed.Crate, inner, levels),
            colours=st.dictionaries(colours, st.lists(levels, max_size=2)),
            access=st.integers(0, 3).map(typed.Access),
            extra=inner,
        )

    return order(
        st.recursive(leaves | frames(), lambda inner: st.lists(inner, max_size=2) | order(inner), max_leaves=3)
    )


def without_fold(time):
    return time.replace(fold=0)


def test_generated_values_come_back_through_a_restart_and_reach_an_allowed_job(typed, serve, path, worker, name):
    server, written = serve(store=path), []
    with connect(server.url) as client:
        ts = client.space(name)

        @GENERATED
        @given(orders(typed))
        def write(order):
            ts.out("order", order)
            written.append((typed.describe(order), ts.submit(call(typed.inspect, order))))

        write()
        server.kill()
        server.start()
        worker("--url", server.url, allow=["typed"])
        for expected, handle in written:
            assert typed.describe(ts.in_("order", typed.Order, timeout=PATIENCE)[1]) == expected
            assert handle.result(PATIENCE) == expected


@pytest.mark.parametrize("flags", [("--allow", "typed"), ("--allow-pickle",)])
def test_every_kind_of_call_runs_on_either_kind_of_worker(typed, ts, worker, flags):
    worker(*flags, allow=())
    expected = typed.Level.HIGH, typed.describe([typed.Level.LOW, Path("a")])
    result = ts.submit(call(typed.promote, typed.Level.LOW, file=Path("a"))).result(PATIENCE)
    assert result == expected and result[0] is typed.Level.HIGH
    assert ts.submit(call(partial(typed.promote, file=Path("a")), typed.Level.LOW)).result(PATIENCE) == expected
    assert ts.submit(call(typed.Mail("a").address, "b")).result(PATIENCE) == "a@b"
    assert ts.submit(typed.Mail.blank).result(PATIENCE) == typed.Mail("")


def test_a_record_with_state_beside_its_fields_stays_a_pickle(typed, ts, worker):
    mail = typed.Mail("a")
    mail.stamp = 7
    worker("--allow-pickle", allow=["typed"])
    assert ts.submit(call(partial(typed.stamp_of, mail))).result(PATIENCE) == 7


def test_a_schedule_runs_a_typed_call_by_name(typed, ts, worker):
    worker(allow=["typed"])
    ts.schedule("often", "seen", call(typed.describe, typed.Colour.RED), every=1)
    assert ts.in_("seen", str, timeout=PATIENCE)[1] == typed.describe(typed.Colour.RED)
    assert ts.unschedule("often")


def test_a_queued_job_runs_after_its_class_gains_a_field(ts, worker):
    handle = ts.submit(call("typed:is_urgent", make_dataclass("Mail", ["to"])("a")))
    worker(allow=["typed"])
    assert handle.result(PATIENCE) is False


def test_an_older_evaluator_gets_a_typed_job_only_as_a_pickle(typed, client, ts, name):
    def claim(module, revision):
        def steps():
            return (yield "work", {"spaces": [name], "modules": [module], "revision": revision, "timeout": 0})

        found = client._connection.run(steps(), "work")
        return found and found[1][0][1]

    ts.submit(call("typed:describe", Path("named")))
    ts.submit(call(typed.describe, Path("given")))
    assert not claim("typed", 0) and not claim("typed", 2)
    _, module, _, _, payload = claim("", 0)
    assert module == "" and type(payload) is bytes and not claim("", 3)
    assert claim("typed", 3)[4][0] == "describe"


def test_the_warning_of_a_pickle_names_the_part_that_made_it_one(typed, ts):
    ts.submit(call(partial(typed.describe, threading.Thread)))
    with pytest.warns(LindaWarning, match="pickle because an argument is no value.*type") as caught:
        for _ in range(int(PATIENCE * 10)):
            with pytest.raises(Timeout):
                ts.rd("nothing", ANY, timeout=0.1)
            if len(caught):
                break
