"""The requests that show who waits and who holds, and the one that takes a hold away.

Looking changes nothing, and creates no space. Every list is bounded, and tuples come as clipped notation. No answer
has a client's id, which is its secret, or names a space that the caller may not read.
"""

from collections.abc import Hashable, Iterable, Iterator
from hashlib import sha256
from heapq import nsmallest
from itertools import chain, islice
from typing import Any

from linda.engine import transactions
from linda.engine.calls import Call, Client, Tenure
from linda.engine.inspecting import near_misses
from linda.engine.state import State, handler
from linda.match.query import Query
from linda.match.row import NO_METADATA
from linda.space.space import Space
from linda.wire.clipping import clip, clip_tuple
from linda.wire.messages import Holders, Release, Waiters
from linda.wire.names import principal
from linda.wire.rights import Right

LISTED = 200
_EXPLAINED = 10  # distinct queries
_COMPARED = 1200  # tuples, shared among those queries, since nothing else is served meanwhile
_TUPLES_EACH = 5


@handler
def waiters(state: State, call: Call, message: Waiters) -> list[dict[str, Any]]:
    oldest = nsmallest(LISTED, state.waiting.on(message.space), key=lambda waiter: waiter.asked)
    awaited = [_awaited(waiter, message.space) for waiter in oldest]
    space = state.spaces.get(message.space)
    misses = {} if space is None else _nearest_misses(space, chain.from_iterable(awaited))
    return [
        _waiter(waiter, queries, state.commons.skew)
        | {"miss": next(filter(None, (misses.get(each.identity) for each in queries)), None)}
        for waiter, queries in zip(oldest, awaited, strict=True)
    ]


@handler
def holders(state: State, call: Call, message: Holders) -> list[dict[str, Any]]:
    if (space := state.spaces.get(message.space)) is None:
        return []
    oldest = nsmallest(LISTED, _holding(state, space), key=lambda holder: holder[1].began)
    return [_holder(space, client, tenure) for client, tenure in oldest]


@handler
def release(state: State, call: Call, message: Release) -> bool | None:
    """The whole transaction aborts, so the caller needs the right wherever it has been."""
    space = state.spaces.get(message.space)
    for client, tenure in _holding(state, space) if space else ():
        if _public_id(tenure) == message.holder:
            used = [principal(each.name) for each in tenure.tx.shares]
            call.client.grant.require_all(Right.ADMIN, used, "this transaction")
            transactions.abort(state, client, tenure)
            return True
    return None


def _awaited(waiter: Call, space: str) -> list[Query]:
    assert waiter.wait is not None
    waits = (waiter.wait, *waiter.wait.elsewhere)
    return [query for wait in waits if wait.space == space for query in (*wait.takes, *wait.reads)]


def _waiter(waiter: Call, queries: list[Query], skew: float) -> dict[str, Any]:
    message = waiter.message
    if message.op == "wait_empty":
        queries = [message.query]
    guarded = [str(query).removeprefix(f"{query.template} where ") for query in queries if query.where]
    return {
        "client": waiter.client.name,
        "op": message.op,
        "template": clip(" or ".join(str(query.template) for query in queries)) or None,
        "where": clip(" or ".join(dict.fromkeys(guarded))) or None,
        "since": waiter.asked + skew,
        "timeout": message.timeout,
    }


def _nearest_misses(space: Space, queries: Iterable[Query]) -> dict[Hashable, dict[str, Any] | None]:
    distinct = list({query.identity: query for query in queries}.values())[:_EXPLAINED]
    samples = len(distinct) * sum(shelf.rows.size > 0 for shelf in space.shelves)
    return {query.identity: _nearest_miss(space, query, _COMPARED // max(samples, 1)) for query in distinct}


def _nearest_miss(space: Space, query: Query, sample: int) -> dict[str, Any] | None:
    for miss in near_misses(space, query, sample):
        return {
            "tuple": clip_tuple(miss.row[1]),
            "field": miss.field,
            "cause": miss.cause,
            "message": clip(miss.message),
        }
    return None


def _holding(state: State, space: Space) -> Iterator[tuple[Client, Tenure]]:
    for client in state.clients.values() if space.shares else ():
        for tenure in client.tenures.values():
            if (share := tenure.tx.shares.get(space)) and share.held:
                yield client, tenure


def _holder(space: Space, client: Client, tenure: Tenure) -> dict[str, Any]:
    held = tenure.tx.shares[space].held
    rows = list(islice(held.values(), _TUPLES_EACH))
    return {
        "id": _public_id(tenure),
        "client": client.name,
        "connected": client.link is not None,
        "held": len(held),
        "tuples": [clip_tuple(row[1]) for row in rows],
        "since": tenure.began + space.commons.skew,
        "attempt": (rows[0][4] or NO_METADATA).attempts + 1 if tenure.policy else None,
        "lease": tenure.lease,
    }


def _public_id(tenure: Tenure) -> str:
    return sha256(tenure.tx.name.encode()).hexdigest()[:16]
