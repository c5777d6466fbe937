"""The requests that need the admin right on a space."""

from linda import effort
from linda.engine.ops.inspect import holding, public_id
from linda.engine.sessions import transactions
from linda.engine.state.model import Call
from linda.engine.state.state import State
from linda.match.template.notation import parse_template
from linda.wire import protocol
from linda.wire.messages.admin import Configure, Drop, Prepare, Release
from linda.wire.names import principal
from linda.wire.rights import Right

_REMEMBERED = 1000  # releases, for each session


def configure(state: State, call: Call, message: Configure) -> bool:
    state.spaces.to_write(message.space).configure(message.capacity)
    return True


def drop(state: State, call: Call, message: Drop) -> bool:
    """Remove a space. Waiters and transient subscriptions go on, with whatever is written there later."""
    space = state.spaces.to_read(message.space)
    runs = state.evals.of(space.name)
    for run in effort.each(sorted(runs, key=lambda run: -run.born), 30):  # those that await others come first
        if run.ended is None:
            state.evals.end(run, "cancelled")
    for run in effort.each(runs, 20):
        state.evals.results.free(run)
    state.schedules.clear_space(space.name)
    for subscription in effort.each(state.router.on(space.name), 50):
        if (name := subscription.terms.stored_as) is not None:
            state.subscribers.discard(space.name, name)
    state.outcomes.supersede(space.name, lambda row: True)
    state.ephemeral.drop_in(space.name)
    if space.name in state.spaces:
        state.spaces.remove(space)
    state.departures.note_drop(space.name)
    return True


def release(state: State, call: Call, message: Release) -> bool | None:
    """Abort a transaction. The caller needs the right in every space that the transaction uses."""
    for tx, _, _ in holding(state, call, message.space):
        if public_id(tx) == message.holder:
            used = [principal(each.name) for each in tx.shares]
            call.session.grant.require_all(Right.ADMIN, used, "this transaction")
            transactions.abort(state, tx)
            tx.session.released = [*tx.session.released[-_REMEMBERED:], tx.id]
            note = f"an operator has released what a transaction of this client held in {message.space!r}"
            state.outbox.send(tx.session.connection, protocol.NO_CALL, protocol.NOTE, note)
            return True
    return None


def prepare(state: State, call: Call, message: Prepare) -> bool:
    space = state.spaces.to_write(message.space)
    form = parse_template(message.template, (), state.limits)
    if form.text not in space.prepared and len(space.prepared) >= state.limits.indexes:
        raise state.limits.exceeded("indexes", f"{space.name!r} has {len(space.prepared):,} prepared indexes")
    space.prepare(form)
    return True
