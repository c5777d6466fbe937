"""Publishing, and the options that say which events a subscription gets."""

import pytest

from linda_client import (
    InvalidGuard,
    LindaError,
    Overflow,
    SchemaError,
    Timeout,
    Unavailable,
    formal,
    pattern,
    selector,
    siena,
    template,
)
from tests.rig.events import drain, numbers, opened, take
from tests.rig.waiting import PATIENCE, background, blocked, stays_waiting

N = ("n", formal("n"))
QUOTE = ("quote", formal("org", str), formal("price"))


def publish(ts, *values, **options):
    ts.publish_many([("n", value) for value in values], **options)


def test_publish_notifies_but_stores_nothing_and_wakes_no_reader(ts, other):
    sub = opened(ts.subscribe(*QUOTE, where="price < limit", params={"limit": 10.0}))
    reader = blocked(ts, other.rd, "quote", str, float)
    other.publish("quote", "ACME", 12.0)
    other.publish("quote", "ACME", 9.5)
    assert [(m.org, m.price, m.meta.kind) for m in drain(sub)] == [("ACME", 9.5, "out")]
    assert ts.count("quote", ...) == 0
    assert stays_waiting(reader)
    other.out("quote", "GLOBEX", 1.0)
    assert sub.next(PATIENCE) == reader.result(PATIENCE) == ("quote", "GLOBEX", 1.0)


def test_on_chooses_among_writes_takes_and_expiries(ts, dest):
    everything, takes = opened(ts.subscribe(*N, on=("out", "in", "expire"))), opened(ts.subscribe(*N, on="in"))
    ts.out("n", 1)
    ts.out("n", 2, replace=("n", 1))
    ts.rd("n", 2)
    ts.in_("n", 2)
    ts.out("n", 3)
    ts.collect(dest, "n", 3)
    ts.out("n", 4, delay=0.01, ttl=0.1)
    heard = " ".join(f"{m.meta.kind}:{m.n}" for m in take(everything, 7))
    assert heard == "out:1 out:2 in:2 out:3 in:3 out:4 expire:4"
    assert numbers(drain(takes)) == [2, 3]


def test_existing_tuples_and_new_ones_come_once_each_in_order_while_a_producer_writes(ts, other):
    other.out_many(("n", n) for n in range(1, 1001))
    producer = background(lambda: [other.out_many(("n", n + i) for i in range(100)) for n in range(1001, 5001, 100)])
    sub = opened(ts.subscribe(*N, existing=True))
    assert numbers(take(sub, 5000)) == list(range(1, 5001))
    producer.result(PATIENCE)
    assert drain(sub) == []


def test_existing_tuples_fill_no_buffer(ts):
    ts.out_many(("n", n) for n in range(20))
    sub = opened(ts.subscribe(*N, existing=True, buffer=2))
    publish(ts, 20)
    assert numbers(take(sub, 21)) == list(range(21))


def test_names_address_events_and_guards_still_apply(ts):
    a, b, c = (opened(ts.subscribe(*N, name=name, where="n > 0")) for name in "abc")
    publish(ts, 1, -1, to="a")
    publish(ts, 2, to=["a", "b"])
    publish(ts, 3)
    publish(ts, 4, to=[])
    publish(ts, 5, to="nobody")
    assert [numbers(drain(sub)) for sub in (a, b, c)] == [[1, 2, 3], [2, 3], [3]]


def test_a_queue_gives_each_event_to_one_matching_member(ts, other):
    anything, small = opened(ts.subscribe(*N, queue="q")), opened(other.subscribe(*N, queue="q", where="n < 4"))
    outsider = opened(ts.subscribe(*N, queue="another"))
    publish(ts, *range(7))
    assert [numbers(drain(sub)) for sub in (anything, small)] == [[0, 2, 4, 5, 6], [1, 3]]
    assert numbers(drain(outsider)) == list(range(7))


