"""What an attached sink's assignments send, and what the server then lets through."""

import random
import threading
from collections import namedtuple
from math import sqrt
from unittest.mock import patch

import pytest

from linda_client import (
    InvalidGuard,
    InvalidRequest,
    LimitExceeded,
    Sink,
    Timeout,
    connect,
    formal,
    independent,
    local,
    on,
)
from tests.rig.events import drain
from tests.rig.waiting import PATIENCE, background, until

Point = namedtuple("Point", "x y")
independent("hinted-in/ask", "hinted-out/told")


def distance(a, b):
    return sqrt(a * a + b * b)


def is_odd(n):
    remainder = n % 2
    return remainder == 1


@pytest.fixture
def client(server):
    with connect(server.url) as client:
        yield client


class Rig:
    """A sink with one pulled handler of `("at", x, y)`, and a record of the updates that its client sends."""

    def __init__(self, client, space, when, base=Sink, **fields):
        class Probe(base):
            secret = local(0)

            @on(space, when=when, pull=True)
            def at(self, x, y):
                return x, y

        self.client, self.space, self.sink, self._updates = client, client.space(space), Probe(), []
        vars(self.sink).update(fields)
        client.attach(self.sink)
        self.inbox = client._connection.session.inbox
        requests = type(self.inbox).requests

        def recorded():
            made = requests(self.inbox)
            self._updates += [list(args["params"].values()) for op, args in made if op == "update"]
            return made

        self.inbox.requests = recorded

    def sent(self, **fields):
        """Each message that has gone, as its parameters' values."""
        for name, value in fields.items():
            setattr(self.sink, name, value)
        self.client.flush()
        updates, self._updates = self._updates, []
        return updates

    def params(self):
        return sorted(self.space.subscriptions()[-1]["params"].values())

    def heard(self, *points):
        """What the handler is run for, and how many events the server sent for that."""
        self.client.flush()
        before, heard = self.inbox.received, []
        self.space.publish_many(("at", *point) for point in points)
        while True:
            try:
                heard.append(self.sink.next("at", 0))
            except Timeout:
                return heard, self.inbox.received - before


@pytest.fixture
def rig(client, name):
    return lambda when, **fields: Rig(client, name, when, **fields)


def test_an_expression_over_fields_is_one_parameter(rig):
    r = rig(lambda self, x: x < self.factor * self.target, factor=2, target=10)
    assert r.params() == [20]
    assert [r.sent(factor=3), r.sent(target=5), r.sent(target=5), r.sent(other=1)] == [[[30]], [[15]], [], []]
    assert r.heard((14, 0), (15, 0)) == ([(14, 0)], 1)


def test_a_box_has_four_parameters_and_a_move_updates_two_in_one_message(rig):
    r = rig(
        lambda self, x, y: (
            self.x - self.reach <= x <= self.x + self.reach and self.y - self.reach <= y <= self.y + self.reach
        ),
        x=0,
        y=100,
        reach=5,
    )
    assert r.params() == [-5, 5, 95, 105]
    assert r.sent(x=40) == [[35, 45]]
    assert r.sent(reach=1) == [[39, 41, 99, 101]]
    assert r.heard((0, 100), (41, 99), (41, 98)) == ([(41, 99)], 1)


def test_a_pure_function_is_inlined_and_the_server_filters(rig):
    r = rig(lambda self, x, y: distance(self.x - x, self.y - y) <= self.reach, x=0, y=1, reach=5)
    assert r.params() == [0, 1, 5]
    assert r.sent(x=10) == [[10]]
    assert r.heard((13, 5), (14, 5), (0, 1)) == ([(13, 5)], 1)


def test_fields_and_event_values_mix_on_both_sides(rig):
    r = rig(lambda self, x, y: x * (self.a + 1) < y + self.b * 2, a=1, b=5)
    assert r.params() == [2, 10]
    assert r.heard((5, 0), (5, 1)) == ([(5, 1)], 1)


def test_a_switch_sends_nothing_unless_its_truth_changes(rig):
    r = rig(lambda self, x: self.balance > self.level + 5000 and x > self.floor, balance=9000, level=0, floor=7)
    assert [r.sent(balance=8000), r.sent(level=2000), r.sent(level=3000)] == [[], [], [[False]]]
    assert r.heard((8, 0)) == ([], 0)
    assert [r.sent(balance=10), r.sent(balance=8001)] == [[], [[True]]]
    assert r.heard((7, 0), (8, 0)) == ([(8, 0)], 1)


def test_of_unsent_updates_only_the_last_is_kept(rig):
    r = rig(lambda self, x: x < self.limit, limit=0)
    with patch.object(r.client._connection._transport, "has_room", lambda: False):  # as when the network takes no more
        for limit in range(1, 100):
            r.sink.limit = limit
    assert r.sent() == [[99]]


def test_assignments_from_many_threads_keep_their_order(rig):
    r = rig(lambda self, x: x < self.a + self.b, a=0, b=0)
    for done in [background(lambda f=f: [setattr(r.sink, f, n) for n in range(1, 301)]) for f in "ab"]:
        done.result(PATIENCE)
    sums = [value for (value,) in r.sent()]
    assert (sums, sums[-1], r.params()) == (sorted(set(sums)), 600, [600])


def test_an_update_goes_without_a_flush_and_survives_a_restart(serve, name, tmp_path):
    server = serve(store=tmp_path / "linda.db")
    with connect(server.url) as client, connect(server.url) as observer:
        r, space = Rig(client, name, lambda self, x: x < self.limit, limit=0), observer.space(name)
        r.sink.limit = 1
        until(lambda: list(space.subscriptions()[0]["params"].values()) == [1])
        server.stop()
        r.sink.limit = 2
        server.start()
        client.flush()
        assert r.params() == [2]


