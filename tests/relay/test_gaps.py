"""Losses, refusals and repeats at awkward moments. None may leave a subscriber in silence."""

import asyncio
from functools import partial

import pytest

from linda.relay import upstream as upstreams
from linda.space.observers import RowChange
from linda.wire import protocol
from linda_client import InvalidGuard, Overflow, Timeout, formal
from tests.relay.rig import drain
from tests.rig.waiting import PATIENCE


def below(space, limit):
    return space.subscribe("n", formal("n"), where="n < limit", params={"limit": limit})


def intercept(server, op, action):
    """Have a server give each such request to `action`, along with the ordinary handler."""
    dispatcher = server.hub.engine.dispatcher
    dispatcher.handlers = dispatcher.handlers | {op: partial(action, dispatcher.handlers[op])}


def note_gap(state, call, message):
    state.subscribers.member(call.session, message.id).feed.note(protocol.GAP, 1)
    state.subscribers.flush(call.session)


async def test_a_gap_that_comes_with_the_answer_to_a_subscribe_does_not_silence_the_space(tree):
    def subscribe(ordinary, *request):
        forms = ordinary(*request)
        note_gap(*request)
        return forms

    root, ts = await tree.space(), await tree.space(await tree.relay())
    intercept(tree.root, "subscribe", subscribe)
    sub = await below(ts, 5)
    await root.publish("n", 1)
    assert await sub.next(PATIENCE) == ("n", 1)


async def test_a_gap_in_an_entry_that_is_being_replaced_is_told(tree):
    def unsubscribe(ordinary, *request):
        note_gap(*request)
        return ordinary(*request)

    ts = await tree.space(await tree.relay())
    intercept(tree.root, "unsubscribe", unsubscribe)
    narrow = await below(ts, 5)
    await ts.subscribe("n", formal("n"))
    with pytest.raises(Overflow):
        await narrow.next(0)


async def test_a_relay_queues_no_more_than_its_memory_and_tells_of_the_rest(tree, monkeypatch):
    root, ts = await tree.space(), await tree.space(relay := await tree.relay(max_memory=200_000))
    sub, held = await ts.subscribe("n", int, list), []
    with monkeypatch.context() as patch:
        patch.setattr(relay.hub, "act", held.append)
        dropped, report = asyncio.Event(), upstreams.Upstream.later

        def later(self, space, action, cost=0):
            report(self, space, action, cost)
            if not cost:
                dropped.set()

        patch.setattr(upstreams.Upstream, "later", later)
        await root.publish_many(("n", n, ["x" * 100] * 500) for n in range(10))
        await asyncio.wait_for(dropped.wait(), PATIENCE)
    relay.hub.act(*held)
    heard = []
    with pytest.raises(Overflow):
        async for event in sub:
            heard.append(event[1])
    assert heard == [*range(len(heard))]
    assert 0 < len(heard) < 10


async def test_a_refused_update_does_not_take_its_neighbours_with_it(tree):
    def update(ordinary, state, call, message):
        if message.params.get("step") == 13:
            raise InvalidGuard("unlucky")
        return ordinary(state, call, message)

    root, ts = await tree.space(), await tree.space(await tree.relay())
    intercept(tree.root, "update", update)
    sub = await ts.subscribe("n", formal("n"), where="step < n < top", params={"step": 0, "top": 1}, priority="n")
    good, bad = await asyncio.gather(sub.update(top=9), sub.update(step=13), return_exceptions=True)
    assert (good, type(bad)) == (None, InvalidGuard)
    await root.publish("n", 5)
    assert await drain(sub) == [("n", 5)]


@pytest.mark.parametrize("is_refused", [False, True])
async def test_an_update_on_its_way_withholds_what_it_rejects_and_owns_up_if_refused(tree, is_refused):
    def update(ordinary, state, *request):
        rows = [(state.context.seqs(), ("n", n), 0.0, "", None) for n in (7, 1)]
        state.router.announce(RowChange("s", "out", rows))
        state.subscribers.flush(request[0].session)
        if is_refused:
            raise InvalidGuard("no")
        return ordinary(state, *request)

    ts = await tree.space(relay := await tree.relay())
    sub = await below(ts, 9)
    intercept(tree.root, "update", update)
    await asyncio.gather(sub.update(limit=5), return_exceptions=True)
    (local,) = relay.hub.engine.state.router.on("s")
    assert local.outlet.told == 1
    assert await sub.next(0) == ("n", 1)
    with pytest.raises(Overflow if is_refused else Timeout):
        await sub.next(0)
