from decimal import Decimal

import pytest

from linda.errors import InvalidGuard
from linda.match.guard.budget import UNITS
from linda.match.guard.expression import parse_expression
from linda.match.values.canonical import Record
from tests.match.guard.verdicts import UNKNOWN, query_over, row, verdict

COLLIDING = [n * (2**61 - 1) for n in range(20_000)]
TRAPS = [
    ("10 ** x > 0", 10**9),
    ("x ** x ** x > 0", 9),
    ("2 ** x > 0", 10**3999),
    ("1 << x > 0", 10**12),
    ("x * x > 0", 10**3999),
    ("len('ab' * x) > 0", 10**10),
    ("len(x * [0]) > 0", 10**9),
    ("round(1, x) == 0", -3_000_000),
    ("round(Decimal(1), x) == 1", 3_000_000),
    ("round(x) > 0", Decimal("1e300000")),
    ("floor(x) > 0", Decimal("1e300000")),
    ("x in range(5)", Decimal("1e300000")),
    ("len(set(x)) > 0", COLLIDING),
    ("all(i >= 0 for i in range(x))", 10**18),
    ("all(i >= 0 for i in range(x) for j in range(x) for k in range(x))", 100),
    ("[[[x] * 999] * 999] * 999 == [[[x] * 999] * 999] * 999", 0),
    ("len({((x,) * 9999,) * 9999}) == 1", 0),
    ("all(x.lower() != '' for i in range(9999))", "A" * 10**6),
    ("x.strip('b' * 99999 + 'a') == ''", "a" * 10**6),
    ("all(x in ['A' * 10**6] for i in range(9999))", "A" * 10**6),
    ("any(x < i for i in range(9999))", Record("R" * 10**6, {})),
    ("matches(x, '(a|b)*a(a|b){900}c')", "ab" * 10**6),
    ("all(not matches('', x + 'b' * i) for i in range(9999))", "a{1000}" * 20),
]


@pytest.mark.parametrize(("guard", "value"), TRAPS, ids=[guard for guard, _ in TRAPS])
def test_a_costly_guard_is_unknown_and_counted(guard, value):
    assert verdict(guard, x=value) == UNKNOWN
    query = query_over(guard, "x")
    assert not query.accepts(row(0, value))
    assert query.overruns == 1
    assert query.work <= 2 * UNITS


def test_an_overrun_decides_the_whole_guard_but_only_if_it_is_reached():
    assert verdict("10 ** n > 0 or True", n=10**9) == UNKNOWN
    assert verdict("n > 0 or 10 ** n > 0", n=10**9) is True


def test_each_tuple_has_a_budget_of_its_own():
    query = query_over("all(i >= 0 for i in range(x))", "x")
    assert [query.accepts(row(0, x)) for x in (10**9, 20_000, 20_000, 20_000)] == [False, True, True, True]
    assert query.overruns == 1


def test_a_pattern_that_would_backtrack_is_answered():
    assert verdict("matches(s, '^(a+)+$')", s="a" * 10_000 + "b") is False
    assert verdict("like(s, '*a*a*a*a*a*a*a*a*c')", s="a" * 10_000) is False


def test_large_but_reasonable_work_is_done():
    assert verdict("10 ** n > 1 ** (10 ** n) and 'needle' in s", n=3999, s="a" * 10**6 + "needle") is True


def test_work_on_parameters_alone_is_done_once():
    query = query_over("x < max(limits) and x in limits", "x", {"limits": list(range(10_000))})
    before = query.work
    assert all(query.accepts(row(0, x)) for x in range(5000, 5100))
    assert before > 10_000 > query.work - before


def test_only_work_beyond_the_trivial_is_reported():
    trivial, looping = query_over("1 < x < 5", "x"), query_over("all(i >= 0 for i in range(x))", "x")
    trivial.accepts(row(0, 1000))
    looping.accepts(row(0, 1000))
    assert trivial.work == 0
    assert looping.work >= 1000


@pytest.mark.parametrize("text", ["9 ** 9 ** 9", "[[[0] * 999] * 999] * 999", "['a' * 10 ** 7] * 999"])
def test_an_expression_pays_for_the_size_of_its_result(text):
    with pytest.raises(InvalidGuard, match="over its budget"):
        parse_expression(text).evaluate({})
