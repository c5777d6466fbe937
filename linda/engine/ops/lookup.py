"""Searching a space as one caller sees it: its committed tuples, and then the drafts of the caller's transaction."""

from collections.abc import Sequence
from functools import cache
from itertools import chain, repeat
from math import inf
from operator import itemgetter, length_hint

from linda import effort
from linda.engine.state.model import Call, Found, Wait
from linda.engine.state.waiters import Queue
from linda.errors import InvalidRequest
from linda.match.query import Query
from linda.match.row import Row
from linda.match.values.canonical import weigh
from linda.match.values.packed import PackedFields
from linda.space import keyed, search
from linda.space.indexes import Order
from linda.space.shelf import Shelf
from linda.space.space import Space
from linda.space.transaction import Transaction
from linda.wire import causes, cbor
from linda.wire.protocol import PAGE, PAGE_BYTES


def shelves(space: Space, tx: Transaction | None, state: str = "visible") -> Sequence[Shelf]:
    """The shelves that have the rows in a state, for a caller that may be in a transaction."""
    share = tx.shares.get(space) if tx else None
    if state == "visible":
        return (space.visible, share.visible) if share else (space.visible,)
    if state == "held":
        return (space.held,)
    delayed = (space.delayed, share.delayed) if share else (space.delayed,)
    return delayed if state == "delayed" else (*shelves(space, tx), space.held, *delayed)


def matches(among: Sequence[Shelf], query: Query, limit: int, order: Order | None = None, after: int = 0) -> list[Row]:
    """A query's first matches on some shelves, by an order or by age."""
    if order is not None:
        rows = sorted(row for shelf in among for row in search.find_ordered(shelf, query, order, limit))
        return sorted(rows, key=lambda row: order.rank(row[1]))[:limit]
    if len(among) == 1:
        return search.find(among[0], query, limit, after)
    return sorted(row for shelf in among for row in search.find(shelf, query, limit, after))[:limit]


def chosen(among: Sequence[Shelf], query: Query, cause: str | None, seq: int | None) -> list[list[Row]]:
    """All of a query's matches on each shelf; or only those that died of one cause, or the one with a seq."""
    if seq is not None:
        found = [[row] if (row := shelf.rows.get(seq)) and query.accepts(row) else [] for shelf in among]
    else:
        found = [search.find(shelf, query, search.ALL) for shelf in among]
    if cause is None:
        return found
    cause_of = cache(causes.cause)
    return [[row for row in effort.each(rows, 20) if cause_of(row[4] and row[4].error) == cause] for rows in found]


def best(call: Call, space: Space, among: Sequence[Shelf], limit: int = 1, after: int = 0) -> Found | None:
    """The matches of whichever of the call's queries has the best one."""
    found = _best(call, space, among, limit, after)
    if found and space.classes:
        return found._replace(forms=[call.message.queries[found.which].form.text])
    return found


def _best(call: Call, space: Space, among: Sequence[Shelf], limit: int, after: int) -> Found | None:
    queries, order_by = call.message.queries, call.message.order_by
    hint = call.hint
    if hint and hint[4] and (hint[4].expires or inf) <= space.context.clock.wall:
        hint = None  # the step that woke the call has paused since
    if hint and order_by is None and limit == 1 and not after and space.visible in among:
        which = 0 if len(queries) == 1 else next(at for at, query in enumerate(queries) if query.accepts(hint))
        return Found(space.name, which, [hint])
    if len(queries) == 1 and order_by is None:
        rows = matches(among, queries[0], min(limit, PAGE), None, after)
        return _page(space, 0, rows, limit) if rows else None
    if not queries:
        raise InvalidRequest("give at least one template")
    options = []
    for which, query in enumerate(queries):
        order = None if order_by is None else _order(query, order_by)
        if rows := matches(among, query, min(limit, PAGE), order, after):
            options.append((order.rank(rows[0][1]) if order else (), rows[0][0], which, rows))
    return _page(space, *min(options)[2:], limit) if options else None


def by_key(call: Call, space: Space) -> Found | Wait:
    """The best match whose key is under its limit. Those who wait for the same are served in turn, by any change."""
    message = call.message
    if message.by is None or len(message.queries) != 1 or message.pattern is not None:
        raise InvalidRequest("by goes with one template, and not with a pattern; at_once goes with by")
    (query,) = message.queries
    if (by := query.form.path_to(message.by)) is None or "" in by:
        raise _not_a_formal("by", message.by, query)
    order = None if message.order_by is None else _order(query, message.order_by)
    if rows := keyed.find(space.shelves, query, by, message.at_once, order):
        return Found(space.name, 0, rows, forms=[query.form.text] if space.classes else ())
    return Wait(space.name, topics=[Queue(space.name, (query.identity, message.by, message.at_once))], wants=[query])


def is_empty(call: Call, space: Space, query: Query) -> bool:
    """Whether no match is left in any state, but for those that the transactions named by the call hold."""
    shares = [tx.shares.get(space) for tx in map(call.session.transactions.get, call.message.aside) if tx]
    own = sum(space.held.has(row) and query.accepts(row) for share in shares if share for row in share.held.values())
    if search.find(space.visible, query) or search.find(space.delayed, query):
        return False
    return len(search.find(space.held, query, own + 1)) == own


def emptying(call: Call, space: Space, queries: Sequence[Query | None]) -> Queue:
    """The queue of the calls for which `is_empty` has the same answer."""
    own = call.message.aside and (call.session, *call.message.aside)
    return Queue(space.name, (own or None, *(query and query.identity for query in queries)))


def within(tx: Transaction | None, wait: Wait) -> Wait:
    """Make a wait inside a transaction also end when the transaction writes, or is over."""
    if tx is not None:
        wait.topics = [*wait.topics, tx]
    return wait


def _order(query: Query, order_by: str) -> Order:
    path = query.form.paths.get(order_by.removeprefix("-"))
    if path is None:
        raise _not_a_formal("order_by", order_by, query)
    return Order(path, order_by.startswith("-"))


def _not_a_formal(option: str, name: str, query: Query) -> InvalidRequest:
    bound = ", ".join(query.form.names) or "none"
    return InvalidRequest(f"{option}={name!r} must name a formal of {query.template}, which binds {bound}")


def _page(space: Space, which: int, rows: list[Row], limit: int) -> Found:
    """Keep a reply to a size that delays nobody."""
    if len(rows) == 1:
        return Found(space.name, which, rows)
    fitting = max(_fitting(rows), 1)
    return Found(space.name, which, rows[:fitting], len(rows) > fitting or len(rows) == PAGE < limit)


def _fitting(rows: list[Row]) -> int:
    """How many of the first rows fit in a page. Flat ones are measured a hundred at a time, at the speed of C."""
    room = PAGE_BYTES
    for start in range(0, len(rows), 100):
        tuples = [*map(itemgetter(1), rows[start : start + 100])]
        flat = PackedFields not in map(type, tuples) and cbor.is_flat(tuples)
        if flat and (size := sum(map(length_hint, chain.from_iterable(tuples), repeat(16)))) <= room:
            room -= size
            continue
        for count, fields in enumerate(tuples, start):
            if (room := room - weigh(fields)) < 0:
                return count
    return len(rows)
