"""What a relay hands on, what it asks of its upstream, and what it refuses."""

import asyncio
import gc
import weakref

import aiohttp
import pytest

from linda_client import InvalidGuard, InvalidRequest, Timeout, formal, pattern, selector, template
from tests.relay.rig import drain
from tests.rig.waiting import PATIENCE

QUOTE = ("quote", formal("org"), formal("price"))


async def summary(root):
    return sorted((each["where"], *each["params"].values()) for each in await root.subscriptions())


def below(space, limit):
    return space.subscribe(*QUOTE, where="price < limit", params={"limit": limit})


async def test_events_come_through_two_relays_with_the_roots_meta(tree):
    root, far = await tree.space(), await tree.space(await tree.relay(await tree.relay()))
    subs = [await space.subscribe(*QUOTE, on=("out", "in")) for space in (root, far)]
    await root.out("quote", "ACME", {"bid": [2**70]})
    await root.in_(*QUOTE)
    direct, relayed = [[(m, m.meta) for m in await drain(sub)] for sub in subs]
    assert relayed == direct
    assert [meta.kind for _, meta in relayed] == ["out", "in"]


async def test_a_covered_subscription_is_not_passed_on_until_its_cover_goes(tree):
    root, ts = await tree.space(), await tree.space(await tree.relay())
    narrow, wide = await below(ts, 5), await below(ts, 10)
    picky = await ts.subscribe(*QUOTE, where="price <= 3 and org.startswith('A')")
    assert await summary(root) == [("price < limit", 10)]
    await root.publish_many(("quote", "ACME", price) for price in (3, 7, 12))
    assert [[m.price for m in await drain(sub)] for sub in (picky, narrow, wide)] == [[3], [3], [3, 7]]
    await wide.close()
    await narrow.update(limit=2)
    assert await summary(root) == [("price < limit", 2), ("price <= 3 and org.startswith('A')",)]


async def test_a_change_travels_in_place_and_only_if_it_changes_the_summary(tree):
    root, ts = await tree.space(), await tree.space(await tree.relay())
    first, second = await below(ts, 10), await below(ts, 5)
    (upstream,) = tree.root.hub.engine.state.router.on("s")
    params = upstream.interest.params
    await second.update(limit=7)
    assert upstream.interest.params is params
    await second.update(limit=20)
    assert await summary(root) == [("price < limit", 20)]
    await second.update(limit=1)
    assert await summary(root) == [("price < limit", 10)]
    assert tree.root.hub.engine.state.router.on("s") == [upstream]
    await root.publish("quote", "ACME", 9)
    assert (await drain(first), await drain(second)) == ([("quote", "ACME", 9)], [])


async def test_a_thousand_nested_ranges_are_one_subscription_at_the_root(tree):
    root, ts = await tree.space(), await tree.space(await tree.relay())
    subs = await asyncio.gather(*(below(ts, limit) for limit in range(1000)))
    assert await summary(root) == [("price < limit", 999)]
    await root.publish("quote", "ACME", 989)
    assert sum(map(len, await asyncio.gather(*map(drain, subs)))) == 10


async def test_what_depends_on_earlier_events_is_passed_on_as_it_is(tree):
    root, ts = await tree.space(), await tree.space(await tree.relay())
    rising = await ts.subscribe(*QUOTE, where="price > prev.price + step", params={"step": 5}, by="org")
    pairs = await ts.subscribe(pattern('quote(?org, ?price), halt(?org) @ "other"'))
    means = await ts.subscribe(*QUOTE, within=600, aggregate={"avg": "mean(price)"}, where="avg > 1")
    await rising.update(step=0)
    await root.publish_many([("quote", "A", 1), ("quote", "A", 2)])
    await (await tree.space(name="other")).publish("halt", "A")
    assert [m.price for m in await drain(rising)] == [2]
    assert [m.price for m in await drain(pairs)] == [1]
    assert [m.avg for m in await drain(means)] == [1.5]
    assert len(await root.subscriptions()) == 3


async def test_the_roots_event_classes_apply(tree):
    root, ts = await tree.space(), await tree.space(await tree.relay())
    await root.advertise("Seen(badge:int, sensor:int)")
    guarded = await ts.subscribe(template("Seen(...)"), where="sensor > 1")
    selected = await ts.subscribe(template("Seen(...)"), where=selector("badge = 7"))
    await root.publish_many([("Seen", 7, 1), ("Seen", 8, 2)])
    assert ([m.badge for m in await drain(guarded)], [m.badge for m in await drain(selected)]) == ([8], [7])


