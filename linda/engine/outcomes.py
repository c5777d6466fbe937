"""What makes a retry safe: a request's outcome is kept, in the same commit as its effect, until the client has it."""

from typing import Any

from linda.engine import offers, transactions
from linda.engine.calls import Call, Client, Found
from linda.engine.state import State, handler
from linda.match.row import Row
from linda.space.commons import BOOKKEEPING
from linda.space.journal import SERVER
from linda.space.space import Space
from linda.wire.messages import Cancel


def remember(state: State, client: Client, id: int, result: Any) -> None:
    memory, journal = state.commons.memory, state.commons.journal
    taken = type(result) is Found
    cost = memory.cost_of(result.rows) if taken and memory.limit else BOOKKEEPING
    client.outcomes[id] = result, cost
    memory.used += cost
    if journal.enabled:
        state.store_client(client)
        journal.put(SERVER, "outcome", f"{client.id}/{id}", (taken, result.packed() if taken else result))


def forget(state: State, client: Client, id: int, urgent: bool = False) -> Any:
    outcome = client.outcomes.pop(id, None)
    if outcome is None:
        return None
    state.commons.memory.used -= outcome[1]
    if state.commons.journal.enabled:
        state.commons.journal.delete(SERVER, "outcome", f"{client.id}/{id}", urgent=urgent)
    return outcome[0]


@handler
def cancel(state: State, call: Call, message: Cancel) -> bool:
    """A request can be waiting, on offer, or done. In each case it ends up having taken nothing."""
    client, id = call.client, message.call
    if waiting := client.calls.get(id):
        state.end(waiting)
    offers.withdraw(state, client, id)
    result = forget(state, client, id, urgent=True)
    if tenure := client.tenures.get(id):
        transactions.abort(state, client, tenure)
    elif type(result) is Found and result.tx != id:
        for space, rows in result.places():
            _give_back(state, client, result.tx, state.space_regardless(space), rows)
    return True


def _give_back(state: State, client: Client, tx: int | None, space: Space, rows: list[Row]) -> None:
    if tx is None:
        space.taken -= len(rows)
        space.insert(sorted(row for row in rows if not state.is_orphan(row[4])))
    elif tenure := client.tenures.get(tx):
        held = tenure.tx.share(space).held
        tenure.tx.draft(space, [row for row in rows if row[0] not in held])
        space.release(tenure.tx.let_go(space, [row[0] for row in rows]))
        state.waiting.announce(tenure.tx)
