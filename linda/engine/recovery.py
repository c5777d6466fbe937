"""Rebuilding the engine's state from the records that its journal wrote."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from linda.engine import ephemeral, outcomes, presence, transactions
from linda.engine.calls import Client, Found, Policy
from linda.engine.state import POOLS, State
from linda.events.interest import interest_in
from linda.limits import UNLIMITED
from linda.match.template.classes import parse_class
from linda.match.template.notation import parse_template
from linda.space.journal import unpack_rows
from linda.space.space import Space
from linda.space.transaction import Transaction
from linda.wire import cbor
from linda.wire.message import read_message
from linda.wire.messages import Hello, Subscribe

Records = Iterable[tuple[str, str, list[Any], list[Any]]]
"""Runs of records, in any order: their scope, their kind, their keys and their values."""

_REGROUP = 3.0  # seconds that clients get, beyond their grace, to notice that the server is back


def recover(state: State, records: Records) -> None:
    """Of a whole store; or, in a cluster, of some groups, into an engine that is already serving others."""
    journal = state.commons.journal
    enabled, journal.enabled = journal.enabled, False
    others: dict[str, list[tuple[str, Any, Any]]] = defaultdict(list)
    for scope, kind, keys, values in records:
        if kind == "row":
            _space_at(state, scope).insert(sorted(unpack_rows(values)))
        elif kind.startswith("outcome/"):
            others["outcome"] += [(scope, (kind[8:], id), value) for id, value in zip(keys, values, strict=True)]
        else:
            others[kind] += [(scope, key, value) for key, value in zip(keys, values, strict=True)]
    state.groups.restore({space: name for space, _, name in others["group"]})
    for kind, restore in _RESTORERS.items():
        for scope, key, value in sorted(others[kind], key=lambda record: record[:2]):
            restore(state, scope, key, value)
    named = {*state.commons.owned, *(id for _, id, _ in others["client"])}
    named.update(state.sleepers[scope][seq].id for scope, seq, _ in others["dormant"])
    for client in [_client_of(state, id) for id in sorted(named)]:
        for tenure in client.tenures.values():
            tenure.home = tenure.home or next((space.name for space in tenure.tx.shares), "")
        presence.catch_up(state, client)
    state.commons.reserved = 0  # any block that was reserved meanwhile is not in the journal
    journal.enabled = enabled
    if state.subscribers.streams:
        state.commons.seqs()  # stores a reservation, or the next restart would give these streams the same epochs


def _space_at(state: State, scope: str) -> Space:
    pool = scope.partition("/")[2]
    return state.space_regardless(pool if pool in POOLS else scope)


def _client_of(state: State, id: str, name: str = "", grace: float = Hello.grace, keep: float = Hello.keep) -> Client:
    """The owner of an ephemeral tuple may have its record in a space that has since been split from this one."""
    if id not in state.clients:
        presence.enrol(state, id, name, grace, keep).leeway = _REGROUP
    return state.clients[id]


def _call(state: State, name: str) -> tuple[Client, int]:
    client, _, id = name.rpartition("/")
    return state.clients[client], int(id)


def _open(state: State, name: str) -> Transaction:
    client, id = _call(state, name)
    return client.tenures[id].tx


def _counter(state: State, scope: str, key: str, reserved: int) -> None:
    state.commons.last_seq = reserved


def _space(state: State, scope: str, key: int, settings: dict[str, Any]) -> None:
    state.space_regardless(scope).configure(settings["capacity"])


def _client(state: State, scope: str, id: str, stored: list[Any]) -> None:
    _client_of(state, id, *stored).stored.add(scope)


def _outcome(state: State, scope: str, call: tuple[str, int], stored: Any) -> None:
    result = Found.unpacked(stored["found"]) if type(stored) is dict else stored
    outcomes.remember(state, state.clients[call[0]], call[1], result, scope)
    if type(stored) is dict and "void" in stored:
        outcomes.void(state, state.clients[call[0]], call[1], stored["void"])


def _transaction(state: State, scope: str, name: str, stored: list[Any]) -> None:
    lease, policy = stored
    transactions.reopen(state, *_call(state, name), lease, policy and Policy(*policy), scope)


def _hold(state: State, scope: str, seq: int, stored: list[Any]) -> None:
    space, tx = _space_at(state, scope), _open(state, stored[0])
    if found := space.locate(seq):
        tx.hold(space, [found[0]], replaced=stored[1], shelf=found[1])
    else:
        tx.share(space).held[seq] = (seq, (scope.partition("/")[0],), 0, "", None)  # removed while held


def _draft(state: State, scope: str, seq: int, stored: list[Any]) -> None:
    _open(state, stored[0]).draft(state.space_regardless(scope), unpack_rows([stored[1]]))


def _deferred(state: State, scope: str, seq: int, stored: list[Any]) -> None:
    name, op, args = stored
    message = read_message(op, args, UNLIMITED, state.classes_of)
    _open(state, name).defer(state.space_regardless(scope), message, (op, args), seq)


def _key(state: State, scope: str, seq: int, stored: list[Any]) -> None:
    space, value = state.space_regardless(scope), cbor.unpack(stored[0], UNLIMITED)
    if reservation := stored[2]:
        _open(state, reservation[0]).reserve(space, value, reservation[1], seq)
    else:
        space.keys.use(value, stored[1], seq=seq)


def _dormant(state: State, scope: str, seq: int, stored: list[Any]) -> None:
    (row,) = unpack_rows([stored])
    assert row[4] is not None and row[4].owner is not None
    ephemeral.lay_dormant(state, _client_of(state, row[4].owner), scope, row)


def _eval(state: State, scope: str, id: str, stored: list[Any]) -> None:
    state.evals.restore(scope, id, stored)


def _class(state: State, scope: str, label: str, text: str) -> None:
    state.space_regardless(scope).advertise(parse_class(text, UNLIMITED))


def _index(state: State, scope: str, text: str, _: bool) -> None:
    state.space_regardless(scope).prepare(parse_template(text, (), UNLIMITED))


def _terms(state: State, args: dict[str, Any]) -> tuple[Subscribe, dict[str, Any], Any]:
    terms = read_message(Subscribe.op, args, UNLIMITED)
    assert isinstance(terms, Subscribe)
    return terms, args, interest_in(terms, UNLIMITED._replace(remembered=state.limits.remembered), state.classes_of)


def _durable(state: State, scope: str, name: str, stored: list[Any]) -> None:
    state.subscribers.keep(*_terms(state, stored[0]), *stored[1:])


def _subscription(state: State, scope: str, name: str, args: dict[str, Any]) -> None:
    client, _ = _call(state, name)
    state.subscribers.join(client, *_terms(state, args))
    state.subscribers.stream(client).inherited = []


def _stream(state: State, scope: str, id: str, position: list[Any]) -> None:
    if id in state.clients:
        state.subscribers.stream(state.clients[id]).inherited = position


_RESTORERS: dict[str, Any] = {  # each may refer to those before it
    "counter": _counter,
    "space": _space,
    "class": _class,
    "index": _index,
    "client": _client,
    "outcome": _outcome,
    "transaction": _transaction,
    "hold": _hold,
    "draft": _draft,
    "deferred": _deferred,
    "key": _key,
    "dormant": _dormant,
    "eval": _eval,
    "durable": _durable,
    "subscription": _subscription,
    "stream": _stream,
}
