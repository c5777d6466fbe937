from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linda_shell.colours import coloured
from linda_shell.parsing import Misread, parse
from linda_shell.source import Passage, passages
from linda_shell.statements import STATEMENTS

PIECES = [*STATEMENTS, *"()[]{};\n\\\"'#?:=,. x1", '"""', "where", "timeout", "int", " "]
texts = st.text() | st.lists(st.sampled_from(PIECES)).map("".join)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(texts)
def test_any_text_is_parsed_or_refused_and_coloured_whole(text):
    with suppress(Misread):
        parse(Passage(text))
    assert "".join(piece for _, piece in coloured(text)) == text


@pytest.mark.parametrize("name", STATEMENTS)
def test_the_example_in_help_parses(name):
    [command] = parse(Passage(STATEMENTS[name].example))
    assert command.statement.name == name


def test_a_passage_ends_where_nothing_is_open():
    lines = ['out("(") # (\n', "repeat {\n", "print '''\n", "}\n", "''' }\n", "ls \\\n", "limit 1\n", 'in("a\n', "in("]
    assert [passage.line for passage in passages(lines)] == [1, 2, 6, 8, 9]


def test_a_passage_is_given_before_the_next_line_is_read():
    lines = iter(["count\n", "ls\n"])
    assert next(passages(lines)) == Passage("count\n", 1)
    assert next(lines) == "ls\n"


def test_blocks_nested_without_end_are_refused():
    with pytest.raises(Misread, match="nest at most 64"):
        parse(Passage("repeat {" * 5000 + "}" * 5000))


def test_a_mistake_in_a_long_line_shows_only_its_surroundings():
    with pytest.raises(Misread) as refusal:
        parse(Passage("count;" * 5000 + "oops;" + "count;" * 5000))
    _, shown, caret = str(refusal.value).splitlines()
    assert len(shown) < 150
    assert shown[caret.index("^") :].startswith("oops")


def test_colours_tell_statements_and_clauses_from_variables_of_the_same_name():
    pieces = [pair for pair in coloured('ls("a", ?limit, count) limit 1 # ls') if pair[1] not in "(), "]
    assert pieces == [
        *[("blue", "ls"), ("green", '"a"'), ("magenta", "?"), ("magenta", "limit"), (None, "count")],
        *[("blue", "limit"), ("cyan", "1"), ("yellow", "# ls")],
    ]
