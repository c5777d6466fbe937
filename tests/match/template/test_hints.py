import pytest

from linda.errors import InvalidTemplate
from linda.match.template.hints import is_slip
from linda.match.template.notation import parse_template

SLIPS = "resize/reszie job/jbo job/jobs result/reslt resize/resise Job/job new-job/new_job stage1/stgae1"
MEANT = "job/job ping/pong lock/unlock stage1/stage2 job/job2 job12/job21 worker-a/worker-b a/b in/int request/reply"


@pytest.mark.parametrize("pair", SLIPS.split() + MEANT.split())
def test_a_slip_is_told_from_a_family_of_labels(pair):
    one, other = pair.split("/")
    assert is_slip(one, other) == is_slip(other, one) == (pair in SLIPS.split())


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
