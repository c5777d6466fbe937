import pytest

from linda.match.join.pattern import make_pattern
from linda.match.join.search import TooLong, find_stored
from tests.match.join.streams import FALLING, FLAT, event, market, numbers, stored, stream

MILLION = 1_000_000


def among_a_million(text, where, payments, orders=range(MILLION)):
    """Finds a pattern among a million orders and some payments, which can be looked up by their ids."""
    ids = {"order": orders, "payment": payments}

    def fetch(part, query):
        label, *wanted = query.template.actuals
        wanted += [span.low[1] for span in query.ranges if span.low == span.high]
        for n in [n for n in wanted if n in ids[label]] if wanted else ids[label]:
            yield event(n + MILLION * (label == "payment"), label, n)

    return numbers(find_stored(make_pattern(text, where, {}), fetch))


def test_two_forks_are_found_both_or_neither():
    forks = stream(("fork", 2), ("fork", 1))
    text = "fork(a) as left, fork(b) as right"
    found = [stored(make_pattern(text, None, {"a": 1, "b": b}), forks) for b in (2, 1, 3)]
    assert found == [[1, 0], None, None]


def test_tuples_of_two_spaces_may_have_one_number():
    events = [event(1, "a", 1, space="x"), event(1, "a", 1, space="y")]
    assert stored(make_pattern('a(?n) @ "x", a(?n) @ "y"', None, {}), events) == [1, 1]


@pytest.mark.parametrize("payments", [1, 300, 900_000])
@pytest.mark.parametrize(("text", "where"), [("order(?id), payment(?id)", None), ("order(?a), payment(?b)", "a == b")])
def test_a_keyed_join_is_not_a_scan(text, where, payments):
    first = 999_000 if payments < 1000 else 100
    assert among_a_million(text, where, range(first, first + payments)) == [first, MILLION + first]


def test_a_conjunct_on_one_event_goes_to_the_index():
    assert among_a_million("order(?a), payment(?b)", "a == 999999", range(5, MILLION)) == [999_999, MILLION + 5]


@pytest.mark.parametrize(("text", "where"), [("order(?id), payment(?id)", None), ("order(?a), payment(?b)", "a == b")])
@pytest.mark.parametrize("orders", [2500, 5000])
def test_a_join_by_an_equality_has_budget_enough_at_any_size(text, where, orders):
    last = orders - 1
    assert among_a_million(text, where, range(last, MILLION), range(orders)) == [last, MILLION + last]


@pytest.mark.parametrize(
    ("text", "where"),
    [("order(?a), payment(?b)", "a + b < 0"), ("order(?id), payment(?id), order(?b)", "id + b < 0")],
)
def test_a_search_past_its_budget_says_so(text, where):
    with pytest.raises(TooLong):
        among_a_million(text, where, range(MILLION))


def test_falling_quotes_are_found_in_a_store():
    events, pattern = list(market(2000)), make_pattern(FLAT, FALLING.format(""), {})
    assert pattern.holds([events[number] for number in stored(pattern, events)], 0.0)


def test_a_formal_that_a_guard_cannot_name_still_joins():
    events = stream(*[("a", [n]) for n in range(50)], ("b", 49))
    assert stored(make_pattern("a([?last]), b(?last)", None, {}), events) == [49, 50]
