"""Subscriptions through cut connections and killed servers: nothing is lost in silence, or repeated without need."""

import asyncio

import pytest

from linda_client import InvalidGuard, OutcomeUnknown, Overflow, Unavailable, aio, formal, pattern
from tests.rig.events import drain, numbers, opened, take
from tests.rig.waiting import PATIENCE, until

N = ("n", formal("n"))
BELOW = {"where": "n < limit", "params": {"limit": 10}}


def meets_a_gap(subscription):
    with pytest.raises(Overflow) as gap:
        subscription.next(PATIENCE)
    return gap.value.missed is None


def test_a_commits_events_arrive_once_though_the_connection_breaks_among_them(server, proxy_to, connect, every_way):
    proxy, witness = proxy_to(server), connect(server.url)
    spaces = every_way(proxy.url, grace=PATIENCE)
    subs = [opened(ts.subscribe(*N)) for ts in spaces]
    for ts in spaces:
        witness.space(ts.name).out_many([("n", 1), ("n", 2), ("n", 3)])
    assert [sub.next(PATIENCE).n for sub in subs] == [1] * 4
    proxy.drop_replies()
    for ts in spaces:
        witness.space(ts.name).publish("n", 4)
    proxy.cut()
    for ts in spaces:
        witness.space(ts.name).publish("n", 5)
    proxy.mend()
    assert [numbers(take(sub, 4) + drain(sub)) for sub in subs] == [[2, 3, 4, 5]] * 4


def test_a_client_that_was_gone_learns_of_the_gap_and_keeps_its_parameters(server, proxy_to, connect, name):
    proxy, witness = proxy_to(server), connect(server.url)
    ts = connect(proxy.url, grace=0.05).space(name)
    sub = opened(ts.subscribe(*N, where="n < limit", priority="matches('a', r)", params={"limit": 10, "r": "a"}))
    sub.update(limit=5)
    with pytest.raises(InvalidGuard):
        sub.update(limit=1, r="(")
    proxy.drop_replies()
    proxy.cut()
    until(lambda: not witness.space(ts.name).subscriptions())
    proxy.mend()
    assert meets_a_gap(sub)
    ts.publish_many([("n", 7), ("n", 3)])
    assert numbers(drain(sub)) == [3]


def test_subscriptions_outlive_a_killed_server_and_say_what_it_forgot(serve, path, every_way):
    server = serve(store=path)
    spaces = every_way(server.url)
    plain = [opened(ts.subscribe(*N, **BELOW)) for ts in spaces]
    forgetful = [
        opened(ts.subscribe(*fields, **options))
        for ts in spaces
        for fields, options in [(N, {"where": "n < prev.n"}), ([pattern("n[2](?v)")], {"durable": "pairs"})]
    ]
    for ts, sub in zip(spaces, plain, strict=True):
        sub.update(limit=5)
        ts.out("n", 1)
        assert numbers(drain(sub)) == [1]
        opened(ts.subscribe(*N, durable="d")).close()
    server.kill()
    server.start()
    assert all(meets_a_gap(sub) for sub in forgetful)
    for ts, sub in zip(spaces, plain, strict=True):
        ts.publish_many([("n", 7), ("n", 3)])
        assert numbers(drain(sub)) == [3]
        assert numbers(drain(opened(ts.subscribe(*N, durable="d")))) == [7, 3]


def test_a_durable_backlog_survives_a_kill_with_or_without_its_subscriber(serve, path, every_way):
    server = serve(store=path)
    spaces = every_way(server.url)
    subs = [opened(ts.subscribe(*N, durable="present")) for ts in spaces]
    for ts, sub in zip(spaces, subs, strict=True):
        opened(ts.subscribe(*N, durable="absent")).close()
        ts.publish_many(("n", n) for n in range(4))
        assert numbers(take(sub, 2)) == [0, 1]
        until(lambda ts=ts: ts.subscriptions()[0]["lag"] == 3)
        ts.out("synced")
    server.kill()
    server.start()
    for ts, sub in zip(spaces, subs, strict=True):
        ts.publish("n", 4)
        assert numbers(drain(sub)) in ([1, 2, 3, 4], [2, 3, 4])  # the one in hand may come again
        assert numbers(drain(opened(ts.subscribe(*N, durable="absent")))) == [0, 1, 2, 3, 4]


def test_an_update_that_outlasts_the_clients_patience_takes_effect_later(server, proxy_to, connect, name):
    proxy, witness = proxy_to(server), connect(server.url).space(name)
    ts = connect(proxy.url, reconnect=0.05, grace=PATIENCE).space(name)
    sub = opened(ts.subscribe(*N, **BELOW))
    ts.publish("n", 7)
    proxy.drop_replies()
    proxy.cut()
    until(lambda: not witness.subscriptions()[0]["connected"] and proxy.connections > 1)
    with pytest.raises(OutcomeUnknown, match="takes effect"):
        sub.update(limit=5)
    proxy.mend()
    until(lambda: witness.subscriptions()[0]["params"] == {"limit": 5})
    witness.publish_many([("n", 8), ("n", 3)])
    assert numbers(drain(sub)) == [3]


def test_an_update_that_is_cancelled_before_it_is_sent_still_takes_effect(server, proxy_to, name):
    proxy = proxy_to(server)

    async def scenario():
        async with aio.connect(proxy.url, grace=PATIENCE) as client:
            ts = client.space(name)
            sub = await ts.subscribe(*N, **BELOW)
            proxy.drop_replies()
            proxy.cut()
            await asyncio.to_thread(until, lambda: proxy.connections > 1)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(sub.update(limit=20), 0.01)
            proxy.mend()
            await ts.publish("n", 15)
            return await sub.next(0)

    assert asyncio.run(scenario()) == ("n", 15)


@pytest.mark.parametrize("successor", [True, False])
def test_a_durable_subscriber_that_was_ousted_while_it_was_gone_changes_nothing(
    server, proxy_to, connect, name, successor
):
    proxy, direct = proxy_to(server), connect(server.url).space(name)
    ts = connect(proxy.url, grace=0.1).space(name)
    old = ts.subscribe("trade", 1, durable="audit")
    ts.out("here", ephemeral=True)
    proxy.drop_replies()
    proxy.cut()
    until(lambda: not direct.count("here"))
    direct.subscribe("trade", int, durable="audit").close() if successor else direct.unsubscribe("audit")
    expected = direct.subscriptions()
    proxy.mend()
    with pytest.raises(Unavailable, match="taken over" if successor else "was ended"):
        old.next(PATIENCE)
    assert direct.subscriptions() == expected
