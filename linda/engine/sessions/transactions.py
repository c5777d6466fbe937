"""Beginning and ending transactions, their leases, and what a failed claim does to its tuple."""

from collections.abc import Sequence
from functools import partial

from linda import effort
from linda.engine.state.computation import Failure
from linda.engine.state.ephemeral import owners_of
from linda.engine.state.model import JOBS, Call, OpenTransaction, Policy, Session
from linda.engine.state.origins import bury_events
from linda.engine.state.state import State
from linda.engine.state.subscribers import Member
from linda.match.row import NO_METADATA, Fields, Row
from linda.space import records, search
from linda.space.space import Space
from linda.space.transaction import Transaction
from linda.wire.protocol import FULL_PAUSE, NO_ATTEMPT
from linda.wire.rights import Right

_LONGEST_BACKOFF = 3600.0
_FIRST_LOOK = 1.0


def begin(state: State, call: Call, lease: float | None, policy: Policy | None = None) -> OpenTransaction:
    """Open a transaction, whose id is the call's."""
    if (open := len(call.session.transactions)) >= state.limits.transactions:
        raise state.limits.exceeded("transactions", f"this client has {open:,} transactions open")
    return enter(state, OpenTransaction(call.session, call.id, state.context, lease, policy, call.place))


def enter(state: State, tx: OpenTransaction) -> OpenTransaction:
    """Give a new or a recovered transaction to its session, and start its lease."""
    tx.session.transactions[tx.id] = tx
    state.context.journal.put(records.Transaction(tx.place, tx.name, tx.lease, tx.policy and tuple(tx.policy)))
    if tx.lease is not None:
        _watch_lease(state, tx)
    return tx


def of(state: State, call: Call) -> OpenTransaction | None:
    """The transaction that a call is part of, if any. It now involves the call's space."""
    if call.message.tx is None:
        return None
    if call.message.tx in call.session.calls:
        state.steps.claim(call.session)  # its `begin` is waiting for the session, and must not be overtaken
    tx = call.session.transaction(call.message.tx)
    state.steps.claim(tx.first)
    if call.message.facts.right > Right.READ or not tx.first or tx.first in state.spaces:
        involve(state, tx, call.message.space)
    return tx


def involve(state: State, tx: OpenTransaction, space: str) -> None:
    """Tie a space into one causal group with the others that a transaction uses."""
    if not tx.first:
        tx.first = space
    elif space != tx.first and space != tx.latest and space in state.spaces:
        state.groups.tie(tx.first, space)
        tx.latest = space


def require_memory(state: State, tx: Transaction | None, tuples: Sequence[Fields], freed: int = 0) -> None:
    """Raise `SpaceFull` unless the server has memory for these tuples."""
    if state.memory.limit is not None:
        taken, written = (tx.bytes_taken, tx.bytes_written) if tx else (0, 0)
        state.memory.require(sum(map(state.memory.cost, effort.each(tuples, 3))), freed, taken, written)


def require_room(state: State, tx: Transaction | None, more: int) -> None:
    """Raise `LimitExceeded` if a transaction would grow too large."""
    if tx is not None and (size := tx.size + more) > state.limits.transaction_tuples:
        raise state.limits.exceeded("transaction_tuples", f"this transaction would hold and write {size:,} tuples")


def claim_spaces(state: State, tx: OpenTransaction) -> None:
    """Claim all that ending a transaction changes. A job stands for the space of its eval."""
    state.steps.claim(tx.first)
    for space, share in tx.shares.items():
        state.steps.claim(space.scope_of(next(iter(share.held.values()))) if share.held else space.name)


def commit(state: State, tx: OpenTransaction) -> None:
    """Commit a transaction. If this raises `Unready`, the transaction is still open."""
    claim_spaces(state, tx)
    if tx.deferred:
        _replace(state, tx)
    _close(state, tx)
    owners = owners_of(row for share in tx.shares.values() for row in share.visible.rows)
    tx.commit()
    state.subscribers.remove_abandoned(tx.shares)
    state.ephemeral.withdraw(owners)


