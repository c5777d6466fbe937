from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pytest

from linda_client import ANY, InvalidTemplate, formal, template
from tests.rig.samples import MATCHING, NOT_MATCHING, TEMPLATE

SPELLINGS = {
    "python": ("label", formal("i", int), formal("f", float), 10),
    "notation": (template(TEMPLATE),),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_matching_table(ts, spelling):
    wanted = SPELLINGS[spelling]
    ts.out_many(NOT_MATCHING)
    assert ts.rdp(*wanted) is None
    for fields, bindings in MATCHING:
        ts.out(*fields)
        match = ts.inp(*wanted)
        assert match == fields
        assert {"i": match.i, "f": match["f"]} == bindings
    assert ts.rd_many(...) == NOT_MATCHING


def test_a_match_is_a_tuple_with_bindings_that_win_over_its_methods(ts):
    ts.out("row", 7, 8)
    match = ts.rd("row", formal("index"), formal("count"))
    label, first, second = match
    assert isinstance(match, tuple) and hash(match) == hash(("row", 7, 8))
    assert (label, first, second) == ("row", match.index, match.count) == ("row", 7, 8)
    assert (match[0], match[-1], match[1:]) == ("row", 8, (7, 8))
    assert not hasattr(match, "missing")
    with pytest.raises(KeyError):
        match["missing"]


def test_meta_tells_the_order_the_time_and_the_writer(connect, name):
    before = datetime.now(UTC) - timedelta(seconds=1)
    connect(name="alpha").space(name).out("a")
    connect(name="beta").space(name).out("b")
    first, second = (match.meta for match in connect().space(name).rd_many(str))
    assert first.seq < second.seq
    assert before <= first.time <= second.time <= datetime.now(UTC) + timedelta(seconds=1)
    assert (first.source, second.source) == ("alpha", "beta")


def test_a_lone_tuple_or_match_stands_for_the_fields(ts):
    ts.out(("a", 1))
    match = ts.in_(("a", int))
    ts.out(match)
    assert ts.in_(match) == ("a", 1)
    ts.out(["a", 1])
    ts.out((("a", 1),))
    assert ts.rd_many(...) == [(["a", 1],), (("a", 1),)]


def test_formals_accept_only_their_own_types(ts):
    day, moment = date(2000, 1, 1), datetime(2000, 1, 1)
    values = [1, 1.5, True, None, "s", b"s", day, moment, [1], ["s"], (1,), {"k": 1}, {1}, frozenset({2})]
    ts.out_many(("v", value) for value in values)
    accepted = {
        int: [1],
        float: [1.5],
        bool: [True],
        None: [None],
        str: ["s"],
        bytes: [b"s"],
        date: [day],
        datetime: [moment],
        list: [[1], ["s"]],
        list[str]: [["s"]],
        tuple: [(1,)],
        dict[str, int]: [{"k": 1}],
        set: [{1}],
        frozenset: [frozenset({2})],
        int | None: [1, None],
        ANY: values,
    }
    for kind, expected in accepted.items():
        assert repr([value for _, value in ts.rd_many("v", kind)]) == repr(expected), kind


def test_actuals_match_by_value(ts):
    tokyo = timezone(timedelta(hours=9))
    alike = [
        (float("nan"), float("nan")),
        ([float("nan")], [float("nan")]),
        (0.0, -0.0),
        (Decimal("1.10"), Decimal("1.1")),
        (datetime(2000, 1, 1, 9, tzinfo=tokyo), datetime(2000, 1, 1, tzinfo=UTC)),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
    ]
    for written, wanted in alike:
        ts.out("v", written)
        assert repr(ts.inp("v", wanted)[1]) == repr(written)


def test_actuals_are_strict_at_every_depth(ts):
    unlike = [
        ([1], [1.0]),
        ([[1]], [[True]]),
        ([(1,)], [[1]]),
        ({"k": 1}, {"k": True}),
        ({1: "k"}, {1.0: "k"}),
        ({1}, {True}),
        ({1}, frozenset({1})),
        (Decimal(1), 1),
        (date(2000, 1, 1), datetime(2000, 1, 1)),
        (datetime(2000, 1, 1), datetime(2000, 1, 1, tzinfo=UTC)),
    ]
    for written, wanted in unlike:
        ts.out("v", written)
        assert ts.rdp("v", wanted) is None, (written, wanted)
        assert ts.inp("v", written) is not None


def test_formals_inside_containers_need_the_same_length_or_keys(ts):
    ts.out_many([("p", [1, 2, 3]), ("p", (4, 5)), ("p", [6, 7])])
    ts.out_many([("p", {"x": 8, "y": 0, "z": 0}), ("p", {"y": 0, "x": 9})])
    assert [match.x for match in ts.rd_many("p", [formal("x", int), ANY])] == [6]
    assert [match.x for match in ts.rd_many("p", (formal("x"), 5))] == [4]
    assert [match.x for match in ts.rd_many("p", {"x": formal("x"), "y": 0})] == [9]


def test_a_name_used_twice_binds_equal_values(ts):
    ts.out_many([("pair", 1, 2), ("pair", 1, 1.0), ("pair", 3, 3)])
    assert ts.rd_many("pair", formal("x"), formal("x")) == [("pair", 3, 3)]


def test_an_ellipsis_stands_for_any_further_fields_or_none(ts):
    ts.out_many([("a",), ("b", 1), ("a", 1, 2), ("a", 3)])
    assert ts.rd_many("a", ...) == [("a",), ("a", 1, 2), ("a", 3)]
    assert ts.rd_many("a", int, ...) == [("a", 1, 2), ("a", 3)]
    assert [ts.in_(...)[0] for _ in range(4)] == ["a", "b", "a", "a"]


def test_a_python_string_is_never_notation(ts):
    ts.out("a", 1)
    assert ts.rdp("a", "?x") is None
    assert ts.rdp('("a", ?x)') is None
    ts.out("a", "?x")
    assert ts.rd_many("a", "?x") == [("a", "?x")]


def test_the_notation(ts):
    ts.out_many([(100,), ("client", 4, "answer"), ("quote", "IBM", 10.5), ("Seen", 17, 3)])
    ts.out("literals", True, None, Decimal("1.10"), date(2000, 1, 1))
    assert ts.rdp(template("(100)")) == (100,)
    assert ts.rdp(template('("client", index + 1, ? resp)', index=3)).resp == "answer"
    assert ts.rdp(template('("client", ?int, _)')) == ("client", 4, "answer")
    assert ts.rdp(template('("client", ?str, ?)')) is None
    assert ts.rdp(template('("client", ?date, ?)')).date == 4
    assert ts.rdp(template("quote(?org, 10.5)")).org == "IBM"
    assert ts.rdp(template("Seen(17, R)")).R == 3
    assert ts.rdp(template("Seen(17, R)", R=4)) is None
    assert ts.rdp(template('("literals", true, null, Decimal("1.1"), date("2000-01-01"))')) is not None


def test_a_parameter_is_a_value_whatever_it_looks_like(ts):
    ts.out_many([("a", 1), ("a", '?x")')])
    assert ts.rd_many(template('("a", text)', text='?x")')) == [("a", '?x")')]


def test_a_notation_error_shows_the_text_and_a_caret():
    with pytest.raises(InvalidTemplate) as refusal:
        template('("a", ?x:int 5)')
    assert '("a", ?x:int 5)' in str(refusal.value) and "^" in str(refusal.value)


def test_a_template_that_no_tuple_could_fit_is_refused(ts):
    for fields in [(), (..., "a"), ("a", complex), ("a", {formal("x")})]:
        with pytest.raises(InvalidTemplate):
            ts.rdp(*fields)
