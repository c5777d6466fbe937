"""Schedules: each tick writes once."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from linda.engine.state.access import Grant
from linda.engine.state.schedules import next_tick
from linda.errors import InvalidRequest, LimitExceeded, SpaceFull
from linda.wire.rights import Right
from tests.engine.bench import SPACE, Bench, query, tuples_of

PARIS = ZoneInfo("Europe/Paris")
JOB = {"tuple": ["f()"], "active": [[0, "m", ["f", [], {}]]]}
BOTH_WAYS = {"typed": True, "active": [[0, "m", ["f", [], {}, b"pickle"]]]}


def schedule(caller, request="out", args=None, **times):
    args = args or {"tuples": [["tick"]]}
    return caller.ask("schedule", space=SPACE, name="s", request=request, args=args, **times)


def test_each_tick_writes_once_through_restarts_and_repeats_and_missed_ones_give_one(bench, caller):
    schedule(caller, every=10)
    for _ in range(5):
        bench.sleep(7)
        bench.restart()
        schedule(bench.caller(), every=10)
    assert len(caller.contents()) == 3
    bench.now += 1000
    bench.restart()
    assert (len(caller.contents()), caller.ask("schedules", space=SPACE)[0]["next"]) == (4, 2040)


def test_another_one_of_the_same_name_replaces_it_and_unschedule_and_drop_end_it(bench, caller):
    schedule(caller, every=10)
    schedule(caller, args={"tuples": [["new"]], "ttl": 3}, every=2)
    bench.sleep(10.5)
    assert caller.contents() == [("new",)] * 2
    assert [caller.ask("unschedule", space=SPACE, name="s") for _ in range(2)] == [True, False]
    schedule(caller, every=1)
    caller.ask("drop", space=SPACE)
    bench.restart()
    bench.sleep(5)
    assert (caller.contents(), caller.ask("schedules", space=SPACE)) == ([], [])


def test_a_tick_goes_to_the_evaluators_of_a_replica_that_is_still_there(bench, caller):
    for owner in ("alive", "dead"):
        schedule(caller, "eval", JOB, every=10, owner=owner)
    caller.ask("work", owner="alive", timeout=0)
    bench.sleep(11)
    assert [len(tuples_of(caller.ask("work", owner="alive", timeout=0))) for _ in range(2)] == [1, 0]


def test_a_tick_waits_for_room(bench, caller):
    caller.ask("configure", space=SPACE, capacity=1)
    schedule(caller, every=10)
    bench.sleep(25)
    assert "no room" in caller.ask("schedules", space=SPACE)[0]["error"]
    caller.take(query("('tick',)"))
    bench.sleep(1)
    assert caller.contents() == [("tick",)]


@pytest.mark.parametrize("left", [None, Grant("t", "t:", [(SPACE, Right.READ)])])
def test_it_is_suspended_while_its_token_lacks_the_right(bench, caller, left):
    grants = {"t:": Grant("t", "t:", [(SPACE, Right.WRITE)])}
    bench.engine.state.schedules.grant_of = grants.get
    schedule(bench.caller(grants["t:"]), every=10)
    bench.sleep(11)
    grants["t:"] = left
    bench.sleep(30)
    assert (len(caller.contents()), caller.ask("schedules", space=SPACE)[0]["suspended"]) == (1, True)


@pytest.mark.parametrize(
    ("day", "ticks"),
    [
        ((2027, 3, 27), ["27 02:30+0100", "28 03:00+0200", "29 02:30+0200"]),
        ((2027, 10, 30), ["30 02:30+0200", "31 02:30+0200", "01 02:30+0100"]),
    ],
)
def test_a_local_time_that_is_skipped_runs_after_the_gap_and_one_that_repeats_runs_once(day, ticks):
    now, seen = datetime(*day, tzinfo=PARIS).timestamp(), []
    for _ in ticks:
        now = next_tick("30 2 * * *", None, "Europe/Paris", now, now)
        seen.append(f"{datetime.fromtimestamp(now, PARIS):%d %H:%M%z}")
        assert next_tick("30 2 * * *", None, "Europe/Paris", now, now + 3000) > now + 20 * 3600
    assert seen == ticks


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cron": "61 * * * *"}, "bad minute"),
        ({"cron": "0 0 30 2 *"}, "bad day"),
        ({"cron": "nightly"}, "number of fields"),
        ({"cron": "* * * * *", "tz": "Paris"}, "not a time zone"),
        ({"cron": "* * * * *", "tz": "../x"}, "not a time zone"),
        ({"cron": "* * * * *", "tz": "__init__/x"}, "not a time zone"),
        ({}, "either cron or every"),
        ({"every": 0}, "at least"),
        ({"every": 1, "args": {"tuples": [["x"]], "ephemeral": True}}, "cannot have ephemeral"),
        ({"every": 1, "args": {"tuples": [["x"]], "colour": 1}}, "no argument 'colour'"),
        ({"every": 1, "request": "drop"}, '"out" or "eval"'),
        ({"every": 1, "request": "eval", "args": {"tuple": ["f"], "active": [[0, "", b"pickle"]]}}, "no pickle"),
        ({"every": 1, "request": "eval", "args": JOB | BOTH_WAYS}, "no pickle"),
    ],
)
def test_a_bad_schedule_is_refused_when_it_is_given(caller, options, cause):
    with pytest.raises(InvalidRequest, match=cause):
        schedule(caller, **options)
    assert caller.ask("spaces") == []


@pytest.mark.parametrize(("options", "running"), [({}, 3), ({"limit_key": "k"}, 1)])
def test_runs_overlap_unless_they_have_a_key(bench, caller, options, running):
    schedule(caller, "eval", JOB | options, every=10)
    bench.sleep(31)
    assert (
        sum(len(tuples_of(caller.ask("work", spaces=[SPACE], modules=["m"], timeout=0))) for _ in range(4)) == running
    )


def test_schedules_have_a_limit_and_need_memory():
    caller = Bench(max_memory=100_000, subscriptions=1).caller()
    with pytest.raises(SpaceFull):
        schedule(caller, args={"tuples": [[bytes(200_000)]]}, every=10)
    for every in (10, 20):
        schedule(caller, every=every)
    with pytest.raises(LimitExceeded, match="--max-subscriptions"):
        caller.ask("schedule", space=SPACE, name="more", request="eval", args=JOB, every=10)
