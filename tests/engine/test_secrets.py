"""Nothing of a space reaches a token that has no right to it, however others have tied it to the token's own."""

import pytest

from linda.engine.state.access import Grant
from linda.errors import Unauthorized
from linda.wire import protocol
from linda.wire.rights import Right
from tests.engine.bench import SPACE, query, tuples_of

ACROSS = {"space": SPACE, "id": 1, "durable": "audit", "pattern": query('order(?n), salary(?n) @ "payroll"')}
WITHIN = ACROSS | {"pattern": query("order(?n), salary(?n)")}


@pytest.fixture
def clerk(bench):
    return bench.caller(Grant("clerk", "", [(SPACE, Right.ADMIN)]))


def complete_the_pattern(caller):
    caller.ask("subscribe", **ACROSS)
    caller.ask("out", space="payroll", tuples=[("salary", 1)])
    caller.out(("order", 1))


def test_a_durable_pattern_is_neither_listed_nor_taken_over(caller, clerk):
    complete_the_pattern(caller)
    assert clerk.ask("subscriptions", space=SPACE) == []
    with pytest.raises(Unauthorized) as refusal:
        clerk.ask("subscribe", **WITHIN)
    assert "payroll" not in str(refusal.value)
    assert [each["lag"] for each in caller.ask("subscriptions", space=SPACE)] == [1]


def test_a_backlog_does_not_outlast_the_spaces_of_its_pattern(bench, caller, clerk):
    complete_the_pattern(caller)
    bench.caller().ask("subscribe", **WITHIN)
    clerk.ask("subscribe", **WITHIN)
    assert protocol.EVENT not in [entry[0] for entry in clerk.entries]


def test_each_failed_event_goes_to_its_own_dead_space(caller):
    caller.ask("subscribe", **ACROSS | {"pattern": query('order[2](?), salary(?) @ "payroll"')})
    caller.ask("out", space="payroll", tuples=[("salary", 1)])
    caller.out(("order", 1), ("order", 2))
    for _ in range(5):
        caller.ask("redeliver", id=1, token=caller.entries[-1][2][0][1]["token"], error="a bug")
    dead = [caller.ask("read", space=f"{name}.dead", queries=[query("(...)")], limit=9) for name in (SPACE, "payroll")]
    assert list(map(tuples_of, dead)) == [[("order", 1), ("order", 2)], [("salary", 1)]]


def test_a_group_has_an_alias_before_and_after_a_restart(bench, caller, clerk):
    for id in (1, 2):
        clerk.ask("subscribe", space=SPACE, id=id, query=query("(...)"))
    caller.ask("merge", groups=[["payroll", "staff"], [SPACE, "payroll"]])  # the larger group keeps its name
    bench.restart()
    first, second, third, fourth = [name for _, _, name in clerk.entries]
    assert first == second != SPACE != third == fourth
    assert "payroll" not in first + third


def test_a_refused_release_names_no_other_space(caller, clerk):
    caller.out(("order", 1))
    caller.result(tx := caller.wait("claim", query("order(?)")))
    caller.ask("out", space="payroll", tuples=[("salary", 1)], tx=tx)
    with pytest.raises(Unauthorized) as refusal:
        clerk.ask("release", space=SPACE, holder=clerk.ask("holders", space=SPACE)[0]["id"])
    assert "payroll" not in str(refusal.value)


def test_an_older_stores_backlog_loses_the_events_of_a_pattern_that_was_replaced(bench, caller, clerk):
    complete_the_pattern(caller)
    caller.ask("bye")
    bench.store |= dict(bench.engine.drain(everything=True).changes.records())
    bench.store[SPACE, "durable", "audit"] = [terms := ACROSS | {"pattern": None, "query": query("order(?)")}, 1]
    bench.restart()
    clerk.ask("subscribe", **terms)
    assert protocol.EVENT not in [entry[0] for entry in clerk.entries]
