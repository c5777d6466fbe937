"""Patterns, over events and over stored tuples."""

from dataclasses import dataclass

import pytest

from linda_client import LimitExceeded, Overflow, Timeout, connect, pattern, template
from tests.rig.events import drain, opened
from tests.rig.waiting import PATIENCE, blocked, stays_waiting

FALLING = (
    "forecast{q}.price > quote[0]{q}.price and quote[0]{q}.time > forecast{q}.time"
    " and all(quote[i]{q}.price > quote[i + 1]{q}.price for i in range(3))"
    " and all(quote[i]{q}.org == forecast{q}.org for i in range(4))"
)
FORKS = "fork(a) as left, fork(b) as right"


@dataclass
class Quote:
    time: int
    org: str
    price: float


def market():
    """Twenty companies take turns. The prices of every other one fall; the rest rally too soon."""
    for time, (falls, rallies) in enumerate([(10.0, 10.0), (9.0, 9.0), (8.0, 8.0), (7.0, 9.5), (6.0, 8.5)]):
        for n in range(20):
            yield "quote" if time else "forecast", time, f"org{n}", rallies if n % 2 else falls


def test_a_forecast_and_four_falling_quotes_are_found_among_twenty_companies(ts):
    falling = pattern("quote[4](?time, ?org, ?price), forecast(?time, ?org, ?price)")
    subs = [opened(ts.subscribe(falling, where=FALLING.format(q=""), **options)) for options in ({}, {"by": "org"})]
    ts.publish_many(market())
    for sub in subs:
        found = [(m.forecast.org, [quote.price for quote in m.quote]) for m in drain(sub)]
        assert found == [(f"org{n}", [9.0, 8.0, 7.0, 6.0]) for n in range(0, 20, 2)]


def test_they_are_found_inside_records_too(ts):
    sub = opened(ts.subscribe(pattern("quote[4](?q), forecast(?q)"), where=FALLING.format(q=".q")))
    ts.publish_many((label, Quote(*fields)) for label, *fields in market())
    found = [(m.forecast.q.org, m.quote[3].q.org, m.quote[0].q.price) for m in drain(sub)]
    assert found == [(f"org{n}", f"org{n}", 9.0) for n in range(0, 20, 2)]


def test_parts_join_across_spaces_in_order_and_are_used_up(client, ts, dest):
    sub = opened(ts.subscribe(pattern(f'order(?id), paid(?id) @ "{dest.name}"'), where="order < paid"))
    dest.publish("paid", 1)
    ts.publish_many([("order", 1), ("order", 2)])
    dest.publish_many([("paid", 2), ("paid", 2)])
    assert [(m.id, m.order, m.paid) for m in drain(sub)] == [(2, ("order", 2), ("paid", 2))]
    assert [ts.name, dest.name] in client.groups()


def test_strict_keep_and_within_narrow_what_can_fill_a_window(ts):
    rising = {"where": "n[0].v + 1 == n[1].v"}
    options = [{}, {"strict": True}, {"keep": 2}, {"within": 1e-9}, {"within": 60}]
    subs = [opened(ts.subscribe(pattern("n[2](?v)"), **rising, **each)) for each in options]
    for value in (1, 10, 20, 30, 2, 3):
        ts.publish("n", value)
    found = [[m.n[0].v for m in drain(sub)] for sub in subs]
    assert found == [[1], [2], [2], [], [1]]
    assert ts.subscriptions()[2]["forgotten"] > 0


def test_a_pattern_begins_with_existing_tuples_and_follows_updates(ts):
    ts.out_many([("a", 1), ("b", 2), ("a", 5)])
    sub = opened(ts.subscribe(pattern("a(?x), b(?y)"), where="x + y > least", params={"least": 0}, existing=True))
    sub.update(least=10)
    ts.publish_many([("b", 3), ("b", 6)])
    assert [(m.x, m.y) for m in drain(sub)] == [(5, 6)]


