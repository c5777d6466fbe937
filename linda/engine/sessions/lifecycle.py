"""A session's life: connected, away, gone, forgotten.

connected   it has a connection. A newer one replaces an older one, whose frames are ignored from then on.
away        its connection is cut. Its waits end, for it will ask again; all else stays.
gone        it has been away for its grace. Its holds return, unless leased, and its ephemeral tuples lie dormant.
            Its subscriptions end, but for the backlogs of durable ones and groups.
forgotten   it has been away for as long as it asked to be kept. Its outcomes go, and with them safe retries.
            So do its ephemeral evals.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from linda import effort
from linda.engine.sessions import offers, transactions
from linda.engine.state.model import Connection, Session, is_keyed
from linda.engine.state.state import State
from linda.errors import InvalidRequest
from linda.space import records
from linda.space.steps import Busy
from linda.wire.messages.connection import Hello

_LONGEST_KEEP = 86_400.0
_DORMANCY = 7 * 86_400.0  # a laptop may sleep through a holiday, and its services come back
_KEYS_EACH = 10  # Idempotency-Keys in use, for each client that the limit allows


def connect(state: State, connection: Connection, hello: Hello) -> Session:
    """Give a connection to the session that its hello names, which is made if need be."""
    sessions, limits, id = state.sessions, state.limits, connection.grant.prefix + hello.client
    session = sessions.get(id)
    if session is None:
        if sessions.connected >= limits.clients:
            raise limits.exceeded("clients", f"{sessions.connected:,} clients are connected")
        if is_keyed(id) and sessions.keyed >= _KEYS_EACH * limits.clients:
            kept = f"{sessions.keyed:,} Idempotency-Keys are in use, which is {_KEYS_EACH} for each client allowed"
            raise limits.exceeded("clients", kept)
        session = sessions.add(id, hello.name, hello.grace, min(hello.keep, _LONGEST_KEEP))
    else:
        state.steps.claim(session)  # so that none of its requests is half done
    if hello.connection < session.generation:
        raise InvalidRequest("this client has opened a newer connection")
    if session.connection is not None:
        _sever(state, session.connection)
    if not connection.open:  # that may have paused
        _await_return(state, session)
        raise InvalidRequest("the connection was cut before its hello was answered")
    state.clock.timers.cancel(session.timer)
    session.timer, session.gone, session.said_goodbye = None, False, False
    session.leeway, session.grant, session.heard = 0, connection.grant, state.clock.now
    connection.session, session.connection, session.generation = session, connection, hello.connection
    sessions.connected += 1
    return session


def disconnect(state: State, connection: Connection) -> None:
    """Cut a connection, and start its session's grace."""
    if connection.open:
        state.steps.begin(None, connection.session)
        _sever(state, connection)
        if connection.session is not None:
            state.steps.attempt(partial(_await_return, state, connection.session))


def leave(state: State, session: Session) -> None:
    """End all that a session has, because its client has said goodbye."""
    _claim_all(state, session)
    session.gone = session.said_goodbye = True
    for call in effort.each([*session.calls.values()], 15):
        state.waiters.end(call)
    _abort(state, session, None)
    state.ephemeral.withdraw([session.id])
    state.subscribers.dismiss(session)
    _clear(state, session)


def catch_up(state: State, session: Session) -> None:
    """Go on with a session whose records have been loaded. If it is away, its grace does not start anew."""
    if session.gone and session.connection is None:
        state.clock.timers.cancel(session.timer)
        _after(state, session, 0, _go)
    else:
        with suppress(Busy):  # then it is connected, or `disconnect` has left this waiting already
            _await_return(state, session)


def _sever(state: State, connection: Connection) -> None:
    connection.open = False
    connection.stops.add("closed")
    state.outbox.cut.append(connection)
    if (session := connection.session) is not None:
        session.connection = None
        state.sessions.connected -= 1
        state.subscribers.disconnect(session)
        for call in effort.each([*session.calls.values()], 15):
            state.waiters.end(call)
        for id in effort.each([*session.offers], 15):
            with suppress(Busy):  # then it lapses by itself
                offers.withdraw(state, session, id)


def _await_return(state: State, session: Session) -> None:
    """Start the grace of a session that is away. One that has left nothing behind is forgotten at once."""
    state.steps.claim(session)
    if session.connection or session.timer or session.id not in state.sessions:
        return
    has_more = session.stored or session.id in state.evals.held or _has_tuples(state, session)
    if session.outcomes or session.transactions or has_more:
        _after(state, session, session.grace + session.leeway, _go)
    else:
        _forget(state, session)


def _has_tuples(state: State, session: Session) -> bool:
    return bool(session.dormant) or session.id in state.context.ephemeral


def _after(state: State, session: Session, seconds: float, step: Callable[[State, Session], None]) -> None:
    """Set the timer for a session's next stage. Time in which the server was not listening does not count."""

    def ring() -> None:
        if (due := state.sessions.listening_since + seconds) > state.clock.now:
            session.timer = state.clock.timers.at(due, ring)
        else:
            step(state, session)

    session.timer = state.clock.after(seconds, ring)


def _go(state: State, session: Session) -> None:
    """Make a session *gone*, at the end of its grace."""
    _claim_all(state, session)
    session.gone, error = True, f"its holder {session.name!r} died or lost its connection"
    for member in state.subscribers.members.get(session, {}).values():
        if member.subscription.terms.group and member.recipient.sent:  # the first is the one that it was at work on
            transactions.fail_event(state, member, next(iter(member.recipient.sent)), error)
    state.subscribers.dismiss(session)
    _abort(state, session, error, leased=False)
    state.ephemeral.withdraw([session.id])
    _after(state, session, max([session.keep, *(tx.lease or 0 for tx in session.transactions.values())]), _linger)


def _linger(state: State, session: Session) -> None:
    """Forget a session that has been kept for long enough; or later, if it has ephemeral tuples to come back to."""
    if _has_tuples(state, session):
        _after(state, session, _DORMANCY - session.keep, _forget)
    else:
        _forget(state, session)


def _claim_all(state: State, session: Session) -> None:
    state.steps.claim(session)
    for tx in session.transactions.values():
        transactions.claim_spaces(state, tx)
    with_evals = dict.fromkeys(run.space for run in state.evals.held.get(session.id, ()))
    for space in (*state.ephemeral.spaces_of(session), *state.subscribers.spaces_of(session), *with_evals):
        state.steps.claim(space)


def _abort(state: State, session: Session, error: str | None, leased: bool = True) -> None:
    for tx in list(session.transactions.values()):
        if tx.id in session.transactions and (leased or tx.lease is None):
            transactions.abort(state, tx, error)
            effort.spend(40)


def _clear(state: State, session: Session) -> None:
    state.jobs.forget(session)
    for run in effort.each([*state.evals.held.get(session.id, ())], 30):
        state.evals.dismiss(run)
    for ids in effort.chunks([*session.outcomes], 3):
        state.outcomes.forget(session, ids)
    state.ephemeral.drop(session, list(session.dormant))
    for place in sorted(session.stored):
        state.context.journal.delete(place, records.Session.kind, session.id, urgent=False)
    session.stored.clear()


def _forget(state: State, session: Session) -> None:
    _claim_all(state, session)
    _abort(state, session, f"its holder {session.name!r} never came back")
    _clear(state, session)
    state.sessions.remove(session)
