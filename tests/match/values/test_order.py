import math
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import pairwise
from uuid import UUID

from hypothesis import given, settings

from linda.match.values.order import UNORDERED, descending, ordinal
from tests.match.strategies import values

FAMILIES = [
    [-math.inf, -1, Decimal("0.1"), 0.1, 1, Decimal("1." + "0" * 40 + "1"), float(2**53), 2**53 + 1, 10**400, math.inf],
    ["", "a", "ab", "b"],
    [b"a", b"b"],
    [False, True],
    [date(2000, 1, 1), date(2000, 1, 2)],
    [datetime(1999, 1, 1)],
    [datetime(1998, 1, 1, tzinfo=UTC)],
    [timedelta(-1), timedelta(0)],
    [UUID(int=1), UUID(int=2)],
    [(), (1,), (1, "a"), (1.5,), ("a",), (None,)],
    [[], [0]],
    [None],
]


def test_families_follow_each_other_and_each_is_in_order():
    ordinals = [ordinal(value) for family in FAMILIES for value in family]
    assert all(a < b for a, b in pairwise(ordinals))


def test_descending_reverses_each_family_in_place():
    ordinals = [descending(ordinal(value)) for family in FAMILIES for value in reversed(family)]
    assert all(a < b for a, b in pairwise(ordinals))


def test_equal_numbers_tie():
    assert ordinal(1) == ordinal(1.0) == ordinal(Decimal("1.0")) != ordinal(True)


def test_what_has_no_order_is_unordered():
    for value in (math.nan, Decimal("NaN"), None, {}, {1}):
        assert ordinal(value) == descending(ordinal(value)) == UNORDERED


@settings(derandomize=True, deadline=None)
@given(values, values)
def test_any_two_ordinals_compare_one_way(a, b):
    for x, y in ((ordinal(a), ordinal(b)), (descending(ordinal(a)), descending(ordinal(b)))):
        assert [x < y, x == y, x > y].count(True) == 1
