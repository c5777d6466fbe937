"""The guard index against the loop that it replaces."""

from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linda.events.router import Router, Subscription
from linda.events.terms import interest_in
from linda.limits import DEFAULT_LIMITS
from linda.match.query import make_query
from linda.match.row import Circumstances
from linda.space.context import Context
from linda.space.observers import RowChange
from linda.wire.message import read_message
from linda.wire.messages.subscribe import Subscribe

TEMPLATES = ['("e", ?x, ?y)', '("e", ?x:int, ?y)', "(label, ?x, ?y)", "(?, ?x, ?y, ...)", '("e", ?x, ?y, a)']
CONDITIONS = [
    *(f"x {symbol} a" for symbol in ("<", "<=", ">", ">=", "==", "!=")),
    *("a <= x < b", "a < y <= b", "b >= x", "y == b", "x < a + b", "x in (a, b)", "x < y", "not x > a"),
    *("(x < a or y > b)", "armed", "a < b", "x > prev.x", "(last is None or y != last.y)"),
]

small = st.integers(0, 3)
values = small | small | st.sampled_from([1.0, 1.5, Decimal("1.5"), float("nan"), float("inf"), True, None, "a", "b"])
labels = st.sampled_from("eeef")
parameters = st.fixed_dictionaries({"a": values, "b": values, "label": labels, "armed": st.booleans()})
guards = st.lists(st.sampled_from(CONDITIONS), min_size=1, max_size=3).map(" and ".join)
tuples = st.tuples(labels, values, values) | st.tuples(labels, values, values, values)
changes = st.lists(st.tuples(st.integers(0, 7), st.none() | parameters), max_size=3)


class Watcher:
    """One subscription: as the router serves it, and as trying it on every event does."""

    def __init__(self, text, where, params):
        self.text, self.where, self.params = text, where, params
        self.heard, self.expected = [], []
        self.prev = self.last = None
        terms = read_message(Subscribe.op, {"space": "s", "id": 1, "query": [text, {}, where]}, DEFAULT_LIMITS)
        terms.query.params.update(params)
        self.subscription = Subscription(terms, interest_in(terms, DEFAULT_LIMITS, lambda space: {}), self)

    def offer(self, notice):
        self.heard.append(notice.packet.rows[0][0])

    def try_on(self, row):
        query = make_query(self.text, self.where, self.params, events=True)
        if query.accepts(row, Circumstances(0.0, "out", self.prev, self.last)):
            self.expected.append(row[0])
            self.last = row
        if query.template.matches(row[1]):
            self.prev = row


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.sampled_from(TEMPLATES), guards, parameters), min_size=4, max_size=8),
    st.lists(st.tuples(changes, st.lists(tuples, min_size=3, max_size=8)), min_size=2, max_size=4),
)
def test_the_index_equals_trying_every_subscription_while_parameters_change(subscriptions, rounds):
    context = Context(0.0, DEFAULT_LIMITS)
    router, watchers = Router(context), [Watcher(*each) for each in subscriptions]
    active = dict(enumerate(watchers))
    for watcher in watchers:
        router.add(watcher.subscription)
    for updates, events in rounds:
        for at, params in updates:
            if at in active and params is None:
                router.remove(active.pop(at).subscription)
            elif at in active:
                active[at].params = params
                router.update(active[at].subscription, params)
        rows = [(context.seqs(), fields, 0.0, "test", None) for fields in events]
        router.announce(RowChange("s", "out", rows))
        for row in rows:
            for watcher in active.values():
                watcher.try_on(row)
    assert [watcher.heard for watcher in watchers] == [watcher.expected for watcher in watchers]
    for watcher in active.values():
        router.remove(watcher.subscription)
    assert (context.observers.watched, context.memory.used) == (set(), 0)


