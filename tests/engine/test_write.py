"""Writes that meet a key, a capacity or a limit."""

import pytest

from linda.errors import LimitExceeded, SpaceFull
from tests.engine.bench import SPACE, Bench, query


def test_a_write_whose_key_was_used_replaces_nothing(caller):
    terms = {"keys": True, "replace": query("('state', ?)")}
    assert caller.out(("state", 1), **terms) == [1, 1]
    assert caller.out(("state", 1), **terms) == [0, 1]
    assert caller.contents() == [("state", 1)]


def test_a_transaction_uses_the_room_of_what_it_took_only_once(caller):
    caller.ask("configure", space=SPACE, capacity=2)
    caller.out(("a",), ("b",))
    tx = caller.begin()
    caller.take(query("('a',)"), tx=tx)
    caller.out(("c",), tx=tx)
    with pytest.raises(SpaceFull):
        caller.out(("d",), tx=tx, timeout=0)


def test_a_transaction_that_can_never_fit_is_refused_at_once(caller):
    caller.ask("configure", space=SPACE, capacity=2)
    caller.out(("a",))
    tx = caller.begin()
    caller.take(query("('a',)"), tx=tx)
    with pytest.raises(SpaceFull, match="writes more tuples"):
        caller.out(("b",), ("c",), ("d",), tx=tx)


def test_dropping_a_space_makes_way_for_another_at_the_limit():
    caller = Bench(spaces=1).caller()
    caller.out(("a",))
    with pytest.raises(LimitExceeded):
        caller.ask("out", space="other", tuples=[("b",)])
    caller.ask("drop", space=SPACE)
    assert caller.ask("out", space="other", tuples=[("b",)]) == [1, 1]


def test_the_jobs_of_evals_are_not_counted_as_a_space():
    caller = Bench(spaces=1).caller()
    assert caller.ask("work", owner="me", timeout=0) is None
    assert caller.out(("a",)) == [1, 1]


def test_a_collect_uses_the_room_of_what_its_transaction_took(caller):
    caller.ask("configure", space=SPACE, capacity=1)
    caller.out(("old",))
    caller.ask("out", space="source", tuples=[("new", 1), ("new", 2)])
    tx = caller.begin()
    caller.take(query("('old',)"), tx=tx)
    assert caller.ask("collect", space="source", dest=SPACE, query=query("('new', 1)"), tx=tx) == 1
    with pytest.raises(SpaceFull):
        caller.ask("collect", space="source", dest=SPACE, query=query("('new', 2)"), tx=tx)
    caller.ask("commit", tx=tx)
    assert caller.contents() == [("new", 1)]
