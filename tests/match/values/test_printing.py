import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linda.match.template.notation import parse_tuple, parse_value
from linda.match.values.canonical import Record, same
from linda.match.values.printing import glimpse, show, show_tuple
from tests.match.strategies import tuples, values

quick = settings(derandomize=True, deadline=None, max_examples=200)


@quick
@given(values | st.text("'\"\\a\n") | st.text("'\"\\a\n").map(str.encode))
def test_any_value_reads_back(value):
    text = show(value)
    assert text.isprintable()
    assert same(parse_value(text), value)
    assert show(parse_value(text)) == text


@quick
@given(tuples)
def test_any_tuple_reads_back(fields):
    assert same(parse_tuple(show_tuple(fields)), fields)


def nested(wrap):
    value = 1
    for _ in range(64):
        value = wrap(value)
    return value


@pytest.mark.parametrize(
    "value",
    [
        "é" * 1_000_000,
        list(range(20_000)),
        10**4000 - 1,
        nested(lambda x: [x]),
        nested(lambda x: Record("R", {"x": x})),
    ],
    ids=["long", "wide", "huge", "deep", "deep records"],
)
def test_large_values_read_back(value):
    assert same(parse_tuple(show_tuple((value,))), (value,))


def test_text_cannot_steer_a_terminal():
    assert show("é\x1b[2J\n\x9b\u202e") == r'"é\x1b[2J\n\x9b\u202e"'


def test_only_an_inner_tuple_of_one_has_a_comma():
    assert show_tuple(((1,),)) == "((1,))"


def test_a_glimpse_is_cut_short():
    assert glimpse("a" * 100, 5) == '"aaa…'
