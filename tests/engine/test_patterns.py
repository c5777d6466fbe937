"""Patterns that wait."""

import pytest

from linda.match.join.plan import Plan
from tests.engine.bench import SPACE, tuples_of

PAID = ["order(?id), payment(?id)", {}, None]


@pytest.mark.parametrize("op", ["take", "read"])
def test_a_new_tuple_meets_only_those_that_could_go_with_it(caller, monkeypatch, op):
    caller.out(*[("order", n) for n in range(500)], *[("payment", -n) for n in range(1, 500)])
    waiter = caller.send(op, space=SPACE, pattern=PAID)
    met, entry = [], Plan.entry
    monkeypatch.setattr(Plan, "entry", lambda *args: met.append(args) or entry(*args))
    caller.out(*[("order", n) for n in range(500, 600)])
    assert 100 <= len(met) <= 100 * 12
    caller.out(("payment", 550))
    assert tuples_of(caller.result(waiter)) == [("order", 550), ("payment", 550)]


def test_a_batch_completes_its_oldest_match_and_not_that_of_its_first_tuple(caller):
    caller.out(("order", 1), ("order", 2))
    waiter = caller.send("take", space=SPACE, pattern=PAID)
    caller.out(("payment", 3), ("payment", 2), ("payment", 1))
    assert tuples_of(caller.result(waiter)) == [("order", 1), ("payment", 1)]


def test_a_tuple_of_another_space_completes_a_match(caller):
    caller.out(("order", 1))
    waiter = caller.send("take", space=SPACE, pattern=['order(?id), payment(?id) @ "bank"', {}, None])
    caller.ask("out", space="bank", tuples=[("payment", 2), ("payment", 1)])
    assert tuples_of(caller.result(waiter)) == [("order", 1), ("payment", 1)]
