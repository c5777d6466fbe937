import pytest

from linda.errors import InvalidRequest
from linda.match.join.pattern import make_pattern
from linda.match.join.search import TooLong
from linda.match.join.stream import Matcher
from linda.match.values.canonical import Record
from tests.match.join.streams import FALLING, FLAT, NESTED, event, fired, market, stream


def matches(text, where, events, **options):
    pattern = make_pattern(text, where, {}, events=True)
    return fired(Matcher(pattern, **options), pattern, events)


def test_the_oldest_way_is_taken_and_its_events_are_used_up():
    events = stream(("a", 1), ("a", 1), ("b", 1), ("b", 1), ("b", 1), ("a", 1.0), ("a", 1))
    assert matches("a(?x), b(?x)", None, events) == [[0, 2], [1, 3], [6, 4]]


def test_a_strict_window_has_no_gaps():
    events = stream(("q", 5), ("q", 9), ("other", 0), ("q", 4))
    assert matches("q[2](?p)", "q[0].p > q[1].p", events) == [[0, 3]]
    assert matches("q[2](?p)", "q[0].p > q[1].p", events, strict=True) == [[1, 3]]


def test_an_event_without_the_by_value_is_passed_over():
    events = stream(("q", 1), ("q", Record("Q", {"org": "x"})), ("q", {}), ("q", {"org": "x"}))
    assert matches("q[2](?q)", None, events, by="q.org") == [[1, 3]]


def test_memory_is_bounded_over_all_by_values():
    pattern = make_pattern("a(?x), b(?x)", None, {})
    matcher = Matcher(pattern, by="x", most=10)
    assert fired(matcher, pattern, [event(n, "a", n) for n in range(50)]) == []
    assert (matcher.remembered, matcher.dropped) == (10, 40)
    assert fired(matcher, pattern, [event(50, "b", 45), event(51, "b", 39)]) == [[45, 50]]


def test_a_search_past_its_budget_says_so_and_keeps_the_event():
    pattern = make_pattern("a[3](?x), b(?x)", "a[0].x + a[1].x + a[2].x == b.x", {})
    matcher = Matcher(pattern)
    fired(matcher, pattern, [event(n, "a", 1) for n in range(200)])
    with pytest.raises(TooLong):
        matcher.push(event(200, "b", 0), [1])
    assert matcher.remembered == 201
    assert fired(matcher, pattern, [event(201, "b", 3)]) == [[0, 1, 2, 201]]


def test_the_widest_window_fills():
    events = [event(n, "q", -n) for n in range(1000)]
    assert matches("q[1000](?p)", "all(q[i].p > q[i + 1].p for i in range(999))", events) == [list(range(1000))]


def test_many_alike_parts_wait_for_enough_events():
    assert matches(", ".join(["a(?)"] * 14), None, [event(n, "a", 0) for n in range(14)]) == [list(range(14))]


@pytest.mark.parametrize(
    "option", [{"by": "x"}, {"by": 3}, {"strict": 1}, {"within": -1}, {"within": "1"}, {"keep": 1}, {"keep": 2.0}]
)
def test_a_bad_option_is_refused_by_name(option):
    with pytest.raises(InvalidRequest, match=f"^{next(iter(option))} must"):
        Matcher(make_pattern("a[2](?x), b(?y)", None, {}), **option)


@pytest.mark.parametrize(("text", "inside", "by"), [(FLAT, "", "org"), (NESTED, ".q", "q.org")])
def test_falling_quotes_are_found_among_twenty_companies(text, inside, by):
    events = list(market(4000, nested=bool(inside)))
    together = matches(text, FALLING.format(inside), events, keep=4000)
    assert len(together) > 100
    assert matches(text, FALLING.format(inside), events, by=by) == together


@pytest.mark.parametrize("price", [lambda n: n, lambda n: 5, lambda n: n % 3, lambda n: n // 3 * 3 - n % 3])
def test_prices_that_never_fall_four_times_cost_no_long_search(price):
    pattern = make_pattern(FLAT, FALLING.format(""), {})
    matcher = Matcher(pattern)
    quotes = [event(n, "quote", n, "x", price(n)) for n in range(1, 1101)]
    assert fired(matcher, pattern, [event(0, "forecast", 0, "x", 10**6), *quotes]) == []
    assert (matcher.remembered, matcher.dropped) == (1001, 100)
