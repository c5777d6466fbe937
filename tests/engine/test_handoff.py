"""Groups leaving and entering an engine, with no database and no sockets."""

import sys
from collections import defaultdict
from functools import partial

import pytest

from linda.engine.engine import Engine
from linda.engine.handoff import Mover
from linda.engine.routing import ClusterPlacement
from linda.space.records import ROW
from linda.wire import protocol
from linda.wire.names import principal
from tests.engine.bench import SPACE, Bench, query, tuples_of


class Node(Bench):
    def __init__(self):
        super().__init__()
        self.engine = Engine(self.now, "bench", [], self.limits, 2**30, ClusterPlacement(lambda: None))
        self.mover = Mover(self.engine)

    def adopt(self, space):
        self.start_adopting(space)
        self.finish()

    def start_adopting(self, space):
        runs = defaultdict(dict)
        for (scope, kind, key), value in self.store.items():
            if value is not None and principal(scope) == space:
                runs[scope, kind][key] = value
        runs = [(*run, list(each), list(each.values())) for run, each in runs.items()]
        self.engine.perform(partial(self.mover.adopt, [space], runs, 0))
        self.deliver()

    def finish(self):
        while self.engine.state.steps.paused:
            self.step()

    def hand_off(self, space):
        self.store |= dict(self.engine.drain(everything=True).changes.records())
        self.engine.perform(partial(self.mover.hand_off, {space}))
        self.finish()
        assert not self.engine.drain(everything=True).changes


@pytest.fixture
def node():
    node = Node()
    node.adopt(SPACE)
    return node


def test_a_hand_off_frees_all_memory_and_adoption_restores_the_same_answers(node):
    caller, memory = node.caller(), node.engine.state.memory
    empty = memory.used
    caller.out(["a", 1], ["a", 2])
    caller.out(["me"], ephemeral=True)
    caller.out(["later"], delay=1, ttl=100)
    caller.ask("eval", space=SPACE, id="e", tuple=["f", "?"], active=[[1, "math", "job"]])
    caller.result(tx := caller.send("begin", at=SPACE))
    assert caller.take(query("('a', 1)"), tx=tx, at=SPACE) == [("a", 1)]
    caller.out(["draft"], tx=tx, at=SPACE)
    node.hand_off(SPACE)
    assert memory.used == empty
    node.adopt(SPACE)
    assert caller.contents() == [("a", 2), ("me",)]
    caller.ask("commit", tx=tx, at=SPACE)
    node.sleep(2)
    assert sorted(caller.contents()) == [("a", 2), ("draft",), ("later",), ("me",)]
    assert caller.ask("eval_state", space=SPACE, id="e") == "pending"


def test_ephemeral_tuples_return_to_a_client_that_came_back_before_their_group_did(node):
    caller = node.caller()
    caller.out(["me"], ephemeral=True)
    caller.disconnect()
    node.sleep(10)
    node.hand_off(SPACE)
    caller.connect()
    node.adopt(SPACE)
    assert caller.contents() == [("me",)]


def test_a_template_is_read_with_the_classes_of_a_space_that_had_to_be_fetched(node):
    caller, seen = node.caller(), query("Seen(...)", "room == 7")
    caller.ask("advertise", space=SPACE, text="Seen(badge:int, room:int)")
    caller.out(["Seen", 1, 7])
    node.hand_off(SPACE)
    node.adopt("home")
    caller.result(tx := caller.send("begin", at="home"))
    id = caller.wait("take", seen, timeout=0, tx=tx, at="home")
    assert node.mover.placement.wanted == {"home": {SPACE}}
    node.adopt(SPACE)
    node.sleep(1)
    assert tuples_of(caller.result(id)) == [("Seen", 1, 7)]


def test_a_dead_holders_tuple_returns_though_groups_keep_arriving(node):
    worker, other = node.caller(), node.caller()
    other.out(["job"])
    worker.result(worker.wait("claim", query("('job',)")))
    worker.disconnect()
    for _ in range(3):
        node.hand_off(SPACE)
        node.adopt(SPACE)
        node.sleep(0.8)
    assert other.contents() == [("job",)]


def test_a_client_is_told_of_the_outcomes_that_come_with_a_group(node):
    caller = node.caller()
    id = caller.send("out", space=SPACE, tuples=[["a"]])
    node.hand_off(SPACE)
    node.adopt(SPACE)
    assert caller.replies[protocol.NO_CALL][1]["outcomes"] == [id]