def abort(state: State, tx: OpenTransaction, error: str | None = None, fatal: bool = False, delay: float = 0) -> None:
    """Abort a transaction. With an `error`, a claim's attempt has failed."""
    claim_spaces(state, tx)
    _close(state, tx)
    owners = owners_of(row for share in tx.shares.values() for row in share.held.values())
    if (policy := tx.policy) and (error is not None or delay):
        taken = [(state.spaces.regardless(name), seq) for name, seq in policy.taken]
        claimed = [(space, row) for space, seq in taken for row in tx.let_go(space, [seq])]
        for space, row in claimed:
            if error is None:
                _requeue(state, space, row, 0, delay)
            else:
                fail(state, tx.session, space, row, policy, error, fatal)
    tx.abort()
    state.subscribers.remove_abandoned(tx.shares)
    state.ephemeral.withdraw(owners)


def _replace(state: State, tx: Transaction) -> None:
    """Remove what matches the transaction's `replace` templates by now, except what it has taken itself."""
    queries = [(space, message.replace) for space, message, *_ in tx.deferred.values() if message.op == "out"]
    found = [
        (space, shelf, search.find(shelf, query, search.ALL)) for space, query in queries for shelf in space.shelves
    ]
    for space, query in queries:
        state.outcomes.supersede(space.name, query.accepts)
    for space, shelf, rows in found:
        if rows := [row for row in effort.each(rows, 2) if row[0] not in tx.shares[space].held and shelf.has(row)]:
            space.remove(rows, shelf)


def fail(
    state: State, session: Session, space: Space, row: Row, policy: Policy, error: str, fatal: bool = False
) -> None:
    """End a session's attempt at a held row. The row comes again after its backoff, or else it dies."""
    failures = (row[4] or NO_METADATA).attempts + 1
    if not fatal and NO_ATTEMPT in error:
        _requeue(state, space, row, 0, FULL_PAUSE)
    elif not fatal and not 0 < policy.attempts <= failures:
        _requeue(state, space, row, 1, min(policy.backoff * 2.0 ** min(failures - 1, 64), _LONGEST_BACKOFF))
    elif space.name == JOBS:
        space.release([row])
        run = state.evals[row[1][0], row[1][3]]
        state.evals.end(
            run, "failed", Failure(text := f"the evaluator did not finish: {error} (attempt {failures})", message=text)
        )
    else:
        space.remove([row], space.held)
        if durable := state.subscribers.durables.get(space.name):
            bury_events(state.spaces, durable, row, session.name, error)
        else:
            state.spaces.bury(space.name, row[1], row[3], error)


def fail_event(state: State, member: Member, token: int, error: str) -> None:
    """End a member's attempt at an event that it was sent, just as if it had claimed the event."""
    if (durable := member.durable) and (row := durable.backlog.withdraw(member.recipient, token)):
        fail(state, member.session, durable.backlog.space, row, durable.policy(row), error)


def _requeue(state: State, space: Space, row: Row, failures: int, delay: float) -> None:
    metadata, due = row[4] or NO_METADATA, state.clock.wall + delay if delay else None
    space.remove([row], space.held)
    space.insert([(*row[:4], metadata._replace(attempts=metadata.attempts + failures, due=due, announced=True))])


def _close(state: State, tx: OpenTransaction) -> None:
    del tx.session.transactions[tx.id]
    state.clock.timers.cancel(tx.timer)
    state.context.journal.delete(tx.place, records.Transaction.kind, tx.name)
    state.waiters.announce(tx)
    for action in effort.each(tx.on_close, 3):
        action()


def _watch_lease(state: State, tx: OpenTransaction) -> None:
    """Abort a transaction whose lease has run out, or look again later. So a frame renews leases at no cost."""
    assert tx.lease is not None
    session, now = tx.session, state.clock.now
    end = max(session.heard, state.sessions.listening_since) + tx.lease + session.leeway
    if tx.timer is None:  # it may have come from another node, before the client has quickened its heartbeat here
        end = max(end, now + min(tx.lease, _FIRST_LOOK))
    if tx.timer is not None and end <= now:
        abort(state, tx, f"its holder {session.name!r} was silent for its lease of {tx.lease:g} s")
    else:
        tx.timer = state.clock.timers.at(end, partial(_watch_lease, state, tx))
