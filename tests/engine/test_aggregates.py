"""Aggregates equal a plain loop over the same timed stream, and their memory follows the events in their time."""

import math
import sys
from decimal import Context, Decimal
from fractions import Fraction
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linda.errors import SpaceFull
from linda.match.aggregates import Window
from tests.engine.bench import Bench, query
from tests.engine.listening import KEEPING, Listener, publish, restart
from tests.engine.test_clocks import step_clock
from tests.simulation.recount import check_memory

ALL_FIVE = {"n": "count()", "total": "sum(x)", "avg": "mean(x)", "low": "min(x)", "high": "max(x)"}
TEMPLATE = "('m', ?k, ?x, ...)"
GUARDS = {
    None: lambda m, prev, last, least: True,
    "n >= least": lambda m, prev, last, least: m.n >= least,
    "k == 0 and high > least": lambda m, prev, last, least: m.k == 0 and m.high is not None and m.high > least,
    "prev is not None and n <= prev.n": lambda m, prev, last, least: prev and m.n <= prev.n,
    "last is None or n >= last.n + least": lambda m, prev, last, least: not last or m.n >= last.n + least,
}
HUGE = [1e308, -1e308, 5e-324, 10**400, math.inf, -math.inf, Decimal("1E+900"), Decimal("1E-900")]
NO_NUMBERS = [math.nan, Decimal("NaN"), None, True, "7"]
INTS, FLOATS = st.integers(-3, 5), st.floats()
DECIMALS = st.sampled_from([*map(Decimal, ["0.1", "2.50", "-3", "1E+3", "0.000", "1.2345678901234567890123456789012"])])
MIXES = [INTS, FLOATS, DECIMALS, INTS | DECIMALS, INTS | FLOATS | DECIMALS | st.sampled_from(HUGE + NO_NUMBERS)]


def steps_of(values):
    event = st.tuples(st.just("event"), st.tuples(st.integers(0, 1), values, st.sampled_from([(), (9,)])))
    sleep = st.tuples(st.just("sleep"), st.integers(1, 4))
    other = st.sampled_from([("update", 0), ("update", 2), ("restart", 0), ("clock", -500), ("clock", 2)])
    return st.lists(st.sampled_from([event] * 6 + [sleep] * 2 + [other]).flatmap(lambda step: step), min_size=12)


def total_of(numbers, divisor):
    """Exact, and then rounded once."""
    if infinite := [each for each in numbers if each in (math.inf, -math.inf)]:
        return sum(infinite)
    kinds = set(map(type, numbers))
    if Decimal in kinds and float not in kinds:
        total = Decimal()
        for each in numbers:
            total = Context(prec=10_000).add(total, each)
        return Context(prec=28).divide(total, divisor) if divisor else total
    if float not in kinds and not divisor:
        return sum(numbers)
    exact = sum(map(Fraction, numbers)) / (divisor or 1)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def aggregates_of(values):
    numbers = [each for each in values if type(each) in (int, float, Decimal) and "nan" not in str(each).lower()]
    return {
        "n": len(values),
        "total": total_of(numbers, None),
        "avg": total_of(numbers, len(numbers)) if numbers else None,
        "low": min(numbers, default=None),
        "high": max(numbers, default=None),
    }


class Loop:
    def __init__(self, within, by, guard):
        self.within, self.by, self.guard = within, by, guard
        self.now, self.least, self.told = 0, 1, []
        self.forget()

    def forget(self):
        self.seen, self.prev, self.last = [], {}, {}

    def event(self, k, x):
        track = k if self.by else None
        self.seen.append((self.now, track, x))
        named = aggregates_of([x for time, own, x in self.seen if own == track and self.now - time <= self.within])
        m = SimpleNamespace(k=k, **named)
        if self.guard(m, self.prev.get(track), self.last.get(track), self.least):
            self.last[track] = m
            self.told.append(named)
        self.prev[track] = m


