"""Consumer groups: each event to one member, and each key's events in order."""

import asyncio
import threading
from collections import Counter, defaultdict

import pytest

import linda_client
from linda.wire import protocol
from linda_client import InvalidRequest, Timeout, Unavailable, aio, formal, pattern
from linda_client._protocol.inbox import Inbox
from tests.rig.events import drain, numbers, opened, take
from tests.rig.waiting import PATIENCE, background, until

N = ("n", formal("n"))
KEYED = ("n", formal("n"), formal("key"))


def listed(ts):
    (group,) = ts.subscriptions()
    return group


def test_each_event_goes_to_one_member_of_each_group(ts, other):
    seen = defaultdict(list)
    for group in "ab":
        for at, space in enumerate((ts, other)):
            opened(space.subscribe(*N, group=group, callback=lambda m, who=(group, at): seen[who].append(m.n)))
    ts.publish_many(("n", n) for n in range(200))
    until(lambda: all(each["lag"] == 0 for each in ts.subscriptions()))
    for group in "ab":
        assert sorted(seen[group, 0] + seen[group, 1]) == list(range(200))
        assert seen[group, 0]
        assert seen[group, 1]
    assert [(each["group"], each["members"]) for each in ts.subscriptions()] == [("a", 2), ("b", 2)]


def test_a_key_waits_out_its_failures_and_moves_on_when_its_event_dies(client, ts, other):
    tried = []

    def handle(m):
        tried.append(m.n)
        assert m.n

    for space in ts, other:
        opened(space.subscribe(*KEYED, group="g", by="key", attempts=3, backoff=0.1, callback=handle))
    ts.publish_many([("n", 0, "a"), ("n", 1, "a"), ("n", 2, "b")])
    assert "AssertionError" in client.space(f"{ts.name}.dead").rd("n", 0, "a", timeout=PATIENCE).meta.error
    until(lambda: listed(ts)["lag"] == 0)
    assert [n for n in tried if n != 2] == [0, 0, 0, 1]
    assert tried.index(2) < 2


def test_a_member_that_does_not_ask_is_given_nothing(ts, other):
    opened(other.subscribe(*N, group="g"))
    sub = opened(ts.subscribe(*N, group="g"))
    ts.publish_many(("n", n) for n in range(5))
    assert numbers(sub.next(0) for _ in range(5)) == list(range(5))


def test_existing_counts_only_when_the_group_is_made(ts, other):
    ts.out("n", 1)
    opened(ts.subscribe(*N, group="g", existing=True)).close()
    assert numbers(drain(opened(other.subscribe(*N, group="g", existing=True)))) == [1]


def test_a_newer_members_guard_applies_to_new_events_and_drops_nothing(ts, other):
    old = opened(ts.subscribe(*N, group="g", where="n < 10"))
    ts.publish_many([("n", 1), ("n", 2), ("n", 11)])
    new = opened(other.subscribe(*N, group="g", where="n > 10"))
    ts.publish_many([("n", 3), ("n", 12)])
    assert old.next(PATIENCE).n == 1
    old.close()
    assert numbers(drain(new)) == [2, 12]


def test_a_durable_subscription_becomes_a_group_with_its_backlog(ts, other):
    former = opened(ts.subscribe(*N, durable="d"))
    ts.publish("n", 1)
    assert opened(other.subscribe(*N, group="d")).next(PATIENCE).n == 1
    with pytest.raises(Unavailable, match="taken over"):
        take(former, 2)
    with pytest.raises(InvalidRequest, match="join it with group='d'"):
        opened(ts.subscribe(*N, durable="d"))


def test_unsubscribe_ends_every_member(ts, other):
    members = [opened(space.subscribe(*N, group="g")) for space in (ts, other)]
    assert ts.unsubscribe("g")
    for member in members:
        with pytest.raises(Unavailable, match="the group 'g' was ended"):
            member.next(PATIENCE)


