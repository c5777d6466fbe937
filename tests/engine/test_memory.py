"""Whatever a client makes the server keep counts towards the limit on memory, by its size, until it is let go."""

import pytest
from cbor2 import CBORTag

from linda.errors import LimitExceeded, SpaceFull
from tests.engine.bench import SPACE, Bench, query

SIZE = 100_000
BIG = "x" * SIZE
ARRAY = CBORTag(64, bytes(SIZE))
WIDE = ", ".join(f"field{n}" for n in range(200))  # compiled, either of these takes more than `BIG`
FORMALS = ", ".join(f"?field{n}" for n in range(200))


def used(bench):
    return bench.engine.state.memory.used


def subscribe(caller, **terms):
    caller.ask("subscribe", space=SPACE, id=1, **terms)


def publish(caller, *tuples, **options):
    caller.ask("publish", space=SPACE, tuples=tuples, **options)


def a_waiters_actual(caller):
    caller.wait("take", query("(a)", a=BIG))


def a_waiters_array(caller):
    caller.wait("read", query("(a)", a=ARRAY))


def a_waiters_template(caller):
    caller.wait("take", query(f"({FORMALS})"))


def a_writer_that_waits_for_room(caller):
    caller.ask("configure", space=SPACE, capacity=1)
    caller.out(["first"])
    caller.send("out", space=SPACE, tuples=[[BIG]])


def an_event_in_a_transaction(caller):
    publish(caller, [BIG], tx=caller.begin())


def an_eval_in_a_transaction(caller):
    caller.ask("eval", space=SPACE, id="e", tuple=[BIG], tx=caller.begin())


def a_subscriptions_parameter(caller):
    subscribe(caller, query=query("(?x)", "x == p", p=BIG))


def a_subscriptions_template(caller):
    subscribe(caller, query=query(f"({FORMALS})"))


def an_updated_parameter(caller):
    subscribe(caller, query=query("(?x)", "x == p", p=1))
    caller.ask("update", id=1, params={"p": BIG})


def an_event_that_a_pattern_remembers(caller):
    subscribe(caller, pattern=query("a(?x), b(?)"))
    publish(caller, ["a", BIG])


def the_previous_event(caller):
    subscribe(caller, query=query("(?x)", "prev is not None"))
    publish(caller, [BIG])


def existing_tuples_that_have_left_their_space(caller):
    caller.out([1], [BIG])
    subscribe(caller, query=query("(?x)"), existing=True, buffer=1)
    caller.out([2], replace=query("(?str)"))


def events_behind_existing_tuples(caller):
    caller.out([1], [2])
    subscribe(caller, query=query("(?x)"), existing=True, buffer=1)
    publish(caller, [BIG])


def an_event_class(caller):
    caller.ask("advertise", space=SPACE, text=f"Wide({WIDE})")


def a_prepared_template(caller):
    caller.ask("prepare", space=SPACE, template=f"({FORMALS})")


def empty_spaces(caller):
    for n in range(50):
        caller.ask("configure", space=f"s{n}", capacity=5)


@pytest.mark.parametrize(
    "keep",
    [
        *(a_waiters_actual, a_waiters_array, a_waiters_template, a_writer_that_waits_for_room),
        *(an_event_in_a_transaction, an_eval_in_a_transaction),
        *(a_subscriptions_parameter, a_subscriptions_template, an_updated_parameter),
        *(an_event_that_a_pattern_remembers, the_previous_event),
        *(existing_tuples_that_have_left_their_space, events_behind_existing_tuples),
        *(an_event_class, a_prepared_template, empty_spaces),
    ],
)
def test_what_is_kept_counts_until_it_is_let_go(keep):
    bench = Bench(max_memory=100 * SIZE)
    operator = bench.caller()
    at_first = used(bench)
    keep(caller := bench.caller())
    assert SIZE < used(bench) - at_first < 3 * SIZE
    caller.send("bye")
    caller.disconnect()
    for space in operator.ask("spaces"):
        operator.ask("drop", space=space)
    operator.ask("ping")
    assert used(bench) == at_first


