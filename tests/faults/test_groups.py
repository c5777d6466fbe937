"""Consumer groups with real processes, while attempts fail and members and servers are killed."""

from collections import defaultdict
from contextlib import ExitStack
from random import Random

import pytest

import linda_client
from tests.rig.postgres import Cluster
from tests.rig.waiting import PATIENCE, background, until

EVENTS, KEYS, GROUPS, MEMBERS = 20_000, 200, ("billing", "shipping"), 3
_LONG = 300  # seconds; the patience for work that takes half a minute

MEMBER = """
    import asyncio, contextlib, random, sys
    from linda_client import aio, formal

    url, group, guard, seed = sys.argv[1:]
    luck = random.Random(seed)

    async def work(member):
        async for claim in member.claims(on_error="raise"):
            with contextlib.suppress(ZeroDivisionError):
                async with claim:
                    await claim.space(group).out(claim.match.n, claim.match.key, claim.attempt)
                    1 / luck.randrange(5)

    async def main():
        async with aio.connect(url, grace=1, reconnect=None) as client:
            event, terms = ("order", formal("n"), formal("key")), {"attempts": None, "backoff": 0.001}
            async with client.space("orders").subscribe(event, where=guard, group=group, by="key", **terms) as member:
                print("joined", flush=True)
                await asyncio.gather(*(work(member) for _ in range(16)))

    asyncio.run(main())
"""


class Single:
    """One server on SQLite."""

    def __init__(self, server):
        self.server, self.url = server, server.url

    def kill(self):
        self.server.kill()
        self.server.start()


class Clustered:
    """Two nodes, of which the one that has the groups is killed."""

    def __init__(self, cluster):
        cluster.await_roster(cluster.add(), cluster.add())
        self.cluster, self.url = cluster, cluster.nodes[0].url

    def kill(self):
        owner = until(lambda: self.cluster.owners(self.cluster.nodes[0]).get("orders"))
        owner.kill()
        owner.start()


@pytest.fixture(params=["sqlite", "cluster"])
def servers(request, serve, path):
    with ExitStack() as stack:
        if request.param == "sqlite":
            yield Single(serve(store=path))
        else:
            yield Clustered(stack.enter_context(Cluster(request.getfixturevalue("postgres"))))


@pytest.fixture
def client(servers):
    with linda_client.connect(servers.url, reconnect=None) as connected:
        yield connected


@pytest.fixture
def join(servers, script):
    seeds = iter(range(1000))

    def start(group, guard="n >= 0"):
        member = script(MEMBER, servers.url, group, guard, next(seeds))
        assert member.line() == "joined"
        return member

    return start


def orders(numbers):
    return [("order", n, n * 7919 % KEYS) for n in numbers]


def await_backlogs(client):
    until(lambda: not any(each["lag"] for each in client.space("orders").subscriptions()), _LONG)


def by_key(pairs):
    queues = defaultdict(list)
    for n, key in pairs:
        queues[key].append(n)
    return queues


def check_receipts(client, group, events):
    """Each event has one receipt, and those of a key were committed in the order of its events."""
    receipts = client.space(group).rd_many(...)
    assert by_key(receipt[:2] for receipt in receipts) == by_key(event[1:] for event in events)
    assert client.space("orders.dead").count(...) == 0
    return receipts


def test_each_group_records_every_event_once_and_every_key_in_order(servers, client, join):
    members = {(group, at): join(group) for group in GROUPS for at in range(MEMBERS)}
    events, luck = orders(range(EVENTS)), Random(0)

    def publish():
        for first in range(0, EVENTS, 100):
            until(lambda first=first: client.space(GROUPS[0]).count(...) >= first - EVENTS // 4, _LONG)
            client.space("orders").publish_many(events[first : first + 100])

    publishing = background(publish)
    for step in range(1, 7):
        group = GROUPS[step % 2]
        until(lambda step=step, group=group: client.space(group).count(...) >= step * EVENTS // 8, _LONG)
        members[victim := (group, luck.randrange(MEMBERS))].kill()
        if step % 3 == 2:
            servers.kill()
        members[victim] = join(group)
    publishing.result(_LONG)
    await_backlogs(client)
    for group in GROUPS:
        receipts = check_receipts(client, group, events)
        assert 0.17 < sum(attempt > 1 for *_, attempt in receipts) / EVENTS < 0.25
    assert not [member.stderr for member in members.values() if "Traceback" in member.stderr]


def test_a_rolling_deploy_that_changes_the_guard_loses_no_backlog(servers, client, join):
    """The first key is held up throughout, so events that only the old guard admits are sure to outlast it."""
    ts, group = client.space("orders"), GROUPS[0]
    template, terms = ("order", linda_client.formal("n"), linda_client.formal("key")), {"group": group, "by": "key"}
    with ts.subscribe(template, where="n % 2 == 0", **terms) as straggler:
        ts.publish_many(before := orders(range(3000)))
        assert straggler.next(_LONG).n == 0
        old = [join(group, "n % 2 == 0") for _ in range(2)]
        join(group, "n % 3 == 0")
        old[0].kill()
        servers.kill()  # the old members that return after this must not bring their guard back
        until(lambda: ts.subscriptions()[0]["members"] == 3, _LONG)
        ts.publish_many(after := orders(range(3000, 6000)))
        join(group, "n % 3 == 0")
        old[1].kill()
        assert not client.space(group).rd_many(int, 0, int)
    await_backlogs(client)
    wanted = [event for event in before[1:] if event[1] % 2 == 0] + [event for event in after if event[1] % 3 == 0]
    check_receipts(client, group, wanted)


def test_the_events_that_a_subscriber_had_come_again_if_its_claim_never_reached_the_server(serve, proxy_to, connect):
    proxy = proxy_to(serve())
    ts = connect(proxy.url, reconnect=0.2, grace=_LONG).space()
    sub = ts.subscribe("n", int, durable="d")
    ts.publish_many([("n", 1), ("n", 2)])
    assert sub.next(PATIENCE) == ("n", 1)
    proxy.drop_replies()
    proxy.cut()
    until(lambda: not ts._connection.ready)
    with pytest.raises(linda_client.Unavailable):
        next(sub.claims())
    proxy.mend()
    until(lambda: ts._connection.ready)
    assert sub.next(PATIENCE) == ("n", 2)
