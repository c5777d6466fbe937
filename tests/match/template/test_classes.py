import pytest

from linda.errors import InvalidTemplate, LimitExceeded, SchemaError
from linda.match.query import make_query
from linda.match.template.classes import parse_class
from linda.match.template.notation import parse_template
from tests.match.guard.verdicts import row

SEEN = parse_class("Seen(badge:int, sensor:int)")
CLASSES = {"Seen": SEEN}


@pytest.mark.parametrize(
    ("text", "normal", "fields"),
    [
        (" Seen( badge : int,sensor:int, ) ", "Seen(badge:int, sensor:int)", ("Seen", 1, 2)),
        ("tick()", "tick()", ("tick",)),
        ("Note(int, tags: list[str] | None, x:any)", "Note(int, tags:list[str]|None, x)", ("Note", "a", None, 1.5)),
    ],
)
def test_a_class_has_one_spelling_and_admits_its_tuples(text, normal, fields):
    declared = parse_class(text)
    assert declared.text == parse_class(normal).text == normal
    declared.check(fields)
    assert declared.form.resolve({}).matches(fields)
    assert tuple(declared.form.bindings(fields).values()) == fields[1:]


@pytest.mark.parametrize(
    ("before", "after", "complaint"),
    [
        ("", "", "a label"),
        ("", '("Seen", a)', "a label"),
        ("Seen", "", r'"\("'),
        ("Seen(a) ", "b", "nothing after"),
        ("Seen(a, ", "a)", "no other field"),
        ("Seen(", "?a)", "a field's name"),
        ("Seen(", "...)", "a field's name"),
        ("Seen(a ", "int)", "a colon"),
        ("Seen(a:", ")", "a type"),
        ("Seen(a:", "integer)", "a type"),
    ],
)
def test_a_bad_class_is_refused_with_a_caret(before, after, complaint):
    with pytest.raises(InvalidTemplate, match=complaint) as refused:
        parse_class(before + after)
    assert str(refused.value).endswith(f"\n  {' ' * len(before)}^")


def test_a_class_is_within_the_limits_of_a_template():
    with pytest.raises(LimitExceeded):
        parse_class(f"Wide({', '.join(f'f{n}' for n in range(1024))})")


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [((1,), "sensor is missing"), ((1, 2, 3), "3 fields"), ((1, "2"), "sensor must be int"), ((True, 2), "badge must")],
)
def test_a_tuple_of_another_shape_is_refused_by_the_name_of_the_field(fields, complaint):
    with pytest.raises(SchemaError, match=complaint):
        SEEN.check(("Seen", *fields))


def test_fields_that_have_no_value_yet_are_passed_over():
    SEEN.check(("Seen", None, 2), unknown={1})
    with pytest.raises(SchemaError, match="sensor"):
        SEEN.check(("Seen", None, None), unknown={1})


def test_an_open_event_form_binds_every_advertised_field():
    query = make_query("Seen( ... )", "badge == 17", {}, classes=CLASSES)
    assert [query.accepts(row("Seen", *rest)) for rest in [(17, 2), (18, 2), (17,)]] == [True, False, False]
    assert parse_template(query.form.text).bindings(("Seen", 17, 2)) == {"badge": 17, "sensor": 2}


@pytest.mark.parametrize("text", ["Other(...)", "Seen(17, ...)", '("Seen", ...)', "Seen(P, R)", "(...)"])
def test_no_other_template_is_expanded(text):
    assert make_query(text, None, {}, classes=CLASSES).form.text == text
