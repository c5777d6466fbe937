import pytest

from linda.errors import InvalidTemplate
from linda.match.template.notation import parse_template


@pytest.mark.parametrize(
    ("text", "columns"),
    [("ab", 2), ("日本語", 6), ("🙂", 2), ("\u00e9", 1), ("e\u0301", 1), ("\u1112\u1161\u11ab", 2), ("a\tb", 3)],
)
def test_a_caret_counts_the_columns_of_a_terminal(text, columns):
    with pytest.raises(InvalidTemplate) as caught:
        parse_template(f'("{text}", $)')
    _, shown, caret = str(caught.value).split("\n")
    assert "\t" not in shown
    assert caret == " " * (len('  ("", ') + columns) + "^"
