import math
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import pytest
from hypothesis import given, settings

from linda.errors import InvalidTemplate
from linda.match.template.notation import parse_template
from linda.match.values.canonical import Array, Record
from linda.match.values.printing import show_tuple
from tests.match.strategies import tuples

LABEL = '("label", ?i:int, ?f:float, 10)'
POINT = Record("Point", {"x": 1})
NOON = datetime(2000, 1, 1, 12, tzinfo=UTC)


def resolved(text, **params):
    return parse_template(text, params).resolve(params)


@pytest.mark.parametrize(("i", "f"), [(20, 1.5), (0, 2.7)])
def test_a_match_binds_the_formals(i, f):
    template, fields = resolved(LABEL), ("label", i, f, 10)
    assert template.matches(fields)
    assert template.miss(fields) is None
    assert template.form.bindings(fields) == {"i": i, "f": f}


@pytest.mark.parametrize(
    ("fields", "field", "cause", "distance"),
    [
        (("label", 20, 1.5), None, "length", 1),
        (("label", 20, 1.5, 10, 2), None, "length", 1),
        (("other", 20, 1.5, 10), 0, "value", 1),
        (("label", 20, 1.5, 5), 3, "value", 1),
        (("label", "20", 1.5, 10), 1, "type", 1),
        (("label", 20, "1.5", 10), 2, "type", 1),
        (("label", 20, 1.5, 10.0), 3, "type", 1),
        (("label", "20", 1.5, 5), 3, "value", 2),
        (("other",), 0, "value", 4),
    ],
)
def test_a_miss_says_where_and_why(fields, field, cause, distance):
    template = resolved(LABEL)
    assert not template.matches(fields)
    miss = template.miss(fields)
    assert (miss.field, miss.cause, miss.distance) == (field, cause, distance)


def test_a_miss_names_the_place_within_a_field():
    miss = resolved('({"a": [_, ?int]})').miss(({"a": [0, "x"]},))
    assert miss.message == 'field 0["a"][1] is the str "x", not int'


@pytest.mark.parametrize(
    ("text", "accepted", "refused"),
    [
        ("1", [1], [1.0, True, Decimal(1), "1"]),
        ("nan", [math.nan], [0.0, Decimal("NaN")]),
        ("0.0", [-0.0], [0, False]),
        ('Decimal("1.10")', [Decimal("1.1")], [1.1]),
        (
            'datetime("2000-01-01T12:00:00Z")',
            [NOON.astimezone(timezone(timedelta(hours=9)))],
            [datetime(2000, 1, 1, 12)],
        ),
        ('{"a": 1, "b": [2]}', [{"b": [2], "a": 1}], [{"a": 1, "b": [2.0]}, {"a": 1, "b": (2,)}]),
        ("null", [None], [0, "null"]),
        ("_", [None, [1], POINT], []),
        ("?int", [0, 2**70], [True, 1.0]),
        ("?float", [1.0, math.nan], [1]),
        ("?:date", [date(2000, 1, 1)], [NOON]),
        ("?:UUID", [UUID(int=1)], [1]),
        ("?x:int|None", [1, None], [False]),
        ("?:list[str]", [[], ["a"]], [["a", 1], ("a",), "a"]),
        ("?:list[int]|str", [[1], "a"], [["a"]]),
        ("?:set[int]", [{1}], [{True}, frozenset({1})]),
        ("?:dict[str,int]", [{}, {"a": 1}], [{1: 1}, {"a": 1.0}, []]),
        ("?:tuple[int,...]", [(), (1, 2)], [(1, "a"), [1]]),
        ("?:tuple[int,str]", [(1, "a")], [(1,), ("a", 1), (1, "a", 2)]),
        ("?:tuple[()]", [()], [(1,)]),
        ("?:Point", [POINT], [Record("Job", {"x": 1}), {"x": 1}, "Point"]),
        ("?:list[Point|None]", [[POINT, None]], [[Record("Job", {})]]),
        ('?:"date"', [Record("date", {})], [date(2000, 1, 1)]),
        ("?:Record", [POINT], [{}]),
        ("?:ndarray", [Array("|u1", (1,), b"a")], [b"a"]),
        ("[1, ?int]", [[1, 2]], [(1, 2), [1.0, 2], [1], [1, 2, 3], [1, "2"], {0: 1, 1: 2}]),
        ("(?x,)", [(1,)], [1, [1]]),
        ("(?int)", [1], [(1,)]),
        (
            '{"a": _, 1: [?x]}',
            [{1: [0], "a": 0}],
            [{"a": 0}, {"a": 0, True: [0]}, {"a": 0, 1: 0}, {"a": 0, 1: [0], 2: 0}],
        ),
        ("[?x, ?x]", [[1, 1], [math.nan, math.nan]], [[1, 2], [1, 1.0]]),
    ],
)
def test_types_are_strict_at_every_depth(text, accepted, refused):
    template = resolved(f"({text})")
    for value in accepted + refused:
        expected = any(value is each for each in accepted)
        assert template.matches((value,)) is expected, value
        assert (template.miss((value,)) is None) is expected, value


def test_an_open_template_takes_any_further_fields():
    template = resolved('("a", ?x, ...)')
    assert [template.matches(("a", 1, 2, 3)[:n]) for n in (1, 2, 4)] == [False, True, True]
    assert resolved("(...)").matches((1,))


def test_nested_formals_bind_and_nested_actuals_have_paths():
    template = resolved('("a", {"k": [n, ?x]}, n + 1)', n=1)
    assert (template.form.positions, template.actuals) == ((0, 2), ("a", 2))
    assert template.nested == (((1, "k", 0), 1),)
    assert template.form.bindings(("a", {"k": [1, "v"]}, 2)) == {"x": "v"}
    assert str(template) == '("a", {"k": [1, ?x]}, 2)'


def test_a_form_is_simple_when_types_and_keys_decide():
    assert parse_template('("a", [1, n], ?x:int|None, ?:Point, ...)').simple
    assert not any(parse_template(text).simple for text in ["([?x])", "(?x, ?x)", "(?:list[str])"])


def test_a_signature_ignores_names_and_values_only():
    assert parse_template("(1, ?x:int|str)").signature == parse_template("(n, ?:str|int)").signature
    texts = ["(1, _)", "(_, 1)", "(1, _, ...)", "(1, _, _)", "(1, ?int)", '(1, ?:"int")', "(1, ?:Point)"]
    assert len({parse_template(text).signature for text in texts}) == len(texts)


def test_identity_ignores_spelling_only():
    assert resolved("job(1, [2, ? x])").identity == resolved("(label, n, [n + 1, ?x])", label="job", n=1).identity
    texts = ["(1, [2, ?x])", "(1.0, [2, ?x])", "(1, [2.0, ?x])", "(1, [2, ?y])", "(1, (2, ?x))", "(1, [2, ?x:int])"]
    assert len({resolved(text).identity for text in texts}) == len(texts)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("(job)", "parameter job"), ("(n + m)", "parameter m"), ("(1 / n)", "division by zero"), ("(9 ** 9 ** 9)", "")],
)
def test_an_actual_without_a_value_is_refused(text, cause):
    with pytest.raises(InvalidTemplate, match=f"{cause}.* no value|no value.*{cause}"):
        resolved(text, n=0)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(tuples, tuples)
def test_a_printed_tuple_is_a_template_for_itself(fields, other):
    template = resolved(show_tuple(fields))
    assert template.matches(fields)
    assert template.matches(other) == (template.miss(other) is None)
