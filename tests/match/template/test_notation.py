from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linda.errors import InvalidTemplate, LimitExceeded
from linda.limits import Limits
from linda.match.template.notation import parse_template, parse_tuple, parse_value
from linda.match.values.canonical import same

PARAMS = {"n": 3, "R": "r"}


def normal(text):
    return str(parse_template(text, PARAMS).resolve(PARAMS))


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("( 'label',?i : int, ? f:float,\n 10, )", '("label", ?i:int, ?f:float, 10)'),
        ("(?int, ?, _, ?_, ?date, ?int:any)", "(?:int, ?, ?, ?, ?date, ?int:any)"),
        ("(?float, ?str, ?bytes, ?bool)", "(?:float, ?:str, ?:bytes, ?:bool)"),
        ("(?list, ?tuple, ?dict, ?set)", "(?:list, ?:tuple, ?:dict, ?:set)"),
        (
            "(?frozenset, ?datetime, ?timedelta, ?Decimal, ?UUID)",
            "(?frozenset, ?datetime, ?timedelta, ?Decimal, ?UUID)",
        ),
        ("(100)", "(100)"),
        ("((100), (100,))", "(100, (100,))"),
        ("((1, 2))", "((1, 2))"),
        ('("client", n +\n 1, ?resp)', '("client", 4, ?resp)'),
        ("quote(?org, 10.5)", '("quote", ?org, 10.5)'),
        ("ping()", '("ping")'),
        ("Seen(...)", '("Seen", ...)'),
        ('Seen(B, R, [C], True, Decimal("1"))', '("Seen", ?B, "r", [?C], True, Decimal("1"))'),
        ("(true, false, null, -inf, 1e-3, 0xE+1, 1_000)", "(True, False, None, -inf, 0.001, 15, 1000)"),
        ('("?x, )", """a"b""", r"\\d")', '("?x, )", "a\\"b", "\\\\d")'),
        ("(?:dict[ str, list[int | null] ], ?:int|any)", "(?:dict[str,list[int|None]], ?)"),
        ("({(1, 2): (?x,)})", "({(1, 2): (?x,)})"),
    ],
)
def test_a_template_reads_as(text, meaning):
    assert normal(text) == meaning
    assert normal(meaning) == meaning


def test_parameters_decide_whether_a_capitalised_name_binds():
    assert parse_template("Seen(17, R)").names == ("R",)
    assert parse_template("Seen(17, R)", {"R"}).parameters == {"R"}
    assert parse_template('("Seen", R)').parameters == {"R"}


def test_a_text_is_parsed_once():
    assert parse_template("job(n)", {"n"}) is parse_template("job(n)", {"n", "m"})


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("", "", r'expected "\("'),
        ("", '"job"', r'expected "\("'),
        ("(", ")", "at least one field"),
        ("(1, 2", "", r"expected \)"),
        ("(1, [2", ")", "a comma or ]"),
        ("(1, ", ", 2)", "a value or a formal"),
        ("(1) ", "2", "nothing after"),
        ("(1, ", '"abc)', "close this string"),
        ("(?x:", "integer)", "expected a type: bool, int"),
        ("(?x:", ")", "expected a type"),
        ("(?x:dict", "[int])", r"dict\[K,V\]"),
        ("(?x ", "y)", "a comma, or a colon"),
        ("(1 + ", "?x)", "a formal is a whole field"),
        ("(1 + ", "_)", "a formal is a whole field"),
        ("({", "?x})", "a formal is a whole field"),
        ("({", "?k: 1})", "a formal is a whole field"),
        ("(", "..., 1)", "last field"),
        ("({", "n: ?x})", "expected a literal"),
        ("({", "nan: ?x})", "no NaN"),
        ("({1: ?x, ", "1: ?y})", "does not have yet"),
        ("(1, ", 'date("soon"))', "expected a value"),
        ("(1, ", "2 +)", "expected a value"),
    ],
)
def test_an_error_has_a_caret_under_the_fault(before, after, expected):
    with pytest.raises(InvalidTemplate, match=expected) as caught:
        parse_template(before + after)
    assert str(caught.value).split("\n")[1:] == ["  " + before + after, "  " + " " * len(before) + "^"]


def test_an_error_is_short_and_holds_no_terminal_escape():
    with pytest.raises(InvalidTemplate) as caught:
        parse_template("(" + "1, " * 900 + "\x1b[2J)")
    assert "\x1b" not in str(caught.value)
    assert len(str(caught.value)) < 300


@pytest.mark.parametrize(
    ("text", "option"),
    [
        ("(" + "_," * 1025 + ")", "--max-fields"),
        ('("' + "é" * 9000 + '")', "--max-text-bytes"),
        ("(" + "[" * 65 + "?x" + "]" * 65 + ")", "--max-nesting"),
        ("(" + "[" * 65 + "1" + "]" * 65 + ")", "--max-nesting"),
        ("(" * 8000, "--max-nesting"),
        ("(" + "9" * 4001 + ")", "--max-digits"),
    ],
    ids=lambda value: value[:16],
)
def test_a_limit_is_refused_by_name(text, option):
    with pytest.raises(LimitExceeded, match=option):
        parse_template(text)


def test_a_template_at_the_limits_is_accepted():
    assert parse_template("(" + "_," * 1024 + "...)").arity == 1024
    assert parse_template("(" + "[" * 64 + "?x" + "]" * 64 + ")").names == ("x",)
    assert parse_template("(?:" + "list[" * 64 + "int" + "]" * 64 + ")").arity == 1
    with pytest.raises(LimitExceeded):
        parse_template("(1, 2)", (), Limits(fields=1))


def test_tuples_and_values_are_evaluated():
    assert same(parse_tuple("sq(7 * 7, [n], R)", PARAMS), ("sq", 49, [3], "r"))
    assert parse_tuple("(100)") == (100,)
    assert parse_value("(100)") == 100
    assert parse_value(" n + 1 ", PARAMS) == 4


@pytest.mark.parametrize("text", ["(?x)", "([_])", "(1, ...)", "Seen(X)"])
def test_a_tuple_has_no_formals(text):
    with pytest.raises(InvalidTemplate):
        parse_tuple(text)


FRAGMENTS = [
    *"()[]{},,?:|_-*=.\n\"'\\#\0\ud800",
    *["...", "n", "R", "X", "int", "list", "tuple", "dict", "date", "Record", "Array", "set", "1", "1e9", "nan", "if"],
    *['"a"', '"\\x"', 'b"é"', "?x:", "[?x]", "{1:", ", ", " "],
]
soup = st.lists(st.sampled_from(FRAGMENTS), max_size=7).map("".join)
framed = st.builds(str.format, st.sampled_from(["({})", "a({})", "(?:{})", "({{{}: _}})", "([{}, _])"]), soup)


@settings(derandomize=True, deadline=None, max_examples=1000)
@given(st.text(max_size=20) | soup | framed)
def test_any_text_gives_a_result_or_our_own_error(text):
    for parse in (parse_value, parse_tuple):
        with suppress(InvalidTemplate, LimitExceeded):
            parse(text, PARAMS)
    try:
        meaning = normal(text)
    except (InvalidTemplate, LimitExceeded):
        return
    assert normal(meaning) == meaning
