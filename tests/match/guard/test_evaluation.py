import decimal
import math
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linda.match.guard.functions import FUNCTIONS
from linda.match.values.canonical import Array, Record
from tests.match.guard.verdicts import UNKNOWN, query_over, row, verdict

SPELLINGS = {False: "x > 1", UNKNOWN: "x < 'a'", True: "x == 1"}
RISING = list(SPELLINGS)


@pytest.mark.parametrize(("a", "b"), list(product(RISING, repeat=2)))
def test_logic_has_three_values_as_in_sql(a, b):
    left, right = SPELLINGS[a], SPELLINGS[b]
    both, either = min(a, b, key=RISING.index), max(a, b, key=RISING.index)
    assert verdict(f"{left} and {right}", x=1) == both
    assert verdict(f"{left} or {right}", x=1) == either
    assert verdict(f"all(({left}) if i else ({right}) for i in [True, False])", x=1) == both
    assert verdict(f"any(({left}) if i else ({right}) for i in [True, False])", x=1) == either


VALUES = {
    "n": 10,
    "f": 0.1,
    "d": Decimal("0.1"),
    "yes": True,
    "nothing": None,
    "s": "account/Ann",
    "xs": [1, 2.0, Decimal(3)],
    "m": {"a": {"b": 1}, 1: "one", 0.1: "tenth"},
    "p": Record("Point", {"x": 1, "y": 2}),
    "day": date(2000, 1, 2),
    "when": datetime(2000, 1, 2, tzinfo=UTC),
    "grid": Array("|u1", (2, 1), b"ab"),
}
TRUE = [
    "n == 10.0 == Decimal(10)",
    "f == d and d + f == Decimal('0.2') and not f > d",
    "2**53 + 1 != float_max",
    "n / 4 == 2.5 and n // 4 == 2 and n % 4 == 2 and n ** -1 == f and -d < 0 < +d",
    "n & 2 == 2 and n | 1 == 11 and n ^ 2 == 8 and n << 1 == 20 and n >> 1 == 5 and ~n == -11",
    "yes and yes is True and yes != 1 and nothing is None and n is not null",
    "xs == [1.0, 2, 3] and xs != (1, 2, 3) and xs < [1, 2, 4] and xs[-1] == 3",
    "2 in xs and 3 in xs and 1.0 in xs and True not in xs and 'a' not in xs",
    "m.a.b == m['a']['b'] == 1 and m[1.0] == 'one' and m[d] == 'tenth' and 'a' in m and True not in m",
    "p.x + p['y'] == 3 and 'x' in p and p == Record('Point', {'y': 2.0, 'x': 1})",
    "{1, f} == {1.0, d} and {1} < {1, 2} and not {True} <= {1} and {1: f} == {1.0: d}",
    "'Ann' in s and s + '!' == 'account/Ann!' and 2 * 'ab' == 'abab'",
    "s.startswith('acc') and endswith(s, ('x', 'nn')) and s.lower() == 'account/ann' and upper('a') == 'A'",
    "' a '.strip() == 'a' == 'xax'.strip('x')",
    "like(s, 'account/*') and like(s, '*/A?n') and not like(s, 'account') and not like(s, 'a.*')",
    r"like('a*\nb', 'a\\**') and not like('ab', 'a\\*') and like('é—', '?—')",
    r"matches(s, '/[A-Z]\w+$') and not matches(s, '^Ann')",
    "abs(-n) == 10 and min(xs) == 1 and max(n, f, d) == 10 and len(s) == 11 and len(grid) == 2",
    "round(2.5) == 2 and round(1234, -2) == 1200 and round(Decimal('1.255'), ndigits=2) == 1.26",
    "sqrt(16) == 4 and math.hypot(3, Decimal(4)) == 5 and isclose(sin(math.pi), 0, abs_tol=1e-9)",
    "floor(2**53 + 1) == 2**53 + 1 and ceil(d) == 1 and isnan(nan) and isinf(-inf)",
    "day + timedelta(days=1) == date('2000-01-03') and day - date(2000, 1, 1) == timedelta(hours=12) * 2",
    "when == datetime('2000-01-02T09:00+09:00') and when != datetime('2000-01-02') and when != day",
    "all(xs[i] < xs[i + 1] for i in range(2)) and any(x > 2 for x in xs) and all([]) and not any([])",
    "all(x > 1 for x in xs if x != 1) and not any(x > 2 for x in xs if x < 3)",
    "any(a + b == 5 for a in xs for b in xs) and all(any(n == 1 for n in xs) and n > 0 for n in xs) and n == 10",
    "n in range(20) and 10.0 in range(20) and f not in range(10**18) and yes not in range(2)",
    "(1 if n > 5 else 1 / 0) == 1",
]
FALSE = [
    "yes == 1",
    "s == b'account/Ann'",
    "nothing == 0",
    "nan == nan",
    "Decimal('NaN') < n",
    "1 < n < 5",
    "5 < 1 < s",
]
UNDECIDED = [
    *("s < 1", "m.missing == 1", "xs[3] == 1", "xs[yes] == 1", "m[yes] == 'one'", "n.real == 10", "p._name == 'Point'"),
    *("n / 0 == 1", "d / 0 == 1", "f % 0 == 1", "n", "n and yes", "nothing", "(1 if n else 2) == 1", "1 < n < s"),
    *("yes + 1 == 2", "yes < 2", "-yes == -1", "sqrt(yes) == 1", "abs(yes) == 1", "s * yes == s", "s % 1 == s"),
    *("sqrt(-1) == 1", "(-8) ** f == 1", "10.0 ** 400 > 1", "10 ** 400 * f > 1", "f & 1 == 0", "round(inf) > 1"),
    *("when < datetime('2000-01-01')", "day < when", "day + 1 > day", "day + timedelta(days=3e6) > day"),
    *("1 in s", "1 in n", "like(n, '*')", "n.lower() == 1", "s.startswith(b'a')", "len(n) == 1", "min([]) == 1"),
    *("m < m", "nothing <= nothing", "all(x > 1 for x in n)", "{xs} == 1", "Decimal('sNaN') + 1 == 1", "all(xs)"),
]


