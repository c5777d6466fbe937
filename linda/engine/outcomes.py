"""What makes a retry safe: a request's outcome is kept, in the same commit as its effect, until the client has it.

Until then a take can also be undone, if its caller has left. Its tuples go back as if they had been held meanwhile: so
not if a `replace` or a `drop` has come between.
"""

from collections.abc import Callable, Iterable
from typing import Any

from linda.engine.calls import Client, Found
from linda.engine.state import State
from linda.match.row import Row
from linda.space.commons import BOOKKEEPING, Commons
from linda.space.journal import SERVER
from linda.space.transaction import Transaction


def remember(state: State, client: Client, id: int, result: Any, scope: str) -> None:
    client.outcomes[id] = result
    commons = state.commons
    if commons.memory.limit is not None:
        commons.memory.used += _cost(commons, result)
    if scope:
        client.filed[id] = scope
    if type(result) is Found and result.tx != id and client.may_undo:
        for space in result.spaces or (result.space,):
            state.undoable.setdefault(space, {})[client, id] = commons.last_seq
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
            if type(result) is Found and result.tx != id and client.may_undo:
                client.void.pop(id, None)
                for space in set(result.spaces) or (result.space,):
                    del (takes := state.undoable[space])[client, id]
                    if not takes:
                        del state.undoable[space]
            if commons.journal.enabled or client.filed:
                commons.journal.delete(client.filed.pop(id, SERVER), client.outcome_kind, id, urgent)


def supersede(state: State, space: str, accepts: Callable[[Row], bool], tx: Transaction | None = None) -> None:
    """A `replace` or a `drop` has removed these rows, so no undone take may bring one back.

    A transaction's takes hold their rows, where those find them. But its own drafts are gone once it has taken them.
    """
    for client, id in state.undoable.get(space, ()):
        found = client.outcomes[id]
        if (found.tx is None) if tx is None else (found.tx in client.tenures and client.tenures[found.tx].tx is tx):
            rows = [row for name, rows in found.places() if name == space for row in rows]
            if seqs := [row[0] for row in rows if accepts(row)]:
                void(state, client, id, seqs)


def void(state: State, client: Client, id: int, seqs: Iterable[int]) -> None:
    void = client.void.setdefault(id, set())
    if not void.issuperset(seqs):
        void.update(seqs)
        stored = {"found": client.outcomes[id].packed(), "void": sorted(void)}
        state.commons.journal.put(client.filed.get(id, SERVER), client.outcome_kind, id, stored)


def _cost(commons: Commons, result: Any) -> int:
    return commons.memory.cost_of(result.rows) if type(result) is Found else BOOKKEEPING
