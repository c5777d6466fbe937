"""The request by which a caller that has left ends its wait, or gives back what it took."""

from linda.engine import ephemeral, offers, outcomes, transactions
from linda.engine.calls import Call, Client, Found
from linda.engine.state import State, handler
from linda.match.row import NO_METADATA, Row
from linda.space.space import Space
from linda.wire.messages import Cancel


@handler
def cancel(state: State, call: Call, message: Cancel) -> bool:
    """A request can be waiting, on offer, or done. In each case it ends up having taken nothing."""
    client, id = call.client, message.call
    if waiting := client.calls.get(id):
        state.end(waiting)
    offers.withdraw(state, client, id)
    result = client.outcomes.get(id)
    if tenure := client.tenures.get(id):
        transactions.abort(state, client, tenure)
    elif type(result) is Found and result.tx != id and client.may_undo:
        for space, rows in result.places():
            seq, void = state.undoable[space][client, id], client.void.get(id, ())
            if rows := [row for row in rows if row[0] not in void]:
                _give_back(state, client, result.tx, state.space_regardless(space), rows, seq)
                ephemeral.withdraw_orphans(state, ephemeral.owners_of(rows))
    outcomes.forget(state, client, [id], urgent=True)
    return True


def _give_back(state: State, client: Client, tx: int | None, space: Space, rows: list[Row], seq: int) -> None:
    if tx is None:
        if space.name in state.commons.watched:
            rows = [(*row[:4], (row[4] or NO_METADATA)._replace(take_told=seq)) for row in rows]
        space.taken -= len(rows)
        space.insert(sorted(rows))
    elif tenure := client.tenures.get(tx):
        held = tenure.tx.share(space).held
        tenure.tx.draft(space, [row for row in rows if row[0] not in held])
        space.release(tenure.tx.let_go(space, [row[0] for row in rows]))
        state.waiting.announce(tenure.tx)
