"""Ephemeral tuples, where their writer's absence meets what others do."""

import pytest

from tests.engine.bench import SPACE, Bench, query

JOB = query("('job',)")


def leave(bench, writer):
    writer.disconnect()
    bench.sleep(5)


@pytest.mark.parametrize(("end", "left"), [("commit", []), ("abort", [("job",)])])
@pytest.mark.parametrize("writer_is_back", [False, True])
def test_one_that_is_held_while_its_writer_is_gone_is_not_doubled(bench, caller, end, left, writer_is_back):
    (writer := bench.caller()).out(("job",), ephemeral=True)
    caller.result(tx := caller.wait("claim", JOB))
    leave(bench, writer)
    if writer_is_back:
        writer.connect()
    assert caller.contents() == []
    caller.ask(end, tx=tx)
    if not writer_is_back:
        assert caller.contents() == []
        writer.connect()
    assert caller.contents() == left


def test_one_whose_take_is_undone_while_its_writer_is_gone_returns_with_the_writer(bench, caller):
    (writer := bench.caller()).out(("job",), ephemeral=True)
    id = caller.wait("take", JOB)
    leave(bench, writer)
    caller.ask("cancel", call=id)
    bench.sleep(6 * 86_400)
    assert caller.contents() == []
    writer.connect()
    assert caller.contents() == [("job",)]


def test_those_of_a_dropped_space_do_not_return(bench, caller):
    (writer := bench.caller()).out(("job",), ephemeral=True)
    leave(bench, writer)
    caller.ask("drop", space=SPACE)
    bench.restart()
    assert caller.ask("spaces") == []


def test_they_return_to_a_full_space_and_a_full_server():
    bench = Bench(max_memory=2**30)
    writer, other = bench.caller(), bench.caller()
    writer.out(("job",), ephemeral=True)
    leave(bench, writer)
    other.ask("configure", space=SPACE, capacity=1)
    other.out(("filler",))
    bench.engine.state.memory.limit = 1
    writer.connect()
    assert other.contents() == [("filler",), ("job",)]


@pytest.mark.parametrize("condition", ["replace", "unless"])
def test_one_that_returns_does_not_meet_its_sibling_that_was_held(bench, caller, condition):
    (writer := bench.caller()).out(("slot", 1), ("slot", 2), ephemeral=True, **{condition: query("slot(?)")})
    caller.result(tx := caller.wait("claim", query("slot(1)")))
    leave(bench, writer)
    writer.connect()
    caller.ask("abort", tx=tx)
    assert caller.contents() == [("slot", 1), ("slot", 2)]


def test_one_that_is_held_outlasts_its_writers_goodbye(bench, caller):
    (writer := bench.caller()).out(("job",), ephemeral=True)
    caller.result(tx := caller.wait("claim", JOB))
    writer.ask("bye")
    assert bench.caller().out(("job",), unless=JOB) is None
    caller.ask("abort", tx=tx)
    writer.connect()
    assert caller.contents() == []