async def test_requests_and_addressed_events_do_not_pass(tree):
    root, ts = await tree.space(), await tree.space(await tree.relay())
    subs = [await ts.subscribe("n", formal("n"), **options) for options in ({}, {"priority": "n"})]
    await root.publish("n", 1, to="somebody")
    with pytest.raises(Timeout):
        await root.request("n", 2, timeout=0)
    await root.publish("n", 3)
    assert [await drain(sub) for sub in subs] == [[("n", 3)], [("n", 3)]]


async def test_the_roots_causal_groups_are_known_below(tree):
    client, below_relay = await tree.client(), await tree.client(await tree.relay())
    async with client.transaction() as tx:
        for name in "ab":
            await tx.space(name).out("tie")
    seen, done = [], asyncio.Event()

    async def note(m):
        await asyncio.sleep(0.02 if m[1] == 1 else 0)
        seen.append(m[1])
        if len(seen) == 2:
            done.set()

    for name in "ab":
        await below_relay.space(name).subscribe("n", int, callback=note)
    await client.space("a").publish("n", 1)
    await client.space("b").publish("n", 2)
    await asyncio.wait_for(done.wait(), PATIENCE)
    assert seen == [1, 2]


@pytest.mark.parametrize(
    "call",
    [
        lambda ts: ts.publish("n", 1),
        lambda ts: ts.out("n", 1),
        lambda ts: ts.rdp("n", 1),
        lambda ts: ts.subscriptions(),
        lambda ts: ts.unsubscribe("d"),
        *(
            lambda ts, given=given: ts.subscribe("n", int, **{given: "x"})
            for given in ("durable", "group", "queue", "name")
        ),
        lambda ts: ts.subscribe("n", int, existing=True),
    ],
)
async def test_anything_else_is_refused_with_the_upstreams_address(tree, call):
    with pytest.raises(InvalidRequest, match=f"this is a relay.*{tree.root.url}"):
        await call(await tree.space(await tree.relay()))


async def test_a_bad_subscription_or_update_is_refused_and_changes_nothing(tree):
    root, ts = await tree.space(), await tree.space(await tree.relay())
    for fields in QUOTE, (pattern("a(?x), b(?x)"),):
        with pytest.raises(InvalidGuard, match="unknown name `nothing`"):
            await ts.subscribe(*fields, where="nothing > 1")
    sub = await below(ts, 5)
    with pytest.raises(InvalidGuard, match="no parameter"):
        await sub.update(other=1)
    assert await summary(root) == [("price < limit", 5)]


async def test_server_sent_events_pass_and_other_routes_are_refused(tree):
    root, relay = await tree.space(), await tree.relay()
    async with aiohttp.ClientSession(relay.url) as http:
        async with http.get("/v1/spaces/s/events", params={"template": "n(?n)", "where": "n > 1"}) as stream:
            await root.publish_many([("n", 1), ("n", 2)])
            while not (line := await stream.content.readline()).startswith(b"data:"):
                pass
        assert b'"n": 2' in line or b'"n":2' in line
        async with http.post("/v1/spaces/s/publish", json={"tuple": ["n", 1]}) as answer:
            assert answer.status == 400
            assert tree.root.url in (await answer.json())["detail"]


async def test_subscribers_that_have_gone_leave_nothing_for_the_garbage_collector(tree, monkeypatch):
    monkeypatch.setattr("linda.relay.upstream._LINGER", 0)
    root, ts = await tree.space(), await tree.space(relay := await tree.relay())
    gc.disable()
    try:
        subs = [await below(ts, limit) for limit in range(3)] + [await ts.subscribe(pattern("a(?x), b(?x)"))]
        await subs[0].update(limit=9)
        links = [each.interest for each in relay.hub.engine.state.router.on("s")]
        left = weakref.WeakSet([*links, *links[0]._relay.upstream.taps["s"]])
        del links
        for sub in subs:
            await sub.close()
        async with asyncio.timeout(PATIENCE):
            while left:
                await root.subscriptions()
    finally:
        gc.enable()
