"""Groups leaving and entering an engine, with no database and no sockets."""

from collections import defaultdict

import pytest

from linda.engine.engine import Engine
from linda.engine.handoff import Mover
from linda.engine.routing import ClusterPlacement
from linda.wire import protocol
from linda.wire.names import principal
from tests.engine.bench import SPACE, Bench, query, tuples_of


class Node(Bench):
    def __init__(self):
        super().__init__()
        self.engine = Engine(self.now, "bench", [], self.limits, 2**30, ClusterPlacement(lambda: None))
        self.mover = Mover(self.engine)

    def adopt(self, space):
        runs = defaultdict(dict)
        for (scope, kind, key), value in self.store.items():
            if value is not None and principal(scope) == space:
                runs[scope, kind][key] = value
        self.mover.adopt([space], [(*run, list(each), list(each.values())) for run, each in runs.items()], 0)
        self.deliver()

    def hand_off(self, space):
        self.store |= dict(self.engine.drain(everything=True).changes.records())
        self.mover.hand_off({space})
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