def test_a_slow_subscriber_slows_nobody_and_learns_once_what_it_missed(ts, other):
    slow, quick = opened(ts.subscribe(*N, buffer=3)), opened(other.subscribe(*N))
    publish(other, *range(500))
    assert numbers(take(quick, 500)) == list(range(500))
    assert (ts.subscriptions()[0]["lag"], ts.subscriptions()[0]["dropped"]) == (3, 497)
    assert numbers(take(slow, 3)) == [0, 1, 2]
    with pytest.raises(Overflow) as gap:
        slow.next(PATIENCE)
    assert gap.value.missed == 497
    publish(other, 500)
    assert numbers(drain(slow)) == [500]


def test_the_highest_priority_comes_first_then_the_oldest(ts):
    sub = opened(ts.subscribe(*QUOTE, priority="price * sign", params={"sign": 1}))
    ts.publish_many(
        [("quote", "a", 1), ("quote", "b", None), ("quote", "c", 3), ("quote", "d", 2.5), ("quote", "e", 3)]
    )
    assert [m.org for m in drain(sub)] == list("cedab")


def test_a_priority_may_read_history(ts):
    sub = opened(ts.subscribe(*N, priority="0 if prev is None else n - prev.n"))
    publish(ts, 10, 11, 20, 23)
    assert numbers(drain(sub)) == [20, 23, 11, 10]


def test_an_update_drops_buffered_events_that_fail_the_new_guard(ts):
    limit = 10
    subs = [
        opened(ts.subscribe(*N, where="n < limit", params={"limit": 10})),
        opened(ts.subscribe(*N, where=lambda n: n < limit)),
    ]
    publish(ts, 9, 1, 8, 2, 15)
    for sub in subs:
        sub.update(limit=5)
    publish(ts, 7, 3)
    assert [numbers(drain(sub)) for sub in subs] == [[1, 2, 3]] * 2
    subs[0].update(limit=20)
    publish(ts, 15)
    assert [numbers(drain(sub)) for sub in subs] == [[15], []]


def test_updates_leave_no_gap(ts, other):
    sub = opened(ts.subscribe(*N, where="n >= floor", params={"floor": 0}))
    producer = background(lambda: [other.publish("n", n) for n in range(60)])
    for floor in range(30):
        sub.update(floor=-floor)
    producer.result(PATIENCE)
    assert numbers(drain(sub)) == list(range(60))


def test_an_update_moves_an_actual_and_throws_a_switch(ts):
    sub = opened(ts.subscribe(template("n(wanted)", wanted=1), where="armed", params={"armed": False}))
    publish(ts, 1)
    sub.update(armed=True)
    publish(ts, 1, 2)
    assert numbers(drain(sub)) == [1]
    publish(ts, 1)
    sub.update(wanted=2)
    publish(ts, 1, 2)
    assert numbers(drain(sub)) == [2]
    with pytest.raises(InvalidGuard, match="no parameter limit"):
        sub.update(limit=1)


def test_an_update_that_the_server_refuses_changes_nothing(ts):
    terms = {"where": "n < limit", "priority": "matches('a', regex)", "params": {"limit": 10, "regex": "a"}}
    sub = opened(ts.subscribe(*N, **terms))
    publish(ts, 7)
    with pytest.raises(InvalidGuard, match="bad pattern"):
        sub.update(limit=5, regex="(")
    publish(ts, 8)
    sub.update(regex="b")
    assert numbers(drain(sub)) == [7, 8]


def test_the_listing_has_every_named_parameter_and_no_actual(ts):
    params = {"t0": 1, "p99": 2, "limit": 3}
    opened(ts.subscribe(*N, where="t0 < n < p99 + limit", params=params))
    assert [each["params"] for each in ts.subscriptions()] == [params]