def test_methods_properties_and_private_names_of_a_subclass_are_followed(rig):
    class Mobile(Sink):
        __slots__ = ("__place",)

        def __init__(self):
            self.place = Point(0, 0)

        @property
        def place(self):
            return self.__place

        @place.setter
        def place(self, place):
            self.__place = place

        def is_near(self, x):
            return abs(x - self.place.x) < 2

    r = rig(lambda self, x: self.is_near(x), base=Mobile)
    assert [r.sent(place=Point(9, 0)), r.sent(place=Point(9, 1))] == [[[9]], []]
    assert r.heard((0, 0), (10, 0)) == ([(10, 0)], 1)


def test_a_handler_never_runs_for_an_event_that_fails_its_current_guard(client, name):
    heard, go = [], threading.Event()

    class Record(Sink):
        best = 0

        @on(name, when=lambda self, n: n > self.best)
        def score(self, n: int):
            go.wait(PATIENCE)
            self.best = n
            heard.append(n)

    client.attach(Record())
    client.space(name).publish_many(("score", n) for n in (3, 1, 3, 5, 4, 2, 9))
    go.set()
    until(lambda: 9 in heard)
    assert heard == [3, 5, 9]


def test_a_local_field_stays_here_while_the_server_filters_by_the_rest(rig):
    r = rig(lambda self, x: self.floor < x < self.secret * 2, floor=1, secret=2)
    assert (r.params(), r.sent(secret=3)) == ([1], [])
    assert r.heard((1, 0), (5, 0), (6, 0)) == ([(5, 0)], 2)


def test_what_cannot_be_translated_runs_here_while_the_server_filters_by_the_rest(rig, caplog):
    shift = 2
    r = rig(lambda self, x, y, meta: x > self.floor and is_odd(y + self.step + shift + 0 * meta.seq), floor=1, step=0)
    assert (r.params(), r.sent(step=1)) == ([1], [])
    assert r.heard((1, 0), (2, "text"), (2, 1), (2, 2)) == ([(2, 2)], 3)
    assert "the guard of Probe.at raised" in caplog.text


@pytest.mark.parametrize("value", [[1], (1, [2]), Point({}, 1), {1}, object()])
def test_a_mutable_value_is_refused_and_changes_nothing(rig, value):
    r = rig(lambda self, x: x in self.wanted, wanted=(1,))
    with pytest.raises(InvalidGuard, match="the field wanted, so it must be immutable"):
        r.sink.wanted = value
    with pytest.raises(InvalidRequest, match="cannot be deleted"):
        del r.sink.wanted
    assert (r.sink.wanted, r.sent()) == ((1,), [])


def test_a_value_that_the_guard_cannot_take_is_refused(rig):
    r = rig(lambda self, x: matches(x, self.regex), regex="a+")  # noqa: F821
    with pytest.raises(InvalidGuard):
        r.sink.regex = "("
    with pytest.raises(LimitExceeded, match=r"`self\.regex` takes"):
        r.sink.regex = "a" * 17 * 2**20
    assert (r.sink.regex, r.sent()) == ("a+", [])


GUARDS = [
    lambda self, x, y: x != self.a / self.b or y == self.secret,
    lambda self, x, y: x != self.a / self.b and not y < self.a - self.b,
    lambda self, x, y: (self.a or x > 0) and y in (self.b, -self.b),
    lambda self, x, y: self.a < self.b <= x + self.secret,
    lambda self, x, y: any(x == i + self.a * 2 for i in range(self.b)),
    lambda self, x, y: (x if self.a is None else y) == (self.b if self.a == self.b else None),
    lambda self, x, y: max(self.a, self.b) >= min(x, abs(self.a)),
]


@pytest.mark.parametrize("when", GUARDS)
def test_a_split_guard_accepts_what_the_whole_would(rig, when):
    choose, values = random.Random(0).choice, [0, 0, 1, 2, 2.0, -1, None, True, "a"]
    r, points = rig(when, a=0, b=0), [(x, y) for x in values[1:] for y in values[1:]]
    for _ in range(12):
        r.sent(**{field: choose(values) for field in ("a", "b", "secret")})
        with r.space.subscribe("at", formal("x"), formal("y"), where=when.__get__(r.sink)) as whole:
            assert r.heard(*points)[0] == [(event.x, event.y) for event in drain(whole)]


def test_attaching_merges_the_groups_that_handlers_tie_unless_hinted(client):
    class Relay(Sink):
        @on("relay-in")
        def heard(self, n: int):
            self.client.space("relay-out").publish("said", n)

        @on("hinted-in")
        def ask(self, n: int):
            self.client.space("hinted-out").publish("told", n)

    client.attach(Relay())
    assert ["relay-in", "relay-out"] in client.groups()
    assert ["hinted-in"] in client.groups()


def test_readers_share_one_event_and_a_writer_gets_its_own(client, name):
    class Reader(Sink):
        @on(name, pull=True)
        def rows(self, rows: list):
            return id(rows), len(rows)

    class Writer(Sink):
        @on(name, pull=True)
        def rows(self, rows: list):
            rows.append(0)
            return rows

    first, writer, second = sinks = Reader(), Writer(), Reader()
    for sink in sinks:
        client.attach(sink)
    client.space(name).publish("rows", [1])
    identity, _ = first.next("rows", PATIENCE)
    changed = writer.next("rows", PATIENCE)
    assert (changed, second.next("rows", PATIENCE)) == ([1, 0], (identity, 1))
