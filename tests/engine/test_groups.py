"""Causal groups: merging, splitting, their names, and dropped spaces leaving them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linda.wire import protocol
from tests.engine.bench import SPACE, Bench, query

PROGRAMS = st.lists(st.lists(st.sampled_from("abcdefgh"), min_size=2, max_size=3, unique=True), max_size=6)


def closure(programs):
    groups = []
    for spaces in map(set, programs):
        groups = [group for group in groups if not group & spaces] + [spaces.union(*filter(spaces.__and__, groups))]
    return sorted(map(sorted, groups))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(PROGRAMS, st.randoms())
def test_programs_merge_to_the_same_groups_in_any_order_and_through_restarts(programs, random):
    bench = Bench()
    caller = bench.caller()
    for spaces in random.sample(programs, len(programs)):
        caller.ask("merge", groups=[spaces])
        if random.random() < 0.3:
            bench.restart()
    assert caller.ask("list_groups") == closure(programs)


def test_a_split_lasts_and_keeps_together_those_that_leave_together():
    bench = Bench()
    caller = bench.caller()
    caller.ask("merge", groups=[["a", "b", "c", "d", "e"]])
    caller.ask("split", spaces=["a", "c"])
    assert caller.ask("list_groups") == [["a", "c"], ["b", "d", "e"]]
    caller.ask("split", spaces=["b"])
    bench.restart()
    assert caller.ask("list_groups") == [["a", "c"], ["d", "e"]]


def test_a_prepared_index_serves_the_first_search_and_outlasts_idleness_and_restarts():
    bench = Bench()
    caller = bench.caller()
    caller.ask("prepare", space=SPACE, template='("job", n, ?)')
    caller.out(*[("job", n, 0) for n in range(100)])
    for _ in range(2):
        bench.sleep(1000)
        assert caller.ask("explain", space=SPACE, query=query('("job", 7, ?)'))["index"] == "hash on fields 0, 1"
        assert caller.ask("stats", space=SPACE)["indexes"] == ["hash on fields 0, 1"]
        bench.restart()


def stored_groups(bench):
    bench.store |= dict(bench.engine.drain(everything=True).changes.records())
    return {scope: name for (scope, kind, _), name in bench.store.items() if kind == "group" and name}


def tied_to_jobs(bench):
    caller = bench.caller()
    caller.ask("out", space="jobs", tuples=[["job"]])
    caller.out(["state"])
    caller.ask("merge", groups=[["jobs", "results", SPACE]])
    return caller


def in_a_transaction(bench, caller):
    caller.out(["draft"], tx=(tx := caller.begin()))
    return lambda: caller.ask("abort", tx=tx)


def by_a_take(bench, caller):
    caller.take(query("(...)"))
    return lambda: caller.ask("list_groups")  # which acknowledges it


def by_a_subscription(bench, caller):
    caller.ask("subscribe", space=SPACE, id=1, query=query("(...)", "on", on=False))
    return lambda: caller.ask("unsubscribe", id=1)


def by_its_dead_space(bench, caller):
    caller.ask("out", space=f"{SPACE}.dead", tuples=[["failed"]])
    return lambda: caller.ask("drop", space=f"{SPACE}.dead")


def by_an_eval(bench, caller):
    caller.ask("eval", space=SPACE, id="e", tuple=["f", "?"], active=[[1, "math", "job"]])
    return lambda: bench.sleep(86_400)


@pytest.mark.parametrize("tie", [in_a_transaction, by_a_take, by_a_subscription, by_its_dead_space, by_an_eval])
def test_a_dropped_space_leaves_its_group_once_nothing_ties_it(tie):
    bench = Bench()
    caller = tied_to_jobs(bench)
    release = tie(bench, bench.caller())
    caller.ask("drop", space=SPACE)
    bench.sleep(1)
    assert stored_groups(bench).keys() == {"jobs", "results", SPACE}
    release()
    bench.sleep(2)
    assert stored_groups(bench).keys() == {"jobs", "results"}


def test_a_dropped_space_that_is_written_again_while_it_is_tied_stays():
    bench = Bench()
    caller = tied_to_jobs(bench)
    release = by_a_subscription(bench, caller)
    caller.ask("drop", space=SPACE)
    caller.out(["again"])
    release()
    assert caller.ask("list_groups") == [["jobs", "results", SPACE]]


def test_a_space_that_gave_a_group_its_name_starts_alone_after_a_drop():
    bench = Bench()
    caller = tied_to_jobs(bench)
    caller.ask("drop", space="jobs")
    assert caller.ask("list_groups") == [["results", SPACE]]
    caller.ask("merge", groups=[["jobs", "other"]])
    bench.restart()
    assert caller.ask("list_groups") == [["jobs", "other"], ["results", SPACE]]


@pytest.mark.parametrize("joining", [1, -1])
@pytest.mark.parametrize("leaving", [1, -1])
def test_spaces_join_and_leave_in_any_order_for_a_few_records_each(joining, leaving):
    bench, names = Bench(), [f"u{n:03}" for n in range(200)]
    caller, journal, written = bench.caller(), bench.engine.state.context.journal, []
    put, groups = journal.put, bench.engine.state.groups
    journal.put = lambda record, *args, **options: (written.append(record.kind), put(record, *args, **options))
    for name in names[::joining]:
        caller.ask("merge", groups=[[names[::joining][0], name]])
    assert (written.count("group"), groups.count) == (len(names), 1)
    for name in names[::leaving]:
        caller.ask("drop", space=name)
        bench.sleep(0.1)
    assert written.count("group") < 6 * len(names)
    assert (stored_groups(bench), groups.count, groups.loose) == ({}, 0, {})


def test_only_the_subscribers_of_the_smaller_group_are_told_of_a_merge():
    bench = Bench()
    caller = bench.caller()
    caller.ask("merge", groups=[["x", "y"]])
    for id, space in enumerate(["a", "x", "unrelated"], 1):
        caller.ask("subscribe", space=space, id=id, query=query("(...)"))
    caller.ask("merge", groups=[["a", "y"]])
    assert caller.entries == [[protocol.GROUP, 1, "x"]]
