"""Handing a tuple to a taker that may no longer be there.

A taker that has waited a while may be frozen, or dead without the server knowing. So it is not given the tuple, but
told to ask again, and the tuple is set aside for it for a moment. An offer is not durable: after a restart the tuple
is simply back.
"""

from functools import partial

from linda import effort
from linda.engine.state.ephemeral import owners_of
from linda.engine.state.model import Call, Found, Offer, Session
from linda.engine.state.state import State

FRESH = 0.2  # seconds within which a taker is served directly, saving a round trip where traffic is brisk
_OPEN_FOR = 1.0


def make(state: State, call: Call, found: Found) -> bool:
    """Offer rows to a stale call, and say whether that was done. Its own drafts need no offering."""
    spaces = [(state.spaces[name], rows) for name, rows in found.by_space()]
    offered = [(space, committed) for space, rows in spaces if (committed := list(filter(space.visible.has, rows)))]
    for space, rows in offered:
        space.hold(rows)
    if offered:
        timer = state.clock.after(_OPEN_FOR, partial(_lapse, state, call.session, call.id))
        call.session.offers[call.id] = Offer(offered, timer, call.wait.topics if call.wait else ())
        state.waiters.ask_again(call)
    return bool(offered)


def withdraw(state: State, session: Session, id: int) -> Offer | None:
    """Put an offer's rows back. If their taker is asking again, it runs before any other waiter hears of them."""
    offer = session.offers.get(id)
    if offer is not None:
        for space, rows in offer.rows:
            state.steps.claim(space.scope_of(rows[0]))
        del session.offers[id]
        state.clock.timers.cancel(offer.timer)
        for space, rows in offer.rows:
            space.release(rows)
            state.ephemeral.withdraw(owners_of(rows))
    return offer


def _lapse(state: State, session: Session, id: int) -> None:
    """End an offer that nobody came for, and tell all the other stale takers to ask again.

    Offering to each in turn could take as many seconds as there are frozen takers.
    """
    if offer := withdraw(state, session, id):
        queued = state.waiters.queued_with(offer.topics)
        for space, rows in offer.rows:
            for call in effort.each(state.waiters.takers_of(space.name, rows[0]) + queued, 15):
                if call.wait and state.clock.now - call.asked >= FRESH:
                    state.waiters.ask_again(call)