@pytest.mark.parametrize(
    "terms", [{"query": query("a(?x)", "prev is None and last is None")}, {"pattern": query("a(?x), b(?)"), "keep": 2}]
)
def test_a_forgotten_event_counts_no_longer(terms):
    bench = Bench(max_memory=10 * SIZE)
    subscribe(caller := bench.caller(), **terms)
    for _ in range(30):
        publish(caller, ["a", BIG])
    assert 2 * SIZE < used(bench) < 4 * SIZE


def test_existing_tuples_count_once_and_no_longer_when_they_have_been_told():
    bench = Bench(max_memory=100 * SIZE)
    caller = bench.caller()
    caller.out([1], [BIG])
    subscribe(caller, query=query("(?x)"), existing=True, buffer=1)
    assert used(bench) < 2 * SIZE
    caller.out(["other", 2], replace=query("(?str)"))
    (stream,) = bench.engine.state.subscribers.streams.values()
    for told in (1, 2):
        assert used(bench) > SIZE
        caller.ask("consumed", epoch=stream.epoch, received=stream.last, counts=[[1, told]])
    assert used(bench) < SIZE


@pytest.mark.parametrize("keep", [a_subscriptions_parameter, a_subscriptions_template, an_event_class])
def test_what_would_not_fit_is_refused(keep):
    with pytest.raises(SpaceFull, match="--max-memory"):
        keep(Bench(max_memory=SIZE).caller())


def test_a_subscriber_can_come_back_for_a_backlog_that_fills_the_memory():
    bench = Bench(max_memory=3 * SIZE)
    terms = {"query": query("(?x)"), "durable": "d"}
    subscribe(first := bench.caller(), **terms)
    first.send("bye")
    publisher = bench.caller()
    with pytest.raises(SpaceFull):
        for _ in range(1000):
            publish(publisher, ["x" * 1000])
    subscribe(second := bench.caller(), **terms)
    assert second.ask("subscriptions", space=SPACE)[0]["connected"]


def test_a_takeover_on_far_larger_terms_is_refused():
    caller = Bench(max_memory=SIZE).caller()
    subscribe(caller, query=query("(?x)", "x == p", p=1), durable="d")
    with pytest.raises(SpaceFull):
        subscribe(caller.bench.caller(), query=query("(?x)", "x == p", p=BIG), durable="d")


def test_a_writer_that_has_waited_is_not_refused_for_its_own_tuple():
    caller = Bench(max_memory=3 * SIZE // 2).caller()
    caller.ask("configure", space=SPACE, capacity=1)
    caller.out(["first"])
    waiting = caller.send("out", space=SPACE, tuples=[[BIG]])
    caller.take(query("('first')"))
    assert caller.result(waiting) == [1, 1]


def test_a_stalled_subscriber_keeps_only_the_existing_tuples_that_it_wants_and_each_once():
    bench = Bench(max_memory=100 * SIZE)
    caller = bench.caller()
    caller.out(["unwanted", BIG], [1], [BIG])
    subscribe(caller, query=query("(?x)"), existing=True, buffer=1)
    caller.take(query("('unwanted', ?)"))
    for _ in range(3):
        caller.result(claim := caller.wait("claim", query("(?str)")))
        caller.ask("abort", tx=claim, error="failed")
    assert SIZE < used(bench) < 5 * SIZE // 2


def test_a_pattern_over_other_spaces_makes_no_space_of_its_own():
    subscribe(caller := Bench(spaces=1).caller(), pattern=query('a(?x) @ "other"'), existing=True)
    assert caller.ask("spaces") == ["other"]


def test_each_event_of_a_batch_counts_towards_a_transactions_limit():
    caller = Bench(transaction_tuples=5).caller()
    tx = caller.begin()
    publish(caller, [1], [2], [3], tx=tx)
    with pytest.raises(LimitExceeded, match="6 tuples"):
        publish(caller, [4], [5], [6], tx=tx)
    publish(caller, [4], [5], tx=tx)
