"""What a client is told when its subscription ends."""

from linda.wire import protocol
from tests.engine.bench import SPACE, Bench, query


def test_a_gap_that_was_not_yet_told_is_told_at_the_end():
    caller = Bench().caller()
    caller.ask("subscribe", space=SPACE, id=1, query=query("n(?n)"), buffer=1)
    caller.out(("n", 1), ("n", 2), ("n", 3))
    assert [entry[0] for entry in caller.entries] == [protocol.EVENT]
    caller.ask("unsubscribe", id=1)
    assert caller.entries[1:] == [[protocol.GAP, 1, 2]]