@pytest.mark.parametrize("kind", ["group", "durable"])
def test_a_claim_commits_an_event_together_with_its_writes(sync_ts, kind):
    sub, attempts = sync_ts.subscribe(*N, backoff=0, **{kind: "g"}), []
    sync_ts.publish_many(("n", n) for n in range(3))
    for claim in sub.claims(until_empty=True):
        with claim:
            attempts.append((claim.match.n, claim.attempt))
            claim.space(sync_ts.name).out("done", claim.match.n)
            assert attempts[-1] != (1, 1)
    assert attempts == [(0, 1), (1, 1), (1, 2), (2, 1)]
    assert sync_ts.rd_many("done", int) == [("done", 0), ("done", 1), ("done", 2)]
    with pytest.raises(Timeout):
        sub.next(0)


def test_a_claim_that_fails_for_good_buries_each_event_of_a_pattern(sync, sync_ts):
    far = f"{sync_ts.name}-far"
    sub = sync_ts.subscribe(pattern(f'a(?n), b(?n) @ "{far}"'), group="g", by="n")
    sync_ts.publish("a", 1)
    sync.space(far).publish("b", 1)
    for claim in sub.claims(until_empty=True):
        assert claim.match.b == ("b", 1)
        claim.fail("no good")
    assert sync.space(f"{sync_ts.name}.dead").rdp("a", 1).meta.error == "no good"
    assert sync.space(f"{far}.dead").rdp("b", 1)


def test_closing_a_subscription_ends_its_claims(sync_ts):
    sub = sync_ts.subscribe(*N, group="g")
    sync_ts.publish("n", 1)
    for claim in sub.claims():
        claim.commit()
        threading.Thread(target=sub.close).start()
    assert listed(sync_ts)["lag"] == 0


async def test_claims_with_asyncio(server, name):
    async with aio.connect(server.url) as client, client.space(name).subscribe(*N, group="g") as sub:
        await client.space(name).publish_many(("n", n) for n in range(3))
        seen = []
        async for claim in sub.claims(until_empty=True):
            async with claim:
                seen.append(claim.match.n)
    assert seen == [0, 1, 2]


def test_a_stalled_member_gives_back_what_it_had_been_sent_ahead(sync_ts, server):
    seen, go_on = Counter(), threading.Event()

    def handle(m):
        seen[m.n] += 1
        if m.n == 300:
            go_on.wait(PATIENCE)

    sync_ts.subscribe(*N, group="g", callback=handle)
    sync_ts.publish_many(("n", n) for n in range(400))
    until(lambda: seen[300])
    with linda_client.connect(server.url) as second:
        second.space(sync_ts.name).subscribe(*N, group="g", callback=handle)
        until(lambda: listed(sync_ts)["lag"] == 1)
        go_on.set()
    assert seen == Counter(range(400))


def test_a_member_that_closes_keeps_its_event_until_the_callback_ends(sync_ts):
    began, go_on = threading.Event(), threading.Event()
    first = sync_ts.subscribe(*KEYED, group="g", by="key", callback=lambda m: began.set() or go_on.wait(PATIENCE))
    sync_ts.publish_many([("n", 1, "a"), ("n", 2, "a")])
    assert began.wait(PATIENCE)
    closing = background(first.close)
    until(lambda: first._consumer.feed.ended)
    second = sync_ts.subscribe(*KEYED, group="g", by="key")
    with pytest.raises(Timeout):
        second.next(0)
    assert not closing.done()
    go_on.set()
    closing.result(PATIENCE)
    assert second.next(PATIENCE).n == 2
    until(lambda: listed(sync_ts)["members"] == 1)


def test_a_quick_member_that_closes_is_sent_no_more_while_its_callback_runs(sync_ts, server):
    seen, began, go_on = Counter(), threading.Event(), threading.Event()

    def handle(m):
        seen[m.n] += 1
        if m.n == 300:
            first.close()
            began.set()
            go_on.wait(3 * PATIENCE)

    first = sync_ts.subscribe(*N, group="g", callback=handle)
    sync_ts.publish_many(("n", n) for n in range(600))
    assert began.wait(PATIENCE)
    with linda_client.connect(server.url) as second:
        second.space(sync_ts.name).subscribe(*N, group="g", callback=handle)
        try:
            until(lambda: listed(sync_ts)["lag"] == 1)
        finally:
            go_on.set()
    assert seen == Counter(range(600))


