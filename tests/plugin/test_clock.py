"""The fixture's clock: moving it, and keeping it real while a test fakes its own."""

import pickle
import sys
from datetime import UTC, datetime, timedelta

import pytest

from linda_client import Client, EvalError, InvalidRequest, Unavailable, aio, expr
from tests.rig.programs import Process
from tests.rig.waiting import PATIENCE, blocked

DAY = 86_400

FAKING = """
import asyncio, datetime, time

import freezegun, pytest, time_machine

FAKERS = {
    "freezegun": lambda year: freezegun.freeze_time(datetime.datetime(year, 1, 1), real_asyncio=True),
    "time-machine": lambda year: time_machine.travel(datetime.datetime(year, 1, 1), tick=False),
}

def use(linda, year):
    from linda_client import Timeout, aio, formal

    ts, now = linda.space(str(year)), datetime.datetime.now()
    assert now.year == time.localtime(time.time()).tm_year == year
    ts.out("at", now, now.date())
    match = ts.in_("at", formal("t", datetime.datetime), datetime.date, where="t <= at", params={"at": now}, timeout=5)
    assert match == ("at", now, now.date())
    with pytest.raises(Timeout):
        ts.in_("never", timeout=0.02)
    ts.out("soon", delay=0.02)
    ts.in_("soon", timeout=5)

    async def wait():
        async with aio.connect() as client:
            await client.space().in_("never", timeout=0.02)

    with pytest.raises(Timeout):
        asyncio.run(wait())

@pytest.fixture
def frozen():
    with FAKERS["freezegun"](2001):
        yield

def test_time_is_frozen_before_linda_is_imported(frozen, linda):
    use(linda, 2001)

def test_without_the_fixture():
    from linda_client import embedded

    with FAKERS["freezegun"](2001), embedded() as client, pytest.MonkeyPatch.context() as patch:
        patch.setenv("LINDA_URL", client.url)
        use(client, 2001)

@pytest.mark.parametrize("faker", FAKERS)
def test_time_is_frozen_meanwhile(linda, faker):
    ts = linda.space()
    ts.out("job")
    with ts.claim("job", lease=30):
        ts.out("before", ttl=600)
        for year in (2001, 2200):
            with FAKERS[faker](year):
                use(linda, year)
                ts.out("during", ttl=600)
    assert ts.rd_many(...) == [("before",), ("during",), ("during",)]
    with FAKERS[faker](2001):
        linda.advance(600)
        assert ts.count(...) == 0
"""


def test_what_fell_due_has_happened(linda):
    ts = linda.space()
    ts.out_many([("brief", n) for n in range(5000)], ttl=60)
    ts.out("late", delay=DAY)
    ts.out("first", once="key", once_for=3600)
    ts.out("job")
    with pytest.raises(ZeroDivisionError), ts.claim("job", backoff=600):
        raise ZeroDivisionError
    linda.advance(30)
    assert (ts.stats()["tuples"], ts.rdp("job"), ts.out("second", once="key")) == (5001, None, False)
    linda.advance(timedelta(hours=1))
    assert ts.out("third", once="key")
    assert ts.rd_many(...) == [("first",), ("job",), ("third",)]
    assert ts.rd("third").meta.time > datetime.now(UTC) + timedelta(hours=1)
    linda.advance(DAY)
    assert ts.rdp("late")


def test_it_stops_at_each_tick_of_a_schedule(linda):
    ts = linda.space()
    ts.schedule("nightly", "report", expr("1 + 1"), cron="0 3 * * *")
    linda.advance(3 * DAY)
    times = [match.meta.time for match in ts.rd_many("report", 2)]
    assert [(time.hour, time.minute) for time in times] == [(3, 0)] * 3
    assert len({time.date() for time in times}) == 3


def test_an_eval_starts_after_its_delay_and_goes_after_its_keep_for(linda):
    handle = linda.space().submit(expr("1 + 1"), delay=DAY, keep_for=DAY)
    linda.advance(1.5 * DAY)
    assert handle.result(0) == 2
    linda.advance(0.5 * DAY)
    with pytest.raises(EvalError):
        handle.result(0)


def test_leases_and_timeouts_are_unharmed(linda):
    ts = linda.space()
    ts.out("job")
    waiting = blocked(ts, ts.in_, "answer", timeout=PATIENCE)
    with ts.claim("job", lease=PATIENCE):
        linda.advance(365 * DAY)
    ts.out("answer")
    assert (waiting.result(PATIENCE), ts.count(..., state="any")) == (("answer",), 0)


async def test_it_works_in_an_asyncio_test(linda):
    async with aio.connect() as client:
        await client.space().out("late", delay=DAY)
        linda.advance(DAY)
        assert await client.space().inp("late")


def test_a_bad_span_is_refused_and_so_is_a_stopped_server(linda):
    for span in (-1, "1", None, float("inf"), float("nan")):
        with pytest.raises(InvalidRequest, match="number of seconds"):
            linda.advance(span)
    assert type(pickle.loads(pickle.dumps(linda))) is Client
    linda.close()
    with pytest.raises(Unavailable):
        linda.advance(1)


@pytest.mark.slow
@pytest.mark.parametrize(("chosen", "passed"), [("not without", 3), ("without", 1)])
def test_faked_time_reaches_neither_server_nor_client(tmp_path, monkeypatch, chosen, passed):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "test_theirs.py").write_text(FAKING)
    alone = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    with Process(sys.executable, "-m", "pytest", "-q", "-p", "pytest_linda", "-k", chosen, env=alone) as run:
        assert run.output()[-1].startswith(f"{passed} passed")
