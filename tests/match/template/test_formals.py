import enum
import pickle
import typing
from dataclasses import dataclass, make_dataclass
from datetime import date
from decimal import Decimal
from uuid import UUID

import numpy as np
import pytest

from linda.errors import InvalidTemplate, LimitExceeded
from linda.limits import Limits
from linda.match.template.formals import ANY, formal, spell, template
from linda.match.values.canonical import Record


@dataclass
class Point:
    x: int


class Pair(typing.NamedTuple):
    a: int
    b: int


class Level(enum.IntEnum):
    LOW = 1


def resolved(*fields):
    form, params, _ = spell(fields)
    return form.resolve(params)


def test_python_fields_match_and_bind():
    label = resolved("label", formal("i", int), formal("f", float), 10)
    assert label.form.bindings(("label", 20, 1.5, 10)) == {"i": 20, "f": 1.5}
    assert label.matches(("label", 20, 1.5, 10))
    assert not label.matches(("label", "20", 1.5, 10))


@pytest.mark.parametrize(
    ("field", "text"),
    [
        (ANY, "?"),
        (object, "?"),
        (typing.Any, "?"),
        (None, "None"),
        (type(None), "?:None"),
        ("?x", '"?x"'),
        (Level.LOW, "1"),
        (np.float32(0.5), "0.5"),
        (Pair(1, 2), 'Record("Pair", {"a": 1, "b": 2})'),
        (int | None, "?:int|None"),
        (typing.Optional[date], "?:date|None"),  # noqa: UP045
        (typing.List, "?:list"),  # noqa: UP006
        (typing.Annotated[Decimal, "price"], "?:Decimal"),
        (typing.NewType("Id", UUID), "?:UUID"),
        (dict[str, list[Point | None]], "?:dict[str,list[Point|None]]"),
        (tuple[int, ...], "?:tuple[int,...]"),
        (tuple[()], "?:tuple[()]"),
        (np.ndarray, "?:ndarray"),
        (Record, "?:Record"),
        (make_dataclass("date", []), '?:"date"'),
        (formal("int"), "?int:any"),
        ([1, (int,), {"k": formal("x"), 2: [3]}], '[1, (?:int,), {"k": ?x, 2: [3]}]'),
    ],
)
def test_a_python_field_is_spelled(field, text):
    assert str(resolved(field, ...)) == f"({text}, ...)"


def test_templates_of_one_shape_share_a_form():
    first, second = spell(("a", 1, [2, int])), spell(("b", [1.0], [None, int]))
    assert first.form is second.form
    assert second.params == {"_0": "b", "_1": [1.0], "_2": None}


def test_keys_that_python_takes_for_equal_get_their_own_forms():
    assert not resolved({1: int}).matches(({True: 0},))
    assert resolved({True: int}).matches(({True: 0},))


def test_record_classes_are_gathered_at_any_depth():
    assert spell((formal("p", list[Point]), [Pair])).classes == {"Point": Point, "Pair": Pair}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ((), "at least one field"),
        (("a", object()), "field 1 .*object"),
        (("a", [int, object()]), r"field 1\[1\]"),
        (("\ud800",), "field 0"),
        (({int},), "field 0"),
        ((Pair(int, 1),), "field 0"),
        (({int: 1},), "a key"),
        ((..., 1), "last field"),
        (([1, ...],), "last field"),
        ((complex,), "cannot be a formal"),
        ((typing.Literal[1],), "cannot be a formal"),
        ((list[[]],), "cannot be a formal"),
        ((Level,), "arrives as int"),
        ((Point, make_dataclass("Point", [])), "both called Point"),
        (("a", template("(1)")), "whole template"),
    ],
)
def test_what_no_tuple_can_have_is_refused(fields, cause):
    with pytest.raises(InvalidTemplate, match=cause):
        spell(fields)


def test_limits_hold():
    cycle = [int]
    cycle.append(cycle)
    shared = [int]
    for _ in range(50):
        shared = [shared, shared]
    for fields in [(cycle,), (shared,), (1,) * 1025, (10**4001,)]:
        with pytest.raises(LimitExceeded):
            spell(fields, Limits(text_bytes=1000))


@pytest.mark.parametrize("arguments", [("a b",), (int,), ("_0",), ("x", 5), ("x", [int]), ("x", "int")])
def test_a_bad_formal_is_refused_at_once(arguments):
    with pytest.raises(InvalidTemplate):
        formal(*arguments)


def test_formals_and_templates_survive_pickling():
    anything, named, text = pickle.loads(pickle.dumps((ANY, formal("x", int | None), template("job(n, ?x)", n=1))))
    assert anything is ANY
    assert {named} == {formal("x", int | None)}
    assert repr(text) == "template('job(n, ?x)', n=1)"
    assert str(resolved(text)) == '("job", 1, ?x)'


@pytest.mark.parametrize(("text", "params"), [("(1,,)", {}), ("(n)", {}), ("(n)", {"n": object()}), (5, {})])
def test_a_text_template_is_checked_at_once(text, params):
    with pytest.raises(InvalidTemplate):
        template(text, **params)
