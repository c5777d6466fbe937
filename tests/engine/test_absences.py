"""A pattern with `not` equals a plain loop over the same timed stream, also when it meets a limit or a token."""

from collections import namedtuple
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linda.engine.state.access import Grant
from linda.errors import SpaceFull, Unauthorized
from linda.wire.rights import Right
from tests.engine.bench import SPACE, Bench, query
from tests.engine.listening import KEEPING, Listener, publish, restart
from tests.engine.test_clocks import step_clock
from tests.simulation.recount import check_memory

UNPAID = query("order(?id), not payment(?id)")

Seen = namedtuple("Seen", "number time label k v")
Case = namedtuple("Case", "text where labels matches vetoes by", defaults=[None])
"""`labels` ends with that of the part with `not`. `matches(p, *events)` and `vetoes(p, event, *events)` judge."""

CASES = [
    Case("a(?k, ...), not c(?k, ...)", None, "ac", lambda p, a: True, lambda p, c, a: c.k == a.k),
    Case("a(...), not c(...)", None, "ac", lambda p, a: True, lambda p, c, a: True),
    Case("a(?k, ...) as x, not a(?k, ...) as y", None, "aa", lambda p, a: True, lambda p, c, a: c.k == a.k),
    Case("a(?k, ?v, _), not c(?j, ?w, _)", "v >= p and j == k and w >= v", "ac", lambda p, a: a.v >= p,
         lambda p, c, a: c.k == a.k and c.v >= a.v),
    Case("a(?k, ?v, _), not c(?k, ?w, _)", "w == v + p", "ac", lambda p, a: True,
         lambda p, c, a: c.k == a.k and c.v == a.v + p, "k"),
    Case("a(?k, ?v, _), not c(_, ?w, _)", "w > p or v == 0", "ac", lambda p, a: True,
         lambda p, c, a: c.v > p or a.v == 0, "k"),
    Case("a(?k, ...), b(?k, ...), not c(?k, ...)", None, "abc", lambda p, a, b: a.k == b.k,
         lambda p, c, a, b: c.k == a.k),
    Case("a(?k, ?v, _), b(?j, ?u, _), not c(?j, ?w, _)", "a < b and u >= p and w == v + p", "abc",
         lambda p, a, b: a.number < b.number and b.v >= p, lambda p, c, a, b: c.k == b.k and c.v == a.v + p),
    Case("a[2](?k, ?v, _), not c(?k, ...)", "a[0].v <= a[1].v", "aac",
         lambda p, x, y: x.number < y.number and x.k == y.k and x.v <= y.v, lambda p, c, x, y: c.k == x.k, "k"),
    Case("a[2](?k, ?v, _) as x, not a(?k, ?w, _) as y", "w > x[0].v", "aaa", lambda p, x, y: x.number < y.number,
         lambda p, c, x, y: c.v > x.v),
    Case("a(?k, ...) as x, b(?k, ...), not a(?k, ...) as y", None, "aba", lambda p, a, b: a.k == b.k,
         lambda p, c, a, b: c.k == a.k, "k"),
]  # fmt: skip

_EVENT = st.tuples(st.just("event"), st.tuples(st.sampled_from("aabc"), st.integers(0, 1), st.integers(0, 2)))
_SLEEP = st.tuples(st.just("sleep"), st.integers(1, 3))
_OTHER = st.sampled_from([("update", 0), ("update", 1), ("restart", 0), ("clock", 2)])
STEPS = st.lists(st.sampled_from([_EVENT] * 7 + [_SLEEP] * 2 + [_OTHER]).flatmap(lambda step: step), min_size=20)


class Loop:
    def __init__(self, case, within, is_stored):
        self.case, self.within, self.is_stored = case, within, is_stored
        self.now, self.p, self.pending = 0, 1, []
        self.restart()

    def restart(self):
        self.seen, self.used, self.pending = [], set(), self.pending if self.is_stored else []

    def event(self, event):
        case = self.case
        self.seen.append(event)
        self.pending = [match for match in self.pending if not self.vetoes(event, match)]
        free = [each for each in self.seen if each not in self.used and self.now - each.time <= self.within]
        ways = [
            way
            for way in permutations(free, len(case.labels) - 1)
            if event in way and "".join(each.label for each in way) == case.labels[:-1] and case.matches(self.p, *way)
        ]
        if match := min(ways, default=None):
            self.used.update(match)
            if not any(self.vetoes(each, match) for each in self.seen):
                self.pending.append(match)

    def vetoes(self, event, match):
        first = min(match)
        is_meanwhile = event not in match and event.number > first.number and event.time < first.time + self.within
        return is_meanwhile and event.label == self.case.labels[-1] and self.case.vetoes(self.p, event, *match)

    def fired(self):
        """What is stored fires whatever the guard now says: its subscriber judges it again."""
        due = [match for match in self.pending if min(match).time + self.within <= self.now]
        self.pending = [match for match in self.pending if match not in due]
        return [[each.number for each in match] for match in due if self.is_stored or self.case.matches(self.p, *match)]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.text)
