"""What makes a retry safe: a request's outcome is kept, in the same commit as its effect, until the client has it."""

from collections.abc import Iterable
from typing import Any

from linda.engine import offers, transactions
from linda.engine.calls import Call, Client, Found
from linda.engine.state import State, handler
from linda.match.row import Row
from linda.space.commons import BOOKKEEPING, Commons
from linda.space.journal import SERVER
from linda.space.space import Space
from linda.wire.messages import Cancel


def remember(state: State, client: Client, id: int, result: Any, scope: str) -> None:
    client.outcomes[id] = result
    commons = state.commons
    if commons.memory.limit is not None:
        commons.memory.used += _cost(commons, result)
    if scope:
        client.filed[id] = scope
    if commons.journal.enabled:
        if scope not in client.stored:
            state.store_client(client, scope)
        commons.journal.put(
            scope, client.outcome_kind, id, {"found": result.packed()} if type(result) is Found else result
        )


def forget(state: State, client: Client, ids: Iterable[Any], urgent: bool = False) -> None:
    commons, outcomes = state.commons, client.outcomes
    for id in ids:
        if type(id) is int and id in outcomes:
            result = outcomes.pop(id)
            if commons.memory.limit is not None:
                commons.memory.used -= _cost(commons, result)
            if commons.journal.enabled or client.filed:
                commons.journal.delete(client.filed.pop(id, SERVER), client.outcome_kind, id, urgent)


def _cost(commons: Commons, result: Any) -> int:
    return commons.memory.cost_of(result.rows) if type(result) is Found else BOOKKEEPING


@handler
def cancel(state: State, call: Call, message: Cancel) -> bool:
    """A request can be waiting, on offer, or done. In each case it ends up having taken nothing."""
    client, id = call.client, message.call
    if waiting := client.calls.get(id):
        state.end(waiting)
    offers.withdraw(state, client, id)
    result = client.outcomes.get(id)
    forget(state, client, [id], urgent=True)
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