@settings(max_examples=120, derandomize=True, deadline=None)
@given(
    steps=st.sampled_from(MIXES).flatmap(steps_of),
    within=st.sampled_from([0, 3, 6.5]),
    by=st.sampled_from([None, "k"]),
    where=st.sampled_from([*GUARDS]),
    keeping=st.sampled_from(KEEPING),
    existing=st.sampled_from([0, 0, 6]),
)
def test_aggregates_equal_a_plain_loop(steps, within, by, where, keeping, existing):
    bench, loop, listener = Bench(max_memory=10**9), Loop(within, by, GUARDS[where]), None
    writer = bench.caller()
    terms = {"query": query(TEMPLATE, where, least=1), "aggregate": ALL_FIVE, "within": within, "by": by, **keeping}
    for step, what in [*steps[:existing], ("subscribe", 0), *steps[existing:]]:
        if step == "subscribe":
            listener = Listener(bench, **terms, existing=True)
        elif step == "event":
            publish(writer, ("m", *what[:2], *what[2]), ("other", 0, 1), op="publish" if listener else "out")
            loop.event(*what[:2])
        elif step == "sleep":
            bench.sleep(what)
            loop.now += what
        elif not listener:
            continue
        elif step == "update":
            listener.caller.ask("update", id=1, params={"least": what})
            loop.least = what
        elif step == "clock":
            step_clock(bench, what)
            loop.now += max(what, 0)
        else:
            restart(bench)
            loop.forget()
        if listener:
            heard = [repr(named) for _, named in listener.heard()]  # as text, so that types and digits count
            told, loop.told = [*map(repr, loop.told)], []
            assert heard == told or (by and "group" in keeping and sorted(heard) == sorted(told))
            check_memory(bench.engine)


@pytest.mark.parametrize("usual", [0.1, 3, Decimal("0.1")])
@pytest.mark.parametrize("odd", [*HUGE, *NO_NUMBERS, Decimal("1E+3000"), Decimal("-Infinity"), Decimal("0E-900")])
def test_a_value_that_has_left_leaves_no_trace(bench, caller, usual, odd):
    listener = Listener(bench, query=query(TEMPLATE), aggregate=ALL_FIVE, within=3)
    for value in odd, usual, usual:
        publish(caller, ("m", 0, value))
        bench.sleep(2)
    assert repr(listener.heard()[-1][1]) == repr(aggregates_of([usual, usual]))


def quiet(bench, **terms):
    """A subscription that is told nothing, and a function that gives what it is charged for its events."""
    listener = Listener(bench, query=query(TEMPLATE, "n < 0"), aggregate=ALL_FIVE, within=10, **terms)
    (subscription,) = bench.engine.state.router.on("s")
    return listener, lambda: bench.engine.state.memory._charges.get(subscription.interest, 0)


@pytest.mark.parametrize("by", [None, "k"])
@pytest.mark.parametrize("step", [0, -500])
def test_memory_follows_the_events_in_the_time_and_returns_to_nothing(by, step):
    bench = Bench(max_memory=10**9)
    caller, (_, charged), charges = bench.caller(), quiet(bench, by=by), []
    for batch in range(4):
        publish(caller, *[("m", 1000 + 20 * batch + n, 1.5) for n in range(20)])
        charges.append(charged())
        step_clock(bench, step)
        bench.sleep(6)
    assert 0 < 1.5 * charges[0] < charges[1] == charges[2] == charges[3]
    assert charged() == charges[0]
    bench.sleep(6)
    assert charged() == 0


@pytest.mark.parametrize(
    ("fields", "least"), [(("k" * 100_000, 1), 100_000), ((0, 10**3999), 32_000), ((0, Decimal("7" * 4000)), 32_000)]
)
def test_a_large_key_or_number_is_charged_by_its_size(fields, least):
    bench = Bench(max_memory=10**9)
    _, charged = quiet(bench, by="k")
    publish(bench.caller(), *[("m", *fields)] * 20)
    assert charged() > least
    bench.sleep(12)
    assert charged() == 0


def test_a_full_server_refuses_events_until_some_have_left():
    bench = Bench(max_memory=200_000)
    caller, _ = bench.caller(), quiet(bench)
    with pytest.raises(SpaceFull):
        for _ in range(100):
            publish(caller, *[("m", 0, 1)] * 20)
    assert bench.engine.state.memory.used < 220_000
    bench.sleep(12)
    publish(caller, ("m", 0, 1))


def test_the_oldest_events_make_way_at_the_limit_and_are_counted():
    bench = Bench(remembered=3)
    listener = Listener(bench, query=query(TEMPLATE), aggregate=ALL_FIVE, within=10)
    publish(bench.caller(), *[("m", 0, n) for n in range(5)])
    assert (listener.heard()[-1][1], listener.status()["forgotten"]) == (aggregates_of([2, 3, 4]), 2)


def test_an_event_costs_the_same_however_long_the_time_is():
    def calls_for_an_event(within):
        window, calls = Window(["count", "sum", "mean", "min", "max"], within, 10**6), []
        for time in range(2 * within):
            window.push(time, "key", [time + 0.5] * 5)
        sys.setprofile(lambda *event: calls.append(None))
        try:
            window.push(2 * within, "key", [2 * within + 0.5] * 5)
        finally:
            sys.setprofile(None)
        return len(calls)

    assert calls_for_an_event(1000) < 1.5 * calls_for_an_event(5)
