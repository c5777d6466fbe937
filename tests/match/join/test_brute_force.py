"""The join against trying every combination, with the guard run whole by the evaluator of plain expressions."""

from decimal import Decimal
from itertools import chain, combinations, pairwise, product
from random import Random
from typing import NamedTuple
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from linda.errors import InvalidGuard
from linda.match.guard.expression import parse_expression
from linda.match.join import search
from linda.match.join.pattern import make_pattern
from linda.match.join.stream import Matcher
from linda.match.values.canonical import same
from tests.match.join.streams import fetcher, fitted, numbers, stored, stream

CONJUNCTS = [
    *(f"{{0}}.v {symbol} {{1}}.v" for symbol in ("<", "<=", ">", ">=", "==", "!=")),
    *("{0}.k == {1}.k", "{0}.k == {1}.v", "{0}.k >= {1}.k", "{0}.v + limit > {1}.v", "{0}.v * limit == {1}.k"),
    *("{0}.v > limit", "limit >= {0}.k", "{0}.v + {1}.v >= {2}.v", "({0}.v < {1}.v or {2}.k == 1)", "limit < 2"),
    *("{0}.meta.seq < {1}.meta.seq", "{0}.meta.time >= {1}.meta.time"),
]


class Case(NamedTuple):
    parts: list  # each a label, a window and whether its last formal is the ?v that others may bind too
    where: str

    def pattern(self, limit):
        text = ", ".join(
            f"{label}{f'[{window}]' if window else ''}(?k, ?v{'' if shared else index}) as p{index}"
            for index, (label, window, shared) in enumerate(self.parts)
        )
        where = self.where
        for index, (_, window, shared) in enumerate(self.parts):
            for name in names(index, window) if not shared else ():
                where = where.replace(f"{name}.v", f"{name}.v{index}")
        return make_pattern(text, where, {"limit": limit})

    def ways(self, pools, limit):
        """Every way to fill the parts from their pools, as a list of each part's events."""
        choices = [combinations(pool, window or 1) for pool, (_, window, _) in zip(pools, self.parts, strict=True)]
        for way in product(*choices):
            distinct = len({each.number for each in chain(*way)}) == sum(map(len, way))
            if distinct and self._joins(way) and self._guard(way, limit):
                yield way

    def _joins(self, way):
        single = [(part[2], events[0].row[1]) for part, events in zip(self.parts, way, strict=True) if not part[1]]
        keys, values = [fields[1] for _, fields in single], [fields[2] for shared, fields in single if shared]
        return all(same(a, b) for a, b in chain(pairwise(keys), pairwise(values)))

    def _guard(self, way, limit):
        params = {"limit": limit}
        for index, events in enumerate(way):
            seen = [{"k": e.row[1][1], "v": e.row[1][2], "meta": {"seq": e.number, "time": e.time}} for e in events]
            params[f"p{index}"] = seen if self.parts[index][1] else seen[0]
        try:
            return parse_expression(self.where).evaluate(params) is True
        except InvalidGuard:
            return False


def names(index, window):
    return [f"p{index}[{at}]" for at in range(window)] if window else [f"p{index}"]


@st.composite
def cases(draw):
    part = st.tuples(st.sampled_from("ab"), st.sampled_from([None, None, 1, 2, 3]), st.sampled_from([0, 0, 1]))
    parts = draw(st.lists(part, min_size=1, max_size=3).filter(lambda parts: sum(p[1] or 1 for p in parts) <= 4))
    slot = st.sampled_from([name for index, part in enumerate(parts) for name in names(index, part[1])])
    conjuncts = draw(st.lists(st.builds(str.format, st.sampled_from(CONJUNCTS), slot, slot, slot), max_size=3))
    for index, (_, window, _) in enumerate(parts):
        if window and draw(st.booleans()):
            conjuncts.append(f"all(p{index}[i].k >= p{index}[i + 1].k for i in range({window - 1}))")
    return Case(parts, " and ".join(conjuncts) or "True")