def test_a_take_waits_for_both_tuples_and_holds_neither_meanwhile(ts, other):
    ts.out("fork", 1)
    assert ts.inp(pattern(FORKS, a=1, b=2)) is ts.rdp(pattern(FORKS, a=1, b=1)) is None
    with pytest.raises(Timeout):
        ts.rd(pattern(FORKS, a=1, b=2), timeout=0.01)
    taking = blocked(ts, other.in_, pattern(FORKS, a=1, b=2))
    ts.in_("fork", 1, timeout=0)
    ts.out("fork", 2)
    assert stays_waiting(taking)
    ts.out("fork", 1)
    assert taking.result(PATIENCE) == (("fork", 1), ("fork", 2))
    assert ts.count("fork", int) == 0


def test_a_claim_of_a_pattern_commits_or_returns_all_of_its_tuples(ts, dest):
    both = pattern(f'order(?id), stock(?id) @ "{dest.name}"')
    ts.out_many([("order", 1), ("order", 2)])
    dest.out("stock", 2)
    with ts.claim(both) as claim:
        assert (claim.match.id, ts.count("order", int), dest.count("stock", int)) == (2, 1, 0)
        claim.release()
    assert (ts.count("order", int), dest.count("stock", int)) == (2, 1)
    with ts.claim(both, timeout=0):
        pass
    assert (ts.rd_many("order", int), dest.count("stock", int, state="any")) == ([("order", 1)], 0)


@pytest.mark.parametrize(("events", "found"), [(1000, [0]), (1001, [])])
def test_a_part_remembers_a_thousand_events_by_default(ts, events, found):
    sub = opened(ts.subscribe(pattern("a(?x), b(?x)")))
    ts.publish_many([*(("a", n) for n in range(events)), ("b", 0)])
    assert [m.x for m in drain(sub)] == found


def test_a_search_past_its_budget_is_never_silent(server, name):
    hard = {"where": "a[0].x + a[1].x + a[2].x == b.x"}
    with connect(server.url) as client:
        ts = client.space(name)
        sub = ts.subscribe(pattern("a[3](?x), b(?x)"), **hard)
        ts.out_many([*[("a", 1)] * 200, ("b", 0)])
        with pytest.raises(Overflow):
            sub.next(PATIENCE)
        with pytest.raises(LimitExceeded):
            ts.inp(pattern("a[3](?x), b(?x)"), **hard)
        assert ts.count(...) == 201


def test_a_subscription_counts_its_guards_overruns(ts):
    guards = [(template("v(?v)"), ""), (template("v(?v)"), " or prev is None"), (pattern("v(?v) as one"), "")]
    subs = [opened(ts.subscribe(wanted, where="10 ** v > 0" + more)) for wanted, more in guards]
    ts.publish_many([("v", 10**9), ("v", 2)])
    assert [[m.v for m in drain(sub)] for sub in subs] == [[2]] * 3
    assert [each["overruns"] for each in ts.subscriptions()] == [1] * 3


def test_by_matches_and_keeps_within_each_value(ts):
    sub = opened(ts.subscribe(pattern("q[2](?org, ?n)"), by="org", keep=2))
    ts.publish_many([("q", "a", 1), ("q", "b", 2), ("q", "c", 3), ("q", "b", 4), ("q", "a", 5)])
    assert [[each.n for each in m.q] for m in drain(sub)] == [[2, 4], [1, 5]]


def test_an_update_drops_buffered_matches_that_fail_the_new_guard(ts):
    sub = opened(ts.subscribe(pattern("a(?x), b(?x)"), where="a < b and x > least", params={"least": 0}))
    ts.publish_many([("a", 1), ("b", 1), ("a", 5), ("b", 5)])
    sub.update(least=3)
    assert [m.x for m in drain(sub)] == [5]


def test_reading_a_pattern_leaves_its_tuples_and_inp_takes_them(ts):
    forks, both = pattern(FORKS, a=2, b=1), (("fork", 2), ("fork", 1))
    ts.out_many([("fork", 1), ("fork", 2), ("fork", 3)])
    assert ts.rd(forks, timeout=0) == ts.rdp(forks) == ts.inp(forks) == both
    assert ts.rd_many(...) == [("fork", 3)]