@settings(max_examples=20, derandomize=True, deadline=None)
@given(
    steps=STEPS,
    within=st.sampled_from([3, 4.5]),
    keeping=st.sampled_from(KEEPING),
    existing=st.sampled_from([0, 0, 12]),
)
def test_absences_equal_a_plain_loop(case, steps, within, keeping, existing):
    bench, loop, listener = Bench(max_memory=10**9), Loop(case, within, bool(keeping)), None
    writer = bench.caller()
    terms = {"pattern": query(case.text, case.where, p=1), "within": within, "by": case.by, **keeping}
    for at, (step, what) in enumerate([*steps, ("sleep", 5)]):
        if at == existing:
            listener = Listener(bench, **terms, existing=True)
            assert sorted(numbers(listener)) == sorted(loop.fired())
        if step == "event":
            publish(writer, (*what, at), op="publish" if listener else "out")
            loop.event(Seen(at, loop.now, *what))
        elif step == "sleep":
            bench.sleep(what)
            loop.now += what
        elif not listener:
            continue
        elif step == "update":
            listener.caller.ask("update", id=1, params={"p": what})
            loop.p = what
        elif step == "clock":
            step_clock(bench, what)
            loop.now += what
        else:
            restart(bench)
            loop.restart()
        if listener:
            assert sorted(numbers(listener)) == sorted(loop.fired())
            assert listener.status()["pending"] == len(loop.pending)
            check_memory(bench.engine)


def numbers(listener):
    return [[fields[-1] for fields in tuples] for tuples, _ in listener.heard()]


@pytest.mark.parametrize("keeping", KEEPING)
def test_an_absence_follows_a_clock_that_is_set_back_as_a_delay_does(bench, caller, keeping):
    listener = Listener(bench, pattern=UNPAID, within=10, **keeping)
    publish(caller, ("order", 1), ("order", 2))
    step_clock(bench, -100)
    publish(caller, ("order", 3), ("payment", 2))
    bench.sleep(11)
    assert numbers(listener) == [[3]]
    bench.sleep(100)
    assert numbers(listener) == [[1]]


@pytest.mark.parametrize("keeping", KEEPING)
def test_memory_follows_what_is_pending_and_returns_to_nothing(keeping):
    bench = Bench(max_memory=10**9)
    caller, memory = bench.caller(), bench.engine.state.memory
    listener = Listener(bench, pattern=query(UNPAID[0], "id >= 0"), within=10, keep=5, **keeping)
    publish(caller, ("payment", 0))
    before = memory.used
    publish(caller, *[("order", id) for id in range(-20, 20)])
    full = memory.used - before
    publish(caller, *[("payment", id) for id in range(10)])
    assert memory.used - before == full / 2 > 0
    bench.sleep(11)
    assert (len(listener.heard()), listener.status()["forgotten"]) == (10, 0)
    (subscription,) = bench.engine.state.router.on(SPACE)
    assert subscription.interest.weight == 0
    check_memory(bench.engine)


@pytest.mark.parametrize("keeping", KEEPING)
def test_a_full_server_refuses_new_events_and_fires_for_all_that_it_took(keeping):
    bench = Bench(max_memory=200_000)
    caller, listener, taken = bench.caller(), Listener(bench, pattern=UNPAID, within=10, **keeping), []
    with pytest.raises(SpaceFull):
        for id in range(1000):
            publish(caller, ("order", id))
            taken.append([id])
    if keeping:
        bench.restart()
    bench.sleep(11)
    assert numbers(listener) == taken
    publish(caller, ("order", 0))


@pytest.mark.parametrize("keeping", KEEPING)
def test_a_token_learns_nothing_of_a_space_from_what_does_not_come_there(bench, caller, keeping):
    clerk = bench.caller(Grant("clerk", "", [(SPACE, Right.ADMIN)]))
    terms = {"pattern": query('order(?id), not payment(?id) @ "bank"'), "within": 10, **keeping}
    with pytest.raises(Unauthorized):
        clerk.ask("subscribe", space=SPACE, id=1, **terms)
    listener = Listener(bench, **terms)
    publish(caller, ("order", 1), ("order", 2), ("payment", 1))
    publish(caller, ("payment", 2), space="bank")
    assert clerk.ask("subscriptions", space=SPACE) == []
    if keeping:
        with pytest.raises(Unauthorized):
            clerk.ask("subscribe", space=SPACE, id=2, **terms | {"pattern": UNPAID})
    bench.sleep(11)
    assert numbers(listener) == [[1]]


@pytest.mark.parametrize("keeping", KEEPING[1:])
def test_a_newer_subscribers_terms_say_which_events_veto_what_is_pending(bench, caller, keeping):
    former = Listener(bench, pattern=query("order(?id, ...), not payment(?id)"), within=10, **keeping)
    publish(caller, ("order", 1), ("order", 2), ("order", 3))
    former.caller.ask("unsubscribe", id=1)
    newer = Listener(bench, pattern=query("order(?id, ...), not refund(?id)"), within=99, **keeping)
    publish(caller, ("payment", 1), ("refund", 2))
    bench.sleep(11)
    assert numbers(newer) == [[1], [3]]


@pytest.mark.parametrize(
    "terms",
    [
        {"query": query("order(?id)"), "durable": "d"},
        {"query": query("order(?id)"), "group": "d"},
        {"pattern": query("order(?id), shipped(?id), not payment(?id)"), "within": 10, "durable": "d"},
    ],
)
def test_terms_under_which_nothing_could_veto_what_is_pending_drop_it(bench, caller, terms):
    former = Listener(bench, pattern=UNPAID, within=10, durable="d")
    former.caller.ask("unsubscribe", id=1)
    publish(caller, ("order", 1))
    bench.sleep(11)
    publish(caller, ("order", 2))
    newer = Listener(bench, **terms)
    publish(caller, ("payment", 2))
    bench.sleep(11)
    assert numbers(newer) == [[1]]
