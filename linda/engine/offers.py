"""Handing a tuple to a taker that may no longer be there.

A taker that has waited a while may be frozen, or dead without the server knowing. So it is not given the tuple, but
told to ask again, and the tuple is set aside for it for a moment. An offer is not durable: after a restart the tuple
is simply back.
"""

from functools import partial

from linda.engine import ephemeral
from linda.engine.calls import Call, Client, Offer
from linda.engine.state import State
from linda.match.row import Row
from linda.space.space import Space

FRESH = 0.2  # seconds within which a taker is served directly, saving a round trip where traffic is brisk
_OPEN_FOR = 1.0


def is_stale(state: State, call: Call) -> bool:
    return state.commons.now - call.asked >= FRESH


def make(state: State, call: Call, places: list[tuple[Space, list[Row]]]) -> None:
    for space, rows in places:
        space.hold(rows)
    timer = state.commons.timers.at(state.commons.now + _OPEN_FOR, partial(_lapse, state, call.client, call.id))
    call.client.offers[call.id] = Offer(places, timer)
    state.ask_again(call)


def withdraw(state: State, client: Client, id: int) -> Offer | None:
    """Put the rows back. If their taker is asking again, it runs before any other waiter hears of them."""
    offer = client.offers.pop(id, None)
    if offer is not None:
        state.commons.timers.cancel(offer.timer)
        for space, rows in offer.places:
            space.release(rows)
            ephemeral.withdraw_orphans(state, ephemeral.owners_of(rows))
    return offer


def _lapse(state: State, client: Client, id: int) -> None:
    """Offering to each taker in turn could take as many seconds as there are frozen ones, so all are asked at once."""
    if offer := withdraw(state, client, id):
        for space, rows in offer.places:
            for call in state.waiting.takers_of(space.name, rows[0]):
                if is_stale(state, call):
                    state.ask_again(call)
