import math
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linda.errors import InvalidGuard
from linda.match.query import make_query, reach
from linda.match.row import Metadata
from linda.match.values.canonical import Record
from linda.match.values.order import UNORDERED, ordinal
from tests.match.guard.verdicts import row


def test_a_guard_narrows_its_template_and_an_odd_tuple_breaks_nothing():
    query = make_query('("job", ?gb)', "gb <= free", {"free": 24})
    jobs = [("job", 8), ("job", "lots"), ("job", 24), ("job", 80), ("other", 1), ("job",)]
    assert [job for job in jobs if query.accepts(row(*job))] == [("job", 8), ("job", 24)]


def test_a_guard_reads_nested_formals_and_meta():
    where = "x == meta.seq and meta['source'] == 'ann' and meta.time == at and meta.error == error"
    params = {"at": datetime(1970, 1, 1, 0, 1, tzinfo=UTC), "error": "boom"}
    query = make_query('({"k": [0, ?x]})', where, params)
    assert query.accepts((7, ({"k": [0, 7]},), 60.0, "ann", Metadata(error="boom")))
    assert not query.accepts((7, ({"k": [0, 7]},), 60.0, "ann", None))


@pytest.mark.parametrize(
    ("text", "where", "params", "complaint"),
    [
        ("(?x)", "x < limit", {}, r"unknown name `limit`.*\(x\)\n  x < limit\n      \^"),
        ("(?x)", "True or all(i for i in x) or i", {}, "unknown name `i`"),
        ("(?x)", "x > 1", {"x": 1}, "both a formal and a parameter"),
        ("(?meta)", "True", {}, "rename the formal"),
        ("(?x)", "x > last", {"last": 1}, "no value here"),
        ("(?x)", "x > 1", {"prev": 1}, "rename the parameter"),
        ("(?x)", "x > inf", {"inf": 1}, "rename the parameter"),
        ("(?x)", "meta.colour == 1", {}, "meta.seq"),
        ("(?x)", "meta == 1", {}, "meta.seq"),
        ("(?x)", "matches(x, '(')", {}, "bad pattern"),
        ("(?x)", "matches(x, p)", {"p": r"(a)\1"}, "bad pattern"),
        ("(?x)", "x > date('soon')", {}, "not an ISO 8601 date"),
    ],
)
def test_a_bad_guard_is_refused_when_it_is_given(text, where, params, complaint):
    with pytest.raises(InvalidGuard, match=complaint):
        make_query(text, where, params)


def test_queries_of_one_text_keep_their_own_parameters():
    low, high = (make_query("(?x)", "x < n + 1", {"n": n}) for n in (1, 9))
    assert (low.accepts(row(5)), high.accepts(row(5))) == (False, True)


def test_identity_follows_the_parameters_that_the_guard_uses():
    def identity(**params):
        return make_query("(?x)", "x == n", params).identity

    assert identity(n=1) == identity(n=1, unused=2)
    assert len({identity(n=n) for n in (1, 1.0, True, "1", 0.0, -0.0, [1])}) == 7


def test_only_a_simple_template_without_a_guard_is_exact():
    cases = [("(1, ?x)", None), ("(1, ?x)", "True"), ("(?x, ?x)", None)]
    assert [make_query(text, where, {}).exact for text, where in cases] == [True, False, False]


def test_a_query_prints_on_one_line():
    assert str(make_query('("a", ?x)', "x <\nn", {"n": 2})) == '("a", ?x) where x < n with n = 2'


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("x < n", [((0,), (0,), (0, 5))]),
        ("n * 2 <= x", [((0,), (0, 10), (1,))]),
        ("n - 1 < x <= n + 1 and x < 100", [((0,), (0, 4), (0, 6))]),
        ("x > 1 and y.tags[0] == 'a'", [((1, "tags", 0), (1, "a"), (1, "a")), ((0,), (0, 1), (1,))]),
        ("x == 0.5", [((0,), (0, 0.5), (0, 0.5))]),
        *((where, []) for where in ("x < y", "x != 1", "x < 1 or x > 2", "not x < 1", "x < 1 / 0", "x < meta.seq")),
    ],
)
def test_ranges_come_from_conjuncts_narrowest_first(where, expected):
    assert list(make_query("(?x, ?y)", where, {"n": 5}).ranges) == expected


def test_an_actual_beside_a_nested_formal_is_a_range():
    assert make_query('({"id": 7, "v": ?v})', None, {}).ranges == (((0, "id"), (0, 7), (0, 7)),)


def test_what_cannot_be_reached_is_unordered():
    fields = (Record("P", {"x": [1]}), 5)
    assert reach(fields, (0, "x", 0)) == 1
    assert {ordinal(reach(fields, path)) for path in [(2,), (1, 0), (0, "y"), (0, "x", "k")]} == {UNORDERED}


def within_ranges(query, fields):
    return all(low <= ordinal(reach(fields, path)) <= high for path, low, high in query.ranges)


SYMBOLS = ["==", "<", "<=", ">", ">="]
AWKWARD = [
    *(0, 1, 1.0, True, -0.0, 0.1, 0.3, Decimal("0.1"), Decimal("0.3"), Decimal.from_float(0.1), 1e23, 10**23),
    *(Decimal("1e23"), Decimal("1e400"), Decimal("1e-400"), math.inf, math.nan, Decimal("NaN"), 2**53 + 1, 2.0**53),
    *("a", b"a", None, date(2000, 1, 1), datetime(2000, 1, 1), [0.1], [Decimal("0.1")], {1}),
]


@pytest.mark.parametrize("symbol", SYMBOLS)
def test_ranges_hold_for_every_awkward_pair(symbol):
    for bound in AWKWARD:
        query = make_query("(?x)", f"x {symbol} n", {"n": bound})
        assert all(within_ranges(query, (x,)) for x in AWKWARD if query.accepts(row(x)))


@st.composite
def guards_and_fields(draw):
    number = draw(st.floats(allow_nan=False))
    near = [number, math.nextafter(number, 0), Decimal(repr(number)), Decimal.from_float(number)]
    values = st.sampled_from(near) | st.sampled_from(AWKWARD)
    sides = st.tuples(st.sampled_from(["x", "y.k", "y[0]", "y[1.0]"]), st.sampled_from(["a", "b", "-a"]))
    conjunct = st.builds(str.join, st.sampled_from(SYMBOLS), sides.flatmap(st.permutations))
    where = " and ".join(draw(st.lists(conjunct, min_size=1, max_size=3)))
    inner = draw(values)
    holders = [{"k": inner, 0.0: inner, 1: inner}, Record("R", {"k": inner}), [inner, inner], inner]
    return where, {"a": draw(values), "b": draw(values)}, [(x, y) for x in [*near, draw(values)] for y in holders]


@settings(derandomize=True, deadline=None, max_examples=400)
@given(guards_and_fields())
def test_ranges_are_necessary_conditions(case):
    where, params, tuples = case
    query = make_query("(?x, ?y)", where, params)
    assert all(low <= high for _, low, high in query.ranges)
    assert all(within_ranges(query, fields) for fields in tuples if query.accepts(row(*fields)))
