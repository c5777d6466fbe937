import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linda.errors import InvalidGuard, LimitExceeded
from linda.match.query import check_filter, make_query
from tests.match.guard.verdicts import UNKNOWN, row


def selects(text, properties):
    return make_query("(...)", {"selector": text}, {}).accepts(row("message", properties))


def verdict(text, properties):
    holds, fails = selects(text, properties), selects(f"NOT ({text})", properties)
    assert not (holds and fails)
    return holds if holds or fails else UNKNOWN


@pytest.mark.parametrize(
    ("written", "value"),
    [
        *[("57", 57), ("-957", -957), ("+62", 62), ("0", 0), ("1_000L", 1000), ("017", 15), ("0x1E", 30), ("0b11", 3)],
        *[("-9223372036854775808", -(2**63)), ("0xFFFFFFFFFFFFFFFFL", -1), ("0x1E+1", 31)],
        *[("7E3", 7e3), ("-57.9e+2", -5790.0), ("7.", 7.0), (".5", 0.5), ("2d", 2.0), ("09.5", 9.5), ("0x1.8p1", 3.0)],
        *[("0.1f", 0.10000000149011612), ("'it''s'", "it's"), ("''", ""), (r"'a\n'", r"a\n"), ("tRuE", True)],
    ],
)
def test_literals_are_those_of_java_and_sql(written, value):
    assert selects(f"x = {written}", {"x": value})


@pytest.mark.parametrize(
    ("text", "x", "expected"),
    [
        *[(text, None, UNKNOWN) for text in ("x = 1", "x <> 1", "x + 1 > 0", "x", "x IN ('a')", "x NOT LIKE 'a'")],
        *[("x IS NULL", None, True), ("x IS NOT NULL", 0, True), ("X is null", 1, True), ("y = y", 1, UNKNOWN)],
        *[("y = 1 OR x", True, True), ("y = 1 AND x", False, False), ("y = 1 AND x", True, UNKNOWN)],
        *[(text, "2", False) for text in ("x > 1", "x = 2", "x <> 2", "x + x = x + x", "-x <> 0", "x >= x")],
        *[("x = 1", True, False), ("x <> FALSE", True, True), ("x + 1 > y", "2", UNKNOWN), ("x", 1, UNKNOWN)],
        *[("x = 10.0", 10, True), ("x = 0.1", Decimal("0.1"), True), ("x = 9007199254740992.0", 2**53 + 1, True)],
        *[("x / 2 = 3", 7, True), ("x / 2 = -3", -7, True), ("x / 2.0 = 3.5", 7, True), ("x / 2 = 3.5", 7.0, True)],
        *[
            ("x / 0 > 0", 1, UNKNOWN),
            ("x = 1 / 0", 1, UNKNOWN),
            ("x / 0 > 1E308", 1.0, True),
            ("x/0 = x/0", 0.0, False),
        ],
        *[("x = 1 + 2 * 3 - -4 - 1", 10, True), ("x > 0.5", 10**400, UNKNOWN), ("(x > 1) = TRUE", 2, True)],
        *[("x BETWEEN 15 AND 19", 19, True), ("x NOT BETWEEN 15 AND 19", 20, True), ("x between 2 and 1", 1, False)],
        *[("x BETWEEN 1 AND 2", "1", False), ("x NOT BETWEEN 1 AND 2", "1", False), ("x BETWEEN 5 AND y", 1, False)],
        *[("x IN ('UK', 'US')", "US", True), ("x IN ('UK')", "uk", False), ("x NOT IN ('1')", 1, True)],
        *[("x LIKE '12%3'", "123", True), ("x LIKE '12%3'", "1234", False), ("x LIKE 'l_se'", "loose", False)],
        *[("x LIKE '_%'", "é\n", True), ("x LIKE 'a*?.'", "abcd", False), ("x LIKE '1'", 1, False)],
        *[(r"x LIKE '\_%' ESCAPE '\'", "_foo", True), (r"x LIKE '\_%' ESCAPE '\'", "bar", False)],
        *[
            (r"x LIKE '\_'", r"\a", True),
            ("x LIKE '!!!%' ESCAPE '!'", "!%", True),
            ("x LIKE '%%' ESCAPE '%'", "a", False),
        ],
    ],
)
def test_a_selector_is_true_false_or_unknown(text, x, expected):
    assert verdict(text, {"x": x}) == expected