@pytest.mark.parametrize(
    ("guard", "expected"),
    [(guard, answer) for answer, guards in {True: TRUE, False: FALSE, UNKNOWN: UNDECIDED}.items() for guard in guards],
)
def test_each_part_of_the_language(guard, expected):
    assert verdict(guard, **VALUES, float_max=2.0**53) == expected


def test_the_threads_decimal_context_plays_no_part():
    with decimal.localcontext(prec=2, traps=[decimal.FloatOperation, decimal.Inexact]):
        assert verdict("-d * 3 == -3.702 and d > 1.2", d=Decimal("1.234")) is True


INTEGERS = st.recursive(
    st.sampled_from(["a", "b", "0", "1", "7"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*"), inner)
        | st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner)
    ),
    max_leaves=5,
)
RELATIONS = st.sampled_from(["<", "<=", "==", "!=", ">", ">="])
CONDITIONS = st.recursive(
    st.builds("{} {} {} {} {}".format, INTEGERS, RELATIONS, INTEGERS, RELATIONS, INTEGERS),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from(["and", "or", "and not"]), inner)
        | st.builds("{}({} for a in range(b))".format, st.sampled_from(["all", "any"]), inner)
    ),
    max_leaves=4,
)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(CONDITIONS, st.integers(-3, 3), st.integers(-3, 3))
def test_a_well_typed_guard_agrees_with_python(guard, a, b):
    assert verdict(guard, a=a, b=b) is eval(guard, {"a": a, "b": b})


ODD = [math.nan, Decimal("sNaN"), Decimal("Infinity"), 10**3999, [[]], {}, b"", None, date.max, VALUES["grid"]]


@pytest.mark.parametrize("symbol", ["+", "*", "/", "//", "%", "**", "<<", "<", "==", "in"])
def test_no_operator_raises_on_odd_operands(symbol):
    query = query_over(f"(a {symbol} b) == 'never'", "ab")
    assert not any(query.accepts(row(0, a, b)) for a, b in product([*ODD, *VALUES.values()], repeat=2))


@pytest.mark.parametrize("name", sorted(FUNCTIONS.keys() - {"range"}))
def test_no_function_raises_on_odd_arguments(name):
    function = FUNCTIONS[name]
    for count in {function.fewest, min(function.most or 2, max(function.fewest, 2))}:
        query = query_over(f"{name}({', '.join('abb'[:count])}) == 'never'", "ab")
        assert not any(query.accepts(row(0, a, b)) for a, b in product([*ODD, *VALUES.values()], repeat=2))
