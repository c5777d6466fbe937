"""The summary against an upstream that answers in any order, and refuses some requests."""

import asyncio
import random

import pytest

from linda.errors import LimitExceeded
from linda.match.covering import Region
from linda.match.query import make_query
from linda.relay.summary import Summary, Want

TEXT, GUARDS = "n(?n)", ("a <= n <= b", "n <= b", "n == a", "a <= n <= b and n % 2 == 0")


def accepted(where, params):
    query = make_query(TEXT, where, params)
    return {n for n in range(8) if query.accepts((0, ("n", n), 0, "", None))}


class Upstream:
    """After each of its changes, it must still send all that each follower needs."""

    def __init__(self, chance, refuses):
        self.chance, self.refuses, self.open, self.needs = chance, refuses, {}, {}

    def check(self):
        assert set().union(*self.needs.values()) <= set().union(*(accepted(*each) for each in self.open.values()))

    async def delay(self, may_refuse=False):
        for _ in range(self.chance.randrange(4)):
            await asyncio.sleep(0)
        if may_refuse and self.chance.random() < self.refuses:
            raise LimitExceeded("no")


class Source:
    def __init__(self, upstream, want):
        self.upstream, self.want = upstream, want

    async def open(self):
        await self.update(self.want.params)

    async def update(self, params):
        await self.upstream.delay(may_refuse=True)
        self.upstream.open[self] = self.want.where, params
        self.upstream.check()

    def close(self):
        del self.upstream.open[self]
        self.upstream.check()


@pytest.mark.parametrize("refuses", [0, 0.2])
async def test_nobody_is_ever_uncovered_and_nothing_covered_is_kept(refuses):
    for seed in range(60):
        await play(random.Random(seed), refuses)


async def play(chance, refuses):
    upstream, wants = Upstream(chance, refuses), {}
    summary = Summary(lambda want: Source(upstream, want), upstream.delay, pytest.fail)

    async def follow(name, where):
        for _ in range(chance.randrange(1, 6)):
            params = dict(zip("ab", sorted(chance.choices(range(8), k=2)), strict=True))
            want, before = (
                Want(Region(make_query(TEXT, where, params)), TEXT, params, where, ()),
                upstream.needs.get(name, set()),
            )
            upstream.needs[name] = before & accepted(where, params)
            try:
                await summary.put(name, want)
                upstream.needs[name], wants[name] = accepted(where, params), want
            except LimitExceeded:
                upstream.needs[name] = before
            upstream.check()
            await upstream.delay()
        if chance.random() < 0.4:
            upstream.needs.pop(name), wants.pop(name, None)
            summary.remove(name)

    followers = asyncio.gather(*(follow(name, chance.choice(GUARDS)) for name in range(8)))
    while summary.has_work or not followers.done():
        await (summary.run_round() if summary.has_work else asyncio.sleep(0))
    await followers
    regions = [Region(make_query(TEXT, *each)) for each in upstream.open.values()]
    if not refuses:
        assert not any(one.covers(other) for one in regions for other in regions if one is not other)
        assert {region.identity for region in regions} <= {want.region.identity for want in wants.values()}
    for name in wants:
        summary.remove(name)
    upstream.needs.clear()
    await summary.run_round()
    assert summary.is_empty
    assert not upstream.open


def below(limit):
    return Want(Region(make_query(TEXT, "n <= b", {"b": limit})), TEXT, {"b": limit}, "n <= b", ())


async def test_a_wider_follower_costs_the_same_however_many_it_covers():
    hashed = []

    class Follower:
        def __hash__(self):
            hashed.append(self)
            return id(self)

    upstream = Upstream(random.Random(0), 0)
    summary = Summary(lambda want: Source(upstream, want), upstream.delay, pytest.fail)
    for limit in range(300):
        hashed.clear()
        summary.put(Follower(), below(limit))
        await summary.run_round()
    assert len(set(map(id, hashed))) <= 2
    assert [*upstream.open.values()] == [("n <= b", {"b": 299})]


@pytest.mark.parametrize("seed", range(12))
async def test_an_entry_that_upstream_ends_during_a_round_leaves_nobody_in_silence(seed):
    upstream, stranded, chance = Upstream(random.Random(seed), 0), set(), random.Random(seed)
    summary = Summary(lambda want: Source(upstream, want), upstream.delay, lambda who, _: stranded.add(who))
    summary.put("old", below(2))
    await summary.run_round()
    other = Want(Region(make_query(TEXT, "n == a", {"a": 7})), TEXT, {"a": 7}, "n == a", ())
    asked = {"wide": summary.put("wide", below(4)), "other": summary.put("other", other)}
    running = asyncio.create_task(summary.run_round())
    for _ in range(chance.randrange(12)):
        await asyncio.sleep(0)
    summary.lose(chance.choice([*upstream.open]), LimitExceeded("ended"))
    await running
    sent = set().union(*(accepted(*each) for each in upstream.open.values()))
    refused = {who for who, done in asked.items() if done.exception()}
    for who, needed in {"old": 2, "wide": 4, "other": 7}.items():
        assert needed in sent or who in stranded | refused
