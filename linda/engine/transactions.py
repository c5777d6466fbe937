"""Beginning and ending transactions, their leases, and what a failed claim does to its tuple."""

from collections.abc import Sequence
from functools import partial

from linda.engine import ephemeral, outcomes
from linda.engine.calls import Call, Client, Policy, Tenure
from linda.engine.state import DEFERRED, JOBS, State, handler
from linda.errors import InvalidRequest
from linda.match.row import NO_METADATA, Fields, Metadata, Row
from linda.space import search
from linda.space.space import Space
from linda.space.transaction import Transaction
from linda.wire.messages import Abort, Begin, Check, Commit, Out
from linda.wire.protocol import FULL_PAUSE, NO_ATTEMPT

_LONGEST_BACKOFF = 3600.0
_FIRST_LOOK = 1.0
_LONGEST_ERROR = 16_000
_TRANSACTION_BYTES = 2000


@handler
def on_begin(state: State, call: Call, message: Begin) -> bool:
    if state.placement is not None and not call.place:
        raise InvalidRequest("in a cluster, begin needs `at`: the first space that the transaction will use")
    begin(state, call, message.lease)
    return True


@handler
def on_check(state: State, call: Call, message: Check) -> bool:
    state.tenure(call.client, message.tx)
    return True


@handler
def on_commit(state: State, call: Call, message: Commit) -> bool:
    commit(state, call.client, state.tenure(call.client, message.tx))
    return True


@handler
def on_abort(state: State, call: Call, message: Abort) -> bool | None:
    tenure = call.client.tenures.get(message.tx)
    if tenure is None:
        return None
    abort(state, call.client, tenure, message.error, message.fatal, message.delay)
    return True


def begin(state: State, call: Call, lease: float | None, policy: Policy | None = None) -> Tenure:
    client = call.client
    if len(client.tenures) >= state.limits.transactions:
        raise state.limits.exceeded("transactions", f"this client has {len(client.tenures):,} transactions open")
    return reopen(state, client, call.id, lease, policy, call.place)


def reopen(state: State, client: Client, id: int, lease: float | None, policy: Policy | None, scope: str) -> Tenure:
    tenure = client.tenures[id] = Tenure(id, Transaction(f"{client.id}/{id}", state.commons), lease, policy, scope)
    tenure.home, tenure.began = scope, state.commons.now
    state.commons.memory.used += _TRANSACTION_BYTES
    state.commons.journal.put(scope, "transaction", tenure.tx.name, (lease, policy and tuple(policy)))
    if lease is not None:
        _watch_lease(state, client, tenure)
    return tenure


def require_memory(state: State, tx: Transaction | None, tuples: Sequence[Fields], freed: int = 0) -> None:
    """What a transaction has taken makes room for what it writes, so that workers can drain a full server."""
    taken, written = (tx.bytes_taken, tx.bytes_written) if tx else (0, 0)
    state.commons.memory.require(tuples, freed + max(taken - written, 0), taken > 0, written)


def require_room(state: State, tx: Transaction, more: int) -> None:
    if (size := tx.size + more) > state.limits.transaction_tuples:
        raise state.limits.exceeded("transaction_tuples", f"this transaction would hold and write {size:,} tuples")


def commit(state: State, client: Client, tenure: Tenure) -> None:
    if tenure.tx.deferred:
        _replace(state, tenure.tx)
    _close(state, client, tenure)
    owners = ephemeral.owners_of(row for share in tenure.tx.shares.values() for row in share.visible.rows)
    tenure.tx.commit(lambda deferred: DEFERRED[type(deferred.message)](state, client, deferred.message))
    ephemeral.withdraw_orphans(state, owners)


def abort(
    state: State, client: Client, tenure: Tenure, error: str | None = None, fatal: bool = False, delay: float = 0
) -> None:
    """With an `error`, a claim's attempt has failed."""
    _close(state, client, tenure)
    owners = ephemeral.owners_of(row for share in tenure.tx.shares.values() for row in share.held.values())
    if error is not None and not fatal and NO_ATTEMPT in error:
        error, delay = None, FULL_PAUSE
    if (policy := tenure.policy) and (error is not None or delay):
        places = [(state.space_regardless(name), seq) for name, seq in policy.taken]
        claimed = [(space, row) for space, seq in places for row in tenure.tx.let_go(space, [seq])]
        for space, row in claimed:
            space.remove([row], space.held)
            if error is None:
                _put_off(space, row, 0, delay)
            else:
                _fail(state, space, row, policy, error, fatal)
    tenure.tx.abort()
    ephemeral.withdraw_orphans(state, owners)


def bury(state: State, space: str, row: Row, error: str) -> None:
    state.space_regardless(f"{space}.dead").add([row[1]], row[3], Metadata(error=clipped(error)))


def clipped(error: str) -> str:
    """The end of a traceback says the most."""
    return error if len(error) <= _LONGEST_ERROR else "…" + error[-_LONGEST_ERROR:]


def _replace(state: State, tx: Transaction) -> None:
    """Remove what matches the transaction's `replace` templates by now, except what it has taken itself."""
    queries = [(space, message.replace) for space, message, _ in tx.deferred.values() if isinstance(message, Out)]
    found = [
        (space, shelf, search.find(shelf, query, search.ALL))
        for space, query in queries
        if query
        for shelf in space.shelves
    ]
    for space, query in queries:
        if query:
            outcomes.supersede(state, space.name, query.accepts)
    for space, shelf, rows in found:
        if rows := [row for row in rows if row[0] not in tx.shares[space].held and shelf.has(row)]:
            space.remove(rows, shelf)


def _fail(state: State, space: Space, row: Row, policy: Policy, error: str, fatal: bool) -> None:
    failures = (row[4] or NO_METADATA).attempts + 1
    if not fatal and not 0 < policy.attempts <= failures:
        _put_off(space, row, 1, min(policy.backoff * 2.0 ** min(failures - 1, 64), _LONGEST_BACKOFF))
    elif space.name == JOBS:
        state.evals.abandon(row, f"{error} (attempt {failures})")
    else:
        bury(state, space.name, row, error)


def _put_off(space: Space, row: Row, failures: int, delay: float) -> None:
    notes = row[4] or NO_METADATA
    due = space.commons.wall + delay if delay else None
    space.insert([(*row[:4], notes._replace(attempts=notes.attempts + failures, due=due, announced=True))])


def _close(state: State, client: Client, tenure: Tenure) -> None:
    del client.tenures[tenure.id]
    state.commons.timers.cancel(tenure.timer)
    state.commons.memory.used -= _TRANSACTION_BYTES
    state.commons.journal.delete(tenure.scope, "transaction", tenure.tx.name)
    state.waiting.announce(tenure.tx)


def _watch_lease(state: State, client: Client, tenure: Tenure) -> None:
    """Any frame renews a client's leases, at no cost: the timer only finds out when it rings."""
    assert tenure.lease is not None
    end = max(client.heard, state.awake_since) + tenure.lease + client.leeway
    if tenure.timer is None:  # it may have come from another node, before the client has quickened its heartbeat here
        end = max(end, state.commons.now + min(tenure.lease, _FIRST_LOOK))
    if tenure.timer is not None and end <= state.commons.now:
        abort(state, client, tenure, f"its holder {client.name!r} was silent for its lease of {tenure.lease:g} s")
    else:
        tenure.timer = state.commons.timers.at(end, partial(_watch_lease, state, client, tenure))
