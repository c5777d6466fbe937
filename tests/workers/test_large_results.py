import pytest

from linda.limits import KIB
from linda_client import EvalError, call, connect
from tests.rig.waiting import PATIENCE


def test_results_that_fit_alone_but_not_together_fail_their_eval(serve):
    part = call("builtins:bytes", 40 * KIB)
    with connect(serve("--max-tuple-bytes", 100 * KIB).url) as client, client.space().evaluators(1):
        ts = client.space()
        assert ts.eval(part, part).result(timeout=PATIENCE) == (bytes(40 * KIB),) * 2
        with pytest.raises(EvalError, match="--max-tuple-bytes is 102,400"):
            ts.eval(part, part, part).result(timeout=PATIENCE)
        assert ts.count(...) == client.space("default.dead").count(...) == 1
