"""Rebuilding the engine's state from the records that its journal wrote."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from operator import attrgetter
from typing import Any

from linda import effort
from linda.engine.ops.table import AT_COMMIT
from linda.engine.sessions import lifecycle, transactions
from linda.engine.state.ephemeral import owners_of
from linda.engine.state.model import JOBS, POOLS, Found, OpenTransaction, Policy, Session
from linda.engine.state.state import State
from linda.events.interest import Interest
from linda.events.terms import interest_in
from linda.limits import UNLIMITED
from linda.match.template.classes import parse_class
from linda.match.template.notation import parse_template
from linda.space import records
from linda.space.records import ROW, Record, Runs
from linda.space.space import Space
from linda.wire import cbor
from linda.wire.message import read_message
from linda.wire.messages.connection import Hello
from linda.wire.messages.subscribe import Subscribe

_REGROUP = 3.0  # seconds that clients get, beyond their grace, to notice that the server is back
_RECORD = 15  # the effort of restoring one
_ADDRESS = attrgetter("scope", "key")


def recover(state: State, runs: Runs) -> list[Session]:
    """Load a whole store; or, in a cluster, some groups, into an engine that is already serving others.

    The caller has claimed the groups, so this may pause. Returns the sessions that have something in them.
    """
    with state.context.journal.suspended():
        loaded: dict[type[Record], list[Any]] = defaultdict(list)
        owners: set[str] = set()
        for scope, kind, keys, values in runs:
            if kind == ROW:
                for rows in effort.chunks(sorted(records.unpack_rows(values)), 2):
                    _space_at(state, scope).insert(list(rows))
                    owners.update(owners_of(rows))
            else:
                for record in filter(None, map(partial(records.unpack, scope, kind), keys, values)):
                    loaded[type(record)].append(record)
            effort.spend(_RECORD + 3 * len(keys))
        state.groups.restore({record.scope: record.name for record in loaded[records.Group]})
        for batch in _in_order(loaded):
            for record in batch:
                _restore(state, record)
            effort.spend(_RECORD * len(batch))
        for record in effort.each(loaded[records.Eval], _RECORD):
            state.evals.resume(state.evals[record.scope, record.key])
        owners.update(state.ephemeral.dormant[record.scope][record.key].id for record in loaded[records.Dormant])
        named = {record.key for record in loaded[records.Session] if record.key in state.sessions}
        sessions = [_session(state, id) for id in sorted(named | owners)]
        for session in sessions:
            for tx in session.transactions.values():
                tx.first = tx.first or next((space.name for space in tx.shares), "")
            lifecycle.catch_up(state, session)
            state.steps.between(_RECORD)
    if state.subscribers.streams:
        state.context.seqs()  # stores a reservation, or the next restart would give these streams the same epochs
    return sessions


def _in_order(loaded: dict[type[Record], list[Any]]) -> Iterator[list[Record]]:
    """The records, in batches between which there may be a pause.

    A session is not locked, and may be forgotten in a pause. So its outcomes and transactions come along with it.
    """
    belongings: dict[tuple[str, str], list[Record]] = defaultdict(list)
    for outcome in effort.each(sorted(loaded.pop(records.Outcome, ()), key=_ADDRESS)):
        belongings[outcome.scope, outcome.session].append(outcome)
    for tx in effort.each(sorted(loaded.pop(records.Transaction, ()), key=_ADDRESS)):
        belongings[tx.scope, tx.key.rpartition("/")[0]].append(tx)
    for kind in records.IN_ORDER:
        for record in sorted(loaded[kind], key=_ADDRESS):
            yield [record, *belongings.pop(_ADDRESS(record), ())] if kind is records.Session else [record]
        if kind is records.Session:
            yield from belongings.values()  # of sessions that are recorded only in another scope


def _restore(state: State, record: Record) -> None:
    scope, key, space = record.scope, record.key, partial(state.spaces.regardless, record.scope)
    match record:
        case records.Counter():
            state.context.last_seq = record.reserved
        case records.Space():
            space().configure(record.settings["capacity"])
        case records.EventClass():
            space().advertise(parse_class(record.text, UNLIMITED))
        case records.Index():
            space().prepare(parse_template(key, (), UNLIMITED))
        case records.Session():
            _session(state, key, record.name, record.grace, record.keep).stored.add(scope)
        case records.Outcome():
            session = state.sessions[record.session]
            state.outcomes.remember(session, key, Found(*record.found) if record.found else record.result, scope)
            state.outcomes.void(session, key, record.void)
        case records.Transaction():
            policy = Policy(*record.policy) if record.policy else None
            transactions.enter(state, OpenTransaction(*_split(state, key), state.context, record.lease, policy, scope))
        case records.Hold():
            home, tx = _space_at(state, scope), _transaction(state, record.transaction)
            if found := home.locate(key):
                tx.hold(home, [found[0]], replaced=record.replaced, shelf=found[1])
                if home.name == JOBS:
                    state.evals.note_claim(state.evals[found[0][1][0], found[0][1][3]], found[0], tx)
            else:
                tx.share(home).held[key] = (key, (scope.partition("/")[0],), 0, "", None)  # removed while held
        case records.Draft():
            _transaction(state, record.transaction).draft(space(), records.unpack_rows([record.row]))
        case records.Deferred():
            tx = _transaction(state, record.transaction)
            message = read_message(record.op, record.args, UNLIMITED, state.spaces.classes)
            tx.defer(space(), message, record.args, AT_COMMIT[record.op](state, tx, message), key)
        case records.OnceKey(reservation=[name, lasting]):
            _transaction(state, name).reserve(space(), cbor.unpack(record.value, UNLIMITED), lasting, key)
        case records.OnceKey():
            space().keys.use(cbor.unpack(record.value, UNLIMITED), record.expires, seq=key)
        case records.Dormant():
            (row,) = records.unpack_rows([record.row])
            state.ephemeral.lay_dormant(_session(state, owners_of([row])[0]), scope, row)
        case records.Eval():
            state.evals.restore(record)
        case records.Schedule():
            state.schedules.put(record)
        case records.Durable():
            state.subscribers.keep(*_terms(state, record.args), record.revision, record.subscriber).was_loaded = True
        case records.Sent():
            state.subscribers.durables[scope].backlog.restore(record, _REGROUP)
        case records.Subscription():
            session, _ = _split(state, key)
            state.subscribers.join(session, *_terms(state, record.args), is_new=False).feed.stream.inherited = []
        case records.Stream() if key in state.sessions:
            state.subscribers.stream(state.sessions[key]).inherited = list(record.pack())


def _space_at(state: State, scope: str) -> Space:
    pool = scope.partition("/")[2]
    return state.spaces.regardless(pool if pool in POOLS else scope)


def _session(state: State, id: str, name: str = "", grace: float = Hello.grace, keep: float = Hello.keep) -> Session:
    """The session with this id, which is made if need be.

    The defaults serve the owner of an ephemeral tuple, whose record may be in a space that has since been split off.
    """
    if id not in state.sessions:
        state.sessions.add(id, name, grace, keep).leeway = _REGROUP
    return state.sessions[id]


def _split(state: State, name: str) -> tuple[Session, int]:
    session, _, id = name.rpartition("/")
    return state.sessions[session], int(id)


def _transaction(state: State, name: str) -> OpenTransaction:
    session, id = _split(state, name)
    return session.transactions[id]


def _terms(state: State, args: dict[str, Any]) -> tuple[Subscribe, dict[str, Any], Interest]:
    terms = read_message(Subscribe.op, args, UNLIMITED)
    assert isinstance(terms, Subscribe)
    return terms, args, interest_in(terms, UNLIMITED._replace(remembered=state.limits.remembered), state.spaces.classes)
