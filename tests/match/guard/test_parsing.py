import contextlib
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linda.errors import InvalidGuard, LimitExceeded, LindaError
from linda.match.guard import tree
from linda.match.guard.expression import parse_expression
from linda.match.guard.parsing import parse
from tests.match.guard.verdicts import query_over, row


@pytest.mark.parametrize(
    ("text", "complaint", "rest"),
    [
        ("x = 1", "`==`", "= 1"),
        ("x <", "unfinished", ""),
        ("  x < (1", "never closed", "(1"),
        ("'é' < open('f')", "`open` is not a function", "open('f')"),
        ("x > 1 and\n  x.pop()", "`x.pop` is not a function", "x.pop()"),
        ("1 < x.__class__", "not part of the guard language", "x.__class__"),
        ("x is 1", "after `is`", "1"),
        ("1 < len(x, x)", "too many arguments", "len(x, x)"),
        ("max(x, key=y)", "cannot take `key`", "y)"),
        ("x == range(3)", "only follow `in`", "range(3)"),
        ("all(a for a, b in x)", "one name", "a, b in x)"),
        ("x == '\\ud800'", "lone surrogate", "'\\ud800'"),
        ("x\0", "cannot be written", " "),
        ("", "expected an expression", ""),
    ],
)
def test_an_error_points_at_the_fault(text, complaint, rest):
    with pytest.raises(InvalidGuard) as caught:
        parse(text)
    message, shown, caret = str(caught.value).split("\n")
    assert complaint in message
    assert shown[caret.index("^") :] == rest


@pytest.mark.parametrize(
    "text",
    ["lambda: 1", "(y := 1)", "f'{x}'", "x[1:]", "[*x]", "{**x}", "1j", "...", "x @ x", "[i for i in x]", "1]+\n[2"],
)
def test_the_rest_of_python_is_refused(text):
    with pytest.raises(InvalidGuard):
        parse(text)


DEEP = {
    "signs": "-" * 16_000 + "1",
    "nots": "not " * 4000 + "x",
    "sums": "1+" * 8000 + "1",
    "powers": "2**" * 5000 + "2",
    "brackets": "(" * 8000 + ")" * 8000,
    "attributes": "x" + ".a" * 8000,
    "loops": "all(x " + "for x in x " * 1400 + ")",
    "chains": "(1<" * 60 + "1" + "<1)" * 60,
}


@pytest.mark.parametrize("text", DEEP.values(), ids=DEEP)
def test_deep_nesting_is_refused(text):
    with pytest.raises(InvalidGuard, match="nested"):
        parse(text)


@pytest.mark.parametrize("layer", ["-({})", "abs({})", "[{}][0]", "(1 if all({} == 1 for i in [1]) else 1)"])
def test_the_deepest_guard_that_parses_also_runs(layer):
    text = "x"
    with contextlib.suppress(InvalidGuard):
        while parse(f"abs({layer.format(text)}) == 1"):
            text = layer.format(text)
    assert query_over(f"abs({text}) == 1", "x").accepts(row(0, 1))


@pytest.mark.parametrize(
    ("text", "limit"),
    [("'" + "é" * 9000 + "'", "text-bytes"), ("9" * 4001, "digits"), ("9" * 5000, "digits")],
    ids=lambda text: text[:12],
)
def test_limits_are_refused_by_name(text, limit):
    with pytest.raises(LimitExceeded, match=f"--max-{limit}"):
        parse(text)


def test_pythons_warnings_do_not_reach_the_log():
    with warnings.catch_warnings(record=True, action="always") as caught:
        parse(r"matches(s, '\d') and 1if x else 2")
    assert not caught


def test_an_error_carries_no_terminal_escape():
    with pytest.raises(InvalidGuard) as caught:
        parse("f'\x1b[2J'")
    assert "\x1b" not in str(caught.value)


def test_conjuncts_are_split_through_chains_and_brackets():
    parts = tree.conjuncts(parse("a < x < b and (on and (y or z))"))
    assert [part.names for part in parts] == [{"a", "x"}, {"x", "b"}, {"on"}, {"y", "z"}]


PIECES = [
    *"x1()[]{},:.-+*/<'\"\\\n\r\f#é",
    " ",
    "==",
    "**",
    " in ",
    " not ",
    " and ",
    " if ",
    " else ",
    " for ",
    "all(",
    "meta",
]


@settings(derandomize=True, deadline=None, max_examples=600)
@given(st.text(st.characters(exclude_categories=())) | st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_any_text_yields_a_guard_or_our_own_error(text):
    with contextlib.suppress(LindaError):
        assert query_over(text, "x").accepts(row(0, [1])) in (True, False)
    with contextlib.suppress(LindaError):
        parse_expression(text).evaluate({"x": [1]})