def test_prev_and_last_are_kept_for_each_value_of_by(ts):
    crossings = opened(ts.subscribe(*QUOTE, where="prev is not None and price < 10 <= prev.price", by="org"))
    moves = opened(ts.subscribe(*QUOTE, where="last is None or abs(price - last.price) >= 3", by="org"))
    together = opened(ts.subscribe(*QUOTE, where="price > prev.price"))
    ts.publish_many(
        ("quote", org, price)
        for pair in [(11, 5), (9, 6), (8, 12), (7, 4)]
        for org, price in zip("ab", pair, strict=True)
    )
    assert [m[1:] for m in drain(crossings)] == [("a", 9), ("b", 4)]
    assert [m[1:] for m in drain(moves)] == [("a", 11), ("b", 5), ("a", 8), ("b", 12), ("b", 4)]
    assert [m[1:] for m in drain(together)] == [("a", 9), ("a", 8), ("b", 12)]


def test_a_buffered_event_is_judged_again_with_its_own_history(ts):
    sub = opened(ts.subscribe(*N, where="n - prev.n >= step and meta.time <= now()", params={"step": 1}))
    publish(ts, 0, 1, 5, 6, 10)
    sub.update(step=4)
    assert numbers(drain(sub)) == [5, 10]


def test_a_missing_key_matches_neither_a_guard_nor_its_negation(ts):
    subs = [opened(ts.subscribe(*N, where=where)) for where in ("n.size > 1", "not n.size > 1")]
    publish(ts, {}, {"size": 2}, "odd", {"size": 0})
    assert [numbers(drain(sub)) for sub in subs] == [[{"size": 2}], [{"size": 0}]]


def test_each_receiver_has_its_own_copy(ts):
    first, second = opened(ts.subscribe(*N)), opened(ts.subscribe(*N))
    publish(ts, [1])
    first.next(PATIENCE).n.append(2)
    assert second.next(PATIENCE).n == [1]


def test_an_advertised_class_serves_templates_and_refuses_misfits(ts):
    ts.advertise("Seen(badge:int, sensor:int)")
    assert len(ts.advertised()) == 1
    badge, room, anyone, named = (
        opened(ts.subscribe(template(f"Seen({fields})"))) for fields in ("17, R", "P, 29", "P, R", "...")
    )
    ts.publish_many([("Seen", 17, 3), ("Seen", 5, 29)])
    for write in (ts.publish, ts.out):
        with pytest.raises(SchemaError):
            write("Seen", 17, "hall")
    assert ([m.R for m in drain(badge)], [m.P for m in drain(room)]) == ([3], [5])
    assert [(m.P, m.R) for m in drain(anyone)] == [(m.badge, m.sensor) for m in drain(named)] == [(17, 3), (5, 29)]


@pytest.mark.parametrize(
    "where",
    [siena("string event == account/*\nfloat amount > 10000.00"), selector("event LIKE 'account/%' AND amount > 1e4")],
    ids=["siena", "selector"],
)
def test_filters_read_the_keys_of_the_last_field(ts, where):
    sub = opened(ts.subscribe("n", dict, where=where))
    wanted = {"event": "account/debit", "amount": 12000.0}
    ts.out_many(("n", each) for each in [wanted | {"amount": 5.0}, wanted | {"event": "loan"}, {}, wanted])
    assert drain(sub) == [ts.in_("n", dict, where=where)] == [("n", wanted)]


def test_a_transactions_events_appear_at_its_commit(client, ts):
    sub = opened(ts.subscribe(*N, on=("out", "in")))
    ts.out("n", 0)
    drain(sub)
    with client.transaction() as tx:
        inside = tx.space(ts.name)
        inside.in_("n", 0)
        inside.out("n", 1)
        inside.publish("n", 2)
        inside.out("n", 3)
        assert drain(sub) == []
    assert [(m.meta.kind, m.n) for m in drain(sub)] == [("in", 0), ("out", 1), ("out", 2), ("out", 3)]


def test_nothing_is_heard_of_an_abort_or_of_a_tuple_written_and_taken_again(client, ts):
    ts.out("n", 0)
    sub = opened(ts.subscribe(*N, on=("out", "in")))
    with client.transaction() as tx:
        tx.space(ts.name).out("n", 1)
        tx.space(ts.name).in_("n", 1)
    with client.transaction() as tx:
        tx.space(ts.name).in_("n", 0)
        tx.space(ts.name).out("n", 2)
        tx.space(ts.name).publish("n", 3)
        tx.abort()
    assert drain(sub) == []


