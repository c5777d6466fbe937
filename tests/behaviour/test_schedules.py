"""Writes that the server makes at each tick."""

from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest

from linda_client import InvalidRequest, call, expr, result_of
from tests.rig.waiting import PATIENCE

pytestmark = pytest.mark.filterwarnings("ignore::linda_client.LindaWarning")


def test_a_schedule_writes_at_each_tick_until_it_is_ended(ts):
    ts.schedule("pulse", "beat", every=timedelta(milliseconds=20), replace=("beat",))
    ts.schedule("sums", "sum", expr("1 + 1"), every=0.02, keep_for=0)
    for _ in range(2):
        assert ts.in_("beat", timeout=PATIENCE) == ("beat",)
        assert ts.in_("sum", int, timeout=PATIENCE) == ("sum", 2)
    assert [(each["name"], each["request"]) for each in ts.schedules()] == [("pulse", "out"), ("sums", "eval")]
    assert [ts.unschedule(name) for name in ("pulse", "sums", "sums")] == [True, True, False]
    assert ts.schedules() == []


def test_two_clients_that_give_one_schedule_have_one(ts, other):
    paris = ZoneInfo("Europe/Paris")
    ts.schedule("nightly", "report", call("math:sqrt", 4), cron="0 3 * * *", tz="Europe/Paris", attempts=3)
    (first,) = ts.schedules()
    other.schedule("nightly", "report", call("math:sqrt", 4), cron="0 3 * * *", tz=paris, attempts=3)
    assert other.schedules() == [first]
    assert (first["next"].astimezone(paris).time(), first["last"]) == (time(3), None)
    assert abs(first["next"] - datetime.now(UTC)) < timedelta(hours=26)
    ts.unschedule("nightly")


@pytest.mark.parametrize(
    ("field", "options", "cause"),
    [
        (1, {}, "either cron or every"),
        (1, {"cron": "at three"}, "at three"),
        (1, {"cron": "0 3 * * *", "tz": "Europe/Atlantis"}, "Atlantis"),
        (1, {"every": "day"}, "every must be a number of seconds"),
        (1, {"every": 60, "attempts": 2}, "no active field has no option attempts="),
        (1, {"every": 60, "ephemeral": True}, "no option ephemeral="),
        (expr("1"), {"every": 60, "replace": ("a",)}, "eval has no option replace="),
        (expr("1"), {"every": 60, "retry_on": OSError}, "needs attempts"),
        (lambda: 1, {"every": 60}, r"no pickle, and call\(<lambda>\)"),
    ],
)
def test_a_bad_schedule_is_refused_when_it_is_given(sync_ts, field, options, cause):
    with pytest.raises(InvalidRequest, match=cause):
        sync_ts.schedule("bad", "label", field, **options)
    assert sync_ts.schedules() == []


@pytest.mark.parametrize("given", [("nightly",), (call(abs, 1),), (call(abs, 1), 2)])
def test_a_schedule_needs_a_name_and_a_field(sync_ts, given):
    with pytest.raises(InvalidRequest, match="a name and then fields"):
        sync_ts.schedule(*given, every=60)


def test_a_schedule_is_tied_to_no_eval_and_no_transaction(sync, sync_ts):
    with pytest.raises(InvalidRequest, match="result_of"):
        sync_ts.schedule("bad", call(abs, result_of(sync_ts.submit(expr("1")))), every=60)
    with pytest.raises(InvalidRequest, match="transaction"), sync.transaction() as tx:
        tx.space(sync_ts.name).schedule("bad", "beat", every=60)
