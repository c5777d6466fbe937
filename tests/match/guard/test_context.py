"""What a subscription's guard sees beside the event, its switches, and priorities."""

from datetime import UTC, datetime

import pytest

from linda.errors import InvalidGuard
from linda.match.guard.lambdas import translate
from linda.match.query import make_query
from linda.match.row import Circumstances


def quote(price, seq=1, time=0.0):
    return (seq, ("quote", {"price": price}), time, "feed", None)


def watching(where, **params):
    return make_query('quote({"price": ?price})', where, params, events=True)


def around(now=0.0, kind="out", **earlier):
    return Circumstances(now, kind, **earlier)


def test_a_guard_sees_a_price_cross_a_limit():
    query = watching("prev is not None and price < limit <= prev.price", limit=10)
    assert query.accepts(quote(9), around(prev=quote(10)))
    assert not query.accepts(quote(8), around(prev=quote(9)))
    assert not query.accepts(quote(9), around())


def test_an_earlier_event_has_its_own_meta():
    query = watching("last is None or meta.time - last.meta.time > timedelta(seconds=5) and last.meta.seq == 1")
    assert query.accepts(quote(1), around(prev=quote(1)))
    assert query.accepts(quote(1, 2, 6.0), around(last=quote(1)))
    assert not query.accepts(quote(1, 2, 4.0), around(last=quote(1)))


@pytest.mark.parametrize("where", ["prev.price > 0", "not prev.price > 0", "prev.meta.seq > 0"])
def test_a_member_of_no_event_is_unknown(where):
    assert not watching(where).accepts(quote(1), around())


def test_a_guard_sees_the_time_and_the_kind():
    query = watching("now() == at and meta.kind == 'in'", at=datetime(1970, 1, 1, 0, 1, tzinfo=UTC))
    assert query.accepts(quote(1), around(60.0, "in"))
    assert not query.accepts(quote(1))
    assert not query.accepts(quote(1), around(61.0, "in"))
    assert not query.accepts(quote(1), around(60.0, "out"))


@pytest.mark.parametrize(
    ("where", "context"),
    [
        ("price > 1 and meta.seq > now", set()),
        ("any(prev > 1 for prev in [price])", set()),
        ("any(prev > 1 for prev in [prev.price])", {"prev"}),
        ("last is None or now() > meta.time and meta.kind == 'in'", {"last", "now", "kind"}),
    ],
)
def test_a_query_says_which_context_it_reads(where, context):
    assert watching(where, now=1).context == context


def test_the_context_gives_no_range():
    assert watching("price < prev.price and price > now().x and prev.price > 3").ranges == ()


@pytest.mark.parametrize(
    ("where", "events", "complaint"),
    [
        ("prev is None", False, "`prev` is reserved"),
        ("x > last.x", False, "`last` is reserved"),
        ("x > now()", False, "only a subscription"),
        ("meta.kind == 'in'", False, "for subscriptions"),
        ("x > now(1)", True, "too many arguments"),
        ("x > prev.y", True, r"`prev` has no 'y'.*\(x\)"),
        ("last.meta.kind == 'in'", True, "seq, time, source"),
        ("meta.colour == 1", True, "meta.kind"),
    ],
)
def test_context_that_has_no_value_is_refused(where, events, complaint):
    with pytest.raises(InvalidGuard, match=complaint + r"(?s:.*)\^"):
        make_query("(?x)", where, {}, events=events)


def test_a_lambda_spells_the_context():
    text, params = translate(lambda price, prev, meta: price < prev.price and meta.time < now(), ["price"])  # noqa: F821
    query = watching(text, **params)
    assert query.context == {"prev", "now"}
    assert query.accepts(quote(1), around(1.0, prev=quote(2)))


@pytest.mark.parametrize(
    ("where", "on", "off"),
    [
        ("on and price > 0", True, False),
        ("on and price > 0", False, True),
        ("on and price > 0", 1, True),
        ("price > 0 and (1 / on > 0 and price < 9)", 0, True),
        ("0 < on < price", -1, True),
        ("on or price > 0", False, False),
        ("price > 0 and (on or prev is None)", False, False),
        ("price > 0 and (on or meta.seq > 0)", False, False),
    ],
)
def test_a_conjunct_over_parameters_alone_is_a_switch(where, on, off):
    query = watching(where, on=on)
    assert query.off is off
    assert query.accepts(quote(1), around()) is not off


def test_a_measure_reads_formals_parameters_and_context():
    measure = watching(None, weight=3).measure("weight * (price - prev.price)")
    assert measure.context == {"prev"}
    assert measure(quote(5), around(prev=quote(1))) == 12
    assert measure(quote(5), around()) is None


def test_a_measure_past_its_budget_is_unknown_and_a_bad_one_is_refused():
    assert watching(None).measure("10 ** price")(quote(10**9), around()) is None
    with pytest.raises(InvalidGuard, match="unknown name `weight`"):
        watching(None).measure("price * weight")
