"""A take whose caller has left is undone, with regard to what has happened meanwhile."""

import pytest

from linda.wire import protocol
from tests.engine.bench import SPACE, query

MODE = query("('mode', ?)")


def abandoned_take(bench):
    """Returns what undoes it."""
    taker = bench.caller()
    id = taker.wait("take", MODE)
    return lambda: taker.ask("cancel", call=id)


def replace(caller):
    caller.out(("mode", "new"), replace=MODE)
    return [("mode", "new")]


def replace_in_a_transaction(caller):
    caller.out(("mode", "new"), replace=MODE, tx=(tx := caller.begin()))
    caller.ask("commit", tx=tx)
    return [("mode", "new")]


def replace_and_abort(caller):
    caller.out(("mode", "new"), replace=MODE, tx=(tx := caller.begin()))
    caller.ask("abort", tx=tx)
    return [("mode", "old")]


def replace_another(caller):
    caller.out(("size", 1), replace=query("('size', ?)"))
    return [("mode", "old"), ("size", 1)]


def drop(caller):
    caller.ask("drop", space=SPACE)
    return []


@pytest.mark.parametrize("change", [replace, replace_in_a_transaction, replace_and_abort, replace_another, drop])
def test_what_was_removed_meanwhile_stays_removed(bench, caller, change):
    caller.out(("mode", "old"))
    undo = abandoned_take(bench)
    expected = change(caller)
    bench.restart()
    undo()
    assert caller.contents() == expected


def test_a_retry_still_gets_a_tuple_that_was_replaced_after_its_take(bench, caller):
    caller.out(("mode", "old"))
    id = (taker := bench.caller()).wait("take", MODE)
    first = taker.replies.pop(id)
    replace(caller)
    bench.restart()
    assert taker.replies.get(taker.repeat(id, "take", {"space": SPACE, "queries": [MODE]})) == first


def test_a_draft_that_its_own_transaction_has_replaced_stays_removed(caller):
    caller.out(("mode", "old"), tx=(tx := caller.begin()))
    id = caller.wait("take", MODE, tx=tx)
    caller.out(("mode", "new"), replace=MODE, tx=tx)
    caller.ask("cancel", call=id)
    caller.ask("commit", tx=tx)
    assert caller.contents() == [("mode", "new")]


def test_each_subscriber_hears_of_the_take_once_whenever_it_came(bench, caller):
    early, late = bench.caller(), bench.caller()
    caller.out(("mode", "old"))
    early.ask("subscribe", space=SPACE, id=1, query=MODE, on=["in"])
    undo = abandoned_take(bench)
    late.ask("subscribe", space=SPACE, id=1, query=MODE, on=["in"])
    undo()
    assert caller.take(MODE) == [("mode", "old")]
    assert [[entry[0] for entry in each.entries] for each in (early, late)] == [[protocol.EVENT]] * 2


def test_a_queue_hears_of_the_take_once_though_a_member_has_joined(bench, caller):
    members, terms = (
        [bench.caller(), bench.caller()],
        {"space": SPACE, "id": 1, "query": MODE, "on": ["in"], "queue": "q"},
    )
    caller.out(("mode", "old"))
    members[0].ask("subscribe", **terms)
    abandoned_take(bench)()
    members[1].ask("subscribe", **terms)
    caller.take(MODE)
    assert [len(member.entries) for member in members] == [1, 0]


def test_an_acknowledged_take_leaves_nothing_whether_or_not_a_replace_met_it(bench, caller):
    taker = bench.caller()
    caller.out(("mode", "old"), ("size", 1))
    met = taker.wait("take", MODE)
    replace(caller)
    unmet = taker.wait("take", query("('size', ?)"))
    session = taker.connection.session
    assert list(session.void) == [met]
    taker.result(met), taker.result(unmet)
    taker.ask("ping")
    assert not (session.void or session.outcomes or bench.engine.state.outcomes.undoable)
