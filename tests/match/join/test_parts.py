import pytest

from linda.errors import InvalidTemplate, LimitExceeded
from linda.match.join.parts import PartSyntax, parse_parts


def test_a_part_has_a_window_a_name_and_a_space():
    assert parse_parts('quote[4](?p, "a,@") as q @ "market", fork(n)') == (
        PartSyntax("q", 'quote(?p, "a,@")', 4, "market"),
        PartSyntax("fork", "fork(n)", None, None),
    )


def test_parts_with_one_label_are_numbered():
    assert [part.name for part in parse_parts("f(1), f(2) as g, f(3), f(4)")] == ["f", "g", "f_2", "f_3"]


@pytest.mark.parametrize(
    ("before", "rest", "complaint"),
    [
        ("", "", "expected a part"),
        ("a(1),", "", "expected a part"),
        ("a(1) ", "b(2)", "expected a comma"),
        ("a(1), b[3](?x ", "?y)", "expected a comma, or a colon"),
        ("a(1), b(1,", ",2)", "expected a value"),
        ("a(1), b(2", "", r"expected \)"),
        ("a[", "0](1)", "size of a window"),
        ("a[2]", "", "the fields"),
        ("a(1) as ", "not", "its own meaning"),
        ("a(1) @ ", "jobs", "in quotes"),
        ("a(1) as x, b(1) as ", "x", "two parts are called x"),
    ],
)
def test_a_mistake_has_a_caret_under_the_whole_text(before, rest, complaint):
    with pytest.raises(InvalidTemplate, match=complaint) as raised:
        parse_parts(before + rest)
    assert str(raised.value).split("\n")[1:] == [f"  {before}{rest}", f"  {' ' * len(before)}^"]


@pytest.mark.parametrize("text", ["a[1000](1), b[25](1)", "a(1), " * 3000 + "a(1)"])
def test_a_huge_pattern_is_refused(text):
    with pytest.raises(LimitExceeded):
        parse_parts(text)