VALUES = st.sampled_from([0, 1, 2, 3, 0, 1, 2, 3, 1.0, Decimal(2), "x", None, float("nan")])
STREAMS = st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 1), VALUES), min_size=6, max_size=12)
OPTIONS = st.fixed_dictionaries(
    {
        "by": st.sampled_from([None, "k"]),
        "strict": st.booleans(),
        "within": st.sampled_from([None, None, 5]),
        "keep": st.sampled_from([3, 1000]),
    }
)


def oldest(ways):
    return min(([each.number for each in chain(*way)] for way in ways), default=None)


class Naive:
    def __init__(self, case, by, strict, within, keep):
        self.case, self.by, self.strict, self.within, self.keep = case, by, strict, within, keep
        self.history, self.gone = [], [set() for _ in case.parts]

    def push(self, event, limit):
        self.history.append(event)
        group = [each for each in self.history if not self.by or each.row[1][1] == event.row[1][1]]
        fitting = [[each for each in group if each.row[1][0] == label] for label, _, _ in self.case.parts]
        pools = []
        for events, gone in zip(fitting, self.gone, strict=True):
            live = [e for e in events if e.number not in gone and event.time - e.time <= (self.within or 99)]
            gone.update(numbers(live[: -self.keep]))
            pools.append(live[-self.keep :])
        ways = (way for way in self.case.ways(pools, limit) if event.number in numbers(list(chain(*way))))
        match = oldest(way for way in ways if not self.strict or all(map(consecutive, way, fitting)))
        for gone in self.gone:
            gone.update(match or ())
        return match


def consecutive(window, fitting):
    return sum(window[0].number <= each.number <= window[-1].number for each in fitting) == len(window)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(cases(), STREAMS, OPTIONS, st.dictionaries(st.integers(0, 11), st.integers(0, 2), max_size=2))
def test_a_stream_fires_as_brute_force_does_while_parameters_change(case, tuples, options, updates):
    limit, pattern = 1, case.pattern(1)
    matcher, naive = Matcher(pattern, **options), Naive(case, **options)
    for event in stream(*tuples):
        if event.number in updates:
            limit = updates[event.number]
            matcher.update(pattern := case.pattern(limit))
        match = matcher.push(event, fitted(pattern, event))
        assert numbers(match) == naive.push(event, limit)
        assert match is None or pattern.holds(match, 0.0)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(cases(), STREAMS, st.sampled_from([0, 2, 4, 100]))
def test_stored_tuples_are_found_as_by_brute_force_however_few_are_listed(case, tuples, longest):
    events = stream(*tuples)
    pools = [[each for each in events if each.row[1][0] == label] for label, _, _ in case.parts]
    with patch.object(search, "_ROUNDS", ((longest, 60), (longest, None))):
        assert stored(case.pattern(1), events) == oldest(case.ways(pools, 1))


@settings(max_examples=200, derandomize=True, deadline=None)
@given(cases(), STREAMS, st.sampled_from([0, 2, 100]))
def test_each_tuple_of_a_match_is_known_to_be_worth_a_search(case, tuples, longest):
    events, pattern = stream(*tuples), case.pattern(1)
    pools = [[each for each in events if each.row[1][0] == label] for label, _, _ in case.parts]
    with patch.object(search, "_ROUNDS", ((longest, 60), (longest, None))):
        for part, number in zip(pattern.plan().part_of, oldest(case.ways(pools, 1)) or (), strict=False):
            assert search.may_complete(pattern, fetcher(events), part, events[number])


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["<", "<=", ">", ">="]), min_size=2, max_size=2), st.integers(0, 9999))
def test_a_chain_of_orderings_fires_as_brute_force_does(symbols, seed):
    chance = Random(seed)
    case = Case([("a", 2, 0), ("b", None, 0)], "p1.v {} p0[0].v {} p0[1].v".format(*symbols))
    pattern = case.pattern(1)
    matcher, naive = Matcher(pattern), Naive(case, None, False, None, 1000)
    for event in stream(*[(chance.choice("aaaab"), 0, chance.randrange(4)) for _ in range(20)]):
        assert numbers(matcher.push(event, fitted(pattern, event))) == naive.push(event, 1)
