"""`retry`, `clear` and `release` on a full server, and under limited tokens."""

import pytest

from linda.engine.state.access import Grant
from linda.errors import SpaceFull, Unauthorized
from linda.wire.rights import Right
from tests.engine.bench import SPACE, Bench, query

ALL = query("(...)")


def die(caller, **claimed):
    """Claim something, and begin to fail it for good."""
    tx = caller.send("claim", space=SPACE, timeout=0, **claimed)
    assert caller.result(tx)
    return caller.send("abort", tx=tx, at=SPACE, error="no good", fatal=True)


def match_a_pair(caller):
    """Returns what claims the match."""
    pattern = ['a(?v), b(?) @ "far"', {}, None]
    caller.ask("subscribe", space=SPACE, id=99, pattern=pattern, group="g", pull=True)
    caller.ask("publish", space=SPACE, tuples=[["a", 1]])
    caller.ask("publish", space="far", tuples=[["b", 1]])
    return {"subscription": 99}


def test_a_full_server_can_be_mended():
    bench = Bench(max_memory=100_000)
    worker, operator = bench.caller(), bench.caller()
    for n in range(5):
        worker.out(["job", n])
        worker.result(die(worker, queries=[ALL]))
    worker.out(["lock"])
    worker.ask("claim", space=SPACE, queries=[ALL])
    with pytest.raises(SpaceFull):
        while True:
            worker.out(["junk"])
    (holder,) = operator.ask("holders", space=SPACE)
    assert operator.ask("release", space=SPACE, holder=holder["id"])
    assert operator.ask("retry", space=SPACE, query=ALL) == [5, 0, None]
    assert operator.ask("clear", space=SPACE, query=query("junk()")) > 100
    worker.out(["room"])
    assert len(worker.contents()) == 7


def test_a_token_retries_a_match_only_if_it_may_write_all_its_spaces():
    bench = Bench()
    member = bench.caller()
    member.result(die(member, **match_a_pair(member)))
    reader, half = (bench.caller(Grant(str(right), "", [(SPACE, right)])) for right in (Right.READ, Right.ADMIN))
    with pytest.raises(Unauthorized):
        reader.ask("retry", space=SPACE, query=ALL)
    count, left, reason = half.ask("retry", space=SPACE, query=ALL)
    assert (count, left, "no write right" in reason, "far" in reason) == (0, 1, True, False)
    assert half.ask("retry", space=SPACE, query=ALL, subscription="g") == [0, 0, None]  # its name is not given away
    assert member.ask("retry", space=SPACE, query=ALL, subscription="g") == [1, 0, None]
