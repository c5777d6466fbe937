import pytest

from benchmarks.harness.benchmark import Failed
from benchmarks.harness.stage import QUICK, Stage
from benchmarks.pairs import pairs_a_second


@pytest.mark.parametrize(
    "carry",
    [lambda items: items[1:], lambda items: [*items, items[0]], lambda items: [fields[:-1] for fields in items]],
    ids=["lost", "doubled", "changed"],
)
def test_a_contestant_that_mishandles_a_tuple_gets_no_figure(carry, tmp_path):
    with Stage(QUICK, tmp_path) as stage, pytest.raises(Failed, match="the tuples taken"):
        pairs_a_second(lambda stage, durable: carry, 10, False, stage)()
