"""The promised spans of time that are too long to wait for."""

import pytest

from linda.errors import LindaError
from tests.engine.bench import SPACE, query

HOUR, DAY = 3600, 86_400


def test_backoff_stops_doubling_at_an_hour(bench, caller):
    caller.out(("job",))
    for delay in (1000, 2000, HOUR, HOUR):
        claim = caller.wait("claim", query("('job',)"), backoff=1000, timeout=0)
        caller.result(claim)
        caller.ask("abort", tx=claim, error="it broke")
        bench.sleep(delay - 1)
        assert caller.contents() == []
        bench.sleep(2)
        assert caller.contents() == [("job",)]


def test_an_eval_can_be_found_for_a_day_after_its_end(bench, caller):
    caller.ask("eval", space=SPACE, id="e", tuple=["a"])
    bench.sleep(DAY - 1)
    assert caller.ask("eval_state", space=SPACE, id="e") == "done"
    bench.sleep(2)
    with pytest.raises(LindaError, match="eval"):
        caller.ask("eval_state", space=SPACE, id="e")