class Member:
    """A subscription that counts how often the router looks at it."""

    def __init__(self, router, least=0, **options):
        self.heard, self.looks, self.is_ready = [], 0, True
        self.least, self.options = least, options
        asked = {"space": "s", "id": 1, "query": ["(?x)", {"least": least}, "x >= least"]} | options
        self._terms = read_message(Subscribe.op, asked, DEFAULT_LIMITS)
        self.subscription = Subscription(self, interest_in(self._terms, DEFAULT_LIMITS, lambda space: {}), self)
        router.add(self.subscription)

    def __getattr__(self, term):
        self.looks += 1
        return getattr(self._terms, term)

    @property
    def ready(self):
        self.looks += 1
        return self.is_ready

    def offer(self, notice):
        self.heard.append(notice.packet.rows[0][1][0])


def announce(router, numbers, to=None):
    router.announce(RowChange("s", "out", [(n, (n,), 0.0, "test", None) for n in numbers], to and frozenset(to)))


@pytest.fixture
def router():
    return Router(Context(0.0, DEFAULT_LIMITS))


@pytest.mark.parametrize("addressed", [False, True], ids=["queue", "names"])
def test_an_event_for_one_of_many_meets_only_a_few(router, addressed):
    members = [Member(router, names=[f"m{n}"]) if addressed else Member(router, queue="q") for n in range(200)]
    before = sum(member.looks for member in members)
    for n in range(200):
        announce(router, [n], [f"m{n}"] if addressed else None)
    assert [member.heard for member in members] == [[n] for n in range(200)]
    assert sum(member.looks for member in members) - before < 200 * 10


def test_like_members_of_a_queue_take_turns_as_they_come_go_change_and_fall_behind(router):
    a, b, c = members = [Member(router, queue="q") for _ in range(3)]
    announce(router, range(4))
    b.is_ready = False
    announce(router, [4, 5])
    b.is_ready = True
    router.remove(a.subscription)
    announce(router, [6, 7])
    router.update(b.subscription, {"least": 10})
    announce(router, [8, 9, 10, 11])
    assert [member.heard for member in members] == [[0, 3, 5], [1, 6, 10], [2, 4, 7, 8, 9, 11]]
    router.remove(c.subscription)
    b.is_ready = False
    announce(router, [9, 12])
    assert (b.heard[-1], c.heard[-1]) == (12, 11)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(small, st.lists(st.sampled_from("abc"), max_size=3), st.sampled_from([None, "q"])), max_size=8),
    st.lists(st.sampled_from("abcd"), min_size=1, max_size=2),
    st.sampled_from([1, 40]),
)
def test_an_addressed_event_reaches_just_those_named_whether_they_are_few_or_many(kinds, to, copies):
    context = Context(0.0, DEFAULT_LIMITS)
    router = Router(context)
    members = [Member(router, least, names=names, queue=queue) for least, names, queue in kinds * copies]
    announce(router, [2], to)
    wanting = [member for member in members if member.least <= 2 and {*to} & {*member.options["names"]}]
    queued = [member for member in wanting if member.options["queue"]]
    heard = [member for member in members for _ in member.heard]
    assert heard == [member for member in wanting if member not in queued[1:]]
    for member in members:
        router.remove(member.subscription)
    assert (context.observers.watched, context.memory.used) == (set(), 0)


def test_an_update_neither_costs_a_member_its_turn_nor_gains_it_one(router):
    members = [Member(router, queue="q") for _ in range(3)]
    for n in range(6):
        announce(router, [n])
        for member in members[::-2]:
            router.update(member.subscription, {"least": 0})
    newcomer = Member(router, queue="q")
    announce(router, [6])
    assert [member.heard for member in (*members, newcomer)] == [[0, 3], [1, 4], [2, 5], [6]]


def test_an_event_for_many_names_is_still_sieved_by_the_index(router, monkeypatch):
    members, tried = [Member(router, 1000 + n, names=[f"m{n}"]) for n in range(200)], []
    query = type(members[0].subscription.filed[0][1])
    accepts = query.accepts
    monkeypatch.setattr(query, "accepts", lambda *arguments: tried.append(1) or accepts(*arguments))
    announce(router, [1000], [f"m{n}" for n in range(200)])
    assert (members[0].heard, len(tried)) == ([1000], 1)
