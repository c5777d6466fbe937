"""Subscriptions that depend on time: aggregates, and patterns with `not`."""

import pickle

import pytest

import linda_client
from linda_client import InvalidGuard, InvalidRequest, InvalidTemplate, Timeout, formal, pattern, selector
from tests.rig.events import drain, opened
from tests.rig.waiting import PATIENCE, until

LATENCY = ("latency", formal("host"), formal("ms"))
UNPAID = pattern("order(?id), not payment(?id)")


def test_aggregates_are_kept_for_each_key(ts):
    all_five = {"count": "count()", "total": "sum(ms)", "avg": "mean(ms)", "low": "min(ms)", "high": "max(2 * ms)"}
    sub = opened(ts.subscribe(*LATENCY, by="host", within=600, aggregate=all_five, where="avg > 200"))
    ts.publish_many(("latency", *each) for each in [("a", 100), ("b", 50), ("a", "slow"), ("a", 400)])
    (m,) = drain(sub)
    assert m == ("latency", "a", 400)
    for each in m, pickle.loads(pickle.dumps(m)):
        assert (each.host, each.count, each.total, each["avg"], each.low, each.high) == ("a", 3, 500, 250.0, 100, 800)


def test_prev_and_last_have_the_aggregates(ts):
    crossing = lambda avg, prev: prev is not None and prev.avg <= 200 < avg  # noqa: E731
    sub = opened(ts.subscribe(*LATENCY, within=600, aggregate={"avg": "mean(ms)"}, where=crossing))
    ts.publish_many(("latency", "a", ms) for ms in (100, 500, 600))
    assert [m.avg for m in drain(sub)] == [300.0]


def test_an_update_judges_buffered_aggregates_again(ts):
    options = {"within": 600, "aggregate": {"total": "sum(ms)"}, "where": "total > least", "params": {"least": 0}}
    sub = opened(ts.subscribe(*LATENCY, **options))
    ts.publish_many(("latency", "a", 1) for _ in range(3))
    sub.update(least=2)
    assert [m.total for m in drain(sub)] == [3]


@pytest.mark.parametrize("stored", [{}, {"durable": "d"}, {"group": "g", "by": "id"}])
def test_an_absence_fires_unless_its_event_comes(ts, stored):
    sub = opened(ts.subscribe(UNPAID, within=0.3, **stored))
    ts.publish_many([("payment", 1), ("order", 1), ("order", 2), ("order", 3), ("payment", 2)])
    first, second = sub.next(PATIENCE), sub.next(PATIENCE)
    assert (first.id, first.order, len(first), second.id) == (1, ("order", 1), 1, 3)
    assert ts.subscriptions()[0]["pending"] == 0
    with pytest.raises(Timeout):
        sub.next(0)


def test_conjuncts_that_name_the_part_say_which_events_fit(sync_ts):
    guard = "amount > 5 and payment.paid >= amount"
    sub = sync_ts.subscribe(pattern("order(?id, ?amount), not payment(?id, ?paid)"), where=guard, within=0.3)
    sync_ts.publish_many([("order", 0, 1), ("order", 1, 9), ("order", 2, 9), ("payment", 1, 9), ("payment", 2, 8)])
    assert sub.next(PATIENCE).id == 2


def test_pending_absences_outlast_a_restart_and_can_still_be_vetoed(serve, path):
    server = serve(store=path)
    with linda_client.connect(server.url) as client:
        ts = client.space()
        sub = ts.subscribe(UNPAID, within=600, durable="unpaid", keep=1)
        ts.publish_many(("order", id) for id in range(3))
        server.kill()
        server.start()
        ts.publish("payment", 1)
        until(lambda: [(each["pending"], each["lag"]) for each in ts.subscriptions()] == [(2, 0)])
        with pytest.raises(Timeout):
            sub.next(0)


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"aggregate": {"avg": "mean(ms)"}, "within": None}, "needs within="),
        ({"aggregate": None}, "without aggregate="),
        ({"aggregate": {}}, "name at least one"),
        ({"aggregate": "mean(ms)"}, "takes names and texts"),
        ({"aggregate": {"x": "median(ms)"}}, r"write count\(\), sum\(x\)"),
        ({"aggregate": {"x": "count(ms)"}}, r"write count\(\), sum\(x\)"),
        ({"aggregate": {"x": "sum(ms) + sum(ms)"}}, "one function of one expression"),
        ({"aggregate": {"x": "max(ms, 1)"}}, "one function of one expression"),
        ({"aggregate": {"x": "sum(secs)"}}, "unknown name `secs`"),
        ({"aggregate": {"x": "sum(prev.ms)"}}, "prev.x in the guard"),
        ({"aggregate": {"ms": "sum(ms)"}}, "both an aggregate and a formal"),
        ({"aggregate": {"last": "sum(ms)"}}, "cannot be called"),
        ({"aggregate": {"x": "sum(ms)"}, "where": selector("x > 1")}, "as text or as a lambda"),
    ],
)
def test_bad_aggregates_are_refused(sync_ts, options, remedy):
    with pytest.raises((InvalidRequest, InvalidGuard), match=remedy):
        sync_ts.subscribe(*LATENCY, **{"within": 1} | options)


@pytest.mark.parametrize(
    ("text", "options", "remedy"),
    [
        ("a(?n), not b(?n)", {"within": None}, "needs within="),
        ("not b(?n)", {}, "the last part, after"),
        ("a(?n), not b(?n), c(?n)", {}, "the last part, after"),
        ("a(?n), not b[2](?n)", {}, "no window"),
        ("a(?n), not b(?n)", {"queue": "q"}, "use group="),
        ("a(?n), not b(?n, ?m)", {"priority": "m"}, "the event that does not come"),
        ("a(?n), not b(?n)", {"where": selector("n > 1")}, "as text or a lambda"),
        ("a(?n), b(?n)", {"aggregate": {"x": "count()"}}, "single template"),
    ],
)
def test_bad_absences_are_refused(sync_ts, text, options, remedy):
    with pytest.raises((InvalidRequest, InvalidGuard, InvalidTemplate), match=remedy):
        sync_ts.subscribe(pattern(text), **{"within": 1} | options)


def test_not_is_refused_over_stored_tuples_but_is_still_a_label(sync_ts):
    with pytest.raises(InvalidTemplate, match="only with subscribe"):
        sync_ts.inp(UNPAID)
    sync_ts.out_many([("a", 1), ("not", 1)])
    assert sync_ts.inp(pattern("a(?n), not(?n) as b")).b == ("not", 1)


def test_a_restart_is_an_overflow_to_aggregates_and_to_a_transient_absence(serve, path):
    server = serve(store=path)
    with linda_client.connect(server.url) as client:
        ts = client.space()
        counted = ts.subscribe(*LATENCY, within=600, aggregate={"n": "count()"}, where="n > 1", group="g")
        subs = counted, ts.subscribe(UNPAID, within=600)
        ts.publish_many([("latency", "a", 1), ("order", 1)])
        server.kill()
        server.start()
        for sub in subs:
            with pytest.raises(linda_client.Overflow):
                sub.next(PATIENCE)
