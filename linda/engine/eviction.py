"""Giving a causal group up to another node: forgetting it, without a word to the journal.

All that is durable about the group is in records of its own spaces, and the next owner recovers from those. What is
not durable is asked for again: waiting requests are told to repeat, and subscribers to subscribe anew.
"""

from collections.abc import Callable

from linda.engine import ephemeral, offers, outcomes, transactions
from linda.engine.calls import Client
from linda.engine.state import POOLS, State
from linda.wire import protocol
from linda.wire.names import principal

Inside = Callable[[str], bool]


def evict(state: State, group: set[str]) -> None:
    def inside(space: str) -> bool:
        return principal(space) in group

    journal, spaces = state.commons.journal, [space for name, space in state.spaces.items() if inside(name)]
    journal.enabled = False
    _end_subscriptions(state, inside)
    for call in [call for name in state.commons.awaited if inside(name) for call in state.waiting.on(name)]:
        if call.wait is not None:
            state.ask_again(call)
    for client in state.clients.values():
        _part_with(state, client, inside)
    for name in list(filter(inside, state.sleepers)):
        ephemeral.drop_dormant_in(state, name)
    state.evals.evict(inside)
    for pool in filter(None, map(state.spaces.get, POOLS)):
        for shelf in pool.shelves:
            if rows := [row for row in shelf.rows if inside(row[1][0])]:
                pool.remove(rows, shelf)
    for space in spaces:
        if space.name in state.spaces:
            state.remove_space(space)
    state.groups.forget(group)
    journal.enabled = True


def _end_subscriptions(state: State, inside: Inside) -> None:
    subscribers = state.subscribers
    for member in [member for members in subscribers.members.values() for member in members.values()]:
        if inside(member.subscription.terms.space):
            subscribers.leave(member)
            member.feed.stream.add([protocol.LEFT, member.feed.id, None])
    for space, name in list(subscribers.durables):
        if inside(space):
            subscribers.discard(space, name)


def _part_with(state: State, client: Client, inside: Inside) -> None:
    for call in list(client.calls.values()):
        if inside(call.place):
            state.ask_again(call)
    for id, offer in list(client.offers.items()):
        if any(inside(space.scope_of(rows[0])) for space, rows in offer.places):
            offers.withdraw(state, client, id)
    for tenure in list(client.tenures.values()):
        if inside(tenure.scope):
            transactions.abort(state, client, tenure)
    outcomes.forget(state, client, [id for id, scope in client.filed.items() if inside(scope)])
    client.stored = {scope for scope in client.stored if not inside(scope)}
