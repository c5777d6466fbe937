from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import pytest

from linda.errors import InvalidGuard, LimitExceeded
from linda.match.guard.expression import parse_expression
from linda.match.values.canonical import Array, Record


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("index * 7 + 1", 22),
        ("sqrt(4)", 2.0),
        ("[true, false, null, -inf, nan, -0.0, b'a']", [True, False, None, -1e999, float("nan"), -0.0, b"a"]),
        ("Decimal('1.10') * 2", Decimal("2.20")),
        ("-Decimal('1.0000000000000000000000000000000001')", Decimal("-1.0000000000000000000000000000000001")),
        ("date('2000-01-01')", date(2000, 1, 1)),
        ("datetime('2000-01-01T00:00+09:00')", datetime(2000, 1, 1, tzinfo=timezone(timedelta(hours=9)))),
        ("timedelta(1, microseconds=2)", timedelta(1, 0, 2)),
        ("UUID('00000000-0000-0000-0000-000000000001')", UUID(int=1)),
        ("(set(), frozenset({1}), {(1, 2): {3}}, ())", (set(), frozenset({1}), {(1, 2): {3}}, ())),
        ("Record('Point', {'x': 1})", Record("Point", {"x": 1})),
        ("Array('|u1', (2,), b'ab')", Array("|u1", (2,), b"ab")),
        ("  1 +  # one\n  2\n", 3),
    ],
)
def test_an_expression_gives_a_value_of_the_right_type(text, expected):
    assert repr(parse_expression(text).evaluate({"index": 3})) == repr(expected)


def test_names_are_the_free_ones():
    assert parse_expression("any(i > low for i in range(n)) and true and date(day) > math.pi").names == {
        "low",
        "n",
        "day",
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 / 0", "division by zero"),
        ("Decimal(0) / 0", "division by zero"),
        ("'a' < 1", "str and int have no order"),
        ("{'a': 1}.b", "no key 'b'"),
        ("1 + n", "unknown name `n`"),
        ("date('soon')", "not an ISO 8601 date"),
        ("Decimal('1e300000')", "--max-digits"),
        ("Record('no name', {})", "identifier"),
        ("Array('<f8', (2,), b'')", "16 bytes"),
    ],
)
def test_an_expression_without_a_value_says_why(text, cause):
    with pytest.raises(InvalidGuard, match=cause):
        parse_expression(text).evaluate({})


def test_a_result_keeps_to_the_limits():
    with pytest.raises(LimitExceeded, match="--max-nesting"):
        parse_expression("[" * 70 + "]" * 70).evaluate({})
