"""Looking at a space that does not exist leaves nothing behind, and clients that have left keep nobody out."""

import pytest

from linda.errors import LimitExceeded
from tests.engine.bench import SPACE, Bench, query

ANY = query("(...)")
SEARCH = {"queries": [ANY], "timeout": 0}
LOOKS = [
    *((op, SEARCH) for op in ("read", "take", "claim")),
    ("read", {"pattern": query('a(), b() @ "other"'), "timeout": 0}),
    *((op, {"query": ANY}) for op in ("count", "wait_empty", "explain", "browse")),
    *((op, {}) for op in ("stats", "advertised", "subscriptions", "waiters", "holders", "survey", "kinds", "drop")),
    ("forget", {"key": 1}),
    ("collect", {"query": ANY, "dest": "other", "copy": True}),
]


def traces(bench, caller):
    bench.store |= dict(bench.engine.drain(everything=True).changes.records())
    return caller.ask("spaces"), caller.ask("list_groups"), [scope for scope, _, _ in bench.store if scope]


@pytest.mark.parametrize(("op", "args"), LOOKS, ids=[op for op, _ in LOOKS])
def test_a_request_that_adds_nothing_makes_no_space(bench, caller, op, args):
    caller.ask(op, space=SPACE, **args)
    assert traces(bench, caller) == ([], [], [])


def test_reads_in_a_transaction_tie_no_spaces_that_do_not_exist(bench, caller):
    tx = caller.begin()
    for space in ("a", "b"):
        caller.ask("read", space=space, tx=tx, **SEARCH)
    assert traces(bench, caller) == ([], [], [])


def test_a_space_is_listed_for_as_long_as_somebody_waits_or_listens_there(bench, caller):
    other = bench.caller()
    other.send("take", space="awaited", queries=[ANY])
    other.ask("subscribe", space="watched", id=1, query=ANY)
    assert caller.ask("spaces") == ["awaited", "watched"]
    other.ask("bye")
    assert traces(bench, caller) == ([], [], [])


def test_only_connected_clients_count_towards_their_limit():
    bench = Bench(clients=2)
    for _ in range(5):
        (caller := bench.caller()).send("out", space=SPACE, tuples=[("unacknowledged",)])
        caller.disconnect()
    first, _ = bench.caller(), bench.caller()
    assert len(first.contents()) == 5
    with pytest.raises(AssertionError):
        bench.caller()
    assert bench.callers[-1].replies[0][1][0] == LimitExceeded.code


def test_a_transaction_that_began_by_reading_a_missing_space_does_not_tie_it(caller):
    caller.out(("a",))
    tx = caller.begin()
    for space in ("missing", SPACE):
        caller.ask("count", space=space, query=ANY, tx=tx)
    assert caller.ask("list_groups") == [[SPACE]]


def test_a_subscription_ties_missing_spaces_only_while_it_lasts(caller):
    caller.ask("merge", groups=[["kept", "too"]])
    for id in (1, 2):
        caller.ask("subscribe", space="a", id=id, pattern=query('x(), y() @ "b", z() @ "kept"'))
    for id, groups in ((1, [["a", "b", "kept", "too"]]), (2, [["kept", "too"]])):
        caller.ask("unsubscribe", id=id)
        assert caller.ask("list_groups") == groups
