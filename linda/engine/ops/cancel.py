"""The request by which a caller that has left ends its wait, or gives back what it took."""

from linda.engine.sessions import offers, transactions
from linda.engine.state.ephemeral import owners_of
from linda.engine.state.model import POOLS, Call, Found, Session
from linda.engine.state.state import State
from linda.match.row import NO_METADATA, Row
from linda.space.space import Space
from linda.wire.messages.cancel import Cancel


def cancel(state: State, call: Call, message: Cancel) -> bool:
    """Withdraw a request that is waiting, on offer or done, so that it ends up having taken nothing."""
    session, id = call.session, message.call
    if type(result := session.outcomes.get(id)) is Found:
        for space, rows in result.by_space():
            state.steps.claim(rows[0][1][0] if space in POOLS else space)
    if waiting := session.calls.get(id):
        state.waiters.end(waiting)
    offers.withdraw(state, session, id)
    if tx := session.transactions.get(id):
        transactions.abort(state, tx)
    elif type(result) is Found and result.tx != id and not session.keyed:
        taken = [(space, rows, state.outcomes.undoable[space][session, id]) for space, rows in result.by_space()]
        void = session.void.get(id, ())
        for space, rows, seq in taken:
            if rows := [row for row in rows if row[0] not in void]:
                _give_back(state, session, result.tx, state.spaces.regardless(space), rows, seq)
                state.ephemeral.withdraw(owners_of(rows))
    state.outcomes.forget(session, [id], urgent=True)
    return True


def _give_back(state: State, session: Session, id: int | None, space: Space, rows: list[Row], seq: int) -> None:
    if id is None:
        if space.name in state.context.observers.watched:
            rows = [(*row[:4], (row[4] or NO_METADATA)._replace(take_told=seq)) for row in rows]
        space.taken -= len(rows)
        space.insert(sorted(rows))
    elif tx := session.transactions.get(id):
        held = tx.share(space).held
        tx.draft(space, [row for row in rows if row[0] not in held])
        space.release(tx.let_go(space, [row[0] for row in rows]))
        state.waiters.announce(tx)