def test_an_event_that_was_on_its_way_to_a_closing_member_goes_back():
    inbox = Inbox()
    feed = inbox.open({"space": "s", "query": ["n(?n)", {}, None], "group": "g", "buffer": 10})
    inbox.close(feed, "closed")
    inbox.leaving.add(feed.id)
    inbox.receive(1, 1, [[protocol.EVENT, [[5, ["n", 1], 0.0, "", None]], [[feed.id, {"token": 7}]]]])
    assert inbox.due
    assert [(op, args["returned"]) for op, args in inbox.requests()] == [("consumed", [[feed.id, 7]])]


async def test_two_tasks_cannot_share_one_member(server, name):
    async with aio.connect(server.url) as client, client.space(name).subscribe(*KEYED, group="g", by="key") as sub:
        both = asyncio.gather(sub.next(PATIENCE), sub.next(PATIENCE), return_exceptions=True)
        await client.space(name).publish_many([("n", 1, "a"), ("n", 2, "a")])
        event, refusal = sorted(await both, key=lambda outcome: isinstance(outcome, Exception))
        assert event.n == 1
        assert isinstance(refusal, InvalidRequest)
        assert "a subscription of its own" in str(refusal)
        assert (await sub.next(PATIENCE)).n == 2


async def test_two_tasks_that_share_a_durable_subscription_leave_no_event_behind(server, name):
    async with aio.connect(server.url) as client:
        ts = client.space(name)
        async with ts.subscribe(*N, durable="d") as sub:
            both = asyncio.gather(sub.next(PATIENCE), sub.next(PATIENCE))
            await ts.publish_many([("n", 1), ("n", 2)])
            assert sorted(numbers(await both)) == [1, 2]
        assert [each["lag"] for each in await ts.subscriptions()] == [0]


def test_a_key_stays_with_its_member_through_a_restart(serve, path):
    server = serve(store=path)
    with linda_client.connect(server.url) as one, linda_client.connect(server.url) as two:
        first, second = (client.space().subscribe(*KEYED, group="g", by="key") for client in (one, two))
        one.space().publish_many([("n", 1, "a"), ("n", 2, "a"), ("n", 3, "b")])
        assert first.next(PATIENCE).n == 1
        server.kill()
        server.start()
        assert second.next(PATIENCE).n == 3
        with pytest.raises(Timeout):
            second.next(0)
        assert first.next(PATIENCE).n == 2


def test_durable_with_queue_warns_once_and_names_group(sync_ts, caplog, recwarn):
    for _ in range(2):
        sync_ts.subscribe(*N, durable="d", queue="q")
    assert sum("group=" in text for text in [*caplog.messages, *(str(each.message) for each in recwarn)]) == 1


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"group": "g", "durable": "d"}, "give group= alone"),
        ({"group": "g", "queue": "q"}, "without queue="),
        ({"group": "g", "priority": "n"}, "drop priority="),
        ({"group": "g", "name": "a"}, "without name="),
        ({"group": ""}, "must not be empty"),
        ({"group": "g", "by": "m"}, "must name a formal"),
        ({"group": "g", "attempts": 0}, "None for no end"),
        ({"attempts": 3}, "with durable= or group="),
        ({"backoff": 1}, "with durable= or group="),
    ],
)
def test_options_that_do_not_go_together_are_refused(sync_ts, options, remedy):
    with pytest.raises(InvalidRequest, match=remedy):
        sync_ts.subscribe(*N, **options)
    assert sync_ts.subscriptions() == []


def test_a_member_with_other_parts_is_refused(sync_ts):
    sync_ts.subscribe(pattern("a(?n), b(?n)"), group="g")
    with pytest.raises(InvalidRequest, match="another group's name"):
        sync_ts.subscribe(pattern("a(?n), not b(?n)"), group="g", within=1)


def test_only_stored_events_can_be_claimed(sync_ts):
    with pytest.raises(InvalidRequest, match="subscribe with group= or durable="):
        sync_ts.subscribe(*N).claims()
    with pytest.raises(InvalidRequest, match="has a callback"):
        sync_ts.subscribe(*N, group="g", callback=print).claims()
