"""A client's life: connected, away, gone, forgotten.

connected   it has a link. A newer link replaces an older one, whose frames are ignored from then on.
away        its link is cut. Its waits end, for it will ask again; all else stays.
gone        it has been away for its grace. Its holds return, unless leased, and its ephemeral tuples lie dormant.
            Its subscriptions end, but for the backlogs of durable ones.
forgotten   it has been away for as long as it asked to be kept. Its outcomes go, and with them safe retries.
"""

from collections.abc import Callable
from typing import Any

from linda import __version__
from linda.engine import ephemeral, offers, outcomes, transactions
from linda.engine.calls import Call, Client, Link
from linda.engine.state import State, handler
from linda.errors import InvalidRequest
from linda.wire import protocol
from linda.wire.messages import Bye, Hello, Ping

_LONGEST_KEEP = 86_400.0
_DORMANCY = 7 * 86_400.0  # a laptop may sleep through a holiday, and its services come back
_CLIENT_BYTES = 2000
_KEYS_EACH = 10


def greet(state: State, link: Link, hello: Hello) -> dict[str, Any]:
    if hello.protocol != protocol.VERSION:
        raise InvalidRequest(f"this server speaks protocol {protocol.VERSION}, not {hello.protocol}; upgrade the older")
    id = link.grant.prefix + hello.client
    client = state.clients.get(id)
    known = client is not None
    if client is None:
        if state.connected >= state.limits.clients:
            raise state.limits.exceeded("clients", f"{state.connected:,} clients are connected")
        if _is_keyed(id) and state.keyed >= _KEYS_EACH * state.limits.clients:
            kept = f"{state.keyed:,} Idempotency-Keys are in use, which is {_KEYS_EACH} for each client allowed"
            raise state.limits.exceeded("clients", kept)
        client = enrol(state, id, hello.name, hello.grace, min(hello.keep, _LONGEST_KEEP))
    elif hello.connection < client.connection:
        raise InvalidRequest("this client has opened a newer connection")
    if client.link is not None:
        _sever(state, client.link)
    state.commons.timers.cancel(client.timer)
    client.gone = client.said_goodbye = False
    client.leeway, client.grant = 0, link.grant
    state.connected += 1
    link.client, client.link, client.connection, client.heard = client, link, hello.connection, state.commons.now
    if hello.unsettled is not None:
        outcomes.forget(state, client, sorted(client.outcomes.keys() - hello.unsettled))
    limits = state.limits._asdict()
    stream = state.subscribers.welcome(client, hello.position)
    return {
        "version": __version__,
        "revision": protocol.REVISION,
        "limits": limits,
        "known": known,
        "outcomes": list(client.outcomes),
        "stream": stream,
        "cluster": state.placement and state.placement.roster,
    }


def enrol(state: State, id: str, name: str, grace: float, keep: float) -> Client:
    client = state.clients[id] = Client(id, name, grace, keep, state.commons.now, f"outcome/{id}")
    client.may_undo = not _is_keyed(id)
    state.keyed += not client.may_undo
    state.commons.memory.used += _CLIENT_BYTES
    return client


def _is_keyed(id: str) -> bool:
    return id[:-64].endswith(protocol.KEYED)


def cut(state: State, link: Link) -> None:
    if link.open:
        _sever(state, link)
        if link.client is not None:
            await_return(state, link.client)


def _sever(state: State, link: Link) -> None:
    link.open = False
    state.cut.append(link)
    if (client := link.client) is not None:
        client.link = None
        state.connected -= 1
        state.subscribers.disconnect(client)
        for call in list(client.calls.values()):
            state.end(call)
        for id in list(client.offers):
            offers.withdraw(state, client, id)


def await_return(state: State, client: Client) -> None:
    """A client that has left nothing behind is forgotten at once."""
    if client.outcomes or client.tenures or client.dormant or client.stored or client.id in state.commons.owned:
        _after(state, client, client.grace + client.leeway, _go)
    else:
        _forget(state, client)


def catch_up(state: State, client: Client) -> None:
    """Records of a client have been loaded. If it is away, its time runs on: groups may arrive at any rate."""
    if client.gone and client.link is None:
        state.commons.timers.cancel(client.timer)
        _after(state, client, 0, _go)
    elif client.link is None and client.timer is None:
        await_return(state, client)


@handler
def hello_again(state: State, call: Call, message: Hello) -> None:
    raise InvalidRequest("hello was said already")


@handler
def ping(state: State, call: Call, message: Ping) -> bool:
    return True


@handler
def bye(state: State, call: Call, message: Bye) -> bool:
    client = call.client
    client.gone = client.said_goodbye = True
    for waiting in list(client.calls.values()):
        state.end(waiting)
    for tenure in list(client.tenures.values()):
        transactions.abort(state, client, tenure)
    ephemeral.withdraw_orphans(state, [client.id])
    state.subscribers.dismiss(client)
    state.evals.dismiss(client)
    _clear(state, client)
    return True


def _after(state: State, client: Client, seconds: float, step: Callable[[State, Client], None]) -> None:
    def ring() -> None:
        if state.awake_since + seconds > state.commons.now:
            client.timer = state.commons.timers.at(state.awake_since + seconds, ring)
        else:
            step(state, client)

    client.timer = state.commons.timers.at(state.commons.now + seconds, ring)


def _go(state: State, client: Client) -> None:
    client.gone = True
    state.subscribers.dismiss(client)
    for tenure in list(client.tenures.values()):
        if tenure.lease is None:
            transactions.abort(state, client, tenure, f"its holder {client.name!r} died or lost its connection")
    ephemeral.withdraw_orphans(state, [client.id])
    leases = [tenure.lease or 0 for tenure in client.tenures.values()]
    _after(state, client, max([client.keep, *leases]), _linger)


def _linger(state: State, client: Client) -> None:
    if client.dormant or client.id in state.commons.owned:
        _after(state, client, _DORMANCY - client.keep, _forget)
    else:
        _forget(state, client)


def _clear(state: State, client: Client) -> None:
    outcomes.forget(state, client, list(client.outcomes))
    ephemeral.drop_dormant(state, client, list(client.dormant))
    for scope in sorted(client.stored):
        state.commons.journal.delete(scope, "client", client.id, urgent=False)
    client.stored.clear()


def _forget(state: State, client: Client) -> None:
    for tenure in list(client.tenures.values()):
        transactions.abort(state, client, tenure, f"its holder {client.name!r} never came back")
    _clear(state, client)
    del state.clients[client.id]
    state.keyed -= not client.may_undo
    state.commons.memory.used -= _CLIENT_BYTES
    state.evals.dismiss(client)