@pytest.mark.parametrize("name", ["$a", "_1", "größe", "JMSType", "meta", "last", "nan", "lambda", "notes"])
def test_a_name_is_any_of_javas_but_a_keyword(name):
    assert selects(f"{name}\t=\n1", {name: 1})


def test_an_empty_selector_selects_everything():
    assert selects(" ", {})


@pytest.mark.parametrize(
    ("before", "after", "complaint"),
    [
        *[("a ", "== 1", "`=`"), ("a ", "!= 1", "`<>`"), ("a = ", '"b"', "single quotes"), ("a = ", "'b", "close")],
        *[("a = 1 ", "-- why", "no comments"), ("a", ".b = 1", "not part"), ("a = ", "NULL", "IS NULL")],
        *[("a =", "", "a name or a value"), ("(a = 1", "", r"`\)`"), ("a ", "b", "an operator")],
        *[("", "1 + a", "a condition"), ("a AND ", "'b'", "a condition"), ("", "'a' + 1 = 2", "a number")],
        *[("a < ", "'b'", "only with = and <>"), ("", "1 < a < 3", "a number"), ("a = ", "NOT b", "a name or")],
        *[("a IN (", ")", "a string"), ("a IN (", "1)", "a string"), ("", "'a' IN ('a')", "a name before IN")],
        *[("a LIKE ", "b", "a string"), ("a LIKE 'b' ESCAPE ", "''", "one character"), ("a IS ", "1", "NULL")],
        *[("a LIKE ", "'b!' ESCAPE '!'", "ends with"), ("a NOT ", "= 1", "BETWEEN"), ("a BETWEEN 1 ", "OR 2", "AND")],
        *[("a = ", number, "out of range") for number in ("9223372036854775808", "1e999", "1e39f", "9" * 5000)],
        *[("a = ", number, "as in Java") for number in ("09", "1_", "1.2.3", "0x", "1e")],
        ("", "escape = 1", "a name or a value"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_selector_is_refused_with_a_caret(before, after, complaint):
    with pytest.raises(InvalidGuard, match=complaint) as refused:
        check_filter("selector", before + after)
    assert str(refused.value).endswith(f"\n  {' ' * len(before)}^")


@pytest.mark.parametrize("text", ["(" * 8000, "NOT " * 200 + "a", "a" + "+a" * 7000 + "=1"], ids=len)
def test_depth_is_bounded(text):
    with pytest.raises(InvalidGuard, match="too deeply"):
        check_filter("selector", text)


def test_length_is_bounded_and_a_long_flat_selector_is_not_deep():
    assert selects(" OR ".join(f"a = {n}" for n in range(1000)), {"a": 999})
    with pytest.raises(LimitExceeded):
        check_filter("selector", "a" * 20_000)


def joined(template, *parts):
    return st.builds(template.format, *parts)


SUMS = st.recursive(
    st.sampled_from(["a", "b", "0", "2", "-3"]),
    lambda sums: joined("{} {} {}", sums, st.sampled_from("+-*/"), sums) | joined("-({})", sums),
    max_leaves=4,
)
NOT = st.sampled_from(["", "NOT"])
CONDITIONS = st.recursive(
    joined("{} {} {}", SUMS, st.sampled_from(["=", "<>", "<", "<=", ">", ">="]), SUMS)
    | joined("{} {} BETWEEN {} AND {}", SUMS, NOT, SUMS, SUMS)
    | joined("s {} LIKE '{}'", NOT, st.text("xy%_", max_size=4))
    | joined("s {} IN ('x', 'xy')", NOT)
    | joined("a IS {} NULL", NOT),
    lambda tests: joined("{} {} {}", tests, st.sampled_from(["AND", "OR"]), tests) | joined("{} ({})", NOT, tests),
    max_leaves=4,
)
NUMBERS = st.none() | st.integers(-7, 7)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(CONDITIONS, NUMBERS, NUMBERS, st.none() | st.text("xy", max_size=3))
def test_a_well_typed_selector_agrees_with_sql(text, a, b, s):
    with closing(sqlite3.connect(":memory:")) as database:
        (answer,) = database.execute(f"SELECT {text} FROM (SELECT ? a, ? b, ? s)", (a, b, s)).fetchone()
    assert verdict(text, {"a": a, "b": b, "s": s}) == (UNKNOWN if answer is None else bool(answer))
