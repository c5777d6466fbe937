"""Evals that go with their client, and those that only their owner's evaluators get."""

import pytest

from linda.errors import EvalError, InvalidRequest
from tests.engine.bench import SPACE

JOB = {"space": SPACE, "tuple": ["call(f)"], "active": [[0, "tasks", ["f", [], {}]]], "bare": True, "ephemeral": True}
WORK = {"spaces": [SPACE], "modules": ["tasks"], "revision": 3, "timeout": 0}


def kept(caller):
    return sorted(each["id"] for each in caller.ask("evals", space=SPACE))


@pytest.mark.parametrize("restart", [False, True])
def test_they_go_when_their_client_is_forgotten_with_those_beside_them(bench, caller, restart):
    (holder := bench.caller()).ask("eval", id="a", **JOB)
    caller.ask("eval", id="b", beside="a", **JOB)
    caller.ask("eval", id="c", **JOB | {"ephemeral": False})
    if restart:
        bench.callers.remove(holder)
        bench.restart()
    else:
        holder.disconnect()
    bench.sleep(5)
    assert kept(caller) == ["a", "b", "c"]
    bench.sleep(2 * 86_400)
    assert kept(bench.caller()) == ["c"]


def test_one_that_is_running_at_the_goodbye_is_stopped_and_goes_with_its_claim(bench, caller):
    (holder := bench.caller()).ask("eval", id="a", **JOB)
    caller.result(tx := caller.send("work", **WORK))
    assert holder.ask("eval_cancel", space=SPACE, id="a", unstarted=True) is None
    holder.ask("bye")
    assert caller.ask("eval_watch", space=SPACE, id="a")["stop"]
    caller.ask("finish", tx=tx)
    bench.sleep(1)
    assert kept(caller) == []


def test_only_its_clients_cancel_drops_one(bench, caller):
    (holder := bench.caller()).ask("eval", id="a", **JOB)
    caller.ask("eval_cancel", space=SPACE, id="a")
    assert kept(caller) == ["a"]
    holder.ask("eval_cancel", space=SPACE, id="a")
    assert kept(caller) == []


@pytest.mark.parametrize("restart", [False, True])
def test_a_private_one_goes_only_to_its_owners_evaluators(bench, caller, restart):
    caller.ask("eval", id="a", owner="secret", private=True, **JOB)
    if restart:
        bench.restart()
    assert caller.ask("work", **WORK) is None
    assert caller.ask("work", owner="secret", **WORK)


@pytest.mark.parametrize("options", [{"once": 1}, {"bare": False}, {"private": True}, {"beside": "none"}])
def test_options_that_do_not_go_together_are_refused(caller, options):
    with pytest.raises((InvalidRequest, EvalError)):
        caller.ask("eval", id="a", **JOB | options)