def test_a_request_does_not_overtake_one_that_was_redirected(node):
    caller, writes = node.caller(), [{"space": "elsewhere", "tuples": [[n]]} for n in range(2)]
    first = caller.send("out", **writes[0])
    node.mover.placement.redirect("elsewhere", "http://other")
    node.adopt("elsewhere")
    second = caller.send("out", **writes[1])
    assert [caller.replies.pop(id)[0] for id in (first, second)] == [protocol.MOVED] * 2
    for id, args in zip((first, second), writes, strict=True):
        assert caller.result(caller.repeat(id, "out", args)) == [1, 1]


def test_a_commit_does_not_overtake_a_write_that_waits_for_its_space(node):
    caller = node.caller()
    caller.result(tx := caller.send("begin", at=SPACE))
    write = caller.send("out", space="elsewhere", tuples=[["a"]], tx=tx, at=SPACE)
    commit = caller.send("commit", tx=tx, at=SPACE)
    node.adopt("elsewhere")
    node.sleep(1)
    assert (caller.result(write), caller.result(commit)) == ([1, 1], True)


def test_a_space_is_vacant_only_while_nothing_and_nobody_is_in_it(node):
    caller = node.caller()
    for space in ("read", "awaited", "watched"):
        node.adopt(space)
    caller.out(["a"])
    caller.ask("count", space="read", query=query("(...)"))
    caller.send("take", space="awaited", queries=[query("(...)")])
    caller.ask("subscribe", space="watched", id=1, query=query("(...)", "on", on=False))
    assert node.mover.vacant() == {"read"}


def test_a_client_is_served_in_other_spaces_while_its_large_group_is_loaded(node):
    caller = node.caller()
    node.adopt("other")
    for _ in range(3):
        id = caller.send("out", space=SPACE, tuples=[[n] for n in range(10_000)])
        node.finish()
        caller.result(id)
    node.hand_off(SPACE)
    early = caller.send("out", space=SPACE, tuples=[["last", 1]])
    node.start_adopting(SPACE)
    late, turns = caller.send("out", space=SPACE, tuples=[["last", 2]]), 0
    while SPACE not in node.mover.placement.owned:
        assert not caller.replies.keys() & {early, late}
        assert caller.send("out", space="other", tuples=[["a"]]) in caller.replies
        node.step()
        turns += 1
    assert turns > 1
    assert caller.result(early) == caller.result(late) == [1, 1]
    assert caller.take(query("('last', ?)"), limit=2) == [("last", 1), ("last", 2)]
    assert caller.ask("count", space=SPACE, query=query("(...)")) == 30_000


def crowded(spaces):
    node, names = Node(), [f"u{n}" for n in range(spaces)]
    node.mover.adopt(names, [], 0)
    caller = node.caller()
    for name in names:
        caller.ask("out", space=name, tuples=[["profile"]])
    return node, caller, names


def test_a_client_is_served_in_other_spaces_while_many_of_its_groups_are_handed_off():
    node, caller, (staying, *names) = crowded(1500)
    node.engine.perform(partial(node.mover.hand_off, names))
    write = caller.send("out", space=staying, tuples=[["a"]])
    assert write in caller.replies
    assert node.engine.state.steps.paused
    node.finish()
    assert node.engine.state.spaces.keys() == node.mover.placement.owned == {staying}
    assert node.store[staying, ROW, node.engine.state.context.last_seq]


def calls_in(work):
    calls = []
    sys.setprofile(lambda frame, event, arg: calls.append(event))
    try:
        work()
    finally:
        sys.setprofile(None)
    return len(calls)


def test_the_work_of_leaving_is_in_proportion_to_the_spaces_and_that_of_a_renewal_is_constant():
    renewing, leaving = [], []
    for node, _, names in map(crowded, (40, 400)):
        renewing.append(calls_in(node.mover.load))
        leaving.append(calls_in(partial(node.mover.hand_off, names)))
    assert renewing[0] == renewing[1]
    assert leaving[1] < 11 * leaving[0]


def test_the_load_counts_groups_and_tuples_and_the_lightest_groups_go_first():
    node, caller, _ = crowded(5)
    caller.ask("merge", groups=[["u0", "u1", "u2"]])
    caller.ask("subscribe", space="u3", id=1, query=query("(...)"))
    node.mover.measure()
    assert node.mover.load() == {"groups": 3, "tuples": 5, "written": 5, "waiters": 0, "clients": 1}
    assert node.mover.lightest_first() == ["u4", "u0", "u3"]
    assert node.mover.hand_off(["u1"]) == {"u0", "u1", "u2"}
    assert node.mover.load()["groups"] == 2