def test_closing_ends_a_loop_and_the_subscription(ts):
    sub = opened(ts.subscribe(*N))
    loop = background(list, sub)
    assert stays_waiting(loop)
    with pytest.raises(Timeout):
        sub.next(0.01)
    sub.close()
    assert loop.result(PATIENCE) == ts.subscriptions() == []
    with pytest.raises(Unavailable, match="closed"):
        sub.next(0)


def test_bad_text_is_refused_at_once_with_a_caret(ts):
    for attempt in [
        lambda: ts.subscribe(*N, where="n <"),
        lambda: ts.subscribe(*N, where="n < limit"),
        lambda: ts.subscribe(*N, priority="size"),
        lambda: ts.subscribe(*N, where=selector("n BETWEEN 1")),
        lambda: ts.subscribe(*N, where=siena("int n ~ 1")),
        lambda: ts.subscribe(pattern("a(?x), b[(?y)")),
        lambda: ts.subscribe(pattern("a(?x), b(?y)"), where="a.x < c.y"),
    ]:
        with pytest.raises(LindaError, match=r"\n *\^") as refusal:
            opened(attempt())
        assert type(refusal.value).__name__ in ("InvalidGuard", "InvalidTemplate")
    assert ts.subscriptions() == []


def test_a_bad_option_is_refused_by_name(ts):
    for option, value in [
        ("on", "put"),
        ("on", ()),
        ("buffer", 0),
        ("by", "org"),
        ("strict", True),
        ("queue", 3),
        ("durable", ""),
    ]:
        with pytest.raises(LindaError, match=rf"\b{option}\b"):
            opened(ts.subscribe(*N, **{option: value}))
    assert ts.subscriptions() == []


def test_a_published_event_goes_to_no_waiting_taker(ts, other):
    taker = blocked(ts, other.in_, *N)
    publish(ts, 1)
    ts.out("n", 2)
    assert taker.result(PATIENCE) == ("n", 2)


def test_a_tuple_is_heard_of_only_when_it_first_becomes_visible(ts, dest):
    here, there = opened(ts.subscribe(*N)), opened(dest.subscribe(*N))
    ts.out("n", 1, delay=3600)
    ts.out("n", 2)
    for delay in (0, 0.01):
        with ts.claim("n", 2) as claim:
            claim.release(delay=delay)
    ts.rd("n", 2, timeout=PATIENCE)
    ts.collect(dest, "n", 2)
    assert [numbers(drain(sub)) for sub in (here, there)] == [[2], [2]]


def test_ten_thousand_events_are_buffered_by_default(ts):
    opened(ts.subscribe(*N))
    publish(ts, *range(10_001))
    assert [(each["lag"], each["dropped"]) for each in ts.subscriptions()] == [(10_000, 1)]


def test_subscribers_agree_on_the_order_of_concurrent_publishers(connect, ts, other):
    subs = [opened(space.subscribe(*N)) for space in (ts, other)]

    def send(space, first):
        for n in range(first, 60, 3):
            space.publish("n", n)

    for publisher in [background(send, connect().space(ts.name), first) for first in range(3)]:
        publisher.result(PATIENCE)
    one, another = (numbers(take(sub, 60)) for sub in subs)
    assert one == another
    assert sorted(one) == list(range(60))


def test_a_class_refuses_another_length_and_binds_only_its_label_and_space(ts, dest):
    ts.advertise("Seen(badge:int, sensor:int)")
    assert (ts.advertised(), dest.advertised()) == (["Seen(badge:int, sensor:int)"], [])
    for misfit in [("Seen", 17), ("Seen", 17, 29, 1)]:
        with pytest.raises(SchemaError):
            ts.out(misfit)
    assert ts.out("Heard", 17) and dest.out("Seen", 17)
