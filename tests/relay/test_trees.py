"""Through any tree of relays, each subscriber gets exactly what the root would give it."""

import asyncio

from hypothesis import given, settings
from hypothesis import strategies as st

from linda_client import pattern, template
from tests.relay.rig import Tree, drain

ONE = "quote(?org, ?price)"
SUBSCRIPTIONS = [
    (ONE, None),
    (ONE, "price < a"),
    (ONE, "price <= a"),
    (ONE, "a <= price < b"),
    (ONE, "org == a and price > b"),
    (ONE, "a > 1 and price > b"),
    (ONE, "price < a and org % 2 == b % 2"),
    (ONE, "price < a or price > b"),
    (ONE, "price > prev.price + a - b"),
    ("quote(a, ?price)", "price < b"),
    ("quote(?org, ?price) as one, quote(?org, ?later) as two", "one < two and later > price + a - b"),
]

small = st.integers(0, 4)
params = st.fixed_dictionaries({"a": small, "b": small | st.just(2.5)})
changes = st.one_of(
    st.tuples(st.just("subscribe"), small, st.sampled_from(SUBSCRIPTIONS), params),
    st.tuples(st.just("update"), st.integers(0, 30), params),
    st.tuples(st.just("update"), st.integers(0, 30), params),
    st.tuples(st.just("close"), st.integers(0, 30)),
)
EVENTS = [("quote", org, price) for org in range(3) for price in range(5)]


async def subscribe(space, text, where, values):
    what = (pattern if " as " in text else template)(text, **values)
    return await space.subscribe(what, where=where, params=values)


def described(events):
    return [(event, event.meta) for event in events]


async def play(parents, rounds):
    """Each subscription has a twin at the root. The changes of a round are made together, while events flow."""
    async with Tree() as tree:
        servers = [tree.root]
        for parent in parents:
            servers.append(await tree.relay(servers[parent % len(servers)]))
        root, *spaces = [await tree.space(server) for server in servers]
        twins = []

        async def apply(kind, at, *details):
            if kind == "subscribe":
                (text, where), values = details
                return [await subscribe(space, text, where, values) for space in (root, spaces[at % len(spaces)])]
            for twin in twins[at]:
                await (twin.update(**details[0]) if kind == "update" else twin.close())
            return twins[at] if kind == "update" else None

        for round in rounds:
            touched = {at % len(twins): (kind, *rest) for kind, at, *rest in round if kind != "subscribe" and twins}
            steady = [pair for at, pair in enumerate(twins) if at not in touched]
            work = [apply(*change) for change in round if change[0] == "subscribe"]
            work += [apply(kind, at, *rest) for at, (kind, *rest) in touched.items()]
            changing = asyncio.gather(*work)
            while not changing.done():
                await root.publish_many(("quote", org, price) for _, org, price in EVENTS[::2])
            changed = [*filter(None, await changing)]
            for pair in changed:  # what they got meanwhile depends on the moment of each change
                await asyncio.gather(*map(drain, pair))
            stateless = [pair for pair in changed if not is_stateful(pair[0])]
            await root.publish_many(EVENTS)
            twins = steady + stateless
            for direct, relayed in twins:
                assert described(await drain(relayed)) == described(await drain(direct)), direct
            for pair in changed:
                if pair not in stateless:  # now that nothing flows, these can begin with the same history
                    args = pair[0]._consumer.feed.args
                    text, values, where = args.get("query") or args["pattern"]
                    await asyncio.gather(*(twin.close() for twin in pair))
                    twins.append([await subscribe(space, text, where, values) for space in (root, spaces[-1])])
        for pair in twins:
            await asyncio.gather(*(twin.close() for twin in pair))
        async with asyncio.timeout(20):
            while await root.subscriptions():
                await asyncio.sleep(0.001)


def is_stateful(subscription):
    args = subscription._consumer.feed.args
    return "pattern" in args or "prev" in (args["query"][2] or "")


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(small, min_size=1, max_size=4), st.lists(st.lists(changes, min_size=2, max_size=6), min_size=3, max_size=6)
)
def test_each_subscriber_gets_what_the_root_would_give_it(parents, rounds):
    asyncio.run(play(parents, rounds))
