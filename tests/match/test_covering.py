"""A query that is said to cover another accepts all that the other does."""

from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linda.match.covering import Region, RegionIndex
from linda.match.query import make_query

VALUES = [0, 1, 1.0, 0.1, Decimal("0.1"), Decimal(1), 2**53 + 1, 2.0**53, float("nan"), float("inf"), True, None]
VALUES += ["a", "b", b"a", (1,), date(2020, 1, 1), datetime(2020, 1, 1), datetime(2020, 1, 1, tzinfo=UTC)]
SYMBOLS = ["==", "<", "<=", ">", ">=", "!="]


def query(where, text="t(?x, ?y)", **params):
    return make_query(text, where, params)


def test_for_every_pair_of_bounds_covering_implies_accepting():
    rows = [(0, ("t", value, 0), 0, "", None) for value in VALUES]
    queries = [query(f"x {symbol} a", a=value) for symbol, value in product(SYMBOLS, VALUES)]
    judged = [(Region(each), {at for at, row in enumerate(rows) if each.accepts(row)}) for each in queries]
    pairs = [(wide, narrow) for (one, wide), (other, narrow) in product(judged, repeat=2) if one.covers(other)]
    assert len(pairs) > 2 * len(queries)
    assert all(narrow <= wide for wide, narrow in pairs)


@pytest.mark.parametrize(
    ("wide", "narrow"),
    [
        (None, "x % 2 == 0"),
        ("x < 10", "x < 5.5"),
        ("x <= 5", "x < 5"),
        ("1 < x < 9", "x == 3 and y != x"),
        ("x == 'a'", "'a' == x and y > 1"),
        ("x.price > 1", "x.price > 2"),
        ("x % 2 == 0", "1 > 2"),
    ],
)
def test_what_is_no_wider_is_covered(wide, narrow):
    assert Region(query(wide)).covers(Region(query(narrow)))
    assert not Region(query(narrow)).covers(Region(query(wide)))


def test_templates_must_be_the_same():
    assert Region(query("x < 9")).covers(Region(query("x < 5", "('t', ?x, ?y)")))
    assert not Region(query("x < 9")).covers(Region(query("x < 5", "t(?y, ?x)")))
    assert not Region(query("x < 9", "t(?x:int, ?y)")).covers(Region(query("x < 5")))


conjuncts = st.builds(
    "{} {} {}".format, st.sampled_from("xy"), st.sampled_from(["==", "==", "<", "!="]), st.integers(0, 2)
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.lists(conjuncts, max_size=3, unique_by=lambda text: text[:4]), min_size=5, max_size=12))
def test_the_index_finds_what_a_scan_does(guards):
    regions, index = [Region(query(" and ".join(each) or None)) for each in guards], RegionIndex()
    for at, region in enumerate(regions):
        index.add(at, region)
    index.discard(0, regions[0])
    kept = [*enumerate(regions)][1:]
    for region in regions:
        assert set(index.covering(region)) == {at for at, other in kept if other.covers(region)}
        if region.is_box:
            assert set(index.covered_by(region)) == {at for at, other in kept if region.covers(other)}


def test_many_ranges_cost_a_few_comparisons_each_and_their_covers_are_still_found(monkeypatch):
    def between(low, high):
        return Region(query("a <= x < b", a=low, b=high))

    covers, compared, index = Region.covers, [], RegionIndex()
    monkeypatch.setattr(Region, "covers", lambda *pair: compared.append(1) or covers(*pair))
    for low in [n * 7 % 1500 for n in range(1500)]:
        region = between(low, low + 1)
        assert not [*index.covering(region), *index.covered_by(region)]
        index.add(low, region)
    assert len(compared) < 60 * 1500
    for low in range(0, 1400, 100):
        assert [*index.covering(between(low + 0.25, low + 0.5))] == [low]
        assert [*index.covering(Region(query("x == a", a=low)))] == [low]
        assert [*index.covered_by(between(low - 0.5, low + 100))] == [*range(low, low + 100)]
