"""The registry of causal groups."""

from hypothesis import given, settings
from hypothesis import strategies as st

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
